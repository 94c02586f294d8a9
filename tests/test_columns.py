"""Columns: what comes in, what goes out, and how they are sliced, broadcast and padded."""

import dataclasses
import datetime
import decimal
import pickle
import random
import weakref

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fullpass as fp
from fullpass._columns.arrow import from_arrow, to_arrow
from fullpass._columns.block import Block
from fullpass._columns.broadcast import broadcast_columns as broadcast
from fullpass._columns.column import Column
from fullpass._columns.conform import conform
from fullpass._columns.from_python import column_of
from fullpass._columns.pad import KEEP
from fullpass._columns.pad import pad as pad_slot
from fullpass._columns.slots import slot_of
from fullpass._columns.to_python import to_array
from fullpass._columns.types import ITEMS, RAGGED, Level, Type

DAY, NOON = datetime.date(1969, 12, 31), datetime.datetime(2024, 2, 29, 12)
TEXTS, BYTES = ["", "a", "é\0", "longer than twelve bytes"], [b"", b"\xff", b"\0" * 20]
LEAVES = {
    pa.bool_(): [True, False],
    pa.int8(): [-128, 0, 127],
    pa.uint64(): [0, 2**64 - 1],
    pa.float32(): [0.5, float("inf")],
    pa.float64(): [0.1, -2.0],
    pa.string(): TEXTS,
    pa.large_string(): TEXTS,
    pa.string_view(): TEXTS,
    pa.binary(): BYTES,
    pa.binary(2): [b"ab", b"\0\0"],
    pa.date32(): [DAY],
    pa.date64(): [DAY],
    pa.timestamp("ms"): [NOON],
    pa.timestamp("us", "UTC"): [NOON.replace(tzinfo=datetime.UTC)],
    pa.duration("s"): [datetime.timedelta(days=-1)],
    pa.null(): [None],
}
SHAPES = [(), (None,), (2,), (None, None), (None, 2), (3, None), (2, 1, None)]


def nested(choose, shape, values):
    if not shape:
        return choose(values)
    size = choose([0, 1, 2, 4]) if shape[0] is None else shape[0]
    return [nested(choose, shape[1:], values) for _ in range(size)]


def list_type(leaf, shape):
    return pa.list_(list_type(leaf, shape[1:]), shape[0] or -1) if shape else leaf


def listed(column):
    array = to_arrow(column)
    array.validate(full=True)
    return array.to_pylist()


def column(rows, *levels, dtype="int64", constant=False):
    return conform(column_of(rows), Type(dtype, levels, constant), "x")


@pytest.mark.parametrize("leaf", LEAVES, ids=str)
def test_arrow_survives_slicing_taking_joining_and_pickling_under_any_nesting(leaf):
    choose = random.Random(0).choice
    for shape in SHAPES:
        rows = nested(choose, (20, *shape), [*LEAVES[leaf], None])
        array = pa.array(rows, list_type(leaf, shape))
        whole = from_arrow(array)
        assert (whole.type.shape, listed(whole)) == (shape, rows)
        for start, stop in [(0, 0), (3, 4), (9, 20), (20, 20)]:
            assert listed(from_arrow(array[start:stop])) == rows[start:stop]
            assert listed(whole.slice(start, stop)) == rows[start:stop]
        assert listed(from_arrow(pa.chunked_array([array[:9], array[:0], array[9:]]))) == rows
        assert listed(from_arrow(pa.chunked_array([], array.type))) == []
        index = [19, 0, 7, 7, 12]
        taken, wanted = whole.take(np.array(index)), [rows[i] for i in index]
        assert listed(pickle.loads(pickle.dumps(taken))) == listed(taken) == wanted
        parts = [taken.slice(1, 5), whole.slice(0, 0), whole.slice(11, 13)]
        assert listed(Column.concat(parts)) == wanted[1:] + rows[11:13]


@pytest.mark.parametrize(
    ("array", "dtype", "wanted"),
    [
        (pa.array(["b", None, "a", "b"]).dictionary_encode()[1:], "string", [None, "a", "b"]),
        (pa.array([7, None]).dictionary_encode(null_encoding="encode"), "int64", [7, None]),
        (pa.array([decimal.Decimal("1.25"), None]), "float64", [1.25, None]),
        (pa.array([decimal.Decimal(2**60 + 1)]), "int64", [2**60 + 1]),
        (pa.array([[1], None, [2, 3]]), "int64", [[1], [], [2, 3]]),
        (pa.array([None, [1, 2]], pa.list_(pa.int8(), 2)), "int8", [[None, None], [1, 2]]),
        (pa.ListViewArray.from_arrays([2, 0], [1, 3], [5, 6, 7]), "int64", [[7], [5, 6, 7]]),
    ],
    ids=["dictionary", "null_entry", "decimal", "whole", "null_list", "null_vector", "view"],
)
def test_arrows_other_layouts_become_the_one_column(array, dtype, wanted):
    assert (from_arrow(array).type.dtype, listed(from_arrow(array))) == (dtype, wanted)


def test_equal_types_are_one_object_even_after_many_others_and_pickling():
    type = Type("int64", (Level(np.int64(3)), RAGGED))
    unused = weakref.ref(Type("int64", (Level(10**9),)))
    for size in range(5000):
        Type("bool", (Level(size),))
    assert type is Type("int64", (Level(3), Level(ragged=True)), False)
    assert type is pickle.loads(pickle.dumps(type)) is dataclasses.replace(type)
    assert unused() is None


def test_slices_of_slices_are_read_joined_and_pickled_as_their_rows():
    lists = [[row] * (row % 3) for row in range(20)]
    inner = Block({(): column_of(lists)}, 20).slice(2, 17).slice(3, 11)
    joined = Block.concat([inner.slice(4), inner.slice(0, 2)])
    assert to_array(joined.columns[()], "x").to_list() == lists[9:13] + lists[5:7]
    for block in (pickle.loads(pickle.dumps(inner)), inner):
        assert to_array(block.columns[()], "x").to_list() == lists[5:13]


def test_members_of_structs_and_maps_are_features():
    table = pa.table(
        {
            "trip": [{"fare": 1.5, "stops": [{"id": 4}]}, None],
            "tags": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int64())),
        }
    )
    assert fp.Dataset.from_table(table).to_arrow().to_pydict() == {
        "trip.fare": [1.5, None],
        "trip.stops.id": [[4], []],
        "tags.key": [["a"], []],
        "tags.value": [[1], []],
    }


def test_numbers_pass_through_arrow_without_a_copy_but_no_result_aliases_them():
    values = np.arange(6)
    inside = from_arrow(pa.array(values))
    assert np.shares_memory(to_arrow(inside).to_numpy(), values)
    for given in (inside, column_of(values)):
        to_array(given, "x")[:] = -1
    assert values.tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("given", "type", "wanted"),
    [
        ([1, None], "int64", [1, None]),
        ([1, 2.5, None], "float64", [1.0, 2.5, None]),
        ([2**63, 1], "uint64", [2**63, 1]),
        ([True, None], "bool", [True, None]),
        (["a", float("nan"), None], "string", ["a", None, None]),
        ([b"a\0"], "binary", [b"a\0"]),
        ([DAY, None], "datetime64[D]", [DAY, None]),
        ([np.float32(0.5)], "float32", [0.5]),
        (range(2), "int64", [0, 1]),
        ([[1], None, (2, 3)], "int64[ragged]", [[1], [], [2, 3]]),
        ([np.ones((1, 2), "int8"), np.ones((0, 2), "int8")], "int8[ragged, 2]", [[[1, 1]], []]),
        (np.arange(6).reshape(2, 3).T, "int64[2]", [[0, 3], [1, 4], [2, 5]]),
        (np.array([1, 256], ">i4"), "int32", [1, 256]),
        (np.zeros((2, 0)), "float64[0]", [[], []]),
        (np.ma.array([1, 2], mask=[True, False]), "int64", [None, 2]),
        (np.array([["é", "bc"]]), "string[2]", [["é", "bc"]]),
        (np.array(["é"], np.dtypes.StringDType()), "string", ["é"]),
        (np.array(["a", None], object), "string", ["a", None]),
        (np.array(["2024-02-29T12", "NaT"], "M8[h]"), "datetime64[s]", [NOON, None]),
        (fp.Ragged(np.array([1, 2]), [0, 0, 2]), "int64[ragged]", [[], [1, 2]]),
    ],
)
def test_python_and_numpy_values_keep_their_type_and_their_nulls(given, type, wanted):
    assert (str(column_of(given).type), listed(column_of(given))) == (type, wanted)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (5, "single value"),
        ([1, "a"], "values of one type"),
        ([[1], 2], "same nesting"),
        ([2**64], "cannot be held"),
        ([{"a": 1}], "dict of lists"),
        (np.array([1j]), "not supported"),
        (fp.Ragged(np.array([1, 2]), [0, 3]), "row_splits must rise"),
        (fp.Ragged(np.array([1, 2]), [0, 2, 1, 2]), "row_splits must rise"),
    ],
)
def test_what_is_no_column_is_refused(given, message):
    with pytest.raises(fp.Error, match=message):
        column_of(given)


FRAME = {
    "x": [1.5, None, 3.0],
    "n": [2**53 + 1, None, 0],
    "flag": [True, None, False],
    "word": ["é", None, ""],
    "category": ["b", None, "b"],
    "at": [NOON, None, NOON],
    "list": [[1], [], [2, 3]],
}


def pandas_frame():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(FRAME, index=[7, 5, 6], dtype=object)
    types = {"x": "float64", "n": "Int64", "flag": "boolean", "category": "category"}
    return frame.astype(types | {"at": "datetime64[us]"})


def polars_frame():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame(FRAME, schema_overrides={"category": polars.Categorical})
    return polars.concat([frame[:1], frame[1:]], rechunk=False)


def test_nullable_integers_of_pandas_stay_exact_outside_a_frame():
    series = pandas_frame()["n"]
    for values in (series, series.array, type(series.index)(series)):
        assert listed(column_of(values)) == FRAME["n"]


@pytest.mark.parametrize("make", [pandas_frame, polars_frame])
def test_a_frame_and_its_series_hold_what_arrow_does(make):
    frame = make()
    assert fp.Dataset.from_table(frame).to_arrow().to_pydict() == FRAME
    assert {name: listed(column_of(frame[name])) for name in FRAME} == FRAME


def test_a_frames_unused_column_may_hold_anything():
    frame = pandas_frame().assign(junk=[object(), 1, "a"])
    transform = fp.analyze(lambda row: {"y": fp.fill_null(row["x"], 0)}, pa.table(FRAME))
    assert transform(frame)["y"].tolist() == [1.5, 0, 3]
    with pytest.raises(fp.DataError, match="junk"):
        fp.Dataset.from_table(frame)


def test_a_null_comes_out_as_nan_none_or_nat_but_never_as_a_number():
    arrays = {name: from_arrow(pa.array(values)) for name, values in FRAME.items()}
    assert np.isnan(to_array(arrays["x"], "x")).tolist() == [False, True, False]
    assert to_array(arrays["word"], "word").tolist() == ["é", None, ""]
    assert np.isnat(to_array(arrays["at"], "at")).tolist() == [False, True, False]
    for name in ("n", "flag"):
        with pytest.raises(fp.DataError, match=f"'{name}' has a null.*fill_null"):
            to_array(arrays[name], name)


@pytest.mark.parametrize(
    ("given", "type", "wanted"),
    [
        ([2.0, float("nan")], Type("int8"), [2, None]),
        ([0.1], Type("float32"), [float(np.float32(0.1))]),
        (["é"], Type("binary"), [b"\xc3\xa9"]),
        ([None], Type("string", (RAGGED, RAGGED)), [[]]),
        ([None], Type("int8", (Level(2),)), [[None, None]]),
        ([[1, 2]], Type("float64", (Level(2),)), [[1.0, 2.0]]),
    ],
)
def test_a_column_takes_another_type_if_nothing_is_lost(given, type, wanted):
    result = conform(column_of(given), type, "x")
    assert (result.type, listed(result)) == (type, wanted)


@pytest.mark.parametrize(
    ("given", "type", "message"),
    [
        ([1.5], Type("int64"), "1.5 does not fit"),
        ([128], Type("int8"), "128 does not fit"),
        ([-1], Type("uint64"), "-1 does not fit"),
        ([2.0**63], Type("int64"), "does not fit"),
        ([2], Type("bool"), "2 does not fit"),
        ([1e39], Type("float32"), "does not fit"),
        (["1"], Type("int64"), "holds string"),
        ([b"\xff"], Type("string"), "not UTF-8"),
        ([[1, 2], [3]], Type("int64", (Level(2),)), "1 values instead of 2"),
        ([1], Type("int64", (RAGGED,)), "0 list axes"),
    ],
)
def test_a_type_that_would_lose_something_is_refused_by_name(given, type, message):
    with pytest.raises(fp.DataError, match=f"Feature 'x' must be .*{message}"):
        conform(column_of(given), type, "x")


def test_a_ragged_is_indexed_and_sliced_as_its_lists_are():
    rows = [[[1], []], [], [[2, 3, 4]], [[5]]]
    ragged = fp.ragged(rows, "int8")
    assert (len(ragged), ragged.row_splits.tolist()) == (4, [0, 2, 2, 3, 4])
    assert ragged.values.values.dtype == np.int8
    assert [row.to_list() for row in ragged] == ragged.to_list() == rows
    assert ragged[-2][0].tolist() == [2, 3, 4]
    for start in range(-6, 6):
        for stop in range(-6, 6):
            assert ragged[start:stop].to_list() == rows[start:stop]
    assert repr(ragged[:2]) == "<Ragged [[[1], []], []]>"
    with pytest.raises(IndexError):
        ragged[4]
    with pytest.raises(fp.Error, match="step of 1"):
        ragged[::2]
    with pytest.raises(fp.Error, match="list of lists"):
        fp.ragged([1, 2])


def test_a_ragged_becomes_sparse_or_dense_and_is_never_cut():
    ragged = fp.ragged([[1, 2], [], [3]])
    assert [part.tolist() for part in ragged.to_sparse()] == [
        [[0, 0], [0, 1], [2, 0]],
        [1, 2, 3],
        [3, 2],
    ]
    assert ragged.to_dense().tolist() == [[1, 2], [0, 0], [3, 0]]
    assert ragged.to_dense(-1, [None, 3]).tolist() == [[1, 2, -1], [-1, -1, -1], [3, -1, -1]]
    assert fp.ragged([["a"], []]).to_dense().tolist() == [["a"], [""]]
    assert fp.ragged([[b"a"], []]).to_dense().tolist() == [[b"a"], [b""]]
    assert fp.Ragged(np.array([[1, 2]]), np.array([0, 0, 1])).to_dense().tolist() == [
        [[0, 0]],
        [[1, 2]],
    ]
    assert fp.ragged([]).to_dense().shape == (0, 0)
    with pytest.raises(fp.Error, match="cannot hold"):
        ragged.to_dense(shape=[3, 1])
    with pytest.raises(fp.DataError, match="beyond the limit"):
        ragged.to_dense(shape=[None, 2**40])


@pytest.mark.parametrize("default", [0.5, 300, float("nan"), "a"])
def test_a_raggeds_padding_is_never_changed_to_fit(default):
    with pytest.raises(fp.Error, match="default_value"):
        fp.ragged([[1], []], "int8").to_dense(default)


def test_a_ragged_built_by_hand_from_lists_works_as_any_other():
    ragged = fp.Ragged([1, 2, 3], [0, 2, 3])
    assert (ragged.to_list(), ragged[1:].to_list()) == ([[1, 2], [3]], [[3]])


LISTS = column([[1, 2], [], [3]], RAGGED)
VECTORS = column([[[1, 2]], [], [[3, 4], [5, 6]]], ITEMS, Level(2))


@pytest.mark.parametrize(
    ("other", "like", "wanted"),
    [
        (column([7, 8, None]), LISTS, [[7, 7], [], [None]]),
        (column([[7], [8], [9]], Level(1)), LISTS, [[7, 7], [], [9]]),
        (column([7], constant=True), LISTS, [[7, 7], [], [7]]),
        (column(["a", "b", "c"], dtype="string"), LISTS, [["a", "a"], [], ["c"]]),
        (column([[7], [], [8, 9]], ITEMS), VECTORS, [[[7, 7]], [], [[8, 8], [9, 9]]]),
        (column([[7, 8]], Level(2), constant=True), VECTORS, [[[7, 8]], [], [[7, 8], [7, 8]]]),
        (column([[7, 8], [0, 0], [9, 1]], Level(2)), VECTORS, [[[7, 8]], [], [[9, 1], [9, 1]]]),
    ],
    ids=["scalar", "size_1", "constant", "text", "outside_in", "inside_out", "context"],
)
def test_broadcasting_spreads_the_shallower_operand(other, like, wanted):
    assert list(map(listed, broadcast([other, like]))) == [wanted, listed(like)]
    assert list(map(listed, broadcast([like, other]))) == [listed(like), wanted]


@pytest.mark.parametrize("seed", range(5))
def test_fixed_shapes_broadcast_as_numpy_does_once_they_are_aligned(seed):
    generator = np.random.default_rng(seed)
    shapes = [np.where(generator.random(3) < 0.4, 1, [2, 3, 4]) for _ in range(3)]
    deep, shallow = generator.random((5, *shapes[0])), generator.random((5, *shapes[1][:2]))
    constant = column_of(table := generator.random((1, *shapes[2][1:])))
    constant = constant.with_type(Type("float64", constant.type.levels, True))
    found = broadcast([column_of(deep), column_of(shallow), constant])
    wanted = np.broadcast_arrays(deep, shallow[..., None], table)
    assert list(map(listed, found)) == [array.tolist() for array in wanted]


def test_lists_of_other_lengths_do_not_broadcast():
    with pytest.raises(fp.DataError, match="Lists of 2 and 1 values"):
        broadcast([LISTS, column([[1], [], [3]], RAGGED)])
    with pytest.raises(fp.DataError, match="Lists of 0 and 2 values"):
        broadcast([LISTS, column([[1, 2]] * 3, Level(2))])
    with pytest.raises(fp.Error, match="do not broadcast"):
        broadcast([column([[1, 2]], Level(2)), column([[1, 2, 3]], Level(3))])


def pad(x, sizes, fill):
    constant = fill.with_type(Type(fill.type.dtype, (), True))
    return pad_slot(slot_of(x), sizes, slot_of(constant)).value


def padded(row, sizes, fill):
    """One row, by plain recursion."""
    lists, widths = [row], []
    for size in sizes:
        widths.append(max(map(len, lists), default=0) if size is None else size)
        lists = [entry for one in lists for entry in one]

    def grown(one, widths):
        if not widths:
            return one
        blank = [] if widths[1:] else fill
        return [grown(entry, widths[1:]) for entry in one + [blank] * (widths[0] - len(one))]

    return grown(row, widths)


@pytest.mark.parametrize(
    "sizes",
    [(5,), (None,), (None, None), (4, None), (None, 6), (KEEP, 4), (5, KEEP), (None, KEEP, None)],
)
@pytest.mark.parametrize(
    ("dtype", "values", "fill"),
    [
        ("int64", [1, 2], -1),
        ("int64", [1, None], 0),
        ("float32", [0.5], None),
        ("string", TEXTS, "pad"),
    ],
)
def test_padding_grows_each_axis_to_its_size_or_to_the_rows_longest(dtype, values, fill, sizes):
    rows = nested(random.Random(1).choice, (12, *[None] * len(sizes)), values)
    given = column(rows, *[RAGGED] * len(sizes), dtype=dtype)
    found = pad(given, sizes, column([fill], dtype=dtype))
    assert listed(found) == [padded(row, sizes, fill) for row in rows]


def test_padding_cuts_nothing_and_refuses_a_huge_result():
    with pytest.raises(fp.DataError, match="2 values is longer than the padded size 1"):
        pad(LISTS, [1], column([0]))
    with pytest.raises(fp.DataError, match="beyond the limit"):
        pad(LISTS, [2**40], column([0]))


def test_a_masked_value_is_missing_in_a_row_too():
    transform = fp.analyze(lambda row: {"x": fp.fill_null(row["x"], 7)}, {"x": [1.0]})
    assert transform.apply_row({"x": np.ma.masked}) == {"x": 7}


def test_sparks_timestamps_keep_their_far_dates(tmp_path):
    days = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1)]
    path, as_spark = tmp_path / "a.parquet", {"use_deprecated_int96_timestamps": True}
    pq.write_table(pa.table({"t": days}), path, store_schema=False, **as_spark)
    assert [row["t"].item() for row in fp.read_parquet(path)] == days
