"""Set partitions and their lattices P(n) and NC(n): listed, counted and drawn."""
