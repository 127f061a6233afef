"""The exact moments of a polynomial, from the series of its pencil."""

from itertools import islice
from math import prod

import numpy as np
from sympy import Expr

from symrm.combinatorics.cumulants import SYMBOLIC_ORDER
from symrm.exact.numbers import from_fmpq
from symrm.exact.residues import Modular, primes, rational_reconstruction
from symrm.exact.size_limits import Limit
from symrm.limits.pencil import Pencil
from symrm.limits.series import DysonSeries, ExactArithmetic
from symrm.progress import progress

WORK = Limit("moment_work", 3_000, "number of exact moments times the size of the pencil")


def exact_moments(pencil: Pencil, count: int) -> list[Expr]:
    """Return the moments of orders 1 to `count`."""
    WORK.require(count * pencil.size)
    series = DysonSeries(pencil, count)
    is_rational = all(value.is_Rational for value in series.scalars)
    if is_rational and count * pencil.size**2 > 1_000:
        WORK.require(count * series.cost)
        return _from_residues(series, count)
    if not is_rational:
        SYMBOLIC_ORDER.require(count)
        WORK.require(count * pencil.size * max(1, pencil.size / 8) ** 3)
    ring = ExactArithmetic(series.scalars)
    moments = islice(series.moments(ring), 1, count + 1)
    return [ring.lower(moment) for moment in progress(moments, "Moments", count)]


def _from_residues(series: DysonSeries, count: int) -> list[Expr]:
    """Add primes until each moment is a fraction that leaves 64 bits of the modulus unused."""
    stream = primes()
    moduli: list[int] = []
    residues: list[list[int]] = []
    while True:
        ring = Modular(list(islice(stream, max(8, count // 4, len(moduli) // 2))))
        moments = progress(islice(series.moments(ring), 1, count + 1), "Moments", count)
        residues += np.array(list(moments), int).T[~ring.failed].tolist()
        moduli += np.array(ring.moduli)[~ring.failed].tolist()
        modulus = prod(moduli)
        units = [modulus // p * pow(modulus // p, -1, p) for p in moduli]
        found = []
        for order in reversed(range(count)):
            total = sum(unit * own[order] for unit, own in zip(units, residues, strict=True))
            if modulus < 2**128 or (moment := rational_reconstruction(total, modulus, 64)) is None:
                break
            found.append(from_fmpq(moment))
        else:
            return found[::-1]
