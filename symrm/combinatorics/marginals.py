"""The moments of whatever stands for the distribution of one variable."""

from typing import Any

from sympy import Expr

from symrm.combinatorics.values import as_list
from symrm.errors import InputError
from symrm.exact.formulas.formula import restricted
from symrm.exact.numbers import ExactLike


def is_distribution(source: Any) -> bool:
    """Tell a law or a ``sympy.stats`` variable from a list."""
    return callable(getattr(source, "moments", None)) or isinstance(source, Expr)


def moments_of(source: Any, order: int, name: str) -> list[ExactLike]:
    """Return the moments 1…order of a law, a ``sympy.stats`` variable, or a list of moments."""
    if not is_distribution(source):
        moments = as_list(source, f"{name}, unless it is a law or a sympy.stats variable,")
        if len(moments) < order:
            raise InputError(
                f"{name} needs moments up to order {order}, but its list has {len(moments)}. "
                f"The list starts at order 1."
            )
        return moments[:order]
    if isinstance(source, Expr):
        from symrm.combinatorics.random_variables import random_variable_moments  # a slow import

        return random_variable_moments(source, order)
    return list(source.moments(order)) if order else []


def where_moments_exist(value: Any, source: Any, order: int) -> Any:
    """Let a formula in the moments up to some order refuse values at which they do not hold."""
    if isinstance(source, Expr) and order:
        from symrm.combinatorics.random_variables import conditions_for_moments

        for condition, need in conditions_for_moments(source, order):
            value = restricted(value, condition, need)
    return value
