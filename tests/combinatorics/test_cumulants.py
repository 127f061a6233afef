import math
from fractions import Fraction
from itertools import permutations

import flint
import mpmath
import numpy as np
import pytest
import sympy
from sympy import I, Rational, pi, sqrt

import symrm as rm

KINDS = ["classical", "free", "boolean", "monotone"]
c, d = sympy.symbols("c d")


def monotone_weight(p):
    """The share of the orders of the blocks in which outer ones come first."""
    inside = [sum(outer[0] <= block[0] <= outer[-1] for block in p) for outer in p]
    return Rational(1, math.prod(inside))


def by_enumeration(cumulants, kind):
    family = {"classical": rm.set_partitions, "boolean": rm.interval_partitions}
    return [
        sympy.Add(
            *(
                math.prod(cumulants[len(block) - 1] for block in p)
                * (monotone_weight(p) if kind == "monotone" else 1)
                for p in family.get(kind, rm.noncrossing_partitions)(n)
            )
        )
        for n in range(1, len(cumulants) + 1)
    ]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "cumulants",
    [
        [],
        [0, 0, 0],
        [Fraction(-2, 3), 5, 0, Fraction(1, 7), -1, 4, 2],
        [0, 0, 2, -1, 3, 0, 1],
        list(sympy.symbols("k1:8")),
        [c, 1 / (1 - c), d / c, 0, (c + d) ** 2],
        [sqrt(2), pi, 1 + I, 1 / (1 + sqrt(3)), sqrt(c) + c],
        [sympy.Symbol("n"), sympy.Symbol("z"), sympy.exp(c), sympy.exp(-2 * c)],
    ],
)
def test_conversions_match_the_sum_over_partitions(cumulants, kind):
    def agree(left, right):
        point = {c: 9, d: Rational(2, 7)}
        gaps = (sympy.S(a - b).xreplace(point) for a, b in zip(left, right, strict=True))
        return all(sympy.expand(sympy.radsimp(gap)) == 0 for gap in gaps)

    moments = rm.cumulants_to_moments(cumulants, kind=kind)
    assert agree(moments, by_enumeration(cumulants, kind))
    assert agree(rm.moments_to_cumulants(moments, kind=kind), cumulants)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("zeros", [0, 1, 4])
def test_series_and_recurrences_agree_at_high_order(kind, zeros):
    values = [0] * zeros + np.random.default_rng(zeros).integers(1, 9, 33).tolist()
    graded = [value * c**j for j, value in enumerate(values, 1)]
    for convert in (rm.cumulants_to_moments, rm.moments_to_cumulants):
        numbers = convert(values, kind=kind)
        assert convert(graded, kind=kind) == [x * c**j for j, x in enumerate(numbers, 1)]
    assert flint.ctx.cap == 10


def test_known_values():
    gaussian = rm.cumulants_to_moments([0, 1] + [0] * 8, kind="classical")
    assert rm.moments_to_cumulants(gaussian, kind="free")[1::2] == [1, 1, 4, 27, 248]
    arcsine = rm.cumulants_to_moments([0, 2] + [0] * 6, kind="monotone")
    assert arcsine[1::2] == [2, 6, 20, 70]
    assert rm.cumulants_to_moments([1] * 300, kind="free")[-1] == sympy.catalan(300)


def test_between_any_two_kinds():
    values = [c, 2, -d, Rational(1, 3), 1]
    for source, target in permutations(KINDS, 2):
        converted = rm.convert_cumulants(values, source=source, target=target)
        assert rm.cumulants_to_moments(converted, kind=target) == rm.cumulants_to_moments(
            values, kind=source
        )


def test_round_trips_give_back_the_same_expressions():
    values = [1 / (c - 1), sqrt(2) / c, pi, d / (2 * c + 1) ** 2, sqrt(c)]
    assert (
        rm.moments_to_cumulants(rm.cumulants_to_moments(values, kind="free"), kind="free") == values
    )


def test_floats_keep_their_digits():
    catalan = [float(sympy.catalan(j)) for j in range(1, 27)]
    found = rm.moments_to_cumulants(np.array(catalan), kind="free")
    assert found == [1.0] * 26 and {type(x) for x in found} == {float}
    assert rm.moments_to_cumulants([1e-9, 3e-18], kind="free") == [1e-9, 2e-18]
    assert rm.moments_to_cumulants([1j, 0.5], kind="free") == [1j, 1.5]
    assert rm.moments_to_cumulants([0.1, c], kind="free") == [Rational(1, 10), c - Rational(1, 100)]
    with pytest.raises(rm.AccuracyError, match="1e400"):
        rm.cumulants_to_moments([1e200, 0], kind="free")


def test_estimates_keep_only_the_digits_that_survive():
    def moments(mean):
        exact = rm.cumulants_to_moments([mean, Rational(1, 3)], kind="classical")
        return [sympy.Float(moment, 12) for moment in exact]

    assert str(rm.moments_to_cumulants(moments(1000), kind="free")[1]) == "0.33333"
    assert str(rm.cumulant_table(moments(1000))["free"][1]) == "0.33333"
    assert str(rm.mixed_cumulant(["x", "x"], {"x": moments(1000)}, kind="free")) == "0.33333"
    with pytest.raises(rm.AccuracyError, match="cancel"):
        rm.moments_to_cumulants(moments(10**9), kind="free")


def test_mpmath_numbers_keep_their_digits():
    with mpmath.workdps(60):
        moments = [mpmath.pi + 0, mpmath.pi**2 + mpmath.mpf(10) ** -30]
    variance = rm.moments_to_cumulants(moments, kind="classical")[1]
    with mpmath.workdps(60):
        assert isinstance(variance, mpmath.mpf) and abs(variance * 10**30 - 1) < 1e-27


@pytest.mark.parametrize(
    ("values", "kind", "cause"),
    [
        ([1], "tensor", "kind must be one of 'classical'"),
        ([1], None, "kind must be"),
        ([1, "2"], "free", "order 2.*not evaluated"),
        ([1, math.nan], "free", "finite"),
        ("123", "free", "must be a list"),
        ({1, 2}, "free", "must be a list"),
        (3, "free", "must be a list"),
        ([1] * 10**5, "free", "cumulant_order"),
        ([1e-300] * 1000, "free", "cumulant_bits"),
        ([c] * 1000, "free", "symbolic_order"),
    ],
)
def test_bad_input_is_named(values, kind, cause):
    with pytest.raises(rm.InputError, match=cause):
        rm.moments_to_cumulants(values, kind=kind)


def test_formulas_stop_at_the_limit():
    with rm.size_limits(formula_terms=1000), pytest.raises(rm.SizeLimitError, match="order 17"):
        rm.cumulants_to_moments(sympy.symbols("k1:100"), kind="free")


@pytest.mark.parametrize("kind", ["free", "monotone"])
@pytest.mark.parametrize("start", [0, 1])
def test_long_series_in_pieces(monkeypatch, kind, start):
    given = [0] * start + [sympy.Rational((-1) ** j * j, j % 5 + 2) for j in range(1, 38)]
    functions = rm.moments_to_cumulants, rm.cumulants_to_moments
    whole = [function(given, kind=kind) for function in functions]
    monkeypatch.setattr("symrm.combinatorics.series._LONG", 3)
    monkeypatch.setattr("symrm.combinatorics.series._PIECE", 4)
    assert [function(given, kind=kind) for function in functions] == whole
