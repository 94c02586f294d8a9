"""Folders in which a log says which files count."""

import json
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from file_helpers import columns
from loopback_s3 import DENIED

import fullpass as fp
from fullpass._io.files import stores

LOGS = {
    "_delta_log/00000000000000000000.json": "a Delta table",
    ".hoodie/hoodie.properties": "a Hudi table",
    "metadata/00001-a.metadata.json": "an Iceberg table",
    "_spark_metadata/0": "the output of a Spark stream",
}
WITHIN = ["", "/data", "/data/day=1", "/data/day=*/", "/**/*.parquet", "/data/day=1/a.parquet"]


def write(name, *values):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"v": values}), name)
    return name


def commit(version, *actions):
    Path("t/_delta_log").mkdir(exist_ok=True)
    Path(f"t/_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def add(path, day="1", **more):
    return {"add": {"path": path, "partitionValues": {"day": day}, **more}}


@pytest.mark.parametrize("log", LOGS)
def test_any_path_within_a_table_is_refused(put, log, monkeypatch):
    write("lake/t/data/day=1/a.parquet", 1), put(f"lake/t/{log}", "{}")
    os.symlink("lake/t/data", "link")
    for path in ["lake", "lake/*", "link", *(f"lake/t{ending}" for ending in WITHIN)]:
        with pytest.raises(fp.Error, match=f"lake/t is {LOGS[log]}"):
            fp.read_parquet(path)
    monkeypatch.chdir("lake/t/data/day=1")
    with pytest.raises(fp.Error, match=LOGS[log]):
        fp.read_parquet("*.parquet")


@pytest.mark.parametrize("log", LOGS)
def test_a_table_on_an_object_store_is_refused(bucket, log):
    bucket.put("lake/t/data/day=1/a.parquet", Path(write("a.parquet", 1)).read_bytes())
    bucket.put(f"lake/t/{log}", b"{}")
    for path in ["lake", "lake/t/data/day=*/", "lake/t/data/day=1/a.parquet"]:
        with pytest.raises(fp.Error, match=f"lake/t is {LOGS[log]}"):
            fp.read_parquet(bucket.uri(path))


def test_a_stream_of_text_files_is_refused(put):
    put("out/part-0.json", '{"v": 1}'), put("out/_spark_metadata/0", "v1")
    with pytest.raises(fp.Error, match="Spark stream"):
        fp.read_json("out/*.json")


def test_other_files_near_a_log_are_read(put):
    write("t/a.parquet", 1), commit(0, add("a.parquet"))
    write("plain/a.parquet", 2), put("plain/metadata/notes.json", "{}")
    assert columns(fp.read_json("t/_delta_log/*.json"))["add.path"] == ["a.parquet"]
    assert columns(fp.read_csv(put("t/notes.csv", "v\n3\n"))) == {"v": [3]}
    assert columns(fp.read_parquet("plain/*.parquet")) == {"v": [2]}


def test_the_current_files_of_a_delta_table_may_be_named():
    old, new, odd = write("t/x/old.parquet", 1), write("t/x/new.parquet", 2), write("t/a b.pq", 3)
    commit(0, add("x/old.parquet"), add("a%20b.pq", None))
    commit(1, add("x/new.parquet"), {"remove": {"path": "x/old.parquet"}})
    assert columns(fp.read_parquet([new, odd])) == {"v": [2, 3], "day": [1, None]}
    for stale in old, write("t/uncommitted.parquet", 4):
        with pytest.raises(fp.Error, match="t is a Delta table.*current version"):
            fp.read_parquet([new, stale])


@pytest.mark.parametrize(
    "action",
    [
        add("a.parquet", deletionVector={"cardinality": 1}),
        {"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}},
    ],
)
def test_files_that_mean_something_else_in_delta_are_refused(action):
    name = write("t/a.parquet", 1, 2)
    commit(0, add("a.parquet")), commit(1, action)
    with pytest.raises(fp.Error, match="deletion vectors or column mapping"):
        fp.read_parquet(name)


def test_the_advice_works_on_a_table_that_delta_wrote():
    deltalake = pytest.importorskip("deltalake")
    rows = pa.table({"v": [1, 2, 3, 4], "city": ["a b", "a b", "c/d", None]})
    deltalake.write_deltalake("t", rows, partition_by=["city"])
    table = deltalake.DeltaTable("t")
    table.delete("v = 2"), table.create_checkpoint(), table.update({"v": "30"}, predicate="v = 3")
    Path("t/_delta_log/00000000000000000000.json").unlink()  # As cleaning the log does.
    with pytest.raises(fp.Error, match=r"deltalake.DeltaTable\(path\).file_uris\(\)"):
        fp.read_parquet("t")
    found = fp.read_parquet(deltalake.DeltaTable("t").file_uris()).to_arrow().sort_by("v")
    assert found.to_pydict() == {"v": [1, 4, 30], "city": ["a b", None, "c/d"]}


# With one request in flight, every failure hits the listing of the log itself.
@pytest.mark.parametrize("in_flight", [1, stores.IN_FLIGHT])
def test_a_log_is_not_missed_while_the_store_is_down(bucket, monkeypatch, in_flight):
    monkeypatch.setattr(stores, "IN_FLIGHT", in_flight)
    bucket.put("t/a.parquet", Path(write("a.parquet", 1)).read_bytes())
    bucket.put("t/_delta_log/00000000000000000000.json", b"{}")
    listings = []

    def fail_after_the_first_listing(request):
        if request.method == "LIST":
            listings.append(request)
        return bool(listings)

    bucket.on_request(fail_after_the_first_listing)
    with pytest.raises(fp.StoreError):
        fp.read_parquet(bucket.uri("t/a.parquet"))
    # Once it is up again, even within the same call, the log is found.
    listings.clear()
    bucket.on_request(lambda r: r.method == "LIST" and (listings.append(r) or len(listings) <= 4))
    with pytest.raises(fp.Error, match="is a Delta table"):
        fp.read_parquet(bucket.uri("t/a.parquet"))


def test_a_file_is_read_without_the_right_to_list_its_folders(bucket):
    bucket.put("t/a.parquet", Path(write("a.parquet", 1)).read_bytes())
    bucket.on_request(lambda request: request.method == "LIST" and DENIED)
    assert columns(fp.read_parquet(bucket.uri("t/a.parquet"))) == {"v": [1]}


def test_listings_that_keep_failing_for_another_reason_give_one_warning(bucket):
    bucket.put("t/a.parquet", Path(write("a.parquet", 1)).read_bytes())
    bucket.on_request(lambda request: request.method == "LIST")
    with pytest.warns(UserWarning, match="cannot be listed.*It has expired.*table") as warned:
        assert columns(fp.read_parquet(bucket.uri("t/a.parquet"))) == {"v": [1]}
    assert len(warned) == 1 and "hunter2" not in str(warned[0].message)
