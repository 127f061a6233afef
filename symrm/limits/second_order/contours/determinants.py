"""Exact shifts and covariances of rational traces and of log-determinants, without a closed form.

For a self-adjoint rational A, the log-determinant of its pencil at z is Tr log |A - z| plus a term
c that comes from the inverses. At z = 1/ε that is c - ε·Tr A + …, up to a constant. So Tr A and
Tr log A are sums of log-determinants at real points, whose second order is known in balls.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import combinations_with_replacement, product
from math import ceil, prod
from typing import NamedTuple

import sympy
from flint import acb, acb_mat, arb
from sympy import Expr, Symbol

from symrm.dyson.examples import dense_balls
from symrm.dyson.factors.factor import Generator
from symrm.dyson.hermitian.ball_stability import covariance, mean_shift
from symrm.dyson.hermitian.shifts import BallSolution
from symrm.dyson.pencils.pencil import Pencil
from symrm.exact.balls import to_acb, to_arb
from symrm.exact.budgets import Budget
from symrm.exact.state import working_bits
from symrm.laws import Discrete
from symrm.limits.planner import Planner
from symrm.limits.rewriting import holds
from symrm.limits.scaling import displayed, limit_expressions
from symrm.limits.second_order.contours.ellipses import contours_for
from symrm.limits.second_order.contours.kurtosis import loop_weights
from symrm.limits.second_order.fixed import require_regular
from symrm.limits.second_order.letters import (
    SecondOrder,
    Traces,
    corner_size,
    cumulant_text,
    dyson_problem,
    is_cut,
)
from symrm.limits.second_order.statistics import Statistic, as_determinants
from symrm.limits.traces.numbers import PRINTED_BITS, enclosed, settled
from symrm.limits.traces.quantities import Show, Trace
from symrm.limits.traces.values import LimitTrace
from symrm.matrices.ensembles import Haar, Invariant, leaves
from symrm.matrices.expression import Inverse, Matrix
from symrm.matrices.expression.functions import LOG
from symrm.numerics.newton.refinement import BALL_UNKNOWNS

_LARGEST_CORNER = 80  # unknowns of the stability operators of all terms; more take seconds in balls
_MOST_GENERATORS = 10  # each may add a block as large as all the others, if they share a frame
# Bits of 1/ε. Nearer points have to be more, but at far ones floats may fail to give a start, and
# without one more than a few unknowns take seconds.
_FAR, _NEAR = 100, 32
_FROM_FLOATS = Budget(sizes={BALL_UNKNOWNS: 12})


def has_digits(traces: Traces) -> bool:
    """Tell whether all terms are of these kinds, with rational self-energies and few unknowns."""
    laws = (x.law for x in leaves(traces).values() if isinstance(x, Invariant))
    if not all(isinstance(x, Discrete) for x in laws) or is_cut(traces, Haar | Invariant):
        return False
    terms = [as_determinants(matrix) for matrix in traces.matrices]
    if None in terms:
        return False
    forms = {x.form for own in terms for x in own or ()}
    if len(forms) > 1 and any(is_cut(x, Matrix) for x in forms):
        return False
    problems = list(map(dyson_problem, forms))
    if any(len(own.pencil.coefficients) > _MOST_GENERATORS for own in problems):
        return False
    return sum(map(corner_size, problems)) <= _LARGEST_CORNER


def as_exact_numbers(traces: Traces, planner: Planner) -> SecondOrder:
    """Hold each value as a `LimitTrace`."""

    def held(*indices: int) -> Expr:
        own = Traces(tuple(traces.matrices[k] for k in sorted(indices)), traces.kurtosis)
        cumulant = Cumulant(Trace(own, planner))
        if not cumulant.symbols and cumulant.value((), PRINTED_BITS).is_zero():
            return sympy.S.Zero
        return LimitTrace.of(cumulant)

    order = range(len(traces.matrices))
    return SecondOrder([held(i) for i in order], [[held(i, j) for j in order] for i in order])


@dataclass(frozen=True)
class Cumulant:
    """The shift of one unnormalised trace or the covariance of two, as a `Quantity`."""

    of: Trace  # of `Traces`

    @property
    def _traces(self) -> Traces:
        assert isinstance(self.of.matrix, Traces)
        return self.of.matrix

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return tuple(sympy.ordered(self._traces.symbols))

    def value(self, values: Sequence[Expr], bits: int) -> acb:
        return _value(self, tuple(values), max(bits, PRINTED_BITS))

    def at(self, values: Sequence[Expr]) -> Traces:
        """Put values in, and refuse those at which a logarithm or an inverse does not exist."""
        given, planner = dict(zip(self.symbols, values, strict=True)), self.of.planner
        own = (Trace(matrix, planner) for matrix in self._traces.matrices)
        matrices = tuple(x.at([given[symbol] for symbol in x.symbols]) for x in own)
        for matrix in dict.fromkeys(matrices):
            if given:
                require_regular(limit_expressions(displayed(matrix), grows=True), planner)
            for statistic in _terms(matrix):
                if statistic.f == LOG:
                    contours_for(statistic, planner)
        return Traces(matrices, self._traces.kurtosis.xreplace(given))

    def text(self, show: Show) -> str:
        return cumulant_text(list(map(displayed, self._traces.matrices)), show)


class _Point(NamedTuple):
    """weight·(the log-determinant of a pencil at one point)."""

    weight: acb
    pencil: Pencil
    solution: BallSolution


@lru_cache(maxsize=64)
def _value(cumulant: Cumulant, values: tuple[Expr, ...], bits: int) -> acb:
    return settled(partial(enclosed, partial(_approximation, cumulant.at(values))), bits)


def _approximation(traces: Traces, bits: int) -> acb:
    with working_bits(2 * bits):  # the weights of two traces together are as large as 2^bits
        total, kurtosis = acb(0), to_arb(traces.kurtosis)
        own = [_points(matrix, bits) for matrix in traces.matrices]
        is_variance = len(own) > len(set(traces.matrices))  # then each pair counts twice
        for points in combinations_with_replacement(own[0], 2) if is_variance else product(*own):
            solutions = [x.solution for x in points]
            value = covariance(*solutions) if len(points) > 1 else mean_shift(*solutions)
            if traces.kurtosis != 0:
                value += kurtosis * _fourth(points).real
            twice = is_variance and points[0] is not points[1]
            total += (1 + twice) * prod(x.weight for x in points) * value
        return total.mid()


def _terms(matrix: Matrix) -> dict[Statistic, Expr]:
    terms = as_determinants(matrix)
    assert terms is not None
    return terms


@lru_cache(maxsize=16)
def _points(matrix: Matrix, bits: int) -> list[_Point]:
    """Return points whose sum is the random part of a trace, with an error of about 2^-bits."""
    found = []
    for statistic, coefficient in _terms(matrix).items():
        if (problem := dyson_problem(statistic.form)).pencil.coefficients:
            solve = partial(_solved, statistic, bits)
            for weight, solution in _FROM_FLOATS.attempt(partial(solve, _FAR)) or solve(_NEAR):
                found.append(_Point(to_acb(coefficient) * weight, problem.pencil, solution))
    return found


def _solved(statistic: Statistic, bits: int, reach: int) -> list[tuple[arb, BallSolution]]:
    solve = dyson_problem(statistic.form).solve_in_balls
    return [(weight, solve(acb(z))) for weight, z in _rule(statistic, bits, reach)]


def _rule(statistic: Statistic, bits: int, reach: int) -> Iterator[tuple[arb, arb]]:
    """Yield weights and points. The value and the slope at ε = 0 are Lagrange's, from ±ε, ±2ε, …"""
    if is_logarithm := statistic.f == LOG:
        yield arb(1), arb(0)
        if not holds(statistic.matrix, Inverse):
            return
    count = ceil(bits / 2 / reach)
    step = (arb(2) ** (-bits / 2 / count)).mid()
    for k, side in product(range(1, count + 1), (1, -1)):
        share = prod(arb(j * j) / (j * j - k * k) for j in range(1, count + 1) if j != k) / arb(2)
        z = (1 / (side * k * step)).mid()
        yield -share * (1 if is_logarithm else z), z


def _fourth(points: Sequence[_Point]) -> acb:
    """Return what a unit of kurtosis adds, as in `kurtosis.py`, with one loop for each matrix."""
    total = acb(0)
    for x in points[0].pencil.coefficients:
        if x.is_linear and not x.starred and all(x in own.pencil.coefficients for own in points):
            loops, (of_covariance, of_shift) = [_loop(own, x) for own in points], loop_weights(x)
            if len(loops) > 1:
                total += to_arb(of_covariance) * loops[0].trace() * loops[1].trace()
            else:
                total += to_arb(of_shift) * (loops[0] * loops[0]).trace()
    return total


def _loop(point: _Point, x: Generator) -> acb_mat:
    rows, g = range(point.pencil.size), point.solution.resolvent
    a, b = (dense_balls(point.pencil.coefficients[y], rows, rows, to_acb) for y in (x, x.adjoint))
    return a * g * b * g
