"""Every example runs at a small size, and the gallery shows what the examples draw."""

import doctest
import inspect
import json
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
TOOLS = {"figures", "make_gallery"}
SCRIPTS = sorted(path for path in (ROOT / "examples").glob("*.py") if path.stem not in TOOLS)
GALLERY = (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")
GUIDE = (ROOT / "docs" / "notes.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_example(script, monkeypatch, capsys):
    monkeypatch.syspath_prepend(script.parent)
    if main := runpy.run_path(str(script)).get("main"):
        main(**dict.fromkeys(inspect.signature(main).parameters, 0.03))
    figures = plt.get_figlabels()
    assert figures or capsys.readouterr().out
    assert f"examples/{script.name}" in GALLERY
    for name in figures:
        assert f"images/{name}.png" in GALLERY
        assert all(ax.has_data() for ax in plt.figure(name).axes)


def test_notebook():
    notebook = json.loads((ROOT / "examples" / "tour.ipynb").read_text(encoding="utf-8"))
    names = {}
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
            plt.close("all")  # as Jupyter does
    assert names["report"].passed
    assert not names["wrong"].passed


@pytest.mark.parametrize("page", [GALLERY, GUIDE], ids=["gallery", "notes"])
def test_links(page):
    links = re.findall(r"\]\(([^)#]+)", page)
    assert [link for link in links if not (ROOT / "docs" / link).exists()] == []


def test_the_calls_in_the_guide_to_the_notes():
    names = {}
    for line in doctest.DocTestParser().get_examples(GUIDE):
        exec(line.source, names)
    for call in re.findall(r"`(rm\.[^`]+)`", GUIDE):
        assert repr(eval(call, names)), call
