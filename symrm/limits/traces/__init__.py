"""Limits of normalised traces, and their fixed-point equations."""
