"""The engine for a transform that solves a polynomial equation P(z, S) = 0."""
