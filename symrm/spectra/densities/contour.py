"""The transform of an analytic density to any precision, along a path below the real axis."""

import math
from collections.abc import Callable, Iterator
from itertools import count

from flint import acb, arb

from symrm.errors import AccuracyError
from symrm.exact.state import current_bits, working_bits
from symrm.spectra.spectrum import Point

Node = tuple[acb, acb]  # a point of the path, and the mass that it stands for

_DIP = 0.3  # in widths of the law: a normal density grows by only a few per cent that far down


class Contour:
    """The support is mapped to the whole line, which is then moved down a little.

    So the path keeps away from z in that variable, even where z is beside an end, and the
    trapezoid rule converges exponentially. `quartiles` are three floats.
    """

    def __init__(
        self,
        density: Callable[[], Callable[[acb, acb, acb], acb]],
        ends: tuple[Point, Point],
        quartiles: list[float],
    ) -> None:
        self._density, self._ends = density, ends
        left, right = (end.floats[0] for end in ends)
        self._middle, self._spread = quartiles[1], quartiles[2] - quartiles[0]
        if math.isinf(left):
            low, self._centre, high = -0.5, 0.0, 0.5
        else:
            low, self._centre, high = (
                math.log((x - left) / (right - x if math.isfinite(right) else 1)) for x in quartiles
            )
        self._width = min(high - low, 1.0)
        self._levels: dict[tuple[int, int], list[Node]] = {}

    def __getstate__(self) -> dict:
        return {**vars(self), "_levels": {}}

    def _nodes(self, start: float, stride: float, bits: int) -> Iterator[Node]:
        density, (left, right) = self._density(), self._ends
        low, high = (end.ball() if end.is_finite else None for end in (left, right))
        for index in count():
            s = arb(start + index * stride)
            v = acb(self._centre + self._width * 4 * (s / 4).sinh(), -_DIP * self._width)
            speed, power = self._width * (s / 4).cosh(), v.exp()
            if low is None:
                t, after, before = self._middle + self._spread * v.sinh(), acb(0), acb(0)
                speed *= self._spread * v.cosh()
            elif high is None:
                t, after, before = low + power, power, acb(0)
                speed *= power
            else:
                after, before = (high - low) / (1 + 1 / power), (high - low) / (1 + power)
                t = low + after if v.real < 0 else high - before
                speed *= after / (1 + power)
            mass = density(t, after, before) * speed
            # Twice the digits are kept, since z may be as near an end as the last nodes are.
            if abs(s) > 3 and mass.abs_upper() < arb((1, -2 * bits)):
                return
            if abs(s) > 80:
                raise AccuracyError("The density's tails are too heavy for the digits asked for.")
            yield t, mass

    def _level(self, level: int, bits: int) -> list[Node]:
        """Return the nodes that are new at the step 2**-level."""
        if (level, bits) not in self._levels:
            step = 2.0**-level
            starts, stride = ((step, -step), 2 * step) if level else ((0, -step), step)
            with working_bits(2 * bits + 32):
                nodes = [
                    *self._nodes(starts[0], stride, bits),
                    *self._nodes(starts[1], -stride, bits),
                ]
            self._levels[level, bits] = nodes
        return self._levels[level, bits]

    def __call__(self, z: acb) -> acb:
        """Return S, with the change at the last halving of the step as its radius."""
        bits = 32 * math.ceil(current_bits() / 32)
        total = previous = acb(0)
        for level in range(16):
            nodes = self._level(level, bits)
            total += sum(weight / (t - z) for t, weight in nodes)
            value = total / 2**level
            change = abs(value - previous).upper()
            if (
                level > 3
                and change < abs(value) * arb((1, -current_bits() * 3 // 4)) + 4 * value.rad()
            ):
                # The error falls by much more than this at each halving: it is nearly squared.
                radius = arb(0, (change * arb((1, -current_bits() // 4))).upper())
                return value + acb(radius, radius)
            previous = value
        raise AccuracyError(f"The transform at {complex(z)} did not reach the digits asked for.")
