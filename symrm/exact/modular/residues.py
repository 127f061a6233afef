"""Arithmetic modulo small primes in float arrays, so that BLAS does the matrix products."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import TypeVar

import numpy as np
import sympy
from flint import fmpq, fmpz, nmod
from numpy.typing import NDArray
from sympy import Expr

from symrm.exact.fields import prime_roots
from symrm.exact.rings import _split_power

Residues = NDArray[np.float64]
Key = TypeVar("Key")

# Residues are at most 2²⁰ in size, so a sum of 2¹² products of two is still exact in a float.
_LARGEST_PRIME = 2**21
_LONGEST_SUM = 2**12


def primes() -> Iterator[int]:
    """Yield primes from the largest down. Each is 1 modulo 4, so that it has a root of -1."""
    return (p for p in range(_LARGEST_PRIME - 3, 4, -4) if fmpz(p).is_prime())


class Modular:
    """A batch of prime fields, along the first axis, each with values for the generators."""

    def __init__(self, moduli: Sequence[int], values: Mapping[Expr, Sequence[int]] = {}) -> None:
        self.moduli = moduli
        self._values = values
        flat = np.array(moduli, float)
        shapes = {rank: () if len(flat) == 1 else (-1, *[1] * (rank - 1)) for rank in range(1, 5)}
        self._shaped = {rank: flat.reshape(shape) for rank, shape in shapes.items()}
        #: Which copies divided by zero in `lift`, and so mean nothing.
        self.failed = np.zeros(len(moduli), bool)

    def zeros(self, *shape: int) -> Residues:
        return np.zeros((len(self.moduli), *shape))

    def reduce(self, array: Residues) -> Residues:
        moduli = self._shaped[array.ndim]
        return array - np.rint(array / moduli) * moduli

    def matmul(self, left: Residues, right: Residues) -> Residues:
        if right.shape[1] <= _LONGEST_SUM:
            return self.reduce(left @ right)
        product = self.reduce(left[..., :_LONGEST_SUM] @ right[:, :_LONGEST_SUM])
        for start in range(_LONGEST_SUM, right.shape[1], _LONGEST_SUM):
            part = slice(start, start + _LONGEST_SUM)
            product = self.reduce(product + left[..., part] @ right[:, part])
        return product

    def lift(self, value: Expr) -> Residues:
        """Return the residues of a rational function of the generators and i."""
        if value.is_Rational:
            top = self._array([value.p % p for p in self.moduli])
            return (
                top
                if value.q == 1
                else self.reduce(top * self.power(self.lift(sympy.Integer(value.q)), -1))
            )
        if value is sympy.I:
            return self._array([int(nmod(-1, p).sqrt()) for p in self.moduli])
        if value in self._values:
            return self._array(self._values[value])
        if value.is_Add:
            return self.reduce(sum(map(self.lift, value.args), self.zeros()))
        if value.is_Mul:
            return reduce(lambda a, b: self.reduce(a * b), map(self.lift, value.args))
        generator, exponent = _split_power(value)
        if exponent == 1:
            return self.lift(sympy.Mul(*prime_roots(generator), evaluate=False))
        return self.power(self.lift(generator), exponent)

    def power(self, residues: Residues, exponent: int) -> Residues:
        if exponent < 0:
            self.failed |= residues == 0
        pairs = zip(residues.tolist(), self.moduli, strict=True)
        return self._array([pow(int(x), exponent, p) if x else 0 for x, p in pairs])

    def _array(self, integers: Sequence[int]) -> Residues:
        return self.reduce(np.array(integers, float))


def chinese_remainder(
    residues: Mapping[Key, int], modulus: int, image: Mapping[Key, int], prime: int
) -> tuple[dict[Key, int], int]:
    """Return the residues modulo modulus·prime, and that product. A missing key stands for 0."""
    unit, combined = pow(modulus, -1, prime), {}
    for key in {**residues, **image}:
        old = residues.get(key, 0)
        combined[key] = old + (image.get(key, 0) - old) * unit % prime * modulus
    return combined, modulus * prime


def rational_reconstruction(residue: int, modulus: int, spare_bits: int) -> fmpq | None:
    """Return the fraction with this residue, if it is `spare_bits` shorter than the modulus."""
    (remainder, old_remainder), (factor, old_factor) = (residue % modulus, modulus), (1, 0)
    bound = modulus >> spare_bits
    while remainder * abs(factor) > bound:
        quotient = old_remainder // remainder
        remainder, old_remainder = old_remainder - quotient * remainder, remainder
        factor, old_factor = old_factor - quotient * factor, factor
    return fmpq(remainder, factor) if remainder or factor == 1 else None
