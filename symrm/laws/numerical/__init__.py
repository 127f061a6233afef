"""Laws that are evaluated without a polynomial equation."""
