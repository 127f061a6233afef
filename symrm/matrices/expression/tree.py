"""Immutable trees that share their parts, and are compared and traversed in linear time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from typing import Any, ClassVar, TypeVar

from symrm.exact.printing.completion import HasInnerMembers
from symrm.exact.size_limits import Limit
from symrm.exact.state import cached_property

DEPTH = Limit("expression_depth", 150, "depth of a matrix expression")

T = TypeVar("T", bound="Tree")


@dataclass(frozen=True, eq=False, repr=False)
class Tree(HasInnerMembers):
    """A node, which equals another of its type with the same fields."""

    _inner: ClassVar[Collection[str]] = "children", "depth"

    def __post_init__(self) -> None:
        DEPTH.require(self.depth)
        hash(self)  # cached from the leaves up, so that it never recurses

    @property
    def children(self) -> tuple[Any, ...]:
        """The nodes that this one is made of."""
        return ()

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    @cached_property
    def _descendants(self) -> tuple[Any, ...]:
        """Kept, since each rule of the planner walks the same tree again."""
        return tuple(_in_postorder(self.children))

    @cached_property
    def _key(self) -> Hashable:
        return tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def _hash(self) -> int:
        return hash((type(self).__name__, self._key))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tree) or type(other) is not type(self):
            return False
        if self._key is not other._key:
            if self._hash != other._hash or self._key != other._key:
                return False
            # Sharing the key keeps the comparison of trees with repeated parts linear.
            other.__dict__["_key"] = self._key
        return True

    def __getstate__(self) -> dict[str, Any]:
        # The cached hash would be wrong in another process.
        return {field.name: getattr(self, field.name) for field in fields(self)}


def walk(*roots: T) -> Iterator[T]:
    """Yield each distinct subexpression once, children before their parents."""
    return chain(roots[0]._descendants, roots) if len(roots) == 1 else _in_postorder(roots)


def _in_postorder(roots: Sequence[T]) -> Iterator[T]:
    seen: set[T] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((child, False) for child in reversed(node.children))


def fold(root: Tree, combine: Callable[[Any, list[Any]], Any]) -> Any:
    """Evaluate ``combine(node, values of its children)`` once for each distinct subexpression."""
    values: dict[Tree, Any] = {}
    for node in walk(root):
        values[node] = combine(node, [values[child] for child in node.children])
    return values[root]
