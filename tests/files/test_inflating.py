"""Reading gzip and zlib streams, against the standard library's zlib."""

import gzip
import io
import random
import struct
import zlib

import numpy as np
import pytest
from isal import isal_zlib

import fullpass as fp
from fullpass._io.files import inflating

STRATEGIES = zlib.Z_DEFAULT_STRATEGY, zlib.Z_FIXED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE, zlib.Z_FILTERED


class File(io.BytesIO):
    def size(self):
        return len(self.getbuffer())


def read_until_error(stored, step=1 << 20):
    parts = []
    with inflating.InflateStream(File(stored), "x.gz") as stream:
        try:
            while part := stream.read(step):
                parts.append(part)
        except fp.DataError as error:
            with pytest.raises(fp.DataError):  # It must not seem to end now.
                stream.read(1)
            return b"".join(parts), str(error)
    return b"".join(parts), None


def make_data(rng, size):
    """Literals with short and long codes, and matches of any length and distance."""
    data, weights = bytearray(), [rng.choice([0.5, 0.9, 1]) ** i for i in range(256)]
    while len(data) < size:
        data += bytes(rng.choices(range(256), weights, k=rng.choice([1, 2, 3, 30])))
        distance = rng.randint(1, min(len(data), rng.choice([4, 40, 1000, 32768])))
        length = rng.randint(3, rng.choice([8, 40, 40, 600]))
        data += (data[-distance:][:length] * length)[:length]
    return bytes(data)


def compress(rng, data):
    """With any settings, and blocks that end anywhere."""
    level, wbits = rng.choice([0, 1, 6, 6, 9]), rng.choice([9, 15, 31])
    strategy = rng.choice([zlib.Z_DEFAULT_STRATEGY, rng.choice(STRATEGIES)])
    deflater = zlib.compressobj(level, zlib.DEFLATED, wbits, rng.randint(1, 9), strategy)
    edges = sorted(rng.choices(range(len(data) + 1), k=rng.randrange(6)))
    flushes = zlib.Z_PARTIAL_FLUSH, zlib.Z_SYNC_FLUSH, zlib.Z_FULL_FLUSH, zlib.Z_BLOCK
    parts = [
        deflater.compress(data[start:stop]) + deflater.flush(rng.choice(flushes))
        for start, stop in zip([0, *edges], [*edges, len(data)])
    ]
    return b"".join(parts) + deflater.flush()


@pytest.mark.parametrize("seed", range(40))
def test_concatenated_streams_of_any_kind_are_read_in_pieces_of_any_size(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(inflating, "_READ_BYTES", rng.choice([1, 7, 1000, 1 << 20, 1 << 20]))
    parts = [make_data(rng, rng.choice([0, 10, 3000, 80_000])) for _ in range(3)]
    stored = b"".join(compress(rng, part) for part in parts)
    assert read_until_error(stored, rng.choice([100, 1 << 20])) == (b"".join(parts), None)


@pytest.mark.parametrize("deflate", [zlib.compress, isal_zlib.compress])
@pytest.mark.parametrize("level", [0, 1, 3])
def test_matches_reach_back_across_the_pieces_of_a_long_stream(deflate, level):
    rng = np.random.default_rng(0)
    rows = np.tile(rng.integers(256, size=32_500, dtype=np.uint8), 60)
    rows[rng.integers(len(rows), size=100_000)] = 0
    data = rows.tobytes() + bytes(1_200_000)
    assert read_until_error(deflate(data, level)) == (data, None)


@pytest.mark.parametrize("seed", range(8))
def test_a_stream_cut_anywhere_gives_what_zlib_gives_and_then_an_error(seed):
    rng = random.Random(seed)
    stored = compress(rng, make_data(rng, 1000))
    for size in range(1, len(stored)):
        found, error = read_until_error(stored[:size])
        assert found == zlib.decompressobj(47).decompress(stored[:size])
        assert f"is cut off at offset {size}, which is offset {len(found)} once" in error


@pytest.mark.parametrize("seed", range(8))
def test_a_flipped_bit_gives_an_error_or_changes_nothing(seed):
    rng = random.Random(seed)
    data = make_data(rng, 1000)
    stored, errors = bytearray(compress(rng, data)), 0
    for at in range(len(stored)):
        stored[at] ^= (bit := 1 << rng.randrange(8))
        found, error = read_until_error(stored)
        assert error or found == data
        errors += bool(error)
        stored[at] ^= bit
    assert errors > len(stored) * 0.8


@pytest.mark.parametrize("flags", range(32))
def test_the_optional_fields_of_a_gzip_header_are_skipped(flags):
    fields = {4: struct.pack("<H", 300) + bytes(300), 8: b"name\0", 16: b"comment\0"}
    head = b"\x1f\x8b\x08" + bytes([flags]) + bytes(6)
    head += b"".join(field for flag, field in fields.items() if flags & flag)
    head += struct.pack("<H", zlib.crc32(head) & 0xFFFF) if flags & 2 else b""
    stored = head + gzip.compress(b"text")[10:]
    assert read_until_error(stored) == (zlib.decompress(stored, 31), None)


@pytest.mark.parametrize("following", [b"x", b"garbage after it", bytes(512)])
def test_other_bytes_after_a_stream_are_an_error(following):
    found, error = read_until_error(gzip.compress(b"text") + following)
    assert found == b"text" and "x.gz: The compressed stream is" in error


@pytest.mark.parametrize("literals", [0, 200])  # After some, the match is decoded by a shortcut.
def test_a_match_cannot_reach_into_the_stream_before(literals):
    rng = random.Random(0)
    before = rng.randbytes(1000)
    deflater = zlib.compressobj(wbits=-15, zdict=before)
    words = b"".join(before[at : at + 4] + b"a" for at in rng.choices(range(200), k=300))
    body = deflater.compress(bytes(rng.choices(b"abc", k=literals)) + words) + deflater.flush()
    _, error = read_until_error(zlib.compress(before) + b"\x78\x9c" + body + bytes(4))
    assert "a match starts before the data" in error
