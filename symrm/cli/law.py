"""``symrm law``: the limiting spectrum of an expression, or a named law."""

import argparse
import json
from collections.abc import Callable
from typing import Any

import sympy
from sympy import Expr

import symrm as rm
from symrm.cli.common import (
    Commands,
    add_command,
    add_definitions,
    read_definitions,
    read_matrix_or_law,
    save_figure,
)
from symrm.errors import InputError, NoMomentsError, SizeLimitError, UnsupportedError
from symrm.exact.numbers import as_count, as_digits
from symrm.exact.precise import ComputedReal
from symrm.exact.roots import RealRoot
from symrm.exact.typesetting import scalar_latex, scalar_text
from symrm.matrices.parser import parse_scalar

_EXAMPLES = """examples:
  symrm law "XY + YX + X^2"
  symrm law "XY + YX + X^2" --at 1 --digits 50
  symrm law "i(XY - YX)" --check --plot commutator.png
  symrm law "A B A + X" --let "A=wishart(1/2)" --let "B=discrete(-1, 1)"
  symrm law "X X^T/n" --let "X=gaussian(gamma n, n)" --latex
  symrm law "sample_covariance([3, 15], 1/5)" --moments 10 --json

The exit status is 0, or 1 if --check fails, or 2 for bad input.
"""


def register(commands: Commands) -> None:
    summary = "find the limiting spectrum of a matrix expression, or describe a named law"
    parser = add_command(commands, "law", summary, _EXAMPLES, run)
    parser.add_argument("expression", metavar="EXPR")
    add_definitions(parser)
    parser.add_argument("--moments", type=int, default=6, metavar="K", help="how many (default 6)")
    parser.add_argument(
        "--at", action="append", default=[], metavar="X", help="print the density at X"
    )
    parser.add_argument(
        "--digits", type=int, default=15, metavar="D", help="digits of decimals (default 15)"
    )
    style = parser.add_mutually_exclusive_group()
    style.add_argument("--latex", action="store_true", help="print LaTeX")
    style.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--check", action="store_true", help="compare with sampled matrices")
    parser.add_argument("--seed", type=int, help="the seed for --check")
    parser.add_argument("--plot", metavar="FILE", help="save a picture of the density")


def run(options: argparse.Namespace) -> int:
    digits, order = as_digits(options.digits), as_count(options.moments, "--moments")
    subject = read_matrix_or_law(options.expression, options)
    points = [parse_scalar(text, read_definitions(options)) for text in options.at]
    law = subject if isinstance(subject, rm.Law) else rm.law(subject)
    if points or options.check or options.plot:
        symbols = law.free_symbols.union(*(point.free_symbols for point in points))
        if symbols:
            name = min(map(str, symbols))
            raise InputError(f'--at, --check and --plot need numbers; add --let "{name}=1/2".')
    moments = _found(lambda: law.moments(order), NoMomentsError, UnsupportedError)
    facts = {
        "equation": _found(law.equation, UnsupportedError, SizeLimitError),
        "support": _found(law.support, UnsupportedError),
        "atoms": _found(law.atoms, UnsupportedError),
        "moments": moments,
        "at": [(x, law.pdf(x, dps=digits)) for x in points],
    }
    report = None
    if options.check:
        if subject is law:
            raise InputError(
                "--check samples matrices, so it needs an expression, not a named law."
            )
        report = rm.check(subject, law, rng=options.seed)
    if options.plot:
        save_figure(law.plot if report is None else report.plot, options.plot)
    if options.json:
        print(json.dumps(_as_json(subject, facts, report, digits), indent=2))
    elif options.latex:
        print(_as_latex(facts, report, digits))
    else:
        print(_as_text(facts, report, digits))
    return int(report is not None and not report.passed)


def _found(compute: Callable[[], Any], *absent: type[Exception]) -> Any:
    """Return a fact, or the reason why there is none: the other facts are still worth having."""
    try:
        return compute()
    except absent as reason:
        return str(reason)


def _decimal(value: Expr, digits: int) -> str | None:
    return str(value.evalf(digits)) if value.is_number else None


def _roots_in(facts: dict[str, Any]) -> dict[RealRoot, sympy.Symbol]:
    """Name the algebraic numbers that have no closed form."""
    listed = [facts[name] for name in ("support", "moments") if not isinstance(facts[name], str)]
    atoms = [] if isinstance(facts["atoms"], str) else list(facts["atoms"].items())
    roots = sorted(sympy.Tuple(*listed, atoms).atoms(RealRoot), key=float)
    return {root: sympy.Symbol(f"r{index}") for index, root in enumerate(roots, 1)}


def _definitions(names: dict[RealRoot, sympy.Symbol]) -> dict[Expr, list[RealRoot]]:
    polynomials: dict[Expr, list[RealRoot]] = {}
    for root in names:
        polynomials.setdefault(root.polynomial, []).append(root)
    return polynomials


def _as_text(facts: dict[str, Any], report: Any, digits: int) -> str:
    names = _roots_in(facts)

    def exact(value: Expr) -> str:
        shown = value.xreplace(names)
        return str(value.evalf(digits)) if value.has(ComputedReal) else scalar_text(shown)

    def both(values: Any, form: str, between: str) -> str:
        text = between.join(form.format(*map(exact, pair)) for pair in values)
        numbers = [value for pair in values for value in pair]
        if all(v.is_Integer or v.is_infinite or v.has(ComputedReal) for v in numbers) or not all(
            v.is_number for v in numbers
        ):
            return text or "none"
        decimals = (form.format(*(_decimal(v, digits) for v in pair)) for pair in values)
        return f"{text}\n≈ {between.join(decimals)}"

    show: dict[str, Callable[[Any], str]] = {
        "equation": lambda equation: f"{equation} = 0",
        "support": lambda support: both(support, "[{}, {}]", " ∪ "),
        "atoms": lambda atoms: both(list(atoms.items()), "{1} at {0}", ", "),
        "moments": lambda moments: ", ".join(map(exact, moments)),
    }
    rows = [
        (name, f"not given. {facts[name]}" if isinstance(facts[name], str) else form(facts[name]))
        for name, form in show.items()
    ]
    for polynomial, roots in _definitions(names).items():
        values = ", ".join(f"{names[root]} = {root.evalf(digits)}" for root in roots)
        rows.append(
            ("where", f"{values}\nsolve{'s' * (len(roots) == 1)} {scalar_text(polynomial)} = 0")
        )
    for x, density in facts["at"]:
        rows.append((f"pdf({x})", str(density)))
    rows += [] if report is None else [("check", report.verdict)]
    width = max(len(name) for name, _ in rows) + 2
    return "\n".join(
        f"{name + ':':<{width}}" + text.replace("\n", "\n" + " " * width)
        for name, text in rows
        if text
    )


def _as_latex(facts: dict[str, Any], report: Any, digits: int) -> str:
    names = _roots_in(facts)

    def exact(value: Expr) -> str:
        return scalar_latex(
            value.evalf(digits) if value.has(ComputedReal) else value.xreplace(names)
        )

    show: dict[str, Callable[[Any], list[str]]] = {
        "equation": lambda equation: [f"0 &= {scalar_latex(equation)}"],
        "support": lambda support: [
            r"\operatorname{supp} &= "
            + (
                r" \cup ".join(rf"\left[{exact(a)}, {exact(b)}\right]" for a, b in support)
                or r"\emptyset"
            )
        ],
        "atoms": lambda atoms: [rf"\mu(\{{{exact(x)}\}}) &= {exact(m)}" for x, m in atoms.items()],
        "moments": lambda moments: [f"m_{{{k}}} &= {exact(m)}" for k, m in enumerate(moments, 1)],
    }
    notes = [f"{name}: {facts[name]}" for name in show if isinstance(facts[name], str)]
    notes += [] if report is None else [report.verdict]
    lines = [
        line
        for name, form in show.items()
        if not isinstance(facts[name], str)
        for line in form(facts[name])
    ]
    for polynomial, roots in _definitions(names).items():
        lines += [rf"{exact(root)} &\approx {scalar_latex(root.evalf(digits))}" for root in roots]
        places = ", ".join(map(exact, roots))
        lines.append(rf"0 &= {scalar_latex(polynomial)} \quad \text{{at }} z = {places}")
    for x, density in facts["at"]:
        number = scalar_latex(sympy.Float(density, digits))
        lines.append(rf"\rho\left({scalar_latex(x)}\right) &\approx {number}")
    body = [r"\begin{align*}", " \\\\\n".join(lines), r"\end{align*}"]
    return "\n".join([*(f"% {' '.join(note.split())}" for note in notes), *body])


def _as_json(subject: Any, facts: dict[str, Any], report: Any, digits: int) -> dict[str, Any]:
    def exact(value: Expr) -> str | None:
        roots = {r: sympy.Function("CRootOf")(r.polynomial, r.index) for r in value.atoms(RealRoot)}
        return None if value.has(ComputedReal) else scalar_text(value.xreplace(roots))

    def number(value: Expr) -> dict[str, str | None]:
        return {"exact": exact(value), "decimal": _decimal(value, digits)}

    show: dict[str, Callable[[Any], Any]] = {
        "equation": scalar_text,
        "support": lambda support: [list(map(number, interval)) for interval in support],
        "atoms": lambda atoms: [
            {"position": number(x), "mass": number(m)} for x, m in atoms.items()
        ],
        "moments": lambda moments: [exact(m) or _decimal(m, digits) for m in moments],
    }
    missing = {name: facts[name] for name in show if isinstance(facts[name], str)}
    result: dict[str, Any] = {"input": repr(subject)}
    result |= {name: None if name in missing else form(facts[name]) for name, form in show.items()}
    at = [{"x": scalar_text(x), "pdf": str(p)} for x, p in facts["at"]]
    check = report is not None and {"passed": report.passed, "verdict": report.verdict}
    return result | {
        name: value
        for name, value in {"at": at, "check": check, "missing": missing}.items()
        if value
    }
