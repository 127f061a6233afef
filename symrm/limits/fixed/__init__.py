"""Limits with fixed matrices: deterministic equivalents, and the traces read from them."""
