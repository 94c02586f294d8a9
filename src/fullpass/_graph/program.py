"""A graph lowered to a plan, which runs on blocks of any size and on single rows."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from fullpass import _native
from fullpass._columns.block import Block
from fullpass._columns.column import Column
from fullpass._columns.dtypes import Array
from fullpass._columns.failures import Failure, Named, word_failure
from fullpass._columns.from_python import typed_rows
from fullpass._columns.nest import Key, name_of
from fullpass._columns.plan import OnFailure, Plan
from fullpass._columns.slots import Slot, layout_of, slot_of
from fullpass._columns.to_python import to_value
from fullpass._columns.types import Type
from fullpass._errors import DataError, show_all
from fullpass._graph.lowering import Patterns
from fullpass._graph.node import Input, Joint, Node, feature_names, pause_collector, walk

K = TypeVar("K")


class Outcome(NamedTuple, Generic[K]):
    columns: dict[K, Column]
    kept: Array | None = None  # If rows failed: the positions of those that have results.
    error: DataError | None = None  # That of the first row that failed, with its place.
    entry: int = -1  # If it failed within the outermost lists: at which of all their entries.


class Program(Generic[K]):
    """It keeps nothing between calls, so any number of threads may run it."""

    @pause_collector()
    def __init__(self, outputs: Mapping[K, Node], inputs: Sequence[Node] = ()) -> None:
        """It takes the `inputs` even if no output needs them."""
        self.plan, self.outputs = Plan(), list(outputs)
        self.types: dict[Key, Type] = {}  # Of the inputs.
        nodes = walk([*inputs, *outputs.values()], into=lambda node: node.value is None)
        slots = self._lower(nodes)
        for node in outputs.values():
            self.plan.add_output(slots[node], node.type.as_rows())
        self.calls_python = any(placed.step.kernel == "py_function" for placed in self.plan.steps)

    @cached_property
    def _compiled(self) -> _native.Plan:
        return self.plan.compile()

    def _lower(self, nodes: list[Node]) -> dict[Node, Slot]:
        slots, inputs = dict[Node, Slot](), dict[Key, Slot]()
        families, patterns = dict[Any, list[Node]](), Patterns(self.plan)
        for node in nodes:
            if isinstance(node.op, Joint) and node.value is None:
                families.setdefault((type(node.op), node.args), []).append(node)
        for node in nodes:
            if node.value is not None:
                slots[node] = slot_of(node.value)
            elif isinstance(node.op, Input):
                if (key := node.op.key) not in inputs:
                    inputs[key], self.types[key] = self.plan.add_input(node.type), node.type
                slots[node] = inputs[key]
            elif node not in slots:
                try:
                    args = [slots[arg] for arg in node.args]
                    if node.op.is_simple:
                        slots[node] = patterns.lower(node, args)
                    else:
                        family = families.get((type(node.op), node.args), [node])
                        slots.update(zip(family, node.lower(family, args)))
                        self.plan.add_steps(slots[node], node)
                except DataError as error:  # From a step on constants alone.
                    raise DataError(blame(str(error), node)) from error.__cause__
        return slots

    @property
    def inputs(self) -> frozenset[Key]:
        return frozenset(self.types)

    def run(self, block: Block, context: Collection[Key] = ()) -> dict[K, Column]:
        """The outputs for every row. The columns in `context` have one row, which holds for all."""
        constant = [i for i, key in enumerate(self.types) if key in context] if context else ()
        results, _, failure = self._run(block, constant, OnFailure.ABORT, math.inf)
        if results is None:
            raise self._explain(Failure(*failure))
        return dict(zip(self.outputs, results))

    def attempt(self, block: Block, skip: bool = False, budget: float = math.inf) -> Outcome[K]:
        """The outputs for the rows before the first that fails or, with `skip`, for all good ones.

        If it needs `budget` bytes more than a few times its input, `_native.OverBudget` tells how
        many it wanted so far.
        """
        mode = OnFailure.SKIP if skip else OnFailure.STOP
        results, kept, found = self._run(block, (), mode, budget)
        if found is None:
            return Outcome(dict(zip(self.outputs, results)))
        failure = Failure(*found)
        if results is None:
            raise self._explain(failure)
        place = f"{block.origin.place(failure.row)}: " if block.origin else ""
        error = self._explain(failure, place)
        return Outcome(dict(zip(self.outputs, results)), kept, error, failure.entry)

    def _run(self, block: Block, constant: Any, mode: OnFailure, budget: float) -> tuple[Any, ...]:
        columns = list(map(block.columns.__getitem__, self.types))
        return self._compiled.run(columns, constant, block.rows, mode, budget)

    def run_row(self, row: Any) -> dict[K, Any] | None:
        """One row's outputs as users see them; None unless `row` is a dict with all inputs."""
        result = self._row_runner.run(row)
        if isinstance(result, tuple):
            raise self._explain(Failure(*result))
        return result

    def read_row(self, row: dict[str, Any]) -> dict[Key, Column]:
        """A one-row column for each input that `row` has."""
        columns = zip(self.types, self._row_runner.read(row))
        return {key: column for key, column in columns if column is not None}

    @cached_property
    def _row_runner(self) -> _native.RowRunner:
        inputs = [(name_of(key), layout_of(type), type.kind) for key, type in self.types.items()]
        layouts = (layout for _, layout in self.plan.outputs)
        outputs = [(name, layout, layout.type.kind) for name, layout in zip(self.outputs, layouts)]
        return _native.RowRunner(self._compiled, inputs, outputs, _to_column, _to_own_value)

    def _explain(self, failure: Failure, place: str = "") -> DataError:
        placed = self.plan.steps[failure.step]
        error = DataError(place + blame(word_failure(placed.step, failure), placed.owner))
        error.__cause__ = failure.error and failure.error.__cause__
        return error


def _to_column(value: Any, type: Type, name: str) -> Column:
    return typed_rows([value], type, name)


def _to_own_value(column: Column, name: str) -> Any:
    return to_value(column.copy(), name)  # Two outputs may be the same memory.


def blame(problem: str, node: Node) -> str:
    """With the features that `node` comes from, and the user's line."""
    if not isinstance(problem, Named) and (names := feature_names(node)) not in ([], ["value"]):
        problem = f"Feature {show_all(names, 5)}: {problem}"
    return f"{problem} (from {node.line})" if node.line else problem
