"""The spectra of sample covariance matrices, and free Poisson laws."""

from typing import Any

import sympy
from sympy import Expr
from sympy.logic.boolalg import Boolean

from symrm.combinatorics.cumulants import moments_to_cumulants
from symrm.errors import NotALawError
from symrm.exact.expressions import unevaluated_quotient, unevaluated_sum
from symrm.exact.formulas.cases import not_negative
from symrm.exact.numbers import ExactLike, as_nonnegative, as_positive, largest, sign
from symrm.exact.state import cached_property
from symrm.exact.symbols import S, z
from symrm.laws.discrete import Discrete, as_law, as_population, point_of
from symrm.laws.engine import (
    Work,
)
from symrm.laws.law import Law
from symrm.laws.operations.components import changed_variables
from symrm.laws.power_series import moments_of_power, polynomial_moments, weighted_sum
from symrm.laws.product_form import ProductForm, wishart_form
from symrm.laws.subordination.population import poisson_spectrum
from symrm.laws.subordination.product_spectrum import is_long_product, product_spectrum
from symrm.laws.subordination.systems import SignalSystem
from symrm.spectra.curves.closed_forms import ClosedForm, MarchenkoPasturForm
from symrm.spectra.curves.curve import Curve
from symrm.spectra.fixed_point.engine import NewtonSpectrum
from symrm.spectra.spectrum import Spectrum

_QUICK_DEGREE = 24  # see `Work.bound`


class _FromOneLaw(Law):
    """A law whose equation is that of another in new variables, and whose one atom is at 0."""

    @property
    def _base(self) -> Law:
        return self.arguments[0]

    @property
    def _parts(self) -> tuple[Law]:
        return (self._base,)

    def _equation_work(self) -> Work:
        degree = self._base.curve.degree + self._base.curve.least_z_degree
        return Work("has a degree of about {size:,}", degree, _QUICK_DEGREE)

    def _find_atoms(self) -> dict[Expr, Expr]:
        return {sympy.S.Zero: self.mass_at_zero()}

    def ties(self) -> set[Expr]:
        return super().ties() | self._base.moving_atoms()

    def is_nonnegative(self) -> bool | None:
        return True


class FreePoisson(_FromOneLaw):
    """The law whose free cumulants are `rate` times the moments of `jump`, a number or a law.

    It is the spectrum of X·J·Xᵀ/n, where X is n by rate·n and J has the spectrum `jump`.

    Parameters
    ----------
    rate : number or SymPy expression
        The number of samples over the dimension.
    jump : number or Law
        The weight of each sample, or the law of the weights.

    Examples
    --------
    >>> rm.FreePoisson(0.25).atoms(), rm.FreePoisson(2, 3).free_cumulants(3)
    ({0: 3/4}, [6, 18, 54])
    """

    def __init__(self, rate: ExactLike, jump: Any = 1) -> None:
        self.rate, self.jump = as_positive(rate, "rate"), as_law(jump, "jump")

    def _parameter_condition(self) -> Boolean:
        return not_negative(self.rate)

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.rate, self.jump

    @property
    def _shown(self) -> tuple[Any, ...]:
        point = point_of(self.jump)
        return (
            self.arguments if point is None else (self.rate,) if point == 1 else (self.rate, point)
        )

    @property
    def _base(self) -> Law:
        return self.jump

    def _find_curve(self) -> Curve:
        # z = −1/S + rate·∫ t/(1 + tS) d jump(t)
        return changed_variables(self, self.jump, -1 / S, -S * (z * S + 1 - self.rate) / self.rate)

    def _numerical(self) -> Spectrum:
        return product_spectrum(self) or poisson_spectrum(
            self, self.jump, self.rate, covariance=False
        )

    @cached_property
    def product_form(self) -> ProductForm:
        # It is the Gram matrix of the sample covariance with this population and ratio.
        return (self.jump.product_form * wishart_form(self.rate)).padded(self.rate)

    def exact_free_cumulants(self, count: int) -> list[Expr]:
        return weighted_sum([self.jump.exact_moments(count)], [self.rate])

    def exact_moments(self, count: int) -> list[Expr]:
        return moments_of_power(self.jump.exact_moments(count), self.rate)

    def mass_at_zero(self) -> Expr:
        if is_long_product(self):
            return 1 - self.product_form.mass_off_zero()
        return largest(0, 1 - self.rate * (1 - self.jump.mass_at_zero()))

    def is_nonnegative(self) -> bool | None:
        return self.jump.is_nonnegative()


def _covariance_moments(population: list[Expr], ratio: Expr) -> list[Expr]:
    """The companion has `ratio` times these moments, and times those as its free cumulants."""
    return moments_of_power(population, ratio, unit=ratio)


class SampleCovariance(_FromOneLaw):
    """The spectrum of the sample covariance of n draws in p dimensions.

    Parameters
    ----------
    population : law or array of eigenvalues
        The spectrum of the true covariance.
    ratio : number or SymPy expression
        The limit of p/n.

    Examples
    --------
    >>> rm.SampleCovariance([3, 15], 0.2).support()
    [(1.1695378944007020…, 4.6523431173912299…), (7.4375457676988290…, 26.340573220509238…)]
    """

    def __init__(self, population: Any, ratio: ExactLike) -> None:
        self.population, self.ratio = as_population(population), as_positive(ratio, "ratio")

    def _parameter_condition(self) -> Boolean:
        return not_negative(self.ratio) & self.population.stays_nonnegative

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.population, self.ratio

    @property
    def _base(self) -> Law:
        return self.population

    def companion(self) -> Law:
        """Return the spectrum of the n × n Gram matrix, which has the same non-zero eigenvalues.

        Returns
        -------
        Law
            The same law away from 0, times the ratio, with the rest of the mass at 0.
        """
        return FreePoisson(self.ratio, self.population)

    def _find_curve(self) -> Curve:
        # S = ∫ dH(t)/(t·b − z), where b = 1 − ratio·(1 + zS)
        b = unevaluated_sum(1 - self.ratio, -self.ratio * z * S)
        return changed_variables(self, self.population, unevaluated_quotient(z, b), b * S)

    def _numerical(self) -> Spectrum:
        return product_spectrum(self) or poisson_spectrum(
            self, self.population, self.ratio, covariance=True
        )

    @cached_property
    def product_form(self) -> ProductForm:
        return self.population.product_form * wishart_form(self.ratio)

    def exact_moments(self, count: int) -> list[Expr]:
        return _covariance_moments(self.population.exact_moments(count), self.ratio)

    def mass_at_zero(self) -> Expr:
        if is_long_product(self):
            return 1 - self.product_form.mass_off_zero()
        return largest(self.population.mass_at_zero(), 1 - 1 / self.ratio)


class MarchenkoPastur(SampleCovariance):
    """The spectrum of white sample covariance, with ratio p/n and mean `variance`.

    For a ratio above 1 there is an atom at 0.

    Parameters
    ----------
    ratio : number or SymPy expression
        The dimension over the number of samples.
    variance : number or SymPy expression
        That of one entry of the data.

    References
    ----------
    R. Speicher, *High-Dimensional Analysis: Random Matrices and Machine Learning*, 2023, Theorem
    4.2.

    Examples
    --------
    >>> from sympy import Symbol
    >>> mu = rm.MarchenkoPastur(Symbol("gamma"))
    >>> mu.equation()
    S**2*gamma*z + S*(gamma + z - 1) + 1
    >>> mu.support(), mu.atoms()
    ([((sqrt(gamma) - 1)**2, (sqrt(gamma) + 1)**2)], {0: Max(0, 1 - 1/gamma)})
    """

    def __init__(self, ratio: ExactLike, variance: ExactLike = 1) -> None:
        self.variance = as_nonnegative(variance, "variance")
        super().__init__(Discrete([self.variance]), ratio)

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.ratio, self.variance

    @property
    def _shown(self) -> tuple[Any, ...]:
        return self.arguments[: 1 + (self.variance != 1)]

    @cached_property
    def _closed_form(self) -> ClosedForm | None:
        return None if self.variance == 0 else MarchenkoPasturForm(self.ratio, self.variance)

    def exact_free_cumulants(self, count: int) -> list[Expr]:
        return weighted_sum(
            [Discrete([self.ratio * self.variance]).exact_moments(count)], [1 / self.ratio]
        )


class InformationPlusNoise(_FromOneLaw):
    """The spectrum of (R + X)(R + X)ᵀ/n, for a fixed p × n matrix R and white noise X.

    Parameters
    ----------
    signal : law or array of eigenvalues
        The spectrum of R·Rᵀ/n.
    ratio : number or SymPy expression
        The limit of p/n.
    variance : number or SymPy expression
        That of the entries of X.

    Examples
    --------
    >>> rm.InformationPlusNoise([0, 4], 0.5).moments(2)
    [3, 31/2]
    """

    def __init__(self, signal: Any, ratio: ExactLike, variance: ExactLike = 1) -> None:
        self.signal = as_population(signal, "signal")
        self.ratio, self.variance = as_positive(ratio, "ratio"), as_positive(variance, "variance")
        if sign(self.signal.mass_at_zero() - 1 + 1 / self.ratio) == -1:
            raise NotALawError(
                f"At ratio {self.ratio} the signal has rank at most n, so it needs mass "
                f"{1 - 1 / self.ratio} at 0, but it has {self.signal.mass_at_zero()}."
            )

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.signal, self.ratio, self.variance

    def _find_curve(self) -> Curve:
        # Dozier and Silverstein's equation.
        b = 1 + self.variance * self.ratio * S
        return changed_variables(
            self, self.signal, b**2 * z - self.variance * (1 - self.ratio) * b, S / b
        )

    def _numerical(self) -> Spectrum:
        return NewtonSpectrum(SignalSystem(*self.arguments), lambda: self.exact_atoms)

    def exact_moments(self, count: int) -> list[Expr]:
        # Formally the signal is a sample covariance, and the noise shifts its population.
        companion = weighted_sum([self.signal.exact_moments(count)], [self.ratio])
        population = weighted_sum([moments_to_cumulants(companion, kind="free")], [1 / self.ratio])
        return _covariance_moments(
            polynomial_moments(population, [self.variance, sympy.S.One], count), self.ratio
        )

    def mass_at_zero(self) -> Expr:
        return largest(0, 1 - 1 / self.ratio)
