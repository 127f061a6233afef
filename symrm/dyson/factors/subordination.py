"""The self-energy of a letter with any law, as a function of the matrix K = H W.

Each eigenvalue k of K gives a point c - 1/k, at which h is taken. If Im H > 0, that point lies on
the side of the axis that the sign of v* W v tells, for its eigenvector v.

In a thin tail the imaginary parts are far below the rounding errors of an eigenvalue problem. So
the function is found at the real part of H, with the density's contribution (the leak) kept
apart, and is carried from there by its derivative.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from flint import acb, acb_mat, arb
from numpy.polynomial.polynomial import polyder, polyval
from sympy import Expr, Float, Rational

from symrm.dyson.factors.self_energy import Response, Rule, identity, invert
from symrm.dyson.hermitian.frames import adjoint
from symrm.errors import SymrmError
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.laws.subordination.parts import Part
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.dual import Dual
from symrm.numerics.rounding import ROUNDING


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

    def sandwiches(self) -> list[tuple[ComplexArray, ComplexArray]]:
        return list(zip(self.projectors.swapaxes(0, 1), self._rights().swapaxes(0, 1), strict=True))

    def rates(self) -> ComplexArray:
        """Return the derivative of entry (p, q) by H[a, b], in row (p, a) and column (b, q)."""
        shape = *self.values.shape, self.values.shape[1] ** 2
        return self.projectors.reshape(shape).swapaxes(1, 2) @ self._rights().reshape(shape)


class Spectral(Rule):
    def __init__(self, part: Part) -> None:
        self._part = part
        # Any number will do at which the pencil is invertible, so an unremarkable one is taken.
        self._number = part.centre + 0.3711 * part.scale
        self.stand_in = Rational(self._number)

    def _eigenvalues(self, core: ComplexArray, block: ComplexArray) -> tuple[np.ndarray, ...]:
        """Return the points c - 1/k, the k, and the eigenvectors."""
        product = block @ core
        finite = np.isfinite(product).all(axis=(1, 2))
        real = ~product.imag.any(axis=(1, 2))
        values, vectors = np.full(block.shape[:2], np.nan, complex), np.full_like(block, np.nan)
        for rows, matrices in (finite & real, product.real), (finite & ~real, product):
            if rows.any():
                values[rows], vectors[rows] = np.linalg.eig(matrices[rows])
        hermitian = np.abs(block - block.conj().swapaxes(1, 2)).max(axis=(1, 2))
        hermitian = real | (hermitian < 1e-15 * np.abs(block).max(axis=(1, 2)))
        values.imag[hermitian[:, None] & (np.abs(values.imag) <= 1e-12 * np.abs(values))] = 0
        least = ROUNDING * np.abs(values).max(axis=1, keepdims=True) + 1e-100 / self._part.scale
        values = np.where(np.abs(values) < least, least, values)
        return self._number - 1 / values, values, vectors

    @cached_property
    def _series(self) -> FloatArray:
        """The Boolean cumulants in units of the law's size, as many of the first as exist."""
        part, moments = self._part, list[Expr]()
        for count in 8, 4, 2:
            with suppress(SymrmError):
                moments = moments or part.law.exact_moments(count)
        scaled = [float(m / Float(part.size) ** k) for k, m in enumerate(moments, 1)]
        cumulants: list[float] = []
        for k, moment in enumerate(scaled):
            cumulants.append(moment - np.dot(cumulants, scaled[:k][::-1]))
        return np.array(cumulants)

    def _shift(self, points: ComplexArray) -> ComplexArray:
        """Return h, h' and the noise of h. Far out, where -1/S(w) - w cancels, use a series."""
        part, shift = self._part, self._part.shift(Dual.exact(points))
        found = np.array([shift.value, shift.partials[0], np.abs(shift.noise)])
        far = np.flatnonzero(np.abs(points) > part.size * (100 if any(part.tails()) else 1e6))
        if far.size and self._series.size:
            *terms, last = self._series
            t, noise = part.size / points[far], found[2, far].real
            error = part.size * (4 * np.abs(last * t ** len(terms)) + 4 * ROUNDING)
            model = np.array(
                [-part.size * polyval(t, terms), t**2 * polyval(t, polyder(terms)), error]
            )
            better = (error < noise) & (np.abs(found[0, far] - model[0]) < 100 * noise)
            # Beside the axis, the imaginary part holds the density and has lost nothing.
            flat = np.abs(points[far].imag) < 1e-13 * part.scale
            model.imag[:, flat] = found.imag[:, far[flat]]
            found[:, far[better]] = model[:, better]
        return found

    def _heights(self, points: ComplexArray, sides: FloatArray) -> tuple[ComplexArray, ...]:
        """Return h, h' and the noise of h, then the imaginary parts of h and h' on the axis.

        Each point belongs to one side of the axis. Just across it h is continued and does not
        jump, so that a thin tail has no second solution with the wrong sign.
        """
        near = np.abs(points.imag) < 1e-3 * self._part.scale
        across = near & ((points.imag < 0) == (sides > 0)) & (sides != 0)
        is_real = points.imag == 0
        extra = ~is_real & (across | (np.abs(points.imag) < 1e-10 * np.abs(points - self._number)))
        both = self._shift(np.append(points, points[extra].real))
        heights, slopes, noise = both[:, : points.size].reshape(3, *points.shape)
        leaks = np.where(is_real, [heights.imag, slopes.imag], 0)
        leaks[:, extra] = both[:2, points.size :].imag
        leak, leak_slope = leaks = leaks * np.where(sides < 0, -1, 1)
        heights = heights + across * 2j * (leak + 1j * points.imag * leak_slope)
        return heights, slopes + across * 2j * leak_slope, noise.real, *leaks

    def _expand(self, core: ComplexArray, block: ComplexArray) -> tuple[_Expansion, ...]:
        """Return the function of K, and the part of it that the law's density adds on the axis."""
        points, values, vectors = self._eigenvalues(core, block)
        outer, inverse = core @ vectors, invert(vectors)
        forms = (vectors.conj() * outer).sum(axis=1).real
        sizes = (np.abs(vectors) * (np.abs(core) @ np.abs(vectors))).sum(axis=1)
        sides = np.sign(forms) * ((np.abs(forms) > 1e-7 * sizes) | (points.imag == 0))
        heights, slopes, noise, leak, leak_slope = self._heights(points, sides)
        slopes, leak_slope = slopes / values**2, leak_slope / values**2
        blur = 2 * ROUNDING * np.abs(values).max(axis=1, keepdims=True)
        projectors = outer.swapaxes(1, 2)[..., None] * inverse[:, :, None]
        return (
            _Expansion(projectors, values, heights, slopes, noise + blur * np.abs(slopes)),
            _Expansion(projectors, values, leak, leak_slope, 1e-13 * np.abs(leak)),
        )

    def respond(self, core: ComplexArray, block: ComplexArray, own: ComplexArray) -> Response:
        count, size = block.shape[:2]
        tilt = np.abs(block.imag).max(axis=(1, 2)) / np.abs(block).max(axis=(1, 2))
        faint = (tilt < 1e-4) & (not core.imag.any())
        rows = np.flatnonzero(faint & (tilt > 0))
        # The derivative is sampled along the imaginary part, stretched until floats can see it.
        gain = np.maximum(1, 1e-6 / np.maximum(tilt[rows], 1e-300))[:, None, None]
        base, step, top = block[rows].real + 0j, block[rows].imag, block.copy()
        top[rows] = base + 1j * gain * step
        whole, leak = self._expand(core, np.concatenate([top, base, (base + top[rows]) / 2]))
        value, noise = whole.value(), whole.noise_bound()[:count]
        in_gap = np.count_nonzero(leak.heights[:count], axis=1) == 0
        if not faint.any():
            return Response(value, whole.sandwiches(), noise, in_gap, faint)
        rates = whole.rates()
        (first, middle), last = np.split(rates[count:], 2), rates[rows]
        linear, square = 4 * middle - 3 * first - last, 2 * (first + last) - 4 * middle
        bases = count + np.arange(len(rows))
        real = np.append(np.flatnonzero(faint & (tilt == 0)), bases)
        value[real] = value[real].real + 1j * leak.at(real).value().real
        rates[real] = rates[real].real + 1j * leak.at(real).rates().real
        # Integrate the parabola through three values, where that beats the plain value.
        mean = (rates[bases] + (linear / 2 + square / 3 / gain) / gain).reshape(-1, *[size] * 4)
        found = value[bases] + 1j * np.einsum("npabq,nab->npq", mean, step)
        bend, slope, length = (np.abs(x).max(axis=(1, 2)) for x in (square, linear, step / gain))
        error = bend * bend / np.fmax(bend, slope + 1e-300) * length
        better = error <= noise[rows].max(axis=(1, 2))
        if (again := rows[~better & (gain.ravel() > 1)]).size:  # beside an edge of the law
            plain = self._expand(core, block[again])[0]
            value[again], rates[again] = plain.value(), plain.rates()
        value[rows[better]] = found[better]
        rates[rows[better]] = (rates[bases] + (linear + square / gain) / gain)[better]
        faint[rows] = better & (error <= 1e-12 * np.abs(found.imag).max(axis=(1, 2)))
        units = np.broadcast_to(np.eye(size**2).reshape(-1, 1, size, size), (size**2, *block.shape))
        rights = rates[:count].swapaxes(0, 1).reshape(units.shape)
        return Response(value[:count], list(zip(units, rights, strict=True)), noise, in_gap, faint)

    def precise(self, core: acb_mat, block: acb_mat, own: acb_mat) -> tuple[acb_mat, bool]:
        bits, block = current_bits(), block.mid()
        if not all(entry.is_finite() for entry in block.entries()):
            return block, False
        tilt = _largest(block.imag) / _largest(block) if _largest(block.imag) != 0 else arb(0)
        step, is_complex = arb((1, 32 - bits)), _largest(core.imag) != 0
        lost = -int(float(max(tilt, step).log_base(2))) if tilt != 0 else 0
        with working_bits(bits + lost):
            if is_complex or tilt > step:
                value, _, in_gap = self._in_balls(core, block)
                return value, in_gap
            value, leak, in_gap = self._in_balls(core, acb_mat(block.real))
            if tilt != 0:
                moved = self._in_balls(core, acb_mat(block.real + block.imag * (step / tilt)).mid())
                leak += (moved[0] - value) * (tilt / step)
            return acb_mat(value.real) + acb_mat(leak.real) * acb(0, 1), in_gap

    def _in_balls(self, core: acb_mat, block: acb_mat) -> tuple[acb_mat, acb_mat, bool]:
        """Return the value, its leak, and whether that is 0."""
        bits, size, part = current_bits(), core.nrows(), self._part
        largest = _largest(product := (block * core).mid())
        # Eigenvalues that coincide or vanish cost digits, and are moved apart by a negligible step.
        with working_bits(3 * bits):
            step = (largest if largest > 0 else 1 / arb(part.scale)) * arb((1, -bits - 8))
            for i in range(size):
                product[i, i] += step * (i + 1)
            values, vectors = product.eig(right=True, algorithm="approx")
            outer, heights, leaks = core * vectors.mid(), acb_mat(size, size), acb_mat(size, size)
            forms = adjoint(vectors) * outer
            for i, value in enumerate(values):
                on_axis = abs(value.imag) < abs(value) * arb((1, 16 - bits))
                point = acb(self._number) - 1 / (acb(value.real) if on_axis else value).mid()
                with working_bits(bits + 16 + int(float((abs(point) / part.scale + 1).log()) * 3)):
                    heights[i, i] = part.shift(point.mid()).mid()
                if on_axis and forms[i, i].real.mid() < 0:
                    heights[i, i] = heights[i, i].conjugate()
                leaks[i, i] = heights[i, i].imag * int(on_axis)
            inverse = vectors.mid().solve(identity(size), nonstop=True, algorithm="approx")
            return outer * heights * inverse, outer * leaks * inverse, _largest(leaks) == 0

    def _pieces(self, core: ComplexArray, block: ComplexArray) -> tuple[FloatArray, FloatArray]:
        part = self._part
        points, values, _ = self._eigenvalues(core, block)
        cuts = np.sort(points.real, axis=1)
        masses = np.diff(part.steps(cuts), prepend=0, append=1)
        if part.ends:  # where the density is faint enough, only underflow makes the solution real
            beside = (part.level(points.real + side * part.size) for side in (-1e-13, 1e-13))
            inside = np.isnan(list(beside)).all(axis=0) & (np.abs(points) < 1e90 * part.size)
            inside &= np.abs(values) > 1e-13 * np.abs(values).max(axis=1, keepdims=True)
            masses = np.where((inside & (points.imag == 0)).any(axis=1)[:, None], np.nan, masses)
        ends = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        # The point of each piece is kept near the law, where the pencil is well scaled.
        margin = np.minimum(np.diff(ends) / 2, part.scale)
        return np.clip(part.centre, ends[:, :-1] + margin, ends[:, 1:] - margin), masses


def _largest(matrix: acb_mat) -> arb:
    return max(abs(entry).mid() for entry in matrix.entries())
