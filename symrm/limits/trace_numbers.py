"""The value of a trace to any precision, whether or not it has scalar equations."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

import sympy
from flint import acb, arb

from symrm.errors import AccuracyError, NoEquationError, SizeLimitError
from symrm.exact.balls import to_acb
from symrm.exact.state import working_bits
from symrm.limits.channels import has_short_curve
from symrm.limits.cores import Cores
from symrm.limits.letters import small_pencil
from symrm.limits.moments import exact_moments
from symrm.limits.pencil import Entries, Pencil
from symrm.limits.positivity import has_ridge
from symrm.limits.rewriting import holds, rewritten, split_constant
from symrm.limits.trace_layers import EASING, layered_trace
from symrm.limits.trace_system import UnboundedInverseError, solved_system, unfolded
from symrm.limits.witness import at_sample, data_length, solve_inverse
from symrm.matrices.expression import Inverse, Matrix, walk


@lru_cache(maxsize=64)
def evaluate(matrix: Matrix, bits: int) -> acb:
    """Return the trace of a rational limit expression without symbols."""
    with suppress(SizeLimitError, NoEquationError):
        system, sample = solved_system(matrix)
        # Half of a witness's digits are enough for any cancellation among the terms.
        if 2 * bits <= system.bits:
            return system.number(system.witness)
        return system.number(system.witness_at(sample, system.bits // 2 + bits + 32))
    pencil, target = unfolded(matrix)
    try:
        if any(x.law is not None and not has_short_curve(x.law) for x in pencil.coefficients):
            for own in dict.fromkeys([_eased(matrix), matrix]):
                with suppress(NoEquationError, ZeroDivisionError):
                    layers, weights = unfolded(own)
                    return settled(partial(layered_trace, Cores(layers), weights), bits)
        return _at_once(pencil, target, bits)
    except AccuracyError as error:
        raise UnboundedInverseError(str(error)) from error


def _eased(matrix: Matrix) -> Matrix:
    """Add to each tiny ridge a multiple of a symbol, which makes it a large one at the value 1."""

    def rule(node: Matrix) -> Matrix:
        if isinstance(node, Inverse) and has_ridge(node.matrix):
            ridge, rest = split_constant(node.matrix)
            size = abs(exact_moments(small_pencil(rest), 1)[0])
            if ridge < size / 500:
                return (
                    node.matrix + EASING * sympy.S(2) ** int(sympy.log(size.evalf(), 2) - 3)
                ).inv()
        return node

    # An inverse around an eased one could meet a singularity on the way.
    is_nested = any(isinstance(x, Inverse) and holds(x.matrix, Inverse) for x in walk(matrix))
    return matrix if is_nested else rewritten(matrix, rule)


def settled(compute: Callable[[int], acb], bits: int) -> acb:
    """Raise the precision until two values agree; what keeps shrinking below all floats is 0."""
    previous = compute(bits + 16)
    for guard in 48, 160, 480, 1200:
        value = compute(bits + guard)
        with working_bits(bits + guard):
            if abs(value - previous).mid() <= abs(value).mid() * arb(2) ** -bits:
                return value
        previous = value
    if abs(value) < arb(2) ** -1100:
        return acb(0)
    raise AccuracyError(f"A value near {complex(value)} could not be found to {bits} bits.")


def _at_once(pencil: Pencil, target: Entries, bits: int) -> acb:
    """Solve the Dyson equation of the whole pencil."""

    def solve(precision: int) -> tuple[acb, arb]:
        with working_bits(precision):
            g = solve_inverse(at_sample(pencil, {}))[0]
            value = sum((g[at] * to_acb(weight) for at, weight in target.items()), acb(0))
            return value.mid(), max(abs(x).mid() for x in g.entries())

    value, largest = solve(bits + 48)
    if abs(value) > largest / 2**32:
        return value
    # No product of the data along the rows is smaller than this, within the range of floats.
    depth = min(128 + 2 * pencil.size * data_length(pencil), 1100)
    if value != 0:
        value, largest = solve(bits + depth + 16)
    return acb(0) if abs(value) < largest / 2**depth else value
