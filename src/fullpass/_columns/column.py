"""The one column: flat values with a validity mask, under a stack of list levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fullpass import _native
from fullpass._columns import dtypes
from fullpass._columns.dtypes import Array
from fullpass._columns.segments import lengths_of
from fullpass._columns.strings import Strings
from fullpass._columns.types import Level, Type


class Column:
    """`rows` values of one type. Columns are never changed, so they share their buffers freely.

    `offsets` has one entry for each level, outermost first: None for a fixed level, else int64
    offsets that start at 0 and end at the number of entries below. `values` is one-dimensional: a
    NumPy array, or `Strings`. `valid` is false where a value is null, and may be None if none is.
    A null float holds NaN; any other null holds an arbitrary value.
    """

    __slots__ = ("offsets", "rows", "type", "valid", "values")

    def __init__(
        self,
        type: Type,
        values: Any,
        valid: Array | None = None,
        offsets: tuple[Array | None, ...] = (),
        rows: int | None = None,
    ) -> None:
        self.type, self.values, self.valid, self.offsets = type, values, valid, offsets
        self.rows = len(values) if rows is None else rows

    @staticmethod
    def nulls(dtype: str, rows: int) -> "Column":
        return Column(Type(dtype), blank_values(dtype, rows), np.zeros(rows, bool))

    @staticmethod
    def blank(type: Type, rows: int) -> "Column":
        """Rows of zeros, empty strings and empty lists."""
        offsets, count = [], rows
        for level in type.levels:
            offsets.append(np.zeros(count + 1, np.int64) if level.size is None else None)
            count *= level.size or 0
        return Column(type, blank_values(type.dtype, count, 0), None, tuple(offsets), rows)

    @staticmethod
    def concat(parts: Sequence["Column"]) -> "Column":
        """The rows of columns of one type, one after another."""
        if len(parts) == 1:
            return parts[0]
        return _native.join_columns([({0: part}, 0, part.rows) for part in parts], None)[0]

    @property
    def nbytes(self) -> int:
        offsets = sum(level.nbytes for level in self.offsets if level is not None)
        return int(self.values.nbytes) + offsets

    def with_values(self, type: Type, values: Any, valid: Array | None = None) -> "Column":
        """Other flat values in the same lists."""
        return Column(type, values, valid, self.offsets, self.rows)

    def with_type(self, type: Type) -> "Column":
        return Column(type, self.values, self.valid, self.offsets, self.rows)

    def validity(self) -> Array:
        return np.ones(len(self.values), bool) if self.valid is None else self.valid

    def missing(self) -> Array:
        """Which flat values are null or NaN."""
        return np.isnan(self.values) if self.type.kind == "f" else ~self.validity()

    def is_true(self) -> Array:
        """Of flat bools. A null is false."""
        values: Array = self.values
        return values if self.valid is None else values & self.valid

    def count(self, axis: int) -> int:
        """How many lists lie on `axis`; at the innermost, how many flat values there are."""
        count = self.rows
        for level, offsets in zip(self.type.levels[:axis], self.offsets):
            count = count * (level.size or 0) if offsets is None else int(offsets[-1])
        return count

    def splits(self, axis: int = 0) -> Array:
        """The offsets of an axis, even a fixed one."""
        offsets = self.offsets[axis]
        if offsets is None:
            return np.arange(self.count(axis) + 1) * (self.type.levels[axis].size or 0)
        return offsets

    def lengths(self, axis: int = 0) -> Array:
        return lengths_of(self.splits(axis))

    def value_splits(self) -> Array:
        """Where each row's flat values lie."""
        splits = np.arange(self.rows + 1)
        for level, offsets in zip(self.type.levels, self.offsets):
            splits = splits * (level.size or 0) if offsets is None else offsets[splits]
        return splits

    def flatten(self, depth: int = 1) -> "Column":
        """Without the outer `depth` levels, so that their entries become rows."""
        if not depth:
            return self
        type = Type(self.type.dtype, self.type.levels[depth:])
        return Column(type, self.values, self.valid, self.offsets[depth:], self.count(depth))

    def flat(self) -> "Column":
        return self.flatten(len(self.offsets))

    def nest(self, level: Level, offsets: Array | None, rows: int | None = None) -> "Column":
        """These rows as the entries of lists. A fixed level takes `rows` instead of offsets."""
        if offsets is not None:
            rows = len(offsets) - 1
        type = Type(self.type.dtype, (level, *self.type.levels))
        own = offsets if level.size is None else None
        return Column(type, self.values, self.valid, (own, *self.offsets), rows)

    def under(self, parent: "Column", depth: int) -> "Column":
        """These rows within the outer `depth` levels of `parent`: the inverse of `flatten`."""
        if not depth:
            return self
        type = Type(self.type.dtype, parent.type.levels[:depth] + self.type.levels)
        offsets = parent.offsets[:depth] + self.offsets
        return Column(type, self.values, self.valid, offsets, parent.rows)

    def slice(self, start: int, stop: int) -> "Column":
        """Rows `start` to `stop`, which must lie within the column."""
        return _native.slice_columns(({0: self}, start, stop))[0]

    def take(self, index: Array) -> "Column":
        """The rows at non-negative positions."""
        return _native.join_columns([({0: self}, 0, self.rows)], index)[0]

    def copy(self) -> "Column":
        return self.take(np.arange(self.rows))

    def repeat(self, rows: int) -> "Column":
        """A one-row column's value in every row."""
        return self.take(np.zeros(rows, np.int64)).with_type(self.type.as_rows())


def blank_values(dtype: str, count: int, float_value: float = np.nan) -> Any:
    if dtypes.kind(dtype) in dtypes.TEXT:
        return Strings(np.zeros(0, np.uint8), np.zeros(count + 1, np.int64))
    if dtypes.kind(dtype) == "f":
        return np.full(count, float_value, dtypes.to_numpy(dtype))
    return np.zeros(count, dtypes.to_numpy(dtype))


def both_valid(a: Array | None, b: Array | None) -> Array | None:
    return b if a is None else a if b is None else a & b
