"""Folding what follows from analyzers' results, for many features at once."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence

from fullpass._columns.column import Column
from fullpass._columns.slots import slot_of
from fullpass._errors import DataError
from fullpass._graph.node import Node


def fold_alike(nodes: Iterable[Node], results: Mapping[Node, Node]) -> dict[Node, Node]:
    """`results`, and a folded node for each scalar that follows from them by arithmetic.

    `nodes` come after their arguments. Those with equal ops and types run as the rows of one call.
    """
    new, depths, waves = dict(results), dict.fromkeys(results, 0), list[list[Node]]()
    for node in nodes:
        if node.type.constant and node.value is None and node.op.is_simple and not node.type.levels:
            below = [depths.get(arg, -1) if arg.value is None else 0 for arg in node.args]
            if min(below) >= 0:
                depths[node] = (depth := max(below)) + 1
                waves += [[]] * (depth == len(waves))
                waves[depth].append(node)
    for wave in waves:
        alike: dict[tuple[object, ...], dict[Node, tuple[Node, ...]]] = {}
        for node in wave:
            args = tuple(map(new.get, node.args, node.args))
            alike.setdefault((node.op, *[arg.type for arg in args]), {})[node] = args
        for group in alike.values():
            first = Node((node := next(iter(group))).op, *group[node], line=node.line)
            for (node, args), value in zip(group.items(), _fold_rows(first, [*group.values()])):
                if value is None:
                    new[node] = Node(node.op, *args, line=node.line)
                else:
                    new[node] = first.copy(args, node.line, value)
    return new


def _fold_rows(first: Node, rows: Sequence[Sequence[Node]]) -> Sequence[Column | None]:
    """The first node's op on each list of arguments. None leaves it, and any error, to the node."""
    if len(rows) > 1:
        with contextlib.suppress(DataError):
            op, type = first.op, first.type
            columns = (
                Column.concat([arg.value for arg in args if arg.value]) for args in zip(*rows)
            )
            slots = [slot_of(column.with_type(column.type.as_rows())) for column in columns]
            result = op.lower(type.as_rows(), *slots).value
            if result.valid is None and type.kind in "biuf":
                return [Column(type, value) for value in result.values[:, None]]
            return [result.slice(row, row + 1).with_type(type) for row in range(len(rows))]
    return [None] * len(rows)
