"""Measures on the branches of an algebraic curve: the zeros z of χ(z, t), for t with a real law."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from numpy.polynomial.polynomial import polyval
from sympy import Expr, I, Poly, Rational

from symrm.errors import AccuracyError, UnsupportedError
from symrm.exact.state import cached_property
from symrm.laws import Law
from symrm.limits.brown.curve import mean_log, nodes
from symrm.limits.brown.measure import Height, Searched
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.rounding import ROUNDING
from symrm.numerics.scalar_roots import newton_roots

_NODES = 101  # values of t on each interval, before steps are halved
_HALVINGS, _MOST_NODES = 30, 4000  # only the rounding of the zeros asks for more nodes
_STEP = 0.01  # of the median distance of the zeros from their middle: the longest step of a zero
_ROUNDING = 1e-13  # relative, of a zero; a point this near a circle lies on it
_FAR = 100  # times that median distance; an unbounded branch is drawn so far
_SHIFTS = 4  # each brings the centre of a factor several digits nearer to a cluster of zeros
_ACCURACY = 1e-9  # relative, of the zeros at a typical t


class _Factor(NamedTuple):
    """The coefficient of (z − centre)ʲtᵏ stands in row k and column j."""

    centre: complex
    array: ComplexArray

    def zeros(self, t: FloatArray) -> ComplexArray:
        """Return a row of z − centre for each t: the eigenvalues of companion matrices."""
        *lower, leading = polyval(t, self.array)
        companions = np.tile(np.eye(len(lower), k=-1, dtype=complex), (len(t), 1, 1))
        companions[..., -1] = -np.transpose(lower / np.where(leading == 0, _ROUNDING, leading))
        return np.linalg.eigvals(companions)


class OnBranches(Searched):
    """Beside the atoms, all zeros of the `factors` of χ weigh the same, for t off its own atoms."""

    kind = "on curves"
    has_density = False

    def __init__(self, law: Law, factors: list[tuple[Poly, int]], atoms: dict[Expr, Expr]) -> None:
        self._law, self._factors, self._atoms = law, factors, atoms
        self._spread = float(1 - sum(law.atoms().values()))
        count = sum(factor.degree() * power for factor, power in factors)
        self._weight = float(1 - sum(atoms.values())) / (count * self._spread)
        self._intervals = np.array(law.support(), float).reshape(-1, 2)

    def atoms(self) -> dict[Expr, Expr]:
        return dict(self._atoms)

    def no_density(self) -> UnsupportedError:
        return self.only_on_curves(self.kind, "`boundary` gives the curves.")

    def density(self, z: ComplexArray) -> FloatArray:
        return np.zeros(len(z))

    @cached_property
    def _typical(self) -> FloatArray:
        return np.sort(self._parameters(_NODES, np.random.default_rng(0)))

    @cached_property
    def _in_floats(self) -> list[_Factor]:
        """Each factor, as often as it occurs."""
        t = self._typical[_NODES // 2]
        return [x for factor, power in self._factors for x in [_about_cluster(factor, t)] * power]

    def _zeros(self, t: FloatArray) -> ComplexArray:
        return np.hstack([x.centre + x.zeros(t) for x in self._in_floats])

    def _refined(self, t: FloatArray, is_long: Callable[[ComplexArray], BoolArray]) -> FloatArray:
        """Halve the steps in t that are too long, judged by the zeros."""
        for _ in range(_HALVINGS):
            middles = (t[1:] + t[:-1])[is_long(self._zeros(t))] / 2
            if not middles.size or len(t) > _MOST_NODES:
                break
            t = np.union1d(t, middles)
        return t

    @cached_property
    def _middle_and_size(self) -> tuple[complex, float]:
        z = self._zeros(self._typical)
        middle = complex(np.median(z.real), np.median(z.imag))
        return middle, float(np.median(np.abs(z - middle)))

    @cached_property
    def _grids(self) -> list[FloatArray]:
        """For each interval, values of t between which no zero moves far on Riemann's sphere."""
        middle, size = self._middle_and_size

        def is_long(z: ComplexArray) -> BoolArray:
            w = (z - middle) / size
            moves = np.abs(w[1:, :, None] - w[:-1, None]).min(axis=2)
            return np.asarray((moves > _STEP * (1 + np.abs(w[1:]) ** 2)).any(axis=1))

        return [self._refined(nodes(low, high, _NODES), is_long) for low, high in self._intervals]

    def _with_turns(self, height: Height) -> FloatArray:
        """Return values of t between which the k-th largest height of a zero is monotone."""

        def is_beside_turn(z: ComplexArray) -> BoolArray:
            rises = np.diff(np.sort(height(z), axis=1), axis=0)
            noise = _ROUNDING * np.abs(z[1:-1]).max(axis=1, keepdims=True)
            turns = (rises[1:] * rises[:-1] <= 0) & (np.abs(np.diff(rises, axis=0)) > noise)
            return np.asarray(np.convolve(turns.any(axis=1), [True, True]))

        return np.concatenate([self._refined(t, is_beside_turn) for t in self._grids])

    def boundary(self) -> list[ComplexArray]:
        from scipy.optimize import linear_sum_assignment

        (middle, size), curves = self._middle_and_size, []
        for t in self._grids:
            rows = self._zeros(t)
            for last, row in pairwise(rows):  # each zero follows the nearest one
                row[:] = row[linear_sum_assignment(np.abs(last[:, None] - row) ** 2)[1]]
            for branch in rows.T:
                is_near = self.is_bounded | (np.abs(branch - middle) < _FAR * size)
                runs = np.split(branch, np.flatnonzero(np.diff(is_near)) + 1)
                curves += [run for run in runs[not is_near[0] :: 2] if len(run) > 1]
        return curves

    @cached_property
    def is_bounded(self) -> bool:
        """A zero goes to ∞ where the leading coefficient in z vanishes, as it may at t = ∞."""
        low, high = self._intervals.T
        for factor, _ in self._factors:
            z, t = factor.gens
            leading = Poly(Poly(factor.as_expr(), z).LC(), t, extension=True)
            if leading.degree() < factor.degree(t) and not np.isfinite(self._intervals).all():
                return False
            poles = np.roots(np.array(leading.sqf_part().all_coeffs(), complex))[:, None]
            if (np.abs(poles - poles.real.clip(low, high)) <= _ROUNDING * np.abs(poles)).any():
                return False
        return True

    def highest(self, height: Height) -> complex:
        points = np.append(self._zeros(self._with_turns(height)), self.atom_arrays()[0])
        return complex(points[height(points).argmax()])

    def disc_mass(self, radii: FloatArray) -> FloatArray:
        """Find each t at which a zero crosses a circle, and add up the masses in between."""
        t, limits = self._with_turns(np.abs), radii * (1 + _ROUNDING)
        is_within = np.sort(np.abs(self._zeros(t)), axis=1) <= limits[:, None, None]
        circle, step, rank = np.nonzero(np.diff(is_within, axis=1))
        signs = np.where(is_within[circle, step, rank], 1, -1)  # 1 if it leaves the disc

        def bisect(x: FloatArray, rows: np.ndarray) -> tuple[FloatArray, float]:
            moduli = np.sort(np.abs(self._zeros(x)), axis=1)[range(len(x)), rank[rows]]
            return np.inf * np.where(moduli <= limits[circle[rows]], 1, -1) * signs[rows], 0

        cuts = newton_roots(bisect, (t[step] + t[step + 1]) / 2, t[step], t[step + 1])
        points, masses = self._law.atom_arrays[:2]
        before = self._law.cdf(cuts) - (points <= cuts[:, None]) @ masses
        total = is_within[:, -1].sum(axis=1) * self._spread
        total += np.bincount(circle, signs * before, len(radii))
        points, masses = self.atom_arrays()
        return np.asarray(self._weight * total + (np.abs(points) <= limits[:, None]) @ masses)

    def potential(self, z: ComplexArray) -> FloatArray:
        """The product of z − zero is χ(z, t) over its leading coefficient."""

        def mean(coefficients: ComplexArray) -> float:
            return mean_log(self._law, Polynomial(coefficients), self._law.atoms())

        factors = self._in_floats
        spread = np.array([sum(mean(polyval(w - c, x.T)) for c, x in factors) for w in z])
        spread -= sum(mean(x.array[:, -1]) for x in factors)
        points, masses = self.atom_arrays()
        with np.errstate(divide="ignore"):
            return np.asarray(self._weight * spread + np.log(np.abs(z[:, None] - points)) @ masses)

    def _parameters(self, count: int, rng: np.random.Generator) -> FloatArray:
        t = np.zeros(0)
        while len(t) < count:
            more = self._law.rvs(count, rng=rng)
            t = np.append(t, more[~np.isin(more, self._law.atom_arrays[0])])
        return t[:count]

    def draws(self, count: int, rng: np.random.Generator) -> ComplexArray:
        def spread(size: int) -> ComplexArray:
            zeros = self._zeros(self._parameters(size, rng))
            return zeros[range(size), rng.integers(zeros.shape[1], size=size)]

        return self.draws_beside_atoms(spread, count, rng)


def _about_cluster(factor: Poly, t: float) -> _Factor:
    """Expand about the zero that rounding moves most, at a typical t.

    Zeros that lie close together, as near 1 for a small step, lose their digits in powers of z.
    """
    centre, tries = 0j, []
    for _ in range(_SHIFTS):
        own = _expanded(factor, centre)
        w, slope = own.zeros(np.array([t]))[0], Polynomial(polyval(t, own.array)).deriv()
        noise = ROUNDING * polyval(np.abs(w), polyval(abs(t), np.abs(own.array)))
        with np.errstate(all="ignore"):
            errors = np.nan_to_num(noise / np.abs(slope(w)) / np.abs(centre + w).max(), nan=np.inf)
        tries.append((errors.max(), own))
        if errors.max() < _ROUNDING / 10:
            break
        centre += complex(w[errors.argmax()])
    error, best = min(tries, key=lambda pair: pair[0])
    if error > _ACCURACY:
        raise AccuracyError("The curves of this Brown measure lie too close to be told apart.")
    return best


def _expanded(factor: Poly, centre: complex) -> _Factor:
    z, exact = factor.gens[0], Rational(centre.real) + I * Rational(centre.imag)
    shifted = Poly(factor.as_expr().subs(z, z + exact), *factor.gens)
    array = np.zeros(np.add(factor.degree_list()[::-1], 1), complex)
    for (j, k), value in shifted.terms():
        array[k, j] = complex(value)
    return _Factor(centre, array)
