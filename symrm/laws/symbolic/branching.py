"""Whether the sheets of a curve branch over a factor of its discriminant, or only cross."""

from itertools import combinations

import sympy
from flint import acb, acb_mat, acb_poly, fmpq_mpoly

from symrm.exact.balls import to_acb
from symrm.exact.constants import longest_fraction
from symrm.exact.rings import coefficients_in
from symrm.exact.state import working_bits
from symrm.laws.symbolic.regions import Values
from symrm.spectra.curves.curve import Curve

_DEPTH = 40  # bits by which the distance from the point is below all scales of the data
_STEP = 16  # bits by which it then shrinks


def branches_over(curve: Curve, factor: fmpq_mpoly, values: Values) -> bool:
    """Tell whether two solutions differ by a fractional power of the distance from a root.

    An even power of a factor in the discriminant does not say: two sheets may cross there, or two
    pairs of them may branch at once, as at each edge of a mixture.
    """
    parameters = sympy.Tuple(*curve.ring.parameters).xreplace(values)
    depth = _DEPTH + 2 * longest_fraction(curve.ring.to_expr(factor), *parameters)

    def at_values(polynomial: fmpq_mpoly) -> acb_poly:
        parts = coefficients_in(polynomial, 0) if polynomial else []
        return acb_poly([to_acb(curve.ring.to_expr(part).xreplace(values)) for part in parts])

    # Up to all solutions can meet, and each one that does costs `depth` bits twice over.
    with working_bits(4 * curve.degree * (depth + _STEP)):
        root = _roots(at_values(factor).coeffs())[0]
        rows = list(map(at_values, curve.coefficients))
        far, near = (
            _log_distances([row(root + acb(2) ** -bits) for row in rows])
            for bits in (depth, depth + _STEP)
        )
    powers = ((a - b) / _STEP for a, b in zip(far, near, strict=True))
    return any(abs(power - round(power)) > 1 / (2 * curve.degree**2) for power in powers)


def _roots(coefficients: list[acb]) -> list[acb]:
    """Return the eigenvalues of the companion matrix; FLINT's root finder gives up on clusters."""
    *lower, leading = coefficients
    rows = [
        [int(j == i - 1) for j in range(len(lower) - 1)] + [-c / leading]
        for i, c in enumerate(lower)
    ]
    return [root.mid() for root in acb_mat(rows).mid().eig(algorithm="approx")]


def _log_distances(coefficients: list[acb]) -> list[float]:
    """Return the binary logarithms of the distances between a polynomial's roots, in order."""
    roots = _roots(coefficients)
    return sorted(float(abs(a - b).mid().log_base(2)) for a, b in combinations(roots, 2))
