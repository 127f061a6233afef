"""From the polynomial that an operation gives to the one factor that belongs to the law."""

from collections.abc import Sequence

from flint import acb, acb_poly, arb, fmpq_mpoly
from sympy import Dummy, Expr

from symrm.errors import AccuracyError
from symrm.exact.rings import Ring
from symrm.exact.state import cached_property, working_bits
from symrm.exact.symbols import S, z
from symrm.laws.law import Law
from symrm.laws.symbolic.regions import examples
from symrm.spectra.curves.curve import EQUATION_TERMS, Curve, components, components_of

_ELIMINATED = Dummy("w")
_QUICK_RESULTANT = 1_000
WITHOUT_EQUATION = "The density, support, atoms and moments do not need the equation."


def ring_of(laws: Sequence[Law], values: Sequence[Expr] = ()) -> tuple[Ring, list[fmpq_mpoly]]:
    """Return a ring in z, S and a third variable, and the laws' equations in it."""
    curves = [law.curve for law in laws]
    parameters = [parameter for curve in curves for parameter in curve.ring.parameters]
    ring = Ring([*parameters, *values], variables=[z, S, _ELIMINATED])
    return ring, [ring.convert(curve.polynomial, curve.ring) for curve in curves]


def true_component(law: Law, ring: Ring, polynomial: fmpq_mpoly) -> Curve:
    """Return the irreducible factor that the law's transform solves."""
    curves = [curve for curve in components(ring, polynomial) if curve.sheets_of_mass_one]
    if len(curves) == 1:
        return curves[0]
    example, groups = law, [[curve] for curve in curves]
    if law.free_symbols:
        values, example = next(examples(law))
        groups = [components_of(curve.expr.xreplace(values)) for curve in curves]
    for bits in (96, 256, 1024):
        with working_bits(bits):
            point = acb(0.375, 1.25)
            value = example._anchor(point).mid()
        with working_bits(4 * bits):
            misses = [
                min(_miss(part, point, value, 4 * bits) for part in group) for group in groups
            ]
            fitting = [
                c for c, miss in zip(curves, misses, strict=True) if miss < arb(2) ** (40 - bits)
            ]
        if len(fitting) == 1:
            return fitting[0]
    raise AccuracyError(f"No one factor of the eliminated equation fits {law!r}.")


def _miss(curve: Curve, point: acb, value: acb, bits: int) -> arb:
    """Return the relative distance from a value to the curve, by one Newton step."""
    polynomial = acb_poly([row(point) for row in curve.rows(bits)])
    return abs(polynomial(value) / polynomial.derivative()(value) / value).mid()


class Eliminated(Law):
    """A law whose equation is the resultant of two polynomials made from those of its parts."""

    @property
    def _parts(self) -> Sequence[Law]:
        raise NotImplementedError

    def _relations(self) -> tuple[Ring, fmpq_mpoly, fmpq_mpoly]:
        """Return a `ring_of` ring, and two polynomials with a common root in its third variable."""
        raise NotImplementedError

    def _finish(self, resultant: fmpq_mpoly) -> fmpq_mpoly:
        return resultant

    @cached_property
    def _system(self) -> tuple[Ring, fmpq_mpoly, fmpq_mpoly]:
        return self._relations()

    @property
    def _size(self) -> int:
        """A bound on the product of the resultant's degrees in z and S."""
        first, second = (part.degrees() for part in self._system[1:])
        z_degree, s_degree = (first[k] * second[2] + second[k] * first[2] for k in (0, 1))
        return int(z_degree * s_degree)

    @cached_property
    def _is_small(self) -> bool:
        return (
            all(part._curve_is_cheap() for part in self._parts) and self._size <= _QUICK_RESULTANT
        )

    def _curve_is_cheap(self) -> bool:
        return self._is_small

    def _find_curve(self) -> Curve:
        ring, first, second = self._system
        # Each parameter is one more dimension for the coefficients to fill.
        EQUATION_TERMS.require(self._size * 3 ** len(ring.parameters), WITHOUT_EQUATION)
        return true_component(self, ring, self._finish(first.resultant(second, 2)))
