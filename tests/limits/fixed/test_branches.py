"""The scalar equations have several solutions, and the path from above must keep the true one."""

import numpy as np
import pytest

import symrm as rm
from symrm.dyson.fixed import solver
from symrm.dyson.fixed.stability import Stability
from symrm.limits.fixed.equivalent import FixedPointSystem
from symrm.limits.table import PLANNER
from symrm.numerics.newton.corrector import correct

SIZE = 40
X, U = rm.Wigner("X", SIZE), rm.Haar("U", SIZE)
T = rm.Diagonal("T", np.repeat([-2, 0.5, 0.5, 3], 10))
D = rm.Diagonal("D", np.repeat([0.1, 0.1, 0.1, 10], 10))


def numbers(matrix):
    """Return a trace from the scalar equations, even where a law would give it."""
    return FixedPointSystem((matrix,), (), PLANNER).numbers()


def by_subordination(z):
    """Return tr T·(X + U·D·Uᵀ + T − z)⁻¹, by an iteration that keeps to the upper half-plane."""

    def stieltjes(diagonal, point):
        return np.mean(1 / (diagonal - point))

    t, d = rm.sample(T).diagonal(), rm.sample(D).diagonal()
    of_t = of_d = z + 1j
    for _ in range(300):
        value = stieltjes(t, of_t)
        of_d = z + value - 1 / value - of_t
        value = stieltjes(d, of_d)
        of_t = z + value - 1 / value - of_d
    return stieltjes(t, of_t) * of_t + 1


@pytest.mark.parametrize("z", [-6, 21.261, 22.099, 15.446 + 1.1j, 13.461 + 5.2j, 27 + 0.05j])
@pytest.mark.parametrize("rotated", [U * D * U.T, rm.Invariant("S", [0.1, 0.1, 0.1, 10], SIZE)])
def test_a_resolvent_with_a_rotated_matrix(rotated, z):
    found = rm.trace(T * (X + rotated + T - z).inv())
    assert complex(found) == pytest.approx(by_subordination(z), rel=1e-9)


@pytest.mark.parametrize("ridge", [1e-8, 1e-11])
def test_random_projections_at_a_tiny_ridge(ridge):
    """With more features than dimensions and fewer samples, this is a ridgeless variance."""
    lags = abs(np.arange(60) - np.arange(60)[:, None])
    covariance, projection = rm.Fixed("S", 0.7**lags), rm.Gaussian("P", 60, 400)
    features = rm.Gaussian("Z", 30, 60) * covariance.sqrt() * projection
    gram = features.T * features / 30
    resolvent = (gram + ridge).inv()
    found = rm.trace(projection.T * covariance * projection * resolvent * gram * resolvent)
    values, kappa = np.linalg.eigvalsh(0.7**lags), 1.0
    for _ in range(200):
        kappa *= np.sum(values / (values + kappa)) / 30
    second = np.sum((values / (values + kappa)) ** 2)
    wanted = second / (30 - second) + 30 / (400 - 30)
    assert float(found) * 400 / 30 == pytest.approx(wanted, rel=1e-6)


def test_a_false_solution_is_refused(monkeypatch):
    """End the path on the other root of m = −1/(m + z)."""
    descend = solver.descend

    def astray(equations, u, top, end, depth):
        step, offset = descend(equations, u, top, end, depth)
        other, found = correct(equations, 1 / step.u, end)
        assert found.all()
        assert not np.allclose(other.u, step.u)
        return other, offset

    monkeypatch.setattr(solver, "descend", astray)
    with pytest.raises(rm.AccuracyError, match="could not be solved"):
        numbers((X + T / 100 - 3 - 1j).inv())


V, Z = rm.Haar("V", SIZE, 10), rm.Gaussian("Z", SIZE, 80)


@pytest.mark.parametrize(
    ("matrix", "x"),
    [
        (X + U * D * U.T + T, 0.5),
        (U * D + D * U.T + T, 0.5),
        (V.T * (T + X) * V + rm.Diagonal("G", [1, 4], 10), 2),
        (D * Z * Z.T * D / 80 + rm.Fixed("F", np.eye(SIZE, k=1) + np.eye(SIZE, k=-1)), 80),
    ],
)
def test_the_radius_of_the_true_solution_tends_to_one_in_a_bulk(monkeypatch, matrix, x):
    radius, seen = Stability.radius, []
    monkeypatch.setattr(Stability, "radius", lambda *own: seen.append(radius(*own)) or seen[-1])
    numbers((matrix - x - 1e-6j).inv())
    assert 1 - 1e-4 < seen[-1][0] < 1


def test_a_pole_in_a_gap_is_not_taken_for_the_spectrum():
    wide, narrow = rm.Diagonal("A", [-3, 3], SIZE), rm.Diagonal("B", [-0.5, 0.5], SIZE)
    matrix = U * wide * U.T + narrow
    with pytest.raises(rm.SymrmError, match=r"pole that the equations|could not be solved"):
        numbers((matrix - 1e-9).inv())
    with pytest.raises(rm.NoMomentsError, match=r"spectrum of [^,]*\. Add a ridge"):
        numbers((matrix - 3.1).inv())
