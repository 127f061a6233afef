"""Traces with a large population: each inverse is solved alone, and the rest is linear."""

from collections.abc import Mapping
from typing import Any

import sympy
from flint import acb, acb_mat, acb_poly, arb
from sympy import Expr, Rational

from symrm.errors import NoEquationError
from symrm.exact.balls import to_acb
from symrm.exact.sparse import Rows
from symrm.exact.state import current_bits, working_bits
from symrm.laws.law import Law
from symrm.laws.numerical.estimates import ball_transform
from symrm.limits.cores import Cores, Place, split_places
from symrm.limits.pencil import Entries, Letter
from symrm.limits.reduction import as_rows
from symrm.limits.triangular import BackSubstitution

#: A pencil may hold this symbol. Its inverses must then be bounded for all values from 1 down to 0.
EASING = sympy.Dummy("s", positive=True)


def layered_trace(cores: Cores, target: Entries, bits: int) -> acb:
    """Return Σ target·G, or raise NoEquationError if the inverses cannot be solved apart."""
    for block in cores.distinct:
        groups = cores.groups_in(block)
        if sum(len(g.channels) for g in groups) > 6 or any(
            len(g.channels) > 1 for g in groups if g.letter.law is not None
        ):
            raise NoEquationError("An inverse is too involved to be solved apart.")
    is_eased = EASING in cores.pencil.free_symbols
    solution = _followed(cores, bits) if is_eased else cores.solve({}, bits)[0]
    laws = {g.letter: g.letter.law for g in cores.groups if g.letter.law is not None}
    anchors = {letter: _anchors(cores, letter, solution) for letter in laws}
    # Each divided difference of the R-transform costs as many bits as the result has.
    with working_bits((3 + max(map(len, anchors.values()), default=0)) * (bits + 32)):
        relations: dict[Letter, dict[tuple[int, int], Any]] = {}
        for letter, law in laws.items():
            own = enumerate(_local_r_transform(law, anchors[letter], bits).coeffs())
            relations[letter] = {(1, 0): _lift(acb(-1))} | {(0, j): _lift(c) for j, c in own}
        means = {letter: relation.get((0, 0), 0) for letter, relation in relations.items()}
        g = _solver(cores, relations, sympy.S.Zero).solve(*_split(solution), means)
        terms = (g.get(i, {}).get(j, 0) * _lift(weight) for (i, j), weight in target.items())
        total = sum(terms, _lift(acb(0)))
        return total.ball.mid() if total else acb(0)


def _solver(cores: Cores, relations: Mapping[Letter, Any], easing: Expr) -> BackSubstitution:
    constant = {at: x.xreplace({EASING: easing}) for at, x in cores.pencil.constant.items()}
    rows = as_rows(constant, _lift)
    return BackSubstitution(_lift, cores.blocks, cores.groups, relations, rows, cores.layers)


def _split(solution: Mapping[Place, acb]) -> tuple[Rows, Rows]:
    return split_places({place: _lift(value) for place, value in solution.items()})


def _followed(cores: Cores, bits: int) -> dict[Place, acb]:
    """Solve with large ridges, where floats do, and follow the solution as they shrink."""
    start = cores.solve({EASING: sympy.S.One}, 96)[0]
    solution: dict[Place, acb] = {}
    with working_bits(2 * bits + 64):
        for block in range(len(cores.blocks)):
            if cores.groups_in(block):
                solution |= _Path(cores, block, start).end()
    return solution


class _Path:
    """The unknowns of one inverse: w for a Gaussian letter, and t with w = -S(t) for a law."""

    def __init__(self, cores: Cores, block: int, start: Mapping[Place, acb]) -> None:
        self._cores, self._block = cores, block
        self._laws = {k: g.letter.law for g in cores.groups_in(block) for k in g.channels}
        own = {p[1:]: x for p, x in start.items() if p[0] == "w" and p[1] in self._laws}
        floor = max(abs(x).mid() for x in own.values()) / 2**80
        self._places = [place for place, x in own.items() if abs(x) > floor]
        if not self._places or any(
            law and (k, k) not in self._places for k, law in self._laws.items()
        ):
            raise NoEquationError("An inverse has unknowns that vanish.")
        self._start = [
            start["σ", i, j] + 1 / own[i, j] if self._laws[i] else own[i, j]
            for i, j in self._places
        ]

    def end(self) -> dict[Place, acb]:
        easing, now, rate = Rational(1), self._start, [acb(1)] * len(self._start)
        for _ in range(2000):
            easing *= Rational(2, 3)
            after = self._corrected([x * r for x, r in zip(now, rate, strict=True)], easing, 20)
            rate, now = [(x / y).mid() for x, y in zip(after, now, strict=True)], after
            if self._is_near_end(easing):
                return self._values(self._corrected(now, sympy.S.Zero, current_bits() // 2))
        raise NoEquationError("A ridge is too small to be reached.")

    def _is_near_end(self, easing: Expr) -> bool:
        eased = (x for x in self._cores.pencil.constant.values() if x.has(EASING))
        return all(
            abs(x.xreplace({EASING: easing}) / x.xreplace({EASING: 0}) - 1) < 0.2 for x in eased
        )

    def _values(self, unknowns: list[acb]) -> dict[Place, acb]:
        values = {}
        for (i, j), x in zip(self._places, unknowns, strict=True):
            w = values["w", i, j] = (
                -ball_transform(law._spectrum, x).mid() if (law := self._laws[i]) else x
            )
            if law:
                values["σ", i, j] = (x - 1 / w).mid()
        return values

    def _corrected(self, unknowns: list[acb], easing: Expr, bits: int) -> list[acb]:
        """Apply Newton's method; a long first step could be to another solution, and is refused."""
        solver, shift = _solver(self._cores, {}, easing), arb(2) ** -(current_bits() // 2)

        def errors(point: list[acb]) -> acb_mat:
            values = self._values(point)
            image = solver.core_image(self._block, *_split(values))
            seen = ((image.get(i, {}).get(j), values["w", i, j]) for i, j in self._places)
            return acb_mat([[(x.ball / w if x else acb(0)).mid() - 1 for x, w in seen]])

        allowed = arb(0.5)
        while True:
            base = errors(unknowns)
            moved = (
                [*unknowns[:k], x * (1 + shift), *unknowns[k + 1 :]] for k, x in enumerate(unknowns)
            )
            jacobian = acb_mat([((errors(x) - base) / shift).mid().entries() for x in moved])
            steps = jacobian.transpose().solve(base.transpose().mid(), algorithm="approx").entries()
            if not (size := max(abs(step).mid() for step in steps)) < allowed:
                raise NoEquationError("The solution of an inverse was lost as its ridge shrank.")
            unknowns = [(x * (1 - step)).mid() for x, step in zip(unknowns, steps, strict=True)]
            if size < arb(2) ** -(bits // 2):
                return unknowns
            allowed = size / 2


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
