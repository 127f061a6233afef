"""Dual activations, and the tangent and Gaussian-process kernels built from them."""
