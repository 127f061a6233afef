"""A table of moments and cumulants as text, Markdown, LaTeX, CSV or JSON."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sympy
from sympy import Expr

from symrm.exact.printing.typesetting import scalar_latex, scalar_text

_TERMINAL_WIDTH = 100
_PAGE_WIDTH, _PAGE_ROWS = 70, 30  # about what a tabular can hold, in characters and rows
_SHOWN_ROWS, _SHOWN_TERMS, _SHOWN_BITS = 40, 45, 1000  # of an abridged table
_ABRIDGED = "Some of this table is left out; print() and the exports give all of it."


@dataclass(frozen=True)
class Column:
    kind: str | None  # None for the values that were given
    noun: str  # "moment" or "cumulant"
    values: tuple[Expr, ...]
    labels: tuple[str, ...] = ()  # of the rows, unless they are the orders from 1

    @property
    def orders(self) -> Sequence[int | str]:
        return self.labels or range(1, len(self.values) + 1)

    @property
    def name(self) -> str:
        return self.kind or f"{self.noun}s"

    @property
    def title(self) -> str:
        return f"{self.kind or ''} {self.noun}".strip().replace("boolean", "Boolean")

    @property
    def heading(self) -> str:
        return f"{self.title.capitalize()}s"

    @property
    def latex(self) -> str:
        return "m" if self.noun == "moment" else r"\kappa"


def _cells(
    columns: Sequence[Column], show: Callable[[Expr], str], abridged: bool = False
) -> tuple[list[list[str]], bool]:
    """Return the printed values of each column, and whether any were left out."""
    shown = [column.values[: _SHOWN_ROWS if abridged else None] for column in columns]
    summaries = [[abridged and _summary(value) for value in values] for values in shown]
    cells = [
        [summary or show(value) for summary, value in zip(*pair, strict=True)]
        for pair in zip(summaries, shown, strict=True)
    ]
    return cells, len(shown[0]) < len(columns[0].values) or any(map(any, summaries))


def _summary(value: Expr) -> str:
    """Return what stands in for a value that is too long to show, or nothing."""
    if value.is_Rational and max(value.p.bit_length(), value.q.bit_length()) > _SHOWN_BITS:
        return f"≈ {value.evalf(15)!s}"
    terms = sum(len(sympy.Add.make_args(factor)) for factor in sympy.Mul.make_args(value))
    return f"({terms:,} terms)" if terms > _SHOWN_TERMS else ""


def _rows(first: Column, titles: Sequence[str], cells: Sequence[Sequence[str]]) -> list[list[str]]:
    body = zip(first.orders, zip(*cells, strict=True), strict=False)
    return [["order", *titles], *([str(order), *row] for order, row in body)]


def _is_numeric(columns: Sequence[Column]) -> bool:
    return all(value.is_Rational for column in columns for value in column.values)


def as_text(columns: Sequence[Column], abridged: bool = False) -> str:
    cells, is_cut = _cells(columns, scalar_text, abridged)
    rows = _rows(columns[0], [column.title for column in columns], cells)
    widths = [max(map(len, texts)) for texts in zip(*rows, strict=True)]
    if sum(widths) + 2 * len(columns) <= _TERMINAL_WIDTH:
        align = str.rjust if _is_numeric(columns) else str.ljust
        lines = ["  ".join([r[0].rjust(widths[0]), *map(align, r[1:], widths[1:])]) for r in rows]
    else:  # one column after another, with long values wrapped
        lines = []
        for column, texts in zip(columns, cells, strict=True):
            lines += ["", f"{column.title}s"]
            stem = "m" if column.noun == "moment" else "kappa"
            for order, text in zip(column.orders, texts, strict=False):
                lines += _wrapped(f"  {stem}{order} = ", text)
        del lines[0]
    return "\n".join([*map(str.rstrip, lines), *[_ABRIDGED] * is_cut])


def _wrapped(label: str, text: str) -> list[str]:
    """Break a value into lines, before a + or a − alone."""
    lines = [label[:-1]]
    for term in re.split(r" (?=[-+] )", text):
        if len(lines[-1]) >= len(label) and len(lines[-1]) + len(term) >= _TERMINAL_WIDTH:
            lines.append(" " * (len(label) - 1))
        lines[-1] += f" {term}"
    return lines


def as_markdown(columns: Sequence[Column]) -> str:
    return _pipe_table(columns, _cells(columns, _markdown_cell)[0])


def for_notebook(columns: Sequence[Column]) -> str:
    """Return abridged Markdown: a table if that fits, and else one column after another."""
    cells, is_cut = _cells(columns, _notebook_cell, abridged=True)
    width = sum(max(_printed_width(text.replace("$", "")) for text in texts) for texts in cells)
    parts = [_pipe_table(columns, cells)] if width <= _PAGE_WIDTH else []
    for column, texts in () if parts else zip(columns, cells, strict=True):
        parts.append(f"**{column.heading}**")
        parts += [
            f"${column.latex}_{{{j}}} =$ {text}"
            for j, text in zip(column.orders, texts, strict=False)
        ]
    return "\n\n".join([*parts, *[_ABRIDGED] * is_cut])


def _pipe_table(columns: Sequence[Column], cells: Sequence[Sequence[str]]) -> str:
    header, *body = _rows(columns[0], [column.title for column in columns], cells)
    rule = ["---:", *["---:" if _is_numeric(columns) else ":---"] * len(columns)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))


def _markdown_cell(value: Expr) -> str:
    if value.is_Rational:
        return scalar_text(value)
    if not all(atom.name.isidentifier() for atom in _named(value)):
        # In a code span, no Markdown or HTML in a name takes effect.
        return "`" + scalar_text(value).replace("`", r"\x60").replace("|", r"\|") + "`"
    return "$" + scalar_latex(value).replace("|", r"\vert ") + "$"


def _notebook_cell(value: Expr) -> str:
    """Set each term as a formula of its own, for the browser to break the lines between them.

    MathJax would break one long formula at the width of a column that it has not yet filled.
    """
    if not (cell := _markdown_cell(value)).startswith("$"):
        return cell
    terms, depth = [""], 0
    for piece in re.split(r" (?=[-+] )", cell[1:-1]):
        if not depth and terms[-1]:
            terms.append("{}")
        terms[-1] += piece
        depth += len(re.findall(r"{|\\left\b", piece)) - len(re.findall(r"}|\\right\b", piece))
    return " ".join(f"${term}$" for term in terms)


def _named(value: Expr) -> set[Expr]:
    return value.atoms(sympy.Symbol, sympy.core.function.AppliedUndef)


def as_latex(columns: Sequence[Column], document: bool) -> str:
    cells, _ = _cells(columns, _latex_cell)
    width = sum(
        max(len(column.kind or ""), len(column.noun), *map(_printed_width, texts)) + 3
        for column, texts in zip(columns, cells, strict=True)
    )
    if width + 5 <= _PAGE_WIDTH and len(cells[0]) <= _PAGE_ROWS:
        kinds = [column.title.rpartition(" ")[0] for column in columns]
        nouns = [column.noun for column in columns]
        rows = [
            ["", *kinds],
            *_rows(columns[0], nouns, [[f"${text}$" for text in texts] for texts in cells]),
        ]
        body = [" & ".join(row) + r" \\" for row in rows]
        layout = "r" + ("r" if _is_numeric(columns) else "l") * len(columns)
        lines = [
            rf"{{\renewcommand{{\arraystretch}}{{1.3}}\begin{{tabular}}{{{layout}}}",
            *(r"\hline", *body[:2], r"\hline", *body[2:], r"\hline"),
            r"\end{tabular}}",
        ]
    else:  # paragraphs, which TeX breaks across lines and pages
        lines = [r"\begin{flushleft}\setlength{\lineskiplimit}{3pt}\setlength{\lineskip}{3pt}"]
        for column, texts in zip(columns, cells, strict=True):
            lines.append(rf"\medskip\textbf{{{column.heading}}}\par\nobreak")
            for order, text in zip(column.orders, texts, strict=False):
                line = rf"\smallskip\hangindent=3em ${column.latex}_{{{order}}} = {text}$\par"
                lines += textwrap.wrap(
                    line, break_long_words=False, break_on_hyphens=False, width=100
                )
        lines.append(r"\end{flushleft}")
    if document:
        preamble = [r"\documentclass{article}", r"\usepackage{amsmath}", r"\begin{document}"]
        lines = [*preamble, r"\noindent", *lines, r"\end{document}"]
    return "\n".join(lines)


def _latex_cell(value: Expr) -> str:
    """Typeset a value; a long one gets no fraction bar or tall brackets, which cannot break."""
    latex = scalar_latex(value)
    if not value.is_Mul or _printed_width(latex) < _PAGE_WIDTH:
        return latex
    top, bottom = sympy.fraction(value)
    if bottom != 1:
        return rf"({_latex_cell(top)})/\allowbreak({_latex_cell(bottom)})"
    return r" \cdot ".join(f"({scalar_latex(factor)})" for factor in value.args)


def _printed_width(latex: str) -> int:
    return len(re.sub(r"\\(left|right|frac)|[{}^_]|(?<=\\)[a-z]+| (?![-+])", "", latex))


def as_csv(columns: Sequence[Column]) -> str:
    cells, _ = _cells(columns, scalar_text)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        _rows(columns[0], [c.name for c in columns], cells)
    )
    return text.getvalue()


def as_json(columns: Sequence[Column]) -> str:
    cells, _ = _cells(columns, scalar_text)
    symbols = {str(s) for column in columns for v in column.values for s in v.free_symbols}
    content = {
        "solve_for": f"{columns[-1].noun}s",
        "symbols": sorted(symbols),
        "order": list(columns[0].orders),
        "columns": {column.name: texts for column, texts in zip(columns, cells, strict=True)},
    }
    return json.dumps(content, indent=2)
