"""The kernels of an infinitely wide network, layer by layer and block by block."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from symrm.errors import AccuracyError, InputError
from symrm.exact.arrays import Floats
from symrm.exact.numbers import as_count, require_numeric
from symrm.exact.size_limits import MEMORY, Limit
from symrm.learning.data import as_choice
from symrm.learning.kernels.closed_forms import Ramp, closed_form
from symrm.learning.kernels.pairs import CLOSE, DualActivation, Pairs
from symrm.learning.kernels.series import SeriesDual
from symrm.matrices.activations import Activation, ActivationLike, as_activation
from symrm.progress import progress

DEPTH = Limit("kernel_depth", 1000, "number of hidden layers")

_TILE = 160  # a few arrays of this side fit in the processor's cache


def as_trained(trained: Any) -> str:
    return as_choice(trained, "trained", "all", "hidden", "output")


def require_slope(activation: Activation) -> None:
    if activation.has_jumps:
        raise InputError(
            f"Training the hidden weights needs a continuous activation, but {activation.name} "
            'jumps. Use trained="output", or smooth the jump.'
        )


class LimitKernel:
    """A function of two matrices of samples. `bias` is the deviation of a fixed first bias."""

    def __init__(
        self, activation: ActivationLike, trained: str, depth: int, bias: float = 0
    ) -> None:
        self.activation, self.trained = as_activation(activation), as_trained(trained)
        self.depth, self.bias = as_count(depth, "depth", minimum=1), bias
        DEPTH.require(self.depth)
        require_numeric(self.activation.free_symbols, "A kernel on data")
        self.closed_forms = [closed_form(self.activation)]
        if trained != "output":
            if not isinstance(self.closed_forms[0], Ramp):
                require_slope(self.activation)
            self.closed_forms.append(closed_form(self.activation, derivative=True))

    def __call__(self, x1: Floats, x2: Floats | None = None) -> Floats:
        points = x1 if x2 is None else np.vstack([x1, x2])
        offset = 0 if x2 is None else len(x1)
        shape = len(x1), len(points) - offset
        MEMORY.require(8 * shape[0] * shape[1], "Compute the kernel in blocks of rows.")
        result = np.empty(shape)
        if not result.size:
            return result
        with np.errstate(over="ignore", invalid="ignore"):
            stack = _Stack(self, points, result.size // (2 if x2 is None else 1) + 1)
            for rows in progress(range(0, shape[0], _TILE), "kernel"):
                first = slice(rows, min(rows + _TILE, shape[0]))
                for columns, block in stack.blocks(first, rows if x2 is None else offset):
                    result[first, columns.start - offset : columns.stop - offset] = block
                    if x2 is None:
                        mirrored = (
                            np.triu(block) + np.triu(block, 1).T if columns == first else block
                        )
                        result[columns, first] = mirrored.T
        return result


def _finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise AccuracyError(
            "The kernel overflows a float. Scale the inputs or the activation down."
        )
    return values


class _Stack:
    """The norms that the inputs have in each layer, and the duals that lead to the next."""

    def __init__(self, kernel: LimitKernel, points: Floats, size: int) -> None:
        self.kernel, self.points = kernel, points
        if kernel.bias:
            points = np.column_stack([points, np.full(len(points), kernel.bias)])
        norms = _finite(np.sqrt(np.vecdot(points, points)))
        self.units = points / np.where(norms > 0, norms, 1)[:, None]
        self.norms: list[Floats] = [norms]
        self.duals: list[list[DualActivation]] = []
        for layer in range(1, kernel.depth + 1):
            wanted = layer < kernel.depth or kernel.trained != "hidden"
            duals = [
                form or SeriesDual(kernel.activation, bool(order), norms, size)
                for order, form in enumerate(kernel.closed_forms)
                if order or wanted
            ]
            self.duals.append(duals)
            if layer < kernel.depth:
                squares = _finite(duals[0](norms, Pairs.diagonal(len(norms))))
                self.norms.append(norms := np.sqrt(np.maximum(squares, 0)))

    def blocks(self, rows: slice, start: int) -> Iterator[tuple[slice, Floats]]:
        height = rows.stop - rows.start
        width = _TILE * (_TILE // height)
        for left in range(start, len(self.points), width):
            columns = slice(left, min(left + width, len(self.points)))
            yield columns, _finite(self._block(rows, columns))

    def _block(self, rows: slice, columns: slice) -> Floats:
        pairs, trained = self._input_pairs(rows, columns), self.kernel.trained
        if self.kernel.bias:  # the bias shifts the input of σ, but has no gradient
            tangent = self.points[rows] @ self.points[columns].T
        else:
            tangent = pairs.cosine * (self.norms[0][rows, None] * self.norms[0][columns])
        for layer, (norms, duals) in enumerate(zip(self.norms, self.duals, strict=True), 1):
            if trained != "output":
                tangent *= duals[-1](norms, pairs)
            if layer == self.kernel.depth and trained == "hidden":
                break
            covariance = duals[0](norms, pairs)
            tangent = (
                covariance if trained == "output" else np.add(tangent, covariance, out=tangent)
            )
            if layer < self.kernel.depth:
                pairs = self._output_pairs(layer, pairs, covariance)
        return tangent

    def _input_pairs(self, rows: slice, columns: slice) -> Pairs:
        first, second = self.units[rows], self.units[columns]
        cosine = first @ second.T
        close = np.flatnonzero(np.abs(cosine) > CLOSE)
        sign, gap = np.sign(cosine.take(close)), np.empty(close.size)
        i, j = np.divmod(close, len(second))
        batch = max(1, 10**6 // first.shape[1])
        for part in (slice(k, k + batch) for k in range(0, close.size, batch)):
            difference = first[i[part]] - sign[part, None] * second[j[part]]
            gap[part] = np.vecdot(difference, difference) / 2
        cosine.put(close, sign * (1 - gap))
        indices = np.arange(rows.start, rows.stop)[:, None], np.arange(columns.start, columns.stop)
        return Pairs(*indices, cosine, close, gap)

    def _output_pairs(self, layer: int, pairs: Pairs, covariance: Floats) -> Pairs:
        before, norms = self.norms[layer - 1], self.norms[layer]
        divisor = np.where(norms > 0, norms, np.inf)
        cosine = np.clip(covariance / (divisor[pairs.first] * divisor[pairs.second]), -1, 1)
        close = np.flatnonzero(np.abs(cosine) > 1 - 1e-6)
        near, sign = pairs.take(close), np.sign(cosine.take(close))
        same = (near.gap == 0) & (near.cosine > 0) & (before[near.first] == before[near.second])
        gap = np.where(same, 0, 1 - np.abs(cosine.take(close)))
        # The dual of a slope that jumps has a cusp at parallel pairs, so it needs the true angle.
        if self.kernel.trained != "output" and (others := np.flatnonzero(~same)).size:
            exact = self.duals[layer - 1][0].output_gap(before, near.take(others), sign[others])
            gap[others] = gap[others] if exact is None else exact
        cosine.put(close, sign * (1 - gap))
        return Pairs(pairs.first, pairs.second, cosine, close, gap)
