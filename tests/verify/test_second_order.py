"""Checks of a claimed shift and variance, and of a limit with the help of the shift."""

import re

import pytest

import symrm as rm

X, W = rm.Wigner("X"), rm.Wishart("W", 0.5)


def test_a_central_limit_theorem_is_checked_for_its_own_entries():
    matrix, options = (X + W) ** 2, {"entries": "signs", "rng": 0, "trials": 600}
    assert rm.check(matrix, rm.fluctuations(matrix, kurtosis=-2), **options).passed
    assert not rm.check(matrix, rm.fluctuations(matrix), **options).passed


def test_the_values_of_complex_matrices_fail_for_real_ones():
    assert rm.check(X**2, shift=1, variance=4, rng=0, trials=600).passed
    assert not rm.check(X**2, shift=0, rng=0, trials=600).passed
    assert not rm.check(X**2, variance=2, rng=0).passed


def test_the_shift_shows_an_error_of_one_percent_in_a_limit():
    assert rm.check(W.inv(), 2, n=60, rng=0).passed
    assert not rm.check(W.inv(), 2.02, n=60, rng=0).passed


def test_rounded_sizes_are_refused():
    with pytest.raises(rm.InputError, match="rounded"):
        rm.check(W, variance=1, n=33)


def test_a_passing_verdict_says_what_it_would_not_see():
    verdict = rm.check(X**2, shift=1, variance=4, rng=0, trials=600).verdict
    (share,) = re.findall(r"\((\d+)%\) in the variance", verdict)
    assert 20 < int(share) < 70 and "in the shift" in verdict
