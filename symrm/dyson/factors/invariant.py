"""The rule of each letter: short ones for a few atoms, and that of a matrix that blocks cut."""

import numpy as np
import sympy
from flint import acb_mat
from sympy import Expr

from symrm.dyson.factors.self_energy import (
    Linear,
    Response,
    Rule,
    gaussian_variance,
    identity,
    invert,
)
from symrm.dyson.factors.subordination import Spectral
from symrm.dyson.hermitian.frames import diagonal, repeated, submatrix
from symrm.dyson.pencils.pencil import Entries, Letter, Pencil
from symrm.exact.balls import to_arb
from symrm.exact.state import current_bits, working_bits
from symrm.laws.subordination.parts import DiscretePart, Part
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.rounding import ROUNDING


def rule_for(letter: Letter, part: Part | None) -> Rule:
    if part is None:
        return Linear(gaussian_variance(letter))
    rule: Rule
    if not isinstance(part, DiscretePart) or len(part.points) > 12:
        rule = Spectral(part)
    else:
        rule = _TwoAtoms(part) if len(part.points) == 2 else _FewAtoms(part)
    return _Cut(rule, letter.shares) if letter.parts else rule


def gets_faint(letter: Letter) -> bool:
    """Tell whether a letter has a tail, or a density that vanishes faster than a square root."""
    stretches = letter.law.spectrum.stretches() if letter.law is not None else ()
    ends = (end for stretch in stretches for end in (stretch.left, stretch.right))
    return any(end.exponent is None or end.exponent > 0.5 for end in ends)


def real_if_faint(pencil: Pencil) -> Pencil:
    """Return a pencil with the same spectrum, in which a faint density keeps its digits.

    It does so only as the imaginary part of a real equation. The real form of a complex pencil is
    the direct sum of the pencil and its conjugate, in another basis.
    """
    if not (any(x.has(sympy.I) for x in pencil.scalars) and any(map(gets_faint, pencil.stacked))):
        return pencil

    def doubled(entries: Entries) -> Entries:
        found = {}
        for (i, j), value in entries.items():
            real, imaginary = value.as_real_imag()
            for a, b, x in (0, 0, real), (1, 1, real), (0, 1, -imaginary), (1, 0, imaginary):
                found[2 * i + a, 2 * j + b] = x
        return {position: x for position, x in found.items() if x != 0}

    sizes = tuple(size for size in pencil.sizes for _ in range(2))
    letters = {letter: doubled(entries) for letter, entries in pencil.coefficients.items()}
    return Pencil(sizes, 2 * pencil.outputs, doubled(pencil.constant), letters)


class _TwoAtoms(Linear):
    """Then h(w) = variance/(c - w) - mean, where c is the zero of S."""

    def __init__(self, part: DiscretePart) -> None:
        (s, p), (t, q) = part.law.atoms().items()
        super().__init__(p * q * (s - t) ** 2, p * s + q * t)
        self._part, self.stand_in = part, q * s + p * t

    def _pieces(self, core: ComplexArray, block: ComplexArray) -> tuple[FloatArray, FloatArray]:
        return self._part.points[None], self._part.weights[None]


class _FewAtoms(Spectral):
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
