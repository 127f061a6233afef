"""The polynomial equation of an expression's law: from its series, or by elimination."""
