"""One fixed matrix among random ones that no rotation changes: only its spectrum counts."""

from collections.abc import Sequence
from typing import Any

from symrm.dyson.factors.factor import is_conjugate
from symrm.errors import UnsupportedError
from symrm.laws import Discrete, Law
from symrm.limits.rewriting import replaced
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Invariant, Letter
from symrm.matrices.expression import Entrywise, Matrix, walk
from symrm.matrices.fixed import Diagonal, Fixed, fixed_letters, midpoints
from symrm.matrices.given import Given
from symrm.matrices.sampling.dense import without_noise


def spectrum_of(fixed: Matrix) -> Law | None:
    """Return the law of the eigenvalues of a fixed matrix, if it is given and self-adjoint."""
    match fixed:
        case Fixed(entries=Given(is_self_adjoint=True) as given):
            values: Any = given.eigenvalues
            return Discrete(values if given.is_diagonal else without_noise(values[None])[0])
        case Diagonal(values=Law() as law):
            return law
        case Diagonal(is_listed=True):
            weights: Any
            values, weights = (getattr(x, "array", x) for x in (fixed.values, fixed.weights))
            total = 1 if weights is None else sum(weights)
            return Discrete(values, None if weights is None else [w / total for w in weights])
        case Diagonal(is_given=True) if fixed.size.is_number:
            return Discrete(fixed.at(midpoints(int(fixed.size))))
    return None


def with_fixed_rotated(matrices: Sequence[Matrix], action: str) -> tuple[Matrix, ...]:
    """Put an invariant matrix in for the fixed one, if there is one.

    For Gaussian entries, the eigenvalues of the expressions keep their joint law at every size.
    """
    if not (fixed := fixed_letters(*matrices)):
        return tuple(matrices)
    leaf, nodes = fixed[0], list(walk(*matrices))
    letters = [x for x in nodes if isinstance(x, Letter)]
    is_unitary = not any(map(is_conjugate, letters)) and all(
        x.ensemble.is_complex or x.is_fixed for x in letters
    )
    law = spectrum_of(leaf)
    if law is None or len(fixed) > 1 or any(isinstance(x, Block | Entrywise) for x in nodes):
        raise UnsupportedError(
            f"{action} takes one fixed matrix, which is self-adjoint, has given values or a law, "
            f"and is in no block matrix, but got {', '.join(map(str, matrices))}. A matrix in "
            f"random position, such as U*B*U.T, can be written as an Invariant."
        )
    if leaf.is_complex and not is_unitary:
        raise UnsupportedError(
            f"{action} takes the complex {leaf} only beside complex matrices, and with no "
            f"transposes. Use rm.sample to simulate."
        )
    free = Invariant(leaf.name, law, leaf.shape[0], field="complex" if is_unitary else "real")
    images: dict[Matrix, Matrix] = {x: free for x in letters if x.is_fixed}
    return tuple(replaced(matrix, images) for matrix in matrices)
