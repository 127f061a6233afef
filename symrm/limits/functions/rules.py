"""The rules for a limit expression with functions other than the square root."""

from functools import partial

import sympy
from sympy import Expr

from symrm.dyson.pencils.letters import fresh_names
from symrm.errors import AccuracyError, NoMomentsError, NotALawError, UnsupportedError
from symrm.laws import Discrete, Law
from symrm.laws.operations.pushforward import Image
from symrm.laws.value import VARIABLE
from symrm.limits.functions.forms import (
    functions_in,
    gathered,
    high_degrees,
    is_function,
    is_nested,
    letter_count,
    words,
)
from symrm.limits.functions.spectra import is_bounded
from symrm.limits.functions.tied.law import TiedLaw
from symrm.limits.functions.traces import function_trace
from symrm.limits.laws.factoring import by_factoring, root_of_positive_factor
from symrm.limits.planner import (
    LIMIT_LAW,
    LIMIT_TRACE,
    Keeps,
    Plan,
    Planner,
    Route,
    rewriting,
    rule,
    same_as,
)
from symrm.limits.positivity import has_real_spectrum
from symrm.limits.rewriting import holds, replaced, rewritten, split_terms, ties
from symrm.limits.roots.letters import with_root_letters
from symrm.limits.scaling import displayed
from symrm.limits.traces.rules import dyson_equation, tied_roots
from symrm.matrices.ensembles import Flipped, Invariant, Wigner, leaves
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    MatrixFunction,
    Power,
    Product,
    add,
    multiply,
    split_coefficient,
    split_exponent,
    walk,
)
from symrm.matrices.expression.functions import ScalarFunction
from symrm.matrices.symmetry import is_self_adjoint

_HIGH_POWER = 8  # a lower one is always multiplied out
# High powers whose exponents add up to this take a second in exact arithmetic. Without a given
# spectrum in them that is much quicker.
_HIGH_DEGREE, _HIGH_PLAIN_DEGREE = 36, 128
_HIGHEST_MOMENT = 300  # the series of a sample covariance matrix takes a second to that order
_FEW_ATOMS = 6  # the polynomial through more has too large a pencil
_MOST_RESOLVENTS = 3  # in one product; each more multiplies the work by the number of poles

_LETTERS = (
    "A function of a part that is free from the rest is an invariant matrix, with the image of "
    "that part's law. One of a matrix with few eigenvalues is a polynomial in it."
)


def _image(law: Law, formula: Expr) -> Law:
    return law.pushforward(sympy.Lambda(VARIABLE, formula))


def _waits(image: Law) -> bool:
    """Tell whether it gives nothing until its symbols have values. Traces still give moments."""
    return isinstance(image, Image) and bool(image.free_symbols)


@rule("It is {function} at t = the matrix below, so its law is the image of that one's.")
def function_of_one_matrix(matrix: Matrix, planner: Planner) -> Route | None:
    if not functions_in(matrix):
        return None
    coefficient, node = split_coefficient(gathered(matrix))
    if is_function(node):
        base, f = node.matrix, node.f
    elif (period := _period(node))[1] > 1 and has_real_spectrum(period[0]):
        base, f = period[0], ScalarFunction(VARIABLE ** period[1])
    else:
        return None
    if coefficient.has(sympy.I):
        return None
    formula = coefficient * f.formula
    shown = formula.xreplace({VARIABLE: f.argument})
    plan = planner.required(LIMIT_LAW, base)

    def image(law: Law) -> Law:
        return TiedLaw(matrix, planner) if _waits(found := _image(law, formula)) else found

    return Route(image, [plan], {"function": shown})


def _period(matrix: Matrix) -> tuple[Matrix, int]:
    """Return the shortest B, and k, with matrix = Bᵏ. Its pencil has a k-th of the poles."""
    base, power = split_exponent(matrix)
    factors = base.factors if isinstance(base, Product) else (base,)
    lengths = range(1, len(factors) + 1)
    length = next(k for k in lengths if factors[:k] * (len(factors) // k) == factors)
    return multiply(*factors[:length]), power * len(factors) // length


def _with_letters(matrix: Matrix, planner: Planner) -> Matrix:
    """Replace the outermost function that can go; the planner comes back for the others."""
    for node in reversed(functions_in(matrix)):
        base, size = node.matrix, node.shape[0]
        if is_self_adjoint(base) and not ties(node) & ties(
            replaced(matrix, {node: _placeholder(size)})
        ):
            name = next(fresh_names(matrix, f"({displayed(node)})"))
            if not _waits(law := _image(planner.law(base), node.f.formula)):
                return replaced(matrix, {node: Invariant(name, law, size)})
        own = base.law if isinstance(base, Invariant) else None
        if isinstance(own, Discrete) and len(own.points) <= _FEW_ATOMS:
            return replaced(matrix, {node: _interpolant(node, own)})
    return matrix


def _placeholder(size: Expr) -> Matrix:
    """Return a matrix that holds the place of another, and cancels against nothing."""
    return Invariant("?", Discrete([1, 2]), size)


def _interpolant(node: MatrixFunction, law: Discrete) -> Matrix:
    values = (next(iter(_image(Discrete([x]), node.f.formula).exact_atoms)) for x in law.points)
    names = [sympy.Dummy() for _ in law.points]
    through = sympy.interpolate(list(zip(law.points, names, strict=True)), VARIABLE)
    given = dict(zip(names, values, strict=True))
    terms = sympy.Poly(through, VARIABLE).terms()
    return add(*(c.xreplace(given) * node.matrix**k for (k,), c in terms))


@rewriting(_LETTERS, keeps=Keeps.FIRST_ORDER)
def function_letters(matrix: Matrix, planner: Planner) -> Matrix:
    return _with_letters(gathered(matrix), planner) if functions_in(matrix) else matrix


def _rotated(matrix: Matrix, argument: Matrix) -> Matrix:
    """Change the Wigner matrices in a sum of them to others, of which that sum is one."""
    pairs = map(split_coefficient, split_terms(argument)[1])
    own = [(a, x) for a, x in pairs if isinstance(x, Wigner) and a.is_number and a.is_real]
    flipped = {x.ensemble for x in walk(matrix) if isinstance(x, Flipped)}
    if len(own) < 2 or len({x.field for _, x in own}) > 1 or any(x in flipped for _, x in own):
        return matrix
    # Householder's reflection takes the coefficients to a multiple of the first unit vector.
    (lead, first), *others = own
    length = -sympy.sign(lead) * sympy.sqrt(sum(a**2 for a, _ in own))
    normal = {first: lead - length} | {x: a for a, x in others}
    scale = 1 / (length * (lead - length))
    images: dict[Matrix, Matrix] = {
        x: add(*(sympy.radsimp(int(x == y) + scale * a * b) * y for y, b in normal.items()))
        for x, a in normal.items()
    }

    def multiplied_out(node: Matrix) -> Matrix:
        factor, parts = split_terms(node)
        totals: dict[Matrix, Expr] = {}
        for a, part in map(split_coefficient, parts):
            for b, x in map(split_coefficient, split_terms(part)[1]):
                totals[x] = totals.get(x, 0) + factor * a * b
        return add(*(sympy.expand(c) * x for x, c in totals.items()))

    return rewritten(replaced(matrix, images), multiplied_out)


@rewriting(
    "Free Wigner matrices stay free under a rotation of their list. One such makes the argument of "
    "a function one of them, and free from the rest.",
    keeps=Keeps.FIRST_ORDER,
)
def rotated_wigner_matrices(matrix: Matrix, planner: Planner) -> Matrix:
    if not functions_in(matrix) or not functions_in(whole := gathered(matrix)):
        return matrix
    for node in functions_in(whole):
        if (moved := _rotated(whole, node.matrix)) != whole:
            moved = gathered(moved)
            if _with_letters(moved, planner) != moved:
                return moved
    return matrix


@rule(
    "Its functions are tied to the rest, so there is no equation, and a rational function that "
    "follows it on the spectrum stands for each, in one pencil."
)
def tied_functions(matrix: Matrix, planner: Planner) -> Route | Plan[Law] | None:
    """No later rule knows functions other than roots, so this one takes or refuses them all."""
    if not functions_in(matrix):
        return None
    if not functions_in(whole := gathered(matrix)):
        return same_as(planner.required(LIMIT_LAW, whole))
    _require_self_adjoint_arguments(whole)
    whole = with_root_letters(whole, planner)
    # f(A)·P·f(A) has the spectrum of P·f(A)², which needs half the poles.
    coefficient, rest = split_coefficient(whole)
    first, *others = rest.factors if isinstance(rest, Product) else (rest,)
    turned = gathered(coefficient * multiply(*others, first)) if is_function(first) else whole
    if _count(turned) < _count(whole) and (route := by_factoring(turned, matrix, planner)):
        return route
    if is_self_adjoint(whole):
        return Route(lambda: TiedLaw(whole, planner))
    if route := by_factoring(whole, matrix, planner):
        return route
    return planner.first((root_of_positive_factor,), LIMIT_LAW, whole) or LIMIT_LAW.refuse(matrix)


def _count(matrix: Matrix) -> int:
    return sum(map(is_function, split_coefficient(matrix)[1].children))


def _require_self_adjoint_arguments(matrix: Matrix) -> None:
    for node in functions_in(matrix):
        if not is_self_adjoint(node.matrix):
            raise UnsupportedError(
                f"A function that is tied to the rest, in a law, an inverse or a block matrix, "
                f"needs a self-adjoint argument, but got {displayed(node.matrix)}. For a "
                f"positive P, write P*H as P.sqrt()*H*P.sqrt()."
            )


@rewriting(_LETTERS, keeps=Keeps.FIRST_ORDER)
def nested_function_letters(matrix: Matrix, planner: Planner) -> Matrix:
    """Only where sums of resolvents will not do, since a letter has just a float's digits."""
    if not functions_in(matrix) or matrix.free_symbols:
        return matrix
    whole = gathered(matrix)
    if not is_nested(whole) and all(len(x.functions) <= _MOST_RESOLVENTS for x in words(whole)):
        return matrix
    return matrix if (lettered := _with_letters(whole, planner)) == whole else lettered


def _is_bounded(base: Matrix) -> bool:
    own = leaves(base).values()
    return all(
        is_bounded(x.law) for x in own if isinstance(x, Invariant) and not x.law.free_symbols
    )


def _high_powers(matrix: Matrix) -> frozenset[Matrix]:
    """Return the powers that count as functions. A moment, which is one power, has a series."""
    rest = split_coefficient(matrix)[1]
    is_moment = isinstance(rest, Power) and rest.exponent <= _HIGHEST_MOMENT
    is_easy = letter_count(matrix) < _HIGH_DEGREE or (is_moment and not holds(matrix, Inverse))
    if is_easy and not functions_in(matrix):
        return frozenset()
    powers = {x: k for x, k in high_degrees(matrix, _HIGH_POWER).items() if _is_bounded(x)}
    degree = sum(powers.get(x, 0) for node in walk(matrix) for x in node.children)
    degree += powers.get(matrix, 0)
    most = _HIGH_DEGREE if any(holds(x, Invariant) for x in powers) else _HIGH_PLAIN_DEGREE
    return frozenset(powers if degree >= most or functions_in(matrix) else ())


@rewriting(
    "A rational function of high degree is a function like any other.", keeps=Keeps.EVERYTHING
)
def high_powers(matrix: Matrix, planner: Planner) -> Matrix:
    powers = _high_powers(matrix) if not matrix.free_symbols else None
    return gathered(matrix, powers) if powers else matrix


@rule(
    "Each function is a sum of resolvents at poles round the spectrum, and the trace is linear in "
    "each. A function that stands alone is integrated against the law."
)
def resolvent_sums(matrix: Matrix, planner: Planner) -> Route | None:
    powers = _high_powers(matrix)
    if not powers and not functions_in(matrix):
        return None
    if not matrix.free_symbols and is_nested(gathered(matrix, powers)):
        return None

    def trace() -> Expr:
        try:
            return function_trace(matrix, powers, planner)
        except (AccuracyError, NotALawError, NoMomentsError):
            if holds(matrix, Inverse) or functions_in(matrix):
                raise
        # A polynomial that overflows or cancels in floats still has its exact trace.
        rules = dyson_equation, tied_roots
        return (planner.first(rules, LIMIT_TRACE, matrix) or LIMIT_TRACE.refuse(matrix)).answer

    return Route(trace)


@rule(
    "A function stands inside an inverse, a block matrix or another function. A rational one that "
    "follows it on the spectrum stands for each, and finer ones give more digits."
)
def nested_functions(matrix: Matrix, planner: Planner) -> Route | None:
    if not functions_in(matrix):
        return None
    _require_self_adjoint_arguments(gathered(matrix))
    return Route(partial(function_trace, matrix, frozenset(), planner))
