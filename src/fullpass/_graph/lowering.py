"""Lowering like nodes once. A wide table passes thousands of features through the same few ops."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from fullpass._columns.slots import Slot, Step, find_steps
from fullpass._columns.types import Type
from fullpass._graph.node import Node

_new_slot = partial(tuple.__new__, Slot)  # Slot's own constructor is Python, and takes far longer.


class _Pattern(NamedTuple):
    """Slots are given by their type, and their place among the arguments and then all results."""

    steps: list[tuple[Step, list[tuple[Type, int]]]]
    result: tuple[Type, int]


class Patterns:
    """The steps of each simple op on each list of types, to be copied for other arguments."""

    def __init__(self) -> None:
        self._known: dict[tuple[Any, ...], _Pattern | None] = {}

    def lower(self, node: Node, args: Sequence[Slot]) -> Slot:
        key = node.op, *[(arg.type, type(arg.source)) for arg in args]
        if (pattern := self._known.get(key)) is not None:
            return _copy_steps(pattern, args)
        [result] = node.lower([node], args)
        if key not in self._known:
            self._known[key] = _find_pattern(args, result)
        return result


def _find_pattern(args: Sequence[Slot], result: Slot) -> _Pattern | None:
    """None unless the steps take each of the arguments, as it is, and no other value."""
    given = {arg[1:] for arg in args}
    steps = find_steps(result, {source for source, _ in given if isinstance(source, Step)})
    taken = {slot[1:] for step in steps for slot in step.args if slot.source not in steps}
    if taken != given or len(given) != len(args):
        return None
    sources = [arg[1:] for arg in args]
    sources += [(step, number) for step in steps for number in range(len(step.results))]

    def locate(slot: Slot) -> tuple[Type, int]:
        return slot.type, sources.index(slot[1:])

    return _Pattern([(step, list(map(locate, step.args))) for step in steps], locate(result))


def _copy_steps(pattern: _Pattern, args: Sequence[Slot]) -> Slot:
    sources: list[tuple[Any, ...]] = [arg[1:] for arg in args]
    for step, uses in pattern.steps:
        own = [_new_slot((type, *sources[place])) for type, place in uses]
        copy = Step(
            step.kernel, own, step.results, step.numbers, step.texts, step.problems, step.callback
        )
        for number in range(len(step.results)):
            sources.append((copy, number))
    type, place = pattern.result
    return _new_slot((type, *sources[place]))
