"""What a stage is, and how its blocks are made in parallel."""

import functools
import itertools
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, TypeAlias, TypeVar

from fullpass._columns.block import Block
from fullpass._columns.column import Column
from fullpass._columns.nest import Key, Nest, leaves
from fullpass._columns.types import Type
from fullpass._errors import DataError, is_skippable
from fullpass._exec.workers import Workers
from fullpass._graph.digest import Digest
from fullpass._stages.context import Context, Epochs, Skipped

T = TypeVar("T")
K = TypeVar("K")
INFINITE, UNKNOWN = -1, -2
State: TypeAlias = Any  # A position, as plain JSON. None is the start.
Task: TypeAlias = Callable[[], Block]
Blocks: TypeAlias = Generator[tuple[Block, State], None, None]
Tasks: TypeAlias = Iterator[tuple[Task, State]]
LOCATION = {"location": True}  # As a field's metadata: it differs for a copy of the same data.


class InputFile(Protocol):
    """What stages use of a `File`, which is defined in a layer above them."""

    @property
    def path(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def name(self) -> str: ...
    @property
    def relative(self) -> str: ...
    @property
    def location(self) -> str: ...
    @property
    def uri(self) -> str | None: ...
    def stamp(self) -> tuple[Any, ...]: ...
    def check(self) -> None: ...
    def sample(self) -> str: ...


class cached(functools.cached_property[T]):
    """A `cached_property` without Python 3.11's lock, which all instances share.

    That lock would deadlock: finding a stage's types may run threads that ask for other types.
    """

    def __get__(self, stage: Any, owner: type | None = None) -> T:  # type: ignore[override]
        if stage is None:
            return self  # type: ignore[return-value]
        value = vars(stage)[self.attrname] = self.func(stage)
        return value


class Unpickled(dict[K, T]):
    """A dict that a stage fills as it runs, and that is empty in a pickled copy."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Unpickled, ()


@dataclass(frozen=True)
class Share:
    """One of `count` parts of the data."""

    index: int
    count: int
    equal: bool = False
    among_ranks: bool = False  # The other parts go to other ranks, whose fresh seeds differ.
    # A file that cannot be entered midway goes to one share. Otherwise each would read all of it.
    whole_files: bool = False
    skips_damage: bool = False  # With `whole_files`: a later stage ignores errors.


class TaskFailure(Exception):
    """A task failed at an element. The block holds those before it."""

    def __init__(self, block: Block, error: Exception) -> None:
        self.block, self.error = block, error


class Divided(Exception):
    """A task's result would take too much memory. These tasks make it in pieces."""

    def __init__(self, tasks: Sequence[Callable[[], Any]]) -> None:
        self.tasks = tasks


def _timed(method: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    """A stage's `run` or `tasks` on the iterator's stopwatch, so no stage need time itself."""

    @functools.wraps(method)
    def call(stage: "Stage", state: State, context: Context) -> Iterator[Any]:
        if (watch := context.stopwatch) is None or stage not in watch.seconds:
            return method(stage, state, context)
        items = watch.iterate(stage, watch.call(stage, method, stage, state, context))
        if method.__name__ == "run":
            return items
        return ((functools.partial(watch.call, stage, task), after) for task, after in items)

    return call


@dataclass(frozen=True, eq=False)
class Stage:
    """One step of a pipeline. Subclasses define `run`, or `tasks` if blocks can be made at once.

    Each block comes with the state that resumes after it. That state holds only once a later block
    or the end has been seen, because a block may have been cut short by an error.
    """

    # The method that users know it by. It is a field where several methods share a class.
    label = ""
    only_waits: ClassVar[bool] = False  # For another thread, so its time is not its own.
    saved_as: ClassVar[str]  # Its name in hashes, which a class must keep if it is renamed.

    def __init_subclass__(cls) -> None:
        cls.saved_as = vars(cls).get("saved_as", cls.__name__)
        for name in vars(cls).keys() & {"run", "tasks"}:
            setattr(cls, name, _timed(vars(cls)[name]))

    @property
    def spec(self) -> Nest:
        """The structure of an element, with a `Type` at each leaf."""
        raise NotImplementedError

    @cached
    def types(self) -> dict[Key, Type]:
        return leaves(self.spec)

    @property
    def cardinality(self) -> int:
        return UNKNOWN

    @property
    def batched(self) -> bool:
        """Whether each element is a batch of earlier elements."""
        return False

    @property
    def parallel(self) -> bool:
        """Whether `tasks` holds work that is worth another thread."""
        return False

    @property
    def name(self) -> str:
        return self.label

    @property
    def state_is_row(self) -> bool:
        """Whether the state before an element is simply its number."""
        return False

    @property
    def varies(self) -> bool:
        """Whether this step leaves the order or the choice of elements to chance."""
        return bool(self.find_fields(Epochs))

    @property
    def rounds(self) -> int:
        """How many epochs of its sources one run takes."""
        return 1

    def input_files(self) -> Sequence[InputFile]:
        """The files that this stage itself reads."""
        return ()

    def listed_files(self) -> Sequence[InputFile]:
        """The files whose names this stage yields."""
        return ()

    def marks(self) -> dict[str, str]:
        """For a saved state: what the stage has learned of its data only by running."""
        return {}

    def expect(self, marks: Mapping[str, str] | None) -> None:
        """Hold the next run to the `marks` of a loaded state. One of format 1 has None."""

    def ends(self, trusting: bool) -> bool:
        """Whether a run is sure to end. With `trusting`, the user's Python is assumed to end."""
        if (count := self.cardinality) != UNKNOWN:
            return count != INFINITE
        return all(source.ends(trusting) for source in self.upstream())

    def run(self, state: State, context: Context) -> Blocks:
        skip = 0
        if isinstance(state, dict) and state.get("within") == self._depth:
            state, skip = state["before"], state["rows"]
        tasks = self.tasks(state, context)
        for task, after in context.workers.run_in_order(tasks) if self.parallel else tasks:
            if context.stopwatch:  # The task times itself, maybe on another thread.
                task = functools.partial(context.stopwatch.call, None, task)
            done = 0
            for piece, last in run_pieces(task, context.workers):
                for block in run_task(piece):
                    start, done = max(skip - done, 0), done + block.rows
                    if last:
                        state, skip, done = after, max(skip - done, 0), 0
                    yield block.slice(start), self._position(state, max(done, skip))

    def _position(self, state: State, rows: int) -> State:
        """`rows` elements after `state`, as between two pieces of a block."""
        return {"within": self._depth, "before": state, "rows": rows} if rows else state

    @cached
    def _depth(self) -> int:
        """It tells this stage's positions from those that it passes on."""
        return len(self.walk())

    def tasks(self, state: State, context: Context) -> Tasks:
        return ((as_task(block), after) for block, after in self.run(state, context))

    def divide(self, share: Share) -> "Stage | None":
        """A share of its elements, if this stage has a way of its own to make one."""
        return None

    def order(self, context: Context) -> Sequence[int]:
        """For a source of files: their numbers, in the order that this epoch reads them."""
        raise NotImplementedError

    def empty(self, context: Context) -> Block:
        return Block.empty({key: self.types[key] for key in context.wanted})

    def blank(self) -> Block:
        """One element of zeros, on which to try a function if the dataset is empty."""
        return Block({key: Column.blank(type, 1) for key, type in self.types.items()}, 1)

    def find_fields(self, kind: type[T]) -> list[T]:
        """The values of this class among the stage's fields, alone or in tuples."""
        found: list[T] = []
        for name in self.__dataclass_fields__:
            if isinstance(value := vars(self).get(name), kind):
                found.append(value)
            elif type(value) is tuple and value and isinstance(value[0], kind):
                found += value
        return found

    def upstream(self) -> list["Stage"]:
        return self.find_fields(Stage)

    def walk(self) -> list["Stage"]:
        """Every stage of the pipeline, sources first."""
        found: dict[Stage, None] = {}
        path = [(self, iter(self.upstream()))]
        while path:  # Without recursion, as a pipeline may be hundreds of stages deep.
            _, sources = path[-1]
            if (source := next(sources, None)) is None:
                found[path.pop()[0]] = None
            elif source not in found:
                path.append((source, iter(source.upstream())))
        return list(found)


class HasStage:
    """The base of `Dataset`, by which the layers below it recognize one."""

    _stage: Stage


@dataclass(frozen=True, eq=False)
class Downstream(Stage):
    """A stage with one source, whose elements it passes on unless it says otherwise."""

    divisible: ClassVar[bool] = False  # A share of its source gives a share of its elements.
    keeps_equal: ClassVar[bool] = False  # Shares of equal sizes stay equal.
    keeps_count: ClassVar[bool] = False  # It has as many elements as its source.
    blockwise: ClassVar[bool] = False  # It makes each block of one block, and adds no state.
    source: Stage

    @property
    def spec(self) -> Nest:
        return self.source.spec

    @property
    def cardinality(self) -> int:
        return self.source.cardinality if self.keeps_count else UNKNOWN

    @property
    def batched(self) -> bool:
        return self.source.batched

    def blank(self) -> Block:
        # Only the stage that makes windows knows what they hold.
        return self.source.blank() if self.types == self.source.types else super().blank()

    def passes(self, share: Share) -> bool:
        """Whether the share may be taken upstream of this stage."""
        return self.keeps_equal if share.equal else self.divisible

    def with_source(self, source: Stage) -> Stage:
        """The same stage on other elements of the same type."""
        return replace(self, source=source)


@dataclass(frozen=True, eq=False)
class Replayed(Downstream):
    """A stage that has no position. Resuming runs it again, and skips what was yielded."""

    def blocks(self, context: Context) -> Iterator[Block]:
        raise NotImplementedError

    def run(self, state: State, context: Context) -> Blocks:
        return replay(self.blocks(context), state)


def replay(blocks: Iterator[Block], state: State) -> Blocks:
    """Skip the first `state` rows. Each block's state is the number of rows so far."""
    seen, done = 0, state or 0
    for block in blocks:
        start, seen = max(done - seen, 0), seen + block.rows
        yield block.slice(start), max(seen, done)


def run_pieces(
    task: Callable[[], T], workers: Workers, last: bool = True
) -> Iterator[tuple[Callable[[], T], bool]]:
    """Run the task or, if it divides, its pieces. Each comes with whether it is the last."""
    workers.check()
    try:
        outcome, pieces = as_task(task()), None
    except Divided as divided:
        pieces = divided.tasks
    except TaskFailure as failure:
        outcome, pieces = _failing(failure.block, failure.error), None
    if pieces is None:
        yield outcome, last
        return
    for piece, number in workers.run_in_order(zip(pieces, itertools.count(1))):
        yield from run_pieces(piece, workers, last and number == len(pieces))


def _failing(block: Block, error: Exception) -> Callable[[], Any]:
    return functools.partial(fail_or_skip, block, error, None)


def run_task(task: Task) -> Iterator[Block]:
    """Yield the task's block. If it fails at an element, yield those before it and then raise."""
    try:
        block, error = task(), None
    except TaskFailure as partial:
        block, error = partial.block, partial.error
    yield block
    if error is not None:
        raise error


def as_task(result: T) -> Callable[[], T]:
    return lambda: result


def chain_task(task: Task, function: Callable[[Block], Block]) -> Task:
    def run() -> Block:
        try:
            block = task()
        except Divided as divided:
            raise Divided([chain_task(piece, function) for piece in divided.tasks]) from None
        except TaskFailure as partial:
            try:
                raise TaskFailure(function(partial.block), partial.error) from None
            except Divided as divided:
                nothing = function(partial.block.slice(0, 0))
                raise Divided([*divided.tasks, _failing(nothing, partial.error)]) from None
        return function(block)

    return run


def join_tasks(tasks: list[Task]) -> Task:
    def join() -> Block:
        blocks = list[Block]()
        try:
            for task in tasks:
                blocks.append(task())
        except TaskFailure as partial:
            raise TaskFailure(Block.concat([*blocks, partial.block]), partial.error) from None
        except DataError as error:
            if not blocks:
                raise
            raise TaskFailure(Block.concat(blocks), error) from None
        return Block.concat(blocks)

    return tasks[0] if len(tasks) == 1 else join


def by_element(function: Callable[[Block], Block], block: Block, skipped: Skipped | None) -> Block:
    """`function` on a block. If it fails, halving finds the element that is to blame."""
    try:
        return function(block)
    except DataError as error:
        if not block.rows:
            raise
        if block.rows == 1:
            located = DataError(f"{block.origin.place(0)}: {error}") if block.origin else error
            located.__cause__ = error.__cause__
            # Only the user's Python, which is then the cause, may fail on other rows next time.
            which = Digest().of(block) if skipped and error.__cause__ else None
            return fail_or_skip(function(block.slice(0, 0)), located, skipped, which)
    halves = block.slice(0, block.rows // 2), block.slice(block.rows // 2)
    return join_tasks([functools.partial(by_element, function, half, skipped) for half in halves])()


def fail_or_skip(
    before: Block, error: Exception, skipped: Skipped | None, which: Hashable = None, count: int = 1
) -> Block:
    """An element after those in `before` has failed: raise there, or count it and go on."""
    if skipped is None or not is_skippable(error):
        raise TaskFailure(before, error)
    skipped.add(error, which, count)
    return before
