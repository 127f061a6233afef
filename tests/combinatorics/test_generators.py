import tracemalloc
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from scipy.stats import chisquare
from sympy.utilities.iterables import multiset_partitions

import symrm as rm

FAMILIES = [
    (rm.set_partitions, {}),
    (rm.noncrossing_partitions, {"noncrossing": True}),
    (rm.interval_partitions, {"interval": True}),
    (rm.pairings, {"pairs": True}),
    (lambda n, **k: rm.pairings(n, True, **k), {"pairs": True, "noncrossing": True}),
]


def belongs(p, noncrossing=False, interval=False, pairs=False):
    return (
        (not noncrossing or p.is_noncrossing())
        and (not interval or all(block[-1] - block[0] + 1 == len(block) for block in p))
        and (not pairs or all(len(block) == 2 for block in p))
    )


@pytest.mark.parametrize("n", range(9))
def test_generators_counts_and_arrays_match_filtering(n):
    everything = [rm.Partition(p) for p in multiset_partitions([*range(1, n + 1)])]
    everything = everything if n else [rm.Partition([])]
    for generate, family in FAMILIES:
        members = [p for p in everything if belongs(p, **family)]
        for blocks in [None, *range(n + 2)]:
            expected = Counter(p for p in members if blocks in (None, len(p)))
            found = list(generate(n, blocks=blocks))
            assert Counter(found) == expected
            assert rm.count_partitions(n, blocks=blocks, **family) == len(found)
            if set(family) <= {"noncrossing"}:
                array = rm.partition_array(n, blocks=blocks, **family)
                assert array.shape == (len(found), n)
                assert list(map(tuple, array.tolist())) == [p.labels for p in found]


def test_labels_past_a_byte():
    assert rm.partition_array(130, blocks=130).tolist() == [list(range(130))]
    assert rm.partition_array(300, blocks=1).tolist() == [[0] * 300]


@pytest.mark.parametrize(("generate", "family"), FAMILIES)
def test_generators_are_lazy_and_keep_nothing(generate, family):
    assert belongs(next(generate(3000)), **family)
    tracemalloc.start()
    try:
        assert sum(1 for _ in islice(generate(30), 5000)) == 5000
        assert tracemalloc.get_traced_memory()[1] < 400_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("n", [-1, 2.5, "4", None])
def test_bad_sizes_are_refused_before_iteration(n):
    for generate, _ in FAMILIES:
        with pytest.raises(rm.InputError):
            generate(n)


@pytest.mark.parametrize("blocks", [None, 3])
@pytest.mark.parametrize(("generate", "family"), FAMILIES)
def test_random_partitions_are_uniform(generate, family, blocks):
    n, rng = 6 if "pairs" in family else 5, np.random.default_rng(0)
    drawn = Counter(rm.random_partition(n, blocks=blocks, rng=rng, **family) for _ in range(1000))
    assert set(drawn) == set(generate(n, blocks=blocks))
    assert chisquare(list(drawn.values())).pvalue > 1e-4


def test_random_partitions_at_the_extremes():
    for n, blocks in [(1, 1), (2000, 1), (2000, 2), (2000, 1999), (2000, 2000)]:
        for family in ({}, {"noncrossing": True}, {"interval": True}):
            p = rm.random_partition(n, blocks=blocks, rng=0, **family)
            assert (p.n, len(p)) == (n, blocks)
    with pytest.raises(rm.InputError, match="no partition of 3 elements into 4 blocks"):
        rm.random_partition(3, blocks=4)
