"""What a subclass says about a law, and what the other packages may ask of one.

The methods that users call are in `law.py`.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Self, TypeVar, cast

import numpy as np
import sympy
from flint import acb
from sympy import Expr, Symbol
from sympy.logic.boolalg import Boolean

from symrm.combinatorics.cumulants import moments_to_cumulants
from symrm.errors import (
    AccuracyError,
    InputError,
    NoEquationError,
    SizeLimitError,
    UnsupportedError,
)
from symrm.exact.formulas.cases import Sign, as_declared
from symrm.exact.formulas.opaque import Call
from symrm.exact.numbers import ExactLike, as_digits, as_substitution, require_numeric, sign
from symrm.exact.roots import in_order
from symrm.exact.state import cached_property
from symrm.laws.engine import Engine, Work, engine_for_curve, engine_without_curve, product_work
from symrm.laws.product_form import ProductForm, single_factor
from symrm.laws.value import Value, flattened
from symrm.numerics.arrays import FloatArray
from symrm.spectra.curves.closed_forms import ClosedForm
from symrm.spectra.curves.curve import Curve
from symrm.spectra.curves.engine import CurveSpectrum
from symrm.spectra.digits import Digits
from symrm.spectra.pointwise import FloatEvaluator
from symrm.spectra.spectrum import Point, Spectrum
from symrm.spectra.table import DensityTable

AnyLaw = TypeVar("AnyLaw", bound="LawBase")


class LawBase(Value):
    """The inner side of a `Law`, for the authors of symrm; it may change in any release.

    A subclass gives `arguments`, and `_find_curve` or `_numerical` or both. The other *hooks*
    have defaults that rest on the equation, and are overridden where there is a shorter way.

    The members without an underscore are the *interface* for the other packages. They check no
    input and round nothing, and each is computed only when it is asked for.
    """

    # Hooks

    def _find_curve(self) -> Curve:
        """Return the irreducible equation."""
        raise NoEquationError(
            f"{self!r} has no polynomial equation. Its density, support and transforms still "
            f"work, by numerical methods."
        )

    @property
    def _parts(self) -> Sequence["LawBase"]:
        """The laws whose equations `_find_curve` reads."""
        return ()

    def _equation_work(self) -> Work:
        """Return the size of `_find_curve`'s own step. The parts' equations are quick by now."""
        return Work()

    def _work_as_a_whole(self) -> Work:
        """Return a size that is known before any part is looked at, which spares many steps."""
        return product_work(self.product_form.count)

    def _numerical(self) -> Spectrum:
        """Return the engine to use when the equation is missing or large."""
        return self._curve_spectrum

    @cached_property
    def _closed_form(self) -> ClosedForm | None:
        """The transform by a formula in floats, for the solvers of which this law is a part."""
        return None

    def _find_atoms(self) -> dict[Expr, Expr]:
        """Return the atoms in any order. With symbols, a mass may be 0 for some of their values."""
        raise NotImplementedError

    def _independent_transform(self, point: acb) -> acb:
        """Return S above the axis without the equation, to tell its factors and sheets apart."""
        return self._numerical().precise_transform(point)

    def _parameter_condition(self) -> Boolean:
        """Return what the constructor asks of the symbols, beyond what laws in `arguments` do.

        The default builds the law for each set of values, which is slow on arrays.
        """
        symbols = tuple(sympy.ordered(self.free_symbols))
        return Sign(Call.of(_can_be_built, self, symbols, at=symbols), ">=")

    # Hooks that are also part of the interface

    def exact_moments(self, count: int) -> list[Expr]:
        """Return the moments of orders 1 to `count`, which is at least 1."""
        raise NotImplementedError

    def exact_free_cumulants(self, count: int) -> list[Expr]:
        """Return the free cumulants of orders 1 to `count`, which is at least 1."""
        return moments_to_cumulants(self.exact_moments(count), kind="free")

    def mass_at_zero(self) -> Expr:
        """Return the mass of the atom at 0, which ranks often give without the other atoms."""
        return self.exact_atoms.get(sympy.S.Zero, sympy.S.Zero)

    def ties(self) -> set[Expr]:
        """Return expressions at whose zeros atoms of the parts meet, so that the masses jump."""
        return {tie for part in self._parts if part.free_symbols for tie in part.ties()}

    def heavy_atoms(self, least: Expr) -> dict[Expr, Expr]:
        """Return the atoms, perhaps without those whose mass is below `least`."""
        return {p: mass for p, mass in self.exact_atoms.items() if sign(mass - least) != -1}

    def is_nonnegative(self) -> bool | None:
        """Tell whether the law lives on [0, ∞); None if that depends on a symbol."""
        if self.free_symbols:
            return None
        lowest = [*self.exact_atoms, *(s.left.point.value for s in self.spectrum.stretches()[:1])]
        return all(sign(point) != -1 and point != -sympy.oo for point in lowest)

    @cached_property
    def product_form(self) -> ProductForm:
        """The law as a free product; by default it is its own one factor."""
        return single_factor(self)

    # The interface: algebra, which also works with symbols

    @cached_property
    def curve(self) -> Curve:
        """The irreducible equation, however long it takes to find."""
        return self._find_curve()

    @cached_property
    def allowed_values(self) -> Boolean:
        """The condition on the symbols for this to be a law, or a limit of laws."""
        if not self.free_symbols:
            return sympy.true
        laws = (x.allowed_values for x in flattened(self.arguments) if isinstance(x, LawBase))
        return sympy.And(self._parameter_condition(), as_declared(self.free_symbols), *laws)

    @cached_property
    def stays_nonnegative(self) -> Boolean:
        """The condition on the symbols for the law to live on [0, ∞)."""
        if self.is_nonnegative():
            return sympy.true
        symbols = tuple(sympy.ordered(self.free_symbols))
        return Sign(Call.of(_is_nonnegative_at, self, symbols, at=symbols), ">=")

    @property
    def has_quick_curve(self) -> bool:
        """Whether there is an equation that is found in about a tenth of a second."""
        return self._slow_work is None

    @cached_property
    def _slow_work(self) -> Work | None:
        """The first step on the way to the equation that is not quick."""
        if not (work := self._work_as_a_whole()).is_quick:
            return work
        for part in self._parts:
            if part._slow_work is not None:
                return part._slow_work
        return None if (work := self._equation_work()).is_quick else work

    @cached_property
    def exact_atoms(self) -> dict[Expr, Expr]:
        """The masses by position, in order if the positions are numbers."""
        atoms = {position: mass for position, mass in self._find_atoms().items() if mass != 0}
        if all(position.is_number for position in atoms):
            return {position: atoms[position] for position in in_order(atoms)}
        return atoms

    def exact_support(self) -> list[tuple[Expr, Expr]]:
        """Return the maximal intervals of the continuous part, in order."""
        raise NotImplementedError

    def distances_between_atoms(self) -> set[Expr]:
        """Return those that depend on the symbols."""
        return {a - b for a in self.moving_atoms() for b in self.exact_atoms if a != b}

    def moving_atoms(self) -> set[Expr]:
        """Return the positions that depend on the symbols."""
        return {x for x in self.exact_atoms if x.free_symbols} if self.free_symbols else set()

    # The interface: numbers, for a law without symbols

    @cached_property
    def engine(self) -> Engine:
        """Where the numbers come from, by the rule in `engine.py`, and why."""
        if self._slow_work is not None:
            return engine_without_curve(self._slow_work)
        return engine_for_curve(self.curve)

    @cached_property
    def spectrum(self) -> Spectrum:
        """The transform, the stretches and the density, from that engine."""
        require_numeric(self.free_symbols, "Evaluating a law")
        return self._curve_spectrum if self.engine.follows_curve else self._numerical()

    @cached_property
    def potential_spectrum(self) -> Spectrum | None:
        """An engine that gives `log_potential` in one solve, even where a curve gives the rest."""
        spectrum = self.spectrum
        if self.engine.follows_curve:
            with suppress(AccuracyError, SizeLimitError, UnsupportedError):
                spectrum = self._numerical()
        return spectrum if spectrum.has_potential else None

    @cached_property
    def _curve_spectrum(self) -> CurveSpectrum:
        return CurveSpectrum(self.curve, self._independent_transform, lambda: self._closed_form)

    @cached_property
    def precise_spectrum(self) -> Spectrum:
        """The same for ``dps=``. It differs only where `spectrum` has floats alone."""
        return self.spectrum

    @cached_property
    def atom_arrays(self) -> tuple[FloatArray, FloatArray, float]:
        """The atoms' positions and masses, and the mass that they leave."""
        positions = [Point(position).floats[0] for position in self.exact_atoms]
        masses = [float(mass) for mass in self.exact_atoms.values()]
        continuous = float(1 - sum(self.exact_atoms.values())) if self.spectrum.stretches() else 0.0
        return np.array(positions), np.array(masses), continuous

    @cached_property
    def table(self) -> DensityTable:
        """The density, the distribution function and the quantiles in floats."""
        return DensityTable(self.spectrum, lambda: self.atom_arrays)

    @cached_property
    def floats(self) -> FloatEvaluator:
        """The density and the distribution function, which need not wait for the table."""
        return FloatEvaluator(self.spectrum, lambda: self.table, lambda: self.atom_arrays[0])

    def digits(self, dps: Any) -> Digits:
        """Return the same functions, and the transform, with this many correct digits."""
        count = as_digits(dps)
        self.require_digits(self.precise_spectrum)
        return Digits(self.precise_spectrum, self.table, lambda: self.exact_atoms, count)

    def require_digits(self, spectrum: Spectrum | None = None) -> None:
        """Refuse unless the engine that the caller uses, by default `spectrum`, has digits."""
        if self.rests_on_floats:
            raise UnsupportedError(
                f"More digits than a float's need a formula, but {self!r} has constants that are "
                f"known in floats alone. Leave out dps=, or pass a name or a SymPy expression in "
                f"place of a callable."
            )
        if not (spectrum or self.spectrum).has_digits:
            raise UnsupportedError(
                f"dps= needs all the parts of a law to any precision, but {self!r} rests on one "
                f"that it has in floats alone: a SciPy density, a function of a matrix or a "
                f"profile. Leave out dps=."
            )

    # For users too

    def subs(self, values: Mapping[Symbol, ExactLike] | Symbol, value: ExactLike = None) -> Self:
        """Put in values for some of the law's symbols.

        Parameters
        ----------
        values : dict, list of pairs, or symbol
            The symbols with their values, as for SymPy's ``subs``.
        value : number, optional
            The value, if `values` is one symbol.

        Returns
        -------
        Law
            The law at those values. Values for which there is none are refused.
        """
        substitution = as_substitution(values, self.free_symbols, value)
        return self._substitute(substitution) if substitution else self


def law_at(law: AnyLaw, values: Mapping[Symbol, Expr], *, closed: bool = False) -> AnyLaw | None:
    """Return the law at these values, if it is one. With `closed`, a positive symbol may be 0."""
    return cast("AnyLaw | None", _law_at(law, tuple(values.items()), closed))


@lru_cache(maxsize=64)
def _law_at(law: LawBase, pairs: tuple[tuple[Symbol, Expr], ...], closed: bool) -> LawBase | None:
    try:
        return law._substitute(dict(pairs)) if closed else law.subs(dict(pairs))
    except SizeLimitError:
        raise
    except InputError:
        return None


def _can_be_built(law: LawBase, symbols: tuple[Symbol, ...], *values: Expr) -> int:
    return -1 if law_at(law, dict(zip(symbols, values, strict=True)), closed=True) is None else 1


def _is_nonnegative_at(law: LawBase, symbols: tuple[Symbol, ...], *values: Expr) -> int:
    found = law_at(law, dict(zip(symbols, values, strict=True)), closed=True)
    return 1 if found is not None and found.is_nonnegative() else -1


LawBase._inner = {name for name in vars(LawBase) if name[0] != "_"} - {"subs"}
