"""The scalars inside matrix expressions: coefficients and sizes."""

import sympy
from sympy import Expr

from symrm.errors import InputError
from symrm.exact.numbers import ExactLike, as_exact, sign
from symrm.exact.symbols import n

Shape = tuple[Expr, Expr]


def as_coefficient(value: ExactLike) -> Expr:
    """Return a coefficient, which may be complex and may hold ``rm.n``. Symbols are real."""
    exact = as_exact(value, "A scalar in a matrix expression", real=False, allow_size=True)
    for symbol in exact.free_symbols:
        if symbol.is_real is False:
            raise InputError(
                f"Symbols in a matrix expression stand for real numbers, but {symbol} is declared "
                f"not to be real. Write it as a + I*b."
            )
    return exact


def conjugate(coefficient: Expr) -> Expr:
    """Return the complex conjugate, with every symbol taken as real."""
    if not coefficient.has(sympy.I) and not any(
        power.base.is_number and not power.exp.is_Integer and not power.base.is_positive
        for power in coefficient.atoms(sympy.Pow)
    ):
        return coefficient
    real = {s: sympy.Dummy(positive=True) for s in coefficient.free_symbols if not s.is_real}
    return coefficient.xreplace(real).conjugate().xreplace({d: s for s, d in real.items()})


def as_size(value: ExactLike, name: str) -> Expr:
    """Return a size in its one form: c*n with c free of n, or a whole number, or a symbol."""
    if value is n:
        return n
    size = as_exact(value, name, allow_size=True)
    ratio = sympy.expand(size / n if size.has(n) else size)
    if ratio.has(n) or sign(ratio) in (-1, 0) or (size.is_number and not size.is_Integer):
        raise InputError(
            f"{name} must be a positive multiple of rm.n, such as rm.n/2, or a whole number from "
            f"1 up, but got {value}."
        )
    return ratio * n if size.has(n) else ratio


def rounded_size(size: Expr) -> Expr:
    """Round a number of samples, which a ratio need not make whole. Symbols are left alone."""
    return sympy.Integer(max(round(size), 1)) if size.is_number else size


def as_side(value: ExactLike, name: str) -> Expr:
    """Return a size, or c*n + k: the side of a block matrix with a few rows of its own."""
    border = border_of(size := as_exact(value, name, allow_size=True))
    return as_size(size - border, name) + border if border else as_size(value, name)


def border_of(size: Expr) -> int:
    """Return the whole number k > 0 of a size c*n + k, and 0 for any other."""
    border = size.as_coeff_Add()[0] if size.is_Add and size.has(n) else sympy.S.Zero
    return int(border) if border.is_Integer and border > 0 else 0


def shape_text(shape: Shape) -> str:
    return f"{shape[0]} × {shape[1]}"


def real_and_imaginary(value: Expr) -> tuple[Expr, Expr]:
    """Return the two parts of a scalar; symbols are real."""
    value = value.replace(sympy.exp, lambda x: sympy.exp(x).expand(complex=x.is_number))
    other = conjugate(value)
    return sympy.expand((value + other) / 2), sympy.expand((value - other) / (2 * sympy.I))
