"""The Tracy–Widom laws to any precision, from Fredholm determinants in ball arithmetic.

Let K be the operator with kernel Ai(s + x + y) on L²(0, ∞), and D± = det(1 ± K). Then
F₁(s) = D₋, F₂(s) = D₋·D₊ and F₄(s/√2) = (D₋ + D₊)/2. The determinants are taken at whole s.
In between they follow from their Taylor series, since q = (log D₋/D₊)' solves Painlevé II.
For many digits that equation also leads from one whole s to the next.

The balls serve as floating-point numbers: their radii leave out the error of discretisation.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from flint import arb, arb_mat, arb_poly

from symrm.exact.state import working_bits

_DETERMINANT_BITS = 128  # past this, following Painlevé II from the right is quicker
_BLOCK = 12
_GUARD = 40


class _State(NamedTuple):
    """u = −log(D₋·D₊) and m = log(D₊/D₋), so that m' = −q and u'' = q²."""

    u: arb
    u_slope: arb
    m: arb
    q: arb


class Values(NamedTuple):
    cdf: arb
    sf: arb
    pdf: arb


def _decay(s: float) -> float:
    """Return −log Ai(s), roughly, or 0 on the left."""
    return 2 / 3 * max(s, 0) ** 1.5


def _quadrature(s: float, nats: float) -> tuple[int, float]:
    """Return a number of nodes and a cut-off for x that give an error of exp(−nats)."""

    def distance(fall: float) -> float:
        return 1.5 * fall / s**0.5 if s > 1e4 else (1.5 * (_decay(s) + fall)) ** (2 / 3) - s

    length = max(distance(nats / 2 + 6), distance(nats + 6) / 2)
    return math.ceil(0.66 * nats + 0.45 * max(-s, 0) ** 1.5 + 5), length


def _legendre(count: int, length: float) -> list[tuple[arb, arb]]:
    rule = (arb.legendre_p_root(count, k, weight=True) for k in range(count))
    return [(((x + 1) * length / 2).mid(), weight * length / 2) for x, weight in rule]


def _by_determinants(s: arb, bits: int) -> _State:
    """Nyström's method with Gauss–Legendre nodes (Bornemann, Math. Comp. 79, 2010)."""
    near = float(s)
    # On the left an eigenvalue of K is within exp(−lost) of 1; on the right u is of order K².
    lost = math.sqrt(2) * _decay(-near)
    count, length = _quadrature(near, bits * math.log(2) + lost)
    with working_bits(bits + _GUARD + math.ceil((lost + 2 * _decay(near)) / math.log(2))):
        rule = [(x, weight.sqrt()) for x, weight in _legendre(count, length)]
        kernel, identity = arb_mat(count, count), arb_mat(count, count)
        for i, (x, root) in enumerate(rule):
            identity[i, i], shifted = 1, s + x
            for j, (y, other) in enumerate(rule[: i + 1]):
                kernel[i, j] = kernel[j, i] = (shifted + y).mid().airy_ai() * root * other
        edge = arb_mat([[(s + x).airy_ai() * root] for x, root in rule])
        logs, slopes = [], []
        for sign in (-1, 1):
            matrix = (identity + kernel * sign).mid()
            form = (edge.transpose() * matrix.solve(edge, algorithm="approx"))[0, 0]
            logs.append(matrix.det().mid().log())
            slopes.append((form - sign * s.airy_ai()) / 2)
        return _State(-sum(logs), -sum(slopes), logs[1] - logs[0], slopes[0] - slopes[1])


def _by_traces(s: arb, bits: int) -> _State:
    """Far to the right K² is negligible beside 1, so m = 2 Tr K and u = Tr K²."""
    q, slope = s.airy_ai(), s.airy_ai(derivative=1)
    rule = _legendre(*_quadrature(float(s), (bits + 3 * math.log2(float(s))) * math.log(2)))
    m = 2 * sum(weight * (s + 2 * x).airy_ai() for x, weight in rule)
    u_slope = s * q * q - slope * slope
    return _State((2 * s * u_slope - q * slope) / 3, u_slope, m, q)


def _by_left_series(s: arb, bits: int) -> _State | None:
    """Sum the divergent series q = √(x/2)·Σ a_k x^(−3k) in x = −s, if its terms get small enough.

    The two constants of integration are those of Baik, Buckingham and DiFranco (CMP 280, 2008).
    """
    x = -s
    if math.sqrt(2) * _decay(float(x)) < bits * math.log(2):
        return None
    zeta_slope = arb(1) / 12 - arb.const_glaisher().log()  # ζ'(−1)
    u = x**3 / 12 + x.log() / 8 - arb(2).log() / 24 - zeta_slope
    u_slope, m_sum, q_sum = -x * x / 4 - 1 / (8 * x), arb(2) / 3, arb(1)
    terms, squares = [arb(1)], [arb(1)]
    for k in range(1, bits):
        cross = sum(terms[j] * terms[k - j] for j in range(1, k))
        cubic = cross + sum(squares[j] * terms[k - j] for j in range(1, k))
        term = ((terms[-1] * (9 * (k - 1) ** 2 - 0.25) / x**3 - cubic) / 2).mid()
        terms.append(term)
        squares.append(2 * term + cross)
        q_sum, m_sum = q_sum + term, m_sum + term / (1.5 - 3 * k)
        if k > 1:
            u += squares[k] * x**3 / (2 * (3 - 3 * k) * (2 - 3 * k))
            u_slope -= squares[k] * x**2 / (2 * (2 - 3 * k))
        if abs(term) * x**3 < arb(2) ** -bits:
            root = (x / 2).sqrt()
            return _State(u, u_slope, x * root * m_sum + arb(2).log() / 2, root * q_sum)
    return None


def _traces_suffice(s: float, bits: int) -> bool:
    return 2 * _decay(s) > bits * math.log(2)


def _state(s: arb, bits: int) -> _State:
    """Return the state at a whole s, or at any that is far out."""
    if _traces_suffice(near := float(s), bits):
        return _by_traces(s, bits)
    if found := _by_left_series(s, bits):
        return found
    if bits <= _DETERMINANT_BITS:
        return _by_determinants(s, bits)
    # Errors grow on the way to the left; precisions are rounded up so that points share the way,
    # but by less than callers raise them to confirm a value.
    needed = bits + 16 + math.sqrt(2) * _decay(-near) / math.log(2)
    return _continued(round(near), 16 * math.ceil(needed / 16))


def _painleve_series(s: int, state: _State, bits: int, halvings: int) -> tuple[arb_poly, ...]:
    """Return the series at s of the state's four parts, good within 2^(−halvings) of s."""
    q = state.q
    # −u' = q'² − s·q² − q⁴ is the Hamiltonian of q'' = s·q + 2q³, and q decreases.
    terms = [q, -(s * q**2 + q**4 - state.u_slope).sqrt().mid()]
    squares: list[arb] = []
    while max(abs(terms[-1]), abs(terms[-2])) > q * arb(2) ** (halvings * len(terms) - bits - 16):
        k = len(squares)
        if k % _BLOCK == 0:  # FLINT multiplies the terms so far, and the sums add the new ones
            old, known = k, arb_poly(terms[:k])
            old_squares, old_cubes = known * known, known * arb_poly(squares)
        new = [*range(old, k + 1), *range(min(old, k + 1 - old))]
        squares.append((old_squares[k] + sum(terms[j] * terms[k - j] for j in new)).mid())
        cube = old_cubes[k] + sum(squares[j] * terms[k - j] for j in new)
        right = s * terms[k] + (terms[k - 1] if k else 0) + 2 * cube
        terms.append((right / ((k + 1) * (k + 2))).mid())
    series = arb_poly(terms)
    u_slope = (series * series).integral() + state.u_slope
    return u_slope.integral() + state.u, u_slope, state.m - series.integral(), series


@lru_cache(maxsize=2048)
def _continued(s: int, bits: int) -> _State:
    """Return the state by unit steps from the right, where the traces give it."""
    with working_bits(bits + 2 * _GUARD):
        if _traces_suffice(s, bits):
            return _by_traces(arb(s), bits)
        series = _painleve_series(s + 1, _continued(s + 1, bits), bits, 0)
        return _State(*(part(-1).mid() for part in series))


@lru_cache(maxsize=1024)
def _taylor_series(s: int, bits: int) -> tuple[arb_poly, ...]:
    with working_bits(bits + 2 * _GUARD):
        return _painleve_series(s, _state(arb(s), bits), bits, 1)


def tracy_widom_values(beta: int, x: arb, bits: int) -> Values:
    """Return the three functions at the midpoint of x, each to about `bits` bits."""
    with working_bits(bits + 2 * _GUARD + 4 * max(math.frexp(float(x))[1], 0)):
        stretch = arb(2).sqrt() if beta == 4 else arb(1)
        s = (x.mid() * stretch).mid()
        if abs(s) < max(128, bits):
            whole = round(float(s))
            u, u_slope, m, q = (series(s - whole) for series in _taylor_series(whole, bits))
        else:
            u, u_slope, m, q = _state(s, bits)
        if beta == 1:
            log_cdf, slope = -(u + m) / 2, (q - u_slope) / 2
        elif beta == 2:
            log_cdf, slope = -u, -u_slope
        else:
            log_cosh = (2 * (m / 4).sinh() ** 2).log1p() if m < 2**20 else m / 2 - arb(2).log()
            log_cdf, slope = log_cosh - u / 2, -(u_slope + q * (m / 2).tanh()) / 2
        cdf = log_cdf.exp()
        return Values(cdf.mid(), -log_cdf.expm1().mid(), (cdf * slope * stretch).mid())
