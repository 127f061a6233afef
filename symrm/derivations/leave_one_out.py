"""Sample covariance matrices, by leaving one column out (Speicher's notes, section 4.2)."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy
from sympy import Expr, Inverse, MatrixExpr, MatrixSymbol, Symbol

from symrm.derivations.algebra import as_scalar, substituted
from symrm.derivations.argument import Argument, System
from symrm.derivations.derivation import Reason, Step, listed
from symrm.derivations.freeness import Known, Part, known
from symrm.derivations.models import Model
from symrm.derivations.resolvents import (
    SizeSymbols,
    letter_symbol,
    pass_to_companion,
    resolvent_identity,
)
from symrm.derivations.verification.checks import OnExamples
from symrm.exact.rings import factored
from symrm.exact.symbols import S, z
from symrm.finite.identities import sherman_morrison
from symrm.finite.notation import NormalisedTrace, Scalar, adjoint, product, shifted, total
from symrm.matrices.expression import scale


@dataclass(frozen=True)
class Group:
    """Independent standard Gaussian columns, whose weights are the eigenvalues of a population."""

    data: MatrixExpr
    population: Known
    is_complex: bool

    @property
    def weight(self) -> Expr | None:
        """The weight, if all columns have the same."""
        atoms = self.population.atoms or {}
        return next(iter(atoms)) if len(atoms) == 1 else None


@dataclass(frozen=True)
class Setting:
    """shift + Σ X·T·X*/divisor, whose Stieltjes transform is called `transform`."""

    groups: Sequence[Group]
    shift: Expr
    dimension: Symbol
    divisor: Symbol
    sizes: SizeSymbols
    transform: Symbol = S


def prepare(argument: Argument, model: Model) -> tuple[Setting, System]:
    """Name the sizes and the columns of a model, and pass to its companion if it needs that."""
    sizes, transform, relation = SizeSymbols(argument), S, {}
    if model.factors is None:
        dimension = sizes.name(model.size, "p", "d")
    else:
        outer = sizes.name(model.factors[0].shape[0], "p", "d")
        dimension = sizes.name(model.size, "m", "N")
        what = listed(model.factors, " and ")
        transform, step = pass_to_companion(argument, model.shift, outer, dimension, what, sizes)
        relation = {step: S}
    counts = [sizes.name(columns.data.shape[1], "m", "k", "q") for columns in model.columns]
    divisor = counts[0] if len(counts) == 1 and model.factors is None else dimension
    groups = []
    for columns, count in zip(model.columns, counts, strict=True):
        data = letter_symbol(argument.names, columns.data, "X", dimension, count)
        population = known(argument, Part.of(scale(sizes.limit(divisor), columns.weights)))
        groups.append(Group(data, population, columns.data.ensemble.is_complex))
    return Setting(groups, model.shift, dimension, divisor, sizes, transform), relation


def leave_one_out(argument: Argument, model: Model) -> System:
    setting, relation = prepare(argument, model)
    return fixed_point(argument, setting) | relation


def fixed_point(argument: Argument, setting: Setting) -> System:
    """Add the steps from the columns of a matrix to an equation for its transform."""
    groups, dimension, transform = setting.groups, setting.dimension, setting.transform
    check = OnExamples(is_complex=any(group.is_complex for group in groups))
    M, R = _define_matrix(argument, setting)
    whole = NormalisedTrace(product(M, R))
    traced = resolvent_identity(argument, R, setting.shift, whole, check)
    weights = {group.weight for group in groups}
    common = weights.pop() if len(weights) == 1 else None
    t = argument.names.scalar("t") if common is None else common
    share = _column_share(argument, setting, M, R, t, check).equation.rhs
    system: System = {}
    shares = []
    for group in groups:
        mean = share
        if common is None:
            mean = group.population.average(argument, share, t, system)
        count = setting.sizes.limit(group.data.shape[1] / dimension)
        shares += [count * term for term in sympy.Add.make_args(mean)]
    summed = argument.limit(
        Reason(
            "The trace of {} is the sum of these terms over all columns. Divide it by {}.",
            product(M, R),
            dimension,
        ),
        whole,
        sympy.Add(*shares),
    )
    mean_trace = argument.limit(
        "The normalised trace of the resolvent concentrates.", NormalisedTrace(R), transform
    )
    left = traced.equation.rhs.xreplace({NormalisedTrace(R): transform})
    closed = argument.follows(
        f"Steps {argument.number(traced)} and {argument.number(summed)} close on the transform.",
        left,
        summed.equation.rhs,
        given={mean_trace: NormalisedTrace(R), summed: whole, traced: z},
    )
    return system | {closed: z}


def _define_matrix(argument: Argument, setting: Setting) -> tuple[MatrixSymbol, MatrixSymbol]:
    names, terms, notes = argument.names, [], []
    for group in setting.groups:
        X, weights = group.data, group.weight
        if weights is None:
            weights = diagonal = names.matrix("T", X.shape[1])
            notes.append(
                Reason(
                    " Rotations leave the law of {} alone, so {} may be taken diagonal, with the "
                    "eigenvalues of {}.",
                    *(X, diagonal, group.population.matrix),
                )
            )
        terms.append(product(1 / setting.divisor, X, weights, adjoint(X, group.is_complex)))
    M, R = (names.matrix(name, setting.dimension) for name in "MR")
    shapes = (Reason("{} is {} × {}", group.data, *group.data.shape) for group in setting.groups)
    argument.define(
        Reason(
            "The {} has the limiting spectrum of {}, a sum over columns with independent standard "
            "Gaussian entries: {}.{}{}",
            Reason("matrix" if setting.transform == S else "companion"),
            shifted(M, setting.shift),
            listed(shapes),
            listed(notes, ""),
            setting.sizes.ratios(),
        ),
        M,
        total(*terms),
    )
    reason = Reason("Its resolvent, whose normalised trace has the limit {}.", setting.transform)
    argument.define(reason, R, Inverse(shifted(M, setting.shift - z)))
    return M, R


def leave_out(
    argument: Argument,
    reason: Reason,
    column: MatrixExpr,
    row: MatrixExpr,
    resolvents: tuple[MatrixExpr, MatrixExpr, MatrixExpr],
    check: OnExamples,
) -> Step:
    """Name the resolvent without column·row, and return the step that puts that back.

    `resolvents` are the whole one, the name of the other, and the matrix that the other inverts.
    """
    (R, R_1, without), size = resolvents, column.rows
    argument.define(
        Reason("{} This resolvent is independent of it.", reason), R_1, Inverse(without)
    )
    B, u, v = MatrixSymbol("B", size, size), *(MatrixSymbol(c, size, 1) for c in "uv")
    update = substituted(sherman_morrison(B, u, v).rhs, {Inverse(B): R_1, u: column, v.T: row})
    return argument.identity("The Sherman–Morrison formula puts the column back.", R, update, check)


def _column_share(
    argument: Argument,
    setting: Setting,
    M: MatrixSymbol,
    R: MatrixSymbol,
    t: Expr,
    check: OnExamples,
) -> Step:
    """Find the limit of what one column of weight t adds to Tr(MR)."""
    dimension, weight = setting.dimension, t / setting.divisor
    x, R_1 = argument.names.matrix("x", dimension, 1), argument.names.matrix("R_1", dimension)
    row = adjoint(x, check.is_complex)
    reason = Reason("Leave out one column {}, of weight {}.", x, t)
    without = shifted(total(M, product(-weight, x, row)), setting.shift - z)
    update = leave_out(argument, reason, product(weight, x), row, (R, R_1, without), check)
    inside, outside = Scalar(product(row, R, x)), Scalar(product(row, R_1, x))
    multiplied = total(*(product(row, term, x) for term in update.equation.rhs.args))
    quadratic = argument.identity(
        Reason("Multiply by {} on the left and by {} on the right.", row, x),
        inside,
        factored(as_scalar(multiplied)),
        check,
    )
    concentrated = argument.limit(
        Reason(
            "Since {} is independent of {}, the quadratic form concentrates around the trace of "
            "{}, which one column hardly changes.",
            *(R_1, x, R_1),
        ),
        outside / dimension,
        setting.transform,
    )
    value = quadratic.equation.rhs.xreplace({outside: dimension * setting.transform})
    return argument.follows(
        Reason("So the column adds this much to the trace of {}.", product(M, R)),
        weight * inside,
        _in_ratios(weight * value, setting),
        given={concentrated: outside, quadratic: inside},
        values=setting.sizes.values,
        limit=True,
    )


def _in_ratios(value: Expr, setting: Setting) -> Expr:
    """Write a·S/(b + c·S) over a denominator that begins with 1."""
    top, bottom = sympy.fraction(factored(setting.sizes.limit(value)))
    constant = bottom.xreplace({setting.transform: 0})
    return factored(top / constant) / (
        1 + factored(bottom.diff(setting.transform) / constant) * setting.transform
    )
