"""Whether the inverses and the functions in an expression exist in the limit."""

from collections.abc import Mapping

from sympy import Expr

from symrm.errors import NotALawError
from symrm.laws import free_add
from symrm.laws.operations.pushforward import law_undefined
from symrm.limits.planner import LIMIT_LAW, Planner
from symrm.limits.positivity import examples, has_real_spectrum, has_ridge, is_plainly_positive
from symrm.limits.rewriting import free_terms
from symrm.limits.scaling import loses_terms
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import Inverse, Matrix, MatrixFunction, Sum, is_root
from symrm.matrices.expression.functions import ABS, EXP, LOG, PINV
from symrm.matrices.symmetry import is_self_adjoint, self_adjoint_pairs


def require_defined(parts: Mapping[Matrix, Matrix], planner: Planner) -> None:
    """Refuse a function or an inverse that does not exist; `parts` has their leading parts."""
    for node in parts:
        if isinstance(node, MatrixFunction):
            _require_in_domain(node, parts[node.matrix], planner)
            if node.f.may_jump and loses_terms(node.matrix, parts):
                raise NotALawError(
                    f"{node.f.noun} may jump, so terms of lower order in n can matter, and "
                    f"{node.matrix} has some. Leave them out, or give all terms the same order."
                )
        elif isinstance(node, Inverse) and not has_ridge(parts[node.matrix]):
            _require_no_kernel(node.matrix, parts, planner)


def kernel_mass(matrix: Matrix, planner: Planner) -> Expr:
    """Return the share of the dimensions that the kernel of a limit expression has."""
    if is_root(matrix):
        return kernel_mass(matrix.matrix, planner)
    # The atoms of a free sum follow from those of its terms, without a pencil for all of them.
    terms = free_terms(matrix) if isinstance(matrix, Sum) else []
    if len(terms) > 1 and all(map(is_self_adjoint, terms)):
        return free_add([planner.law(term) for term in terms]).mass_at_zero()
    return planner.law(matrix if is_self_adjoint(matrix) else matrix * matrix.H).mass_at_zero()


def touches_zero(matrix: Matrix, planner: Planner) -> bool:
    """Tell whether 0 is in the spectrum of a numeric limit expression."""
    if has_ridge(matrix):
        return False
    plan = planner.plan(LIMIT_LAW, matrix) or planner.required(LIMIT_LAW, matrix * matrix.H)
    law = plan.answer
    return law.mass_at_zero() != 0 or any(left <= 0 <= right for left, right in law.support())


def _has_definite_term(matrix: Matrix, planner: Planner) -> bool:
    """The kernel of a sum of positive matrices lies in that of each term."""
    is_sum = isinstance(matrix, Sum) and not matrix.free_symbols and is_plainly_positive(matrix)
    simple = (x for x in matrix.children if is_sum and len(leaves(x)) == 1)
    return any(kernel_mass(x, planner) == 0 for x in simple)


def _require_no_kernel(matrix: Matrix, parts: Mapping[Matrix, Matrix], planner: Planner) -> None:
    leading = parts[matrix]
    if _has_definite_term(leading, planner):
        return
    masses = (kernel_mass(example, planner) for example in examples(leading))
    if loses_terms(matrix, parts) and any(mass != 0 for mass in masses):
        raise NotALawError(
            f"An inverse needs a matrix without a kernel, but in {matrix} the terms of lower order "
            f"in n vanish in the limit, and what is left has an atom at 0"
            f"{' for some values of the symbols' * bool(leading.free_symbols)}. Give the terms the "
            f"same order, as in X*X.T/n + 0.1."
        )
    # With symbols, refuse only what is singular for all of their values.
    if (least := next(masses, 0)) != 0 and all(mass != 0 for mass in masses):
        amount = "" if leading.free_symbols else f" of mass {least}"
        raise NotALawError(
            f"An inverse needs a matrix without a kernel, but the law of {matrix} has an "
            f"atom{amount} at 0. Add a ridge, as in (A + 0.1).inv()."
        )


def _require_in_domain(node: MatrixFunction, leading: Matrix, planner: Planner) -> None:
    if (found := _outside_domain(node, leading, planner)) is not None:
        raise NotALawError(node.f.refusal(node.matrix, found))


def _outside_domain(node: MatrixFunction, leading: Matrix, planner: Planner) -> str | None:
    if not is_root(node) and not has_real_spectrum(leading):
        return "is neither self-adjoint nor a positive times a self-adjoint matrix"
    if is_root(node) and not is_self_adjoint(leading):
        if (pair := next(self_adjoint_pairs(node.matrix), None)) is None:
            return "is not self-adjoint"
        similar = pair[0].sqrt() * pair[1] * pair[0].sqrt()
        return f"is not self-adjoint. Try {similar}, which has its eigenvalues"
    if node.f.needs_positive and not is_plainly_positive(leading):
        is_negative = leading.free_symbols and is_plainly_positive(-leading)
        if is_negative or planner.law(leading).is_nonnegative() is False:
            return "has negative eigenvalues"
    if is_root(node) or node.f in (EXP, ABS, PINV) or node.f.free_symbols or leading.free_symbols:
        return None
    if node.f == LOG and (has_ridge(leading) or _has_definite_term(leading, planner)):
        return None  # which spares the search for the support
    return law_undefined(node.f.formula, planner.law(leading))
