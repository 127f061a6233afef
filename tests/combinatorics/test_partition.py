import pickle
from itertools import combinations, product
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest

import symrm as rm
from symrm import Partition


def cross(one, other):
    return any(
        a < b < c < d or b < a < d < c
        for a, c in combinations(one, 2)
        for b, d in combinations(other, 2)
    )


def test_is_a_canonical_immutable_value():
    p = Partition([{4, 2}, np.array([3, 1]), range(5, 6)])
    assert p.blocks == ((1, 3), (2, 4), (5,))
    assert (p.n, len(p), p.labels, p.block_type()) == (5, 3, (0, 1, 0, 1, 2), (2, 2, 1))
    assert p.permutation() == (3, 4, 1, 2, 5)
    assert {p, Partition(p), Partition.from_labels("ababc"), pickle.loads(pickle.dumps(p))} == {p}
    with pytest.raises(AttributeError):
        p.blocks = ()


@pytest.mark.parametrize(
    ("blocks", "cause"),
    [
        ([[1, 2], [2, 3]], "overlap, but 2"),
        ([[1], [3]], "2 is missing"),
        ([[10**12]], "1 is missing"),
        ([[0, 1]], "at least 1"),
        ([[1], []], "empty"),
        ([[1.5]], "whole number"),
        ([1, 2], "list of blocks"),
        ("12|3", "list of blocks"),
    ],
)
def test_bad_blocks_are_named(blocks, cause):
    with pytest.raises(rm.InputError, match=cause):
        Partition(blocks)


def test_bad_operands_are_named():
    crossing, top = Partition([[1, 3], [2, 4]]), Partition([[1, 2, 3, 4]])
    for call in (
        crossing.kreweras,
        lambda: crossing.mobius(noncrossing=True),
        lambda: top.join(crossing, noncrossing=True),
    ):
        with pytest.raises(rm.InputError, match=r"\(1, 3\) is crossing \(2, 4\)"):
            call()
    with pytest.raises(rm.InputError, match="same set"):
        top.meet(Partition([[1]]))


@pytest.mark.parametrize("noncrossing", [False, True])
def test_lattice_operations_meet_their_definitions(noncrossing):
    everything = list((rm.noncrossing_partitions if noncrossing else rm.set_partitions)(5))
    above = {
        p: {q for q in everything if all(any(set(b) <= set(c) for c in q) for b in p)}
        for p in everything
    }
    below = {p: {q for q in everything if p in above[q]} for p in everything}
    mobius = {}
    for p, q in product(everything, repeat=2):
        assert (p <= q) == (q >= p) == (q in above[p])
        assert (p < q) == (q in above[p] - {p})
        assert above[p.join(q, noncrossing=noncrossing)] == above[p] & above[q]
        assert below[p.meet(q)] == below[p] & below[q]
        mobius[p, q] = p.mobius(q, noncrossing=noncrossing)
    for p, q in mobius:
        assert sum(mobius[p, r] for r in below[q]) == (p == q)
    order = nx.DiGraph((p, q) for p in everything for q in above[p] - {p})
    lattice = rm.partition_lattice(5, noncrossing)
    assert isinstance(lattice, nx.DiGraph)
    assert set(lattice.edges) == set(nx.transitive_reduction(order).edges)


@pytest.mark.parametrize("noncrossing", [False, True])
def test_lattice_laws_on_large_random_partitions(noncrossing):
    rng = np.random.default_rng(1)
    for _ in range(20):
        p, q, r = (rm.random_partition(40, noncrossing, blocks=32, rng=rng) for _ in range(3))
        pq, qr = p.join(q, noncrossing=noncrossing), q.join(r, noncrossing=noncrossing)
        assert pq.join(r, noncrossing=noncrossing) == p.join(qr, noncrossing=noncrossing)
        assert p.meet(pq) == p == p.join(p.meet(q), noncrossing=noncrossing)
        if noncrossing:
            assert pq.kreweras() == p.kreweras().meet(q.kreweras())


def test_kreweras_is_the_coarsest_that_interleaves():
    everything = list(rm.noncrossing_partitions(5))
    for p in everything:
        odd = [[2 * e - 1 for e in block] for block in p]
        fitting = [
            q for q in everything if not any(cross(a, [2 * e for e in b]) for a in odd for b in q)
        ]
        assert p.kreweras() == min(fitting, key=len)


def test_crossings_and_connectivity():
    samples = [rm.random_partition(30, blocks=22, rng=seed) for seed in range(100)]
    for p in [*rm.set_partitions(7), *samples]:
        graph = p.crossing_graph()
        assert set(map(frozenset, graph.edges)) == {
            frozenset(pair) for pair in combinations(p, 2) if cross(*pair)
        }
        assert p.is_noncrossing() == (not graph.edges)
        assert p.count_crossings() == len(p.crossings())
        assert p.is_connected() == nx.is_connected(graph)
        merged = [sum(component, ()) for component in nx.connected_components(graph)]
        assert p.noncrossing_closure() == Partition(merged)
    # Touchard and Riordan's count of the pairings of 6 by crossings.
    assert np.bincount([len(p.crossings()) for p in rm.pairings(6)]).tolist() == [5, 6, 3, 1]


def test_the_empty_partition():
    empty = Partition([])
    assert empty.kreweras() == empty.join(empty, noncrossing=True) == empty
    assert empty.mobius() == empty.mobius(noncrossing=True) == 1
    assert list(rm.partition_lattice(0)) == [empty]


def test_pictures(compile_latex):
    p = Partition([[1, 4], [2, 3], [5]])
    assert str(p) == "1 2 3 4 5\n│ └─┘ │ │\n└─────┘"
    assert "".join(ElementTree.fromstring(p._repr_svg_()).itertext()) == "12345"
    _, edges, figures = rm.partition_lattice(3).plot().collections
    assert (len(edges.get_paths()), len(figures.get_paths())) == (6, 11)
    compile_latex(p.to_tikz(), "tikz")


@pytest.mark.parametrize(
    ("call", "size"),
    [
        (lambda: rm.partition_lattice(12), "4,213,597 partitions"),
        (lambda: rm.partition_lattice(5000, noncrossing=True), r"10\^3005 partitions"),
        (lambda: rm.partition_array(20), "51,724,158,235,372 rows"),
        (lambda: rm.partition_lattice(7).plot(), "877"),
    ],
)
def test_what_is_too_large_is_refused_with_its_size(call, size):
    with pytest.raises(rm.SizeLimitError, match=size):
        call()
