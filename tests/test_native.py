"""The C++ kernels for strings and numbers, against their Python twins."""

import bisect
import itertools
import random
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import native_twins as twin
import numpy as np
import pytest
from native_twins import layouts, unpacked

import fullpass as fp
from fullpass import _native
from fullpass._columns.column import Column
from fullpass._columns.slots import slot_of
from fullpass._columns.steps import each, scalar
from fullpass._columns.strings import Strings
from fullpass._columns.types import Level, Type
from fullpass._ops.lookup import Lookup

EVERY_LENGTH = [random.Random(size).randbytes(size) for size in [*range(200), 255, 256, 257, 1000]]
BUCKETS = [0, 1, 2, 3, 1000, 2**32, 2**32 + 1, 2**63 - 1]  # 0 keeps all 64 bits.
DTYPES = ["bool", "int16", "float32", "int64", "float64", "uint8"]


def flat(values, dtype=None, constant=False):
    return slot_of(Column(Type(dtype or values.dtype.name, (), constant), values))


def table_of(values, dtype, *shape):
    type = Type(dtype, tuple(map(Level, shape)), True)
    return slot_of(Column(type, values, None, (None,) * len(shape), 1))


@pytest.mark.parametrize("buckets", BUCKETS)
def test_farmhash_agrees_at_every_length(buckets):
    wanted = [twin.fingerprint64(item) % (buckets or 2**64) for item in EVERY_LENGTH]
    for strings in layouts(EVERY_LENGTH):
        assert _native.fingerprint(strings, buckets).view(np.uint64).tolist() == wanted


@pytest.mark.parametrize("buckets", [0, 1, 1000])
def test_siphash_agrees_at_every_length(buckets):
    key = struct.unpack("<2Q", bytes(range(16)))
    assert twin.siphash24(bytes(range(15)), *key) == 0xA129CA6149BE45E5  # From SipHash's paper.
    wanted = [twin.siphash24(item, *key) % (buckets or 2**64) for item in EVERY_LENGTH]
    for strings in layouts(EVERY_LENGTH):
        ids = each("hash", "int64", flat(strings, "binary"), numbers=(0, buckets, *key)).value
        assert ids.values.view(np.uint64).tolist() == wanted


def tokens(seed, count):
    """Many repeat, and many differ only in their last byte or in zeros at their end."""
    choose = random.Random(seed).choice
    stems, ends = [b"", b"a", b"a" * 7, b"a" * 8, b"\xff" * 20], [b"\0", b"a", b"\x80", b"z"]
    return [
        choose(stems) + b"".join(choose(ends) for _ in range(choose(range(7))))
        for _ in range(count)
    ]


@pytest.mark.parametrize("room", [0, 10_000])
def test_a_table_numbers_tokens_as_a_dict_does_while_it_grows(room):
    table, numbers = _native.TokenTable(room), {}
    for seed, count in enumerate([0, 1, 5, 100, 5000, 3]):
        items = tokens(seed, count)
        wanted = [numbers.setdefault(item, len(numbers)) for item in items]
        assert table.insert(layouts(items)[seed % 3]).tolist() == wanted
        assert (len(table), unpacked(table.tokens())) == (len(numbers), list(numbers))
        assert table.nbytes >= sum(map(len, numbers))


def test_a_table_over_borrowed_tokens_gives_each_its_first_position():
    items, asked = tokens(0, 1000), tokens(1, 1000)
    wanted = [items.index(item) if item in items else -1 for item in asked]
    tables = [_native.TokenTable.over(strings) for strings in layouts(items)]
    for table in tables:  # Only the tables keep their tokens alive now.
        assert table.find(Strings.of(asked)).tolist() == wanted


def expected_id(known, token, text, first_bucket, buckets):
    if token in known:
        return known.index(token) + buckets * (known.index(token) >= first_bucket)
    return first_bucket + twin.fingerprint64(text) % buckets if buckets else -5


@pytest.mark.parametrize("buckets", [0, 1, 7])
@pytest.mark.parametrize("spelling", [0, 1, 2], ids=["text", "signed", "unsigned"])
def test_ids_leave_room_for_buckets_and_integers_are_hashed_as_decimals(spelling, buckets):
    items = texts = tokens(0, 300)
    if spelling:
        numbers = [0, -1, 2**63 - 1, -(2**63), *(n * 999**3 for n in range(-99, 99))] * 2
        items = [struct.pack("<q", n) for n in numbers]
        texts = [str(n if spelling == 1 else n % 2**64).encode() for n in numbers]
    vocabularies = [list(dict.fromkeys(items[4:90])), list(dict.fromkeys(items[:9])), []]
    tables = [table_of(Strings.of(known), "binary", len(known)) for known in vocabularies]
    firsts = [20, 1, 0]
    wanted = [
        [expected_id(known, item, text, first, buckets) for item, text in zip(items, texts)]
        for known, first in zip(vocabularies, firsts)
    ]
    as_numbers = np.frombuffer(b"".join(items), "qQ"[spelling - 1]) if spelling else None
    for x in [flat(as_numbers)] if spelling else [flat(s, "binary") for s in layouts(items)]:
        for table, first, ids in zip(tables, firsts, wanted):
            found = Lookup(-5, buckets).lower(Type("int64"), x, table, scalar(first, "int64"))
            assert found.value.values.tolist() == ids


def test_threads_may_share_a_table():
    items = tokens(0, 20_000)
    numbers = {item: i for i, item in enumerate(dict.fromkeys(items[:3000]))}
    table, strings = Strings.of(list(numbers)).table(), Strings.of(items)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: table.find(strings).tolist(), range(8)))
    assert results == [[numbers.get(item, -1) for item in items]] * 8


def test_strings_of_any_layout_are_packed_and_become_pythons():
    assert unpacked(_native.pack(layouts(EVERY_LENGTH))) == EVERY_LENGTH * 3
    assert unpacked(_native.pack([])) == []
    texts = ["", "a", "é", "a\0b", "日本語", "😀" * 9]
    encoded = [text.encode() for text in texts]
    assert unpacked(_native.from_texts(texts)) == encoded
    for strings in layouts(encoded):
        assert _native.to_objects(strings, True) == texts
        assert _native.to_objects(strings, False) == encoded


def test_bytes_are_copied_past_the_cache_at_every_length_and_alignment():
    data = bytes(range(1, 71))
    for start, size in itertools.product(range(17), range(71)):
        target = bytearray(90)
        _native.copy_past_cache(memoryview(target)[start:], data[:size])
        assert target == bytes(start) + data[:size] + bytes(90 - start - size)
    with pytest.raises(ValueError, match="too small"):
        _native.copy_past_cache(bytearray(69), data)


def test_what_is_not_text_is_not_taken_for_it():
    assert [_native.from_texts(["a", other]) for other in (None, b"a", 1, "\ud800")] == [None] * 4
    with pytest.raises(UnicodeDecodeError):
        _native.to_objects(Strings.of([b"a", b"\xff"]), True)


@pytest.mark.parametrize("limit", [0, 1, 50, 10**6])
def test_tokens_are_ordered_by_score_and_then_by_bytes(limit):
    items = list(dict.fromkeys(tokens(0, 500)))
    scores = np.random.default_rng(0).choice([1, 2, -0.5, np.inf, np.nan], len(items))
    keys = [(-np.inf if np.isnan(score) else score, item) for score, item in zip(scores, items)]
    wanted = sorted(range(len(items)), key=keys.__getitem__, reverse=True)[:limit]
    for strings in layouts(items):
        assert _native.order_by_score(strings, scores, limit).tolist() == wanted


@pytest.mark.parametrize("precision", [0, 1, 6, 100])
def test_floats_are_spelled_as_printf_spells_them(precision):
    values = [0.0, -0.0, 0.5, 1.5, 2.5, 0.05, -1e-9, 1 / 3, 5e-324, -1.7e308, np.inf, -np.inf]
    found = fp.strings.as_string(values, precision=precision).tolist()
    assert found == [f"{value:.{precision}f}" for value in values]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint64"])
def test_search_counts_as_bisect_does_and_puts_nan_last(dtype):
    generator = np.random.default_rng(0)
    extremes = (
        [-np.inf, -0.0, np.inf] if "float" in dtype else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    )
    pool = np.array([*range(12), *extremes], dtype)
    values = np.array([*pool, *[np.nan] * ("float" in dtype)] * 5, dtype)
    for width in [*range(36), 64, 100, 1000]:
        table, rows = (
            np.sort(generator.choice(pool, (3, width))),
            generator.integers(3, size=len(values)),
        )
        wanted = [bisect.bisect_right(table[row], value) for row, value in zip(rows, values)]
        tables = [table_of(table.ravel(), dtype, 3, width)]
        found = each("search", "int64", flat(values), flat(rows), tables=tables)
        assert found.value.values.tolist() == wanted
        found = each("search", "int64", flat(values), tables=[table_of(table[0], dtype, width)])
        assert found.value.values.tolist() == [bisect.bisect_right(table[0], x) for x in values]
    with pytest.raises(ValueError, match="no such row of boundaries"):
        each("search", "int64", flat(values[:1]), flat(np.array([3])), tables=tables)


def random_bits(dtype, count, seed=0):
    """Any bits at all, so that floats include NaNs of every kind."""
    generator = np.random.default_rng(seed)
    if dtype == "bool":
        return generator.random(count) < 0.5
    return np.frombuffer(generator.bytes(count * np.dtype(dtype).itemsize), dtype)


def assert_identical(found, wanted):
    assert (found.dtype, found.tobytes()) == (wanted.dtype, wanted.tobytes())


@pytest.mark.parametrize("width", [0, 1, 2, 3, 40])
@pytest.mark.parametrize(
    "index", [None, [], [9, 0, 0, 4], [3, 8] * 9000], ids=["all", "none", "some", "many"]
)
def test_rows_are_taken_from_parts_as_if_they_were_joined(index, width):
    wholes = [random_bits(dtype, 10 * width) for dtype in DTYPES]
    parts = [
        {
            key: Column(
                Type(key, (Level(width),)), whole[width * a : width * b], None, (None,), b - a
            )
            for key, whole in zip(DTYPES, wholes)
        }
        for a, b in [(0, 3), (3, 3), (3, 10)]
    ]
    spans = [(part, 0, rows) for part, rows in zip(parts, [3, 0, 7])]
    found = _native.join_columns(spans, None if index is None else np.array(index, np.int64))
    for column, whole in zip(found.values(), wholes, strict=True):
        wanted = whole if index is None else whole.reshape(10, width)[index].ravel()
        assert_identical(column.values, wanted)


@pytest.mark.parametrize("dtype", DTYPES)
def test_where_keeps_every_bit_and_spreads_a_single_value(dtype):
    for count in (0, 1, 7, 64, 1001):
        condition = random_bits("bool", count)
        for yes_count, no_count in [(count, count), (1, count), (count, 1), (1, 1)]:
            yes, no = random_bits(dtype, yes_count, 1), random_bits(dtype, no_count, 2)
            branches = (flat(values, constant=len(values) != count) for values in (yes, no))
            found = each("where", dtype, flat(condition), *branches).value.values
            assert_identical(found, np.where(condition, yes, no))


@pytest.mark.parametrize("position", [-1, 4, 2**63 - 1, -(2**63)])
def test_a_position_beyond_the_rows_is_an_error(position):
    index = np.array([0, position, 1])
    with pytest.raises(IndexError):
        flat(np.zeros(4)).value.take(index)


@pytest.mark.parametrize("dtype", [*DTYPES, "datetime64[s]", "timedelta64[ms]", "object"])
@pytest.mark.parametrize("count", [5, 5000])
def test_columns_may_hold_arrays_with_any_strides(count, dtype):
    numbers = np.random.default_rng(0).integers(50, size=2 * count)
    values, index = numbers.astype(dtype)[::-2], (numbers % count).astype("int32")[::2]
    column = flat(values, "dataset" if dtype == "object" else dtype).value
    assert column.take(index).values.tolist() == values[index].tolist()
    assert column.slice(1, 4).values.tolist() == values[1:4].tolist()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_process_still_returns_freed_memory_to_the_system():
    program = """
import numpy as np, fullpass._native
def resident_mb(): return int(open("/proc/self/statm").read().split()[1]) >> 8
before = resident_mb()
pairs = [(np.ones(10 << 20, "u1"), bytes(100_000)) for _ in range(10)]
small = [pair[1] for pair in pairs]
del pairs
assert resident_mb() - before < 20
"""
    subprocess.run([sys.executable, "-c", program], check=True)
