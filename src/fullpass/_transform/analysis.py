"""`analyze`: from a function and data to a fitted transform."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fullpass._columns.column import Column
from fullpass._columns.nest import leaves, name_of, rebuild
from fullpass._errors import DataError, integer
from fullpass._exec.engine import Engine, require_engine
from fullpass._exec.machine import default_memory_limit
from fullpass._graph.node import rewrite, walk
from fullpass._io.files.paths import Path
from fullpass._ops.lookup import make_tolerant
from fullpass._ops.parsing import Inferred
from fullpass._report.progress import progress_bar
from fullpass._stages.batching import Unbatch
from fullpass._stages.mapping import Map
from fullpass._stages.stage import Stage
from fullpass._transform.passes.cache import require_folder
from fullpass._transform.passes.jobs import Job, Pass
from fullpass._transform.passes.local import Run, run_locally
from fullpass._transform.planner import Plan
from fullpass._transform.spans import flatten_names, spans_of
from fullpass._transform.transform import Transform


def _infers_examples(stage: Stage) -> bool:
    """Whether the stage parses Examples, not ranking lists, with a spec taken from a sample."""
    if not isinstance(stage, Map) or any(t.item_axis is not None for t in stage.types.values()):
        return False
    return any(isinstance(node.op, Inferred) for node in walk(leaves(stage.outputs).values()))


def _common_spec(spans: Mapping[str, Stage]) -> Any:
    """A feature that never had a value in one span takes its type from the others."""
    types: dict[Any, Any] = {}
    for stage in spans.values():
        for key, type in stage.types.items():
            types[key] = type if key not in types or types[key].kind == "?" else types[key]
    first = next(iter(spans.values())).spec
    flat = isinstance(first, dict) and all(len(key) == 1 for key in types)
    return {key[0]: type for key, type in types.items()} if flat else rebuild(first, types)


def _require_agreement(spans: Mapping[str, Stage], plan: Plan) -> None:
    for key, wanted in plan.inputs.items():
        if all(stage.types.get(key) is wanted for stage in spans.values()):
            continue
        found = {name: stage.types.get(key) for name, stage in spans.items()}
        alike = (name for name, type in found.items() if type and type.dtype == wanted.dtype)
        first = next(alike, next(name for name, type in found.items() if type))
        for name, type in found.items():
            if type is None or (
                type.kind != "?" and (type.dtype, type.shape) != (wanted.dtype, wanted.shape)
            ):
                raise DataError(
                    f"Feature {name_of(key)!r} is {found[first]} in span {first!r}, but "
                    f"{type or 'absent'} in span {name!r}. Give their readers one schema or spec."
                )


def _run_pass(
    work: Pass, run: Run, engine: Engine | None, label: str, progress: bool | None
) -> list[dict[str, Column]]:
    counts = [run.rows.get(name, stage.cardinality) for name, stage in run.spans.items()]
    run_pass = run_locally if engine is None else require_engine(engine)._run_pass
    with progress_bar(label, sum(counts) if min(counts) >= 0 else None, progress) as run.advance:
        return run_pass(work, run)


def run_jobs(
    stage: Stage, jobs: Sequence[Job], engine: Engine | None, label: str, progress: bool | None
) -> tuple[int, list[dict[str, Column]]]:
    """Run these analyzers in one pass. Gives the row count and the results."""
    run = Run({"data": stage}, None, default_memory_limit())
    results = _run_pass(Pass(jobs), run, engine, label, progress)
    return run.rows["data"], results


def analyze(
    preprocessing_fn: Callable[[Any], Mapping[str, Any]],
    data: Any,
    *,
    previous: Transform | None = None,
    cache: Path | None = None,
    engine: Engine | None = None,
    memory_limit: int | None = None,
    progress: bool | None = None,
) -> Transform:
    """Trace `preprocessing_fn` once, and learn its statistics and vocabularies from all the data.

    Analyzers skip nulls, and all but `sum` and `size` skip NaN. Nothing is filled in unless the
    function calls `fp.fill_null`.

    Args:
        preprocessing_fn: Takes a dict of one row's features, and returns a dict of outputs.
        data: A `Dataset`, a dict of columns, a table, or a dict of named datasets (spans).
        previous: An earlier transform, whose vocabularies' ids must keep their meaning.
        cache: A folder in which each span's first pass is kept for later analyses.
        engine: A `fullpass.beam.Engine` or `fullpass.ray.Engine`; by default, this machine.
        memory_limit: Bytes for vocabularies and per-key state, beyond which they spill to disk.
            By default, a quarter of what the process may use.
        progress: Whether to show a progress bar; by default, on a terminal.

    >>> def preprocessing_fn(row):
    ...     return {
    ...         "age": fp.scale_to_0_1(row["age"]),
    ...         "city": fp.compute_and_apply_vocabulary(row["city"]),
    ...     }
    >>> data = {"age": [20, 30, 60], "city": ["Oslo", "Rome", "Oslo"]}
    >>> transform = fp.analyze(preprocessing_fn, data)
    >>> transform({"age": [40, None], "city": ["Rome", "Bern"]})
    {'age': array([0.5, nan], dtype=float32), 'city': array([ 1, -1])}
    """
    spans = spans_of(data if engine is None else require_engine(engine)._adopt(data))
    # A feature that has no value in a sample of the records may have any type in the others.
    sampled = any(_infers_examples(part) for stage in spans.values() for part in stage.walk())
    plan = Plan.trace(preprocessing_fn, _common_spec(spans), previous, not sampled)
    if cache is not None:
        require_folder(cache)
    limit = (
        default_memory_limit() if memory_limit is None else integer("memory_limit", memory_limit, 1)
    )
    run = Run({name: flatten_names(stage) for name, stage in spans.items()}, cache, limit)
    _require_agreement(run.spans, plan)
    while work := plan.next_pass():
        results = _run_pass(work, run, engine, f"Pass {plan.passes + 1}", progress)
        if run.reused_format_1:
            plan = Plan(rewrite(plan.nodes, change_op=make_tolerant), plan.passes)
        plan, run.cache = plan.after(results), None
    transform = plan.transform(run.reused)
    transform._analyzed.update(s.source if isinstance(s, Unbatch) else s for s in spans.values())
    return transform
