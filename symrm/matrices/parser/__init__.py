"""Matrix expressions, scalars and laws from text, which is parsed and never evaluated."""

from symrm.matrices.parser.intent import undefined_letters
from symrm.matrices.parser.reading import (
    parse,
    parse_definitions,
    parse_matrix_or_law,
    parse_scalar,
)

__all__ = ["parse", "parse_definitions", "parse_matrix_or_law", "parse_scalar", "undefined_letters"]
