"""Any trace as a weighted sum of log-determinants, in floats or in balls."""
