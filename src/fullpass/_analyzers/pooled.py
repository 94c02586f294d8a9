"""A statistic of a whole feature, or of each position in its fixed shape."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from fullpass._analyzers.base import Kernel, Merger, Reducer, results
from fullpass._analyzers.statistics import Statistic, Summary, concat_summaries
from fullpass._columns import dtypes
from fullpass._columns.broadcast import broadcast_columns
from fullpass._columns.column import Column, both_valid
from fullpass._columns.dtypes import Array
from fullpass._columns.to_python import to_value
from fullpass._columns.types import Level, Type, fixed_levels
from fullpass._errors import DataError


def align_columns(columns: Sequence[Column]) -> list[Column]:
    return broadcast_columns(columns) if len(columns) > 1 else list(columns)


def summarize(
    statistic: Statistic, groups: Array, count: int, x: Column, *weights: Column
) -> Summary:
    """One block's summary, without nulls, missing weights, and values that the statistic skips."""
    values, weight, keep = x.values, None, x.valid
    if statistic.skips_nan and x.type.kind == "f":
        counted = np.isfinite(values) if statistic.skips_infinities else ~np.isnan(values)
        keep = both_valid(keep, counted)
    for column in weights:
        keep, weight = both_valid(keep, ~column.missing()), column.values.astype(float)
        if np.isinf(weight).any():
            raise DataError("A weight is infinite. Limit the weights with fp.clip.")
    if keep is not None and not keep.all():
        index = np.flatnonzero(keep)
        groups, values = groups[: len(index)] if count == 1 else groups[index], values[index]
        weight = None if weight is None else weight[index]
    return statistic.summarize(groups, values, weight, count)


@lru_cache(maxsize=256)
def statistic_types(statistic: Statistic, x: Type, outer: tuple[Level, ...]) -> dict[str, Type]:
    """The result types, found by running the statistic on no values. Do not change the dict."""
    nothing = summarize(statistic, np.zeros(0, np.int64), 1, Column.blank(Type(x.dtype), 0))
    return {
        name: Type(dtypes.from_numpy(array.dtype), outer + fixed_levels(array.shape[1:]))
        for name, array in statistic.conclude(nothing, 1).items()
    }


@dataclass(frozen=True)
class Grouped(Reducer):
    """The base of analyzers that run a `Statistic`. `width` counts the groups for each key."""

    statistic: Statistic
    elementwise: bool = False

    @property
    def levels(self) -> tuple[Level, ...]:
        return self.inputs[0].levels if self.elementwise else ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(level.size or 0 for level in self.levels)

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def concern(self, result: dict[str, Column]) -> str | None:
        wanted = ("count", "boundaries", "var", "min", "max")
        arrays: Any = {name: to_value(result[name]) for name in wanted if name in result}
        return self.statistic.concern(arrays)


@dataclass(frozen=True)
class Pooled(Grouped):
    """One statistic over all rows. Takes the values, and optionally their weights."""

    name = "pooled"

    def result_types(self) -> dict[str, Type]:
        return self._result_types

    @cached_property
    def _result_types(self) -> dict[str, Type]:
        return statistic_types(self.statistic, self.inputs[0], self.levels)

    @property
    def kernel(self) -> Kernel | None:
        x, *weights = self.inputs
        plain = x.kind in "iuf" and x.dtype != "float16" and not (self.elementwise or weights)
        return self.statistic.kernel if plain else None

    def accumulate(self, *columns: Column) -> Summary:
        x, *weights = align_columns(columns)
        if self.elementwise:
            groups = np.tile(np.arange(self.width), x.rows)
        else:
            groups = np.broadcast_to(np.int64(0), len(x.values))
        return summarize(self.statistic, groups, self.width, x, *weights)

    def merge(self, a: Summary, b: Summary) -> Summary:
        return self.statistic.combine(concat_summaries([a, b]), self.width)

    def merger(self) -> Merger:
        return _PooledMerger(self)

    def finish(self, state: Summary) -> dict[str, Column]:
        found = self.statistic.conclude(state, self.width)
        return results(**{name: a.reshape(self.shape + a.shape[1:]) for name, a in found.items()})

    def finish_many(self, mergers: Sequence[Any]) -> list[dict[str, Column]]:
        """Finish the mergers of many features as the groups of one summary. It needs a `kernel`."""
        parts = [merger.parts() for merger in mergers]
        _, *summary = concat_summaries([part for own in parts for part in own])
        groups = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        found, types = self.statistic.conclude((groups, *summary), len(parts)), self.result_types()
        return [
            {name: Column(types[name], array[at : at + 1]) for name, array in found.items()}
            for at in range(len(parts))
        ]


class _PooledMerger(Merger):
    """Buffers small summaries and combines many at once, to save NumPy's cost for each call."""

    def __init__(self, analyzer: Pooled) -> None:
        self._pooled = analyzer
        self._parts: list[Summary] = []

    def add(self, state: Summary) -> None:
        self._parts.append(state)
        if len(self._parts) * max(len(state[0]), 64) > 1024:
            self._parts = [self.state()]

    def parts(self) -> list[Summary]:
        return self._parts or [self._pooled.empty()]

    def state(self) -> Summary:
        return self._pooled.statistic.combine(concat_summaries(self.parts()), self._pooled.width)
