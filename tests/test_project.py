"""Rules that hold for the package as a whole."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import networkx
import pytest

from docs.generate import PAGES
from symrm.cli import main

ROOT = Path(__file__).parent.parent
LAYERS = """errors progress exact numerics combinatorics spectra laws matrices dyson limits finite
derivations statistics estimators learning verify testing cli __main__""".split()  # noqa: SIM905


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, layer, *_ = [*(prefix + alias.name).split("."), "cli"]
                if package == "symrm":
                    yield layer if layer in LAYERS else "cli"


def test_imports_follow_the_layers():
    for path in (ROOT / "symrm").rglob("*.py"):
        own = path.relative_to(ROOT / "symrm").parts[0].removesuffix(".py")
        for layer in imported_layers(path) if own != "__init__" else ():
            assert LAYERS.index(layer) <= LAYERS.index(own), f"{path} imports {layer}"


def imported_modules(path, modules):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in modules else node.module


def test_no_cycle_of_imports_holds_more_than_four_files():
    """Imports inside functions and for type checkers count too. Drawing may refer back."""
    paths = (path.relative_to(ROOT) for path in (ROOT / "symrm").rglob("*.py"))
    modules = {".".join(p.with_suffix("").parts).removesuffix(".__init__"): p for p in paths}
    imports = networkx.DiGraph(
        (name, imported)
        for name, path in modules.items()
        for imported in imported_modules(ROOT / path, modules)
        if imported in modules and "plotting" not in imported
    )
    largest = max(networkx.strongly_connected_components(imports), key=len)
    assert len(largest) <= 4, sorted(largest)


@pytest.mark.parametrize(
    ("start", "first_unused"),
    [("import symrm", "matrices"), ("from symrm.cli import main; main(['--help'])", "dyson")],
)
def test_the_start_leaves_out_the_heavy_packages(start, first_unused):
    script = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {start}"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    loaded = set(run.stdout.split())
    assert "symrm.laws" in loaded
    heavy = {"scipy", "matplotlib", "networkx", "tqdm", "sklearn", "sympy.stats", "numpy.random"}
    later = {f"symrm.{name}" for name in LAYERS[LAYERS.index(first_unused) :] if name != "cli"}
    assert not (heavy | later) & loaded


@pytest.mark.parametrize("page", PAGES)
def test_generated_pages_are_current(page):
    found = (ROOT / "docs" / page).read_text(encoding="utf-8")
    assert found == PAGES[page](), "run: python docs/generate.py"


def test_links_in_the_manual_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!http)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_readme_shows_what_the_first_command_prints(capsys):
    main(["law", "XY + YX + X^2"])
    assert capsys.readouterr().out in (ROOT / "README.md").read_text(encoding="utf-8")
