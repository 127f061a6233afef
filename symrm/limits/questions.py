"""What users ask of an expression. Each function checks its input and goes to the planner."""

from collections.abc import Sequence
from typing import Any

from sympy import Expr

from symrm.errors import InputError
from symrm.exact.rounding import in_floats
from symrm.laws import Law
from symrm.limits.brown.measure import BROWN
from symrm.limits.entrywise.activations import rests_on_floats
from symrm.limits.explanation import Explanation, explanation
from symrm.limits.fixed.equivalent import DeterministicEquivalent, FixedPointSystem
from symrm.limits.fixed.traces import FixedTrace
from symrm.limits.functions.fixed.inverses import tied_inverses, with_averages
from symrm.limits.functions.fixed.statements import FunctionEquivalent, has_random_functions
from symrm.limits.gaussian_equivalence import (
    equivalent_for_entries,
    equivalent_for_law,
    errors_as_typed,
)
from symrm.limits.planner import LAW, TRACE, Question
from symrm.limits.profiles.activations import without_odd_activations
from symrm.limits.profiles.averages import ProfileEquivalent
from symrm.limits.roots.letters import with_invariant_roots
from symrm.limits.table import PLANNER
from symrm.limits.vectors.outliers.rules import OUTLIERS
from symrm.matrices.domain import for_allowed_values
from symrm.matrices.expression import Matrix, as_matrix, holds_profile, require_square


def law(matrix: Matrix) -> Law:
    """Return the limiting distribution of the eigenvalues of a matrix expression.

    Parameters
    ----------
    matrix : Matrix
        Self-adjoint, or a product of a positive and a self-adjoint matrix, or a real function of
        such a product.

    Returns
    -------
    Law
        Nothing is computed until it is asked for its equation, moments, support or density.

    References
    ----------
    J. W. Helton, R. Rashidi Far and R. Speicher, *Operator-valued semicircular elements: solving a
    quadratic matrix equation with positivity constraints*, arXiv:math/0703510.

    S. T. Belinschi, T. Mai and R. Speicher, *Analytic subordination theory of operator-valued free
    additive convolution and the solution of a general random matrix problem*,
    doi:10.1515/crelle-2014-0138.

    Examples
    --------
    >>> X, Y = rm.Wigner("X"), rm.Wigner("Y")
    >>> mu = rm.law(X*Y + Y*X + X**2)
    >>> mu.equation()
    S**3*z - S**2*(z + 1) - S*z - 1
    >>> mu.moments(6)
    [1, 4, 14, 60, 267, 1254]
    >>> mu.support()
    [(-1.7538885828934648…, 5.9529403070635950…)]
    """
    with errors_as_typed(PLANNER, square := _as_square(matrix, "law", "A spectrum")):
        return PLANNER.answer(LAW, square)


def trace(matrix: Matrix) -> Expr:
    """Return the limit of the trace of a square matrix divided by its size, exactly.

    Parameters
    ----------
    matrix : Matrix
        Any square expression.

    Returns
    -------
    SymPy expression
        A number or a closed form where one is quickly found, and else a `LimitTrace`. A closed
        form in symbols refuses values at which the inverses in the expression do not exist.

    References
    ----------
    J. W. Helton, R. Rashidi Far and R. Speicher, *Operator-valued semicircular elements: solving a
    quadratic matrix equation with positivity constraints*, arXiv:math/0703510.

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
    with errors_as_typed(PLANNER, square := _as_square(matrix, "trace", "A trace")):
        value = PLANNER.answer(TRACE, square)
    if isinstance(value, FixedTrace):  # it checks the values when it gets them
        return value
    value = for_allowed_values(value, matrix)
    return in_floats(value) if rests_on_floats(matrix) else value


def explain(matrix: Matrix, question: str = "law") -> Explanation:
    """Return the plan that `law`, `trace`, `outliers` or `brown_measure` follows, in plain words.

    Parameters
    ----------
    matrix : Matrix
        The expression.
    question : {"law", "trace", "outliers", "brown_measure"}
        Whose plan is wanted.

    Returns
    -------
    Explanation
        It prints each rule that is used, and ends with what came of them. What `law` or `trace`
        refuses is refused here too, with the same error.

    Examples
    --------
    >>> X, W = rm.Wigner("X"), rm.Wishart("W", 2)
    >>> rm.explain(X + W)
    The law of X + W:
    - free sum: The parts share no matrix, so they are free, and their R-transforms add.
      The law of X:
      - ensemble: It is Semicircle().
      The law of W:
      - ensemble: It is MarchenkoPastur(2).
    Its equation has degree 3 in S, and one solution is followed down to the real axis.
    >>> rm.explain(X*W*X, "trace").rules
    ('substitution',)
    """
    questions: dict[str, Question[Any]] = {
        "law": LAW,
        "trace": TRACE,
        "outliers": OUTLIERS,
        "brown_measure": BROWN,
    }
    if not isinstance(question, str) or question not in questions:
        raise InputError(
            f'question must be "law", "trace", "outliers" or "brown_measure", but got {question!r}.'
        )
    square = _as_square(matrix, "explain", "A trace" if question == "trace" else "A spectrum")
    return explanation(PLANNER.required(questions[question], square), matrix)


def fixed_point_system(matrix: Matrix | Sequence[Matrix]) -> FixedPointSystem:
    """Return normalised traces as formulas in a few unknowns, with the equations of those.

    Parameters
    ----------
    matrix : Matrix, or list of Matrix
        A square expression that is rational in its random matrices. It may hold functions of fixed
        or invariant ones, and square roots that pair off. Several share one system.

    Returns
    -------
    FixedPointSystem
        It prints as a theorem, which says what trace each unknown is.

    References
    ----------
    W. Hachem, P. Loubaton and J. Najim, *Deterministic equivalents for certain functionals of large
    random matrices*, arXiv:math/0507172.

    Examples
    --------
    >>> import sympy
    >>> gamma, ridge = sympy.symbols("gamma lambda", positive=True)
    >>> rm.fixed_point_system((rm.Wishart("W", gamma) + ridge).inv())
    tr((W + lambda)**-1) ≈ g1
    where
      g1 = 1/(1 + lambda + g1*gamma*lambda - gamma)
    and the unknowns are the limits
      g1 ≈ tr((W + lambda)**-1)
    """
    matrices = matrix if isinstance(matrix, list | tuple) and matrix else [matrix]
    checked = tuple(_as_square(x, "fixed_point_system", "A trace") for x in matrices)
    with errors_as_typed(PLANNER, *checked):
        return FixedPointSystem.derived(checked, PLANNER)


def deterministic_equivalent(
    matrix: Matrix,
) -> DeterministicEquivalent | FunctionEquivalent | ProfileEquivalent:
    """Return the matrix that an expression averages to, against fixed matrices and vectors.

    Parameters
    ----------
    matrix : Matrix
        Of any shape. A function of a random part becomes a contour integral of its resolvent.

    Returns
    -------
    DeterministicEquivalent
        It prints as an expression in the fixed matrices with its scalar equations, and has
        `to_array`, `subs`, `solve` and `to_latex`.

    References
    ----------
    W. Hachem, P. Loubaton and J. Najim, *Deterministic equivalents for certain functionals of large
    random matrices*, arXiv:math/0507172.

    Examples
    --------
    >>> Sigma, W = rm.Fixed("Sigma"), rm.Wishart("W", 2)
    >>> equivalent = rm.deterministic_equivalent((Sigma.sqrt() * W * Sigma.sqrt() + 1).inv())
    >>> equivalent.unknowns
    (kappa,)
    >>> equivalent.subs(Sigma, [1, 3]).to_array(n=2).round(4)
    array([[0.7703, 0.    ],
           [0.    , 0.5278]])
    """
    checked = as_matrix(matrix, "deterministic_equivalent", takes_fixed=True, takes_profiles=True)
    if holds_profile(checked):
        linear = without_odd_activations(checked, "a deterministic equivalent needs")
        return ProfileEquivalent(equivalent_for_entries(linear, PLANNER), PLANNER)
    checked = with_invariant_roots(checked)
    checked = with_averages(checked, tied_inverses(checked), PLANNER)
    if has_random_functions(checked):
        return FunctionEquivalent((checked,), (), PLANNER)
    with errors_as_typed(PLANNER, checked):
        return DeterministicEquivalent((checked,), (), PLANNER)


def gaussian_equivalent(matrix: Matrix) -> Matrix:
    """Return the expression with each ``G.apply(σ)`` replaced by a·G + b·Z.

    For entries of G of variance 1, a² = θ₂ and b² = θ₁ − θ₂. Z is a new Gaussian matrix, named
    after what it replaces. A kernel matrix, or a `hadamard` product of such, is replaced by its
    linear part in the Gram matrices, plus a multiple of the identity that keeps its diagonal.

    Parameters
    ----------
    matrix : Matrix
        A use of an activation that the principle does not cover raises an `UnsupportedError`.

    Returns
    -------
    Matrix
        It has the same limiting law, but not always the same outliers: the mean of σ, for one, is
        left out.

    References
    ----------
    R. Speicher, *High-Dimensional Analysis: Random Matrices and Machine Learning*, 2023, section
    7.6.

    N. El Karoui, *The spectrum of kernel random matrices*, Ann. Statist. 38, 2010.

    Examples
    --------
    >>> W, X = rm.Gaussian("W"), rm.Gaussian("X")
    >>> F = (W * X / rm.n**0.5).apply(lambda t: t**3)
    >>> rm.gaussian_equivalent(F)
    3*W*X/sqrt(n) + sqrt(6)*Z[...]
    >>> rm.gaussian_equivalent((X.T * X / rm.n).apply(lambda t: (1 + t)**3))
    3*X.T*X/n + 4
    """
    return equivalent_for_law(as_matrix(matrix, "gaussian_equivalent", takes_fixed=True), PLANNER)


def _as_square(value: object, caller: str, subject: str) -> Matrix:
    matrix = as_matrix(
        value, caller, takes_fixed=True, takes_profiles=caller != "fixed_point_system"
    )
    require_square(matrix, subject)
    return matrix
