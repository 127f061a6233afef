"""Monte Carlo checks of claims about random matrices."""

__all__: list[str] = []
