"""Square roots: paired off, taken as letters, or followed by rational functions."""
