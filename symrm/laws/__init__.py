"""Probability laws on the line, and the free operations on them."""

__all__: list[str] = []
