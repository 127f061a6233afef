import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import sympy

from symrm.cli import _parser, main


def run(capsys, *arguments):
    return main(arguments), *capsys.readouterr()


def examples():
    parser = _parser()
    texts = [p.epilog for p in (parser, *parser._subparsers._group_actions[0].choices.values())]
    texts.append((Path(__file__).parents[2] / "docs" / "command-line.md").read_text("utf-8"))
    return sorted(set(re.findall(r"^(?:  |\$ )symrm (.*)$", "\n".join(texts), re.MULTILINE)))


@pytest.mark.parametrize("line", examples())
def test_every_example_runs(line, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, _ = run(capsys, *shlex.split(line), *["--seed", "0"] * ("--check" in line))
    assert status == 0
    assert out or list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["law", "trace", "derive", "table"])
@pytest.mark.parametrize("text", ["XX^T/n", "X/sqrt(n)", "Y + XX^T/(gamma n)", "AXX^TA/n"])
def test_an_undefined_letter_is_not_normalised_twice(capsys, command, text):
    status, out, err = run(capsys, command, text, "--let", "A=discrete(1, 2)")
    assert (status, out) == (2, "")
    assert "X=gaussian(" in err


def test_an_undefined_letter_that_makes_the_matrix_vanish_is_refused(capsys):
    assert "X=gaussian(" in run(capsys, "law", "GXX^TG^T/n^2", "--let", "G=gaussian()")[2]
    assert "S**2 + S*z + 1 = 0" in run(capsys, "law", "X")[1]


def test_wigner_letters_are_named(capsys):
    assert "X, Y taken as independent Wigner" in run(capsys, "law", "X + Y")[1]
    assert "X taken as a Wigner" in run(capsys, "trace", "GXXG^T/n", "--let", "G=gaussian()")[1]
    assert "taken as" not in run(capsys, "law", "X/n", "--let", "X=wigner()")[1]


def test_large_equations_wait_for_the_option(capsys):
    out = run(capsys, "law", "X^4 + Y^2X + XY^2 - ZXZ")[1]
    assert "--equation" in out
    assert "2, 21, 219" in out
    law = f"sample_covariance({list(range(1, 13))}, 1/3)"
    assert "a polynomial of degree 13 in S and 12 in z" in run(capsys, "law", law)[1]
    equation = json.loads(run(capsys, "law", law, "--json")[1])["equation"]
    assert equation in run(capsys, "law", law, "--equation")[1]


def test_json_defines_its_matrices_and_roots(capsys):
    found = json.loads(run(capsys, "law", "X + A", "--let", "A=discrete(0, pi)", "--json")[1])
    assert "Discrete([0, pi])" in found["matrices"]["A"]
    edge = found["support"][-1][1]
    root = found["roots"][edge["exact"]]
    zeros = sorted(x for x in sympy.Poly(sympy.N(root["polynomial"], 30)).nroots() if x.is_real)
    assert float(zeros[root["index"]]) == pytest.approx(float(edge["decimal"]), rel=1e-13)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(capsys, tmp_path):
    laws = [
        ["XY + YX + X^2", "--at", "1/3"],
        ["mp(lambda)", "--moments", "10"],
        ["cauchy()"],
        ["from_scipy('uniform')"],
        ["random_features(tanh, 1/2, 1/2)", "--moments", "2"],
    ]
    body = "".join(run(capsys, "law", *law, "--latex")[1] for law in laws)
    body += run(capsys, "trace", "(W + lambda)^-1", "--let", "W=wishart(c)", "--latex")[1]
    document = rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}"
    (tmp_path / "a.tex").write_text(document + r"\end{document}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "a.tex"]
    subprocess.run(command, cwd=tmp_path, check=True, stdin=subprocess.DEVNULL, capture_output=True)


@pytest.mark.parametrize(
    "arguments",
    [[], ["lwa"], ["law"], ["law", "X", "--moments", "x"], ["law", "X", "--plot", "picture"]],
)
def test_bad_usage_gets_one_line(capsys, arguments):
    status, out, err = run(capsys, *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
@pytest.mark.parametrize(("ending", "status"), [("", 0), (">&-", 2), ("1</dev/null", 2)])
def test_ascii_closed_and_unwritable_output(ending, status):
    command = f"PYTHONIOENCODING=ascii {shlex.quote(sys.executable)} -m symrm law 'mp(2)' {ending}"
    done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (status, int(status == 2))
