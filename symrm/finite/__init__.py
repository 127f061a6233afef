"""Exact expectations at finite size."""

__all__: list[str] = []
