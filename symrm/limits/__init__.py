"""From an expression to its limit: linearization, Dyson equations, laws and traces."""

__all__: list[str] = []
