"""Square roots that come in pairs, and so leave a rational expression."""

from collections import defaultdict
from functools import lru_cache, partial
from itertools import groupby, product

import sympy

from symrm.dyson.pencils.letters import fresh_names
from symrm.exact.numbers import sign
from symrm.limits.positivity import is_plainly_positive
from symrm.limits.rewriting import replaced, rewritten
from symrm.limits.scaling import redefined
from symrm.matrices.ensembles import Letter, leaves
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    MatrixFunction,
    Power,
    Product,
    Scaled,
    Sum,
    add,
    cancel_root,
    commute,
    is_root,
    multiply,
    split_exponent,
    walk,
)
from symrm.matrices.symmetry import is_self_adjoint

PAIRED_ROOTS = "Square roots come in pairs, which a similarity joins: √A·W·√A becomes A·W."


@lru_cache(maxsize=16)
def without_roots(matrix: Matrix) -> Matrix:
    """Return a similar matrix with fewer square roots: √A·W·√A + 1 becomes A·W + 1."""
    matrix = _with_shared_radicands(matrix)
    kept: set[Matrix] = set()
    while roots := [x for x in walk(matrix) if is_root(x) and x not in kept]:
        mover = _RootMover(roots[-1])
        for start in (0, 1):
            if (moved := mover.move(matrix, start)) is not None and moved[1] == start:
                matrix = moved[0]
                break
        else:
            kept.add(roots[-1])
    return matrix


def with_roots_cancelled(matrix: Matrix) -> Matrix:
    """Cancel roots against even powers."""

    def rule(node: Matrix) -> Matrix:
        match node:
            case Power(Inverse(root) as inverse, exponent) if is_root(root):
                return root.matrix ** -(exponent // 2) * inverse ** (exponent % 2)
            case MatrixFunction(matrix=Power(base, exponent)) if (
                is_root(node) and exponent % 2 == 0
            ):
                if is_plainly_positive(half := base ** (exponent // 2)):
                    return half
        return cancel_root(node)

    return rewritten(matrix, rule)


def _with_shared_radicands(matrix: Matrix) -> Matrix:
    """Write the roots of K, c·K and K⁻¹ by one root, where several of them occur."""
    images: dict[Matrix, dict[Matrix, Matrix]] = defaultdict(dict)
    for root in filter(is_root, walk(matrix)):
        base, factor, is_inverted = root.matrix, sympy.S.One, False
        while isinstance(base, Inverse) or (
            isinstance(base, Scaled) and sign(base.coefficient) == 1
        ):
            if isinstance(base, Scaled):
                factor *= sympy.sqrt(1 / base.coefficient if is_inverted else base.coefficient)
            base, is_inverted = base.matrix, is_inverted != isinstance(base, Inverse)
        images[base][root] = factor * (base.sqrt().inv() if is_inverted else base.sqrt())
    shared = {root: x for own in images.values() if len(own) > 1 for root, x in own.items()}
    return replaced(matrix, shared) if shared else matrix


_Moved = tuple[Matrix, int] | None


class _RootMover:
    """Moves a square root B to the right through an expression, joining it with the next B."""

    def __init__(self, root: MatrixFunction) -> None:
        self._root = root
        self._done: dict[tuple[Matrix, int], _Moved] = {}

    def move(self, node: Matrix, power: int) -> _Moved:
        """Return M, free of B, and k such that B**power · node = M · B**k; each power is 0 or 1."""
        if (node, power) not in self._done:
            self._done[node, power] = self._move(node, power)
        return self._done[node, power]

    def _has_root(self, node: Matrix) -> bool:
        return self._root in walk(node)

    def _move(self, node: Matrix, power: int) -> _Moved:
        square = self._root.matrix
        if node == self._root:
            return (square, 0) if power else (Identity(node.shape[0]), 1)
        if not self._has_root(node):
            return (node, power) if not power or commute(node, square) else None
        if isinstance(node, Product):
            runs = groupby(node.factors, self._has_root)
            return self._chain(
                [x for has, run in runs for x in (run if has else [multiply(*run)])], power
            )
        if isinstance(node, Power):
            return self._chain([node.matrix] * node.exponent, power)
        if isinstance(node, Inverse):
            found = ((self.move(node.matrix, after), after) for after in (0, 1))
            return next(((m[0].inv(), after) for m, after in found if m and m[1] == power), None)
        children = node.children
        if isinstance(node, Sum):  # the terms without B may commute with it only together
            others = [term for term in children if not self._has_root(term)]
            children = (*filter(self._has_root, children), *([add(*others)] if others else []))
        parts = [self.move(child, power) for child in children]
        afters = {part and part[1] for part in parts}
        if len(afters) > 1 or None in afters:
            return None
        (after,) = afters
        if not isinstance(node, Sum | Scaled) and (power or after):
            return None
        return node.rebuild([part[0] for part in parts if part]), int(bool(after))

    def _chain(self, factors: list[Matrix], power: int) -> _Moved:
        moved = []
        for factor in factors:
            if (step := self.move(factor, power)) is None:
                return None
            moved.append(step[0])
            power = step[1]
        return multiply(*moved), power


def with_roots_absorbed(matrix: Matrix) -> Matrix:
    """Return an expression with fewer square roots whose functions have the same traces.

    A matrix X that is free from K has the same mixed moments as √K·X with X*·√K⁻¹ in the place of
    its adjoint. So if X occurs only as √K·X and X*·√K, these can be K·X and X*.
    """
    roots = list(filter(is_root, walk(matrix)))
    sides = dict.fromkeys(x for leaf in leaves(matrix).values() for x in (leaf, leaf.H))
    for root, letter in product(reversed(roots), sides):
        assert isinstance(letter, Letter)
        if letter.ensemble.name not in leaves(root):
            marked = redefined(letter, name=next(fresh_names(matrix, "X")))
            moved = rewritten(matrix, partial(_absorb, root, letter, marked))
            radicands = (node.matrix for node in walk(moved) if isinstance(node, MatrixFunction))
            if letter.ensemble.name not in leaves(moved) and all(map(is_self_adjoint, radicands)):
                matrix = replaced(moved, {marked: letter, marked.H: letter.H})
    return without_roots(matrix)


def _absorb(root: MatrixFunction, letter: Matrix, marked: Matrix, node: Matrix) -> Matrix:
    """In a product, put a marked letter in for each one that has its roots beside it."""
    if not isinstance(node, Product):
        return node
    pending: list[Matrix] = []
    for factor in reversed(node.factors):
        base, exponent = split_exponent(factor)
        pending += [root] * exponent if base == root else [factor]
    done: list[Matrix] = []
    while pending:
        factor = pending.pop()
        before, after = factor == letter, factor == letter.H
        has_roots = (not before or done[-1:] == [root]) and (not after or pending[-1:] == [root])
        if (before or after) and has_roots:
            done[len(done) - before :] = [root.matrix, marked] if before else [marked.H]
            del pending[len(pending) - after :]
        else:
            done.append(factor)
    return multiply(*done)
