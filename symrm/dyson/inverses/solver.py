"""Guesses for the self-energies of one inverse, and their refinement to a stable solution."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

from flint import acb, acb_mat, arb

from symrm.dyson.inverses.equation import CoreEquation, Energies
from symrm.dyson.linear_algebra import identity, solved
from symrm.exact.state import current_bits
from symrm.numerics.newton.refinement import find_zero

# Far from a solution Newton's method only halves the error, so patience grows with the data's bits.
_PATIENCE, _BITS_PER_SETBACK = 5, 8
_SOME_DIGITS = 2**-20  # a relative residual below which an entry is more than rounding
_SWEEPS = 3, 16, 64  # of the plain iteration, after which Newton's method is tried
#: So many of those trials cost less than a solution in floats.
CHEAP_TRIALS = 2
_BEYOND_FLOATS = 128  # bits of data, as on the way to a limit, where no other guess is near
_UNREMARKABLE = 0.4271  # in units of a law's scale; no ordinary pencil is singular at this start
_CLOSE_IN_LOGARITHMS = 1e-3  # such a step leaves σ where plain steps converge
_LEAST_REACH = 1e-2  # a trust region that has shrunk to this is going round in circles


def stable_solution(
    equation: CoreEquation, starts: Iterable[Energies], bits: int, length: int
) -> Energies | None:
    """Return the stable σ, if Newton's method finds it; `length` is that of the data, in bits."""
    for start in starts:
        with suppress(ZeroDivisionError):
            sigma = _refined(equation, start, bits + length, length)
            if sigma is not None and equation.is_stable(sigma) and equation.is_regular(sigma):
                return sigma
    return None


def error_bound(values: Mapping[Any, acb], bits: int) -> arb:
    """Return the error that a solution to so many bits may have in each entry."""
    return max([arb(1), *(abs(x).mid() for x in values.values())]) * arb(2) ** -bits


def without_rounding(sigma: Energies, bits: int) -> Energies:
    """Drop what is left of the entries that vanish by symmetry; their logarithms mean nothing."""
    least = arb(2) ** -bits
    return {place: x for place, x in sigma.items() if abs(x).mid() > least}


def _refined(equation: CoreEquation, sigma: Energies, bits: int, length: int) -> Energies | None:
    """Solve for the entries that are not 0, and again if that makes others differ from 0."""
    image, patience = equation.image(sigma), _PATIENCE + length // _BITS_PER_SETBACK
    while places := list(sigma | image):
        # Large entries get units of their own, so that the small ones keep their digits too.
        least = error_bound(sigma, length).max(arb(1))
        units = {place: abs(sigma.get(place, acb(0))).max(least).mid() for place in places}
        start = [(sigma.get(place, acb(0)) / unit).mid() for place, unit in units.items()]
        residual, jacobian = (partial(f, equation, units) for f in (_residual, _jacobian))
        zero = find_zero(residual, start, bits, floor=1, jacobian=jacobian, patience=patience)
        if zero is None:
            return None
        sigma = _in_units(units, zero)
        image, noise = equation.image(sigma), error_bound(sigma, bits)
        if all(place in sigma or abs(x) < noise for place, x in image.items()):
            break
    sigma = {place: x for place, x in sigma.items() if not x.is_zero()}
    return sigma if _is_fixed(equation, sigma, image, bits) else None


def _in_units(units: Mapping[Any, arb], u: list[acb]) -> Energies:
    return {place: (x * unit).mid() for (place, unit), x in zip(units.items(), u, strict=True)}


def _residual(equation: CoreEquation, units: Mapping[Any, arb], u: list[acb]) -> list[acb]:
    """Return σ - Φ(σ) on some places; both it and the argument are in their units."""
    image = equation.image(sigma := _in_units(units, u))
    return [(sigma[place] - image.get(place, 0)) / unit for place, unit in units.items()]


def _jacobian(equation: CoreEquation, units: Mapping[Any, arb], u: list[acb]) -> list[list[acb]]:
    return _scaled_stability(equation, _in_units(units, u), units, units).mid().tolist()


def _scaled_stability(
    equation: CoreEquation, sigma: Energies, rows: Mapping[Any, Any], cols: Mapping[Any, Any]
) -> acb_mat:
    """Return 1 - ∂Φ/∂σ on some places, with Φ in the units `rows` and σ in the units `cols`."""
    slopes, scales = equation.derivative(sigma, list(rows)), [cols[place] for place in rows]
    lines = zip(slopes, rows.values(), strict=True)
    slopes = [[x * y / unit for x, y in zip(line, scales, strict=True)] for line, unit in lines]
    return identity(len(rows)) - acb_mat(slopes)


def _is_fixed(equation: CoreEquation, sigma: Energies, image: Energies, bits: int) -> bool:
    """Tell whether σ solves its equation, and does so without the entries that have no digits.

    Short steps do not show that. Where an inverse is unbounded, one entry runs off to infinity and
    another, on which it depends, to 0: far below any error bound that the large one allows.
    """
    sure = {p: x for p, x in sigma.items() if abs(x - image.get(p, 0)) < abs(x) * _SOME_DIGITS}
    image = image if len(sure) == len(sigma) else equation.image(sure)
    slack = error_bound(sure, bits // 2)
    return all(abs(sure.get(p, 0) - image.get(p, 0)) < slack for p in sure | image)


def guesses(equation: CoreEquation, near: Energies | None, length: int) -> Iterator[Energies]:
    """Yield a solution close by, and then what the iteration σ ← Φ(σ) gives, ever longer."""
    if near is not None:
        if length > _BEYOND_FLOATS:  # a plain Newton step would only double a large entry
            yield _rescaled(equation, near, length)
        yield near
    means: Energies = {}
    generic: Energies = {}
    for own, paired, self_energy, _ in equation.ports:
        if isinstance(self_energy, acb) or (part := self_energy.part) is None:
            # Numbers with no relation among them.
            generic |= {(i, j): acb(1 + i + j * j).log() + 0.3 for i, j in product(own, paired)}
        else:
            means |= {(i, i): acb(part.centre) for i in own}
            generic |= {(i, i): acb(part.centre + _UNREMARKABLE * part.scale) for i in own}
    ports = sorted(enumerate(equation.ports), key=lambda item: not item[1].is_linear)
    # The first start keeps the zeros that symmetry gives, but a pencil may be singular there.
    for sigma in means, generic:
        with suppress(ZeroDivisionError):
            for sweep in range(1, _SWEEPS[-1] + 1):
                for index, port in ports:
                    kept = {place: x for place, x in sigma.items() if place[0] not in port.own}
                    sigma = kept | equation.image(sigma, index)
                if sweep in _SWEEPS:
                    yield sigma
                if sweep == _SWEEPS[1]:
                    yield _rescaled(equation, sigma, length)
            return


def _rescaled(equation: CoreEquation, sigma: Energies, length: int) -> Energies:
    """Solve log σ = log Φ(σ) roughly: beside a tiny ridge, σ goes like powers of it.

    The steps are Newton's, within a trust region. Entries that change sign take their new values.
    One that outgrows the working precision has run off, and would make every later step slow.
    """
    reach, last = arb(1), Energies()
    with suppress(ZeroDivisionError):
        for _ in range(2 * (_PATIENCE + length)):
            image = equation.image(sigma)
            sized = without_rounding(image, current_bits() // 2)  # a derivative has half the bits
            places = [p for p, x in sized.items() if p in sigma and (x / sigma[p]).real > 0]
            if not places or error_bound(sigma | image, current_bits()) > 1:
                break
            steps = _logarithmic_step(equation, sigma, image, places)
            size = max(abs(x).mid() for x in steps.values())
            # The region grows while steps agree, and shrinks when one undoes the last.
            agreement = sum((x * last.get(p, 0).conjugate() for p, x in steps.items()), acb(0))
            reach, last = reach / 3 if agreement.real < 0 else reach * 2, steps
            reach = reach.min(arb(current_bits()))
            if not size > _CLOSE_IN_LOGARITHMS or reach < _LEAST_REACH:
                break
            share, reach = (reach / size).min(arb(1)), reach.min(size).mid()
            sigma = image | {p: (sigma[p] * (x * share).exp()).mid() for p, x in steps.items()}
    return sigma


def _logarithmic_step(
    equation: CoreEquation, sigma: Energies, image: Energies, places: list[tuple[int, int]]
) -> Energies:
    """Return (1 - J)⁻¹ log(Φ/σ), where J is the Jacobian of log Φ by log σ."""
    jacobian = _scaled_stability(equation, sigma, {p: image[p] for p in places}, sigma)
    errors = acb_mat([[(image[p] / sigma[p]).log()] for p in places])
    steps = solved(jacobian, errors).entries()
    return dict(zip(places, steps, strict=True))
