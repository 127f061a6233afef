"""The kinds of free factor. `factor.py` is their interface, and `kinds.py` their table."""
