"""A text as tokens, with what can be told about them before any value is built."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from sympy import Expr

from symrm.matrices.expression import Matrix
from symrm.matrices.parser.source import Source
from symrm.matrices.parser.tokens import CLOSERS, OPENERS, Token

#: The identity with its size, which its neighbours decide anyway.
IDENTITY_NAME = re.compile(r"Id(_.*|\d+)?|I(_.+|\d+)")


def stem(name: str) -> str:
    """Return a name without its index or accent."""
    return re.split(r"[_\d]", name)[0]


class Text:
    """Tokens are addressed by index. Before the first and after the last stands the "end"."""

    def __init__(self, source: Source, tokens: list[Token], values: Mapping[str, Any]) -> None:
        self.source, self.tokens, self.values = source, tokens, values
        #: Where each name occurs.
        self.names: dict[str, list[int]] = {}
        #: For each opening bracket, the index of its partner, and of the tokens directly inside.
        self.closing: dict[int, int] = {}
        self.inside: dict[int, list[int]] = {}
        opened: list[int] = []
        for index, token in enumerate(tokens):
            if token.kind in (")", "]", "}", "⟧") and opened:
                self.closing[opened.pop()] = index
            elif opened:
                self.inside[opened[-1]].append(index)
            if token.kind in ("(", "[", "{", "⟦"):
                opened.append(index)
                self.inside[index], self.closing[index] = [], len(tokens) - 1
            elif token.kind == "name":
                self.names.setdefault(token.text, []).append(index)
        self.matrices = {name for name in self.names if self.is_matrix(name)}

    def __getitem__(self, index: int) -> Token:
        return self.tokens[index if 0 <= index < len(self.tokens) else -1]

    def indices(self, *kinds: str) -> Iterator[int]:
        return (index for index, token in enumerate(self.tokens) if token.kind in kinds)

    def written(self, first: int, last: int) -> str:
        """Return the plain text of a run of tokens."""
        return self.source.plain[self[first].position : self[last].end]

    def is_undefined(self, name: str) -> bool:
        """Tell whether a name is a Wigner matrix for want of a definition."""
        is_identity = name == "I" or IDENTITY_NAME.fullmatch(name)
        return name[0].isupper() and name not in self.values and not is_identity

    def is_matrix(self, name: str) -> bool:
        return self.is_undefined(name) or isinstance(self.values.get(name), Matrix)

    def is_symbol(self, name: str) -> bool:
        """Tell whether a name is a scalar with no value."""
        if name in self.values:
            return isinstance(value := self.values[name], Expr) and bool(value.free_symbols)
        return name[0].islower() and name not in ("i", "e", "pi", "n")

    def holds_matrix(self, first: int, last: int) -> bool:
        """Tell whether a run of tokens names a matrix."""
        run = self.tokens[max(first, 0) : last + 1]
        return any(token.kind == "name" and token.text in self.matrices for token in run)

    def is_adjacent(self, index: int) -> bool:
        """Tell whether a factor starts here, straight after another."""
        return self[index].kind in OPENERS and self[index - 1].kind in CLOSERS

    def is_sum(self, opening: int) -> bool:
        """Tell whether a bracket holds two or more terms."""
        return any(
            self[k].kind in ("+", "-") and self[k - 1].kind in CLOSERS for k in self.inside[opening]
        )

    def is_raised(self, opening: int) -> bool:
        """Tell whether a power, a mark or a method acts on a bracket."""
        return self[self.closing[opening] + 1].kind in ("^", "mark", ".")

    def fail(self, token: Token, message: str) -> NoReturn:
        self.source.fail(token.position, message)
