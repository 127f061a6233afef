"""Small matrices in general position, which stand in for the generators of a pencil.

Each side is cut into cells, on which the diagonals are constant or vary throughout, and a profile
vanishes or does not. A model gives each cell some rows. Unitary matrices take the place of the
random ones, since they satisfy no more equations than those, and are well conditioned.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import cast

import numpy as np
from sympy import Expr, Float, Rational

from symrm.dyson.factors.factor import FreeFactor, Generator
from symrm.dyson.factors.fixed import FixedFactor
from symrm.dyson.factors.invariant import InvariantFactor
from symrm.dyson.pencils.pencil import Pencil
from symrm.dyson.profiles.pencil import ProfiledPencil, Window
from symrm.numerics.arrays import ComplexArray, FloatArray

#: The number of rows before each cut, whose place is given in units of n.
Rows = Mapping[Fraction, int]
_Along = Callable[[FloatArray], np.ndarray]
_Diagonals = dict[Generator | FreeFactor, _Along]

_DENOMINATOR = 10**7  # a share in floats is the nearest fraction with at most this one
_LIGHT = 1 / 301  # lighter values of a list, but for 0, count as varying
FLAT = 1e-6  # on a shorter stretch, only rounding may have made a function constant
_OFF_MIDDLE = 0.382  # where a function is read in each row; at a middle it may vanish by symmetry
NUDGE = 1e-9  # across a line of a profile
_SINGULAR = 1e-12  # relative, of a singular value that only a kernel explains
_ZERO = 1e-14  # relative, of an entry that only rounding has made
_WEAK, _RAISED = 1e-4, 0.05  # an amplified model takes this power of relative sizes below that one


def as_share(value: float | Expr) -> Fraction:
    return Fraction(float(value)).limit_denominator(_DENOMINATOR)


def as_mass(share: Fraction | Rational) -> Expr:
    """A fraction with a long denominator may only be near the true share, so it is a float."""
    return Rational(share) if share.denominator <= _DENOMINATOR // 100 else Float(float(share))


@dataclass
class Models:
    """`cuts` are the shares at which cells end: for each size, and for each invariant matrix."""

    pencil: Pencil
    cuts: dict[Expr | FreeFactor, set[Fraction]] = field(default_factory=dict)
    arrays: dict[Generator, np.ndarray] = field(default_factory=dict)
    diagonals: _Diagonals = field(default_factory=dict)
    variances: Mapping[Generator, Window] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.cuts = {x: {Fraction(1), *self.cuts.get(x, ())} for x in self.pencil.sizes}
        #: The number of rows of the sides that dense matrices act on.
        self._whole: dict[Expr | FreeFactor, int] = {}
        for x, array in self.arrays.items():
            self._whole |= dict(zip((x.rows, x.cols), array.shape, strict=True))
        self.cuts |= {x: {Fraction(1, count), Fraction(1)} for x, count in self._whole.items()}
        for factor in self.pencil.factors:
            if isinstance(factor, InvariantFactor):
                self.cuts[factor], (self.diagonals[factor],) = _cells(*_values(factor), _LIGHT)

    @staticmethod
    def with_fixed(pencil: Pencil) -> "Models":
        fixed = {x: x.factor for x in pencil.coefficients if isinstance(x.factor, FixedFactor)}
        arrays = {x: own.entries(x) for x, own in fixed.items()}
        dense = {side for x in fixed if arrays[x].ndim == 2 for side in (x.rows, x.cols)}
        cuts, diagonals = {}, _Diagonals()
        for size in {x.rows for x in fixed} - dense:
            own = [x for x in fixed if x.rows == size]
            factor, values = fixed[own[0]], np.array([arrays.pop(x) for x in own])
            is_function = factor.letter.company.representation.is_quadrature
            cuts[size], along = _cells(values, factor.weights, None if is_function else _LIGHT)
            diagonals |= zip(own, along, strict=True)
        arrays = {x: own if own.ndim == 2 else np.diag(own) for x, own in arrays.items()}
        return Models(pencil, cuts, arrays, diagonals)

    @staticmethod
    def with_profiles(model: ProfiledPencil) -> "Models":
        cuts: dict[Expr | FreeFactor, set[Fraction]] = {}
        for x, window in (*model.variances.items(), *model.diagonals.items()):
            for size, own in (x.rows, window), (x.cols, window.T):
                ends = {(c - b * y) / a for a, b, c in own.lines if a for y in (0, 1)}
                cuts.setdefault(size, set()).update(as_share(t) for t in ends if 0 < t < 1)
        arrays = {x: own for x, own in model.arrays.items() if x in model.pencil.coefficients}
        diagonals: _Diagonals = {x: own.diagonal for x, own in model.diagonals.items()}
        return Models(model.pencil, cuts, arrays, diagonals, model.variances)

    @property
    def places(self) -> list[Fraction]:
        """Those of all cuts."""
        return sorted({_length(side) * t for side, own in self.cuts.items() for t in own})

    def _positions(self, side: Expr | FreeFactor, rows: Rows, offset: float) -> FloatArray:
        """Return a position in (0, 1) for each row."""
        cuts = sorted(self.cuts[side])
        ends = [0, *(rows[_length(side) * t] for t in cuts)]
        if count := self._whole.get(side):
            return np.repeat((np.arange(count) + 0.5) / count, ends[-1] // count)
        if isinstance(side, InvariantFactor) and side.parts:
            ends[-1] = sum(rows[_length(x)] for x in side.parts)
        if (np.diff(ends) < 0).any():
            raise np.linalg.LinAlgError
        return np.interp(np.arange(ends[-1]) + offset, ends, np.array([0, *cuts], float))

    def _pattern(self, x: Generator, rows: Rows) -> np.ndarray:
        """An entry on a slanting line counts, unless it would close a triangle."""
        t, u = (self._positions(side, rows, 0.5) for side in (x.rows, x.cols))
        nudge = 0 if self._whole else NUDGE
        at, is_own = self.variances[x].variances, np.eye(len(t), len(u)) * (x.rows == x.cols)
        above, below = (at(t[:, None] + step, u) != 0 for step in (nudge, -nudge))
        return np.where(is_own, above & below, above | below)

    def _invariant(self, own: InvariantFactor, rows: Rows, rng: np.random.Generator) -> np.ndarray:
        """The widest cell's value is not rotated, so that alone it leaves no rounding."""
        values = self.diagonals[own](self._positions(own, rows, _OFF_MIDDLE))
        basis, last = _unitary(len(values), len(values), rng), values[-1:]
        return np.asarray(basis * (values - last) @ basis.conj().T + last * np.eye(len(values)))

    def _generators(self, rows: Rows, rng: np.random.Generator) -> dict[Generator, np.ndarray]:
        factors = (x for x in self.cuts if isinstance(x, InvariantFactor))
        invariant = {x: self._invariant(x, rows, rng) for x in factors}

        def value(x: Generator) -> np.ndarray:
            height, width = rows[_length(x.rows)], rows[_length(x.cols)]
            if x in self.arrays:
                return np.kron(self.arrays[x], np.eye(height // len(self.arrays[x])))
            if x in self.diagonals:
                return np.diag(self.diagonals[x](self._positions(x.rows, rows, _OFF_MIDDLE)))
            if isinstance(own := x.factor, InvariantFactor):
                starts = [0, *accumulate(rows[_length(size)] for size in own.parts)]
                top, left = (starts[k] for k in x.place or (0, 0))
                return invariant[own][top : top + height, left : left + width]
            pattern = self._pattern(x, rows) if x in self.variances else 1
            return _unitary(height, width, rng) * pattern

        return {x: value(x) for x in self.pencil.coefficients}

    def draw(self, rows: Rows, rng: np.random.Generator, *, amplified: bool) -> ComplexArray:
        """Return the Schur complement of the pencil. Raise `LinAlgError` if there is none.

        If it is `amplified`, its weak terms and the weak values of its diagonals are made strong.
        """
        pencil, values = self.pencil, self._generators(rows, rng)
        if amplified:
            values |= {x: a * _gains(np.abs(a)) for x, a in values.items() if _is_diagonal(a)}
        ends = [0, *accumulate(rows[_length(size)] for size in pencil.sizes)]
        blocks, whole = [slice(*x) for x in pairwise(ends)], np.zeros((ends[-1],) * 2, complex)
        for (i, j), entry in pencil.constant.items():
            np.fill_diagonal(whole[blocks[i], blocks[j]], complex(entry))
        terms = [
            ((blocks[i], blocks[j]), complex(entry) * values[x])
            for x, entries in pencil.coefficients.items()
            for (i, j), entry in entries.items()
        ]
        gains = _gains(np.array([_largest(whole), *(_largest(term) for _, term in terms)]))[1:]
        for (place, term), gain in zip(terms, gains, strict=True):
            whole[place] += gain * term if amplified else term
        return self._complement(whole, ends[pencil.outputs])

    def _complement(self, whole: ComplexArray, k: int) -> ComplexArray:
        inverse = np.linalg.inv(inner := whole[k:, k:])
        if _largest(inverse) * _largest(inner) * _SINGULAR > 1 and not self.pencil.is_polynomial:
            raise np.linalg.LinAlgError
        corner, right, below = whole[:k, :k], whole[:k, k:], whole[k:, :k]
        matrix = corner - right @ (inverse @ below)
        terms = np.abs(corner) + np.abs(right) @ np.abs(inverse) @ np.abs(below)
        return np.where(np.abs(matrix) > _ZERO * _largest(terms), matrix, 0)


def _largest(array: np.ndarray) -> float:
    return float(np.abs(array).max(initial=0))


def _is_diagonal(array: np.ndarray) -> bool:
    return np.count_nonzero(array) == np.count_nonzero(array.diagonal())


def _gains(sizes: FloatArray) -> FloatArray:
    """Return factors that bring weak sizes near the largest, and keep different ones apart."""
    shares = sizes / (_largest(sizes) or 1)
    return np.where((shares > 0) & (shares < _WEAK), shares, 1) ** (_RAISED - 1)


def _length(side: Expr | FreeFactor) -> Fraction:
    return as_share(side.size if isinstance(side, FreeFactor) else side)


def _unitary(height: int, width: int, rng: np.random.Generator) -> ComplexArray:
    size = max(height, width)
    basis = np.linalg.qr(rng.standard_normal((size, size, 2)) @ [1, 1j])[0]
    return cast(ComplexArray, (basis * np.exp(2j * np.pi * rng.random(size)))[:height, :width])


def _values(factor: InvariantFactor) -> tuple[np.ndarray, FloatArray]:
    """Return the atoms and their masses. Many light values stand for the rest of the law."""
    points, masses = factor.law.atom_arrays[:2]
    count = round(4 / _LIGHT) * (1 - masses.sum() > _ZERO)
    others = factor.magnitude * np.sin(np.arange(1, count + 1))
    weights = np.append(masses, np.full(count, (1 - masses.sum()) / (count or 1)))
    return np.append(points, others)[None], weights


def _cells(
    values: np.ndarray, weights: FloatArray, light: float | None
) -> tuple[set[Fraction], list[_Along]]:
    """Sort the points of some diagonals into cells, with the widest last.

    Return the cuts, and the diagonals as functions of the new position. Without `light`, the points
    are the nodes of a quadrature.
    """
    labels = []
    for row in values:
        own, index, counts = np.unique(row, return_inverse=True, return_counts=True)
        masses = np.bincount(index, weights)
        if light is None:
            is_step = (masses > FLAT) & (counts > 2)  # two nodes may agree by symmetry
        else:
            is_step = (masses > light) | (own == 0) | (len(own) * light < 1)
        labels.append(np.where(is_step[index], index, -1))
    cell = np.unique(labels, axis=1, return_inverse=True)[1].ravel()
    widths = np.bincount(cell, weights)
    order = np.lexsort([cell, widths[cell]])
    ends = np.cumsum(weights[order])[:-1]

    def along(row: np.ndarray) -> _Along:
        return lambda t: row[order][ends.searchsorted(t)]

    return set(map(as_share, np.cumsum(np.sort(widths)))) - {0}, list(map(along, values))
