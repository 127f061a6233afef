"""Invariant matrices that a block matrix cuts, written in Gaussian ones, which can be cut."""

import sympy

from symrm.laws import Discrete
from symrm.limits.assembly import common_parts
from symrm.limits.letters import free_name, fresh_names, in_basic_ensembles
from symrm.limits.rewriting import holds, replaced
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Gaussian, Haar, Invariant, Letter, leaves
from symrm.matrices.expression import Identity, Matrix, walk

_MOST_POINTS = 4


def with_projections(matrix: Matrix) -> Matrix:
    """Replace each Haar matrix, or invariant one with few eigenvalues, that has a cut side."""
    if not holds(matrix, Block):
        return matrix
    cut = {size for size, parts in common_parts(matrix).items() if len(parts) > 1}
    if not any(isinstance(x, Invariant | Haar) and x.size in cut for x in leaves(matrix).values()):
        return matrix
    matrix = in_basic_ensembles(matrix)
    names, images = fresh_names(matrix, "Q"), dict[Matrix, Matrix]()
    for node in walk(matrix):
        leaf = node.ensemble if isinstance(node, Letter) else None
        if not (isinstance(leaf, Invariant) and leaf.size in cut):
            continue
        if isinstance(leaf.law, Discrete) and len(leaf.law.points) <= _MOST_POINTS:
            # The ranges of G₁, G₁G₂, … are a uniformly random flag.
            (last, mass), *others = leaf.law.atoms().items()
            frame: Matrix = Identity(leaf.size)
            image, share = last * frame, 1 - mass
            for point, mass in others:
                frame *= Gaussian(next(names), frame.shape[1], sympy.expand(share * leaf.size))
                image += (point - last) * frame * (frame.T * frame).inv() * frame.T
                last, share = point, share - mass
            images[node] = image
    shared = {free_name(node): image for node, image in images.items() if isinstance(node, Letter)}
    return replaced(matrix, {x: shared[free_name(x)] for x in images if isinstance(x, Letter)})
