import numpy as np
import pytest
import sympy
from flint import fmpq

from symrm.exact.expressions import polynomial_expr, square_root
from symrm.exact.printing.typesetting import scalar_text

x = sympy.symbols("x:12")
GENERATORS = [
    x[8:],
    (sympy.pi, x[0], sympy.Function("f")(x[0]), sympy.IndexedBase("k")[1], sympy.Dummy("x0")),
    (sympy.sqrt(2), x[0], sympy.I),
    (1 / sympy.cbrt(x[0] ** 2 + 4), x[0], x[1]),
]


@pytest.mark.parametrize("generators", GENERATORS)
def test_polynomials_are_in_sympys_canonical_form(generators):
    rng = np.random.default_rng(0)
    numbers = [fmpq(1), fmpq(1), fmpq(-1), fmpq(1, 2), fmpq(2), fmpq(-7), fmpq(-2, 3), fmpq(5, 3)]
    for _ in range(30):
        exponents = rng.choice([0, 0, 0, 0, 1, 1, 2, -1], (25, len(generators))).tolist()
        terms = {tuple(row): numbers[rng.integers(len(numbers))] for row in exponents}
        expected = sympy.Add(
            *(
                sympy.Mul(sympy.Rational(int(c.p), int(c.q)), *map(pow, generators, row))
                for row, c in terms.items()
            )
        )
        assert polynomial_expr(generators, terms.items()) == expected


def test_text_reads_back():
    value = sympy.expand((x[10] - x[2] / 3 + 1) ** 3 * -x[1]) + sympy.sqrt(x[0] + x[1] / 2)
    assert sympy.sympify(scalar_text(value)) == value


def test_the_root_of_a_fraction_is_written_as_sympy_writes_it():
    fractions = ["0", "-3", "4", "12", "9/4", "1/2", "50/27", "1e-31", f"{3**50}/7"]
    for value in map(sympy.Rational, fractions + [str(k**-2.5) for k in range(2, 20)]):
        assert square_root(value) == sympy.sqrt(value)
