"""Random features, regression, kernels and training."""

__all__: list[str] = []
