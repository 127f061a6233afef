"""The border between laws and the other packages, and the rule for the engine."""

import ast
import pydoc
from pathlib import Path

import numpy as np
import pytest
import sympy
from scipy import stats

import symrm as rm
from symrm.laws.base import LawBase
from symrm.spectra.curves.engine import CurveSpectrum

PACKAGE = Path(rm.__file__).parent


def private_attributes(path):
    nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    return [n for n in nodes if isinstance(n, ast.Attribute) and is_private(n.attr)]


def is_private(name):
    return name.startswith("_") and not name.endswith("_")


def laws_and_subclasses(kind=LawBase):
    return [kind, *(law for sub in kind.__subclasses__() for law in laws_and_subclasses(sub))]


def test_outside_laws_nothing_reads_a_private_member_of_a_law():
    inside = set((PACKAGE / "laws").rglob("*.py"))
    members = {name for law in laws_and_subclasses() for name in dir(law) if is_private(name)}
    members |= {node.attr for path in inside for node in private_attributes(path)}
    for path in set(PACKAGE.rglob("*.py")) - inside - set((PACKAGE / "exact").rglob("*.py")):
        nodes = private_attributes(path)
        # A file may share names among its own classes.
        text = path.read_text(encoding="utf-8")
        for node in nodes:
            is_own = ast.unparse(node.value) in ("self", "other", "cls", "super()") or (
                not hasattr(rm.Law, node.attr)
                and (f"self.{node.attr}" in text or f"def {node.attr}" in text)
            )
            assert is_own or node.attr not in members, f"{path}:{node.lineno}: {node.attr}"


def test_the_prompt_offers_the_methods_of_the_manual():
    manual = (PACKAGE.parent / "docs" / "laws.md").read_text(encoding="utf-8")
    offered = [name for name in dir(rm.MarchenkoPastur(2)) if not name.startswith("_")]
    assert {"pdf", "subs", "free_symbols", "ratio"} <= set(offered)
    assert [name for name in offered if name not in manual] == []
    shown = pydoc.render_doc(rm.Law, renderer=pydoc.plaintext)
    assert shown.index("transitions(") < shown.index("heavy_atoms(")


@pytest.mark.parametrize(
    ("make", "follows_curve", "words"),
    [
        (lambda: rm.MarchenkoPastur(2), True, "degree 2 in S"),
        (lambda: rm.SampleCovariance(range(1, 11), 2), False, "discriminant of degree about 200"),
        (lambda: rm.SampleCovariance(np.linspace(1, 2, 500), 2), False, "500 points"),
        (lambda: rm.free_add(rm.from_scipy(stats.uniform()), rm.Semicircle()), False, "SciPy"),
        (lambda: rm.mixture([rm.Semicircle(), rm.Arcsine()]), False, "weighted sums"),
    ],
)
def test_the_engine_is_the_one_that_the_rule_names(make, follows_curve, words):
    mu = make()
    assert mu.engine.follows_curve == follows_curve == isinstance(mu.spectrum, CurveSpectrum)
    assert words in mu.engine.reason


def test_of_several_factors_of_a_resultant_the_true_one_is_chosen():
    # The resultant also has the factor of the Cauchy law with the scale 2 − 1, which is a law too.
    total = rm.free_add(rm.Cauchy(), rm.Cauchy(1, 2))
    assert total.equation() == rm.Cauchy(1, 3).equation()
    c = sympy.Symbol("c", positive=True)
    total = rm.free_add(rm.Cauchy(), rm.Cauchy(0, c))
    assert sympy.expand(total.equation() - rm.Cauchy(0, 1 + c).equation()) == 0
