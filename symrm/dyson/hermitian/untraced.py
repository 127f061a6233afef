"""The resolvent of a pencil with its fixed matrices left untraced, and traces of its products."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import NamedTuple, cast

import numpy as np

from symrm.dyson.factors.fixed import FixedFactor
from symrm.dyson.fixed.constant import Untraced
from symrm.dyson.fixed.values import Array, Value
from symrm.dyson.hermitian.frames import Frames
from symrm.numerics.arrays import ComplexArray, FloatArray


class UntracedResolvent(NamedTuple):
    """(K - B - η)⁻¹ at some `rows` of a batch of shifts, perhaps `transposed` or `conjugated`."""

    frames: Frames
    blocks: Untraced  # of the balanced pencil
    framed: Callable[[int, int], Value]  # the same between two columns of the frames
    rows: np.ndarray
    transposed: bool = False
    conjugated: bool = False

    @staticmethod
    def of(frames: Frames, omega: ComplexArray) -> "UntracedResolvent":
        assert frames.fixed is not None
        blocks, vectors = frames.fixed.untraced(omega), frames.floats.vectors.T
        framed = cache(partial(_between, blocks, vectors))
        return UntracedResolvent(frames, blocks, framed, np.arange(len(omega)))

    def __call__(self, i: int, j: int) -> Array:
        """Return block (i, j) at each shift, in the standard basis.

        A diagonal block is flat, with one entry if it is a multiple of the identity.
        """
        units = np.diag(self.frames.units)
        return self._form(partial(_between, self.blocks, units), i, j, self.rows)

    def _form(self, block: Callable[[int, int], Value], i: int, j: int, rows: np.ndarray) -> Array:
        array = (block(j, i) if self.transposed else block(i, j)).array[rows]
        array = array.swapaxes(1, -1) if self.transposed else array
        return array.conj() if self.conjugated else array

    def sizes(self) -> FloatArray:
        """Return the size of the rows that each column of the frames lies in."""
        sizes = np.array(self.frames.pencil.sizes, float)
        return np.asarray(sizes[np.abs(self.frames.floats.vectors).argmax(axis=0)])


def _between(blocks: Untraced, vectors: Array, i: int, j: int) -> Value:
    return blocks(vectors[i].conj(), vectors[j])


def product_traces(
    first: UntracedResolvent, second: UntracedResolvent, columns: list[np.ndarray]
) -> ComplexArray:
    """Return tr G₁[p, a]·G₂[b, q] at [shift, p, q, a, b], for columns of the frames in that order.

    A column of -1 gives 0. The rows of p and q must be the same space, as must those of a and b.
    """
    (ones, at_one), (twos, at_two) = (
        np.unique(x.rows, return_inverse=True) for x in (first, second)
    )
    (count,) = np.broadcast_shapes(at_one.shape, at_two.shape)
    traces = np.zeros((count, *map(len, columns)), complex)
    factors = (x for own in (first, second) for x in own.frames.pencil.factors if x.is_fixed)
    weights = {float(x.size): cast(FixedFactor, x) for x in factors if x.block is None}
    lefts = _stacks(first, columns[0], columns[2], ones)
    rights = _stacks(second, columns[3], columns[1], twos)
    for (i, k, left), (m, j, right) in product(lefts, rights):
        size = first.sizes()[columns[0][i[0]]]
        table = _all_traces(left, right, weights.get(size)).reshape(len(i), len(ones), len(m), -1)
        traces[:, i[:, None], j, k[:, None], m] = table[:, at_one, :, at_two]
    return traces


def _stacks(
    resolvent: UntracedResolvent, rows: np.ndarray, cols: np.ndarray, shifts: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray, Array]]:
    """Return the blocks that are not 0, with their places, in one stack for each shape."""
    found = defaultdict(list)
    for (i, p), (j, q) in product(enumerate(rows), enumerate(cols)):
        if min(p, q) >= 0 and (block := resolvent._form(resolvent.framed, p, q, shifts)).any():
            found[block.shape].append((i, j, block))
    columns = (zip(*own, strict=True) for own in found.values())
    return [(np.array(i), np.array(j), np.concatenate(blocks)) for i, j, blocks in columns]


def _all_traces(lefts: Array, rights: Array, factor: FixedFactor | None) -> Array:
    """Return the normalised trace of each left matrix times each right one."""
    if lefts.ndim == rights.ndim == 3:
        flat = rights.swapaxes(1, 2).reshape(len(rights), -1)
        return np.asarray(lefts.reshape(len(lefts), -1) @ flat.T / lefts.shape[1])
    lefts, rights = (x if x.ndim == 2 else x.diagonal(0, 1, 2) for x in (lefts, rights))
    count = max(lefts.shape[1], rights.shape[1])
    weights = factor.weights if factor and count > 1 else np.full(count, 1 / count)
    return np.asarray(lefts * weights @ np.broadcast_to(rights, (len(rights), count)).T)
