"""The Dyson equation of a pencil whose constant K holds fixed matrices, which are left untraced.

With numbers σ in the place of the random generators, G = (K + σ)⁻¹ is a matrix of expressions in
the fixed matrices, and σ depends on the normalised traces of its entries. `graph.py` reads the
pencil, `words.py` is the algebra of those expressions, and `equations.py` derives the scalar
equations. `spaces.py` and `values.py` put in the entries, and `solver.py` applies Newton's method.
"""
