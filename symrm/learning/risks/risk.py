"""What every risk function returns."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from symrm.errors import InputError, UnboundParameterError
from symrm.exact.arrays import Floats, as_floats
from symrm.exact.numbers import as_count, as_generator
from symrm.exact.printing.typesetting import scalar_latex
from symrm.exact.roots import RealRoot
from symrm.exact.size_limits import Limit
from symrm.learning.data import nonnegative_floats, positive_floats
from symrm.learning.risks.roots import LargestRoot
from symrm.progress import progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FITS = Limit("risk_fits", 100_000, "number of simulated regressions")

# From (samples, rng) and one value of each parameter to (bias, variance, training error).
Experiment = Callable[..., tuple[float, float, float]]


@dataclass(frozen=True, repr=False, eq=False)
class SimulatedRisk:
    """Means over the trials, and the standard error of the total."""

    bias: Any
    variance: Any
    total: Any
    training_error: Any
    standard_error: Any

    def __repr__(self) -> str:
        return _show(self, "total", "standard_error", "bias", "variance", "training_error")


@dataclass(frozen=True, repr=False, eq=False)
class Risk:
    """The mean squared error on a new input, without the noise of its label.

    Attributes
    ----------
    bias : float, array or SymPy expression
        The error that remains with noiseless training labels.
    variance
        What their noise adds.
    total
        The sum of the two.
    training_error
        ‖y − Xw‖²/samples.
    parameters : dict
        The numeric or symbolic arguments, by name.
    """

    bias: Any
    variance: Any
    total: Any
    training_error: Any
    parameters: Mapping[str, Any]
    experiment: Experiment = field(repr=False)

    def float_parameters(self) -> dict[str, Floats]:
        """Return the parameters as arrays of one shape."""
        exact = [value for value in self.parameters.values() if isinstance(value, sympy.Expr)]
        if symbols := sorted(map(str, sympy.Tuple(*exact).free_symbols)):
            raise UnboundParameterError(
                f"A simulation or a plot needs numbers, but this risk depends on "
                f"{', '.join(symbols)}. Ask for the risk again with a number or an array for each."
            )
        values = (as_floats(value, name, finite=False) for name, value in self.parameters.items())
        return dict(zip(self.parameters, np.broadcast_arrays(*values), strict=True))

    def simulate(self, samples: Any = None, *, trials: int = 20, rng: Any = None) -> SimulatedRisk:
        """Run the regression on random data, at every value of the parameters.

        `samples` is the size of the training set: 200, unless the risk is for a finite size.
        """
        return simulate(self.experiment, self.float_parameters(), samples, trials, rng)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        samples: int | None = None,
        points: int = 12,
        trials: int = 10,
        rng: Any = None,
    ) -> "Axes":
        """Draw the risk against the one parameter that is an array.

        With `samples`, simulations of that size are drawn at `points` places along the curve.
        """
        from symrm.learning.plotting import plot_risk

        return plot_risk(self, ax, samples, points, trials, rng)

    def __repr__(self) -> str:
        shown = _show(self, "total", "bias", "variance", "training_error")
        return shown + "".join(
            f"\nwhere kappa is the largest root of {e.lhs}" for e in self._equations()
        )

    def _equations(self) -> list[sympy.Eq]:
        roots = self.total.atoms(LargestRoot) if isinstance(self.total, sympy.Expr) else ()
        return [root.equation() for root in roots]

    def _repr_latex_(self) -> str | None:
        if not isinstance(self.bias, sympy.Expr):
            return None
        rows = [rf"\text{{{n}}} &= {scalar_latex(getattr(self, n))}" for n in ("bias", "variance")]
        rows += [
            rf"0 &= {scalar_latex(e.lhs)}" + r"\quad\text{(largest root)}"
            for e in self._equations()
        ]
        return r"$\begin{aligned}" + r" \\ ".join(rows) + r"\end{aligned}$"


def _show(result: Any, *names: str) -> str:
    def text(value: Any) -> str:
        if isinstance(value, np.ndarray):
            return np.array2string(value, precision=6, threshold=6, edgeitems=2, separator=", ")
        if isinstance(value, sympy.Expr) and value.is_number and value.has(RealRoot):
            return f"{value.evalf(15)}…"
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    parts = (f"{name}={text(getattr(result, name))}" for name in names)
    return f"{type(result).__name__}({', '.join(parts)})"


def simulate(
    experiment: Experiment, parameters: dict[str, Floats], samples: Any, trials: Any, rng: Any
) -> SimulatedRisk:
    count, generator = as_count(trials, "trials", minimum=2), as_generator(rng)
    if "samples" not in parameters:
        size = as_count(200 if samples is None else samples, "samples", minimum=1)
    elif samples is not None and (parameters["samples"] != samples).any():
        raise InputError("This risk is for its own number of samples. Leave samples= out.")
    shape = parameters["noise"].shape
    FITS.require(math.prod(shape) * count, "Simulate fewer values of the parameters.")
    results = np.empty((*shape, count, 3))
    for index in progress(np.ndindex(*shape, count), "regressions", math.prod(shape) * count):
        values: dict[str, Any] = {name: array[index[:-1]] for name, array in parameters.items()}
        chosen = int(values.pop("samples")) if "samples" in values else size
        results[index] = experiment(chosen, generator, **values)
    bias, variance, training = np.moveaxis(results.mean(axis=-2), -1, 0)
    error = results[..., :2].sum(axis=-1).std(axis=-1, ddof=1) / math.sqrt(count)
    return SimulatedRisk(bias, variance, bias + variance, training, error)


def broadcast_parameters(**values: Any) -> dict[str, Floats]:
    """Check numeric parameters: ratios are positive, all else is not negative."""
    arrays = [
        positive_floats(value, name)
        if name.endswith("ratio")
        else nonnegative_floats(value, name, finite=name != "time")
        for name, value in values.items()
    ]
    for name, array in zip(values, arrays, strict=True):
        sizes = array[(array > 0) & np.isfinite(array)]
        if (extreme := np.abs(np.log10(sizes)) > 100).any():  # products of them must fit a float
            raise InputError(
                f"{name} must be between 1e-100 and 1e100, but got {sizes[extreme][0]:g}. "
                "Rescale the problem."
            )
    try:
        return {
            name: a.copy() for name, a in zip(values, np.broadcast_arrays(*arrays), strict=True)
        }
    except ValueError:
        shapes = ", ".join(f"{name} {a.shape}" for name, a in zip(values, arrays, strict=True))
        raise InputError(
            f"The parameters must broadcast together, but have the shapes {shapes}. "
            "For a grid, give one of them a new axis, as in ridge[:, None]."
        ) from None
