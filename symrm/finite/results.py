"""From a formula in traces of words to what the user sees."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import sympy
from sympy import Expr

from symrm.exact.formulas.cases import Sign
from symrm.exact.formulas.formula import restricted
from symrm.exact.numbers import sign
from symrm.exact.rings import Ring
from symrm.exact.scalars import Scalars
from symrm.finite.expansion import by_powers
from symrm.finite.fixed.symbols import WordTrace
from symrm.finite.fixed.values import Values
from symrm.finite.validity import provided
from symrm.matrices.coordinates import Run, UnitVector
from symrm.matrices.domain import for_allowed_values
from symrm.matrices.expression import Matrix
from symrm.matrices.fixed import fixed_letters


def with_given_traces(value: Expr, values: Values) -> tuple[Expr, bool]:
    """Put in the traces of given matrices, exactly; tell also whether one of them was a float."""
    traces = value.atoms(WordTrace)
    found = {trace: values.trace(trace.word) for trace in sorted(traces, key=str)}
    known = {trace: number for trace, number in found.items() if number is not None}
    floats = {x: sympy.Rational(x) for number in known.values() for x in number.atoms(sympy.Float)}
    value = value.xreplace({trace: number.xreplace(floats) for trace, number in known.items()})
    if value.is_number:
        return sympy.expand(value), bool(floats)
    scalars = Scalars(sympy.Add.make_args(value))
    total = sum(map(scalars.lift, sympy.Add.make_args(value)), scalars.zero)
    return scalars.lower(total), bool(floats)


def readable(value: Expr) -> Expr:
    """Gather a formula by powers of n, or factor a fraction and gather it by its traces."""
    if not value.has(WordTrace) or not value.is_Mul:
        return by_powers(value)
    ring = Ring([value])
    parts = []
    for polynomial, side in zip(ring.fraction(value), (1, -1), strict=True):
        content, factors = polynomial.factor()
        parts.append(sympy.Rational(int(content.p), int(content.q)) ** side)
        parts += [_by_traces(ring.to_expr(factor)) ** (side * int(k)) for factor, k in factors]
    sums = [k for k, part in enumerate(parts) if part.is_Add and part.has(WordTrace)]
    if parts[0].is_negative and sums:
        parts[0], parts[sums[0]] = -parts[0], _by_traces(sympy.expand(-parts[sums[0]]))
    return sympy.Mul(*parts)


def _by_traces(polynomial: Expr) -> Expr:
    groups = defaultdict(list)
    for term in sympy.Add.make_args(polynomial):
        coefficient, traces = term.as_independent(WordTrace, as_Add=False)
        groups[traces].append(coefficient)
    return sympy.Add(*(sympy.Add(*terms) * traces for traces, terms in groups.items()))


def least_sizes(matrices: Sequence[Matrix]) -> dict[Expr, int]:
    """Return the least value of each symbolic size at which the entries asked for exist."""
    vectors = (x for x in fixed_letters(*matrices) if isinstance(x, UnitVector) and x.position)
    ordered = sorted(vectors, key=lambda vector: vector.position)
    return {x.shape[0]: x.position + 1 for x in ordered if not x.shape[0].is_number}


def shown_conditions(conditions: Iterable[Any], matrices: Sequence[Matrix]) -> list[Any]:
    """Leave out the conditions that hold wherever the entries asked for exist."""
    least = least_sizes(matrices)
    return [c for c in conditions if c != sympy.true and c.rhs > least.get(c.lhs, -sympy.oo)]


def with_conditions(
    value: Expr, conditions: Iterable[Any], counts: Iterable[Expr], matrices: Sequence[Matrix]
) -> Expr:
    """Show the conditions of the formula, and hide those without which there are no matrices."""
    value = for_allowed_values(provided(value, shown_conditions(conditions, matrices)), *matrices)
    if least := least_sizes(matrices):
        has_entries = sympy.And(*(Sign(size - k, ">=") for size, k in least.items()))
        value = restricted(value, has_entries, "sizes at which its entries exist, counted from 0")
    room = (x.shape[0] - x.stop for x in fixed_letters(*matrices) if isinstance(x, Run))
    if fits := [Sign(x, ">=") for x in room if sign(x) is None]:
        value = restricted(value, sympy.And(*fits), "slices that lie within their sides")
    if counts := [count for count in counts if not count.is_number]:
        is_whole = sympy.And(*(Sign(count - sympy.floor(count), "==") for count in counts))
        need = f"whole numbers for {', '.join(sorted(map(str, counts)))}, which count eigenvalues"
        value = restricted(value, is_whole, need)
    return value
