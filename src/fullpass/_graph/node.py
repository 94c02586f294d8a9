"""The immutable, typed graph that every traced function becomes."""

import contextlib
import gc
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, TypeVar, dataclass_transform

from fullpass import _native
from fullpass._columns import dtypes
from fullpass._columns.column import Column
from fullpass._columns.nest import Key, name_of
from fullpass._columns.slots import Slot, slot_of
from fullpass._columns.types import Type
from fullpass._errors import Error

T = TypeVar("T")
K = TypeVar("K")
_type_of, _value_of = operator.attrgetter("type"), operator.attrgetter("value")
_known_types: dict[tuple[Any, ...], Type] = {}
_MANY_OBJECTS = 20_000
OPS: dict[str, type["Op"]] = {}


class Op:
    """A primitive: its saved name, its type rule and its steps. Its fields are its parameters."""

    saved_as: ClassVar[str]

    @property
    def is_simple(self) -> bool:
        """Whether it is element-wise, has small fields, and looks only at its arguments' types."""
        return False

    def result_type(self, *args: Any, **_: Any) -> Type:
        """Takes nodes. It runs while tracing, so a mistake fails on the user's own line."""
        raise NotImplementedError

    def lower(self, *args: Any, **_: Any) -> Slot:
        """The steps that compute it. Takes the result's type, then slots."""
        raise NotImplementedError

    def pin(self, *args: "Node") -> "Op":
        """With what could differ between machines, such as a time zone's rules, in its fields."""
        return self


class Joint(Op):
    """An op whose nodes on the same arguments run as one step, such as features of one record."""

    def lower_together(self, nodes: Sequence["Node"], *args: Slot) -> list[Slot]:
        """The result of each node."""
        raise NotImplementedError


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def op(name: str) -> Callable[[type[T]], type[T]]:
    """Register an op. Saved transforms hold the name, so it outlives any change of the class."""

    def register(cls: Any) -> Any:
        cls.saved_as = name
        OPS[name] = dataclass(frozen=True)(cls)
        return cls

    return register


# While a function is traced: its nodes, by their ops and arguments.
_interned: ContextVar[dict[tuple[Op, tuple["Node", ...]], "Node"] | None] = ContextVar(
    "interned", default=None
)


@contextlib.contextmanager
def interning() -> Iterator[None]:
    """Within this, equal ops on the same arguments give the very same node."""
    token = _interned.set({})
    try:
        yield
    finally:
        _interned.reset(token)


@contextlib.contextmanager
def pause_collector() -> Iterator[None]:
    """For building a graph or a plan, whose many objects all stay alive.

    Python would search them for garbage again and again, which took a fifth of the planning.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        # This makes them old without a search. It would also thaw what the user has frozen.
        if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        gc.enable()


class Node:
    """An op on other nodes. If all of them have a value, this one has too."""

    __slots__ = ("args", "line", "op", "type", "value")
    op: Op
    args: tuple["Node", ...]
    line: str | None
    type: Type
    value: Column | None

    def __new__(
        cls, op: Op, *args: "Node", line: str | None = None, value: Column | None = None
    ) -> "Node":
        """`value` saves the folding, if the caller has done it."""
        node = super().__new__(cls)
        node.op, node.args, node.line = op, args, line
        node.type = _recall_type(op, args) if op.is_simple else _infer_type(op, args)
        node.value = op.column if isinstance(op, Constant) else value
        if args and value is None and all(map(_value_of, args)):
            node.value = node._fold(list(map(_value_of, args)))
        return _intern(node)

    def copy(
        self, args: tuple["Node", ...], line: str | None, value: Column | None = None
    ) -> "Node":
        """The same simple op on arguments of the same types. The caller does any folding."""
        node = object.__new__(Node)
        node.op, node.args, node.line, node.type, node.value = self.op, args, line, self.type, value
        return _intern(node)

    def _fold(self, values: list[Any]) -> Column:
        return self.lower([self], list(map(slot_of, values)))[0].value.with_type(self.type)

    def lower(self, family: Sequence["Node"], args: Sequence[Slot]) -> list[Slot]:
        """A slot for each of `family`: this node, and for a `Joint` those that run with it."""
        if isinstance(self.op, Joint):
            return self.op.lower_together(family, *args)
        return [self.op.lower(self.type, *args)]

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (Graph({0: self}), 0)

    def integer(self) -> int | None:
        """The value of a constant integer; None if it is not known yet."""
        return None if self.value is None else int(self.value.values[0])


def _intern(node: Node) -> Node:
    known = _interned.get()
    return node if known is None else known.setdefault((node.op, node.args), node)


def _infer_type(op: Op, args: Sequence[Node]) -> Type:
    type = op.result_type(*args)
    if args and not type.constant and all(arg.type.constant for arg in args):
        return as_constant(type)
    return type


def _recall_type(op: Op, args: Sequence[Node]) -> Type:
    """A table's features mostly pass through the same ops with the same types."""
    try:
        return _known_types[op, *map(_type_of, args)]
    except KeyError:
        pass
    if len(_known_types) > 4096:
        _known_types.clear()
    type = _known_types[op, *map(_type_of, args)] = _infer_type(op, args)
    return type


class Graph(dict[Any, Node]):
    """Nodes that are pickled together, as a flat list, so that they keep sharing their parts."""

    def __reduce__(self) -> tuple[Any, ...]:
        numbers = {node: i for i, node in enumerate(walk(self.values()))}
        steps = [(node.op, [numbers[arg] for arg in node.args], node.line) for node in numbers]
        return _unpickle, (steps, {key: numbers[root] for key, root in self.items()})


def _unpickle(steps: list[tuple[Op, list[int], str | None]], roots: dict[Any, int]) -> Graph:
    nodes: list[Node] = []
    for op, args, line in steps:
        nodes.append(Node(op, *(nodes[i] for i in args), line=line))
    return Graph({key: nodes[number] for key, number in roots.items()})


@op("input")
class Input(Op):
    key: Key
    type: Type

    def result_type(self) -> Type:
        return self.type


@dataclass(frozen=True, eq=False)
class Constant(Op):
    """A literal, or an analyzer's result, which has a label. Small equal ones compare equal."""

    saved_as = "constant"
    column: Column
    label: str | None = None

    def result_type(self) -> Type:
        return self.column.type

    @cached_property
    def _identity(self) -> Any:
        column, values = self.column, self.column.values
        if len(values) > 16 or any(offsets is not None for offsets in column.offsets):
            return column
        content = tuple(values.to_list(False)) if column.type.kind in "TS" else values.tobytes()
        return column.type, self.label, content, column.validity().tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


def constant(column: Column, label: str | None = None) -> Node:
    """A one-row column as a value that holds for every row."""
    return Node(Constant(column.with_type(as_constant(column.type)), label))


def as_constant(type: Type) -> Type:
    return Type(type.dtype, type.levels, True)


def require(node: Node, kinds: str, what: str, user: str) -> None:
    """Refuse an argument of the wrong kind of dtype."""
    if node.type.kind not in kinds:
        raise Error(f"{user} needs {what}, but {describe_node(node)} is {node.type}.")


def require_usable(node: Node) -> None:
    if dtypes.kind(node.type.dtype) not in "?O":
        return
    if node.type.dtype == dtypes.UNTYPED and not node.type.constant:
        raise Error(
            f"The type of {describe_node(node)} is unknown, because it never had a value. "
            "Declare it in the reader's `features` or `schema`."
        )
    if node.type.dtype == dtypes.MIXED:
        raise Error(
            f"The values of {describe_node(node)} have no common type. Declare it in the reader's "
            "`features` or `schema`, such as a string."
        )
    if node.type.dtype.startswith(dtypes.UNSUPPORTED):
        raise Error(f"{describe_node(node)} has an {node.type.dtype} type. Convert it in the file.")
    if node.type.dtype == "dataset":
        raise Error("A window is a dataset, which cannot be traced. Use flat_map or interleave.")


def walk(roots: Iterable[Node], into: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node under the roots, each after its arguments. It stops where `into` is false."""
    return _native.walk(roots, into)


def rewrite(
    roots: Mapping[K, Node],
    replace: Callable[[Node], Node | None] = lambda _: None,
    change_op: Callable[[Op], Op] = lambda op: op,
) -> dict[K, Node]:
    """The graph with some nodes replaced. Those above them are typed and folded again."""
    new: dict[Node, Node] = {}
    for node in walk(roots.values()):
        if (result := replace(node)) is None:
            op, args = change_op(node.op), tuple(map(new.__getitem__, node.args))
            if op is node.op and args == node.args:
                result = node
            elif op is node.op and op.is_simple and _fit_unfolded(args, node.args):
                result = node.copy(args, node.line)
            else:
                result = Node(op, *args, line=node.line)
        new[node] = _intern(result)
    return {key: new[root] for key, root in roots.items()}


def _fit_unfolded(args: Sequence[Node], old: Sequence[Node]) -> bool:
    """Whether they have the old ones' types, and one of them has no value."""
    return not all(map(_value_of, args)) and [*map(_type_of, args)] == [*map(_type_of, old)]


def inputs_of(roots: Iterable[Node]) -> dict[Key, Type]:
    return {node.op.key: node.type for node in walk(roots) if isinstance(node.op, Input)}


def feature_names(node: Node) -> list[str]:
    if isinstance(node.op, Input):
        return [name_of(node.op.key)]
    return [name_of(key) for key in inputs_of([node])]


def describe_node(node: Node) -> str:
    """A value as messages name it."""
    names = feature_names(node)
    if not names:
        return "the given value"
    plural = "s" if len(names) > 1 else ""
    derived = "" if isinstance(node.op, Input) else "a value from "
    return f"{derived}feature{plural} {', '.join(map(repr, names[:5]))}"
