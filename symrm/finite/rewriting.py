"""Expressions rewritten in Gaussian letters, and without blocks."""

from collections.abc import Callable, Sequence
from functools import reduce

from symrm.errors import InputError, UnsupportedError
from symrm.exact.numbers import sign
from symrm.limits.positivity import gram_factor
from symrm.limits.rewriting import replaced
from symrm.matrices.blocks import Block, block
from symrm.matrices.coordinates import as_run
from symrm.matrices.ensembles import Gaussian, Letter, Wishart
from symrm.matrices.expression import (
    Identity,
    Matrix,
    MatrixFunction,
    Power,
    Product,
    Scaled,
    Sum,
    Zero,
    add,
    cancel_root,
    fold,
    multiply,
    scale,
    split_coefficient,
    split_exponent,
    walk,
)
from symrm.matrices.expression.functions import ABS, PINV
from symrm.matrices.fixed import fixed_letters


def with_gaussian_factors(matrix: Matrix, rename: Callable[[str], str] = str) -> Matrix:
    """Write each Wishart matrix as X·X*/samples, and even powers of a root without the root."""

    def rewrite(node: Matrix, children: list[Matrix]) -> Matrix:
        if not (isinstance(node, Letter) and isinstance(wishart := node.ensemble, Wishart)):
            return cancel_root(_without_even_modulus(_with_plain_inverse(node.rebuild(children))))
        if wishart.samples.is_number and not wishart.samples.is_Integer:
            raise InputError(
                f"At finite size the number of samples must be whole, but size/ratio is "
                f"{wishart.samples} for {wishart.name}. Change the size, or write it with rm.n."
            )
        data = Gaussian(rename(wishart.name), wishart.size, wishart.samples, field=wishart.field)
        covariance = scale(1 / wishart.samples, data * data.H)
        return covariance.T if node.transposed else covariance

    rewritten: Matrix = fold(matrix, rewrite)
    return rewritten


def with_runs(matrices: tuple[Matrix, ...]) -> tuple[Matrix, ...]:
    """Write the blocks of slices as letters, if there are no other blocks or fixed matrices."""
    runs = {x: own for x in walk(*matrices) if (own := as_run(x))}
    has_others = any(isinstance(x, Block) and x not in runs for x in walk(*matrices))
    if not runs or has_others or fixed_letters(*matrices):
        return matrices
    return tuple(replaced(x, runs) for x in matrices)


def _with_plain_inverse(node: Matrix) -> Matrix:
    """(F·F*)⁺ is (F·F*)⁻¹ for wide samples F, and F·(F*·F)⁻²·F* for tall ones."""
    if not (isinstance(node, MatrixFunction) and node.f == PINV):
        return node
    if (samples := gram_factor(node.matrix)) is None or samples.cuts:
        return node
    if (excess := sign(samples.shape[1] - samples.shape[0])) is None:
        raise UnsupportedError(
            f"The mean of {node} depends on which of {samples.shape[0]} and {samples.shape[1]} is "
            f"larger. Write one as the other plus a positive symbol, or use .inv()."
        )
    return (
        node.matrix.inv() if excess >= 0 else samples * (samples.H * samples).inv() ** 2 * samples.H
    )


def _without_even_modulus(matrix: Matrix) -> Matrix:
    """|A|² is A² for a self-adjoint A."""
    base, exponent = split_exponent(matrix)
    if isinstance(base, MatrixFunction) and base.f == ABS and exponent % 2 == 0:
        return base.matrix**exponent
    return matrix


def multiply_out(matrix: Matrix) -> Matrix:
    """Do the sums and products of block matrices, so that blocks remain only at the top."""
    result: Matrix = fold(matrix, _combine)
    return result


def _combine(node: Matrix, children: Sequence[Matrix]) -> Matrix:
    if not any(isinstance(child, Block) for child in children):
        return node.rebuild(children)
    match node:
        case Scaled():
            return _scaled(node, children[0])
        case Sum():
            return reduce(_plus, children)
        case Product():
            return reduce(_times, children)
        case Power():
            return reduce(_times, [children[0]] * node.exponent)
    return node.rebuild(children)


def _scaled(node: Scaled, matrix: Matrix) -> Matrix:
    if not isinstance(matrix, Block):
        return scale(node.coefficient, matrix)
    return matrix.rebuild([_scaled(node, entry) for entry in matrix.children])


def _rows(matrix: Matrix) -> tuple[tuple[Matrix, ...], ...]:
    return matrix.rows if isinstance(matrix, Block) else ((matrix,),)


def _cut_like(matrix: Matrix, model: Block) -> Block:
    """Return a matrix with the blocks of `model`; only scalars can be cut anew."""
    coefficient, rest = split_coefficient(matrix)
    if isinstance(rest, Zero):
        return Block(tuple(tuple(Zero(*entry.shape) for entry in row) for row in model.rows))
    if isinstance(rest, Identity) and model.heights == model.widths:
        sizes = list(enumerate(model.heights))
        return Block(
            tuple(
                tuple(scale(coefficient, Identity(h)) if i == j else Zero(h, w) for j, w in sizes)
                for i, h in sizes
            )
        )
    if isinstance(matrix, Block) and (matrix.heights, matrix.widths) == (
        model.heights,
        model.widths,
    ):
        return matrix
    raise _misfit(matrix, model)


def _plus(left: Matrix, right: Matrix) -> Matrix:
    model = left if isinstance(left, Block) else right
    if not isinstance(model, Block):
        return add(left, right)
    pairs = zip(_cut_like(left, model).children, _cut_like(right, model).children, strict=True)
    return model.rebuild([_plus(*pair) for pair in pairs])


def _times(left: Matrix, right: Matrix) -> Matrix:
    for scalar, other in ((left, right), (right, left)):
        if isinstance(scalar, Scaled) and isinstance(scalar.matrix, Identity):
            return _scaled(scalar, other)
        if isinstance(scalar, Zero | Identity):
            return multiply(left, right)
    if not (isinstance(left, Block) or isinstance(right, Block)):
        return multiply(left, right)
    rows, columns = _rows(left), list(zip(*_rows(right), strict=True))
    if [entry.shape[1] for entry in rows[0]] != [entry.shape[0] for entry in columns[0]]:
        raise _misfit(left, right)
    return block([[reduce(_plus, map(_times, row, col)) for col in columns] for row in rows])


def _misfit(left: Matrix, right: Matrix) -> UnsupportedError:
    return UnsupportedError(
        f"Sums and products of block matrices need blocks that fit, but {left} and {right} are "
        f"cut in different ways. Write both with the same blocks."
    )
