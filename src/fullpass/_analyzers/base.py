"""What an analyzer is, and how its result enters a graph."""

import enum
from dataclasses import dataclass, field
from typing import Any, ClassVar

from fullpass._columns.column import Column
from fullpass._columns.dtypes import Array
from fullpass._columns.from_python import element_of
from fullpass._columns.types import Level, Type
from fullpass._graph.digest import UNHASHED
from fullpass._graph.node import Node, Op, as_constant

State = Any  # Plain data: tuples of numbers, arrays and `Strings`.
ANALYZERS: dict[str, type["Reducer"]] = {}


class Kernel(enum.IntEnum):
    """The accumulators in C++. `_native.accumulate` runs those of a whole block in one call."""

    MOMENTS = 0
    EXTREMES = 1
    COUNT = 2
    TOKENS = 3  # Gives the parts of its keys, and their summary.


@dataclass(frozen=True)
class Reducer:
    """An analyzer: `accumulate` a block to a state, `merge` states, and `finish` the last one.

    Its fields are its parameters. States are never changed in place.
    """

    name: ClassVar[str]
    inputs: tuple[Type, ...] = field(default=(), kw_only=True)

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            ANALYZERS[cls.name] = cls

    def result_types(self) -> dict[str, Type]:
        raise NotImplementedError

    def accumulate(self, *columns: Any, **_: Any) -> State:
        """The state of one block."""
        raise NotImplementedError

    @property
    def kernel(self) -> Kernel | None:
        """What gives the same state as `accumulate` from the one input, if anything does."""
        return None

    def merge(self, a: Any, b: Any) -> State:
        raise NotImplementedError

    def finish(self, state: Any) -> dict[str, Column]:
        """A one-row column for each result."""
        raise NotImplementedError

    def concern(self, result: dict[str, Column]) -> str | None:
        """A warning about the result, or None. It follows the feature's name: "has no values"."""
        return None

    def cache_key(self) -> Any:
        """Everything but the data that the state depends on."""
        return self

    def empty(self) -> State:
        return self.accumulate(*(Column.blank(type, 0) for type in self.inputs))

    def merger(self) -> "Merger":
        return Merger(self)


class Merger:
    """Merges states in the order given."""

    nbytes = 0  # The memory that spilling would free.

    def __init__(self, analyzer: Reducer) -> None:
        self._analyzer, self._state = analyzer, analyzer.empty()

    def add(self, state: Any) -> None:
        self._state = self._analyzer.merge(self._state, state)

    def state(self) -> Any:
        return self._state


@dataclass(frozen=True)
class Learned(Op):
    """One result of an analyzer on the arguments: a constant once its pass has run."""

    analyzer: Reducer
    result: str
    label: str = field(metadata=UNHASHED)

    def __hash__(self) -> int:
        return hash((self.result, self.label))  # Labels differ already, and analyzers hash slowly.

    def result_type(self, *args: Node) -> Type:
        return as_constant(self.analyzer.result_types()[self.result])


def results(**arrays: Array | Column) -> dict[str, Column]:
    return {name: a if isinstance(a, Column) else element_of(a) for name, a in arrays.items()}


def as_list(flat: Column) -> Column:
    """A column's rows as a one-row column that holds them as a list."""
    return flat.nest(Level(flat.rows), None, 1)
