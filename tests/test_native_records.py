"""The C++ kernels for records and text formats, against their Python twins."""

import csv
import io
import random
import struct

import native_twins as twin
import numpy as np
import pytest
from native_twins import BYTES, FLOATS, INTEGERS, cut, field, layouts, spanned, unpacked, varint

import fullpass as fp
from fullpass import _native
from fullpass._columns.column import Column
from fullpass._columns.failures import TEXT
from fullpass._columns.slots import slot_of
from fullpass._columns.steps import steps as run_kernel
from fullpass._columns.strings import Strings
from fullpass._columns.types import RAGGED, Level, Type
from fullpass._ops.parsing import MessageField

REFUSE, DEFAULT, NULL = range(3)
SEEDS = range(8)


def test_crc32c_agrees_at_every_length_and_alignment_and_can_be_continued():
    assert twin.crc32c(b"123456789") == 0xE3069283  # The check value that catalogues give.
    data = memoryview(random.Random(0).randbytes(40_000))
    for size in [*range(100), 255, 256, 767, 768, 769, 4097, 6655, 6656, 6657, 39_000]:
        part = data[size % 9 :][:size]
        wanted = twin.crc32c(part)
        assert _native.crc32c(part, 0) == _native.crc32c_portable(part) == wanted
        assert _native.crc32c(part[size // 3 :], _native.crc32c(part[: size // 3], 0)) == wanted


RECORDS = [random.Random(size).randbytes(size) for size in (5, 0, 300, 1, 64, 17, 9)]
FRAMES = b"".join(map(twin.framed, RECORDS))
STARTS = np.cumsum([0, *(len(record) + 16 for record in RECORDS)]).tolist()


def test_records_are_framed_with_their_length_and_checksums():
    for strings in layouts(RECORDS):
        assert _native.write_frames(strings).tobytes() == FRAMES


def test_frames_cut_at_any_byte_give_the_whole_records_before_the_cut():
    for size in range(len(FRAMES) + 1):
        bounds, end, damaged, pending = _native.split_frames(FRAMES[:size], size)
        whole = sum(start <= size for start in STARTS[1:])
        assert (spanned(FRAMES, bounds), end, damaged) == (RECORDS[:whole], STARTS[whole], False)
        assert pending == (len(RECORDS[whole]) if size - end >= 12 else 0)
        started = sum(start < size for start in STARTS[:-1])
        assert spanned(FRAMES, _native.split_frames(FRAMES, size)[0]) == RECORDS[:started]


def test_a_flipped_bit_anywhere_is_blamed_on_its_own_record():
    for at in range(len(FRAMES)):
        data = np.frombuffer(FRAMES, np.uint8).copy()
        data[at] ^= 1 << at % 8
        record = sum(start <= at for start in STARTS) - 1
        bounds, end, damaged, _ = _native.split_frames(data, len(data))
        failed = _native.damaged_frames(Strings(data, bounds.reshape(-1, 2))).tolist()
        in_header = at - STARTS[record] < 12
        wanted = (STARTS[record], True, []) if in_header else (len(data), False, [record])
        assert (end, damaged, failed) == wanted


@pytest.mark.parametrize("shortest", range(0, 200, 13))
def test_records_that_are_checked_together_each_get_their_own_verdict(shortest):
    rng = random.Random(shortest)
    records = [rng.randbytes(shortest + 1 + rng.randrange(40)) for _ in range(20)]
    data = np.frombuffer(b"".join(map(twin.framed, records)), np.uint8).copy()
    bounds = _native.split_frames(data, len(data))[0].reshape(-1, 2)
    damaged = sorted(rng.sample(range(20), 7))
    for start, stop in bounds[damaged]:
        data[rng.randrange(start, stop)] ^= 1 << rng.randrange(8)
    assert _native.damaged_frames(Strings(data, bounds)).tolist() == damaged


def test_the_next_frame_is_found_from_any_byte():
    for at in range(len(FRAMES)):
        wanted = next(start for start in STARTS if start >= at) - at
        assert _native.find_frame(FRAMES[at:], True) == wanted
    nested = twin.framed(b"x" + twin.framed(b"inner")) + twin.framed(b"outer")
    assert _native.find_frame(nested[1:], False) == 12
    assert _native.find_frame(nested[1:], True) == nested.index(twin.framed(b"outer")) - 1


class Writer:
    """Random messages in every spelling that protobuf allows, each odd one with some chance."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.oddness = [0, 0.02, 0.2, 0.02][seed % 4]
        longest = [8, 16, 32, 200][seed // 2 % 4]  # The name table has a way for each.
        sizes = [
            size for size in (0, 1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 120, 200) if size <= longest
        ]
        # Names that differ only in their last byte, or only in their length.
        names = {"n" * (size - len(end)) + end for size in sizes for end in ("", "x", "\0")}
        self.kinds = {name: self.random.choice([1, 2, 3]) for name in sorted(names)}

    def odd(self):
        return self.random.random() < self.oddness

    def unknown(self):
        others = [b"\x78\x05", field(9, b"abc"), b"\x7d1234", b"\x7912345678", b"\x7b\x08\x01\x7c"]
        return self.random.choice(others) if self.odd() else b""

    def field(self, number, payload):
        size = varint(len(payload))
        size = size[:-1] + bytes([size[-1] | 128, 0]) if self.odd() else size
        return self.unknown() + varint(number << 3 | 2) + size + payload + self.unknown()

    def in_pieces(self, number, items):
        at = self.random.randint(0, len(items))
        pieces = [items[:at], items[at:]] if self.odd() else [items]
        return [self.field(number, b"".join(piece)) for piece in pieces]

    def values(self, kind, count):
        choose = self.random.choice
        if kind == BYTES:
            sizes = [0, 1, 3, 8, 15, 16, 17, 33, 90, 110, 118, 123, 124, 130]
            return [self.field(1, self.random.randbytes(choose(sizes))) for _ in range(count)]
        if kind == FLOATS:
            tag, items = b"\x0d", [self.random.randbytes(4) for _ in range(count)]
        else:
            bits = [self.random.getrandbits(self.random.randint(0, 64)) for _ in range(count)]
            tag, items = b"\x08", list(map(varint, bits))
        if self.odd():
            return [tag + item for item in items]
        return self.in_pieces(1, items) if items or self.odd() else []

    def feature(self, kind, counts):
        """The fields of a Feature. A count of None gives one with no kind."""
        if (count := self.random.choice(counts)) is None:
            return []
        replaced = (
            self.in_pieces(other := kind % 3 + 1, self.values(other, 1)) if self.odd() else []
        )
        return replaced + self.in_pieces(kind, self.values(kind, count))

    def map(self, number, value, absent=0.2):
        names = [name for name in self.kinds if self.random.random() >= absent]
        names += [name for name in names if self.odd()]
        entries = []
        for name in self.random.sample(names, len(names)):
            parts = [self.field(1, name.encode()), *self.in_pieces(2, value(self.kinds[name]))]
            parts = parts[1:] + parts[:1] if self.odd() else parts
            entries.append(self.field(1, b"".join(parts)))
        return b"".join(self.in_pieces(number, entries))

    def example(self, counts=(None, 0, 1, 1, 1, 1, 1, 2, 40), absent=0.2):
        return self.map(1, lambda kind: self.feature(kind, counts), absent)

    def sequence_example(self):
        def steps(kind):
            count = self.random.randint(0, 3)
            return [
                self.field(1, b"".join(self.feature(kind, [None, 0, 1, 2]))) for _ in range(count)
            ]

        return b"".join(self.random.sample([self.example(), self.map(2, steps)], 2))

    def requests(self, count, missing):
        """For most names, in another order, and for one name twice."""
        names = self.random.sample(list(self.kinds), len(self.kinds) - 2)
        return [request(name, self.kinds[name], count, missing) for name in [*names, names[0]]]


def request(name, kind, count=-1, missing=REFUSE, text=False):
    default = b"default!"[: 4 if kind == FLOATS else 8]
    return name, kind, text, count, missing, [default] * max(count, 0) * (missing != REFUSE)


def decode(kernel, strings, requests, known=()):
    numbers = [n for _, *how, defaults in requests for n in (*how, len(defaults))]
    texts = [text for name, *_, defaults in requests for text in (name, *defaults)]
    dtypes = {BYTES: "binary", FLOATS: "float32", INTEGERS: "int64"}
    types = [Type(dtypes[r[1]], (RAGGED if r[3] < 0 else Level(r[3]),)) for r in requests]
    records, texts = slot_of(Column(Type("binary"), strings)), [*texts, *known]
    found = run_kernel(kernel, types, records, numbers=numbers, texts=texts, problems=[TEXT] * 2)
    return [slot.value for slot in found]


def rows_of(column):
    """Each record's values as bytes, or None for a null."""
    values = column.values
    flat = values.to_list(False) if isinstance(values, Strings) else [v.tobytes() for v in values]
    rows = cut(flat, column.splits())
    return (
        rows if column.valid is None else [r if on else None for r, on in zip(rows, column.valid)]
    )


def expected_row(pieces, request):
    (kind, values), (_, wanted, _, count, missing, defaults) = twin.feature(pieces), request
    if not kind or (not values and missing == NULL):
        if count >= 0 and missing == REFUSE:
            raise twin.Malformed
        return None if missing == NULL else defaults
    if kind != wanted or count not in (-1, len(values)):
        raise twin.Malformed
    return values


def expected_columns(records, requests):
    maps = [dict(twin.entries(record, 1)) for record in records]
    return [[expected_row(map.get(r[0].encode(), []), r) for map in maps] for r in requests]


def decoded_columns(strings, requests, known=()):
    return list(map(rows_of, decode("decode_example", strings, requests, known)))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("count", "missing", "counts", "absent"),
    [
        (-1, REFUSE, [None, 0, 1, 1, 1, 1, 1, 2, 40], 0.2),
        (1, REFUSE, [1], 0),
        (1, DEFAULT, [None, 1, 1, 1], 0.2),
        (1, NULL, [None, 0, 1, 1, 1], 0.2),
        (3, DEFAULT, [None, 3], 0.2),
    ],
    ids=["lists", "required", "defaults", "nulls", "vectors"],
)
def test_examples_decode_alike_in_every_spelling(count, missing, counts, absent, seed):
    writer = Writer(seed)
    records, requests = (
        [writer.example(counts, absent) for _ in range(37)],
        writer.requests(count, missing),
    )
    wanted = expected_columns(records, requests)
    for strings in layouts(records):
        assert decoded_columns(strings, requests) == wanted
    for i in range(5):  # With no bytes after it, a record takes the careful way.
        assert decoded_columns(Strings.of([records[i]]), requests) == [[c[i]] for c in wanted]


def float_writer(seed):
    """Nearly all its features are floats, which have a way of their own."""
    writer = Writer(seed)
    writer.oddness /= 20
    sizes = [(2, 6), (7, 14), (15, 22), (3, 60)][seed // 3 % 4]  # For each number of words.
    names = [f"{i:02}".center(writer.random.randint(*sizes), "n") for i in range(30)]
    writer.kinds = dict.fromkeys(["", *names], FLOATS) | {"id": INTEGERS}
    return writer


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("missing", [REFUSE, DEFAULT, NULL])
def test_examples_of_single_floats_decode_alike_in_every_spelling(missing, seed):
    writer, gaps = float_writer(seed), missing != REFUSE and seed % 2
    records = [writer.example([1] * 60 + [None] * gaps, 0.05 * gaps) for _ in range(37)]
    records[20:20] = [b""] * 35 * gaps
    requests = writer.requests(1, missing)
    requests.append(request(requests[1][0], requests[1][1]))  # The same feature, as a list.
    wanted = expected_columns(records, requests)
    for strings in layouts(records):
        assert decoded_columns(strings, requests) == wanted


def test_of_two_entries_for_one_float_the_later_counts_however_each_is_spelled():
    def entry(name, value, packed=True):
        values = (
            field(1, struct.pack("<f", value)) if packed else b"\x0d" + struct.pack("<f", value)
        )
        return field(1, field(1, name.encode()) + field(2, field(FLOATS, values)))

    others = b"".join(entry(name, 0) for name in "bcdefghijklmnop")
    spellings = [(True, True), (True, False), (False, True), (False, False)] * 4
    records = [field(1, entry("a", 1, a) + others + entry("a", 2, b)) for a, b in spellings]
    requests = [request(name, FLOATS, 1) for name in "abcdefghijklmnop"]
    assert decoded_columns(Strings.of(records), requests)[0] == [[struct.pack("<f", 2)]] * 16


@pytest.mark.parametrize("seed", range(0, 12, 4))
def test_a_damaged_record_of_single_floats_is_refused_or_read_as_the_twin_reads_it(seed):
    writer, outcomes = float_writer(seed), set()
    requests, sound = writer.requests(1, DEFAULT), writer.example([1], 0)
    for at in range(min(len(sound), 120)):
        records = [sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :], *[b""] * 15]
        try:
            wanted = expected_columns(records, requests)
        except twin.Malformed:
            with pytest.raises(fp.DataError):
                decoded_columns(Strings.of(records), requests)
            outcomes.add("refused")
        else:
            assert decoded_columns(Strings.of(records), requests) == wanted
            outcomes.add("read")
    assert outcomes == {"refused", "read"}


def test_the_twin_reads_an_example_that_is_spelled_out():
    record = bytes.fromhex("0a11 0a0f 0a03616765 1208 1a06 0a04 2a ac02 00")
    [(name, pieces)] = twin.entries(record, 1)
    assert (name, twin.feature(pieces)) == (
        b"age",
        (INTEGERS, [struct.pack("<q", n) for n in (42, 300, 0)]),
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_record_is_refused_or_read_as_the_twin_reads_it(seed):
    writer, outcomes = Writer(seed), set()
    writer.kinds = dict(writer.random.sample(list(writer.kinds.items()), 6))
    requests, after = writer.requests(-1, REFUSE), field(9, bytes(200))
    for _ in range(400):
        record = bytearray(writer.example([None, 0, 1, 1, 1, 2], absent=0))
        at = writer.random.randrange(len(record))
        record[at] = writer.random.choice(
            [record[at] ^ 1 << at % 8, record[at] + 1 & 255, 0, 0x0A, 0x80]
        )
        records = [bytes(record), after]
        try:
            wanted = expected_columns(records, requests)
        except twin.Malformed:
            with pytest.raises(fp.DataError):
                decoded_columns(Strings.of(records), requests)
            outcomes.add("refused")
        else:
            assert decoded_columns(Strings.of(records), requests) == wanted
            outcomes.add("read")
    assert outcomes == {"refused", "read"}


@pytest.mark.parametrize(
    ("wanted", "known", "message"),
    [
        (request("a", FLOATS), [], "'a' holds bytes values, but its spec says float"),
        (request("a", BYTES, 2), [], "'a' has 1 values, but its spec says 2"),
        (request("b", INTEGERS, 1), [], "'b' is missing"),
        (request("a", BYTES, text=True), [], "'a' holds bytes that are not UTF-8"),
        (request("b", BYTES), ["c"], "'a' is not in the spec"),
    ],
)
def test_a_record_that_contradicts_the_spec_names_the_feature(wanted, known, message):
    record = field(1, field(1, field(1, b"a") + field(2, field(BYTES, field(1, b"\xed\xa0\x80")))))
    for copies in (1, 50):
        with pytest.raises(fp.DataError, match=message):
            decoded_columns(Strings.of([record] * copies), [wanted], known)


@pytest.mark.parametrize("seed", SEEDS)
def test_sequence_examples_give_their_context_and_their_steps(seed):
    writer = Writer(seed)
    records, requests = [writer.sequence_example() for _ in range(20)], writer.requests(-1, REFUSE)
    strings, maps = (
        layouts(records)[seed % 3],
        [dict(twin.entries(record, 2)) for record in records],
    )
    assert decoded_columns(strings, requests) == expected_columns(records, requests)
    optional = [request(one[0], BYTES, -1, DEFAULT) for one in requests]
    for found, one in zip(decode("feature_lists", strings, optional), requests, strict=True):
        name = one[0].encode()
        steps = [[s for piece in map.get(name, []) for s in twin.parts(piece, 1)] for map in maps]
        assert rows_of(found) == steps
        [decoded] = decode("decode_feature", found.values, [one])
        assert rows_of(decoded) == [expected_row([s], one) for row in steps for s in row]


@pytest.mark.parametrize("seed", SEEDS)
def test_ranking_lists_are_split_into_items_that_decode_in_place(seed):
    writer, records = Writer(seed), []
    for count in (3, 0, 20, 1):
        parts = [writer.field(number, writer.example()) for number in [2] + [1] * count]
        records.append(b"".join(writer.random.sample(parts, len(parts))))
    strings, requests = layouts(records)[seed % 3], writer.requests(-1, REFUSE)
    for number in (1, 2):
        messages = slot_of(Column(Type("binary"), strings))
        found = MessageField(number, True).lower(None, messages).value
        wanted, items = [twin.parts(r, number) for r in records], found.values
        assert rows_of(found) == wanted
        flat = [item for row in wanted for item in row]
        assert decoded_columns(items, requests) == expected_columns(flat, requests)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("number", [1, 2], ids=["features", "feature_lists"])
def test_a_survey_tells_kinds_longest_lists_and_text(number, seed):
    writer, wanted = Writer(seed), {}
    records = [writer.sequence_example() for _ in range(2)]
    for name, pieces in (entry for record in records for entry in twin.entries(record, number)):
        kinds, most, text = wanted.get(name.decode(), (0, 0, True))
        steps = [pieces] if number == 1 else [[s] for p in pieces for s in twin.parts(p, 1)]
        for kind, values in map(twin.feature, steps):
            kinds, most = kinds | (1 << kind if kind else 0), max(most, len(values))
            text &= kind != BYTES or all(v.decode(errors="replace").encode() == v for v in values)
        wanted[name.decode()] = kinds, most, text
    assert _native.survey(Strings.of(records), number) == wanted


def test_varints_and_fields_are_written_at_every_size():
    numbers = [0, -1, -(2**63), *(2**bits + near for bits in range(63) for near in (-1, 0))]
    assert unpacked(_native.write_varints(np.array(numbers))) == list(map(varint, numbers))
    payloads = [bytes([size % 251]) * size for size in (0, 1, 16, 17, 127, 128, 16_383, 16_384, 3)]
    for strings, number, prefix in zip(layouts(payloads), (1, 15, 16), (b"", b"key", b"\0")):
        written = unpacked(_native.write_fields(strings, number, prefix))
        assert written == [prefix + field(number, payload) for payload in payloads]


def test_the_encoder_writes_examples_that_the_twin_reads(tmp_path):
    columns = {
        "integers": [[], [0], [-1, 2**63 - 1], [300] * 100],
        "floats": [[0.5], [], [-2.0] * 40, [float("inf")]],
        "é" * 80: [[b""], [b"\xff" * 200, b"a"], [], [b"\0"]],
    }
    dataset = fp.Dataset.from_tensor_slices(
        {name: fp.ragged(rows) for name, rows in columns.items()}
    )
    dataset.write_examples(tmp_path / "out")
    maps = [dict(twin.entries(record, 1)) for record in fp.read_tfrecord(tmp_path / "out")]
    for (name, rows), kind, code in zip(
        columns.items(), (INTEGERS, FLOATS, BYTES), ("<q", "<f", "")
    ):
        wanted = [(kind, [struct.pack(code, v) if code else v for v in row]) for row in rows]
        assert [twin.feature(map[name.encode()]) for map in maps] == wanted


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_csv_is_split_as_pythons_reader_splits_it_wherever_the_text_is_cut(delimiter, ending):
    choose = random.Random(0).choice
    regular = ["", "a", "é", "1 2", "x" * 70, '"a,\tb"', '"say ""hi"""', '"two\nlines"', '"\r\n"']
    cells = [*regular * 3, 'a"b']  # Rows with the last are read byte by byte.
    lines = [delimiter.join(["k", *(choose(cells) for _ in range(3))]) for _ in range(30)]
    text = ending.join(lines).encode()
    reader = csv.reader(io.StringIO(text.decode(), newline=""), delimiter=delimiter)
    rows, ends = zip(*((row, reader.line_num) for row in reader))
    wanted = [(row[1::2], line) for row, line in zip(rows, (0, *ends))]
    spelling, columns = (
        _native.CsvSpelling([], False, "", [], False),
        [(1, "string"), (3, "binary")],
    )
    for size in range(len(text) + 1):
        found, start, first_line = [], 0, 0
        for stop, last in ((size, False), (len(text), True)):
            end, line_count = _native.cut_csv(delimiter, "double", text[start:stop], last)
            table = _native.read_csv(delimiter, "double", text[start:][:end], spelling, 4, columns)
            texts = (unpacked(column.text) for column in table.columns)
            kept = ([cell.decode() for cell in row] for row in zip(*texts))
            found += zip(kept, table.lines + first_line)
            start, first_line = start + end, first_line + line_count
        assert (found, start) == (wanted, len(text))


def test_libsvm_numbers_round_as_pythons_do():
    choose, lines, rows = random.Random(0), [], []

    def number():
        value = choose.uniform(-1, 1) * 10 ** choose.randint(-6, 12)
        return format(value, choose.choice([".0f", ".3f", ".9f", ".17g", "+.4e"]))

    for _ in range(300):
        query = choose.choice(["", "7", "é"])
        pairs = [(choose.randint(0, 99), number()) for _ in range(choose.randint(0, 5))]
        rows.append((label := number(), query, pairs))
        words = [label, query and f"qid:{query}", *(f"{i}:{value}" for i, value in pairs)]
        lines += [choose.choice(" \t").join(words) + choose.choice(["", " # 1:2", "\r"]), "# note"]
    text = "\n".join([*lines, "1 100:1"]).encode()
    labels, queries, at, splits, indices, values, _, count, failure = _native.parse_libsvm(text, 99)
    assert labels.tolist() == [np.float32(float(label)) for label, _, _ in rows]
    assert spanned(text, queries) == [query.encode() for _, query, _ in rows]
    assert at.tolist() == list(range(0, 600, 2))
    wanted = [[(i, np.float32(float(value))) for i, value in pairs] for _, _, pairs in rows]
    assert cut(list(zip(indices, values)), splits) == wanted
    assert count == 600 and "'100:1' is outside the limits" in failure
