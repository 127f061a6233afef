"""The equation of a law from its pencil: read off a series, or found by elimination."""

from contextlib import suppress
from typing import Any

import sympy
from flint import fmpq_mpoly
from sympy import Expr, Rational

from symrm.dyson.equations.guessing import Guess
from symrm.dyson.equations.scalar_equations import ScalarEquations
from symrm.dyson.examples import Values, example_values
from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.pencils.pencil import Pencil
from symrm.dyson.problem import DysonProblem
from symrm.errors import (
    AccuracyError,
    SymrmError,
    UnsupportedError,
)
from symrm.exact.symbols import S, z
from symrm.limits.rewriting import holds
from symrm.limits.scaling import displayed
from symrm.matrices.expression import Inverse, Matrix
from symrm.spectra.curves.curve import Curve, components, curve_ring

_EXAMPLES = 6  # values of the symbols to try, since an inverse may not exist at the first
# No symmetry of an expression singles out a point whose parts have such long denominators.
_GENERIC_POINT = Rational(30_011, 65_537) + sympy.I * Rational(90_001, 65_537)


def as_curve(guess: Guess) -> Curve:
    ring = curve_ring(guess.ring.generators[2:])
    return Curve(ring, ring.convert(guess.polynomial, guess.ring))


def eliminated_curve(matrix: Matrix, pencil: Pencil) -> Curve:
    """Return the equation of the Stieltjes transform, by elimination from the Dyson equation."""
    system = resolvent_system(matrix, pencil)
    return curve_of_eliminant(system, system.eliminant())


def generic_point(matrix: Matrix, example: Values) -> Expr:
    """Return a z above the axis, for a polynomial at the scale of its spectrum."""
    if holds(matrix, Inverse):
        return _GENERIC_POINT
    with suppress(SymrmError):
        if square := abs(DysonProblem(small_pencil(matrix.subs(example))).moments(2)[1].evalf()):
            return _GENERIC_POINT * Rational(2) ** int(sympy.log(square, 4))
    return _GENERIC_POINT


def resolvent_system(matrix: Matrix, pencil: Pencil) -> ScalarEquations:
    """Return the scalar equations whose value is the Stieltjes transform."""
    problem = DysonProblem(pencil.shifted(z))
    target = {(i, i): weight for i, weight in enumerate(pencil.weights)}
    failure: Exception = UnsupportedError(f"No allowed values were found for {displayed(matrix)}.")
    for example in example_values(matrix, _EXAMPLES):
        try:
            return problem.scalar_equations(target, {**example, z: generic_point(matrix, example)})
        except AccuracyError as error:
            failure = error
    raise failure


def curve_of_eliminant(system: ScalarEquations, eliminant: fmpq_mpoly) -> Curve:
    expression = system.field.ring.to_expr(eliminant).xreplace({system.result: S})
    # The equation is real, so it divides the real and the imaginary part of any multiple.
    real, imaginary = expression.as_independent(sympy.I, as_Add=True)
    ring = curve_ring([expression])
    polynomial = ring.fraction(real)[0].gcd(ring.fraction(imaginary.xreplace({sympy.I: 1}))[0])
    return min(components(ring, polynomial), key=lambda curve: _smallness(curve, system))


def _smallness(curve: Curve, system: ScalarEquations) -> Any:
    expression = curve.ring.to_expr(curve.polynomial).xreplace({S: system.result})
    return system.witness.smallness(system.field(expression).top)
