"""The real transform of a law in the gaps of its support, and the numbers that it defines."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache

import sympy
from flint import arb, fmpq_poly
from sympy import Expr, oo

from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb, to_rational
from symrm.exact.numbers import to_fmpq
from symrm.exact.precise import ComputedReal
from symrm.exact.roots import real_roots
from symrm.exact.state import current_bits, working_bits
from symrm.laws.law import Law


def compare(first: Expr, second: Expr) -> int:
    """Order two numbers or infinities; those that agree to 100 digits count as equal."""
    if first == second:
        return 0
    if {first, second} & {oo, -oo} or (first.is_Rational and second.is_Rational):
        return 1 if first == oo or second == -oo or (second != oo and first > second) else -1
    for bits in (53, 340):
        with working_bits(bits):
            if not (difference := to_arb(first) - to_arb(second)).contains(0):
                return 1 if difference > 0 else -1
    return 0


def _with_error(function: Callable[..., arb], *arguments: Hashable) -> arb:
    rough = function(*arguments).mid()
    with working_bits(current_bits() + 32):
        fine = function(*arguments).mid()
        return fine + arb(0, abs(fine - rough).upper() + abs(fine) * arb(2) ** -current_bits())


def computed(function: Callable[..., arb], *arguments: Hashable) -> Expr:
    """Return the non-zero number that a function approaches as the precision grows."""
    return ComputedReal(_with_error, function, *arguments)


def as_root(number: Expr, polynomial: Expr, variable: sympy.Symbol) -> Expr:
    """Return the exact form of a number that is a root of a polynomial over Q, else the number."""
    coefficients = sympy.Poly(polynomial, variable).all_coeffs()[::-1]
    if not all(coefficient.is_Rational for coefficient in coefficients) or not polynomial:
        return number
    roots = real_roots(fmpq_poly([to_fmpq(coefficient) for coefficient in coefficients]))
    with working_bits(64):
        near = [root for root in roots if to_arb(root).overlaps(to_arb(number))]
    return near[0] if len(near) == 1 else number


def in_lowest_terms(value: Expr) -> Expr:
    """Clear square roots from the denominators of a number that has just one or two of them."""
    roots = {power for power in value.atoms(sympy.Pow) if not power.exp.is_Integer}
    if value.is_Rational or len(roots) > 2 or not all(a.is_Rational for a in value.atoms()):
        return value
    top, bottom = map(sympy.expand, sympy.together(value).as_numer_denom())
    return sympy.expand(top * sympy.radsimp(1 / bottom))


@lru_cache(maxsize=16)
def _atom_balls(law: Law, bits: int) -> list[tuple[arb, arb]]:
    return [(to_arb(position), to_arb(mass)) for position, mass in law.atoms().items()]


@dataclass(frozen=True)
class Gap:
    """An open interval without any mass of the law."""

    law: Law
    left: Expr
    right: Expr

    def holds(self, x: Expr) -> bool:
        return compare(self.left, x) < 0 < compare(self.right, x)

    def point(self, u: arb) -> arb:
        """Map the real line onto the gap, so that distances to its ends keep their digits."""
        with working_bits(2 * current_bits() + 32):
            if self.left != -oo and self.right != oo:
                left, right = to_arb(self.left), to_arb(self.right)
                return (left + (right - left) / (1 + (-u).exp())).mid()
            end, side = (to_arb(self.left), 1) if self.right == oo else (to_arb(self.right), -1)
            return (end + side * (side * u).exp() * (1 if end == 0 else abs(end.mid()))).mid()

    def transform(self, x: arb) -> tuple[arb, arb]:
        """Return S and S'."""
        bits = current_bits()
        if not self.law.support():
            with working_bits(2 * bits + 32):
                terms = [(mass, 1 / (t - x)) for t, mass in _atom_balls(self.law, 2 * bits + 32)]
                return sum(m * r for m, r in terms), sum(m * r * r for m, r in terms)
        # S(x + ih) = S(x) + ih·S'(x) + O(h²).
        with working_bits(2 * bits + 32):
            distance = min(abs(x - to_arb(e)).mid() for e in (self.left, self.right) if e.is_finite)
            step = to_rational(
                arb(2) ** (int(distance.log_base(2).mid().floor().unique_fmpz()) - bits // 2)
            )
            value = self.law.stieltjes(to_rational(x) + sympy.I * step, dps=bits // 2 + 3)
            return arb(value.real), arb(value.imag) / to_arb(step)

    def crossing(self, function: Callable[[arb], arb]) -> arb:
        """Return where an increasing function passes 0, or the end that it comes nearest at."""

        def at(u: arb) -> arb:
            return function(self.point(u)).mid()

        bits = current_bits()
        near, near_value = arb(0), at(arb(0))
        side, end = (-1, self.left) if near_value > 0 else (1, self.right)
        reach = 0.69 * bits if end.is_finite and end != 0 else 0.69 * bits + 3000
        while True:
            far = arb(side * min(2 * abs(float(near)) + 1, reach))
            if (far_value := at(far)) * near_value <= 0:
                return self.point(_ridders(at, near, near_value, far, far_value))
            if abs(float(far)) >= reach:
                return to_arb(end)
            near, near_value = far, far_value


def _ridders(function: Callable[[arb], arb], a: arb, at_a: arb, b: arb, at_b: arb) -> arb:
    """Return a zero between a and b by Ridders' method, which at least halves the bracket."""
    previous, tolerance = a, arb(2) ** (12 - current_bits())
    for _ in range(2 * current_bits()):
        if at_a == 0 or at_b == 0:
            return a if at_a == 0 else b
        at_middle = function(middle := ((a + b) / 2).mid())
        reach = at_middle / (at_middle**2 - at_a * at_b).sqrt() * (1 if at_a > at_b else -1)
        x = (middle + (middle - a) * reach).mid()
        if abs(x - previous).mid() < tolerance * (1 + abs(x)):
            return x
        at_x, previous = function(x), x
        if at_x * at_middle < 0:
            a, at_a, b, at_b = middle, at_middle, x, at_x
        elif at_x * at_a < 0:
            b, at_b = x, at_x
        else:
            a, at_a = x, at_x
    raise AccuracyError("The search for an outlier did not converge.")


@lru_cache(maxsize=16)
def gaps(law: Law) -> tuple[Gap, ...]:
    """Return the gaps from left to right, the two unbounded ones included."""
    intervals, pieces = law.support(), [(atom, atom) for atom in law.atoms()]
    for left, right in intervals:
        pieces = [p for p in pieces if compare(p[1], left) < 0 or compare(p[0], right) > 0]
        index = sum(compare(piece[0], left) < 0 for piece in pieces)
        pieces.insert(index, (left, right))
    ends = [-oo, *(end for piece in pieces for end in piece), oo]
    pairs = zip(ends[::2], ends[1::2], strict=True)
    return tuple(Gap(law, left, right) for left, right in pairs if left != right)
