"""A derivation with names: formulas in unknowns and means, and the trace that each unknown is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial, reduce
from itertools import count

import sympy
from sympy import Expr, Symbol

from symrm.dyson.fixed.graph import Edge, haar_shares
from symrm.dyson.fixed.words import as_matrix
from symrm.errors import NoEquationError, SizeLimitError
from symrm.exact.fields import Quotient
from symrm.exact.rings import coefficients_in
from symrm.exact.size_limits import Limit
from symrm.exact.state import deep_recursion
from symrm.exact.symbols import n
from symrm.limits.fixed.model import Bindings
from symrm.limits.fixed.position import lone_letter
from symrm.limits.theorems.definitions import edge_letter, entry, rotated
from symrm.limits.theorems.derivation import Derivation, Equation, TooFewSymbolsError
from symrm.limits.theorems.derivatives import in_derivatives
from symrm.limits.theorems.fixed_points import right_sides
from symrm.limits.theorems.resolvents import Resolvent, Unknown, length_of
from symrm.limits.theorems.scalars import OutOfVariablesError, Trade, generators_in, put
from symrm.limits.theorems.setting import Setting, WrittenGraph
from symrm.limits.theorems.shortening import Shortener, in_best_basis
from symrm.matrices.blocks import block
from symrm.matrices.ensembles import Invariant, leaves
from symrm.matrices.expression import Identity, Matrix, Sum, Zero, add, multiply, split_coefficient

VARIABLES = Limit("theorem_variables", 512, "number of unknowns and traces in a theorem")

_FIRST_VARIABLES = 64
_FRAMES = 10_000  # a path through a pencil takes about 12 for each row
# The length of a definition, in symbols: each trace, each random letter in one, and the further
# traces in the quotient that the σ of a Haar matrix is.
_TRACE_PRICE, _LETTER_PRICE, _QUOTIENT_PRICE = 3, 3, 9


class Theorem:
    """The traces of some expressions, or their equivalents, with the equations that they need.

    Attributes
    ----------
    values : list
        A formula for each trace, or an expression in the fixed matrices for each equivalent.
    equations : dict
        The right side for each unknown.
    definitions : dict
        Each unknown as a formula in traces of random matrices, where there is one.
    traces : dict
        The matrix whose normalised trace a symbol in those formulas stands for.
    """

    def __init__(
        self, setting: Setting, is_traced: bool, variables: int, may_stretch: bool
    ) -> None:
        self._setting, self._derivation = setting, Derivation(setting, variables, may_stretch)
        derivation = self._derivation
        self._scalars, self._algebra = scalars, algebra = derivation.scalars, derivation.algebra
        self.traces: dict[Symbol, Matrix] = {}
        self._taken = {str(x) for matrix in setting.matrices for x in matrix.free_symbols}
        self._taken |= set(setting.letters)
        formulas = self._formulas(is_traced)
        formulas.update(derivation.linear.items())
        for index in self._needless(formulas):
            del formulas[index]
        self._multiples: list[Trade] = []
        equations = self._nonlinear()
        linear = [index for index in derivation.linear if index in formulas]
        polynomials = [x.polynomial for x in equations.values()]
        first = Shortener(scalars, (), {k: formulas[k] for k in linear}, algebra.means)
        formulas |= {k: first.with_unknowns(x) for k, x in formulas.items() if k not in linear}
        formulas = in_best_basis(formulas, algebra, generators_in(*polynomials), linear)
        sides = {k: formulas[k] for k in linear}
        self._shortener = Shortener(scalars, polynomials, sides, algebra.means)
        self._images: dict[Symbol, Expr] = dict(setting.constants)
        names = self._names(list(equations), linear)
        self._images |= {scalars.generators[index]: name for index, name in names.items()}
        for index, _, value in reversed(self._multiples):
            self._images[scalars.generators[index]] = self._shown(self._shortener.nested(value))
        self.equations = {
            names[index]: self._shown(self._shortener.nested(side))
            for index, side in right_sides(equations, scalars).items()
        }
        self.equations |= {names[k]: self._linear(k, formulas[k]) for k in linear}
        found = ((name, self._definition(index)) for index, name in names.items())
        self.definitions = {name: own for name, own in found if own is not None}
        self.values: list[Expr | Matrix] = [
            self._formula(formulas[k,]) if is_traced else self._equivalent(k, formulas)
            for k in range(len(setting.matrices))
        ]
        formulas_shown = [*self.equations.values(), *self.values]
        if any(x.has(sympy.nan, sympy.zoo) for x in formulas_shown if isinstance(x, Expr)):
            raise ZeroDivisionError

    def _formulas(self, is_traced: bool) -> dict[object, Quotient]:
        scalars, terms = self._scalars, dict[object, list[Quotient]]()
        for k, blocks in enumerate(self._derivation.blocks):
            owner = self._setting.owners[k]
            factor = scalars.canonical(scalars(self._setting.model.coefficients[owner]))
            if not is_traced:
                entries = ((i, j, x) for i, row in enumerate(blocks) for j, x in enumerate(row))
                terms |= {(k, i, j): [factor * self._algebra.mean(x, False)] for i, j, x in entries}
                continue
            sizes = self._setting.graphs[k].sides[0]
            shares = (scalars.canonical(scalars(size / sum(sizes))) for size in sizes)
            means = (x * self._algebra.mean(blocks[i][i]) for i, x in enumerate(shares))
            terms.setdefault((owner,), []).append(factor * sum(means, scalars.zero))
        return in_derivatives(terms, self._derivation)

    def _needless(self, formulas: dict[object, Quotient]) -> list[int]:
        linear = self._derivation.linear
        wanted = generators_in(*(x for key, x in formulas.items() if key not in linear))
        while (more := generators_in(*(linear[k] for k in linear.keys() & wanted))) - wanted:
            wanted |= more
        return [index for index in linear if index not in wanted]

    def _nonlinear(self) -> dict[int, Equation]:
        """Return the nonlinear equations, without an unknown that is a multiple of another."""
        scalars, equations = self._scalars, self._derivation.nonlinear
        while True:
            equations = {
                index: Equation(self._given(scalars.polynomial(x)).top, side and self._given(side))
                for index, (x, side) in equations.items()
            }
            for index, (polynomial, _) in equations.items():
                held = generators_in(polynomial) - scalars.parameters
                trade = len(polynomial) == 2 and scalars.solved(polynomial, index)
                if trade and trade.power == 1 and len(held) == 2 and held <= equations.keys():
                    break
            else:
                return equations
            self._multiples.append(trade)
            del equations[index]

    def _given(self, value: Quotient) -> Quotient:
        """Put in the ridges that are numbers or multiples of a symbol, and dropped unknowns."""
        scalars = self._scalars
        for ridge, constant in self._setting.constants.items():
            if not constant.is_Add:
                value = put(value, Trade(scalars.generators.index(ridge), 1, scalars(constant)))
        return reduce(put, self._multiples, value)

    def _names(self, nonlinear: list[int], linear: list[int]) -> dict[int, Symbol]:
        algebra, stems = self._algebra, {}
        for index in nonlinear:
            is_coefficient = index in algebra.coefficients
            stems[index] = "kappa" if index in algebra.ridges else "e" if is_coefficient else "g"
        stems |= dict.fromkeys(linear, "h")
        is_alone = list(stems.values()).count("kappa") == 1
        names = {x: self._unused(x, int(not (x == "kappa" and is_alone))) for x in stems.values()}
        return {index: next(names[stem]) for index, stem in stems.items()}

    def _unused(self, stem: str, start: int) -> Iterator[Symbol]:
        names = (f"{stem}{k or ''}" for k in count(start))
        return (Symbol(name) for name in names if name not in self._taken)

    def _formula(self, value: Quotient) -> Expr:
        return self._shown(self._shortener.formula(self._given(value)))

    def _shown(self, formula: Expr) -> Expr:
        """Return a formula in the user's symbols, the named unknowns, and symbols for means."""
        scalars = self._scalars
        for index, mean in self._algebra.means.items():
            if mean.is_traced and (own := scalars.generators[index]) in formula.free_symbols:
                self._images[own] = self._trace(self._word(index))
        return scalars.restored(formula.xreplace(self._images))

    def _word(self, index: int) -> Matrix:
        word = self._algebra.means[index].word
        matrix = as_matrix({word: sympy.S.One}, (word[0][0].shape[0], word[-1][0].shape[1]))
        values = {x: self._scalars.restored(x.xreplace(self._images)) for x in matrix.free_symbols}
        return self._setting.written(matrix, values)

    def _trace(self, matrix: Matrix) -> Expr:
        if isinstance(split_coefficient(matrix)[1], Identity):
            return split_coefficient(matrix)[0]
        symbol = next((symbol for symbol, own in self.traces.items() if own == matrix), None)
        if symbol is None:
            self.traces[symbol := sympy.Dummy(f"trace{len(self.traces):03}")] = matrix
        return symbol

    def _equivalent(self, number: int, formulas: dict[object, Quotient]) -> Matrix:
        heights, widths = self._setting.graphs[number].sides
        unit, scalars = self._setting.model.unit, self._scalars
        words = [index for index, mean in self._algebra.means.items() if not mean.is_traced]

        def polynomial(value: Quotient, rows: Expr, cols: Expr) -> Matrix:
            terms, rest = [], value.top
            for index in generators_in(rest).intersection(words):
                rest, slope = coefficients_in(rest, index)
                factor = self._formula(scalars.field.quotient(slope, value.bottom))
                terms.append(factor * self._word(index))
            if rest:
                factor = self._formula(scalars.field.quotient(rest, value.bottom))
                terms.append(factor * Identity(rows / unit))
            return add(Zero(rows / unit, cols / unit), *terms)

        return block(
            [
                [polynomial(formulas[number, i, j], rows, cols) for j, cols in enumerate(widths)]
                for i, rows in enumerate(heights)
            ]
        )

    def _linear(self, index: int, side: Quotient) -> Expr:
        scalars = self._scalars
        trade = scalars.solved((side - scalars.variable(index)).top, index, is_checked=False)
        if trade is None or trade.power > 1 or index not in generators_in(side):
            return self._formula(side)
        if generators_in(side).intersection(self._derivation.linear) == {index}:
            return self._formula(trade.value)
        return min(map(self._formula, (side, trade.value)), key=sympy.count_ops)

    def _definition(self, index: int) -> Expr | None:
        derivation, scalars = self._derivation, self._scalars
        if index in derivation.traces:
            return self._written_trace(derivation.traces[index])
        if index in derivation.origins:
            return scalars.restored(self._origin(*derivation.origins[index]).xreplace(self._images))
        resolvents = derivation.resolvents.values()
        resolvent = next((x for x in resolvents if index in x.equations), None)
        if resolvent is None:
            return None
        value = self._algebra.coefficients.get(index) or scalars.variable(index)
        value = self._in_short_traces(self._given(value), resolvent)
        images = {}
        for own in generators_in(value) - scalars.parameters:
            if own in resolvent.origins:
                image: Expr | None = self._origin(
                    resolvent.graph, resolvent.origins[own], resolvent
                )
            else:
                image = self._definition(own) if own in self._algebra.coefficients else None
            if image is None:
                return None
            images[scalars.generators[own]] = image
        formula = _without_minus(self._shortener.nested(value).xreplace(images))
        return scalars.restored(formula.xreplace(self._images))

    def _in_short_traces(self, value: Quotient, resolvent: Resolvent) -> Quotient:
        """Put in for unknowns what they equal, while that makes a definition shorter to read."""
        scalars, allowed = self._scalars, self._scalars.parameters | resolvent.origins.keys()
        prices = {}
        for index, unknown in resolvent.origins.items():
            is_quotient, letters = length_of(resolvent.graph, unknown)
            prices[index] = _TRACE_PRICE + _LETTER_PRICE * letters + _QUOTIENT_PRICE * is_quotient
        sides = ((k, self._given(x)) for k, x in resolvent.sides.items() if k in prices)
        trades = [Trade(k, 1, side) for k, side in sides if generators_in(side) <= allowed - {k}]

        def price(form: Quotient) -> float:
            return scalars.cost(form) + sum(prices.get(k, 0) for k in generators_in(form))

        while True:
            best = min(map(partial(put, value), trades), key=price, default=value)
            if price(best) >= price(value):
                return value
            value = best

    def _origin(
        self, graph: WrittenGraph, unknown: Unknown, resolvent: Resolvent | None = None
    ) -> Expr:
        """Return w or σ for a pair, in traces of the random matrices.

        For an edge e of a Haar matrix U, U·H(end of e, ·) ≈ Σ σ(e, f)·H(end of f, ·). So the traces
        M(e, b) = tr U·H(end of e, start of b) are σ·w, and σ = w − σ·w·σ is (1 + M)⁻¹·w.
        """
        kind, (e, f) = unknown
        if kind == "w":
            constant, factor, matrix = self._derivation.trace_of(graph, unknown)
            return constant + (0 if matrix is None else factor * self._written_trace(matrix))

        def moment(a: Edge, b: Edge) -> Expr:
            products = entry(graph, a.end, b.start)
            return self._sum_of_traces([multiply(edge_letter(graph, a), x) for x in products])

        partners = [y for x, y in resolvent.pairs if x == e] if resolvent else []
        if resolvent and partners == [f] and resolvent.values["w", (f, e)]:
            return moment(e, e) / (f.weight * self._sum_of_traces(entry(graph, f.end, e.start)))
        before = (x for x in graph.partners(f) if graph.has_path(x.end, f.start))
        edges = [x for x in before if graph.has_path(e.start, x.start)]
        rows, cols = haar_shares(e)
        left = sympy.Matrix([[rows * moment(a, b) * b.weight for b in edges] for a in edges])
        left += sympy.eye(len(edges))
        right = left.copy()  # for Cramer's rule
        right[:, edges.index(e)] = [self._origin(graph, ("w", (a, f))) for a in edges]
        return cols * _determinant(right) / _determinant(left)

    def _sum_of_traces(self, products: Sequence[Matrix]) -> Expr:
        terms = map(rotated, products)
        return sympy.Add(
            *(x * (1 if own is None else self._written_trace(own)) for x, own in terms)
        )

    def _written_trace(self, limit: Matrix) -> Expr:
        """Return the trace of a piece of a limit expression; only powers of n stay inside."""
        if isinstance(limit, Sum):
            return self._sum_of_traces(limit.terms)
        coefficient, matrix = split_coefficient(self._setting.written(limit))
        factor, power = coefficient.as_independent(n, as_Add=False)
        return factor * self._trace(power * matrix)

    @property
    def legend(self) -> list[tuple[Matrix, Matrix]]:
        """The Wishart matrices whose Gaussian halves stand in a definition, each in its half."""
        held = set().union(*(leaves(x).values() for x in self.traces.values()))
        pairs = self._setting.halves.items()
        return [(whole, x * x.H / whole.samples) for x, whole in pairs if x in held]

    @property
    def tied(self) -> list[str]:
        """The invariant matrices that share a mean, or an equivalent, with another matrix."""
        means = [self.traces[x] for x in self._images.values() if x in self.traces]
        means += [x for x in self.values if isinstance(x, Matrix)]
        mixed = (x for mean in means if len(own := leaves(mean)) > 1 for x in own.values())
        return sorted({leaf.name for leaf in mixed if isinstance(leaf, Invariant)})


def _determinant(matrix: sympy.Matrix) -> Expr:
    """Expand by minors. SymPy's own method multiplies the entries out."""
    if matrix.rows == 1:
        return matrix[0]
    minors = (_determinant(matrix.minor_submatrix(0, k)) for k in range(matrix.rows))
    return sympy.Add(*((-1) ** k * matrix[0, k] * minor for k, minor in enumerate(minors)))


def _without_minus(formula: Expr) -> Expr:
    """Write −(a − b)/c as (b − a)/c."""
    factors = sympy.Mul.make_args(formula)
    sums = [x for x in factors if x.is_Add and any(y.could_extract_minus_sign() for y in x.args)]
    if not (sums and factors[0].is_negative):
        return formula
    return sympy.Mul(-factors[0], *(-x if x is sums[0] else x for x in factors[1:]))


def _attempt(setting: Setting, is_traced: bool, may_stretch: bool = True) -> Theorem:
    variables = _FIRST_VARIABLES
    while True:
        try:
            with deep_recursion(_FRAMES):
                return Theorem(setting, is_traced, variables, may_stretch)
        except OutOfVariablesError:
            VARIABLES.require(variables := 2 * variables)
        except TooFewSymbolsError:
            may_stretch = False
            with suppress(ZeroDivisionError, SizeLimitError):  # equal sizes may be a pole
                return _attempt(setting.stretched(), is_traced, may_stretch)


@lru_cache(maxsize=32)
def theorem_of(matrices: Sequence[Matrix], bindings: Bindings, is_traced: bool) -> Theorem:
    """Return the theorem for some expressions that are rational in their random matrices."""
    try:
        found = _attempt(Setting(matrices, bindings, is_traced), is_traced)
    except ZeroDivisionError:
        raise NoEquationError(
            f"The equations of {', '.join(map(str, matrices))} divide by 0. Add a ridge to each "
            f"inverse, or keep it a symbol. With numbers, rm.trace does not need them."
        ) from None
    # Freeness takes a mean of several free matrices apart, at the price of more unknowns.
    # These are too many if the one that is rotated stands twice in one inverse.
    lone = lone_letter(*matrices) if is_traced else None
    last = [lone.name] if lone is not None and lone.self_adjoint else []
    tried, rotated_ones = set[str](), list[str]()
    with suppress(ZeroDivisionError, SizeLimitError):
        while found.tied and (untried := [x for x in (*last, *found.tied) if x not in tried]):
            tried.add(name := untried[-1])
            setting = Setting(matrices, bindings, is_traced, [*rotated_ones, name])
            if not any(graph.repeats_haar for graph in setting.graphs):
                found = _attempt(setting, is_traced)
                rotated_ones.append(name)
    return found
