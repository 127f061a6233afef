"""From an expression with variance profiles to its pencil.

Plain letters stand in for the profiled and the fixed ones while the limit is taken and the pencil
is built, which is algebra alone. Then each generator is given its profile or its entries.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.factors.factor import Blocks, Generator
from symrm.dyson.factors.kinds import KINDS
from symrm.dyson.pencils.assembly import assemble
from symrm.dyson.pencils.letters import fresh_names, in_basic_ensembles, reduced
from symrm.dyson.pencils.pencil import Pencil
from symrm.dyson.profiles.pencil import Part, ProfiledPencil, Window
from symrm.errors import InputError, UnsupportedError
from symrm.exact.numbers import require_numeric
from symrm.exact.state import cached_property
from symrm.exact.symbols import n
from symrm.limits.finite_rank import FEW, random_sizes_grow, sizes_grow
from symrm.limits.fixed.model import irrational_part, is_random, with_letters
from symrm.limits.functions.tied.approximants import approximant_pencil, hard_function
from symrm.limits.planner import LAW, LIMIT_LAW, Planner, Route, rule, same_as
from symrm.limits.profiles.diagonals import along_diagonal, is_diagonal
from symrm.limits.rewriting import holds, rewritten
from symrm.limits.scaling import displayed, is_own_limit, limit_expressions, resized
from symrm.limits.vectors.laws import with_outliers
from symrm.matrices.ensembles import Ensemble, Gaussian, Letter, Profiled, Wigner, leaves
from symrm.matrices.expression import (
    Entrywise,
    Inverse,
    Matrix,
    MatrixFunction,
    holds_fixed,
    walk,
)
from symrm.matrices.fixed import fixed_letters, midpoints
from symrm.matrices.profiles.lines import as_fraction
from symrm.matrices.profiles.profile import Profile
from symrm.matrices.sampling import sample
from symrm.matrices.symmetry import is_self_adjoint

_MOST_ENTRIES = 100_000  # at which a profile is looked at, to count the entries of a row
# Of the rational function that stands for a tied one. Its error is then that of rounding, which
# every solution carries over to its result.
_TIED_BITS = 56


def without_profiles(matrix: Matrix) -> Matrix:
    """Return the expression in which each profile is 1."""
    own = leaves(matrix).items()
    return with_letters(matrix, {name: x.plain for name, x in own if isinstance(x, Profiled)})


class ProfileModel:
    """The limit expression of a matrix in stand-ins, and what each of these stands for.

    The planner finds the laws of the arguments of functions, if there are any.
    """

    def __init__(self, matrix: Matrix, planner: Planner | None = None) -> None:
        self.matrix, self._planner, plain = matrix, planner, without_profiles(matrix)
        for node in filter(is_random, walk(matrix) if irrational_part(matrix) else ()):
            if isinstance(node, Entrywise):
                raise UnsupportedError(
                    f"With a variance profile, {node} has no Gaussian equivalent here. Use "
                    f"rm.sample to simulate."
                )
            if isinstance(node, MatrixFunction) and not is_self_adjoint(node.matrix):
                raise UnsupportedError(
                    f"Beside other matrices and a variance profile, a function needs a "
                    f"self-adjoint argument, but got {node.matrix}. For a positive P, write P*H "
                    f"as P.sqrt()*H*P.sqrt()."
                )
        for letter in fixed_letters(matrix):
            letter.require_given("A limit with a variance profile")
        self.grows = random_sizes_grow(plain) if holds_fixed(plain) else sizes_grow(plain)
        for leaf in leaves(matrix).values():
            if isinstance(leaf, Profiled) and not self.grows:
                _require_full_rows(leaf)
        self._variances = {
            k: x.variances for k, x in leaves(matrix).items() if isinstance(x, Profiled)
        }
        self._diagonals: dict[str, Profile] = {}
        self._arrays: dict[str, Any] = {}
        self._windows, self._blocks = dict[Generator, Window](), dict[Generator, Any]()
        self._written: dict[str, Matrix] = {x: leaves(matrix)[x] for x in self._variances}
        self._names, self._stand_ins = fresh_names(matrix, "F"), dict[Matrix, Matrix]()
        bare = self._without_fixed(plain)
        parts = limit_expressions(bare, self.grows)
        if not is_own_limit(bare, parts) and any(isinstance(x, Inverse) for x in walk(bare)):
            raise UnsupportedError(
                f"With a variance profile, terms of lower order in n may matter in an inverse, "
                f"and {matrix} has some. Leave them out, or give all terms the same order."
            )
        self.limit = in_basic_ensembles(parts[bare], KINDS)
        self.is_polynomial = not any(
            isinstance(x, Inverse | MatrixFunction) for x in walk(self.limit)
        )

    def _without_fixed(self, node: Matrix) -> Matrix:
        if not holds_fixed(node):
            return node
        if isinstance(node, Letter):
            return with_letters(node, {node.ensemble.name: self._stand_in(node.ensemble)})
        if isinstance(node, Inverse | MatrixFunction | Entrywise) and not is_random(node):
            return self._stand_ins[node.H].H if node.H in self._stand_ins else self._stand_in(node)
        return node.rebuild([self._without_fixed(child) for child in node.children])

    def _stand_in(self, part: Matrix) -> Matrix:
        if part not in self._stand_ins:
            name = part.name if isinstance(part, Ensemble) else next(self._names)
            field = "real" if part.H == part.T else "complex"
            if is_plainly_diagonal := is_diagonal(part) and field == "real":
                self._diagonals[name] = along_diagonal(part)
            else:
                self._arrays[name] = sample(part)
            if is_plainly_diagonal or (part.is_square and is_self_adjoint(part)):
                self._stand_ins[part] = Wigner(name, part.shape[0], field=field)
                self._written[name] = part
            else:  # in a limit expression, a Gaussian matrix is divided by √n
                unit = sympy.sqrt(n) if self.grows else 1
                self._stand_ins[part] = Gaussian(name, *part.shape, field=field) / unit
                self._written[name] = part * unit
        return self._stand_ins[part]

    def written(self, part: Matrix) -> Matrix:
        """Return a part of the limit expression in the user's letters and sizes."""
        if self.grows:
            return with_letters(displayed(part), self._written)
        whole = rewritten(part, lambda node: node if node.children else resized(node, 1 / n))
        return with_letters(whole, self._written)

    @cached_property
    def planner(self) -> Planner:
        """One that knows the law of each part of the limit expression."""
        assert self._planner is not None
        own = with_outliers(self._planner)

        @rule("Each stand-in is written out again.")
        def as_written(part: Matrix, planner: Planner) -> Route | None:
            return same_as(own.required(LAW, self.written(part)))

        return own.with_rule(LIMIT_LAW, as_written)

    def plain_pencil(self) -> ProfiledPencil:
        """Return the pencil that follows the text."""
        return self.profiled(lambda read: assemble(self.limit, read)[0])

    def small_pencil(
        self, form: Matrix, finish: Callable[[Pencil], Pencil] = lambda pencil: pencil
    ) -> ProfiledPencil:
        """Return the reduced pencil of an expression in the stand-ins, or one made from that."""
        return self.profiled(lambda read: finish(self._reduced(form, read)))

    def _reduced(self, form: Matrix, read: Any) -> Pencil:
        """A rational function that follows it on the spectrum stands for each function."""
        if not holds(form, MatrixFunction):
            return reduced(form, read)
        require_numeric(form.free_symbols, "A function of a matrix with a variance profile")
        if own := hard_function(form, self.planner):
            raise UnsupportedError(
                f"Beside a variance profile, a function in a law, an inverse or a block must be "
                f"smooth on a bounded spectrum, but that of "
                f"{self.written(own.argument)} is not. Add a ridge, or smooth it."
            )
        if not is_self_adjoint(form):
            raise UnsupportedError(
                f"With a variance profile, a function inside an inverse or a block needs a "
                f"self-adjoint whole, or a product without blocks, Haar and invariant matrices, "
                f"but got {self.matrix}. Use rm.sample to simulate."
            )
        return approximant_pencil(form, _TIED_BITS, self.planner, partial(reduced, read_leaf=read))

    def profiled(self, build: Callable[[Any], Pencil]) -> ProfiledPencil:
        windows, arrays = self._windows, self._blocks

        def read(letter: Letter, heights: Sequence[Expr], widths: Sequence[Expr]) -> Blocks:
            name = letter.ensemble.name
            blocks = KINDS[type(letter.ensemble)].read(letter, heights, widths)
            if name in self._diagonals:
                blocks = {(i, j): own for (i, j), own in blocks.items() if i == j}
            for (i, j), (_, generator) in blocks.items():
                if generator.place is not None:
                    raise UnsupportedError(
                        f"Beside a variance profile, no side of a Haar or an invariant matrix may "
                        f"be cut, by blocks or as a rectangle, but that is so in {self.matrix}."
                    )
                if profile := self._variances.get(name) or self._diagonals.get(name):
                    rows, cols = _part(heights, i), _part(widths, j)
                    flipped = letter.transposed and not letter.ensemble.self_adjoint
                    rows, cols = (cols, rows) if flipped else (rows, cols)
                    own = Window(profile, name, rows, cols, flipped)
                    windows[generator.adjoint], windows[generator] = own.T, own
                elif name in self._arrays:
                    array = self._arrays[name].T if letter.transposed else self._arrays[name]
                    array = array.conj() if letter.conjugated else array
                    array = array[_range(heights, i), _range(widths, j)]
                    arrays[generator.adjoint], arrays[generator] = array.conj().T, array
            if name in self._diagonals or name in self._arrays:
                return {place: (sympy.S.One, own) for place, (_, own) in blocks.items()}
            return blocks

        pencil = build(read)
        used = {x: own for x, own in windows.items() if x in pencil.coefficients}
        return ProfiledPencil(
            pencil,
            {x: own for x, own in used.items() if own.name in self._variances},
            {x: own for x, own in used.items() if own.name in self._diagonals},
            dict(arrays),
        )


@lru_cache(maxsize=32)
def _require_full_rows(leaf: Profiled) -> None:
    """Refuse whole sizes at which a row has only a few entries, as in a tridiagonal matrix.

    Their number counts as (Σ s)²/Σ s², and its median is taken over evenly spaced rows.
    """
    if leaf.free_symbols:
        return
    rows, cols = (midpoints(int(size)) for size in leaf.shape)
    rows = rows[:: 1 + len(rows) * len(cols) // _MOST_ENTRIES]
    values = leaf.variances.at(rows[:, None], cols)
    if (values := values[values.any(axis=1)]).size:
        values = values / values.max(axis=1, keepdims=True)
        count = np.median(values.sum(axis=1) ** 2 / (values**2).sum(axis=1))
        if count < FEW and FEW * count <= len(cols):
            raise InputError(
                f"A limit needs many random entries in each row, but the variances of {leaf} leave "
                f"about {count:.0f} of {len(cols)}. rm.sample and rm.eigenvalues take the matrix "
                f"as it is. If the profile is to be stretched, write the sizes in rm.n."
            )


def _part(sizes: Sequence[Expr], index: int) -> Part:
    shares = [sympy.cancel(size / sum(sizes)) for size in sizes]
    require_numeric(sympy.Tuple(*shares).free_symbols, "Cutting a variance profile into blocks")
    return sum(map(as_fraction, shares[:index]), Fraction(0)), as_fraction(shares[index])


def _range(sizes: Sequence[Expr], index: int) -> slice:
    return slice(*list(accumulate(map(int, sizes), initial=0))[index : index + 2])
