"""The Dyson equation in exact arithmetic: as a series, as scalar equations, as one polynomial."""
