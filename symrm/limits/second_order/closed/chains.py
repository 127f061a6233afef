"""Matrices that are built from a discrete one by one Wigner or Wishart matrix after another.

Such a step takes B to B + X, B + W, B·W or X*·B·X. Then Tr log(A - z) follows Tr log(B - ω), where
z is a rational function of ω and of the Stieltjes transform of B at ω. The step adds a fluctuation
of its own, with the covariance -(2/β)·log((z - z′)/(ω - ω′)), and for β = 1 the shift ½·log dz/dω.
Since the first B is discrete, all of these are rational in its ω, or in any Möbius image u of that.
"""

from dataclasses import dataclass, replace
from typing import Any

import sympy
from sympy import Dummy, Expr

from symrm.exact.rings import factored
from symrm.exact.symbols import n
from symrm.laws import Discrete
from symrm.limits.rewriting import holds, on_scalars, split_constant, split_terms
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Gaussian, Invariant, Letter, Wigner, Wishart, leaves
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    Product,
    add,
    is_root,
    multiply,
    split_coefficient,
    walk,
)
from symrm.matrices.symmetry import is_self_adjoint

U, V = Dummy("u"), Dummy("v")  # the two points of a covariance

_FEW_ATOMS = 8  # each adds 1 to the degree of the answer
_ONE, _ZERO = sympy.S.One, sympy.S.Zero


@dataclass(frozen=True)
class Point:
    """A value, and the condition on the symbols that goes with it."""

    at: Expr
    condition: Any


@dataclass(frozen=True)
class Chain:
    """The second order of Tr log(A - z), as rational functions of `U` and `V`.

    Attributes
    ----------
    z, stieltjes
        The point, and ∫ dμ(t)/(t - z) there.
    real, complex
        The covariance is -2·log(real) - log(complex).
    bias
        The shift is ½·log(bias).
    loops, fourth
        A unit of kurtosis adds Σ weight·loop(u)·loop(v) to the one, and `fourth` to the other.
    infinity
        The u at which z is infinite. All fluctuations vanish there.
    origin
        The u at which z is 0, if it is known, and when 0 is outside the spectrum.
    atoms
        The places where there may be one, each with a condition under which there is none.
    """

    z: Expr
    stieltjes: Expr
    infinity: Expr
    origin: Point | None
    atoms: tuple[Point, ...]
    is_real: bool
    real: Expr = _ONE
    complex: Expr = _ONE
    bias: Expr = _ONE
    loops: tuple[tuple[Expr, Expr], ...] = ()
    fourth: Expr = _ZERO
    condition: Any = sympy.true

    @property
    def degree(self) -> int:
        """That of z as a function of u. If it is 2, then z = 1/u + centre + square·u."""
        return max(int(sympy.degree(x, U)) for x in sympy.fraction(self.z))

    @property
    def centre(self) -> Expr:
        return _at(factored(self.z - 1 / U), _ZERO)

    @property
    def square(self) -> Expr:
        return factored((self.z - 1 / U - self.centre) / U)

    def in_chart(self, old: Expr) -> "Chain":
        """Return it in a new variable, of which the old one is a Möbius function."""
        change = {U: old, V: old.xreplace({U: V})}
        top, bottom = ((_at(x, _ZERO), x.diff(U)) for x in old.as_numer_denom())

        def moved(value: Expr) -> Expr:
            return factored(value.xreplace(change))

        def point(at: Expr) -> Expr:
            return factored((top[0] - at * bottom[0]) / (at * bottom[1] - top[1]))

        names = "z", "stieltjes", "real", "complex", "bias", "fourth"
        formulas: dict[str, Any] = {name: moved(getattr(self, name)) for name in names}
        return replace(
            self,
            **formulas,
            loops=tuple((weight, moved(loop)) for weight, loop in self.loops),
            infinity=point(self.infinity),
            origin=self.origin and replace(self.origin, at=point(self.origin.at)),
        )


def as_chain(matrix: Matrix) -> Chain | None:
    """Return the chain of a limit expression, if it is one, in a variable with z = 1/u + O(1)."""
    if holds(matrix, Block) or (chain := _read(matrix)) is None or not chain.loops:
        return None
    residue = _at(factored((U - chain.infinity) * chain.z), chain.infinity)
    chain = chain.in_chart(chain.infinity + residue * U)
    if chain.degree > 2:
        return chain
    bottom = sympy.denom(chain.z) / U  # its zero, the other pole of z, is moved to infinity
    return chain.in_chart(U / (1 - _at(bottom.diff(U) / bottom, _ZERO) * U))


def _at(value: Expr, point: Expr, variable: Dummy = U) -> Expr:
    return factored(value.xreplace({variable: point}))


def _read(matrix: Matrix) -> Chain | None:
    letters = {x for x in walk(matrix) if isinstance(x, Letter)}
    if len(letters) == 1 and isinstance(own := letters.pop().ensemble, Invariant):
        if not isinstance(own.law, Discrete) or len(own.law.points) > _FEW_ATOMS:
            return None
        points = [on_scalars(matrix, {own.name: x}) for x in own.law.points]
        if any(x.has(sympy.I, sympy.zoo, sympy.nan) for x in points):
            return None
        return _discrete(list(zip(points, own.law.weights, strict=True)), not own.is_complex)
    constant, rest = split_constant(matrix)
    factor, terms = split_terms(rest)
    if (constant + factor).has(sympy.I) or not leaves(matrix):
        return None
    if len(terms) > 1 or isinstance(_ensemble(terms[0]), Wigner):
        chain = _of_sum(terms)
    elif terms[0] != matrix:
        chain = _read(terms[0])
    elif isinstance(matrix, Inverse):
        return _inverted(_read(matrix.matrix))
    else:
        return _of_product(matrix)
    return chain and _affine(chain, factor, constant)


def _ensemble(term: Matrix) -> Matrix | None:
    own = split_coefficient(term)[1]
    return own.ensemble if isinstance(own, Letter) else None


def _discrete(atoms: list[tuple[Expr, Expr]], is_real: bool = True) -> Chain:
    z = 1 + 1 / U  # so that both z = 0 and z = ∞ have a finite u
    origin = Point(-_ONE, sympy.And(*(sympy.Ne(x, 0) for x, _ in atoms)))
    stieltjes = factored(sum(mass / (x - z) for x, mass in atoms))
    places = tuple(Point(x, sympy.false) for x, _ in atoms)
    return Chain(z, stieltjes, _ZERO, origin, places, is_real)


def _affine(chain: Chain, factor: Expr, constant: Expr) -> Chain:
    return replace(
        chain,
        z=factored(factor * chain.z + constant),
        stieltjes=chain.stieltjes / factor,
        origin=chain.origin if constant == 0 else None,
        atoms=tuple(replace(x, at=factor * x.at + constant) for x in chain.atoms),
    )


def _inverted(chain: Chain | None) -> Chain | None:
    """Tr log(1/B - 1/ω) is Tr log(B - ω) less Tr log B, apart from a constant."""
    if chain is None or chain.origin is None or chain.origin.condition == sympy.false:
        return None
    zero = chain.origin.at

    def from_origin(kernel: Expr) -> Expr:
        half = _at(kernel, zero, V)
        return factored(kernel * _at(half, zero) / (half * half.xreplace({U: V})))

    return replace(
        chain,
        z=1 / chain.z,
        stieltjes=factored(-chain.z * (1 + chain.z * chain.stieltjes)),
        infinity=zero,
        origin=Point(chain.infinity, sympy.true),
        atoms=tuple(replace(x, at=1 / x.at) for x in chain.atoms if x.at != 0),
        real=from_origin(chain.real),
        complex=from_origin(chain.complex),
        bias=chain.bias / _at(chain.bias, zero),
        loops=tuple((weight, loop - _at(loop, zero)) for weight, loop in chain.loops),
        fourth=chain.fourth - _at(chain.fourth, zero),
        condition=chain.condition & chain.origin.condition,
    )


def _step(chain: Chain, letter: Any, z: Expr, loop: Expr, weight: Expr) -> Chain | None:
    """Move from ω to z. The loop is tr (the letter's term)·(A - z)⁻¹."""
    if not (letter.is_complex or chain.is_real):  # B and its transpose are then free
        return None
    z, loop = factored(z), factored(loop)
    slope = factored((z - z.xreplace({U: V})) / (chain.z - chain.z.xreplace({U: V})))
    loops, fourth = (*chain.loops, (weight, loop)), chain.fourth - weight * loop**2 / 2
    chain = replace(chain, z=z, loops=loops, fourth=fourth)
    if letter.is_complex:
        return replace(chain, complex=factored(chain.complex * slope), is_real=False)
    return replace(chain, real=factored(chain.real * slope), bias=chain.bias * _at(slope, U, V))


def _of_sum(terms: tuple[Matrix, ...]) -> Chain | None:
    steps = [x for x in terms if isinstance(_ensemble(x), Wigner | Wishart)]
    rest = [x for x in terms if x not in steps]
    if not steps or len(leaves(*terms)) != len(steps) + len(leaves(*rest)):
        return None
    if rest and not is_self_adjoint(add(*rest)):
        return None
    chain = _read(add(*rest)) if rest else _discrete([(_ZERO, _ONE)])
    for term in sorted(steps, key=lambda x: getattr(_ensemble(x), "is_complex", False)):
        scale, letter = split_coefficient(term)[0], _ensemble(term)
        if chain is None or scale.has(sympy.I):
            return None
        stieltjes, atoms = chain.stieltjes, tuple[Point, ...]()
        if isinstance(letter, Wishart):
            move, weight = scale / (1 + scale * letter.ratio * stieltjes), letter.ratio
            atoms = tuple(replace(x, condition=x.condition | (weight < 1)) for x in chain.atoms)
        else:
            move, weight = -(scale**2) * stieltjes, sympy.S.Half
        chain = replace(chain, origin=None, atoms=atoms)
        chain = _step(chain, letter, chain.z + move, move * stieltjes, weight)
    return chain


def _of_product(matrix: Matrix) -> Chain | None:
    if isinstance(letter := _ensemble(matrix), Wishart):
        return _times_wishart(_discrete([(_ONE, _ONE)]), letter, letter.ratio)
    factors = list(matrix.factors) if isinstance(matrix, Product) else []
    if len(factors) > 2 and factors[0] == factors[-1].H:
        outer, inner = factors[0], multiply(*factors[1:-1])
        if isinstance(letter := _ensemble(outer), Gaussian):
            is_free = not leaves(outer).keys() & leaves(inner).keys() and is_self_adjoint(inner)
            return _companion(_read(inner), letter, *outer.shape) if is_free else None
        factors = [outer.matrix, inner] if is_root(outer) else []
    if len(factors) != 2 or leaves(factors[0]).keys() & leaves(factors[1]).keys():
        return None
    for own, other in (factors, factors[::-1]):
        if isinstance(own, Letter) and isinstance(letter := own.ensemble, Wishart):
            chain = _read(other) if is_self_adjoint(other) else None
            if found := _times_wishart(chain, letter, letter.ratio):
                return found
    return None


def _times_wishart(chain: Chain | None, letter: Any, ratio: Expr) -> Chain | None:
    if chain is None:
        return None
    loop = 1 + chain.z * chain.stieltjes  # the step keeps it
    z = chain.z * (1 - ratio * loop)
    is_regular = sympy.And(*(x.condition | sympy.Ne(x.at, 0) for x in chain.atoms), ratio < 1)
    origin = chain.origin and replace(chain.origin, condition=chain.origin.condition & (ratio < 1))
    moved = replace(
        chain, stieltjes=factored((loop - 1) / z), origin=origin, atoms=(Point(_ZERO, is_regular),)
    )
    return _step(moved, letter, z, loop, ratio)


def _companion(chain: Chain | None, letter: Any, rows: Expr, cols: Expr) -> Chain | None:
    """X·B·X* has the eigenvalues of B·X*·X, apart from zeros."""
    ratio = factored(cols / rows)
    if chain is None or (found := _times_wishart(chain, letter, ratio)) is None:
        return None
    stieltjes = factored((ratio * (1 + found.z * found.stieltjes) - 1) / found.z)
    is_regular = sympy.And(*(x.condition | sympy.Ne(x.at, 0) for x in chain.atoms), ratio > 1)
    found = replace(found, stieltjes=stieltjes, origin=None, atoms=(Point(_ZERO, is_regular),))
    return _affine(found, factored(rows / n), _ZERO)
