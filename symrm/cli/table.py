"""``symrm table``: moments and cumulants, as formulas or for one distribution."""

import argparse
import re
from typing import Any

import symrm as rm
from symrm.cli.common import (
    Commands,
    add_command,
    add_definitions,
    print_wigner_note,
    read_definitions,
    read_matrix_or_law,
)
from symrm.combinatorics.cumulants import KINDS
from symrm.errors import InputError
from symrm.matrices.parser import parse_scalar
from symrm.matrices.parser.ambiguities import MIXED_SEPARATORS
from symrm.matrices.parser.source import LABEL

# Each name's constructor in sympy.stats, and its parameters with their defaults.
_CLASSICAL: dict[str, tuple[str, dict[str, str | None]]] = {
    "bernoulli": ("Bernoulli", {"p": "1/2"}),
    "beta": ("Beta", {"a": None, "b": None}),
    "binomial": ("Binomial", {"trials": None, "p": "1/2"}),
    "chisquare": ("ChiSquared", {"degrees": None}),
    "exponential": ("Exponential", {"rate": "1"}),
    "gamma": ("Gamma", {"shape": None, "scale": "1"}),
    "geometric": ("Geometric", {"p": "1/2"}),
    "laplace": ("Laplace", {"mean": "0", "scale": "1"}),
    "lognormal": ("LogNormal", {"mean": "0", "std": "1"}),
    "normal": ("Normal", {"mean": "0", "std": "1"}),
    "poisson": ("Poisson", {"rate": "1"}),
    "rademacher": ("Rademacher", {}),
    "student": ("StudentT", {"degrees": None}),
    "uniform": ("Uniform", {"left": "0", "right": "1"}),
}
_SPELLINGS = {
    "chi2": "chisquare",
    "chisquared": "chisquare",
    "gaussian": "normal",
    "studentt": "student",
}
_NUMBER = r"[-+−]?[0-9.]+(?:[eE][-+]?[0-9]+|/[0-9]+)?"

_EXAMPLES = """examples:
  symrm table --order 8 --kind free --latex
  symrm table "mp(c)" --kind free boolean
  symrm table "A + X" --let "A=wishart(1/2)" --order 10 --csv
  symrm table "poisson(lambda)" --json
  symrm table "0, 1, 0, 3, 0, 15" --markdown
  symrm table "1, 1, 1, 1" --solve-for moments

classical distributions:
"""


def _signature(name: str) -> str:
    parameters = _CLASSICAL[name][1].items()
    return f"{name}({', '.join(key + (f'={value}' if value else '') for key, value in parameters)})"


def register(commands: Commands) -> None:
    examples = _EXAMPLES + "".join(f"  {_signature(name)}\n" for name in _CLASSICAL)
    summary = "print an exact table of moments and cumulants"
    parser = add_command(commands, "table", summary, examples, run)
    parser.add_argument(
        "source",
        nargs="?",
        help="a law, a matrix expression, a classical distribution or a list of moments from "
        "order 1; without it, the general formulas",
    )
    parser.add_argument(
        "--order", type=int, metavar="K", help="the last order (6, or a list's own)"
    )
    parser.add_argument(
        "--kind",
        nargs="+",
        action="extend",
        help=f"any of {', '.join(KINDS)}, or all (default: classical free)",
    )
    parser.add_argument(
        "--solve-for",
        choices=["cumulants", "moments"],
        default="cumulants",
        help="with moments, the source is a list of cumulants",
    )
    add_definitions(parser)
    style = parser.add_mutually_exclusive_group()
    for name in ("LaTeX", "Markdown", "CSV", "JSON"):
        flag = name.lower()
        style.add_argument(
            f"--{flag}", dest="format", action="store_const", const=flag, help=f"print {name}"
        )
    parser.add_argument("--document", action="store_true", help="print LaTeX as a whole file")


def run(options: argparse.Namespace) -> None:
    kinds = " ".join(options.kind or ["classical free"]).replace(",", " ").split()
    if options.document and options.format not in (None, "latex"):
        raise InputError(f"--document goes with --latex, not with --{options.format}.")
    source = None if options.source is None else _read_source(options.source.strip(), options)
    table = rm.cumulant_table(
        rm.law(source) if isinstance(source, rm.Matrix) else source,
        options.order,
        kind=KINDS if kinds == ["all"] else kinds,
        solve_for=options.solve_for,
    )
    if options.document:
        print(table.to_latex(document=True))
    else:
        print(getattr(table, f"to_{options.format}")().rstrip() if options.format else table)
    print_wigner_note(source, options, "latex" if options.document else options.format)


def _read_source(text: str, options: argparse.Namespace) -> Any:
    definitions = read_definitions(options)
    text = text.replace("；", ";").replace("，", ",")
    if re.fullmatch(_NUMBER, text):
        raise InputError(
            f'A single number is ambiguous. Write --order {text}, or "[{text}]" for a list.'
        )
    if call := re.fullmatch(r"([\w -]+?)\s*(?:\((.*)\))?", text, re.DOTALL):
        name = re.sub("[-_ ]", "", call[1].lower())
        if _SPELLINGS.get(name, name) in _CLASSICAL and call[1] not in definitions:
            return _classical(_SPELLINGS.get(name, name), _items(call[2] or ""), definitions)
    inside = re.fullmatch(r"\[([^][]*)\]|\{([^{}]*)\}|\(([^()]*[,;][^()]*)\)", text)
    items = _items(inside[inside.lastindex or 0] if inside else text)
    is_labelled = len(items) == 2 and re.search(rf"(?:^|quad)\s*{LABEL}$", items[1])
    if len(items) == 1 and all(re.fullmatch(_NUMBER, word) for word in items[0].split()):
        items = items[0].split()
    elif not inside and (len(items) < 2 or is_labelled):
        return read_matrix_or_law(text, options)
    if spaced := [item for item in items if re.search(r"[0-9]\s+[0-9]", item)]:
        raise InputError(
            f"A list needs a comma or a semicolon between any two values, but has {spaced[0]!r}."
        )
    return [parse_scalar(item, definitions) for item in items]


def _items(text: str) -> list[str]:
    """Split text at the commas or semicolons outside brackets; a last one is allowed."""
    items, start, depth = [], 0, 0
    separators = set()
    for mark in re.finditer(r"[][(){}]|(?<!\\)[,;]", text):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if mark[0] in ",;" and depth == 0:
            items.append(text[start : mark.start()].strip())
            start = mark.end()
            if text[start:].strip():
                separators.add(mark[0])
    if len(separators) > 1:  # as in 0,5; 1,25
        raise InputError(MIXED_SEPARATORS)
    return [*items, last] if (last := text[start:].strip()) else items


def _classical(name: str, items: list[str], definitions: dict[str, Any]) -> Any:
    from sympy import stats

    constructor, defaults = _CLASSICAL[name]
    given: dict[str, str] = {}
    for item, place in zip(items, [*defaults, *[""] * len(items)], strict=False):
        key, _, value = item.rpartition("=")
        if (key := key.strip() or place) not in defaults or key in given:
            raise InputError(f"{_signature(name)} has no place for the argument {item!r}.")
        given[key] = value
    texts = defaults | given
    if missing := [key for key, value in texts.items() if value is None]:
        raise InputError(f"{_signature(name)} needs a value for {missing[0]}.")
    values = [parse_scalar(text or "", definitions) for text in texts.values()]
    try:
        return getattr(stats, constructor)("t", *values)
    except (TypeError, ValueError) as error:
        shown = ", ".join(map(str, values))
        raise InputError(f"There is no distribution {name}({shown}): {error}") from error
