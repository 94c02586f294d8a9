"""Stages that run a graph on each element."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from fullpass import _native
from fullpass._columns.block import Block
from fullpass._columns.column import Column
from fullpass._columns.nest import Key, Nest, leaves, map_leaves, rebuild
from fullpass._graph.digest import UNHASHED, Digest
from fullpass._graph.node import Graph, Input, Node
from fullpass._graph.program import Outcome, Program
from fullpass._stages import limits
from fullpass._stages.context import Context
from fullpass._stages.stage import (
    Divided,
    Downstream,
    K,
    Share,
    Stage,
    State,
    Tasks,
    cached,
    chain_task,
    fail_or_skip,
)


def input_nodes(stage: Stage) -> Nest:
    """A node for each leaf of the stage's elements."""
    return map_leaves(lambda key, type: Node(Input(key, type)), stage.spec)


def attempt(
    program: Program[K], block: Block, again: Callable[[Block], Any], skip: bool = False
) -> Outcome[K]:
    """Run a program within the budget of memory, or else divide the work: `again` takes a piece."""
    try:
        return program.attempt(block, skip, limits.GROWTH_BYTES if block.rows > 1 else math.inf)
    except _native.OverBudget as over:
        rows = max(min(int(block.rows * limits.BLOCK_BYTES / over.args[0]), block.rows // 2), 1)
    starts = range(0, block.rows, rows)
    raise Divided([partial(_on_slice, again, block, start, start + rows) for start in starts])


def _on_slice(function: Callable[[Block], Any], block: Block, start: int, stop: int) -> Any:
    return function(block.slice(start, stop))


@dataclass(frozen=True, eq=False)
class _PerBlock(Downstream):
    divisible = blockwise = True

    def _chain_tasks(
        self,
        program: Program[Key],
        finish: Callable[[Block, dict[Key, Column]], Block],
        needs: frozenset[Key],
        state: State,
        context: Context,
    ) -> Tasks:
        """`finish` takes the rows that did not fail, and the program's outputs for them."""

        # It is handed itself, as a circle of references would keep the program's tables alive.
        def apply(itself: Callable[..., Block], block: Block) -> Block:
            again = partial(itself, itself)
            columns, kept, error, _ = attempt(program, block, again, context.skipped is not None)
            if kept is None or error is None:
                return finish(block, columns)
            good = finish(block.select(context.wanted & needs).take(kept), columns)
            # The user's Python may fail on other rows in the next pass, which must be noticed.
            failed = np.delete(np.arange(block.rows), kept)
            which = Digest().of(block.take(failed)) if program.calls_python else None
            return fail_or_skip(good, error, context.skipped, which, block.rows - len(kept))

        for task, after in self.source.tasks(state, context.select(needs)):
            yield chain_task(task, partial(apply, apply)), after


@dataclass(frozen=True, eq=False)
class Map(_PerBlock):
    keeps_equal = True
    outputs: Nest  # Of nodes.
    shown_as: str = field(default="", metadata=UNHASHED)  # Empty for a part of another method.

    @property
    def name(self) -> str:
        return self.shown_as

    @cached
    def spec(self) -> Nest:
        return map_leaves(lambda _, node: node.type.as_rows(), self.outputs)

    @property
    def cardinality(self) -> int:
        return self.source.cardinality

    @property
    def parallel(self) -> bool:
        return self.source.parallel or any(node.args for node in leaves(self.outputs).values())

    def tasks(self, state: State, context: Context) -> Tasks:
        outputs = {key: node for key, node in leaves(self.outputs).items() if key in context.wanted}
        if all(isinstance(n.op, Input) and n.op.key == key for key, n in outputs.items()):
            return self.source.tasks(state, context)  # It only leaves features out.
        program = Program(outputs)
        return self._chain_tasks(program, Block.with_columns, program.inputs, state, context)

    def __reduce__(self) -> tuple[Any, ...]:
        """As one graph. Apart, each feature of a record would parse the record again."""
        structure = map_leaves(lambda *_: None, self.outputs)
        return _rebuild_map, (self.source, structure, Graph(leaves(self.outputs)), self.shown_as)


def _rebuild_map(source: Stage, structure: Nest, nodes: Graph, shown_as: str) -> Map:
    return Map(source, rebuild(structure, nodes), shown_as)


@dataclass(frozen=True, eq=False)
class Filter(_PerBlock):
    predicate: Node
    shown_as: str = field(default="filter", metadata=UNHASHED)

    @property
    def name(self) -> str:
        return self.shown_as

    @property
    def parallel(self) -> bool:
        return True

    def tasks(self, state: State, context: Context) -> Tasks:
        program = Program[Key]({(): self.predicate})

        def keep(block: Block, verdicts: dict[Key, Column]) -> Block:
            return block.select(context.wanted).filter(verdicts[()].is_true())

        return self._chain_tasks(program, keep, context.wanted | program.inputs, state, context)

    def passes(self, share: Share) -> bool:
        # Other shares would make other batches, and so other verdicts.
        return not self.batched and super().passes(share)


def map_nodes(stage: Stage, function: Callable[[Nest], Nest]) -> Stage:
    """A step within a method: `function` takes and gives nodes."""
    return Map(stage, function(input_nodes(stage)))


def without_extra(stage: Stage) -> Stage:
    """From pairs of something that a method added and the element, back to the element."""
    return map_nodes(stage, lambda pair: pair[1])
