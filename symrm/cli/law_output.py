"""What ``symrm law`` found, as text, LaTeX or JSON."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sympy
from sympy import Expr, Symbol

from symrm.cli.common import wigner_note
from symrm.exact.precise import ComputedReal
from symrm.exact.printing.typesetting import scalar_latex, scalar_text
from symrm.exact.roots import RealRoot
from symrm.exact.state import cached_property
from symrm.exact.symbols import S, z
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import Matrix

_REPORT = ("passed", "verdict", "n", "trials")
_LONGEST = 2000  # characters of a polynomial that is printed unasked
_WIDTH = 110  # characters of LaTeX in a row, which then about fills the page


@dataclass(frozen=True)
class Facts:
    """A fact is None if there is none, and `missing` then has the reason under its name."""

    subject: Any
    wigner: list[str]
    equation: Expr | None
    support: list[tuple[Expr, Expr]] | None
    atoms: dict[Expr, Expr] | None
    moments: list[Expr] | None
    densities: list[tuple[Expr, Any]]
    report: Any
    missing: dict[str, str]
    digits: int
    in_full: bool

    @cached_property
    def names(self) -> dict[RealRoot, Symbol]:
        """Names for the roots that have no closed form, other than the user's own symbols."""
        values = sympy.Tuple(self.support or [], self.moments or [], *(self.atoms or {}).items())
        stem = "r"
        while any(s.name.rstrip("0123456789") == stem for s in self.subject.free_symbols):
            stem += "r"
        roots = sorted(values.atoms(RealRoot), key=lambda root: root.evalf(self.digits + 15))
        return {root: Symbol(f"{stem}{index}") for index, root in enumerate(roots, 1)}

    def roots_by_polynomial(self) -> dict[Expr, list[RealRoot]]:
        polynomials: dict[Expr, list[RealRoot]] = {}
        for root in self.names:
            polynomials.setdefault(root.polynomial, []).append(root)
        return polynomials

    def shown(self, value: Expr) -> Expr:
        """Return a value in terms of the named roots, or in decimals if it has no formula."""
        return value.evalf(self.digits) if value.has(ComputedReal) else value.xreplace(self.names)

    def summary(self, polynomial: Expr) -> str | None:
        """Describe a polynomial that is too long to print."""
        if self.in_full or (length := len(scalar_text(polynomial))) <= _LONGEST:
            return None
        degrees = (f"{_degree(polynomial, x)} in {x}" for x in (S, z) if polynomial.has(x))
        return (
            f"a polynomial of degree {' and '.join(degrees)} "
            f"({length:,} characters; --equation prints it)"
        )


def _degree(polynomial: Expr, variable: Symbol) -> int:
    """Return the degree of a collected polynomial, without the cost of expanding it."""
    return int(max([1, *(p.exp for p in polynomial.atoms(sympy.Pow) if p.base == variable)]))


def _by_terms(equation: Expr, show: Callable[[Expr], str] = scalar_text) -> str:
    """Print an equation with its terms in the order that the Python prompt has."""
    return re.sub(r"\+ - ?", "- ", " + ".join(map(show, equation.as_ordered_terms())))


def as_text(facts: Facts) -> str:
    def exact(value: Expr) -> str:
        return scalar_text(facts.shown(value))

    def listed(pairs: Any, form: str, between: str) -> str:
        text = between.join(form.format(*map(exact, pair)) for pair in pairs) or "none"
        values = [value for pair in pairs for value in pair]
        is_plain = all(v.is_Integer or v.is_infinite or v.has(ComputedReal) for v in values)
        if is_plain or not all(v.is_number for v in values):
            return text
        decimals = (form.format(*(str(v.evalf(facts.digits)) for v in pair)) for pair in pairs)
        return f"{text}\n≈ {between.join(decimals)}"

    rows = [("letters", wigner_note(facts.wigner))] if facts.wigner else []
    for name, show in {
        "equation": lambda equation: facts.summary(equation) or f"{_by_terms(equation)} = 0",
        "support": lambda support: listed(support, "[{}, {}]", " ∪ "),
        "atoms": lambda atoms: listed(atoms.items(), "{1} at {0}", ", "),
        "moments": lambda moments: ", ".join(map(exact, moments)),
    }.items():
        reason = facts.missing.get(name)
        rows.append((name, f"not given. {reason}" if reason else show(getattr(facts, name))))
    for polynomial, roots in facts.roots_by_polynomial().items():
        values = ", ".join(f"{exact(root)} = {root.evalf(facts.digits)!s}" for root in roots)
        solved = facts.summary(polynomial) or f"{scalar_text(polynomial)} = 0"
        rows.append(("where", f"{values}\nsolve{'s' * (len(roots) == 1)} {solved}"))
    rows += [(f"pdf({scalar_text(x)})", str(density)) for x, density in facts.densities]
    rows += [] if facts.report is None else [("check", facts.report.verdict)]
    width = max(len(name) for name, _ in rows) + 2
    return "\n".join(
        f"{name + ':':<{width}}" + text.replace("\n", "\n" + " " * width)
        for name, text in rows
        if text
    )


def as_latex(facts: Facts) -> str:
    def exact(value: Expr) -> str:
        return scalar_latex(facts.shown(value))

    def is_(value: Expr) -> str:
        relation = r"\approx" if value.has(ComputedReal) else "="
        return f"&{relation} {_in_rows(exact(value))}"

    def interval(left: Expr, right: Expr) -> str:
        return rf"\left{'[('[bool(left.is_infinite)]}{exact(left)}, {exact(right)}" + (
            r"\right)" if right.is_infinite else r"\right]"
        )

    notes = [wigner_note(facts.wigner)] if facts.wigner else []
    notes += [f"{name}: {reason}" for name, reason in facts.missing.items()]
    lines = []

    def add_zero(polynomial: Expr, name: str, place: str = "") -> None:
        if summary := facts.summary(polynomial):
            notes.append(f"{name}: {summary}")
        else:
            lines.append(f"0 &= {_in_rows(_by_terms(polynomial, scalar_latex))}{place}")

    if facts.equation is not None:
        add_zero(facts.equation, "equation")
    if facts.support is not None:
        union = r" \cup ".join(interval(*ends) for ends in facts.support) or r"\emptyset"
        lines.append(rf"\operatorname{{supp}} \rho &= {_in_rows(union)}")
    lines += [rf"\mu(\{{{exact(x)}\}}) {is_(mass)}" for x, mass in (facts.atoms or {}).items()]
    lines += [f"m_{{{k}}} {is_(moment)}" for k, moment in enumerate(facts.moments or [], 1)]
    for polynomial, roots in facts.roots_by_polynomial().items():
        lines += [rf"{exact(r)} &\approx {scalar_latex(r.evalf(facts.digits))}" for r in roots]
        places = ", ".join(map(exact, roots))
        add_zero(polynomial, places, rf" \quad \text{{at }} z = {places}")
    for x, density in facts.densities:
        number = scalar_latex(sympy.Float(density, facts.digits))
        lines.append(rf"\rho\left({scalar_latex(x)}\right) &\approx {number}")
    notes += [] if facts.report is None else [facts.report.verdict]
    body = [r"{\allowdisplaybreaks", r"\begin{align*}", " \\\\\n".join(lines), r"\end{align*}}"]
    return "\n".join([*(f"% {' '.join(note.split())}" for note in notes), *body])


def _in_rows(formula: str) -> str:
    """Break a long sum before signs outside braces; its brackets must not be stretchy then."""
    if len(formula) <= _WIDTH:
        return formula
    rows, depth = [""], 0
    for word in formula.replace(r"\left", "").replace(r"\right", "").split(" "):
        if word in ("+", "-", r"\cup") and not depth and len(rows[-1]) > 0.6 * _WIDTH:
            rows.append(r"&\quad")
        rows[-1] += f" {word}"
        depth += word.count("{") - word.count("}")
    return " \\\\\n".join(rows).strip()


def as_json(facts: Facts) -> str:
    def number(value: Expr) -> dict[str, str | None]:
        roots = {
            root: sympy.Function("CRootOf")(root.polynomial, root.index)
            if root.is_AlgebraicNumber  # SymPy's roots need rational coefficients
            else name
            for root, name in facts.names.items()
            if value.has(root)
        }
        return {
            "exact": None if value.has(ComputedReal) else scalar_text(value.xreplace(roots)),
            "decimal": str(value.evalf(facts.digits)) if value.is_number else None,
        }

    result: dict[str, Any] = {"input": repr(facts.subject)}
    forms: dict[str, Callable[[Any], Any]] = {
        "equation": _by_terms,
        "support": lambda support: [list(map(number, interval)) for interval in support],
        "atoms": lambda atoms: [
            {"position": number(x), "mass": number(mass)} for x, mass in atoms.items()
        ],
        "moments": lambda moments: [
            number(moment)["exact"] or str(facts.shown(moment)) for moment in moments
        ],
    }
    for name, show in forms.items():
        result[name] = None if name in facts.missing else show(getattr(facts, name))
    ensembles = leaves(facts.subject) if isinstance(facts.subject, Matrix) else {}
    report = facts.report
    optional = {
        "matrices": {name: ensemble.definition() for name, ensemble in ensembles.items()},
        "wigner": facts.wigner,
        "roots": {
            name.name: {
                "polynomial": scalar_text(root.polynomial),
                "index": root.index,
                "decimal": str(root.evalf(facts.digits)),
            }
            for root, name in facts.names.items()
            if not root.is_AlgebraicNumber
        },
        "at": [{"x": scalar_text(x), "pdf": str(density)} for x, density in facts.densities],
        "check": report is not None and {key: getattr(report, key) for key in _REPORT},
        "missing": facts.missing,
    }
    return json.dumps(result | {key: value for key, value in optional.items() if value}, indent=2)
