"""Running a pass, or a writer, as a Beam pipeline of its own."""

import contextlib
import copy
import itertools
import pickle
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import apache_beam as beam
from apache_beam.options import pipeline_options as settings

from fullpass._errors import Error, explain_write_errors, show
from fullpass._exec import engine
from fullpass._exec.machine import thread_count
from fullpass._io.files.paths import open_input
from fullpass._io.files.staging import Place
from fullpass._io.files.stores import call_store
from fullpass._transform.passes.cluster import Steps
from fullpass._transform.passes.jobs import Pass
from fullpass._transform.passes.local import Run
from fullpass.beam._passes import Channel, Sent, conclude_pass, serialize, to_outputs

T = TypeVar("T")
R = TypeVar("R")
_LOCAL_RUNNER = "FnApiRunner"
# The folder `status` holds this file while the driver waits, and a numbered one for each error.
_RUNNING = "running"


class Engine(engine.Engine):
    """Runs on a Beam runner. `options` is a `PipelineOptions`, or a list of Beam's flags.

    Without a runner it runs in this process, opens no port and downloads nothing. A runner on other
    machines needs `--temp_location`: a folder or URI that they and this process can write to.
    """

    def __init__(self, options: Any = ()) -> None:
        self._options = _parse_options(options)
        standard = self._options.view_as(settings.StandardOptions)
        direct = self._options.view_as(settings.DirectOptions)
        # Beam's own default runner downloads a program.
        standard.runner = standard.runner or _LOCAL_RUNNER
        direct.direct_num_workers = direct.direct_num_workers or thread_count()
        self._alone = standard.runner == _LOCAL_RUNNER and direct.direct_num_workers == 1
        runner = standard.runner if isinstance(standard.runner, str) else type(standard.runner)
        local = any(name in str(runner).lower() for name in ("direct", "fnapi", "prism"))
        self._has_run = False
        self._folder = self._options.view_as(settings.GoogleCloudOptions).temp_location
        if self._folder is None and not local:
            raise Error(
                f"The runner {show(standard.runner)} needs --temp_location: a folder or URI that "
                "its workers and this process can write to."
            )

    def _parallelism(self) -> int:
        workers = self._options.view_as(settings.WorkerOptions)
        direct = self._options.view_as(settings.DirectOptions).direct_num_workers
        return int(workers.max_num_workers or workers.num_workers or direct)

    def _run_each(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        def build(numbers: Any, sent: Sent, channel: _Folder) -> None:
            numbers | "Run" >> sent.each(partial(_call, channel))

        return self._run((function, items), len(items), build, len(items))

    def _run_pass(self, work: Pass, run: Run) -> list[Any]:
        def build(numbers: Any, sent: Sent, channel: _Folder) -> None:
            states = numbers | "Read" >> sent.each(partial(_read, channel))
            conclude_pass(states, sent, partial(_conclude, channel), steps.spread > 1)

        steps = Steps.of(work, run, self)
        [outcome] = self._run(_Job(steps), len(steps.splits), build, 1)
        run.advance(sum(report.rows or 0 for report in outcome.reports))
        results: list[Any] = outcome.report_to(run)
        return results

    def _run(self, value: Any, tasks: int, build: Callable[..., None], results: int) -> list[Any]:
        with self._scratch() as channel:
            if not self._has_run:  # A wrong --temp_location is not waited for, as an outage is.
                with explain_write_errors(channel.folder.name):
                    (channel.folder / "probe").create().close()
                self._has_run = True
            channel.save(f"status/{_RUNNING}", None)
            sent = Sent(channel.send([serialize(value)]), channel)
            try:
                pipeline = beam.Pipeline(options=self._options)
            except (ImportError, ValueError) as error:
                raise Error(f"Beam refuses these options: {error}") from None
            # Giving each task its own key lets the runner spread them evenly.
            numbers = pipeline | beam.Create([(n, 0) for n in range(tasks)], reshuffle=False)
            build(numbers | beam.GroupByKey() | beam.Keys(), sent, channel)
            state = _run_to_end(pipeline)
            if failed := [int(name) for name in channel.status() if name.isdecimal()]:
                raise channel.load(f"status/{min(failed)}")
            if state != "DONE":
                raise Error(f"The Beam job ended in the state {state}. See the runner's log.")
            try:
                return [channel.load(f"result-{number}") for number in range(results)]
            except FileNotFoundError:
                raise Error(
                    f"Beam's workers left no result in {channel.folder.name}. Give a "
                    "--temp_location that they and this process all see."
                ) from None

    @contextlib.contextmanager
    def _scratch(self) -> Iterator["_Folder"]:
        if self._folder is None:  # Private to this user, as it holds pickles.
            folder = Place.of(tempfile.mkdtemp(prefix="fullpass-"))
        else:
            folder = Place.of(self._folder) / f"fullpass-{secrets.token_hex(8)}"
        try:
            yield _Folder(folder, self._alone)
        finally:
            (folder / "status").remove()  # First, because tasks stop once it is gone.
            folder.remove()


def _set_up_dask(options: Any) -> Any:
    """Beam knows this runner only by its full name, and its flags only once it is imported."""
    standard = options.view_as(settings.StandardOptions)
    if "DaskRunner" not in str(standard.runner):
        return options
    try:
        from apache_beam.runners.dask.dask_runner import DaskOptions
    except ImportError:
        raise Error("Beam's DaskRunner needs Dask: pip install 'apache-beam[dask]'") from None
    dask = options.view_as(DaskOptions)
    if standard.runner == "DaskRunner":
        standard.runner = f"{DaskOptions.__module__}.DaskRunner"
    if not dask.npartitions:  # By default a task gets 128 elements, but each of ours is a split.
        dask.partition_size = dask.partition_size or 1
    return options


def _run_to_end(pipeline: Any) -> Any:
    """The job's last state. If the wait is interrupted, as by Ctrl-C, the job is cancelled."""
    job = pipeline.run()
    try:
        return job.wait_until_finish()
    except BaseException:
        with contextlib.suppress(Exception):  # Not every runner can, and the job may have ended.
            job.cancel()
        raise
    finally:
        if type(job).__name__ == "DaskRunnerResult":  # Beam opens a client for each job.
            job.client.close()


def _parse_options(options: Any) -> Any:
    if isinstance(options, settings.PipelineOptions):
        return _set_up_dask(copy.deepcopy(options))
    if not isinstance(options, list | tuple) or not all(isinstance(f, str) for f in options):
        raise Error(f"options must be a PipelineOptions or a list of flags, not {show(options)}.")
    try:
        parsed = _set_up_dask(settings.PipelineOptions(list(options)))
        parsed.get_all_options()
    except SystemExit:  # Beam's parser has printed which one it is.
        raise Error(f"Beam refuses a value among {show(options, 300)}.") from None
    return parsed


class _Job(NamedTuple):
    """The broadcast value, in the form that `conclude_pass` takes."""

    steps: Steps


@dataclass(frozen=True)
class _Folder(Channel):
    """Bytes pass through files, and the runner moves only their names.

    So no element is large, and a local runner, whose shuffle lives in the driver's memory, holds
    no keys. Each attempt writes a file of its own, and the runner keeps the elements of only one.
    """

    folder: Place
    alone: bool

    def _write(self, write: Callable[[], None]) -> None:
        def attempt() -> None:
            with explain_write_errors(self.folder.name):
                write()

        engine.outlast_outage(attempt)

    def send(self, contents: Sequence[bytes]) -> list[Any]:
        def write() -> None:
            with (self.folder / name).create() as file:
                for part in contents:
                    file.write(part)

        name, sizes = secrets.token_hex(16), list(map(len, contents))
        self._require_running()
        self._write(write)
        return [(name, at, n) for at, n in zip(itertools.accumulate(sizes, initial=0), sizes)]

    def open(self, handle: Any) -> bytes:
        def read() -> bytes:
            with open_input(place.path, place.uri) as file:
                return bytes(file.read_at(size, start))

        name, start, size = handle
        place = self.folder / name
        return engine.outlast_outage(partial(call_store, place.name, read))

    def order(self, numbered: Iterable[tuple[int, Any]]) -> Iterable[tuple[int, Any]]:
        """Each number counts once, even if the runner delivers its element twice."""
        return sorted(dict(numbered).items())

    def attempt(self, step: Callable[[], Iterable[Any]], element: Any) -> Iterable[Any]:
        """A runner would retry our errors, and then give the user only their text within a trace.

        So they are saved for the driver to raise. After one, or once the driver has left, the
        remaining work is skipped.
        """
        if [name for name in self.status() if not name.startswith(".")] != [_RUNNING]:
            return []
        token = engine.alone.set(self.alone)
        try:
            return step()
        except Exception as error:
            if _RUNNING not in self.status():
                return []
            if not isinstance(error, Error):
                raise
            self.save(f"status/{element if isinstance(element, int) else element[0]}", error)
            return []
        finally:
            engine.alone.reset(token)

    def status(self) -> list[str]:
        return engine.outlast_outage((self.folder / "status").entries) or []

    def _require_running(self) -> None:
        """A write would make the folder again after the driver has removed it."""
        if _RUNNING not in self.status():
            raise Error("The driver no longer waits for this job.")

    def save(self, name: str, value: Any) -> None:
        """Written under another name and then moved, as two attempts may save at once."""

        def write() -> None:
            draft = (self.folder / name).hidden_sibling()
            with draft.create() as file:
                file.write(serialize(value))
            draft.move(self.folder / name)

        self._write(write)

    def save_result(self, number: int, value: Any) -> None:
        self._require_running()
        self.save(f"result-{number}", value)

    def load(self, name: str) -> Any:
        return pickle.loads(engine.outlast_outage((self.folder / name).read))


def _call(channel: _Folder, value: Any, number: int) -> list[Any]:
    function, items = value
    channel.save_result(number, function(items[number]))
    return []


def _read(channel: _Folder, job: _Job, number: int) -> list[Any]:
    _, small, lanes = job.steps.read(number)
    return to_outputs(channel, job.steps, number // job.steps.fan_in, number, small, lanes)


def _conclude(channel: _Folder, _: _Job, outcome: Any) -> list[Any]:
    channel.save_result(0, outcome)
    return []
