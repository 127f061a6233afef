"""The value of a trace to any precision: each inverse is solved alone, and the rest is linear."""

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import product
from math import comb

import sympy
from flint import acb, acb_mat, acb_poly, arb
from sympy import Expr

from symrm.dyson.channels import Group, has_short_curve
from symrm.dyson.equations.triangular import Relation
from symrm.dyson.examples import Values, balls_at, law_at, longest_number
from symrm.dyson.inverses.cores import Cores, Place, split_places
from symrm.dyson.inverses.solver import LawResponse, error_bound, law_response
from symrm.dyson.pencils.pencil import Letter
from symrm.errors import AccuracyError, NoEquationError, NoMomentsError
from symrm.exact import sparse
from symrm.exact.balls import to_rational
from symrm.exact.budgets import WITHIN_LIMITS
from symrm.exact.state import working_bits
from symrm.limits.traces.pencils import TracePencil, solved_pencil, trace_pencil
from symrm.matrices.expression import Matrix


def evaluate(matrix: Matrix, example: Values, bits: int, *, thorough: bool = True) -> acb:
    """Return the trace of a rational limit expression at some values of all its symbols."""
    length = max(trace_pencil(matrix).length, longest_number(example.values()))
    return settled(partial(_enclosure, matrix, example, thorough), bits, length)


def as_float(ball: acb, prec: int) -> Expr:
    """Return a SymPy number of this precision, without a part that is only noise."""
    with working_bits(prec + 16):
        floor = abs(ball) / 2 ** (prec + 6)
        real, imaginary = (
            sympy.Float(to_rational(x), precision=prec) if abs(x) > floor else sympy.S.Zero
            for x in (ball.real, ball.imag)
        )
    return real + sympy.I * imaginary if imaginary else sympy.Float(real, precision=prec)


def settled(enclose: Callable[[int], acb], bits: int, length: int = 0) -> acb:
    """Raise the precision until a ball is sharp; `length` is that of the numbers in the data.

    A ball that holds 0 while it shrinks far past what the data can account for is 0.
    """
    last = acb("nan")
    for guard in 48 + 2 * length, 160 + 4 * length, 1200 + 8 * length:
        previous, last = last, enclose(bits + guard)
        if last.rel_accuracy_bits() >= bits or last.is_zero():
            return last
        if abs(last.mid()) > 2**20 * previous.abs_upper():
            break
    if last.contains(0) and last.rad() < previous.rad() * arb(2) ** -500:
        return acb(0)
    raise AccuracyError(
        f"A trace could not be found to {bits} bits. It may be infinite for these values."
    )


def enclosed(approximate: Callable[[int], acb], bits: int) -> acb:
    """Widen a value whose error falls with the precision by its distance from a rougher one."""
    rough, value = approximate(bits - 24), approximate(bits)
    with working_bits(2 * bits):
        error = arb(0, abs(value - rough).upper())
        return value + acb(error, 0 if value.imag.is_zero() else error)


def seen_everywhere(unfolded: TracePencil, example: Values, bits: int) -> dict[Place, acb]:
    """Return w, also between the inverses."""
    solution, seen = unfolded.cores.solve(example, bits), sparse.Rows()
    if not _from_solution(unfolded, example, solution, bits, seen).is_finite():
        raise NoEquationError("The scalar equations are singular at their solution.")
    found = {("w", i, j): x.mid() for i, row in sorted(seen.items()) for j, x in row.items()}
    return {place: x for place, x in solution.items() if place[0] == "w"} | found


def _enclosure(matrix: Matrix, example: Values, thorough: bool, bits: int) -> acb:
    unfolded, solution = solved_pencil(matrix, example, bits, thorough=thorough)
    return _from_solution(unfolded, example, solution, bits, {})


def _from_solution(
    unfolded: TracePencil,
    example: Values,
    solution: Mapping[Place, acb],
    bits: int,
    seen: sparse.Rows,
) -> acb:
    """Return the trace, or NaN, and leave all of w in `seen`."""
    groups, solve = unfolded.cores.groups, partial(_substituted, unfolded, example, solution, seen)
    inside = {g.letter: g.letter.law for g in groups if g.head == g.tail and g.letter.law}
    with suppress(ZeroDivisionError, NoEquationError):
        if all(map(has_short_curve, inside.values())):
            value = WITHIN_LIMITS.attempt(partial(solve, (), bits))
            if value is not None and value.is_finite():
                return value
    # The equation of a law may also be singular at this very solution.
    with suppress(ZeroDivisionError):
        return enclosed(partial(solve, inside), bits)
    return acb("nan")


def _substituted(
    unfolded: TracePencil,
    example: Values,
    solution: Mapping[Place, acb],
    seen: sparse.Rows,
    local: Container[Letter],
    bits: int,
) -> acb:
    """Solve the linear equations between the inverses. `local` letters do without an equation."""
    cores = unfolded.cores
    with working_bits(bits + 32):
        lift, radius = balls_at(example), arb(0, error_bound(solution, bits))
        relations = {
            x: _local_relation(cores, x, example, solution, bits)
            if x in local
            else {powers: lift(c) for powers, c in cores.relation(x).items()}
            for x in cores.pencil.stacked
            if x.law is not None
        }
        balls = {
            place: x + acb(radius, 0 if x.imag.is_zero() else radius)
            for place, x in solution.items()
            if not x.is_zero()
        }
        means = {
            x: _mean(x, example) if x in local else lift(mean) for x, mean in cores.means.items()
        }
        w, sigma = split_places(balls)
        g = cores.substitution(lift, relations).solve(w, sigma, means)
        seen |= w
        return sum(
            (g.get(i, {}).get(j, 0) * lift(x) for (i, j), x in unfolded.target.items()), acb(0)
        )


def _local_relation(
    cores: Cores, letter: Letter, example: Values, solution: Mapping[Place, acb], bits: int
) -> Relation:
    """Return a relation w = P(w + βσ) that holds on triangular matrices with this diagonal.

    It passes through one point of the law's curve beside each eigenvalue. Where w alone would not
    tell two such points apart, a generic combination does.
    """
    assert letter.law is not None
    response = law_response(law_at(letter.law, example))
    unit = arb(response.part.scale or 1.0)
    groups = [group for group in cores.groups if group.letter == letter]
    # Each divided difference costs as many bits as the result has.
    with working_bits((2 + sum(len(group.channels) for group in groups)) * (bits + 16)):
        slope, step = (0.6829 / unit**2).mid(), (arb(2) ** -bits / unit).mid()
        polynomial, basis = acb_poly([]), acb_poly([1])
        for sigma, w in _nodes(response, groups, solution, step):
            node = (w + slope * sigma).mid()
            polynomial += basis * ((w - polynomial(node)).mid() / basis(node).mid()).mid()
            basis *= acb_poly([-node, 1])
        relation = {(0, 1): acb(-1)}
        for degree, c in enumerate(polynomial.coeffs()):
            for i in range(degree + 1):
                term = c.mid() * comb(degree, i) * slope**i
                relation[i, degree - i] = relation.get((i, degree - i), 0) + term
        return relation


def _mean(letter: Letter, example: Values) -> acb:
    """Return the mean that goes with a `_local_relation`, which rounded moments would not."""
    assert letter.law is not None
    return law_response(law_at(letter.law, example)).energy(acb_mat(1, 1))[0, 0]


def _nodes(
    response: LawResponse, groups: list[Group], solution: Mapping[Place, acb], step: arb
) -> Iterator[tuple[acb, acb]]:
    """Yield σ and w beside each eigenvalue of H. Outside the inverses those are 0."""
    anchors = [acb(0)] * sum(len(group.channels) for group in groups if group.head != group.tail)
    if anchors and response.has_digits:  # the transform is slow that far out
        with suppress(NoMomentsError):
            series, near = response.series(len(anchors)), range(-len(anchors), 0)
            yield from ((series(w).mid(), w) for w in (acb(step * count) for count in near))
            anchors = []
    for channels in (group.channels for group in groups if group.head == group.tail):
        size, places = len(channels), list(product(channels, repeat=2))
        sigma, w = (acb_mat(size, size, [solution[name, i, j] for i, j in places]) for name in "σw")
        anchors += response.cavity(sigma, w).mid().eig(algorithm="approx")
    for count, anchor in enumerate(anchors, 1):
        cavity = (anchor + (count + 0.25) * step).mid()
        energy = response.energy(acb_mat([[cavity]]))[0, 0].mid()
        yield energy, (cavity / ((response.centre - energy) * cavity - 1)).mid()
