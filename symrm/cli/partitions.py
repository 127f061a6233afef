"""``symrm partitions``: list, count, sample and draw partitions, or describe one."""

import argparse
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import sympy

import symrm as rm
from symrm.cli.common import Commands, add_command, save_figure
from symrm.combinatorics.lattices.plotting import DRAWN, figure_size
from symrm.errors import InputError
from symrm.exact.numbers import as_count, as_generator
from symrm.exact.printing.typesetting import scalar_text
from symrm.exact.size_limits import Limit

LISTED = Limit("listed_partitions", 10**7, "number of partitions to print")

_EXAMPLES = """examples:
  symrm partitions 4
  symrm partitions 6 --pairs --noncrossing --draw
  symrm partitions 100 --blocks 7 --count
  symrm partitions 20 --noncrossing --random 3 --seed 1 --tikz
  symrm partitions 4 --noncrossing --plot lattice.pdf
  symrm partitions "1,4|2,3|5"
"""


@lru_cache(maxsize=2**14)
def _as_set(block: tuple[int, ...]) -> str:
    return "{" + ", ".join(map(str, block)) + "}"


def _as_sets(partition: rm.Partition) -> str:
    return "{" + ", ".join(map(_as_set, partition.blocks)) + "}"


_FORMATS: dict[str, tuple[Callable[[rm.Partition], str], str]] = {
    "draw": (lambda p: f"{p}\n", "draw each partition as text"),
    "tikz": (rm.Partition.to_tikz, "print a TikZ picture of each"),
    "svg": (rm.Partition.to_svg, "print an SVG picture of each, one to a line"),
    "csv": (lambda p: ",".join(map(str, p.labels)), "print rows of block labels, from 0"),
    "json": (lambda p: json.dumps(p.blocks), "print a JSON list of lists of blocks"),
}


def register(commands: Commands) -> None:
    summary = "list, count, sample or draw the partitions of 1…N, or describe one"
    parser = add_command(commands, "partitions", summary, _EXAMPLES, run)
    parser.add_argument("subject", metavar="N", help='a number, or a partition such as "1,3|2"')
    parser.add_argument("--noncrossing", action="store_true", help="only non-crossing partitions")
    parser.add_argument("--interval", action="store_true", help="only partitions into intervals")
    parser.add_argument("--pairs", action="store_true", help="only partitions into pairs")
    parser.add_argument("--blocks", type=int, metavar="K", help="only those with K blocks")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--count", action="store_true", help="print only how many there are")
    action.add_argument("--first", type=int, metavar="K", help="list only the first K")
    action.add_argument(
        "--random", type=int, nargs="?", const=1, metavar="K", help="draw K at random, uniformly"
    )
    action.add_argument("--plot", metavar="FILE", help="save a picture of the lattice")
    parser.add_argument("--seed", type=int, help="the seed for --random")
    style = parser.add_mutually_exclusive_group()
    for name, (_, meaning) in _FORMATS.items():
        style.add_argument(
            f"--{name}", dest="format", action="store_const", const=name, help=meaning
        )


def run(options: argparse.Namespace) -> None:
    family = {
        name: getattr(options, name) for name in ("noncrossing", "interval", "pairs", "blocks")
    }
    if not re.fullmatch(r"\s*[-+]?[0-9]{1,100}\s*", options.subject):
        partition = _read_partition(options.subject)
        if any(family.values()) or options.count or options.plot or options.first or options.random:
            raise InputError("A single partition takes only a format. For a family, give a number.")
        if options.format:
            _print_all([partition], options.format)
        else:
            _describe(partition)
        return
    n = int(options.subject)
    if options.count:
        print(scalar_text(sympy.Integer(rm.count_partitions(n, **family))))
    elif options.plot:
        if options.interval or options.pairs or options.blocks is not None:
            raise InputError("--plot draws the lattice of all partitions, or with --noncrossing.")
        _save_lattice(n, options.noncrossing, options.plot)
    elif options.random is not None:
        rng = as_generator(options.seed)
        draws = range(as_count(options.random, "--random"))
        _print_all((rm.random_partition(n, rng=rng, **family) for _ in draws), options.format)
    else:
        first = None if options.first is None else min(as_count(options.first, "--first"), 10**18)
        if first is None:
            LISTED.require(rm.count_partitions(n, **family), "Use --count, --random or --first.")
        _print_all(islice(_members(n, **family), first), options.format)


def _save_lattice(n: int, noncrossing: bool, path: str) -> None:
    DRAWN.require(rm.count_partitions(n, noncrossing))
    lattice = rm.partition_lattice(n, noncrossing)

    def draw(ax: Any) -> None:
        ax.figure.set_size_inches(figure_size(lattice))
        lattice.plot(ax)

    save_figure(draw, path)


def _members(
    n: int, noncrossing: bool, interval: bool, pairs: bool, blocks: int | None
) -> Iterator[rm.Partition]:
    if pairs:  # the first pairing is the only one into intervals
        return islice(rm.pairings(n, noncrossing, blocks=blocks), 1 if interval else None)
    if interval:
        return rm.interval_partitions(n, blocks=blocks)
    return (rm.noncrossing_partitions if noncrossing else rm.set_partitions)(n, blocks=blocks)


def _print_all(partitions: Iterable[rm.Partition], style: str | None) -> None:
    texts = map(_FORMATS[style][0] if style else _as_sets, partitions)
    opening, between, closing = ("[", ",\n ", "]\n") if style == "json" else ("", "\n", "\n")
    if (first := next(texts, None)) is None and style != "json":
        return
    print(opening + (first or ""), end="")
    while some := list(islice(texts, 1 + 10_000 // len(first or " "))):
        print(between + between.join(some), end="")
    print(closing, end="")


def _read_partition(text: str) -> rm.Partition:
    """Read 1,3|2 or {{1, 3}, {2}} or [[1, 3], [2]] or (1 3)(2)."""
    if not re.fullmatch(r"[0-9\s,|{}\[\]()]+", text) or re.search("[0-9]{10}", text):
        raise InputError(
            f'N must be a number of elements or a partition like "1,3|2", not {text[:80]!r}.'
        )
    blocks = (re.findall("[0-9]+", part) for part in re.split(r"[|{}\[\]()]", text))
    return rm.Partition(map(int, block) for block in blocks if block)


def _describe(partition: rm.Partition) -> None:
    facts = {
        "blocks": _as_sets(partition),
        "block type": partition.block_type(),
        "permutation": partition.permutation(),
        "crossings": partition.count_crossings(),
        "Möbius to the top of P(n)": scalar_text(sympy.Integer(partition.mobius())),
    }
    if partition.is_noncrossing():
        mobius = partition.mobius(noncrossing=True)
        facts["Möbius to the top of NC(n)"] = scalar_text(sympy.Integer(mobius))
        facts["Kreweras complement"] = _as_sets(partition.kreweras())
    print(partition, "", *(f"{name}: {value}" for name, value in facts.items()), sep="\n")
