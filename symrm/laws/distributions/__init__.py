"""Laws from SciPy's distributions."""
