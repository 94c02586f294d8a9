"""Steps in order, on numbered slots: what the runtime's interpreter runs."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import lru_cache, partial
from typing import Any, NamedTuple

from fullpass import _native
from fullpass._columns.column import Column
from fullpass._columns.slots import Layout, Slot, Step, find_steps, layout_of
from fullpass._columns.strings import Strings
from fullpass._columns.types import Type
from fullpass._errors import show


class OnFailure(IntEnum):
    """See cpp/runtime/interpreter.h."""

    ABORT = 0
    STOP = 1
    SKIP = 2


class Placed(NamedTuple):
    """A step with the numbers of its slots."""

    step: Step
    args: tuple[int, ...]
    first_result: int
    owner: Any  # Whatever the step was added for.


_new_placed = partial(tuple.__new__, Placed)  # Its own constructor is Python, and far slower.


@lru_cache(256)
def _lay_out(*types: Type) -> tuple[list[Layout], tuple[Any, ...]]:
    """Their layouts, and what the runtime sees of those."""
    layouts = list(map(layout_of, types))
    return layouts, tuple((layout.stored, layout.shape) for layout in layouts)


def native_step(step: Step, args: Sequence[int], first_result: int) -> tuple[Any, ...]:
    host = None
    if step.kernel == "lookup":
        step.args[1].value.values.table()  # The runtime finds it with the keys.
    if step.callback is not None:
        whole = step.kernel == "py_function"  # The others see flat values.
        types = (arg.type if whole else arg.type.with_levels(()) for arg in step.args)
        host = step.callback, list(map(layout_of, types))
    return step.kernel, args, first_result, len(step.results), step.numbers, step.texts, host


class Plan:
    """Equal steps on equal arguments are placed once."""

    def __init__(self) -> None:
        self.layouts: list[Layout] = []
        self.inputs: list[int] = []
        self.outputs: list[tuple[int, Layout]] = []
        self.constants: list[tuple[int, Column]] = []
        self.steps: list[Placed] = []
        self._firsts: dict[Step, int] = {}
        self._by_content: dict[Any, int] = {}

    def add_input(self, type: Type) -> Slot:
        step = Step("input", (), (type,))
        self._firsts[step] = self._add_slots([layout_of(type)])
        self.inputs.append(self._firsts[step])
        return Slot(type, step)

    def add_steps(self, slot: Slot, owner: Any) -> None:
        """Those that `slot` needs, and that the plan lacks."""
        self.place(find_steps(slot, self._firsts), owner)

    def place(self, steps: Iterable[Step], owner: Any) -> None:
        """Each of them must come after its arguments."""
        for step in steps:
            args, (layouts, stored) = tuple(map(self._number, step.args)), _lay_out(*step.results)
            content = step.kernel, args, stored, *step.numbers, *step.texts, step.callback
            first = self._firsts[step] = self._by_content.setdefault(content, len(self.layouts))
            if first == len(self.layouts):
                self.layouts += layouts
                self.steps.append(_new_placed((step, args, first, owner)))

    def add_output(self, slot: Slot, type: Type) -> None:
        self.outputs.append((self._number(slot), layout_of(type)))

    def _add_slots(self, layouts: Sequence[Layout]) -> int:
        self.layouts += layouts
        return len(self.layouts) - len(layouts)

    def _number(self, slot: Slot) -> int:
        if isinstance(column := slot.source, Step):
            return self._firsts[column] + slot.result
        layout, content = layout_of(slot.type), column
        if not (column.offsets or column.valid is not None or isinstance(column.values, Strings)):
            content = layout.stored, column.values.tobytes()  # type: ignore[assignment]
        if content not in self._by_content:
            self._by_content[content] = self._add_slots([layout])
            self.constants.append((self._by_content[content], column))
        return self._by_content[content]

    def compile(self) -> _native.Plan:
        steps = [native_step(*placed[:3]) for placed in self.steps]
        return _native.Plan(self.layouts, self.inputs, self.outputs, self.constants, steps)

    def lines(self, inputs: Sequence[str], outputs: Sequence[str]) -> Iterator[str]:
        """The plan as text, given the names of its inputs and outputs."""
        for number, name in zip(self.inputs, inputs):
            yield f"%{number} = input {name!r} : {self.layouts[number].type}"
        constants = dict(self.constants)
        for number, column in self.constants:
            if column.offsets:
                del constants[number]
                yield f"%{number} = constant : {column.type}"

        def name_of(number: int) -> str:
            return _literal(constants[number]) if number in constants else f"%{number}"

        for step, args, first, _ in self.steps:
            results = ", ".join(f"%{first + i}" for i in range(len(step.results)))
            texts = (show(text.decode(errors="replace"), 40) for text in step.texts)
            parameters = ", ".join([*map(str, step.numbers), *texts])
            call = f"{step.kernel}{f'[{parameters}]' if parameters else ''}"
            types = ", ".join(map(str, step.results))
            yield f"{results} = {call}({', '.join(map(name_of, args))}) : {types}"
        for (number, _), name in zip(self.outputs, outputs):
            yield f"output {name!r} = {name_of(number)}"


def _literal(column: Column) -> str:
    if not column.validity()[0]:
        return "null"
    if isinstance(column.values, Strings):
        return show(column.values.to_list(column.type.kind == "T")[0], 40)
    return str(column.values[0])
