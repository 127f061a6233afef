"""The Dyson equation of any pencil that has a bounded inverse, one diagonal block at a time."""
