"""The engine for a transform that comes from a fixed-point equation."""
