"""Tracing a formula once. A wide table passes thousands of features through the same one."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fullpass._expr.expr import Expr, Value
from fullpass._expr.tracing import current_trace, user_line
from fullpass._graph.node import Input, Node, walk


class _Traced(NamedTuple):
    args: Sequence[Node]
    nodes: list[Node]  # Those that depend on the arguments, in order. The last is the result.


def formula(function: Callable[..., Value]) -> Callable[..., Value]:
    """For a function of element-wise ops. Called again on the same types, it copies its nodes.

    It takes traced values by position, and hashable options by keyword.
    """

    @functools.wraps(function)
    def call(*values: Expr, **options: object) -> Value:
        args, known = [value._node for value in values], current_trace().formulas
        if any(arg.value is not None for arg in args):
            return function(*values, **options)
        key = function, *options.items(), *[arg.type for arg in args]
        if (traced := known.get(key)) is not None:
            return Expr(_copy_nodes(traced, args))
        result = function(*values, **options)
        if key not in known:
            known[key] = _record(function, args, options)
        return result

    return call


def _record(function: Callable[..., Value], args: Sequence[Node], options: Any) -> _Traced | None:
    """None unless all its ops are simple. Stand-ins keep the arguments apart from its own nodes."""
    inputs = [Node(Input(("", at), arg.type)) for at, arg in enumerate(args)]
    result = function(*map(Expr, inputs), **options)._node
    nodes = [node for node in walk([result]) if node.value is None and node not in inputs]
    return _Traced(inputs, nodes) if nodes and all(node.op.is_simple for node in nodes) else None


def _copy_nodes(traced: _Traced, args: Sequence[Node]) -> Node:
    new, line = dict(zip(traced.args, args)), user_line()
    for node in traced.nodes:
        new[node] = node.copy(tuple(map(new.get, node.args, node.args)), line)
    return new[node]
