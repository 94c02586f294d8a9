"""The ways to batch, each composed of a grouping stage and a map."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fullpass._columns.nest import Key, Nest, map_leaves, name_of
from fullpass._columns.pad import KEEP
from fullpass._columns.types import UNIFORM, Level, Type
from fullpass._dataset.functions import conform_stage, trace_scalar
from fullpass._errors import Error, integer, no_such, show
from fullpass._expr import ops
from fullpass._expr.expr import Expr, apply, lift
from fullpass._graph.node import Node
from fullpass._mappers.buckets import apply_buckets
from fullpass._ops.elementwise import Check
from fullpass._ops.nesting import Conform, Pad, Rectangular
from fullpass._stages.batching import Batch, Unbatch
from fullpass._stages.grouping import Buckets
from fullpass._stages.mapping import Map, input_nodes, map_nodes
from fullpass._stages.stage import Stage


def group(stage: Stage, sizes: Any, drop_remainder: bool, method: str) -> Stage:
    given = (
        sizes if method == "rebatch" and isinstance(sizes, list | tuple | np.ndarray) else [sizes]
    )
    checked = tuple(integer("batch_size", size, 1, 2**60) for size in given)
    if not checked or any(type.dtype == "dataset" for type in stage.types.values()):
        raise Error(
            f"{method} needs a batch size, and elements that are not windows (see flat_map)."
        )
    return Batch(stage, checked, bool(drop_remainder), method)


def stack(batches: Stage) -> Stage:
    """Batches that are checked to be rectangular, where their types do not already say so."""

    def needs_check(type: Type) -> bool:
        return any(level.size is None and not level.ragged for level in type.levels[1:])

    def check(_: Key, node: Node) -> Node:
        return Node(Rectangular(), node) if needs_check(node.type) else node

    if not any(map(needs_check, set(batches.types.values()))):
        return batches
    return map_nodes(batches, lambda nodes: map_leaves(check, nodes))


def as_ragged(stage: Stage) -> Stage:
    def ragged(level: Level) -> Level:
        return level if level.size is not None else Level(None, True, level.items)

    return conform_stage(
        stage, {k: t.with_levels(list(map(ragged, t.levels))) for k, t in stage.types.items()}
    )


def unbatch(stage: Stage) -> Stage:
    for key, type in stage.types.items():
        if not type.levels:
            raise Error(f"unbatch needs a first axis, but {name_of(key)!r} is a single {type}.")
    if len({type.shape[0] for type in stage.types.values()} - {None}) > 1 or not stage.types:
        raise Error("unbatch needs features whose first axes have one size.")
    return Unbatch(stage)


def setting_of(argument: Any, name: str) -> Callable[[Key], Any]:
    """Each leaf's part of an argument that mirrors the element. A dict may leave features out."""

    def setting(key: Key) -> Any:
        nest = argument
        for part in key:
            if isinstance(nest, Mapping):
                nest = nest.get(part)
            elif isinstance(nest, tuple | list) and isinstance(part, int) and part < len(nest):
                nest = nest[part]
            elif nest is not None and name != "padding_values":  # One value may serve them all.
                raise Error(f"{name} must have the structure of an element, not {show(argument)}.")
        return nest

    return setting


def _pad_nodes(nodes: Nest, shapes: Any, values: Any, *least: Expr) -> Nest:
    for name, argument in (("padded_shapes", shapes), ("padding_values", values)):
        named = isinstance(argument, Mapping) and isinstance(nodes, dict)
        if named and (unknown := set(argument) - set(nodes)):
            raise Error(f"In {name}: {no_such('feature', unknown.pop(), nodes)}")

    def pad(key: Key, node: Node) -> Node:
        x, rank = Expr(node), len(node.type.levels) - 1
        shape = setting_of(shapes, "padded_shapes")(key)
        shape = x.shape[1:] if shape is None else [shape] if isinstance(shape, int) else list(shape)
        if len(shape) != rank:
            raise Error(
                f"The padded shape {shape} does not have the {rank} axes of {name_of(key)!r}."
            )
        if not rank:
            return node
        sizes = [
            None if size in (None, -1) else integer("A padded size", size, 0) for size in shape
        ]
        if least:  # An axis that `shapes` leaves open grows to the boundary, even if it is fixed.
            batch, *own = node.type.levels
            levels = [
                UNIFORM if n is None and a.size is not None else a for a, n in zip(own, sizes)
            ]
            x = apply(Conform(node.type.with_levels([batch, *levels]), name_of(key)), x)
        value = setting_of(values, "padding_values")(key)
        fill = ops.filler(x) if value is None else lift(value, node.type.dtype)
        if fill.shape:
            raise Error(f"The padding of {name_of(key)!r} must be one value, not {show(value)}.")
        return apply(Pad((KEEP, *sizes)), x, fill, *least)._node

    return map_leaves(pad, nodes)


def pad_batches(batches: Stage, shapes: Any, values: Any) -> Stage:
    return map_nodes(batches, lambda nodes: _pad_nodes(nodes, shapes, values))


def batch_by_key(stage: Stage, key: Expr, size: Expr, drop_remainder: bool, method: str) -> Stage:
    """Batches of ((key, size), element), of elements that share a key."""
    key = apply(Check(f"{method} met a null key or length."), key, ~ops.is_null(key))
    extra = ops.cast(key, "int64")._node, ops.cast(size, "int64")._node
    return Buckets(Map(stage, (extra, input_nodes(stage))), bool(drop_remainder), method)


def by_length(
    stage: Stage,
    length_of: Callable[..., Any],
    boundaries: Sequence[int],
    sizes: Sequence[int],
    shapes: Any,
    values: Any,
    to_boundary: bool,
    no_padding: bool,
    drop_remainder: bool,
) -> Stage:
    if len(sizes) != len(boundaries) + 1:
        raise Error(
            f"{len(boundaries)} bucket_boundaries need {len(boundaries) + 1} bucket_batch_sizes."
        )
    edges = np.array([integer("A bucket boundary", edge) for edge in boundaries], np.int64)
    bucket = apply_buckets(Expr(trace_scalar(length_of, stage, "iu", "integer")), edges)
    if to_boundary:
        problem = "With pad_to_bucket_boundary, every length must be below the last boundary."
        bucket = apply(Check(problem), bucket, bucket < len(edges))
    size = lift(np.array([integer("A bucket's batch size", n, 1) for n in sizes]))[bucket]
    batches = batch_by_key(stage, bucket, size, drop_remainder, "bucket_by_sequence_length")
    (buckets, _), nodes = input_nodes(batches)
    if no_padding:
        return stack(Map(batches, nodes))
    least = [lift(edges - 1)[Expr(buckets)[0]]] if to_boundary else []
    return Map(batches, _pad_nodes(nodes, shapes, values, *least))
