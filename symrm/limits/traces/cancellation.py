"""A guard for limits of sums of traces.

SymPy adds the leading terms of a sum, and takes the result for nonzero unless it cancels in form.
Traces without a closed form cancel only in value, as in 1 - γ·tr C(C + λ)⁻¹ for γ > 1.
"""

import inspect
from contextlib import suppress
from functools import lru_cache

import sympy
from sympy import Add, Expr, Rational, Symbol

from symrm.dyson.examples import candidates
from symrm.errors import AccuracyError, InputError, UnsupportedError
from symrm.exact.formulas.opaque import Opaque


def require_no_cancellation(x: Symbol, near: Rational) -> None:
    """Refuse the sum whose leading term is being sought, if it cancels at this tiny value of x."""
    frame, whole = inspect.currentframe(), sympy.S.Zero
    while frame := frame and frame.f_back:  # SymPy does not tell a term which sum it is in
        if frame.f_code is Add._eval_as_leading_term.__code__:
            whole = frame.f_locals["self"]
    if any(_cancels(part.removeO(), x, near) for part in whole.atoms(Add) if part.has(Opaque)):
        raise UnsupportedError(
            "A limit needs the leading term of each sum, but those of the traces in one cancel. "
            "Write that sum as the trace of one matrix, or take the limit of each term."
        )


@lru_cache(maxsize=32)
def _cancels(total: Expr, x: Symbol, near: Rational) -> bool:
    for sample in candidates(tuple(sympy.ordered(total.free_symbols - {x})), 16):
        with suppress(InputError, AccuracyError):  # these values are not allowed
            terms = [term.xreplace({**sample, x: near}).evalf() for term in Add.make_args(total)]
            if abs(sum(terms)) < 1e-12 * max(map(abs, terms)):
                return True
    return False
