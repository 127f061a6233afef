"""Users' functions of one variable: their formulas, and where they may change abruptly."""
