"""Threads. Results always come in order, so their number never changes an answer."""

import collections
import itertools
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from fullpass._exec.machine import thread_count

T = TypeVar("T")
S = TypeVar("S")


class Stopped(BaseException):
    """The consumer has left. It unwinds a background thread, and no user ever sees it."""


def is_pool_thread() -> bool:
    return threading.current_thread().name.startswith("fullpass_")


@dataclass(eq=False)
class _Queue:
    """What a background thread has made of one generator, and nobody has taken yet."""

    items: collections.deque[tuple[Any, int]] = field(default_factory=collections.deque)
    nbytes: int = 0
    ended: bool = False  # By the generator, or by the consumer.
    error: BaseException | None = None


class Workers:
    """The threads of one iteration. None starts until there are two things to do."""

    def __init__(self, siblings: int = 1) -> None:
        self._siblings, self._count = siblings, 0
        self._pools: dict[str, ThreadPoolExecutor] = {}
        self._reading: set[_Queue] = set()  # Those of `read_ahead`, which share one budget.
        self._threads: list[threading.Thread] = []
        self._background: set[threading.Thread] = set()
        self._changed = threading.Condition()
        self._stopped = False

    @property
    def count(self) -> int:
        self._count = self._count or thread_count(self._siblings)
        return self._count

    @property
    def readers(self) -> int:
        """How many more threads may copy bytes out of files. Uncached ones take half the work."""
        return -(-self.count // 2)

    def check(self) -> None:
        if self._stopped:
            raise Stopped

    def submit(self, task: Callable[[], T]) -> "Future[T]":
        return self._submit_to("fullpass", self.count, task)

    def submit_read(self, task: Callable[[], T]) -> "Future[T]":
        """Reads have their own pool, or they would wait behind the tasks that they are to feed."""
        return self._submit_to("fullpass-read", self.readers, task)

    def _submit_to(self, name: str, size: int, task: Callable[[], T]) -> "Future[T]":
        with self._changed:
            self.check()
            if name not in self._pools:
                self._pools[name] = ThreadPoolExecutor(
                    size, name, lambda: self._threads.append(threading.current_thread())
                )
            return self._pools[name].submit(task)

    def run_in_order(
        self, tasks: Iterable[tuple[Callable[[], T], S]]
    ) -> Generator[tuple[Callable[[], T], S], None, None]:
        """Yield the tasks in order, while the next few already run on the pool."""
        if self.count == 1:
            yield from tasks
            return
        source, pending = iter(tasks), collections.deque[tuple[Any, S]]()
        failure: list[Exception] = []
        try:
            for depth in itertools.count(2):  # Read few tasks ahead at first, for a quick start.
                try:
                    for task in itertools.islice(source, min(depth, self.count + 2) - len(pending)):
                        pending.append(task if depth == 2 else (self.submit(task[0]), task[1]))
                except Exception as error:  # It belongs after the results that came before it.
                    failure.append(error)
                if depth == 2 and len(pending) == 2:
                    pending = collections.deque((self.submit(t), state) for t, state in pending)
                if not pending:
                    break
                work, state = pending.popleft()
                yield work.result if isinstance(work, Future) else work, state
            if failure:
                raise failure.pop()
        finally:
            for work, _ in pending:
                if isinstance(work, Future):
                    work.cancel()

    def map(self, function: Callable[[S], T], items: Iterable[S]) -> list[T]:
        items = list(items)
        if self.count == 1 or len(items) < 2:
            return [function(item) for item in items]
        return [f.result() for f in [self.submit(partial(function, item)) for item in items]]

    def prefetch(
        self, items: Generator[T, None, None], size: Callable[[T], int], limit: int
    ) -> Generator[T, None, None]:
        """The items, made by another thread, which waits while `limit` bytes lie unread."""
        queue = _Queue()
        try:
            self._start_filling(queue, items, size, lambda: queue.nbytes < limit)
            yield from self._drain(queue)
        finally:
            self._abandon([queue])

    def read_ahead(
        self, sources: Iterable[Generator[T, None, None]], size: Callable[[T], int], limit: int
    ) -> Generator[T, None, None]:
        """The items of each source in turn, while the next sources run on threads of their own.

        They wait while `limit` bytes lie unread, over all calls of this method. The first source
        never waits with an empty queue, so the others cannot starve it.
        """
        waiting, queues = iter(sources), collections.deque[_Queue]()

        def has_room(queue: _Queue) -> bool:
            starving = not queue.items and queue is queues[0]
            return starving or sum(other.nbytes for other in list(self._reading)) < limit

        def start_next() -> None:
            if len(queues) < self.count and (source := next(waiting, None)):
                with self._changed:
                    queues.append(queue := _Queue())
                    self._reading.add(queue)
                self._start_filling(queue, source, size, partial(has_room, queue))

        try:
            start_next()
            while queues:
                for item in self._drain(queues[0]):
                    yield item
                    start_next()  # One at a time, as the consumer may want only a few items.
                with self._changed:
                    self._reading.discard(queues.popleft())
                    self._changed.notify_all()
                start_next()
        finally:
            self._abandon(queues)

    def _start_filling(
        self,
        queue: _Queue,
        items: Generator[T, None, None],
        size: Callable[[T], int],
        has_room: Callable[[], bool],
    ) -> None:
        changed = self._changed

        def wait_for_room() -> bool:
            with changed:
                changed.wait_for(lambda: queue.ended or self._stopped or has_room())
                return not (queue.ended or self._stopped)

        def fill() -> None:
            try:
                while wait_for_room():
                    item = next(items)
                    with changed:
                        queue.items.append((item, nbytes := size(item)))
                        queue.nbytes += nbytes
                        changed.notify_all()
            except StopIteration:
                pass
            except BaseException as error:
                queue.error = error
            finally:
                items.close()
                with changed:
                    queue.ended = True
                    self._background.discard(thread)
                    changed.notify_all()

        thread = threading.Thread(target=fill, name="fullpass-ahead", daemon=True)
        with changed:
            self.check()
            self._background.add(thread)
            thread.start()

    def _drain(self, queue: _Queue) -> Iterator[Any]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: queue.items or queue.ended or self._stopped)
                self.check()
                if not queue.items:
                    break
                item, nbytes = queue.items.popleft()
                queue.nbytes -= nbytes
                self._changed.notify_all()
            yield item
        if queue.error is not None:
            raise queue.error

    def _abandon(self, queues: Iterable[_Queue]) -> None:
        with self._changed:
            for queue in queues:
                queue.ended = True
                self._reading.discard(queue)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._stopped, background = True, list(self._background)
            self._changed.notify_all()
        # The garbage collector may call this on one of these very threads.
        inside = threading.current_thread().name.startswith("fullpass")
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)
        for thread in () if inside else background + self._threads:
            thread.join(1)  # One that is stuck in the user's own code ends when that returns.
