"""The dual of any activation: Σ aₖ(‖x‖)·aₖ(‖x′‖)·cosᵏ over its Hermite coefficients aₖ.

The series is cut where a bound on its rest allows. Nearly parallel pairs, for which that would
take too many terms, are integrated directly.
"""

import numpy as np

from symrm.exact.arrays import Floats
from symrm.exact.size_limits import Limit
from symrm.learning.kernels.pairs import DualActivation, Indices, Pairs
from symrm.learning.kernels.quadrature import Quadrature
from symrm.matrices.activations import Activation
from symrm.numerics.interpolation import interpolated

INTEGRALS = Limit("kernel_integrals", 50_000, "number of double integrals for one kernel")

_TOLERANCE = 1e-13
_SINGLE = 0.02  # the cost of a single integral, in double ones
_PARALLEL = 1e-30  # 1 − |cos| of two unit vectors that differ by rounding alone
_FEWEST_TERMS, _MOST_TERMS, _LARGEST_TABLE = 48, 3072, 10**7


class SeriesDual(DualActivation):
    """It serves one list of norms, and keeps their coefficients between blocks."""

    def __init__(self, activation: Activation, derivative: bool, norms: Floats, size: int) -> None:
        self.rule = Quadrature(activation, derivative, norms)
        self.size = size  # the number of pairs that will be asked for
        self.norms, self.column = _distinct(norms)
        self._tabulate(_FEWEST_TERMS)

    def _tabulate(self, count: int) -> None:
        zeros = int(self.norms[0] == 0)
        direct = count // 8 if self.rule.scales_freely else 0  # norms share the Hermite functions
        parts = [self.rule.hermite(self.norms[:1], count)] if zeros else []
        if len(self.norms) > zeros:
            top = self.norms[-1]
            logs = np.log(self.norms[zeros:] / top)
            parts.append(
                interpolated(lambda x: self.rule.hermite(top * np.exp(x), count), logs, direct)
            )
        table = np.hstack(parts)
        self.table, self.length = table[:-1], table[-1]
        shares = (self.table / np.where(self.length > 0, self.length, 1)) ** 2
        # By Cauchy–Schwarz, the terms from k on add at most |cos|ᵏ·rest[k − 1].
        rest = ((self.length > 0) - np.cumsum(shares, axis=0)).max(axis=1)
        covered = (_TOLERANCE / np.maximum(rest, _TOLERANCE)) ** (1 / np.arange(1, count + 1))
        self.covered = np.maximum.accumulate(covered)
        self.parities = [k for k in (0, 1) if shares[k::2].max() > 1e-29]

    def __call__(self, norms: Floats, pairs: Pairs) -> Floats:
        first, second = self.column[pairs.first], self.column[pairs.second]
        size = np.abs(pairs.cosine)
        # One dense pass serves most pairs, and the others are gathered.
        sample = np.sort(size.ravel()[:: max(1, size.size // 499) | 1])
        usual = np.searchsorted(self.covered, sample[int(0.98 * len(sample))])
        count = min(int(usual) + 1, len(self.table))
        value = self._dense(first, second, pairs.cosine, count)
        if (others := np.flatnonzero(size > self.covered[count - 1])).size:
            value.put(others, self._scattered(pairs.take(others), self.size / size.size))
        return value

    def _dense(self, first: Indices, second: Indices, cosine: Floats, count: int) -> Floats:
        if len(self.norms) == 1:
            first = second = np.zeros(1, dtype=np.intp)
        square, total = cosine * cosine, np.zeros_like(cosine)
        for parity in self.parities:
            value = np.zeros_like(cosine)
            for row in self.table[parity:count:2][::-1]:
                value *= square
                value += row[first] * row[second]
            total += value * cosine if parity else value
        return total

    def _scattered(self, pairs: Pairs, blocks: float) -> Floats:
        first, second = self.column[pairs.first], self.column[pairs.second]
        value = self.length[first] * self.length[second]  # right for two equal vectors
        left = (pairs.gap > _PARALLEL) | (pairs.cosine < 0) | (first != second)
        parallel = pairs.gap <= _PARALLEL
        # A single integral is far cheaper than a double one, and with a kink no series replaces it.
        cost = left * np.where(parallel, 0 if self.rule.kinks.size else _SINGLE, 1) * blocks
        while self._worth_more_terms(cost @ (1 - pairs.gap > self.covered[-1])):
            self._tabulate(4 * len(self.table))
        parallel &= left & (self.covered[-1] < 1)
        signed = pairs.cosine[parallel] * self.norms[second[parallel]]
        INTEGRALS.require(signed.size * blocks * _SINGLE)
        value[parallel] = self.rule.parallel(self.norms[first[parallel]], signed)
        waiting = np.flatnonzero(left & ~parallel)
        waiting = waiting[np.argsort(-pairs.gap[waiting])]
        size = 1 - pairs.gap[waiting]
        start = 0
        for count in (len(self.table) / 2.0 ** np.arange(8, -1, -1)).clip(12).astype(int):
            stop = int(np.searchsorted(size, self.covered[count - 1], side="right"))
            if (some := waiting[start:stop]).size:
                value[some] = self._dense(first[some], second[some], pairs.cosine[some], count)
            start = stop
        if (rest := waiting[start:]).size:
            value[rest] = self._integrated(pairs.take(rest), blocks)
        return value

    def _worth_more_terms(self, unserved: float) -> bool:
        count = 4 * len(self.table)
        fits = count <= _MOST_TERMS and count * len(self.norms) <= _LARGEST_TABLE
        return fits and unserved > count * min(len(self.norms), 20) / 1000

    def _integrated(self, pairs: Pairs, blocks: float) -> Floats:
        """Integrate, and interpolate in the angle among pairs that have the same two norms."""
        columns = np.sort([self.column[pairs.first], self.column[pairs.second]], axis=0)
        keys = (columns[0] * len(self.norms) + columns[1]) * 2 + (pairs.cosine < 0)
        order = np.argsort(keys)
        groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
        INTEGRALS.require(
            len(groups) * blocks,
            "Inputs of equal norm need far fewer, and activations with a closed form need none.",
        )
        value = np.empty(len(order))
        for group in groups:
            sines, inverse = np.unique(pairs.sine[group], return_inverse=True)
            turn = -1 if pairs.cosine[group[0]] < 0 else 1
            value[group] = self._along_angle(columns[:, group[0]], turn, sines)[inverse]
        return value

    def _along_angle(self, columns: Indices, turn: int, sines: Floats) -> Floats:
        first, second = self.norms[columns]

        def integrals(points: Floats) -> Floats:
            row = [self.rule.pair(first, second, turn * np.sqrt(1 - x * x), x) for x in points]
            return np.array([row, np.full(len(row), self.length[columns].prod())])

        return interpolated(integrals, sines)[0]

    def output_gap(self, norms: Floats, pairs: Pairs, sign: Floats) -> Floats | None:
        if not self.rule.kinks.size:
            return None

        def one(i: int, j: int, cosine: float, sine: float, side: float) -> float:
            def half_square(u: Floats, v: Floats) -> Floats:
                return (u / self.length[i] - side * v / self.length[j]) ** 2 / 2

            return self.rule.pair(self.norms[i], self.norms[j], cosine, sine, half_square)

        cases = [
            self.column[pairs.first],
            self.column[pairs.second],
            pairs.cosine,
            pairs.sine,
            sign,
        ]
        distinct, inverse = np.unique(np.transpose(cases), axis=0, return_inverse=True)
        INTEGRALS.require(len(distinct))
        return np.array([one(int(i), int(j), *rest) for i, j, *rest in distinct])[inverse.ravel()]


def _distinct(norms: Floats) -> tuple[Floats, Indices]:
    """Return the distinct norms and the place of each; those equal but for rounding are merged."""
    ordered, inverse = np.unique(norms, return_inverse=True)
    new = np.append(True, np.diff(ordered) > 2e-15 * ordered[1:])
    return ordered[new], (np.cumsum(new) - 1)[inverse]
