"""`derive` for expressions with fixed matrices: the deterministic equivalent of the resolvent."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import sympy
from sympy import Basic, Expr, Inverse, MatrixExpr, MatrixSymbol, Symbol

from symrm.derivations.argument import Argument
from symrm.derivations.derivation import Derivation, Reason, listed
from symrm.derivations.dispatch import choose_method, derive
from symrm.derivations.fixed_pencil import dyson_equation
from symrm.derivations.leave_one_out import leave_out
from symrm.derivations.setting import setting, title
from symrm.derivations.verification.checks import OnExamples
from symrm.derivations.verification.draws import OnDraws
from symrm.exact.symbols import S, n, z
from symrm.finite.notation import NormalisedTrace, Scalar, adjoint, product, shifted, total
from symrm.limits import fixed_point_system
from symrm.limits.fixed.model import is_random
from symrm.limits.fixed.position import has_exact_spectrum, in_random_position
from symrm.limits.positivity import has_real_spectrum
from symrm.limits.rewriting import replaced, rewritten, split_terms
from symrm.limits.theorems.means import Mean
from symrm.matrices.ensembles import Gaussian, Letter, Wigner, Wishart, leaves
from symrm.matrices.expression import (
    Identity,
    Matrix,
    Product,
    Zero,
    add,
    cancel_root,
    multiply,
    require_square,
    split_coefficient,
    walk,
)
from symrm.matrices.fixed import Fixed, fixed_letters
from symrm.matrices.symmetry import refuse_spectrum


class _Samples(NamedTuple):
    """weight·X·X*/count, where the columns of X are independent and have a fixed covariance."""

    term: Matrix
    weight: Expr
    covariance: Matrix
    count: Expr


class _Sum(NamedTuple):
    """A fixed matrix, plus independent sample covariance matrices and Wigner matrices."""

    constant: Matrix
    samples: list[_Samples]
    wigners: list[tuple[Expr, Wigner]]


def with_fixed_matrices(model: Matrix, method: str | None) -> Derivation:
    """Derive the equations for the transform of a matrix that holds fixed ones."""
    require_square(model, "A spectrum")
    letters = fixed_letters(model)
    if has_exact_spectrum(letters[0]) and (moved := in_random_position(model)) is not None:
        found = derive(moved, method)
        note = Reason(
            "Rotating all matrices at once changes no eigenvalue and no law of a random one, so "
            "the fixed matrix {} may be given random eigenvectors.",
            letters[0],
        )
        return replace(found, setting=listed([note, found.setting], " "))
    if not has_real_spectrum(model):
        refuse_spectrum(model)
    argument = Argument([*leaves(model), *model.free_symbols])
    data = {
        x: argument.names.fresh("Z") for x, y in leaves(model).items() if isinstance(y, Wishart)
    }
    parts = _as_sum(model)
    methods = [] if parts is None else ["leave-one-out" if parts.samples else "stein"]
    name = choose_method(method, [*methods, "linearization"], model)
    if parts is None or name == "linearization":
        _by_linearization(argument, model, point := argument.names.scalar("w", "zeta"))
    else:
        _by_resolvents(argument, model, parts, point := z)
    result = argument.steps[-1].equation
    return argument.finish(title(model, name, point), name, result, setting=setting(model, data))


def _as_sum(model: Matrix) -> _Sum | None:
    factor, parts = split_terms(model)
    terms = [factor * part for part in parts]
    random = [term for term in terms if is_random(term)]
    names = [x for term in random for x, leaf in leaves(term).items() if not leaf.is_fixed]
    if not random or not len(random) == len(names) == len(set(names)):
        return None
    found = _Sum(add(Zero(*model.shape), *(term for term in terms if term not in random)), [], [])
    if any(split_coefficient(node)[0].has(n) for node in walk(found.constant)):
        return None
    for term in random:
        weight, rest = split_coefficient(term)
        if isinstance(rest, Wigner) and not weight.has(n):
            found.wigners.append((weight, rest))
        elif (samples := _as_samples(term)) is not None:
            found.samples.append(samples)
        else:
            return None
    return found


def _as_samples(term: Matrix) -> _Samples | None:
    """Read B·W·B* or B·Z·Z*·B*, for a fixed B."""
    weight, rest = split_coefficient(term)
    factors = rest.factors if isinstance(rest, Product) else (rest,)
    places = [k for k, factor in enumerate(factors) if is_random(factor)]
    first, *others = factors[places[0] : places[-1] + 1]
    if isinstance(first, Wishart) and not others:
        count = first.samples
    elif isinstance(first, Letter) and isinstance(first.ensemble, Gaussian) and others == [first.H]:
        count, weight = first.shape[1], sympy.cancel(weight * first.shape[1])
    else:
        return None
    left = multiply(*factors[: places[0]], Identity(first.shape[0]))
    right = multiply(Identity(first.shape[0]), *factors[places[-1] + 1 :])
    grows = count.has(n) == term.shape[0].has(n) and count != 1
    if right != left.H or weight.has(n) or not grows:
        return None
    return _Samples(term, weight, rewritten(left * right, cancel_root), count)


def _by_resolvents(argument: Argument, model: Matrix, parts: _Sum, point: Symbol) -> None:
    """Compare the resolvent R with the fixed matrix G that its terms suggest."""
    names, size = argument.names, argument.names.size("p", "d")
    is_complex = any(leaf.is_complex for leaf in leaves(model).values())
    exact = OnExamples(is_complex=is_complex)
    K, R, G, T, Q = (names.matrix(name, size) for name in "KRGTQ")
    meanings: dict[Basic, Matrix] = {K: parts.constant}
    notes = [Reason("{} is the fixed part {}", K, parts.constant)] * bool(
        parts.constant != 0 * model
    )
    constant, terms = [K] * len(notes), []
    for own in parts.samples:
        X = names.matrix("X", size, names.size("m", "k", "q"))
        terms.append(product(own.weight / X.cols, X, adjoint(X, is_complex)))
        meanings[Sigma := names.matrix("C", size)] = own.covariance
        words = "{} is {}, with {} = {} independent columns of covariance {} = {}"
        notes.append(Reason(words, own.term, terms[-1], X.cols, own.count, Sigma, own.covariance))
    covariances = list(meanings)[1:]
    terms += [product(weight, MatrixSymbol(x.name, size, size)) for weight, x in parts.wigners]
    argument.define(
        Reason(
            "The resolvent, of size {} = {}. Here {}.", size, model.shape[0], listed(notes, "; ")
        ),
        R,
        Inverse(shifted(total(*constant, *terms), -point)),
    )
    means, unknowns = [], []
    for own, term, Sigma in zip(parts.samples, terms, covariances, strict=False):
        factor = own.weight * sympy.cancel(model.shape[0] / own.count)
        delta = names.scalar("delta")
        argument.define("Name a trace.", delta, factor * NormalisedTrace(product(Sigma, R)))
        _leave_one_out(argument, term, delta, (R, Q), exact)
        means.append(product(own.weight / (1 + delta), Sigma))
        words = "Sum over the columns. For any fixed {} of bounded norm, the forms concentrate too."
        _tested(argument, Reason(words, T), term, means[-1], (T, R))
        unknowns.append((delta, factor, Sigma))
        Q = names.matrix("Q", size)
    for (weight, _), term in zip(parts.wigners, terms[len(parts.samples) :], strict=True):
        means.append(product(-(weight**2) * NormalisedTrace(R), sympy.Identity(size)))
        words = "Stein's identity in each entry, and concentration, for any fixed and bounded {}."
        _tested(argument, Reason(words, T), term, means[-1], (T, R))
    words = "Put in for each random term what acts as it does beside the resolvent."
    argument.define(words, G, Inverse(shifted(total(*constant, *means), -point)))
    gap = total(*means, *(product(-1, term) for term in terms))
    difference = total(R, product(-1, G))
    argument.identity("The resolvent identity.", difference, product(G, gap, R), exact)
    argument.limit(
        Reason(
            "By the limits above with {} for {}, the terms cancel in a trace.", product(T, G), T
        ),
        NormalisedTrace(product(T, R)),
        NormalisedTrace(product(T, G)),
    )
    check = OnDraws(model, point, R, tuple(meanings.items()))
    for delta, factor, Sigma in unknowns:
        side = factor * NormalisedTrace(product(Sigma, G))
        argument.limit(Reason("Take {} for {}.", Sigma, T), delta, side, check)
    words = "Take the identity for {}. With {} for {} in {}, the equations are closed."
    reason = Reason(words, T, S, NormalisedTrace(R), G) if parts.wigners else None
    argument.limit(reason or Reason("Take the identity for {}.", T), S, NormalisedTrace(G), check)


def _leave_one_out(
    argument: Argument,
    term: MatrixExpr,
    delta: Symbol,
    inverses: Sequence[MatrixExpr],
    check: OnExamples,
) -> None:
    (R, Q), (weight, (X, _)) = inverses, term.as_coeff_matrices()
    x = argument.names.matrix("x", X.rows, sympy.S.One)
    row = adjoint(x, check.is_complex)
    without = total(Inverse(R), product(-weight, x, row))
    reason = Reason("Leave out a column {} of {}.", x, X)
    leave_out(argument, reason, product(weight, x), row, (R, Q, without), check)
    form = weight * Scalar(product(row, Q, x))
    words: str = Reason("Multiply by {} on the left.", row)
    argument.identity(words, product(row, R), product(1 / (1 + form), row, Q), check)
    words = "{} is independent of {}, so its form concentrates; one column changes no trace."
    argument.limit(Reason(words, x, Q), form, delta)


def _tested(
    argument: Argument, reason: str, term: MatrixExpr, mean: MatrixExpr, beside: Sequence[Basic]
) -> None:
    """State that tr(T·term·R) ≈ tr(T·mean·R)."""
    T, R = beside
    sides = (product(T, x, R).as_coeff_matrices() for x in (term, mean))
    left, right = (factor * NormalisedTrace(product(*own)) for factor, own in sides)
    argument.limit(reason, left, right)


def _by_linearization(argument: Argument, model: Matrix, point: Symbol) -> None:
    """Give the pencil and its Dyson equation, and then the unknowns that substitution leaves."""
    system = fixed_point_system(resolvent := (model - point).inv())
    R = argument.names.matrix("R", model.shape[0])
    check = OnDraws(model, point, R)
    dyson_equation(argument, resolvent, check)
    short = {resolvent: Fixed(R.name, size=model.shape)}  # a letter without a value
    words: str = Reason("Write {} for {}, and name a combination of traces.", R, resolvent)
    for unknown, value in system.definitions.items():
        means = {
            x: Mean.around(replaced(x.subject.matrix, short), *x.subject[1:])
            for x in value.atoms(Mean)
        }
        argument.define(words, unknown, value.xreplace(means))
        words = "Name another."
    words = Reason(
        "Invert the pencil without its random blocks by elimination. Substitution then leaves this "
        "of the Dyson equation."
    )
    for equation in system.equations:
        argument.limit(words, equation.lhs, equation.rhs, check)
        words = "It leaves this too."
    words = "The trace of the corner is the transform."
    argument.limit(words, S, system.value, check)
