"""Timings of symrm beside its peers: ``python -m benchmarks``."""
