"""The interface that every law has, wherever it came from."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sympy import Expr

from symrm.combinatorics.cumulants import ORDER, moments_to_cumulants
from symrm.errors import InputError
from symrm.exact.arrays import as_floats
from symrm.exact.numbers import (
    ExactLike,
    as_count,
    as_digits,
    as_generator,
)
from symrm.exact.precise import PreciseReal
from symrm.exact.roots import RealRoot
from symrm.exact.rounding import in_floats, long_in_floats, polynomial_in_floats
from symrm.exact.size_limits import MEMORY
from symrm.exact.state import cached_property, lock
from symrm.laws import inverse_transforms, inversion
from symrm.laws.base import LawBase
from symrm.laws.engine import (
    has_exact_edges,
)
from symrm.laws.series import moments_from_curve, quickest_moments
from symrm.laws.symbolic import closed_forms, domain, parameters
from symrm.laws.symbolic.expectations import symbolic_expectation
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.spectra.evaluation import FLOAT_DIGITS, is_symbolic, on_line, on_plane, to_digits
from symrm.spectra.expectation import Expectation
from symrm.spectra.spectrum import Point, Spectrum

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_DIGITS = 12  # of an edge that rests on floats
_OFF_ZERO = 2.0**-55  # keeps a drawn level off 0, where an unbounded law has no quantile


class Law(LawBase):
    """A probability law on the real line.

    Numbers and arrays give floats of the same shape, ``dps=k`` gives mpmath numbers with k
    correct digits, and a SymPy symbol gives a closed form where there is one.

    Examples
    --------
    >>> mu = rm.MarchenkoPastur(4)
    >>> mu.equation()
    4*S**2*z + S*(z + 3) + 1
    >>> mu.support(), mu.atoms(), mu.moments(3)
    ([(1, 9)], {0: 3/4}, [1, 5, 29])
    >>> print(mu.pdf(3, dps=30))
    0.0459440746184826707926105415261
    """

    def _as_known(self, value: Any, rounded: Callable[[Any], Any] = in_floats) -> Any:
        """Keep a result from looking exact if a constant behind it is not."""
        return rounded(value) if self.rests_on_floats else value

    def equation(self, transform: str = "stieltjes") -> Expr:
        """Return the irreducible polynomial in ``rm.z`` and ``rm.S`` that a transform solves.

        Parameters
        ----------
        transform : {"stieltjes", "cauchy", "r", "s"}
            Whichever it is, ``rm.z`` stands for its argument and ``rm.S`` for its value.

        Examples
        --------
        >>> rm.Semicircle().equation(), rm.Semicircle().equation("r")
        (S**2 + S*z + 1, S - z)
        """
        curve = inverse_transforms.curve_of(self, transform)
        return self._as_known(curve.expr, polynomial_in_floats)

    def series(self, transform: str = "stieltjes", terms: int = 6) -> Expr:
        """Return the first terms of a transform: in 1/z for "stieltjes" and "cauchy", else in z.

        Examples
        --------
        >>> rm.MarchenkoPastur(2).series("s", 3)
        1 - 2*z + 4*z**2 + O(z**3)
        """
        order = self._order(terms, "terms", 1)
        return self._as_known(inverse_transforms.series_of(self, transform, order))

    def stieltjes(self, z: Any, *, dps: int | None = None) -> Any:
        """Return S(z) = ∫ dμ(t)/(t − z); on the support, its limit from above.

        Real points outside the support give real values. At an atom or a hard edge it is infinite.
        """
        if is_symbolic(z):
            return self._as_known(closed_forms.stieltjes(self, z))
        if dps is not None:
            return to_digits(z, self.digits(dps).transform, (0, 0), real=False)
        return on_plane(
            z,
            partial(self._transform, self.spectrum),
            precise=partial(self.stieltjes, dps=FLOAT_DIGITS),
        )

    def _transform(self, spectrum: Spectrum, points: ComplexArray) -> ComplexArray:
        values = np.full_like(points, complex(math.inf, math.inf))
        finite = points.imag != 0
        if not finite.all():
            finite[~finite] = ~np.isin(points.real[~finite], self._poles)
        upper = points.real[finite] + 1j * np.abs(points.imag[finite])
        with lock:  # an engine remembers its solutions
            values[finite] = spectrum.transform(upper)[0] if upper.size else upper
        return np.where(points.imag < 0, values.conj(), values)

    @cached_property
    def _poles(self) -> FloatArray:
        ends = [end for s in self.spectrum.stretches() for end in (s.left, s.right)]
        hard = [
            end.point.floats[0] for end in ends if end.exponent is not None and end.exponent < 0
        ]
        return np.concatenate([self.atom_arrays[0], hard])

    def cauchy(self, z: Any, *, dps: int | None = None) -> Any:
        """Return G(z) = −S(z)."""
        if dps is None or is_symbolic(z):
            return -self.stieltjes(z)
        return to_digits(z, partial(self.digits(dps).transform, factor=-1), (0, 0), real=False)

    def r_transform(self, z: Any, *, dps: int | None = None) -> Any:
        """Return R(z) = κ₁ + κ₂z + …, continued along the segment from 0; G(R(z) + 1/z) = z."""
        value = inversion.evaluate(self, "r", z, dps)
        return self._as_known(value) if is_symbolic(z) else value

    def s_transform(self, z: Any, *, dps: int | None = None) -> Any:
        """Return Voiculescu's S-transform, 1/mean at 0, continued along the segment from 0."""
        value = inversion.evaluate(self, "s", z, dps)
        return self._as_known(value) if is_symbolic(z) else value

    def pdf(self, x: Any, *, dps: int | None = None) -> Any:
        """Return the density of the continuous part."""
        if is_symbolic(x):
            return self._as_known(closed_forms.density(self, x))
        if dps is not None:
            return to_digits(x, self.digits(dps).density, (0, 0))
        return on_line(x, self.floats.density, (0, 0), partial(self.pdf, dps=FLOAT_DIGITS))

    def cdf(self, x: Any, *, dps: int | None = None) -> Any:
        """Return the mass up to and including x."""
        return self._mass_beside(x, dps, above=False)

    def sf(self, x: Any, *, dps: int | None = None) -> Any:
        """Return the mass above x, with full relative accuracy when it is small."""
        return self._mass_beside(x, dps, above=True)

    def _mass_beside(self, x: Any, dps: int | None, *, above: bool) -> Any:
        closed_forms.refuse_symbol(x, "The distribution function")
        limits = (1, 0) if above else (0, 1)
        if dps is not None:
            return to_digits(x, partial(self.digits(dps).mass_beside, above=above), limits)
        precise = partial(self._mass_beside, dps=FLOAT_DIGITS, above=above)
        return on_line(x, partial(self.floats.mass_beside, above=above), limits, precise)

    def ppf(self, q: Any, *, dps: int | None = None) -> Any:
        """Return the least x with ``cdf(x) >= q``; at q = 0, the lowest point of the law."""
        closed_forms.refuse_symbol(q, "The quantile function")
        levels = q if isinstance(q, float) else as_floats(q, "q", finite=False)
        if np.count_nonzero(outside := (levels < 0) | (levels > 1)):
            raise InputError(f"q must lie in [0, 1], but got {np.extract(outside, levels)[0]}.")
        if dps is not None:
            return to_digits(q, self.digits(dps).quantile, (math.nan, math.nan))
        return on_line(q, self.table.quantile, (math.nan,) * 2, partial(self.ppf, dps=FLOAT_DIGITS))

    def rvs(self, size: Any = None, *, rng: Any = None) -> Any:
        """Return independent draws: one number, or an array of shape `size`."""
        if size is not None:
            size = tuple(as_count(side, "size") for side in (size if np.iterable(size) else [size]))
            MEMORY.require(16 * math.prod(size))
        table = self.table
        return on_line(as_generator(rng).random(size) + _OFF_ZERO, table.quantile, (0, 0))

    def expect(self, f: Callable[..., Any] | Expr, *, dps: int | None = None) -> Any:
        """Return ∫ f dμ.

        Parameters
        ----------
        f : callable, or SymPy expression or condition in one symbol
            The integral is cut at the break points and the peaks of its formula, however narrow.
            A callable has a formula if it uses only arithmetic, comparisons, ``if``, and the usual
            functions of NumPy, `math`, mpmath or SymPy. Any other callable is seen wherever it
            acts on a mass of 1e-5 or more. A formula without a value at an atom, such as
            t·log t at 0, takes its limit there.
        dps : int, optional
            The number of correct digits. A callable without a formula must then work on mpmath
            numbers and be smooth on each side of 0.

        Returns
        -------
        float, complex or mpmath number
            The error of a float is relative to ∫ |f| dμ. A divergent integral is refused. With
            symbols in the law or in f, a formula if f is rational or a simple logarithm.

        Examples
        --------
        >>> import numpy as np
        >>> print(round(rm.MarchenkoPastur(1).expect(np.log), 12))
        -1.0
        >>> print(f"{rm.Semicircle().expect(lambda t: 0.299 < t < 0.301):.4e}")
        6.2942e-04
        >>> print(rm.Semicircle().expect(abs, dps=25))  # 8/(3π)
        0.8488263631567751241007134
        """
        digits = None if dps is None else as_digits(dps)
        if digits:
            self.require_digits()
        try:
            expectation = Expectation(
                f, self.spectrum, self.table, self.atom_arrays, lambda: self.exact_atoms, digits
            )
            return expectation.to_digits(digits) if digits else expectation.in_floats()
        except InputError:  # numbers do not take symbols
            if digits or (formula := symbolic_expectation(self, f)) is None:
                raise
            return formula

    def mean(self) -> Any:
        """Return the mean as a float, or as an expression while there are symbols."""
        return _float_if_number(self.moments(1)[0])

    def var(self) -> Any:
        """Return the variance as a float, or as an expression while there are symbols."""
        return _float_if_number(self.free_cumulants(2)[1])

    def support(self) -> list[tuple[Expr, Expr]]:
        """Return the maximal intervals of the continuous part, in order, with exact ends."""

        def shown(edge: Expr) -> Expr:
            return domain.of_parameters(self, self._as_known(edge, long_in_floats))

        return [(shown(left), shown(right)) for left, right in self.exact_support()]

    def atoms(self) -> dict[Expr, Expr]:
        """Return the atoms, as a dict from position to mass."""
        masses = domain.of_atoms(self)
        return {self._as_known(x, long_in_floats): mass for x, mass in masses.items()}

    @staticmethod
    def _order(count: Any, name: str = "The order", minimum: int = 0) -> int:
        order = as_count(count, name, minimum=minimum)
        ORDER.require(order)
        return order

    def moments(self, k: int) -> list[Expr]:
        """Return the exact moments of orders 1 to k."""
        values = quickest_moments(self, self._order(k))
        return self._as_known(domain.of_moments(self, values, "moments"))

    def free_cumulants(self, k: int) -> list[Expr]:
        """Return the exact free cumulants of orders 1 to k."""
        order = self._order(k)
        values = list(self.exact_free_cumulants(order)) if order else []
        return self._as_known(domain.of_moments(self, values, "free_cumulants"))

    def cumulants(self, k: int) -> list[Expr]:
        """Return the exact classical cumulants of orders 1 to k."""
        moments = quickest_moments(self, self._order(k))
        values = moments_to_cumulants(moments, kind="classical")
        return self._as_known(domain.of_moments(self, values, "cumulants"))

    def edge_polynomial(self) -> Expr:
        """Return a polynomial in ``rm.z`` that has every edge among its real roots."""
        return self._as_known(parameters.edge_polynomial(self), polynomial_in_floats)

    def transitions(self) -> list["parameters.Transition"]:
        """Return the values of the law's one symbol at which a gap or an atom comes or goes.

        Examples
        --------
        >>> from sympy import Symbol
        >>> rm.MarchenkoPastur(Symbol("gamma")).transitions()
        [Transition(value=1, intervals=(1, 1), atoms=(0, 1))]
        """
        return parameters.transitions(self)

    def pushforward(self, f: Callable[[Expr], ExactLike] | Expr) -> "Law":
        """Return the law of f(t), for a piecewise smooth function f.

        Parameters
        ----------
        f : callable, or SymPy expression or condition in one symbol
            A rational function keeps the equation and all digits. The density of any other image
            is known in floats.

        Returns
        -------
        Law

        Examples
        --------
        >>> rm.MarchenkoPastur(0.5).pushforward(lambda t: 1 / t).moments(3)
        [2, 8, 48]
        """
        from symrm.laws.operations.pushforward import pushforward

        return pushforward(self, f)

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Draw the density, with the atoms as stems. `style` goes to matplotlib's ``plot``."""
        from symrm.laws.plotting import plot_law

        return plot_law(self, ax, **style)

    # The hooks of `LawBase` whose defaults read the equation

    def exact_moments(self, count: int) -> list[Expr]:
        return moments_from_curve(self, count)

    def _find_atoms(self) -> dict[Expr, Expr]:
        return (
            parameters.atoms_from_curve(self) if self.free_symbols else self._curve_spectrum.atoms()
        )

    def exact_support(self) -> list[tuple[Expr, Expr]]:
        if self.free_symbols:
            return parameters.support(self)
        intervals: list[tuple[Point, Point]] = []
        for stretch in self.spectrum.stretches():
            touching = intervals and intervals[-1][1] is stretch.left.point
            intervals.append(
                (intervals.pop()[0] if touching else stretch.left.point, stretch.right.point)
            )
        return [(self._exact_edge(left), self._exact_edge(right)) for left, right in intervals]

    def _exact_edge(self, point: Point) -> Expr:
        edge = point.expr()
        if not self.spectrum.has_digits:
            return edge if edge.is_Rational else edge.evalf(_SHOWN_DIGITS)
        is_exact = edge.atoms(PreciseReal) == edge.atoms(RealRoot)
        if not is_exact and self.has_quick_curve and has_exact_edges(self.curve):
            return self.curve.singular_point_at(edge)
        return edge

    def _moved(self, scale: Expr, shift: Expr) -> "Law | None":
        """A hook: return the law of scale·t + shift, if that is again of this law's family."""
        return None


def _float_if_number(value: Expr) -> Any:
    return value if value.free_symbols else np.float64(Point(value).floats[0])
