import random

import pytest
import sympy

import symrm as rm
from symrm.matrices.parser import parse_definitions, parse_matrix_or_law, parse_scalar

n, i, half = rm.n, sympy.I, sympy.S.Half
gamma, lam, sigma, t = sympy.symbols("gamma lambda sigma t")
X, Y, X1, X2, Sigma = map(rm.Wigner, ("X", "Y", "X1", "X2", "Sigma"))
G, C = rm.Gaussian("G", n / 2, n), rm.Gaussian("C", field="complex")
W = rm.Wishart("W", 0.5)

SPELLINGS = {
    X * Y: ["XY", "X*Y", "X @ Y", "X Y", "X·Y", r"X \cdot Y", "(X)(Y)", "𝑋𝑌", "\ufeff X\u00a0Y\n",
            r"$\mathbf{X}\,\mathbf{Y}$", r"\left[X\right]{Y}"],
    X**2: ["X^2", "X**2", "X²", "X^{2}", "XX", "X^(2)", "X^2^T", "X ^ 2.0"],
    X / 2: ["X/2", "0.5 X", ".5X", "1/2 X", "½X", r"\frac{X}{2}", r"\frac12 X", "5e-1X", "X÷2"],
    X / 3: ["X/3", "0.3333333333333333 X"],
    X1 * X2: ["X1 X2", "X1X2", "X_1X_2", "X₁X₂", "X_{1} X_{2}"],
    i * (X * Y - Y * X): ["i(XY - YX)", "i(XY − YX)", "1j*(X*Y–Y*X)", r"\mathrm{i}(XY-YX)"],
    -(X**2) * Y + 1: ["-X^2Y+1", "I - X²Y", "+1 + -X^2 Y", "I_n - X^2Y"],
    G * G.T / n: ["GG^T/n", "GG'/n", "GGᵀ/n", "G*G.T/n", "1/n GG^*", r"\frac{1}{n}GG^\top",
                  r"G G^{\mathsf{T}}/n", "G transpose(G)/n", "GG^t/n", "GG’/n", "GG^⊤/n"],
    G.T * G: ["G^TG", "GᵀG", "G'G", "G^*G", r"G^{\prime}G"],
    C * C.H: ["CC^*", "CC^H", "CC†", r"CC^\dagger", "C C.H", "CCᴴ", r"CC^{\ast}"],
    C.T.inv(): ["C^-T", "C^{-T}", "C⁻ᵀ", "(C^T)^-1"],
    (W + lam).inv(): ["(W+λ)^-1", "(W+λI)⁻¹", r"(W+\lambda I)^{-1}", "inv(W+lambda)", "1/(W+λ)",
                      "(W + lambda).inv()", "(W+λ)**(-1)"],
    W * (W + 1) ** -2: ["W(W+1)^-2", "W(W+I)⁻²"],
    W.sqrt() * X: ["sqrt(W)X", "W^(1/2)X", "W^{1/2}X", r"\sqrt{W}X", "√W X", "W.sqrt()*X", "W^0.5X",
                   r"W^{\frac{1}{2}}X"],
    gamma * X + sigma**2 * Sigma: ["gamma X + sigma^2 Sigma", "γX+σ²Σ", r"\gamma X+\sigma^2\Sigma",
                                   "gammaX + Σσ^2"],
    t * (X + Y) * sympy.pi / sympy.sqrt(2): ["t(X+Y)pi/sqrt(2)", "π t (X+Y)/√2"],
    (G * X / sympy.sqrt(n)).apply("relu"): ["relu(GX/sqrt(n))", "ReLU(GX/√n)",
                                            r"\operatorname{ReLU}(GX/\sqrt{n})",
                                            "(GX/sqrt(n)).apply('relu')"],
    G.apply(t**2 - 1): ["G.apply(t^2-1)"],
    rm.block([[0, G], [G.T, 1]]): ["[[0, G], [G', I]]", "block([[0,G],[G.T,1]])",
                                   r"\begin{pmatrix} 0 & G \\ G^T & I \end{pmatrix}"],
}  # fmt: skip


@pytest.mark.parametrize("matrix", SPELLINGS, ids=repr)
def test_spellings(matrix):
    for text in (*SPELLINGS[matrix], repr(matrix)):
        assert rm.parse(text, [G, C, W]) == matrix, text


@pytest.mark.parametrize("matrix", [m for m in SPELLINGS if m != G.apply(t**2 - 1)], ids=repr)
def test_latex_reads_back(matrix):
    assert rm.parse(matrix.to_latex(), [G, C, W]) == matrix


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("XY + * X", r"position 6:\n  XY \+ \* X\n       \^"),
        ("X² + (Y", "Expected '\\)'"),
        ("", "end of the text"),
        ("XX*", r"X\^\*"),
        ("X 2", "ambiguous"),
        ("X/2n", "ambiguous"),
        ("X^1/2", "ambiguous"),
        ("X^{(1)}", "ambiguous"),
        ("I*(XY-YX)", "ambiguous"),
        ("[X, Y]", "commutator"),
        ("σ(XY)", "ambiguous"),
        ("t(X)", "ambiguous"),
        ("exp(X)", "ambiguous"),
        ("CC'", "ambiguous"),
        ("X/Y", "commute"),
        ("0,5X", "found ','"),
        ("xy + yx", "not a known name"),
        ("x*y + y*x", "capital"),
        ("X - z", "rm.z"),
        ("GG", "columns"),
        ("X/0", "zero"),
        (r"\bar X", "LaTeX command"),
        ("__import__('os')", "no meaning"),
        ("9^9^9^9 X", "limit"),
        ("pi^pi^pi^pi^pi X", "limit"),
        ("exp(exp(exp(exp(9)))) X", "limit"),
        ("exp(-" * 25 + "2" + ")" * 25 + "X", "limit"),
        ("1e999999999 X", "limit"),
        ("(10^400 X)^9999", "limit"),
        ("((X^9999)^9999)", "limit"),
        ("gaussian((a+b+c)^999 n)", "limit"),
        ("(" * 500 + "X" + ")" * 500, "limit"),
        ("X" + "^-1" * 500, "limit"),
        ("X+" * 20_000 + "X", "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, message):
    with pytest.raises(rm.SymrmError, match=message):
        rm.parse(text, [G, C])


def test_definitions_in_python():
    positive = sympy.Symbol("gamma", positive=True)
    V = rm.Wishart("V", positive)
    assert rm.parse("γV", [V]) == positive * V
    assert rm.parse("γV", {"V": V, "γ": 0.5}) == rm.Wishart("V", 0.5) / 2
    assert rm.parse("ridge + σ(XB)", {"ridge": 2, "sigma": "tanh", "B": [1, 2]}) == 2 + (
        X * rm.Invariant("B", [1, 2])
    ).apply("tanh")


def test_definitions_in_text():
    found = parse_definitions(
        ["P = XY+YX", "A=wishart(gamma)", "gamma=1/2", "B=discrete(-1, 1)", "X=haar(complex)",
         "G=Gaussian(n/2, cols=n)", "T=G^T G", "D=invariant(mp(2), size=n/2, field=complex)"]
    )  # fmt: skip
    U = rm.Haar("X", field="complex")
    assert found == {
        "P": U * Y + Y * U,
        "A": rm.Wishart("A", half),
        "gamma": half,
        "B": rm.Invariant("B", rm.Discrete([-1, 1])),
        "X": U,
        "G": G,
        "T": G.T * G,
        "D": rm.Invariant("D", rm.MarchenkoPastur(2), n / 2, field="complex"),
    }
    assert parse_scalar("2gamma - 1/3", found) == sympy.Rational(2, 3)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["A"], "name=value"),
        (["A=1", "A=2"], "two"),
        (["A=B+1", "B=2A"], "itself"),
        (["n=3"], "fixed meaning"),
        (["2A=1"], "name needs"),
        (["A=wishart"], "ratio"),
        (["A=wishart(-1)"], "positive"),
        (["A=wishrat(1)"], "not a known name"),
        (["A=wigner()+wigner()"], "needs a name"),
    ],
)
def test_bad_definitions(lines, message):
    with pytest.raises(rm.SymrmError, match=message):
        parse_definitions(lines)


def test_named_laws():
    mp, sc = rm.MarchenkoPastur(half), rm.Semicircle()
    spellings = ["MarchenkoPastur(1/2)", "marchenko-pastur(0.5)", "mp(ratio=1/2)", "MP(1/2, 1)",
                 "Marchenko–Pastur(½)", "marchenko_pastur(1/2, variance=1)"]  # fmt: skip
    assert all(parse_matrix_or_law(text) == mp for text in spellings)
    cases = {
        "free_add(semicircle, mp(1/2))": rm.free_add(sc, mp),
        "sc ⊞ mp(1/2)": rm.free_add(sc, mp),
        "mixture([sc, mp(1/2)], weights=[1/3, 2/3])": rm.mixture([sc, mp], [1 / 3, 2 / 3]),
        "sample_covariance([3, 15], 1/5)": rm.SampleCovariance([3, 15], 0.2),
        "discrete(0, 1, weights=[1/4, 3/4])": rm.Discrete([0, 1], [0.25, 0.75]),
        "compress(free_power(KestenMcKay(3), 2), 1/2)": rm.compress(
            rm.free_power(rm.KestenMcKay(3), 2), half
        ),
        "mp(1/2).pushforward(1/t)": mp.pushforward(lambda x: 1 / x),
        "from_equation(S^2 + zS + 1)": sc,
        "from_r_transform(z)": sc,
    }
    cases["from_scipy('binom', 1, 1/2)"] = rm.Discrete([0, 1])
    for text, law in cases.items():
        assert parse_matrix_or_law(text).moments(4) == law.moments(4), text


PIECES = [
    *"XYGIinte29()()[]{},+-*/^'.²⁻¹γ_= ", "1/2", "0", "1e99", "sqrt", "inv(", "exp(", "log(", "^T",
    "relu(", ".apply(", r"\frac", "mp(", "discrete(", "wishart(", "gaussian(", "free_add(", "sc",
    "mixture(", "invariant(", "ratio=", "complex", "'a'", "block(", "⊞", "9^9", "\\", "\0", "٣",
]  # fmt: skip


def test_nothing_but_our_errors_comes_out():
    rng, accepted = random.Random(0), 0
    for _ in range(3000):
        text = "".join(rng.choices(PIECES, k=rng.randint(1, 7)))
        text += ")" * (text.count("(") - text.count(")"))
        try:
            accepted += bool(repr(parse_matrix_or_law(text, [G])))
        except rm.SymrmError as error:
            assert str(error)
    assert accepted > 100


@pytest.mark.parametrize(
    "text",
    [
        "“XY + YX”",
        "`XY\u00a0+\u200e YX`",
        "$$P := XY + YX.$$",
        r"\begin{align*} M &= XY \\[2pt] &+ YX, \label{eq:m} \end{align*}",
        "XY + (XY)⊤",
        r"XY + (XY)\top",
    ],
)
def test_a_pasted_formula(text):
    assert rm.parse(text) == rm.parse("XY + YX")


def test_accents_and_indices_after_a_power():
    assert (
        repr(rm.parse(r"\hat\Sigma^2 + \widetilde{X} + X^2_1")) == "Sigma_hat**2 + X_tilde + X1**2"
    )


@pytest.mark.parametrize("text", ["X⁺Y", "XᴬY", "①X", "0,5 X", "[[1,000, X]]"])
def test_what_would_change_its_meaning_when_made_plain(text):
    with pytest.raises(rm.InputError):
        rm.parse(text)
