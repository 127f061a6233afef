"""The self-energy of a generator with any law, by operator-valued subordination.

For the cavity H it is E = W h(c - (H W)⁻¹), where h(w) = -1/S(w) - w. So it is a function of the
matrix K = H W, and each eigenvalue k gives an *argument* c - 1/k, at which h is taken. If Im H > 0,
that lies on the side of the axis that the sign of v* W v tells, for its eigenvector v.

In a thin tail the *tilt* |Im H|/|H| is far below the rounding errors of an eigenvalue problem. So
the function is found at the real part of H, with the imaginary part that the law's density adds on
the axis (its *jump*) kept apart, and is carried from there by its derivative.
"""

from abc import abstractmethod
from contextlib import suppress
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from flint import acb, acb_mat, arb
from numpy.polynomial.polynomial import polyder, polyval
from sympy import Expr, Float, Rational

from symrm.dyson.factors.self_energy import Response, Sandwiches, SelfEnergy
from symrm.dyson.linear_algebra import (
    adjoint,
    identity,
    inverse,
    invert,
    is_finite,
    largest_entry,
    log_determinant,
    negatives,
    solved,
)
from symrm.errors import NoMomentsError, SymrmError
from symrm.exact.balls import to_arb
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.laws.subordination.parts import DiscretePart, Part
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.dual import Dual
from symrm.numerics.potential import Potential, log_below
from symrm.numerics.rounding import ROUNDING, UNDERFLOW

#: Up to so many, one inverse for each costs less than an eigenvalue problem in balls.
FEW_ATOMS = 12

# Relative sizes that are rounding: of H - H*, of Im k, of v* W v (whose v has half the digits).
_HERMITIAN, _REAL_EIGENVALUE, _NO_SIDE = 1e-15, 1e-12, 1e-7
_UNRESOLVED = 1e-13  # relative; a jump, an argument or a k is not known more finely than this
_LEAST_EIGENVALUE = 1e-100  # times 1/scale; it stands in for 0, and its square is still a float
_INFINITE = 1e90  # times the law's size: an argument that comes from such an eigenvalue
_UNREMARKABLE = 0.3711  # c in units of the law's scale; any will do at which H is finite
# Past so many times the law's size, h cancels enough to try its series: with a tail, and without.
_FAR_WITH_TAIL, _FAR = 100, 1e3
_SERIES_TERMS = 8, 4, 2  # the first count for which the law has moments is used
_SERIES_AGREES = 100  # rounding errors of h within which the series must lie to replace it
_NEAR_AXIS = 1e-3  # times the scale: so far across the axis, h is continued
_ON_AXIS = 1e-10  # relative to 1/k: an argument this near the axis needs the jump there too
_THIN_TILT = 1e-4  # below it, three samples of the derivative leave an error under 1e-12
_VISIBLE_TILT = 1e-6  # to which a smaller one is stretched, so that floats see h bend
_TAIL_ACCURACY = 1e-12  # relative; with more error, Im E has no digits of its own
_GUARD_BITS = 16  # for the rounding in an eigenvalue problem, and in h


def log_change(block: ComplexArray, added: ComplexArray) -> Potential:
    """Return log det(1 + H D), by which adding D to H⁻¹ changes its log-determinant."""
    one = np.broadcast_to(np.eye(block.shape[1]), block.shape)
    value, error = log_determinant(np.block([[-block, one], [one, added + 0 * one]]))
    return Potential(value + 1j * np.pi * block.shape[1], error)


class Subordination(SelfEnergy):
    """What follows from E = W h(c - (H W)⁻¹), however h is computed."""

    part: Part
    stand_in: Expr

    def __init__(self, part: Part, stand_in: Expr) -> None:
        self.part, self.stand_in, self.number = part, stand_in, float(stand_in)

    def cavity_eigenvalues(self, core: acb_mat, seen: acb_mat, own: acb_mat) -> list[acb]:
        """Return the k, given the block g of the whole pencil's resolvent, which may be singular.

        Woodbury's identity gives H = (1 + g (E + c W))⁻¹ g. There are none if that is infinite.
        """
        excess = own + core * to_arb(self.stand_in)
        product = solved(identity(core.nrows()) + seen * excess, seen * core)
        return product.eig(algorithm="approx") if is_finite(product) else []

    def count(self, core: ComplexArray, block: ComplexArray, own: ComplexArray) -> FloatArray:
        # It is the mean change when a value t of the generator takes the place of E. Adding D to
        # H⁻¹ gains the negative eigenvalues that [[H, 1], [1, -D]] loses.
        number, (values, masses) = self.number, self._pieces(core, block)
        corners = [own + number * core, *((number - t)[:, None, None] * core for t in values.T)]
        one = np.broadcast_to(np.eye(len(core)), block.shape)
        now, *then = (negatives(np.block([[block, one], [one, x + 0 * one]])) for x in corners)
        return (masses * (now[:, None] - np.transpose(then))).sum(axis=1)

    @abstractmethod
    def _pieces(self, core: ComplexArray, block: ComplexArray) -> tuple[FloatArray, FloatArray]:
        """Cut the law where the pencil turns singular; return each piece's point and mass."""

    def log_determinant(
        self, core: ComplexArray, block: ComplexArray, own: ComplexArray
    ) -> Potential:
        now, then = log_change(block, -own - self.number * core), self._mean_logarithm(core, block)
        return Potential(then.value - now.value, then.error + now.error)

    @abstractmethod
    def _mean_logarithm(self, core: ComplexArray, block: ComplexArray) -> Potential:
        """Return ∫ log det(1 + (t - c) H W) dμ(t), on the branch that is 0 at t = c."""


def argument_sides(core: ComplexArray, points: ComplexArray, vectors: ComplexArray) -> FloatArray:
    """Return the side of the axis to which each argument belongs, or 0 if it lies well off it."""
    forms = (vectors.conj() * (core @ vectors)).sum(axis=1).real
    sizes = (np.abs(vectors) * (np.abs(core) @ np.abs(vectors))).sum(axis=1)
    return np.sign(forms) * ((np.abs(forms) > _NO_SIDE * sizes) | (points.imag == 0))


class _Expansion(NamedTuple):
    """W f(K) = Σ f(k) P over the eigenvalues k, where P is W times the projector."""

    projectors: ComplexArray
    values: ComplexArray
    heights: ComplexArray
    slopes: ComplexArray
    noise: FloatArray

    def at(self, rows: np.ndarray) -> "_Expansion":
        return _Expansion(*(field[rows] for field in self))

    def value(self) -> ComplexArray:
        return np.einsum("ni,nipq->npq", self.heights, self.projectors)

    def noise_bound(self) -> FloatArray:
        return np.einsum("ni,nipq->npq", self.noise, np.abs(self.projectors))

    def _rights(self) -> ComplexArray:
        """Return Σ f[k, l] P over l; the mean slope is a divided difference that rounding hides."""
        apart = self.values[:, :, None] - self.values[:, None]
        rise = self.heights[:, :, None] - self.heights[:, None]
        mean = (self.slopes[:, :, None] + self.slopes[:, None]) / 2
        hidden = np.abs(rise - mean * apart) <= 2 * (self.noise[:, :, None] + self.noise[:, None])
        quotients = np.divide(rise, apart, out=mean, where=~hidden & (apart != 0))
        return np.einsum("nij,njbq->nibq", quotients, self.projectors)

    def sandwiches(self) -> Sandwiches:
        return list(zip(self.projectors.swapaxes(0, 1), self._rights().swapaxes(0, 1), strict=True))

    def rates(self) -> ComplexArray:
        """Return the derivative of entry (p, q) by H[a, b], in row (p, a) and column (b, q)."""
        shape = *self.values.shape, self.values.shape[1] ** 2
        return self.projectors.reshape(shape).swapaxes(1, 2) @ self._rights().reshape(shape)


class AnyLaw(Subordination):
    """h(K) from the eigenvalues of K, and its derivative from divided differences."""

    _is_plain = False

    def __init__(self, part: Part) -> None:
        # The arguments c - 1/k lose their digits if c is far larger than most of the eigenvalues.
        middle, width = part.core
        super().__init__(part, Rational(middle + _UNREMARKABLE * width))
        self.has_many_poles = isinstance(part, DiscretePart) and len(part.points) > FEW_ATOMS

    def without_tails(self) -> Self:
        other = copy(self)
        other._is_plain = not self.part.ends  # a density's jump still needs care on the axis
        return other

    def _eigenvalues(self, core: ComplexArray, block: ComplexArray) -> tuple[np.ndarray, ...]:
        """Return the arguments c - 1/k, the k, and the eigenvectors."""
        product = block @ core
        finite = np.isfinite(product).all(axis=(1, 2))
        real = ~product.imag.any(axis=(1, 2))
        values, vectors = np.full(block.shape[:2], np.nan, complex), np.full_like(block, np.nan)
        for rows, matrices in (finite & real, product.real), (finite & ~real, product):
            if rows.any():
                values[rows], vectors[rows] = np.linalg.eig(matrices[rows])
        hermitian = np.abs(block - block.conj().swapaxes(1, 2)).max(axis=(1, 2))
        hermitian = real | (hermitian < _HERMITIAN * np.abs(block).max(axis=(1, 2)))
        values.imag[
            hermitian[:, None] & (np.abs(values.imag) <= _REAL_EIGENVALUE * np.abs(values))
        ] = 0
        least = (
            ROUNDING * np.abs(values).max(axis=1, keepdims=True)
            + _LEAST_EIGENVALUE / self.part.scale
        )
        values = np.where(np.abs(values) < least, least, values)
        return self.number - 1 / values, values, vectors

    @cached_property
    def _mean(self) -> Expr:
        return self.part.law.exact_moments(1)[0]

    @cached_property
    def _series(self) -> FloatArray:
        """The Boolean cumulants β, for h(w) = -Σ βₖ₊₁/wᵏ, in units of the law's size."""
        part, moments = self.part, list[Expr]()
        for count in _SERIES_TERMS:
            with suppress(SymrmError):
                moments = moments or part.law.exact_moments(count)
        scaled = [float(m / Float(part.size) ** k) for k, m in enumerate(moments, 1)]
        cumulants: list[float] = []
        for k, moment in enumerate(scaled):
            cumulants.append(moment - np.dot(cumulants, scaled[:k][::-1]))
        return np.array(cumulants)

    def _shift(self, points: ComplexArray) -> ComplexArray:
        """Return h, h' and the noise of h. Far out, where -1/S(w) - w cancels, use a series."""
        part, shift = self.part, self.part.shift(Dual.exact(points))
        found = np.array([shift.value, shift.partials[0], np.abs(shift.noise)])
        far = np.flatnonzero(
            np.abs(points) > part.size * (_FAR_WITH_TAIL if any(part.tails()) else _FAR)
        )
        if far.size and not isinstance(part, DiscretePart) and self._series.size:
            *terms, last = self._series
            t, noise = part.size / points[far], found[2, far].real
            error = part.size * (4 * np.abs(last * t ** len(terms)) + 4 * ROUNDING)
            model = np.array(
                [-part.size * polyval(t, terms), t**2 * polyval(t, polyder(terms)), error]
            )
            better = (error < noise) & (np.abs(found[0, far] - model[0]) < _SERIES_AGREES * noise)
            # Beside the axis, the imaginary part holds the density and has lost nothing.
            flat = np.abs(points[far].imag) < _UNRESOLVED * part.scale
            model.imag[:, flat] = found.imag[:, far[flat]]
            found[:, far[better]] = model[:, better]
        return found

    def _heights(self, points: ComplexArray, sides: FloatArray) -> tuple[ComplexArray, ...]:
        """Return h, h' and the noise of h, then the imaginary parts of h and h' on the axis.

        Each point belongs to one side of the axis. Just across it h is continued and does not
        jump, so that a thin tail has no second solution with the wrong sign.
        """
        near = np.abs(points.imag) < _NEAR_AXIS * self.part.scale
        across = near & ((points.imag < 0) == (sides > 0)) & (sides != 0)
        is_real = points.imag == 0
        extra = ~is_real & (
            across | (np.abs(points.imag) < _ON_AXIS * np.abs(points - self.number))
        )
        both = self._shift(np.append(points, points[extra].real))
        heights, slopes, noise = both[:, : points.size].reshape(3, *points.shape)
        jumps = np.where(is_real, [heights.imag, slopes.imag], 0)
        jumps[:, extra] = both[:2, points.size :].imag
        jump, jump_slope = jumps = jumps * np.where(sides < 0, -1, 1)
        heights = heights + across * 2j * (jump + 1j * points.imag * jump_slope)
        return heights, slopes + across * 2j * jump_slope, noise.real, *jumps

    def _expand(self, core: ComplexArray, block: ComplexArray) -> tuple[_Expansion, ...]:
        """Return the function of K, and the part of it that the law's density adds on the axis."""
        points, values, vectors = self._eigenvalues(core, block)
        outer, dual = core @ vectors, invert(vectors)
        sides = argument_sides(core, points, vectors)
        heights, slopes, noise, jump, jump_slope = self._heights(points, sides)
        slopes, jump_slope = slopes / values**2, jump_slope / values**2
        blur = 2 * ROUNDING * np.abs(values).max(axis=1, keepdims=True)
        projectors = outer.swapaxes(1, 2)[..., None] * dual[:, :, None]
        return (
            _Expansion(projectors, values, heights, slopes, noise + blur * np.abs(slopes)),
            _Expansion(projectors, values, jump, jump_slope, _UNRESOLVED * np.abs(jump)),
        )

    def in_floats(self, core: ComplexArray, block: ComplexArray, own: ComplexArray) -> Response:
        if self._is_plain:
            whole = self._expand(core, block)[0]
            value = whole.value()
            value.imag[~(block.imag.any(axis=(1, 2)) | core.imag.any())] = 0
            return Response(value, whole.sandwiches(), whole.noise_bound())
        count, size = block.shape[:2]
        tilt = np.abs(block.imag).max(axis=(1, 2)) / np.abs(block).max(axis=(1, 2))
        thin = (tilt < _THIN_TILT) & (not core.imag.any())
        rows = np.flatnonzero(thin & (tilt > 0))
        # The derivative is sampled along the imaginary part, stretched until floats can see it.
        gain = np.maximum(1, _VISIBLE_TILT / np.maximum(tilt[rows], UNDERFLOW))[:, None, None]
        base, step, top = block[rows].real + 0j, block[rows].imag, block.copy()
        top[rows] = base + 1j * gain * step
        whole, jump = self._expand(core, np.concatenate([top, base, (base + top[rows]) / 2]))
        value, noise = whole.value(), whole.noise_bound()[:count]
        in_gap = np.count_nonzero(jump.heights[:count], axis=1) == 0
        if not thin.any():
            return Response(value, whole.sandwiches(), noise, in_gap, thin)
        rates = whole.rates()
        (first, middle), last = np.split(rates[count:], 2), rates[rows]
        linear, square = 4 * middle - 3 * first - last, 2 * (first + last) - 4 * middle
        bases = count + np.arange(len(rows))
        real = np.append(np.flatnonzero(thin & (tilt == 0)), bases)
        value[real] = value[real].real + 1j * jump.at(real).value().real
        rates[real] = rates[real].real + 1j * jump.at(real).rates().real
        # Integrate the parabola through three values, where that beats the plain value.
        mean = (rates[bases] + (linear / 2 + square / 3 / gain) / gain).reshape(-1, *[size] * 4)
        found = value[bases] + 1j * np.einsum("npabq,nab->npq", mean, step)
        bend, slope, length = (np.abs(x).max(axis=(1, 2)) for x in (square, linear, step / gain))
        error = bend * bend / np.fmax(bend, slope + UNDERFLOW) * length
        better = error <= noise[rows].max(axis=(1, 2))
        if (again := rows[~better & (gain.ravel() > 1)]).size:  # beside an edge of the law
            plain = self._expand(core, block[again])[0]
            value[again], rates[again] = plain.value(), plain.rates()
        value[rows[better]] = found[better]
        rates[rows[better]] = (rates[bases] + (linear + square / gain) / gain)[better]
        thin[rows] = better & (error <= _TAIL_ACCURACY * np.abs(found.imag).max(axis=(1, 2)))
        units = np.broadcast_to(np.eye(size**2).reshape(-1, 1, size, size), (size**2, *block.shape))
        rights = rates[:count].swapaxes(0, 1).reshape(units.shape)
        return Response(value[:count], list(zip(units, rights, strict=True)), noise, in_gap, thin)

    def in_balls(self, core: acb_mat, block: acb_mat, own: acb_mat) -> tuple[acb_mat, bool]:
        bits, block = current_bits(), block.mid()
        if not is_finite(block):
            return block, False
        if largest_entry(block) == 0 and self.part.law.spectrum.has_digits:
            with suppress(NoMomentsError):  # all arguments are infinite, where h is minus the mean
                return -core * to_arb(self._mean), True
        tilt = (
            largest_entry(block.imag) / largest_entry(block)
            if largest_entry(block.imag) != 0
            else arb(0)
        )
        step, is_complex = arb((1, 2 * _GUARD_BITS - bits)), largest_entry(core.imag) != 0
        lost = -int(float(max(tilt, step).log_base(2))) if tilt != 0 else 0
        with working_bits(bits + lost):
            if is_complex or tilt > step:
                value, _, in_gap = self._by_eigenvalues(core, block)
                return value, in_gap
            value, jump, in_gap = self._by_eigenvalues(core, acb_mat(block.real))
            if tilt != 0:
                moved = self._by_eigenvalues(
                    core, acb_mat(block.real + block.imag * (step / tilt)).mid()
                )
                jump += (moved[0] - value) * (tilt / step)
            return acb_mat(value.real) + acb_mat(jump.real) * acb(0, 1), in_gap

    def _by_eigenvalues(self, core: acb_mat, block: acb_mat) -> tuple[acb_mat, acb_mat, bool]:
        """Return the value, its jump, and whether that is 0."""
        bits, size, part = current_bits(), core.nrows(), self.part
        largest = largest_entry(product := (block * core).mid())
        # Eigenvalues that coincide or vanish cost digits, and are moved apart by a negligible step.
        with working_bits(3 * bits):
            step = (largest if largest > 0 else 1 / arb(part.scale)) * arb((1, -bits - 8))
            for i in range(size):
                product[i, i] += step * (i + 1)
            values, vectors = product.eig(right=True, algorithm="approx")
            outer, heights, jumps = core * vectors.mid(), acb_mat(size, size), acb_mat(size, size)
            forms = adjoint(vectors) * outer
            for i, value in enumerate(values):
                on_axis = abs(value.imag) < abs(value) * arb((1, _GUARD_BITS - bits))
                point = acb(self.number) - 1 / (acb(value.real) if on_axis else value).mid()
                # h cancels 2·log₂|w| bits far out.
                lost = int(3 * float((abs(point) / part.scale + 1).log()))
                with working_bits(bits + _GUARD_BITS + lost):
                    heights[i, i] = part.shift(point.mid()).mid()
                if on_axis and forms[i, i].real.mid() < 0:
                    heights[i, i] = heights[i, i].conjugate()
                jumps[i, i] = heights[i, i].imag * int(on_axis)
            dual = inverse(vectors)
            return outer * heights * dual, outer * jumps * dual, largest_entry(jumps) == 0

    def _mean_logarithm(self, core: ComplexArray, block: ComplexArray) -> Potential:
        # Each argument ω adds ∫ log((t - ω)/(c - ω)) dμ(t), on its own side of the axis.
        points, values, vectors = self._eigenvalues(core, block)
        sides = argument_sides(core, points, vectors)
        sides = np.where(sides == 0, np.sign(points.imag), sides)
        upper = points.real + 1j * np.abs(points.imag)
        value, error = (x.reshape(points.shape) for x in self.part.log_potential(upper.ravel()))
        value = value - log_below(self.number - upper)
        value.imag *= sides
        # As many lie on each side as W has eigenvalues of that sign; an infinite one has no side.
        finite = np.abs(values) > _UNRESOLVED * np.abs(values).max(axis=1, keepdims=True)
        finite &= np.abs(points) < _INFINITE * self.part.size
        excess = (sides * finite).sum(axis=1) - (len(core) - 2 * negatives(core))
        is_told = np.abs(excess) <= np.count_nonzero(~finite, axis=1)
        return Potential(value.sum(axis=1), np.where(is_told, error.sum(axis=1), np.inf))

    def _pieces(self, core: ComplexArray, block: ComplexArray) -> tuple[FloatArray, FloatArray]:
        part = self.part
        points, values, _ = self._eigenvalues(core, block)
        cuts = np.sort(points.real, axis=1)
        masses = np.diff(part.steps(cuts), prepend=0, append=1)
        if part.ends:  # where the density is small enough, only underflow makes the solution real
            beside = (
                part.level(points.real + side * part.size) for side in (-_UNRESOLVED, _UNRESOLVED)
            )
            inside = np.isnan(list(beside)).all(axis=0) & (np.abs(points) < _INFINITE * part.size)
            inside &= np.abs(values) > _UNRESOLVED * np.abs(values).max(axis=1, keepdims=True)
            masses = np.where((inside & (points.imag == 0)).any(axis=1)[:, None], np.nan, masses)
        ends = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        # The point of each piece is kept near the law, where the pencil is well scaled.
        margin = np.minimum(np.diff(ends) / 2, part.scale)
        return np.clip(part.centre, ends[:, :-1] + margin, ends[:, 1:] - margin), masses
