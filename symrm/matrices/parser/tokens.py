"""Plain text cut into tokens. Letters that touch are a product unless they spell a known name."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from typing import NamedTuple

from symrm.matrices.parser.source import FRACTION_MARK, GREEK_MARK, GREEK_NAMES, Source

_SUBSCRIPT = r"(?:\d+|_\s*(?:\d+|[a-z]+|[A-Z])|_\s*\{\s*‹?[A-Za-z0-9]+\s*\})?"
_NUMBER = re.compile(r"(?:\d+(?:\.\d+|\.(?![A-Za-z]))?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_KEYWORD = re.compile(r"‹?([a-z_]+\d*)\s*=", re.ASCII)
_STRING = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_OPERATOR = re.compile(rf"\*\*|[-+*/@^()\[\]{{}},.'†⊞⊠⟦⟧&;{FRACTION_MARK}]")


class Token(NamedTuple):
    kind: str  # "number", "name", "function", "keyword", "string", "end", or the operator itself
    text: str
    position: int


def canonical_name(name: str) -> str:
    """Return the one spelling of a name: X1 for X_1, X_{1} and X₁; gamma for γ."""
    return re.sub(r"(?<=[A-Za-z])_(?=\d+$)", "", re.sub(rf"[\s{{}}{GREEK_MARK}]", "", name))


class Lexer:
    """Knows the defined names, and the functions, whose words may be joined in any usual way."""

    def __init__(self, names: Collection[str], functions: Collection[str]) -> None:
        self._names = names
        self._functions = {name.replace("_", ""): name for name in functions}
        spellings = (name.replace("_", "[-_ ]?") for name in _longest_first(functions))
        self._function = re.compile(rf"(?i:{'|'.join(spellings)})(?![a-z])", re.ASCII)
        words = map(re.escape, _longest_first({*names, *GREEK_NAMES, "Id"}))
        self._name = re.compile(
            rf"(?:{GREEK_MARK}[A-Za-z]+|{'|'.join(words)}|[A-Za-z]){_SUBSCRIPT}", re.ASCII
        )

    def tokens(self, source: Source) -> list[Token]:
        return [*self._scan(source), Token("end", "", len(source.plain))]

    def _scan(self, source: Source) -> Iterator[Token]:
        text, position, previous = source.plain, 0, ""
        while position < len(text):
            if text[position].isspace():
                position += 1
                continue
            token, position = self._token(source, position, previous in ("(", ",", "keyword"))
            previous = token.kind
            yield token

    def _token(self, source: Source, start: int, is_argument: bool) -> tuple[Token, int]:
        text = source.plain
        if match := _NUMBER.match(text, start):
            return Token("number", match[0], start), match.end()
        if is_argument and (match := _STRING.match(text, start)):
            return Token("string", match[0][1:-1], start), match.end()
        if is_argument and (match := _KEYWORD.match(text, start)):
            return Token("keyword", match[1], start), match.end()
        if match := _OPERATOR.match(text, start):
            return Token(
                {"**": "^", "@": "*"}.get(match[0], match[0]), match[0], start
            ), match.end()
        if not (name := self._name.match(text, start)):
            if command := re.match(r"\\[A-Za-z]+", text[start:]):
                source.fail(
                    start, f"The LaTeX command {command[0][:30]} is not one that symrm reads."
                )
            character = text[start]  # a Greek or Cyrillic letter can look just like a Latin one
            called = "" if character.isascii() else f" ({unicodedata.name(character, '?').lower()})"
            source.fail(start, f"The character {character!r}{called} has no meaning here.")
        function = self._function.match(text, start)
        # Capitals alone are a product (ABS), except for MP(…).
        if (
            function
            and (not function[0].isupper() or text.startswith("MP(", start))
            and function.end() >= name.end() + (canonical_name(name[0]) in self._names)
        ):
            key = re.sub("[-_ ]", "", function[0]).lower()
            return Token("function", self._functions[key], start), function.end()
        if text[name.end() - 1].isalpha() and re.match("[a-z]", text[name.end() : name.end() + 1]):
            word = re.split("[^A-Za-z]", text[start:].lstrip(GREEK_MARK))[0][:30]
            source.fail(
                start,
                f"{word} is not a known name. If it is a product, put * between its factors; if "
                f"it is one name, define it. Matrices are capital letters, and X^T is a transpose.",
            )
        return Token("name", canonical_name(name[0]), start), name.end()


def _longest_first(words: Collection[str]) -> list[str]:
    return sorted(words, key=lambda word: (-len(word), word))
