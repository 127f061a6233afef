"""Matrix expressions, ensembles, activations, the parser and sampling."""

__all__: list[str] = []
