"""Trust in a run of points on the strength of its two ends, for checks that are costly."""

from collections.abc import Callable
from functools import cache

import numpy as np

from symrm.laws.numerical.system import BoolArray

_LONGEST = 60


def doubtful_points(count: int, passes: Callable[[int], bool]) -> BoolArray:
    """Tell which of a row of points may fail a check whose outcome varies slowly along it."""
    passes = cache(passes)
    doubtful, runs = np.zeros(count, bool), [(0, count - 1)] if count else []
    while runs:
        first, last = runs.pop()
        ends, length = passes(first) + passes(last), last - first
        if length > _LONGEST or (ends < 2 and length > 1 + 4 * (ends == 0)):
            runs += (first, first + length // 2), (first + length // 2, last)
        elif ends < 2:
            doubtful[first + passes(first) : last + 1 - passes(last)] = True
    return doubtful
