"""The engine for one machine: threads for the blocks, and the disk for what memory cannot hold."""

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fullpass import _native
from fullpass._analyzers.base import Reducer
from fullpass._analyzers.keyed import NO_TOTALS
from fullpass._analyzers.pooled import Pooled
from fullpass._columns.column import Column
from fullpass._errors import DataError
from fullpass._exec.spilling import Tallies, Tally
from fullpass._exec.workers import Workers
from fullpass._io.files.paths import Path
from fullpass._stages.iterator import new_context
from fullpass._stages.stage import Stage
from fullpass._transform.passes.cache import Entry, entries_for
from fullpass._transform.passes.jobs import Pass

# Of the largest tally. Smaller ones reuse each other's buffers, so trimming would only cost time.
_TRIM_BYTES = 48 << 20


@dataclass
class Run:
    """What the passes of one analysis share."""

    spans: Mapping[str, Stage]
    cache: Path | None  # For the first pass only.
    memory_limit: int
    advance: Callable[[int], Any] = lambda rows: None
    rows: dict[str, int] = field(default_factory=dict)
    reused: list[str] = field(default_factory=list)
    reused_format_1: bool = False  # Whether the first release wrote an entry that was reused.
    dropped: dict[Hashable, int] = field(default_factory=dict)  # As in `Context`.

    def record_rows(self, span: str, rows: int) -> None:
        if self.rows.setdefault(span, rows) != rows:
            raise DataError(
                f"The data had {self.rows[span]} rows in one pass and {rows} in the next, but "
                "every pass must see the same. Make its Python repeatable, or add .cache()."
            )

    def record_dropped(self, dropped: Mapping[Hashable, int]) -> None:
        if any(self.dropped.setdefault(key, mark) != mark for key, mark in list(dropped.items())):
            raise DataError(
                "ignore_errors left out other rows in one pass than in the next, but every pass "
                "must see the same. Make the data's Python repeatable, or add .cache()."
            )


@contextlib.contextmanager
def gather_states(work: Pass, run: Run, workers: Workers) -> Iterator[Tallies]:
    """The states of all spans, merged but not finished."""
    alone = len(run.spans) == 1 and run.cache is None
    limit = run.memory_limit if alone else run.memory_limit // 2
    analyzers = [job.analyzer for job in work.jobs]
    with contextlib.closing(Tallies(analyzers, limit, workers)) as total:
        for span, stage in run.spans.items():
            if alone:
                _read(work, span, run, total, workers)
                continue
            entries: list[Entry | None] = [None] * len(work.jobs)
            if run.cache is not None:
                entries = entries_for(run.cache, span, stage, work.jobs)
            _add_span(work, span, entries, run, total, workers)
        yield total


def run_locally(work: Pass, run: Run) -> list[dict[str, Column]]:
    with contextlib.closing(Workers()) as workers, gather_states(work, run, workers) as total:
        pairs = list(zip(work.jobs, total.tallies))
        if any(t.has_spilled for t in total.tallies):  # One at a time, to stay in the limit.
            return [job.attempt(tally.result) for job, tally in pairs]
        # A statistic of a few numbers is done sooner than another thread could take it.
        large = [pair for pair in pairs if not _is_small(pair[0].analyzer)]
        # Finishing needs other sizes of buffer than merging has freed, and applying others again.
        is_huge = any(tally.nbytes > _TRIM_BYTES for _, tally in large)
        with _trimming_memory() if is_huge else contextlib.nullcontext():
            done = workers.map(lambda pair: pair[0].attempt(pair[1].result), large)
        results = {tally: result for (_, tally), result in zip(large, done)}
        results |= _finish_alike(total.tallies)
        return [results.get(tally) or job.attempt(tally.result) for job, tally in pairs]


def _finish_alike(tallies: Iterable[Tally]) -> dict[Tally, dict[str, Column]]:
    """A wide table has thousands of equal analyzers, and NumPy's cost is mostly for each call."""
    alike: dict[Pooled, list[Tally]] = {}
    for tally in tallies:
        if isinstance(tally.analyzer, Pooled) and tally.analyzer.kernel is not None:
            alike.setdefault(tally.analyzer, []).append(tally)
    return {
        tally: result
        for analyzer, own in alike.items()
        for tally, result in zip(own, analyzer.finish_many([tally.merger for tally in own]))
    }


@contextlib.contextmanager
def _trimming_memory() -> Iterator[None]:
    _native.trim_memory()
    yield
    _native.trim_memory()


def _is_small(analyzer: Reducer) -> bool:
    return isinstance(analyzer, Pooled) and analyzer.width == 1


def _read(work: Pass, span: str, run: Run, into: Tallies, workers: Workers) -> None:
    count, dropped = 0, dict[Hashable, int]()
    context = replace(new_context(run.spans[span], advance=False), workers=workers, dropped=dropped)
    for rows, merges in work.states(run.spans[span], context, into.plan_merges):
        into.add(merges)
        run.advance(rows)
        count += rows
    into.wait()
    run.record_rows(span, count)
    run.record_dropped(dropped)


def _add_span(
    work: Pass, span: str, entries: list[Entry | None], run: Run, total: Tallies, workers: Workers
) -> None:
    """A span is merged on its own first, so a cached one gives the very same result."""
    missing = [j for j, entry in enumerate(entries) if entry is None or not entry.is_usable()]
    fresh = Pass([work.jobs[j] for j in missing])
    gathering = Tallies([job.analyzer for job in fresh.jobs], run.memory_limit // 2, workers)
    with contextlib.closing(gathering):
        if missing:
            _read(fresh, span, run, gathering, workers)
        else:
            run.reused.append(span)
        computed = dict(zip(missing, gathering.tallies))
        for j, entry in enumerate(entries):
            if j in computed:
                states = (
                    computed[j].states() if entry is None else entry.store(computed[j].states())
                )
            elif entry is not None:
                states = entry.states()
                run.reused_format_1 |= entry.format == 1
            for partition, state in enumerate(states):
                # Every partition has a copy of the totals, which must count once.
                own = state._replace(totals=NO_TOTALS) if partition else state
                total.tallies[j].merger.add(own)
                total.make_room()
