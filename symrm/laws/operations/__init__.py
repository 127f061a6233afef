"""Operations on laws: free sums, products and powers, mixtures and functions."""
