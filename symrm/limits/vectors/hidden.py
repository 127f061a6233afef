"""Terms of finite rank that no size shows: few samples, and a few eigenvalues of a given matrix."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr

from symrm.laws import Discrete
from symrm.limits.finite_rank import FEW, finite_ranks, is_narrow
from symrm.limits.fixed.merging import as_one, is_numeric
from symrm.limits.fixed.model import is_random
from symrm.limits.vectors.rounding import denoised
from symrm.matrices.ensembles import Ensemble, Gaussian, Haar, Invariant, Letter, Wishart, leaves
from symrm.matrices.expression import (
    Identity,
    Matrix,
    MatrixFunction,
    Sum,
    Zero,
    add,
    fold,
    function_of,
)
from symrm.matrices.expression.functions import ScalarFunction
from symrm.matrices.fixed import Diagonal, Fixed, fixed_letters, midpoints

_EQUAL = 1e-12  # eigenvalues this close, over the largest, differ by round-off
# A gap parts two clusters of eigenvalues if it is this many times the usual gap beside it. In a
# smooth spectrum that ratio is about 1. The choice moves a result by 1/size only.
_APART = 20

#: Gives f of a matrix, or the matrix itself for None, with the terms of finite rank written out.
Written = Callable[[ScalarFunction | None], Matrix]


def with_vectors(matrix: Matrix, *, given: bool = True, any_bulk: bool = False) -> Matrix:
    """Write out the terms of finite rank in the letters of an expression.

    A spectrum holds them if all but a few of its eigenvalues are equal; with `any_bulk`, also if a
    few lie far from all others. Without `given`, a fixed matrix holds them only if its own rank is
    low, which is quicker to see.
    """
    letters = leaves(matrix).values()
    # Alone, a given spectrum is its own limit.
    spectra = any_bulk or len(letters) > 1
    forms = {x: _written(x, spectra, any_bulk, given) for x in letters}
    if not any(forms.values()):
        return matrix

    def rewrite(node: Matrix, children: list[Matrix]) -> Matrix:
        f, letter = (node.f, node.matrix) if isinstance(node, MatrixFunction) else (None, node)
        if not isinstance(letter, Letter) or (form := forms[letter.ensemble]) is None:
            return node.rebuild(children)
        image = form(f).H.T if letter.conjugated else form(f)
        return image.T if letter.transposed else image

    found: Matrix = fold(matrix, rewrite)
    return found


def with_spiked_sums(node: Matrix) -> Matrix:
    """Write out the spikes that several given terms of a sum have together, and none alone."""
    terms = node.terms if isinstance(node, Sum) and is_random(node) else ()
    given = [x for x in terms if is_numeric(x) and not (x.free_symbols or finite_ranks(x))]
    letters = fixed_letters(*given)
    if len(letters) < 2 or not all(x.is_given for x in letters):
        return node
    letter = as_one(part := add(*given), f"({part})")
    if not isinstance(letter, Ensemble) or (form := _written(letter, True, True, True)) is None:
        return node
    return add(*(x for x in terms if x not in given), form(None))


@lru_cache(maxsize=32)
def _written(letter: Ensemble, spectra: bool, any_bulk: bool, given: bool) -> Written | None:
    size = letter.shape[0]
    if isinstance(letter, Wishart) and letter.samples.is_Integer:
        if not is_narrow(letter.samples, size) or size == 1:
            return None
        data = Gaussian(letter.name, size, letter.samples, field=letter.field)
        return partial(_applied, data * data.H / letter.samples)
    if not spectra or not all(x.is_Integer and x >= FEW for x in letter.shape):
        return None
    match letter:
        case Invariant(law=Discrete() as law):
            return _spiked_invariant(letter, law, any_bulk)
        case Diagonal(values=tuple(values), weights=None) if given and letter.free_symbols:
            return _spiked_symbols(letter, values)
        case Diagonal(is_listed=True) if given and not letter.free_symbols:
            return _spiked_given(letter, letter.at(midpoints(int(size))), None, any_bulk)
        case Fixed(entries=entries) if entries is not None:
            if entries.is_diagonal:
                is_read = given and entries.is_self_adjoint
                return _spiked_given(letter, entries.array, None, any_bulk) if is_read else None
            if not (given and entries.is_self_adjoint):
                exact = _low_rank(letter.name, entries.array)
                return exact or (_spiked_rectangle(letter, entries.array) if any_bulk else None)
            if len(_spikes(entries.eigenvalues, any_bulk)):
                return _spiked_given(letter, *entries.eigenbasis, any_bulk)
    return None


def _applied(matrix: Matrix, f: ScalarFunction | None) -> Matrix:
    return matrix if f is None else function_of(f, matrix)


def _spikes(values: NDArray[Any], any_bulk: bool) -> NDArray[Any]:
    """Return the places of the few eigenvalues that stand apart, if there are such."""
    order = np.argsort(values)
    ordered, noise = values[order], _EQUAL * np.abs(values).max()
    rare = np.abs(ordered - ordered[len(values) // 2]) > noise
    if any_bulk and not is_narrow(sympy.Integer(rare.sum()), sympy.Integer(len(values))):
        rare = _in_small_clusters(ordered, noise)
    is_few = is_narrow(sympy.Integer(rare.sum()), sympy.Integer(len(values)))
    return np.asarray(order[rare & is_few])


def _symbolic_spikes(values: Sequence[Expr]) -> NDArray[Any]:
    """With symbols, the few that stand apart are those which differ from the most common one."""
    level, count = Counter(values).most_common(1)[0]
    is_few = is_narrow(sympy.Integer(len(values) - count), sympy.Integer(len(values)))
    return np.flatnonzero([is_few and x != level for x in values])


def _in_small_clusters(ordered: NDArray[Any], noise: float) -> NDArray[Any]:
    """Tell for each of some sorted numbers whether its cluster has only a few."""
    gaps = np.diff(ordered)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(gaps, FEW, "reflect"), 2 * FEW + 1)
    cluster = np.append(0, np.cumsum(gaps > _APART * np.median(windows, axis=1) + noise))
    return np.asarray(np.bincount(cluster)[cluster] < FEW)


def _spiked_invariant(letter: Invariant, law: Discrete, any_bulk: bool) -> Written | None:
    """If the other eigenvalues are equal, the spikes lie on random vectors. Else it is U·D·U*.

    Cutting random vectors out of a bulk that is no number would put eigenvalues into its gaps.
    """
    size = letter.size
    if not law.free_symbols:  # seen in floats, since a long spectrum is slow to make exact
        values = np.repeat(law.point_array, np.rint(int(size) * law.weight_array).astype(int))
        if len(values) != size or not len(places := _spikes(values, any_bulk)):
            return None
        if np.ptp(np.delete(values, places)) > 0:
            haar = Haar(f"{letter.name}′", size, field=letter.field)
            diagonal = _spiked_given(letter, values, None, any_bulk)
            return diagonal and (lambda f: haar * diagonal(f) * haar.H)
    masses = (
        zip(law.points, law.weights, strict=True) if law.free_symbols else law.exact_atoms.items()
    )
    counts = {point: size * mass for point, mass in masses}
    if not all(count.is_Integer for count in counts.values()):
        return None
    points = [point for point, count in counts.items() for _ in range(count)]
    if not len(places := _symbolic_spikes(points)):
        return None
    one, level = Identity(size), max(counts, key=counts.__getitem__)
    names = (f"{letter.name}′{k}" for k in range(1, len(places) + 1))
    lines = [Gaussian(name, size, 1, field=letter.field) / sympy.sqrt(size) for name in names]
    return partial(_with_spikes, one * level, one * level, [one * points[k] for k in places], lines)


def _spiked_symbols(letter: Diagonal, values: tuple[Expr, ...]) -> Written | None:
    if len(values) != letter.size or not len(places := _symbolic_spikes(values)):
        return None
    one, level = Identity(letter.size), max(set(values), key=values.count)
    lines = _lines(letter, (np.arange(len(values)) == k for k in places))
    return partial(_with_spikes, one * level, one * level, [one * values[k] for k in places], lines)


def _lines(letter: Ensemble, columns: Iterable[NDArray[Any]]) -> list[Matrix]:
    return [Fixed(f"{letter.name}′{k}", 1.0 * x) for k, x in enumerate(columns, 1)]


def _with_spikes(
    bulk: Matrix, level: Matrix, spikes: list[Matrix], lines: list[Matrix], f: ScalarFunction | None
) -> Matrix:
    """Return f of the matrix that has these spikes, on lines where the bulk has its level."""
    steps = (_applied(spike, f) - _applied(level, f) for spike in spikes)
    return add(_applied(bulk, f), *(x * u * u.H for x, u in zip(steps, lines, strict=True)))


def _spiked_given(
    letter: Ensemble, values: NDArray[Any], vectors: NDArray[Any] | None, any_bulk: bool
) -> Written | None:
    """The bulk has its median in the place of each spike. No `vectors` is the standard basis."""
    if not len(places := _spikes(values, any_bulk)):
        return None
    size, largest = len(values), np.abs(values).max()
    others, rest, one = np.delete(values, places), values.copy(), Identity(letter.shape[0])
    level = np.sort(others)[len(others) // 2]
    rest[places] = level
    bulk: Matrix
    if np.ptp(rest) <= 2 * _EQUAL * largest:
        bulk = one * denoised(level, largest)
    elif vectors is None:
        bulk = Diagonal(f"{letter.name}′0", rest)
    else:
        bulk = Fixed(f"{letter.name}′0", vectors * rest @ vectors.conj().T)
    columns = (np.arange(size) == k if vectors is None else vectors[:, k] for k in places)
    low, *spikes = (one * denoised(x, largest) for x in (level, *values[places]))
    return partial(_with_spikes, bulk, low, spikes, _lines(letter, columns))


def _spiked_rectangle(letter: Ensemble, array: NDArray[Any]) -> Written | None:
    """The same with singular values, for a matrix that is not self-adjoint."""
    left, values, right = np.linalg.svd(array, full_matrices=False)
    if not len(places := _spikes(values, any_bulk=True)):
        return None
    steps = values[places] - np.median(np.delete(values, places))
    bulk = Fixed(f"{letter.name}′0", array - left[:, places] * steps @ right[places])
    terms = _outer_products(letter.name, left[:, places], steps, right[places])
    return partial(_applied, bulk + terms)


def _outer_products(
    name: str, left: NDArray[Any], weights: NDArray[Any], right: NDArray[Any]
) -> Matrix:
    """Return left·diag(weights)·right as a sum in vectors."""
    triples = enumerate(zip(left.T, weights, right.conj(), strict=True), 1)
    terms = (
        Fixed(f"{name}′{k}", u) * Fixed(f"{name}″{k}", v).H * denoised(weight, abs(weights).max())
        for k, (u, weight, v) in triples
    )
    return add(Zero(sympy.Integer(len(left)), sympy.Integer(right.shape[1])), *terms)


def _low_rank(name: str, array: NDArray[Any]) -> Written | None:
    """The images of FEW generic vectors span the range of an array of a lower rank."""
    sketch = array @ np.random.default_rng(0).standard_normal((array.shape[1], FEW))
    basis, sizes, _ = np.linalg.svd(sketch, full_matrices=False)
    rank = int(np.count_nonzero(sizes > _EQUAL * sizes[0]))
    if not is_narrow(sympy.Integer(rank), sympy.Integer(min(array.shape))):
        return None
    left, weights, right = np.linalg.svd(basis[:, :rank].conj().T @ array, full_matrices=False)
    return partial(_applied, _outer_products(name, basis[:, :rank] @ left, weights, right))
