"""All roots of polynomials of low degree, in floats for many and in balls for one."""

import math

import numpy as np
from flint import acb, acb_poly, arb

from symrm.exact.state import current_bits
from symrm.numerics.arrays import ComplexArray

# Each start moves by this share, in a direction of its own: the powers of the second number.
# That parts equal starts, and lets a real pair turn into a complex one.
_NUDGE, _TURN = 1e-9, 0.4 + 0.9j
_NUDGED_ZERO = 1e-100  # the size that a start at 0 counts as
_MORE_STEPS = 200  # beyond one for each bit, which is the rate towards a near double root


def float_roots(coefficients: ComplexArray) -> ComplexArray:
    """Return the roots of each row; a real polynomial has exactly real or paired ones."""
    count, degree = len(coefficients), coefficients.shape[1] - 1
    companions = np.zeros((count, degree, degree), complex) + np.eye(degree, k=-1)
    companions[:, :, -1] = -coefficients[:, :-1] / coefficients[:, -1:]
    finite, real = np.isfinite(companions).all(axis=(1, 2)), ~coefficients.imag.any(axis=1)
    roots = np.full((count, degree), np.nan, complex)
    roots[finite & real] = np.linalg.eigvals(companions[finite & real].real)
    roots[finite & ~real] = np.linalg.eigvals(companions[finite & ~real])
    return roots


def ball_roots(polynomial: acb_poly) -> list[acb] | None:
    """Return enclosures of the roots, or None if they cannot be told apart.

    This is Weierstrass's iteration t ← t − p(t)/(a·Π(t − s)), over the other roots s, from the
    roots in floats. FLINT's own starts from a fixed pattern,
    and gives up on some quadratics whose roots are merely close.
    """
    degree, coefficients = polynomial.degree(), polynomial.coeffs()
    with np.errstate(all="ignore"):
        starts = float_roots(np.array([[complex(c / coefficients[-1]) for c in coefficients]]))[0]
    if not np.isfinite(starts).all():
        return None
    nudges = _NUDGE * _TURN ** np.arange(1, degree + 1)
    roots = [acb(t) for t in (starts + nudges * (np.abs(starts) + _NUDGED_ZERO)).tolist()]
    for _ in range(current_bits() + _MORE_STEPS):
        moves = [
            polynomial(t) / math.prod((t - s for s in roots if s is not t), start=coefficients[-1])
            for t in roots
        ]
        if not all(move.is_finite() for move in moves):
            return None
        if all(
            abs(move.mid()) <= 4 * move.rad() + abs(t) / 2 ** current_bits()
            for t, move in zip(roots, moves, strict=True)
        ):
            break
        roots = [(t - move).mid() for t, move in zip(roots, moves, strict=True)]
    # Each disc of `degree` times the last move holds one root, if the discs are apart.
    radii = [arb(0, (degree * abs(move)).upper()) for move in moves]
    balls = [t + acb(radius, radius) for t, radius in zip(roots, radii, strict=True)]
    wide = [t + 4 * acb(radius, radius) for t, radius in zip(roots, radii, strict=True)]
    return balls if all(sum(map(ball.overlaps, wide)) == 1 for ball in wide) else None
