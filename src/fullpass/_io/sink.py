"""What a format must define in order to be written.

A file is a head, segments and a tail. Each segment is encoded and compressed by itself, so all
threads can work on one file. The tail is made from what each segment says about itself.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from isal import isal_zlib

from fullpass._columns.block import Block
from fullpass._columns.nest import Key
from fullpass._columns.types import Type
from fullpass._stages import limits

# Without a name or a time, so that the same rows give the same file.
DEFLATE_HEADS = {"gzip": b"\x1f\x8b\x08\0\0\0\0\0\0\xff", "zlib": b"\x78\x5e"}
_LAST_DEFLATE_BLOCK = b"\x03\0"  # An empty one.
_ADLER_MODULUS = 65521


class Segment(NamedTuple):
    buffers: Sequence[Any]
    summary: Any  # What the file's tail needs to know of it.

    @property
    def nbytes(self) -> int:
        return sum(memoryview(buffer).nbytes for buffer in self.buffers)


class _Checksum(NamedTuple):
    value: int
    size: int  # Of the bytes before compression.


@dataclass(frozen=True)
class Sink:
    """The defaults suit rows of bytes, in one gzip or zlib stream. Any thread may call a method."""

    extension: ClassVar[str]
    types: Mapping[Key, Type]
    compression: str | None

    @property
    def suffix(self) -> str:
        return self.extension + {"gzip": ".gz", "zlib": ".zlib"}.get(self.compression or "", "")

    def encode(self, block: Block) -> Any:
        """The rows, as something that has `nbytes`. A bad value raises DataError."""
        raise NotImplementedError

    def encode_header(self) -> list[Any]:
        """The first segment of every file is made of these."""
        return []

    def fills_segment(self, rows: int, nbytes: int) -> bool:
        return nbytes >= limits.gathered_bytes()

    def compress(self, encoded: Sequence[Any]) -> Segment:
        if self.compression is None:
            return Segment(encoded, None)
        data = encoded[0] if len(encoded) == 1 else b"".join(encoded)
        checksum = isal_zlib.crc32 if self.compression == "gzip" else isal_zlib.adler32
        deflater, view = isal_zlib.compressobj(wbits=-15), memoryview(data)
        buffers: list[bytes] = []
        # ISA-L's fast loop hashes its own address at a stream's first byte, so that the same rows
        # would now and then give other bytes. A first byte on its own never enters that loop.
        for part in view[:1], view[1:]:
            # Flushing ends the bare stream on a whole byte, where the next segment can go on.
            buffers += deflater.compress(part), deflater.flush(isal_zlib.Z_SYNC_FLUSH)
        return Segment(buffers if len(data) else [], _Checksum(checksum(data), len(data)))

    def head(self) -> bytes:
        return DEFLATE_HEADS.get(self.compression or "", b"")

    def tail(self, summaries: Sequence[tuple[Any, int]]) -> bytes:
        """Each segment's summary comes with the offset at which the segment starts."""
        if self.compression is None:
            return b""
        join_checksums = _gzip_trailer if self.compression == "gzip" else _zlib_trailer
        return _LAST_DEFLATE_BLOCK + join_checksums([checksum for checksum, _ in summaries])


def _gzip_trailer(checksums: list[_Checksum]) -> bytes:
    crc = 0
    for value, size in checksums:
        crc = isal_zlib.crc32_combine(crc, value, size)
    total = sum(checksum.size for checksum in checksums)
    return crc.to_bytes(4, "little") + (total % 2**32).to_bytes(4, "little")


def _zlib_trailer(checksums: list[_Checksum]) -> bytes:
    """Adler-32 is 1 plus the sum of the bytes, and the sum of that over all prefixes."""
    low, high = 1, 0
    for value, size in checksums:
        low, high = low + (value & 0xFFFF) - 1, high + (value >> 16) + size * (low - 1)
    return (high % _ADLER_MODULUS << 16 | low % _ADLER_MODULUS).to_bytes(4, "big")
