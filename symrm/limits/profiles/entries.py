"""The variances of the entries under an activation, and its Hermite coefficients at those."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import product
from typing import NoReturn

import numpy as np
import sympy
from numpy.polynomial.chebyshev import chebval
from sympy import Expr

from symrm.dyson.profiles.mesh import NODES, Mesh, breaks_between
from symrm.dyson.profiles.pencil import Window
from symrm.dyson.profiles.tabulated import is_resolved
from symrm.errors import UnsupportedError
from symrm.exact.numbers import require_numeric
from symrm.exact.symbols import n
from symrm.limits.fixed.model import is_random
from symrm.limits.profiles.diagonals import along_diagonal, is_diagonal
from symrm.matrices.activations import Activation
from symrm.matrices.ensembles import Gaussian, Letter, Profiled, Wigner, leaves
from symrm.matrices.expression import (
    Activated,
    Matrix,
    Product,
    Scaled,
    Sum,
    split_coefficient,
    walk,
)
from symrm.matrices.profiles.lines import Line
from symrm.matrices.profiles.profile import Profile, Steps
from symrm.numerics.arrays import FloatArray
from symrm.numerics.panels import chebyshev_rule
from symrm.numerics.rounding import UNDERFLOW

#: A mean below this share of the root mean square is the rounding of a quadrature.
NO_MEAN = 1e-12

_TERMS = 24  # on each panel of a mesh, and on each range of the deviation
_FITS = 1e-12  # the last terms of a series in the deviation, relative to its values
_WHOLE = Fraction(0), Fraction(1)


def hermite_parts(sigma: Activation, variances: FloatArray) -> FloatArray:
    """Return c₀, c₁ and E σ² for a normal input of each variance."""
    parts, given = np.zeros((3, *variances.shape)), variances > 0
    parts[0], parts[2] = (at_zero := sigma(0.0)), at_zero**2
    deviations = np.sqrt(np.where(given, variances, 1))
    tops = 2 ** np.ceil(np.log2(deviations))
    for top in np.unique(tops[given]).tolist():
        own = given & (tops == top)
        parts[:, own] = _interpolated(sigma, top / 2, top, deviations[own])
    return parts


def _interpolated(sigma: Activation, low: float, high: float, deviations: FloatArray) -> FloatArray:
    """Halve a range of deviations until a series fits, as a steep σ such as exp needs."""
    middle, parts = (low + high) / 2, np.zeros((3, len(deviations)))
    if (series := _series(sigma, low, high)) is not None:
        return np.asarray(chebval((deviations - middle) / (high - middle), series))
    for own, ends in (deviations <= middle, (low, middle)), (deviations > middle, (middle, high)):
        if own.any():
            parts[:, own] = _interpolated(sigma, *ends, deviations[own])
    return parts


@lru_cache(maxsize=256)
def _series(sigma: Activation, low: float, high: float) -> FloatArray | None:
    """Return Chebyshev's, if they fit. The rule for the widest input serves the narrower ones."""
    rule, (t, weights) = chebyshev_rule(_TERMS), sigma.quadrature(sympy.Rational(high) ** 2)
    shares, values = (low + (high - low) * rule.nodes[:, None]) / high, sigma(high * t)
    masses = weights / shares * np.exp(t**2 * (1 - shares**-2) / 2)
    squares = masses @ values**2
    series = rule.coefficients(np.array([masses @ values, (masses * t / shares) @ values, squares]))
    # Errors count against the least value, unless that is a small part of something small.
    size = max(squares.min(), min(squares.max(), 1)) + UNDERFLOW
    is_rough = np.abs(series[:, -2:]).max(axis=1) > _FITS * size ** np.array([0.5, 0.5, 1])
    return None if is_rough.any() else np.asarray(series.T)


@dataclass(frozen=True, repr=False)
class NoiseVariances(Profile):
    """E σ² − c₀² − c₁², for inputs whose variances are `factor` times a profile.

    Without `is_split`, the linear part c₁ counts as noise too, and with `has_mean` so does c₀.
    """

    sigma: Activation
    inputs: Profile
    factor: float
    is_split: bool
    has_mean: bool

    @property
    def is_stepped(self) -> bool:  # type: ignore[override]
        return self.inputs.is_stepped

    @property
    def lines(self) -> frozenset[Line]:
        return self.inputs.lines

    def at(self, x: FloatArray, y: FloatArray) -> FloatArray:
        mean, linear, square = hermite_parts(self.sigma, self.factor * self.inputs.at(x, y))
        apart = (not self.has_mean) * mean**2 + self.is_split * linear**2
        return np.asarray(np.maximum(square - apart, 0))

    def __repr__(self) -> str:
        return "<computed profile>"


def window_of(letter: Letter) -> Window:
    own = letter.ensemble
    profile = own.variances if isinstance(own, Profiled) else Steps(((sympy.S.One,),))
    return Window(profile, own.name, _WHOLE, _WHOLE, letter.transposed)


def word_letters(matrix: Matrix) -> set[frozenset[str]]:
    """Return the random letters of each term of the expansion. Other terms are uncorrelated."""
    if isinstance(matrix, Letter):
        return {frozenset([] if matrix.is_fixed else [matrix.ensemble.name])}
    parts = list(map(word_letters, matrix.children))
    if isinstance(matrix, Product):
        return {frozenset().union(*own) for own in product(*parts)}
    return set().union(*parts) or {frozenset()}


class EntryVariances:
    """Those of the argument of an activation, at the nodes of a mesh.

    For independent factors, the variances of a product are the product of the variances' matrices.
    """

    def __init__(self, node: Activated) -> None:
        require_numeric(node.free_symbols, "An activation of a matrix with a variance profile")
        self._node = node
        windows = list(self._windows(node))
        terms = 1 if all(x.profile.is_stepped for x in windows) else _TERMS
        self.mesh = Mesh(breaks_between([*windows, *(x.T for x in windows)]), terms)
        NODES.require(len(self.mesh.nodes))

    def refine(self, values: FloatArray) -> None:
        """Split the panels on which a function of the two positions is far from a polynomial."""
        functions = np.vstack([values, values.T])[None] + 0j
        self.mesh = Mesh(self.mesh.split(functions), self.mesh.terms)
        NODES.require(len(self.mesh.nodes))

    def _windows(self, node: Matrix) -> Iterator[Window]:
        if not is_random(node):
            if not is_diagonal(node):
                self._refuse(f"{node} is neither")
            yield Window(along_diagonal(node), str(node), _WHOLE, _WHOLE)
        elif isinstance(node, Letter):
            yield window_of(node)
        for child in node.children if is_random(node) else ():
            yield from self._windows(child)

    def of_argument(self, node: Activated) -> FloatArray:
        order, values = self._of(node.matrix)
        if order != 0:
            raise UnsupportedError(
                f"Gaussian equivalence needs entries whose variance stays positive and bounded, "
                f"but in {node} it is of the order {n**order}. Scale it by {n ** (-order / 2)}."
            )
        is_lone = node == self._node and isinstance(split_coefficient(node.matrix)[1], Letter)
        if not (is_lone or is_resolved(self.mesh, values)):
            raise UnsupportedError(
                f"Under an activation, the variances of the entries must be smooth between rows "
                f"and columns, but those of {node.matrix} are not. Give the profiles as arrays."
            )
        return values

    def _of(self, node: Matrix) -> tuple[Expr, FloatArray]:
        """Return k and V, such that the variances are n**k·V."""
        weights, zero = self.mesh.weights, sympy.S.Zero
        if isinstance(node, Letter) and not node.is_fixed:
            own = node.ensemble
            if not isinstance(own, Gaussian | Wigner | Profiled) or own.is_complex:
                self._refuse(f"{own} is neither")
            if own.self_adjoint and split_coefficient(self._node.matrix)[1] != node:
                self._refuse(f"{own} is a Wigner matrix, which must stand alone")
            size = 1 / node.shape[0] if own.self_adjoint else sympy.S.One
            window, t = window_of(node), self.mesh.nodes
            if split_coefficient(self._node.matrix)[1] == node:
                return times(size, zero, window.variances(t[:, None], t))
            return zero, self.mesh.kernel(window) / weights
        if isinstance(node, Scaled) and not node.coefficient.has(sympy.I):
            return times(node.coefficient**2, *self._of(node.matrix))
        if isinstance(node, Activated):
            mean, _, square = hermite_parts(node.activation, self.of_argument(node))
            if (mean**2 > NO_MEAN**2 * square).any():
                self._refuse(f"the inner layer {node} is not centred")
            return zero, square
        names = [x for child in node.children for x, own in leaves(child).items() if is_random(own)]
        if not isinstance(node, Sum | Product) or not names or len(set(names)) < len(names):
            self._refuse(f"{node} is none such")
        if isinstance(node, Product):
            return self._of_product(node)
        orders, values = zip(*map(self._of, node.terms), strict=True)
        return max(orders), np.array(values)[np.array(orders) == max(orders)].sum(axis=0)

    def _of_product(self, node: Product) -> tuple[Expr, FloatArray]:
        """Each factor is the matrix of f ↦ Σ variance·f, over its columns."""
        random = list(filter(is_random, node.factors))
        if random[1:] and all(
            any(isinstance(x, Activated) for x in walk(random[k])) for k in (0, -1)
        ):
            self._refuse(f"{node} has no Gaussian factor at an end")
        weights, order = self.mesh.weights, sympy.S.Zero
        total = np.eye(len(weights))
        for factor in node.factors:
            if is_random(factor):
                own, values = times(factor.shape[1], *self._of(factor))
                order, total = order + own, total @ (values * weights)
            else:
                total = total * along_diagonal(factor).at(self.mesh.nodes, self.mesh.nodes) ** 2
        return times(1 / node.shape[1], order, total / weights)

    def _refuse(self, finding: str) -> NoReturn:
        raise UnsupportedError(
            f"With a variance profile, an activation needs sums and products of independent real "
            f"Gaussian matrices and of diagonal ones, but in {self._node}, {finding}. rm.sample "
            f"takes any expression."
        )


def times(factor: Expr, order: Expr, values: FloatArray) -> tuple[Expr, FloatArray]:
    """Multiply n**order·values by the leading term of a factor."""
    small = sympy.Dummy(positive=True)
    number, power = factor.xreplace({n: 1 / small}).leadterm(small)
    return order - power, float(number) * values
