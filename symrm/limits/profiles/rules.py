"""The rules for expressions with variance profiles. They come first, so no other rule meets one."""

from contextlib import suppress
from functools import partial, reduce
from operator import mul

import sympy
from sympy import Expr

from symrm.dyson.pencils.letters import fresh_names
from symrm.errors import AccuracyError, InputError, NotALawError
from symrm.exact.symbols import n
from symrm.laws import Law
from symrm.laws.value import VARIABLE
from symrm.limits.fixed.model import is_random, with_letters
from symrm.limits.functions.forms import is_nested
from symrm.limits.laws.padding import padded
from symrm.limits.planner import LAW, TRACE, Keeps, Planner, Route, rewriting, rule
from symrm.limits.positivity import gram_factor, has_ridge, is_plainly_positive
from symrm.limits.profiles.averages import profile_trace
from symrm.limits.profiles.functions import as_function
from symrm.limits.profiles.inverses import is_chain
from symrm.limits.profiles.law import ProfileLaw
from symrm.limits.profiles.model import ProfileModel, without_profiles
from symrm.limits.rewriting import holds, replaced, split_constant
from symrm.limits.scaling import order_in_n
from symrm.limits.vectors.laws import with_outliers
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Invariant, Profiled, Wigner, Wishart, leaves
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    MatrixFunction,
    Power,
    Product,
    Scaled,
    Sum,
    Zero,
    add,
    holds_fixed,
    holds_profile,
    is_root,
    multiply,
    split_coefficient,
    walk,
)
from symrm.matrices.profiles.profile import Steps
from symrm.matrices.symmetry import is_self_adjoint, refuse_spectrum, self_adjoint_pairs

_AT_EACH_POSITION = (
    "A variance profile makes the resolvent depend on the position along the diagonal. So the "
    "Dyson equation of the pencil holds at each position, and the profile couples these."
)
_AS_LETTERS = (
    "A function of an invariant matrix is invariant, and a positive one is the square of its root."
)


@rewriting("A constant profile only scales its matrix.", keeps=Keeps.EVERYTHING)
def constant_profiles(matrix: Matrix, planner: Planner) -> Matrix:
    images = {}
    for name, leaf in leaves(matrix).items():
        if isinstance(leaf, Profiled) and isinstance(own := leaf.variances, Steps):
            value = own.constant
            if value is not None and value.is_nonnegative:
                images[name] = sympy.sqrt(value) * leaf.plain
    return with_letters(matrix, images) if images else matrix


@rewriting(_AS_LETTERS, keeps=Keeps.FIRST_ORDER)
def functions_as_letters(matrix: Matrix, planner: Planner) -> Matrix:
    return _with_functions_as_letters(matrix, planner)


def _with_functions_as_letters(matrix: Matrix, planner: Planner) -> Matrix:
    for node in reversed(list(walk(matrix))) if holds_profile(matrix) else ():
        if not (isinstance(node, MatrixFunction) and _is_invariant(base := node.matrix)):
            continue
        name, size = next(fresh_names(matrix, f"({node})")), node.shape[0]
        is_free = not leaves(base).keys() & leaves(replaced(matrix, {node: Wigner(name, size)}))
        if is_free or (is_root(node) and isinstance(base, Wishart | Invariant)):
            field = "real" if base.H == base.T else "complex"
            new = Invariant(name, planner.answer(LAW, node), size, field=field)
            moved = replaced(matrix, {node: new})
            return moved if is_free else with_letters(moved, dict.fromkeys(leaves(base), new**2))
    return matrix


@rewriting(_AS_LETTERS, keeps=Keeps.FIRST_ORDER)
def functions_as_letters_in_trace(matrix: Matrix, planner: Planner) -> Matrix:
    """A function that stays inside an inverse needs a chain, which holds no invariant matrix."""
    found = _with_functions_as_letters(matrix, planner)
    is_tied = found != matrix and is_nested(found) and not is_self_adjoint(found)
    return matrix if is_tied and is_chain(ProfileModel(matrix).limit) else found


def _is_invariant(matrix: Matrix) -> bool:
    has_basis = holds_profile(matrix) or holds_fixed(matrix) or holds(matrix, Block)
    return not has_basis and is_self_adjoint(matrix) and order_in_n(matrix) == 0


@rule("It is a shift of the matrix below.")
def shift_with_profiles(matrix: Matrix, planner: Planner) -> Route | None:
    constant, rest = split_constant(matrix)
    if constant == 0 or constant.has(n, sympy.I) or not holds_profile(matrix):
        return None
    return Route(lambda law: law + constant, [planner.required(LAW, rest)])


@rule("It is a function of one matrix, whose law is carried over.")
def function_with_profiles(matrix: Matrix, planner: Planner) -> Route | None:
    if not holds_profile(matrix) or (found := as_function(matrix)) is None:
        return None
    f = sympy.Lambda(VARIABLE, found[1])
    return Route(lambda law: law.pushforward(f), [planner.required(LAW, found[0])])


@rule("It is a function of one matrix, which is integrated against the law of that.")
def mean_with_profiles(matrix: Matrix, planner: Planner) -> Route | None:
    if not holds_profile(matrix) or (found := as_function(matrix)) is None:
        return None

    def mean(law: Law) -> Expr:
        with suppress(AccuracyError):  # resolvents need no density beside a singular point
            return sympy.sympify(law.expect(sympy.Lambda(VARIABLE, found[1])))
        return profile_trace(matrix, planner)

    return Route(mean, [with_outliers(planner).required(LAW, found[0])])


@rule(
    "It is P·H, where H is self-adjoint and P has the form F·F*. So apart from zeros it has the "
    "eigenvalues of F*·H·F, below."
)
def product_with_profiles(matrix: Matrix, planner: Planner) -> Route | None:
    if not holds_profile(matrix):
        return None
    whole = _with_root_moved(matrix, planner)
    if whole == matrix and is_self_adjoint(matrix):
        return None
    for positive, other in (pair[::k] for pair in self_adjoint_pairs(whole) for k in (1, -1)):
        factor = gram_factor(positive, _root)
        with suppress(InputError):  # a fixed matrix is not positive
            if factor is not None:
                plan = planner.required(LAW, factor.H * other * factor)
                return Route(partial(padded, share=factor.shape[1] / matrix.shape[0]), [plan])
    if is_self_adjoint(matrix):
        return None
    refuse_spectrum(matrix)


def _with_root_moved(matrix: Matrix, planner: Planner) -> Matrix:
    """Write √P·H·√P as P·H, which has the same eigenvalues, if P is random."""
    coefficient, rest = split_coefficient(matrix)
    first, *others = rest.factors if isinstance(rest, Product) else (rest,)
    is_framed = is_random(first) and others[1:] and others[-1] == first
    if is_framed and is_root(first) and _is_positive(first.matrix, planner):
        return coefficient * multiply(first.matrix, *others[:-1])
    return matrix


def _is_positive(matrix: Matrix, planner: Planner) -> bool | None:
    if is_plainly_positive(without_profiles(matrix)):
        return True
    return None if matrix.free_symbols else planner.answer(LAW, matrix).is_nonnegative()


def _root(piece: Matrix) -> Matrix | None:
    is_positive = isinstance(piece, Wishart | Invariant) and is_plainly_positive(piece)
    return piece.sqrt() if is_positive or not is_random(piece) else None


@rule(_AT_EACH_POSITION)
def variance_profiles(matrix: Matrix, planner: Planner) -> Route | None:
    if not holds_profile(matrix):
        return None
    ProfileModel(matrix)  # so that a refusal comes at once
    for node in walk(matrix):
        if isinstance(node, Inverse) and is_random(node) and not node.free_symbols:
            _require_no_kernel(node.matrix, planner)
        if isinstance(node, MatrixFunction) and is_random(node):
            _require_in_domain(node, planner)
    return Route(partial(ProfileLaw, matrix, planner))


def _require_in_domain(node: MatrixFunction, planner: Planner) -> None:
    if node.f.needs_positive and _is_positive(node.matrix, planner) is False:
        raise NotALawError(node.f.refusal(node.matrix, "has negative eigenvalues"))


def _require_no_kernel(matrix: Matrix, planner: Planner) -> None:
    if not has_ridge(without_profiles(matrix)):
        law = planner.answer(LAW, matrix if is_self_adjoint(matrix) else matrix * matrix.H)
        if (mass := law.mass_at_zero()) != 0:
            raise NotALawError(
                f"An inverse needs a matrix without a kernel, but the law of {matrix} has an atom "
                f"of mass {mass} at 0. Add a ridge, as in (A + 0.1).inv()."
            )


@rule("The blocks are multiplied out, and the trace is the mean of those on the diagonal.")
def blocks_multiplied_out(matrix: Matrix, planner: Planner) -> Route | None:
    """A function inside a block would take a large pencil. Outside, it is a sum of resolvents."""
    blocks = (x for x in walk(matrix) if isinstance(x, Block) and is_nested(x))
    if not holds_profile(matrix) or (first := next(blocks, None)) is None:
        return None
    shares = [sympy.cancel(size / matrix.shape[0]) for size in first.heights]
    if any(x.has(n) for x in shares) or (grid := _in_blocks(matrix, first.heights)) is None:
        return None
    plans = [planner.required(TRACE, row[k]) for k, row in enumerate(grid)]
    return Route(lambda *traces: sympy.expand(sum(map(mul, shares, traces))), plans)


def _in_blocks(node: Matrix, sizes: tuple[Expr, ...]) -> list[list[Matrix]] | None:
    """Return the blocks of a polynomial in block matrices that are all cut at these sizes."""
    if isinstance(node, Block):
        return node.grid(node.children) if node.heights == node.widths == sizes else None
    places = range(len(sizes))
    if isinstance(node, Identity):
        return [
            [Identity(sizes[i]) if i == j else Zero(sizes[i], sizes[j]) for j in places]
            for i in places
        ]
    if not isinstance(node, Sum | Scaled | Product | Power):
        return None
    grids = [own for child in node.children if (own := _in_blocks(child, sizes))]
    if len(grids) < len(node.children):
        return None
    if isinstance(node, Sum | Scaled):
        return [[node.rebuild([x[i][j] for x in grids]) for j in places] for i in places]
    return reduce(
        lambda a, b: [[add(*(a[i][k] * b[k][j] for k in places)) for j in places] for i in places],
        grids * node.exponent if isinstance(node, Power) else grids,
    )


@rule(_AT_EACH_POSITION)
def trace_with_profiles(matrix: Matrix, planner: Planner) -> Route | None:
    return Route(partial(profile_trace, matrix, planner)) if holds_profile(matrix) else None


FOR_LAWS = (
    constant_profiles,
    functions_as_letters,
    function_with_profiles,
    shift_with_profiles,
    product_with_profiles,
    variance_profiles,
)
FOR_TRACES = (
    constant_profiles,
    blocks_multiplied_out,
    functions_as_letters_in_trace,
    mean_with_profiles,
    trace_with_profiles,
)
