import itertools
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from dataset_helpers import values

import fullpass as fp
from fullpass._stages import limits

D = fp.Dataset


@pytest.fixture
def own_threads(monkeypatch):
    """Gives the threads that have started since the test did, and are still alive."""
    monkeypatch.setenv("FULLPASS_NUM_THREADS", "3")
    before = set(threading.enumerate())
    return lambda: set(threading.enumerate()) - before


def busy():
    return D.counter().map(lambda x: x + 1).prefetch().filter(lambda x: x > 0).batch(9).prefetch()


def test_leaving_a_loop_ends_the_threads(own_threads):
    for _ in busy():
        assert own_threads()
        break
    assert not own_threads()


def test_an_exception_in_the_loop_ends_the_threads(own_threads):
    with pytest.raises(KeyError):
        for _ in busy():
            raise KeyError
    assert not own_threads()


def test_closing_ends_the_threads_and_the_iteration(own_threads):
    iterator = iter(busy())
    next(iterator)
    iterator.close()
    assert not own_threads() and list(iterator) == []


def test_the_end_of_the_data_ends_the_threads(own_threads):
    iterator = iter(busy().take(3))
    assert len(list(iterator)) == 3 and not own_threads()


def test_closing_ends_a_search_that_would_never_find_anything(own_threads):
    iterator = iter(D.counter().filter(lambda x: x < 2).shuffle(2).prefetch())
    next(iterator)
    iterator.close()
    assert not own_threads()


def test_leaving_a_loop_closes_the_generator():
    closed = []

    def numbers():
        try:
            yield from itertools.count()
        finally:
            closed.append(True)

    for _ in D.from_generator(numbers, output_signature="int64").prefetch():
        break
    assert closed == [True]


def test_ctrl_c_ends_a_program_that_waits_for_an_element():
    program = """
import signal, threading, fullpass as fp
signal.signal(signal.SIGINT, signal.default_int_handler)
iterator = iter(fp.Dataset.counter().filter(lambda x: x < 1).prefetch())
try:
    print(next(iterator), flush=True)
    next(iterator)
except KeyboardInterrupt:
    print(threading.active_count(), iterator.state_dict()["count"])
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"0\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[0] == b"1 1\n"
        finally:
            process.kill()


def test_an_open_iterator_does_not_keep_a_program_from_ending():
    program = "import fullpass as fp; i = iter(fp.Dataset.counter().shuffle(9).prefetch()); next(i)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


def test_prefetch_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(limits, "PREFETCH_BYTES", 8 << 20)
    made, full, beyond = itertools.count(1), threading.Event(), threading.Event()

    def megabytes():
        for count in made:
            if count >= 8:
                (full if count < 12 else beyond).set()
            yield np.zeros(1 << 20, np.uint8)

    iterator = iter(D.from_generator(megabytes).prefetch(1000))
    next(iterator)
    assert full.wait(30) and not beyond.wait(0.3)
    assert len(list(itertools.islice(iterator, 12))) == 12 and beyond.is_set()
    iterator.close()


def refuse_7(x):
    if np.any(x == 7):
        raise KeyError("seven")
    return x


FAILING = {
    "py_function": lambda d: d.map(lambda x: fp.py_function(refuse_7, [x], "int64", ())),
    "map_batches": lambda d: d.map_batches(refuse_7, batch_size=1),
    "from_generator": lambda d: D.from_generator(lambda: map(refuse_7, d)),
    "flat_map": lambda d: d.flat_map(lambda x: D.from_tensors(refuse_7(x))),
    "interleave": lambda d: d.interleave(lambda x: D.from_tensors(refuse_7(x)), 3),
    "scan": lambda d: d.scan(0, lambda state, x: (state, refuse_7(x))),
}


@pytest.mark.parametrize("failing", FAILING.values(), ids=FAILING)
@pytest.mark.parametrize("blocks", ["large", "tiny"])
def test_an_error_arrives_with_its_cause_after_every_earlier_element(
    failing, blocks, own_threads, request
):
    if blocks == "tiny":
        request.getfixturevalue("tiny_blocks")
    seen = []
    with pytest.raises((KeyError, fp.DataError), match="seven") as raised:
        seen.extend(failing(D.range(30)).map(lambda x: x + 1).prefetch())
    assert seen == [1, 2, 3, 4, 5, 6, 7]
    assert isinstance(raised.value.__cause__ or raised.value, KeyError)
    assert not own_threads()


@pytest.mark.parametrize("name", FAILING)
def test_an_element_that_is_never_reached_never_raises(name):
    assert values(FAILING[name](D.range(30)).prefetch().take(7)) == list(range(7))


@pytest.mark.parametrize("name", FAILING)
def test_ignore_errors_leaves_out_just_the_failing_element(name):
    with pytest.warns(UserWarning, match="Skipped 1 bad record, such as: .*seven"):
        kept = values(FAILING[name](D.range(10)).ignore_errors(log_warning=True))
    assert sorted(kept) == [0, 1, 2, 3, 4, 5, 6, 8, 9]


def test_ignore_errors_never_shifts_one_input_of_zip():
    numbers = D.range(4)
    with pytest.raises(fp.DataError, match="zero.*Zip first"):
        list(D.zip(numbers.map(lambda x: x + 0 // (x - 2)), numbers).ignore_errors())
    pairs = D.zip(numbers, numbers).map(lambda x, y: (x + 0 // (x - 2), y))
    assert list(pairs.ignore_errors()) == [(0, 0), (1, 1), (3, 3)]


def test_whole_batches_before_a_failing_element_are_yielded():
    seen = []
    with pytest.raises(fp.DataError, match="zero"):
        seen.extend(D.range(30).map(lambda x: x + 0 // (7 - x)).batch(3))
    assert values(seen) == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    "step", [lambda d: d, D.cache, lambda d: d.repeat(2), lambda d: d.map(lambda x: (x, x))]
)
def test_changing_a_yielded_array_changes_no_other(step):
    source = np.ones((3, 2))
    dataset = step(D.from_tensor_slices(source))
    source[:] = 5
    for element in itertools.chain(dataset, dataset):
        for array in element if isinstance(element, tuple) else [element]:
            assert array.tolist() == [1, 1]
            array[:] = 0


@pytest.mark.parametrize("step", [lambda d: d, D.cache])
@pytest.mark.parametrize("drop_remainder", [False, True])
def test_changing_a_yielded_batch_changes_no_other(step, drop_remainder, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_ROWS", 10)  # Batches lie within blocks, and across them.
    pairs = step(D.range(27).map(lambda x: x + 1)).map(lambda x: (x, x, fp.strings.as_string(x)))
    dataset = pairs.skip(1).batch(4, drop_remainder=drop_remainder)
    expected = [list(range(n, min(n + 4, 28))) for n in range(2, 26 if drop_remainder else 28, 4)]
    for _ in range(2):
        for (first, second, text), numbers in zip(dataset, expected, strict=True):
            assert text.tolist() == list(map(str, numbers))
            for array in (first, second):
                assert array.tolist() == numbers
                array[:] = 0
