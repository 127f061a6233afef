"""The grammar, read by recursive descent. Values are built on the way; no text is evaluated.

free     = sum {("⊞" | "⊠") sum}
sum      = term {("+" | "-") term}
term     = signed {["*" | "/"] signed}
signed   = ["-"] primary {"^" exponent | "'" | "†" | "." method}
primary  = number | name | function [arguments] | (…) | {…} | […] | \\frac{…}{…} | matrix
"""

import re
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

import sympy
from sympy import Expr

from symrm.exact.numbers import as_exact
from symrm.exact.size_limits import Limit
from symrm.exact.symbols import n
from symrm.matrices.activations import Activation
from symrm.matrices.ensembles import Gaussian, Wigner, leaves
from symrm.matrices.expression import Matrix, split_coefficient, walk
from symrm.matrices.parser import arithmetic, functions
from symrm.matrices.parser.arithmetic import operand, settled
from symrm.matrices.parser.source import FRACTION_MARK, Source
from symrm.matrices.parser.tokens import Token

NESTING = Limit("text_nesting", 60, "depth of brackets and exponents in parsed text")

CONSTANTS = {"i": sympy.I, "pi": sympy.pi, "e": sympy.E, "n": n, "I": arithmetic.IDENTITY}
_OPENERS = ("name", "function", "(", "[", "{", "⟦", FRACTION_MARK)
_MARKS = {"T": "T", "t": "T", "'": "'", "H": "H", "*": "H", "†": "H"}
_FUNCTION_LETTERS = ("f", "g", "h", "sigma", "phi", "psi")


def undefined_letters(matrix: Matrix, defined: Container[str | None]) -> list[str]:
    """Return the names in parsed text that became Wigner matrices for want of a definition."""
    return [name for name, e in leaves(matrix).items() if name not in defined and e == Wigner(name)]


class Reader:
    """Reads one text. `owner` is the name that an ensemble written in it gets."""

    def __init__(
        self,
        source: Source,
        tokens: list[Token],
        values: Mapping[str, Any],
        constructors: Mapping[str, functions.Function],
        owner: str | None = None,
    ) -> None:
        self._source, self._tokens, self._index = source, tokens, 0
        self._values, self._constructors = values, constructors
        self._owner, self._owner_is_used = owner, False
        self._depth = 0

    def read(self) -> Any:
        value = self._free()
        self._expect("end", "an operator")
        if isinstance(value, Matrix):
            self._refuse_second_normalisation(value)
        return settled(value)

    def _refuse_second_normalisation(self, matrix: Matrix) -> None:
        """Refuse XX^T/n without a definition of X: its author had raw Gaussian entries in mind."""
        for node in walk(matrix):
            coefficient, rest = split_coefficient(node)
            if not sympy.denom(coefficient).has(n):
                continue
            letters = undefined_letters(rest, {*self._values, self._owner})
            if letters and not any(isinstance(e, Gaussian) for e in leaves(rest).values()):
                name = letters[0]
                self._fail(
                    next((t for t in self._tokens if t.text == name), self._tokens[0]),
                    f"{name} has no definition, so it is a Wigner matrix, which is normalised "
                    f"already: {str(node)[:80]} divides it once more by a power of n. For entries "
                    f"of variance 1, define {name}=gaussian(n, n), or gaussian(gamma n, n) for a "
                    f"rectangle. For a Wigner matrix, leave out the n.",
                )

    def _peek(self, ahead: int = 0) -> Token:
        return self._tokens[min(self._index + ahead, len(self._tokens) - 1)]

    def _accept(self, *kinds: str) -> Token | None:
        if (token := self._peek()).kind not in kinds:
            return None
        self._index += 1
        return token

    def _expect(self, kind: str, wanted: str = "") -> Token:
        return self._accept(kind) or self._unexpected(wanted or f"'{kind}'")

    def _unexpected(self, wanted: str) -> NoReturn:
        token = self._peek()
        found = "the end of the text" if token.kind == "end" else repr(token.text[:30])
        before = self._tokens[self._index - 1]
        hint = " An adjoint is X^*." * (before.text == "*")
        hint += " Decimals take a point." * (before.kind == "number" and token.kind == ",")
        self._fail(token, f"Expected {wanted}, but found {found}.{hint}")

    def _fail(self, token: Token, message: str) -> NoReturn:
        self._source.fail(token.position, message)

    def _do(self, token: Token, function: functions.Function, *args: Any) -> Any:
        with self._source.at(token.position):
            return function(*args)

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        self._do(self._peek(), NESTING.require, self._depth)
        yield
        self._depth -= 1

    def _free(self) -> Any:
        operands = [self._sum()]
        if (token := self._peek()).kind not in ("⊞", "⊠"):
            return operands[0]
        while self._accept(token.kind):
            operands.append(self._sum())
        if self._peek().kind in ("⊞", "⊠"):
            self._fail(self._peek(), "⊞ and ⊠ together are ambiguous. Add brackets.")
        kind = "free_add" if token.kind == "⊞" else "free_multiply"
        return self._do(token, functions.make_law, kind, None, operands, {})

    def _sum(self) -> Any:
        self._accept("+")
        terms = [self._term()]
        first = self._peek()
        while token := self._accept("+", "-"):
            term = self._do(token, operand, self._term())
            terms.append(-term if token.kind == "-" else term)
        return self._do(first, arithmetic.total, terms) if terms[1:] else terms[0]

    def _term(self) -> Any:
        first, factors = self._peek(), [self._signed()]
        divisor = None
        while True:
            token = self._peek()
            if self._accept("*"):
                factors.append(self._signed())
                divisor = None
            elif self._accept("/"):
                divisor = self._do(token, operand, self._signed())
                if isinstance(divisor, Matrix):
                    factors = [self._do(first, arithmetic.product, factors)]
                factors[-1] = self._do(token, arithmetic.quotient, factors[-1], divisor)
            elif token.kind in _OPENERS:
                factors.append(self._signed())
                # 1/2 X is half of X for everyone, but X/2n is read in two ways.
                if isinstance(divisor, Matrix) or (
                    divisor is not None
                    and isinstance(factors[-1], Expr)
                    and factors[-1] != arithmetic.IDENTITY
                ):
                    self._fail(token, "It is ambiguous whether this divides too. Add brackets.")
            elif token.kind == "number":
                self._fail(token, "A number is ambiguous after a factor. Put * or ^ before it.")
            else:
                return self._do(first, arithmetic.product, factors) if factors[1:] else factors[0]

    def _signed(self) -> Any:
        minus = self._accept("-")
        value = self._primary()
        while token := self._accept("^", "'", "†", "."):
            if token.kind == "^":
                value = self._raised(value, token)
            elif token.kind == ".":
                value = self._method(value)
            else:
                value = self._do(token, functions.flip, value, _MARKS[token.kind])
        return -self._do(minus, operand, value) if minus else value

    def _raised(self, base: Any, caret: Token) -> Any:
        # t is a mark on a matrix, and an exponent on a scalar.
        mark, length = self._mark(exclude="t" * isinstance(base, Expr))
        if mark:
            self._index += length
            base = self._do(caret, functions.flip, base, _MARKS[mark[-1]])
            return self._do(caret, functions.OPERATIONS["inv"], base) if mark[0] == "-" else base
        if (self._peek().kind, self._peek(1).kind, self._peek(3).kind) == ("{", "(", ")"):
            self._fail(caret, "^{(k)} is ambiguous. Write X_1 for an index, and X^2 for a power.")
        exponent = self._exponent()
        is_bare = self._tokens[self._index - 1].text == "1"
        if is_bare and (self._peek().kind, self._peek(1).text) == ("/", "2"):
            self._fail(caret, "^1/2 is ambiguous. Write a square root as ^(1/2).")
        return self._do(caret, arithmetic.power, base, exponent)

    def _mark(self, exclude: str, ahead: int = 0) -> tuple[str, int]:
        """Return the transpose or adjoint after a ^, as in ^T or ^{-T}, and its token count."""
        text = "".join(self._peek(ahead + k).text + " " for k in range(4))
        for opening, closing in (("", ""), (r"\{ ", r"\} "), (r"\( ", r"\) ")):
            match = re.match(rf"{opening}(- )?([Tt'H*†]) {closing}", text)
            if match and match[2] != exclude:
                return (match[1] or "") + match[2], match[0].count(" ")
        return "", 0

    def _exponent(self) -> Any:
        with self._nested():
            sign = self._accept("-", "+")
            value = self._do(self._peek(), operand, self._primary())
            # Exponents group from the right, but X^2^T is a transpose of a square.
            if self._peek().kind == "^" and not self._mark("t", ahead=1)[0]:
                value = self._do(self._expect("^"), arithmetic.power, value, self._exponent())
        return -value if sign and sign.kind == "-" else value

    def _method(self, value: Any) -> Any:
        token = self._peek()
        if token.kind == "name" and token.text in ("T", "H"):
            return self._do(self._expect("name"), functions.flip, value, token.text)
        if token.text not in functions.OPERATIONS:
            self._unexpected("T, H, inv(), sqrt() or apply(…) after the dot")
        self._index += 1
        args, keywords = self._arguments()
        operation = functions.OPERATIONS[token.text]
        return self._do(token, functions.call, token.text, operation, [value, *args], keywords)

    def _primary(self) -> Any:
        token = self._accept("number", "string", *_OPENERS) or self._unexpected(
            "a matrix, a number or '('"
        )
        match token.kind:
            case "number":
                value = self._do(token, arithmetic.number, token.text)
                if self._peek() == ("name", "j", token.position + len(token.text)):
                    self._index += 1
                    return value * sympy.I
                return value
            case "string":
                return token.text
            case "name":
                return self._name(token)
        with self._nested():
            match token.kind:
                case "function":
                    return self._function(token)
                case "(" | "[" | "{":
                    items = self._list({"(": ")", "[": "]", "{": "}"}[token.kind])
                    return items[0] if len(items) == 1 and token.kind != "[" else items
                case "⟦":
                    return self._do(token, operand, self._rows())
            return self._do(token, arithmetic.quotient, self._primary(), self._primary())

    def _list(self, closing: str) -> list[Any]:
        items = [self._free()]
        while self._accept(",") and self._peek().kind != closing:
            items.append(self._free())
        self._expect(closing)
        return items

    def _rows(self) -> list[list[Any]]:
        rows = [[self._free()]]
        while token := self._accept("&", ";"):
            if token.kind == "&":
                rows[-1].append(self._free())
            elif self._peek().kind != "⟧":
                rows.append([self._free()])
        self._expect("⟧", r"\end{pmatrix}")
        return rows

    def _name(self, token: Token) -> Any:
        name = token.text
        if name in self._values:
            value = self._values[name]
        elif re.fullmatch("Id(_.*)?|I_[a-z]+", name):
            return sympy.S.One
        elif name in CONSTANTS:
            return CONSTANTS[name]
        elif name[0].isupper():
            return Wigner(name)
        else:
            value = self._do(token, as_exact, sympy.Symbol(name), "The text")
        if self._peek().kind == "(":
            if isinstance(value, Activation):
                return self._do(token, functions.apply, self._primary(), value)
            if isinstance(value, Expr) and value.free_symbols:
                return self._scalar_before_bracket(token, value)
        return value

    def _scalar_before_bracket(self, token: Token, scalar: Expr) -> Expr:
        """Tell a(X + Y), a product, from f(X), a function that was never defined."""
        ahead, depth = 1, 1
        is_sum = False
        while depth and (kind := self._peek(ahead).kind) != "end":
            depth += (kind == "(") - (kind == ")")
            is_sum |= depth == 1 and kind in "+-"
            ahead += 1
        has_purpose = is_sum or self._peek(ahead).kind in ("^", "'", "†", ".")
        is_tight = self._source.plain[self._peek().position - 1] != " " or len(token.text) > 1
        if token.text in _FUNCTION_LETTERS or (is_tight and not has_purpose):
            self._fail(
                token,
                f"{token.text}(…) is ambiguous. For a product write {token.text}*(…). For a "
                f"function of each entry use its name, as in relu(…), or (…).apply(t^2 - 1).",
            )
        return scalar

    def _function(self, token: Token) -> Any:
        kind = token.text
        has_arguments = self._peek().kind in ("(", "{")
        if kind in functions.WORDS and not (has_arguments and kind in functions.OPERATIONS):
            return kind
        if kind in functions.OPERATIONS:
            is_bare = kind == "sqrt" and self._peek().kind in ("number", "name")
            args, keywords = ([self._primary()], {}) if is_bare else self._arguments()
            return self._do(token, functions.call, kind, functions.OPERATIONS[kind], args, keywords)
        outer = self._values
        self._values = {**outer, **functions.EQUATION_VARIABLES.get(kind, {})}
        args, keywords = self._arguments() if has_arguments else ([], {})
        self._values = outer
        if kind not in functions.ENSEMBLES:
            constructor = self._constructors.get(kind)
            return self._do(token, functions.make_law, kind, constructor, args, keywords)
        if args and isinstance(args[0], str) and args[0] not in functions.WORDS:
            name = args.pop(0)
        elif self._owner_is_used:
            self._fail(
                token, "Each ensemble needs a name. Define this one apart, as in B=wigner()."
            )
        else:
            name, self._owner_is_used = self._owner or kind.capitalize(), True
        return self._do(token, functions.make_ensemble, kind, name, args, keywords)

    def _arguments(self) -> tuple[list[Any], dict[str, Any]]:
        closing = "}" if self._accept("{") else self._expect("(") and ")"
        args: list[Any] = []
        keywords: dict[str, Any] = {}
        with self._nested():
            while not self._accept(closing):
                keyword = self._accept("keyword")
                if keyword and keyword.text in keywords:
                    self._fail(keyword, f"The argument {keyword.text} is given twice.")
                if keyword:
                    keywords[keyword.text] = settled(self._free())
                else:
                    args.append(settled(self._free()))
                if self._peek().kind != closing:
                    self._expect(",", f"',' or '{closing}'")
        return args, keywords
