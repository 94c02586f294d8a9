"""What a plan is made of: steps that each call one kernel, and slots that hold their results."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fullpass._columns import dtypes
from fullpass._columns.column import Column
from fullpass._columns.types import Type
from fullpass._errors import DataError

# In the order of `Dtype` in cpp/runtime/column.h.
STORED = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "binary"),
)
# Takes a step's columns, and whether to go on after a row has failed. Gives a result for every row,
# and the errors of those that failed.
Callback: TypeAlias = Callable[[list[Column], bool], tuple[Column, dict[int, DataError]]]


@dataclass(slots=True, eq=False)
class Step:
    """One call of a kernel in cpp/kernels/, which says what its parameters mean."""

    kernel: str
    args: Sequence["Slot"]
    results: Sequence[Type]
    numbers: Sequence[int] = ()
    texts: Sequence[bytes] = ()
    problems: Sequence[str] = ()  # What to tell the user, for each cause of a failure.
    callback: Callback | None = None  # For a kernel that the host supplies.


class Slot(NamedTuple):
    """A column in a plan: one of a step's results, or a known value.

    Slots that differ only in their types, such as a time and its ticks, are the same memory.
    """

    type: Type
    source: Step | Column
    result: int = 0

    @property
    def known(self) -> bool:
        return isinstance(self.source, Column)

    @property
    def value(self) -> Column:
        column = self.source
        assert isinstance(column, Column)
        if column.type is self.type:
            return column
        values = column.values
        if column.type.dtype != self.type.dtype and self.type.kind not in dtypes.TEXT:
            values = values.view(dtypes.to_numpy(self.type.dtype))
        return column.with_values(self.type, values, column.valid)

    def view(self, dtype: str) -> "Slot":
        """The same bits under another dtype."""
        return Slot(self.type.with_dtype(dtype), self.source, self.result)

    def integer(self) -> int:
        return int(self.value.values[0])


def slot_of(column: Column) -> Slot:
    return Slot(column.type, column)


@lru_cache(maxsize=256)
def stored_as(dtype: str) -> str:
    """The dtype that the runtime sees."""
    kind = dtypes.kind(dtype)
    return {"T": "binary", "?": "bool"}.get(kind, "int64" if kind in "MmO" else dtype)


class Layout(NamedTuple):
    """A type as the runtime takes it."""

    type: Type
    numpy: np.dtype[Any] | None  # None for text.
    stored: int
    shape: tuple[int, ...]  # -1 for a free size.


@lru_cache(maxsize=4096)
def layout_of(type: Type) -> Layout:
    return Layout(
        type,
        None if type.kind in dtypes.TEXT else dtypes.to_numpy(type.dtype),
        STORED.index(stored_as(type.dtype)),
        tuple(-1 if size is None else size for size in type.shape),
    )


def find_steps(
    slot: Slot, done: Container[Step], into: Callable[[Slot], bool] | None = None
) -> list[Step]:
    """The steps that `slot` needs and that are not `done`, each after its arguments."""
    order: dict[Step, None] = {}
    parents: list[Step] = []
    unvisited = [iter((slot,))]
    while True:
        for arg in unvisited[-1]:
            step = arg.source
            if type(step) is not Step or step in done or step in order:
                continue
            if into is None or into(arg):
                parents.append(step)
                unvisited.append(iter(step.args))
                break
        else:
            if not parents:
                return list(order)
            order[parents.pop()] = None
            unvisited.pop()
