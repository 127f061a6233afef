"""What every Brown measure can be asked, and the answers that follow from its transform."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import sympy
from sympy import Expr, Symbol

from symrm.errors import InputError, UnsupportedError
from symrm.exact.arrays import as_floats, as_numbers
from symrm.exact.numbers import ExactLike, as_count, as_generator, require_numeric
from symrm.exact.printing.completion import HasInnerMembers
from symrm.exact.size_limits import MEMORY
from symrm.limits.brown.integrals import Transform, disc_masses
from symrm.limits.planner import Keeps, Planner, Question
from symrm.matrices.expression import Matrix
from symrm.numerics.arrays import ComplexArray, FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Height = Callable[[ComplexArray], FloatArray]

_TYPICAL = 400  # points, from which the frame of a picture is taken

#: The angles of the points on a closed curve that has a formula.
TURN = np.linspace(0, 2 * np.pi, 361)


class BrownMeasure(HasInnerMembers, ABC):
    """A probability measure in the complex plane, as `brown_measure` returns it.

    The methods take a number or an array, and return floats of the same shape. Ellipses and
    R-diagonal matrices also have formulas, and may hold symbols.

    Examples
    --------
    >>> mu = rm.brown_measure(rm.Wigner("X") * rm.Wigner("Y"))
    >>> mu
    <Brown measure of X*Y: symmetric under rotations about 0>
    >>> mu.spectral_radius(), round(mu.radial_cdf(0.25), 12)
    (1, 0.25)
    """

    _inner: ClassVar[Collection[str]] = (
        *("atom_arrays", "density", "density_formula", "disc_mass", "draws"),
        *("draws_beside_atoms", "mass_by_flux", "named", "no_density", "only_on_curves"),
        *("no_formula", "potential", "radial_formula", "transform", "typical_points", "unbounded"),
    )

    #: The expression as it was written.
    matrix: Matrix
    _planner: Planner
    #: False if some of the mass lies on curves.
    has_density = True

    def named(self, matrix: Matrix, planner: Planner) -> Self:
        """Return the same measure as that of another expression."""
        twin = copy(self)
        twin.matrix, twin._planner = matrix, planner
        return twin

    def __repr__(self) -> str:
        return f"<Brown measure of {self.matrix}: {self.kind}>"

    def _repr_latex_(self) -> str:
        return rf"$\mu_{{{self.matrix.to_latex()}}}$: {self.kind}"

    @property
    def free_symbols(self) -> frozenset[Symbol]:
        """The symbols that have no value yet."""
        return self.matrix.free_symbols

    def subs(
        self, values: Mapping[Symbol, ExactLike] | Symbol, value: ExactLike = None
    ) -> "BrownMeasure":
        """Return the measure with values put in for symbols.

        Parameters
        ----------
        values : dict or Symbol
            The value of each symbol, or one symbol.
        value : number, optional
            The value of that one symbol.

        Returns
        -------
        BrownMeasure
            The measure of the expression with those values.
        """
        matrix = self.matrix.subs(values, value)
        return self._planner.answer(BROWN, matrix).named(matrix, self._planner)

    def pdf(self, z: Any, *, without_curves: bool = False) -> Any:
        """Return the density per unit area, which is 0 outside the support and infinite at a pole.

        Parameters
        ----------
        z : complex, array_like or SymPy expression
            The points. A symbol asks for a formula.
        without_curves : bool, optional
            If some of the mass lies on curves, leave that out too, instead of refusing.

        Returns
        -------
        float, ndarray or SymPy expression
            The density, without the atoms.
        """
        if not (without_curves or self.has_density):
            raise self.no_density()
        if self._wants_formula(z):
            return self.density_formula(sympy.sympify(z, strict=True))
        return self._at(z, self.density)

    def log_potential(self, z: Any) -> Any:
        """Return ``∫ log |z − t| dμ(t)``, the log of the Fuglede–Kadison determinant of A − z.

        Parameters
        ----------
        z : complex or array_like
            The points.

        Returns
        -------
        float or ndarray
            The potential, which is −∞ at an atom.
        """
        require_numeric(self.free_symbols, "A potential")
        return self._at(z, self.potential)

    def radial_cdf(self, r: Any) -> Any:
        """Return the mass of the closed disc of radius r about 0.

        Parameters
        ----------
        r : float, array_like or SymPy expression
            The radii. A symbol asks for a formula.

        Returns
        -------
        float, ndarray or SymPy expression
            The masses, with the atoms.
        """
        if self._wants_formula(r):
            return self.radial_formula(sympy.sympify(r, strict=True))
        radii = as_floats(r, "r", finite=False)
        if np.isnan(radii).any():
            raise InputError("A radius must be a number, but got NaN.")
        masses, finite = np.array(radii > 0, float), np.isfinite(radii) & (radii >= 0)
        if finite.any():
            masses[finite] = self.disc_mass(radii[finite]).clip(0, 1)
        return masses if masses.ndim else float(masses)

    def atoms(self) -> dict[Expr, Expr]:
        """Return the points that have a mass of their own, with those masses.

        Beside fixed matrices, a point that is not recognised as an exact number is a float.

        Returns
        -------
        dict
            The mass of each point, as SymPy numbers.
        """
        return {}

    @abstractmethod
    def boundary(self) -> list[ComplexArray]:
        """Return the curves that bound the support, without the atoms, as arrays of points.

        A closed curve ends with its first point. Of an unbounded curve, a part is returned.

        Returns
        -------
        list of ndarray
            The complex points of each curve, those around holes too.
        """

    @abstractmethod
    def spectral_radius(self) -> Any:
        """Return the largest ``|z|`` on the support.

        Returns
        -------
        float or SymPy expression
            The radius, exact where there is a formula, and infinite for an unbounded support.
        """

    @abstractmethod
    def rightmost(self) -> Any:
        """Return a point of the support with the largest real part.

        Returns
        -------
        complex or SymPy expression
            The point, exact where there is a formula.
        """

    def rvs(self, size: Any = None, *, rng: Any = None) -> Any:
        """Return independent draws.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of the result.
        rng : int or numpy.random.Generator, optional
            A seed or a generator.

        Returns
        -------
        complex or ndarray
            One number, or an array of shape `size`.
        """
        require_numeric(self.free_symbols, "Drawing")
        sides = () if size is None else size if np.iterable(size) else [size]
        shape = tuple(as_count(side, "size") for side in sides)
        MEMORY.require(64 * math.prod(shape))
        values = self.draws(math.prod(shape), as_generator(rng)).reshape(shape)
        return complex(values) if size is None else values

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Draw the density, the boundary and the atoms.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default, in a new figure.
        **style
            Passed to ``pcolormesh``.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        from symrm.limits.brown.plotting import plot_measure

        require_numeric(self.free_symbols, "A picture")
        return plot_measure(self, ax, **style)

    def _wants_formula(self, argument: Any) -> bool:
        if isinstance(argument, Expr) and argument.free_symbols:
            return True
        if not isinstance(argument, Expr | int | float | complex):
            require_numeric(self.free_symbols, "An array of values")
        return bool(self.free_symbols)

    def _at(self, z: Any, function: Callable[[ComplexArray], FloatArray]) -> Any:
        points = np.asarray(as_numbers(z, "z"), complex)
        if not np.isfinite(points).all():
            raise InputError("z must be finite, but got NaN or an infinity.")
        values = function(points.ravel()).reshape(points.shape) if points.size else points.real
        return values if values.ndim else float(values)

    # What a kind of measure supplies. Points come in flat arrays.

    @property
    @abstractmethod
    def kind(self) -> str:
        """A few words that describe the measure."""

    @property
    def is_bounded(self) -> bool:
        """Whether the support is bounded."""
        return math.isfinite(self.spectral_radius())

    @abstractmethod
    def density(self, z: ComplexArray) -> FloatArray:
        """Return that of the part that lies neither on atoms nor on curves."""

    @abstractmethod
    def disc_mass(self, radii: FloatArray) -> FloatArray: ...

    @abstractmethod
    def potential(self, z: ComplexArray) -> FloatArray: ...

    @abstractmethod
    def draws(self, count: int, rng: np.random.Generator) -> ComplexArray: ...

    def draws_beside_atoms(
        self, spread: Callable[[int], ComplexArray], count: int, rng: np.random.Generator
    ) -> ComplexArray:
        """Draw from the atoms, and by `spread` from the rest."""
        points, masses = self.atom_arrays()
        choice = rng.choice(len(points) + 1, count, p=[*masses, max(1 - masses.sum(), 0)])
        values, is_spread = np.append(points, 0)[choice], choice == len(points)
        if is_spread.any():
            values[is_spread] = spread(int(is_spread.sum()))
        return np.asarray(values)

    def typical_points(self) -> ComplexArray:
        """Return some points that show where most of the mass lies."""
        return self.draws(_TYPICAL, np.random.default_rng(0))

    def mass_by_flux(self, transform: Transform, radii: FloatArray) -> FloatArray:
        """Return the masses of discs from S(z) = ∫ dμ(t)/(t − z), taken without the atoms."""
        points, masses = self.atom_arrays()
        return disc_masses(transform, radii) + (np.abs(points) <= radii[:, None]) @ masses

    def atom_arrays(self) -> tuple[ComplexArray, FloatArray]:
        atoms = self.atoms()
        return np.array(list(atoms), complex), np.array(list(atoms.values()), float)

    def density_formula(self, z: Expr) -> Expr:
        raise self.no_formula("density")

    def radial_formula(self, r: Expr) -> Expr:
        raise self.no_formula("radial distribution")

    def no_formula(self, noun: str) -> UnsupportedError:
        return UnsupportedError(
            f"No formula is known for the {noun} of the Brown measure of {self.matrix}. Give the "
            f"point and all symbols values first."
        )

    def no_density(self) -> UnsupportedError:
        return UnsupportedError(
            f"Some of the Brown measure of {self.matrix} lies on curves, so it has no density in "
            f"the plane. `boundary` shows the curves, and pdf(z, without_curves=True) gives the "
            f"density of the rest."
        )

    def only_on_curves(self, where: str, advice: str) -> UnsupportedError:
        return UnsupportedError(
            f"The Brown measure of {self.matrix} lies {where}, so it has no density in the plane. "
            f"{advice}"
        )

    def unbounded(self) -> UnsupportedError:
        return UnsupportedError(
            f"A rightmost point needs a bounded support, but that of {self.matrix} is unbounded."
        )


class Searched(BrownMeasure):
    """A measure whose extreme points have no formula. It says itself whether it is bounded."""

    _inner: ClassVar[Collection[str]] = ("highest",)

    @abstractmethod
    def highest(self, height: Height) -> complex:
        """Return the point of a bounded support with the largest modulus or real part."""

    def spectral_radius(self) -> float:
        return abs(self.highest(np.abs)) if self.is_bounded else np.inf

    def rightmost(self) -> complex:
        if not self.is_bounded:
            raise self.unbounded()
        return self.highest(np.real)


BROWN = Question[BrownMeasure]("Brown measure", "Brown measure", Keeps.TRACE, as_written=True)
#: Its rewritings keep the traces of all words in the matrix and its adjoint.
LIMIT_BROWN = Question[BrownMeasure]("limit Brown measure", "Brown measure", Keeps.FIRST_ORDER)
