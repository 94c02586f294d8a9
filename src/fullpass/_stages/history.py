"""Giving each row the earlier values of its key, in bounded memory.

Sorted by key and time, the events form a pool of values, in which each history is one range. The
ranges overlap, so they are copied out only for the block that is yielded.

If the events do not fit in memory, they are partitioned by the key's hash and by time, and each
group gets its own pool. A second partitioning, by stretches of rows, restores the rows' order. A
history then travels as just the values that the one before it in the same stretch lacks.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fullpass import _native
from fullpass._columns.block import Block
from fullpass._columns.column import Column
from fullpass._columns.dtypes import Array
from fullpass._columns.nest import Key, Nest
from fullpass._columns.origin import Read
from fullpass._columns.segments import offsets_of, ranges, run_starts
from fullpass._columns.strings import Strings, as_keys
from fullpass._columns.types import RAGGED, Type
from fullpass._errors import DataError
from fullpass._exec.machine import default_memory_limit
from fullpass._graph.digest import UNHASHED
from fullpass._random import mix
from fullpass._stages import limits
from fullpass._stages.context import Context
from fullpass._stages.partitioning import BlockFile, add_column, partition
from fullpass._stages.stage import Downstream, State, TaskFailure, Tasks, by_element, cached

_HASH, _TIME, _ROW, _STRETCH, _LENGTH = (
    ("", name) for name in ("hash", "time", "row", "stretch", "length")
)
_INPUT = "The input of with_history"
_INT64 = np.iinfo(np.int64)
_INDEX_BYTES = 40  # What finding an event's range takes, besides the event itself.


class _Histories(NamedTuple):
    """Row i's history is the rows of `pool` from `starts[i]` up to `stops[i]`."""

    pool: Block
    starts: Array
    stops: Array

    def to_lists(self, rows: slice) -> Block:
        starts = self.starts[rows]
        lengths = self.stops[rows] - starts
        offsets, columns = offsets_of(lengths), dict[Key, Column]()
        for key, column in self.pool.columns.items():
            columns[key] = _take_ranges(column, starts, lengths).nest(RAGGED, offsets)
        return Block(columns, len(starts))


def _take_ranges(column: Column, starts: Array, lengths: Array) -> Column:
    """Copies single numbers a range at a time, which needs no index for each."""
    if column.offsets or isinstance(column.values, Strings):
        return column.take(ranges(starts, lengths))
    valid = None if column.valid is None else _native.take_ranges(column.valid, starts, lengths)
    return Column(column.type, _native.take_ranges(column.values, starts, lengths), valid)


def _to_sortable(times: Array) -> Array:
    """Int64s in the same order, and equal where the times are."""
    if times.dtype.kind == "f":
        bits = (times.astype(np.float64) + 0.0).view(np.int64)  # Adding zero removes -0.0.
        return np.where(bits < 0, bits ^ _INT64.max, bits)
    signed = times.astype(np.int64, copy=False)
    return signed ^ _INT64.min if times.dtype == np.uint64 else signed


def _number_keys(blocks: list[Block], keys: list[Key]) -> tuple[Array, int]:
    """Each row's key as a number from 0, or -1 if a part is missing; and how many there are."""
    tables = [_native.TokenTable(0) for _ in range(2 * len(keys) - 1)]

    def number(block: Block) -> Array:
        columns = [block.columns[key] for key in keys]
        ids, *others = (as_keys(c.values).each(table.insert) for c, table in zip(columns, tables))
        for other, pairs in zip(others, tables[len(keys) :]):
            ids = pairs.insert(Strings.of_numbers(ids << 32 | other))
        return np.where(np.any([column.missing() for column in columns], 0), -1, ids)

    return np.concatenate(list(map(number, blocks))), len(tables[-1])


def _pack_strings(block: Block) -> Block:
    """Strings that were picked from others keep those alive, and count their bytes."""
    columns = dict(block.columns)
    for key, column in block.columns.items():
        if isinstance(column.values, Strings):
            columns[key] = column.with_values(
                column.type, Strings.concat([column.values]), column.valid
            )
    return block.with_columns(columns)


@dataclass(frozen=True, eq=False)
class History(Downstream):
    label = "with_history"
    keeps_count = True
    parallel = state_is_row = True
    keys: tuple[str, ...]
    time: str
    columns: tuple[str, ...]
    max_length: int
    suffix: str
    memory_limit: int | None = field(metadata=UNHASHED)

    @cached
    def spec(self) -> Nest:
        def as_history(type: Type) -> Type:
            return type.with_levels([RAGGED, *(replace(old, items=False) for old in type.levels)])

        own = self.source.spec
        return {**own, **{name + self.suffix: as_history(own[name]) for name in self.columns}}

    @property
    def _block_rows(self) -> int:
        """Blocks are cut at multiples of this, so that their edges depend on no limit."""
        rows = limits.rows_per_block(8 * min(self.max_length, 1024) * len(self.columns))
        return 1 << rows.bit_length() - 1  # Batch sizes are mostly powers of two as well.

    def tasks(self, state: State, context: Context) -> Tasks:
        done, step = state or 0, self._block_rows
        pooled: list[Key] = [
            (name,) for name in self.columns if (name + self.suffix,) in context.wanted
        ]
        needed: list[Key] = [*pooled, *((name,) for name in (*self.keys, self.time) if pooled)]
        inner = context.select([*(context.wanted & set(self.source.types)), *needed])
        blocks = self._read_source(inner)
        with closing(BlockFile()) as file:
            stretches: Iterator[_Histories] = iter(())
            if pooled:
                blocks, stretches = self._find_all(blocks, file, needed, pooled)
            row, histories, stop = 0, None, 0
            for block in blocks:
                first, row = row, row + block.rows
                block = block.with_origin(block.origin or Read(_INPUT, "row", first + 1))
                edges = [first, *range(first - first % step + step, row, step), row]
                for low, high in zip(edges, edges[1:]):  # noqa: RUF007
                    while pooled and stop < high:
                        histories = None  # Frees its memory for the next.
                        histories = next(stretches)
                        stop += len(histories.starts)
                    if (low := max(low, done)) < high:
                        rows = block.slice(low - first, high - first)
                        own = slice(low - stop, high - stop or None)
                        yield partial(self._join, rows, histories, own, context), high

    def _join(
        self, rows: Block, histories: _Histories | None, own: slice, context: Context
    ) -> Block:
        columns = dict(rows.columns)
        for (name, *_), lists in histories.to_lists(own).columns.items() if histories else ():
            key = (f"{name}{self.suffix}",)
            columns[key] = lists.with_type(self.types[key])
        return rows.with_columns(columns).select(context.wanted)

    def _read_source(self, context: Context) -> Iterable[Block]:
        def require_times(block: Block) -> Block:
            times = block.columns.get((self.time,))
            if times is not None and times.missing().any():
                raise DataError(
                    f"Feature {self.time!r} is missing, but it is the time of with_history. Filter "
                    "such rows out, or use fp.fill_null."
                )
            return block

        for block, _ in self.source.run(None, context):
            try:
                if (block := by_element(require_times, block, context.skipped)).rows:
                    yield block
            except TaskFailure as failure:  # The earlier rows' histories cannot be known either.
                raise failure.error from None

    def _find_all(
        self, blocks: Iterable[Block], file: BlockFile, needed: list[Key], pooled: list[Key]
    ) -> tuple[Iterable[Block], Iterator[_Histories]]:
        """Reads all rows. Gives them again, and the histories of consecutive stretches of them.

        The source runs only once, because it might give other rows the next time.
        """
        limit = self.memory_limit or min(default_memory_limit(), 1 << 30)
        held, rows, nbytes, pool_bytes = list[Block](), 0, 0, 0
        for block in map(_pack_strings, blocks):
            held.append(block)
            rows, nbytes = rows + block.rows, nbytes + block.nbytes
            pool_bytes += block.select(pooled).nbytes
            while held and nbytes + pool_bytes + _INDEX_BYTES * rows > limit * 3 // 4:
                file.write(0, held.pop(0))
        if not file.sizes:
            return held, (self._find(held, pooled)[1] for _ in held[:1])
        # The two partitionings overlap, each copies its groups, and the first also indexes them.
        limit = max(limit // 6, limits.gathered_bytes())
        row_bytes = _INDEX_BYTES + (pool_bytes > limit) * self.max_length * pool_bytes // rows
        stretch = max(limit // row_bytes // self._block_rows, 1) * self._block_rows
        events = self._add_sort_columns(block.select(needed) for block in file.read(0))
        groups = partition(events, [_HASH, _TIME, _ROW], _INT64.min, _INT64.max, limit // 2)
        deltas = self._encode_groups(groups, pooled, stretch, limit)
        by_row = partition(deltas, [_STRETCH], 0, (rows - 1) // stretch, limit)
        return file.read(0), map(partial(_decode, pooled), by_row)

    def _find(self, events: list[Block], pooled: list[Key]) -> tuple[Array, _Histories]:
        """The order of the events by key and time, and their histories."""
        keys, count = _number_keys(events, [(name,) for name in self.keys])
        times = np.concatenate([_to_sortable(block.columns[self.time,].values) for block in events])
        order, starts, stops = _native.find_histories(keys, times, count, self.max_length)
        del keys, times
        pool = Block.concat([block.select(pooled).with_origin(None) for block in events], order)
        return order, _Histories(_pack_strings(pool), starts, stops)

    def _add_sort_columns(self, blocks: Iterable[Block]) -> Iterator[Block]:
        total = 0
        for block in blocks:
            hashes = np.zeros(block.rows, np.uint64)
            for name in self.keys:
                hashes = mix(
                    hashes, _native.fingerprint(as_keys(block.columns[name,].values), 2**62)
                )
            block = add_column(block, _HASH, hashes.view(np.int64))
            block = add_column(block, _TIME, _to_sortable(block.columns[self.time,].values))
            yield add_column(block, _ROW, np.arange(total, total := total + block.rows))

    def _encode_groups(
        self, groups: Iterable[list[Block]], pooled: list[Key], stretch: int, limit: int
    ) -> Iterator[Block]:
        carried = list[Block]()  # The events of earlier groups that later ones may need.
        for parts in groups:
            old, events = sum(block.rows for block in carried), Block.concat(carried + parts)
            parts.clear()
            order, histories = self._find([events], pooled)
            carried = [_pack_strings(events.take(self._find_tails(events, order, histories)))]
            rows, new = events.columns[_ROW].values, order[order >= old]
            del events, order
            yield from _encode(histories, new, rows[new], stretch, limit)

    def _find_tails(self, events: Block, order: Array, histories: _Histories) -> Array:
        """Only the keys with the greatest hash can go on in the next group, at no earlier time.

        There they see their last event's history, or at a later time their last events.
        """
        hashes = events.columns[_HASH].values
        own = order[hashes[order] == hashes.max()]
        keys, _ = _number_keys([events.take(own)], [(name,) for name in self.keys])
        kept = [own[:0]]
        for alike in np.split(own, run_starts(keys)[1:]):  # More than one only if hashes collide.
            last = alike[-1]
            kept += order[histories.starts[last] : histories.stops[last]], alike[-self.max_length :]
        tails = np.concatenate(kept)
        return tails[np.sort(np.unique(tails, return_index=True)[1])]


def _encode(
    histories: _Histories, events: Array, rows: Array, stretch: int, limit: int
) -> Iterator[Block]:
    """Each history's length, and its values beyond those of the one before it in its stretch.

    `events` must be in the pool's order, so that their ranges never move backwards.
    """
    stretches = rows // stretch
    order = np.argsort(stretches.astype(np.min_scalar_type(stretches.max())), kind="stable")
    events, rows, stretches = events[order], rows[order], stretches[order]
    starts, stops = histories.starts[events], histories.stops[events]
    lengths, covered = stops - starts, np.roll(stops, 1)
    covered[run_starts(stretches)] = 0
    deltas = _Histories(histories.pool, np.maximum(starts, covered), stops)
    # In all they may be `max_length` times the pool, so they are made a part at a time.
    value_bytes = histories.pool.nbytes / histories.pool.rows
    edges = run_starts(np.cumsum(stops - deltas.starts) * value_bytes * 4 // limit).tolist()
    for part in map(slice, edges, [*edges[1:], None]):
        block = _pack_strings(deltas.to_lists(part))
        for key, numbers in (_STRETCH, stretches), (_ROW, rows), (_LENGTH, lengths):
            block = add_column(block, key, numbers[part])
        yield block


def _decode(pooled: list[Key], parts: list[Block]) -> _Histories:
    """The inverse of `_encode`, for whole stretches. Laid end to end, the deltas are a pool."""
    deltas = Block.concat(parts)
    parts.clear()
    columns: dict[Key, Column] = {key: deltas.columns[key].flatten() for key in pooled}
    rows, ends = deltas.columns[_ROW].values, deltas.columns[pooled[0]].splits()[1:]
    starts, stops, places = np.empty_like(ends), np.empty_like(ends), rows - rows.min()
    starts[places], stops[places] = ends - deltas.columns[_LENGTH].values, ends
    return _Histories(Block(columns, int(ends[-1])), starts, stops)
