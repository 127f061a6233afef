"""The limit of the normalised trace of any square expression."""

from collections.abc import Iterable

from flint import arb
from sympy import Dummy, Expr, I

from symrm.dyson.examples import example_values
from symrm.errors import (
    AccuracyError,
    NoEquationError,
    NoMomentsError,
    UnboundParameterError,
    UnsupportedError,
)
from symrm.exact.precise import ComputedReal
from symrm.exact.rounding import in_floats
from symrm.exact.state import current_bits
from symrm.laws import Law
from symrm.limits.dispatch import limit_law, require_defined, touches_zero
from symrm.limits.gaussian_equivalence import equivalent_for_trace, rests_on_floats
from symrm.limits.laws.expression_law import has_pencil
from symrm.limits.positivity import has_ridge, inverses_are_resolvents
from symrm.limits.rewriting import holds, simplified, without_conjugations
from symrm.limits.roots.approximants import on_scalars
from symrm.limits.roots.letters import with_roots_for_trace
from symrm.limits.roots.rational import is_hard
from symrm.limits.roots.traces import rooted_trace
from symrm.limits.scaling import limit_expressions, loses_terms
from symrm.limits.traces.pencils import UnboundedInverseError
from symrm.limits.traces.system import FixedPointSystem, fixed_points, regular_pencil
from symrm.limits.traces.values import limit_trace
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Letter, leaves
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    MatrixFunction,
    Sum,
    Zero,
    add,
    as_matrix,
    require_square,
    split_coefficient,
    walk,
)
from symrm.matrices.symmetry import is_self_adjoint


def trace(matrix: Matrix) -> Expr:
    """Return the limit of the trace of a square matrix divided by its size, exactly.

    The result is a number or a closed form where one is quickly found, and else a `LimitTrace`.
    A closed form in symbols holds where the inverses in the expression exist.

    Examples
    --------
    >>> import sympy
    >>> gamma = sympy.Symbol("gamma", positive=True)
    >>> rm.trace(rm.Wishart("W", gamma).inv())
    1/(1 - gamma)
    >>> W = rm.Wishart("W", 0.5)
    >>> rm.trace(W * (W + 1)**-2)
    -1 + 5*sqrt(17)/17
    """
    matrix = as_matrix(matrix, "trace")
    value = _exact_trace(matrix)
    return in_floats(value) if rests_on_floats(matrix) else value


def _exact_trace(matrix: Matrix) -> Expr:
    parts, rational = prepared(matrix)
    if (mean := _by_quadrature(list(parts.values())[-1])) is not None:
        return mean
    if holds(rational, MatrixFunction):
        return rooted_trace(rational)
    try:
        return limit_trace(rational, 1, _has_real_spectra(parts))
    except UnboundParameterError:
        if not holds(whole := list(parts.values())[-1], MatrixFunction):
            raise
        return rooted_trace(whole)  # the odd moments of a root wait for values
    except UnboundedInverseError:
        unbounded = _unbounded_inverse(parts, parts)
        if unbounded is None:
            raise
    require_defined({node: parts[node] for node in walk(unbounded)})
    # The whole may be integrable all the same, as 1/(X + 2) is.
    own = limit_law(list(parts.values())[-1])
    message = f"0 lies in the spectrum of {unbounded.matrix}, so its inverse is unbounded."
    if own is None or (has_pencil(own) and not own.has_quick_curve):
        raise UnsupportedError(f"There is no method for this trace: {message} Add a ridge.")
    try:
        return own.moments(1)[0]
    except NoMomentsError as error:
        raise NoMomentsError(
            f"The trace of {matrix} has no limit: {message} Add a ridge."
        ) from error


def _by_quadrature(matrix: Matrix) -> Expr | None:
    """Integrate a function of one matrix that inverts a root, if no rational one can follow it."""
    letters = [node for node in walk(matrix) if isinstance(node, Letter)]
    inverts = any(isinstance(x, Inverse) and holds(x, MatrixFunction) for x in walk(matrix))
    if len(letters) > 1 or not inverts or holds(matrix, Block) or matrix.free_symbols:
        return None
    own = limit_law(letters[0]) if is_self_adjoint(letters[0]) else None
    if own is None or not (is_hard(own) and own.spectrum.has_digits):
        return None
    function = on_scalars(matrix, {letters[0].ensemble.name: Dummy(real=True)})
    if function.is_rational_function() or function.has(I):
        return None
    try:
        own.expect(function)
    except AccuracyError as error:
        raise NoMomentsError(
            f"The trace of {matrix} has no limit: its integral diverges. Add a ridge."
        ) from error
    return ComputedReal(_mean, own, function)


def _mean(law: Law, function: Expr) -> arb:
    bits = current_bits()
    return arb(law.expect(function, dps=bits * 3 // 10 + 4)) * arb(1, (1, -bits))


def fixed_point_system(matrix: Matrix) -> FixedPointSystem:
    """Return the trace of a matrix in terms of as few scalar unknowns as possible.

    The result has the `unknowns`, their fixed-point `equations`, and the `value` of the trace.

    Examples
    --------
    >>> import sympy
    >>> gamma, ridge = sympy.symbols("gamma lambda", positive=True)
    >>> rm.fixed_point_system((rm.Wishart("W", gamma) + ridge).inv())
    1/(g1 + lambda), where
      g1 = (g1 + lambda)/(g1 + gamma + lambda)
    """
    parts, rational = prepared(as_matrix(matrix, "fixed_point_system"))
    if holds(rational, MatrixFunction):
        raise NoEquationError(
            f"Fixed-point equations need square roots that pair off or are free from the rest, but "
            f"those in {matrix} are tied to it. Its trace still evaluates to any precision."
        )
    try:
        return fixed_points(rational, _has_real_spectra(parts))
    except UnboundedInverseError:
        require_defined(parts)
        raise


def prepared(matrix: Matrix) -> tuple[dict[Matrix, Matrix], Matrix]:
    """Return the leading parts, and a limit expression without roots that has the same trace."""
    require_square(matrix, "A trace")
    matrix = equivalent_for_trace(matrix)
    parts = limit_expressions(matrix)
    if isinstance(parts[matrix], Zero) or loses_terms(matrix, parts):
        # What is of lower order can be left out only if its inverses are bounded.
        require_defined(parts)
        kept = set(walk(parts[matrix]))
        dropped = [node for node, part in parts.items() if part not in kept]
        if (unbounded := _unbounded_inverse(parts, dropped)) is not None:
            raise UnsupportedError(
                f"The order in n of {unbounded} is not known, since 0 lies in the spectrum of "
                f"the leading part of {unbounded.matrix}. Add a ridge of the same order."
            )
    whole = without_conjugations(parts[matrix])
    if holds(matrix, MatrixFunction):
        require_defined(parts)
        coefficient, rest = split_coefficient(whole)
        terms = rest.terms if isinstance(rest, Sum) else (rest,)
        whole = coefficient * add(*map(with_roots_for_trace, terms))
    return parts, simplified(whole)


def _has_real_spectra(parts: dict[Matrix, Matrix]) -> bool:
    """Tell whether the inverses are resolvents, which may not show once square roots are gone."""
    whole = list(parts.values())[-1]
    return holds(whole, MatrixFunction) and inverses_are_resolvents(whole)


def _unbounded_inverse(parts: dict[Matrix, Matrix], nodes: Iterable[Matrix]) -> Inverse | None:
    for node in nodes:
        if isinstance(node, Inverse) and is_singular(parts[node.matrix]):
            return node
    return None


def is_singular(matrix: Matrix) -> bool:
    """Tell whether 0 lies in the spectrum of a limit expression, whatever its symbols are."""
    if holds(matrix, MatrixFunction) or not leaves(matrix) or has_ridge(matrix):
        return all(touches_zero(matrix.subs(sample)) for sample in example_values(matrix, 4))
    try:
        regular_pencil(simplified(without_conjugations(matrix.inv())))
    except UnboundedInverseError:
        return True
    return False
