"""Lowering like nodes once. A wide table passes thousands of features through the same few ops."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from fullpass._columns.plan import Plan
from fullpass._columns.slots import Slot, Step, find_steps
from fullpass._columns.types import Type
from fullpass._graph.node import Node

_new_slot = partial(tuple.__new__, Slot)  # Slot's own constructor is Python, and takes far longer.


# A slot by its place among the arguments and then all results, after its type if that is another.
_Use = tuple[Type | None, int]


class _Pattern(NamedTuple):
    steps: list[tuple[Step, list[_Use]]]
    result: _Use


class Patterns:
    """The steps of each simple op on each list of types, to be copied for other arguments."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._known: dict[tuple[Any, ...], _Pattern | None] = {}

    def lower(self, node: Node, args: Sequence[Slot]) -> Slot:
        """The node's result. Its steps are added to the plan."""
        key = node.op, *[(arg.type, type(arg.source)) for arg in args]
        if (pattern := self._known.get(key)) is not None:
            steps, result = _copy_steps(pattern, args)
            self._plan.place(steps, node)
            return result
        [result] = node.lower([node], args)
        if key not in self._known:
            self._known[key] = _find_pattern(args, result)
        self._plan.add_steps(result, node)
        return result


def _find_pattern(args: Sequence[Slot], result: Slot) -> _Pattern | None:
    """None unless the steps take each of the arguments, as it is, and no other value."""
    given = {arg[1:] for arg in args}
    steps = find_steps(result, {source for source, _ in given if isinstance(source, Step)})
    taken = {slot[1:] for step in steps for slot in step.args if slot.source not in steps}
    if taken != given or len(given) != len(args):
        return None
    slots = [*args, *(Slot(t, step, at) for step in steps for at, t in enumerate(step.results))]

    def locate(slot: Slot) -> _Use:
        at = [other[1:] for other in slots].index(slot[1:])
        return None if slot.type is slots[at].type else slot.type, at

    return _Pattern([(step, list(map(locate, step.args))) for step in steps], locate(result))


def _copy_steps(pattern: _Pattern, args: Sequence[Slot]) -> tuple[list[Step], Slot]:
    slots, steps = list(args), []
    for step, uses in pattern.steps:
        own = [slots[at] if type is None else slots[at]._replace(type=type) for type, at in uses]
        copy = Step(
            step.kernel, own, step.results, step.numbers, step.texts, step.problems, step.callback
        )
        steps.append(copy)
        for number, result in enumerate(step.results):
            slots.append(_new_slot((result, copy, number)))
    type, at = pattern.result
    return steps, slots[at] if type is None else slots[at]._replace(type=type)
