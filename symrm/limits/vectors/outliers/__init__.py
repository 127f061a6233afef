"""The eigenvalues that terms of finite rank draw out of the bulk, and their overlaps."""
