"""The headers and checksums of gzip and zlib files. cpp/formats/inflate.h reads what is between."""

import io
import struct
from collections.abc import Generator
from typing import Any

import numpy as np
from isal import isal_zlib

from fullpass import _native
from fullpass._columns.dtypes import Array
from fullpass._errors import DataError
from fullpass._io.files.versions import CheckedStream

_READ_BYTES = 1 << 20
# The flags of a gzip header for its optional fields, and the flag of a zlib header.
_HEADER_CRC, _EXTRA, _NAME, _COMMENT, _RESERVED, _DICTIONARY = 2, 4, 8, 16, 0xE0, 32


def is_gzip(head: bytes) -> bool:
    return head[:2] == b"\x1f\x8b"


def is_zlib(head: bytes) -> bool:
    return len(head) >= 2 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0


class InflateStream(io.RawIOBase):
    """Reads gzip or zlib data. Concatenated streams read as one, and a cut one is an error."""

    def __init__(self, file: CheckedStream, name: str) -> None:
        self._file, self._name = file, name
        self._input = self._output = np.empty(0, np.uint8)
        self._pieces, self._inflated = self._inflate(), 0
        self._failure: Exception | None = None  # A generator that has raised would seem to end.

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._failure:
            raise self._failure
        while not len(self._output):
            try:
                self._output = next(self._pieces)
            except StopIteration:
                return 0
            except Exception as error:
                self._failure = error
                raise
        output, self._output = self._output[: len(buffer)], self._output[len(buffer) :]
        _native.copy_past_cache(buffer, output)
        return len(output)

    def _inflate(self) -> Generator[Array, None, None]:
        inflater = _native.Inflater()
        while self._peek(1):
            gzip, size, ended = self._read_header(), 0, False
            update, checksum = (isal_zlib.crc32, 0) if gzip else (isal_zlib.adler32, 1)
            while not ended:
                try:
                    consumed, output, ended = inflater.inflate(self._input)
                except _native.Corrupt as error:
                    raise self._damage(f"is damaged ({error})") from None
                if not (consumed or len(output) or ended):
                    self._require(len(self._input) + 1)
                self._input = self._input[consumed:]
                checksum, size = update(output.data, checksum), size + len(output)
                tail = struct.pack("<2I", checksum, size % 2**32) if gzip else checksum.to_bytes(4)
                if ended and not tail.startswith(self._peek(len(tail))):
                    raise self._damage("is damaged (its checksum is wrong)")
                self._inflated += len(output)
                yield output
            self._take(len(tail))

    def _read_header(self) -> bool:
        """Whether it is gzip's, and not zlib's."""
        head = self._take(2)
        if is_zlib(head) and not head[1] & _DICTIONARY:
            return False
        if is_gzip(head):
            method, flags = self._take(8)[:2]
        if not is_gzip(head) or method != 8 or flags & _RESERVED:
            raise self._damage("is damaged (a header is wrong)")
        if flags & _EXTRA:
            self._take(int.from_bytes(self._take(2), "little"))
        for text in (_NAME, _COMMENT):
            while flags & text and self._take(1) != b"\0":
                pass
        self._take(2 if flags & _HEADER_CRC else 0)
        return True

    def _peek(self, count: int) -> bytes:
        """The next `count` bytes of the file, or all that are left."""
        if (kept := len(self._input)) < count:
            buffer = _native.empty_bytes(count + min(_READ_BYTES, self._file.size()))
            buffer[:kept] = self._input
            self._input = buffer[: kept + self._file.readinto(buffer[kept:])]
        return self._input[:count].tobytes()

    def _require(self, count: int) -> bytes:
        if len(found := self._peek(count)) < count:
            self._input = self._input[:0]
            raise self._damage("is cut off")
        return found

    def _take(self, count: int) -> bytes:
        taken, self._input = self._require(count), self._input[count:]
        return taken

    def _damage(self, problem: str) -> DataError:
        offset = self._file.tell() - len(self._input)
        return DataError(
            f"{self._name}: The compressed stream {problem} at offset {offset}, which "
            f"is offset {self._inflated} once inflated. Copy or write the file again."
        )

    def close(self) -> None:
        self._pieces.close()
        self._file.close()
        super().close()
