"""Partitions, lattices, cumulants, tables and Weingarten functions."""

__all__: list[str] = []
