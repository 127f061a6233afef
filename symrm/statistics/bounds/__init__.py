"""Concentration: tail probabilities and the bounds on them."""
