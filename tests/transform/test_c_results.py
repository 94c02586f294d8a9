"""libfullpass gives Python's bits, through each way in."""

import ctypes as C
import datetime
import json
import re
from pathlib import Path

import c_api
import numpy as np
import op_catalog
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from c_api import Served, bits, python_outputs, require_pythons_bits
from parity import check

import fullpass as fp

TESTS = Path(__file__).parents[1]
CASES = [
    pytest.param(case, id=case["name"])
    for case in map(
        json.loads, filter(None, (TESTS / "parity/transform.jsonl").read_text().split("\n"))
    )
    if "analyze" in case and not case.get("error")
]
_results = []


def shout(_, args, count, rows, result):
    texts = c_api.from_column(args[0], "string", 0, rows)
    _results[:] = [c_api.to_column(list(map(op_catalog.FUNCTIONS["shout"], texts)), "string", ())]
    result[0] = _results[0]
    return 0


def without_callbacks(transform):
    """The outputs that this build can run. Only regular expressions may be among the others."""
    try:
        Served(transform, {"shout": shout})
        return transform
    except c_api.Failure as failure:
        refused = [
            name for name in transform.output_schema.names if f"Output '{name}' " in str(failure)
        ]
        assert failure.code == c_api.UNSUPPORTED
        assert str(failure).count("uses a regular expression") == len(refused)
    if len(refused) == len(transform.output_schema):
        pytest.skip("the library was built without RE2")
    return transform.drop(refused)


@pytest.fixture(scope="module")
def everything():
    return fp.analyze(op_catalog.all_uses, op_catalog.table())


@pytest.mark.parametrize("name", op_catalog.USES)
def test_every_op(name, everything):
    transform = without_callbacks(everything.select(name))
    require_pythons_bits(transform, op_catalog.table(), {"shout": shout})


def test_the_catalog_uses_every_kernel(everything):
    sources = "".join(path.read_text() for path in (TESTS.parent / "cpp/kernels").glob("*.cpp"))
    kernels = set(re.findall(r'\{"(\w+)", Mode::', sources))
    assert len(kernels) > 40
    unused = kernels - {placed.step.kernel for placed in everything._program.plan.steps}
    assert unused == {"rare_ufunc"}  # NumPy computes those, and the C library refuses them.


@pytest.mark.filterwarnings("ignore:Feature .* has :UserWarning")
@pytest.mark.parametrize("case", CASES)
def test_every_case_recorded_from_tensorflow(case):
    scope = {"fp": fp, "np": np}
    exec(case["source"], scope)
    data, batch = (check.table(case[part], case["schema"]) for part in ("analyze", "apply"))
    transform = without_callbacks(fp.analyze(scope["preprocessing_fn"], data))
    require_pythons_bits(transform, batch, rows=2)


def test_a_saved_plan_gives_the_bits_that_it_gave():
    """They were recorded on x86-64, so this also holds other processors to them."""
    folder = TESTS / "fixtures/transform/v2"
    served = Served(folder / "served", {"shout": shout})
    found = served.run_arrow(pq.read_table(folder / "inputs.parquet"))
    assert len(served.outputs) > 90
    assert bits(found) == bits(pq.read_table(folder / "outputs.parquet").select(served.outputs))


@pytest.mark.parametrize("dtype", ["string", "int64"])
def test_a_large_vocabulary_is_stored_once_and_found_through_its_index(dtype, tmp_path):
    tokens = pa.array(np.arange(40_000) * 10**11).cast(dtype)
    asked = pa.array([None, *(np.arange(0, 90_000, 7) * 10**11 // 2)], pa.int64()).cast(dtype)
    transform = fp.analyze(
        lambda row: {"id": fp.compute_and_apply_vocabulary(row["x"], num_oov_buckets=3)},
        pa.table({"x": tokens}),
    )
    require_pythons_bits(transform, pa.table({"x": asked}))
    transform.save(tmp_path / "saved")
    own_bytes = 6 if dtype == "string" else 14  # For the index, and the offsets of integers.
    assert (tmp_path / "saved/plan.bin").stat().st_size < 40_000 * own_bytes + 9000


def features(row):
    return {
        "z": fp.scale_to_z_score(np.log1p(fp.fill_null(row["price"], 1))),
        "seen": fp.reduce_any(row["history"] == row["ad"]),
        "id": fp.compute_and_apply_vocabulary(row["city"], num_oov_buckets=2),
        "grid": row["grid"] * row["flag"],
    }


GRID = pa.list_(pa.list_(pa.int16(), 2), 2)
TABLE = pa.table(
    {
        "price": [0.5, None, 7.0],
        "history": [[1, 2], [], [3]],
        "ad": pa.array([2, 1, None], pa.int32()),
        "city": ["Oslo", None, "é"],
        "grid": pa.array([[[1, 2], [3, 4]]] * 3, GRID),
        "flag": [True, False, None],
    }
)


@pytest.fixture(scope="module")
def transform():
    return fp.analyze(features, TABLE)


def records_of(write, tmp_path):
    write(tmp_path / "records")
    return list(fp.read_tfrecord(tmp_path / "records"))


def test_an_example_is_read_by_the_input_schema(transform, tmp_path):
    served, expected = Served(transform), python_outputs(transform, TABLE)
    for number, record in enumerate(
        records_of(fp.Dataset.from_table(TABLE).write_examples, tmp_path)
    ):
        assert bits(served.run_example(record)) == bits(expected[number : number + 1])
    without_grid = transform.drop("grid")
    assert bits(Served(without_grid).run_example(b"")) == bits(
        python_outputs(without_grid, pa.Table.from_pylist([{}], TABLE.schema))
    )


def test_a_context_holds_for_every_candidate(transform):
    shared, served = ["history", "city", "grid"], Served(transform)
    candidates, context = TABLE.drop_columns(shared), TABLE.select(shared)[:1]
    rows = [row | context.to_pylist()[0] for row in candidates.to_pylist()]
    expected = bits(python_outputs(transform, pa.Table.from_pylist(rows, TABLE.schema)))
    assert bits(served.run(candidates.to_pylist(), context.to_pylist()[0])) == expected
    assert bits(served.run_arrow(candidates, context)) == expected


def test_a_list_is_one_row_of_a_ranking_transform_and_many_of_another(transform, tmp_path):
    flat = TABLE.set_column(3, "city", [["Oslo"] * 3]).append_column("query", [[1] * 3])
    lists = fp.ranking.group(fp.Dataset.from_table(flat), "query", context=["city"])
    [record] = records_of(lambda path: fp.ranking.write(lists, path, fp.ranking.ELWC), tmp_path)
    assert bits(Served(transform).run_elwc(record)) == bits(python_outputs(transform, flat))
    ranker = fp.analyze(features, lists)
    assert bits(Served(ranker).run_elwc(record)) == bits(lists.map(ranker).to_arrow())


@pytest.mark.parametrize(
    ("name", "spelled"),
    [
        ("price", pa.array([1, None, 7], pa.uint8())),
        ("price", pa.array([9.0, 0.5, None, 7.0], pa.float32())[1:]),
        ("price", pa.nulls(3)),
        ("ad", pa.array([2.0, np.nan, None])),
        ("city", pa.array(["x", "Oslo", None, "longer than twelve bytes"], pa.string_view())[1:]),
        ("city", pa.array(["é", None, "é"]).dictionary_encode()),
        ("city", pa.array([b"Oslo", None, b""], pa.large_binary())),
        ("city", pa.array([None] * 3, pa.float64())),
        ("history", pa.array([[0], [1, None], None, [3]], pa.large_list(pa.int8()))[1:]),
        ("history", pa.array([[0, 0], [1, 2], None, [3, 4]], pa.list_(pa.int64(), 2))[1:]),
        ("grid", pa.array([[[1, 2], [3, 4]], [[5, 6], [7, None]], [[0, 0], [0, 0]]])),
        ("grid", pa.array([[[1, 2], None], None, [[0, 0], [0, 0]]], GRID)),
        ("flag", pa.array([False] * 9 + [True, None, False])[9:]),
    ],
)
def test_arrow_may_spell_an_input_in_any_way(name, spelled, transform):
    table = TABLE.set_column(TABLE.column_names.index(name), name, spelled)
    assert bits(Served(transform).run_arrow(table)) == bits(python_outputs(transform, table))


def test_times_keep_their_types():
    day, noon = datetime.date(1969, 3, 1), datetime.datetime(2024, 7, 1, 12)
    table = pa.table(
        {"d": [day, None], "t": pa.array([noon, None], pa.timestamp("ms", "Europe/Paris"))}
    )

    def times(row):
        return row | {"hour": fp.time.hour(row["t"]), "age": row["d"] - np.datetime64("1969-01-01")}

    require_pythons_bits(fp.analyze(times, table), table)


def test_a_single_row_needs_no_offsets(transform):
    price, ids, grid, ad = (
        C.c_double(0.5),
        (C.c_int64 * 2)(1, 2),
        (C.c_int16 * 4)(1, 2, 3, 4),
        C.c_int32(2),
    )
    city, flag, served = C.create_string_buffer(b"Oslo"), C.c_uint8(255), Served(transform)
    given = {
        "price": (price, 1),
        "history": (ids, 2),
        "ad": (ad, 1),
        "city": (city, 1),
        "grid": (grid, 4),
    }
    given["flag"] = flag, 1
    columns = [c_api.Column(C.addressof(given[name][0]), given[name][1]) for name in served.inputs]
    found = served.call("run", (c_api.Column * 6)(*columns), 1)
    assert bits(found) == bits(python_outputs(transform, TABLE[:1]))
