"""Kernels beside the bare formula in NumPy, and risk curves beside one simulated point."""

import importlib

import numpy as np

from benchmarks.job import Job


def inputs(count, unit):
    rows = np.random.default_rng(0).standard_normal((count, 100))
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) if unit else 10)


def kernel(activation, count=1000, unit=False):
    def side():
        import symrm as rm

        for module in ("sympy.tensor.tensor", "sympy.printing.numpy"):  # SymPy defers these
            importlib.import_module(module)
        rows = inputs(count, unit)
        return lambda: rm.ntk(activation, rows)

    return side


def bare_relu(count=1000):
    def side():
        rows = inputs(count, unit=False)

        def call():
            inner = rows @ rows.T
            norms = np.sqrt(np.diag(inner))
            outer = np.outer(norms, norms)
            cosine = np.clip(inner / outer, -1, 1)
            rest = np.pi - np.arccos(cosine)
            return (outer * np.sqrt(1 - cosine**2) + 2 * rest * inner) / (2 * np.pi)

        return call

    return side


BARE = "the ReLU formula in NumPy"
JOBS = [
    Job("ReLU tangent kernel, 1,000 × 100 inputs", kernel("relu"), bare_relu(), BARE, 1),
    Job("tanh tangent kernel, 1,000 × 100 inputs", kernel("tanh"), bare_relu(), BARE, 1 / 3),
    Job("The same at unit norm", kernel("tanh", unit=True), bare_relu(), BARE, 1 / 3),
    Job("ReLU tangent kernel, 5,000 × 100 inputs", kernel("relu", 5000), bare_relu(5000), BARE, 1),
]
