import pickle
from itertools import permutations
from math import comb, prod

import pytest
import sympy
from flint import fmpq_mat

import symrm as rm
from symrm.exact.numbers import to_fmpq


def matchings(items):
    if not items:
        yield {}
    for other in items[1:]:
        for rest in matchings([item for item in items[1:] if item != other]):
            yield {items[0]: other, other: items[0], **rest}


def coset_type(first, second):
    left, lengths = set(first), []
    while left:
        point, length = min(left), 0
        while point in left:
            left -= {point, first[point]}
            point, length = second[first[point]], length + 1
        lengths.append(length)
    return tuple(sorted(lengths))


def basis(group, k):
    if group == "orthogonal":
        return list(matchings(list(range(2 * k))))
    return [
        dict(enumerate(image)) | {j: i for i, j in enumerate(image)}
        for image in permutations(range(k, 2 * k))
    ]


@pytest.mark.parametrize(("group", "k"), [("unitary", 4), ("orthogonal", 3), ("orthogonal", 4)])
@pytest.mark.parametrize("d", [1, 2, 3, 7])
def test_is_the_pseudo_inverse_of_the_gram_matrix(group, k, d):
    elements = basis(group, k)
    types = [[coset_type(a, b) for a in elements] for b in elements]
    values = {t: to_fmpq(rm.weingarten(t, d, group)) for t in set(types[0])}
    gram = fmpq_mat([[d ** len(t) for t in row] for row in types])
    inverse = fmpq_mat([[values[t] for t in row] for row in types])
    assert gram * inverse * gram == gram
    assert inverse * gram * inverse == inverse


@pytest.mark.parametrize("group", ["unitary", "orthogonal"])
def test_symbolic_dimension_agrees_with_integers_from_the_degree_up(group):
    formula = rm.weingarten([3, 1, 4], rm.n, group)
    for d in (8, 9, 1000):
        assert formula.subs(rm.n, d) == rm.weingarten([4, 3, 1], d, group)


@pytest.mark.parametrize("group", ["unitary", "orthogonal"])
@pytest.mark.parametrize("lengths", [[2], [2, 1, 1], [3, 2, 1]])
def test_a_small_dimension_put_in_later(group, lengths):
    d, m = sympy.symbols("d m")
    formula = pickle.loads(pickle.dumps(rm.weingarten(lengths, d, group)))
    for size in range(1, 7):
        value = rm.weingarten(lengths, size, group)
        assert formula.subs(d, size) == formula.xreplace({d: size}) == value
        assert formula.subs(d, m + 1).subs(m, size - 1) == value
        assert float(formula.evalf(subs={d: size})) == pytest.approx(float(value))


def test_the_formula_is_the_rational_function_to_sympy():
    d = sympy.Symbol("d")
    formula = rm.weingarten([2, 1, 1], d)
    textbook = -1 / (d * (d - 3) * (d - 1) * (d + 1) * (d + 3))
    assert formula == textbook == formula
    assert formula - textbook == 0 == sympy.simplify(formula - 1 / (10 * d**3 - d**5 - 9 * d))
    assert sympy.srepr(formula) == sympy.srepr(textbook)
    assert formula.subs(d, -2) == textbook.subs(d, -2)
    assert sympy.limit(formula * d**5, d, sympy.oo) == -1


def test_full_cycle_is_a_catalan_number_over_a_product():
    k, d = 13, sympy.Symbol("d")
    catalan = comb(2 * k - 2, k - 1) // k
    assert rm.weingarten([k], d) == catalan / prod(d + j for j in range(1 - k, k))


def test_empty_type():
    assert rm.weingarten([], 3) == rm.weingarten([], rm.n) == 1


@pytest.mark.parametrize(
    "arguments",
    [([2], 0), ([2], 2.5), ([0], 3), (3, 3), ("21", 3), ([2], "d"), ([2], 3, "U"), ([10**9], 3)],
)
def test_bad_input(arguments):
    with pytest.raises(rm.InputError):
        rm.weingarten(*arguments)
