"""The statement of a model in words: what each of its letters is."""

from collections.abc import Mapping

from sympy import Expr, MatrixSymbol, Symbol

from symrm.derivations.derivation import Reason, listed
from symrm.exact.symbols import S, n, z
from symrm.finite.notation import adjoint, product
from symrm.laws import Discrete, Law
from symrm.matrices.ensembles import (
    Ensemble,
    Gaussian,
    Haar,
    Invariant,
    Isometry,
    Wigner,
    Wishart,
    leaves,
)
from symrm.matrices.expression import Matrix
from symrm.matrices.scalars import rounded_size

_MOST_ATOMS = 12  # that a sentence lists
_TITLES = {
    "gaussian-equivalence": "Gaussian equivalence",
    "leave-one-out": "leaving one column out",
    "schur": "the Schur complement",
    "stein": "Stein's identity",
    "freeness": "the calculus of free probability",
    "linearization": "linearization",
}


def title(model: object, method: str, point: Symbol = z) -> Reason:
    return Reason(
        f"The limiting spectrum of {{}}, by {_TITLES[method]}. Its Stieltjes transform is {{}}, "
        f"the limit of the normalised trace tr of its resolvent at {{}}.",
        *(model, S, point),
    )


def setting(matrix: Matrix, data_names: Mapping[str, str]) -> Reason:
    """Describe the letters of a matrix. Each Wishart matrix is made of the data named for it."""
    alike: dict[Reason, list[Ensemble]] = {}
    for leaf in (letters := leaves(matrix)).values():
        alike.setdefault(_described(leaf, data_names), []).append(leaf)
    sentences = [
        Reason("{} {} {}", listed(own, last=" and "), "are each" if own[1:] else "is", words)
        for words, own in alike.items()
    ]
    random = [leaf for leaf in letters.values() if not leaf.is_fixed]
    growth = "We let {} grow"
    if not any(size.has(n) for leaf in letters.values() for size in leaf.shape):
        growth = "We multiply all sizes by {}, keep the scale of the matrix, pass to the limit"
    return Reason(
        "{}{}{}, and write ≈ where a difference tends to 0.",
        Reason("Here {}. ", listed(sentences, "; ")) if sentences else "",
        "The random letters are independent. " * (len(random) > 1),
        Reason(growth, n),
    )


def _described(letter: Ensemble, data_names: Mapping[str, str]) -> Reason:
    rows, cols = letter.shape
    match letter:
        case Wigner():
            return Reason(
                "a {} Wigner matrix of size {}, with the variance {} off the diagonal",
                *("complex Hermitian" if letter.is_complex else "real symmetric", rows, 1 / rows),
            )
        case Gaussian():
            return _gaussian(rows, cols, letter.field)
        case Wishart():
            X = MatrixSymbol(data_names[letter.name], rows, rounded_size(letter.samples))
            gram = product(1 / letter.samples, X, adjoint(X, letter.is_complex))
            return Reason("{}, where {} is {}", gram, X, _gaussian(rows, X.cols, letter.field))
        case Haar():
            group = "unitary" if letter.is_complex else "orthogonal"
            return Reason("{} × {} and Haar {}", rows, cols, group)
        case Invariant():
            words = "{} × {} with uniformly random eigenvectors and {}"
            return Reason(words, rows, cols, spectrum_in_words(letter.law))
        case Isometry():
            group = "unitary" if letter.is_complex else "orthogonal"
            return Reason("the {} × {} corner of a Haar {} matrix", rows, cols, group)
    adjective = "Hermitian " if letter.is_complex else "symmetric "
    kind = "diagonal " if letter.is_diagonal else adjective * letter.self_adjoint
    return Reason("a fixed {}{} × {} matrix of bounded norm", kind, rows, cols)


def _gaussian(rows: Expr, cols: Expr, field: str) -> Reason:
    return Reason("{} × {} with independent standard {} Gaussian entries", rows, cols, field)


def spectrum_in_words(law: Law) -> Reason:
    """Say what eigenvalues a matrix has."""
    if not isinstance(law, Discrete) or len(atoms := law.atoms()) > _MOST_ATOMS:
        return Reason("eigenvalues that follow the law {}", law)
    values, shares = (listed(each, last=" and ") for each in (atoms, atoms.values()))
    if len(atoms) == 1:
        return Reason("the one eigenvalue {}", values)
    if len(set(atoms.values())) == 1:
        return Reason("the eigenvalues {} in equal shares", values)
    return Reason("the eigenvalues {} in the shares {}", values, shares)
