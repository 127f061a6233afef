import json
import subprocess
import sys

import pytest
import sympy

import symrm as rm
from symrm.cli import main


def run(capsys, *arguments):
    status = main(["law", *arguments])
    return status, *capsys.readouterr()


def test_the_main_job_as_a_program():
    command = [sys.executable, "-m", "symrm", "law", "XY + YX + X^2"]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for part in (
        "S**3*z - S**2*(z + 1) - S*z - 1",
        "-1.7538885828",
        "5.9529403070",
        "60, 267, 1254",
    ):
        assert part in out


def test_json_is_exact(capsys):
    _, out, _ = run(capsys, "XY+YX+X²", "--json", "--at", "1", "--digits", "50", "--moments", "2")
    found = json.loads(out)
    assert found["moments"] == ["1", "4"]
    assert found["at"][0]["pdf"] == "0.17946982788645723744064965440402223611726532801242"
    edge = found["support"][0][1]
    assert str(sympy.sympify(edge["exact"]).evalf(50)) == edge["decimal"]


def test_named_laws_symbols_and_leading_minus(capsys):
    assert "Max(0, 1 - 1/gamma) at 0" in run(capsys, "marchenko_pastur(gamma)")[1]
    assert "[-4, 0]" in run(capsys, "-X^2", "--at", "-1/3")[1]
    assert "has no moments" in run(capsys, "cauchy()")[1]
    assert r"\mu(\{0\}) &= \frac{1}{2}" in run(capsys, "W", "--let", "W=wishart(2)", "--latex")[1]


def test_check_and_plot(capsys, tmp_path):
    status, out, _ = run(
        capsys, "X + 1", "--check", "--seed", "0", "--plot", str(tmp_path / "a.png")
    )
    assert status == 0
    assert "passed" in out.lower()
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["XY"], "real"),
        (["X +* Y"], "^"),
        (["X", "--moments", "-1"], "--moments"),
        (["X", "--digits", "1000000"], "--limit digits="),
        (["X", "--plot", "no/such/folder/a.png"], "could not be saved"),
        (["mp(gamma)", "--at", "1"], "--let"),
        (["mp(1)", "--check"], "expression"),
        (["X", "--limit", "digits"], "NAME=SIZE"),
    ],
)
def test_bad_input(capsys, arguments, cause):
    status, out, err = run(capsys, *arguments)
    assert (status, out) == (2, "")
    assert cause in err


def test_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert rm.__version__ in capsys.readouterr().out
