"""The conclusion of a derivation beside a drawn matrix, which shares nothing with any solver."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy
from flint import acb
from sympy import Eq, Expr

from symrm.derivations.derivation import Step, is_stated
from symrm.derivations.verification.checks import roots_at
from symrm.derivations.verification.examples import Example
from symrm.dyson.examples import Values, example_values
from symrm.errors import AccuracyError, InputError
from symrm.exact.arrays import Floats
from symrm.exact.balls import to_acb
from symrm.exact.state import working_bits
from symrm.exact.symbols import S, n, z
from symrm.laws.base import law_at
from symrm.laws.law import Law
from symrm.limits.scaling import resized
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import Matrix, Scaled, fold, scale
from symrm.matrices.sampling import eigenvalues

_SHORTEST_SIDE, _LONGEST_SIDE = 200, 1000  # the first is wished for, and the second not passed
_FEWEST_ROWS = 20  # with fewer, a draw says nothing about the limit
# Above the spectrum, the transform of one draw is off by about 1/size of itself. This allows for
# that several times over, so that no true equation fails.
_MARGIN = 4
_FLOAT_NOISE = 1e-6  # a spectrum narrower than this share of its largest eigenvalue is one point


@dataclass(frozen=True)
class FitsDraws:
    """Test that a step states the equation, and that a drawn matrix solves it to about 2%.

    The first finds any change to the equation, and the second an argument about another matrix.
    `limit` only tells which values of the symbols are allowed.
    """

    matrix: Matrix
    limit: Law

    def __call__(self, conclusion: Expr | Eq, steps: Sequence[Step]) -> bool:
        if not is_stated(conclusion, steps):
            return False
        if isinstance(conclusion, Eq):  # the Dyson equation, which its own step has tested
            return True
        for values in example_values(self.matrix, 24):
            own = {symbol: values[symbol] for symbol in self.limit.free_symbols & set(values)}
            if law_at(self.limit, own) is not None and (draws := self._draws(values)):
                return _solves(conclusion, values, *draws)
        return True

    def _draws(self, values: Values) -> tuple[Floats, Floats, float] | None:
        """Return eigenvalues at two sizes and the shortest side, unless floats cannot hold them."""
        matrix = self.matrix.subs(values)
        sides = [float(x / n) for node in (matrix, *leaves(matrix).values()) for x in node.shape]
        size = min(_SHORTEST_SIDE / min(sides), _LONGEST_SIDE / max(sides))
        if size * min(sides) < _FEWEST_ROWS:
            return None
        matrix = _stretched(matrix, sympy.Rational(size / _LONGEST_SIDE).limit_denominator(10**15))
        try:
            full, half = (eigenvalues(matrix, _LONGEST_SIDE // k, rng=0)[0] for k in (1, 2))
        except (AccuracyError, InputError):
            return None
        return full, half, size * min(sides)


def _stretched(matrix: Matrix, factor: Expr) -> Matrix:
    """Put factor·n for n. Whole sizes have become ratios such as 400, which leave no n to halve."""

    def rule(node: Matrix, children: list[Matrix]) -> Matrix:
        if isinstance(node, Scaled):
            return scale(node.coefficient.xreplace({n: factor * n}), children[0])
        return node.rebuild(children) if children else resized(node, factor)

    stretched: Matrix = fold(matrix, rule)
    return stretched


def _solves(polynomial: Expr, values: Values, full: Floats, half: Floats, side: float) -> bool:
    low, middle, high = np.quantile(full, [0.05, 0.5, 0.95])
    width = (high - low) / 2
    is_one_atom = sympy.degree(polynomial, S) == sympy.degree(polynomial, z) == 1
    if is_one_atom or width <= _FLOAT_NOISE * np.abs(full).max():
        width = 1 + np.abs(full).max()  # a point has no scale of its own
    for point in np.array([low, middle, high]) + 1j * width:
        found, rough = (np.mean(1 / (draw - point)) for draw in (full, half))
        with working_bits(1000):
            at = Example([], {})
            at.values.update({z: acb(point), **{s: to_acb(x) for s, x in values.items()}})
            roots = roots_at(polynomial, S, at)
        allowed = _MARGIN * (abs(found) / side + abs(found - rough))
        if not any(abs(complex(root) - found) < allowed for root in roots):
            return False
    return True
