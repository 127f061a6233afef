"""The law of a self-adjoint expression with variance profiles."""

import math
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Symbol

from symrm.dyson.profiles.lumps import LumpedSpectrum
from symrm.dyson.profiles.mesh import crossings
from symrm.dyson.profiles.spectrum import ACCURACY, ProfileSpectrum, is_accurate
from symrm.dyson.profiles.support import RESOLUTION, simplest_between
from symrm.errors import AccuracyError
from symrm.exact.numbers import require_numeric
from symrm.exact.state import cached_property, lock
from symrm.laws import Law
from symrm.laws.engine import Engine, Work, unbounded_work
from symrm.laws.operations.affine import Affine
from symrm.laws.value import VARIABLE
from symrm.limits.fixed.model import irrational_part
from symrm.limits.functions.forms import in_one_argument
from symrm.limits.laws.embedded_atoms import missing_atoms
from symrm.limits.planner import LAW, Planner
from symrm.limits.positivity import is_plainly_positive
from symrm.limits.profiles.averages import traces_of_powers
from symrm.limits.profiles.images import with_preimages
from symrm.limits.profiles.model import ProfileModel, without_profiles
from symrm.limits.rewriting import holds
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Profiled, leaves
from symrm.matrices.expression import Matrix, holds_fixed
from symrm.matrices.profiles.lines import Line
from symrm.matrices.profiles.profile import Profile, middles
from symrm.numerics.arrays import FloatArray
from symrm.numerics.functions.reading import as_formula
from symrm.spectra.integrand import Integrand
from symrm.spectra.pointwise import FloatEvaluator
from symrm.spectra.spectrum import End, Spectrum
from symrm.spectra.table import DensityTable

_MANY_POINTS = 150  # from here on, a table of a stepped profile's density pays
_DIAGONAL = Line(Fraction(1), Fraction(-1), Fraction(0))
_ANTIDIAGONAL = Line(Fraction(1), Fraction(1), Fraction(1))
_OFF_DIAGONAL = 1e-9  # nearer to the diagonal than any other line that people write
_HEIGHTS = np.array([1e-5, 1e-7, 1e-9])  # in scales, from which the mass of an atom is read
_SIMPLE = 1000  # the largest denominator of a mass or a position that is taken to be exact
_SAME = 1e-10  # how near it must then be
_LEAST_ATOM = 1e-6  # inside a bulk; a lighter one shows as missing mass, and is refused
_LOCATED = 1e-7  # the error in the place of an atom inside a bulk
_LEVELS = (np.arange(64) + 0.5) / 64  # the quantiles that give the size of a function
_AT_EDGE = 1e-7  # in scales; the mass so near a soft edge is far below the accuracy
_RISING = 1.1  # a density that grows by this factor over three decades is unbounded


class ProfileLaw(Law):
    """It has no equation. Its moments come from sums over paths, and the rest from floats."""

    _name = "law"

    def __init__(self, matrix: Matrix, planner: Planner) -> None:
        self.matrix, self.planner = matrix, planner

    @property
    def arguments(self) -> tuple[Any, ...]:
        return (self.matrix,)

    def _substitute(self, values: Mapping[Symbol, Expr]) -> Law:
        return self.planner.answer(LAW, self.matrix.subs(values))

    def _equation_work(self) -> Work:
        return unbounded_work("is one for each position")

    @cached_property
    def engine(self) -> Engine:
        return Engine(False, f"It is evaluated in floats, to {ACCURACY:g}.")

    def _numerical(self) -> ProfileSpectrum:
        model = ProfileModel(self.matrix, self.planner)
        limit = model.limit
        return ProfileSpectrum(
            model.small_pencil(limit if limit == limit.H else (limit + limit.H) / 2)
        )

    @cached_property
    def floats(self) -> FloatEvaluator:
        return _Evaluator(self)

    def exact_moments(self, count: int) -> list[Expr]:
        if irrational_part(self.matrix):
            return [sympy.Float(self.expect(VARIABLE**k)) for k in range(1, count + 1)]
        return traces_of_powers(self.matrix, count, self.planner)

    def _moved(self, scale: Expr, shift: Expr) -> Law | None:
        return _ShiftedLaw(self, scale, shift) if scale == 1 else None

    def pushforward(self, f: Callable[[Expr], Any] | Expr) -> Law:
        return with_preimages(super().pushforward(f))

    def is_nonnegative(self) -> bool | None:
        return is_plainly_positive(without_profiles(self.matrix)) or super().is_nonnegative()

    def exact_support(self) -> list[tuple[Expr, Expr]]:
        _ = self.spectrum  # which refuses symbols
        return super().exact_support()

    def _find_atoms(self) -> dict[Expr, Expr]:
        """An atom is a lack of rank, and that depends only on where a profile vanishes.

        Where all are positive along the diagonal, the diagonal blocks alone give the rank of plain
        matrices, and no pattern of zeros gives more.
        """
        if _has_plain_ranks(self.matrix):
            return self.planner.answer(LAW, without_profiles(self.matrix)).exact_atoms
        lumped = self._lumped
        if heavy := [x for x, mass in lumped.own.masses.items() if mass > _LEAST_ATOM]:
            raise AccuracyError(
                f"The atoms of {self!r} could not be found: floats cannot tell one at {heavy[0]:g} "
                f"from the mass beside it. cdf, ppf, rvs and expect are still available."
            )
        return {_simplest(x): _simplest(mass) for x, mass in lumped.other_atoms.items()}

    @cached_property
    def _lumped(self) -> "_LumpedLaw":
        return _LumpedLaw(self)

    @property
    def _tabulated(self) -> Law:
        """The law whose table gives quantiles and integrals."""
        return self._lumped if self._lumped.own.points else self

    def _quantile(self, q: Any, dps: int | None, *, above: bool) -> Any:
        if dps is not None or self._tabulated is self:
            return super()._quantile(q, dps, above=above)
        return self._lumped.isf(q) if above else self._lumped.ppf(q)

    def _draws(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        if self._tabulated is self:
            return super()._draws(shape, rng)
        return self._lumped.rvs(shape, rng=rng)

    def expect(self, f: Callable[..., Any] | Expr, *, dps: int | None = None) -> Any:
        if dps is not None or self.free_symbols or self._tabulated is self:
            return super().expect(f, dps=dps)
        return self._lumped.expect(f)


class _ShiftedLaw(Affine):
    """It asks the law before the shift, where floats resolve a singular point at 0."""

    @cached_property
    def floats(self) -> FloatEvaluator:
        return _ShiftedEvaluator(self)

    def _quantile(self, q: Any, dps: int | None, *, above: bool) -> Any:
        require_numeric(self.free_symbols, "A quantile")
        return (self.law.isf if above else self.law.ppf)(q, dps=dps) + float(self.shift)

    def _draws(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        require_numeric(self.free_symbols, "Drawing from a law")
        return self.law.rvs(shape, rng=rng) + float(self.shift)

    def expect(self, f: Callable[..., Any] | Expr, *, dps: int | None = None) -> Any:
        moved = as_formula(f, VARIABLE, "expect").xreplace({VARIABLE: VARIABLE + self.shift})
        return self.law.expect(sympy.Lambda(VARIABLE, moved), dps=dps)


class _ShiftedEvaluator(FloatEvaluator):
    def __init__(self, law: _ShiftedLaw) -> None:
        super().__init__(law.spectrum, lambda: law.table, lambda: law.atom_arrays[0])
        self._before, self._shift = law.law.floats, float(law.shift)

    def density(self, x: Any) -> Any:
        return self._before.density(x - self._shift)

    def mass_beside(self, x: Any, *, above: bool) -> Any:
        return self._before.mass_beside(x - self._shift, above=above)


class _LumpedLaw(Law):
    """The same law, with each lump of a `LumpedSpectrum` as an atom."""

    def __init__(self, law: ProfileLaw) -> None:
        assert isinstance(law.spectrum, ProfileSpectrum)
        self.law, self.own = law, LumpedSpectrum(law.spectrum)

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.law.arguments

    def __repr__(self) -> str:
        return repr(self.law)

    @cached_property
    def spectrum(self) -> Spectrum:
        return self.own if self.own.points else self.own.whole

    @cached_property
    def table(self) -> DensityTable:
        return super().table if self.own.points else self.law.table

    def _find_atoms(self) -> dict[Expr, Expr]:
        atoms = self.other_atoms | {x: mass for x, mass in self.own.masses.items() if mass > 0}
        return {sympy.Float(x): sympy.Float(atoms[x]) for x in sorted(atoms)}

    @cached_property
    def other_atoms(self) -> dict[float, float]:
        """Those in gaps, at hard edges and inside bulks, which leave the density its own mass."""
        whole, lumps = self.own.whole, self.own.masses
        atoms = dict(whole.searched[0].isolated)
        masses = *atoms.values(), *lumps.values(), *(x.total for x in self.table.segments)
        missing = 1 - math.fsum(masses)

        def places() -> Iterator[float]:
            ends = (end for s in whole.stretches() for end in (s.left, s.right))
            yield from {end.point.floats[0] for end in ends if end.root > 1}
            if missing > ACCURACY:
                known = {sympy.Float(x): sympy.Float(m) for x, m in (atoms | lumps).items()}
                for x in missing_atoms(whole, self.table, known):
                    simple = simplest_between(x - _LOCATED, x + _LOCATED)
                    yield x if simple is None else float(simple)

        for x in places():
            if missing > ACCURACY and (mass := _mass_at(whole, x)) > _LEAST_ATOM:
                atoms[x] = missing if abs(mass - missing) < _LEAST_ATOM else mass
                missing -= atoms[x]
        if not abs(missing) <= ACCURACY:
            raise AccuracyError(
                f"The atoms of {self!r} could not be found: beside the density and those that "
                f"were, a mass of {missing:.3g} is missing."
            )
        return atoms

    def expect(self, f: Callable[..., Any] | Expr, *, dps: int | None = None) -> Any:
        """Refuse a function whose change across a lump would show."""
        integrand, radius = Integrand(f), self.own.radius
        sides = [end.point.floats[0] for s in self.own.stretches() for end in (s.left, s.right)]
        with np.errstate(all="ignore"):
            size = np.abs(integrand(self.table.quantile(_LEVELS))).mean()
            for x, mass in self.own.masses.items():
                near = np.array([own for own in sides if abs(own - x) < 2 * radius])
                values = integrand(np.append(x, np.linspace(x, near, len(_LEVELS))))
                if not mass * np.abs(values - values[0]).max() <= ACCURACY * size:
                    raise AccuracyError(
                        f"An expectation under {self!r} needs a function that is nearly constant "
                        f"within {radius:.1g} of {x:g}, where floats do not resolve a mass of "
                        f"{mass:.2g}. Add a ridge, as in log(t + 0.01)."
                    )
        return super().expect(f, dps=dps)


def _has_plain_ranks(matrix: Matrix) -> bool:
    """Tell whether the profiles are positive along the diagonal, or else a lone one across it.

    Reversing the columns of a Gaussian matrix changes nothing if its two sides never meet. A Wigner
    matrix of full rank has no atom, and the atoms of free matrices decide those of an expression.
    """
    letters = [x for x in leaves(matrix).values() if isinstance(x, Profiled)]
    if (
        holds_fixed(matrix)
        or holds(matrix, Block)
        or any(x.variances.free_symbols for x in letters)
    ):
        return False
    if all(_fills(x.variances, _DIAGONAL) for x in letters):
        return True
    own, *others = letters
    is_gram = in_one_argument(matrix)[0] in (own * own.H, own.H * own)
    may_reverse = not others and (own.self_adjoint or not own.is_square or is_gram)
    return may_reverse and _fills(own.variances, _ANTIDIAGONAL)


def _fills(profile: Profile, diagonal: Line) -> bool:
    """Tell whether a profile is positive almost all along one side of a line."""
    cuts = {t for line in profile.lines for t in crossings([diagonal, line]) if 0 < t < 1}
    ordered = sorted({Fraction(0), Fraction(1), *cuts})
    # A smooth piece that is positive at one point vanishes almost nowhere.
    t = np.array(middles(ordered), float) + np.diff(np.array(ordered, float)) / math.tau
    u = (float(diagonal.c) - float(diagonal.a) * t) / float(diagonal.b)
    return any((profile.at(t, u + side * _OFF_DIAGONAL) > 0).all() for side in (-1, 1))


def _mass_at(spectrum: ProfileSpectrum, x: float) -> float:
    """Return the limit of y·Im S(x + iy), by Aitken's extrapolation of a power of y."""
    heights = _HEIGHTS * spectrum.system.scale
    if not np.isfinite(values := spectrum.estimate(x + 1j * heights)[0]).all():
        raise AccuracyError(f"Floats do not tell whether the law has an atom at {x:g}.")
    first, second, third = heights * values.imag
    bend = first - 2 * second + third
    return float(third - (third - second) ** 2 / bend if abs(bend) > _SAME else third)


def _simplest(value: float) -> Expr:
    simple = Fraction(value).limit_denominator(_SIMPLE)
    return sympy.Rational(simple) if abs(simple - value) < _SAME else sympy.Float(value)


class _Evaluator(FloatEvaluator):
    """Each point is solved by itself. The table is for many points, and for singular ones."""

    def __init__(self, law: ProfileLaw) -> None:
        spectrum = law.spectrum
        assert isinstance(spectrum, ProfileSpectrum)
        super().__init__(spectrum, lambda: law.table, lambda: law.atom_arrays[0])
        self._law, self._own = law, spectrum

    def _evaluated(self, x: Any, alone: Any, in_table: Any, at_end: Any) -> Any:
        points = np.atleast_1d(x)
        if self._own.model.is_stepped and len(points) >= _MANY_POINTS:
            try:
                return in_table(x)
            except AccuracyError:
                pass
        with lock, np.errstate(all="ignore"):
            values = alone(points)
            if (missing := np.isnan(values)).any():
                ends = (end for s in self._own.stretches() for end in (s.left, s.right))
                for end in {end.point.floats[0] for end in ends if end.exponent is None}:
                    if (rows := missing & (points == end)).any():
                        values[rows] = at_end(end)
        if (missing := np.isnan(values)).any():
            values[missing] = in_table(points[missing])
        return values if np.ndim(x) else values[0]

    def _soft_edge_at(self, x: float) -> tuple[End, int] | None:
        """Return a soft edge that x is very near, and the side on which its bulk lies."""
        for stretch in self._own.stretches():
            for end, side in (stretch.left, 1), (stretch.right, -1):
                distance = abs(x - end.point.floats[0]) / self._own.system.scale
                if end.exponent == Fraction(1, 2) and distance < _AT_EDGE:
                    return end, side
        return None

    def _in_table(self, x: FloatArray, read: Any, at_edge: Any) -> Any:
        """A singular point spoils the table of its stretch, but not the soft edge at its end."""
        try:
            return read(self._table(), x)
        except AccuracyError:
            edges = [edge for at in x if (edge := self._soft_edge_at(at))]
            if len(edges) < len(x):
                raise
            values = np.array([at_edge(at, *edge) for at, edge in zip(x, edges, strict=True)])
            if np.isnan(values).any():
                raise
            return values

    def density(self, x: Any) -> Any:
        def at_edge(at: float, end: End, side: int) -> float:
            offset = np.array([at - end.point.floats[0]])
            return self._own.density(end.point, offset)[0] if side * offset[0] > 0 else 0

        in_table = partial(self._in_table, read=DensityTable.density, at_edge=at_edge)
        return self._evaluated(x, self._density, in_table, self._peak)

    def _density(self, x: FloatArray) -> FloatArray:
        value, slope, error = self._own.estimate(x + 0j)
        return np.where(is_accurate(value, slope, error), np.abs(value.imag) / math.pi, np.nan)

    def _peak(self, x: float) -> float:
        """Return ∞ at a singular point towards which the density keeps rising."""
        offsets = np.outer([1e3, 1], [-1, 1]) * RESOLUTION * self._own.system.scale
        farther, nearer = self._density(x + offsets.ravel()).reshape(2, 2).max(axis=1)
        return math.inf if nearer > _RISING * farther else math.nan

    def mass_beside(self, x: Any, *, above: bool) -> Any:
        def side(below: Any) -> Any:
            return 1 - below if above else below

        def at_edge(at: float, end: End, inwards: int) -> Any:
            outside = end.point.floats[0] - inwards * _AT_EDGE * self._own.system.scale
            return side(self._mass_below(np.array([outside])))[0]

        read = partial(DensityTable.mass_beside, above=above)
        return self._evaluated(
            x,
            lambda at: side(self._mass_below(at)),
            partial(self._in_table, read=read, at_edge=at_edge),
            lambda end: side(self._mass_up_to(end)),
        )

    def _mass_below(self, x: FloatArray) -> FloatArray:
        value, error = self._own.log_potential(x + 0j)
        mass = -value.imag / math.pi
        mass = np.where(mass < _SAME, 0, np.where(mass > 1 - _SAME, 1, mass))
        return np.where(error <= ACCURACY, mass, np.nan)

    def _mass_up_to(self, x: float) -> float:
        """Return the distribution function at a singular point, from the two sides."""
        points = x + np.array([-0.1, 0.1]) * RESOLUTION * self._own.system.scale
        (below, above), in_gap = self._mass_below(points), self._density(points) == 0
        if in_gap[0]:
            positions, masses, _ = self._law.atom_arrays
            return float(below + masses[positions == x].sum())
        if in_gap[1] or above - below < ACCURACY:
            return float(above if in_gap[1] else (above + below) / 2)
        return math.nan
