"""Polynomial equations for outliers and overlaps.

The entries of Q(z) are rational in z and the unknowns of one set of scalar equations. So are
D = det(1 + C·Q) and the form of the resolvent in any vector. Eliminating the unknowns gives an
equation E(D, z) = 0, and every outlier is a root of E(0, z).
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import sympy
from flint import acb
from sympy import Expr, Rational

from symrm.dyson.equations.elimination import eliminate
from symrm.dyson.equations.scalar_equations import ScalarEquations
from symrm.dyson.equations.witness import Witness
from symrm.dyson.examples import Values, bits_to_decide, candidates
from symrm.errors import AccuracyError, InputError, NoEquationError, NoMomentsError
from symrm.exact import sparse
from symrm.exact.budgets import Budget
from symrm.exact.elimination import factors_with, norm
from symrm.exact.fields import Field, Quotient
from symrm.exact.formulas.opaque import Opaque
from symrm.exact.rings import Ring, coefficients_in
from symrm.exact.roots import in_radicals, irreducible_roots, univariate
from symrm.limits.planner import TRACE
from symrm.limits.rewriting import holds
from symrm.limits.traces.pencils import trace_pencil
from symrm.limits.vectors.expansion import Direction, as_rows
from symrm.limits.vectors.forms import normaliser
from symrm.limits.vectors.outliers.perturbation import POINT, Perturbation, rational_form
from symrm.matrices.expression import Inverse, Matrix, Zero, add
from symrm.matrices.scalars import conjugate
from symrm.numerics.arrays import ComplexArray

_BUDGET = Budget(1_000_000)  # about a second
_EXAMPLES = 8  # values of the symbols to try, since an inverse may not exist at the first
# No symmetry of an expression singles out a point whose parts have such long denominators.
_GENERIC_POINT = (30_011 + 90_001 * sympy.I) / 65_537

_VALUE = sympy.Dummy("t")


def position_equation(perturbation: Perturbation) -> Expr | None:
    """Return a polynomial in `POINT` that vanishes at each outlier, if one is quickly found."""

    def find() -> Expr:
        forms = _Forms(perturbation, ())
        secular = _secular(perturbation, forms.entries, forms.field)
        return forms.equation(sparse.determinant(secular, forms.field.one))[0]

    return _attempt(find)


def weight_formula(perturbation: Perturbation, vector: Mapping[Direction, Expr]) -> Expr | None:
    """Return the `weight_on` an outlier as a function of its position, `POINT`.

    It is the residue of N = w*·R·U·(1 + C·Q)⁻¹·C·U*·R·w. If E(1/N, z) = 0, that is −∂₁E/∂₂E.
    """

    def find() -> Expr:
        forms = _Forms(perturbation, tuple(vector), tuple(vector.values()))
        own, field = perturbation.directions, forms.field
        column = {x: {0: field(c)} for x, c in vector.items()}
        row = {0: {x: field(conjugate(c)) for x, c in vector.items()}}
        secular = _secular(perturbation, forms.entries, field)
        found = sparse.product(
            row,
            sparse.submatrix(forms.entries, vector, own),
            sparse.inverse(secular, secular),
            _coefficients(perturbation, field),
            sparse.submatrix(forms.entries, own, vector),
            column,
        )
        if not found:
            return sympy.S.Zero
        constant, slope = forms.equation(1 / found[0][0])[:2]
        return -slope / constant.diff(POINT)

    return _attempt(find)


def numeric_determinant(perturbation: Perturbation, forms: ComplexArray) -> Expr:
    """Return the determinant of the secular matrix for a Q in floats, in the symbols of C."""
    own = perturbation.directions
    # Radicals get a float's digits too. As letters, they would make each gcd slow.
    radicals = (x for x in perturbation.coefficients.atoms(sympy.Pow) if x.is_number and x.is_real)
    rounded = perturbation.coefficients.xreplace({x: Rational(float(x)) for x in radicals})
    exact = [Rational(x.real) + sympy.I * Rational(x.imag) for x in forms.flat]
    lines = [*perturbation.lines, *map(conjugate, perturbation.lines)]
    field = Field([*rounded, *lines, *exact], [_VALUE])
    entries = as_rows(zip(product(own, own), map(field, exact), strict=True))
    secular = _secular(replace(perturbation, coefficients=rounded), entries, field)
    found = sparse.determinant(secular, field.one)
    return field.ring.to_expr(field.reduced(found.top))


def _coefficients(perturbation: Perturbation, field: Field) -> sparse.Rows:
    """Return C, with L* below it."""
    own = perturbation.directions
    small = (((own[i], own[j]), c) for (i, j), c in perturbation.coefficients.todok().items())
    lines = (
        ((("line", k), own[i]), conjugate(c)) for (i, k), c in perturbation.lines.todok().items()
    )
    return as_rows((place, field(c)) for place, c in (*small, *lines))


def _secular(perturbation: Perturbation, forms: sparse.Rows, field: Field) -> sparse.Rows:
    """Return 1 + C·Q. Lines of infinite strength border it, to [[1 + C·Q, L], [L*·Q, 0]]."""
    own = perturbation.directions
    found = as_rows(
        ((own[i], ("line", k)), field(c)) for (i, k), c in perturbation.lines.todok().items()
    )
    sparse.add_to(found, {x: {x: field.one} for x in own})
    forms = sparse.submatrix(forms, own, own)
    return sparse.add_to(found, sparse.product(_coefficients(perturbation, field), forms))


def _attempt(find: Callable[[], Expr]) -> Expr | None:
    with suppress(NoEquationError, NoMomentsError, AccuracyError, ZeroDivisionError):
        return _BUDGET.attempt(find)
    return None


class _Forms:
    """The forms of the resolvent in one field, from one trace with a marker on each term."""

    def __init__(
        self, perturbation: Perturbation, others: Sequence[Direction], scalars: Sequence[Expr] = ()
    ) -> None:
        self._own, planner = perturbation.directions, perturbation.planner
        directions = tuple(dict.fromkeys([*self._own, *others]))
        forms = perturbation.forms(directions, directions)
        resolvent = (perturbation.bulk - POINT).inv()
        markers: dict[Matrix, Expr] = {}
        weights = {}
        for (i, j), own in forms.items():
            x, y = directions[i], directions[j]
            if isinstance(x, int) or isinstance(y, int):
                term = own.matrix
            elif own.matrix.shape == (1, 1):
                raise NoEquationError("Given vectors beside fixed matrices have no equation.")
            else:  # the trace is taken on the side of the bulk
                share = resolvent.shape[0] / own.matrix.shape[0] * normaliser(x) * normaliser(y)
                term = resolvent * y.word * own.density * x.word.H * share
            if x in self._own or y in self._own:
                weights[x, y] = own.weight, markers.setdefault(term, sympy.Dummy(positive=True))
        whole = add(Zero(*resolvent.shape), *(term * marker for term, marker in markers.items()))
        scalars = [*scalars, *perturbation.lines]
        values = [*perturbation.coefficients, *scalars, *(w for w, _ in weights.values())]
        if (plain := rational_form(whole, planner)) is None or sympy.Tuple(*values).has(Opaque):
            raise NoEquationError("The forms are not algebraic.")
        values += [*map(conjugate, scalars), POINT, *markers.values()]
        symbols = plain.free_symbols | sympy.Tuple(*values).free_symbols
        system, example = _solved(plain, list(sympy.ordered(symbols)))
        if system is None:
            total = planner.answer(TRACE, whole).as_expr()
            self.field = field = Field([*values, total], [_VALUE])
            value, self._equations, point = field(total), [], {}
        else:
            ring = system.field.ring
            constants = ring.generators[system.field.variables :]
            self.field = field = Field([*values, *constants], [_VALUE, *system.unknowns])
            used = {*constants, *system.unknowns}  # a radical may now be a power of a finer one
            images = [(field(x) if x in used else field.zero).top for x in ring.generators]
            parts = (system.value.top, system.value.bottom, *system.equations.values())
            top, bottom, *rest = (x.compose(*images, ctx=field.ring.context) for x in parts)
            value, self._equations = field.quotient(top, bottom), rest
            point = {u: system.witness.point[ring.index(u)] for u in system.unknowns}
        bits = system.bits if system else bits_to_decide([*values, *example.values()])
        self._witness = Witness(field, example, {_VALUE: acb(0), **point}, bits)
        self.entries: sparse.Rows = {}
        for (x, y), (weight, marker) in weights.items():
            entry = field.quotient(value.top.derivative(field.ring.index(marker)), value.bottom)
            sparse.add_to(self.entries, {x: {y: entry * field(weight)}})

    def equation(self, value: Quotient) -> list[Expr]:
        """Return the coefficients of the irreducible equation of a value, from the constant up."""
        field, witness = self.field, self._witness
        value = field.quotient(field.reduced(value.top), field.reduced(value.bottom))
        witness.point[0] = witness.value(value)
        own = field.ring.gen(_VALUE) * value.bottom - value.top
        found = eliminate([own, *self._equations], range(1, field.variables), field, witness)
        if found.degrees()[0] < 1:
            raise NoEquationError("Resultants lose the value.")
        return [field.ring.to_expr(part) for part in coefficients_in(found, 0)]


def _solved(matrix: Matrix, symbols: list[sympy.Symbol]) -> tuple[ScalarEquations | None, Values]:
    """Return the scalar equations of a trace, if it has an inverse, on the branch of an example."""
    for example in candidates(symbols, _EXAMPLES):
        with suppress(AccuracyError, InputError):
            matrix.subs(example)
            example = {**example, POINT: _GENERIC_POINT}
            if not holds(matrix, Inverse):
                return None, example
            unfolded = trace_pencil(matrix)
            generators = unfolded.problem.pencil.coefficients
            if not all(x.is_linear or x.factor.has_short_relation for x in generators):
                break
            return unfolded.problem.scalar_equations(unfolded.target, example), example
    raise NoEquationError("The resolvent has no short equations.")


def real_zeros(polynomial: Expr, variable: Expr) -> list[Expr]:
    """Return the real roots of a polynomial, and perhaps those of its algebraic conjugates."""
    ring, found = Ring([polynomial], [variable]), []
    for factor in factors_with(ring.fraction(polynomial)[0], 0):
        is_linear = factor.degrees()[0] == 1 and not ring.to_expr(factor).has(sympy.I)
        whole, plain = (factor, ring) if is_linear else norm(factor, ring)
        for own in factors_with(whole, 0):
            found += irreducible_roots(univariate(own, plain))[0]
    return [in_radicals(root) for root in found if root.is_finite]
