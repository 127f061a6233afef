"""Expressions that split into small matrices of numbers, one for each value of a real variable t.

| Letters                                       | Stand for                     | t has the law of |
|-----------------------------------------------|-------------------------------|------------------|
| blocks in one self-adjoint H                  | t                             | H                |
| G and G*, which lead to and fro between sides | t and 1                       | GG*              |
| two free projections P and Q (Halmos)         | [[1, 0], [0, 0]] and `_OTHER` | PQP              |

A letter with two atoms is a projection up to a shift and a factor, and a Haar matrix is a product
of two such letters. The eigenvalues are the zeros in z of the determinant of the pencil. That holds
where t has a density; on the rest of the space each letter is one number, which gives atoms.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import sympy
from sympy import Expr, Poly

from symrm.dyson.factors.factor import Generator
from symrm.dyson.linear_algebra import closure
from symrm.dyson.pencils.letters import fresh_names, in_basic_ensembles, small_pencil
from symrm.dyson.pencils.pencil import Pencil
from symrm.laws import Discrete, Law
from symrm.laws.value import VARIABLE
from symrm.limits.brown.parameters import in_terms_of, inner_parts
from symrm.limits.brown.solved.atoms import determinant, exact_zeros
from symrm.limits.functions.closed_forms import rational_at
from symrm.limits.planner import Planner
from symrm.limits.rewriting import replaced
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Gaussian, Invariant, Wigner, leaves
from symrm.matrices.expression import Matrix, split_coefficient, walk
from symrm.matrices.symmetry import is_self_adjoint

_T = sympy.Dummy("t")
_FIRST, _OTHER = sympy.diag(1, 0), sympy.Matrix([[_T, _T * (1 - _T)], [1, 1 - _T]])


class _Splitting(NamedTuple):
    pencil: Pencil
    values: dict[Generator, sympy.Matrix]
    parameter: Matrix
    #: The rest of the space: the dimension of each part in units of n, and its determinant.
    rest: list[tuple[Expr, Expr]]


class Reduction:
    """t has the law of `parameter`. The `factors` of the determinant hold both z and t."""

    def __init__(self, splitting: _Splitting) -> None:
        self._splitting, self.parameter = splitting, splitting.parameter
        whole = Poly(determinant(splitting.pencil, splitting.values), VARIABLE, _T, extension=True)
        self._in_z, in_t = (_content(whole, variable) for variable in (_T, VARIABLE))
        moving = whole.exquo(Poly(self._in_z * in_t, *whole.gens, extension=True))
        self.factors: list[tuple[Poly, int]] = moving.sqf_list()[1]

    def atoms(self, law: Law) -> dict[Expr, Expr]:
        """Return those of the expression, given the law of t."""
        pencil, values, _, rest = self._splitting
        rows = next(x.rows for x in values if not x.starred)
        masses, total = Counter[Expr](), sum(pencil.sizes[: pencil.outputs])
        for size, polynomial in [*rest, ((1 - sum(law.atoms().values())) * rows, self._in_z)]:
            masses.update({z: k * size / total for z, k in exact_zeros(polynomial).items()})
        return dict(masses)


def reduction(matrix: Matrix, planner: Planner) -> Reduction | None:
    """Split a numeric limit expression in this way, if some eigenvalues then move with t."""
    found = (
        _by_eigenvalues(matrix, planner)
        or _by_singular_values(matrix, planner)
        or _by_projections(matrix)
    )
    return reduced if found and (reduced := Reduction(found)).factors else None


def _whole_pencil(matrix: Matrix) -> Pencil | None:
    """Return the pencil if each letter is one factor, and each block has the size of a letter."""
    generators = (pencil := small_pencil(matrix)).coefficients
    if any(x.place or x.factor.block for x in generators):
        return None
    is_whole = len({x.factor for x in generators}) == len(leaves(matrix))
    sizes = {(x.factor.shape(replace(x, starred=False))) for x in generators}
    return pencil if is_whole and len(sizes) == 1 and set(pencil.sizes) <= set(*sizes) else None


def _cells(matrix: Matrix) -> list[Matrix]:
    """Return the blocks that are random."""
    blocks = (x for node in walk(matrix) if isinstance(node, Block) for x in node.children)
    return [x for x in blocks if leaves(x)]


def _own_atoms(parameter: Matrix, planner: Planner) -> dict[Expr, Expr] | None:
    """Return None if it has nothing else, so that no eigenvalue moves."""
    atoms = planner.law(parameter).atoms()
    return None if sum(atoms.values()) == 1 else atoms


def common_base(matrix: Matrix) -> tuple[Matrix, Callable[[Matrix], Matrix]] | None:
    """Return a self-adjoint H of which all blocks are rational functions, if there is one.

    With it comes the function that puts another matrix in for H.
    """
    cells = _cells(matrix)
    for base in dict.fromkeys(inner_parts(cells[0])) if cells else ():
        found = {x: in_terms_of(x, {base: VARIABLE}) for x in cells}
        is_rational = all(f is not None and f.is_rational_function() for f in found.values())
        if is_rational and is_self_adjoint(base):
            return base, partial(_with_base, matrix, found)
    return None


def _with_base(matrix: Matrix, formulas: Mapping[Matrix, Expr], base: Matrix) -> Matrix:
    return replaced(matrix, {cell: rational_at(f, base) for cell, f in formulas.items()})


def _by_eigenvalues(matrix: Matrix, planner: Planner) -> _Splitting | None:
    if (found := common_base(matrix)) is None:
        return None
    base, written_in = found
    written = written_in(letter := Wigner(next(fresh_names(matrix, "t")), base.shape[0]))
    if len(leaves(written)) > 1 or not (pencil := _whole_pencil(written)):
        return None
    if (atoms := _own_atoms(base, planner)) is None:
        return None
    values = dict.fromkeys(pencil.coefficients, sympy.Matrix([_T]))
    return _Splitting(pencil, values, base, _common_eigenspaces(pencil, {letter.name: atoms}))


def _by_projections(matrix: Matrix) -> _Splitting | None:
    if len(leaves(matrix)) > 2:
        return None
    letters = leaves(matrix := in_basic_ensembles(matrix))
    laws = {name: x.law for name, x in letters.items() if isinstance(x, Invariant)}
    atoms = {name: law.atoms() for name, law in laws.items() if isinstance(law, Discrete)}
    if [len(atoms.get(x, ())) for x in letters] != [2, 2] or not (pencil := _whole_pencil(matrix)):
        return None
    forms = dict(zip(letters, (_FIRST, _OTHER), strict=True))
    images = {x: a * sympy.eye(2) + (b - a) * forms[x] for x, (a, b) in atoms.items()}
    first, second = ((letters[x] - a) / (b - a) for x, (a, b) in atoms.items())
    values = {x: images[x.factor.name] for x in pencil.coefficients}
    return _Splitting(pencil, values, first * second * first, _common_eigenspaces(pencil, atoms))


def _common_eigenspaces(
    pencil: Pencil, atoms: Mapping[str, Mapping[Expr, Expr]]
) -> list[tuple[Expr, Expr]]:
    """Free subspaces meet no more than their dimensions force them to."""
    parts = []
    for points in product(*atoms.values()):
        chosen = dict(zip(atoms, points, strict=True))
        if (share := 1 - sum(1 - atoms[name][x] for name, x in chosen.items())) > 0:
            values = {x: sympy.Matrix([chosen[x.factor.name]]) for x in pencil.coefficients}
            parts.append((share * pencil.sizes[0], determinant(pencil, values)))
    return parts


def _by_singular_values(matrix: Matrix, planner: Planner) -> _Splitting | None:
    """Take blocks in one G, which is a Gaussian matrix or else the whole of a block."""
    words = (split_coefficient(x)[1] for x in _cells(matrix)[:1])
    for word in [*words, *(x for x in leaves(matrix).values() if isinstance(x, Gaussian))]:
        wide = word if word.shape[0] / word.shape[1] <= 1 else word.H
        letter = Gaussian(next(fresh_names(matrix, "G")), *wide.shape)
        written = replaced(matrix, {wide: letter, wide.H: letter.H})
        if len(leaves(written)) > 1 or not (pencil := _whole_pencil(written)):
            continue
        if not _has_two_sides(pencil) or (atoms := _own_atoms(wide * wide.H, planner)) is None:
            continue

        def at(t: Expr, own: Pencil = pencil) -> dict[Generator, sympy.Matrix]:
            return {x: sympy.Matrix([1 if x.starred else t]) for x in own.coefficients}

        short, long = min(pencil.sizes), max(pencil.sizes)
        rest = [(short * mass, determinant(pencil, at(t))) for t, mass in atoms.items()]
        if long > short:  # G has a kernel on its long side
            rows = [k for k, size in enumerate(pencil.sizes) if size == long]
            whole = sympy.SparseMatrix(pencil.size, pencil.size, pencil.shifted(VARIABLE).constant)
            rest.append((long - short, whole[rows, rows].det()))
        return _Splitting(pencil, at(_T), wide * wide.H, rest)
    return None


def _has_two_sides(pencil: Pencil) -> bool:
    """Tell whether the rows and columns fall on two sides, between which only G and G* lead."""
    size = pencil.size
    links, ends = np.zeros((2 * size, 2 * size), bool), np.zeros((2, 2 * size), bool)
    for i, j in [*pencil.constant, *((k, k) for k in range(pencil.outputs))]:
        links[i, size + j] = links[size + j, i] = True
    for generator, entries in pencil.coefficients.items():
        for i, j in entries:
            ends[int(generator.starred), i] = ends[int(not generator.starred), size + j] = True
    return len(pencil.coefficients) == 2 and not ends[0] @ closure(links) @ ends[1]


def _content(polynomial: Poly, variable: Expr) -> Expr:
    """Return the largest factor that does not hold the variable."""
    return sympy.gcd_list(Poly(polynomial.as_expr(), variable).coeffs(), extension=True)
