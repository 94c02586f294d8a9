"""Tracing a `preprocessing_fn`, and resolving its analyzers in the fewest passes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from fullpass._analyzers.base import Learned, Reducer
from fullpass._analyzers.encoding import Encoding
from fullpass._columns.column import Column
from fullpass._columns.nest import Key, Nest, leaves, map_leaves, name_of
from fullpass._columns.types import Level, Type
from fullpass._errors import Error, show, warn
from fullpass._expr.expr import Expr, lift
from fullpass._expr.tracing import Analysis, Trace, bad_result, call_traced, feature_keys
from fullpass._graph.node import Graph, Input, Node, constant, pause_collector, rewrite, walk
from fullpass._transform.folding import fold_alike
from fullpass._transform.folds import share_tables, split_variants
from fullpass._transform.passes.jobs import Job, Pass
from fullpass._transform.transform import Transform, from_nodes
from fullpass._transform.vocabularies import (
    NUMBERED,
    VOCABULARY,
    continue_vocabularies,
    find_vocabularies,
)

Results = dict[str, Column]


def _make_ragged(type: Type) -> Type:
    """A transform's rows are batched freely, so a size that is not fixed is ragged."""
    if not type.levels or type.levels[0].size is not None:
        return type
    return type.with_levels((Level(None, True, type.levels[0].items), *type.levels[1:]))


@dataclass(frozen=True)
class Plan:
    """A graph on its way to a transform. Its keys are those of `from_nodes`."""

    nodes: Mapping[Any, Node]
    passes: int = 0

    @staticmethod
    @pause_collector()
    def trace(
        function: Callable[..., Any],
        spec: Nest,
        previous: Transform | None,
        assumes_types: bool = False,
    ) -> "Plan":
        for key, type in leaves(spec).items():
            if any(level.items and not level.ragged for level in type.levels):
                raise Error(
                    f"Feature {name_of(key)!r} holds padded lists, and padding must not enter a "
                    "statistic. Analyze the lists from fp.ranking.read, and pad them last."
                )
        inputs = map_leaves(lambda k, t: Expr(Node(Input((name_of(k),), _make_ragged(t)))), spec)
        analysis = Analysis(assumes_types)
        if previous is not None:
            if not isinstance(previous, Transform):
                raise Error(f"previous must be a fp.Transform, not {show(previous)}.")
            analysis.continued = {
                name + VOCABULARY for name in find_vocabularies(previous._learned)
            }
        result = call_traced(function, (inputs,), feature_keys(spec), Trace(analysis))
        nodes: dict[Any, Node] = dict(_outputs(function, result))
        roots = [
            *nodes.values(),
            *(n for parts in analysis.vocabularies.values() for n in parts.values()),
        ]
        has_encodings = False
        for node in walk(roots):
            if isinstance(node.op, Learned):
                nodes[node.op.label, node.op.result] = node
                has_encodings |= isinstance(node.op.analyzer, Encoding)
        for name in sorted(analysis.numbered):  # A later `previous=` must know of it too.
            nodes[name + VOCABULARY, NUMBERED] = lift(True)._node
        plan = Plan(split_variants(share_tables(nodes)) if has_encodings else nodes)
        if previous is None:
            return plan
        return Plan(
            continue_vocabularies(plan.nodes, analysis, previous._outputs, previous._learned)
        )

    @cached_property
    def _in_order(self) -> list[Node]:
        return walk(self.nodes.values())

    @property
    def inputs(self) -> dict[Key, Type]:
        return {node.op.key: node.type for node in self._in_order if type(node.op) is Input}

    @cached_property
    def _ready_jobs(self) -> dict[Job, list[Node]]:
        """The analyzers that wait for no other, each with the nodes of its results."""
        waiting: set[Node] = set()
        ready: dict[Job, list[Node]] = {}
        analyzer, args, nodes = None, None, list[Node]()
        for node in self._in_order:
            if not waiting.isdisjoint(node.args):
                waiting.add(node)
            elif type(node.op) is Learned:
                waiting.add(node)
                if node.op.analyzer is not analyzer or node.args != args:  # Hashing it is slow.
                    analyzer, args = node.op.analyzer, node.args
                    nodes = ready.setdefault(_make_job(analyzer, args), [])
                nodes.append(node)
        return ready

    def next_pass(self) -> Pass | None:
        return Pass(jobs) if (jobs := list(self._ready_jobs)) else None

    @pause_collector()
    def after(self, results: Sequence[Results]) -> "Plan":
        """With the results of `next_pass` as constants."""
        values = {}
        for (job, nodes), result in zip(self._ready_jobs.items(), results, strict=True):
            if concern := job.analyzer.concern(result):
                warn(f"{job.subject} {concern}.")
            for node in nodes:
                assert isinstance(node.op, Learned)
                values[node] = constant(result[node.op.result], f"{node.op.label}/{node.op.result}")
        values = fold_alike(self._in_order, values)
        return Plan(rewrite(self.nodes, values.get), self.passes + 1)

    def transform(self, reused: Sequence[str] = ()) -> Transform:
        return from_nodes(self.nodes, self.passes, reused)

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (Graph(self.nodes), self.passes)


def _make_job(analyzer: Reducer, args: tuple[Node, ...]) -> Job:
    if (inputs := tuple([arg.type.as_rows() for arg in args])) != analyzer.inputs:
        analyzer = replace(analyzer, inputs=inputs)
    return Job(analyzer, args)


def _outputs(function: Callable[..., Any], result: Any) -> dict[str, Node]:
    if not isinstance(result, Mapping) or not result:
        raise bad_result(
            function, f"It must return a dict of one or more features, not {show(result)}."
        )
    outputs = {}
    for name, value in result.items():
        try:
            if not isinstance(name, str):
                raise Error("Its name must be a string.")
            if value is None or isinstance(value, tuple | Mapping):
                raise Error(f"It is {show(value)}. Give each feature a name of its own.")
            outputs[name] = lift(value)._node
        except Error as error:
            raise bad_result(function, f"The output {name!r} is not a feature. {error}") from None
    return outputs
