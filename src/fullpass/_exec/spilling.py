"""Merging the states of a pass in bounded memory. Keyed state spills to disk by partition."""

import contextlib
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from fullpass._analyzers.base import Kernel, Merger, Reducer
from fullpass._analyzers.keyed import PARTITIONS, Keyed, KeyedState
from fullpass._columns.column import Column
from fullpass._exec.lanes import Lanes
from fullpass._exec.state_files import SpillFile
from fullpass._exec.workers import Workers

# Growing a table, and splitting it into partitions, briefly takes about three times its size.
_HEADROOM = 3
_GROWTH = 4  # A tally grows by about this many times the size of a state of new keys.
_HOT_KEYS = 4096  # A state with fewer is merged sooner than it is partitioned.
_LEAST_LIMIT = 1 << 20  # Splitting a partition smaller than this frees too little to be worth it.
_MAX_DEPTH = 3  # A partition that is still too large holds huge single keys, which cannot be split.


class Tally:
    """One analyzer's merged state: in memory and, once that has been spilled, on disk too.

    `depth` counts how often these keys have been partitioned already.
    """

    def __init__(self, analyzer: Reducer, limit: int, depth: int = 0) -> None:
        self.analyzer, self.limit, self.depth = analyzer, limit, depth
        self.merger: Merger = analyzer.merger()
        self._partitions: dict[int, Merger] = {}  # Of large states, which several lanes merge.
        self.file = SpillFile()

    @property
    def nbytes(self) -> int:
        return sum(merger.nbytes for merger in (self.merger, *self._partitions.values()))

    def add_partition(self, number: int, state: KeyedState) -> None:
        if number not in self._partitions:
            self._partitions[number] = self.analyzer.merger()
        self._partitions[number].add(state)

    @property
    def has_spilled(self) -> bool:
        return bool(self.file.sizes)

    def _take_state(self) -> Any:
        state, self.merger = self.merger.state(), self.analyzer.merger()
        if not self._partitions:
            return state
        assert isinstance(self.analyzer, Keyed)
        parts = self.analyzer.partitions(state, count=len(self._partitions))
        for number, part in enumerate(parts):
            self.add_partition(number, part)
        return self.analyzer.join([self._partitions.pop(n).state() for n in range(len(parts))])

    def spill(self) -> None:
        assert isinstance(self.analyzer, Keyed)
        for number, part in enumerate(self.analyzer.partitions(self._take_state(), self.depth)):
            if len(part.keys) or len(part.totals) or number == 0:  # At least one, even if empty.
                self.file.write(number, part)

    def states(self) -> Iterator[Any]:
        """The whole state; if it was spilled, as states that share no key. Call it only once."""
        if not self.has_spilled:
            yield self._take_state()
            return
        self.spill()
        for number in sorted(self.file.sizes):
            partition = Tally(self.analyzer, self.limit, self.depth + 1)
            with contextlib.closing(partition.file):
                for state in self.file.read(number):
                    partition.merger.add(state)
                    large = partition.merger.nbytes * _HEADROOM > max(self.limit, _LEAST_LIMIT)
                    if large and partition.depth < _MAX_DEPTH:
                        partition.spill()
                yield from partition.states()

    def result(self) -> dict[str, Column]:
        if not self.has_spilled:
            return self.analyzer.finish(self._take_state())
        assert isinstance(self.analyzer, Keyed)
        pruned = list[Any]()
        for state in self.states():
            pruned = self.analyzer.narrow([*pruned, self.analyzer.prune(state)])
        return self.analyzer.assemble(pruned)


class Merges(NamedTuple):
    """The work of adding one block's states."""

    tasks: dict[Hashable, Callable[[], None]]  # By lane.
    nbytes: int  # Of the keyed states.


class Tallies:
    """The tallies of several analyzers, under one limit on memory.

    Each merges its states in the order of the blocks, and none waits for another.
    """

    def __init__(self, analyzers: Sequence[Reducer], limit: int, workers: Workers) -> None:
        self.tallies = [Tally(analyzer, limit) for analyzer in analyzers]
        self._limit, self._lanes = limit, Lanes(workers)
        self._lane_count = min(workers.count, len(analyzers))
        self._keyed = [j for j, analyzer in enumerate(analyzers) if isinstance(analyzer, Keyed)]
        self._expected_bytes = 0  # As last measured, plus an estimate for the states since.
        # Partitions move the moments of spilling. Only plain counts are sure not to show that.
        exact = all(analyzers[j].kernel is Kernel.TOKENS for j in self._keyed)
        self._threads = workers.count
        self._most_partitions = min(workers.count // 2, PARTITIONS) if exact else 1
        self._partition_counts: dict[int, int] = {}

    def plan_merges(self, states: Sequence[Any]) -> Merges:
        """Any thread may call this, for any block."""
        keyed, tasks = {j: states[j] for j in self._keyed}, dict[Hashable, Callable[[], None]]()
        nbytes = sum(s.keys.nbytes + sum(a.nbytes for a in s.summary) for s in keyed.values())
        pairs = list(zip(self.tallies, states))
        for j, count in self._find_hot(keyed):
            tally, state = pairs[j]
            assert isinstance(tally.analyzer, Keyed)
            parts = tally.analyzer.partitions(state, count=count)
            tasks |= {(j, n): partial(tally.add_partition, n, part) for n, part in enumerate(parts)}
            pairs[j] = tally, tally.analyzer.empty()
        for lane in range(self._lane_count):
            tasks[lane] = partial(_add_each, pairs[lane :: self._lane_count])
        return Merges(tasks, nbytes)

    def _find_hot(self, keyed: Mapping[int, KeyedState]) -> Iterator[tuple[int, int]]:
        """The states with so many of the block's keys that one lane would hold up the pass.

        Each gets a partition for every thread's share of the keys, as more only cost time. A
        tally's first such block settles its count.
        """
        if self._most_partitions < 2:
            return
        share = sum(len(state.keys) for state in keyed.values()) / self._threads
        for j, state in keyed.items():
            if len(state.keys) > max(1.5 * share, _HOT_KEYS):
                count = min(math.ceil(len(state.keys) / share), self._most_partitions)
                yield j, self._partition_counts.setdefault(j, count)

    def add(self, merges: Merges) -> None:
        """Start the next block's merges.

        Measuring memory must wait for all lanes, so it is done only when the limit may be near.
        That goes by the states' sizes alone, so timing never changes a result.
        """
        self._lanes.add(merges.tasks)
        self._expected_bytes += _GROWTH * merges.nbytes
        if self._expected_bytes * _HEADROOM > self._limit:
            self.wait()

    def wait(self) -> None:
        """Until all merges are done, and the tallies fit the limit."""
        self._lanes.wait()
        self.make_room()

    def make_room(self) -> None:
        """Spill the largest tallies until the rest fit the limit."""
        keyed = [self.tallies[j] for j in self._keyed]
        while (nbytes := sum(tally.nbytes for tally in keyed)) * _HEADROOM > self._limit:
            max(keyed, key=lambda tally: tally.nbytes).spill()
        self._expected_bytes = nbytes

    def close(self) -> None:
        for tally in self.tallies:
            tally.file.close()


def _add_each(pairs: Sequence[tuple[Tally, Any]]) -> None:
    for tally, state in pairs:
        tally.merger.add(state)
