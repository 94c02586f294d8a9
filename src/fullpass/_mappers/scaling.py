"""Mappers that scale numbers. They compute in float64, and a missing value stays missing."""

from typing import Any

import numpy as np

from fullpass._analyzers.statistics import Extremes, Moments, Statistic
from fullpass._errors import Error
from fullpass._expr.expr import Expr, Value, apply
from fullpass._expr.formulas import formula
from fullpass._expr.ops import cast, position_in, type_of, where
from fullpass._mappers.learning import check_keys, check_numbers, fix_lengths, learn_statistic
from fullpass._mappers.statistics import TUKEY, as_float, float_dtype
from fullpass._ops.elementwise import LambertW


def _learn(
    statistic: Statistic, x: Expr, key: Value, elementwise: bool, name: str | None
) -> tuple[Value, Value]:
    """The statistic, and the index that picks this row's part of it: its key's, or all."""
    if key is not None and key.shape[-1:] == (1,) and x.shape:
        key = key[..., 0]
    learned = learn_statistic(statistic, x, elementwise, name, key=key)
    return learned, ... if key is None else position_in(key, learned["keys"])


def _fill_unseen(scaled: Value, position: Value, default: Value) -> Value:
    if default is None:
        return scaled
    return where(position < 0, cast(default, type_of(scaled).dtype), scaled)


@formula
def _spread(var: Value) -> Value:
    return where(var > 0, np.sqrt(var), 1.0)


@formula
def _standardize(x: Value, mean: Value, spread: Value, *, dtype: str) -> Value:
    return cast((x - mean) / spread, dtype)


def _z_score(
    x: Expr, key: Value, elementwise: bool, name: str | None, dtype: Any, default: Value = None
) -> Value:
    x = fix_lengths(x) if elementwise else x
    moments, own = _learn(Moments(), x, key, elementwise, name)
    spread = _spread(moments["var"])
    scaled = _standardize(x, moments["mean"][own], spread[own], dtype=float_dtype(x, dtype))
    return _fill_unseen(scaled, own, default)


def scale_to_z_score(
    x: Value, elementwise: bool = False, name: str | None = None, output_dtype: Any = None
) -> Value:
    """(x - mean) / sqrt(var), or x - mean where the variance is 0.

    Missing and infinite values are left out of the statistics. A missing value stays missing.

    Args:
        x: Numbers or bools, in any shape.
        elementwise: Give each position its own statistics. A list must then never vary in length.
        name: The statistics' name in `Transform.statistics`.
        output_dtype: A float dtype; by default float64 for float64 input, and otherwise float32.

    >>> transform = fp.analyze(lambda row: {"x": fp.scale_to_z_score(row["x"])}, {"x": [2, 6]})
    >>> transform({"x": [2, None, 8]})
    {'x': array([-1., nan,  2.], dtype=float32)}
    """
    return _z_score(check_numbers(x, "fp.scale_to_z_score"), None, elementwise, name, output_dtype)


def scale_to_z_score_per_key(
    x: Value,
    key: Value,
    elementwise: bool = False,
    key_vocabulary_filename: str | None = None,
    name: str | None = None,
    output_dtype: Any = None,
    *,
    default: Value = None,
) -> Value:
    """The z-score within each key. A missing value stays missing.

    Args:
        x, elementwise, name, output_dtype: As for `scale_to_z_score`.
        key: Strings or integers: one for each row, or one for each value.
        key_vocabulary_filename: tf.Transform's other spelling of `name`.
        default: The result under an unseen or null key: a number, or a feature such as the z-score
            over all keys. With None, `x` stays as it is there.

    >>> def scale(row):
    ...     return {"z": fp.scale_to_z_score_per_key(row["x"], row["city"], default=0)}
    >>> transform = fp.analyze(scale, {"x": [2, 6, 50], "city": ["Oslo", "Oslo", "Rome"]})
    >>> transform({"x": [6, 6], "city": ["Oslo", "Bern"]})
    {'z': array([1., 0.], dtype=float32)}
    """
    x, key = check_numbers(x, user := "fp.scale_to_z_score_per_key"), check_keys(key, user)
    return _z_score(x, key, elementwise, name or key_vocabulary_filename, output_dtype, default)


def _min_max(
    x: Expr,
    key: Value,
    low: float,
    high: float,
    elementwise: bool,
    name: str | None,
    default: Value = None,
) -> Value:
    if not low < high:
        raise Error(f"output_min must be below output_max, but they are {low} and {high}.")
    x = fix_lengths(x) if elementwise else x
    extremes, own = _learn(Extremes(), x, key, elementwise, name)
    least, most = (cast(extremes[which], "float64") for which in ("min", "max"))
    x = cast(x, "float64")
    unit = (x - least[own]) / (most - least)[own]
    unit = where((least < most)[own], unit, 1 / (1 + np.exp(-x)))
    scaled = cast(unit if (low, high) == (0, 1) else unit * (high - low) + low, "float32")
    return _fill_unseen(scaled, own, default)


def scale_by_min_max(
    x: Value,
    output_min: float = 0.0,
    output_max: float = 1.0,
    elementwise: bool = False,
    name: str | None = None,
) -> Value:
    """From [min, max] to the output range, unclipped, as float32. If min = max, by the sigmoid.

    A missing value is left out of the range, and stays missing.

    Args:
        x, elementwise, name: As for `scale_to_z_score`.
        output_min, output_max: What the least and the largest analyzed value become.
    """
    x = check_numbers(x, "fp.scale_by_min_max")
    return _min_max(x, None, output_min, output_max, elementwise, name)


def scale_to_0_1(x: Value, elementwise: bool = False, name: str | None = None) -> Value:
    """`scale_by_min_max` to [0, 1], with the same `x`, `elementwise` and `name`.

    A missing value stays missing, and one beyond the analyzed range is not clipped.

    >>> transform = fp.analyze(lambda row: {"x": fp.scale_to_0_1(row["x"])}, {"x": [10, 20]})
    >>> transform({"x": [15, None, 30]})
    {'x': array([0.5, nan, 2. ], dtype=float32)}
    """
    return _min_max(check_numbers(x, "fp.scale_to_0_1"), None, 0, 1, elementwise, name)


def scale_by_min_max_per_key(
    x: Value,
    key: Value,
    output_min: float = 0.0,
    output_max: float = 1.0,
    elementwise: bool = False,
    key_vocabulary_filename: str | None = None,
    name: str | None = None,
    *,
    default: Value = None,
) -> Value:
    """`scale_by_min_max` within each key. A missing value stays missing.

    Args:
        x, output_min, output_max, elementwise, name: As for `scale_by_min_max`.
        key, key_vocabulary_filename: As for `scale_to_z_score_per_key`.
        default: The result under an unseen or null key: a number or a feature. With None, the
            sigmoid of `x` stands in for its place in the range.
    """
    x, key = check_numbers(x, "Scaling per key"), check_keys(key, "Scaling per key")
    name = name or key_vocabulary_filename
    return _min_max(x, key, output_min, output_max, elementwise, name, default)


def scale_to_0_1_per_key(
    x: Value,
    key: Value,
    elementwise: bool = False,
    key_vocabulary_filename: str | None = None,
    name: str | None = None,
    *,
    default: Value = None,
) -> Value:
    """`scale_by_min_max_per_key` to [0, 1]. A missing value stays missing.

    `x`, `key`, `elementwise`, `key_vocabulary_filename`, `name` and `default` are as there.
    """
    name = name or key_vocabulary_filename
    return scale_by_min_max_per_key(x, key, 0, 1, elementwise, name=name, default=default)


def scale_to_gaussian(
    x: Value, elementwise: bool = False, name: str | None = None, output_dtype: Any = None
) -> Value:
    """Heavy tails drawn in by the inverse of a fitted Tukey HH; without any, the z-score.

    `x`, `elementwise`, `name`, `output_dtype` and missing values are as for `scale_to_z_score`.
    """
    x = check_numbers(x, "fp.scale_to_gaussian")
    x = fix_lengths(x) if elementwise else x
    fit = learn_statistic(TUKEY, x, elementwise, name)
    var = learn_statistic(Moments(), x, elementwise)["var"]
    spread = where((fit["hl"] > 0) | (fit["hr"] > 0), fit["scale"], np.sqrt(var))
    u: Value = (x - fit["location"]) / where(spread > 0, spread, 1.0)
    h = where(u < 0, fit["hl"], fit["hr"])
    gaussian = np.sign(u) * np.sqrt(apply(LambertW(), h * u * u) / h)
    return as_float(where(h > 0, gaussian, u), x, output_dtype)
