"""Functions of a matrix other than the square root, which pairs off and has `roots` to itself."""
