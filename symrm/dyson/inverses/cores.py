"""The diagonal blocks of a block triangular pencil, its *cores*, and the solution in each.

A core is the pencil of one inverse. Only cores have equations that are not linear.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from enum import IntEnum
from functools import lru_cache, reduce
from itertools import islice, product
from operator import add
from typing import Any

import sympy
from flint import acb, acb_mat

from symrm.dyson.channels import Channels
from symrm.dyson.equations.relations import nilpotent_relation
from symrm.dyson.examples import Values, balls_at, dense_balls, longest_number
from symrm.dyson.factors.factor import Generator, Relation
from symrm.dyson.hermitian.shifts import hermitised_inverse
from symrm.dyson.inverses.equation import MOST_ENTRIES, CoreEquation, Energies
from symrm.dyson.inverses.solver import CHEAP_TRIALS, guesses, stable_solution, without_rounding
from symrm.dyson.linear_algebra import adjoint, inverse, largest_entry
from symrm.dyson.pencils.pencil import Entries, Pencil
from symrm.errors import AccuracyError
from symrm.exact import sparse
from symrm.exact.size_limits import Limit
from symrm.exact.state import cached_property, lock, working_bits

# Which matrix ("w" or "σ"), and the row and the column of the entry.
Place = tuple[str, int, int]

ENTRIES = Limit("inverse_entries", 600, "number of self-energies of one inverse in a trace")
_FEW_ENTRIES = 24  # up to so many, iteration in balls is quicker than setting up floats
_LEAST_BITS = 256  # they cost little, and serve the next call at the same point
_GUARD_BITS = 48  # besides twice the length of the data, which can cancel in an inverse
_FLOAT_NOISE = 1e-13  # relative; a smaller entry of a guess in floats is taken to be 0


class Search(IntEnum):
    """How hard to look for a solution."""

    QUICK = 0
    THOROUGH = 1  # enough to call an inverse unbounded
    STUBBORN = 2  # for an inverse that is known to be bounded


class Core:
    """It keeps its last solution, from which the next one starts."""

    def __init__(self, pencil: Pencil) -> None:
        self.pencil, self.channels = pencil, Channels(pencil)
        self.entries = sum(len(group.channels) ** 2 for group in self.channels.groups)
        self._length = longest_number(pencil.scalars)
        self._example: Values | None = None  # that of the last solution
        self._bits, self._values = 0, dict[Place, acb]()
        self._near: Energies | None = None
        self._failed: tuple[Values | None, int] = None, -1  # the last vain search: where, how hard

    def renamed(self, names: Mapping[Any, sympy.Symbol]) -> "Core":
        """Return the core with other names for the symbols in its entries."""
        pencil = self.pencil
        matrices = (tuple((k, x.xreplace(names)) for k, x in a.items()) for a in pencil.matrices)
        return _shared_core(pencil.sizes, tuple(pencil.coefficients), *matrices)

    def solve(self, example: Values, bits: int, search: Search) -> dict[Place, acb]:
        """Return w, and σ where that is no multiple of w."""
        ENTRIES.require(self.entries)
        example = {symbol: example[symbol] for symbol in self.pencil.free_symbols}
        with lock:
            if example != self._example or bits > self._bits:
                bits = max(bits, _LEAST_BITS)
                values = self._solve(example, bits, search)
                self._example, self._bits, self._values = example, bits, values
            return self._values

    def _solve(self, example: Values, bits: int, search: Search) -> dict[Place, acb]:
        numeric = (x.at(example) for x in self.pencil.stacked if not x.is_linear)
        parts = (x.factor.self_energy(x).part for x in numeric)
        length = max(self._length, longest_number(example.values()))
        length += int(max((abs(math.log2(x.scale or 1)) for x in parts if x), default=0))
        with working_bits(bits + 2 * length + _GUARD_BITS):
            equation = CoreEquation.at(self.channels, example)
            done = self._failed[1] if self._failed[0] == example else -1
            stages = range(done + 1, search + 1)
            starts = self._starts(equation, example, length, stages)
            if (sigma := stable_solution(equation, starts, bits, length)) is None:
                self._failed = example, max(done, search)
                raise AccuracyError("0 lies in the spectrum of what is inverted, or too near it.")
            self._near = without_rounding(sigma, bits + length)
            found = {"w": equation.seen(sigma), "σ": sigma}
            return {
                (name, i, j): found[name].get((i, j), acb(0))
                for port in equation.ports
                for name, i, j in product("w" if port.is_linear else "wσ", port.own, port.paired)
            }

    def _starts(
        self, equation: CoreEquation, example: Values, length: int, stages: range
    ) -> Iterator[Energies]:
        """Yield the guesses of some stages of the search, the cheap ones first.

        The larger a core is, the later the stage to which iteration in balls belongs.
        """
        iterated = guesses(equation, self._near, length)
        own_stage = (self.entries > _FEW_ENTRIES) + (self.entries > MOST_ENTRIES)
        if Search.QUICK in stages:
            trials = CHEAP_TRIALS if own_stage == Search.QUICK else 0
            yield from islice(iterated, (self._near is not None) + trials)
        if Search.THOROUGH in stages:
            with suppress(AccuracyError, ZeroDivisionError):
                yield self._in_floats(example)
        if own_stage in stages:
            yield from iterated

    def _in_floats(self, example: Values) -> Energies:
        """Follow the self-adjoint form of the pencil down to the axis, for a guess."""
        g, terms, _ = hermitised_inverse(self.pencil.at(example), roughly=True)
        lift, rows, channels = balls_at(example), range(self.pencil.size), self.channels
        sigma: Energies = {}
        for generator in self.pencil.stacked:
            if not (paired := channels.of(generator.adjoint)):
                continue
            own, layers = channels.of(generator), channels.layers[: len(generator.factor.shares)]
            us = [dense_balls(layer.u, rows, paired, lift) for layer in layers]
            vs = [dense_balls(layer.v, own, rows, lift) for layer in layers]
            if (variance := generator.variance) is not None:
                found = -vs[0] * g * us[0] * lift(variance)
            else:  # block (i, j) has the term Uᵢ σ Vⱼ, from which least squares gives σ
                block, pairs = generator.at(example).block, product(enumerate(us), enumerate(vs))
                parts = (adjoint(u) * terms[block(i, j)] * adjoint(v) for (i, u), (j, v) in pairs)
                found = _gram_inverse(us) * reduce(add, parts) * _gram_inverse([*map(adjoint, vs)])
            entries = zip(product(own, paired), found.mid().entries(), strict=True)
            noise = largest_entry(found) * _FLOAT_NOISE
            sigma |= {place: x for place, x in entries if abs(x) > noise}
        return sigma


@lru_cache(maxsize=64)
def _shared_core(sizes: tuple[Any, ...], generators: tuple[Any, ...], *matrices: Hashable) -> Core:
    constant, *others = map(dict, matrices)  # type: ignore[var-annotated, arg-type]
    return Core(Pencil(sizes, 0, constant, dict(zip(generators, others, strict=True))))


class Cores:
    """All the cores of a pencil. Equal ones are solved once, also across pencils."""

    def __init__(self, channels: Channels) -> None:
        self.channels, self.pencil = channels, channels.pencil
        self._relations: dict[Generator, Relation] = {}
        inner = sorted({group.head for group in channels.groups if group.is_inside})
        self._stand_ins: dict[int, dict[Generator, Generator]] = {}  # in each block's core
        self._cores = {block: self._core(block) for block in inner}

    @cached_property
    def means(self) -> dict[Generator, sympy.Expr]:
        """The mean of each generator that is not linear and occurs outside the cores."""
        outside = (group.generator for group in self.channels.groups if not group.is_inside)
        return {x: x.factor.mean for x in outside if not x.is_linear}

    def relation(self, generator: Generator) -> Relation:
        """Return a polynomial relation between σ and w. Outside the cores w is nilpotent."""
        if generator not in self._relations:
            own = [group for group in self.channels.groups if group.generator == generator]
            self._relations[generator] = (
                generator.factor.relation()
                if any(group.is_inside for group in own)
                else nilpotent_relation(generator.factor, len(own))
            )
        return self._relations[generator]

    @property
    def distinct(self) -> list[int]:
        """The first block of each kind that holds a generator."""
        return sorted({core: block for block, core in reversed(self._cores.items())}.values())

    def _core(self, block: int) -> Core:
        number = {row: k for k, row in enumerate(self.channels.blocks[block])}

        def inside(entries: Entries) -> tuple[Any, ...]:
            pairs = (pair for pair in product(number, number) if pair in entries)
            return tuple(((number[i], number[j]), entries[i, j]) for i, j in pairs)

        terms = {x: own for x, a in self.pencil.coefficients.items() if (own := inside(a))}
        sizes = tuple(self.pencil.sizes[row] for row in number)
        self._stand_ins[block] = stand_ins = _numbered_names(terms)
        generators = tuple(stand_ins.values())
        return _shared_core(sizes, generators, inside(self.pencil.constant), *terms.values())

    def solve(
        self, example: Values, bits: int, search: Search = Search.THOROUGH
    ) -> dict[Place, acb]:
        """Return w and σ inside the cores."""
        solved = {core: core.solve(example, bits, search) for core in set(self._cores.values())}
        values: dict[Place, acb] = {}
        for core, number in self.numbered():
            values |= {(name, number[i], number[j]): x for (name, i, j), x in solved[core].items()}
        return values

    def numbered(self) -> Iterator[tuple[Core, list[int]]]:
        """Yield the core of each block, with the number that each of its channels has here."""
        for block, core in self._cores.items():
            groups, stand_ins = self.channels.groups_in(block), self._stand_ins[block]
            own = {stand_ins.get(x.generator, x.generator): x.channels for x in groups}
            yield core, [channel for x in core.channels.groups for channel in own[x.generator]]


def _numbered_names(generators: Iterable[Generator]) -> dict[Generator, Generator]:
    """Rename the linear generators in order, so that a core of fresh data equals the last one."""
    names: dict[str, str] = {}
    stand_ins = {}
    for x in generators:
        name = names.setdefault(x.factor.name, f"#{len(names)}")
        stand_ins[x] = replace(x, factor=replace(x.factor, name=name)) if x.is_linear else x
    return stand_ins


def split_places(entries: Mapping[Place, Any]) -> tuple[sparse.Rows, sparse.Rows]:
    """Return w and σ as sparse matrices."""
    matrices: dict[str, sparse.Rows] = {"w": {}, "σ": {}}
    for (name, i, j), value in entries.items():
        matrices[name].setdefault(i, {})[j] = value
    return matrices["w"], matrices["σ"]


def _gram_inverse(matrices: list[acb_mat]) -> acb_mat:
    return inverse(reduce(add, (adjoint(matrix) * matrix for matrix in matrices)))
