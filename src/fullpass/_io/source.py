"""What all file formats share: the order of files, shares of them, and Hive's columns."""

import bisect
import itertools
import math
import re
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from fullpass import _native
from fullpass._columns import dtypes
from fullpass._columns.block import Block
from fullpass._columns.column import Column
from fullpass._columns.conform import conform
from fullpass._columns.dtypes import Array
from fullpass._columns.from_python import column_of
from fullpass._columns.nest import Key, Nest
from fullpass._columns.types import Type, common_levels
from fullpass._errors import DataError, Error
from fullpass._io.files.logs import HIVE_NULL
from fullpass._io.files.paths import File, prefetch_heads
from fullpass._io.files.streams import looks_compressed
from fullpass._random import permutation
from fullpass._stages import limits, stage
from fullpass._stages.context import Context, Epochs
from fullpass._stages.stage import Share, Stage, State, Task, Tasks


class Piece(NamedTuple):
    """The part from `start` to `stop` of a file's `extent`: its bytes, or its rows."""

    file: File
    start: int
    stop: int
    extent: int

    @property
    def whole(self) -> bool:
        return self.stop - self.start == self.extent

    def own_rows(self, block: Block, first: int, lines: Array | None = None) -> Block:
        """Keep this piece's rows of a block, for a file that every share must read from its start.

        A hash of each row's number decides, as the edges of blocks move on resuming. The block
        starts at row `first`. If rows span several lines, `lines` gives their offsets from `first`.
        """
        if self.whole:
            return block
        numbers = first + (np.arange(block.rows) if lines is None else lines)
        golden = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        places = (golden >> 11) * (self.extent / 2**53)
        return block.filter(
            (self.start <= places) & ((places < self.stop) | (self.stop == self.extent))
        )


class Chunk(NamedTuple):
    task: Task
    nbytes: int
    position: State  # Within the piece, after this chunk.


@dataclass(frozen=True)
class Joinable:
    """A task for one `part` of a tiny file. Consecutive tasks with equal keys run as one."""

    key: Hashable
    part: Any
    task_for: Callable[[list[Any]], Task]

    def __call__(self) -> Block:
        return self.task_for([self.part])()


def _join_chunks(tasks: list[Task]) -> Task:
    merged = list[Task]()
    for _, run in itertools.groupby(tasks, lambda t: t.key if isinstance(t, Joinable) else id(t)):
        alike: list[Any] = list(run)
        merged += (
            [alike[0].task_for([t.part for t in alike])] if type(alike[0]) is Joinable else alike
        )
    return stage.join_tasks(merged)


@dataclass(frozen=True, eq=False)
class FileSource(Stage):
    parallel = True
    streams_files = True  # Whether `chunks` reads a file from its start.
    files: tuple[File, ...] = field(metadata=stage.LOCATION)
    epochs: Epochs | None  # Shuffles the files.
    shares: tuple[Share, ...] = field(default=(), kw_only=True)

    def input_files(self) -> Sequence[File]:
        return self.files

    def extent(self, file: File) -> int:
        return file.size

    def can_enter(self, file: File, skips_damage: bool) -> bool:
        """Whether a piece of the file can be read without reading the rest of it."""
        return False

    def chunks(self, piece: Piece, position: State, context: Context) -> Iterator[Chunk]:
        raise NotImplementedError

    def divide(self, share: Share) -> Stage | None:
        if share.equal:
            return None
        own = replace(self, shares=(*self.shares, share))
        if not share.whole_files:
            return own
        # The plain share has the analyzer cache's existing entries, if it reads the same.
        plain = replace(self, shares=(*self.shares, Share(share.index, share.count)))
        return plain if plain.pieces == own.pieces else own

    @cached_property
    def pieces(self) -> list[Piece]:
        """What this share reads: one contiguous range of all the files, taken in their order."""
        edges = [0, *itertools.accumulate(map(self.extent, self.files))]
        start, stop = 0, edges[-1]
        for share in self.shares:
            start, stop = (self._bound(edges, start, stop, share, i) for i in (0, 1))
        return [
            Piece(file, max(start, low) - low, min(stop, high) - low, high - low)
            for file, low, high in zip(self.files, edges, edges[1:])
            if max(start, low) < min(stop, high)
        ]

    def _bound(self, edges: Sequence[int], start: int, stop: int, share: Share, end: int) -> int:
        """Where the share of a range begins, or with `end` 1, where it stops."""
        cut = _cut(edges, start, stop, share.index + end, share.count)
        if not share.whole_files or cut in (start, stop) or cut in edges:
            return cut
        after = bisect.bisect(edges, cut)
        if self.can_enter(self.files[after - 1], share.skips_damage):
            return cut
        return min(
            max(edges[after - 1], start), min(edges[after], stop), key=lambda e: abs(e - cut)
        )

    def order(self, context: Context) -> Sequence[int]:
        """The numbers of the pieces, as this epoch reads them."""
        count = len(self.pieces)
        if self.epochs is None:
            return range(count)
        return list(map(int, permutation(context.seed(self.epochs), count)))

    def tasks(self, state: State, context: Context) -> Tasks:
        """The chunks of small files are joined, so that later stages pay their overhead rarely."""
        chunks = self._all_chunks(state, context)
        sized = ((chunk, 0, math.inf if context.apart else chunk.nbytes) for chunk in chunks)
        read = 0
        for group in limits.group_small(sized):
            read += sum(chunk.nbytes for chunk in group)
            if read > limits.TRIM_BYTES and read > limits.TRIM_BYTES * context.workers.count:
                _native.trim_memory()  # The threads' heaps fragment, so a long job would grow.
                read = 0
            yield _join_chunks([chunk.task for chunk in group]), group[-1].position

    def _all_chunks(self, state: State, context: Context) -> Generator[Chunk, None, None]:
        """Each with the state [index in this epoch's order, position within that piece]."""
        first, position = state or (0, None)
        pieces = [self.pieces[number] for number in self.order(context)][first:]
        ready: Iterable[Piece] = pieces
        if self.streams_files:
            files = prefetch_heads([piece.file for piece in pieces])
            ready = (Piece(file, *piece[1:]) for file, piece in zip(files, pieces))
        each = (
            self._chunks_of(piece, index, position if index == first else None, context)
            for index, piece in enumerate(ready, first)
        )
        workers = context.workers
        if workers.count == 1 or not self._is_slow_to_cut:
            return (chunk for chunks in each for chunk in chunks)
        budget = limits.READ_AHEAD_BYTES * min(workers.count, len(pieces))
        return workers.read_ahead(each, lambda chunk: max(chunk.nbytes, 4096), budget)

    @cached_property
    def _is_slow_to_cut(self) -> bool:
        """Whether `chunks` inflates or waits for a store, so that each file deserves a thread."""
        files = [piece.file for piece in self.pieces]
        if any(file.uri is not None for file in files):
            return True
        # Cutting a tiny file is mostly Python, which threads do not share well.
        tiny = sum(file.size for file in files) <= len(files) * limits.BLOCK_BYTES // 64
        return not tiny and looks_compressed(max(files, key=lambda file: file.size))

    def _chunks_of(
        self, piece: Piece, index: int, position: State, context: Context
    ) -> Generator[Chunk, None, None]:
        try:
            for task, nbytes, after in self.chunks(piece, position, context):
                yield Chunk(task, nbytes, [index, after])
        except DataError as error:  # The rest of this file is lost, but not the other files.
            stop = partial(self._give_up, piece.file, error, context)
            yield Chunk(stop, limits.BLOCK_BYTES, [index + 1, None])

    def _give_up(self, file: File, error: DataError, context: Context) -> Block:
        if context.skipped is not None:
            context.skipped.unfinished.append(file.name)
        return stage.fail_or_skip(self.empty(context), error, context.skipped)


def _cut(edges: Sequence[int], start: int, stop: int, index: int, count: int) -> int:
    """Where share `index` begins: at a file's edge if one is near, to save opening that file."""
    cut = start + (stop - start) * index // count
    at = bisect.bisect(edges, cut)
    nearest = min(edges[at - 1 : at + 1], key=lambda edge: abs(edge - cut))
    return nearest if 0 < index < count and abs(nearest - cut) * 20 * count < stop - start else cut


def unify_schemas(schemas: Sequence[tuple[File, Mapping[str, Type]]]) -> dict[str, Type]:
    """Types that hold every file's columns. A column that a file lacks is null there."""
    types: dict[str, Type] = {}
    seen_in: dict[str, File] = {}
    for file, schema in schemas:
        for name, type in schema.items():
            known = types.get(name, Type(dtypes.UNTYPED))
            if known == type and name in types:
                continue
            try:
                types[name] = _common_type(known, type)
            except Error:
                raise DataError(
                    f"Feature {name!r} is {known} in {seen_in[name].name}, but {type} in "
                    f"{file.name}. Declare its type in the reader's `schema`, or read them apart."
                ) from None
            seen_in[name] = file if types[name] != known or name not in seen_in else seen_in[name]
    return types


@lru_cache(256)
def _common_type(a: Type, b: Type) -> Type:
    for untyped, other in ((a, b), (b, a)):
        if untyped.dtype == dtypes.UNTYPED and len(untyped.levels) < len(other.levels):
            return other
    if "b" in (a.kind, b.kind) and {a.kind, b.kind} - {"b", "?"}:
        raise Error("A bool is not a number")
    return Type(dtypes.promote(a.dtype, b.dtype), common_levels([a, b]))


def partition_types(files: Sequence[File]) -> dict[str, Type]:
    values: dict[str, set[str]] = {}
    for file in files:
        for key, value in file.partitions:
            values.setdefault(key, set()).update({value} - {HIVE_NULL})
    return {
        key: Type("int64" if all(map(_WHOLE.fullmatch, found)) else "string")
        for key, found in values.items()
    }


_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
FILE: Key = ("", "file")  # In a block from several files, a column of each row's place among them.


@dataclass(frozen=True, eq=False)
class TableSource(FileSource):
    """Files of named columns."""

    schema: Mapping[str, Type]

    @cached_property
    def spec(self) -> Nest:
        found = partition_types(self.files)
        return {**self.schema, **{name: found[name] for name in found if name not in self.schema}}

    def names(self, context: Context) -> list[str]:
        return [name for name in self.spec if (name,) in context.wanted]

    def joinable(
        self,
        read: Callable[[list[Any]], Block],
        key: Hashable,
        part: Any,
        piece: Piece,
        context: Context,
    ) -> Joinable:
        """`read` gives one block for the parts of several pieces, with the column `FILE`."""

        def task_for(parts: list[tuple[Any, Piece]]) -> Task:
            task = partial(read, [part for part, _ in parts])
            return self.complete_columns(task, [piece.file for _, piece in parts], context)

        apart = not piece.whole or any(name in self.schema for name, _ in piece.file.partitions)
        return Joinable((key, piece if apart else None), (part, piece), task_for)

    def convert(self, column: Column, type: Type, name: str) -> Column:
        """A file's column in the type that is common to all files."""
        return _conform_exactly(column, type, name)

    def complete_columns(self, task: Task, files: File | Sequence[File], context: Context) -> Task:
        """Convert the task's columns to the common types, and add those that its files lack."""

        def complete(block: Block) -> Block:
            found = {key: column.type for key, column in block.columns.items()}
            if found.keys() == context.wanted and found.items() <= self.types.items():
                return block
            columns: dict[Key, Column] = {}
            for name in self.names(context):
                column, type = block.columns.get((name,)), self.spec[name]
                if column is None and isinstance(files, File):
                    column = _partition_column([files], name, type).repeat(block.rows)
                elif column is None:
                    column = _partition_column(files, name, type).take(block.columns[FILE].values)
                columns[name,] = column if column.type == type else self.convert(column, type, name)
            return block.with_columns(columns)

        return stage.chain_task(
            task, lambda block: stage.by_element(complete, block, context.skipped)
        )


def _partition_column(files: Any, name: str, type: Type) -> Column:
    """Each file's value of a Hive column; null if it has none."""
    texts = (dict(file.partitions).get(name, HIVE_NULL) for file in files)
    whole = type.kind in dtypes.NUMBERS
    values = [
        None if text == HIVE_NULL else int(text) if whole and _WHOLE.fullmatch(text) else text
        for text in texts
    ]
    return conform(column_of(values), type, name)


def _conform_exactly(column: Column, type: Type, name: str) -> Column:
    result = conform(column, type, name)
    if column.type.kind in "iu" and type.kind == "f":
        with np.errstate(invalid="ignore"):
            changed = result.values.astype(column.values.dtype) != column.values
        if (changed & column.validity()).any():
            raise DataError(
                f"Feature {name!r} is a float in another file, and this integer is too large to "
                "become one exactly. Declare its type in the reader's `schema`."
            )
    return result
