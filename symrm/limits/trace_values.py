"""The normalised trace of a rational limit expression: a closed form, or else a `LimitTrace`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, cast

import sympy
from flint import acb, arb, fmpq_mpoly
from sympy import Expr, Symbol
from sympy.core.expr import AtomicExpr

from symrm.errors import AccuracyError, NoEquationError, SizeLimitError
from symrm.exact.balls import to_acb
from symrm.exact.fields import Field, Quotient
from symrm.exact.numbers import sign, to_fmpq
from symrm.exact.precise import _Unordered
from symrm.exact.rings import coefficients_in
from symrm.exact.state import working_bits
from symrm.laws.law import Law
from symrm.laws.regions import representatives
from symrm.limits.elimination import eliminate
from symrm.limits.letters import plain_pencil, small_pencil
from symrm.limits.pencil import Entries, Pencil
from symrm.limits.positivity import inverses_have_ridges
from symrm.limits.rewriting import holds
from symrm.limits.scalar_system import ScalarSystem
from symrm.limits.scaling import displayed
from symrm.limits.series import exact_moments
from symrm.limits.witness import Sample, Witness, at_sample, bits_to_decide, nearby_fraction, samples, solve_inverse
from symrm.matrices.ensembles import Wishart, leaves
from symrm.matrices.expression import Inverse, Matrix, split_coefficient, split_exponent, walk

_SAMPLES = 24


class UnboundedInverseError(AccuracyError):
    """The Dyson equation of an inverse has no regular solution, at any sample of the symbols."""


def limit_trace(matrix: Matrix) -> Expr:
    """Return the trace of a rational limit expression whose inverses are bounded."""
    coefficient, rest = split_coefficient(matrix)
    base, exponent = split_exponent(rest)
    if exponent > 8 and not holds(base, Inverse):
        return coefficient * exact_moments(small_pencil(base), exponent)[-1]
    held = LimitTrace(_Held(matrix), *_symbols(matrix))
    try:
        system, sample = solved_system(matrix)
    except (SizeLimitError, NoEquationError):
        if not holds(matrix, Inverse):
            raise
        # Evaluating it refuses a trace that does not exist, and shows one that is a fraction.
        found = None if matrix.free_symbols else _as_fraction(matrix)
        return held if found is None else found
    formula = None
    with suppress(SizeLimitError, NoEquationError):
        formula = _closed_form(system, sample)
    if formula is None:
        return held
    if not matrix.free_symbols or not holds(matrix, Inverse):
        return formula
    if not inverses_have_ridges(matrix) and not _holds_elsewhere(formula, matrix, system, sample):
        return held
    # On the other side of the spectrum a square root has the other sign.
    unsigned = [s > 0 for s in _symbols(matrix) if sign(s) is None and s not in _sizes(matrix)]
    if unsigned and system.unknowns:
        return sympy.Piecewise((formula, sympy.And(*unsigned)), (held, True))
    return formula


def _symbols(matrix: Matrix) -> list[Symbol]:
    return sorted(matrix.free_symbols, key=sympy.default_sort_key)


def _sizes(matrix: Matrix) -> set[Symbol]:
    """Return the symbols that can only be positive, since they are sizes or ratios."""
    ensembles = leaves(matrix).values()
    sizes = [size for leaf in ensembles for size in leaf.shape]
    sizes += [leaf.ratio for leaf in ensembles if isinstance(leaf, Wishart)]
    return set().union(*(size.free_symbols for size in sizes))


def _unfolded(matrix: Matrix) -> tuple[Pencil, Entries]:
    """Return a pencil with the matrix in a corner of its inverse, and the weights of its trace."""
    pencil = plain_pencil(matrix)
    size, outputs = pencil.size, range(pencil.outputs)

    def moved(entries: Entries) -> Entries:
        return {(i, size + j if j in outputs else j): value for (i, j), value in entries.items()}

    ones = {(k, k): sympy.S.One for i in outputs for k in (i, size + i)}
    letters = {letter: moved(entries) for letter, entries in pencil.coefficients.items()}
    sizes = pencil.sizes + pencil.sizes[: pencil.outputs]
    target = {(i, size + i): -weight for i, weight in enumerate(pencil.weights)}
    return Pencil(sizes, 0, {**moved(pencil.constant), **ones}, letters), target


@lru_cache(maxsize=16)
def solved_system(matrix: Matrix) -> tuple[ScalarSystem, Sample]:
    """Return the scalar equations of a trace, at the first sample where its inverses exist."""
    pencil, target = _unfolded(matrix)
    if not holds(matrix, Inverse):
        sample = next(samples(matrix, 1), None) or dict.fromkeys(matrix.free_symbols, sympy.S.Half)
        return ScalarSystem(pencil, target, sample), sample
    reason = "0 lies in the spectrum of what is inverted."
    for sample in _regular(matrix, samples(matrix, _SAMPLES)):
        try:
            return ScalarSystem(pencil, target, sample), sample
        except AccuracyError as error:
            reason = str(error)
    raise UnboundedInverseError(f"An inverse in {displayed(matrix)} was not found. {reason}")


def _regular(matrix: Matrix, candidates: Iterable[Sample]) -> Iterator[Sample]:
    """Leave out the samples at which an inverse is quickly seen to be unbounded."""
    from symrm.limits.dispatch import touches_zero

    for sample in candidates:
        inverted = (x.matrix for x in walk(matrix.subs(sample)) if isinstance(x, Inverse))
        if not any(touches_zero(inner, quickly=True) for inner in inverted):
            yield sample


def _numerical_trace(matrix: Matrix, bits: int) -> acb:
    """Return the trace from the Dyson equation of the whole pencil, without any algebra."""
    pencil, target = _unfolded(matrix)
    with working_bits(bits + 32):
        try:
            g = solve_inverse(at_sample(pencil, {}))[0]
        except AccuracyError as error:
            raise UnboundedInverseError(str(error)) from error
        return sum(g[position] * to_acb(weight) for position, weight in target.items())


def _as_fraction(matrix: Matrix) -> Expr | None:
    """Return the trace if it is a short fraction, on the evidence of 40 spare digits."""
    bits = bits_to_decide([*_unfolded(matrix)[0].scalars])
    value = _numerical_trace(matrix, bits)
    with working_bits(bits):
        fraction = nearby_fraction(value.real, bits - 140)
        is_exact = abs(value - to_acb(fraction)).mid() < arb(2) ** -bits * (1 + abs(value))
    return fraction if is_exact else None


def _closed_form(system: ScalarSystem, sample: Sample) -> Expr | None:
    """Return the value with square roots at most, or None if it takes more."""
    field, value = system.field, system.value
    indices = {field.ring.index(u): u for u in system.unknowns}
    needed = [k for k in indices if max(value.top.degrees()[k], value.bottom.degrees()[k]) > 0]
    if not needed:
        return field.to_factored(value, sample)
    roots = {}
    for equation in system.equations.values():
        present = [k for k in indices if equation.degrees()[k] > 0]
        if len(present) == 1 and equation.degrees()[present[0]] == 2:
            roots[indices[present[0]]] = _root(equation, present[0], system, sample)
    if all(indices[k] in roots for k in needed):
        return _tidy(field.to_expr(value).xreplace(roots))
    # The degree of the value shows at the sample already, where elimination is quick.
    numbers = {
        field.ring.index(s): to_fmpq(x) for s, x in sample.items() if s in field.ring.generators
    }
    own = field.ring.gen(system.result) * value.bottom - value.top
    special = [p.subs(numbers) if numbers else p for p in (own, *system.equations.values())]
    if eliminate(special, indices, field, system.witness).degrees()[0] > 2:
        return None
    return _tidy(_root(system.eliminant(), 0, system, sample))


def _root(equation: fmpq_mpoly, index: int, system: ScalarSystem, sample: Sample) -> Expr:
    """Return the root of a linear or quadratic equation that the system's solution is."""
    ring, parts = system.field.ring, coefficients_in(equation, index)
    if len(parts) == 2:
        return -ring.to_expr(parts[0]) / ring.to_expr(parts[1])
    content, factors = system.field.reduced(parts[1] ** 2 - 4 * parts[0] * parts[2]).factor()
    number = sympy.Rational(int(content.p), int(content.q))
    outside = sympy.Mul(*(ring.to_expr(f) ** int(power // 2) for f, power in factors))
    inside = sympy.Mul(*(ring.to_expr(f) for f, power in factors if power % 2))
    radical = outside * sympy.sqrt(abs(number)) * sympy.sqrt(sympy.sign(number) * inside)
    roots = [(s * radical - ring.to_expr(parts[1])) / (2 * ring.to_expr(parts[2])) for s in (1, -1)]
    with working_bits(system.bits):
        wanted = system.witness.point[index]
        return min(roots, key=lambda root: abs(_value_at(root, sample, system.bits) - wanted).mid())


def _value_at(formula: Expr, sample: Sample, bits: int) -> acb:
    field = Field([formula])
    return Witness(field, sample, {}, bits).value(field(formula))


def _tidy(value: Expr) -> Expr:
    """Write a value as a sum of square roots, each times a factored rational function."""
    field = Field([value])
    element = field(value)
    if not isinstance(element, Quotient):
        return field.to_expr(element)
    terms = [(sympy.S.One, element.top)]
    for index, generator in enumerate(field.ring.variables):
        split = ((root, enumerate(coefficients_in(top, index))) for root, top in terms)
        terms = [(root * generator**k, part) for root, parts in split for k, part in parts if part]
    return sympy.Add(
        *(root * field.to_factored(field.quotient(top, element.bottom)) for root, top in terms)
    )


def _holds_elsewhere(formula: Expr, matrix: Matrix, system: ScalarSystem, first: Sample) -> bool:
    """Tell whether a formula is right, where the inverses exist, on all sides of its singularities."""
    walls = [p.base for p in formula.atoms(sympy.Pow) if not (p.exp.is_Integer and p.exp > 0)]
    regions = (values for values, _ in representatives(cast(Law, matrix), walls))
    positive = (x for x in regions if all(v > 0 or s.is_nonpositive for s, v in x.items()))
    for sample in _regular(matrix, [*positive, *samples(matrix, 4)]):
        with suppress(AccuracyError):
            if sample != first:
                witness = system.witness_at(sample, 96)
                if not system.fits(witness):
                    return False
                with working_bits(96):
                    wanted = witness.value(system.value)
                    if abs(_value_at(formula, sample, 96) - wanted) > abs(wanted) * arb(2) ** -40:
                        return False
    return True


@dataclass(frozen=True, repr=False)
class FixedPointSystem:
    """A trace as a rational function `value` of `unknowns` that solve `equations`."""

    unknowns: tuple[Symbol, ...]
    equations: tuple[sympy.Eq, ...]
    value: Expr

    def __repr__(self) -> str:
        lines = (f"  {equation.lhs} = {equation.rhs}" for equation in self.equations)
        return "\n".join([f"{self.value}{', where' if self.equations else ''}", *lines])

    def _repr_latex_(self) -> str:
        lines = [sympy.latex(part) for part in (self.value, *self.equations)]
        lines[0] += r",\quad\text{where}" * bool(self.equations)
        return r"$\begin{gathered}" + r" \\ ".join(lines) + r"\end{gathered}$"


def fixed_points(matrix: Matrix) -> FixedPointSystem:
    """Return the reduced equations of the trace of a rational limit expression."""
    system = solved_system(matrix)[0]
    field, names = system.field, system.display_names()
    spare = [u for u in system.unknowns if u not in system.definitions]
    equations = []
    for owner, polynomial in system.equations.items():
        if owner in system.definitions and system.definitions[owner] - field(owner):
            equations.append(
                (owner, _shortest(field.to_factored(system.definitions[owner]), owner))
            )
            continue
        # u·q(u) + p = 0 is u = -p/q(u).
        present = (
            u for u in [*spare, *system.unknowns] if polynomial.degrees()[field.ring.index(u)] > 0
        )
        unknown = next(present)
        spare = [u for u in spare if u != unknown]
        constant = coefficients_in(polynomial, field.ring.index(unknown))[0]
        slope = (polynomial - constant) / field.ring.gen(unknown)
        equations.append((unknown, field.to_factored(field.quotient(-constant, slope))))
    return FixedPointSystem(
        tuple(names.values()),
        tuple(sympy.Eq(names[u], side.xreplace(names), evaluate=False) for u, side in equations),
        field.to_factored(system.short_value()).xreplace(names),
    )


def _shortest(value: Expr, unknown: Symbol) -> Expr:
    """Try the form 1/(a + Σ b/(c + u)), which resolvents have."""
    if sympy.count_ops(value) > 150:
        return value
    return min(value, 1 / sympy.apart(1 / value, unknown), key=sympy.count_ops)


class _Held(AtomicExpr):
    """A matrix expression as an argument of a SymPy expression."""

    is_commutative = is_number = True
    matrix: Matrix

    def __new__(cls, matrix: Matrix) -> "_Held":
        held = super().__new__(cls)
        held.matrix = matrix
        return held

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (self.matrix,)

    def _hashable_content(self) -> tuple[Any, ...]:
        return (_Unordered(self.matrix),)

    def _sympystr(self, printer: Any) -> str:
        return repr(displayed(self.matrix))


class LimitTrace(Expr):
    """An exact trace without a closed form. It works as any SymPy expression does.

    It shows its defining equations. ``subs`` gives values to its symbols, and ``float`` or
    ``sympy.N(…, digits)`` then evaluate it, on the branch that is right for those values.
    """

    is_commutative = True

    @cached_property
    def _matrix(self) -> Matrix:
        held = self.args[0].matrix
        pairs = zip(_symbols(held), self.args[1:], strict=True)
        matrix: Matrix = held.subs({symbol: value for symbol, value in pairs if symbol != value})
        return matrix

    def __getstate__(self) -> None:
        return None

    def system(self) -> FixedPointSystem:
        """Return the scalar equations that define the trace."""
        return fixed_points(self._matrix)

    def equation(self, variable: Symbol) -> Expr:
        """Return the irreducible polynomial in `variable` that has the trace as a root."""
        system = solved_system(self._matrix)[0]
        polynomial = system.field.ring.to_expr(system.eliminant())
        return sympy.collect(polynomial.xreplace({system.result: variable}), variable)

    def doit(self, **hints: Any) -> Expr:
        """Return a closed form, if there is one for the values that the symbols have been given."""
        return limit_trace(self._matrix)

    def _eval_simplify(self, **options: Any) -> Expr:
        return self

    def _eval_evalf(self, prec: int) -> Expr | None:
        if self.free_symbols:
            return None
        ball = _evaluate(self._matrix, prec)
        with working_bits(prec + 16):
            floor = abs(ball) / 2 ** (prec + 8)
            parts = (
                x.mid().man_exp() if abs(x) > floor else (0, 0) for x in (ball.real, ball.imag)
            )
            real, imaginary = (
                sympy.Float(int(m) * sympy.S(2) ** int(e), precision=prec) for m, e in parts
            )
        return real + sympy.I * imaginary if imaginary else real

    def _described(self, show: Any, dots: str) -> list[str]:
        """Return the value in digits, if it has one, then its definition."""
        parts = [] if self.free_symbols else [show(self.evalf(17)) + dots]
        source = f"tr({show(displayed(self._matrix))})"
        with suppress(SizeLimitError, NoEquationError, AccuracyError):
            system = self.system()
            equations = [f"{show(x.lhs)} = {show(x.rhs)}" for x in system.equations]
            is_short = sympy.count_ops(system.value) < 100
            return [*parts, show(system.value) if is_short else source, *equations]
        return [*parts, source]

    def _sympystr(self, printer: Any) -> str:
        return f"LimitTrace({'; '.join(self._described(str, '…'))})"

    def _pretty(self, printer: Any) -> Any:
        return printer._print(Symbol(self._sympystr(printer)))

    def _latex(self, printer: Any) -> str:
        parts = r";\quad ".join(self._described(sympy.latex, r"\ldots"))
        return rf"\left[{parts}\right]"


@lru_cache(maxsize=64)
def _evaluate(matrix: Matrix, bits: int) -> acb:
    try:
        system, sample = solved_system(matrix)
    except (SizeLimitError, NoEquationError):
        return _numerical_trace(matrix, 2 * bits)
    # Half of a witness's digits are enough for any cancellation among the terms.
    if 2 * bits <= system.bits:
        return system.witness.point[0]
    return system.witness_at(sample, system.bits // 2 + bits + 32).value(system.value)
