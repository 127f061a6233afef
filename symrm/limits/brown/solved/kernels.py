"""The atoms beside given matrices and profiles: the eigenvalues that all models of a pencil share.

Let v list the rows of a model, and let m(v) be the multiplicity of such an eigenvalue. A direct sum
of two models is a special one, so m(u + v) ≤ m(u) + m(v), and in the limit m is convex. Write the
true shares as Σ tₖ·vₖ, with small whole vₖ and tₖ > 0. If m(Σ vₖ) = Σ m(vₖ), then m is linear
between the vₖ, and the atom is Σ tₖ·m(vₖ), however light it is.
"""

import math
from collections import Counter
from contextlib import suppress
from fractions import Fraction
from functools import cache
from itertools import combinations, pairwise

import numpy as np

from symrm.errors import AccuracyError, UnsupportedError
from symrm.limits.brown.solved.models import Models, as_share
from symrm.numerics.arrays import ComplexArray
from symrm.numerics.rounding import ROUNDING

_Corner = tuple[int, ...]

_SIDES = 12, 60  # rows of a first model; and of another, if an inverse does not exist in that
_MOST_ROWS = 1500  # of a pencil; a model may always have twice the rows of the given matrices
SAME = 1e-10  # relative; eigenvalues of two models that agree so far owe nothing to chance
# Rounding spreads a Jordan block of size k by its k-th root.
_SPREADS = SAME, 1e-7, 1e-5, 1e-3, 1e-2, 0.1
_UNEXPLAINED = 1e3  # a cluster so much wider than rounding moves it is no Jordan block
_ILL_CONDITIONED = 1e-5  # an eigenvalue that rounding moves so far may belong to a longer block

LONG_DIAGONAL = (
    "On rows that no noise reaches, the eigenvalues of this matrix follow a function or a long "
    "list along a diagonal. Give arrays of at most 300 values."
)
_IN_FLOATS = "Floats do not tell the atoms of this Brown measure"
_ADVICE = "Sample it with `eigenvalues`."
_WEAK_NOISE = f"{_IN_FLOATS} from eigenvalues that its noise hardly moves. {_ADVICE}"


def shared_masses(models: Models) -> dict[complex, Fraction]:
    """Return the atoms."""
    for side in _SIDES:
        with suppress(np.linalg.LinAlgError):
            return _masses(models, _first_corners(models, side))
    raise AccuracyError(f"{_IN_FLOATS}, since an inverse in it is nearly singular. {_ADVICE}")


def _first_corners(models: Models, side: int) -> dict[_Corner, Fraction]:
    """Return the tₖ of the vₖ. For a uniform θ, the mean of ⌊x + θ⌋ is x."""
    places = models.places

    def rounded(unit: Fraction) -> dict[_Corner, Fraction]:
        steps = sorted({Fraction(0), Fraction(1), *(-x * unit % 1 for x in places)})
        return {
            tuple(math.floor(x * unit + low) for x in places): (high - low) / unit
            for low, high in pairwise(steps)
        }

    whole = Fraction(
        math.lcm(*(x.denominator for x in places)), math.gcd(*(x.numerator for x in places))
    )
    least = Fraction(math.ceil(side / places[-1])) if models.arrays else side / places[-1]
    corners = rounded(least)
    return corners if whole > least * len(corners) else rounded(whole * math.ceil(least / whole))


def _masses(models: Models, corners: dict[_Corner, Fraction]) -> dict[complex, Fraction]:
    """Where m bends between two corners, their sum replaces one, as in Euclid's algorithm."""
    places, rng, points = models.places, np.random.default_rng(0), list[complex]()
    most = max(_MOST_ROWS / max(models.pencil.size, 2), 2 * max(corner[-1] for corner in corners))

    @cache
    def counts(*terms: _Corner, amplified: bool = False) -> Counter[complex]:
        rows = dict(zip(places, _sum(*terms), strict=True))
        if rows[places[-1]] > most:
            raise AccuracyError(f"{_IN_FLOATS}, which would take too large a model. {_ADVICE}")
        first, second = (models.draw(rows, rng, amplified=amplified) for _ in range(2))
        return shared_eigenvalues(first, second, [] if amplified else points)

    def is_linear(*terms: _Corner) -> bool:
        return counts(*terms) == sum(map(counts, terms), Counter())

    # A cell of one row makes matrices commute, so the sum is taken twice.
    while (seen := sum(map(counts, corners), Counter())) and not is_linear(*corners, *corners):
        if counts(*corners, *corners).keys() - seen.keys():
            raise UnsupportedError(LONG_DIAGONAL)
        if pair := next((x for x in combinations(corners, 2) if not is_linear(*x)), None):
            light, heavy = sorted(pair, key=corners.__getitem__)
            corners[_sum(*pair)] = share = corners.pop(light)
            corners[heavy] -= share
            corners = {x: t for x, t in corners.items() if t}
        else:
            corners = {_sum(x, x): t / 2 for x, t in corners.items()}
    # Noise that is lost in rounding feigns atoms, which go when it is amplified.
    if seen and sum(counts(x, amplified=True).total() for x in corners) < seen.total():
        raise AccuracyError(_WEAK_NOISE)
    total = sum(map(as_share, models.pencil.sizes[: models.pencil.outputs]))
    return {z: sum(t * counts(x)[z] for x, t in corners.items()) / Fraction(total) for z in seen}


def _sum(*corners: _Corner) -> _Corner:
    return tuple(map(sum, zip(*corners, strict=True)))


def _diagonal_blocks(matrix: ComplexArray) -> list[ComplexArray]:
    """Return those of a block triangular form. Rounding would spread its Jordan blocks."""
    from scipy.sparse.csgraph import connected_components

    count, labels = connected_components(matrix != 0, connection="strong")
    return [matrix[np.ix_(labels == k, labels == k)] for k in range(count)]


def _eigenvalues(matrix: ComplexArray) -> ComplexArray:
    blocks = _diagonal_blocks(matrix)
    return np.concatenate([np.zeros(0, complex), *map(np.linalg.eigvals, blocks)])


def shared_eigenvalues(
    first: ComplexArray, second: ComplexArray, points: list[complex]
) -> Counter[complex]:
    """Count those of two matrices, and add new ones to the known `points`.

    Rounding spreads a multiple eigenvalue z, but the polynomial of the cluster stays near (x − z)ᵏ.
    """
    from scipy.linalg import matrix_balance

    size, found = len(first), Counter[complex]()
    # Entries that balancing takes away, however large, move no eigenvalue.
    norms = [np.linalg.norm(matrix_balance(x)[0]) for x in _diagonal_blocks(first)]
    scale = float(np.linalg.norm(norms) / max(size, 1) ** 0.5) or 1.0
    # A few roundings more show which digits are sure.
    jitter = 1 + 4 * ROUNDING * np.exp(1j * np.arange(size**2) ** 2.0).reshape(size, size)
    own, other, again = (_eigenvalues(x) / scale for x in (first, second * jitter, first * jitter))
    doubts = np.abs(own[:, None] - again).min(axis=1, initial=1)
    for spread in _SPREADS:
        labels, shared = np.split(_clusters(np.append(own, other), spread), [len(own)]), []
        for k in np.intersect1d(labels[0], labels[1]):
            mine, theirs = own[labels[0] == k], other[labels[1] == k]
            errors = np.concatenate([np.poly(x - mine.mean())[1:] for x in (mine, theirs)])
            if len(mine) != len(theirs) or np.abs(errors).max() > SAME * len(mine):
                continue
            radius = np.abs(np.append(mine, theirs) - mine.mean()).max()
            if radius > SAME + _UNEXPLAINED * doubts[labels[0] == k].max():
                raise AccuracyError(_WEAK_NOISE)
            found[_among(points, mine.mean(), scale)] += len(mine)
            shared.append(k)
        keeps = [~np.isin(x, shared) for x in labels]
        own, doubts, other = own[keeps[0]], doubts[keeps[0]], other[keeps[1]]
    if (doubts > _ILL_CONDITIONED).any():
        raise AccuracyError(f"{_IN_FLOATS}, whose matrices are too far from normal. {_ADVICE}")
    return found


def _clusters(z: ComplexArray, spread: float) -> np.ndarray:
    from scipy.sparse.csgraph import connected_components

    return np.asarray(connected_components(np.abs(z[:, None] - z) < spread, directed=False)[1])


def _among(points: list[complex], z: complex, scale: float) -> complex:
    """Return the known point that is z·scale but for rounding, after adding it if there is none."""
    if known := [x for x in points if abs(x / scale - z) < 10 * SAME]:
        return known[0]
    points.append(scale * complex(*(x * (abs(x) > SAME / 100) for x in (z.real, z.imag))))
    return points[-1]
