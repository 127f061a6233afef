"""What a `LimitTrace` can stand for: a trace, a formula in traces, a derivative or a limit."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import sympy
from flint import acb, arb
from mpmath.libmp import prec_to_dps
from sympy import Expr, Rational, Symbol

from symrm.dyson.examples import balls_at, longest_number
from symrm.errors import AccuracyError, InputError, UnsupportedError
from symrm.exact.balls import to_acb
from symrm.exact.numbers import require_numeric, sign
from symrm.exact.printing.typesetting import scalar_latex
from symrm.exact.state import FLOAT_BITS, cached_property, working_bits
from symrm.laws import Law
from symrm.laws.value import substituted
from symrm.limits.planner import Planner
from symrm.limits.positivity import inverses_have_ridges
from symrm.limits.scaling import displayed
from symrm.limits.traces.inverses import is_singular
from symrm.limits.traces.numbers import enclosed, evaluate, settled
from symrm.limits.traces.pencils import UnboundedInverseError, trace_pencil
from symrm.matrices.expression import Inverse, Matrix, walk

Show = Callable[[object], str]

# A power is read off at x = 4^-96 and at 4^12 times that. There a next term of relative order
# x^(1/12) moves the slope by less than 1e-5, and a factor log x moves it by more.
DECIDING_BITS, _STEP_BITS = 96, 12
_SHARED_BITS = 72  # one value serves all floats, and its rougher twin is the one that decided
_HIGHEST_ROOT, _SLOPE_ERROR = 12, 1e-5
_LEAST_FOR_FLOATS = 1e-12  # a smaller ridge is lost in their rounding

_TEXT = {"trace": "tr({})", "slope": "diff({}, {})", "limit": "limit({}, {} → 0)"}
_LATEX = {
    "trace": r"\operatorname{{tr}}\left({}\right)",
    "slope": r"\frac{{\partial}}{{\partial {1}}} {0}",
    "limit": r"\lim_{{{1} \to 0}} \left({0}\right)",
}


def _written(show: Show, form: str, *parts: str) -> str:
    return (_LATEX if show is scalar_latex else _TEXT)[form].format(*parts)


def _ordered(symbols: Iterable[Symbol]) -> tuple[Symbol, ...]:
    return tuple(sorted(symbols, key=sympy.default_sort_key))


def _numbers(value: object) -> Iterator[Expr]:
    """Yield the coefficients, sizes and parameters of laws in an expression."""
    if isinstance(value, Matrix):
        value = tuple(x for node in walk(value) for x in node._parameters())
    if isinstance(value, Expr):
        yield value
    elif isinstance(value, tuple | Law):
        for part in value.arguments if isinstance(value, Law) else value:
            yield from _numbers(part)


def traced(quantity: Any) -> Matrix:
    """Return the matrix whose trace a quantity comes from."""
    return quantity.matrix if isinstance(quantity, Trace | Combination) else traced(quantity.of)


@dataclass(frozen=True)
class Trace:
    """The trace of a rational limit expression, as a function of its `symbols`."""

    matrix: Matrix
    planner: Planner
    #: Whether its inverses are known to be resolvents, despite their form.
    real_spectra: bool = False
    #: The limit expression before it was rewritten, which is what its equations show.
    written: Matrix | None = field(default=None, compare=False)

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        return _ordered(self.matrix.free_symbols)

    def at(self, values: Sequence[Expr]) -> Matrix:
        """Return the matrix at these values, unless they hide an inverse that does not exist."""
        pairs = zip(self.symbols, values, strict=True)
        changed = {symbol: (sympy.Dummy(), value) for symbol, value in pairs if symbol != value}
        # As in any SymPy expression, a positive symbol may be given the value 0.
        unbound = self.matrix.subs({symbol: dummy for symbol, (dummy, _) in changed.items()})
        matrix: Matrix = unbound.subs(given := dict(changed.values()))
        # At λ = 0, λ·(C + λ)⁻¹ becomes 0, whatever kernel C has.
        kept = set(walk(matrix))
        inverses = (x for x in walk(unbound) if isinstance(x, Inverse))
        for lost in walk(*(substituted(x, given) for x in inverses)):
            if not isinstance(lost, Inverse) or lost in kept or inverses_have_ridges(lost):
                continue
            require_numeric(lost.free_symbols, f"Telling whether {displayed(lost)} exists")
            if is_singular(lost.matrix, self.planner):
                raise UnboundedInverseError(
                    f"An inverse needs 0 outside the spectrum, but for these values it lies in "
                    f"that of {displayed(lost.matrix)}. Use sympy.limit to come close to them."
                )
        return matrix

    def value(self, values: Sequence[Expr], bits: int) -> acb:
        example = dict(zip(self.symbols, values, strict=True))
        if values and all(x.is_extended_real and sign(x) for x in values):
            # One pencil serves all values but a few, at which it has a pole or is refused.
            with working_bits(FLOAT_BITS):
                sizes = map(balls_at(example), trace_pencil(self.matrix).problem.pencil.sizes)
                is_allowed = all(size.real > 0 and size.imag == 0 for size in sizes)
            with suppress(AccuracyError, InputError):
                if is_allowed:
                    # A thorough search pays where the inverses exist, and floats can see them.
                    is_plain = all(x > _LEAST_FOR_FLOATS for x in values)
                    thorough = is_plain and inverses_have_ridges(self.matrix)
                    return evaluate(self.matrix, example, bits, thorough=thorough)
        return evaluate(self.at(values), {}, bits)

    def text(self, show: Show) -> str:
        return _written(show, "trace", show(displayed(self.written or self.matrix)))


@dataclass(frozen=True)
class Combination:
    """The trace of a matrix with vectors, which is a `number` in the traces of its forms."""

    matrix: Matrix
    number: Expr

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return ()

    def value(self, values: Sequence[Expr], bits: int) -> acb:
        parts = self.number.evalf(prec_to_dps(bits) + 1).as_real_imag()
        with working_bits(bits):
            return to_acb(Rational(parts[0]) + sympy.I * Rational(parts[1]))

    def text(self, show: Show) -> str:
        return _written(show, "trace", show(self.matrix))


@dataclass(frozen=True)
class Slope:
    """The derivative of a quantity in one of its symbols."""

    of: "Quantity"
    index: int

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return self.of.symbols

    def value(self, values: Sequence[Expr], bits: int) -> acb:
        return settled(partial(enclosed, partial(self._difference, values)), bits)

    def _difference(self, values: Sequence[Expr], bits: int) -> acb:
        """Return the central difference quotient, whose error is the square of its step."""
        middle = values[self.index]
        length = 0 if middle else longest_number([*values, *_numbers(traced(self))])
        step = (abs(middle) or Rational(2) ** -length) / 2 ** (bits // 2)
        bits += length  # 0 has no scale of its own, so the step passes below those of the data
        before, after = (
            self.of.value([*values[: self.index], x, *values[self.index + 1 :]], bits * 3 // 2)
            for x in (middle - step, middle + step)
        )
        with working_bits(2 * bits):
            return (after - before) / to_acb(2 * step)

    def text(self, show: Show) -> str:
        return _written(show, "slope", self.of.text(show), show(self.symbols[self.index]))


@dataclass(frozen=True)
class Leading:
    """The limit of a quantity along a `path` in x alone, over x to a power, as x falls to 0."""

    of: "Quantity"
    path: tuple[Expr, ...]
    x: Symbol
    power: Rational

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return ()

    def value(self, values: Sequence[Expr], bits: int) -> acb:
        return settled(partial(enclosed, self.near), max(bits, _SHARED_BITS))

    def tiny(self, bits: int) -> Rational:
        """Return an x that is negligible beside every number in the data."""
        return Rational(4) ** -(bits + longest_number([*self.path, *_numbers(traced(self))]))

    def near(self, bits: int) -> acb:
        """Return the value at that x."""
        x = self.tiny(bits)
        value = self.of.value([step.xreplace({self.x: x}) for step in self.path], bits)
        with working_bits(2 * bits):
            return value / balls_at({self.x: x})(self.x**self.power)

    def text(self, show: Show) -> str:
        x = Symbol("epsilon") if self.x.is_Dummy else self.x
        pairs = zip(
            self.of.symbols, (step.xreplace({self.x: x}) for step in self.path), strict=True
        )
        given = "".join(
            f", {show(symbol)} = {show(step)}" for symbol, step in pairs if symbol != step
        )
        factor = f"{show(x**-self.power)} " if self.power else ""
        return _written(show, "limit", f"{factor}{self.of.text(show)}{given}", show(x))


class Quantity(Hashable, Protocol):
    """A function of its symbols that evaluates to any precision."""

    @property
    def symbols(self) -> tuple[Symbol, ...]: ...

    def value(self, values: Sequence[Expr], bits: int) -> acb: ...

    def text(self, show: Show) -> str: ...


def leading_part(quantity: Quantity, path: Sequence[Expr], x: Symbol) -> Leading:
    """Find the power of x that a quantity goes like, from two x below all scales of the data."""
    plain = Leading(quantity, tuple(path), x, sympy.S.Zero)
    far, near = plain.near(DECIDING_BITS - _STEP_BITS), plain.near(DECIDING_BITS)
    if near.is_zero():
        return plain
    with working_bits(FLOAT_BITS):
        slope = float(abs(far / near).log() / arb(4).log()) / _STEP_BITS
    if abs((power := Rational(slope).limit_denominator(_HIGHEST_ROOT)) - slope) > _SLOPE_ERROR:
        raise UnsupportedError(f"{quantity.text(str)} does not go like a power of {x}.")
    return Leading(quantity, plain.path, x, power)
