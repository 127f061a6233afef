"""Matrix expressions as text and as LaTeX."""

import sympy
from sympy import Expr

from symrm.exact.typesetting import latex_name
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Letter
from symrm.matrices.expression import (
    Entrywise,
    Identity,
    Inverse,
    Matrix,
    Power,
    Product,
    Scaled,
    SquareRoot,
    Sum,
    Zero,
    fold,
)

# A part longer than this is cut short: with shared parts the full text can be exponentially long.
_LONGEST = 5000


def to_text(matrix: Matrix) -> str:
    """Return the expression as one would type it in Python."""
    return str(fold(matrix, _Text().show))


def to_latex(matrix: Matrix) -> str:
    return str(fold(matrix, _Latex().show))


class _ScalarPrinter(sympy.StrPrinter):
    def _print_ImaginaryUnit(self, expr: Expr) -> str:
        return "i"  # beside matrices, I would be read as the identity

    def _print_Exp1(self, expr: Expr) -> str:
        return "e"


class _Text:
    times, dots = "*", "…"
    marks = (".T", ".H", ".H.T")

    def show(self, node: Matrix, parts: list[str]) -> str:
        match node:
            case Letter():
                marks = {(True, False): 0, (True, True): 1, (False, True): 2}
                mark = marks.get((node.transposed, node.conjugated))
                return self.name(node.ensemble.name) + ("" if mark is None else self.marks[mark])
            case Identity() | Zero():
                return "1" if isinstance(node, Identity) else "0"
            case Sum():
                signed = (f" - {p[1:].lstrip()}" if p[0] == "-" else f" + {p}" for p in parts[1:])
                return self.join([parts[0], *signed], "", f" + {self.dots}")
            case Product():
                pairs = zip(node.factors, parts, strict=True)
                factors = [self.group(p) if isinstance(f, Sum) else p for f, p in pairs]
                return self.join(factors, self.times, self.dots)
            case Scaled():
                if isinstance(node.matrix, Identity):
                    return self.scalar(node.coefficient)
                inner = self.group(parts[0]) if isinstance(node.matrix, Sum) else parts[0]
                return self.scaled(node.coefficient, inner)
            case Power(Inverse(), exponent):
                return parts[0].removesuffix(self.raised(-1)) + self.raised(-exponent)
            case Power() | Inverse():
                exponent = node.exponent if isinstance(node, Power) else -1
                return self.base(node.matrix, parts[0]) + self.raised(exponent)
            case SquareRoot():
                return self.root(self.base(node.matrix, parts[0]))
            case Entrywise():
                return self.entrywise(node, parts[0])
        assert isinstance(node, Block)
        is_short = sum(map(len, parts)) < 4 * _LONGEST
        return self.block(node.grid(parts) if is_short else [[self.dots]])

    def join(self, parts: list[str], separator: str, rest: str) -> str:
        length = 0
        for count, part in enumerate(parts):
            if (length := length + len(part)) > _LONGEST:
                return separator.join([*parts[:count], rest]).removeprefix(" + ")
        return separator.join(parts)

    def scaled(self, coefficient: Expr, matrix: str) -> str:
        if not coefficient.is_Add and coefficient.could_extract_minus_sign():
            return "-" + self.scaled(-coefficient, matrix)
        top, bottom = sympy.fraction(coefficient)
        if top != 1:
            factor = self.group(self.scalar(top)) if top.is_Add else self.scalar(top)
            matrix = factor + self.times + matrix
        return matrix if bottom == 1 else self.over(matrix, bottom)

    def base(self, matrix: Matrix, text: str) -> str:
        bare = isinstance(matrix, Letter | Block | Entrywise | SquareRoot)
        return text if bare else self.group(text)

    def name(self, name: str) -> str:
        return name

    def scalar(self, value: Expr) -> str:
        return str(_ScalarPrinter().doprint(value))

    def group(self, text: str) -> str:
        return f"({text})"

    def over(self, text: str, bottom: Expr) -> str:
        return f"{text}/({bottom})" if bottom.is_Add or bottom.is_Mul else f"{text}/{bottom}"

    def raised(self, exponent: int) -> str:
        return f"**{exponent}"

    def root(self, base: str) -> str:
        return f"{base}.sqrt()"

    def entrywise(self, node: Entrywise, text: str) -> str:
        return f"{self.base(node.matrix, text)}.apply({node.function.name})"

    def block(self, grid: list[list[str]]) -> str:
        return "block([" + ", ".join(f"[{', '.join(row)}]" for row in grid) + "])"


class _Latex(_Text):
    times, dots = " ", r"\cdots"
    marks = (r"^{\top}", "^{*}", r"^{*\top}")

    def base(self, matrix: Matrix, text: str) -> str:
        plain = isinstance(matrix, Letter) and matrix is matrix.ensemble
        return text if plain or isinstance(matrix, Block | Entrywise) else self.group(text)

    def name(self, name: str) -> str:
        return latex_name(name)

    def scalar(self, value: Expr) -> str:
        names = {symbol: latex_name(symbol.name) for symbol in value.free_symbols}
        return str(sympy.latex(value, symbol_names=names))

    def group(self, text: str) -> str:
        return rf"\left({text}\right)"

    def over(self, text: str, bottom: Expr) -> str:
        return rf"\frac{{{text}}}{{{self.scalar(bottom)}}}"

    def raised(self, exponent: int) -> str:
        return f"^{{{exponent}}}"

    def root(self, base: str) -> str:
        return base + "^{1/2}"

    def entrywise(self, node: Entrywise, text: str) -> str:
        name, formula = node.function.name, node.function.expression
        if name.isalpha():
            function = rf"\operatorname{{{name}}}"
        elif formula is None or name.isidentifier():
            function = latex_name(name)
        else:
            function = rf"\left[t \mapsto {self.scalar(formula)}\right]"
        return function + self.group(text)

    def block(self, grid: list[list[str]]) -> str:
        return r"\begin{pmatrix}" + r" \\ ".join(map(" & ".join, grid)) + r"\end{pmatrix}"
