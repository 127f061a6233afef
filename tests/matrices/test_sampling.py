import _thread
import signal
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import sympy
from scipy.linalg import eigvalsh_tridiagonal
from scipy.stats import ks_2samp

import symrm as rm
from symrm.matrices.sampling.characteristic import characteristic_roots
from symrm.matrices.sampling.dense import Program
from symrm.matrices.sampling.sizes import Sizes
from symrm.matrices.sampling.waiting import interruptible

n = rm.n
X, Y = rm.Wigner("X"), rm.Wigner("Y")
K = rm.Wigner("K", field="complex")
W, V = rm.Wishart("W", 0.5), rm.Wishart("V", 2)
G = rm.Gaussian("G", n / 2, n)
C = rm.Gaussian("C", n, n / 2, field="complex")


def normal(shape, rng):
    """Gaussian entries that the sampler does not know as such, so it builds dense matrices."""
    return rng.standard_normal(shape)


def assert_mean(values, expected):
    assert abs(values.mean() - expected) < 4.5 * values.std() / np.sqrt(len(values))


def test_expressions_are_evaluated_as_written():
    x, y, k, w, g, c = (rm.sample(leaf, n=6, rng=1) for leaf in (X, Y, K, W, G, C))
    one, inv = np.eye(6), np.linalg.inv
    cases = [
        (X * Y + Y * X + X**5 - 2, x @ y + y @ x + np.linalg.matrix_power(x, 5) - 2 * one),
        ((X * Y) ** 2 * X * Y * X * Y * K, np.linalg.matrix_power(x @ y, 4) @ k),
        (1j * K.T * C * C.T / n + K * X, 1j * k.T @ c @ c.T / 6 + k @ x),
        (C.H.T * C.H, c.conj() @ c.conj().T),
        (G * (W + 0.5) ** -2, g @ inv(w + one / 2) @ inv(w + one / 2)),
        (W.sqrt() * W.sqrt(), w),
        ((G * X / sympy.sqrt(n)).apply("tanh"), np.tanh(g @ x / np.sqrt(6))),
        (rm.block([[0, G], [G.T, 2]]), np.block([[np.zeros((3, 3)), g], [g.T, 2 * one]])),
    ]
    for matrix, expected in cases:
        np.testing.assert_allclose(rm.sample(matrix, n=6, rng=1), expected, atol=1e-10)


def test_common_parts_are_multiplied_once():
    def products(matrix):
        steps = Program([matrix], Sizes(5, matrix), "gaussian")._steps
        return sum(np.matmul in getattr(operation, "args", ()) for operation, _ in steps)

    assert products(X * Y + Y * X) == 1
    assert products(X * Y * X * Y + X * Y) == 2
    assert products(X**16) == 4


@pytest.mark.parametrize("entries", ["gaussian", "signs", "uniform", normal])
def test_second_moments_at_finite_size(entries):
    def squares(matrix):
        return (rm.eigenvalues(matrix, 4, 4000, rng=0, entries=entries) ** 2).mean(axis=1)

    if entries == "signs":
        np.testing.assert_allclose(squares(X), 1 + 1 / 4)
    else:
        assert_mean(squares(X), 1 + 1 / 4)
        assert_mean(squares(K), 1)


@pytest.mark.parametrize(
    "matrix",
    [
        X,
        K,
        W,
        V,
        rm.Wishart("Z", 2, field="complex"),
        G.T * G,
        C.H * C,
        X**3 - X,
        G.T * (G * G.T + 1).inv() * G,
        C * (C.H * C) ** -2 * C.H - 1,
        (W + W**2).sqrt(),
    ],
    ids=repr,
)
def test_models_have_the_distribution_of_dense_matrices(matrix):
    fast = rm.eigenvalues(matrix, 6, 3000, rng=1)
    dense = rm.eigenvalues(matrix, 6, 3000, rng=2, entries=normal)
    for column in range(fast.shape[1]):
        assert ks_2samp(fast[:, column].round(9), dense[:, column].round(9)).pvalue > 1e-4


@pytest.mark.parametrize("field", ["real", "complex"])
@pytest.mark.parametrize("ratio", [0.5, 2])
def test_triangular_wishart_factor(field, ratio):
    matrix = rm.Wishart("W", ratio, field=field) + 1e-30 * X
    values = rm.eigenvalues(matrix, 4, 5000, rng=0)
    assert_mean((values**2).mean(axis=1), 1 + ratio + (field == "real") * ratio / 4)


@pytest.mark.parametrize("beta", [0.5, 2.5, 4])
def test_any_beta(beta):
    squares = (rm.eigenvalues(X, 20, 1000, rng=0, beta=beta) ** 2).mean(axis=1)
    assert_mean(squares, 1 + (2 / beta - 1) / 20)
    squares = (rm.eigenvalues(W, 20, 1000, rng=0, beta=beta) ** 2).mean(axis=1)
    assert_mean(squares, 1.5 + (2 / beta - 1) / 40)


@pytest.mark.parametrize("field", ["real", "complex"])
def test_haar_is_uniform(field):
    U = rm.Haar("U", 2, field=field)
    np.testing.assert_allclose(rm.sample(U * U.H, rng=0), np.eye(2), atol=1e-14)
    traces = rm.eigenvalues(U + U.H, trials=5000, rng=0).sum(axis=1) / 2
    assert_mean(traces, 0)
    assert_mean(traces**2, 1 if field == "real" else 1 / 2)


@pytest.mark.parametrize("field", ["real", "complex"])
def test_invariant_matrices_have_their_spectrum_and_are_free(field):
    P, Q = (rm.Invariant(name, [0, 0, 0, 1], field=field) for name in "PQ")
    np.testing.assert_allclose(np.linalg.eigvalsh(rm.sample(P, 4)), [0, 0, 0, 1], atol=1e-14)
    assert_mean(rm.eigenvalues(P * Q, 4, 2000, rng=0).mean(axis=1), 1 / 16)


@pytest.mark.parametrize(
    "matrix",
    [
        W * X,
        X * V,
        -W * X / 2,
        W * (W + V).inv(),
        W.sqrt() * X * W**-0.5,
        (W * V + 1) ** -2,
        1j * W * (X * Y - Y * X),
        W * G.T * G / n + 3,
    ],
    ids=repr,
)
def test_products_with_a_positive_factor(matrix):
    expected = np.sort(np.linalg.eigvals(rm.sample(matrix, 30, rng=3)).real)
    np.testing.assert_allclose(rm.eigenvalues(matrix, 30, rng=3)[0], expected, atol=1e-8)


@pytest.mark.parametrize("matrix", [X, 1 - X, X**2, -V, G.T * G, -G.T * G, X + Y], ids=repr)
def test_largest_is_the_last_column(matrix):
    largest = rm.largest_eigenvalue(matrix, 120, 3, rng=5)
    np.testing.assert_allclose(largest, rm.eigenvalues(matrix, 120, 3, rng=5)[:, -1], atol=1e-12)


@pytest.mark.parametrize(("size", "beta"), [(1000, 1), (1003, 2), (1500, 4), (1001, 1e6)])
def test_characteristic_roots_agree_with_lapack(size, beta):
    rng = np.random.default_rng(0)
    diagonal = rng.normal(0, np.sqrt(2 / beta / size), size)
    off_diagonal = np.sqrt(rng.chisquare(beta * np.arange(size - 1, 0, -1)) / beta / size)
    expected = eigvalsh_tridiagonal(diagonal, off_diagonal)
    found = characteristic_roots(diagonal, off_diagonal)
    np.testing.assert_allclose(found, expected, rtol=0, atol=5e-13)
    diagonal[0] = 5  # an outlier, which the panels do not reach
    assert characteristic_roots(diagonal, off_diagonal) is None


@pytest.mark.parametrize("ratio", [0.01, 0.8])
def test_wishart_roots_agree_with_lapack(ratio, monkeypatch):
    matrix, module = rm.Wishart("W", ratio, field="complex"), "symrm.matrices.sampling.tridiagonal"
    with monkeypatch.context() as patch:
        patch.setattr(f"{module}._all", None)
        found = rm.eigenvalues(matrix, 2000, rng=0)
    monkeypatch.setattr(f"{module}.characteristic_roots", lambda *_: None)
    np.testing.assert_allclose(found, rm.eigenvalues(matrix, 2000, rng=0), rtol=0, atol=5e-13)


def test_ctrl_c_does_not_wait_for_a_long_call():
    finished = threading.Event()

    def long_call(stack):
        _thread.interrupt_main()
        finished.wait(60)

    # A process that was started in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            interruptible(long_call, np.empty((1, 2000, 2000)))
    finally:
        signal.signal(signal.SIGINT, before)
        finished.set()
    with pytest.raises(np.linalg.LinAlgError):
        interruptible(np.linalg.inv, np.empty((1, 2000, 1999)))


@pytest.mark.parametrize("gap", [0, 1e-10, 3e-5, 1e-4])
def test_clustered_roots_are_right_or_left_to_lapack(gap):
    rng, size = np.random.default_rng(0), 1000
    diagonal = rng.normal(0, size**-0.5, size)
    off_diagonal = np.sqrt(rng.chisquare(2 * np.arange(size - 1, 0, -1)) / 2 / size)
    off_diagonal[-2:] = 0
    inner = eigvalsh_tridiagonal(diagonal[:-2], off_diagonal[:-2])[400]
    diagonal[-2:] = inner + gap, inner + 2 * gap
    found = characteristic_roots(diagonal, off_diagonal)
    assert found is not None or gap < 1e-4
    assert found is None or np.ptp(found - eigvalsh_tridiagonal(diagonal, off_diagonal)) < 5e-13


def test_models_need_little_memory():
    rm.eigenvalues(W, 20)
    tracemalloc.start()
    rm.largest_eigenvalue(W, 20_000, rng=0)
    rm.eigenvalues(G * G.T, 3000, rng=0)
    rm.eigenvalues(X, 2000, rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7


def test_seeds():
    state, generator = np.random.get_bit_generator().state, np.random.default_rng(0)
    first, second = (rm.sample(X, 3, rng=generator) for _ in range(2))
    assert np.array_equal(first, rm.sample(X, 3, rng=0))
    assert not np.array_equal(first, second)
    assert not np.array_equal(first, rm.sample(Y, 3, rng=0))
    assert repr(state) == repr(np.random.get_bit_generator().state)


def broken(shape, rng):
    raise KeyError("my own error")


def assert_same_draws(executor):
    for matrix in (X * Y + Y * X, W, W * X):
        expected = rm.eigenvalues(matrix, 150, 7, rng=4)
        found = rm.eigenvalues(matrix, 150, 7, rng=4, executor=executor)
        np.testing.assert_allclose(found, expected, atol=1e-12)
        assert len(np.unique(found[:, -1])) == 7


def test_any_executor_gives_the_same_draws(capsys):
    with ProcessPoolExecutor(2) as executor:
        assert_same_draws(executor)
    with ThreadPoolExecutor(3) as executor:
        assert_same_draws(executor)
        with pytest.raises(KeyError, match="my own error"):
            rm.eigenvalues(X, 300, 5, entries=broken, executor=executor)
    assert capsys.readouterr() == ("", "")


def test_dask_cluster():
    from dask.distributed import Client, LocalCluster

    def fails(shape, rng):
        raise KeyError("my own error")

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        assert_same_draws(client.get_executor())
        with pytest.raises(KeyError, match="my own error"):
            rm.eigenvalues(X, 300, 3, entries=fails, executor=client.get_executor())


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: rm.largest_eigenvalue(X * Y, 20, rng=0), r"X\*Y \+ Y\*X"),
        (lambda: rm.largest_eigenvalue(W * X + Y, 20), "self-adjoint"),
        (lambda: rm.eigenvalues(G, 20), "square"),
        (lambda: rm.eigenvalues(V.inv(), 20), "V is singular"),
        (lambda: rm.sample(V.inv(), 20), "V is singular"),
        (lambda: rm.eigenvalues(X.sqrt(), 20, rng=0), "positive"),
        (lambda: rm.sample(X.sqrt(), 20, rng=0), "positive"),
        (lambda: rm.sample((W * V).sqrt(), 20), "not self-adjoint"),
        (lambda: rm.sample(X.apply(sympy.log(sympy.Symbol("t"))), 20, rng=0), "undefined"),
        (lambda: rm.sample(sympy.Symbol("a") * X), "depends on a"),
        (lambda: rm.sample(X, 10**6), "bytes"),
        (lambda: rm.eigenvalues(X, 10**7), "tridiagonal"),
        (lambda: rm.eigenvalues(X, 100, 10**9), "bytes"),
        (lambda: rm.sample(X, 0), "at least 1"),
        (lambda: rm.sample(rm.Wigner("X", 5), 7), "fixed sizes"),
        (lambda: rm.sample(rm.Wishart("W", 100), 10), "larger n"),
        (lambda: rm.eigenvalues(X + Y, 10, beta=4), "one Wigner"),
        (lambda: rm.eigenvalues(X, 10, beta=0), "positive"),
        (lambda: rm.sample(X, 10, entries="cauchy"), "signs"),
        (lambda: rm.sample(X, 10, entries={"Y": "signs"}), "here are: X"),
        (lambda: rm.sample(X, 10, entries=lambda shape, rng: 1.0), "shape"),
        (lambda: rm.eigenvalues(X, 10, executor=4), "Executor"),
        (lambda: rm.sample("X"), "rm.parse"),
    ],
)
def test_refusals(draw, message):
    with pytest.raises(rm.SymrmError, match=message):
        draw()
