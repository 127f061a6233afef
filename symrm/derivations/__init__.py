"""Checked steps from a model to its equation."""

__all__: list[str] = []
