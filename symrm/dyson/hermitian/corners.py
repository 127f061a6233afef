"""What the stability operator is made of, whether its entries are floats or balls.

It acts on the corner X of the self-energy between two pencils. That corner has one block for each
generator that they share, and the operator has one row and column for each entry of those blocks.
"""

from typing import NamedTuple

import numpy as np

from symrm.dyson.factors.factor import Generator
from symrm.dyson.hermitian.frames import Term


class View(NamedTuple):
    """What one generator sees at each of some shifts: F* G F, of the pencil or of its cavity."""

    term: Term
    core: np.ndarray
    seen: np.ndarray
    own: np.ndarray  # its block of E


Views = dict[Generator, View]
Pair = tuple[View, View]


def shared(first: Views, second: Views) -> list[Pair]:
    """Return the two views for each block of the corner."""
    return [(view, second[x]) for x, view in first.items() if x in second]


def transposed(views: Views) -> Views:
    """Return the views of the transposed pencil, whose cores and generators are conjugate."""
    return {
        x.conjugate: View(term, core.conj(), seen.swapaxes(1, 2), own.swapaxes(1, 2))
        for x, (term, core, seen, own) in views.items()
    }


def entries(one: View, two: View) -> np.ndarray:
    """Return the flat places in a block of the corner; the parts of a cut matrix do not mix."""
    parts = len(one.term.generator.factor.shares)
    return np.flatnonzero(
        np.kron(np.eye(parts), np.ones((len(one.core) // parts, len(two.core) // parts)))
    )


def sandwich(pair: Pair, moved: Pair) -> tuple[np.ndarray, np.ndarray]:
    """A change X of the block of `moved` changes H of `pair` by left·X·right. Return those two."""
    (one, two), (other, partner) = pair, moved
    left = one.seen[:, one.term.source, other.term.target]
    is_hidden = other is one and one.term.self_energy.stand_in is not None
    return 0 * left if is_hidden else left, two.seen[:, partner.term.target, two.term.source]


def by_parity(views: Views, operator: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an operator between L and Lᵀ on the symmetric corners, and on the antisymmetric."""
    places = [
        (x, *divmod(int(entry), len(views[x.conjugate].core)))
        for x, view in views.items()
        if x.conjugate in views
        for entry in entries(view, views[x.conjugate])
    ]
    index, own = {place: k for k, place in enumerate(places)}, np.arange(len(places))
    flip = np.array([index[x.conjugate, q, p] for x, p, q in places], int)
    even = (operator + operator[:, :, flip] * (1 * (own != flip)))[:, own <= flip][..., own <= flip]
    return even, (operator - operator[:, :, flip])[:, own < flip][..., own < flip]
