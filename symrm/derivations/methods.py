"""`derive` for matrix expressions: which methods apply, and how their parts are put together."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sympy import Symbol, sqrt

from symrm.derivations import freeness, stein
from symrm.derivations.argument import Argument, System
from symrm.derivations.conclusion import eliminate, normalised, solve
from symrm.derivations.derivation import Derivation, Reason
from symrm.derivations.dispatch import choose_method, derive
from symrm.derivations.equivalence import equivalence
from symrm.derivations.fixed import with_fixed_matrices
from symrm.derivations.freeness import Part
from symrm.derivations.leave_one_out import leave_one_out
from symrm.derivations.linearization import linearization
from symrm.derivations.models import data_names, leading_form, pooled, recognise, recognise_features
from symrm.derivations.schur import schur
from symrm.derivations.setting import setting, title
from symrm.derivations.verification.simulation import FitsDraws
from symrm.errors import InputError
from symrm.exact.symbols import S, n
from symrm.finite.notation import Names
from symrm.laws import Law, MarchenkoPastur, SampleCovariance, Semicircle
from symrm.limits import gaussian_equivalent, law
from symrm.limits.entrywise.grams import has_large_diagonal
from symrm.limits.entrywise.scales import kernels_in
from symrm.limits.gaussian_equivalence import KERNELS
from symrm.limits.rewriting import rewritten
from symrm.limits.scaling import redefined
from symrm.limits.table import PLANNER
from symrm.matrices.ensembles import Invariant, Letter, Wigner, Wishart, leaves
from symrm.matrices.expression import Activated, Matrix, holds_fixed, refuse_profiles, walk


@derive.register
def _(model: Matrix, method: str | None = None) -> Derivation:
    refuse_profiles(model, "derive")
    if S.name in leaves(model):
        other = Names([*leaves(model), *model.free_symbols]).fresh("Sigma")
        found = derive(_renamed(model, {S.name: other}), method)
        words = "{} The matrix that was given as S is called {}, since {} is the transform."
        return replace(found, setting=Reason(words, found.setting, Symbol(other), S))
    if holds_fixed(model):
        return with_fixed_matrices(model, method)
    limit = law(equivalent := _with_short_names(gaussian_equivalent(model), model))
    form = leading_form(equivalent)
    has_noise = not leaves(equivalent).keys() <= leaves(model).keys()
    methods = _methods(form, Part.of(equivalent), equivalent != model, has_noise)
    name = choose_method(method, list(methods), model)
    argument = Argument(
        [*leaves(model, equivalent), *leaves(form), *leaves(pooled(form)), *model.free_symbols]
    )
    if equivalent != model:
        argument.limit(
            Reason(
                "{} So the transform {} at size {} has the same limit as that of {}.",
                *(_why_equivalent(model), finite := argument.names.scalar("S_n"), n, equivalent),
            ),
            finite,
            S,
        )
    if (closed_system := methods[name]) is None:
        polynomial = linearization(argument, form)
    else:
        polynomial = eliminate(argument, closed_system(argument), limit)
    result = polynomial.equation
    if not result.lhs.is_Matrix:
        polynomial = normalised(argument, polynomial, limit)
        solve(argument, polynomial, limit)
        result = polynomial.equation.lhs
    letters = setting(equivalent, data_names(equivalent))
    return argument.finish(title(model, name), name, result, FitsDraws(form, limit), letters)


@derive.register
def _(model: Law, method: str | None = None) -> Derivation:
    if isinstance(model, Semicircle):
        return derive(sqrt(model.variance) * Wigner("X") + model.centre, method)
    if isinstance(model, MarchenkoPastur):
        return derive(model.variance * Wishart("W", model.ratio), method)
    if isinstance(model, SampleCovariance):
        return derive(Invariant("T", model.population) * Wishart("W", model.ratio), method)
    raise InputError(
        f"derive needs a matrix, or a law that names one (Semicircle, MarchenkoPastur, "
        f"SampleCovariance, RandomFeatures), but got {model}. Write the matrix that has this law."
    )


def _why_equivalent(model: Matrix) -> str:
    kernels = kernels_in(model, PLANNER)
    activations = [x for x in walk(model) if isinstance(x, Activated) and x not in kernels]
    sentences = {
        KERNELS: bool(kernels),
        "The large diagonal of a Gram matrix is set apart.": any(
            map(has_large_diagonal, activations)
        ),
        "Gaussian equivalence: an activation acts as its linear part, of variance θ₂, plus "
        "independent noise of variance θ₁ − θ₂; its mean moves one eigenvalue.": bool(activations),
    }
    return " ".join(words for words, applies in sentences.items() if applies)


def _with_short_names(equivalent: Matrix, model: Matrix) -> Matrix:
    """Call the new noise matrices Z, Z_1, … in place of their long names."""
    known = leaves(model)
    names = Names([*known, *model.free_symbols])
    short = {name: names.fresh("Z") for name in leaves(equivalent) if name not in known}
    return _renamed(equivalent, short)


def _renamed(matrix: Matrix, names: dict[str, str]) -> Matrix:
    def renamed(node: Matrix) -> Matrix:
        if isinstance(node, Letter) and node.ensemble.name in names:
            return redefined(node, name=names[node.ensemble.name])
        return node

    return rewritten(matrix, renamed) if names else matrix


def _methods(
    form: Matrix, whole: Part, is_equivalent: bool, has_noise: bool
) -> dict[str, Callable[[Argument], System] | None]:
    """Return the methods that apply, the default first. None stands for linearization."""
    model, features = recognise(pooled(form)), recognise_features(form)
    methods: dict[str, Callable[[Argument], System] | None] = {}
    if any(columns.vanishes for columns in model.columns):
        return {"linearization": None}
    if model.is_sample_covariance:
        methods["leave-one-out"] = partial(leave_one_out, model=model)
    if model.wigners:
        methods["schur"] = partial(schur, model=model)
    if stein.applies(model):
        methods["stein"] = partial(stein.stein, model=model)
    if freeness.applies(whole):
        methods["freeness"] = partial(freeness.by_freeness, part=whole)
    methods["linearization"] = None
    if features and (has_noise or features.inputs is not None):
        return {"gaussian-equivalence": partial(equivalence, model=features)} | methods
    if is_equivalent:
        return {"gaussian-equivalence": next(iter(methods.values()))} | methods
    return methods
