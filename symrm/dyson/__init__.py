"""The Dyson equation of a self-adjoint pencil, as a system for Newton's method."""
