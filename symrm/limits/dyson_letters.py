"""Minus the self-energy of one letter, in its frame, as a function of a block H of a resolvent.

A Gaussian letter sees the resolvent of the whole pencil. A letter with a law sees that of the
pencil in which the letter is replaced by a number c, and gives W h(c - (H W)⁻¹), where W is its
core and h(w) = -1/S(w) - w. This is operator-valued subordination.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy
from flint import acb, acb_mat, arb
from sympy import Expr, Rational

from symrm.exact.balls import to_arb
from symrm.exact.state import current_bits, working_bits
from symrm.laws.numerical.dual import Dual
from symrm.laws.numerical.linear import solve_each
from symrm.laws.numerical.parts import DiscretePart, Part
from symrm.laws.numerical.system import ROUNDING, BoolArray
from symrm.laws.spectrum import ComplexArray, FloatArray
from symrm.limits.dyson_layout import adjoint, diagonal, repeated, submatrix
from symrm.limits.pencil import Letter


class Response(NamedTuple):
    """For a stack of blocks H. A change dH changes the value by the sum of left · dH · right."""

    value: ComplexArray
    sandwiches: list[tuple[ComplexArray, ComplexArray]]
    noise: FloatArray
    in_gap: BoolArray | bool = True  # whether a Hermitian H gives a Hermitian value
    keeps_tilt: BoolArray | bool = True  # whether a tiny imaginary part has digits of its own
    feedback: Sequence[tuple[ComplexArray, ComplexArray]] = ()  # sandwiches for the own block of U


def invert(matrices: ComplexArray) -> ComplexArray:
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        return solve_each(matrices, np.broadcast_to(np.eye(matrices.shape[-1]), matrices.shape))


def negatives(matrices: ComplexArray) -> FloatArray:
    """Count the negative eigenvalues of Hermitian matrices."""
    for _ in range(4):  # a congruence keeps the signs, and these keep small eigenvalues sharp
        units = np.sqrt(np.abs(matrices).max(axis=-1)) + 1e-150
        matrices = matrices / units[..., None] / units[..., None, :]
    return (np.linalg.eigvalsh(matrices) < 0).sum(axis=-1)


class Rule(ABC):
    """`block` is H, and `own` is the block of U that the letter has at present."""

    #: The number c, or None if the letter sees the whole pencil.
    stand_in: Expr | None = None

    @abstractmethod
    def respond(self, core: ComplexArray, block: ComplexArray, own: ComplexArray) -> Response: ...

    @abstractmethod
    def precise(self, core: acb_mat, block: acb_mat, own: acb_mat) -> tuple[acb_mat, bool]:
        """Return the value, and whether a Hermitian block gives a Hermitian value."""

    def count(self, core: ComplexArray, block: ComplexArray, own: ComplexArray) -> FloatArray:
        """Return how many more negative eigenvalues the pencil has, in the mean, with a value of
        the letter in the place of its self-energy.
        """
        number = float(self.stand_in or 0)
        values, masses = self._pieces(core, block)
        # Adding D to H⁻¹ gains the negative eigenvalues that [[H, 1], [1, -D]] loses.
        corners = [own + number * core, *((number - t)[:, None, None] * core for t in values.T)]
        one = np.broadcast_to(np.eye(len(core)), block.shape)
        now, *then = (negatives(np.block([[block, one], [one, x + 0 * one]])) for x in corners)
        return (masses * (now[:, None] - np.transpose(then))).sum(axis=1)

    def _pieces(self, core: ComplexArray, block: ComplexArray) -> tuple[FloatArray, FloatArray]:
        """Cut the letter's law where the pencil turns singular; return points and masses."""
        raise NotImplementedError


class Linear(Rule):
    """variance · W H W* - mean · W."""

    def __init__(self, variance: Expr, mean: Expr = sympy.S.Zero) -> None:
        self.variance, self.mean = variance, mean
        self._floats = float(variance), float(mean)

    def respond(self, core: ComplexArray, block: ComplexArray, own: ComplexArray) -> Response:
        variance, mean = self._floats
        left, right = variance * core, core.conj().T
        constant = mean * core
        return Response(
            left @ block @ right - constant, [(left, right)], ROUNDING * np.abs(constant)
        )

    def precise(self, core: acb_mat, block: acb_mat, own: acb_mat) -> tuple[acb_mat, bool]:
        value = core * block * adjoint(core) * to_arb(self.variance)
        return (value - core * to_arb(self.mean) if self.mean else value), True


class _TwoAtoms(Linear):
    """Then h(w) = variance/(c - w) - mean, where c is the zero of S."""

    def __init__(self, part: DiscretePart) -> None:
        (s, p), (t, q) = part.law.atoms().items()
        super().__init__(p * q * (s - t) ** 2, p * s + q * t)
        self._part, self.stand_in = part, q * s + p * t

    def _pieces(self, core: ComplexArray, block: ComplexArray) -> tuple[FloatArray, FloatArray]:
        return self._part.points[None], self._part.weights[None]


class _Spectral(Rule):
    """Any law, through the eigenvalues k of K = H W."""

    def __init__(self, part: Part) -> None:
        self._part = part
        # Any number will do at which the pencil is invertible, so an unremarkable one is taken.
        self._number = part.centre + 0.3711 * part.scale
        self.stand_in = Rational(self._number)

    def _eigenvalues(self, core: ComplexArray, block: ComplexArray) -> tuple[np.ndarray, ...]:
        """Return the points c - 1/k, the k, the eigenvectors, and where they keep the tilt."""
        product = block @ core
        finite = np.isfinite(product).all(axis=(1, 2))
        real = ~product.imag.any(axis=(1, 2))
        values, vectors = np.full(block.shape[:2], np.nan, complex), np.full_like(block, np.nan)
        for rows, matrices in (finite & real, product.real), (finite & ~real, product):
            values[rows], vectors[rows] = np.linalg.eig(matrices[rows])
        keeps_tilt = np.array(real & ~values.imag.any(axis=1))
        tilt = np.abs(product.imag).max(axis=(1, 2)) / np.abs(product).max(axis=(1, 2))
        if (rows := np.flatnonzero(finite & ~real & (tilt < 1e-3))).size:
            *tilted, good = _tilted_eigenvalues(product[rows])
            values[rows[good]], vectors[rows[good]] = (field[good] for field in tilted)
            keeps_tilt[rows] = good
        least = ROUNDING * np.abs(values).max(axis=1, keepdims=True) + 1e-100 / self._part.scale
        values = np.where(np.abs(values) < least, least, values)
        return self._number - 1 / values, values, vectors, keeps_tilt

    def respond(self, core: ComplexArray, block: ComplexArray, own: ComplexArray) -> Response:
        points, values, vectors, keeps_tilt = self._eigenvalues(core, block)
        inverse = invert(vectors)
        shift = self._part.shift(Dual.exact(points.ravel()))
        heights, noise = (
            shift.value.reshape(points.shape),
            np.abs(shift.noise).reshape(points.shape),
        )
        slopes = shift.partials.reshape(points.shape) / values**2
        # Where W is negative on an eigenvector, its point reaches the axis from below.
        below = (points.imag == 0) & ((vectors.conj() * (core @ vectors)).sum(axis=1).real < 0)
        heights, slopes = (np.where(below, field.conj(), field) for field in (heights, slopes))
        apart = values[:, :, None] - values[:, None]
        quotients = np.where(
            np.abs(apart) > 1e-6 * np.abs(values[:, None]),
            (heights[:, :, None] - heights[:, None]) / apart,
            (slopes[:, :, None] + slopes[:, None]) / 2,
        )
        outer = core @ vectors
        sandwiches = [
            (outer[:, :, [i]] * inverse[:, [i]], (outer * quotients[:, [i]]) @ inverse)
            for i in range(len(core))
        ]
        noise += 2 * ROUNDING * np.abs(slopes) * np.abs(values).max(axis=1, keepdims=True)
        on_axis = np.abs(values.imag) <= 1e-9 * np.abs(values)
        leaks = on_axis & (heights.imag != 0) & (points.imag == 0)
        if (blurred := on_axis & (points.imag != 0)).any():
            leaks[blurred] = self._part.shift(Dual.exact(points[blurred].real + 0j)).value.imag != 0
        return Response(
            value=(outer * heights[:, None]) @ inverse,
            sandwiches=sandwiches,
            noise=(np.abs(outer) * noise[:, None]) @ np.abs(inverse),
            in_gap=~leaks.any(axis=1),
            keeps_tilt=keeps_tilt,
        )

    def precise(self, core: acb_mat, block: acb_mat, own: acb_mat) -> tuple[acb_mat, bool]:
        bits, size = current_bits(), core.nrows()
        product = (block * core).mid()
        if not all(entry.is_finite() for entry in product.entries()):
            return product, False
        # Eigenvalues that coincide or vanish cost digits, and are moved apart by a negligible step.
        with working_bits(3 * bits):
            largest = max(abs(entry).mid() for entry in product.entries())
            step = (largest if largest > 0 else 1 / arb(self._part.scale)) * arb((1, -bits - 8))
            for i in range(size):
                product[i, i] += step * (i + 1)
            values, vectors = product.eig(right=True, algorithm="approx")
            heights, in_gap = acb_mat(size, size), True
            for i, value in enumerate(values):
                on_axis = abs(value.imag) < abs(value) * arb((1, -bits + 40))
                point = acb(self._number) - 1 / (acb(value.real) if on_axis else value).mid()
                lost = float((abs(point) / self._part.scale + 1).log()) * 3
                with working_bits(bits + 16 + int(lost)):
                    height = self._part.shift(point.mid()).mid()
                    if on_axis and height.imag != 0:  # in a thin tail, so the tilt is no noise
                        tilt = abs((1 / value).imag)
                        height = self._part.shift(acb(point.real, tilt).mid()).mid()
                        vector = acb_mat([[vectors[k, i]] for k in range(size)])
                        if (adjoint(vector) * core * vector)[0, 0].real < 0:
                            height = height.conjugate()
                heights[i, i] = height
                in_gap &= not on_axis or height.imag == 0
            inverse = vectors.mid().solve(identity(size), nonstop=True, algorithm="approx")
            return core * vectors.mid() * heights * inverse, in_gap

    def _pieces(self, core: ComplexArray, block: ComplexArray) -> tuple[FloatArray, FloatArray]:
        part = self._part
        points = self._eigenvalues(core, block)[0]
        cuts = np.sort(points.real, axis=1)
        masses = np.diff(part.steps(cuts), prepend=0, append=1)
        if any(part.tails()):  # far out in a thin one, only underflow makes the solution real
            inside = np.isnan(part.level(points.real)) & (np.abs(points) < 1e12 * part.size)
            masses = np.where((inside & (points.imag == 0)).any(axis=1)[:, None], np.nan, masses)
        ends = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        # The point of each piece is kept near the law, where the pencil is well scaled.
        margin = np.minimum(np.diff(ends) / 2, part.scale)
        return np.clip(part.centre, ends[:, :-1] + margin, ends[:, 1:] - margin), masses


class _FewAtoms(_Spectral):
    """In balls h = -(Σ p t R)(Σ p R)⁻¹ with R = (1 + (t - c) K)⁻¹, which needs no eigenvalues."""

    def precise(self, core: acb_mat, block: acb_mat, own: acb_mat) -> tuple[acb_mat, bool]:
        size = core.nrows()
        product, one = (block * core).mid(), identity(size)
        mass = moment = acb_mat(size, size)
        with working_bits(current_bits() * 3 // 2):
            for point, weight in self._part.law.atoms().items():
                shifted = (one + product * (to_arb(point) - self._number)).mid()
                term = shifted.solve(one, nonstop=True, algorithm="approx") * to_arb(weight)
                mass, moment = mass + term, moment + term * to_arb(point)
            return -core * mass.mid().solve(moment.mid(), nonstop=True, algorithm="approx"), True


class _Cut(Rule):
    """A matrix in parts sees the mean w of their blocks of G, less its own share in that.

    With δ = own + c W and T = (1 - H δ)⁻¹, the blocks of T H give w, and the whole matrix sees
    (w⁻¹ + δ)⁻¹ = mean(T)⁻¹ mean(T H), a form in which nothing cancels where δ is large.
    """

    def __init__(self, whole: Rule, shares: list[Expr]) -> None:
        self._whole, self._shares, self.stand_in = whole, shares, whole.stand_in
        self._weights = np.array(shares, float)

    def _mean(self, matrices: np.ndarray) -> np.ndarray:
        return np.tensordot(self._weights, diagonal(matrices, len(self._shares)), 1)

    def _joined(
        self, core: ComplexArray, block: ComplexArray, own: ComplexArray
    ) -> tuple[ComplexArray, ...]:
        """Return what the whole matrix sees, δ, T and mean(T)⁻¹."""
        excess = own + float(self.stand_in or 0) * core
        series = invert(np.eye(len(core)) - block @ excess)
        normaliser = invert(self._mean(series))
        return normaliser @ self._mean(series @ block), excess, series, normaliser

    def respond(self, core: ComplexArray, block: ComplexArray, own: ComplexArray) -> Response:
        count = len(self._shares)
        seen, excess, series, normaliser = self._joined(core, block, own)
        first = slice(len(core) // count)
        inner = self._whole.respond(core[first, first], seen, own[:, first, first])
        # d(seen) = mean(T)⁻¹ mean(T dH (1 + δ E) + T H dδ E), with E = T (H - seen).
        spread = series @ (block - np.kron(np.eye(count), seen))
        lefts = normaliser @ np.array(np.split(series, count, axis=1))
        lefts *= self._weights[:, None, None, None]

        def sandwiches(lefts: ComplexArray, rights: ComplexArray) -> list[tuple]:
            return [
                (np.tile(before @ left, (count, 1)), np.tile(right @ after, count))
                for left, right in zip(lefts, np.split(rights, count, axis=2), strict=True)
                for before, after in inner.sandwiches
            ]

        blur = np.abs(normaliser) @ self._mean(np.abs(series) @ np.abs(block)) * ROUNDING
        noise = inner.noise + sum(np.abs(a) @ blur @ np.abs(b) for a, b in inner.sandwiches)
        return inner._replace(
            value=np.tile(inner.value, (count, count)),
            sandwiches=sandwiches(lefts, np.eye(len(core)) + excess @ spread),
            noise=np.tile(noise, (count, count)),
            feedback=sandwiches(lefts @ block, spread),
        )

    def precise(self, core: acb_mat, block: acb_mat, own: acb_mat) -> tuple[acb_mat, bool]:
        size, count = core.nrows(), len(self._shares)
        slots = [range(k * size // count, (k + 1) * size // count) for k in range(count)]

        def mean(matrix: acb_mat) -> acb_mat:
            pairs = zip(slots, self._shares, strict=True)
            first, *rest = (submatrix(matrix, at, at) * to_arb(share) for at, share in pairs)
            return sum(rest, first).mid()

        inverse = identity(size) - block * (own + core * to_arb(self.stand_in))
        series = inverse.mid().solve(identity(size), nonstop=True, algorithm="approx")
        seen = mean(series).solve(mean(series * block), nonstop=True, algorithm="approx")
        core, own = (submatrix(matrix, slots[0], slots[0]) for matrix in (core, own))
        value, in_gap = self._whole.precise(core, seen, own)
        return repeated(value, count), in_gap

    def count(self, core: ComplexArray, block: ComplexArray, own: ComplexArray) -> FloatArray:
        first, seen = slice(len(core) // len(self._shares)), self._joined(core, block, own)[0]
        return self._whole.count(core[first, first], seen, own[:, first, first])


def _tilted_eigenvalues(matrices: ComplexArray) -> tuple[ComplexArray, ComplexArray, BoolArray]:
    """Diagonalise nearly real matrices by perturbation, so tiny imaginary parts keep their digits.

    Also tell where that is exact in floats; it needs distinct real eigenvalues.
    """
    values, vectors = np.linalg.eig(matrices.real)
    good, one = ~values.imag.any(axis=1), np.eye(values.shape[1])
    for _ in range(4):
        inner = invert(vectors + 0j) @ matrices @ vectors
        values = np.diagonal(inner, axis1=1, axis2=2)
        turns = inner * (1 - one) / (values[:, None] - values[:, :, None] + one)
        vectors = vectors + vectors @ turns
    return values, vectors, good & (np.abs(turns).max(axis=(1, 2)) < 1e-9)


def identity(size: int) -> acb_mat:
    return acb_mat(size, size, 1)


def gaussian_variance(letter: Letter) -> Expr:
    return letter.cols if letter.kind == "gaussian" else Rational(1)


def rule_for(letter: Letter, part: Part | None) -> Rule:
    if part is None:
        return Linear(gaussian_variance(letter))
    rule: Rule
    if not isinstance(part, DiscretePart) or len(part.points) > 12:
        rule = _Spectral(part)
    else:
        rule = _TwoAtoms(part) if len(part.points) == 2 else _FewAtoms(part)
    return _Cut(rule, letter.shares) if letter.parts else rule
