"""Planning for many features at once changes no result."""

import gc

import numpy as np
import pytest

import fullpass as fp
from fullpass._graph.node import walk


def test_equal_steps_are_one_node_while_they_are_traced():
    def function(row):
        assert (np.log(row["x"]) + 1.5)._node is (np.log(row["x"]) + 1.5)._node
        assert (row["x"] * 0.0)._node is not (row["x"] * -0.0)._node
        return row

    fp.analyze(function, {"x": [1.0]})


def test_analyzers_on_equal_large_constants_share_a_name():
    def function(row):
        means = [
            fp.mean(row["x"] * np.arange(20.0 + n)[:20] ** p) for n, p in [(0, 1), (1, 1), (0, 2)]
        ]
        return dict(zip("abc", means))

    transform = fp.analyze(function, {"x": [1.0, 3.0]})
    assert list(transform.statistics) == ["x/moments", "x/moments_1"]
    assert transform.apply_row({}) == {"a": 19, "b": 19, "c": 2 * 2470 / 20}


@pytest.mark.filterwarnings("ignore:.*has no values")
@pytest.mark.parametrize(
    "function",
    [
        fp.scale_to_z_score,
        fp.scale_to_0_1,
        lambda x: fp.cast(np.log(fp.max(x)) / fp.var(x), "float32") + x,
        lambda x: fp.fill_null(fp.cast(np.sqrt(fp.mean(x) - 1), "int8"), 7) * x,
        lambda x: fp.mean(x) ** (fp.size(x) / 8) + x,
    ],
)
def test_features_that_are_folded_together_equal_those_folded_alone(function):
    rng = np.random.default_rng(0)
    data = {f"x{n}": rng.normal(n, 3, 4) for n in range(6)}
    data |= {
        "same": np.ones(4),
        "none": np.full(4, np.nan),
        "a": np.arange(4),
        "b": np.arange(4) * 9,
    }
    together = fp.analyze(lambda row: {name: function(x) for name, x in row.items()}, data)(data)
    for name, values in data.items():
        alone = fp.analyze(lambda row: {"y": function(row["x"])}, {"x": values})({"x": values})["y"]
        np.testing.assert_array_equal(together[name], alone, strict=True)


def test_an_error_in_folding_is_that_of_the_one_value():
    with pytest.raises(fp.DataError, match="The value 300 does not fit int8"):
        fp.analyze(
            lambda row: {n: fp.cast(fp.max(x), "int8") for n, x in row.items()},
            {"a": [1], "b": [300]},
        )


def test_a_transform_is_mapped_without_copying_its_graph():
    data = fp.Dataset.from_table({"x": [1.0, 3.0]})
    transform = fp.analyze(lambda row: {"y": fp.scale_to_z_score(row["x"])}, data)
    assert walk(data.map(transform)._stage.outputs.values()) == walk(transform._outputs.values())


def test_like_steps_on_other_arguments_keep_their_own_values():
    def function(row):
        x, y, n = row["x"], row["y"], row["n"]
        pairs = [
            (x, x),
            (x, y),
            (y, x),
            (y, y),
            (x, 2.0),
            (y, 3.0),
            (n, 2.0),
            (n, 0.5),
            (n, 3),
            (n, 4),
        ]
        uses = [np.subtract, np.power, np.fmax, lambda a, b: fp.where(a > b, b, a)]
        return {
            f"{i} {j}": use(*pair) for i, use in enumerate(uses) for j, pair in enumerate(pairs)
        }

    data = {"x": np.array([1.0, 4.0]), "y": np.array([2.0, 3.0]), "n": np.array([4, 1])}
    np.testing.assert_equal(fp.analyze(function, data)(data), function(data))


def test_the_garbage_collector_is_left_as_it_was():
    with pytest.raises(fp.TraceError):
        fp.analyze(lambda row: row["y"], {"x": [1]})
    assert gc.isenabled()
    gc.disable()
    try:
        fp.analyze(lambda row: row, {"x": [1]})({"x": [1]})
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_a_large_graph_does_not_thaw_what_the_user_froze():
    data = {f"x{n}": [1.0, 2.0] for n in range(1500)}
    gc.freeze()
    try:
        fp.analyze(lambda row: {name: fp.scale_to_z_score(x) for name, x in row.items()}, data)
        assert gc.get_freeze_count() > 10_000
    finally:
        gc.unfreeze()


def test_a_formula_that_is_copied_keeps_each_features_type_shape_and_options():
    rng = np.random.default_rng(0)
    columns = [rng.normal(3, 2, 5), rng.normal(3, 2, (5, 2)), rng.integers(99, size=5)]
    data = {
        f"x{i}{copy}": x * copy
        for i, x in enumerate([*columns, columns[0].astype("float32")])
        for copy in (1, 2, 3)
    }
    options = [(False, None), (True, None), (False, "float16")]

    def function(row):
        return {
            f"{name} {each} {dtype}": fp.scale_to_z_score(x, each, output_dtype=dtype)
            for name, x in row.items()
            for each, dtype in options
        }

    found = fp.analyze(function, data)(data)
    for name, x in data.items():
        for each, dtype in options:
            axis, own = 0 if each else None, found[f"{name} {each} {dtype}"]
            assert own.dtype == (dtype or ("float64" if x.dtype == "float64" else "float32"))
            np.testing.assert_allclose(own, (x - x.mean(axis)) / x.std(axis), rtol=1e-3)


def test_a_copied_formula_names_its_own_line():
    def function(row):
        first = fp.scale_to_z_score(row["x"])
        return {"x": first, "y": fp.scale_to_z_score(row["y"])}

    outputs = fp.analyze(function, {"x": [1.0, 2.0], "y": [3.0, 5.0]})._outputs
    start = function.__code__.co_firstlineno
    assert [int(node.line.split()[-1]) - start for node in outputs.values()] == [1, 2]


@pytest.mark.parametrize("rows", [3, 40, 200])
def test_statistics_that_are_finished_together_have_the_bits_of_those_alone(rows, tiny_blocks):
    rng = np.random.default_rng(rows)
    data = {f"x{n}": rng.lognormal(n, 3, rows) for n in range(4)}
    data["x1"][: rows // 2] = np.nan

    def function(row):
        uses = (fp.mean, fp.var, fp.min, fp.size)
        return {f"{n} {use.__name__}": use(x) for n, x in row.items() for use in uses}

    together = fp.analyze(function, data).apply_row({})
    for name, x in data.items():
        assert fp.analyze(function, {name: x}).apply_row({}).items() <= together.items()
        assert together[f"{name} var"] == pytest.approx(np.nanvar(x), rel=1e-12)
        assert together[f"{name} min"] == np.nanmin(x)
