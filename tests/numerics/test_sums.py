"""Sums over many points, in balls."""

from flint import acb, arb

from symrm.exact.state import working_bits
from symrm.numerics.sums import BallSums


def test_sums_beside_a_recent_point_keep_all_their_digits():
    def terms():
        return [(1 / arb(k), arb(k) / 100) for k in range(200, 0, -1)]

    sums = BallSums(terms)
    for centre in acb(0.4), acb(-3), acb(0.02, 0.001):
        for step in 0, acb(2.0**-150), acb(0, 2.0**-150), acb(2.0**-90), acb(0, 2.0**-60):
            with working_bits(800):
                w = (centre + step).mid()
                expected = sum(weight / (t - w) for t, weight in terms())
            with working_bits(200):
                found = sums(w)
            assert found.overlaps(expected) and found.rel_accuracy_bits() >= 200
            assert found.imag.is_zero() == w.imag.is_zero()
