"""Formulas that know their domain, and give the right number wherever it holds."""
