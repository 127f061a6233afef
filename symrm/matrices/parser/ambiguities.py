"""Notation that the grammar could read, but that papers use for something else.

Each rule yields the index of a token and a message, which says how to write each meaning. These
rules see tokens alone; those that need values are in `intent`.
"""

import re
from collections.abc import Iterator

from symrm.matrices.parser.source import FRACTION_MARK, GAP_MARK, LABEL
from symrm.matrices.parser.text import Text, stem
from symrm.matrices.parser.tokens import CLOSERS, OPENERS
from symrm.matrices.parser.unread import meaning

Findings = Iterator[tuple[int, str]]

SIZE_ADVICE = (
    "If it is a size, write n, or define it, as in {0}=n or {0}=2n, and the matrices too, as in "
    "X=gaussian({0}, n)."
)
MIXED_SEPARATORS = (
    "Commas and semicolons together are ambiguous. Separate the values by one of them, and write "
    "decimals with a point."
)
_FUNCTION_LETTERS = ("f", "g", "h", "sigma", "phi", "psi", "tau")
_OPERATOR_LETTERS = ("F", "O", "Phi", "Psi")


def refuse_ambiguities(text: Text) -> None:
    """Raise the error for the first rule that finds something."""
    for rule in _RULES:
        for index, message in rule(text):
            text.fail(text[index], message)


def _fonts(text: Text) -> Findings:
    """𝔼, ℜ, a bold vector, and two fonts of one letter."""
    others = (text.names[name][0] for name in text.matrices if stem(name) != "E")
    other_fonts = {text.source.font(text[index].position) for index in others}
    for name, places in text.names.items():
        fonts = [text.source.font(text[index].position) for index in places]
        letter, first, is_new = stem(name), places[0], name not in text.values
        stands_out = is_new and other_fonts and fonts[0] not in ("italic", *other_fonts)
        if letter == "E" and ("double-struck" in fonts or stands_out):
            yield first, f"In this font, E {meaning('E')}"
        elif fonts[0] == "double-struck" and is_new and letter in tuple("PVRCNZ"):
            yield first, f"A double-struck {letter} is a set or a statistic, not a matrix."
        elif fonts[0] == "fraktur" and letter in ("R", "I"):
            yield first, f"A black-letter {letter} {meaning('Re')}"
        elif fonts[0] == "bold" and is_new and text.is_symbol(name):
            yield first, f"A bold {name} {meaning('vec')} Write a scalar in plain type."
        elif (fonts[0], name) in (("upright", "d"), ("variant", "pi")):
            yield first, f"In this font, {name} is no scalar that symrm knows. Use plain type."
        elif other := next((k for k, font in enumerate(fonts) if font != fonts[0]), 0):
            message = f"{name} is both {fonts[0]} and {fonts[other]}, but fonts do not tell "
            yield places[other], message + "names apart. Use one font, or two letters."
    for index in text.indices("number"):
        is_bold = text.source.font(text[index].position) == "bold"
        is_exponent = "^" in text.source.plain[: text[index].position].rstrip(" -{(")[-1:]
        if text[index].text == "1" and is_bold and not is_exponent:
            yield index, "A bold 1 is ambiguous: I is the identity, and vectors are not read."


def _labels(text: Text) -> Findings:
    """An equation number that is not set apart, a citation, and a wide space in a product."""
    advice = "Delete it if it is a label. Put * beside a factor, and write an index as X_1."
    for index in text.indices("(", "["):
        last = text.closing[index]
        if last > index + 4:
            continue
        written = text.written(index, last)
        is_label = re.fullmatch(LABEL, written)
        is_number = last == index + 2 and text[index + 1].kind == "number"
        if text.is_adjacent(index):
            is_last = text[index].space and text[last + 1].kind == "end"
            if is_number or (is_label and is_last):
                yield index, f"{written} is ambiguous: an equation number or a factor. {advice}"
        elif index == 0 and is_label and text.is_adjacent(last + 1) and text[last + 1].space:
            yield index, f"{written} is ambiguous: an equation number or a factor. {advice}"
    if re.fullmatch(r"\d+\.", text[0].text) and text.is_adjacent(1) and text[1].space:
        yield 0, f"{text[0].text} is ambiguous: the number of an item or a factor. {advice}"
    for index in text.indices(*OPENERS):
        if text.is_adjacent(index) and GAP_MARK in text[index].space:
            message = "A wide space or a new line ends a formula, but more follows. Delete that, "
            yield index, message + "or put * before it if it is a factor."


def _leading_letters(text: Text) -> Findings:
    """An undefined E or N that is only ever put in front of something."""
    for name in filter(text.is_undefined, text.names):
        places = text.names[name]
        leads = all(
            text.is_adjacent(k + 1)
            and not (text[k - 1].kind in CLOSERS and text.holds_matrix(k - 2, k - 1))
            for k in places
        )
        bracket = next((k for k in places if text[k + 1].kind == "["), None)
        matrix = f"If it is a Wigner matrix, define {name}=wigner()."
        if stem(name) == "E" and (bracket is not None or (leads and not name[-1].isdigit())):
            yield bracket or places[0], f"{name} {meaning('E')} {matrix}"
        if name == "N" and leads:
            yield places[0], f"N has no definition. {SIZE_ADVICE.format(name)} {matrix}"


def _arguments(text: Text) -> Findings:
    """Tell a(X + Y), a product, from f(X), P(X) and G(t): functions that were never defined."""
    for index in text.indices("(", "["):
        if text[index - 1].kind != "name" or text[index - 2].kind == "^":
            continue
        name, last = text[index - 1].text, text.closing[index]
        is_tight = not text[index].space or len(name) > 1
        is_needless = is_tight and not (text.is_sum(index) or text.is_raised(index))
        if text.is_symbol(name):
            is_function = stem(name) in _FUNCTION_LETTERS or name.endswith(("_max", "_min"))
            is_doubtful = is_function or is_needless
        elif name in text.matrices:
            is_operator = text.source.font(text[index - 1].position) == "script" or (
                stem(name) in _OPERATOR_LETTERS
                and all(text[k + 1].kind in ("(", "[") for k in text.names[name])
            )
            has_argument = not (text.is_sum(index) or text.holds_matrix(index, last))
            is_doubtful = (has_argument and text.source.written(text[index].position) in "([") or (
                text.is_undefined(name) and (is_operator or is_needless)
            )
        else:
            continue
        if is_doubtful and text[index + 1].kind != "[":
            yield (
                index - 1,
                f"{name}(…) is ambiguous. For a product write {name}*(…), and leave out an "
                f"argument that only labels a matrix. For a function of each entry use its name, "
                f"as in relu(…), or (…).apply(t^2 - 1).",
            )


def _indices(text: Text) -> Findings:
    """An entry, a variant of a defined matrix, a layer's number, and the size of I."""
    for name in filter(text.is_undefined, text.names):
        letter, _, subscript = name.partition("_")
        if re.fullmatch("[ijkl]{2}", subscript):
            yield text.names[name][0], f"{name} is an entry. Give the matrix, or define the name."
        if subscript and letter in text.values and text.is_matrix(letter):
            message = f"{letter} is defined, but {name} is not, and would be an independent "
            yield text.names[name][0], message + f"Wigner matrix. Write {letter}, or define {name}."
    for caret in text.indices("^"):
        inner = caret + 1 + (text[caret + 1].kind == "{")
        is_layer = text[inner].kind == "[" or (text[inner].kind == "(" and inner > caret + 1)
        if is_layer and text[inner + 1].kind != "-" and text[inner + 2].kind != "/":
            yield caret, "^{(k)} is ambiguous. Write X_1 for an index, and X^2 for a power."
    for index in text.names.get("I", ()):
        if (
            "I" not in text.values
            and text.is_adjacent(index + 1)
            and text[index + 1].text in tuple("dmnp")
        ):
            size = text[index + 1].text
            yield index, f"I {size} is ambiguous, since copying can lose an index. Write I_{size}."


def _brackets(text: Text) -> Findings:
    """Braces that LaTeX does not print, blocks side by side, and two kinds of separator."""
    denominators = {text.closing.get(k + 1, k + 1) + 1 for k in text.indices(FRACTION_MARK)}
    for index, inside in text.inside.items():
        kind, last = text[index].kind, text.closing[index]
        kinds = {text[k].kind for k in inside}
        factors = [k for k in inside if text.is_adjacent(k) and k not in denominators]
        before = index - 1 - (text[index - 1].kind == "-")
        is_argument = text[before].kind in ("^", "function", FRACTION_MARK) or index in denominators
        if kind == "{" and text.source.is_latex and not is_argument:
            is_bound = text[index - 1].kind in (*CLOSERS, "*", "/", "-")
            is_bound |= text[last + 1].kind in (*OPENERS, "*", "/")
            is_sum, is_product = text.is_sum(index), factors or kinds & {"*", "/"}
            if (is_sum and is_bound) or ((is_sum or is_product) and text.is_raised(index)):
                yield index, "These braces are ambiguous: LaTeX prints none. Use ( ), or none."
        is_row = kind == "[" and factors and not kinds & {"+", "-", "*", "/", "number"}
        is_row = is_row and all(text[k].text in text.matrices for k in (index + 1, *factors))
        if is_row and all(text[k].space for k in factors):
            yield index, "[X Y] is ambiguous. Write [[X, Y]] for blocks, (X Y) for a product."
        if kind != "⟦" and ";" in kinds:
            if "," in kinds:
                yield index, MIXED_SEPARATORS
            if kind == "[" and (text[index - 1].kind == "[" or "[" in kinds):
                yield index, "; is ambiguous in blocks. Write them as [[A, B], [C, D]]."


def _lost_exponents(text: Text) -> Findings:
    """Copying from a PDF flattens X², Σ^(1/2) and (X + λ)⁻¹ to X2, Σ1/2 and (X + λ)−1."""
    known = {*text.names, *text.values, "n"}
    for name, places in text.names.items():
        flat = [k for k in places if re.fullmatch(r"‹?[A-Za-z]+\d+", text.written(k, k))]
        letter, digits = stem(name), name.removeprefix(stem(name))
        if not flat or name in text.values:
            continue
        if digits == "1":
            halved = [k for k in flat if text.written(k + 1, k + 2) == "/2"]
            flat = [] if f"{letter}2" in known else halved
        elif f"{letter}1" in known or not (
            letter in known or (text.is_undefined(name) and digits != "0")
        ):
            continue
        for index in flat:
            power = "(1/2)" if digits == "1" else digits
            yield (
                index,
                f"{name} is ambiguous, since copying can lose a superscript. Write "
                f"{letter}^{power} for a power, and {letter}_{digits} for a name.",
            )
    source = text.source
    for index in filter(text.is_adjacent, text.indices("(")):
        if source.written(text[index].position) == "½" and text.holds_matrix(index - 2, index - 1):
            yield index, "½ is ambiguous after a matrix. Write ^(1/2) for a root, or /2."
    if "^" in source.plain.replace("^ T", "") or "**" in source.plain or source.is_latex:
        return
    for index in text.indices("-"):
        before, after = text[index - 1], text[index + 1]
        is_typeset = source.written(text[index].position) != "-"
        is_typeset |= before.kind == ")" and not source.original.isascii()
        is_base = before.kind in ("name", ")", "]") or before.text == "10"
        is_exponent = (after.kind == "number" or after.text in ("T", "∗")) and not after.space
        if is_typeset and is_base and (is_exponent or (after.kind == "mark" and index > 0)):
            yield (
                index,
                f"-{after.text} is ambiguous, since copying can lose a superscript. Write "
                f"^(-{after.text}) for a power, or put spaces around a minus.",
            )


def _lost_marks(text: Text) -> Findings:
    """Copying flattens XXᵀ to XXT, and X*X to X∗X. A T that also starts a term is a matrix."""
    for index in text.indices("*"):
        if text[index].text == "∗" and text.holds_matrix(index - 2, index - 1):
            yield (
                index,
                "∗ is ambiguous here. Write ^* for an adjoint, or * for a product.",
            )
    if any(text.indices("mark")):
        return
    for mark in ("T", "H"):
        places = text.names.get(mark, [])
        if not (places and text.is_undefined(mark) and all(map(text.is_adjacent, places))):
            continue
        for index in places:
            before = text[index - 1]
            value = text.values.get(before.text)
            follows_matrix = before.kind in (")", "]") or before.text in text.matrices
            # H is a usual name for a Wigner matrix, so it needs a neighbour with an adjoint.
            if follows_matrix and (mark == "T" or getattr(value, "H", value) != value):
                yield (
                    index,
                    f"{mark} has no definition, and copying can lose a superscript. Write ^{mark} "
                    f"for a transpose or an adjoint, or put * before a matrix {mark}.",
                )


def _lost_bars(text: Text) -> Findings:
    """Copying loses the bar of a fraction and that of a root."""
    source = text.source
    fraction = "copying can lose the bar of a fraction. Write / or *, with brackets."
    for index in filter(text.is_adjacent, text.indices(*OPENERS)):
        token, before = text[index], text[index - 1]
        is_root = source.written(token.position) == "√"
        is_scalar = is_root or (token.kind == "name" and token.text not in ("i", "j", "I"))
        is_scalar &= token.text not in text.matrices or token.text == "N"
        if "\n" in token.space and not source.is_latex:
            yield index, f"A new line between two factors is ambiguous, since {fraction}"
        starts_term = text[index - 2].kind in ("end", "+", "(", "-") and text[index - 3].kind != "^"
        if before.text == "1" and starts_term and is_scalar and not source.is_latex:
            yield index - 1, f"A factor 1 is ambiguous, since {fraction}"
        is_scalar_root = is_root and text[index + 1].text not in ("(", *text.matrices)
        if is_scalar_root and text.holds_matrix(index - 2, index - 1):
            yield index, f"√ is ambiguous after a matrix, since {fraction}"
    for index in text.indices("function"):
        radicand, after = text[index + 1], text[index + 2]
        if source.written(text[index].position) == "√" and radicand.kind in ("name", "number"):
            is_scalar = after.kind == "name" and after.text not in (*text.matrices, "i", "I")
            if radicand.text == "1" or after.kind == "^" or (is_scalar and not after.space):
                yield index, "It is ambiguous where this root ends. Write √(…)."


_RULES = (
    _fonts,
    _leading_letters,
    _labels,
    _lost_exponents,
    _lost_marks,
    _lost_bars,
    _arguments,
    _indices,
    _brackets,
)
