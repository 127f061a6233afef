"""The rules of each question, in the order in which they are tried."""

from symrm.limits import forms
from symrm.limits.brown import given_rules as brown_given
from symrm.limits.brown import rules as brown
from symrm.limits.brown.measure import BROWN, LIMIT_BROWN
from symrm.limits.fixed import law_rules as several_fixed
from symrm.limits.fixed import rules as fixed
from symrm.limits.functions import closed_forms
from symrm.limits.functions import rules as functions
from symrm.limits.functions.fixed.inverses import averaged_inverses
from symrm.limits.functions.fixed.law import tied_beside_fixed
from symrm.limits.laws import calculus, chains, factoring, pencils, powers, written
from symrm.limits.planner import (
    CALCULUS,
    FORM_FOR_EQUATIONS,
    FORM_FOR_NUMBERS,
    LAW,
    LIMIT_LAW,
    LIMIT_TRACE,
    POLYNOMIAL_TRACE,
    TRACE,
    Planner,
)
from symrm.limits.profiles import rules as profiles
from symrm.limits.profiles.activations import activations_in_law, activations_in_trace
from symrm.limits.roots import law_rules as roots
from symrm.limits.roots import trace_forms
from symrm.limits.second_order import rules as second_order
from symrm.limits.traces import polynomials
from symrm.limits.traces import rules as traces
from symrm.limits.vectors import rules as vectors
from symrm.limits.vectors.laws import bulk
from symrm.limits.vectors.outliers import rules as outlier_rules

_TRACE_FORMS = [
    forms.free_copies,
    trace_forms.paired_roots,
    trace_forms.absorbed_roots,
    trace_forms.absorbed_roots_in_series,
    trace_forms.signed_root_letters,
    trace_forms.root_letters,
    trace_forms.shorter_words,
]

PLANNER = Planner(
    {
        LAW: [
            activations_in_law,
            written.kernels,
            bulk,
            forms.projections,
            *profiles.FOR_LAWS,
            fixed.one_fixed_matrix,
            fixed.rotated_fixed_matrix,
            *several_fixed.TABLE,
            tied_beside_fixed,
            written.gaussian_equivalence,
            written.leading_order,
        ],
        LIMIT_LAW: [
            functions.high_powers,
            functions.function_of_one_matrix,
            functions.function_letters,
            functions.rotated_wigner_matrices,
            closed_forms.rational_form_of_function,
            functions.tied_functions,
            chains.deep_product,
            forms.free_copies,
            forms.turned_blocks,
            roots.paired_roots,
            roots.one_pencil_for_tied_roots,
            pencils.one_pencil,
            calculus.wishart_matrices,
            powers.power_letters,
            forms.shorter_words,
            roots.rational_form,
            roots.signed_root_letters,
            roots.self_adjoint_form,
            roots.radicand_as_factor,
            roots.equation_without_roots,
            roots.root_letters,
            roots.tied_roots,
            pencils.pencil,
            forms.common_factor,
            factoring.positive_factor,
            factoring.root_of_positive_factor,
        ],
        CALCULUS: calculus.TABLE,
        TRACE: [
            activations_in_trace,
            traces.kernels,
            vectors.form_with_profiles,
            vectors.quadratic_forms,
            forms.projections,
            *profiles.FOR_TRACES,
            fixed.covariance_of_factor,
            fixed.one_fixed_spectrum,
            fixed.exact_diagonals,
            averaged_inverses,
            fixed.deterministic_equivalent,
            traces.gaussian_equivalence,
            traces.leading_order,
            traces.mean_of_law,
        ],
        LIMIT_TRACE: [
            closed_forms.log_determinant,
            closed_forms.log_determinant_of_product,
            closed_forms.sum_of_log_determinants,
            closed_forms.sum_over_atoms,
            closed_forms.rational_function,
            functions.nested_function_letters,
            functions.resolvent_sums,
            functions.nested_functions,
            traces.quadrature,
            traces.large_parts,
            traces.dyson_equation,
            traces.tied_roots,
        ],
        outlier_rules.OUTLIERS: outlier_rules.TABLE,
        second_order.FLUCTUATIONS: second_order.TABLE,
        BROWN: [*brown_given.TABLE, brown.leading_order],
        LIMIT_BROWN: brown.TABLE,
        FORM_FOR_NUMBERS: _TRACE_FORMS,
        FORM_FOR_EQUATIONS: _TRACE_FORMS,
        POLYNOMIAL_TRACE: [
            polynomials.high_moment,
            polynomials.substitution,
        ],
    }
)
