"""Large objects print briefly, and so do the errors about them."""

import pytest
import sympy

import symrm as rm

X = rm.Wigner("X")
CHAIN = sympy.prod([rm.Gaussian(f"Layer{k}") / sympy.sqrt(rm.n) for k in range(40)])
SQUARE = CHAIN * CHAIN.T


def test_a_long_expression_keeps_its_ends():
    assert len(repr(SQUARE)) < 600 < len(str(SQUARE))
    assert repr(SQUARE).startswith("Layer0*Layer1*") and repr(SQUARE).endswith("Layer0.T/n**40")


def test_a_long_plan_and_a_large_pencil():
    sizes = [(k + 1) * rm.n for k in range(41)]  # layers of equal sizes would share one plan
    chain = sympy.prod([rm.Gaussian(f"Layer{k}", *sizes[k : k + 2]) for k in range(40)])
    plan = rm.explain(chain * chain.T / rm.n**40)
    assert len(repr(plan).splitlines()) < 150 and len(plan.rules) >= 40
    assert "size 22" in (text := repr(rm.linearize(X**22))) and len(text) < 100


def test_an_error_about_a_long_expression_keeps_its_words():
    with pytest.raises(rm.InputError, match=r"but Layer0.* … .* grows like n\. Divide") as caught:
        rm.law(SQUARE * rm.n)
    assert len(str(caught.value)) < 400
