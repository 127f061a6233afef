import json

import pytest

from symrm.cli import main


@pytest.fixture
def run(capsys):
    def call(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr().out

    return call


@pytest.mark.parametrize(
    ("arguments", "kind", "expected"),
    [
        (["--order", "2"], "free", ["m1", "m2 - m1**2"]),
        (["mp(c)", "--order", "3"], "free", ["1", "c", "c**2"]),
        (["A + X", "--let", "A=wishart(1/2)", "--order", "3"], "free", ["1", "3/2", "1/4"]),
        (["poisson(λ)", "--order", "2"], "classical", ["lambda", "lambda"]),
        (["Chi-Square(k)", "--order", "3"], "classical", ["k", "2*k", "8*k"]),
        (["normal(std=0.1, mean=2)", "--order", "3"], "classical", ["2", "1/100", "0"]),
        (["binomial(n, p)", "--order", "1"], "classical", ["n*p"]),
        (["gaussian"], "free", ["0", "1", "0", "1", "0", "4"]),
        (["1, 1, 1, 1", "--solve-for", "moments"], "free", ["1", "2", "5", "14"]),
        *(
            ([text], "boolean", ["-1", "1/2"])
            for text in ("-1,3/2", "[-1, 1.5]", "(−1, 3/2,)", "-1 15e-1", "{-1, sqrt(9/4)}")
        ),
    ],
)
def test_table_sources(run, arguments, kind, expected):
    assert (
        json.loads(run("table", *arguments, "--kind", kind, "--json"))["columns"][kind] == expected
    )


def test_table_formats(run):
    assert run("table", "1, 3", "--kind", "all", "--csv").splitlines() == [
        "order,moments,classical,free,boolean,monotone",
        "1,1,1,1,1,1",
        "2,3,2,2,2,2",
    ]
    assert run("table", "1, 3").split()[-4:] == ["2", "3", "2", "2"]
    assert run("table", "1, 3", "--markdown").endswith("| 2 | 3 | 2 | 2 |\n")
    assert run("table", "1, 3", "--latex") in run("table", "1, 3", "--document")


def test_partitions(run, tmp_path):
    assert run("partitions", "3", "--blocks", "2").splitlines()[0] == "{{1, 2}, {3}}"
    assert run("partitions", "4", "--blocks", "2", "--count") == "7\n"
    assert len(json.loads(run("partitions", "5", "--noncrossing", "--json"))) == 42
    assert json.loads(run("partitions", "3", "--pairs", "--json")) == []
    assert run("partitions", "4", "--pairs", "--interval", "--csv") == "0,0,1,1\n"
    assert len(run("partitions", "90", "--first", "3").splitlines()) == 3
    seeded = ("partitions", "9", "--random", "2", "--seed", "1", "--draw")
    assert run(*seeded) == run(*seeded)
    for text in ("1,4|2,3|5", "{{1, 4}, {2, 3}, {5}}", "(1 4)(2 3)(5)"):
        assert "Kreweras complement: {{1, 3}, {2}, {4, 5}}" in run("partitions", text)
    run("partitions", "3", "--plot", str(tmp_path / "lattice.svg"))
    assert "<svg" in (tmp_path / "lattice.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["table", "6"], "--order 6"),
        (["table", "1, 2 3"], "comma"),
        (["table", "1,,2"], ""),
        (["table", "__import__('os').getcwd()"], ""),
        (["table", "poisson(-1)"], "no distribution poisson(-1)"),
        (["table", "poisson(1, 2)"], "no place"),
        (["table", "beta(2)"], "value for b"),
        (["table", "cauchy"], "no moments"),
        (["table", "--kind", "tensor"], "kind must be"),
        (["table", "--order", "0"], "at least 1"),
        (["partitions", "-1"], "at least 0"),
        (["partitions", "15"], "1,382,958,545"),
        (["partitions", "1,2|2"], "overlap"),
        (["partitions", "four"], "number of elements"),
        (["partitions", "9", "--plot", "unused.png"], "21,147"),
    ],
)
def test_bad_input_is_named(capsys, arguments, cause):
    assert main(arguments) == 2
    assert cause in capsys.readouterr().err


def test_letters_without_a_definition_are_named(capsys):
    for command in (["table", "X^2"], ["derive", "X"], ["table", "X", "--latex"]):
        main(command)
        assert "X taken as a Wigner matrix" in capsys.readouterr().out.splitlines()[-1]
    main(["table", "X", "--csv"])
    printed = capsys.readouterr()
    assert printed.out.startswith("order,") and "Wigner" in printed.err
    main(["table", "X", "--let", "X=wigner()"])
    assert "Wigner" not in capsys.readouterr().out
