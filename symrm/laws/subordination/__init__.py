"""The free operations as fixed-point equations, for laws whose polynomial equation is large."""
