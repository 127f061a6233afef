"""The engine of a free product of three or more positive factors, and its exact edges."""

from functools import partial

import sympy
from flint import fmpq_mpoly_ctx, fmpq_poly
from sympy import Expr

from symrm.exact.balls import to_arb
from symrm.exact.numbers import to_fmpq
from symrm.exact.roots import in_radicals, irreducible_roots
from symrm.exact.size_limits import Limit
from symrm.exact.state import working_bits
from symrm.laws.base import LawBase
from symrm.laws.product_form import ProductForm
from symrm.laws.subordination.long_product import LongProductSystem
from symrm.spectra.curves.engine import CurveSpectrum
from symrm.spectra.derived.exponential import ExponentialSpectrum
from symrm.spectra.fixed_point.engine import NewtonSpectrum
from symrm.spectra.spectrum import Spectrum

PRODUCT_FACTORS = Limit(
    "product_factors", 2_000, "number of factors behind the density of a product"
)
_LEAST_FACTORS = 3  # two have an equation of their own, which also allows a signed one
_MOST_NESTED = 8  # factors for which solvers inside solvers take no more than seconds
_EXACT_RATIOS = 25  # with more distinct ones, an edge's polynomial takes seconds
_EXACT_WORK = 4_000  # and so it does past this many ratios times factors
# Up to this many rational factors, the equation is short: floats have the accuracy that goes with
# one, and edges are in radicals.
# With more, a + b·√c has terms of hundreds of digits, which cancel.
_SHORT_EQUATION = 50
_MATCH_BITS = 128


def is_long_product(law: LawBase) -> bool:
    """Tell whether a law's numbers come from its `product_form`, and not from its two parts."""
    return not law.free_symbols and law.product_form.count >= _LEAST_FACTORS


def product_spectrum(law: LawBase) -> Spectrum | None:
    """Return the engine, if the law is such a product."""
    form = law.product_form
    if not is_long_product(law) or not all(part.is_nonnegative() for part, _ in form.laws):
        return None
    if (mass := form.mass_off_zero()) == 0:
        return None
    PRODUCT_FACTORS.require(form.count, "Moments do not have this limit.")
    system = LongProductSystem(form)
    if form.count <= _MOST_NESTED and not system.has_plain_factors:
        return None
    # The system's law is that of log t, given that t is not 0.
    atoms = {sympy.log(x): own / mass for x, own in form.atoms_off_zero().items()}
    right, left = NewtonSpectrum(system, lambda: atoms), NewtonSpectrum(system.reflected())
    if not form.laws and form.count <= _SHORT_EQUATION:
        right.accuracy = left.accuracy = CurveSpectrum.accuracy
    return ExponentialSpectrum(right, left, system, partial(_exact_edge, form))


def _exact_edge(form: ProductForm, edge: Expr) -> Expr:
    """Name an edge as a critical value of z(M), if that is a rational function over Q."""
    is_rational = not form.laws and all(ratio.is_Rational for ratio in form.linear)
    if not is_rational or len(form.linear) > min(_EXACT_RATIOS, _EXACT_WORK / form.count):
        return edge
    # In a = 1/M it is z = −scale·Π (a − r)^e, and z'/z = Σ e/(a − r).
    powers = {**form.linear, sympy.S.Zero: 1 - sum(form.linear.values())}
    lines = [(fmpq_poly([-to_fmpq(root), 1]), power) for root, power in powers.items() if power]
    slope, common = fmpq_poly(0), fmpq_poly(1)
    for line, power in lines:
        slope, common = slope * line + power * common, common * line
    scale, unit = form.scale.as_coeff_Mul(rational=True)
    for factor, _ in slope.factor()[1]:
        top, bottom = fmpq_poly([-to_fmpq(scale)]), fmpq_poly(1)
        for line, power in lines:
            if power > 0:
                top = top * line**power % factor
            else:
                bottom = bottom * line**-power % factor
        for value in _values_at_roots(top, bottom, factor):
            with working_bits(_MATCH_BITS):
                if to_arb(value * unit).overlaps(to_arb(edge)):
                    return (in_radicals(value) if form.count <= _SHORT_EQUATION else value) * unit
    return edge


def _values_at_roots(top: fmpq_poly, bottom: fmpq_poly, factor: fmpq_poly) -> list[Expr]:
    """Return the real values of top/bottom at the roots of an irreducible polynomial."""
    a, z = fmpq_mpoly_ctx.get(("a", "z"), "lex").gens()
    first, second, third = (
        sum((c * a**k for k, c in enumerate(p.coeffs())), 0 * a) for p in (factor, top, bottom)
    )
    terms = first.resultant(z * third - second, "a").to_dict()
    values = fmpq_poly([terms.get((0, k), 0) for k in range(factor.degree() + 1)])
    factors = (tuple(map(int, part.coeffs())) for part, _ in values.numer().factor()[1])
    return [root for part in factors for root in irreducible_roots(part)[0]]
