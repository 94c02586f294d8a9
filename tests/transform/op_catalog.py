"""A use of every op, and rows to run them on. A test fails if a registered op has none here."""

import datetime
import tempfile

import numpy as np
import pyarrow as pa

import fullpass as fp
from fullpass._expr.expr import apply
from fullpass._ops import elementwise, lists, nesting, parsing

T = datetime.datetime
SIDE_TABLE = {"key": ["x", "z"], "n": [2, 0], "tags": [["a", "b"], []]}
FUNCTIONS = {"shout": lambda text: text and text.upper() + "!"}


def _records(write):
    with tempfile.TemporaryDirectory() as folder:
        write(f"{folder}/records")
        return pa.array(list(fp.read_tfrecord(f"{folder}/records")), pa.binary())


def table():
    """Six rows. The last is missing in every column."""
    items = fp.Dataset.from_table({"v": [[1, 2], [3, 4, 5, 6], [], [7, 8], [9, 0], []]})
    queries = fp.ranking.as_lists(items)
    return pa.table(
        {
            "f": pa.array([1.5, -2.0, np.nan, 40.25, 0.0, None], pa.float32()),
            "d": [0.5, None, 3.0, 1e9, -7.5, None],
            "i": [3, -1, None, 2**40, 0, None],
            "k": pa.array([0, 1, 2, None, 1, None], pa.int32()),
            "b": [True, None, False, True, False, None],
            "s": ["Ab c", None, " é,ü ", "", "Ab c", None],
            "key": pa.array(["x", "y", "x", None, "y", None]).dictionary_encode(),
            "raw": [b"\xff\x00", b"a b", None, b"", b"a b", None],
            "digits": ["12", " -3 ", None, "+7", "0", None],
            "day": ["2024-02-29", None, "1969-12-31", "2000-01-01", "2024-02-29", None],
            "t": [
                T(2024, 2, 29, 23, 59),
                None,
                T(1969, 12, 31),
                T(2000, 1, 1),
                T(2001, 1, 1),
                None,
            ],
            "fs": [[1.0, None, 2.5], [], [np.nan], [4.0, 4.0], [-1.0, 8.0, 0.5], []],
            "ids": [[2, 0, 2], [], [None], [1, 5], [3, 1, 0], []],
            "words": [["a", "b", "a"], [], [None], ["é", ""], ["c", "a", "b"], []],
            "deep": [[[1, 2], []], [], [[3]], [[None], [4, 5, 6]], [[]], []],
            "vec": pa.array(
                [[1, 2], [3, None], [0, -1], [5, 9], [2, 2], [None, None]],
                pa.list_(pa.float64(), 2),
            ),
            "example": _records(items.write_examples),
            "elwc": _records(lambda path: fp.ranking.write(queries, path, fp.ranking.ELWC)),
            "seq": _records(lambda path: fp.ranking.write(queries, path, fp.ranking.SEQ)),
        }
    )


def _parsed(records, spec):
    return fp.parse_example(records, {"v": spec})["v"]


def _items(records):
    messages = apply(parsing.MessageField(1, True), records)
    resized = apply(parsing.ResizeMessages(nesting.Level(2)), messages, 2)
    return _parsed(resized, fp.FixedLenFeature([], "int64", -1))


def _steps(records):
    spec = {"v": fp.FixedLenSequenceFeature([], "int64", allow_missing=True)}
    return fp.parse_sequence_example(records, sequence_features=spec)[1]["v"]


def _rejoined(x, inner):
    return apply(nesting.Unflatten(1), inner, x)


S, PAIRS = fp.strings, [fp.RaggedFeature.UniformRowLength(2)]
USES = {
    "add": lambda r: r["f"] + r["i"],
    "add_twin": lambda r: r["d"] + r["k"],
    "log1p": lambda r: np.log1p(r["d"]),
    "power_of_integers": lambda r: r["k"] ** r["k"],
    "less_mixed": lambda r: r["i"] < fp.cast(r["k"], "uint64"),
    "power": lambda r: r["f"] ** 0,
    "floor_divide": lambda r: r["i"] // (r["k"] + 1),
    "and": lambda r: r["b"] & (r["i"] > 0),
    "spread_over_list": lambda r: r["fs"] * r["k"],
    "constant_vector": lambda r: r["vec"] - np.array([1.0, 2.0]),
    "constant_output": lambda r: np.array([1, 2]),
    "time_difference": lambda r: r["t"] - fp.time.parse(r["day"]),
    "cast_to_integer": lambda r: fp.cast(r["fs"], "int16"),
    "cast_to_float": lambda r: fp.cast(r["i"], "float32"),
    "cast_to_bool": lambda r: fp.cast(r["f"], "bool"),
    "cast_to_bytes": lambda r: fp.cast(r["s"], "binary"),
    "cast_to_date": lambda r: fp.cast(r["t"], "date"),
    "where": lambda r: fp.where(r["b"], r["i"], r["f"]),
    "where_text": lambda r: fp.where(r["b"], r["key"], r["s"]),
    "where_lists": lambda r: fp.where(r["ids"] > 1, r["words"], r["s"]),
    "clip": lambda r: fp.clip(r["fs"], 0, 3),
    "fill_float": lambda r: fp.fill_null(r["f"], fp.mean(r["f"])),
    "fill_text": lambda r: fp.fill_null(r["words"], "?"),
    "fill_from_feature": lambda r: fp.fill_null(r["i"], r["k"]),
    "fill_time": lambda r: fp.fill_null(r["t"], "2020-01-01"),
    "is_null": lambda r: fp.is_null(r["deep"]),
    "isin": lambda r: fp.isin(r["key"], ["x", "z"]),
    "isin_own_list": lambda r: fp.isin(r["k"], r["ids"]),
    "index": lambda r: r["vec"][-1],
    "index_a_table": lambda r: fp.histogram(r["k"], categorical=True)[0][r["k"]],
    "take": lambda r: fp.take([[1, 2], [3, 4]], r["ids"], default=0),
    "side_table": lambda r: fp.lookup(r["key"], SIDE_TABLE, on="key", name="side")["tags"],
    "key_of_two_parts": lambda r: fp.lookup(
        [r["key"], r["ids"]], SIDE_TABLE, on=["key", "n"], default=["?"], name="side"
    )["tags"],
    "count_encode": lambda r: fp.count_encode(r["words"], normalize=True),
    "target_encode": lambda r: fp.target_encode(r["k"], r["f"], fold_key=r["i"]),
    "first": lambda r: fp.first(r["words"], "none"),
    "first_of_each": lambda r: fp.first(r["deep"]),
    "slice": lambda r: r["ids"][::-2],
    "slice_by_feature": lambda r: r["words"][: r["k"]],
    "slice_inner": lambda r: r["deep"][:, 1:],
    "mask": lambda r: r["words"][r["ids"] > 0],
    "one_hot": lambda r: fp.one_hot(r["k"], fp.max(r["k"]) + 1),
    "one_hot_list": lambda r: fp.one_hot(r["ids"], 3, 1, -1),
    "flatten_all": lambda r: fp.reshape(r["deep"], [-1]),
    "reshape": lambda r: fp.reshape(r["vec"], [2, 1]),
    "stack": lambda r: fp.stack([r["f"], r["i"]]),
    "concat": lambda r: fp.concat([r["words"], r["s"], "end"]),
    "to_dense": lambda r: fp.to_dense(r["deep"], [2, 3], -1),
    "length": lambda r: fp.length(r["deep"], 1),
    "sum": lambda r: fp.reduce_sum(r["deep"]),
    "mean": lambda r: fp.reduce_mean(r["fs"]),
    "var": lambda r: fp.reduce_var(r["ids"]),
    "max": lambda r: fp.reduce_max(r["vec"]),
    "min": lambda r: fp.reduce_min(r["vec"]),
    "all": lambda r: fp.reduce_all(r["ids"] > 0),
    "project": lambda r: r["vec"] @ fp.pca(r["vec"], 1),
    "z_score": lambda r: fp.scale_to_z_score(r["d"]),
    "z_score_twin": lambda r: fp.scale_to_z_score(r["d"] * 2),
    "z_score_each": lambda r: fp.scale_to_z_score(r["vec"], elementwise=True),
    "z_score_per_key": lambda r: fp.scale_to_z_score_per_key(r["fs"], r["key"]),
    "min_max_per_key": lambda r: fp.scale_to_0_1_per_key(r["f"], r["k"]),
    "gaussian": lambda r: fp.scale_to_gaussian(r["d"]),
    "bucketize": lambda r: fp.bucketize(r["d"], 3),
    "bucketize_twin": lambda r: fp.bucketize(-r["d"], 4),
    "bucketize_each": lambda r: fp.bucketize(r["vec"], 2, elementwise=True),
    "bucketize_per_key": lambda r: fp.bucketize_per_key(r["i"], r["key"], 2),
    "interpolate": lambda r: fp.apply_buckets_with_interpolation(r["f"], fp.quantiles(r["f"], 4)),
    "density": lambda r: fp.estimated_probability_density(r["f"], 3),
    "vocabulary": lambda r: fp.compute_and_apply_vocabulary(r["s"], num_oov_buckets=3),
    "vocabulary_twin": lambda r: fp.compute_and_apply_vocabulary(r["day"], num_oov_buckets=3),
    "vocabulary_of_bytes": lambda r: fp.compute_and_apply_vocabulary(r["raw"]),
    "vocabulary_of_integers": lambda r: fp.compute_and_apply_vocabulary(r["ids"], top_k=2),
    "long_token_list": lambda r: fp.apply_vocabulary(r["k"], list(range(99, -1, -1))),
    "hash": lambda r: fp.hash_strings(r["s"], 1000),
    "hash_twin": lambda r: fp.hash_strings(r["day"], 7),
    "hash_with_key": lambda r: fp.hash_strings(r["ids"], 1000, key=[1, 2]),
    "cross": lambda r: fp.cross([r["words"], r["i"], r["words"]], 1000),
    "ngrams": lambda r: fp.ngrams(r["words"], (1, 2), "_"),
    "deduplicate": lambda r: fp.deduplicate_tensor_per_row(r["ids"]),
    "tfidf": lambda r: fp.tfidf(r["ids"], 4)[1],
    "several_features": lambda r: fp.apply_vocabulary(r["s"], fp.vocabulary([r["s"], r["words"]])),
    "ravel": lambda r: apply(nesting.Ravel(), r["deep"]),
    "lower": lambda r: S.lower(r["s"]),
    "upper": lambda r: S.upper(r["words"], "utf-8"),
    "strip": lambda r: S.strip(r["raw"]),
    "byte_length": lambda r: S.length(r["key"]),
    "contains": lambda r: S.contains(r["raw"], " "),
    "regex_replace": lambda r: S.regex_replace(r["s"], r"(\w)", r"<\1>"),
    "regex_match": lambda r: S.regex_full_match(r["s"], r"A.*"),
    "equal_text": lambda r: r["key"] == "x",
    "less_text": lambda r: r["words"] < r["key"],
    "join": lambda r: S.join([r["key"], "-", r["words"]]),
    "join_list": lambda r: S.join(r["words"], "+"),
    "split": lambda r: S.split(r["s"]),
    "split_on": lambda r: S.split(r["words"], "a"),
    "substr": lambda r: S.substr(r["s"], r["k"], 2, "UTF8_CHAR"),
    "to_number": lambda r: S.to_number(r["digits"], "int32"),
    "float_as_string": lambda r: S.as_string(r["fs"], 2),
    "integer_as_string": lambda r: S.as_string(r["i"]),
    "parse_time": lambda r: fp.time.parse(r["day"], "%Y-%m-%d"),
    "weekday": lambda r: fp.time.weekday(r["t"]),
    "epoch_seconds": lambda r: fp.time.epoch_seconds(r["t"]),
    "py_function": lambda r: fp.py_function(FUNCTIONS["shout"], [r["s"]], "string", name="shout"),
    "order": lambda r: apply(lists.Order(True), r["fs"]),
    "rank": lambda r: apply(lists.Rank(False), r["words"]),
    "shuffle": lambda r: apply(lists.ShuffleLists(), r["ids"], np.uint64(7)),
    "conform": lambda r: apply(nesting.Conform(nesting.Type("float64"), "k"), r["k"]),
    "flatten": lambda r: _rejoined(r["deep"], fp.length(apply(nesting.Flatten(1), r["deep"]))),
    "spread": lambda r: _rejoined(r["ids"], apply(nesting.Spread(1, 0), r["s"], r["ids"])),
    "rectangular": lambda r: apply(nesting.Rectangular(), r["vec"]),
    "example": lambda r: _parsed(r["example"], fp.VarLenFeature("int64")),
    "check": lambda r: apply(elementwise.Check("It is negative."), r["k"], r["k"] >= 0),
    "rectangular_dense": lambda r: apply(nesting.Rectangular(), fp.to_dense(r["deep"])),
    "inferred": lambda r: apply(parsing.Inferred(("v",), "features"), r["example"]),
    "partition": lambda r: _parsed(r["example"], fp.RaggedFeature("int64", partitions=PAIRS)),
    "items": lambda r: _items(r["elwc"]),
    "steps": lambda r: _steps(r["seq"]),
}


def all_uses(row):
    return {name: use(row) for name, use in USES.items()}
