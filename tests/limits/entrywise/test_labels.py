"""Labels σ(Xᵀβ) of a teacher that is not linear."""

import numpy as np
import pytest
import sympy
from sympy import Rational, pi, sqrt

import symrm as rm
from symrm import n

t = sympy.Symbol("t")
d = n / 2
X, X0, W = rm.Gaussian("X", d, n), rm.Gaussian("X0", d, n), rm.Gaussian("W", 2 * n, d)
beta = rm.Gaussian("beta", d, 1) / sqrt(d)


def mean_square(column):
    return column.T * column / column.shape[0]


def least_squares_error(f):
    y, y0 = ((Z.T * beta).apply(f) for Z in (X, X0))
    return mean_square(y0 - X0.T * (X * X.T).inv() * X * y)


@pytest.mark.parametrize(
    ("f", "unexplained"),
    [(sympy.sign(t), 1 - 2 / pi), (t**3, 6), ("relu", Rational(1, 4))],
)
def test_least_squares_pays_twice_for_what_is_not_linear(f, unexplained):
    # With twice as many samples as inputs, noise of variance s costs s·(1 + 1).
    assert float(rm.trace(least_squares_error(f))) == pytest.approx(float(2 * unexplained), 1e-12)


def test_two_teachers_of_one_direction_are_correlated():
    g = X.T * beta + rm.Gaussian("noise", n, 1)  # E g⁴·g² = 15·2³
    assert rm.trace(g.apply(t**4).T * g.apply(t**2) / n) == 120


def test_a_function_of_a_gaussian_vector_has_independent_entries():
    signs = rm.Gaussian("u", n, 1).apply(sympy.sign(t))
    resolvent = (X.T * X / n + 1).inv()
    expected = float(rm.trace(resolvent))
    assert float(rm.trace(signs.T * resolvent * signs / n)) == pytest.approx(expected, 1e-12)


def test_random_features_learn_the_signs_of_a_teacher():
    F, F0 = ((W * Z / sqrt(d)).apply("relu") / sqrt(2 * n) for Z in (X, X0))
    y, y0 = ((Z.T * beta).apply(sympy.sign(t)) for Z in (X, X0))
    error = mean_square(y0 - F0.T * F * (F.T * F + 0.1).inv() * y)
    rng = np.random.default_rng(0)
    draws = [rm.sample(error, n=200, rng=rng).item() for _ in range(20)]
    assert float(rm.trace(error)) == pytest.approx(np.mean(draws), abs=4 * np.std(draws) / 20**0.5)


def test_labels_that_other_parts_may_see_are_refused():
    F = (W * X / sqrt(d)).apply("relu") / sqrt(n)
    y = (X.T * beta).apply("relu")
    with pytest.raises(rm.UnsupportedError, match="has the mean"):
        rm.trace(y.T * (F.T * F + 1).inv() * y / n)
    Z, first = rm.Gaussian("Z", 100, 200), rm.Fixed("e", np.eye(100)[0])
    row = (Z.T * first).apply("tanh")  # the first row of the features
    with pytest.raises(rm.UnsupportedError, match="single features"):
        rm.trace(mean_square(Z.apply("tanh") * row / 200))


def test_labels_need_gaussian_entries_of_order_one():
    with pytest.raises(rm.UnsupportedError, match="positive and bounded"):
        rm.trace(mean_square((X.T * beta * sqrt(n)).apply("tanh")))
    with pytest.raises(rm.InputError, match="holds a vector"):
        rm.trace(mean_square((X.T * X * X.T * beta / n).apply("tanh")))


def test_a_random_teacher_needs_many_directions():
    # Its variance βᵀΣβ is random here, and the mean of y² is several times that at its mean.
    data = rm.Diagonal("S", np.arange(1.0, 101) ** -1) * rm.Gaussian("Z", 100, 200)
    with pytest.raises(rm.UnsupportedError, match="effective dimension"):
        rm.trace(mean_square((data.T * rm.Gaussian("b", 100, 1)).apply(t**3)))
    given = rm.Fixed("b", np.eye(100)[1] * 2)
    assert float(rm.trace(mean_square((data.T * given).apply(t**3)))) == pytest.approx(15)


def test_a_teacher_that_is_one_row_of_a_random_matrix_needs_many_directions_too():
    data = rm.Diagonal("S", np.arange(1.0, 101) ** -1) * rm.Gaussian("Z", 100, 200)
    teacher = rm.Gaussian("V", 100, 100) * rm.Fixed("e", np.eye(100)[0])
    with pytest.raises(rm.UnsupportedError, match="effective dimension"):
        rm.trace(mean_square((data.T * teacher).apply(t**3)))


def power_law_data(decay):
    values = np.arange(1.0, 201) ** -decay
    Z = rm.Gaussian("Z", 200, 200)
    first = (Z.T * rm.Fixed("e", np.eye(200)[0])).apply(t**2 - 1)
    return rm.Diagonal("S", np.sqrt(values / values.sum())) * Z, first


def test_features_learn_a_teacher_along_a_main_direction():
    # Samples give about a third of what labels with independent noise would.
    data, y = power_law_data(1)
    F = (rm.Gaussian("V", 200, 200) * data).apply("relu") / sqrt(200)
    with pytest.raises(rm.UnsupportedError, match="along the teacher"):
        rm.trace(y.T * (F.T * F + 0.1).inv() * y / 200)


def test_features_of_a_few_directions_are_refused():
    F = (rm.Gaussian("V", 200, 200) * power_law_data(2)[0]).apply(t**2 - 1) / sqrt(200)
    with pytest.raises(rm.UnsupportedError, match=r"effective dimension is 2\.4"):
        rm.trace((F.T * F + 1).inv())


def test_a_given_teacher_beside_a_kernel():
    data, y = power_law_data(0)
    resolvent = ((data.T * data).apply(sympy.exp(t)) + 0.1).inv()
    wanted = 2 * float(rm.trace(resolvent))  # an even function is all noise, of variance 2 here
    assert float(rm.trace(y.T * resolvent * y / 200)) == pytest.approx(wanted, rel=1e-10)
