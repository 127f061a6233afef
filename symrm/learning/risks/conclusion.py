"""The test of a derived risk: its formula, with κ solved for afresh, against the answer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from flint import acb, arb
from sympy import Eq, Expr, Symbol

from symrm.derivations.derivation import Step
from symrm.derivations.verification.examples import Example, NotEvaluable
from symrm.dyson.examples import candidates
from symrm.exact.balls import to_arb
from symrm.exact.numbers import as_exact
from symrm.exact.state import working_bits
from symrm.laws import Law
from symrm.laws.base import law_at
from symrm.learning.risks.risk import Risk
from symrm.spectra.table_rules import positive_rule

_TOLERANCE = 1e-8  # risks in floats have ten digits
_TERMS = 20_000  # eigenvalues times entries; of a longer array, evenly spaced entries are tested
# Ridge 0 means the limit. This share of the least eigenvalue stands for it, and makes the risk at
# the peak 1e30.
_NO_RIDGE, _INFINITE = 1e-60, 1e25


@dataclass(frozen=True)
class AgreesWithRisk:
    """Compare the steps that give the bias and the variance with a `Risk` and with the conclusion.

    `parameters` has the symbol for each of the risk's, and `unknowns` those for κ, d₁ and d₂.
    """

    risk: Risk
    population: Law
    parameters: Mapping[str, Expr]
    unknowns: tuple[Symbol, Symbol, Symbol]
    results: tuple[int, int]  # the places of the two steps

    def __call__(self, conclusion: Expr | Eq, steps: Sequence[Step]) -> bool:
        if not isinstance(conclusion, Eq) or len(steps) <= max(self.results):
            return False
        with working_bits(600):
            try:
                verdicts = [self._holds(conclusion.rhs, steps, *case) for case in self._cases()]
            except (NotEvaluable, TypeError):  # a formula with a symbol that means nothing
                return False
        return bool(verdicts) and all(verdicts)

    def _cases(self) -> Iterator[tuple[dict[Any, Expr], list[tuple[arb, arb]], list[Expr]]]:
        """Yield values of all symbols, the population, and the risk's bias, variance and total."""
        risk, given = self.risk, self.risk.parameters
        answers = risk.bias, risk.variance, risk.total
        if not isinstance(given["ratio"], Expr):
            arrays = [np.ravel(x) for x in np.broadcast_arrays(*given.values(), *answers)]
            nodes, size = _nodes(self.population), arrays[0].size
            for k in np.linspace(0, size - 1, min(size, 2 + _TERMS // (len(nodes) + 20))):
                entries = [float(array[round(k)]) for array in arrays]
                pairs = zip(given, entries, strict=False)
                values = {self.parameters[key]: as_exact(entry) for key, entry in pairs}
                yield values, nodes, list(map(sympy.S, entries[-3:]))
            return
        symbols = sympy.Tuple(*given.values()).free_symbols | self.population.free_symbols
        examples = list(candidates(list(sympy.ordered(symbols)), 6))
        examples.append(dict.fromkeys(symbols, sympy.S.One))  # a ratio is then at the peak
        for example in examples:
            law = law_at(self.population, {s: example[s] for s in self.population.free_symbols})
            values = {s: given[key].subs(example) for key, s in self.parameters.items()}
            is_allowed = values[self.parameters["ratio"]] > 0 and min(values.values()) >= 0
            if law is not None and is_allowed:
                yield {**example, **values}, _nodes(law), list(map(sympy.S, answers))

    def _holds(
        self,
        claim: Expr,
        steps: Sequence[Step],
        values: dict[Any, Expr],
        nodes: list[tuple[arb, arb]],
        answers: list[Expr],
    ) -> bool:
        ratio, ridge = (to_arb(values[self.parameters[key]]) for key in ("ratio", "ridge"))
        at = Example([], {})
        at.values.update({symbol: acb(to_arb(value)) for symbol, value in values.items()})
        at.values.update(zip(self.unknowns, map(acb, _solved(ratio, ridge, nodes)), strict=True))
        bias, variance = (float(at(steps[k].equation.rhs).real) for k in self.results)
        # A bias that vanishes with the ridge is not quite 0 at the ridge that stands for 0.
        unit = float(values[self.parameters["signal"]]) * float(min(nodes, default=[1])[0])
        allowed = unit / _INFINITE if ridge == 0 else 0

        def agrees(answer: Expr, derived: float) -> bool:
            if answer.has(*self.unknowns):
                found = float(at(answer).real)
            else:
                found = float(
                    answer.subs({s: values[s] for s in answer.free_symbols & set(values)})
                )
            if found == np.inf:
                return bool(derived > _INFINITE * float(values[self.parameters["noise"]]) > 0)
            return bool(abs(found - derived) <= _TOLERANCE * abs(derived) + allowed)

        # The steps that state the population's sums and the parameters' values.
        stated = [
            (step.equation.rhs, float(at(step.equation.lhs).real))
            for step in steps[max(self.results) + 1 :]
        ]
        total = bias + variance
        derived = [bias, variance, total, total]
        return all(agrees(*x) for x in (*zip([*answers, claim], derived, strict=True), *stated))


def _nodes(population: Law) -> list[tuple[arb, arb]]:
    """Return the positive eigenvalues and their weights, which add up to their exact mass."""
    points, weights, _ = positive_rule(population.table)
    mass = to_arb(1 - population.mass_at_zero())
    whole = sum(map(arb, weights))
    return [
        (arb(t), mass * w / whole) for t, w in zip(points.tolist(), weights.tolist(), strict=True)
    ]


def _solved(ratio: arb, ridge: arb, nodes: list[tuple[arb, arb]]) -> tuple[arb, arb, arb]:
    """Return κ with κ·(1 − d₁) = ridge, and d_k = ratio·E[(t/(t + κ))^k] for k = 1 and 2.

    The left side is convex in κ with the slope 1 − d₂, so Newton's method falls to κ from above.
    """
    if ridge == 0:
        ridge = _NO_RIDGE * min(nodes, default=[arb(1)])[0]
    kappa = ridge + ratio * sum(w * t for t, w in nodes)
    while True:
        shares = [(ratio * w, t / (t + kappa)) for t, w in nodes]
        first, second = (sum((w * share**k for w, share in shares), arb(0)) for k in (1, 2))
        step = (kappa * (1 - first) - ridge) / (1 - second)
        if not step > _TOLERANCE**2 * kappa:
            return kappa, first, second
        kappa = (kappa - step).mid()
