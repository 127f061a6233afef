"""The transform on large arrays, from Taylor series on cells that shrink near singular points."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from flint import acb

from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.spectra.curves.tracking import Germ, Tracker

_TERMS = 32  # a cell lies within 0.31 of its series' radius, and 0.31**32 < 1e-16
_WORTH_A_SERIES = 6  # points; fewer are solved one by one
_MOST_CELLS = 20_000  # remembered at a time
_NEAREST = 1e-12  # nearer a singular point than this share of |z|, a cell has too few floats
_CLEARANCES = 1e-140, 1e140  # whose squares are floats
_CANCELLED = 2e-3  # a sum that is this far below its terms has lost the promised digits


class Discs:
    """S and S' on a square grid of cells, each with one Taylor series about its centre."""

    def __init__(self, tracker: Tracker, germ_at: Callable[[acb], Germ]) -> None:
        self._tracker, self._germ_at = tracker, germ_at
        self._series: dict[complex, ComplexArray] = {}
        self._visits: Counter[complex] = Counter()

    def __call__(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        if len(self._visits) > _MOST_CELLS:
            self._series.clear()
            self._visits.clear()
        values, slopes = np.full_like(z, np.nan), np.empty_like(z)
        centres, sizes = self._cells(z)
        order = np.lexsort((centres.imag, centres.real))
        ordered = centres[order]
        for members in np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1):
            if members.size and (size := sizes[members[0]]):
                centre = complex(centres[members[0]])
                self._visits[centre] += members.size
                if self._visits[centre] >= _WORTH_A_SERIES:
                    value, slope = self._sum(centre, size, (z[members] - centre) / size)
                    values[members], slopes[members] = value, slope / size
        for index in order[np.isnan(values[order])].tolist():
            germ = self._germ_at(acb(complex(z[index])))
            values[index] = complex(germ.value)
            slopes[index] = complex(self._tracker.expand(germ, 2)[1])
        return values, slopes

    def _cells(self, z: ComplexArray) -> tuple[ComplexArray, FloatArray]:
        """Return the centre and side of each point's cell; the side is 0 where floats fail."""
        clearance = np.full(z.shape, np.inf)
        for obstacle in self._tracker.obstacle_floats:
            np.minimum(clearance, np.abs(z - obstacle), out=clearance)
        clearance = np.maximum(clearance, z.imag)
        usable = (clearance > _NEAREST * np.abs(z) + _CLEARANCES[0]) & (clearance < _CLEARANCES[1])
        sizes = np.ldexp(0.5, np.frexp(np.where(usable, clearance, 1) / 3)[1])
        with np.errstate(over="ignore", invalid="ignore"):
            centres = (np.floor(z.real / sizes) + 0.5 + 1j * np.round(z.imag / sizes)) * sizes
        return np.where(usable, centres, z), sizes * usable

    def _sum(self, centre: complex, size: float, h: ComplexArray) -> tuple[ComplexArray, ...]:
        if centre not in self._series:
            series = self._tracker.expand(self._germ_at(acb(centre)), _TERMS)
            scaled = [complex(series[k] * acb(size) ** k) for k in range(_TERMS)]
            self._series[centre] = np.array(scaled)
        coefficients = self._series[centre]
        if h.size < 200:
            powers = np.vander(h, _TERMS, increasing=True)
            value = powers @ coefficients
            slope = powers[:, :-1] @ (coefficients[1:] * np.arange(1, _TERMS))
        else:
            value, slope = np.zeros_like(h), np.zeros_like(h)
            for coefficient in coefficients[::-1]:
                slope *= h
                slope += value
                value *= h
                value += coefficient
        value[np.abs(value) < _CANCELLED * np.abs(coefficients[:2]).max()] = np.nan
        return value, slope
