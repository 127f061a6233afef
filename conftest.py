"""Shared by the tests, the doctests and the examples in the manual."""

import os
import sys

# Small matrices gain nothing from BLAS threads, and test workers would fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest

import symrm


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace["rm"] = symrm


@pytest.fixture(autouse=True)
def _no_open_figures():
    """A plot draws on the current axes, which must not be those of another test."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
