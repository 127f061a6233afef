"""An eigenvalue outside the bulk, and the overlaps of its eigenspace."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import sympy
from sympy import Expr
from sympy.logic.boolalg import Boolean

from symrm.errors import InputError, UnsupportedError
from symrm.exact import sparse
from symrm.exact.fields import Field
from symrm.exact.formulas.cases import Sign, as_declared
from symrm.exact.formulas.formula import bare, restricted
from symrm.exact.formulas.opaque import Call
from symrm.exact.printing.typesetting import scalar_latex
from symrm.exact.rings import Ring, factored
from symrm.exact.roots import RealRoot
from symrm.exact.rounding import in_floats
from symrm.exact.symbols import n, z
from symrm.limits.scaling import order_in_n
from symrm.limits.vectors.bulk import Sides
from symrm.limits.vectors.expansion import Direction
from symrm.limits.vectors.growth import limit_terms
from symrm.limits.vectors.outliers.equations import real_zeros, weight_formula
from symrm.limits.vectors.outliers.gaps import in_lowest_terms
from symrm.limits.vectors.outliers.perturbation import POINT, Perturbation
from symrm.limits.vectors.outliers.symbolic import Example, value_of
from symrm.limits.vectors.rounding import is_short, without_floats
from symrm.limits.vectors.scalars import NoLimitError
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import Matrix, Zero
from symrm.matrices.expression.matrix import from_array
from symrm.matrices.scalars import shape_text
from symrm.matrices.symmetry import is_self_adjoint

_AGREEMENT = 1e-7  # between a formula and the floats that confirm its branch, relative
_NO_WEIGHT = 1e-20  # a squared cosine that is the square of a rounding error


class Source(NamedTuple):
    """A part of an eigenspace: that of one perturbation, at a position of its own.

    With symbols, `examples` are values at which the outlier is there.
    """

    perturbation: Perturbation
    position: Expr
    multiplicity: int
    examples: tuple[Example, ...] = ()


@dataclass(frozen=True, repr=False)
class Outlier:
    """An eigenvalue that stays outside the bulk. `outliers` gives these.

    Attributes
    ----------
    position : SymPy expression
        Its limit or, if it grows, its leading term in ``rm.n``. A formula in symbols refuses values
        at which there is no outlier.
    multiplicity : int
        The number of eigenvalues that tend to it.
    condition : SymPy condition
        The values of the symbols for which it is there; true if there are none.
    matrix : Matrix
        The expression that has it.

    Examples
    --------
    >>> import sympy
    >>> theta, u = sympy.Symbol("theta", positive=True), rm.Gaussian("u", rm.n, 1)
    >>> (top,) = rm.outliers(rm.Wigner("X") + theta * u * u.T / rm.n)
    >>> top.condition, top.position.subs(theta, 2), top.multiplicity
    (theta > 1, 5/2, 1)
    """

    position: Expr
    multiplicity: int
    condition: Boolean
    matrix: Matrix
    _sources: tuple[Source, ...] = field(compare=False)
    #: The random matrices that a rewriting has replaced by others with the same law.
    _replaced: frozenset[str] = field(default=frozenset(), compare=False)

    def overlap(self, vector: Any) -> Expr:
        """Return the limit of the squared cosine between a vector and the eigenspace.

        Parameters
        ----------
        vector : Matrix or array
            A column such as ``u`` or ``X*u``, of any length. For several columns this is the share
            of their squared norm that lies in the eigenspace.

        Returns
        -------
        SymPy expression
            It is exact where `position` is.

        Examples
        --------
        >>> X, u = rm.Wigner("X"), rm.Gaussian("u", rm.n, 1)
        >>> (top,) = rm.outliers(X + 2 * u * u.T / rm.n)
        >>> top.overlap(u), top.overlap(X * u)
        (3/4, 3/16)
        """
        vector, planner = self._as_vector(vector), self._sources[0].perturbation.planner
        order, sides = order_in_n(vector), Sides(self.matrix, vector)
        try:
            columns = sparse.transposed(limit_terms(vector, sides, planner, order)).values()
            gram = limit_terms(vector.H * vector, sides, planner, 2 * order)
        except NoLimitError as error:
            raise InputError(f"The vector {vector} has no limit: it {error}.") from None
        length = sympy.Add(*(bare(row.get(k, 0)) for k, row in gram.items()))
        if length == 0:
            raise InputError(f"An overlap needs a vector that is not 0, but {vector} tends to 0.")
        total = sympy.Add(*(_weight(x, own, length) for x in self._sources for own in columns))
        if total.free_symbols or self.condition is not sympy.true:
            return under(total, self.condition)
        return total.evalf() if total.has(sympy.Float) else in_lowest_terms(total)

    def _as_vector(self, vector: Any) -> Matrix:
        if not is_self_adjoint(self.matrix):
            raise UnsupportedError(
                f"An overlap needs a self-adjoint matrix, but {self.matrix} is none. For a product "
                f"P*A, take the outliers of P.sqrt()*A*P.sqrt()."
            )
        column: Matrix = vector if isinstance(vector, Matrix) else from_array(vector)
        size = self.matrix.shape[0]
        column = column.H if column.shape[0] != size else column
        if column.shape[0] != size or Sides(self.matrix, column).large(column.shape[1]):
            raise InputError(
                f"An overlap needs a vector of the size {size}, but got a matrix that is "
                f"{shape_text(column.shape)}."
            )
        column = Sides(self.matrix).in_blocks(column)
        if shared := sorted(self._replaced & leaves(column).keys()):
            raise UnsupportedError(
                f"The outliers of {self.matrix} come from a matrix with the same law, in which "
                f"{shared[0]} has another position. So the vector must not hold {shared[0]}."
            )
        if isinstance(column, Zero):
            raise InputError("An overlap needs a vector that is not 0.")
        leaves(self.matrix, column)  # refuses a name with two meanings
        return column

    def __repr__(self) -> str:
        condition = "" if self.condition is sympy.true else f", condition={self.condition}"
        return f"Outlier(position={self.position}, multiplicity={self.multiplicity}{condition})"

    def _repr_latex_(self) -> str:
        count = rf"\ (\text{{multiplicity }} {self.multiplicity})" * (self.multiplicity > 1)
        where = (
            "" if self.condition is sympy.true else rf"\ \text{{if}}\ {sympy.latex(self.condition)}"
        )
        return f"${scalar_latex(self.position)}{count}{where}$"


def under(formula: Expr, condition: Boolean) -> Expr:
    """Return a formula that refuses the values at which its outlier is not there."""
    if formula.free_symbols <= {n}:
        return formula
    # SymPy would take θ > 0 for true once θ is declared positive, whatever value it then gets.
    signs = condition.replace(lambda x: x.is_Relational, lambda x: Sign(x.gts - x.lts, ">"))
    allowed = signs & as_declared((formula.free_symbols | condition.free_symbols) - {n})
    need = "symbols of their declared signs" if condition is sympy.true else str(condition)
    return restricted(formula, allowed, f"{need}, or there is no outlier")


def _weight(source: Source, vector: Mapping[Direction, Expr], length: Expr) -> Expr:
    """Return one part of an overlap: a formula that floats confirm, or else those floats."""
    own, scalars = source.perturbation, sympy.Tuple(length, *vector.values())
    if not (forms := own.forms(own.directions, tuple(vector))):
        return sympy.S.Zero
    words = (x.word.free_symbols for x in vector if not isinstance(x, int))
    if extra := set(scalars.free_symbols).union(*words) - own.free_symbols:
        raise UnsupportedError(
            f"An overlap needs a vector without symbols of its own, but this one has "
            f"{', '.join(sorted(map(str, extra)))}. Its length does not matter."
        )
    vector, length = {x: without_floats(bare(c)) for x, c in vector.items()}, without_floats(length)
    numbers = sympy.Tuple(length, *vector.values(), *(x.weight for x in forms.values()))
    is_exact = own.is_exact and is_short(numbers) and not source.position.has(sympy.Float)
    examples, weights = source.examples or (Example((), source.position),), []
    for values, position in examples:
        weight = replace(own, values=values).weight_on(position, source.multiplicity, vector)
        weights.append(weight / float(value_of(length, dict(values))))
    if max(weights) < _NO_WEIGHT:
        return sympy.S.Zero

    def fits(value: Expr, example: Example, weight: float) -> bool:
        number = value_of(value, {**dict(example.values), POINT: example.position})
        return bool(number.is_finite and abs(number - weight) <= _AGREEMENT * weight)

    formula = weight_formula(own, vector) if is_exact or own.free_symbols else None
    for value in () if formula is None else _at(formula / length, source.position, examples[0]):
        if all(map(partial(fits, value), examples, weights)):
            found = value.xreplace({POINT: source.position})
            return found if is_exact else in_floats(found)
    if own.free_symbols:
        return Call.of(
            _overlap, source, tuple(vector.items()), length, at=sympy.ordered(own.free_symbols)
        )
    return sympy.Float(weights[0])


def _overlap(
    source: Source, vector: Iterable[tuple[Direction, Expr]], length: Expr, *at: Expr
) -> Expr:
    """Stands for an overlap without a short formula, until the symbols have values."""
    values = dict(zip(sympy.ordered(source.perturbation.free_symbols), at, strict=True))
    position = source.position.xreplace(values)
    position = position.result() if isinstance(position, Call) else position
    weight = source.perturbation.subs(values).weight_on(position, source.multiplicity, dict(vector))
    return sympy.Float(weight / float(value_of(length, values)))


def _at(formula: Expr, position: Expr, example: Example) -> list[Expr]:
    """Return a rational function at a position, in its shortest form; perhaps with conjugates."""
    if isinstance(position, Call):
        return [factored(formula)]
    if not isinstance(position, RealRoot):
        scalars = Field([formula, position, POINT])
        try:
            value = scalars(formula).put(scalars.ring.index(POINT), scalars(position))
            return [scalars.to_factored(value, dict(example.values))]
        except ZeroDivisionError:
            return []
    least, unknown = position.polynomial.xreplace({z: POINT}), sympy.Dummy()
    ring = Ring([formula, least], [POINT, unknown])
    top, bottom = ring.fraction(formula)
    image = ring.fraction(least)[0].resultant(ring.gen(unknown) * bottom - top, 0)
    return real_zeros(ring.to_expr(image), unknown) if image else []
