"""From an expression to its law: by the calculus of laws where parts are free, else by a pencil."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import permutations, product

import sympy
from sympy import Expr, Symbol

from symrm.errors import NotALawError
from symrm.exact.state import cached_property
from symrm.laws import Discrete, Law, MarchenkoPastur, Semicircle, free_add, free_multiply, mixture
from symrm.laws.catalogue import Named
from symrm.laws.points import merged
from symrm.laws.value import VARIABLE
from symrm.limits.gaussian_equivalence import gaussian_equivalent, rests_on_floats
from symrm.limits.laws.expression_law import ExpressionLaw, JoinedLaw, has_pencil
from symrm.limits.laws.factoring import SimilarLaw, by_factoring, by_square_root, with_common_factor
from symrm.limits.laws.padding import padded
from symrm.limits.positivity import examples, has_ridge, is_plainly_positive
from symrm.limits.rewriting import (
    as_function,
    free_parts,
    holds,
    simplified,
    split_constant,
    ties,
    with_wisharts,
    without_conjugations,
)
from symrm.limits.roots.approximants import on_scalars
from symrm.limits.roots.letters import with_root_letters
from symrm.limits.roots.pairing import with_roots_absorbed, without_roots
from symrm.limits.roots.root_law import root_law
from symrm.limits.roots.tied_law import RootedLaw, has_tied_roots
from symrm.limits.scaling import displayed, limit_expressions, loses_terms
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Invariant, Letter, Wigner, Wishart, leaves
from symrm.matrices.expression import (
    Entrywise,
    Inverse,
    Matrix,
    MatrixFunction,
    Product,
    Sum,
    Zero,
    as_matrix,
    is_root,
    multiply,
    require_square,
    split_coefficient,
    walk,
)
from symrm.matrices.symmetry import is_self_adjoint, refuse_spectrum, self_adjoint_pairs


def law(matrix: Matrix) -> Law:
    """Return the limiting distribution of the eigenvalues of a matrix expression.

    The matrix must be self-adjoint, or a product of a positive and a self-adjoint matrix, or a
    real function of such a product.

    Examples
    --------
    >>> X, Y = rm.Wigner("X"), rm.Wigner("Y")
    >>> mu = rm.law(X*Y + Y*X + X**2)
    >>> mu.equation()
    S**3*z - S**2*(z + 1) - S*z - 1
    >>> mu.moments(6)
    [1, 4, 14, 60, 267, 1254]
    >>> mu.support()
    [(-1.7538885828934648…, 5.9529403070635950…)]
    """
    matrix = as_matrix(matrix, "law")
    require_square(matrix, "A spectrum")
    equivalent = gaussian_equivalent(matrix)
    parts = limit_expressions(equivalent)
    require_defined(parts)
    found = limit_law(parts[equivalent]) or refuse_spectrum(matrix)
    return _LawWithActivations(found, matrix) if holds(matrix, Entrywise) else found


class _LawWithActivations(Named):
    """The law of a Gaussian equivalent, under the name of the matrix that it stands for."""

    _name = "law"

    @cached_property
    def rests_on_floats(self) -> bool:
        return self.definition.rests_on_floats or rests_on_floats(self.arguments[0])

    def _substitute(self, values: Mapping[Symbol, Expr]) -> Law:
        return law(self.arguments[0].subs(values))


def require_defined(parts: dict[Matrix, Matrix]) -> None:
    """Refuse a square root or an inverse that does not exist; `parts` has their leading parts."""
    for node in parts:
        if isinstance(node, MatrixFunction):
            _require_positive(node, parts[node.matrix])
        elif isinstance(node, Inverse) and not has_ridge(inner := parts[node.matrix]):
            masses = map(_kernel, examples(inner))
            if loses_terms(node.matrix, parts) and any(mass != 0 for mass in masses):
                raise NotALawError(
                    f"An inverse needs a matrix without a kernel, but in {node.matrix} the terms "
                    f"of lower order in n vanish in the limit, and what is left has an atom at 0"
                    f"{' for some values of the symbols' * bool(inner.free_symbols)}. Give the "
                    f"terms the same order, as in X*X.T/n + 0.1."
                )
            # With symbols, refuse only what is singular for all of their values.
            if (least := next(masses, 0)) != 0 and all(mass != 0 for mass in masses):
                amount = "" if inner.free_symbols else f" of mass {least}"
                raise NotALawError(
                    f"An inverse needs a matrix without a kernel, but the law of {node.matrix} has "
                    f"an atom{amount} at 0. Add a ridge, as in (A + 0.1).inv()."
                )


def touches_zero(matrix: Matrix) -> bool:
    """Tell whether 0 is in the spectrum of a numeric limit expression."""
    if has_ridge(matrix):
        return False
    own = limit_law(matrix) or self_adjoint_law(matrix * matrix.H)
    return own.mass_at_zero() != 0 or any(left <= 0 <= right for left, right in own.support())


def _kernel(matrix: Matrix) -> Expr:
    if isinstance(matrix, MatrixFunction):
        return _kernel(matrix.matrix)
    square = matrix if is_self_adjoint(matrix) else matrix * matrix.H
    return self_adjoint_law(square).mass_at_zero()


def _require_positive(root: MatrixFunction, inner: Matrix) -> None:
    if not is_self_adjoint(inner):
        found = "is not self-adjoint"
        if pair := next(self_adjoint_pairs(root.matrix), None):
            left, right = pair
            found += f". Try {left.sqrt() * right * left.sqrt()}, which has its eigenvalues"
    elif is_plainly_positive(inner):
        return
    elif self_adjoint_law(inner).is_nonnegative() is False or (
        inner.free_symbols and is_plainly_positive(-inner)
    ):
        found = "has negative eigenvalues"
    else:
        return
    raise NotALawError(root.function.refusal(root.matrix, found))


def self_adjoint_law(matrix: Matrix) -> Law:
    return limit_law(matrix) or refuse_spectrum(displayed(matrix))


@lru_cache(maxsize=32)
def limit_law(matrix: Matrix) -> Law | None:
    """Return the law of a limit expression, or None if its spectrum is not known to be real."""
    matrix = without_conjugations(matrix)
    plain, self_adjoint = without_roots(matrix), is_self_adjoint(matrix)
    if plain != matrix and (not self_adjoint or is_self_adjoint(plain)):
        return limit_law(plain)
    if found := _by_calculus(with_wisharts(matrix)):
        is_whole = self_adjoint and _is_better_whole(matrix, found)
        return RootedLaw(with_root_letters(matrix)) if is_whole else found
    if not holds(matrix, MatrixFunction) and (shorter := simplified(matrix)) != matrix:
        return limit_law(shorter)
    if holds(matrix, MatrixFunction):
        plain = with_roots_absorbed(plain) if self_adjoint else plain
        if not holds(plain, MatrixFunction):
            return _with_paired_roots(matrix, with_common_factor(plain))
        if (lettered := with_root_letters(matrix)) != matrix:
            return limit_law(lettered)
    if self_adjoint:
        return RootedLaw(matrix) if holds(matrix, MatrixFunction) else ExpressionLaw(matrix)
    if (grouped := with_common_factor(matrix)) != matrix:
        return limit_law(grouped)
    return by_factoring(matrix) or by_square_root(matrix)


def _with_paired_roots(matrix: Matrix, plain: Matrix) -> Law | None:
    """Return the law of a self-adjoint expression that has the spectrum of a rational one."""
    if found := _by_calculus(with_wisharts(plain)) or by_factoring(plain):
        return found
    if not holds(signed := with_root_letters(matrix, signed=True), MatrixFunction):
        return limit_law(signed)
    if is_self_adjoint(plain):
        return limit_law(plain)
    # Moving √K through a self-adjoint matrix leaves H·K or H·K⁻¹.
    for square in (node.matrix for node in walk(matrix) if isinstance(node, MatrixFunction)):
        if all(_kernel(example) == 0 for example in examples(square)):
            for one, other in permutations([square, square.inv()]):
                half = plain * one
                if is_self_adjoint(half) and (found := by_factoring(half * other, matrix)):
                    return found
    return SimilarLaw(plain, RootedLaw(matrix))


def _is_better_whole(matrix: Matrix, by_parts: Law) -> bool:
    """Tell whether a sum or product has a part with tied roots, which one pencil solves best."""
    rest = split_coefficient(split_constant(matrix)[1])[1]
    is_function = as_function(rest, VARIABLE)[0] != rest
    is_joined = isinstance(rest, Sum | Product) and not is_function
    return is_joined and has_tied_roots(by_parts)


def _by_calculus(matrix: Matrix) -> Law | None:
    base, function = as_function(matrix, VARIABLE)
    if function.has(sympy.I) and base is not None and is_self_adjoint(sympy.I * base):
        base, function = sympy.I * base, function.xreplace({VARIABLE: -sympy.I * VARIABLE})
    if function.has(sympy.I) and (function := sympy.cancel(function)).has(sympy.I):
        return None
    if base is None:
        return Discrete([function])
    if base != matrix:
        inner = limit_law(base)
        return inner and inner.pushforward(sympy.Lambda(VARIABLE, function))
    match matrix:
        case _ if found := _function_of_atoms(matrix):
            return found
        case Letter(ensemble=Wigner()):
            return Semicircle()
        case Letter(ensemble=Wishart(ratio=ratio)):
            return MarchenkoPastur(ratio)
        case Letter(ensemble=Invariant(law=own)):
            return own
        case MatrixFunction() if is_root(matrix):
            return root_law(self_adjoint_law(matrix.matrix))
        case Sum() if len(parts := free_parts(matrix)) > 1 and all(map(is_self_adjoint, parts)):
            return _joined(matrix, free_add(*map(self_adjoint_law, parts)), parts)
        case Product():
            return _free_product(matrix)
        case Block():
            return _block_diagonal(matrix)
    return None


def _function_of_atoms(matrix: Matrix) -> Law | None:
    """Return the law of an expression with roots in one matrix that has only atoms."""
    letters = {node for node in walk(matrix) if isinstance(node, Letter)}
    if len(letters) != 1 or holds(matrix, Block) or not holds(matrix, MatrixFunction):
        return None
    if not (isinstance(leaf := letters.pop(), Invariant) and isinstance(leaf.law, Discrete)):
        return None
    if matrix != matrix.H and not is_self_adjoint(matrix):
        return None
    atoms = leaf.law.exact_atoms.items()
    return Discrete(merged((on_scalars(matrix, {leaf.name: t}), mass) for t, mass in atoms))


def _joined(matrix: Matrix, by_parts: Law, parts: Sequence[Matrix]) -> Law:
    """Use one pencil if a part needs a solver of its own, which would run at each step."""

    def has_solver(part: Matrix) -> bool:
        own = self_adjoint_law(part)
        is_mixed = holds(part, MatrixFunction) and len(leaves(part)) > 1 and not matrix.free_symbols
        return has_pencil(own) or (is_mixed and not own.has_quick_curve)

    if has_tied_roots(by_parts) or not any(map(has_solver, parts)):
        return by_parts
    if holds(whole := with_root_letters(matrix), MatrixFunction):
        return by_parts
    if is_self_adjoint(whole):
        return JoinedLaw(whole, by_parts)
    return by_factoring(whole) or by_parts


def _free_product(matrix: Product) -> Law | None:
    """Cut the cycle of factors into two self-adjoint arcs that are free."""
    factors, names = matrix.factors, [ties(factor) for factor in matrix.factors]
    for start, stop in product(range(len(factors)), range(1, len(factors) + 1)):
        rest = [*range(stop, len(factors)), *range(start)]
        if start >= stop or not rest:
            continue
        if set().union(*names[start:stop]) & set().union(*(names[k] for k in rest)):
            continue
        arcs = multiply(*factors[start:stop]), multiply(*(factors[k] for k in rest))
        if arcs[0].is_square and all(map(is_self_adjoint, arcs)):
            with suppress(NotALawError):
                found = free_multiply(*map(self_adjoint_law, arcs))
                return _joined(matrix, padded(found, arcs[0].shape[0] / matrix.shape[0]), arcs)
    return None


def _block_diagonal(matrix: Block) -> Law | None:
    places = product(range(len(matrix.heights)), range(len(matrix.widths)))
    if matrix.heights != matrix.widths or not all(
        i == j or isinstance(matrix.rows[i][j], Zero) for i, j in places
    ):
        return None
    laws = [limit_law(row[i]) for i, row in enumerate(matrix.rows)]
    weights = [sympy.cancel(height / matrix.shape[0]) for height in matrix.heights]
    return None if None in laws else mixture(laws, weights)
