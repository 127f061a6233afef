"""The font of each character of pasted text. It tells 𝔼 from E, and a vector 𝐱 from a scalar x."""

import re
import unicodedata

_COMMANDS = {
    **dict.fromkeys(("mathbf", "bm", "pmb", "boldsymbol", "textbf", "bf"), "bold"),
    **dict.fromkeys(("mathbb", "mathbbm", "mathds"), "double-struck"),
    **dict.fromkeys(("mathcal", "mathscr", "cal"), "script"),
    **dict.fromkeys(
        ("mathrm", "mathsf", "text", "textrm", "textsf", "mbox", "rm", "sf"), "upright"
    ),
    **dict.fromkeys(("mathit", "mathnormal", "it"), "italic"),
    "operatorname": "operator",
}
_SWITCHES = ("bf", "cal", "rm", "sf", "it")  # these act until their group ends
# Words in the Unicode names of styled letters. The last is for ϕ beside φ.
_STYLES = {
    "DOUBLE-STRUCK": "double-struck",
    "SCRIPT": "script",
    "FRAKTUR": "fraktur",
    "BLACK-LETTER": "fraktur",
    "BOLD": "bold",
    "SYMBOL": "variant",
}

FONT_COMMAND = rf"\\({'|'.join(_COMMANDS)})(?![A-Za-z])"


def fonts(text: str) -> list[str]:
    """Return the font of each character; that of plain mathematics is "italic"."""
    found: list[str] = []
    groups, pending = ["italic"], ""
    for piece in re.findall(r"\\[A-Za-z]+|\\.|.", text, re.DOTALL):
        font = pending or groups[-1]
        if piece[1:] in _SWITCHES:
            font = groups[-1] = _COMMANDS[piece[1:]]
        elif piece[1:] in _COMMANDS:
            font = pending = _COMMANDS[piece[1:]]
        elif not piece.isspace():
            pending = ""
            if piece == "{":
                groups.append(font)
            elif piece == "}" and groups[1:]:
                groups.pop()
            font = _own_font(piece) or font
        found += [font] * len(piece)
    return found


def _own_font(piece: str) -> str | None:
    if piece[1:]:
        return "variant" if re.fullmatch(r"\\var[a-z]+", piece) else None
    words = unicodedata.name(piece, "").split()
    return next((font for word, font in _STYLES.items() if word in words), None)
