"""Which solutions of an equation are the transforms of probability laws."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import sympy
from flint import acb, acb_poly, arb

from symrm.errors import AccuracyError, NotALawError
from symrm.exact.state import current_bits, working_bits
from symrm.spectra.curves.curve import Curve
from symrm.spectra.curves.engine import CurveSpectrum, WrongSheetError
from symrm.spectra.quadrature import integral
from symrm.spectra.spectrum import Point
from symrm.spectra.table import DensityTable, WrongMassError

_NO_MASS = 1e-55  # what is left of 1 − Σ masses = 0 at 60 digits
_UNIT_MASS = 1.001  # y·|S(x + iy)| ≤ 1 for any law; the rest is room for rounding
_QUADRATURE_ERROR, _POINT_ROUNDING = 1e-10, 1e-14

# Tells whether a solution, given by its engine, is the one that was meant.
Test = Callable[[CurveSpectrum], bool]


def _solutions(curve: Curve, point: acb) -> list[acb]:
    bits = current_bits()
    for extra in (64, 512, 4096):
        with working_bits(bits + 2 * extra):
            polynomial = acb_poly([row(point) for row in curve.rows(current_bits())])
            try:
                tolerance = (arb(2) ** (-bits - extra) / abs(point)).mid()
                return polynomial.roots(tol=tolerance, maxprec=4 * current_bits())
            except ValueError:
                continue
    raise AccuracyError("The solutions of the equation could not be told apart.")


def _nearest(curve: Curve, near: acb, point: acb) -> acb:
    return min(_solutions(curve, point), key=lambda root: abs(root - near).mid())


def _sheets(curve: Curve) -> Iterator[CurveSpectrum]:
    spectrum = CurveSpectrum(curve, lambda point: -1 / point)
    if curve.sheets_of_mass_one == 1:
        yield spectrum
        return
    with working_bits(256):
        point = spectrum.far_point
        values = [
            v for v in _solutions(curve, point) if v.imag > 0 and abs(v) * point.imag < _UNIT_MASS
        ]
    for value in values:
        yield CurveSpectrum(curve, partial(_nearest, curve, value))


def _require_law(spectrum: CurveSpectrum) -> None:
    spectrum.require_analytic()
    atoms = spectrum.atoms()
    positions = np.array([Point(position).floats[0] for position in atoms])
    masses = np.array([float(mass) for mass in atoms.values()])
    rest = 1 - sympy.Add(*atoms.values()).evalf(60)
    rest = float(rest) if abs(rest) > _NO_MASS else 0.0
    if rest < 0 or (rest > 0) != bool(spectrum.stretches()):
        raise WrongSheetError(f"The atoms have mass {1 - rest}.")
    table = DensityTable(spectrum, lambda: (positions, masses, rest))
    # The measure that the axis shows must give back the function.
    point = complex(spectrum.far_point)
    found = integral(table, lambda t: 1 / (t - point), spectrum.accuracy).value
    found += (masses / (positions - point)).sum()
    tolerance = _QUADRATURE_ERROR + _POINT_ROUNDING * abs(point.real) / point.imag
    if abs(found / spectrum.transform(np.array([point]))[0][0] - 1) > tolerance:
        raise WrongSheetError("The function is not the transform of its own boundary values.")


def law_sheet(curves: Iterable[Curve], subject: str, is_meant: Test | None = None) -> CurveSpectrum:
    """Return the one solution that is a law; `subject` names the equation in messages."""
    laws, reasons = [], []
    for spectrum in (s for curve in curves if curve.sheets_of_mass_one for s in _sheets(curve)):
        try:
            if is_meant is None or is_meant(spectrum):
                _require_law(spectrum)
                laws.append(spectrum)
        except (WrongSheetError, WrongMassError) as error:
            reasons.append(str(error))
    if len(laws) > 1:
        raise NotALawError(
            f"{subject} describes {len(laws)} different probability laws, with the equations "
            f"{'; '.join(str(law.curve.expr) for law in laws)}. Pass the factor that you mean."
        )
    if not laws:
        reason = (
            reasons[0]
            if reasons
            else "No solution behaves as −1/z at infinity; symrm's S(z) is ∫ dμ(t)/(t − z)."
        )
        raise NotALawError(f"{subject} is no probability law. {reason}")
    return laws[0]
