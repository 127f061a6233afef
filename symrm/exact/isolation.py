"""Keeps a call of symrm apart from the caller's NumPy settings and from other threads.

symrm's floats underflow by design, which ``np.errstate(all="raise")`` would turn into errors. And
SymPy changes mpmath's precision as it pleases, so two threads inside it spoil each other's digits.
So every public name is wrapped once, in symrm/__init__.py, to run inside `state.isolation`.
"""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from symrm.exact.state import isolation, thread

# Besides its public methods, these are the ways in which users make an object compute.
_HOOKS = frozenset(
    f"__{name}__" for name in ("init", "call", "repr", "str", "bool", "float", "getitem", "pow")
) | {
    f"__{side}{name}__" for side in ("", "r") for name in ("add", "sub", "mul", "matmul", "truediv")
}
_done: set[type] = set()


def isolated(value: Any) -> Any:
    """Return a function that runs in isolation, or a class whose methods now do."""
    if isinstance(value, type):
        _isolate_class(value)
    return _wrapped(value) if isinstance(value, FunctionType) else value


def exempt(kind: type) -> None:
    """Leave a class alone that uses neither floats nor SymPy, and whose calls must be quick."""
    _done.add(kind)


def _wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if thread.is_isolated:
            return function(*arguments, **options)
        with isolation():
            result = function(*arguments, **options)
            if type(result) not in _done:  # a result such as a spike has methods, but no name
                _isolate_class(type(result))
            return result

    return call


def _isolate_class(kind: type) -> None:
    for base in set(kind.__mro__) - _done:
        _done.add(base)
        if not str(base.__module__).startswith("symrm."):  # None for an undefined SymPy function
            continue
        for name, member in list(vars(base).items()):
            if name.startswith("_") and name not in _HOOKS:
                continue
            if isinstance(member, FunctionType):
                setattr(base, name, _wrapped(member))
            elif isinstance(member, property) and member.fget:
                setattr(base, name, member.getter(_wrapped(member.fget)))
