"""Jobs on data of other shapes than the contests', for growth.py: shapes.py JOB WORK [ARGUMENT]"""

import sys
from pathlib import Path

import numpy as np
import ours
import pyarrow as pa
import pyarrow.parquet as pq
import workloads as w

import fullpass as fp

MILLION = 1_000_000


def tokens_of(numbers: np.ndarray) -> pa.Array:
    """Twelve characters for each number, in no order."""
    scrambled = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4B) % np.uint64(1 << 48)
    digits = scrambled.view(np.uint8).reshape(-1, 8)[:, :6].tobytes().hex().encode()
    fixed = pa.Array.from_buffers(pa.binary(12), len(numbers), [None, pa.py_buffer(digits)])
    return fixed.cast(pa.string())


def made(folder: Path) -> bool:
    exists = folder.exists()
    folder.mkdir(exist_ok=True)
    return not exists


def write_tokens(work: Path) -> dict:
    """Each of 40 million tokens once, and a tenth as many rows of frequent ones."""
    rng = np.random.default_rng(0)
    for part in range(40) if made(work / "distinct") else ():
        frequent = (MILLION ** rng.random(MILLION // 10)).astype(np.int64)
        numbers = np.concatenate([np.arange(MILLION) + part * MILLION, frequent])
        pq.write_table(pa.table({"x": tokens_of(numbers)}), work / f"distinct/{part:02}.parquet")
    return {}


def top_tokens(work: Path, limit: str) -> dict:
    transform = fp.analyze(
        lambda row: {"x": fp.compute_and_apply_vocabulary(row["x"], top_k=100_000)},
        fp.read_parquet(work / "distinct"),
        memory_limit=int(limit),
    )
    return {"result": transform.fingerprint}


def save_tokens(work: Path) -> dict:
    table = pa.table({"x": tokens_of(np.arange(10 * MILLION))})
    transform = fp.analyze(lambda row: {"x": fp.compute_and_apply_vocabulary(row["x"])}, table)
    transform.save(work / "ten-million", overwrite=True)
    return {}


def load_tokens(work: Path) -> dict:
    return {"id": int(fp.Transform.load(work / "ten-million").apply_row({"x": "0" * 12})["x"])}


def write_shapes(work: Path) -> dict:
    if not made(folder := work / "shapes"):
        return {}
    rng = np.random.default_rng(0)
    clicks = pq.read_table(sorted((work / "data").glob("clicks-*.parquet")))
    made(folder / "small")
    for i in range(10_000):
        pq.write_table(clicks.slice(i * 100, 100), folder / f"small/{i:05}.parquet")
    words = tokens_of((50_000 ** rng.random(4 * MILLION)).astype(np.int64))
    lists = pa.ListArray.from_arrays(np.arange(0, len(words) + 1, 20, np.int32), words)
    pq.write_table(pa.table({"words": lists}), folder / "text.parquet")
    keys = tokens_of(np.arange(5 * MILLION) % MILLION)
    pq.write_table(pa.table({"key": keys, "x": rng.random(len(keys))}), folder / "keys.parquet")
    return {}


def analyzed_and_transformed(preprocessing_fn, data) -> dict:
    batches = data.map(fp.analyze(preprocessing_fn, data)).batch(4096)
    return {"rows": sum(len(next(iter(batch.values()))) for batch in batches)}


def small_files(work: Path) -> dict:
    return ours.analyze_and_transform(fp.read_parquet(work / "shapes/small"))


def text(work: Path) -> dict:
    def preprocessing_fn(row):
        grams = fp.ngrams(row["words"], (1, 2), " ")
        ids = fp.compute_and_apply_vocabulary(grams, top_k=100_000, num_oov_buckets=1)
        terms, weights = fp.tfidf(ids, 100_001)
        return {"terms": terms, "weights": weights}

    return analyzed_and_transformed(preprocessing_fn, fp.read_parquet(work / "shapes/text.parquet"))


def many_keys(work: Path) -> dict:
    def preprocessing_fn(row):
        return {
            "z": fp.scale_to_z_score_per_key(row["x"], row["key"]),
            "bucket": fp.bucketize_per_key(row["x"], row["key"], 4),
        }

    return analyzed_and_transformed(preprocessing_fn, fp.read_parquet(work / "shapes/keys.parquet"))


if __name__ == "__main__":
    w.report(lambda: globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:]))
