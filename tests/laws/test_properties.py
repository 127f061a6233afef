"""Invariants of random compositions of laws."""

import random

import pytest

import symrm as rm
from benchmarks.random_laws import check_covariance, check_invariants, random_law


@pytest.mark.parametrize("seed", range(16))
def test_invariants(seed):
    check_invariants(random_law(random.Random(seed)))


@pytest.mark.parametrize(("scale", "shift"), [(1e12, 0), (-1e-12, 0), (1, 1e8)])
@pytest.mark.parametrize("seed", range(16, 20))
def test_scaling_and_shifting(seed, scale, shift):
    check_covariance(random_law(random.Random(seed)), scale, shift)


@pytest.mark.parametrize("seed", range(20, 26))
def test_the_equation_of_a_sum_has_the_added_cumulants(seed):
    generator = random.Random(seed)
    first, second = random_law(generator, 0), random_law(generator, 0)
    # A law from the equation alone gets its cumulants from that equation's series.
    found = rm.from_equation(rm.free_add(first, second).equation()).free_cumulants(8)
    assert found == [
        a + b for a, b in zip(first.free_cumulants(8), second.free_cumulants(8), strict=True)
    ]
