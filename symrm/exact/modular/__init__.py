"""Arithmetic modulo primes, from which exact results are rebuilt."""
