import numpy as np
import pytest
import sympy
from scipy import stats

import symrm as rm
from symrm import Discrete, MarchenkoPastur, Semicircle

gamma = sympy.Symbol("gamma", positive=True)
MANY = Discrete(np.linspace(1, 3, 500))


def bare(law):
    """Return the same law, with no trace of how it was built."""
    return rm.from_equation(law.equation())


@pytest.mark.parametrize(
    ("join", "undo", "rest", "known"),
    [
        (rm.free_add, rm.free_subtract, Discrete([0, 1, 3]), Semicircle(2, 1)),
        (rm.free_add, rm.free_subtract, MarchenkoPastur(gamma), Semicircle()),
        (rm.free_add, rm.free_subtract, rm.Cauchy(0, 2), rm.Cauchy(1, 1)),
        (rm.free_multiply, rm.free_divide, Discrete([1, 3]), MarchenkoPastur(2)),
        (rm.free_multiply, rm.free_divide, Discrete([-1, 5]), Discrete([1, 2])),
        (rm.free_multiply, rm.free_divide, MarchenkoPastur(1), Semicircle()),
    ],
)
def test_the_equation_alone_gives_the_law_back(join, undo, rest, known):
    assert undo(bare(join(rest, known)), known).equation() == rest.equation()


def test_visible_parts_need_no_equation():
    uniform, noise = rm.from_scipy(stats.uniform()), MarchenkoPastur(0.3)
    assert rm.free_subtract(rm.free_add(uniform, noise, 2), rm.free_add(noise, 2)) == uniform
    less = rm.free_subtract(rm.free_add(MANY, Semicircle(3)), Semicircle())
    assert less == rm.free_add(MANY, Semicircle(2))
    assert rm.free_divide(rm.SampleCovariance(MANY, gamma), MarchenkoPastur(gamma)) == MANY
    assert rm.free_divide(MarchenkoPastur(2, 6), MarchenkoPastur(2, 3)) == Discrete([2])
    assert rm.free_divide(0, noise) == Discrete([0])


def test_laws_that_were_never_combined():
    rest = rm.free_subtract(Semicircle(), [-0.1, 0.1])
    small = Discrete([-0.1, 0.1]).free_cumulants(6)
    assert rest.free_cumulants(6) == list(np.subtract([0, 1, 0, 0, 0, 0], small))
    rest = rm.free_divide(MarchenkoPastur(0.5), MarchenkoPastur(0.25))
    assert rest.s_transform(0.1) == pytest.approx((1 + 0.1 / 4) / (1 + 0.1 / 2))


@pytest.mark.parametrize(
    ("undo", "law", "known"),
    [
        (rm.free_subtract, Semicircle(), Semicircle(2)),
        (rm.free_subtract, MarchenkoPastur(0.5), Semicircle(0.01)),  # though a variance is left
        (rm.free_subtract, rm.free_add(MANY, Semicircle()), Semicircle(1.001)),
        (rm.free_subtract, rm.Cauchy(0, 1), rm.Cauchy(0, 3)),  # Cauchy(0, 2) solves the equation
        (rm.free_divide, rm.SampleCovariance([1, 3], 0.5), MarchenkoPastur(0.501)),
        (rm.free_divide, MANY, MarchenkoPastur(0.5)),
    ],
)
def test_no_law_is_left(undo, law, known):
    with pytest.raises(rm.NotALawError, match="No probability law"):
        undo(law, known)


def test_symbols_are_checked_when_they_get_values():
    rest = rm.free_divide(MarchenkoPastur(0.5), MarchenkoPastur(gamma))
    assert rest.subs(gamma, 0.25).var() == 0.25
    for law in rest, rm.free_subtract(Semicircle(), Semicircle(gamma)):
        with pytest.raises(rm.InputError):
            law.subs(gamma, 2)


def test_a_factor_of_zero_cannot_be_undone():
    with pytest.raises(rm.InputError, match="cannot be undone"):
        rm.free_divide(Semicircle(), 0)
