"""The self-energy of a pencil in its fewest unknowns.

Write the coefficients of the letters as Σ u vᵀ, and call each term a channel. With the u's as
the columns of U and the v's as the rows of V, the self-energy is U σ V, where σ is a function of
w = -V G U. For Gaussian and semicircular letters σ is a variance times w, entry by entry. For a
letter with a law, its block of σ is the R-transform of its block of w.

A matrix that is cut into parts with shares pᵢ is still free from everything else, so it acts as a
multiple σ of the identity. The coefficient of its block (i, j) is Uᵢ Vⱼ, the self-energy is
Σ Uᵢ σ Vᵢ, and σ is the R-transform of w = -Σ pᵢ Vᵢ G Uᵢ. Call each term of these sums a layer.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import sympy
from sympy import Expr

from symrm.dyson.pencils.pencil import Entries, Letter, Pencil
from symrm.dyson.pencils.reduction import as_entries, as_rows
from symrm.exact import sparse
from symrm.exact.fields import Field
from symrm.exact.size_limits import Limit
from symrm.exact.symbols import S, z
from symrm.laws.inverse_transforms import curve_of
from symrm.laws.law import Law

DEGREE = Limit("letter_degree", 14, "degree of the equation of a matrix inside an expression")


@dataclass(frozen=True)
class Group:
    """The channels of one letter that lead from one diagonal block to another, or to the same."""

    letter: Letter
    head: int
    tail: int
    channels: range

    @property
    def variance(self) -> Expr:
        return self.letter.cols if self.letter.kind == "gaussian" else sympy.S.One


class Layer(NamedTuple):
    """Letters that are not cut lie in the first layer, with the share 1."""

    u: Entries
    v: Entries
    weighted: Entries  # pᵢ Vᵢ


def find_channels(pencil: Pencil, block_of: Mapping[int, int]) -> tuple[list[Group], list[Layer]]:
    """`block_of` gives the diagonal block of each row. The groups hold whole letters."""
    field = Field(value for entries in pencil.coefficients.values() for value in entries.values())
    size, count = pencil.size, 0
    groups: list[Group] = []
    depth = max((len(letter.shares) for letter in pencil.stacked), default=1)
    us, vs, weighted = ([dict[tuple[int, int], Expr]() for _ in range(depth)] for _ in range(3))
    for letter, entries in pencil.stacked.items():
        parts: dict[tuple[int, int], dict[tuple[int, int], Expr]] = defaultdict(dict)
        for (i, j), value in sorted(entries.items()):
            parts[block_of[i % size], block_of[j % size]][i, j] = value
        shares = letter.shares
        for (head, tail), part in parts.items():
            left, right = sparse.rank_factors(as_rows(part, field))
            groups.append(Group(letter, head, tail, range(count, count := count + len(right))))
            number = dict(zip(right, groups[-1].channels, strict=True))
            for (i, key), value in as_entries(left, field).items():
                us[i // size][i % size, number[key]] = value
            for (key, j), value in as_entries(right, field).items():
                vs[j // size][number[key], j % size] = value
                weighted[j // size][number[key], j % size] = value * shares[j // size]
    return groups, list(map(Layer, us, vs, weighted))


def has_short_curve(law: Law) -> bool:
    """Tell whether a law has an equation that is worth carrying through a computation."""
    return law.has_quick_curve and law.curve.degree + law.curve.z_degree <= 8


def curve_relation(law: Law) -> Entries:
    """Return the equation of the R-transform σ at w, as {(power of σ, of w): coefficient}."""
    DEGREE.require(law.curve.degree + law.curve.z_degree, "Numerical values do not need this.")
    curve = curve_of(law, "r")
    terms: dict[tuple[int, int], dict[tuple[int, ...], object]] = defaultdict(dict)
    for (j, i, *rest), coefficient in curve.polynomial.terms():
        terms[int(i), int(j)][0, 0, *rest] = coefficient
    return {key: curve.ring.to_expr(curve.ring.context.from_dict(t)) for key, t in terms.items()}


def cumulant_relation(law: Law, count: int) -> Entries:
    """Return a relation like `curve_relation` that holds when w to the power `count` is 0."""
    cumulants = enumerate(law.exact_free_cumulants(count))
    return {(1, 0): sympy.S.NegativeOne} | {(0, j): c for j, c in cumulants if c != 0}


def solved_relation(relation: Entries, mean: Expr) -> Entries | None:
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
