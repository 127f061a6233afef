"""Closed forms for rational functions and logarithms of one chain (see `chains.py`).

Tr log(A - z) has a shift and a covariance that are known in u, for z = z(u). The powers of
1/(x - z) are derivatives of log(x - z) in z, and those of x are its coefficients at u = 0. What is
left is to find u at each pole. For one bulk, z = c + 1/u + h²u, and u is the small root of that.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import sympy
from flint import fmpq_poly
from sympy import Dummy, Expr

from symrm.errors import InputError
from symrm.exact.rings import Ring, factored, factors_of
from symrm.exact.roots import real_roots, univariate
from symrm.laws import Law
from symrm.laws.value import VARIABLE
from symrm.limits.planner import Planner
from symrm.limits.positivity import is_plainly_positive
from symrm.limits.rewriting import holds
from symrm.limits.second_order.closed.chains import Chain, Point, U, V, as_chain
from symrm.limits.second_order.closed.radicals import Radicals, factored_quotient
from symrm.limits.second_order.letters import SecondOrder, Traces
from symrm.limits.second_order.statistics import as_formula, self_adjoint_form
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import Inverse, Matrix, walk

_SAME = 1e-9  # relative difference of two values of a Stieltjes transform that is only rounding
_MOST_ORDERS = 24  # of all terms together, for several matrices; the contours are then far quicker


class _Term(NamedTuple):
    """weight · (d/dz)^order log(x - z), at z = pole. At infinity the derivative is that in u."""

    weight: Expr
    pole: Expr
    order: int


class _Function(NamedTuple):
    polynomial: sympy.Poly
    terms: list[_Term]
    positive: list[Expr]  # what its logarithms are taken of


def of_one_chain(traces: Traces, planner: Planner) -> SecondOrder | None:
    """Return the second order of limit expressions `with_wisharts`, if they are of this kind."""
    matrices = traces.matrices
    for argument in (x for x in walk(*matrices) if x.is_square and leaves(x)):
        formulas = [as_formula(x, argument) for x in matrices]
        if not any(x.has(sympy.nan) for x in formulas) and (chain := as_chain(argument)):
            break
    else:
        return None
    functions = [x for x in map(_split, formulas) if x is not None]
    if len(functions) < len(formulas):
        return None
    is_alone = len(leaves(argument)) == 1
    orders = (max(x.polynomial.degree(), 0) + sum(t.order for t in x.terms) for x in functions)
    if not (is_alone or traces.free_symbols) and sum(orders) > _MOST_ORDERS:
        return None
    forms = _Forms(chain, traces.kurtosis)
    for matrix, function in zip(traces.matrices, functions, strict=True):
        if not forms.admit(function, argument, planner):
            return None
        if forms.condition == sympy.false:
            if not is_alone:  # it may have fewer atoms than the chain lists
                return None
            raise InputError(
                f"Fluctuations need a function that is smooth on the spectrum of {argument}, but "
                f"{matrix} is singular or undefined there. Add a ridge, as in (A + 0.1).log()."
            )
    return forms.second_order([[*x.terms, *forms.at_infinity(x.polynomial)] for x in functions])


def _split(formula: Expr) -> _Function | None:
    """Write a formula as a polynomial plus terms; None if it is of another kind."""
    logarithms = {x: Dummy() for x in formula.atoms(sympy.log) if x.has(VARIABLE)}
    hidden = formula.xreplace(logarithms)
    weights = {x: hidden.diff(symbol) for x, symbol in logarithms.items()}
    rational = hidden.xreplace(dict.fromkeys(logarithms.values(), sympy.S.Zero))
    arguments = [x.args[0] for x in logarithms]
    if any(weight.has(VARIABLE, *logarithms.values()) for weight in weights.values()) or not all(
        x.is_rational_function(VARIABLE) for x in (rational, *arguments)
    ):
        return None
    top, bottom = sympy.fraction(sympy.cancel(rational))
    parts = [bottom, *(part for x in arguments for part in sympy.fraction(sympy.cancel(x)))]
    if any(sympy.degree(f, VARIABLE) > 2 for x in parts for f, _ in sympy.factor_list(x)[1]):
        return None  # Cardano's radicals are not worth reading
    poles, *zeros = (sympy.roots(sympy.Poly(x, VARIABLE)) for x in parts)
    signed = (side * weight for weight in weights.values() for side in (1, -1))
    terms = [
        _Term(weight * count, zero, 0)
        for weight, own in zip(signed, zeros, strict=True)
        for zero, count in own.items()
    ]
    for pole, count in poles.items():
        others = sympy.Mul(*((VARIABLE - p) ** k for p, k in poles.items() if p != pole))
        rest = top / (sympy.LC(bottom, VARIABLE) * others)
        for k in range(count):  # the coefficient of 1/(x - z)ᵐ, which is -log⁽ᵐ⁾/(m - 1)!
            value = rest.diff(VARIABLE, k).xreplace({VARIABLE: pole})
            divisor = sympy.factorial(k) * sympy.factorial(count - k - 1)
            terms.append(_Term(-value / divisor, pole, count - k))
    quotient = sympy.quo(*(sympy.Poly(x, VARIABLE, field=True) for x in (top, bottom)))
    return _Function(quotient, terms, arguments)


class _Forms:
    def __init__(self, chain: Chain, kurtosis: Expr) -> None:
        self.chain, self.kurtosis, self.condition = chain, kurtosis, chain.condition
        self._u: dict[Expr, Expr] = {sympy.oo: sympy.S.Zero}
        self._radicals, self._slope = Radicals(), factored(1 / chain.z.diff(U))

    def admit(self, function: _Function, argument: Matrix, planner: Planner) -> bool:
        """Find u at the poles of a function, and note when the function exists on the spectrum.

        Return False if some u has no closed form.
        """
        chain, is_quadratic = self.chain, self.chain.degree == 2
        for pole in {term.pole for term in function.terms} - self._u.keys():
            if pole == 0 and chain.origin and (is_quadratic or argument.free_symbols):
                self._u[pole] = chain.origin.at
                self.condition &= chain.origin.condition
            elif is_quadratic:
                self._u[pole] = self._small_root(pole, argument)
            elif argument.free_symbols or not (root := self._root(pole, planner.law(argument))):
                return False
            else:
                self._u[pole] = root[0]
        logarithms = (_for_positive(x.pole) for x in function.terms if not x.order)
        if holds(argument, Inverse) and not all(x.is_real for x in logarithms):
            return False  # the logarithm of the bias need not be the principal one
        for positive in function.positive:
            if _for_positive(positive).has(sympy.I):
                raise InputError(f"A logarithm needs a positive matrix, but got {positive}.")
            if is_quadratic:  # else the law has been asked already, as for any function
                for place in Point(chain.centre, sympy.false), *chain.atoms:
                    value = sympy.cancel(positive).xreplace({VARIABLE: place.at})
                    self.condition &= place.condition | (
                        sympy.false if value.has(sympy.zoo) else value > 0
                    )
        return True

    def _small_root(self, pole: Expr, argument: Matrix) -> Expr:
        square, gap = self.chain.square, sympy.expand(pole - self.chain.centre)
        radicand = sympy.expand(gap**2 - 4 * square)
        real, imaginary = _for_positive(gap).as_real_imag()
        needs: list[Any] = [radicand > 0] if imaginary == 0 else []
        needs += [x.condition | sympy.Ne(pole, x.at) for x in self.chain.atoms]
        # The root of gap² - 4h² that is near the gap.
        form = self_adjoint_form(argument) or argument
        is_left = _for_positive(pole).is_negative and is_plainly_positive(form)
        if imaginary == 0 and (real.is_positive or real.is_negative or is_left):
            side = 1 if real.is_positive else -1
            needs.append(side * gap > 0)
            bottom = _root_of_denominator(radicand)
            needs.append(bottom > 0)
            inside = sympy.expand(factored(radicand * bottom**2))
            root = side * self._radicals.root(inside, square) / bottom
        else:
            root = gap * self._radicals.root(sympy.cancel(radicand / gap**2)) if gap != 0 else gap
        self.condition = sympy.And(self.condition, *needs)
        return (gap - root) / (2 * square)

    def _root(self, pole: Expr, law: Law) -> list[Expr]:
        """Return the solution of z(u) = pole at which the transform is that of the law, if any."""
        if Ring([self.chain.z, pole]).parameters != (U,) or pole in law.atoms():
            return []
        if any(left <= pole <= right for left, right in law.support()):
            return []
        ring, wanted, found = Ring(variables=[U]), float(law.stieltjes(float(pole)).real), []
        for factor, power in factors_of(self.chain.z - pole)[1]:
            coefficients = univariate(ring.fraction(factor)[0], ring)
            for root in real_roots(fmpq_poly(list(coefficients))) if power > 0 else ():
                value = self.chain.stieltjes.xreplace({U: root.evalf(30)})
                if value.is_finite and abs(value - wanted) <= _SAME * abs(wanted):
                    found.append(self._radicals.number(root, factor, U))
        return found if len(found) == 1 else []

    def at_infinity(self, polynomial: sympy.Poly) -> list[_Term]:
        """Tr p(A) is minus the residue at u = 0 of p(z(u))·(d/du) Tr log(A - z(u))."""
        degree, terms = max(polynomial.degree(), 0), []
        value = factored(U**degree * polynomial.as_expr().xreplace({VARIABLE: self.chain.z}))
        for k in range(degree):
            coefficient = value.xreplace({U: sympy.S.Zero})  # that of 1/u^(degree - k)
            terms.append(
                _Term(-coefficient / sympy.factorial(degree - k - 1), sympy.oo, degree - k)
            )
            value = factored((value - coefficient) / U)
        return [term for term in terms if term.weight != 0]

    def second_order(self, functions: Sequence[Sequence[_Term]]) -> SecondOrder:
        chain, tidied = self.chain, self._radicals.tidied
        shifts = [
            tidied(
                self._read(sympy.log(chain.bias) / 2, terms)
                + self._read(self.kurtosis * chain.fourth, terms)
            )
            for terms in functions
        ]
        order = range(len(functions))
        pairs = combinations_with_replacement(order, 2)
        found = {(i, j): tidied(self._covariance(functions[i], functions[j])) for i, j in pairs}
        covariances = [[found[min(i, j), max(i, j)] for j in order] for i in order]
        return SecondOrder(shifts, covariances, self.condition)

    def _covariance(self, first: Sequence[_Term], second: Sequence[_Term]) -> list[Expr]:
        parts = [
            part
            for kernel in (-2 * sympy.log(self.chain.real), -sympy.log(self.chain.complex))
            for half in self._read(kernel, first, V)
            for part in self._read(half, second)
        ]
        for weight, loop in self.chain.loops if self.kurtosis != 0 else ():
            sums = (sympy.Add(*self._read(loop, terms)) for terms in (first, second))
            parts.append(self.kurtosis * weight * sympy.prod(sums))
        return parts

    def _read(self, of_logarithm: Expr, terms: Sequence[_Term], u: Dummy = U) -> list[Expr]:
        """Carry a linear quantity over from log(x - z) to each of some terms.

        It is a rational function of u, or a multiple of the logarithm of one.
        """
        found = []
        for pole in dict.fromkeys(term.pole for term in terms):
            own = [term for term in terms if term.pole == pole]
            slope = sympy.S.One if pole == sympy.oo else self._slope.xreplace({U: u})
            weights = [(term.order, term.weight) for term in own if term.order]
            values = [term.weight * of_logarithm for term in own if not term.order]
            if weights:
                first = of_logarithm.diff(u) * slope
                values.append(_derivatives(first, weights, slope, u, self._u[pole] == 0))
            found += [value.xreplace({u: self._u[pole]}) for value in values]
        return found


def _derivatives(
    first: Expr, weights: Sequence[tuple[int, Expr]], slope: Expr, u: Dummy, at_zero: bool
) -> Expr:
    """Return Σ weight·(slope·d/du)^order F, given the first of these derivatives."""
    ring = Ring([first, slope, *(weight for _, weight in weights)], variables=[u])
    (top, bottom), (above, below) = ring.fraction(first), ring.fraction(slope)
    total, divisor = top * 0, top * 0 + 1
    for order in range(1, max(k for k, _ in weights) + 1):
        if order > 1:
            top = (top.derivative(0) * bottom - top * bottom.derivative(0)) * above
            top, bottom = _lowest(top, bottom**2 * below)
        p, q = ring.fraction(sympy.Add(*(weight for k, weight in weights if k == order)))
        value = (x.subs({0: 0}) if at_zero else x for x in (top, bottom))
        p, q = (x * y for x, y in zip((p, q), value, strict=True))
        total, divisor = _lowest(total * q + p * divisor, divisor * q)
    return factored_quotient(ring, total, divisor)


def _lowest(top: Any, bottom: Any) -> tuple[Any, Any]:
    common = top.gcd(bottom)
    return top / common, bottom / common


def _root_of_denominator(value: Expr) -> Expr:
    """Return the root of the squares in a denominator, such as λ·(1 - γ)."""
    root = sympy.S.One
    for factor, power in factors_of(value)[1] if value.free_symbols else ():
        at_zero = factor.xreplace(dict.fromkeys(factor.free_symbols, sympy.S.Zero))
        if factor.is_positive or at_zero.is_nonzero:
            root *= (-factor if at_zero.is_negative else factor) ** max(-power // 2, 0)
    return root


def _for_positive(value: Expr) -> Expr:
    return value.xreplace(
        {x: Dummy(positive=True) for x in value.free_symbols if not x.is_negative}
    )
