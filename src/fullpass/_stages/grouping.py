"""Stages that hold elements back until a window of them is full."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fullpass._columns.block import Block
from fullpass._columns.column import Column
from fullpass._columns.dtypes import Array
from fullpass._columns.nest import Nest, map_leaves
from fullpass._columns.segments import offsets_of, ranges, run_starts
from fullpass._columns.types import UNIFORM, Type
from fullpass._errors import DataError
from fullpass._graph.digest import UNHASHED
from fullpass._stages.batching import nest_block, with_level
from fullpass._stages.context import Context
from fullpass._stages.sources import Memory
from fullpass._stages.stage import Replayed, Stage, cached

KEY, SIZE = (0, 0), (0, 1)


@dataclass(frozen=True, eq=False)
class Buckets(Replayed):
    """Batches ((key, size), element) by key: each when it is full, and short ones at the end."""

    batched = True
    divisible = True
    drop_remainder: bool
    label: str = field(metadata=UNHASHED)

    @cached
    def spec(self) -> Nest:
        return with_level(self.source.spec, UNIFORM)

    def blocks(self, context: Context) -> Iterator[Block]:
        inner = context.select(context.wanted | {KEY, SIZE})
        held = self.source.empty(inner)
        for block, _ in self.source.run(None, inner):
            held = Block.concat([held.with_origin(None), block])
            order, starts, counts = _by_key(held)
            sizes = held.columns[SIZE].values[order[starts]]
            if (sizes < 1).any():
                raise DataError(f"A window's size must be at least 1, not {sizes.min()}.")
            full = counts // sizes
            lengths = np.repeat(sizes, full)
            firsts = np.repeat(starts, full) + ranges(np.zeros_like(full), full) * lengths
            turn = np.argsort(order[firsts + lengths - 1])
            batched = held.select(context.wanted).take(order[ranges(firsts[turn], lengths[turn])])
            yield nest_block(batched, UNIFORM, offsets_of(lengths[turn]))
            held = held.take(order[ranges(starts + full * sizes, counts % sizes)])
        if not self.drop_remainder:
            order, _, counts = _by_key(held)
            yield nest_block(held.select(context.wanted).take(order), UNIFORM, offsets_of(counts))


def _by_key(block: Block) -> tuple[Array, Array, Array]:
    keys = block.columns[KEY].values
    order = np.argsort(keys, kind="stable")
    starts = run_starts(keys[order])
    return order, starts, np.diff(starts, append=len(keys))


@dataclass(frozen=True, eq=False)
class Window(Replayed):
    """Each leaf of a window is a dataset of its own, which `wrap` makes of a stage."""

    label = "window"
    batched = False
    size: int
    shift: int
    stride: int
    drop_remainder: bool
    wrap: Callable[[Stage], Any] = field(metadata=UNHASHED)

    @cached
    def spec(self) -> Nest:
        return map_leaves(lambda *_: Type("dataset"), self.source.spec)

    @property
    def span(self) -> int:
        return (self.size - 1) * self.stride + 1

    @property
    def cardinality(self) -> int:
        total = self.source.cardinality
        last = total - self.span + 1 if self.drop_remainder else total
        return total if total < 0 else len(range(0, last, self.shift))

    def blank(self) -> Block:
        return next(self._windows(self.source.blank(), range(1)))

    def blocks(self, context: Context) -> Iterator[Block]:
        held, start = self.source.empty(context), 0
        for block, _ in self.source.run(None, context):
            held = Block.concat([held.with_origin(None), block])
            starts = range(start, held.rows - self.span + 1, self.shift)
            yield from self._windows(held, starts)
            start += len(starts) * self.shift
            held, start = held.slice(start), max(start - held.rows, 0)
        if not self.drop_remainder:
            yield from self._windows(held, range(start, held.rows, self.shift))

    def _windows(self, held: Block, starts: range) -> Iterator[Block]:
        for first in range(0, max(len(starts), 1), 256):
            some = starts[first : first + 256]
            columns = {}
            for key, column in held.columns.items():
                windows = (self._window(column, start) for start in some)
                columns[key] = Column(Type("dataset"), np.fromiter(windows, object, len(some)))
            yield Block(columns, len(some))

    def _window(self, column: Column, start: int) -> Any:
        column = column.slice(start, min(start + self.span, column.rows))
        column = column if self.stride == 1 else column.take(np.arange(0, column.rows, self.stride))
        return self.wrap(Memory(Block({(): column}, column.rows), column.type))
