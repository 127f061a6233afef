"""Closed forms for sums and products of Wigner and Wishart matrices."""
