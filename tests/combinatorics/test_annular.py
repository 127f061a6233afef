"""Annular permutations against their definition, and second-order cumulants against both."""

import json
import re
from itertools import combinations, permutations, product

import numpy as np
import pytest
import sympy
from sympy.combinatorics import Permutation

import symrm as rm


@pytest.mark.parametrize(("p", "q"), [(1, 1), (2, 1), (1, 3), (2, 2), (3, 2), (3, 3), (2, 4)])
def test_the_list_is_that_of_the_definition(p, q):
    circles = Permutation([list(range(p)), list(range(p, p + q))])
    expected = [
        tuple(k + 1 for k in images)
        for images in permutations(range(p + q))
        if max(images[:p]) >= p
        and (own := Permutation(images)).cycles + (~own * circles).cycles == p + q
    ]
    assert sorted(x.permutation() for x in rm.annular_permutations(p, q)) == expected
    assert rm.count_annular_permutations(p, q) == len(expected)


def test_the_cycles_in_a_picture_do_not_cross():
    def side(a, b, c):
        return ((b - a).conj() * (c - a)).imag

    for own in rm.annular_permutations(3, 2):
        texts = re.findall(r'points="([^"]*)"', own.to_svg())
        lines = [np.array(re.split("[ ,]", text), float).view(complex) for text in texts]
        assert len(lines) == len(own.cycles)
        for first, second in combinations(lines, 2):
            a, b, c, d = first[:, None], np.roll(first, 1)[:, None], second, np.roll(second, 1)
            assert not (
                (side(a, b, c) * side(a, b, d) < 0) & (side(c, d, a) * side(c, d, b) < 0)
            ).any()


def test_moments_are_sums_over_annular_permutations():
    kappa = sympy.symbols("kappa1:7")
    found = rm.second_order_moments(kappa, np.zeros((3, 3), int))
    for p, q in product((1, 2, 3), repeat=2):
        terms = (
            sympy.prod(kappa[len(c) - 1] for c in x.cycles) for x in rm.annular_permutations(p, q)
        )
        assert found[p - 1][q - 1] == sum(terms)


def test_cumulants_add_up_over_independent_invariant_matrices():
    def cumulants(matrix):
        covariances = rm.fluctuations(matrix, matrix**2, matrix**3).covariance
        return np.array(rm.second_order_cumulants(rm.law(matrix), covariances))

    given = rm.Invariant("A", [0, 1, 3], field="complex")
    square = rm.Wigner("Z", field="complex") ** 2
    assert not cumulants(rm.Wishart("W", 0.5, field="complex")).any()
    assert cumulants(square)[0, 0] == 1
    assert (cumulants(given + square) == cumulants(given) + cumulants(square)).all()


def test_the_conversions_undo_each_other():
    cumulants, second = [1, -2, 3, 5, 0, 7], [[1, 2, 3], [2, 5, 6], [3, 6, -1]]
    covariances = rm.second_order_moments(cumulants, second)
    moments = rm.cumulants_to_moments(cumulants, kind="free")
    assert rm.second_order_cumulants(moments, covariances) == second
    with pytest.raises(rm.InputError):
        rm.second_order_moments(cumulants[:5], second)


def test_a_table_is_exported_with_its_orders():
    table = rm.second_order_table([0, 1, 0, 2], [[1, 0], [0, 3]])
    assert table["free"] == [0, 0, 1]
    assert json.loads(table.to_json())["order"] == ["1,1", "1,2", "2,2"]
    assert table.to_csv().splitlines()[-1] == '"2,2",3,1'
    assert r"\kappa_{3,3} =" in rm.second_order_table().to_latex()
