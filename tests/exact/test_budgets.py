from contextlib import suppress

import pytest

import symrm as rm
from symrm.exact.budgets import WITHIN_LIMITS, Budget, spend, work_left
from symrm.exact.size_limits import DIGITS


def costing(units):
    return lambda: spend(units) or "done"


def test_work_counts_against_every_open_attempt():
    def twice():
        return [Budget(100).attempt(costing(60)) for _ in range(2)]

    assert Budget(120).attempt(twice) == ["done", "done"]
    assert Budget(119).attempt(twice) is None


def test_an_inner_attempt_that_runs_out_leaves_the_outer_one_its_work():
    def route():
        return Budget(work_left()).attempt(costing(1_000)), costing(100)()

    assert Budget(100).attempt(route) == (None, "done")


def test_a_route_cannot_take_the_end_of_its_budget_for_an_answer():
    def route():
        with suppress(rm.SymrmError):
            DIGITS.require(11)
        return "degraded"

    assert Budget(sizes={DIGITS: 10}).attempt(route) is None


def test_a_budget_tightens_a_limit_and_never_loosens_it():
    assert Budget(sizes={DIGITS: 10}).attempt(lambda: DIGITS.value) == 10
    with rm.size_limits(digits=5):
        assert Budget(sizes={DIGITS: 10}).attempt(lambda: DIGITS.value) == 5
        assert WITHIN_LIMITS.attempt(lambda: DIGITS.require(6) or "done") is None
        with pytest.raises(rm.SizeLimitError, match="digits"):
            DIGITS.require(6)
