"""Exact numbers and formulas as text."""
