"""Reading TFRecord files as raw records, with every checksum checked."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fullpass import _native
from fullpass._columns.block import Block
from fullpass._columns.column import Column
from fullpass._columns.dtypes import Array
from fullpass._columns.nest import Nest
from fullpass._columns.origin import Read
from fullpass._columns.strings import Strings
from fullpass._columns.types import Type
from fullpass._errors import DataError
from fullpass._graph.digest import UNHASHED
from fullpass._io.files.inflating import InflateStream, is_gzip, is_zlib
from fullpass._io.files.paths import File, explain_read_errors
from fullpass._io.files.streams import block_bytes, refill, skip_to
from fullpass._io.files.windows import Windows, suits_windows
from fullpass._io.source import Chunk, FileSource, Piece
from fullpass._stages import limits
from fullpass._stages.context import Context
from fullpass._stages.stage import State, fail_or_skip

MAX_RECORD_BYTES = 1 << 30
HEADER, FOOTER = 12, 4
_BINARY = Type("binary")
_SKIP = "Restore the file, or pass on_error='skip' to go on past it."


def open_records(file: File) -> Any:
    """A plain file may start with gzip's magic number, so its first checksum is tested first."""
    raw = file.stream()
    with explain_read_errors(file.name):
        head = raw.read(HEADER)
        raw.seek(0)
    if len(head) < 2 or starts_with_record(head):
        return raw
    return InflateStream(raw, file.name) if is_gzip(head) or is_zlib(head) else raw


def starts_with_record(head: bytes) -> bool:
    _, _, damaged, _ = _native.split_frames(head[:HEADER], 1)
    return len(head) >= HEADER and not damaged


def _first_record_from(stream: Any, offset: int, size: int) -> int:
    """Where the first record at or after `offset` starts, found without reading what is before."""
    window = 1 << 20
    while 0 < offset < size:
        data = stream.read_at(window, offset)
        if (found := _native.find_frame(data, True)) < len(data) or len(data) < window:
            return offset + found
        offset += window - HEADER + 1
    return min(offset, size)


class _Frames(NamedTuple):
    """The whole records at the front of some bytes, as cpp/formats/framing.h explains."""

    bounds: Array
    end: int
    damaged: bool
    pending: int


def _guess_frames(window: Array) -> tuple[int, _Frames]:
    """The size of the window's part from its first likely header on, and that part's records."""
    tail = window[_native.find_frame(window[: 1 << 16], False) :]
    return len(tail), _Frames(*_native.split_frames(tail, len(tail)))


def _split_frames(data: Array, limit: int, guess: tuple[int, _Frames] | None) -> list[_Frames]:
    """In one part, or in two if the records lead exactly to where a guess for the end starts."""
    if guess is not None and (start := len(data) - guess[0]) >= 0 and len(data) <= limit:
        head = _Frames(*_native.split_frames(data, start))
        if head.end == start:
            return [head, guess[1]]
    return [_Frames(*_native.split_frames(data, limit))]


class _Position(NamedTuple):
    offset: int
    records: int | None  # How many lie before the offset; None if reading began midway.
    lost: bool = False  # After a damaged header, until the next sound one is found.


@dataclass(frozen=True, eq=False)
class Records(FileSource):
    """A state holds a `_Position` as a list, without `lost` unless that is true."""

    shown_as: str = field(default="read_tfrecord", metadata=UNHASHED)

    @property
    def name(self) -> str:
        return self.shown_as

    @property
    def spec(self) -> Nest:
        return _BINARY

    def can_enter(self, file: File, skips_damage: bool) -> bool:
        with open_records(file) as stream:
            return bool(stream.seekable()) and not skips_damage

    def chunks(self, piece: Piece, position: State, context: Context) -> Iterator[Chunk]:
        file = piece.file
        with open_records(file) as stream, explain_read_errors(file.name):
            # Finding a record midway relies on sound headers, so it is not tried if damage may be
            # skipped. Each share then reads the whole file, and keeps its own records.
            start, stop = 0, None
            if stream.seekable() and context.skipped is None and not piece.whole:
                start = _first_record_from(stream, piece.start, file.size)
                stop = _first_record_from(stream, piece.stop, file.size)
                piece = piece._replace(start=0, stop=piece.extent)  # No record needs dropping.
            at = _Position(*position) if position else _Position(start, None if start else 0)
            yield from self._read(stream, piece, at, stop, context)

    def _read(
        self, stream: Any, piece: Piece, position: _Position, stop: int | None, context: Context
    ) -> Iterator[Chunk]:
        (offset, count, lost), name = position, piece.file.name
        size, kept = block_bytes(piece.extent, stream), np.empty(0, np.uint8)
        inflated = piece.file.size * (1 if stream.seekable() else 4)  # A guess.
        sizes: Iterator[int] = iter(())
        if context.streaming and not context.frozen and inflated >= limits.LONG_FILE_BYTES:
            sizes = iter([size] * (1 if count == 0 else limits.SMALL_FIRST_BLOCKS))
            size *= limits.STREAMING_FACTOR
        skip_to(stream, offset)
        ahead = None
        if suits_windows(stream, context.workers):
            ahead = Windows(stream, size, stop or piece.file.size, _guess_frames, context.workers)

        def error(problem: str, fix: str = _SKIP) -> DataError:
            number = "" if count is None else f" {count + 1}"
            return DataError(f"{name}, record{number} at offset {offset}: {problem} {fix}")

        while stop is None or offset < stop:
            # The buffer at most doubles, so a length field alone never causes an allocation.
            extra = next(sizes, size)
            extra = max(extra if stop is None else min(extra, stop - offset), len(kept))
            data, failure = refill(stream, name, kept, extra, ahead=ahead)
            ended, kept = len(data) == len(kept), data
            while True:
                if lost:
                    found = _native.find_frame(kept, False)
                    lost = found == len(kept)
                    found = found if ended or not lost else max(found - HEADER + 1, 0)
                    offset, kept = offset + found, kept[found:]
                limit = len(kept) if stop is None else stop - offset
                scanned = None if ahead is None else ahead.scanned
                parts = _split_frames(kept, limit, scanned)
                _, _, damaged, pending = parts[-1]
                if end := sum(part.end for part in parts):
                    task = partial(_check_records, kept, parts, piece, offset, count, context)
                    offset, kept = offset + end, kept[end:]
                    records = sum(len(part.bounds) for part in parts) // 2
                    count = None if count is None else count + records
                    yield Chunk(task, end, [offset, count])
                if not damaged:
                    break
                fix = _SKIP if offset else "Check that this is a TFRecord file."
                damage = error("The checksum of its length is wrong.", fix)
                offset, kept, lost = offset + 1, kept[1:], True
                count = None if count is None else count + 1
                report = partial(fail_or_skip, self.empty(context), damage, context.skipped)
                yield Chunk(report, 0 if context.skipped else size * 8, [offset, count, lost])
            if pending > MAX_RECORD_BYTES:
                raise error(f"Its {pending:,} bytes are beyond the limit of 1 GiB.", "Split it up.")
            if failure:
                raise failure
            if ended:
                if len(kept):
                    raise error("The file ends within this record.")
                break
        if stop is not None and offset != stop:
            raise error(
                "The file cannot be divided here: it is damaged, or its records hold TFRecords.",
                "Use shard() instead of distribute().",
            )


def _check_records(
    data: Array,
    parts: list[_Frames],
    piece: Piece,
    offset: int,
    count: int | None,
    context: Context,
) -> Block:
    head, *tail = parts
    bounds = np.concatenate([head.bounds, tail[0].bounds + head.end]) if tail else head.bounds
    spans = bounds.reshape(-1, 2)
    first = None if count is None else count + 1
    origin = Read(piece.file.name, "record", first, spans[:, 0] + (offset - HEADER))
    block = Block({(): Column(_BINARY, Strings(data, spans))}, len(spans), origin)
    block = piece.own_rows(block, count or 0)
    damaged, result = _native.damaged_frames(block.columns[()].values), block.select(context.wanted)
    for row in damaged:
        place = (block.origin or origin).place(int(row))
        error = DataError(f"{place}: The checksum of its data is wrong. {_SKIP}")
        fail_or_skip(result.slice(0, int(row)), error, context.skipped)
    return result.take(np.delete(np.arange(block.rows), damaged)) if len(damaged) else result
