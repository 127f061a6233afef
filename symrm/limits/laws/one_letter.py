"""Expressions in a single letter. All their parts commute, so the letter acts as a number."""

import sympy
from flint import fmpq_poly
from sympy import Expr, Rational
from sympy.polys.matrices import DomainMatrix

from symrm.dyson.pencils.pencil import Pencil
from symrm.exact.numbers import to_fmpq
from symrm.exact.roots import irreducible_roots
from symrm.laws import Cauchy, Discrete, Law
from symrm.laws.value import VARIABLE
from symrm.limits.rewriting import as_function, replaced
from symrm.matrices.ensembles import Haar, Letter, Wigner
from symrm.matrices.expression import Matrix, walk


def on_circle(matrix: Matrix) -> Law | None:
    """Return the law of a function of one Haar matrix, which is (t + i)/(t - i) for a Cauchy t."""
    letters = {x for x in walk(matrix) if isinstance(x, Letter)}
    first = min(letters, key=str, default=None)
    if not (first and isinstance(first.ensemble, Haar) and letters <= {first, first.H}):
        return None
    plain = Wigner("t", first.shape[0])
    commuting = replaced(matrix, {first: plain, first.H: plain.inv()})
    base, function = as_function(commuting, (VARIABLE + sympy.I) / (VARIABLE - sympy.I))
    if base != plain or (function := sympy.cancel(function)).has(sympy.I):
        return None
    return Cauchy().pushforward(sympy.Lambda(VARIABLE, function))


def on_atoms(pencil: Pencil) -> Law | None:
    """Return the law of a block matrix in one letter with a long list of rational eigenvalues.

    Each eigenvalue t gives those of a small matrix, which are the zeros of det(K + t·a - z·Λ).
    """
    if len(pencil.coefficients) != 1 or len(set(pencil.sizes)) != 1:
        return None
    ((generator, coefficient),) = pencil.coefficients.items()
    law, entries = generator.factor.law, (*pencil.constant.values(), *coefficient.values())
    if not isinstance(law, Discrete) or law.has_quick_curve or generator.place is not None:
        return None
    numbers = (*law.points, *(part for entry in entries for part in entry.as_real_imag()))
    if not all(number.is_Rational for number in numbers):
        return None
    t, z = sympy.Dummy("t"), sympy.Dummy("z")
    whole = sympy.Matrix(
        pencil.size,
        pencil.size,
        lambda i, j: pencil.constant.get((i, j), 0) + t * coefficient.get((i, j), 0),
    ) - z * sympy.diag(*(int(i < pencil.outputs) for i in range(pencil.size)))
    small = DomainMatrix.from_Matrix(whole)
    determinant = sympy.Poly(small.domain.to_sympy(small.det()), z)
    by_power = [
        fmpq_poly([to_fmpq(c) for c in sympy.Poly(each, t).all_coeffs()[::-1]])
        for each in determinant.all_coeffs()[::-1]
    ]
    atoms: list[tuple[Expr, Expr]] = []
    for point, mass in zip(map(to_fmpq, law.points), law.weights, strict=True):
        for factor, power in fmpq_poly([each(point) for each in by_power]).numer().factor()[1]:
            roots = irreducible_roots(tuple(map(int, factor.coeffs())))[0]  # radicals take long
            atoms += [(root, mass * Rational(power, pencil.outputs)) for root in roots]
    return Discrete(*zip(*atoms, strict=True))
