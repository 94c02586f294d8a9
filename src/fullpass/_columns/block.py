"""A block: named columns and a row count. It is what moves through a pipeline."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fullpass import _native
from fullpass._columns.column import Column
from fullpass._columns.dtypes import Array
from fullpass._columns.nest import Key
from fullpass._columns.origin import Batches, Joined, Origin, Picked
from fullpass._columns.types import Level, Type

Span = tuple[dict[Key, Column], int, int]  # Columns, and a range of their rows.


class Block:
    __slots__ = ("columns", "origin", "rows")

    def __init__(self, columns: dict[Key, Column], rows: int, origin: Origin | None = None) -> None:
        self.columns, self.rows, self.origin = columns, rows, origin

    @staticmethod
    def empty(types: Mapping[Key, Type]) -> "Block":
        blanks = {type: Column.blank(type, 0) for type in set(types.values())}
        return Block({key: blanks[type] for key, type in types.items()}, 0)

    @staticmethod
    def concat(blocks: Sequence["Block"], index: Array | None = None) -> "Block":
        """The rows of blocks, one after another; or those of them at non-negative positions."""
        blocks = [block for block in blocks if block.rows] or blocks[:1]
        if len(blocks) == 1 and index is None:
            return blocks[0]
        rows, origin = sum(block.rows for block in blocks), blocks[0].origin
        if len(blocks) > 1:
            origins = [(block.origin, block.rows) for block in blocks if block.origin]
            origin = Joined(origins) if len(origins) == len(blocks) else None
        columns = _native.join_columns([block.span() for block in blocks], index)
        if index is None:
            return Block(columns, rows, origin)
        return Block(columns, len(index), origin and Picked(origin, index))

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns.values())

    def span(self) -> Span:
        return self.columns, 0, self.rows

    def with_columns(self, columns: dict[Key, Column]) -> "Block":
        return Block(columns, self.rows, self.origin)

    def with_origin(self, origin: Origin | None) -> "Block":
        return Block(self.columns, self.rows, origin)

    def select(self, keys: Iterable[Key]) -> "Block":
        return self.with_columns({key: self.columns[key] for key in keys})

    def slice(self, start: int, stop: int | None = None) -> "Block":
        stop = self.rows if stop is None else min(stop, self.rows)
        start = min(start, stop)
        if stop - start == self.rows:
            return self
        columns, first, _ = self.span()
        origin = self.origin and Picked(self.origin, range(start, stop))
        cut = _Slice((columns, first + start, first + stop), origin)
        return cut if cut.rows else cut.with_columns(cut.columns)  # Let go of the whole.

    def take(self, index: Array) -> "Block":
        return Block.concat([self], index)

    def filter(self, keep: Array) -> "Block":
        index = np.flatnonzero(keep)
        return self if len(index) == self.rows else self.take(index)

    def freeze(self) -> "Block":
        """Marked as kept by a source or a cache, so that a consumer is handed copies."""
        columns = {}
        for key, column in self.columns.items():
            if isinstance(column.values, np.ndarray):
                column = column.with_values(column.type, column.values.view(), column.valid)
                column.values.flags.writeable = False
            columns[key] = column
        return self.with_columns(columns)


class _Lazy(Block):
    """Its columns are made only once they are read."""

    __slots__ = ()

    def _make_columns(self) -> dict[Key, Column]:
        raise NotImplementedError

    def __getattr__(self, name: str) -> dict[Key, Column]:
        if name != "columns":
            raise AttributeError(name)
        self.columns = self._make_columns()
        return self.columns

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self.columns, self.rows, self.origin)


class _Slice(_Lazy):
    """Some rows of another block. Shuffling and batching need only its span."""

    __slots__ = ("_span",)

    def __init__(self, span: Span, origin: Origin | None) -> None:
        self._span, self.rows, self.origin = span, span[2] - span[1], origin

    def span(self) -> Span:
        return self._span

    def _make_columns(self) -> dict[Key, Column]:
        return _native.slice_columns(self._span)


class Batched(_Lazy):
    """The rows of `block`, in batches at `offsets`. A loop is handed them without new columns."""

    __slots__ = ("_level", "_types", "entries", "offsets")

    def __init__(self, block: Block, level: Level, offsets: Array, types: dict[Key, Type]) -> None:
        self.entries, self.offsets, self._level, self._types = block.span(), offsets, level, types
        self.rows, self.origin = len(offsets) - 1, block.origin and Batches(block.origin, offsets)

    def _make_columns(self) -> dict[Key, Column]:
        offsets = self.offsets if self._level.size is None else None
        return _native.nest_columns(self.entries, self._types, offsets, self.rows)
