"""The syntax tree of an R expression. Nodes that differ only in whitespace compare equal."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ecostudy.errors import InputError


class ExpressionError(InputError):
    """An invalid expression. `row_index` is the 0-based index of the row that causes it, if any."""

    def __init__(self, message: str, row_index: int | None = None) -> None:
        super().__init__(message)
        self.row_index = row_index


@dataclass(frozen=True)
class Node:
    """The base class of syntax tree nodes."""

    text: str = field(compare=False)  # the source text

    @property
    def children(self) -> tuple[Node, ...]:
        return ()

    def walk(self) -> Iterator[Node]:
        """Yield this node and its descendants, in source order."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.children))


@dataclass(frozen=True)
class Number(Node):
    value: float


@dataclass(frozen=True)
class Boolean(Node):
    value: bool | None  # None is NA


@dataclass(frozen=True)
class String(Node):
    value: str


@dataclass(frozen=True)
class Name(Node):
    """A reference to a column."""

    name: str


@dataclass(frozen=True)
class Unary(Node):
    """A prefix operation: `!`, `+` or `-`."""

    operator: str
    operand: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)


@dataclass(frozen=True)
class Chain(Node):
    """Binary operations applied from left to right: `a * b + c` is a, then (*, b), then (+, c).

    A long sum is therefore one node, and does not count towards the nesting limit.
    """

    first: Node
    steps: tuple[tuple[str, Node], ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.first, *(operand for _, operand in self.steps))


@dataclass(frozen=True)
class Call(Node):
    """A function call, with its positional and keyword arguments."""

    function: str
    arguments: tuple[Node, ...] = ()
    keywords: tuple[tuple[str, Node], ...] = ()

    @property
    def children(self) -> tuple[Node, ...]:
        return (*self.arguments, *(value for _, value in self.keywords))
