"""The trace of an expression with functions, as numbers.

A function of one matrix is integrated against its law. In a longer product each function is a sum
of resolvents, f(A) ≈ Σ w·(A − z)⁻¹, and the trace is linear in each. So it is the contraction of
the weights with a *kernel*: the trace of the product of resolvents, at each combination of poles.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import sympy
from flint import acb, arb
from sympy import Expr, Symbol

from symrm.dyson.inverses.grids import Grid, NoGridError, exact_point
from symrm.errors import (
    AccuracyError,
    NoMomentsError,
    NotALawError,
    SizeLimitError,
    UnsupportedError,
)
from symrm.exact.balls import to_acb
from symrm.exact.formulas.enclosures import value_at
from symrm.exact.size_limits import Limit
from symrm.exact.state import cached_property, working_bits
from symrm.laws import Law
from symrm.laws.operations.pushforward import law_undefined
from symrm.laws.value import VARIABLE
from symrm.limits.existence import require_defined
from symrm.limits.functions.forms import Word, functions_in, gathered, is_function, is_nested, words
from symrm.limits.functions.logarithms import mean_of_logarithms
from symrm.limits.functions.spectra import fractions_of, has_no_features, is_bounded
from symrm.limits.functions.tied.approximant_law import as_moments
from symrm.limits.functions.tied.floats import trace_in_floats
from symrm.limits.functions.tied.traces import tied_trace
from symrm.limits.planner import FORM_FOR_NUMBERS, LIMIT_TRACE, TRACE, Planner
from symrm.limits.rewriting import holds, replaced, ties
from symrm.limits.roots.letters import with_root_letters
from symrm.limits.scaling import displayed, limit_expressions
from symrm.limits.traces.numbers import as_float, evaluate
from symrm.limits.traces.pencils import TracePencil, short_pencil, solved_pencil
from symrm.limits.traces.quantities import Show, Trace
from symrm.limits.traces.values import LimitTrace, limit_trace
from symrm.matrices.ensembles import Letter
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    MatrixFunction,
    add,
    is_root,
    multiply,
    split_coefficient,
    walk,
)
from symrm.matrices.expression.functions import EXP, ScalarFunction
from symrm.numerics.functions.reading import is_black_box
from symrm.numerics.poles import FLOAT_BITS, Fractions
from symrm.progress import progress

KERNEL = Limit("resolvent_traces", 3_000_000, "number of traces of resolvents for one product")

_ROOT = ScalarFunction(sympy.sqrt(abs(VARIABLE)))  # √t, in a form that no rule takes for a root
_ONE_BY_ONE = 150  # entries of a kernel in arrays cost as much as one that is solved alone
_MOST_ON_A_GRID = 4  # functions in one product; the kernel of more has too many entries
_JITTER = 1e-15  # by which the solutions are disturbed, to see what rounding does to the trace
_KEPT_BITS = 36  # a value in floats that keeps fewer, since its terms cancel, is found in balls
_SPARE_BITS = 10  # for the error of the partial fractions, and for mild cancellation
_VANISHING_BITS = 100  # a trace that is smaller by so much than its terms is given up
_UNDERFLOW = 1e-300  # as a float, a smaller trace is 0
_FLOAT_DIGITS = 15
_ON_THE_WAY_TO_A_FLOAT = 68  # bits that SymPy asks of a term or a factor of a float
_MOST_WITHOUT_DIGITS = 90  # bits that a value with no more than a float's digits is given for


class FunctionTrace(LimitTrace):
    """A `LimitTrace` with functions. As a float it has 12 digits; ``N(…, 16)`` and up are exact."""

    shown_digits = 12

    def quick_float(self) -> acb:
        ball = self.subject.value(self.values, FLOAT_BITS)
        return acb(*(0 if x.contains(0) else x.mid() for x in (ball.real, ball.imag)))

    def evalf(self, n: int | None = _FLOAT_DIGITS, *arguments: Any, **options: Any) -> Expr:
        if n is None or n <= _FLOAT_DIGITS or self.free_symbols:
            return super().evalf(n, *arguments, **options)
        return sympy.N(super().evalf(max(n, 20), *arguments, **options), n)

    n = evalf

    def doit(self, **hints: Any) -> Expr:
        """Return the exact value, however long that takes, if the functions are whole powers."""
        if not self.subject.powers or functions_in((trace := self.subject.of).matrix):
            return self
        matrix = trace.planner.form(FORM_FOR_NUMBERS, trace.at(self.args[1:])).matrix
        return self if holds(matrix, MatrixFunction) else limit_trace(Trace(matrix, trace.planner))

    def _eval_derivative(self, x: Symbol) -> Expr:
        """Differentiate the functions' formulas, if the symbols stand in those alone."""
        given, total = dict(zip(self.subject.symbols, self.args[1:], strict=True)), sympy.S.Zero
        for symbol, value in given.items():
            if rate := value.diff(x):
                if (slope := self.subject.slope(symbol)) is None:
                    return super()._eval_derivative(x)
                total += rate * slope.subs(given, simultaneous=True)
        return total

    def _eval_evalf(self, prec: int) -> Expr | None:
        if prec > _ON_THE_WAY_TO_A_FLOAT or self.free_symbols:
            return super()._eval_evalf(prec)
        return as_float(self.subject.value(self.values, FLOAT_BITS), prec)


def function_trace(matrix: Matrix, powers: frozenset[Matrix], planner: Planner) -> Expr:
    """Return the trace of a limit expression, in which these `powers` count as functions."""
    quantity = WithFunctions(Trace(matrix, planner), powers)
    if not matrix.free_symbols and quantity.value((), FLOAT_BITS).is_zero():
        return sympy.S.Zero
    return FunctionTrace.of(quantity)


class _Value(NamedTuple):
    """A ball whose radius is the estimated error, and whether more bits can be had."""

    ball: acb
    has_digits: bool


@dataclass(frozen=True)
class WithFunctions:
    """What a `FunctionTrace` stands for."""

    of: Trace
    powers: frozenset[Matrix]
    #: What it is a derivative of. That must exist too, and 1/t does where log t does not.
    original: Trace | None = None

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return self.of.symbols

    def text(self, show: Show) -> str:
        return self.of.text(show)

    @cached_property
    def _words(self) -> list[Word] | None:
        """The products, if they have few functions, and symbols in those alone."""
        if is_nested(whole := gathered(self.of.matrix, self.powers)):
            return None
        found = words(whole)
        if any(len(word.functions) > _MOST_ON_A_GRID for word in found):
            return None
        parts = (x.matrix if is_function(x) else x for word in found for x in word.factors)
        return None if any(part.free_symbols for part in parts) else found

    def slope(self, symbol: Symbol) -> Expr | None:
        """Return the derivative by the product rule; None if a step or a kink might move."""
        nodes = [node for word in self._words or () for node in word.functions]
        if not nodes or any(x.f.may_jump or x.f.formula.has(sympy.Abs) for x in nodes):
            return None
        terms = []
        for coefficient, factors in self._words or ():
            terms.append(coefficient.diff(symbol) * multiply(*factors))
            for k, node in enumerate(factors):
                if is_function(node) and (rate := node.f.formula.diff(symbol)) != 0:
                    moved = MatrixFunction(ScalarFunction(rate), node.matrix)
                    terms.append(coefficient * multiply(*factors[:k], moved, *factors[k + 1 :]))
        if len({term.shape for term in terms}) > 1:
            return None
        slope = Trace(add(*terms), self.of.planner)
        if slope.symbols != self.symbols:
            return None
        return FunctionTrace.of(WithFunctions(slope, frozenset(), self.original or self.of))

    def __getstate__(self) -> dict[str, Any]:
        return {"of": self.of, "powers": self.powers, "original": self.original}

    def value(self, values: Sequence[Expr], bits: int) -> acb:
        return self._value(tuple(values), bits)

    @lru_cache(maxsize=256)  # noqa: B019 (equal quantities share their values)
    def _value(self, values: tuple[Expr, ...], bits: int) -> acb:
        """Raise the accuracy of the terms until their sum has the bits."""
        for trace in filter(None, (self.original, self.of)):
            # Gathering makes A of exp(log A), also at values where the logarithm does not exist.
            if values and any(node.f != EXP for node in functions_in(trace.matrix)):
                require_defined(limit_expressions(displayed(trace.at(values))), trace.planner)
        if self._words is None:
            return self._planned_anew(values, bits) if values else _in_one_pencil(self, bits)
        if not values and bits <= FLOAT_BITS and (moment := self._long_moment()) is not None:
            return acb(moment)
        given = dict(zip(self.symbols, values, strict=True))
        try:
            ball, has_digits = _of_words(self._words, given, FLOAT_BITS, self.of.planner)
        except (AccuracyError, NotALawError, NoMomentsError):
            if not values:
                raise
            # That names the cause, or has a plain power.
            return self._planned_anew(values, bits)
        if bits > _MOST_WITHOUT_DIGITS and not has_digits:
            raise UnsupportedError(
                f"More digits than a float's need functions that are given by formulas and are "
                f"analytic on the spectrum, but those in {self.text(str)} are not."
            )
        if bits <= FLOAT_BITS and ball.contains(0) and abs(ball) < _UNDERFLOW:
            return ball
        wanted, used = _KEPT_BITS if bits <= FLOAT_BITS else bits, FLOAT_BITS
        while has_digits and not ball.is_zero() and (kept := ball.rel_accuracy_bits()) < wanted:
            if ball.contains(0) and used >= _VANISHING_BITS:
                break
            lost = used - kept if not ball.contains(0) else _VANISHING_BITS - wanted
            used = 16 * math.ceil(max(wanted + lost + _SPARE_BITS, used + 1) / 16)
            ball = _of_words(self._words, given, used, self.of.planner).ball
        if ball.is_zero() or not ball.contains(0):
            return ball
        if values:
            return self._planned_anew(values, bits)
        raise AccuracyError(
            f"{self.text(str)} cancels or underflows to less than "
            f"{float(abs(ball).upper()):.0e} in size. Whether it is exactly 0 is not known."
        )

    def _long_moment(self) -> complex | None:
        """One pencil for a self-adjoint H is quicker than the largest grids for a power of H."""
        whole, planner = gathered(self.of.matrix, self.powers), self.of.planner
        is_long = any(len(word.functions) == _MOST_ON_A_GRID for word in self._words or ())
        if is_long and as_moments(split_coefficient(whole)[1])[1] >= _MOST_ON_A_GRID:
            with suppress(UnsupportedError, SizeLimitError):  # such as a step
                return trace_in_floats(with_root_letters(whole, planner), planner)
        return None

    def _planned_anew(self, values: Sequence[Expr], bits: int) -> acb:
        found = self.of.planner.answer(TRACE, displayed(self.of.at(values)))
        return _ball(found, bits)


def _ball(number: Expr, bits: int) -> acb:
    if isinstance(number, FunctionTrace):
        return acb(number.subject.value(number.values, bits))
    return acb(value_at(number.as_expr(), {}, bits))


def _in_one_pencil(quantity: WithFunctions, bits: int) -> acb:
    """Put a rational function in for each function."""
    planner = quantity.of.planner
    matrix = with_root_letters(gathered(quantity.of.matrix, quantity.powers), planner)
    if bits <= FLOAT_BITS and (value := trace_in_floats(matrix, planner)) is not None:
        return acb(value)
    try:
        return _ball(tied_trace(matrix, planner), bits)
    except NoMomentsError as error:
        raise NoMomentsError(
            f"The trace of {displayed(quantity.of.matrix)} needs a bounded spectrum, but 0 lies in "
            f"that of something that it inverts, or a matrix in it is unbounded. Add a ridge."
        ) from error


def _of_words(
    found: Sequence[Word], given: Mapping[Symbol, Expr], bits: int, planner: Planner
) -> _Value:
    total, has_digits = acb(0), True
    for word in found:
        ball, is_analytic = _of_word(word, given, bits, planner)
        if ball.contains(0) and word.is_odd(given):
            continue
        with working_bits(2 * bits):
            total += ball * to_acb(word.coefficient.xreplace(given))
        has_digits &= is_analytic
    return _Value(total, has_digits)


def _of_word(word: Word, given: Mapping[Symbol, Expr], bits: int, planner: Planner) -> _Value:
    if not (nodes := word.functions):
        return _Value(_ball(planner.answer(LIMIT_TRACE, multiply(*word.factors)), bits), True)
    laws = [planner.law(node.matrix) for node in nodes]
    if len(word.factors) == 1:
        direct = _integral(nodes[0], given, laws[0], bits)
    else:
        direct = _of_free_factors(word, given, bits, planner)
    if direct is not None:
        return direct
    shape = tuple(x.matrix if is_function(x) else (x,) for x in word.factors)
    if (resolvents := _resolvents(shape, planner)) is None:
        return _of_words(_with_roots_as_functions(word), given, bits, planner)
    found, has_digits = {}, all(law.spectrum.has_digits for law in laws)
    for node, law in dict(zip(nodes, laws, strict=True)).items():
        own, is_analytic = fractions_of(node, given, law, bits, len(nodes))
        if not own.size:
            return _unseen(node.f.formula.xreplace(given))
        found[node] = own
        has_digits &= is_analytic
    return _Value(_contracted(resolvents, [found[node] for node in nodes], bits), has_digits)


def _with_roots_as_functions(word: Word) -> list[Word]:
    """A root that neither pairs off nor is free from the rest is a function like any other."""

    def marked(factor: Matrix) -> Matrix:
        roots = (x for x in walk(factor) if is_root(x) and not isinstance(x.matrix, Letter))
        return replaced(factor, {x: MatrixFunction(_ROOT, x.matrix) for x in roots})

    written = multiply(*word.factors)
    whole = gathered(multiply(*(x if is_function(x) else marked(x) for x in word.factors)))
    if whole == gathered(written) or is_nested(whole):
        raise UnsupportedError(
            f"Beside a function, a square root inside an inverse or a function must pair off or be "
            f"free from the rest, but one in {displayed(written)} does not."
        )
    return words(whole)


def _of_free_factors(
    word: Word, given: Mapping[Symbol, Expr], bits: int, planner: Planner
) -> _Value | None:
    """Return tr f(A)·tr B for a word f(A)·B in which A is free from B."""
    node, *others = word.functions
    cut = word.factors.index(node)
    rest = multiply(*word.factors[cut + 1 :], *word.factors[:cut])
    if others or ties(node) & ties(rest) or node.shape[0] != word.factors[0].shape[0]:
        return None
    own, has_digits = _of_word(Word(sympy.S.One, (node,)), given, bits, planner)
    other = _ball(planner.answer(LIMIT_TRACE, rest), bits + _SPARE_BITS)
    with working_bits(2 * bits):
        return _Value(own * other, has_digits)


def _integral(
    node: MatrixFunction, given: Mapping[Symbol, Expr], law: Law, bits: int
) -> _Value | None:
    """None leaves it to resolvents: a formula may cancel in floats, as 1 − exp(−εt)."""
    formula = node.f.formula.xreplace(given)
    has_digits = law.spectrum.has_digits and not (is_black_box(formula) or law.rests_on_floats)
    mean = mean_of_logarithms(formula, law) if bits <= FLOAT_BITS else None
    if mean is not None and mean.rel_accuracy_bits() >= _KEPT_BITS:
        return _Value(acb(mean), has_digits)
    if (finding := law_undefined(formula, law)) is not None:
        raise NotALawError(ScalarFunction(formula).refusal(displayed(node.matrix), finding))
    f, can_retry = sympy.Lambda(VARIABLE, formula), is_bounded(law) and has_no_features(formula)
    try:
        if not (size := law.expect(sympy.Lambda(VARIABLE, sympy.Abs(formula, evaluate=False)))):
            return None if can_retry else _unseen(formula)
        value = law.expect(f) if bits <= FLOAT_BITS else law.expect(f, dps=bits * 3 // 10 + 2)
    except AccuracyError as error:
        if can_retry:
            return None
        raise NoMomentsError(
            f"The trace of {displayed(node)} was not found, and may be infinite. {error}"
        ) from error
    with working_bits(2 * bits):
        return _Value(acb(arb(value) + arb(0, arb(size) * arb(2) ** -bits)), has_digits)


def _unseen(formula: Expr) -> _Value:
    """Return the integral of a function whose values in floats are all 0: it may underflow."""
    can_underflow = formula.has(sympy.exp, sympy.erfc, sympy.cosh) or any(
        x.has(VARIABLE) for x in formula.atoms(sympy.Pow)
    )
    return _Value(acb(arb(0, math.ulp(0) * can_underflow)), True)


class _Resolvents(NamedTuple):
    """A product with a resolvent in the place of each function."""

    matrix: Matrix
    variables: tuple[Symbol, ...]
    is_real: bool  # whether conjugate poles give the conjugate trace

    @property
    def are_alone(self) -> bool:
        """Whether they are its only inverses."""
        return all(x.free_symbols for x in walk(self.matrix) if isinstance(x, Inverse))


@lru_cache(maxsize=32)
def _resolvents(shape: tuple[Matrix | tuple[Matrix], ...], planner: Planner) -> _Resolvents | None:
    """`shape` has the argument of each function, and each other factor in a tuple.

    None is for a product in which square roots are left.
    """
    variables, factors = list[Symbol](), list[Matrix]()
    for part in shape:
        if not isinstance(part, tuple):
            variables.append(sympy.Dummy(f"z{len(variables)}", real=True))
        factors.append(part[0] if isinstance(part, tuple) else (part - variables[-1]).inv())
    matrix = planner.form(FORM_FOR_NUMBERS, multiply(*factors)).matrix
    if len(variables) == 1:  # with such letters each pole is solved alone, too slowly for pairs
        matrix = with_root_letters(matrix, planner)
    if holds(matrix, MatrixFunction):
        return None
    scalars = short_pencil(matrix).problem.pencil.scalars
    return _Resolvents(matrix, tuple(variables), not any(x.has(sympy.I) for x in scalars))


def _contracted(resolvents: _Resolvents, found: Sequence[Fractions], bits: int) -> acb:
    """Return the trace, with the errors of the partial fractions and of rounding as its radius."""
    poles = [(*x.poles, *np.conj(x.poles).tolist()) for x in found]
    with working_bits(bits + 4 * _SPARE_BITS):
        weights = [np.append(x.weights, np.conj(x.weights)) for x in found]
        if resolvents.is_real:
            poles[0], weights[0] = found[0].poles, 2 * found[0].weights
        kernels, norm = _kernels(resolvents, tuple(poles), None if bits <= FLOAT_BITS else bits)
        totals = []
        for kernel in kernels:
            for own in reversed(weights):
                kernel = kernel @ own
            totals.append(acb(kernel).real if resolvents.is_real else acb(kernel))
        error = arb(0, abs(totals[0] - totals[-1]).upper())
        error += arb(0, arb(2) ** -bits * norm * math.prod(map(arb, (x.size for x in found))))
        return acb(totals[0]) + acb(error, 0 if resolvents.is_real else error)


@lru_cache(maxsize=32)
def _kernels(
    resolvents: _Resolvents, poles: tuple[tuple[complex, ...], ...], bits: int | None
) -> tuple[list[Any], float]:
    """Return the kernel, in floats also a disturbed copy, and about the norm of the other factors.

    A resolvent is at most 1/|Im z|, so the kernel times those heights bounds that norm from below.
    """
    matrix, count = resolvents.matrix, math.prod(map(len, poles))
    points = dict(zip(resolvents.variables, poles, strict=True))
    KERNEL.require(count * (1 if bits is None else 10), "Ask for fewer digits, or functions.")
    example = {z: exact_point(own[len(own) // 2]) for z, own in points.items()}

    def on_grid(unfolded: TracePencil) -> list[Any]:
        with suppress(NoGridError, ZeroDivisionError), np.errstate(all="ignore"):
            grid = Grid(unfolded.problem.cores, unfolded.target, bits and 2 * bits)
            with working_bits(2 * (bits or FLOAT_BITS) + 64):
                return [grid.values(points, x) for x in ((0, _JITTER) if bits is None else (0,))]
        return []

    kernels = None
    if resolvents.are_alone:  # any other inverse may need another pencil, or not exist
        with suppress(AccuracyError):
            kernels = on_grid(short_pencil(matrix))
    if kernels is None:
        kernels = on_grid(solved_pencil(matrix, example, bits or 0, unfold=short_pencil)[0])
    if not kernels or not all(np.isfinite(x.astype(complex)).all() for x in kernels):
        KERNEL.require(count * _ONE_BY_ONE, "Give the matrices finitely many eigenvalues.")
        places = progress(product(*(map(exact_point, own) for own in poles)), "Trace", count)
        examples = (dict(zip(points, place, strict=True)) for place in places)
        values = [evaluate(matrix, x, (bits or FLOAT_BITS) + 2 * _SPARE_BITS) for x in examples]
        kind = complex if bits is None else object
        kernels = [np.array(values, kind).reshape([len(own) for own in poles])]
    heights = math.prod(np.ix_(*(np.abs(np.imag(own)) for own in poles)))
    return kernels, float(np.abs(kernels[0].astype(complex) * heights).max())
