"""Test errors of regression: on the inputs, on random features, and along gradient flow."""
