"""The test of a derived outlier: its formula, solved by bisection in floats, against the answer."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import sympy
from sympy import Eq, Expr, Symbol
from sympy.core.function import AppliedUndef

from symrm.derivations.derivation import Step, is_stated
from symrm.dyson.examples import candidates
from symrm.errors import InputError, SizeLimitError
from symrm.laws import Law, SampleCovariance
from symrm.statistics.additive_spikes import AdditiveSpike
from symrm.statistics.spikes import Spike

_TOLERANCE = 1e-7  # of the scale; laws in floats have ten digits, and edges come from differences
_STEP = 1e-4  # of a difference quotient, as a share of the distance to the population


@dataclass(frozen=True)
class AgreesWithSpike:
    """Compare the conclusion with the position that one step implies.

    That step is λ = ψ(a) for a covariance matrix, and S(λ) = −1/θ for an added term. `values`
    gives its symbols in terms of the model's.
    """

    model: Spike | AdditiveSpike
    index: int
    values: Mapping[Symbol, Expr]

    def __call__(self, conclusion: Expr | Eq, steps: Sequence[Step]) -> bool:
        if not (isinstance(conclusion, Eq) and is_stated(conclusion, steps[self.index + 1 :])):
            return False
        formula, verdicts = steps[self.index].equation.rhs, []
        for example, model in self._examples():
            values = {symbol: value.subs(example) for symbol, value in self.values.items()}
            if isinstance(model, AdditiveSpike):
                position, scale = _added(model, formula.xreplace(values))
            else:
                position, scale = _in_covariance(model, formula, values)
            # With symbols, a position leaves out the cases that have no closed form.
            if example and _number(self.model.position, example) is None:
                continue
            claim = _number(conclusion.rhs, example)
            verdicts.append(
                claim is not None
                and (claim == position or abs(claim - position) <= _TOLERANCE * scale)
            )
        return bool(verdicts) and all(verdicts)

    def _examples(self) -> Iterator[tuple[Mapping[Symbol, Expr], Spike | AdditiveSpike]]:
        symbols = list(sympy.ordered(self.model.free_symbols))
        for example in candidates(symbols, 12):
            try:
                yield example, self.model.subs(example) if example else self.model
            except SizeLimitError:
                raise
            except InputError:  # these values are not allowed
                continue


def _number(formula: Expr, example: Mapping[Symbol, Expr]) -> float | None:
    try:
        value = float(formula.subs(example))
    except (InputError, TypeError):
        return None
    return None if math.isnan(value) else value


def _crossing(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """Return where a condition ends, between a point that meets it and one that does not."""
    for _ in range(45):  # to 1e-13 of the distance
        middle = (inside + outside) / 2
        if middle in (inside, outside):
            break
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside


def _pieces(law: Law) -> list[tuple[float, float]]:
    """Return the intervals of the support, with each atom as one of length 0."""
    intervals = [*law.support(), *((atom, atom) for atom in law.atoms())]
    return [(float(left), float(right)) for left, right in intervals]


def _added(model: AdditiveSpike, target: Expr) -> tuple[float, float]:
    """Return the extreme eigenvalue and its scale. |S| falls beyond the edge, to 1/|θ| in time."""
    strength = float(model.strength)
    edge = (min if strength < 0 else max)(end for piece in _pieces(model.law) for end in piece)
    if strength == 0 or math.isinf(edge):
        return edge, abs(edge) if math.isfinite(edge) else 0

    def is_short(x: float) -> bool:
        return bool((float(target) - complex(model.law.stieltjes(x)).real) * strength > 0)

    position = _crossing(is_short, edge, edge + 2 * strength)
    return position, abs(position) + abs(strength)


def _in_covariance(
    model: Spike, formula: Expr, values: Mapping[Symbol, Expr]
) -> tuple[float, float]:
    """Return the sample's eigenvalue and its scale.

    It is ψ(a) where ψ rises. Otherwise it is ψ at the nearest point of the gap where ψ starts to
    rise, which is an edge; and if there is none, it keeps its rank.
    """
    population, a = model.population, float(model.eigenvalue)
    (variable, start), *others = values.items()
    formula = formula.xreplace(dict(others))
    transform = sympy.Dummy()
    formula = formula.xreplace(dict.fromkeys(formula.atoms(AppliedUndef), transform))

    @cache
    def psi(x: float) -> float:
        s = complex(population.stieltjes(x)).real if formula.has(transform) else 0
        point = sympy.Float(x, 40) + (start - model.eigenvalue)  # μ is a − 1
        return float(formula.xreplace({variable: point, transform: sympy.Float(s, 40)}))

    pieces = _pieces(population)
    if not any(left <= a <= right for left, right in pieces):
        low = max([0.0, *(right for _, right in pieces if right < a)])
        high = min([math.inf, *(left for left, _ in pieces if left > a)])

        def slope(x: float) -> float:
            step = _STEP * min(x - low, high - x)
            return (psi(x + step) - psi(x - step)) / (2 * step)

        if slope(a) > 0:
            return psi(a), psi(a)
        # ψ' is concave in a gap. In the last one it is positive beyond (1 + √ratio)·low.
        top = (
            2 * (1 + math.sqrt(model.ratio)) * low if math.isinf(high) else _peak(slope, low, high)
        )
        if slope(top) > 0:
            edge = psi(_crossing(lambda x: slope(x) > 0, top, a))
            return edge, max(edge, a)
    bulk = SampleCovariance(population, model.ratio)
    level = population.cdf(model.eigenvalue if a in map(float, population.atoms()) else a)
    return 0.0 if level <= bulk.mass_at_zero() else float(bulk.ppf(float(level))), a


def _peak(concave: Callable[[float], float], low: float, high: float) -> float:
    """Return a point at which a concave function is positive, or else one near its maximum."""
    for _ in range(25):  # to 4e-5 of the gap
        first, second = (2 * low + high) / 3, (low + 2 * high) / 3
        best = max(first, second, key=concave)
        if concave(best) > 0:
            break
        low, high = (low, second) if best == first else (first, high)
    return best
