"""Concentration, spikes and Tracy–Widom laws."""

__all__: list[str] = []
