"""A file's bytes, inflated if they are compressed."""

import codecs
import io
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from fullpass import _native
from fullpass._columns.dtypes import Array
from fullpass._columns.origin import Joined, Origin, Read
from fullpass._errors import DataError, Error, show
from fullpass._io.files.inflating import InflateStream, is_gzip, is_zlib
from fullpass._io.files.paths import File, explain_read_errors
from fullpass._io.files.windows import Windows
from fullpass._stages import limits

MAX_LINE_BYTES = 1 << 27
ENCODING = "Pass the file's `encoding`, such as 'cp1252' or 'utf-16'."
_UNENDED = "Check that this is a text file."
_ENCODINGS = "Try 'utf-8', 'cp1252' or 'utf-16'."
_CODECS = {"bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
T = TypeVar("T")


def open_text(file: File) -> Any:
    """A stream of a text file's bytes: gzip is told by content, Arrow's other codecs by name."""
    raw = file.stream()
    with explain_read_errors(file.name):
        head = raw.read(2)
        raw.seek(0)
        if is_gzip(head):
            return InflateStream(raw, file.name)
        codec = _CODECS.get(file.path.rpartition(".")[2])
        return pa.CompressedInputStream(pa.PythonFile(raw, "r"), codec) if codec else raw


def looks_compressed(file: File) -> bool:
    """A guess that only decides which threads read it. Reading it reports any failure."""
    try:
        head = bytes(*file.read_ranges([(0, 2)]))
    except (Error, OSError):
        return False
    return is_gzip(head) or is_zlib(head) or file.path.rpartition(".")[2] in _CODECS


def skip_to(stream: Any, offset: int) -> None:
    if stream.seekable():
        stream.seek(offset)
    else:
        scratch = np.empty(min(offset, 1 << 20), np.uint8)
        while offset and (count := stream.readinto(scratch[:offset])):
            offset -= count


def refill(
    stream: Any, name: str, kept: Array, extra: int, fix: str = "", ahead: Windows | None = None
) -> tuple[Array, DataError | None]:
    """`kept` and up to `extra` more bytes. Damage is returned, with the sound bytes before it."""
    if ahead and (whole := ahead.refill(kept, extra)) is not None:
        return whole, None
    buffer, size = _native.empty_bytes(len(kept) + extra), len(kept)
    buffer[:size] = kept
    try:
        with explain_read_errors(name, fix):
            while size < len(buffer) and (count := stream.readinto(buffer[size:])):
                size += count
    except DataError as error:
        return buffer[:size], error
    return buffer[:size], None


def block_bytes(stored: int, stream: Any, size: int | None = None) -> int:
    """How much to read at once. A small file, of `stored` bytes, gets a small buffer."""
    return min(size or limits.BLOCK_BYTES, (stored + 1) * (1 if stream.seekable() else 16))


# Given some text, and whether the file ends there: how many bytes and lines of it are whole rows.
Cut = Callable[[Array, bool], tuple[int, int]]


def after_last_line(data: Array, last: bool) -> tuple[int, int]:
    breaks = data == ord("\n")
    count = int(np.count_nonzero(breaks))
    if last:
        return len(data), count + int(len(data) > 0 and not breaks[-1])
    tail = breaks[-65536:] if breaks[-65536:].any() else breaks  # Reversing copies.
    return len(data) - int(tail[::-1].argmax()) if count else 0, count


def text_chunks(
    file: File,
    position: list[int] | None,
    encoding: str = "utf-8",
    cut: Cut = after_last_line,
    size: int | None = None,
    unended: Callable[[bytes], str] | None = None,
) -> Generator[tuple[Array, int, list[int]], None, None]:
    """Whole rows in UTF-8, each chunk with the number of its first line and the position after it.

    A position is [offset, line]. `size` is how many bytes to read at once. `unended` gives the
    advice for a row without an end.
    """
    (offset, line), fix = position or (0, 1), ""
    with open_text(file) as raw:
        size, kept, stream = block_bytes(file.size, raw, size), np.empty(0, np.uint8), raw
        if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            source = (
                raw if isinstance(raw, pa.NativeFile) else pa.PythonFile(io.BufferedReader(raw))
            )
            stream, fix = pa.transcoding_input_stream(source, encoding, "utf-8"), ENCODING
        with explain_read_errors(file.name, fix):
            skip_to(stream, offset)
        while True:
            extra = min(max(size, len(kept)), MAX_LINE_BYTES - len(kept))
            data, failure = refill(stream, file.name, kept, extra, fix)
            ended = len(data) < len(kept) + extra and not failure
            if not offset and data[:3].tobytes() == codecs.BOM_UTF8:
                data, offset = data[3:], 3
            end, lines = cut(data, ended)
            if end:
                offset += end
                yield data[:end], line, [offset, line + lines]
            kept, line = data[end:], line + lines
            if failure:
                raise failure
            if len(kept) >= (1 if ended else MAX_LINE_BYTES):
                limit = "the file" if ended else f"the limit of {MAX_LINE_BYTES >> 20} MiB"
                advice = unended(kept.tobytes()) if unended else _UNENDED
                raise DataError(
                    f"{file.name}, line {line}: This row does not end within {limit}. {advice}"
                )
            if ended:
                return


class Text(NamedTuple):
    """Whole rows of a file."""

    data: Array
    file: File
    line: int
    lines: int


def concat_texts(texts: list[Text]) -> tuple[Array, Origin, Array]:
    """One text, where each of its lines came from, and the first line of each part within it."""
    if len(texts) == 1:
        return texts[0].data, Read(texts[0].file.name, "line", texts[0].line), np.zeros(1, np.int64)
    parts = (text.data.tobytes().removesuffix(b"\n") + b"\n" for text in texts)
    origin = Joined([(Read(text.file.name, "line", text.line), text.lines) for text in texts])
    firsts = np.cumsum([0] + [text.lines for text in texts[:-1]])
    return np.frombuffer(b"".join(parts), np.uint8), origin, firsts


def texts_of(
    file: File,
    position: list[int] | None,
    encoding: str,
    cut: Cut = after_last_line,
    size: int | None = None,
    unended: Callable[[bytes], str] | None = None,
) -> Iterator[tuple[Text, list[int]]]:
    for data, line, after in text_chunks(file, position, encoding, cut, size, unended):
        yield Text(data, file, line, after[1] - line), after


def group_small_texts(texts: Iterable[tuple[Text, T]]) -> Iterator[tuple[list[Text], T]]:
    """Runs of small texts that have equal keys."""
    held, nbytes, shared = list[Text](), 0, list[T]()
    for text, key in texts:
        if held and (key != shared[0] or nbytes >= limits.gathered_bytes()):
            yield held, shared[0]
            held, nbytes = [], 0
        held.append(text)
        nbytes, shared = nbytes + len(text.data), [key]
    if held:
        yield held, shared[0]


def checked_encoding(encoding: str) -> str:
    try:
        "".encode(name := codecs.lookup(encoding).name)
    except (LookupError, TypeError):
        raise Error(f"{show(encoding)} is no encoding. {_ENCODINGS}") from None
    return name


def split_text(text: Text, after: list[int], most: int) -> Iterator[tuple[Text, list[int]]]:
    """The text in parts of at `most` so many lines, each with the position after it."""
    (end, end_line), start, line = after, 0, text.line
    if text.lines > most:
        for stop in (np.flatnonzero(text.data[:-1] == ord("\n")) + 1)[most - 1 :: most].tolist():
            position = [end - len(text.data) + stop, line + most]
            yield Text(text.data[start:stop], text.file, line, most), position
            start, line = stop, line + most
    yield Text(text.data[start:], text.file, line, end_line - line), after
