"""Shared by the tests, the doctests and the examples in the manual."""

import doctest
import os
import re
import sys

# Small matrices gain nothing from BLAS threads, and test workers would fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest
import sympy

import symrm

# It holds the public functions once more, in wrappers. Their examples run in their own modules.
collect_ignore = ["symrm/__init__.py"]

_BRACKETS = re.compile(r"[(\[{][^()\[\]{}]*[)\]}]")
_BETWEEN_SUMS = re.compile(r"(\n|[,:] | (?:[<>=]=?|if) )")


def _with_sorted_terms(text):
    """Rewrite each sum with its signed terms in alphabetical order, from the innermost out."""

    def sorted_sum(part):
        terms = re.split(r" (?=[+-] )", f"- {part[1:]}" if part.startswith("-") else f"+ {part}")
        return " ".join(sorted(terms))

    def flat(part):
        return "".join(map(sorted_sum, _BETWEEN_SUMS.split(part)))

    def sealed(match):
        return f"<{(match[0][0] + flat(match[0][1:-1]) + match[0][-1]).encode().hex()}>"

    while _BRACKETS.search(text):
        text = _BRACKETS.sub(sealed, text)
    return flat(text)


# The examples show what SymPy 1.14 prints. Later versions print the same terms in another order.
if not sympy.__version__.startswith("1.14"):
    _check_output = doctest.OutputChecker.check_output
    doctest.OutputChecker.check_output = lambda checker, want, got, flags: (
        _check_output(checker, want, got, flags)
        or _with_sorted_terms(want) == _with_sorted_terms(got)
    )


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace["rm"] = symrm


@pytest.fixture(autouse=True)
def _no_open_figures():
    """A plot draws on the current axes, which must not be those of another test."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
