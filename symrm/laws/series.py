"""Moments from an equation: the series of its branch at infinity, u = −zS = 1 + m₁x + m₂x² + …"""

import math
from collections import defaultdict
from functools import lru_cache
from itertools import product
from typing import Any, cast

import sympy
from flint import acb, arb, fmpq, fmpq_series
from sympy import Expr

from symrm.combinatorics.cumulants import SYMBOLIC_ORDER
from symrm.errors import AccuracyError, NoMomentsError, UnsupportedError
from symrm.exact.balls import to_arb
from symrm.exact.constants import longest_fraction
from symrm.exact.elimination import factors_with, norm
from symrm.exact.numbers import from_fmpq, to_fmpq
from symrm.exact.precise import ComputedReal
from symrm.exact.rings import Ring, coefficients_in
from symrm.exact.roots import RealRoot, in_radicals, irreducible_roots, quadratic_roots, univariate
from symrm.exact.scalars import Scalars
from symrm.exact.state import FLOAT_BITS, current_bits, series_terms, working_bits
from symrm.exact.symbols import z
from symrm.laws.base import LawBase
from symrm.laws.symbolic.regions import representatives

Terms = dict[tuple[int, int], Expr]  # {(power of x, power of u): coefficient}

# Past this order, one series from a quick equation beats the conversions of the calculus.
_HIGH_ORDER = 100
_ZERO_BITS = 256  # a sum that cancels to this many bits, beyond those of its fractions, is 0
# At z = i·2ᵇ, the next moment shows with an error of about 2⁻ᵇ. It is told from the other
# candidates once it is nearer by the given factor.
_HEIGHT_BITS, _CLEARLY_NEARER = (64, 256, 1024), 2**20
# On a circle 2ᵇ times as wide as the support, each node gains b bits.
_LEAST_CIRCLE_BITS, _CIRCLE_BITS = 2, 8
_SHARED_ORDERS = 32  # so many moments in a row are read off the same nodes
_GUARD_BITS = 32


def quickest_moments(law: LawBase, count: int) -> list[Expr]:
    """Return the law's `exact_moments`, from its equation where that is quicker."""
    if count > _HIGH_ORDER and not law.free_symbols and law.has_quick_curve:
        curve = law.curve
        if curve.sheets_of_mass_one == 1 and curve.degree > 1 and not curve.ring.parameters:
            return moments_from_curve(law, count)
    return list(law.exact_moments(count)) if count else []


def moments_from_curve(law: LawBase, count: int) -> list[Expr]:
    curve = law.curve
    if curve.sheets_of_mass_one > 1:
        for example in [law] if not law.free_symbols else [e for _, e in representatives(law, [])]:
            require_moments(example, count)
    terms = {powers: curve.ring.to_expr(part) for powers, part in curve.at_infinity.items()}
    known = [sympy.S.One]
    # While several sheets share the terms so far, each new term is a root of a polynomial.
    while len(known) <= count:
        terms = _after(terms, known[-1])
        leading = {j: c for (i, j), c in terms.items() if i == 0}
        if max(leading) == 1:
            return known[1:] + _unique_solution(terms, count + 1 - len(known))
        known.append(_next_term(law, leading, known))
    return known[1:]


def require_moments(law: LawBase, count: int) -> None:
    """Refuse moments that a tail of the density makes infinite."""
    for stretch in law.spectrum.stretches():
        for end in (stretch.left, stretch.right):
            if not end.point.is_finite and end.exponent is not None and count + 1 >= end.exponent:
                raise NoMomentsError(
                    f"{law!r} has no moment of order {math.ceil(end.exponent - 1)} or above: its "
                    f"density falls only as |x|^(-{end.exponent})."
                )


def _after(terms: Terms, value: Expr) -> Terms:
    """Put value + x·u in for u, and divide by the highest possible power of x."""
    scalars = Scalars([value, *terms.values()])
    lifted = scalars.lift(value)
    sums: dict[tuple[int, int], object] = defaultdict(lambda: scalars.zero)
    for (i, j), coefficient in terms.items():
        term = scalars.lift(coefficient)
        for power in range(j, -1, -1):
            sums[i + power, power] += term * math.comb(j, power)
            term = scalars.reduce(term * lifted)
    shifted = {key: c for key, total in sums.items() if (c := scalars.lower(total)) != 0}
    while True:
        lowest = min(i for i, _ in shifted)
        # SymPy does not see that √(2a) is √2·√a for a long a, so a zero can be in disguise.
        zeros = [key for key, c in shifted.items() if key[0] == lowest and _is_zero(c)]
        if not zeros:
            break
        shifted = {key: c for key, c in shifted.items() if key not in zeros}
    return {(i - lowest, j): c for (i, j), c in shifted.items()}


def _is_zero(value: Expr) -> bool:
    if not (value.is_Add and value.is_number):
        return False
    with working_bits(_ZERO_BITS + 8 * longest_fraction(value)):
        return bool(sum(map(to_arb, value.args), arb(0)).contains(0))


def _reciprocal(value: Expr) -> Expr:
    """Return 1/value with no algebraic number left in the denominator, where that is easy."""
    roots = value.atoms(RealRoot)
    if len(roots) == 1 and (root := roots.pop()).is_AlgebraicNumber and not value.free_symbols:
        return sympy.invert(value.xreplace({root: z}), root.polynomial, z).xreplace({z: root})
    return sympy.radsimp(1 / value) if value.is_number and not value.is_Rational else 1 / value


def _unique_solution(terms: Terms, count: int) -> list[Expr]:
    """Return the first terms of u(x), when the equation is linear in u at x = 0."""
    factor = -_reciprocal(terms[0, 1])
    scalars = Scalars([factor, *terms.values()])
    if scalars.is_rational:
        return _rational_solution(terms, count)
    SYMBOLIC_ORDER.require(count)
    if max(j for _, j in terms) == 2:
        return _quadratic_solution(terms, factor, count)
    rest = [(i, j, scalars.lift(c)) for (i, j), c in terms.items() if (i, j) != (0, 1)]
    # powers[j][k] is the coefficient of x**k in u**j.
    powers = [[scalars.one] + [scalars.zero] * count] + [
        [] for _ in range(max(j for _, j in terms))
    ]
    for k in range(count):
        total = sum((c * powers[j][k - i] for i, j, c in rest if i <= k), scalars.zero)
        powers[1].append(scalars.reduce(total * scalars.lift(factor)))
        for j in range(2, len(powers)):
            products = (a * b for a, b in zip(powers[j - 1], powers[1][::-1], strict=True))
            powers[j].append(scalars.reduce(sum(products)))
    return [scalars.lower(term) for term in powers[1]]


def _quadratic_solution(terms: Terms, factor: Expr, count: int) -> list[Expr]:
    """The same for a·u² + b·u + c = 0, with no product of two long terms. `factor` is −1/b(0).

    With Δ = b² − 4ac, the series s = 2a·u + b is √Δ, so that 2Δ·s′ = Δ′·s.
    """
    lowest = min(i for i, j in terms if j == 2)
    scalars = Scalars([factor, inverse := _reciprocal(terms[lowest, 2]), *terms.values()])
    c, b, a = ({i: scalars.lift(x) for (i, j), x in terms.items() if j == k} for k in range(3))
    delta: dict[int, Any] = defaultdict(int)  # over its first term
    for left, right, weight in (b, b, 1), (a, c, -4):
        for (i, x), (j, y) in product(left.items(), right.items()):
            delta[i + j] += scalars.reduce(weight * x * y * scalars.lift(factor) ** 2)
    s, u = [b[0]], list[Any]()
    for k in range(1, count + lowest):
        earlier = (
            x * s[k - j] * fmpq(3 * j - 2 * k, 2 * k) for j, x in delta.items() if 0 < j <= k
        )
        s.append(scalars.reduce(sum(earlier, scalars.zero)))
        if k >= lowest:
            known = sum(x * u[k - i] for i, x in a.items() if lowest < i <= k)
            u.append(scalars.reduce(((s[k] - b.get(k, 0)) / 2 - known) * scalars.lift(inverse)))
    return list(map(scalars.lower, u))


def _rational_solution(terms: Terms, count: int) -> list[Expr]:
    """The same by Newton's method, which doubles the number of right terms at each step."""
    x_degree, u_degree = map(max, zip(*terms, strict=True))
    rows = [
        [to_fmpq(terms.get((i, j), sympy.S.Zero)) for i in range(x_degree + 1)]
        for j in range(u_degree + 1)
    ]
    known: list[fmpq] = []
    for halvings in range((count - 1).bit_length(), -1, -1):
        with series_terms(length := -(-count >> halvings)):
            u = fmpq_series(known, prec=length)
            value = slope = fmpq_series([], prec=length)
            for row in rows[::-1]:
                value, slope = value * u + fmpq_series(row, prec=length), slope * u + value
            known = (u - value / slope).coeffs()
    return [*map(from_fmpq, known), *[sympy.S.Zero] * (count - len(known))]


def _next_term(law: LawBase, leading: dict[int, Expr], known: list[Expr]) -> Expr:
    """Return the root of a polynomial that is the next moment."""
    expression = sympy.Add(*(c * z**j for j, c in leading.items()))
    ring = Ring([expression], [z])
    polynomial, ring = norm(ring.fraction(expression)[0], ring)
    candidates: list[Expr] = []
    for factor in factors_with(polynomial, 0):
        coefficients = [ring.to_expr(part) for part in coefficients_in(factor, 0)]
        if not any(c.free_symbols for c in coefficients):
            roots = irreducible_roots(univariate(factor, ring))[0]
            candidates += map(in_radicals, roots) if len(coefficients) == 3 else roots
        elif len(coefficients) <= 3:
            linear = len(coefficients) == 2
            candidates += (
                [-coefficients[0] / coefficients[1]] if linear else quadratic_roots(coefficients)
            )
        else:
            candidates.append(sympy.nan)  # no closed form
    if len(candidates) == 1 and candidates[0] is not sympy.nan:
        return candidates[0]
    if not law.free_symbols:
        chosen = candidates[_nearest(law, known, candidates)]
        if isinstance(chosen, RealRoot) and any(m.atoms(RealRoot) - {chosen} for m in known):
            raise UnsupportedError(f"The moments of {law!r} lie in no one simple number field.")
        return chosen
    if sympy.nan not in candidates:
        walls = [a - b for index, a in enumerate(candidates) for b in candidates[:index]]
        choices = {
            _nearest(example, [m.subs(values) for m in known], [c.subs(values) for c in candidates])
            for values, example in representatives(law, walls)
        }
        if len(choices) == 1:
            return candidates[choices.pop()]
    raise UnsupportedError(
        f"The moment of order {len(known)} has no one closed form for all values of "
        f"{', '.join(sorted(map(str, law.free_symbols)))}. Give them values first."
    )


def _nearest(law: LawBase, known: list[Expr], candidates: list[Expr]) -> int:
    """Return the index of the candidate that the transform approaches far from the axis."""
    real = {index: c for index, c in enumerate(candidates) if c.is_real is not False}
    if not real:
        raise NoMomentsError(f"{law!r} has no moment of order {len(known)} or above.")
    for height_bits in _HEIGHT_BITS:
        with working_bits((len(known) + 2) * height_bits + 128):
            point = acb(0, 2**height_bits)
            rest = -point * law.spectrum.precise_transform(point)
            for moment in known:
                rest = (rest - to_arb(moment)) * point
            errors = sorted((abs(rest - to_arb(c)).mid(), index) for index, c in real.items())
        if len(errors) == 1 or errors[0][0] * _CLEARLY_NEARER < errors[1][0]:
            return errors[0][1]
    raise AccuracyError(f"The moment of order {len(known)} could not be identified.")


def moments_from_transform(law: LawBase, count: int) -> list[Expr]:
    """Return the moments of a bounded law without an equation, as numbers of any precision."""
    SYMBOLIC_ORDER.require(count)
    if not is_bounded(law):
        require_moments(law, count)
        raise UnsupportedError(f"The moments of {law!r} are not known exactly; use expect().")
    if not law.spectrum.has_digits:  # the circle would magnify its rounding errors
        expect = cast(Any, law).expect
        return [sympy.Float(expect(lambda x, k=k: x**k)) for k in range(1, count + 1)]

    def may_vanish(order: int, bits: int) -> bool:
        with working_bits(bits):
            return bool(_moment_on_circle(law, order).contains(0))

    return [
        sympy.S.Zero
        if order % 2 and may_vanish(order, FLOAT_BITS) and may_vanish(order, _ZERO_BITS)
        else ComputedReal(_moment_on_circle, law, order)
        for order in range(1, count + 1)
    ]


def is_bounded(law: LawBase) -> bool:
    return all(end.is_finite for interval in law.exact_support() for end in interval)


def _moment_on_circle(law: LawBase, order: int) -> arb:
    """The trapezoid rule for −∮ z**order·S dz/(2πi), on a circle far round the support."""
    bits, highest = current_bits(), math.ceil(order / _SHARED_ORDERS) * _SHARED_ORDERS
    radius = max(abs(float(law.table.quantile(level))) for level in (0.0, 1.0))
    # A wider circle needs fewer nodes, but each order then cancels more bits.
    gain = min(_CIRCLE_BITS, _LEAST_CIRCLE_BITS + bits // highest)
    with working_bits(bits + gain * highest + _GUARD_BITS):
        pairs = (bits // gain + highest) // 2 + 2
        nodes = _on_half_circle(law, 2**gain * radius, pairs, current_bits())
        total = sum((-(point ** (order + 1)) * value).real for point, value in nodes)
        return arb(arb(total / pairs).mid(), arb(radius) ** order / 2**bits)


@lru_cache(maxsize=32)
def _on_half_circle(law: LawBase, radius: float, count: int, bits: int) -> list[tuple[acb, acb]]:
    """Return z and S(z) at evenly spaced points above the axis."""
    with working_bits(bits):
        points = [((acb(2 * k + 1) / (2 * count)).exp_pi_i() * radius).mid() for k in range(count)]
        return [(point, law.spectrum.precise_transform(point).mid()) for point in points]
