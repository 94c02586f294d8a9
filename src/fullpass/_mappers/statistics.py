"""tf.Transform's numeric analyzers. Only these cast to its dtypes; mappers use the exact values.

All skip nulls. With `reduce_instance_dims=False` there is one result for each position of a fixed
shape. `name` is the result's name in `Transform.statistics`.
"""

from typing import Any

import numpy as np

from fullpass._analyzers.covariance import Covariance
from fullpass._analyzers.sketch import Quantiles
from fullpass._analyzers.statistics import Count, Extremes, Moments, Statistic, Sum
from fullpass._analyzers.tukey import Tukey
from fullpass._columns import dtypes
from fullpass._errors import Error, integer, show
from fullpass._expr.expr import Value
from fullpass._expr.ops import cast, type_of
from fullpass._expr.tracing import current_analysis
from fullpass._graph.node import describe_node
from fullpass._mappers import learning
from fullpass._mappers.learning import check_keys, check_numbers, count_keys, learn_statistic

TUKEY = Tukey(0.01)
MAX_BUCKETS = 2**20
MAX_DIMENSIONS = 2**14  # Each copy of the matrix then takes 2 GiB.


def float_dtype(x: Value, output_dtype: Any) -> str:
    """float64 for float64 input and float32 for any other, unless `output_dtype` says."""
    if output_dtype is None:
        return dtypes.float_type(type_of(x).dtype)
    if dtypes.kind(dtype := dtypes.parse(output_dtype)) != "f":
        raise Error(f"The result's dtype must be a float, not {show(output_dtype)}.")
    return dtype


def as_float(result: Value, x: Value, output_dtype: Any = None) -> Value:
    return cast(result, float_dtype(x, output_dtype))


def _learn(statistic: Statistic, x: Value, user: str, pooled: bool, name: str | None) -> Value:
    return learn_statistic(statistic, check_numbers(x, user), not pooled, name)


def min(x: Value, reduce_instance_dims: bool = True, name: str | None = None) -> Value:
    """The least value of `x`. Missing values are skipped; with none left, the dtype's largest.

    `reduce_instance_dims` and `name` are as for `mean`.
    """
    return _learn(Extremes(), x, "fp.min", reduce_instance_dims, name)["min"]


def max(x: Value, reduce_instance_dims: bool = True, name: str | None = None) -> Value:
    """The largest value of `x`. Missing values are skipped; with none left, minus the largest.

    `reduce_instance_dims` and `name` are as for `mean`.
    """
    return _learn(Extremes(), x, "fp.max", reduce_instance_dims, name)["max"]


def sum(x: Value, reduce_instance_dims: bool = True, name: str | None = None) -> Value:
    """The sum of `x`: exact, as int64, for integers. Nulls are skipped, but a NaN makes it NaN.

    `reduce_instance_dims` and `name` are as for `mean`.
    """
    total = _learn(Sum(), x, "fp.sum", reduce_instance_dims, name)["sum"]
    return cast(total, type_of(x).dtype) if type_of(x).kind == "f" else total


def size(x: Value, reduce_instance_dims: bool = True, name: str | None = None) -> Value:
    """The number of values of `x`, of any dtype. Nulls do not count, but NaN does.

    `reduce_instance_dims` and `name` are as for `mean`.
    """
    current_analysis("fp.size")
    return learn_statistic(Count(), x, not reduce_instance_dims, name)["count"]


def mean(
    x: Value, reduce_instance_dims: bool = True, name: str | None = None, output_dtype: Any = None
) -> Value:
    """The mean of the finite values; 0 if there are none. Missing values are skipped.

    Args:
        x: Numbers or bools, in any shape.
        reduce_instance_dims: If false, each position has its own result. A list must then never
            vary in length.
        name: The result's name in `Transform.statistics`.
        output_dtype: A float dtype; by default float64 for float64 input, and otherwise float32.

    >>> transform = fp.analyze(lambda row: {"x": row["x"] - fp.mean(row["x"])}, {"x": [1, None, 3]})
    >>> transform({"x": [5]})
    {'x': array([3.])}
    """
    moments = _learn(Moments(), x, "fp.mean", reduce_instance_dims, name)
    return as_float(moments["mean"], x, output_dtype)


def var(
    x: Value, reduce_instance_dims: bool = True, name: str | None = None, output_dtype: Any = None
) -> Value:
    """The population variance of the finite values; 0 if there are none.

    `x`, `reduce_instance_dims`, `name`, `output_dtype` and missing values are as for `mean`.
    """
    moments = _learn(Moments(), x, "fp.var", reduce_instance_dims, name)
    return as_float(moments["var"], x, output_dtype)


def quantile_statistic(num_buckets: int, epsilon: float | None) -> Quantiles:
    buckets = integer("num_buckets", num_buckets, 1, MAX_BUCKETS)
    epsilon = np.minimum(1 / buckets, 0.01) if epsilon is None else epsilon
    if not isinstance(epsilon, float | int | np.floating) or not 0 < epsilon <= 1:
        raise Error(f"epsilon must be above 0 and at most 1, not {show(epsilon)}.")
    return Quantiles(float(epsilon), buckets)


def quantiles(
    x: Value,
    num_buckets: int,
    epsilon: float | None = None,
    weights: Value = None,
    reduce_instance_dims: bool = True,
    name: str | None = None,
) -> Value:
    """The float32 boundaries of equal buckets, of shape [1, num_buckets - 1].

    Exact up to 20,000 values; above that, each boundary's rank is off by at most `epsilon`. Missing
    values are skipped. `num_buckets` and `weights` are as for `bucketize`, and `x`,
    `reduce_instance_dims` and `name` as for `mean`.
    """
    statistic, x = quantile_statistic(num_buckets, epsilon), check_numbers(x, "fp.quantiles")
    found = learn_statistic(statistic, x, not reduce_instance_dims, name, weights)["boundaries"]
    return cast(found[None] if len(found.shape) == 1 else found, "float32")


def count_per_key(
    key: Value, key_vocabulary_filename: str | None = None, name: str | None = None
) -> tuple[Value, Value]:
    """The distinct keys, ascending by their text, and how often each occurs.

    `key` holds strings or integers, and its nulls are skipped. `name`, or
    `key_vocabulary_filename`, is the table's name in `Transform.statistics`. For each row's own
    count, use `count_encode`.
    """
    keys, counts = count_keys(check_keys(key, "fp.count_per_key"), name or key_vocabulary_filename)
    return keys, counts[:-1]


def _learn_covariance(x: Value, function: str, name: str | None, components: bool) -> Value:
    x = check_numbers(x, user := f"fp.{function}")
    [node] = learning.as_item_rows([x])
    if len(node.type.levels) != 1 or node.type.levels[0].ragged:
        raise Error(
            f"{user} needs a vector of fixed size, but {describe_node(node)} is {node.type}."
        )
    integer(f"The size of a vector for {user}", node.type.shape[0] or 0, 0, MAX_DIMENSIONS)
    label = name or f"{learning.input_name(x)}/{function}"
    return learning.learn(Covariance(components), [x], label)


def covariance(x: Value, dtype: Any = "float32", name: str | None = None) -> Value:
    """The [d, d] population covariance of the vector `x`. Rows with a missing value are skipped.

    `dtype` is the result's, and `name` its name in `Transform.statistics`.
    """
    return as_float(_learn_covariance(x, "covariance", name, False)["covariance"], x, dtype)


def pca(
    x: Value, output_dim: int | None = None, dtype: Any = "float32", name: str | None = None
) -> Value:
    """The [d, output_dim] principal axes, largest first. Project on them with `x @ axes`.

    `x`, `dtype`, `name` and missing values are as for `covariance`.
    """
    axes = _learn_covariance(x, "pca", name, True)["components"]
    if output_dim is not None:
        axes = axes[:, : integer("output_dim", output_dim, 1, axes.shape[0] or 2**31)]
    return as_float(axes, x, dtype)


def tukey_location(
    x: Value, reduce_instance_dims: bool = True, output_dtype: Any = None, name: str | None = None
) -> Value:
    """The location of the Tukey HH distribution that fits the finite values.

    `x`, `reduce_instance_dims`, `output_dtype`, `name` and missing values are as for `mean`.
    """
    fit = _learn(TUKEY, x, "A Tukey fit", reduce_instance_dims, name)
    return as_float(fit["location"], x, output_dtype)


def tukey_scale(
    x: Value, reduce_instance_dims: bool = True, output_dtype: Any = None, name: str | None = None
) -> Value:
    """The scale of the Tukey HH distribution that fits the finite values.

    `x`, `reduce_instance_dims`, `output_dtype`, `name` and missing values are as for `mean`.
    """
    fit = _learn(TUKEY, x, "A Tukey fit", reduce_instance_dims, name)
    return as_float(fit["scale"], x, output_dtype)


def tukey_h_params(
    x: Value, reduce_instance_dims: bool = True, output_dtype: Any = None, name: str | None = None
) -> tuple[Value, Value]:
    """How heavy the left and the right tail of that distribution are; 0 is a normal tail.

    `x`, `reduce_instance_dims`, `output_dtype`, `name` and missing values are as for `mean`.
    """
    fit = _learn(TUKEY, x, "A Tukey fit", reduce_instance_dims, name)
    return as_float(fit["hl"], x, output_dtype), as_float(fit["hr"], x, output_dtype)
