"""The accumulators in C++ against NumPy, and merging on any number of threads."""

import collections
import threading

import numpy as np
import pyarrow as pa
import pytest

import fullpass as fp
from fullpass import _native
from fullpass._analyzers.pooled import Pooled
from fullpass._analyzers.statistics import Count, Extremes, Moments
from fullpass._columns.column import Column
from fullpass._columns.types import Type
from fullpass._exec import spilling
from fullpass._exec.lanes import Lanes
from fullpass._exec.workers import Workers
from fullpass._stages import limits

DTYPES = ["float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))]


def random_columns(dtype):
    rng = np.random.default_rng(0)
    for size in 0, 1, 7, 8, 129, 1000, 20_011:
        if dtype.startswith("float"):
            values = rng.normal(1e3, 9, 2 * size).astype(dtype)
        else:
            values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 2 * size, dtype)
        yield Column(Type(dtype), values[::2])
        for share in 0.3, 1:
            own, valid = values[:size].copy(), rng.random(size) >= share
            if dtype.startswith("float"):
                own[::5], own[::11], own[~valid] = np.inf, np.nan, np.nan
            yield Column(Type(dtype), own, valid)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("statistic", [Moments(), Extremes(), Count()], ids=repr)
def test_a_kernel_gives_the_bits_of_numpy(statistic, dtype):
    analyzer, columns = Pooled(statistic, inputs=(Type(dtype),)), list(random_columns(dtype))
    states = _native.accumulate([analyzer.kernel] * len(columns), columns)
    for column, state in zip(columns, states, strict=True):
        for found, expected in zip(state, analyzer.accumulate(column), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.fixture
def skewed(monkeypatch):
    """Many blocks, with one feature that has nearly all of their keys."""
    monkeypatch.setattr(limits, "BLOCK_ROWS", 500)
    monkeypatch.setattr(spilling, "_HOT_KEYS", 100)
    rng = np.random.default_rng(1)
    ids = rng.integers(0, 3000, 6100)  # The last block is too small to be partitioned.
    return pa.table(
        {
            "id": pa.array(ids, mask=ids % 9 == 0),
            "word": pa.array([f"word number {i}" for i in ids], mask=ids % 7 == 0),
            "few": pa.array((ids % 3).astype(str)).dictionary_encode(),
            "x": rng.normal(size=len(ids)),
        }
    )


@pytest.mark.parametrize("limit", [None, 300_000])
@pytest.mark.parametrize("hot", ["id", "word"])
def test_a_hot_vocabulary_is_merged_in_partitions(hot, limit, skewed, monkeypatch):
    def features(row):
        return {name: fp.compute_and_apply_vocabulary(row[name]) for name in (hot, "few")}

    numbers, add = set(), spilling.Tally.add_partition
    monkeypatch.setattr(spilling.Tally, "add_partition", lambda *a: (numbers.add(a[1]), add(*a)))
    monkeypatch.setenv("FULLPASS_NUM_THREADS", "6")
    transform = fp.analyze(features, skewed, memory_limit=limit)
    counts = collections.Counter(skewed[hot].drop_null().to_pylist())
    expected = sorted(counts, key=lambda token: (counts[token], str(token)), reverse=True)
    ids = transform({hot: expected, "few": ["0"] * len(expected)})[hot]
    assert ids.tolist() == list(range(len(expected))) and numbers == {0, 1, 2}


def test_each_large_vocabulary_gets_partitions_for_its_share_of_the_keys(monkeypatch):
    monkeypatch.setattr(spilling, "_HOT_KEYS", 100)
    monkeypatch.setenv("FULLPASS_NUM_THREADS", "16")
    sizes = {"a": 4000, "b": 2000, "c": 1500, "d": 1500, "e": 500, "f": 500}
    rows = {name: np.arange(4000) % size for name, size in sizes.items()}
    calls, add = [], spilling.Tally.add_partition
    monkeypatch.setattr(spilling.Tally, "add_partition", lambda *a: (calls.append(a[:2]), add(*a)))
    transform = fp.analyze(
        lambda row: {name: fp.compute_and_apply_vocabulary(x) for name, x in row.items()}, rows
    )
    counts = collections.Counter(tally for tally, _ in set(calls))
    assert sorted(counts.values()) == [3, 3, 4, 7]
    for name, ids in transform(rows).items():
        assert sorted(ids[: sizes[name]]) == list(range(sizes[name]))


def test_rounding_does_not_depend_on_threads_even_with_spilling(skewed, monkeypatch):
    def features(row):
        return {
            "z": fp.scale_to_z_score_per_key(row["x"], row["word"]),
            "mean": fp.mean(row["x"]),
            "id": fp.compute_and_apply_vocabulary(row["id"]),
        }

    fingerprints = set()
    for threads in "1", "2", "7":
        monkeypatch.setenv("FULLPASS_NUM_THREADS", threads)
        fingerprints.add(fp.analyze(features, skewed, memory_limit=900_000).fingerprint)
    assert len(fingerprints) == 1


def test_a_lane_keeps_its_order_and_waits_for_no_other(monkeypatch):
    monkeypatch.setenv("FULLPASS_NUM_THREADS", "3")
    lanes, done, fast_is_done = Lanes(workers := Workers()), [], threading.Event()
    lanes.add({"slow": lambda: done.append(fast_is_done.wait(30)), "fast": lambda: done.append(1)})
    lanes.add({"slow": lambda: done.append(3), "fast": lambda: done.append(2)})
    lanes.add({"fast": fast_is_done.set})
    lanes.wait()
    assert done == [1, 2, True, 3]
    with pytest.raises(ZeroDivisionError):
        lanes.add({"slow": lambda: 1 / 0})
        lanes.wait()
    workers.close()
