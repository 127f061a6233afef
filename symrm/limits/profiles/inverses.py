"""A pencil whose inverse holds an expression with inverses, and the way to read that off."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.factors.factor import Generator
from symrm.dyson.pencils.assembly import assemble
from symrm.dyson.pencils.letters import fresh_names
from symrm.dyson.pencils.pencil import Entries, Pencil
from symrm.dyson.profiles.averages import Averages, blocks_of, solved_at
from symrm.dyson.profiles.cells import Side
from symrm.dyson.profiles.chains import Resolvent, through_chain
from symrm.dyson.profiles.pencil import ProfiledPencil
from symrm.exact.size_limits import Limit
from symrm.laws import Law
from symrm.limits.functions.spectra import fractions_of
from symrm.limits.profiles.model import ProfileModel
from symrm.limits.rewriting import holds, replaced, split_constant
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Gaussian, Wigner, leaves
from symrm.matrices.expression import Inverse, Matrix, MatrixFunction, split_coefficient, walk
from symrm.matrices.symmetry import is_self_adjoint
from symrm.numerics.arrays import ComplexArray

KERNEL = Limit(
    "profile_kernel", 50_000, "number of products of resolvents in a chain with profiles"
)

_BITS = 36  # of the partial fractions; the averages are promised to 1e-8


class Reading(NamedTuple):
    model: ProfiledPencil
    sizes: tuple[Expr, ...]  # of the parts of the expression's side
    average: Callable[[Side], Averages]


def with_inverses(model: ProfileModel) -> Reading:
    """Take the first way that fits: one resolvent, a chain of them, or any pencil, hermitised."""
    limit, (coefficient, rest) = model.limit, split_coefficient(model.limit)
    if isinstance(rest, Inverse) and _is_resolvent(rest):
        constant, inverted = split_constant(rest.matrix)
        own = model.small_pencil(inverted)
        rows = cols = range(own.pencil.outputs)
        z, factor = -complex(constant), complex(coefficient)
    elif is_chain(limit):
        return _chain(model)
    else:
        own = model.small_pencil(limit)
        count, own = own.pencil.outputs, replace(own, pencil=_bordered(own.pencil).hermitised())
        half = own.pencil.size // 2
        rows, cols, z, factor = range(half, half + count), range(count), 0j, -1

    def average(side: Side) -> Averages:
        found = blocks_of(*solved_at(own, complex(z.real, abs(z.imag)), side), rows, cols)
        if z.imag < 0:
            found = {(j, i): x.conj().T for (i, j), x in found.items()}
        return [{place: factor * x for place, x in found.items()}], 0

    return Reading(own, own.pencil.sizes[: len(cols)], average)


def _is_resolvent(node: Inverse) -> bool:
    return is_self_adjoint(split_constant(node.matrix)[1])


def is_chain(limit: Matrix) -> bool:
    """Tell whether it is a polynomial in resolvents, functions, and letters that are linear."""
    inverses = (node for node in walk(limit) if isinstance(node, Inverse))
    is_linear = all(isinstance(leaf, Wigner | Gaussian) for leaf in leaves(limit).values())
    return is_linear and not holds(limit, Block) and all(map(_is_resolvent, inverses))


def poles_of(
    node: MatrixFunction, law: Law, count: int, written: Matrix, *, is_halved: bool
) -> tuple[ComplexArray, ComplexArray]:
    """Return z and w with f(A) ≈ Σ w·(A − z)⁻¹, for one of so many functions in a product.

    In a real product, conjugate poles give the conjugate average. So one function needs only half
    of its poles, with twice their weights, if the real part is taken.
    """
    own = fractions_of(node, {}, law, _BITS, count, written)[0]
    poles, weights = np.array(own.poles, complex), np.array(own.weights, complex)
    if is_halved:
        return poles, 2 * weights
    return np.append(poles, poles.conj()), np.append(weights, weights.conj())


def _moved(entries: Entries, offset: int) -> dict[tuple[int, int], Expr]:
    return {(i + offset, j + offset): value for (i, j), value in entries.items()}


def _bordered(pencil: Pencil) -> Pencil:
    """Return [[0, Λ], [Λ, L]], whose inverse has minus the expression in its first corner."""
    count = pencil.outputs
    border = {x: sympy.S.One for i in range(count) for x in ((i, i + count), (i + count, i))}
    coefficients = {x: _moved(entries, count) for x, entries in pencil.coefficients.items()}
    sizes = pencil.sizes[:count] + pencil.sizes
    return Pencil(sizes, count, _moved(pencil.constant, count) | border, coefficients)


def _chain(model: ProfileModel) -> Reading:
    """A letter stands for each outer resolvent, and each of its edges then leads through that."""
    limit, names = model.limit, fresh_names(model.limit, "inverse")
    letters = {
        node: Wigner(next(names), node.shape[0])
        for node in walk(limit)
        if isinstance(node, Inverse | MatrixFunction)
    }
    polynomial, small_pencil = replaced(limit, dict(letters.items())), cache(model.small_pencil)
    nodes = {x.name: node for node, x in letters.items() if x.name in leaves(polynomial)}
    inner = {
        name: small_pencil(split_constant(x.matrix)[1] if isinstance(x, Inverse) else x.matrix)
        for name, x in nodes.items()
    }
    edges: list[tuple[str, range]] = []
    own = model.profiled(lambda read: _spliced(assemble(polynomial, read)[0], inner, edges))
    functions = [rows for name, rows in edges if isinstance(nodes[name], MatrixFunction)]
    is_real, resolvents = bool(functions) and limit.H == limit.T, []
    for name, rows in edges:
        if isinstance(node := nodes[name], MatrixFunction):
            law, is_halved = model.planner.law(node.matrix), is_real and rows == functions[0]
            sums = poles_of(
                node, law, len(functions), model.written(node.matrix), is_halved=is_halved
            )
        else:
            sums = np.array([-complex(split_constant(node.matrix)[0])]), np.ones(1, complex)
        resolvents.append(Resolvent(inner[name], *sums, rows))
    size = math.prod(len(x.poles) for x in resolvents)
    KERNEL.require(size, "Ask for fewer or smoother functions.")

    def average(side: Side) -> Averages:
        if not size:  # a function vanishes on the spectrum
            return [{}], 0
        (blocks,), doubt = through_chain(own, resolvents, side)
        return [{place: x.real if is_real else x for place, x in blocks.items()}], doubt

    return Reading(own, own.pencil.sizes[:1], average)


def _spliced(
    plain: Pencil, inner: Mapping[str, ProfiledPencil], edges: list[tuple[str, range]]
) -> Pencil:
    """Return 1 − the edges, so that its inverse sums the paths from row 0 to row 1.

    The rows that each inner pencil takes are added to `edges`.
    """
    sizes = [plain.sizes[0], *plain.sizes]
    matrices: dict[Generator | None, dict[tuple[int, int], Expr]] = defaultdict(dict)
    matrices[None] = {(i, i): sympy.S.One for i in range(len(sizes))}
    for generator, entries in (None, plain.constant), *plain.coefficients.items():
        for (i, j), value in entries.items():
            start, end = i and i + 1, j + 1
            if generator is None or generator.factor.name not in inner:
                if start != end:  # the −1 between two factors has become the 1
                    matrices[generator][start, end] = -value
                continue
            first, pencil = len(sizes), inner[generator.factor.name].pencil
            sizes += pencil.sizes
            for own, block in (None, pencil.constant), *pencil.coefficients.items():
                matrices[own].update(_moved(block, first))
            matrices[None].update({(start, first): -value, (first, end): -sympy.S.One})
            edges.append((generator.factor.name, range(first, len(sizes))))
    coefficients = {x: entries for x, entries in matrices.items() if x is not None}
    return Pencil(tuple(sizes), 1, matrices[None], coefficients)
