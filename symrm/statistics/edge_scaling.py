"""The centring and scaling under which a largest eigenvalue follows a Tracy–Widom law."""

from typing import Any

import sympy
from sympy import Expr, Rational

from symrm.errors import InputError, UnsupportedError
from symrm.exact import symbols
from symrm.exact.formulas.formula import restricted
from symrm.exact.numbers import as_count, sign
from symrm.limits.questions import law
from symrm.limits.second_order.edges import SoftEdge, top_edge
from symrm.limits.vectors.hidden import with_vectors
from symrm.matrices.ensembles import Gaussian, Letter, Wigner, Wishart
from symrm.matrices.expression import Identity, Matrix, Product, Sum, split_coefficient
from symrm.matrices.profiles.steps import in_plain_letters
from symrm.statistics.tracy_widom import TracyWidom

_FEW_EIGENVALUES = 10  # one outlier is normal, and k of them spread like a k × k Wigner matrix
_PULL = 0.5  # in units of the law; a spike at its threshold moves the edge by 1.2 of them
_SOFT = "bounded inverses, and a soft edge with no atom beyond it"


def largest_eigenvalue_law(
    matrix: Matrix, n: int | None = None, *, second_order: bool = False
) -> TracyWidom:
    """Return the Tracy–Widom law that approximates the largest eigenvalue at a finite size.

    Parameters
    ----------
    matrix : matrix expression
        A real or complex `Wigner` or `Wishart` matrix, or ``X*X.T`` or ``X*X.H`` for a `Gaussian`
        X. It may be multiplied by a positive scalar and shifted. Or any function of a
        self-adjoint expression, or of a product such as ``S*W``, with a soft edge at the top. Its
        scale then comes from the density, to about eight digits, unless the edges solve a quadratic
        equation, as for a Fisher matrix. Only those, and a monotone function, may hold symbols.
    n : int, optional
        The value of ``rm.n``.
    second_order : bool
        For real matrices, shift the sizes by 1/2, which takes the error from order n^(−1/3) to
        n^(−2/3) (Ma 2012; Johnstone and Ma 2012). Otherwise a real Wishart matrix has Johnstone's
        constants of 2001. The constants for complex matrices are of second order already.

    Returns
    -------
    TracyWidom
        With the β of the edge. Its ``location`` and ``scale`` hold ``rm.n`` unless `n` is given.

    References
    ----------
    Z. Ma, *Accuracy of the Tracy–Widom limits for the extreme eigenvalues in white Wishart
    matrices*, arXiv:1203.0839.

    Examples
    --------
    >>> rm.largest_eigenvalue_law(rm.Wigner("X", field="complex"))
    TracyWidom(2, 2, n**(-2/3))
    >>> top = rm.largest_eigenvalue_law(rm.Wishart("W", 1), n=100)
    >>> round(float(top.location), 6), round(float(top.scale), 6)
    (3.979975, 0.116765)
    """
    action = "largest_eigenvalue_law"
    matrix = in_plain_letters(matrix, action)
    factor, core, shift = _affine_parts(matrix)
    size = {} if n is None else {symbols.n: sympy.Integer(as_count(n, "n", minimum=1))}

    def at_size(value: Expr) -> Expr:
        return value.xreplace(size)

    factor = at_size(factor)
    is_upright = sign(factor) != -1 and not factor.has(sympy.I)  # else another edge is on top
    if is_upright and isinstance(core, Wigner):
        rows, is_complex = at_size(core.size), core.is_complex
        centre = sympy.sqrt(4 - 2 / rows) if second_order and not is_complex else sympy.Integer(2)
        width = rows ** Rational(-2, 3)
    elif is_upright and (sizes := _wishart_sizes(core)) is not None:
        rows, cols, divisor = map(at_size, sizes[:3])
        if not (is_complex := sizes[3]):
            rows, cols = (
                (rows - sympy.S.Half, cols - sympy.S.Half) if second_order else (rows, cols - 1)
            )
        if sign(cols) in (-1, 0):
            raise InputError(f"The centring needs at least two samples, but {core} has fewer.")
        edge = sympy.sqrt(rows) + sympy.sqrt(cols)
        centre = edge**2 / divisor
        width = edge * (1 / sympy.sqrt(rows) + 1 / sympy.sqrt(cols)) ** Rational(1, 3) / divisor
    else:
        if second_order:
            raise UnsupportedError(
                f"second_order needs a positive multiple of a Wigner or a Wishart matrix, perhaps "
                f"shifted, but got {matrix}. Leave it out."
            )
        top, rows = top_edge(matrix), at_size(matrix.shape[0])
        if rows.is_number and top.mass < 1 and (count := round(top.mass * rows)) < _FEW_EIGENVALUES:
            raise UnsupportedError(
                f"A Tracy–Widom law needs many eigenvalues in the top bulk, but that of {matrix} "
                f"has {count} at the size {rows}. They are outliers: see rm.outliers."
            )
        _require_no_outlier(matrix, top)
        formulas = top.position, top.unit * rows ** Rational(-2, 3)
        return TracyWidom(top.beta, *(restricted(x, top.condition, _SOFT) for x in formulas))
    return TracyWidom(2 if is_complex else 1, at_size(shift) + factor * centre, factor * width)


def _require_no_outlier(matrix: Matrix, top: SoftEdge) -> None:
    """Near its threshold an outlier has no bulk of its own, but it pulls the edge out."""
    rows = matrix.shape[0]
    if not rows.is_number or matrix.free_symbols or with_vectors(matrix) == matrix:
        return
    bulks = law(matrix).support()
    if not bulks or float(top.position - bulks[-1][1]) > _PULL * top.unit * float(rows) ** (-2 / 3):
        raise UnsupportedError(
            f"A Tracy–Widom law needs the terms of a low rank in {matrix} to be too weak to give "
            f"an outlier, but they give one or are close to it: see rm.outliers."
        )


def _affine_parts(matrix: Matrix) -> tuple[Expr, Matrix, Expr]:
    """Return a, B and b with ``matrix == a*B + b``."""
    factor, rest = split_coefficient(matrix)
    if isinstance(rest, Sum) and len(rest.terms) == 2:
        parts = sorted(map(split_coefficient, rest.terms), key=lambda p: isinstance(p[1], Identity))
        if isinstance(parts[1][1], Identity):
            return factor * parts[0][0], parts[0][1], factor * parts[1][0]
    return factor, rest, sympy.S.Zero


def _wishart_sizes(matrix: Matrix) -> tuple[Any, ...] | None:
    """Return the dimension, the number of samples, the divisor of X·Xᴴ, and if it is complex."""
    if isinstance(matrix, Wishart):
        return matrix.size, matrix.samples, matrix.samples, matrix.is_complex
    if isinstance(matrix, Product) and len(matrix.factors) == 2:
        data, adjoint = matrix.factors
        if isinstance(data, Letter) and isinstance(data.ensemble, Gaussian) and adjoint == data.H:
            return *data.shape, sympy.S.One, data.ensemble.is_complex
    return None
