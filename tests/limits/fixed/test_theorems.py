"""Printed theorems: as short as those of the papers, and true.

The printed equations are solved here with NumPy and SciPy alone, and compared with formulas from
the papers or with the numerical route, which has a derivation of its own.
"""

import pickle
import re
import shutil
import subprocess
from functools import cache

import numpy as np
import pytest
import sympy
from scipy.optimize import brentq
from sympy import Rational, sqrt

import symrm as rm
from symrm import n
from symrm.matrices.fixed import fixed_letters

gamma, ridge, phi, psi, a, b = sympy.symbols("gamma lambda phi psi a b", positive=True)
zeta, beta, sigma = sympy.symbols("zeta beta sigma", positive=True)
p, SIDE = gamma * n, 8
NUMBERS = {gamma: 1.5, ridge: 0.3, phi: 0.8, psi: 0.7, a: 0.6, b: 0.9}
NUMBERS |= {zeta: 0.5, beta: 0.25, sigma: 0.4}
Sigma, Sigma2, T, Theta = (rm.Fixed(x, size=p) for x in ("Sigma", "Sigma2", "T", "Theta"))


def covariance(name, population, samples=n):
    X = rm.Gaussian(name, samples, p) * population.sqrt()
    return X.T * X / n


def bias_and_variance(C, test):
    R = (C + ridge).inv()
    return [ridge**2 * Theta * R * test * R, gamma * test * R * C * R]


def projections():
    C, P = covariance("Z", Sigma), rm.Gaussian("P", p, psi * n) / sqrt(n)
    R = P * (P.T * C * P + ridge).inv() * P.T
    return [Theta * (1 - C * R) * Sigma * (1 - R * C), gamma * Sigma * R * C * R]


def tangent_kernel():
    """The parts of the test error that come from the signal and from the noise."""
    d, m = phi * n, phi * n / psi
    X, W, noise = rm.Gaussian("X", d, n), rm.Gaussian("W", m, d), rm.Gaussian("N", m, n)
    F = sqrt(zeta) * W * X / sqrt(d) + sqrt(beta) * noise
    R = (F.T * F / m + sigma * X.T * X / d + ridge).inv()
    A = sqrt(zeta) * W.T * F / (m * sqrt(d)) + sigma * X / d
    miss, rest = 1 - A * R * X.T, beta * F.T * F / m**2
    return [miss.T * miss + X * R * rest * R * X.T, n * R * (A.T * A + rest) * R]


# With the number of unknowns in the papers.
PAPERS = {
    "ridge": (bias_and_variance(covariance("Z", Sigma), Sigma), 1),
    "shift": (bias_and_variance(covariance("Z", Sigma), T), 1),
    "groups": (
        bias_and_variance(covariance("Z", Sigma, a * n) + covariance("Z2", Sigma2, b * n), Sigma),
        4,
    ),
    "projections": (projections(), 1),
    "tangent": (tangent_kernel(), 4),
}


@cache
def paper(name):
    return rm.fixed_point_system(PAPERS[name][0])


def values_for(matrices):
    rng = np.random.default_rng(0)
    values = {x: NUMBERS[x] for matrix in matrices for x in matrix.free_symbols - {n}}
    for letter in fixed_letters(*matrices):
        root = rng.normal(size=(SIDE, 2 * SIDE))
        values[letter] = root @ root.T / (2 * SIDE) if letter.self_adjoint else root[:, :SIDE] / 4
    return values


def read(text, names):
    """Evaluate one printed formula, in which * between matrices is their product."""
    return eval(text.replace(".sqrt()", "**0.5"), {}, names)


def residuals_and_values(system, values):
    """Read the printed text itself at the solution; `np.matrix` gives * and ** their meaning."""

    class Plain(np.matrix):
        def __add__(self, other):
            return np.add(self, other * np.eye(SIDE) if np.isscalar(other) else other)

    solution = {str(x): y for x, y in system.subs(values).solve().items()}
    names = {str(x): Plain(y) if np.ndim(y) else y for x, y in values.items()} | solution
    names = {x.replace("lambda", "ridge"): y for x, y in names.items()}
    names["tr"] = lambda matrix: np.trace(matrix) / SIDE
    text = re.sub(r"\n {4,}", " ", str(system)).replace("lambda", "ridge")
    claims, equations, legend, _ = re.split(r"\n(?:where|with|and the .*)\n", text)
    for name, side in (line.strip().split(" = ") for line in legend.splitlines()):
        if not re.fullmatch(r"[CRFA]\d?", name):  # those are random
            names[name] = read(side, names)
    sides = (line.strip().split(" = ") for line in equations.splitlines())
    residuals = [read(side, names) - names[unknown] for unknown, side in sides]
    return residuals, [read(line.split(" ≈ ")[1], names) for line in claims.splitlines()]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("name", PAPERS)
def test_the_theorems_of_papers_are_short_and_true_as_printed(name):
    system, (matrices, count) = paper(name), PAPERS[name]
    lines = str(system).splitlines()
    assert len(system.unknowns) == len(system.definitions) == count
    assert len(lines) <= 25
    assert max(map(len, lines)) <= 100
    residuals, found = residuals_and_values(system, values := values_for(matrices))
    assert residuals == pytest.approx([0] * count, abs=1e-10)
    assert found == pytest.approx(system.subs(values).numbers(), 1e-9)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_each_fits_half_a_page(tmp_path):
    equivalent = rm.deterministic_equivalent(PAPERS["groups"][0][0])
    measure = r"\sbox0{$\displaystyle %s$}\typeout{SIZE \the\wd0,\the\dimexpr\ht0+\dp0}"
    body = "\n".join(measure % x.to_latex() for x in (*map(paper, PAPERS), equivalent))
    head = r"\documentclass{article}\usepackage{amsmath}\begin{document}"
    (tmp_path / "a.tex").write_text(head + body + r"\end{document}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "a.tex"]
    options = {"check": True, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    output = subprocess.run(command, cwd=tmp_path, **options).stdout
    sizes = np.array(re.findall(r"SIZE ([\d.]+)pt,([\d.]+)pt", output), float)
    assert len(sizes) == len(PAPERS) + 1
    # The line of an article, and half of the nine inches between the margins of a letter page.
    assert (sizes <= [345, 325]).all()


def test_ridge_regression_is_in_kappa_and_the_degrees_of_freedom():
    lines = [line.strip() for line in str(paper("ridge")).splitlines()]
    assert lines[1] == "tr(gamma*Sigma*R*C*R) ≈ gamma*df2/(1 - gamma*df2)"
    assert "kappa = lambda + gamma*kappa*df1" in lines
    assert "df2 = tr(Sigma**2*(Sigma + kappa)**-2)" in lines


def test_the_error_of_the_tangent_kernel_is_that_of_leaving_one_out():
    system = paper("tangent")
    g1, _, h1, h2 = system.unknowns
    assert system.values == (h2 / (phi * g1**2), h1 / g1**2 - 1)


@pytest.mark.parametrize(("d", "m"), [(phi * n, psi * n), (n / 2, 2 * n)])
def test_the_tangent_kernel_as_it_is_typed_has_four_unknowns_too(d, m):
    relu = rm.as_activation("relu")
    X, X0, W = rm.Gaussian("X", d, n), rm.Gaussian("X0", d, n), rm.Gaussian("W", m, d)

    def kernel(A, B):
        F, G = (W * Z / sqrt(d) for Z in (A, B))
        slopes = F.apply(relu.derivative).T * G.apply(relu.derivative) / m
        return rm.hadamard(A.T * B / d, slopes) + F.apply(relu).T * G.apply(relu) / m

    variance = kernel(X0, X) * (kernel(X, X) + ridge) ** -2 * kernel(X, X0)
    system, values = rm.fixed_point_system(variance), {phi: 0.5, psi: 2, ridge: 0.1}
    assert len(system.definitions) == 4
    assert len(str(system).splitlines()) <= 30
    g1, _, h1, _ = system.unknowns
    assert system.value == h1 / g1**2 - 1
    given = system.subs({x: values[x] for x in variance.free_symbols - {n}})
    assert float(given.value.subs(given.solve())) == pytest.approx(given.numbers()[0], 1e-9)


def test_subs_takes_an_expression():
    variance, values = PAPERS["shift"][0][1], {Sigma: [1, 2, 4], gamma: 2, ridge: 0.3}
    expected = float(rm.ridge_risk(2, 0.3, population=[1, 2, 4]).variance)
    doubled = rm.fixed_point_system(variance).subs(T, 2 * T).subs({T: Sigma, **values})
    assert float(doubled.value.subs(doubled.solve())) == pytest.approx(2 * expected)
    assert float(rm.trace(variance).subs({T: Sigma, **values})) == pytest.approx(expected)
    swapped = rm.fixed_point_system(variance).subs({T: Sigma, Sigma: T})
    assert "df1 = tr(T*(T + kappa)**-1)" in str(swapped)
    with pytest.raises(rm.InputError, match="symmetric matrix"):
        swapped.subs(T, T * Sigma)


def test_the_matrix_between_the_resolvents_is_chosen_for_few_unknowns():
    R = (covariance("Z", Sigma, a * n) + covariance("Z2", Sigma2, b * n) + ridge).inv()
    assert len(rm.fixed_point_system([Sigma * R * T * R, Theta * R * Sigma * R]).unknowns) == 4


@pytest.mark.parametrize(
    "population",
    [np.diag([1.0, 2, 4]), [1, 2, 4], np.repeat([1.0, 2, 4], 50), rm.Discrete([1, 2, 4])],
    ids=["array", "list", "data", "law"],
)
def test_subs_takes_an_array_eigenvalues_or_a_law(population):
    t = np.array([1, 2, 4])
    kappa = brentq(lambda k: k - 0.3 - 2 * k * np.mean(t / (t + k)), 0.3, 9, xtol=1e-14)
    freedom = 2 * np.mean(t**2 / (t + kappa) ** 2)
    variance, values = PAPERS["ridge"][0][1], {Sigma: population, gamma: 2, ridge: 0.3}
    system = pickle.loads(pickle.dumps(rm.fixed_point_system(variance).subs(values)))
    assert list(system.solve().values()) == pytest.approx([kappa], 1e-10)
    assert float(system.value.subs(system.solve())) == pytest.approx(freedom / (1 - freedom), 1e-10)
    assert float(rm.trace(variance).subs(values)) == pytest.approx(freedom / (1 - freedom), 1e-10)


S, D, M = rm.Fixed("S"), rm.Fixed("D"), rm.Fixed("M", size=(n, n))
A, B = rm.Invariant("A", [1, 2, 4]), rm.Invariant("B", [1, 3])
X, Y, W, G = rm.Wigner("X"), rm.Wigner("Y"), rm.Wishart("W", gamma), rm.Gaussian("G") / sqrt(n)
U, V = rm.Haar("U"), rm.Haar("V", n, n / 2)
C = S.sqrt() * W * S.sqrt()
MODELS = {
    "two ridges": D * (C + ridge).inv() * S * (C + a).inv(),
    "signal and noise": D * ((M + G) * (M + G).T + ridge) ** -2,
    "complex points": (S + X - sympy.I).inv() * D * (S + X + sympy.I).inv(),
    "rotated": (S + U * D * U.T + ridge).inv(),
    "compressed": (V.T * S * V + ridge).inv(),
    "blocks": (rm.block([[S, G], [G.T, D]]) + 4).inv(),
    "nested": ((C + ridge).inv() + D + a).inv(),
    "no ridge": (A + B).inv(),
    "between invariant ones": (A * S * A + ridge).inv(),
    "complex spectrum": (A * G + X + 12).inv(),
    "complex spectrum beside fixed": (S + X + G * D / 2 + 6).inv(),
    "projected": (V * V.T * S * V * V.T + ridge).inv() * D,
    "rotated and shifted": (U * S * U.T + U * D + D * U.T + 9).inv(),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_unknown_is_the_trace_that_it_is_said_to_be(name):
    system = rm.fixed_point_system(MODELS[name]).subs(values_for([MODELS[name]]))
    solution = system.solve()
    assert solution
    for equation in system.equations:
        assert complex(equation.rhs.subs(solution)) == pytest.approx(solution[equation.lhs], 1e-9)
    assert complex(system.value.subs(solution)) == pytest.approx(system.numbers()[0], 1e-9)


def test_the_equivalent_of_a_free_sum_is_subordinate_to_its_fixed_term():
    """With G = tr (A + S + λ)⁻¹ = tr (S + κ)⁻¹, the other subordination is 1/G + λ − κ."""
    values = np.array([1.0, 2, 5])
    equivalent = rm.deterministic_equivalent((A + S + ridge).inv())
    name = re.search(r"≈ \(S \+ (\w+)\)\*\*-1\n", str(equivalent))[1]
    kappa = equivalent.subs({S: values, ridge: 0.3}).solve()[sympy.Symbol(name)]
    G = np.mean(1 / (values + kappa))
    assert np.mean(1 / (np.array([1, 2, 4]) + 1 / G + 0.3 - kappa)) == pytest.approx(G)


def test_a_theorem_does_not_depend_on_the_order_of_names():
    for outer, inner in (A, B), (B, A):
        assert len(rm.fixed_point_system((outer * inner * outer + ridge).inv()).definitions) == 2


def test_two_resolvents_of_three_free_terms_keep_an_unknown_for_each():
    other = rm.Haar("U2")
    R = (U * S * U.T + other * D * other.T + C + ridge).inv()
    system = rm.fixed_point_system(R * D * R).subs(values_for([R]))
    assert len(system.unknowns) == 6
    assert float(system.value.subs(system.solve())) == pytest.approx(system.numbers()[0], 1e-9)


def test_an_unknown_that_is_zero_is_not_divided_by():
    with pytest.raises(rm.NoEquationError, match="divide by 0"):
        rm.fixed_point_system((U * S * U.T * D * U * S * U.T + 1).inv())


def test_an_inverse_with_a_complex_spectrum_needs_no_infinite_unknown():
    """Inside the ring the Neumann series is in U*·S, and its terms are orthogonal."""
    R, values = (U + S).inv(), np.array([0.1, 0.2, 0.6])
    general = rm.fixed_point_system([R * U, R * R.T])
    assert str(general).endswith("provided that\n  U + S has no ring of eigenvalues around 0")
    inside, outside = general.subs(S, values), general.subs(S, 1 / values)
    assert inside.solve() == outside.solve() == {}
    variance = np.mean(values**2)
    assert list(map(float, inside.values)) == pytest.approx([1, 1 / (1 - variance)])
    assert list(map(float, outside.values)) == pytest.approx([0, variance / (1 - variance)])
    assert "provided" not in str(inside)
    with pytest.raises(rm.NoMomentsError, match="enclosed"):
        str(rm.fixed_point_system((A * U + S).inv()).subs(S, values))


def test_the_theorem_outside_a_ring_is_not_stated_inside_it():
    """There the traces are 10/9 and 1, and the series in U gives 0."""
    W, V = rm.Wishart("W", Rational(1, 10)), rm.Haar("V")
    for ring in U * W + 0.1, U + V / 2 + 0.1:
        with pytest.raises((rm.AccuracyError, rm.NoMomentsError)):
            str(rm.deterministic_equivalent(ring.inv() * U))
    assert str(rm.deterministic_equivalent((U * W + 2).inv() * U)).endswith("≈ 0")


def test_a_real_equivalent_is_a_real_array():
    resolvent = (A * rm.Wishart("W", 2) * A + 1).inv()
    array = rm.deterministic_equivalent(resolvent).to_array(2)
    assert np.isrealobj(array)
    assert array == pytest.approx(float(rm.trace(resolvent)) * np.eye(2))


def test_no_unknown_is_a_multiple_of_another():
    assert len(rm.fixed_point_system(MODELS["nested"]).unknowns) == 1


def test_like_samples_share_their_unknown():
    """Two ridgeless fits have the covariance s/(1 − s), if they share s·p samples."""
    common, *own = (covariance(name, Sigma, n / 2) for name in ("Z0", "Z1", "Z2"))
    first, second = ((common + x + ridge).inv() for x in own)
    system = rm.fixed_point_system(gamma * Sigma * first * common * second)
    assert len(system.unknowns) == 1
    given, share = system.subs({Sigma: [1, 1], gamma: 2, ridge: 1e-9}), 1 / 4
    assert float(given.value.subs(given.solve())) == pytest.approx(share / (1 - share), 1e-7)


def test_a_theorem_is_not_stated_where_its_unknowns_are_infinite():
    first, second = rm.Invariant("H", [-1, 1]), rm.Invariant("K", [-1, 1])
    matrix = first * (first + second / 2).inv()  # it is (1 + U/2)⁻¹ for a Haar unitary U
    assert rm.fixed_point_system(matrix).value == 1
    with pytest.raises(rm.NoEquationError, match="each trace alone"):
        rm.fixed_point_system([matrix, matrix**2])


def test_nor_in_a_hole_of_a_complex_spectrum():
    assert rm.fixed_point_system((U - Rational(1, 2)).inv()).value == 0
    assert rm.fixed_point_system((U - 2).inv()).value == -Rational(1, 2)
    assert rm.fixed_point_system((G - 2).inv() * (G.T - 2).inv()).value == Rational(1, 3)
    with pytest.raises(rm.NoEquationError, match="rational"):
        rm.fixed_point_system((A.exp() * U - 1).inv())


def test_an_equivalent_prints_each_factor_before_its_matrix():
    Z, given = rm.Gaussian("Z", 20, 40), rm.Fixed("S", np.eye(20) + 0.01)
    equivalent = rm.deterministic_equivalent((given.sqrt() * Z * Z.T * given.sqrt() / 40 + a).inv())
    assert str(equivalent).startswith("(C + a)**-1 ≈ (kappa/a)*(S + kappa)**-1\n")
    assert "C = S.sqrt()*Z*Z.T*S.sqrt()/40\n" in str(equivalent)
    assert r"\frac{\kappa}{a} \left(S + \kappa\right)^{-1}" in equivalent.to_latex()


def test_solve_names_what_is_missing():
    with pytest.raises(rm.UnboundParameterError, match="entries of S"):
        rm.fixed_point_system((S + X + 3).inv()).solve()
    with pytest.raises(rm.UnboundParameterError, match="lambda"):
        rm.fixed_point_system((X + ridge).inv()).solve()


def test_subs_keeps_the_unknowns_but_not_past_a_pole():
    system = paper("groups")
    assert system.subs({a: 1, b: 1}).subs(gamma, 2).unknowns == system.unknowns
    shift = sympy.Symbol("c", real=True)
    ridgeless = rm.fixed_point_system((C + shift).inv()).subs({shift: 0, S: [1, 2], gamma: 0.5})
    assert float(ridgeless.value) == pytest.approx(1.5)
    with pytest.raises(rm.SymrmError, match="kernel"):
        _ = rm.fixed_point_system(W.inv()).subs(gamma, 2).value
    with pytest.raises(rm.InputError, match="at most 1/2 of its size"):
        _ = rm.fixed_point_system(C.inv()).subs(gamma, 2).value


def test_a_ridge_that_is_a_number_needs_no_search_for_regions():
    assert rm.fixed_point_system((X * Y * X + Y * W * Y + A + 3).inv()).definitions


def test_the_samples_of_a_wishart_matrix_need_not_be_a_whole_number():
    def printed(size):
        S = rm.Diagonal("S", np.linspace(1, 2, 50), size)
        C = S.sqrt() * rm.Wishart("V", 3, size) * S.sqrt() + rm.Wishart("W", 2, size)
        return str(rm.trace(ridge * S * (C + ridge).inv()))

    assert printed(1000) == printed(300)
