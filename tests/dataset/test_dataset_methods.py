"""The constructors and methods for which no answers were recorded from TensorFlow."""

import collections
import datetime
import itertools
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from dataset_helpers import flat, read_ids, resumed, values, write_ids

import fullpass as fp
from fullpass._graph.program import Program

D = fp.Dataset
FIXTURES = Path(__file__).parent.parent / "fixtures"


def test_a_generator_keeps_its_structure_and_may_vary_in_size():
    def sentences(count):
        for size in range(1, count + 1):
            yield {"ids": np.arange(size, dtype=np.int32), "text": "a" * size}, size / 2

    dataset = D.from_generator(sentences, args=[2])
    assert values(dataset) == values(dataset)
    assert values(dataset.padded_batch(2)) == [
        ({"ids": [[0, 0], [0, 1]], "text": ["a", "aa"]}, [0.5, 1])
    ]
    assert dataset.element_spec[0]["ids"] == fp.TensorSpec([None], np.int32)


@pytest.mark.parametrize(
    "declared",
    [
        {"output_signature": (fp.TensorSpec([], "float32"), fp.TensorSpec([2], "int8"))},
        {"output_types": ("float32", "int8"), "output_shapes": ([], [2])},
        {"output_types": ("float32", "int8")},
    ],
)
def test_a_generator_takes_declared_types(declared):
    [(x, pair)] = D.from_generator(lambda: [(1, [2, 3])], **declared)
    assert (x, x.dtype, pair.tolist(), pair.dtype) == (1, "float32", [2, 3], "int8")


@pytest.mark.parametrize(
    ("elements", "message"),
    [([1, 2.5], "output_signature"), ([{"a": 1}, {"b": 1}], "same structure"), ([1, [2]], "value")],
)
def test_a_generator_is_never_retyped_in_silence(elements, message):
    iterator = iter(D.from_generator(lambda: elements))
    next(iterator)
    with pytest.raises(fp.DataError, match=message):
        next(iterator)


def test_learning_a_generators_types_loses_no_element():
    stream = iter(range(4))
    assert values(D.from_generator(lambda: stream).map(lambda x: x + 1)) == [1, 2, 3, 4]


def test_a_generator_may_refill_one_array():
    def refilled():
        buffer = np.zeros(1)
        for buffer[0] in range(5):
            yield buffer

    assert flat(D.from_generator(refilled)) == [0, 1, 2, 3, 4]


def test_a_generator_object_is_refused():
    with pytest.raises(fp.Error, match="a function that makes the generator"):
        D.from_generator(x for x in range(3))


def test_listed_files_are_sorted_or_shuffled_and_can_be_interleaved(tmp_path):
    pattern = write_ids(tmp_path, [2] * 8)
    names = [str(tmp_path / f"part-{index}.parquet") for index in range(8)]
    assert values(D.list_files(pattern, shuffle=False)) == names
    shuffled = D.list_files(pattern, seed=0)
    assert sorted(first := values(shuffled)) == names != first != values(shuffled)
    rows = D.list_files(pattern, shuffle=False).interleave(fp.read_parquet, 2)
    assert [row["id"] for row in rows.take(6)] == [0, 2, 1, 3, 4, 6]
    with pytest.raises(fp.Error, match="nothing"):
        D.list_files(tmp_path / "nothing*")


def test_random_numbers_depend_on_the_seed_and_on_request_on_the_epoch():
    fixed, anew = D.random(seed=1).take(1000), D.random(1, True).take(1000)
    assert values(fixed) == values(fixed) == values(anew) != values(anew)
    assert values(fixed) != values(D.random(seed=2).take(1000))
    assert 0 <= min(fixed) < 2**26 and 2**32 - 2**26 < max(fixed) < 2**32


def constants(count):
    return [D.from_tensors(value).repeat() for value in range(count)]


@pytest.mark.parametrize("weights", [[3, 0, 1], D.from_tensors([0.75, 0, 0.25]).repeat()])
def test_sampling_follows_the_weights(weights):
    counts = np.bincount(values(D.sample_from_datasets(constants(3), weights, seed=0).take(4000)))
    assert abs(counts[0] - 3000) < 100 and counts[1] == 0


def test_sampling_keeps_each_order_and_ends_with_all_datasets_or_the_first():
    datasets = [D.range(3), D.range(100, 200)]
    mixed = values(D.sample_from_datasets(datasets, seed=0))
    assert sorted(mixed, key=lambda x: x >= 100) == [*range(3), *range(100, 200)] != mixed
    short = values(D.sample_from_datasets(datasets, seed=0, stop_on_empty_dataset=True))
    assert short == mixed[: len(short)] and 2 in short and len(short) < 30
    with pytest.raises(fp.Error, match="weights must be a list of 2"):
        D.sample_from_datasets(datasets, [1])


@pytest.mark.parametrize("initial", [None, [0.9, 0.1]])
def test_resampling_reaches_the_target(initial):
    pairs = D.range(10_000).rejection_resample(
        lambda x: fp.cast(x % 10 == 0, "int64"), [0.5, 0.5], initial, seed=0
    )
    labels, elements = np.transpose(values(pairs))
    assert (labels == (elements % 10 == 0)).all()
    assert labels.sum() == 1000 and abs(len(labels) - 2000) < 120


def rich():
    """Every kind of value that an element can hold."""
    features = {
        "text": ["é", None, ""],
        "bytes": [b"\xff", b"", b"\0"],
        "count": [2**60 + 1, None, -1],
        "day": np.array(["2024-02-29", "1969-12-31", "2000-01-01"], "datetime64[D]"),
        "lists": fp.ragged([[[1], []], [], [[2, 3]]]),
        "matrix": np.arange(12, dtype=np.float32).reshape(3, 2, 2),
    }
    return D.from_tensor_slices((features, [True, False, True]))


@pytest.mark.parametrize("compression", [None, "GZIP", "SNAPPY"])
def test_a_saved_dataset_has_the_same_elements_and_types(compression, tmp_path, tiny_blocks):
    rich().save(tmp_path / "saved", compression)
    loaded = D.load(tmp_path / "saved")
    assert values(loaded) == values(rich())
    assert (loaded.element_spec, len(loaded)) == (rich().element_spec, 3)


def test_a_saved_dataset_of_format_1_still_loads():
    loaded = D.load(FIXTURES / "dataset/v1")
    assert values(loaded) == values(rich()) and loaded.element_spec == rich().element_spec
    assert values(loaded)[0][0]["day"] == datetime.date(2024, 2, 29)


def test_saving_replaces_nothing_unasked_and_leaves_nothing_half_written(tmp_path):
    D.range(5).batch(2).save(tmp_path / "saved")
    with pytest.raises(fp.Error, match="overwrite"):
        D.range(1).save(tmp_path / "saved")
    with pytest.raises(fp.DataError):
        D.range(5).map(lambda x: 1 // (3 - x)).save(tmp_path / "saved", overwrite=True)
    with pytest.raises(fp.Error, match="endless"):
        D.counter().save(tmp_path / "endless")
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]
    assert values(D.load(tmp_path / "saved")) == [[0, 1], [2, 3], [4]]


def test_a_damaged_saved_dataset_says_so(tmp_path):
    D.range(100).save(tmp_path / "saved")
    data = tmp_path / "saved/blocks.arrows"
    data.write_bytes(data.read_bytes()[:-20])
    with pytest.raises(fp.DataError, match="blocks.arrows is damaged"):
        values(D.load(tmp_path / "saved"))


@pytest.mark.parametrize("keep", [D.cache, D.snapshot])
def test_a_folder_keeps_the_first_whole_iteration(keep, tmp_path, tiny_blocks):
    calls = []

    def doubled(x):
        calls.append(x)
        return 2 * x

    def build(count):
        return keep(
            D.range(count).map_batches(doubled, batch_size=2, output_signature="int64"), tmp_path
        )

    partly = iter(build(20))
    next(partly), next(partly), next(partly)
    state = partly.state_dict()
    partly.close()
    assert values(build(20)) == list(range(0, 40, 2))
    calls.clear()
    assert values(build(20)) == list(range(0, 40, 2))
    assert values(resumed(build(20), state)) == list(range(6, 40, 2))
    assert not calls
    assert values(build(2)) == [0, 2]


def test_a_snapshot_notices_rewritten_files(tmp_path):
    pattern = write_ids(tmp_path, [2], "csv")
    assert values(read_ids(pattern).snapshot(tmp_path / "kept")) == [0, 1]
    path = tmp_path / "part-0.csv"
    path.write_text(path.read_text().replace("1", "17"))
    assert values(read_ids(pattern).snapshot(tmp_path / "kept")) == [0, 17]


def test_a_snapshot_tells_untraced_functions_apart(tmp_path):
    assert values(D.range(2).map_batches(lambda x: x + 1).snapshot(tmp_path)) == [1, 2]
    assert values(D.range(2).map_batches(lambda x: x + 2).snapshot(tmp_path)) == [2, 3]

    def adding(n):
        return D.range(2).map_batches(lambda x: x + n).snapshot(tmp_path)

    assert [values(adding(n)) for n in (3, 4)] == [[3, 4], [4, 5]]


def test_a_fingerprint_follows_the_pipeline():
    a, b, c = (D.range(3).map(lambda x, n=n: x + n).fingerprint() for n in (1, 1, 2))
    assert a == b != c and a.dtype == np.uint64


def test_the_element_spec_follows_batching():
    rows = D.from_tensor_slices({"x": np.zeros((4, 3), "float32"), "r": fp.ragged([["a"]] * 4)})
    assert rows.element_spec == {
        "x": fp.TensorSpec([3], np.float32),
        "r": fp.TensorSpec([None], "string", ragged=True),
    }
    assert rows.batch(2).element_spec["x"].shape == (None, 3)
    assert rows.batch(2, drop_remainder=True).element_spec["x"].shape == (2, 3)


def test_len_is_the_cardinality_or_a_type_error():
    assert len(D.range(7).batch(2)) == 4 and D.range(0)
    with pytest.raises(TypeError, match="infinite"):
        len(D.counter())
    with pytest.raises(TypeError, match="unknown"):
        len(D.range(3).filter(lambda x: x > 0))


def test_methods_that_change_nothing():
    dataset = D.range(3).with_options(None).apply(lambda d: d.batch(2))
    assert values(dataset.as_numpy_iterator()) == [[0, 1], [2]]


def test_a_dataset_with_lambdas_survives_plain_pickle():
    offset = 10
    dataset = D.range(3).flat_map(lambda x: D.range(x)).map_batches(lambda x: x + offset).cache()
    assert values(pickle.loads(pickle.dumps(dataset))) == values(dataset) == [10, 10, 11]


def test_a_pickled_dataset_still_parses_each_record_once(tmp_path):
    D.from_table({"a": [1], "b": [2], "c": [3]}).write_examples(tmp_path / "data")
    copy = pickle.loads(pickle.dumps(fp.read_examples(tmp_path / "data")))
    steps = Program(copy._stage.outputs).plan.steps
    assert [placed.step.kernel for placed in steps].count("decode_example") == 1
    assert values(copy) == [{"a": 1, "b": 2, "c": 3}]


def test_a_named_tuple_is_kept():
    Pair = collections.namedtuple("Pair", "x y")
    [batch] = D.from_tensor_slices(Pair([1, 2], [3, 4])).map(lambda p: Pair(p.y, p.x)).batch(2)
    assert batch.x.tolist() == [3, 4]


def test_map_batches_takes_numpy_batches_and_may_change_their_length(tiny_blocks):
    sizes = []

    def odd(batch):
        sizes.append(len(batch["x"]))
        keep = batch["x"] % 2 == 1
        return {"word": [word.title() for word in batch["word"][keep]]}

    rows = D.from_table({"x": np.arange(7), "word": list("abcdefg")})
    mapped = rows.map_batches(odd, batch_size=4, output_signature={"word": "string"})
    assert values(mapped) == [{"word": "B"}, {"word": "D"}, {"word": "F"}]
    assert sizes == [4, 3]


def test_map_batches_takes_a_datasets_own_batches_until_they_are_reduced():
    batches = D.range(5).batch(2)
    assert values(batches.map_batches(np.cumsum)) == [[0, 1], [2, 5], [4]]
    assert values(batches.map(fp.reduce_sum).map_batches(np.cumsum)) == [1, 6, 10]


def test_map_batches_may_return_a_table():
    tables = D.range(3).map_batches(lambda x: pa.table({"half": x / 2}))
    assert values(tables) == [{"half": 0}, {"half": 0.5}, {"half": 1}]


def test_map_batches_refuses_results_of_unequal_length():
    with pytest.raises(fp.DataError, match=r"differ in length: \[1, 3\]"):
        values(D.range(3).map_batches(lambda x: (x, x[:1])))


@pytest.mark.parametrize(
    "function", [lambda x: 1 if x > 0 else 0, lambda x: int(x), np.sort, lambda x: x.numpy()]
)
def test_a_function_that_cannot_be_traced_is_pointed_elsewhere(function):
    with pytest.raises(fp.TraceError, match="map_batches") as raised:
        D.range(3).map(function)
    assert "py_function" in str(raised.value)


def test_windows_of_nothing_can_be_flattened():
    assert values(D.range(2).window(3, drop_remainder=True).flat_map(lambda w: w.batch(3))) == []


def test_a_dataset_becomes_arrow_whole_or_as_a_stream(tiny_blocks):
    columns = {"id": [1, None, 3, 4], "tags": [["a"], [], ["b", "c"], []]}
    dataset = D.from_table(pa.table(columns))
    assert dataset.to_arrow().to_pydict() == pa.table(dataset).to_pydict() == columns
    assert dataset.take(0).to_arrow().schema == dataset.to_arrow().schema
    endless = pa.RecordBatchReader.from_stream(dataset.repeat())
    assert pa.Table.from_batches(itertools.islice(endless, 6))["id"][4].as_py() == 1


def test_to_matrix_puts_features_side_by_side():
    batch = {"a": np.float32([1, 2]), "v": np.int8([[3, 4], [5, 6]]), "text": ["x", "y"]}
    matrix, names = fp.to_matrix(batch, ["v", "a"])
    assert (matrix.tolist(), matrix.dtype) == ([[3, 4, 1], [5, 6, 2]], "float32")
    assert names == ["v[0]", "v[1]", "a"]
    matrix, _ = fp.to_matrix(pa.table({"id": [2**24 + 1, None]}))
    np.testing.assert_array_equal(matrix, [[2**24 + 1], [np.nan]])


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"x": ["a"]}, "'x' is string"),
        ({"x": fp.ragged([[1], []])}, "fp.to_dense"),
        ({"x": np.array([2**53 + 1])}, "too large for a float"),
        ({"x": [1], "y": [1, 2]}, "same number of rows"),
    ],
)
def test_to_matrix_refuses_what_it_cannot_hold(batch, message):
    with pytest.raises(fp.DataError, match=message):
        fp.to_matrix(batch)
