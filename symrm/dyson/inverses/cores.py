"""The diagonal blocks of a block triangular pencil, and the numerical solution in each."""

import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache, reduce
from itertools import product
from operator import add
from typing import Any

import sympy
from flint import acb, acb_mat

from symrm.dyson.channels import Group, cumulant_relation, curve_relation, find_channels
from symrm.dyson.equations.triangular import BackSubstitution, Relation, diagonal_blocks
from symrm.dyson.examples import Values, at_example, balls_at, law_at, letter_at, longest_number
from symrm.dyson.factors.self_energy import identity
from symrm.dyson.hermitian.frames import adjoint
from symrm.dyson.hermitian.spectrum import solve_inverse
from symrm.dyson.inverses.solver import (
    MOST_ENTRIES,
    CoreEquation,
    Energies,
    Port,
    guesses,
    law_response,
    stable_solution,
)
from symrm.dyson.pencils.pencil import Entries, Letter, Pencil
from symrm.dyson.pencils.reduction import as_rows
from symrm.errors import AccuracyError
from symrm.exact import sparse
from symrm.exact.fields import Lift
from symrm.exact.size_limits import Limit
from symrm.exact.state import cached_property, lock, working_bits

# Which matrix ("w" or "σ"), and the row and the column of the entry.
Place = tuple[str, int, int]

ENTRIES = Limit("inverse_entries", 600, "number of self-energies of one inverse in a trace")
_FEW_ENTRIES = 24
_LEAST_BITS = 256  # they cost little, and serve the next call at the same point


class Search(IntEnum):
    """How hard to look for a solution."""

    QUICK = 0
    THOROUGH = 1  # enough to call an inverse unbounded
    STUBBORN = 2  # for an inverse that is known to be bounded


class Core:
    """The pencil of one inverse. It keeps its last solution, from which the next one starts."""

    def __init__(self, pencil: Pencil) -> None:
        self.pencil = pencil
        self.groups, self._layers = find_channels(pencil, dict.fromkeys(range(pencil.size), 0))
        self._channels = {group.letter: group.channels for group in self.groups}
        self.entries = sum(len(group.channels) ** 2 for group in self.groups)
        self._length = longest_number(pencil.scalars)
        self._example: Values | None = None  # that of the last solution
        self._bits, self._values = 0, dict[Place, acb]()
        self._near: Energies | None = None
        self._failed: dict[Search, Values] = {}  # where each kind of search last found nothing

    def solve(self, example: Values, bits: int, search: Search) -> dict[Place, acb]:
        """Return w and σ."""
        example = {symbol: example[symbol] for symbol in self.pencil.free_symbols}
        with lock:
            if example != self._example or bits > self._bits:
                bits = max(bits, _LEAST_BITS)
                values = self._solve(example, bits, search)
                self._example, self._bits, self._values = example, bits, values
            return self._values

    def _solve(self, example: Values, bits: int, search: Search) -> dict[Place, acb]:
        ENTRIES.require(self.entries)
        laws = (law_at(x.law, example) for x in self._channels if x.law is not None)
        scales = (law_response(law).part.scale or 1.0 for law in laws)
        length = max(self._length, longest_number(example.values()))
        length += int(max((abs(math.log2(scale)) for scale in scales), default=0))
        with working_bits(bits + 2 * length + 48):
            equation, sigma = self._equation(example), None
            variances = (x.response for x in equation.ports if isinstance(x.response, acb))
            if not all(x.imag == 0 and x.real > 0 for x in variances):
                raise AccuracyError("A variance is not positive for these values.")
            for stage in list(Search)[: search + 1]:
                if sigma is None and self._failed.get(stage) != example:
                    starts = self._starts(equation, example, length, stage)
                    if (sigma := stable_solution(equation, starts, bits, length)) is None:
                        self._failed[stage] = example
            if sigma is None:
                raise AccuracyError("0 lies in the spectrum of what is inverted, or too near it.")
            self._near, (dense, w) = sigma, equation.seen(sigma)
            return {p: (w if p[0] == "w" else dense)[p[1:]].mid() for p in self._places()}

    def _starts(
        self, equation: CoreEquation, example: Values, length: int, search: Search
    ) -> Iterator[Energies]:
        """Yield guesses. The larger a core is, the later comes iteration in balls."""
        if search == Search.THOROUGH:
            with suppress(AccuracyError, ZeroDivisionError):
                yield self._in_floats(example)
        if search == (self.entries > _FEW_ENTRIES) + (self.entries > MOST_ENTRIES):
            yield from guesses(equation, self._near, length)
        elif search == Search.QUICK and self._near:
            yield self._near

    def _places(self) -> Iterator[Place]:
        for letter, own in self._channels.items():
            names = "w" if letter.law is None else "wσ"
            yield from product(names, own, self._channels.get(letter.adjoint, ()))

    def _equation(self, example: Values) -> CoreEquation:
        lift, rows = balls_at(example), range(self.pencil.size)
        channels, ports = range(self.groups[-1].channels.stop), []
        shares: list[dict[tuple[int, int], sympy.Expr]] = [{} for _ in self._layers]
        for group in self.groups:
            letter = group.letter
            law = letter.law
            response = lift(group.variance) if law is None else law_response(law_at(law, example))
            ports.append(Port(group.channels, self._channels.get(letter.adjoint, ()), response))
            for own, share in zip(shares, letter.shares, strict=False):
                own |= {(channel, channel): share for channel in group.channels}
        layers = [
            (
                _dense(layer.u, rows, channels, lift),
                _dense(layer.v, channels, rows, lift),
                _dense(own, channels, channels, lift),
            )
            for layer, own in zip(self._layers, shares, strict=True)
        ]
        return CoreEquation(_dense(self.pencil.constant, rows, rows, lift), layers, ports)

    def _in_floats(self, example: Values) -> Energies:
        """Follow the self-adjoint form of the pencil down to the axis, for a guess."""
        g, energies = solve_inverse(at_example(self.pencil, example), roughly=True)
        lift, rows = balls_at(example), range(self.pencil.size)
        sigma: Energies = {}
        for group in self.groups:
            letter, own = group.letter, group.channels
            if not (paired := self._channels.get(letter.adjoint)):
                continue
            layers = self._layers[: len(letter.shares)]
            us = [_dense(layer.u, rows, paired, lift) for layer in layers]
            vs = [_dense(layer.v, own, rows, lift) for layer in layers]
            if letter.law is None:
                found = -vs[0] * g * us[0] * lift(group.variance)
            else:  # block (i, j) of the letter has the self-energy Uᵢ σ Vⱼ
                block = letter_at(letter, example).block
                pairs = product(enumerate(us), enumerate(vs))
                terms = (
                    adjoint(u) * energies[block(i, j)] * adjoint(v) for (i, u), (j, v) in pairs
                )
                found = _gram_inverse(us) * reduce(add, terms) * _gram_inverse([*map(adjoint, vs)])
            entries = zip(product(own, paired), found.mid().entries(), strict=True)
            noise = max(abs(x).mid() for x in found.entries()) * 1e-13
            sigma |= {place: x for place, x in entries if abs(x) > noise}
        return sigma


@lru_cache(maxsize=64)
def _shared_core(sizes: tuple[Any, ...], letters: tuple[Any, ...], *matrices: Hashable) -> Core:
    constant, *others = map(dict, matrices)  # type: ignore[var-annotated, arg-type]
    return Core(Pencil(sizes, 0, constant, dict(zip(letters, others, strict=True))))


class Cores:
    """A pencil with its diagonal blocks and its channels. Equal blocks are solved once."""

    def __init__(self, pencil: Pencil) -> None:
        self.pencil, self.blocks = pencil, diagonal_blocks(pencil)
        block_of = {row: k for k, rows in enumerate(self.blocks) for row in rows}
        self.groups, self.layers = find_channels(pencil, block_of)
        self._relations: dict[Letter, Entries] = {}
        inner = sorted({group.head for group in self.groups if group.head == group.tail})
        self._cores = {block: self._core(block) for block in inner}

    @cached_property
    def means(self) -> dict[Letter, sympy.Expr]:
        """The mean of each law whose letter occurs outside the diagonal blocks."""
        loose = (group.letter for group in self.groups if group.head != group.tail)
        return {x: x.law.exact_moments(1)[0] for x in loose if x.law is not None}

    def relation(self, letter: Letter) -> Entries:
        """Return a polynomial relation between σ and w, for a letter with a law."""
        assert letter.law is not None
        if letter not in self._relations:
            own = [group for group in self.groups if group.letter == letter]
            is_inside = any(group.head == group.tail for group in own)
            self._relations[letter] = (
                curve_relation(letter.law) if is_inside else cumulant_relation(letter.law, len(own))
            )
        return self._relations[letter]

    def substitution(self, lift: Lift, relations: Mapping[Letter, Relation]) -> BackSubstitution:
        constant = as_rows(self.pencil.constant, lift)
        return BackSubstitution(lift, self.blocks, self.groups, relations, constant, self.layers)

    @property
    def distinct(self) -> list[int]:
        """The first block of each kind that holds a letter."""
        return sorted({core: block for block, core in reversed(self._cores.items())}.values())

    def groups_in(self, block: int) -> list[Group]:
        return [group for group in self.groups if group.head == group.tail == block]

    def _core(self, block: int) -> Core:
        number = {row: k for k, row in enumerate(self.blocks[block])}

        def inside(entries: Entries) -> tuple[Any, ...]:
            pairs = (pair for pair in product(number, number) if pair in entries)
            return tuple(((number[i], number[j]), entries[i, j]) for i, j in pairs)

        letters = {x: own for x, a in self.pencil.coefficients.items() if (own := inside(a))}
        sizes = tuple(self.pencil.sizes[row] for row in number)
        return _shared_core(sizes, tuple(letters), inside(self.pencil.constant), *letters.values())

    def solve(
        self, example: Values, bits: int, search: Search = Search.THOROUGH
    ) -> dict[Place, acb]:
        """Return w and σ inside the cores."""
        solved = {core: core.solve(example, bits, search) for core in set(self._cores.values())}
        values: dict[Place, acb] = {}
        for block, core in self._cores.items():
            channels = {group.letter: group.channels for group in self.groups_in(block)}
            number = [channel for group in core.groups for channel in channels[group.letter]]
            values |= {(name, number[i], number[j]): x for (name, i, j), x in solved[core].items()}
        return values


def split_places(entries: Mapping[Place, Any]) -> tuple[sparse.Rows, sparse.Rows]:
    """Return w and σ as sparse matrices."""
    matrices: dict[str, sparse.Rows] = {"w": {}, "σ": {}}
    for (name, i, j), value in entries.items():
        matrices[name].setdefault(i, {})[j] = value
    return matrices["w"], matrices["σ"]


def _dense(entries: Entries, rows: Any, cols: Any, lift: Lift) -> acb_mat:
    return acb_mat([[lift(entries[i, j]) if (i, j) in entries else 0 for j in cols] for i in rows])


def _gram_inverse(matrices: list[acb_mat]) -> acb_mat:
    gram = reduce(add, (adjoint(matrix) * matrix for matrix in matrices))
    return gram.solve(identity(gram.nrows()), algorithm="approx")
