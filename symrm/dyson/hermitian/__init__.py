"""The Dyson equation of a self-adjoint pencil, followed down from above the real axis."""
