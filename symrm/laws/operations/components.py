"""From the polynomial that an operation gives to the one factor that belongs to the law."""

from collections.abc import Callable, Sequence
from itertools import combinations

from flint import acb, acb_poly, arb, fmpq_mpoly
from sympy import Dummy, Expr

from symrm.errors import AccuracyError, NoEquationError
from symrm.exact.elimination import substitute
from symrm.exact.rings import Ring
from symrm.exact.state import working_bits
from symrm.exact.symbols import S, z
from symrm.laws.base import LawBase
from symrm.laws.symbolic.regions import AnyLaw, Values, representatives
from symrm.spectra.curves.curve import Curve, components, components_of

_ELIMINATED = Dummy("w")
_TEST_POINT = 0.375 + 1.25j  # any point above the axis with no symmetry
_PRECISIONS = 96, 256, 1024  # more bits are needed only where two factors nearly meet there
_LOST_BITS = 40  # the most that an engine's value is taken to lack
WITHOUT_EQUATION = "The density, support, atoms and moments do not need the equation."


def ring_of(laws: Sequence[LawBase], values: Sequence[Expr] = ()) -> tuple[Ring, list[fmpq_mpoly]]:
    """Return a ring in z, S and a third variable, and the laws' equations in it."""
    curves = [law.curve for law in laws]
    parameters = [parameter for curve in curves for parameter in curve.ring.parameters]
    ring = Ring([*parameters, *values], variables=[z, S, _ELIMINATED])
    return ring, [ring.convert(curve.polynomial, curve.ring) for curve in curves]


def true_component(law: LawBase, ring: Ring, polynomial: fmpq_mpoly) -> Curve:
    """Return the irreducible factor that the law's transform solves.

    It has a solution with z·S → −1 at infinity. Several factors can have one, as for a sum of
    Cauchy laws, whose equations also hold for the opposite sign of the scale. Then a value of S
    that owes nothing to the equation decides; with symbols, in each region.
    """
    curves = [curve for curve in components(ring, polynomial) if curve.sheets_of_mass_one]
    if len(curves) == 1:
        return curves[0]
    if not law.free_symbols:
        return _solved_by(law, curves, [[curve] for curve in curves])
    return same_everywhere(
        law,
        curves,
        lambda values, example: _solved_by(
            example, curves, [components_of(curve.expr.xreplace(values)) for curve in curves]
        ),
    )


def same_everywhere(
    law: AnyLaw, curves: list[Curve], choose: Callable[[Values, AnyLaw], Curve]
) -> Curve:
    """Return the one of some curves that is chosen for all values of the symbols.

    S is continuous in them, so it can pass to another curve only where the two have a common part,
    as at a = 0 for a Cauchy law of scale |a|.
    """
    walls = []
    for first, second in combinations(curves, 2):
        ring = Ring([first.expr, second.expr], variables=[z, S])
        one, other = (ring.convert(curve.polynomial, curve.ring) for curve in (first, second))
        factors = (factor for factor, _ in one.resultant(other, 1).factor()[1])
        walls += [ring.to_expr(factor) for factor in factors if factor.degrees()[0] == 0]
    first, *others = (choose(*example) for example in representatives(law, walls))
    if any(other is not first for other in others):
        names = ", ".join(sorted(map(str, law.free_symbols)))
        raise NoEquationError(
            f"The equation is not the same for all values of {names}. Give them values, or declare "
            f"their signs."
        )
    return first


def _solved_by(law: LawBase, curves: list[Curve], groups: list[list[Curve]]) -> Curve:
    """Return the curve of a numeric law; `groups` has the parts of each curve at its values."""
    for bits in _PRECISIONS:
        with working_bits(bits):
            point = acb(_TEST_POINT)
            value = law._independent_transform(point).mid()
        with working_bits(4 * bits):
            misses = [
                min(_miss(part, point, value, 4 * bits) for part in group) for group in groups
            ]
            fitting = [
                c
                for c, miss in zip(curves, misses, strict=True)
                if miss < arb(2) ** (_LOST_BITS - bits)
            ]
        if len(fitting) == 1:
            return fitting[0]
    raise AccuracyError(f"No one factor of the eliminated equation fits {law!r}.")


def lies_on(law: LawBase, curve: Curve, values: Values) -> bool:
    """Tell whether the transform of a numeric law solves an equation at these values."""
    bits = _PRECISIONS[0]
    with working_bits(bits):
        point = acb(_TEST_POINT)
        value = law._independent_transform(point).mid()
    with working_bits(4 * bits):
        misses = (
            _miss(x, point, value, 4 * bits) for x in components_of(curve.expr.xreplace(values))
        )
        return any(miss < arb(2) ** (_LOST_BITS - bits) for miss in misses)


def _miss(curve: Curve, point: acb, value: acb, bits: int) -> arb:
    """Return the relative distance from a value to the curve, by one Newton step."""
    polynomial = acb_poly([row(point) for row in curve.rows(bits)])
    return abs(polynomial(value) / polynomial.derivative()(value) / value).mid()


def changed_variables(law: LawBase, base: LawBase, argument: Expr, value: Expr) -> Curve:
    """Return the law's curve, given that the base's transform at `argument` is `value`."""
    ring, (polynomial,) = ring_of([base], [argument, value])
    images = {0: ring.fraction(argument), 1: ring.fraction(value)}
    return true_component(law, ring, substitute(polynomial, images))
