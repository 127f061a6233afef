"""The planner: from an expression and a question to a plan, by an ordered table of named rules.

A rule looks at an expression and either declines or gives a route: the smaller questions that it
leads to, and how to put their answers together. The first rule that does not decline is taken. The
resulting tree, a plan, can be printed, and is evaluated afterwards. Rules ask their smaller
questions of the planner that they are given, so they know nothing of each other or of `table.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag
from functools import lru_cache, update_wrapper
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from sympy import Expr

from symrm.errors import UnsupportedError
from symrm.exact.state import cached_property, deep_recursion
from symrm.laws import Law
from symrm.limits.scaling import displayed
from symrm.matrices.expression import Matrix
from symrm.matrices.symmetry import refuse_spectrum

T = TypeVar("T")

_REMEMBERED = 96  # plans. A law has two or three, and keeps its tables, so this holds about 32 laws
_FRAMES = 5_000  # each level of a plan takes about 15, and a product has a level for each factor


class Keeps(Flag):
    """What a rewriting leaves as it was. The spectrum includes the moments, and they the trace."""

    TRACE = 1
    MOMENTS = TRACE | 2
    SPECTRUM = MOMENTS | 4
    #: Whatever is inverted keeps its spectrum, so a positive matrix plus a ridge stays invertible.
    POSITIVITY = 8
    #: The fluctuations of traces, and the 1/n terms of their means.
    SECOND_ORDER = 16

    FIRST_ORDER = SPECTRUM | POSITIVITY
    EVERYTHING = FIRST_ORDER | SECOND_ORDER


@dataclass(frozen=True)
class Question(Generic[T]):
    """What is asked of an expression. Each question has its own table of rules.

    Attributes
    ----------
    name : str
        What tells it from the others.
    noun : str
        What a printed plan calls the answer.
    needs : Keeps
        A rewriting that keeps less is passed over.
    as_written : bool
        Whether it is asked of the user's expression, and not of a limit expression.
    remembered : bool
        Whether plans are kept, with their answers. Their rules must then spend no budget.
    """

    name: str
    noun: str
    needs: Keeps
    as_written: bool = False
    remembered: bool = False

    def shown(self, matrix: Matrix) -> Matrix:
        """Return an expression of which this is asked, as users write it."""
        return matrix if self.as_written else displayed(matrix)

    def refuse(self, matrix: Matrix) -> NoReturn:
        """Raise the error for an expression that every rule declines."""
        if Keeps.SPECTRUM in self.needs:
            refuse_spectrum(self.shown(matrix))
        raise UnsupportedError(f"There is no method for the {self.noun} of {self.shown(matrix)}.")


LAW = Question[Law]("law", "law", Keeps.SPECTRUM, as_written=True)
LIMIT_LAW = Question[Law]("limit law", "law", Keeps.SPECTRUM, remembered=True)
#: The law of a limit expression that falls into free parts, or is a function of one matrix.
CALCULUS = Question[Law]("calculus", "law", Keeps.SPECTRUM, remembered=True)

TRACE = Question[Expr]("trace", "trace", Keeps.TRACE, as_written=True)
LIMIT_TRACE = Question[Expr]("limit trace", "trace", Keeps.TRACE)
POLYNOMIAL_TRACE = Question[Expr]("polynomial trace", "trace", Keeps.TRACE)
#: A limit expression with the same trace and as few roots as can be; see `Planner.form`. Numbers
#: need its inverses to exist, while equations hold as series at infinity whether they do or not.
FORM_FOR_NUMBERS = Question[Expr]("form for numbers", "trace", Keeps.TRACE | Keeps.POSITIVITY)
FORM_FOR_EQUATIONS = Question[Expr]("form for equations", "trace", Keeps.TRACE)


@dataclass(frozen=True, eq=False)
class Route:
    """What a rule proposes: `combine` takes the answers of the `parts`, in order.

    The `details` fill the fields of the rule's sentence.
    """

    combine: Callable[..., Any]
    parts: Sequence[Plan[Any]] = ()
    details: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Plan(Generic[T]):
    """The route that a rule gives for a question about an expression."""

    question: Question[T]
    matrix: Matrix
    rule: Rule
    route: Route

    @cached_property
    def answer(self) -> T:
        """The result of evaluating the plan."""
        found: T = self.route.combine(*[part.answer for part in self.route.parts])
        return found


def same_as(plan: Plan[Any] | None) -> Route | None:
    """Return the route of a rewriting, which has the answer of the expression that it leaves."""
    return None if plan is None else Route(lambda answer: answer, [plan])


class Rule:
    """A function of an expression and the planner, with the sentence that explains it.

    It returns None to decline, a `Route`, or the plan of another question to hand over to that.
    A rewriting also says what it `keeps`.
    """

    __name__: str

    def __init__(self, function: Callable[..., Any], says: str, keeps: Keeps | None) -> None:
        update_wrapper(self, function)  # type: ignore[arg-type]
        self.function, self.says, self.keeps = function, says, keeps
        self.name = self.__name__.replace("_", " ")

    def __reduce__(self) -> str:
        return self.__name__  # pickled as a function is, by its place in a module

    def __repr__(self) -> str:
        return f"<rule {self.name}>"

    def serves(self, question: Question[Any]) -> bool:
        return self.keeps is None or question.needs in self.keeps

    def propose(self, question: Question[T], matrix: Matrix, planner: Planner) -> Any:
        return self.function(matrix, planner)


class Rewriting(Rule):
    """A rule whose function returns an expression, of which the same question is then asked."""

    def propose(self, question: Question[T], matrix: Matrix, planner: Planner) -> Route | None:
        rewritten = self.function(matrix, planner)
        return None if rewritten == matrix else same_as(planner.plan(question, rewritten))


def rule(
    says: str = "", *, keeps: Keeps | None = None
) -> Callable[[Callable[[Matrix, Planner], Route | Plan[Any] | None]], Rule]:
    """Make a `Rule` of a function. One that only hands over says nothing."""
    return lambda function: Rule(function, says, keeps)


def rewriting(says: str, *, keeps: Keeps) -> Callable[[Callable[[Matrix, Planner], Matrix]], Rule]:
    """Make a `Rewriting` of a function, which declines by returning its expression unchanged."""
    return lambda function: Rewriting(function, says, keeps)


class Form(NamedTuple):
    """An expression after some rewritings, each of which is listed with what it was given."""

    question: Question[Any]
    matrix: Matrix
    steps: tuple[tuple[Rule, Matrix], ...]

    def then(self, plan: Plan[T]) -> Plan[T]:
        """Return the plan for the original expression, given that for this form of it."""
        for step, before in reversed(self.steps):
            plan = Plan(self.question, before, step, Route(lambda answer: answer, [plan]))
        return plan


class Planner:
    """A table of rules for each question. Its plans depend on these and the expression alone."""

    def __init__(self, tables: Mapping[Question[Any], Iterable[Rule]]) -> None:
        self.tables = {question: tuple(rules) for question, rules in tables.items()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Planner) and self.tables == other.tables

    def __hash__(self) -> int:
        return hash(tuple(self.tables.values()))

    def with_rule(self, question: Question[Any], first: Rule) -> Planner:
        """Return the planner that tries one more rule, before the others of its table."""
        return Planner({**self.tables, question: (first, *self.tables.get(question, ()))})

    def plan(self, question: Question[T], matrix: Matrix) -> Plan[T] | None:
        """Return the plan of the first rule that does not decline, if there is one."""
        first = _remembered_first if question.remembered else Planner.first
        with deep_recursion(_FRAMES):
            return first(self, self.tables[question], question, matrix)

    def first(
        self, rules: tuple[Rule, ...], question: Question[T], matrix: Matrix
    ) -> Plan[T] | None:
        """Plan by these rules in the place of the question's table."""
        for own in rules:
            if own.serves(question) and (found := own.propose(question, matrix, self)):
                return found if isinstance(found, Plan) else Plan(question, matrix, own, found)
        return None

    def required(self, question: Question[T], matrix: Matrix) -> Plan[T]:
        """Return the plan, or refuse."""
        return self.plan(question, matrix) or question.refuse(matrix)

    def answer(self, question: Question[T], matrix: Matrix) -> T:
        """Plan and evaluate."""
        return self.required(question, matrix).answer

    def law(self, matrix: Matrix) -> Law:
        """Return the law of a limit expression. A law computes nothing until it is asked."""
        return self.answer(LIMIT_LAW, matrix)

    def form(self, question: Question[Any], matrix: Matrix) -> Form:
        """Apply each rewriting of a table once, in order."""
        return _form(self, question, matrix)


_remembered_first = lru_cache(maxsize=_REMEMBERED)(Planner.first)


@lru_cache(maxsize=16)  # the rules of one table each start from the same form
def _form(planner: Planner, question: Question[Any], matrix: Matrix) -> Form:
    steps = []
    for own in planner.tables[question]:
        if own.serves(question) and (rewritten := own.function(matrix, planner)) != matrix:
            steps.append((own, matrix))
            matrix = rewritten
    return Form(question, matrix, tuple(steps))
