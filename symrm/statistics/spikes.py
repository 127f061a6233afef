"""One eigenvalue of a population covariance that stands apart, and what a sample shows of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any

import sympy
from flint import arb
from sympy import Expr, Piecewise, Symbol, oo, sqrt
from sympy.logic.boolalg import Boolean

from symrm.errors import InputError, SymrmError, UnsupportedError
from symrm.exact.formulas.cases import Cases, as_declared, not_negative, within
from symrm.exact.formulas.formula import guarded, meaning_of
from symrm.exact.formulas.opaque import Call, Deferred
from symrm.exact.numbers import ExactLike, as_positive, as_substitution, require_numeric, sign
from symrm.exact.printing.completion import HasInnerMembers
from symrm.exact.state import cached_property, current_bits
from symrm.laws import SampleCovariance
from symrm.laws.discrete import as_population
from symrm.laws.law import Law
from symrm.laws.value import substituted
from symrm.limits.vectors.outliers.gaps import FLOAT_BITS, compare, first_in_floats, in_lowest_terms
from symrm.statistics.outlier_map import OutlierMap, SpikeWindow


class SpikeResult(HasInnerMembers):
    """How both kinds of spike print and take values for their symbols."""

    _inner = ("arguments",)
    _strength_name: str

    @property
    def arguments(self) -> tuple[Any, ...]:
        raise NotImplementedError

    @property
    def _allowed_values(self) -> Boolean:
        raise NotImplementedError

    @property
    def free_symbols(self) -> frozenset[Symbol]:
        """The symbols that have no value yet."""
        return frozenset().union(*(argument.free_symbols for argument in self.arguments))

    def _values(self, values: Any, value: ExactLike) -> tuple[Any, ...]:
        return substituted(self.arguments, as_substitution(values, self.free_symbols, value))

    def __repr__(self) -> str:
        parts = []
        for name in (self._strength_name, "position", "overlap", "threshold", "detached"):
            try:
                parts.append(f"{name}={getattr(self, name)}")
            except SymrmError:
                parts.append(f"{name}=?")  # the attribute itself says why
        return f"{type(self).__name__}({', '.join(parts)})"


def as_formula(method: Callable[[Any], Expr]) -> Callable[[Any], Expr]:
    """Guard what a method of a spike gives. A case without a closed form is left to the spike."""

    @wraps(method)
    def formula(spike: SpikeResult) -> Expr:
        value = method(spike)
        if not value.free_symbols:
            return value
        meaning, symbols = meaning_of(value), tuple(sympy.ordered(spike.free_symbols))
        if isinstance(meaning, Piecewise) and meaning.args[-1].cond is not sympy.true:
            listed = sympy.Or(*(case.cond for case in meaning.args))
            rest = Call.of(_of_spike, spike, method.__name__, symbols, at=symbols)
            meaning = Cases(meaning, listed, rest)
        allowed = spike._allowed_values & as_declared(symbols)
        return guarded(value, within(meaning, allowed, "parameters that a spike can have"))

    return formula


def _of_spike(spike: Any, name: str, symbols: tuple[Symbol, ...], *values: Expr) -> Expr:
    return getattr(spike.subs(dict(zip(symbols, values, strict=True))), name)


def as_truth(condition: Any) -> Any:
    """Return a bool, or the SymPy condition while symbols decide."""
    return bool(condition) if condition in (sympy.true, sympy.false) else condition


@dataclass(frozen=True, repr=False)
class Spike(SpikeResult):
    """What becomes of one `eigenvalue` of the population in the limit. See `spike`."""

    eigenvalue: Expr
    ratio: Expr
    population: Law

    _strength_name = "eigenvalue"

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.eigenvalue, self.ratio, self.population

    @property
    def _allowed_values(self) -> Boolean:
        law = self.population
        return (
            not_negative(self.eigenvalue, self.ratio) & law.allowed_values & law.stays_nonnegative
        )

    def subs(self, values: Mapping[Symbol, ExactLike] | Symbol, value: ExactLike = None) -> "Spike":
        """Return the spike with values put in for some of its symbols.

        Parameters
        ----------
        values : dict or Symbol
            Values by symbol, or one symbol.
        value : number or SymPy expression, optional
            The value of that one symbol.

        Returns
        -------
        Spike
            A new result.
        """
        return spike(*self._values(values, value))

    @cached_property
    def _map(self) -> OutlierMap:
        return OutlierMap(self.population, self.ratio)

    @cached_property
    def _noise(self) -> Expr | None:
        """The one eigenvalue of a white population."""
        atoms = self.population.atoms()
        return next(iter(atoms)) if list(atoms.values()) == [1] else None

    @cached_property
    def _window(self) -> SpikeWindow | None:
        """The window in the eigenvalue's own gap."""
        a = self.eigenvalue
        own = (g for g in self._map.gaps if compare(g.left, a) <= 0 < compare(g.right, a))
        return None if (gap := next(own, None)) is None else self._map.window(gap)

    @cached_property
    def _cases(self) -> list[tuple[Any, Expr | None]]:
        """With symbols: conditions in order, each with its edge, or with None for an outlier."""
        a, root, t = self.eigenvalue, sqrt(self.ratio), self._noise
        if t is not None:
            excess = sympy.expand(a - t)
            return [
                (excess > t * root, None),
                (excess >= 0, t * (1 + root) ** 2),
                (-excess > t * root, None),
                (self.ratio < 1, t * (1 - root) ** 2),
                (sympy.true, sympy.S.Zero),
            ]
        if self.ratio.free_symbols or self.population.free_symbols:
            off = (sympy.Or(a < left, a > right) for left, right in self.population.support())
            return [(sympy.And(*off, self._map.formulas(a)[1] > 0), None)]
        cases: list[tuple[Any, Expr | None]] = []
        for gap, low, high in self._map.windows():
            cases.append((sympy.And(low < a, a < high) if high != oo else low < a, None))
            if low != 0:
                cases.append(((gap.left <= a) & (a <= low), self._map.position(gap, low)))
            if high != oo:
                cases.append(((high <= a) & (a < gap.right), self._map.position(gap, high)))
        return cases

    @property
    def _by_formula(self) -> bool:
        return bool(self.free_symbols) or self._noise is not None

    @cached_property
    def detached(self) -> Any:
        """Whether there is an outlier: a bool, or a condition on the symbols."""
        if self._by_formula:
            return as_truth(sympy.Or(*(when for when, edge in self._cases if edge is None)))
        window, a = self._window, self.eigenvalue
        return window is not None and compare(window.low, a) < 0 < compare(window.high, a)

    @cached_property
    @as_formula
    def position(self) -> Expr:
        """The limit of the sample's eigenvalue: the outlier, or else its place in the bulk.

        With symbols it is a `Piecewise`, which leaves out the cases that have no closed form.
        """
        a = self.eigenvalue
        if self._by_formula:
            psi = in_lowest_terms(self._map.formulas(a)[0]) if self.detached is not False else a
            return Piecewise(*((psi if edge is None else edge, when) for when, edge in self._cases))
        if (window := self._window) is not None:
            gap, low, high = window
            a = low if compare(a, low) <= 0 else high if compare(a, high) >= 0 else a
            return self._map.position(gap, a)
        # It keeps its rank among the eigenvalues.
        bulk = SampleCovariance(self.population, self.ratio)
        if (level := self.population.cdf(float(a))) <= float(bulk.atoms().get(0, 0)):
            return sympy.S.Zero
        if level == 1 and not self._map.gaps[-1].right == oo:
            raise UnsupportedError(f"The eigenvalue {a} lies too deep in the population's tail.")
        return first_in_floats(bulk, _same_rank, bulk, self.population, a)

    @cached_property
    @as_formula
    def overlap(self) -> Expr:
        """The squared inner product of the sample's and the population's unit eigenvectors."""
        if self.detached is False:
            return sympy.S.Zero
        if not self._by_formula:
            assert self._window is not None
            return self._map.overlap(self._window.gap, self.eigenvalue)
        psi, slope = self._map.formulas(self.eigenvalue)
        return Piecewise((in_lowest_terms(self.eigenvalue * slope / psi), self.detached), (0, True))

    @cached_property
    def windows(self) -> list[tuple[Expr, Expr]]:
        """All open intervals of population eigenvalues that give outliers."""
        if (t := self._noise) is not None:
            lower = sympy.Max(0, t * (1 - sqrt(self.ratio)))
            return [(sympy.S.Zero, lower)] * (lower != 0) + [(t * (1 + sqrt(self.ratio)), oo)]
        require_numeric(self.ratio.free_symbols | self.population.free_symbols, "A threshold")
        return [(window.low, window.high) for window in self._map.windows()]

    @cached_property
    @as_formula
    def threshold(self) -> Expr:
        """Where an outlier appears: the nearer end of this gap's window, or else the next above."""
        a = self.eigenvalue
        if (t := self._noise) is not None:
            below = sign(sympy.expand(a - t)) == -1 and sign(self.ratio - 1) not in (0, 1)
            return t * (1 + sqrt(self.ratio) * (-1 if below else 1))
        if self.ratio.free_symbols or self.population.free_symbols:
            return _Threshold.of(self, self.free_symbols)
        if not self.free_symbols and self._window is not None:
            ends = [end for end in self._window[1:] if end not in (0, oo)]
            return min(ends, key=lambda end: abs(float(end) - float(a)))
        above = [low for low, high in self.windows if (high == oo if a.free_symbols else low > a)]
        return above[0] if above else oo


class _Threshold(Deferred):
    """A zero of ψ' without a closed form. It prints as a function of the spike's symbols."""

    is_extended_positive = True

    @staticmethod
    def _at(subject: Spike, values: dict[Symbol, Expr]) -> Expr:
        return subject.subs(values).threshold

    def _sympystr(self, printer: Any) -> str:
        return printer._print(sympy.Function("threshold")(*self.args[1:]))

    _latex = _sympystr


def _same_rank(bulk: Law, population: Law, a: Expr) -> arb:
    if current_bits() <= FLOAT_BITS:
        return arb(bulk.ppf(population.cdf(float(a))))
    digits = current_bits() // 3
    return arb(bulk.ppf(population.cdf(a, dps=digits + 5), dps=digits))


def as_noise(population: Any) -> Law:
    """Check a ``population=`` argument, which is white by default."""
    law = as_population(1 if population is None else population)
    if law.atoms() == {0: 1}:
        raise InputError("The population must have some positive eigenvalues, but all are 0.")
    return law


def spike(eigenvalue: ExactLike, ratio: ExactLike, population: Any = None) -> Spike:
    """Return what a sample covariance matrix shows of one eigenvalue of the population.

    `derive` shows the argument.

    Parameters
    ----------
    eigenvalue : number or SymPy expression
        The population's own eigenvalue: 1 + μ for a signal of strength μ in white noise. It may
        lie above, below or between the others.
    ratio : number or SymPy expression
        Dimension over samples.
    population : law or array of eigenvalues, optional
        The other eigenvalues. By default they are all 1.

    Returns
    -------
    Spike
        With the exact ``position``, ``overlap``, ``threshold`` and ``detached``, and ``windows``,
        the intervals of all eigenvalues that detach.

    References
    ----------
    R. Speicher, *High-Dimensional Analysis: Random Matrices and Machine Learning*, 2023, section 5.

    F. Benaych-Georges and R. R. Nadakuditi, *The eigenvalues and eigenvectors of finite, low rank
    perturbations of large random matrices*, arXiv:0910.2120.

    Examples
    --------
    >>> rm.spike(3, 0.25)
    Spike(eigenvalue=3, position=27/8, overlap=5/6, threshold=3/2, detached=True)
    >>> rm.spike(7, 1, [1, 2]).position
    539/60
    >>> rm.spike(3, 1, [1, 2]).detached
    False
    """
    exact = as_positive(eigenvalue, "eigenvalue"), as_positive(ratio, "ratio")
    return Spike(*exact, as_noise(population))


def spike_from_outlier(position: ExactLike, ratio: ExactLike, population: Any = None) -> Spike:
    """Return the spike whose outlier is at a given position.

    Parameters
    ----------
    position : number or SymPy expression
        An eigenvalue of the sample covariance matrix outside the bulk. A symbol stands for an
        outlier above the bulk of a white population.
    ratio : number or SymPy expression
        Dimension over samples.
    population : law or array of eigenvalues, optional
        The other eigenvalues. By default they are all 1.

    Returns
    -------
    Spike
        Its ``eigenvalue`` is the population's.

    Examples
    --------
    >>> rm.spike_from_outlier(3.375, 0.25).eigenvalue
    3
    """
    model = spike(as_positive(position, "position"), ratio, population)
    place, ratio, psi = model.eigenvalue, model.ratio, model._map
    if model.free_symbols and (t := model._noise) is not None:
        middle = place + t * (1 - ratio)
        eigenvalue = (middle + sqrt(middle**2 - 4 * t * place)) / 2
        outside = place > t * (1 + sqrt(ratio)) ** 2
        found = Spike(guarded(Piecewise((eigenvalue, outside))), ratio, model.population)
        found.__dict__["position"] = guarded(Piecewise((place, outside)))
        return found
    require_numeric(model.free_symbols, "The spike behind an outlier in a non-white population")
    for window in reversed(list(psi.windows())):
        low, high = (e if e in (0, oo) else psi.position(window.gap, e) for e in window[1:])
        if compare(low, place) < 0 < compare(high, place):
            found = Spike(psi.preimage(window, place), ratio, model.population)
            found.__dict__["position"] = place  # as given, rather than as ψ of a root
            return found
    raise InputError(
        f"An outlier lies outside the bulk, but {position} does not, so it tells nothing of a "
        f"spike. See rm.SampleCovariance(population, ratio).support() for the bulk."
    )
