"""Stages that add or remove the batch axis. Neither touches the values."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fullpass._columns.block import Batched, Block
from fullpass._columns.dtypes import Array
from fullpass._columns.nest import Nest, map_leaves, name_of
from fullpass._columns.origin import Entries
from fullpass._columns.segments import offsets_of
from fullpass._columns.types import UNIFORM, Level, Type
from fullpass._errors import DataError
from fullpass._graph.digest import UNHASHED
from fullpass._stages import stage
from fullpass._stages.context import Context
from fullpass._stages.cursor import Cursor, whole_runs
from fullpass._stages.stage import UNKNOWN, Downstream, State, Tasks


def with_level(spec: Nest, level: Level) -> Nest:
    return map_leaves(lambda _, type: Type(type.dtype, (level, *type.levels)), spec)


def nest_block(block: Block, level: Level, offsets: Array) -> Block:
    types = {key: with_level(column.type, level) for key, column in block.columns.items()}
    return Batched(block, level, offsets, types)


@dataclass(frozen=True, eq=False)
class Batch(Downstream):
    """Batches of each of `sizes` in rotation."""

    batched = True
    divisible = keeps_equal = True
    sizes: tuple[int, ...]
    drop_remainder: bool
    label: str = field(default="batch", metadata=UNHASHED)

    @property
    def level(self) -> Level:
        return Level(self.sizes[0]) if self.drop_remainder and len(self.sizes) == 1 else UNIFORM

    @stage.cached
    def spec(self) -> Nest:
        return with_level(self.source.spec, self.level)

    @property
    def cardinality(self) -> int:
        if (total := self.source.cardinality) < 0:
            return total
        rounds, rest = divmod(total, sum(self.sizes))
        return rounds * len(self.sizes) + len(self._offsets(rest)) - 1

    def _offsets(self, rows: int) -> Array:
        if len(self.sizes) == 1 and not rows % self.sizes[0]:
            return np.arange(0, rows + 1, self.sizes[0])
        offsets = offsets_of(np.tile(self.sizes, rows // sum(self.sizes) + 1))
        offsets = offsets[offsets <= rows]
        return offsets if self.drop_remainder or offsets[-1] == rows else np.append(offsets, rows)

    def tasks(self, state: State, context: Context) -> Tasks:
        cursor, nothing = Cursor(self.source, state, context), stage.as_task(self.empty(context))
        for parts, after in whole_runs(cursor, sum(self.sizes)):
            yield partial(self._make_batches, parts) if parts else nothing, after

    def _make_batches(self, parts: list[Block]) -> Block:
        block = Block.concat(parts)
        offsets = self._offsets(block.rows)
        return Batched(block.slice(0, int(offsets[-1])), self.level, offsets, self.types)


@dataclass(frozen=True, eq=False)
class Unbatch(Downstream):
    label = "unbatch"
    batched = False
    divisible = blockwise = True

    @stage.cached
    def spec(self) -> Nest:
        return map_leaves(lambda _, type: Type(type.dtype, type.levels[1:]), self.source.spec)

    @property
    def cardinality(self) -> int:
        total = self.source.cardinality
        size = next(
            (t.shape[0] for t in self.source.types.values() if t.shape[0] is not None), None
        )
        if total == 0 or (size == 0 and total > 0):
            return 0
        return UNKNOWN if not size else total if total < 0 else total * size

    @property
    def parallel(self) -> bool:
        return self.source.parallel

    def tasks(self, state: State, context: Context) -> Tasks:
        def flatten(block: Block) -> Block:
            splits = shared_splits(block)
            columns = {key: block.columns[key].flatten() for key in context.wanted}
            return Block(columns, int(splits[-1]), block.origin and Entries(block.origin, splits))

        checked = partial(stage.by_element, flatten, skipped=context.skipped)
        needed = context.wanted or list(self.types)[:1]  # One column must say how many rows.
        for task, after in self.source.tasks(state, context.select(needed)):
            yield stage.chain_task(task, checked), after


def shared_splits(block: Block) -> Array:
    """The offsets of the first axis, on which all columns must agree."""
    (first, column), *others = sorted(block.columns.items(), key=lambda item: name_of(item[0]))
    splits = column.splits()
    for key, other in others:
        if not np.array_equal(splits, other.splits()):
            at = int(np.argmax(column.lengths() != other.lengths()))
            raise DataError(
                f"Feature {name_of(first)!r} has {column.lengths()[at]} entries, but "
                f"{name_of(key)!r} has {other.lengths()[at]}. They must be of equal length."
            )
    return splits
