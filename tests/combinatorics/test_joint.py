import math
import pickle
from itertools import product

import numpy as np
import pytest
import sympy
from sympy import Add, Function, Mul, Rational, Symbol, stats, symbols

import symrm as rm

FAMILY = {
    "classical": rm.set_partitions,
    "free": rm.noncrossing_partitions,
    "boolean": rm.interval_partitions,
}
kappa, E = Function("kappa"), Function("E")
r, s, t, u, v = symbols("r s t u v")
a, b, c = symbols("a b c", commutative=False)


def over(partitions, word, function):
    return Add(*(Mul(*(function(*block) for block in p.split(word))) for p in partitions))


def arbitrary(kind):
    """A function of words with no pattern; for classical variables it is symmetric."""

    def function(*block):
        text = "".join((sorted if kind == "classical" else list)(map(str, block)))
        return Rational(int.from_bytes(text.encode()) % 11 - 4, 3)

    return function


@pytest.mark.parametrize("kind", FAMILY)
def test_formulas_are_the_sums_over_partitions(kind):
    word = [r, s, t, u, v]
    assert rm.joint_moment(word, kind=kind) == over(FAMILY[kind](5), word, kappa)
    moment = Function("m")

    def mobius(p):
        return (-1) ** (len(p) - 1) if kind == "boolean" else p.mobius(noncrossing=kind == "free")

    expected = Add(*(mobius(p) * over([p], word, moment) for p in FAMILY[kind](5)))
    assert rm.joint_cumulant(word, moment, kind=kind) == expected


@pytest.mark.parametrize("kind", FAMILY)
@pytest.mark.parametrize("word", ["aabc", "abacba", "aaaaaa", "abababb"])
def test_repeated_arguments_go_by_position(kind, word):
    cumulant = arbitrary(kind)

    def moment(*block):
        return rm.joint_moment(block, cumulant, kind=kind)

    assert moment(*word) == over(FAMILY[kind](len(word)), word, cumulant)
    assert rm.joint_cumulant(word, moment, kind=kind) == cumulant(*word)


def test_four_arguments_two_equal_split_in_seven_ways():
    assert rm.joint_moment("aabc", lambda *_: t, kind="classical").coeff(t, 2) == 7


@pytest.mark.parametrize("kind", ["classical", "free"])
@pytest.mark.parametrize("products", [["ab", "c"], ["ab", "ab", "ba"], ["a", "bca", "b", "aa"]])
def test_products_as_arguments(kind, products):
    word = "".join(products)
    groups = rm.Partition.from_labels(i for i, group in enumerate(products) for _ in group)
    connecting = [
        p for p in FAMILY[kind](len(word)) if len(p.join(groups, noncrossing=kind == "free")) == 1
    ]
    function = arbitrary(kind)
    assert rm.product_cumulant(products, function, kind=kind) == over(connecting, word, function)


def test_products_as_sympy_expressions():
    for kind, x, y in [("classical", s, t), ("free", a, b)]:
        expected = rm.product_cumulant([[x, y, y], [x]], kind=kind)
        assert rm.product_cumulant([x * y**2, x], kind=kind) == expected


def test_max_order_allows_long_words():
    found = rm.joint_moment("xy" * 20, lambda *w: len(w) == 2, kind="free", max_order=2)
    assert found == sympy.catalan(20)
    short = [p for p in rm.set_partitions(5) if p.block_type()[0] <= 3]
    word = [r, s, s, t, u]
    assert rm.joint_moment(word, kind="classical", max_order=3) == over(short, word, kappa)


def test_chi_square_through_products():
    for order in (1, 2, 6, 25):
        one = rm.product_cumulant(["xx"] * order, lambda *w: int(len(w) == 2), kind="classical")
        assert one == 2 ** (order - 1) * math.factorial(order - 1)


@pytest.mark.parametrize("kind", ["classical", "free"])
def test_wick(kind):
    word, matrix = [0, 1, 2, 1, 0, 0, 2, 1], sympy.Matrix([[1, s, 2], [s, t, -1], [2, -1, 5]])
    expected = over(rm.pairings(8, kind == "free"), word, lambda i, j: matrix[i, j])
    assert rm.wick(word, matrix, kind=kind) == expected
    assert rm.wick(word[1:], matrix, kind=kind) == 0
    long = sympy.factorial2(99) if kind == "classical" else sympy.catalan(50)
    assert rm.wick("x" * 100, lambda *_: 1, kind=kind) == long


def test_samples_as_variables():
    x, y = np.random.default_rng(0).normal(size=(2, 50))
    found = rm.joint_cumulant([x, y], lambda *w: np.prod(w, axis=0).mean(), kind="classical")
    assert found == pytest.approx(np.cov(x, y, ddof=0)[0, 1], rel=1e-12)


MARGINALS = {"a": [1, 3, -2, 7, 0, 1, 5, 2, 1], "b": [0, 2, 1, 5, 3, -4, 1, 1, 2], "c": [t] * 9}


def word_by_enumeration(word, kind):
    cumulants = {x: rm.moments_to_cumulants(m, kind=kind) for x, m in MARGINALS.items()}
    kernel = rm.Partition.from_labels(word)
    unmixed = (p for p in FAMILY[kind](len(word)) if p <= kernel)
    return over(unmixed, word, lambda *block: cumulants[block[0]][len(block) - 1]).expand()


@pytest.mark.parametrize("kind", ["classical", "free"])
def test_mixed_moments_of_words_and_polynomials(kind):
    rng = np.random.default_rng(3)
    for word in ("".join(rng.choice(list("aabbc"), size)) for size in (1, 4, 5, 6, 7, 7)):
        assert rm.mixed_moment(word, MARGINALS, kind=kind) == word_by_enumeration(word, kind)
    for polynomial in [
        (a * b + b * a - 2) ** 2 * c,
        (a + s * b) ** 3 - a * (b * a * b + a * b + 1) ** 1 * (c - t),
        ((a + 1) * (b + c) + a) ** 2 / 3,
    ]:
        expected = 0
        for term in Add.make_args(polynomial.expand()):
            scalars, powers = term.args_cnc()
            word = "".join(str(base) * int(e) for base, e in (x.as_base_exp() for x in powers))
            expected += Mul(*scalars) * word_by_enumeration(word, kind)
        assert rm.mixed_moment(polynomial, MARGINALS, kind=kind) == expected.expand()


def test_symbolic_marginals():
    a1, a2, b1, b2 = symbols("a1 a2 b1 b2")
    expected = a2 * b1**2 + a1**2 * b2 - a1**2 * b1**2
    assert rm.mixed_moment(a * b * a * b, {a: [a1, a2], b: [b1, b2]}, kind="free") == expected
    phi = Function("phi", commutative=True)
    formula = pickle.loads(pickle.dumps(rm.mixed_moment("a b a*b", kind="free")))
    assert formula.subs({phi(a): a1, phi(a**2): a2, phi(b): b1, phi(b**2): b2}) == expected
    assert rm.mixed_moment(t * a * b, kind="free") == t * phi(a) * phi(b)
    assert rm.mixed_moment([s, t, s], kind="classical") == E(s**2) * E(t)
    assert rm.mixed_moment(r * s**2, {s: None}, kind="classical") == r * E(s**2)


def test_long_words():
    poisson = [sympy.catalan(j) for j in range(1, 61)]
    marginals = {"a": poisson, "b": poisson}
    assert rm.mixed_moment("ab" * 20, marginals, kind="free") == math.comb(60, 20) // 41
    word = "".join(np.random.default_rng(0).choice(list("ab"), 40))
    turned = word[17:] + word[:17]
    assert rm.mixed_moment(word, marginals, kind="free") == rm.mixed_moment(
        turned, marginals, kind="free"
    )
    total = rm.cumulants_to_moments([2] * 60, kind="free")
    assert rm.mixed_moment((a + b) ** 60, marginals, kind="free") == total[-1]


@pytest.mark.parametrize("kind", ["classical", "free"])
def test_mixed_cumulants(kind):
    first, second = (rm.moments_to_cumulants(MARGINALS[x], kind=kind) for x in "ab")
    assert (
        rm.mixed_cumulant([a + 2 * b + 1] * 7, MARGINALS, kind=kind) == first[6] + 128 * second[6]
    )
    cumulants = {"a": first, "b": second}

    def joint(*block):
        return cumulants[block[0]][len(block) - 1] if len(set(block)) == 1 else 0

    expected = sum(
        rm.product_cumulant([one, "a", two], joint, kind=kind)
        for one, two in product(["ab", "ba"], ["bab", "a"])
    )
    assert rm.mixed_cumulant([a * b + b * a, a, b * a * b + a], MARGINALS, kind=kind) == expected


def test_cumulant_expansion():
    h = Function("h")(t)
    assert rm.cumulant_expansion(t, h, [r, s]) == r * E(h) + s * E(h.diff(t))
    assert rm.cumulant_expansion(t, h, order=3).coeff(kappa(t, t, t)) == E(h.diff(t, 2)) / 2
    cumulant = arbitrary("classical")

    def mean(polynomial):
        return sum(
            k * rm.joint_moment([s] * i + [t] * j, cumulant, kind="classical")
            for (i, j), k in sympy.Poly(polynomial, s, t).terms()
        )

    f = s**2 * t**3 - r * s * t + 4
    found = rm.cumulant_expansion(t, f, cumulant, variables=[s, t], expectation=mean)
    assert (found - mean(t * f)).expand() == 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rm.mixed_moment(s * t * s * t, kind="free"), "already reordered"),
        (lambda: rm.mixed_moment((s * t - t * s) ** 2, kind="free"), "commute"),
        (lambda: rm.mixed_moment("a^3", {"a": [0, 1]}, kind="free"), "up to order 3"),
        (lambda: rm.mixed_moment(stats.Normal("x", 0, 1) ** 2, kind="classical"), "marginal"),
        (lambda: rm.mixed_moment(1 / a, kind="free"), "polynomial"),
        (lambda: rm.mixed_moment(sympy.sin(s), kind="classical"), "polynomial"),
        (lambda: rm.mixed_moment("a + b", kind="free"), "must be a word"),
        (lambda: rm.mixed_moment("a^100000000", kind="free"), "word_length"),
        (lambda: rm.mixed_moment("ab", kind="boolean"), "kind must be"),
        (lambda: rm.joint_moment(s * t, kind="free"), "reordered"),
        (lambda: rm.product_cumulant([s + t], kind="classical"), "mixed_cumulant"),
        (lambda: rm.joint_cumulant([], kind="free"), "at least one"),
        (lambda: rm.joint_moment("t1 t2", kind="free"), "pass a list"),
        (lambda: rm.joint_moment("ab", {"a": 1}, kind="free"), "function"),
        (lambda: rm.joint_moment(range(30), kind="classical"), "word_steps"),
        (lambda: rm.joint_moment(range(30), kind="free"), "word_steps"),
        (lambda: rm.wick(range(10**12)), "list_length"),
        (lambda: rm.wick([1, 2], np.eye(2)), "row indices"),
        (lambda: rm.wick([0, 1], [[1, 2], [3, 4]]), "symmetric"),
        (lambda: rm.cumulant_expansion(t, sympy.sin(t)), "does not end"),
        (lambda: rm.cumulant_expansion(Symbol("t", real=True), t**2), "assumptions"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(rm.InputError, match=cause):
        call()


def test_dense_words_are_refused_before_the_recursion():
    with pytest.raises(rm.SizeLimitError, match=r"000\. To raise"):
        rm.joint_cumulant(range(14), lambda *block: 1, kind="classical")
    with pytest.raises(rm.SizeLimitError, match=r"000\. To raise"):
        rm.wick(range(30), lambda s, t: 1)


def test_high_derivatives_stay_short():
    t = sympy.Symbol("t")
    at_zero = rm.cumulant_expansion(t, sympy.tanh(t), [1] * 14, expectation=lambda f: f.subs(t, 0))
    assert at_zero == sympy.tanh(t).series(t, 0, 14).removeO().subs(t, 1)


def test_long_formulas_are_refused_from_their_growth():
    for call in (
        lambda: rm.mixed_moment("ab" * 40, kind="free"),
        lambda: rm.moments_to_cumulants(sympy.symbols("m1:101"), kind="monotone"),
    ):
        with pytest.raises(rm.SizeLimitError, match="formula_terms"):
            call()
