"""The law of a function of a variable: `Pushforward` if that is rational, and else `Image`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from math import comb
from typing import Any

import numpy as np
import sympy
from flint import arb, fmpq_mpoly
from sympy import Expr, Rational, Symbol
from sympy.logic.boolalg import Boolean

from symrm.errors import (
    AccuracyError,
    InputError,
    NoMomentsError,
    NotALawError,
    UnsupportedError,
)
from symrm.exact.elimination import substitute
from symrm.exact.numbers import as_digits, as_exact, require_numeric, sign
from symrm.exact.precise import ComputedReal
from symrm.exact.rings import Ring, coefficients_in, factored
from symrm.exact.size_limits import Limit
from symrm.exact.state import cached_property, current_bits
from symrm.laws.discrete import Discrete
from symrm.laws.engine import (
    Work,
    unbounded_work,
)
from symrm.laws.law import Law
from symrm.laws.operations.affine import affine
from symrm.laws.operations.components import WITHOUT_EQUATION, ring_of, true_component
from symrm.laws.points import merged
from symrm.laws.power_series import polynomial_moments
from symrm.laws.series import moments_from_transform
from symrm.laws.value import VARIABLE, substituted
from symrm.numerics.functions.reading import as_formula, composed, is_black_box, real_values
from symrm.spectra.curves.closed_forms import ClosedForm
from symrm.spectra.curves.curve import EQUATION_TERMS, Curve
from symrm.spectra.derived.branch import Branch, BranchSpectrum
from symrm.spectra.derived.image_digits import GUARD_DIGITS, ImageDigits
from symrm.spectra.derived.mixture import MixtureSpectrum, WithFloatsFrom
from symrm.spectra.derived.monotone import MonotonePart, monotone_parts
from symrm.spectra.derived.pushforward import PushforwardSpectrum
from symrm.spectra.digits import Digits
from symrm.spectra.domains import at_atom, where_undefined
from symrm.spectra.integrand import Integrand
from symrm.spectra.spectrum import Spectrum

DEGREE = Limit("function_degree", 100, "degree of a function whose image has exact moments")
_HIGH_DEGREE = 12  # past it, a density from all complex preimages takes seconds
_MASS_DIGITS = 13  # of a part's mass, which comes from a table in floats
_SPARE_DIGITS = 4  # beyond the 0.3 digits that a bit is worth
_QUICK_TERMS = 64  # see `Work.bound`
_LEAST_Z_DEGREE = 4  # below it, the work depends on the number of sheets alone


def _shown(value: Expr) -> Expr:
    return value.xreplace({VARIABLE: Symbol("t")})


def pushforward(law: Law, f: Any) -> Law:
    value = as_formula(f, VARIABLE, "pushforward")
    if isinstance(law, Image):
        return pushforward(law.law, sympy.Lambda(VARIABLE, composed(value, law.formula, VARIABLE)))
    if not value.is_rational_function(VARIABLE):
        return image(law, value)
    if isinstance(law, Pushforward):
        _refuse_atoms_at_poles(law, value)
        value, law = value.xreplace({VARIABLE: law.written}), law.law
    powers = (x.exp for x in value.atoms(sympy.Pow) if x.exp.is_Integer and x.has(VARIABLE))
    if max(map(abs, powers), default=0) > DEGREE.value:
        return image(law, value)
    ring = Ring([value], [VARIABLE])
    if any(g.has(VARIABLE) or g.is_real is False for g in ring.parameters):
        raise InputError(f"pushforward needs a real rational function, but got {_shown(value)}.")
    top, bottom = (
        [ring.to_expr(c) for c in coefficients_in(part, 0)] for part in ring.fraction(value)
    )
    if max(len(top), len(bottom)) - 1 > DEGREE.value:
        return image(law, value)
    if len(bottom) == 1 and len(top) <= 2:
        shift, scale, *_ = (factored(c / bottom[0]) for c in (*top, 0, 0))
        return affine(law, scale, shift)
    pushed = Pushforward(law, tuple(top), tuple(bottom), value)
    _refuse_atoms_at_poles(law, pushed.value)
    return Discrete(pushed._find_atoms()) if isinstance(law, Discrete) else pushed


def _refuse_atoms_at_poles(law: Law, value: Expr) -> None:
    ring = Ring([value], [VARIABLE])
    denominator = ring.to_expr(ring.fraction(value)[1])
    for position, mass in law.exact_atoms.items() if denominator.has(VARIABLE) else ():
        if sign(mass) == 1 and sign(sympy.expand(denominator.xreplace({VARIABLE: position}))) == 0:
            raise NotALawError(
                f"pushforward by {_shown(value)} gives no law: the function "
                f"is infinite at {position}, where {law!r} has an atom of mass {mass}."
            )


class Pushforward(Law):
    def __init__(
        self, law: Law, numerator: tuple[Expr, ...], denominator: tuple[Expr, ...], written: Expr
    ) -> None:
        """The two polynomials are coprime, and their coefficients start at the constant.

        `written` is their quotient before it was multiplied out, which cancels less in floats.
        """
        self.law, self.numerator, self.denominator = law, numerator, denominator
        self.written = written

    def _parameter_condition(self) -> Boolean:
        constant, *others = self.denominator
        has_ridge = constant.is_positive and all(c.is_nonnegative for c in others)
        if not others or (has_ridge and self.law.is_nonnegative()):
            return sympy.true
        return super()._parameter_condition()

    @cached_property
    def _polynomials(self) -> list[Expr]:
        return [
            sympy.Add(*(c * VARIABLE**k for k, c in enumerate(p)))
            for p in (self.numerator, self.denominator)
        ]

    @property
    def value(self) -> Expr:
        return self._polynomials[0] / self._polynomials[1]

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.law, sympy.Lambda(VARIABLE, self.value)

    @property
    def _method(self) -> tuple[Any, ...]:
        return self.law, "pushforward", self.arguments[1]

    def _substitute(self, values: Mapping[Symbol, Expr]) -> Law:
        return pushforward(*substituted((self.law, sympy.Lambda(VARIABLE, self.written)), values))

    @property
    def _degree(self) -> int:
        return max(len(self.numerator), len(self.denominator)) - 1

    @property
    def _parts(self) -> tuple[Law]:
        return (self.law,)

    def _equation_work(self) -> Work:
        # Each of the preimages of z can lie on any sheet. A Möbius map only changes variables.
        base = self.law.curve
        size = base.degree**self._degree * max(base.z_degree, _LEAST_Z_DEGREE) * (self._degree > 1)
        return Work("needs sums over sheets, with about {size:,} terms", size, _QUICK_TERMS)

    def _find_curve(self) -> Curve:
        # With F(t) = N − zD, partial fractions give S = c + Σ D/F'·S₀ over the roots of F.
        base, degree = self.law.curve, self._degree
        sheets = base.degree**degree
        EQUATION_TERMS.require(
            sheets**2 * (base.z_degree + degree) * (degree > 1), WITHOUT_EQUATION
        )
        ring, (polynomial,) = ring_of([self.law], [*self.numerator, *self.denominator])
        z, S, t = ring.context.gens()[:3]
        top, bottom = ring.fraction(self.value.xreplace({VARIABLE: ring.generators[2]}))
        preimages = top - z * bottom
        terms = substitute(polynomial, {0: (t, t**0), 1: (S * preimages.derivative(2), bottom)})
        total = _sums_over_roots(preimages, terms)
        leading = coefficients_in(preimages, 2)[-1]
        constant = sum(coefficients_in(bottom, 2)[degree:])
        return true_component(self, ring, substitute(total, {1: (S * leading - constant, leading)}))

    @cached_property
    def _closed_form(self) -> ClosedForm | None:
        return self.law._closed_form and self._numerical()

    def _numerical(self) -> Spectrum:
        exact = PushforwardSpectrum(self.law.spectrum, lambda: self.law.table, self.value, VARIABLE)
        if self._degree > _HIGH_DEGREE:
            with suppress(AccuracyError, UnsupportedError):
                return WithFloatsFrom(Image(self.law, self.written).spectrum, exact)
        return exact

    def exact_moments(self, count: int) -> list[Expr]:
        if len(self.denominator) == 1:
            coefficients = [c / self.denominator[0] for c in self.numerator]
            return polynomial_moments(
                self.law.exact_moments(self._order(count * self._degree)), coefficients, count
            )
        if self.free_symbols or self.has_quick_curve:
            return super().exact_moments(count)
        return moments_from_transform(self, count)

    def _find_atoms(self) -> dict[Expr, Expr]:
        def image(position: Expr) -> tuple[Expr, Expr]:
            top, bottom = (
                sympy.expand(p.xreplace({VARIABLE: position})) for p in self._polynomials
            )
            return top, bottom

        # An atom at a pole has been refused, unless its mass is 0 for the allowed parameters.
        images = ((image(position), mass) for position, mass in self.law.exact_atoms.items())
        return merged((top / bottom, mass) for (top, bottom), mass in images if bottom != 0)


def _sums_over_roots(roots: fmpq_mpoly, terms: fmpq_mpoly) -> fmpq_mpoly:
    """Return the polynomial in S whose roots are the sums y₁ + … + y_k.

    Here t₁, …, t_k are the roots of `roots`, and y_i is any root S of `terms` at t_i; t is the
    third generator. The power sums of the y's at one t are like moments, and their classical
    cumulants add up over the t's.
    """
    context = roots.context()
    S, t = context.gens()[1:3]
    *_, leading = coefficients = coefficients_in(roots, 2)
    degree = len(coefficients) - 1
    if degree == 1:
        return substitute(terms, {2: (-coefficients[0], leading)})
    # Scale t and S so that both polynomials are monic, and nothing needs a division.
    modulus = coefficients_in(substitute(roots, {2: (t, leading)}) / leading, 2)

    def reduced(element: fmpq_mpoly) -> fmpq_mpoly:
        parts = coefficients_in(element, 2)
        while len(parts) > degree:
            top = parts.pop()
            parts[-degree:] = [
                part - top * c for part, c in zip(parts[-degree:], modulus, strict=False)
            ]
        return sum((part * t**k for k, part in enumerate(parts)), t * 0)

    *lower, top = (reduced(c) for c in coefficients_in(substitute(terms, {2: (t, leading)}), 1))
    # By Cayley–Hamilton, top·cofactor is free of t.
    scale, *rest = coefficients_in(
        sum((c * t**k for k, c in enumerate(modulus)), t * 0).resultant(S - top, 2), 1
    )
    cofactor = t * 0
    for coefficient in rest[::-1]:
        cofactor = reduced(cofactor * top - coefficient)
    lower = [reduced(c * cofactor) for c in lower]
    common = scale
    for part in (part for c in lower for part in coefficients_in(c, 2)):
        common = common.gcd(part)
    scale, sheets = scale / common, len(lower)
    monic = [c / common * scale ** (sheets - 1 - k) for k, c in enumerate(lower)]
    count = sheets**degree

    traces = _power_sums(modulus[:-1], degree - 1, lambda element: element)
    moments = [p / sheets for p in _power_sums(monic, count, reduced)]
    cumulants: list[fmpq_mpoly] = [t * 0]
    for k in range(1, count + 1):
        cumulants.append(
            moments[k]
            - reduced(
                sum(
                    (comb(k - 1, j - 1) * cumulants[j] * moments[k - j] for j in range(1, k)), t * 0
                )
            )
        )
    added = [
        sum((c * p for c, p in zip(coefficients_in(cumulant, 2), traces, strict=False)), t * 0)
        for cumulant in cumulants
    ]
    totals, result = [t**0], [t**0]
    for k in range(1, count + 1):
        totals.append(sum(comb(k - 1, j - 1) * added[j] * totals[k - j] for j in range(1, k + 1)))
        result.append(-sum(result[k - j] * totals[j] for j in range(1, k + 1)) * count / k)
    parts = [c * scale ** (count - k) for k, c in enumerate(result)]
    content = parts[-1]
    for part in parts:
        content = content.gcd(part)
    return sum(part / content * S ** (count - k) for k, part in enumerate(parts))


def _power_sums(lower: list[fmpq_mpoly], count: int, reduced: Any) -> list[fmpq_mpoly]:
    """Newton's identities: the power sums 0…count of the roots of a monic polynomial."""
    degree = len(lower)
    sums = [lower[0] * 0 + degree]
    for k in range(1, count + 1):
        terms = (
            lower[degree - j] * (sums[k - j] if j < k else k) for j in range(1, min(k, degree) + 1)
        )
        sums.append(reduced(-sum(terms)))
    return sums


def image(law: Law, formula: Expr) -> Law:
    """Return the law of a formula in `VARIABLE`."""
    pushed = Image(law, formula)
    if not pushed.free_symbols and (finding := law_undefined(formula, law)) is not None:
        raise NotALawError(
            f"pushforward by {formula.xreplace({VARIABLE: Symbol('t')})} gives no law: it has no "
            f"real value where {law!r} {finding}."
        )
    return Discrete(pushed._images_of_atoms()) if isinstance(law, Discrete) else pushed


def law_undefined(formula: Expr, law: Law) -> str | None:
    """Say where a numeric formula has no real value on a law, as in "has an atom at 0"."""
    return where_undefined(formula, VARIABLE, law.spectrum, law.atom_arrays[0], law.exact_atoms)


class Image(Law):
    """A part on which the function is constant gives an atom, and any other a density."""

    def __init__(self, law: Law, formula: Expr) -> None:
        self.law, self.formula = law, formula

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.law, sympy.Lambda(VARIABLE, self.formula)

    @property
    def _method(self) -> tuple[Any, ...]:
        return self.law, "pushforward", self.arguments[1]

    def _substitute(self, values: Mapping[Symbol, Expr]) -> Law:
        law, function = substituted(self.arguments, values)
        return law.pushforward(function)

    def _equation_work(self) -> Work:
        return unbounded_work("would need a rational function")

    def is_nonnegative(self) -> bool | None:
        return True if self.formula.is_nonnegative else super().is_nonnegative()

    @cached_property
    def _monotone_parts(self) -> list[MonotonePart]:
        require_numeric(self.free_symbols, "The image of a law")
        return monotone_parts(self.law.spectrum, self.formula, VARIABLE)

    def _images_of_atoms(self) -> dict[Expr, Expr]:
        def value(position: Expr) -> Expr:
            if is_black_box(self.formula):
                return as_exact(real_values(self.formula, VARIABLE, np.array([float(position)]))[0])
            if self.free_symbols:
                return self.formula.xreplace({VARIABLE: position})
            return at_atom(self.formula, VARIABLE, position)

        return merged((value(x), mass) for x, mass in self.law.exact_atoms.items())

    def _mass(self, part: MonotonePart) -> Expr:
        low, high = (end.floats[0] for end in part.ends)
        positions, masses, _ = self.law.atom_arrays
        atoms = masses[(low < positions) & (positions <= high)].sum()
        # A tail keeps its digits if it is measured from its own side.
        beside = self.law.sf([high, low]) if low > 0 else self.law.cdf([low, high])
        mass = beside[1] - beside[0]
        return Rational(f"{mass - atoms:.{_MASS_DIGITS}g}")

    def _find_atoms(self) -> dict[Expr, Expr]:
        parts = self._monotone_parts
        flat = [(x.formula, self._mass(x)) for x in parts if not x.formula.has(VARIABLE)]
        if flat and len(flat) == len(parts):  # the masses must add up to 1 exactly
            share = (1 - sum(self.law.exact_atoms.values())) / sum(mass for _, mass in flat)
            flat = [(value, mass * share) for value, mass in flat]
        return merged([*self._images_of_atoms().items(), *flat])

    @cached_property
    def rests_on_floats(self) -> bool:
        if self.free_symbols or is_black_box(self.formula):
            return self.law.rests_on_floats or is_black_box(self.formula)
        parts = self._monotone_parts
        return self.law.rests_on_floats or any(not x.formula.has(VARIABLE) for x in parts)

    def _numerical(self) -> Spectrum:
        source, groups = self.law.spectrum, dict[Any, list[Branch]]()
        for part in (x for x in self._monotone_parts if x.formula.has(VARIABLE)):
            images = [part.limit(end, side) for end, side in zip(part.ends, "+-", strict=True)]
            branch = Branch(source, part.formula, VARIABLE, part.ends, images)
            groups.setdefault(branch.limits, []).append(branch)
        branches = list(map(BranchSpectrum, groups.values()))
        atoms = self.exact_atoms
        rest, total = 1 - sum(atoms.values()), sum(Rational(x.mass) for x in branches)
        if abs(float(rest - total)) > source.accuracy * 10:
            raise AccuracyError(
                f"The density of {self!r} was not found: its parts have the mass {float(total)}, "
                f"not {rest}. Use expect."
            )
        spectra: list[Spectrum] = list(branches)
        weights = [Rational(x.mass) * rest / total for x in branches]
        if atoms:
            spectra.append(Discrete({x: m / (1 - rest) for x, m in atoms.items()}).spectrum)
            weights.append(1 - rest)
        return spectra[0] if len(spectra) == 1 else MixtureSpectrum(spectra, weights, list)

    def digits(self, dps: Any) -> Digits:
        count = as_digits(dps)
        self.require_digits(self.law.precise_spectrum)

        def mean(g: Callable[[Expr], Any]) -> Any:
            return self.law.expect(g(self.formula), dps=count)

        return ImageDigits(self.law.digits(count + GUARD_DIGITS), self._monotone_parts, mean, count)

    def expect(self, f: Callable[..., Any] | Expr, *, dps: int | None = None) -> Any:
        if dps is None or (g := Integrand(f)).formula is None or g.has_rounded_constants:
            return super().expect(f, dps=dps)
        both = composed(as_formula(f, VARIABLE, "expect"), self.formula, VARIABLE)
        return self.law.expect(sympy.Lambda(VARIABLE, both), dps=dps)

    def exact_moments(self, count: int) -> list[Expr]:
        require_numeric(self.free_symbols, "A moment of the image of a law")
        return [_moment(self, order) for order in range(1, count + 1)]


@lru_cache(maxsize=256)  # a product asks each of its equal factors, and a number keeps its digits
def _moment(image: Image, order: int) -> Expr:
    power = sympy.Lambda(VARIABLE, image.formula**order)
    try:
        value = image.law.expect(power)
        size = image.law.expect(sympy.Lambda(VARIABLE, abs(image.formula) ** order))
    except AccuracyError as error:
        raise NoMomentsError(f"{image!r} has no moment of order {order}. {error}") from error
    if abs(value) <= size * 10.0**-_MASS_DIGITS:
        return sympy.S.Zero
    if image.rests_on_floats or not image.law.spectrum.has_digits:
        return sympy.Float(value, 12)
    return ComputedReal(mean_in_balls, image.law, power)


def mean_in_balls(law: Law, f: Expr) -> arb:
    """Return ∫ f dμ to the current precision."""
    bits = current_bits()
    return arb(law.expect(f, dps=bits * 3 // 10 + _SPARE_DIGITS)) * arb(1, (1, -bits))
