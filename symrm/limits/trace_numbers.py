"""The value of a trace to any precision, whether or not it has scalar equations."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from flint import acb, acb_poly, arb
from sympy import Expr

from symrm.errors import AccuracyError, NoEquationError, SizeLimitError
from symrm.exact.balls import to_acb
from symrm.exact.sparse import Rows
from symrm.exact.state import working_bits
from symrm.laws.law import Law
from symrm.laws.numerical.estimates import ball_transform
from symrm.limits.channels import has_short_curve
from symrm.limits.cores import Cores, Place
from symrm.limits.pencil import Entries, Letter, Pencil
from symrm.limits.reduction import as_rows
from symrm.limits.trace_system import UnboundedInverseError, solved_system, unfolded
from symrm.limits.triangular import BackSubstitution
from symrm.limits.witness import at_sample, data_length, solve_inverse
from symrm.matrices.expression import Matrix


@lru_cache(maxsize=64)
def evaluate(matrix: Matrix, bits: int) -> acb:
    """Return the trace of a rational limit expression without symbols."""
    with suppress(SizeLimitError, NoEquationError):
        system, sample = solved_system(matrix)
        # Half of a witness's digits are enough for any cancellation among the terms.
        if 2 * bits <= system.bits:
            return system.number(system.witness)
        return system.number(system.witness_at(sample, system.bits // 2 + bits + 32))
    pencil, target = unfolded(matrix)
    try:
        if any(x.law is not None and not has_short_curve(x.law) for x in pencil.coefficients):
            with suppress(NoEquationError, ZeroDivisionError):
                return settled(partial(_by_layers, Cores(pencil), target), bits)
        return _at_once(pencil, target, bits)
    except AccuracyError as error:
        raise UnboundedInverseError(str(error)) from error


def settled(compute: Callable[[int], acb], bits: int) -> acb:
    """Raise the precision until two values agree; what keeps shrinking below all floats is 0."""
    previous = compute(bits + 16)
    for guard in 48, 160, 480, 1200:
        value = compute(bits + guard)
        with working_bits(bits + guard):
            if abs(value - previous).mid() <= abs(value).mid() * arb(2) ** -bits:
                return value
        previous = value
    if abs(value) < arb(2) ** -1100:
        return acb(0)
    raise AccuracyError(f"A value near {complex(value)} could not be found to {bits} bits.")


def _at_once(pencil: Pencil, target: Entries, bits: int) -> acb:
    """Solve the Dyson equation of the whole pencil."""

    def solve(precision: int) -> tuple[acb, arb]:
        with working_bits(precision):
            g = solve_inverse(at_sample(pencil, {}))[0]
            value = sum(g[position] * to_acb(weight) for position, weight in target.items())
            return value.mid(), max(abs(x).mid() for x in g.entries())

    value, largest = solve(bits + 48)
    if abs(value) > largest / 2**32:
        return value
    # No product of the data along the rows is smaller than this, within the range of floats.
    depth = min(128 + 2 * pencil.size * data_length(pencil), 1100)
    if value != 0:
        value, largest = solve(bits + depth + 16)
    return acb(0) if abs(value) < largest / 2**depth else value


def _by_layers(cores: Cores, target: Entries, bits: int) -> acb:
    """Solve each inverse alone, and the linear equations above them in balls."""
    for block in cores.distinct:
        groups = cores.groups_in(block)
        if sum(len(g.channels) for g in groups) > 6 or any(
            len(g.channels) > 1 for g in groups if g.letter.law is not None
        ):
            raise NoEquationError("An inverse is too involved to be solved apart.")
    solution = cores.solve({}, bits)[0]
    laws = {g.letter: g.letter.law for g in cores.groups if g.letter.law is not None}
    anchors = {letter: _anchors(cores, letter, solution) for letter in laws}
    # Each divided difference of the R-transform costs as many bits as the result has.
    with working_bits((3 + max(map(len, anchors.values()), default=0)) * (bits + 32)):
        relations: dict[Letter, dict[tuple[int, int], Any]] = {}
        for letter, law in laws.items():
            own = enumerate(_local_r_transform(law, anchors[letter], bits).coeffs())
            relations[letter] = {(1, 0): _lift(acb(-1))} | {(0, j): _lift(c) for j, c in own}
        inside: dict[str, Rows] = {"w": {}, "σ": {}}
        for (name, i, j), value in solution.items():
            inside[name].setdefault(i, {})[j] = _lift(value)
        matrices = (as_rows(x, _lift) for x in (cores.pencil.constant, cores.u, cores.v))
        solver = BackSubstitution(_lift, cores.blocks, cores.groups, relations, *matrices)
        means = {letter: relation.get((0, 0), 0) for letter, relation in relations.items()}
        g = solver.solve(inside["w"], inside["σ"], means)
        terms = (g.get(i, {}).get(j, 0) * _lift(weight) for (i, j), weight in target.items())
        total = sum(terms, _lift(acb(0)))
        return total.ball.mid() if total else acb(0)


def _lift(value: Expr | acb) -> Any:
    return _Ball(value.mid() if isinstance(value, acb) else to_acb(value))


class _Ball:
    """A ball that is false if it may be 0, so that sparse matrices never divide by a residue."""

    __slots__ = ("ball",)

    def __init__(self, ball: acb) -> None:
        self.ball = ball

    def __bool__(self) -> bool:
        return not self.ball.contains(0)

    def __neg__(self) -> "_Ball":
        return _Ball(-self.ball)

    def __add__(self, other: Any) -> "_Ball":
        return _Ball(self.ball + getattr(other, "ball", other))

    def __mul__(self, other: Any) -> "_Ball":
        return _Ball(self.ball * getattr(other, "ball", other))

    def __rtruediv__(self, other: int) -> "_Ball":
        if not self:
            raise ZeroDivisionError
        return _Ball(other / self.ball)

    __radd__, __rmul__ = __add__, __mul__


def _anchors(
    cores: Cores, letter: Letter, solution: dict[Place, acb]
) -> list[tuple[acb, acb] | None]:
    """Return w and σ for each channel of a letter; None outside the inverses, where w is 0."""
    groups = [group for group in cores.groups if group.letter == letter]
    return [
        (solution["w", k, k], solution["σ", k, k]) if group.head == group.tail else None
        for group in groups
        for k in group.channels
    ]


def _local_r_transform(law: Law, anchors: list[tuple[acb, acb] | None], bits: int) -> acb_poly:
    """Return a polynomial that acts as the R-transform on triangular matrices with this diagonal.

    It interpolates R(w) = t - 1/w, where w = -S(t), at one point beside each anchor.
    """
    step, nodes, values = arb(2) ** -bits, [], []
    size = to_acb(law.moments(2)[1]).real.sqrt()
    for count, anchor in enumerate(anchors, 1):
        if anchor is None:
            point = acb(size / (count * step))
        elif abs(anchor[0]) * size > arb(2) ** -(bits // 2):
            point = (anchor[1] + 1 / anchor[0]) * (1 + count * step)
        else:
            raise NoEquationError("The R-transform is needed at 0, on an unknown branch.")
        nodes.append(-ball_transform(law._spectrum, point.mid()).mid())
        values.append((point.mid() - 1 / nodes[-1]).mid())
    polynomial, basis = acb_poly([]), acb_poly([1])
    for node, value in zip(nodes, values, strict=True):
        polynomial += basis * ((value - polynomial(node)).mid() / basis(node).mid()).mid()
        basis *= acb_poly([-node, 1])
    if not all(c.is_finite() for c in polynomial.coeffs()):
        raise ZeroDivisionError
    return polynomial
