"""Whether a pencil's numbers so nearly coincide that an edge may lie too near another for floats.

A gap between an edge and a hard edge is a power of the distance to such a coincidence: a ratio of
1 + ε moves the edge of Marchenko-Pastur to ε²/4.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from sympy import Expr

from symrm.laws.numerical.parts import DiscretePart
from symrm.limits.dyson_layout import Layout


def may_hide_detail(layout: Layout) -> bool:
    """Tell whether to examine singular points in balls; small systems do so at less suspicion."""
    numbers = [*layout.pencil.scalars, *layout.pencil.sizes]
    for part in layout.parts.values():
        if isinstance(part, DiscretePart) and len(part.points) > 100:
            if len(layout.row) <= 8:
                return True
        else:
            numbers += _numbers(part.law)
    matrices = layout.floats.constant, *layout.floats.cores
    entries = np.abs(np.concatenate([matrix.ravel() for matrix in matrices]))
    closeness = min(3 * entries[entries != 0].min() / entries.max(), _closeness(numbers))
    if len(layout.row) <= 8:
        sides = [abs(side) for x in numbers for side in abs(x).as_numer_denom()]
        if not all(side.is_Integer and len(str(side).strip("0")) <= 5 for side in sides):
            return True
    return bool(closeness < (3e-3 if len(layout.row) <= 40 else 3e-5))


def _closeness(numbers: list[Expr]) -> float:
    """Return the least relative distance, other than 0, between two of x, 2x, 1 - x and 1."""
    exact = {abs(x) for x in numbers if x.is_Rational} | {
        abs(x).evalf(40) for x in numbers if not x.is_Rational
    }
    exact |= {1 - x for x in exact if 0.01 < x < 0.99} | {2 * x for x in exact} | {1}
    values = sorted(filter(None, exact), key=float)
    gaps = (abs(float(1 - a / b)) for a, b in pairwise(values))
    return min((gap for gap in gaps if gap > 1e-35), default=1.0)


def _numbers(argument: object) -> Iterator[Expr]:
    """Yield the parameters of laws, however they are nested."""
    if isinstance(argument, Expr) and argument.is_number and argument.is_finite:
        yield argument
    for item in argument if isinstance(argument, tuple) else getattr(argument, "_arguments", ()):
        yield from _numbers(item)
