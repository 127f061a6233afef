"""The Gaussian equivalent of an activation (Speicher's notes, section 7.6).

For a matrix G with standard Gaussian entries, σ(G) acts as c₀·1·1ᵀ + c₁·G + b·Z. The cₖ are Hermite
coefficients, b² = c₂² + c₃² + ⋯, and Z is a new Gaussian matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

import sympy
from sympy import Expr, sqrt

from symrm.errors import InputError, UnsupportedError
from symrm.exact.numbers import as_exact, sign
from symrm.exact.rounding import in_floats
from symrm.exact.symbols import n
from symrm.limits.entrywise.grams import is_symmetric_gram, samples_of
from symrm.limits.finite_rank import sizes_grow
from symrm.limits.fixed.position import in_random_position
from symrm.limits.planner import TRACE, Planner
from symrm.limits.rewriting import holds
from symrm.limits.scaling import limit_expressions
from symrm.limits.vectors.forms import ones
from symrm.matrices.activations import Activation, as_activation
from symrm.matrices.activations.closed_forms import tidy
from symrm.matrices.activations.formulas import t
from symrm.matrices.activations.gaussian_mean import gaussian_mean
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Gaussian, Invariant, Wigner, leaves
from symrm.matrices.expression import (
    Activated,
    Identity,
    Matrix,
    Scaled,
    Sum,
    Zero,
    add,
    fold,
    scale,
    walk,
)
from symrm.matrices.expression.notation import Binding, Notation
from symrm.matrices.scalars import Shape

_COVERED = (
    "It covers an activation of B*X or X*B, or of a sum of such terms, where the Gaussian matrix X "
    "does not occur in any B; of a sum of Wigner matrices; and of X.T*B*X for a symmetric B. "
    "rm.sample takes any expression."
)


def rests_on_floats(matrix: Matrix) -> bool:
    """Tell whether a constant in the limit comes from a callable, and has only a float's digits."""
    return any(
        (isinstance(node, Activated) and node.activation.expression is None)
        or (isinstance(node, Invariant) and node.law.rests_on_floats)
        for node in walk(matrix)
    )


def is_real(matrix: Matrix) -> bool:
    return not any(x.is_complex for x in leaves(matrix).values()) and matrix.H == matrix.T


def unless_linear(node: Matrix) -> Matrix:
    """Write c·t, applied to each entry, as a factor. That holds at every scale."""
    if not isinstance(node, Activated) or (formula := node.activation.expression) is None:
        return node
    is_linear = not (slope := formula / t).has(t) and is_real(node.matrix)
    return scale(slope, node.matrix) if is_linear else node


def holds_activations(matrix: Matrix) -> bool:
    return any(isinstance(node, Activated | Ones) for node in walk(matrix))


@dataclass(frozen=True, eq=False, repr=False)
class Ones(Matrix):
    """The part `mean`·1·1ᵀ of a kernel, as which it prints. It counts as an activation's mean."""

    kernel: Matrix
    mean: Expr

    def _shape(self) -> Shape:
        return self.kernel.shape

    def _flipped(self, adjoint: bool) -> Matrix:
        return Ones(self.kernel.T, self.mean)

    def written(self, notation: Notation, parts: list[str]) -> str:
        return str(fold(self.kernel, lambda node, own: node.written(notation, own)))

    @property
    def binding(self) -> Binding:
        return Binding.WHOLE


@dataclass
class _Source:
    """One matrix to which activations are applied, and the noises that they have needed so far."""

    matrix: Matrix
    variance: Expr
    is_symmetric: bool
    rows: list[tuple[Activation, list[Expr]]] = field(default_factory=list)  # a Cholesky factor
    noises: list[Matrix] = field(default_factory=list)


class Replacer:
    """The `mean` of an activation is dropped, counted as noise, or kept as a term of rank one.

    As noise it has the right trace in a word with two such factors, and that of a kernel, which
    becomes a multiple of the identity, in a word with one.
    """

    def __init__(
        self, whole: Matrix, planner: Planner, mean: Literal["dropped", "noise", "kept"] = "dropped"
    ) -> None:
        self._names, self._planner = set(leaves(whole)), planner
        self._mean = mean
        self._sources: list[_Source] = []
        self._done: dict[Matrix, Matrix] = {}
        self.means: dict[Matrix, Expr] = {}  # of the nodes that are not centred
        self.variances: dict[Activated, Expr] = {}  # of the entries that each activation is given

    def spiked(self) -> list[Activated]:
        """Return the nodes so far whose activation has a constant or a quadratic part."""
        pairs = ((x, x.activation.hermite_coefficients(2, v)) for x, v in self.variances.items())
        return [node for node, own in pairs if any(sign(as_exact(x)) != 0 for x in own[::2])]

    def replace(self, whole: Matrix) -> Matrix:
        return fold(whole, self._replace_node) if holds_activations(whole) else whole

    def _replace_node(self, node: Matrix, children: Sequence[Matrix]) -> Matrix:
        if isinstance(node, Ones):
            return self._of_ones(node)
        if not isinstance(node, Activated):
            return node.rebuild(children)
        # A node and its transpose share their noise, and this choice is the same in every call.
        first: Any = min(node, node.T, key=lambda side: (repr(side).count(".T"), repr(side)))
        if first not in self._done:
            self._done[first] = self._equivalent(
                first, children[0] if first == node else children[0].T
            )
        if first in self.means:
            self.means[node] = self.means[first]
        return self._done[first] if first == node else self._done[first].T

    def _of_ones(self, node: Ones) -> Matrix:
        rows, cols = node.shape
        if sign(node.mean) != 0:
            self.means[node] = node.mean
        if self._mean == "kept":  # with its order in n, as below
            return ones(rows) * ones(cols).T * node.mean * (1 if rows.has(n) else n)
        is_seen = self._mean == "noise" and node.is_square
        return scale(node.mean, Identity(rows)) if is_seen else Zero(rows, cols)

    def _equivalent(self, node: Activated, inner: Matrix) -> Matrix:
        sigma: Activation = node.activation
        for part in walk(node.matrix):
            if part in self.means:
                raise UnsupportedError(
                    f"The Gaussian equivalent of {node} needs centred inner layers, but {part} has "
                    f"entries of mean {self.means[part]}. Subtract that mean inside apply."
                )
        if not is_real(inner):
            raise UnsupportedError(f"An activation needs real entries, but {inner} is complex.")
        source, factor, flipped = self._source_of(node, inner)
        self.variances[node] = variance = factor**2 * source.variance
        mean, slope = map(as_exact, sigma.hermite_coefficients(1, variance))
        if sign(mean) != 0:
            self.means[node] = mean
        noise = self._noise(
            source, node, factor, mean**2 if self._mean == "noise" else sympy.S.Zero
        )
        terms = [term.T if flipped else term for term in noise]
        if self._mean == "kept":  # whole sizes are read with n = 1, so the order is written out
            rows, cols = node.shape
            terms.append(ones(rows) * ones(cols).T * mean * (1 if rows.has(n) else sqrt(n)))
        return add(scale(slope / sqrt(variance), inner), *terms)

    def _source_of(self, node: Activated, inner: Matrix) -> tuple[_Source, Expr, bool]:
        """Return the source of which `inner` is a multiple, the factor, and if it is transposed."""
        variance, is_symmetric = self._entries(node, inner)
        if sign(variance) == 0:
            raise UnsupportedError(
                f"Gaussian equivalence needs entries whose variance stays positive and bounded as "
                f"n grows, but in {node} it does not. Divide a product of Gaussian matrices by the "
                f"square root of the inner size."
            )
        for source in self._sources:
            for flipped, other in enumerate((source.matrix, source.matrix.T)):
                if other.shape != inner.shape or not leaves(other).keys() & leaves(inner).keys():
                    continue
                if sign(covariance := self._covariance(inner, other)) == 0:
                    continue
                if sign(tidy(covariance**2 - variance * source.variance)) != 0:
                    raise UnsupportedError(
                        f"Gaussian equivalence needs the matrices under activations to be equal or "
                        f"uncorrelated entry by entry, but {inner} and {other} are neither."
                    )
                return source, covariance / source.variance, bool(flipped)
        self._sources.append(_Source(inner, variance, is_symmetric))
        return self._sources[-1], sympy.S.One, False

    def _entries(self, node: Activated, inner: Matrix) -> tuple[Expr, bool]:
        """Return the variance of Gaussian entries, 0 if it has no limit, and their symmetry."""
        # As written, since the entries of an inner activation are not Gaussian as its equivalent's.
        given = node.matrix
        is_symmetric = _is_wigner_sum(given) or is_symmetric_gram(given)
        if not (is_symmetric or _ends_in_gaussians(given) or _ends_in_gaussians(given.T)):
            raise UnsupportedError(f"Gaussian equivalence does not hold for {node}. {_COVERED}")
        free: Any = in_random_position(node.rebuild([inner])) or node.rebuild([inner])
        sizes_grow(in_random_position(node) or node)
        try:
            limit_expressions(free.matrix * free.matrix.T / inner.shape[1])
        except InputError:  # with the sizes in order, that says that it is unbounded
            return sympy.S.Zero, is_symmetric
        return self._covariance(inner, inner), is_symmetric

    def _covariance(self, first: Matrix, second: Matrix) -> Expr:
        """Return the limit of the average product of corresponding entries."""
        if first.shape[1] == 1:
            first, second = first.T, second.T
        products = first * second.T / first.shape[1]
        mean = self._planner.answer(TRACE, products)
        return tidy(in_floats(mean) if rests_on_floats(products) else mean)

    def _noise(self, source: _Source, node: Activated, factor: Expr, extra: Expr) -> list[Matrix]:
        """Return what is not linear in σ; activations of one matrix have correlated noises."""
        sigma = node.activation.scaled(factor**2 * source.variance)
        if (formula := node.activation.expression) is not None:
            spread = factor * sqrt(source.variance)
            sigma = as_activation(formula.xreplace({t: spread * t}))
        row: list[Expr] = []
        for index, (other, other_row) in enumerate(source.rows):
            known = sum(a * b for a, b in zip(row, other_row[:index], strict=True))
            row.append((_noise_covariance(node, sigma, other) - known) / other_row[index])
        first, second = map(as_exact, sigma.theta())
        if sign(rest := tidy(first - second + extra - sum(entry**2 for entry in row))) != 0:
            row.append(sqrt(rest))
            source.rows.append((sigma, row))
            source.noises.append(self._new_noise(node, source))
        return [scale(entry, noise) for entry, noise in zip(row, source.noises, strict=True)]

    def _new_noise(self, node: Activated, source: _Source) -> Matrix:
        name = f"Z[{node.activation.name}({node.matrix})]"
        while name in self._names:
            name += "'"
        self._names.add(name)
        rows, cols = source.matrix.shape
        return (
            sqrt(rows) * Wigner(name, rows) if source.is_symmetric else Gaussian(name, rows, cols)
        )


class WithSpikes(Replacer):
    """It keeps the terms of rank one: c₀·1·1ᵀ + c₂·√κ·(a·1ᵀ + 1·bᵀ), for Hermite coefficients c.

    Beyond what independent entries give, the mean squares of the rows and columns under the
    activation differ from their limit by the shares √(2κ)·a and √(2κ)·b, for Gaussian a and b.
    """

    def __init__(self, whole: Matrix, planner: Planner) -> None:
        super().__init__(whole, planner)
        self._curved: dict[Matrix, Activated] = {}  # a node with c₂ ≠ 0, by its source

    def _of_ones(self, node: Ones) -> Matrix:
        left, right = (ones(size, given=True) for size in node.shape)
        return node.mean * left * right.T

    def _equivalent(self, node: Activated, inner: Matrix) -> Matrix:
        if inside := [part for part in self.spiked() if part in set(walk(node.matrix))]:
            _refuse_outliers(f"inner layers that are odd, but {inside[0]} is not")
        plain = super()._equivalent(node, inner)
        if node not in self.spiked():
            return plain
        c0, _, c2 = map(as_exact, node.activation.hermite_coefficients(2, self.variances[node]))
        left, right = (ones(size, given=True) for size in node.shape)
        terms = [plain, c0 * left * right.T] if sign(c0) else [plain]
        if sign(c2) == 0:
            return add(*terms)
        source, _, flipped = self._source_of(node, inner)
        if is_symmetric_gram(node.matrix):
            _refuse_outliers(f"no quadratic part in a function of a Gram matrix, unlike {node}")
        if holds_activations(node.matrix):
            _refuse_outliers(f"a deep network without quadratic parts, but {node} has one")
        for matrix, other in self._curved.items():
            if matrix != source.matrix and leaves(matrix).keys() & leaves(inner).keys():
                _refuse_outliers(
                    f"quadratic parts of equal or independent matrices, but {node} and {other} "
                    f"have neither"
                )
        self._curved[source.matrix] = node
        (rows, cols), square = source.matrix.shape, source.matrix * source.matrix.T
        moment = self._planner.answer(TRACE, (square / cols) ** 2) / source.variance**2
        spread = sqrt(tidy(moment - 1 - rows / cols) / rows)
        a, b = (
            Gaussian(f"{name}[{source.matrix}]", size, 1)
            for name, size in zip("ab", (rows, cols), strict=True)
        )
        a, b = (b, a) if flipped else (a, b)
        return add(*terms, c2 * spread * (a * right.T + left * b.T))


def _refuse_outliers(need: str) -> NoReturn:
    raise UnsupportedError(f"Outliers need {need}. rm.eigenvalues takes the matrix as it is.")


def _noise_covariance(node: Activated, first: Activation, second: Activation) -> Expr:
    if first.expression is None or second.expression is None:
        raise UnsupportedError(
            f"Two activations of one matrix have correlated noises, which needs a formula for "
            f"each, but {node} meets a NumPy callable. Use names or SymPy expressions."
        )
    linear = zip(first.hermite_coefficients(1), second.hermite_coefficients(1), strict=True)
    return gaussian_mean(first.expression * second.expression) - sum(a * b for a, b in linear)


def _is_wigner_sum(matrix: Matrix) -> bool:
    return all(isinstance(node, Sum | Scaled | Wigner) for node in walk(matrix))


def _ends_in_gaussians(matrix: Matrix) -> bool:
    """Tell whether the matrix is Σ B_i·X_i, with Gaussian X_i that occur in no B_j.

    Given the B_i its columns are then independent and Gaussian. Every ensemble is rotation
    invariant, so without blocks all entries have one variance and are nearly uncorrelated.
    """
    return bool(samples_of(matrix, linear=True)) and not holds(matrix, Block)
