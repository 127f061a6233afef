"""The Dyson equation of a pencil whose constant K holds fixed matrices, which are left untraced.

With numbers σ in the place of the random generators, G = (K + σ)⁻¹ is a matrix of expressions in
the fixed matrices, and σ depends on the normalised traces of its entries. `words.py` is the algebra
of those expressions, and `spaces.py` and `values.py` put in the entries.

For a law, `constant.py` and `families.py` give the block traces that `DysonProblem` asks for. For a
trace, `graph.py` reads the pencil, `paths.py` sums over its paths, `equations.py` derives scalar
equations stage by stage, and `solver.py` applies Newton's method.
"""
