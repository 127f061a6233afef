"""Budgets: how much work a route gets before the next one is tried.

A size limit refuses a request, and the user sees it. A budget only chooses between routes, and the
user never does. Work is counted and not timed, so a choice is the same on every machine.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from math import inf
from typing import TypeVar

from symrm.errors import SizeLimitError

T = TypeVar("T")


@dataclass(frozen=True)
class Budget:
    """The most that a route may cost.

    Attributes
    ----------
    work : float
        In the units of `spend`, each about a microsecond of exact arithmetic.
    steps : float
        In the units of `spend_steps`, each one Newton step in floats for a few points.
    sizes : dict
        From a `Limit` to a tighter bound on the same size, for this route alone.

    Examples
    --------
    >>> def route():
    ...     spend(500)
    ...     return "done"
    >>> Budget(work=1_000).attempt(route), Budget(work=100).attempt(route)
    ('done', None)
    """

    work: float = inf
    steps: float = inf
    sizes: Mapping[Hashable, float] = field(default_factory=dict)

    def attempt(self, route: Callable[[], T]) -> T | None:
        """Return what a route gives, or None if it passes this budget or a size limit.

        Attempts nest: work counts against all that are open, and ends the one that runs out.
        """
        account = _Account(self.work, self.steps, self.sizes)
        token = _open.set((account, *_open.get()))
        try:
            return route()
        except _Overdrawn as overdrawn:
            if overdrawn.args[0] is not account:
                raise
        except SizeLimitError:
            pass
        finally:
            _open.reset(token)
        return None


WITHIN_LIMITS = Budget()  # for a route that is worth all that the size limits allow


@dataclass(slots=True)
class _Account:
    left: float
    steps_left: float
    sizes: Mapping[Hashable, float]


class _Overdrawn(Exception):
    """Ends the attempt whose account it holds. It is no `SymrmError`, so no route catches it."""


_open: ContextVar[tuple[_Account, ...]] = ContextVar("attempts", default=())  # innermost first


def spend(units: float) -> None:
    """Account for some work before it is done."""
    accounts = _open.get()
    for account in accounts:
        if units > account.left:
            raise _Overdrawn(account)
    for account in accounts:
        account.left -= units


def spend_steps(count: float) -> None:
    """Account for Newton steps before they are taken."""
    for account in _open.get():
        account.steps_left -= count
        if account.steps_left < 0:
            raise _Overdrawn(account)


def work_left() -> float:
    """Return what the open attempts can still spend, as the budget of a last, optional step."""
    return min((account.left for account in _open.get()), default=inf)


def claim(limit: Hashable, size: float) -> None:
    """End an attempt whose budget does not allow this size."""
    for account in _open.get():
        if size > account.sizes.get(limit, inf):
            raise _Overdrawn(account)


def allowances(limit: Hashable) -> Iterator[float]:
    """Yield the bounds that the open attempts put on a size."""
    return (account.sizes[limit] for account in _open.get() if limit in account.sizes)
