"""What all laws that come from SciPy share."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from symrm.errors import AccuracyError, InputError
from symrm.exact.arrays import as_floats
from symrm.exact.numbers import as_exact
from symrm.exact.printing.long_numbers import shown
from symrm.laws.engine import (
    Work,
    unbounded_work,
)
from symrm.laws.law import Law
from symrm.numerics.arrays import FloatArray

# The classes of SciPy's newer interface that are older families: name, shapes, location, scale.
_NEW_STYLE: dict[str, Any] = {
    "Normal": lambda d: ("norm", (), as_exact(d.mu), as_exact(d.sigma)),
    "StandardNormal": lambda d: ("norm", (), 0, 1),
    "Logistic": lambda d: ("logistic", (), 0, 1),
    "Uniform": lambda d: ("uniform", (), as_exact(d.a), as_exact(d.b) - as_exact(d.a)),
    "Binomial": lambda d: ("binom", (d.n, d.p), 0, 1),
}

# The family that one becomes, by its name and by which of its shapes are +∞. The truncated
# families take infinite ends as they are.
_AT_INFINITY = {
    ("t", True): "norm",
    ("truncexpon", True): "expon",
    ("truncpareto", False, True): "pareto",
}

# A moment by quadrature keeps the promised digits, or those of its terms that do not cancel.
_MOMENT_DIGITS, _TERM_DIGITS = 12, 14


@dataclass(frozen=True)
class StandardForm:
    """A distribution without its location and scale. The name is empty unless it is SciPy's own."""

    name: str
    shapes: tuple[Expr, ...]
    standard: Any = field(compare=False)
    foreign: Any = None  # the distribution again if it has no name, so that it counts in equality

    def __repr__(self) -> str:
        if self.name:
            return f"{self.name}({', '.join(map(str, self.shapes))})"
        return f"<{type(getattr(self.standard, 'dist', self.standard)).__name__}>"

    @property
    def is_discrete(self) -> bool:
        kind = type(getattr(self.standard, "dist", self.standard))
        return any(
            base.__name__ in ("rv_discrete", "DiscreteDistribution") for base in kind.__mro__
        )


def _family(name: str) -> Any:
    from scipy import stats

    return getattr(stats, name, None)


def read(distribution: Any) -> tuple[StandardForm, Expr, Expr]:
    """Split one of SciPy's objects into a standard distribution, a location and a scale."""
    from scipy import stats

    if isinstance(distribution, stats.rv_continuous | stats.rv_discrete):
        if distribution.numargs:
            raise InputError(
                f"from_scipy needs values for the parameters of {distribution.name}; call it "
                f"first, as in scipy.stats.{distribution.name}({distribution.shapes})."
            )
        distribution = distribution()
    if isinstance(distribution, type) or not all(
        hasattr(distribution, x) for x in ("support", "cdf")
    ):
        raise InputError(
            "from_scipy needs a SciPy distribution on the line, such as scipy.stats.norm(0, 1), "
            f"but got {shown(distribution)}."
        )
    with np.errstate(all="ignore"):
        ends = np.array(distribution.support(), float)
    if ends.shape != (2,) or not ends[0] <= ends[1]:
        found = "arrays as parameters" if ends.shape != (2,) else "parameters that SciPy rejects"
        raise InputError(f"from_scipy needs one valid distribution, but this one has {found}.")
    family: Any
    if not hasattr(distribution, "dist"):
        kind = type(distribution)
        if not (kind.__name__ in _NEW_STYLE and kind is getattr(stats, kind.__name__, kind)):
            return StandardForm("", (), distribution, distribution), sympy.S.Zero, sympy.S.One
        name, shapes, location, scale = _NEW_STYLE[kind.__name__](distribution)
        family = _family(name)
    else:
        family = distribution.dist
        names = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
        given = {"loc": 0, "scale": 1, **dict(zip(names, distribution.args, strict=False))}
        *shapes, location, scale = ((given | distribution.kwds)[name] for name in names)
    location, scale = as_exact(location, "loc"), as_exact(scale, "scale")
    if type(_family(str(family.name))) is not type(family) or any(map(np.ndim, shapes)):
        standard = family(*shapes)
        return StandardForm("", (), standard, standard), location, scale
    # SciPy gets the floats of the very numbers that the exact formulas get.
    floats = as_floats(list(shapes), "A shape parameter", finite=False).tolist()
    if (limit := (family.name, *(x == math.inf for x in floats))) in _AT_INFINITY:
        family = _family(_AT_INFINITY[limit])
        shapes = floats = [x for x in floats if x != math.inf]
    if not (all(map(math.isfinite, floats)) or family.name.startswith("trunc")):
        raise InputError(
            f"from_scipy needs finite shape parameters, but got {family.name}"
            f"({', '.join(map(str, floats))}). Pass the distribution that this tends to."
        )
    exact = tuple(
        as_exact(x) if math.isfinite(near) else near * sympy.oo
        for x, near in zip(shapes, floats, strict=True)
    )
    standard = family(*(int(x) if x.is_integer() and math.ulp(x) <= 1 else x for x in floats))
    return StandardForm(family.name, exact, standard), location, scale


class Wrapped(Law):
    _name = "from_scipy"

    def __init__(self, source: StandardForm) -> None:
        self.source = source

    @property
    def arguments(self) -> tuple[Any, ...]:
        return (self.source,)

    def _equation_work(self) -> Work:
        return unbounded_work("would need one for a SciPy distribution, which has none")

    def is_nonnegative(self) -> bool:
        return bool(self.source.standard.support()[0] >= 0)


def rounded_moments(points: FloatArray, masses: FloatArray, count: int) -> list[Expr]:
    """Return moments as floats, which says that they are not exact."""
    moments, terms = [], masses
    for order in range(1, count + 1):
        with np.errstate(over="ignore", invalid="ignore"):
            terms = terms * points
            size = np.abs(terms).sum()
        if not math.isfinite(size):
            raise AccuracyError(f"The moment of order {order} is beyond the range of floats.")
        total = terms.sum()
        # The error goes with the terms, so a sum that cancels has fewer digits.
        digits = (
            min(_MOMENT_DIGITS, int(_TERM_DIGITS + math.log10(abs(total) / size))) if total else 0
        )
        moments.append(sympy.Float(total, digits) if digits > 0 else sympy.S.Zero)
    return moments
