"""The leaves that are not random: given or unspecified matrices, and diagonal ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr

from symrm.errors import InputError, UnboundParameterError
from symrm.exact.arrays import Floats, as_array, as_entries, as_floats
from symrm.exact.numbers import ExactLike, as_exact, as_nonnegative
from symrm.exact.printing.long_numbers import shown
from symrm.exact.symbols import n
from symrm.laws import Law
from symrm.laws.value import VARIABLE, substituted
from symrm.matrices.ensembles import Ensemble, Letter, leaves
from symrm.matrices.expression import Matrix, Substitution, is_root, walk
from symrm.matrices.expression.matrix import from_array
from symrm.matrices.given import Given, as_given, shared, without_negative_noise
from symrm.matrices.scalars import Shape, as_size, real_and_imaginary, shape_text
from symrm.numerics.functions.reading import as_formula

# So many values of a diagonal are kept as exact numbers; more are data, and stay floats.
_EXACT_VALUES = 32


class Deterministic(Ensemble):
    """A letter that is not random. All of these together are one free factor."""

    is_fixed = True
    _inner = "at", "dense", "ends", "require_given", "without_round_off"

    @property
    def is_given(self) -> bool:
        """Whether it has entries, or else stands for any matrix of its shape."""
        raise NotImplementedError

    def dense(self, shape: tuple[int, int]) -> NDArray[Any]:
        """Return the matrix at these dimensions."""
        raise NotImplementedError

    def without_round_off(self) -> Deterministic:
        """Return the positive matrix that it is, if only round-off has made it indefinite."""
        return self

    def require_given(self, action: str) -> None:
        if not self.is_given:
            raise UnboundParameterError(
                f"{action} needs the entries of {self.name}, which is unspecified. Define it "
                f"with entries, or give them to a result, as in .subs({{{self.name}: array}})."
            )


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Fixed(Deterministic):
    """A deterministic matrix. It keeps its eigenvectors, where `Invariant` has random ones.

    Parameters
    ----------
    name : str
        How it prints.
    entries : array, SciPy or SymPy matrix, optional
        A flat array is a column. The entries are copied, and an asymmetry that is only round-off
        is taken out. Without entries this is any symmetric matrix, positive where a root needs it.
    size : size or pair of sizes, default ``rm.n``
        A pair (rows, cols) makes a matrix without entries any rectangle.
    field : {"real", "complex"}
        That of a matrix without entries. A complex one is Hermitian, or with a pair of sizes any.

    Examples
    --------
    >>> Sigma = rm.Fixed("Sigma", [[2, 1], [1, 2]])
    >>> beta = rm.Fixed("beta", [1, -1])
    >>> beta.T * Sigma * beta, rm.sample(beta.T * Sigma * beta)
    (beta.T*Sigma*beta, array([[2.]]))
    >>> rm.Fixed("B", size=(rm.n / 2, rm.n)).T.shape
    (n, n/2)
    """

    entries: Given | None
    size: Expr | Shape

    def __init__(
        self, name: str, entries: Any = None, size: Any = None, *, field: str = "real"
    ) -> None:
        self._define(name, field)
        if isinstance(size, tuple | list):
            if len(size) != 2:
                raise InputError(f"size must be one size or (rows, cols), but got {shown(size)}.")
            size = as_size(size[0], "rows"), as_size(size[1], "cols")
        elif size is not None:
            size = as_size(size, "size")
        if entries is None:
            self._define(name, field, entries=None, size=n if size is None else size)
            return
        if isinstance(entries, Expr | int) and not hasattr(entries, "shape"):
            raise InputError(
                f"The entries of {name} must be an array, but got {entries}. For any matrix of "
                f"that size, write Fixed({name!r}, size={entries})."
            )
        given = as_given(entries, f"The entries of {name}")
        shape = sympy.Integer(given.shape[0]), sympy.Integer(given.shape[1])
        if size not in (None, shape) and (size, size) != shape and (size, 1) != shape:
            raise InputError(
                f"The entries of {name} are {shape_text(shape)}, but its size is {size}. Leave the "
                f"size out; Diagonal stretches values over a size."
            )
        field = "complex" if np.iscomplexobj(given.array) else "real"
        self._define(name, field, entries=given, size=shape)

    @property
    def is_given(self) -> bool:
        return self.entries is not None

    @property
    def self_adjoint(self) -> bool:  # type: ignore[override]
        return self.entries.is_self_adjoint if self.entries else not isinstance(self.size, tuple)

    @property
    def is_diagonal(self) -> bool:  # type: ignore[override]
        return self.entries is not None and self.entries.is_diagonal

    def dense(self, shape: tuple[int, int]) -> NDArray[Any]:
        assert self.entries is not None
        return self.entries.dense()

    def without_round_off(self) -> Fixed:
        repaired = self.entries and self.entries.repaired
        return Fixed(self.name, repaired) if repaired else self

    def definition(self) -> str:
        size = f"size={self.size}" + ", field='complex'" * self.is_complex
        return f"Fixed({self.name!r}, {self.entries or size})"

    def _shape(self) -> Shape:
        return self.size if isinstance(self.size, tuple) else (self.size, self.size)

    def _parameters(self) -> Iterable[Any]:
        return self.shape

    def _substituted(self, children: Sequence[Matrix], values: Substitution) -> Fixed:
        if self.entries:
            return self
        return Fixed(self.name, size=substituted(self.size, values), field=self.field)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Diagonal(Deterministic):
    """A deterministic diagonal matrix. Any two commute, and have a joint spectrum.

    Parameters
    ----------
    name : str
        How it prints.
    values : sequence, function or Law, optional
        Numbers or symbols, each of which fills its share of the diagonal, in order. Or a function
        of the position along the diagonal, in (0, 1). A law stands for its quantile function.
        Without values this is any real diagonal matrix. Complex values give the expression
        Re D + i·Im D in two real ones.
    size : size, optional
        By default the number of values; with weights, or with no sequence, ``rm.n``.
    weights : sequence, optional
        The shares of the values, which are equal by default. They are divided by their sum.

    Examples
    --------
    >>> S = rm.Diagonal("S", [1, 2], rm.n)
    >>> T = rm.Diagonal("T", [3, 0], weights=[1, 3])
    >>> rm.sample(S + T, n=4).diagonal()
    array([4., 1., 2., 2.])
    >>> rm.sample(rm.Diagonal("D", lambda x: 8 * x), n=4).diagonal()
    array([1., 3., 5., 7.])
    """

    values: tuple[Expr, ...] | Given | Law | Callable[[Any], Any] | None
    size: Expr
    weights: tuple[Expr, ...] | Given | None

    is_diagonal = True

    def __new__(
        cls, name: str = "", values: Any = None, size: ExactLike = None, *, weights: Any = None
    ) -> Any:
        if (parts := _real_and_imaginary(values)) is None:
            return super().__new__(cls)
        real, imaginary = (
            cls(f"{kind}({name})", own, size, weights=weights)
            for kind, own in zip(("Re", "Im"), parts, strict=True)
        )
        return real + sympy.I * imaginary

    def __init__(
        self, name: str, values: Any = None, size: ExactLike = None, *, weights: Any = None
    ) -> None:
        self._define(name, "real")
        default: ExactLike = n
        if values is None or isinstance(values, Law) or _is_function(values):
            if weights is not None:
                raise InputError(f"weights need a sequence of values, but {name} has none.")
            values = _with_its_symbols(values)
        else:
            values, count = _as_sequence(values, f"The values of {name}")
            if weights is None:
                default = count
            else:
                weights = _as_weights(weights, count, name)
        size = as_size(default if size is None else size, "size")
        if weights is None and size.is_number and default is not n and size < default:
            raise InputError(f"{name} has {default} values, which do not fit its size {size}.")
        self._define(name, "real", values=values, size=size, weights=weights)

    @property
    def is_given(self) -> bool:
        return self.values is not None

    @property
    def is_listed(self) -> bool:
        """Whether its values were given as a sequence, and not as a function or a law."""
        return isinstance(self.values, tuple | Given)

    def ends(self) -> Floats:
        """Return the position in (0, 1] at which each value of a sequence ends."""
        count = len(_floats(self.values))
        sums = np.cumsum(np.ones(count) if self.weights is None else _floats(self.weights))
        return np.asarray(sums / sums[-1])

    def at(self, positions: Floats) -> Floats:
        """Return the values at positions in (0, 1) along the diagonal."""
        if self.is_listed:
            return _floats(self.values)[self.ends().searchsorted(positions, "right")]
        if isinstance(self.values, Law):
            return np.asarray(self.values.ppf(positions))
        function = self.values
        assert callable(function)
        if isinstance(function, sympy.Lambda):
            function = sympy.lambdify(function.variables, function.expr)
        with np.errstate(all="ignore"):
            try:
                found = function(positions.copy())
            except (AttributeError, TypeError, ValueError):  # it takes one number at a time
                found = [function(x) for x in positions.tolist()]
        values = as_floats(found, f"The function that gives the values of {self.name}")
        if values.shape not in ((), positions.shape):
            raise InputError(f"The function of {self.name} must give one number for each position.")
        return np.broadcast_to(values, positions.shape)

    def dense(self, shape: tuple[int, int]) -> NDArray[Any]:
        return np.diag(self.at(midpoints(shape[0])))

    def without_round_off(self) -> Diagonal:
        if not self.is_listed or self.free_symbols - self.size.free_symbols:
            return self
        if (variances := without_negative_noise(values := _floats(self.values))) is values:
            return self
        return Diagonal(self.name, variances, self.size, weights=self.weights)

    def definition(self) -> str:
        values = list(self.values) if isinstance(self.values, tuple) else self.values
        weights = list(self.weights) if isinstance(self.weights, tuple) else self.weights
        parts = [repr(self.name), *[str(values)] * self.is_given, f"size={self.size}"]
        return f"Diagonal({', '.join(parts + [f'weights={weights}'] * (weights is not None))})"

    def _shape(self) -> Shape:
        return self.size, self.size

    def _parameters(self) -> Iterable[Any]:
        for value in self.values, self.weights, self.size:
            items = value if isinstance(value, tuple) else [value]
            yield from (item for item in items if isinstance(item, Expr | Law))

    def _substituted(self, children: Sequence[Matrix], values: Substitution) -> Diagonal:
        if not self.free_symbols & values.keys():
            return self
        own, size, weights = (
            substituted(value, values) if isinstance(value, tuple | Expr | Law) else value
            for value in (self.values, self.size, self.weights)
        )
        return Diagonal(self.name, own, size, weights=weights)


def midpoints(count: int) -> Floats:
    """Return the positions in (0, 1) of the entries of a diagonal."""
    return (np.arange(count) + 0.5) / count


def _is_function(values: Any) -> bool:
    return isinstance(values, sympy.Lambda) or (callable(values) and not isinstance(values, Expr))


def _with_its_symbols(values: Any) -> Any:
    """Return a callable that holds symbols as a formula, in which `subs` finds them."""
    if isinstance(values, Law | sympy.Lambda) or not callable(values):
        return values
    with suppress(Exception), np.errstate(all="ignore"):  # users' code may fail in any way
        if values(np.float64(1 / np.pi)).free_symbols:
            return sympy.Lambda(VARIABLE, as_formula(values, VARIABLE, "Diagonal"))
    return values


@dataclass(frozen=True)
class _Part:
    """The real or the imaginary part of a callable."""

    function: Callable[[Any], Any]
    take: Callable[[Any], Any]

    def __call__(self, x: Any) -> Any:
        return self.take(self.function(x))


def _real_and_imaginary(values: Any) -> Sequence[Any] | None:
    """Return the two parts of complex values. A callable is complex if its type of result is.

    Faulty values count as real, and get their error from there.
    """
    if isinstance(values, sympy.Lambda) and values.has(sympy.I):
        values = sympy.lambdify(values.variables, values.expr)
    if values is None or isinstance(values, Law | Given | sympy.Lambda):
        return None
    with suppress(TypeError, ValueError, IndexError, ArithmeticError), np.errstate(all="ignore"):
        if _is_function(values):
            is_complex = np.iscomplexobj(values(np.float64(1 / np.pi)))
            return [_Part(values, np.real), _Part(values, np.imag)] if is_complex else None
        if (array := np.asarray(values)).dtype != object:
            return [array.real, array.imag] if array.imag.any() else None
        exact = [sympy.sympify(x, strict=True) for x in array]
        if any(x.has(sympy.I) for x in exact):
            parts = list(zip(*map(real_and_imaginary, exact), strict=True))
            return parts if not sympy.Tuple(*parts).has(sympy.I) else None
    return None


def _floats(values: Any) -> Floats:
    return values.array if isinstance(values, Given) else np.array(values, float)


def _as_sequence(values: Any, name: str) -> tuple[tuple[Expr, ...] | Given, int]:
    if isinstance(values, Given):
        return values, len(values.array)
    array = as_array(list(values) if isinstance(values, range) else values, name)
    if array.ndim != 1 or not array.size:
        found = shown(values) if array.ndim < 2 else f"the shape {array.shape}. Use Fixed for that"
        raise InputError(f"{name} must be a flat sequence or a function, but got {found}.")
    has_symbols = array.dtype == object and any(getattr(x, "free_symbols", ()) for x in array)
    if not has_symbols:
        floats = as_floats(array, name)
        if len(array) > _EXACT_VALUES:
            return shared(Given(floats, True)), len(array)
    return tuple(as_exact(x, name) for x in as_entries(values, name)), len(array)


def _as_weights(weights: Any, count: int, name: str) -> tuple[Expr, ...] | Given:
    own, length = _as_sequence(weights, f"The weights of {name}")
    if length != count:
        raise InputError(f"{name} needs a weight for each of its {count} values, but has {length}.")
    for weight in own if isinstance(own, tuple) else [own.array.min()]:
        as_nonnegative(weight, f"A weight of {name}")
    if all(weight == 0 for weight in (own if isinstance(own, tuple) else [own.array.max()])):
        raise InputError(f"The weights of {name} must not all be 0.")
    return own


@from_array.register(object)
def _named_after_entries(entries: Any) -> Matrix:
    """Return a bare array as a letter that is named after its entries.

    An array, its transpose and their conjugates become forms of one letter, so that L·A·Lᵀ is seen
    to be symmetric: the form is chosen that is tall, and then has the least checksum.
    """
    given = as_given(entries, "The entries of an array in a matrix expression")
    array, (rows, cols) = given.array, given.shape
    forms = {(False, False): given}
    if not given.is_self_adjoint:
        flips = [(True, False), *[(False, True), (True, True)] * np.iscomplexobj(array)]
        for transposed, conjugated in flips:
            other = array.conj() if conjugated else array
            forms[transposed, conjugated] = Given(other.T if transposed else other, False)
    (transposed, conjugated), own = min(
        forms.items(), key=lambda pair: (pair[1].shape[0] < max(rows, cols), pair[1].checksum)
    )
    letter: Matrix = Fixed(f"array_{own.checksum:08x}", shared(own))
    letter = letter.H.T if conjugated else letter
    return letter.T if transposed else letter


def fixed_letters(*matrices: Matrix) -> list[Deterministic]:
    """Return the fixed matrices in some expressions, sorted by name."""
    return [leaf for leaf in leaves(*matrices).values() if isinstance(leaf, Deterministic)]


def rooted_names(*matrices: Matrix) -> set[str]:
    """Return the names of the fixed matrices whose roots are taken, which makes them variances."""
    bases = (node.matrix for node in walk(*matrices) if is_root(node))
    return {x.ensemble.name for x in bases if isinstance(x, Letter) and x.is_fixed}
