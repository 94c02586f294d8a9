"""State that grows with the number of keys. It splits into partitions by the keys' hash.

That one mechanism serves spilling to disk and the shuffle of a cluster: each partition is merged
and pruned on its own, and only what survives comes together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fullpass import _native
from fullpass._analyzers.base import Merger, Reducer, as_list, results
from fullpass._analyzers.pooled import Grouped, align_columns, statistic_types, summarize
from fullpass._analyzers.statistics import Summary, concat_summaries
from fullpass._columns import dtypes
from fullpass._columns.column import Column
from fullpass._columns.dtypes import Array
from fullpass._columns.segments import offsets_of
from fullpass._columns.steps import token_text
from fullpass._columns.strings import Strings, as_keys, from_keys
from fullpass._columns.types import UNIFORM, Type

_HASH_BITS = 6
PARTITIONS = 1 << _HASH_BITS
NO_TOTALS = np.zeros(0)


class KeyedState(NamedTuple):
    keys: Strings  # Distinct once merged. Key k owns the summary's groups from k * width on.
    summary: Summary
    totals: Array = NO_TOTALS  # Sums over all keys, of which every partition has a copy.


def key_ids(keys: Column) -> tuple[Strings, Array]:
    """The distinct keys of a column without nulls, and each value's place among them."""
    strings = as_keys(keys.values)
    if not strings.repeats or strings.codes is None:
        return strings.factorize()
    used = np.zeros(strings.entries, bool)
    used[strings.codes] = True
    distinct, ids = strings.dictionary()[np.flatnonzero(used)].factorize()
    places = np.zeros(strings.entries, np.int64)
    places[used] = ids
    return distinct, places[strings.codes]


def _renumber(summary: Summary, ids: Array, width: int) -> Summary:
    """The summary with key k's groups moved to those of key `ids[k]`."""
    groups, *rest = summary
    return ids[groups] if width == 1 else ids[groups // width] * width + groups % width, *rest


@dataclass(frozen=True)
class Keyed(Reducer):
    """An analyzer whose state is a `KeyedState`."""

    @property
    def width(self) -> int:
        return 1

    def combine(self, summary: Summary, count: int) -> Summary:
        raise NotImplementedError

    def prune(self, state: KeyedState) -> Any:
        """Reduce one fully merged partition to what the result needs of it."""
        raise NotImplementedError

    def narrow(self, pruned: list[Any]) -> list[Any]:
        """Drop from pruned partitions what cannot be in the result, given the other partitions."""
        return pruned

    def assemble(self, pruned: Sequence[Any]) -> dict[str, Column]:
        """The results, from all the pruned partitions."""
        raise NotImplementedError

    def finish(self, state: KeyedState) -> dict[str, Column]:
        pruned = self.prune(state)
        del state  # It may be far larger than what is left of it.
        return self.assemble([pruned])

    def merge(self, a: KeyedState, b: KeyedState) -> KeyedState:
        merger = self.merger()
        merger.add(a)
        merger.add(b)
        merged: KeyedState = merger.state()
        return merged

    def merger(self) -> Merger:
        return KeyedMerger(self)

    def partitions(
        self, state: KeyedState, depth: int = 0, count: int = PARTITIONS
    ) -> list[KeyedState]:
        """Split a state into `count` states, by the hash of each key.

        Each `depth` uses other bits of the hash, so that a partition can be split again.
        """
        (groups, *rest), shift = state.summary, _HASH_BITS * depth
        parts = _native.partition_keys(state.keys, groups, self.width, shift, count)
        return [
            KeyedState(Strings(*keys), (own, *[part[entries] for part in rest]), state.totals)
            for keys, entries, own in parts
        ]

    def join(self, parts: Sequence[KeyedState]) -> KeyedState:
        """The inverse of `partitions`."""
        firsts = offsets_of(np.array([len(part.keys) for part in parts])) * self.width
        summaries = [(p.summary[0] + first, *p.summary[1:]) for p, first in zip(parts, firsts)]
        keys = Strings.concat([part.keys for part in parts])
        return KeyedState(keys, concat_summaries(summaries), parts[0].totals)


class KeyedMerger(Merger):
    """Keeps one table of keys, so that adding a state takes time in proportion to that state."""

    def __init__(self, analyzer: Keyed) -> None:
        self._keyed, self._table = analyzer, _native.TokenTable(0)
        _, summary, self._totals = analyzer.empty()
        self._parts: list[Summary] = [summary]
        self._combined_bytes = self._pending_bytes = 0

    def add(self, state: KeyedState) -> None:
        ids = self._table.insert(state.keys)
        self._parts.append(_renumber(state.summary, ids, self._keyed.width))
        self._pending_bytes += sum(part.nbytes for part in state.summary)
        if len(state.totals):
            size = max(len(self._totals), len(state.totals))
            self._totals = sum(np.pad(t, (0, size - len(t))) for t in (self._totals, state.totals))
        if self._pending_bytes > max(self._combined_bytes, 1 << 18):
            self._combine_parts()
        self.nbytes = self._table.nbytes + self._combined_bytes + self._pending_bytes

    def _combine_parts(self) -> None:
        count = len(self._table) * self._keyed.width
        self._parts = [concat_summaries(self._parts)]  # Frees the parts before combining.
        self._parts = [self._keyed.combine(self._parts[0], count)]
        self._combined_bytes, self._pending_bytes = sum(part.nbytes for part in self._parts[0]), 0

    def state(self) -> KeyedState:
        self._combine_parts()
        return KeyedState(Strings(*self._table.tokens()), self._parts[0], self._totals)


def argsort_keys(keys: Column) -> Array:
    """The order of keys by their bytes, integers by their decimal text."""
    return _native.order_by_score(token_text(keys), np.zeros(keys.rows), keys.rows)[::-1]


def key_column(keys: Strings, dtype: str) -> Column:
    return Column(Type(dtype), from_keys(keys, dtypes.to_numpy(dtype)))


@dataclass(frozen=True)
class PerKey(Grouped, Keyed):
    """A statistic for each key. Takes the values, the keys, and optionally weights.

    Each result has one more row than there are keys: the last is the statistic of no values, which
    an unseen key finds at its position of -1. Values with a null key are left out.
    """

    name = "per_key"

    def result_types(self) -> dict[str, Type]:
        found = statistic_types(self.statistic, self.inputs[0], (UNIFORM, *self.levels))
        return {"keys": Type(self.inputs[1].dtype, (UNIFORM,)), **found}

    def accumulate(self, *columns: Column) -> KeyedState:
        x, keys, *weights = (column.flat() for column in align_columns(columns))
        places = np.tile(np.arange(self.width), x.rows // max(self.width, 1))
        if keys.valid is not None:
            kept = np.flatnonzero(keys.valid)
            x, keys, *weights = (column.take(kept) for column in (x, keys, *weights))
            places = places[kept]
        distinct, ids = key_ids(keys)
        groups, count = ids * self.width + places, len(distinct) * self.width
        return KeyedState(distinct, summarize(self.statistic, groups, count, x, *weights))

    def combine(self, summary: Summary, count: int) -> Summary:
        return self.statistic.combine(summary, count)

    def prune(self, state: KeyedState) -> tuple[Strings, dict[str, Array]]:
        return state.keys, self._conclude(state.summary, len(state.keys))

    def narrow(self, pruned: list[Any]) -> list[Any]:
        self.statistic.require_room(sum(len(keys) for keys, _ in pruned) * self.width)
        return pruned

    def _conclude(self, summary: Summary, keys: int) -> dict[str, Array]:
        found = self.statistic.conclude(summary, keys * self.width)
        return {name: a.reshape((keys, *self.shape, *a.shape[1:])) for name, a in found.items()}

    def assemble(self, pruned: Sequence[Any]) -> dict[str, Column]:
        keys = key_column(Strings.concat([keys for keys, _ in pruned]), self.inputs[1].dtype)
        order, unseen = argsort_keys(keys), self._conclude(self.empty().summary, 1)
        tables = {
            name: np.concatenate([np.concatenate([own[name] for _, own in pruned])[order], last])
            for name, last in unseen.items()
        }
        return results(keys=as_list(keys.take(order)), **tables)

    def concern(self, result: dict[str, Column]) -> str | None:
        return None if result["count"].values.any() else "has no values to learn from"
