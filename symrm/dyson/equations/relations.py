"""Other forms of a factor's relation between σ and w, which suit series."""

from collections import defaultdict

import sympy
from sympy import Expr

from symrm.dyson.factors.factor import FreeFactor, Relation
from symrm.exact.fields import Field
from symrm.exact.symbols import S, z

_FEW_CUMULANTS = 8  # up to so many, finding an equation costs more than it saves


def cumulant_relation(factor: FreeFactor, count: int) -> Relation:
    """Return σ = Σ κⱼ₊₁ wʲ, which holds when w to the power `count` is 0."""
    cumulants = enumerate(factor.cumulants(count))
    return {(1, 0): sympy.S.NegativeOne} | {(0, j): c for j, c in cumulants if c != 0}


def nilpotent_relation(factor: FreeFactor, count: int) -> Relation:
    """Return the shorter of the `cumulant_relation` and the factor's own, if that determines σ."""
    if count > _FEW_CUMULANTS and factor.has_short_relation and not factor.free_symbols:
        relation = factor.relation()
        if len(relation) < count and solved_relation(relation, factor.mean) is not None:
            return relation
    return cumulant_relation(factor, count)


def solved_relation(relation: Relation, mean: Expr) -> Relation | None:
    """Rewrite a relation for s = σ - mean as s = Σ c sⁱ wʲ with no term s, if that can be done."""
    field = Field([mean, *relation.values()], [S, z])
    parts = (field(c) * field(S + mean) ** i * field(z) ** j for (i, j), c in relation.items())
    shifted = sum(parts, field.zero)
    terms: dict[tuple[int, int], dict[tuple[int, ...], object]] = defaultdict(dict)
    for (i, j, *rest), coefficient in field.reduced(shifted.top).terms():
        terms[int(i), int(j)][0, 0, *rest] = coefficient
    if (1, 0) not in terms or (0, 0) in terms:
        return None
    build = field.ring.context.from_dict
    slope = -build(terms.pop((1, 0)))
    return {key: field.to_expr(field.quotient(build(t), slope)) for key, t in terms.items()}
