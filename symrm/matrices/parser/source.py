"""Pasted text made plain: Unicode and LaTeX become ASCII, and positions point at the input."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from symrm.errors import InputError, SymrmError
from symrm.exact.size_limits import Limit

LENGTH = Limit("text_length", 20_000, "number of characters in parsed text")

GREEK_MARK = "‹"  # stands before the name of a Greek letter, so that the name is never split
FRACTION_MARK = "⌿"  # stands for \frac

_LOWER = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho "
    "sigma sigma tau upsilon phi chi psi omega"
)
_GREEK = {chr(ord("α") + index): name for index, name in enumerate(_LOWER.split())}
_GREEK |= {c: _GREEK[c.lower()].capitalize() for c in "ΓΔΘΛΞΠΣΦΨΩ"}
# Spelt out, Xi and Pi could also be products.
GREEK_NAMES = frozenset(_GREEK.values()) - {"Xi", "Pi"} | {"lam"}
_CHARACTERS = {
    **dict.fromkeys("−‐‑‒–—˗➖", "-"),
    **dict.fromkeys("·⋅∙•×∗⋆", "*"),
    **dict.fromkeys("⁄∕÷", "/"),
    **dict.fromkeys("’‘′ʹ´", "'"),
    **dict.fromkeys("“”„", '"'),
    **dict.fromkeys("$~", " "),
    "ˆ": "^",
    "√": " sqrt ",
}
_COMMANDS = {
    **dict.fromkeys(("cdot", "times", "ast", "star"), "*"),
    **dict.fromkeys(("left", "right", "quad", "qquad", "thinspace", "nonumber", "notag"), " "),
    **dict.fromkeys(("displaystyle", "textstyle"), " "),
    **{big + side: " " for big in ("big", "Big", "bigg", "Bigg") for side in ("", "l", "r")},
    **dict.fromkeys(",;:! ()[]", " "),
    **dict.fromkeys(("top", "intercal"), "⊤"),
    **dict.fromkeys(("frac", "tfrac", "dfrac"), FRACTION_MARK),
    **{name: f" {name} " for name in ("sqrt", "exp", "log", "ln", "sin", "cos", "tanh")},
    **{name: letter for letter, name in _GREEK.items()},
    **{f"var{name}": letter for letter, name in _GREEK.items()},
    "prime": "'",
    **dict.fromkeys(("dagger", "dag"), "†"),
    "ell": " l ",
    "imath": " i ",
    "boxplus": "⊞",
    "boxtimes": "⊠",
    "{": "{",
    "}": "}",
    "\\": ";",
}
_FONT = (
    r"\\(?:math(?:bf|rm|sf|it|cal|scr|bbm?|normal)|bm|pmb|boldsymbol|text(?:bf|rm)?|operatorname"
    r"|bf|rm)(?![a-z])"
)
_LAYOUT = (
    r"\\(?:(?:begin|end)\{(?:equation|align|aligned|gather|split)\*?|(?:label|hspace)\{[^{}]*)\}"
)
_MATRIX = r"\{(?:[pb]|small)?matrix\}"
_INDEX_AFTER_POWER = r"(\^(?:\{[^{}]*\}|\(\d+\)|[\dT]))(_(?:\{[^{}]*\}|\w))(?!\w)"


def _plain(character: str) -> str:
    return "".join(_CHARACTERS.get(c, c) for c in unicodedata.normalize("NFKC", character))


def _ordinary(match: re.Match[str]) -> str:
    """Make a character plain, unless its form has a meaning: X⁺Y is not X + Y."""
    character = match[0]
    if unicodedata.category(character) == "Cf":  # invisible marks of layout
        return " "
    form = unicodedata.decomposition(character).partition(" ")[0]
    is_kept = form in ("<super>", "<sub>", "<circle>", "<square>", "<fraction>")
    return character if is_kept else _CHARACTERS.get(character) or _plain(character)


def _greek(match: re.Match[str]) -> str:
    if match[1] not in _GREEK:
        return match[0]
    return f"{GREEK_MARK}{_GREEK[match[1]]}{match[2] or ' '}"


def _accented(match: re.Match[str]) -> str:
    return f" {match[2] or match[3]}_{match[1]} "


_REWRITES: tuple[tuple[str, Callable[[re.Match[str]], str]], ...] = (
    (_FONT + r"\s*(?:\{\s*(\\?\w+)\s*\})?", lambda m: f" {m[1]}" if m[1] else " "),
    (r"\\[td]?frac\s*(\d)\s*(\d)?", lambda m: FRACTION_MARK + " ".join(m.groups(""))),
    (_LAYOUT, lambda m: " "),
    (rf"\\begin(?:{_MATRIX}|\{{array\}}\{{[clr|]*\}})", lambda m: "⟦"),
    (rf"\\end(?:{_MATRIX}|\{{array\}})", lambda m: "⟧"),
    # Outside a matrix, these only lay out a long formula.
    (r"(&|\\\\)(?:\[[\d.]+(?:pt|mm|e[mx])\])?", lambda m: m[1] if "⟦" in m.string else " "),
    (r"\\(?:wide)?(hat|tilde)\s*(?:\{\s*(\\?\w+)\s*\}|(\\[A-Za-z]+|\w))", _accented),
    (r"\\([A-Za-z]+|.)", lambda m: _COMMANDS.get(m[1], m[0])),
    (r"(\^[\s{(-]*)?⊤", lambda m: f"{m[1] or '^'} T "),
    (r"⁻?[ᵀᵗᴴ]", lambda m: f"^{_plain(m[0])} "),
    (r"[⁻⁺]?[⁰¹²³⁴-⁹]+(?:[ᐟ⁄]²)?", lambda m: f"^({_plain(m[0].replace('ᐟ', '/'))})"),
    (r"[₀-₉]+|[ₐ-ₜᵢⱼ]+", lambda m: f"_{_plain(m[0])} "),
    (r"(?<![\d.])[¼-¾⅐-⅞]", lambda m: f"({_plain(m[0])})"),
    (r"[^ -}]|\$", _ordinary),
    (_INDEX_AFTER_POWER, lambda m: m[2] + m[1]),
    (r"([Α-ω])(_|\d+)?", _greek),
)


class Source:
    """What the user wrote, and its plain form."""

    def __init__(self, text: Any) -> None:
        if not isinstance(text, str):
            raise InputError(
                f"This needs text, but got the {type(text).__name__} {repr(text)[:80]}."
            )
        LENGTH.require(len(text), "Name repeated parts in definitions.")
        self.original = self.plain = text
        self._origins = list(range(len(text) + 1))
        for pattern, replacement in _REWRITES:
            self._rewrite(pattern, replacement)

    def unwrap(self) -> None:
        """Blank out what comes along with a pasted formula: quotes, its name, and punctuation."""
        if (text := self.plain.strip())[1:] and text[0] == text[-1] in "\"'`":
            self._rewrite(rf"^\s*{text[0]}|{text[0]}(?=\s*$)", lambda m: " ")
        self._rewrite(rf"^\s*{GREEK_MARK}?[A-Za-z]\w*\s*:?=|[.,;](?=\s*$)", lambda m: " ")

    def _rewrite(self, pattern: str, replacement: Callable[[re.Match[str]], str]) -> None:
        pieces, origins, done = [], [], 0
        for match in re.finditer(pattern, self.plain):
            new = replacement(match)
            pieces += [self.plain[done : match.start()], new]
            origins += self._origins[done : match.start()]
            origins += [self._origins[match.start()]] * len(new)
            done = match.end()
        self.plain = "".join(pieces) + self.plain[done:]
        self._origins = origins + self._origins[done:]

    def fail(self, position: int, message: str, kind: type[SymrmError] = InputError) -> NoReturn:
        """Raise an error that shows the place in the original text."""
        origin = self._origins[position]
        start = max(origin - 50, 0)
        shown = "".join(c if c.isprintable() else " " for c in self.original[start : origin + 25])
        raise kind(
            f"{message}\nAt position {origin + 1}:\n  {shown}\n  {' ' * (origin - start)}^"
        ) from None

    @contextmanager
    def at(self, position: int) -> Iterator[None]:
        """Add the place to an error that the work inside raises."""
        try:
            yield
        except SymrmError as error:
            self.fail(position, str(error), type(error))
