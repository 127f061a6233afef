"""The atoms of a Brown measure: the mass at λ is the kernel of a high power of A − λ.

An eigenvalue that free matrices have is one for all matrices with their laws, so also for
commuting ones (Arizmendi, Cébron, Speicher and Yin). That leaves few candidates: the eigenvalues
of the pencil with numbers for its generators, which stay when the arbitrary numbers change.
"""

import math
import random
from collections.abc import Mapping
from contextlib import suppress
from itertools import product

import sympy
from sympy import Expr

from symrm.dyson.factors.factor import Generator
from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.pencils.pencil import Pencil
from symrm.errors import AccuracyError
from symrm.exact import sparse
from symrm.exact.fields import Field
from symrm.exact.precise import ComputedReal
from symrm.exact.rings import Ring
from symrm.exact.size_limits import Limit
from symrm.laws.value import VARIABLE
from symrm.limits.brown.invariance import is_elliptic
from symrm.limits.brown.solved.kernels import shared_masses
from symrm.limits.brown.solved.models import Models, as_mass
from symrm.limits.existence import kernel_mass
from symrm.limits.planner import Planner
from symrm.limits.rewriting import free_terms, rewritten
from symrm.matrices.ensembles import Haar, Letter, Wigner
from symrm.matrices.expression import Matrix, Sum

CHOICES = Limit("brown_atom_choices", 500, "number of ways to put atoms in for the matrices")

_DIGITS = 17  # of a root that has no exact form here
_ARBITRARY = 10**9  # numbers are drawn below this, so two draws hardly ever agree by chance


def atoms_of(matrix: Matrix, planner: Planner) -> dict[Expr, Expr]:
    """Return the atoms of a numeric, rational limit expression."""
    # A free Wigner or Gaussian term moves every candidate, however many atoms the others have.
    if isinstance(matrix, Sum) and any(map(is_elliptic, free_terms(matrix))):
        return {}
    candidates = _candidates(pencil := small_pencil(rewritten(matrix, _without_haar)))
    # No law takes the root of a cubic as a shift, and floats may hide a very light atom from one.
    if not any(x.has(sympy.CRootOf, sympy.Float) for x in candidates):
        with suppress(AccuracyError):
            masses = {x: _whole_kernel(matrix - x, planner) for x in candidates}
            if not any(x.has(ComputedReal) for x in masses.values()):
                return {x: mass for x, mass in masses.items() if mass != 0}
    found = shared_masses(Models(pencil)).items()
    return {min(candidates, key=lambda x: abs(complex(x) - z)): as_mass(m) for z, m in found}


def _whole_kernel(matrix: Matrix, planner: Planner) -> Expr:
    """Return the share of the kernel of a high power."""
    power, last, mass = matrix, sympy.S.Zero, kernel_mass(matrix, planner)
    while mass != last:
        power = power * matrix
        last, mass = mass, kernel_mass(power, planner) if mass != 1 else mass
    return mass


def _without_haar(node: Matrix) -> Matrix:
    """Put in another unitary matrix without atoms."""
    if not (isinstance(node, Letter) and isinstance(haar := node.ensemble, Haar)):
        return node
    is_conjugate = haar.is_complex and node.transposed != node.conjugated
    real = Wigner(haar.name + "′" * is_conjugate, haar.size)
    turn = -sympy.I if node.transposed else sympy.I
    return 1 + 2 * turn * (real - turn).inv()


def _values(generator: Generator) -> list[Expr | None]:
    """Return the numbers that may stand for a generator; None is an arbitrary one."""
    if (law := generator.factor.law) is None:
        return [None] if generator.rows == generator.cols else [None, sympy.S.Zero]
    if generator.place is not None and generator.place[0] != generator.place[1]:
        return [sympy.S.Zero]
    atoms = law.atoms()
    return [*atoms, *[None] * (sum(atoms.values()) != 1)]


def determinant(pencil: Pencil, values: Mapping[Generator, sympy.Matrix]) -> Expr:
    """Return ±det(L − zΛ), with small matrices of one size put in for the generators."""
    side = max((value.rows for value in values.values()), default=1)
    terms = [(pencil.shifted(VARIABLE).constant, sympy.eye(side))]
    terms += [(entries, values[x]) for x, entries in pencil.coefficients.items()]
    whole = sympy.SparseMatrix.zeros(side * pencil.size)
    for entries, value in terms:
        for ((i, j), entry), ((k, m), part) in product(entries.items(), value.todok().items()):
            whole[side * i + k, side * j + m] += entry * part
    # Unknowns stand for constants such as i, so that each quotient cancels.
    whole = whole.applyfunc(sympy.expand)
    constants = (x for x in Ring(whole.values()).parameters if x.is_number)
    names = {x: sympy.Dummy() for x in constants}
    field = Field((whole := whole.xreplace(names)).values(), [VARIABLE])
    rows = {i: dict[int, Expr]() for i in range(whole.rows)} | whole.todod()
    exact = {i: {j: field(x) for j, x in row.items()} for i, row in rows.items()}
    found = field.to_expr(sparse.determinant(exact, field.one))
    return sympy.expand(found.xreplace({name: x for x, name in names.items()}))


def exact_zeros(polynomial: Expr) -> dict[Expr, int]:
    """Return those of a determinant, which may be atoms, with their multiplicities."""
    zeros: dict[Expr, int] = {}
    for factor, power in sympy.Poly(polynomial, VARIABLE, extension=True).factor_list()[1]:
        roots = sympy.roots(factor, cubics=False, quartics=False, multiple=True)
        if len(roots) < factor.degree():
            is_rational = all(x.is_Rational for x in factor.coeffs())
            roots = factor.all_roots(radicals=False) if is_rational else factor.nroots(_DIGITS)
        for root in map(sympy.expand, roots):
            zeros[root] = zeros.get(root, 0) + power
    return zeros


def _candidates(pencil: Pencil) -> list[Expr]:
    generators = list(pencil.coefficients)
    options, draw = [_values(x) for x in generators], random.Random(0)
    CHOICES.require(math.prod(map(len, options)))
    found: set[Expr] = set()
    for choice in product(*options):
        determinants = []
        for _ in range(2):
            numbers = (draw.randrange(1, _ARBITRARY) if x is None else x for x in choice)
            values = {x: sympy.Matrix([y]) for x, y in zip(generators, numbers, strict=True)}
            determinants.append(determinant(pencil, values))
        found |= exact_zeros(sympy.gcd(*determinants, extension=True)).keys()
    return sorted(found, key=sympy.default_sort_key)
