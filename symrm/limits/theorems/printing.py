"""The layout of a theorem, as text and as LaTeX. What is long and repeated gets a name."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import sympy
from sympy import Expr, Symbol
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from symrm.exact.printing.typesetting import latex_name
from symrm.exact.symbols import n
from symrm.limits.fixed.model import Placeholder, with_letters
from symrm.limits.rewriting import split_terms
from symrm.limits.scaling import redefined
from symrm.limits.theorems.lines import TEXT_WIDTH, Formula, Group, latex_lines, text_lines
from symrm.limits.theorems.means import with_scalars
from symrm.matrices.activations.gaussian_mean import GaussianMean, ParametricMean
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Gaussian, Invariant, Letter, Wigner, leaves
from symrm.matrices.expression import (
    Entrywise,
    Identity,
    Inverse,
    Matrix,
    Product,
    Sum,
    add,
    fold,
    multiply,
    scale,
    split_coefficient,
    split_exponent,
    walk,
)
from symrm.matrices.expression.notation import LATEX, TEXT, Binding, Notation

# In characters of text: a piece that gets a name if it is repeated, and one that gets one anyway.
_REPEATED, _LONG = 24, 64
_INTEGRALS = GaussianMean, ParametricMean  # constants of an activation, which always get a name
_SPARED = 14  # characters that the name of a mean has to spare
_NO_RING = "has no ring of eigenvalues around 0"
_NOISE = "a new {} matrix, for the nonlinear part of an activation"


class Statement(NamedTuple):
    """What is printed. A symbol in `traces` stands for the normalised trace of that matrix.

    The claims hold only if the eigenvalues of the matrices in `rings` do not enclose 0.
    """

    claims: Sequence[tuple[Matrix, Expr | Matrix]]
    equations: Mapping[Symbol, Expr]
    definitions: Mapping[Symbol, Expr]
    traces: Mapping[Symbol, Matrix]
    legend: Sequence[tuple[Matrix, Matrix]]
    rings: Sequence[Matrix] = ()

    def shown_traces(self) -> dict[Symbol, Matrix]:
        formulas = (*dict(self.claims).values(), *self.equations.values())
        shown = set().union(*(x.free_symbols for x in (*formulas, *self.definitions.values())))
        return {symbol: matrix for symbol, matrix in self.traces.items() if symbol in shown}

    def parts(self) -> list[Expr | Matrix]:
        tables = self.equations, self.definitions, self.shown_traces()
        return [*chain(*self.claims, *(own.values() for own in tables))]

    def renamed(self, image: Mapping[Expr, Expr]) -> Statement:
        """Put in names for some scalars, and drop the traces that no formula holds."""
        tables = self.equations, self.definitions, self.shown_traces()
        found: list[Any] = [{x: _renamed(y, image) for x, y in own.items()} for own in tables]
        claims = [(x, _renamed(y, image)) for x, y in self.claims]
        return Statement(claims, found[0], found[1], found[2], self.legend, self.rings)


class _PositiveFirst:
    """Prints 1 − γ·df₂ in that order, and a trace as the last factor."""

    def _as_ordered_terms(self, expr: Expr, order: Any = None) -> list[Expr]:
        terms = expr.as_ordered_terms()
        return sorted(
            terms,
            key=lambda x: (x.could_extract_minus_sign(), len(x.free_symbols) > 0, x.count_ops()),
        )


class _Text(_PositiveFirst, StrPrinter):
    def __init__(self, names: Mapping[Symbol, str]) -> None:
        super().__init__()
        self._names = names

    def _print_Symbol(self, symbol: Symbol) -> str:
        return self._names.get(symbol, symbol.name)

    _print_Dummy = _print_Symbol


class _Latex(_PositiveFirst, LatexPrinter):
    def __init__(self, names: Mapping[Symbol, str]) -> None:
        super().__init__()
        self._names = names

    def _print_Symbol(self, symbol: Symbol, style: str = "plain") -> str:
        return self._names.get(symbol) or latex_name(symbol.name)

    def _print_Pow(self, power: Expr) -> str:
        if power.base in self._names and power.exp.is_Integer and power.exp > 1:
            base = self._print(power.base)
            return (
                f"{base}^{{{power.exp}}}"
                if " " not in base
                else rf"\left({base}\right)^{{{power.exp}}}"
            )
        return str(super()._print_Pow(power))


class Page:
    """A statement with its abbreviations."""

    def __init__(self, statement: Statement) -> None:
        parts = statement.parts()
        self._taken = {x.name for own in (*parts, *statement.equations) for x in own.free_symbols}
        self._taken.update(leaves(*(x for x in parts if isinstance(x, Matrix))))
        integrals = {x for own in parts for y in _scalars(own) for x in y.atoms(*_INTEGRALS)}
        constants = {x: Symbol(self._name("c", start=1)) for x in sorted(integrals, key=str)}
        claims, _, _, traces, legend, self._rings = statement = statement.renamed(constants)
        sides = [x for claim in claims for x in claim if isinstance(x, Matrix)]
        self._legend: list[tuple[Matrix | Symbol, Matrix | Expr]] = []
        self._notes: list[tuple[Matrix, str]] = []
        self._labels: dict[Symbol, Symbol] = {}
        short = self._abbreviated([*sides, *traces.values()])
        self._legend += [*legend, *((name, x) for x, name in constants.items())]
        self._traces = {symbol: short[matrix] for symbol, matrix in traces.items()}
        # The name of Z.T*Z/90 may have left a factor of 90 inside a trace.
        factors = {x: split_coefficient(own)[0] for x, own in self._traces.items()}
        factors = {x: factor for x, factor in factors.items() if factor.is_Rational and factor != 1}
        self._traces |= {x: self._traces[x] / factor for x, factor in factors.items()}
        claims, equations, definitions, *_ = statement.renamed(
            {x: y * x for x, y in factors.items()}
        )
        self._claims = [(short[x], short[y] if isinstance(y, Matrix) else y) for x, y in claims]
        self._equations = [
            (sympy.S.Zero, side - x) if x in sympy.Add.make_args(side) else (x, side)
            for x, side in equations.items()
        ]
        self._definitions = list(definitions.items())
        self._name_scalars(traces)

    def _name(self, *stems: str, start: int = 0) -> str:
        names = (f"{stem}{k or ''}" for k in count(start) for stem in stems)
        self._taken.add(name := next(name for name in names if name not in self._taken))
        return name

    def _abbreviated(self, matrices: list[Matrix]) -> dict[Matrix, Matrix]:
        """Name inverses, long sums, and the terms of inverted sums that occur elsewhere too."""
        images = {matrix: matrix for matrix in matrices}
        for name, added in leaves(*matrices).items():
            if isinstance(added, Gaussian | Wigner) and name.startswith("Z["):
                short = redefined(added, name=self._name("Z"))
                self._notes.append((short, _NOISE.format(type(added).__name__)))
            elif name.startswith("1["):
                short = Placeholder(self._name("u"), *added.shape, (False, False))
                self._notes.append((short, f"the column of {added.shape[0]} ones"))
            else:
                continue
            images = {key: with_letters(x, {name: short}) for key, x in images.items()}
        while (found := _worth_a_name(list(images.values()), self._legend)) is not None:
            piece, stems, start = found
            symmetry = piece == piece.H, False
            field = "complex" if piece.T != piece.H else "real"
            letter = Placeholder(self._name(*stems, start=start), *piece.shape, symmetry, field)
            images = {key: _with_letter(x, piece, letter) for key, x in images.items()}
            self._legend = [(name, _with_letter(x, piece, letter)) for name, x in self._legend]
            self._legend.append((letter, piece))
        return images

    def _name_scalars(self, traces: Mapping[Symbol, Matrix]) -> None:
        """Name the degrees of freedom, repeated means, and long sums inside formulas."""
        sides = [side for _, side in (*self._claims, *self._equations)]
        scalars = [x for side in sides for x in _scalars(side)]
        uses = Counter(x for own in scalars for x in sympy.preorder_traversal(own))
        terms = (x for side in (*sides, *dict(self._definitions).values()) for x in _summands(side))
        long_terms = (x for x in terms if len(self._term(x, TEXT)) > TEXT_WIDTH)
        crowded = set().union(*(x.free_symbols for x in long_terms))
        orders = {x: _freedom(traces[x]) for x in traces if x in uses or x in crowded}
        is_one = len({x[0] for x in orders.values() if x}) == 1
        for symbol, own in sorted(orders.items(), key=lambda x: x[1][1] if x[1] else len(uses)):
            spared = (uses[symbol] - 1) * len(str(self._traces[symbol]))
            if own and is_one:
                name = self._name(f"df{own[1]}")
            elif symbol in crowded or spared > _SPARED:
                name = self._name("t", start=1)
            else:
                continue
            self._labels[symbol] = Symbol(name)
            self._legend.append((Symbol(name), symbol))
        sums: list[tuple[Symbol, Expr]] = []
        while (piece := self._long_sum([*scalars, *(x for _, x in sums)])) is not None:
            image = {piece: (symbol := Symbol(self._name("D", start=1)))}
            scalars = [x.xreplace(image) for x in scalars]
            self._claims = [(left, _renamed(x, image)) for left, x in self._claims]
            self._equations = [(left, x.xreplace(image)) for left, x in self._equations]
            sums = [*((name, x.xreplace(image)) for name, x in sums), (symbol, piece)]
        self._legend += sums

    def _long_sum(self, formulas: list[Expr]) -> Expr | None:
        inner = (x for own in formulas for y in own.args for x in sympy.postorder_traversal(y))
        uses = Counter(x for x in inner if x.is_Add)
        lengths = ((x, len(self._scalar(x, TEXT))) for x in uses)
        return next(
            (x for x, size in lengths if size > (_REPEATED if uses[x] > 1 else _LONG)), None
        )

    def _trace(self, matrix: Matrix, notation: Notation, is_factor: bool = False) -> str:
        text = self._matrix(matrix, notation)
        if matrix.shape == (1, 1):
            return text if notation is LATEX or not is_factor else f"({text})"
        return rf"\operatorname{{tr}}\left[{text}\right]" if notation is LATEX else f"tr({text})"

    def _scalar(self, value: Expr, notation: Notation, is_legend: bool = False) -> str:
        held = value.free_symbols
        names = {
            x: self._trace(self._traces[x], notation, x != value)
            for x in held & self._traces.keys()
        }
        labels = {} if is_legend else {x: self._labels[x] for x in held & self._labels.keys()}
        names |= {x: _name_in(label, notation) for x, label in labels.items()}
        # Symbols are printed in the order of their names, and means belong at the end.
        last = {x: Symbol(f"~{labels.get(x, x).name}") for x in names}
        printer = (_Latex if notation is LATEX else _Text)({last[x]: names[x] for x in names})
        return str(printer.doprint(value.xreplace(last)))

    def _matrix(self, matrix: Matrix, notation: Notation) -> str:
        return str(fold(matrix, lambda node, parts: node.written(notation, parts)))

    def _term(self, term: Expr | Matrix, notation: Notation, is_legend: bool = False) -> str:
        """Write a term of a right side. In an equivalent, a whole factor precedes its matrix."""
        if not isinstance(term, Matrix):
            return self._scalar(term, notation, is_legend)
        coefficient, rest = split_coefficient(term)
        if isinstance(rest, Block) and not is_legend:
            grid = [[self._sum(x, notation) for x in row] for row in rest.rows]
            matrix = notation.block(grid)
        elif is_legend or (coefficient == 1 and not isinstance(rest, Identity)):
            return self._matrix(term, notation)
        else:
            matrix = self._matrix(rest, notation)
            matrix = matrix if not isinstance(rest, Sum) else notation.factor(matrix, Binding.SUM)
        if isinstance(rest, Identity):
            return self._scalar(coefficient, notation)
        sign = "-" * (coefficient.could_extract_minus_sign() and not coefficient.is_Add)
        factor = self._scalar(own := -coefficient if sign else coefficient, notation)
        if own.is_Add or (notation is TEXT and sympy.denom(own) != 1):
            factor = notation.factor(factor, Binding.SUM)
        return sign + (matrix if own == 1 else factor + notation.times + matrix)

    def _sum(self, matrix: Matrix, notation: Notation) -> str:
        return notation.sum([self._term(x, notation) for x in _summands(matrix)])

    def _groups(self, notation: Notation) -> Iterator[Group]:
        tends = r"\asymp" if notation is LATEX else "≈"

        def formula(left: Any, relation: str, right: Any, is_legend: bool = False) -> Formula:
            is_bare = is_legend and (isinstance(right, Matrix) or right.is_Symbol)
            terms = [self._term(x, notation, is_bare) for x in _summands(right)]
            return Formula(f"{self._left(left, right, notation)} {relation}", terms)

        legend = sorted(self._legend, key=lambda pair: isinstance(pair[0], Symbol))
        words, gap = (r"\text{{{}}}", r"\;") if notation is LATEX else ("{}", "")
        notes = [
            Formula(f"{self._matrix(x, notation)} =", [words.format(y)]) for x, y in self._notes
        ]
        groups = {
            "": [formula(x, tends, y) for x, y in self._claims],
            "where": [formula(x, "=", y) for x, y in self._equations],
            "with": [formula(x, "=", y, is_legend=True) for x, y in legend] + notes,
            "and the unknowns are the limits": [formula(x, tends, y) for x, y in self._definitions],
            "provided that": [
                Formula(self._matrix(x, notation) + gap, [words.format(_NO_RING)])
                for x in self._rings
            ],
        }
        return ((heading, own) for heading, own in groups.items() if own)

    def _left(self, left: Matrix | Expr, right: object, notation: Notation) -> str:
        if not isinstance(left, Matrix):
            return _name_in(left, notation) if left.is_Symbol else str(left)
        return (self._matrix if isinstance(right, Matrix) else self._trace)(left, notation)

    def text(self) -> str:
        return "\n".join(text_lines(list(self._groups(TEXT))))

    def latex(self) -> str:
        """Each line starts at the left margin, since left sides differ much in length."""
        lines = (f"&{line}" for line in latex_lines(list(self._groups(LATEX))))
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


def _name_in(symbol: Symbol, notation: Notation) -> str:
    if notation is LATEX and symbol.name.startswith("df") and symbol.name[2:].isdigit():
        return rf"\mathrm{{df}}_{{{symbol.name[2:]}}}"
    return notation.name(symbol.name)


def _summands(value: Expr | Matrix) -> Sequence[Expr | Matrix]:
    if isinstance(value, Matrix):
        return value.terms if isinstance(value, Sum) else [value]
    return _PositiveFirst()._as_ordered_terms(value)


def _scalars(value: Expr | Matrix) -> list[Expr]:
    """Return a formula, or the coefficients of an equivalent."""
    return [split_coefficient(x)[0] for x in walk(value)] if isinstance(value, Matrix) else [value]


def _renamed(value: Expr | Matrix, image: Mapping[Expr, Expr]) -> Expr | Matrix:
    return with_scalars(value, image) if isinstance(value, Matrix) else value.xreplace(image)


def _factors(matrix: Matrix) -> tuple[Matrix, ...]:
    return matrix.factors if isinstance(matrix, Product) else (matrix,)


def _freedom(mean: Matrix) -> tuple[Matrix, int] | None:
    """Return Σ + κ and k if a mean is the degree of freedom tr Σᵏ·(Σ + κ)⁻ᵏ."""
    match [split_exponent(factor) for factor in _factors(mean)]:
        case [(Letter() as letter, k), (Inverse(matrix=Sum() as base), power)] if k == power:
            if len(base.terms) == 2 and letter in base.terms and not leaves(base - letter):
                return base, k
    return None


def _with_letter(matrix: Any, piece: Matrix, letter: Matrix) -> Matrix:
    """Put a letter in for a piece and for its adjoint, also where they are a run of factors."""
    pairs = [(split_coefficient(x), y) for x, y in ((piece, letter), (piece.H, letter.H))]

    def image(node: Matrix, children: list[Matrix]) -> Matrix:
        is_same = all(map(operator.is_, children, node.children))
        node = _without_common_size(node if is_same else node.rebuild(children))
        for (coefficient, rest), name in pairs:
            run, factors = _factors(rest), _factors(node)
            at = next((k for k in range(len(factors)) if factors[k : k + len(run)] == run), None)
            if at is not None:
                after = factors[at + len(run) :]
                tail = [image(multiply(*after), list(multiply(*after).children))] if after else []
                return multiply(*factors[:at], name / coefficient, *tail)
        return node

    found: Matrix = fold(matrix, image)
    return found


def _without_common_size(node: Matrix) -> Matrix:
    """Write n·C₁ + n·C₂ as n·(C₁ + C₂), so that n cancels against the 1/n outside."""
    terms = node.terms if isinstance(node, Sum) else ()
    powers = {split_coefficient(x)[0].as_independent(n, as_Add=False)[1] for x in terms}
    if len(powers) != 1 or not (power := powers.pop()).is_polynomial(n):
        return node
    return scale(power, add(*(x / power for x in terms)))


def _normalisation(factor: Expr, product: Matrix) -> Expr:
    """Return the part of a factor that divides by sizes, as 1/m does in a·Z·Zᵀ/m."""
    sides = {side for leaf in leaves(product).values() for side in leaf.shape}
    if 1 / factor in sides:
        return factor
    if not factor.has(n):
        is_whole = factor.is_Rational and any(
            x.is_Integer and factor.q % x == 0 for x in sides - {1}
        )
        return sympy.Rational(1, factor.q) if is_whole else sympy.S.One
    return factor.as_independent(n, as_Add=False)[1]


def _worth_a_name(
    shown: list[Matrix], legend: list[tuple[Any, Any]]
) -> tuple[Matrix, str, int] | None:
    """Return the innermost piece that is worth a name, letters for it, and their first number."""
    roots = [*shown, *(piece for _, piece in legend)]
    text = "\n".join(map(str, roots))
    named = {piece for _, piece in legend}
    random = {x for x in leaves(*roots).values() if not (x.is_fixed or isinstance(x, Invariant))}
    for name, piece in legend:
        random |= {name} if random.intersection(leaves(piece).values()) else set()
    inverses = [node for node in walk(*roots) if isinstance(node, Inverse)]

    def holds_random(node: Matrix) -> bool:
        return not random.isdisjoint(leaves(node).values())

    def covariances(inverse: Inverse) -> list[Matrix]:
        common, parts = split_terms(inverse.matrix)
        terms = (split_coefficient(common * x) for x in parts if holds_random(x))
        return [x * _normalisation(factor, x) for factor, x in terms if isinstance(x, Product)]

    def candidates() -> Iterator[tuple[Matrix, str, int]]:
        others = {x for node in inverses for x in covariances(node)}
        is_numbered = len(others) > 1 or any(str(name) == "C1" for name, _ in legend)
        for node in walk(*roots):
            if isinstance(node, Inverse):
                yield from ((x, "C", is_numbered) for x in covariances(node))
                kin = sum(holds_random(x) == holds_random(node) for x in inverses)
                yield node, "R" if holds_random(node) else "G", kin > 1
            elif isinstance(node, Sum | Entrywise) and all(x.matrix != node for x in inverses):
                flips = [str(x).count(".T") + str(x).count(".H") for x in (node, node.H)]
                yield node.H if flips[1] < flips[0] and str(node.H) in text else node, "FABM", 0

    for piece, stems, start in candidates():
        rest = split_coefficient(piece)[1]
        own = str(inner := rest.matrix if isinstance(rest, Inverse) else rest)
        uses = text.count(own) + (text.count(str(rest.H)) if rest != rest.H else 0)
        is_frequent = stems == "R" and uses > 2 and inner.children
        least = 0 if is_frequent else _REPEATED / (1 + holds_random(piece))
        is_long = len(own) > _LONG and piece not in shown
        if piece not in named and (is_long or (uses > 1 and len(own) > least)):
            return piece, stems, int(start)
    return None
