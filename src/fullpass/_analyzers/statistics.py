"""Statistics of groups of numbers. A group is a whole feature, a position in it, or a key.

A summary is parallel arrays, of which the first holds each entry's group. Two summaries merge by
being concatenated and then combined, so each statistic is written once for every kind of group.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

import numpy as np

from fullpass._analyzers.base import Kernel
from fullpass._analyzers.portable import canonicalize
from fullpass._columns.dtypes import Array
from fullpass._errors import DataError, TraceError
from fullpass._graph.digest import UNHASHED
from fullpass._ops.reductions import extreme

Summary: TypeAlias = tuple[Array, ...]
STATISTICS: dict[str, type["Statistic"]] = {}


def concat_summaries(summaries: Sequence[Summary]) -> Summary:
    return summaries[0] if len(summaries) == 1 else tuple(map(np.concatenate, zip(*summaries)))


def sums(groups: Array, weights: Array | None, count: int) -> Array:
    """The total weight of each of `count` groups. Without weights, each entry counts 1."""
    if count == 1:  # Far faster than bincount, and more accurate, as it adds pairwise.
        return np.array([len(groups) if weights is None else weights.sum(dtype=float)], float)
    return np.bincount(groups, weights, count).astype(float, copy=False)


@dataclass(frozen=True)
class Statistic:
    """Nulls never reach a statistic. In each method, `count` is the number of groups."""

    name: ClassVar[str]
    # For one group without weights. Then `combine` must give a group the same bits among others.
    kernel: ClassVar[Kernel | None] = None
    skips_nan = skips_infinities = False

    def __init_subclass__(cls) -> None:
        STATISTICS[cls.name] = cls

    def summarize(self, groups: Array, values: Any, weights: Array | None, count: int) -> Summary:
        raise NotImplementedError

    def combine(self, summary: Summary, count: int) -> Summary:
        """The same information in fewer entries."""
        raise NotImplementedError

    def require_room(self, count: int) -> None:
        """Refuse a number of groups whose result would be too large."""

    def conclude(self, summary: Summary, count: int) -> dict[str, Array]:
        """Arrays with a row for each of `count` groups. One is named "count"."""
        raise NotImplementedError

    def concern(self, result: dict[str, Array]) -> str | None:
        return None if np.count_nonzero(result["count"]) else "has no values to learn from"


@dataclass(frozen=True)
class Count(Statistic):
    name = "size"
    kernel = Kernel.COUNT

    def summarize(self, groups: Array, values: Any, weights: Array | None, count: int) -> Summary:
        return np.arange(count), sums(groups, weights, count)

    def combine(self, summary: Summary, count: int) -> Summary:
        groups, sizes = summary
        return np.arange(count), sums(groups, sizes, count)

    def conclude(self, summary: Summary, count: int) -> dict[str, Array]:
        _, sizes = self.combine(summary, count)
        return {"count": sizes.astype(np.int64)}


@dataclass(frozen=True)
class Sum(Statistic):
    """Integers are summed exactly, as their high and low halves. A NaN makes a sum NaN."""

    name = "sum"

    def summarize(self, groups: Array, values: Any, weights: Array | None, count: int) -> Summary:
        if values.dtype.kind == "f":
            return np.arange(count), sums(groups, None, count), sums(groups, values, count)
        wide = values if values.dtype == np.uint64 else values.astype(np.int64)
        halves = (wide >> 32).astype(np.int64), (wide & 0xFFFFFFFF).astype(np.int64)
        return self.combine((groups, np.ones(len(wide)), *halves), count)

    def combine(self, summary: Summary, count: int) -> Summary:
        groups, sizes, *parts = summary
        totals = [np.zeros(count, part.dtype) for part in parts]
        for total, part in zip(totals, parts):
            np.add.at(total, groups, part)
        if len(totals) == 2:
            totals = [totals[0] + (totals[1] >> 32), totals[1] & 0xFFFFFFFF]
        return np.arange(count), sums(groups, sizes, count), *totals

    def conclude(self, summary: Summary, count: int) -> dict[str, Array]:
        _, sizes, total, *low = self.combine(summary, count)
        if low and ((total < -(2**31)) | (total >= 2**31)).any():
            raise DataError("The sum does not fit int64. Cast the values to float64 first.")
        return {"count": sizes, "sum": total << 32 | low[0] if low else canonicalize(total)}


@dataclass(frozen=True)
class Extremes(Statistic):
    """Infinities count and NaN does not. With no values: plus and minus the dtype's largest."""

    name = "min_max"
    kernel = Kernel.EXTREMES
    skips_nan = True

    def summarize(self, groups: Array, values: Any, weights: Array | None, count: int) -> Summary:
        return self.combine((groups, values, values), count)

    def combine(self, summary: Summary, count: int) -> Summary:
        (groups, lows, highs), found = summary, []
        for ufunc, values in ((np.minimum, lows), (np.maximum, highs)):
            found.append(np.full(count, extreme(values.dtype, ufunc is np.minimum), values.dtype))
            if count == 1:
                found[-1][0] = ufunc.reduce(values, initial=found[-1][0])
            else:
                ufunc.at(found[-1], groups, values)
        return np.arange(count), *found

    def conclude(self, summary: Summary, count: int) -> dict[str, Array]:
        _, low, high = self.combine(summary, count)
        high = np.where(low > high, -low, high) if low.dtype.kind == "i" else high
        return {"count": low <= high, "min": canonicalize(low), "max": canonicalize(high)}

    @np.errstate(all="ignore")
    def concern(self, result: dict[str, Array]) -> str | None:
        span = np.subtract(result["max"], result["min"], dtype=float)
        if (result["count"] & (span == np.inf)).any():
            return "has an infinite range, by which nothing can be scaled. Limit it with fp.clip"
        return super().concern(result)


@dataclass(frozen=True)
class OneLength(Extremes):
    """The extremes of lists' lengths, which must be equal. If not, the function is wrong."""

    name = "length"
    problem: str = field(metadata=UNHASHED)  # Where "{}" stands for the lengths.

    def concern(self, result: dict[str, Array]) -> None:
        if result["min"] < result["max"]:
            lengths = f"{result['min']} to {result['max']}"
            raise TraceError(lengths.join(self.problem.rsplit("{}", 1)))


@dataclass(frozen=True)
class Moments(Statistic):
    """Mean and population variance of the finite values; both are 0 if there are none."""

    name = "moments"
    kernel = Kernel.MOMENTS
    skips_nan = skips_infinities = True

    def summarize(self, groups: Array, values: Any, weights: Array | None, count: int) -> Summary:
        return _moments(groups, None, values, count)

    @np.errstate(all="ignore")  # An overflow gives one warning, from `concern`.
    def combine(self, summary: Summary, count: int) -> Summary:
        _, sizes, _, _ = summary
        if count == len(sizes) == 1 and sizes[0]:
            return summary
        groups, sizes, means, deviations = (
            summary if sizes.all() else (p[sizes > 0] for p in summary)
        )
        # One group alone would be summed in another order, and so give other bits than among many.
        *merged, between = _moments(groups, sizes, means, count + 1)
        return tuple(p[:count] for p in (*merged, between + sums(groups, deviations, count + 1)))

    def conclude(self, summary: Summary, count: int) -> dict[str, Array]:
        _, sizes, means, deviations = self.combine(summary, count)
        variances = deviations / np.maximum(sizes, 1)
        return {"count": sizes, "mean": canonicalize(means), "var": canonicalize(variances)}

    def concern(self, result: dict[str, Array]) -> str | None:
        var = result["var"]
        largest = var.max(initial=0) if var.ndim else var  # NumPy is slow on a single number.
        if not math.isfinite(largest):
            return "has values too large for their mean and variance. Limit them with fp.clip"
        return super().concern(result)


def _moments(groups: Array, weights: Array | None, values: Array, count: int) -> Summary:
    """Groups, counts, means and sums of squared deviations. Raw squares would lose precision."""

    def each(statistic: Array) -> Array:
        return statistic if count == 1 else statistic[groups]

    def total(terms: Array) -> Array:
        return sums(groups, terms if weights is None else terms * weights, count)

    # Subtracting one of a group's own values makes a constant group's variance exactly 0.
    pivots, first = np.zeros(count), slice(1 if count == 1 else None)
    pivots[groups[first]] = values[first]
    sizes, gaps = sums(groups, weights, count), values - each(pivots)
    shifts = total(gaps) / np.maximum(sizes, 1)
    gaps -= each(shifts)
    return np.arange(count), sizes, pivots + shifts, total(np.square(gaps, out=gaps))
