"""What stops a job from using 16 cores, measured on any machine: ceiling.py WORK [JOB...]

It needs py-spy beside fullpass. Each job runs with 16 threads. A thread that does a share s of the
work caps the speed-up at 1/s, and so does holding the GIL for that share. The ceiling is the lower
of the two. It is a bound, not a prediction: `scale.py` measures the gain where the cores exist.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import ours
import workloads as w
from shards import make_shards

import fullpass as fp

THREADS, TO_REACH, SAMPLES_A_SECOND = 16, 10, 100
SAMPLED_SECONDS = 20  # One short job holds the GIL for a few dozen samples, which say little.


def jobs(folder: Path) -> dict:
    table = fp.read_parquet(f"{folder}/clicks-*.parquet")
    records = fp.read_examples(f"{folder}/clicks-*.tfrecord", ours.FEATURES)
    zipped = fp.read_examples(f"{folder}/gzip/*", ours.FEATURES)
    transform = fp.analyze(ours.preprocessing_fn, table.take(w.ROWS // 5))
    return {
        "analyze": lambda: fp.analyze(ours.preprocessing_fn, table),
        "stream": lambda: w.click_totals(ours.streamed(records)),
        "stream-gzip": lambda: w.click_totals(ours.streamed(zipped)),
        "write": lambda: table.map(transform).write_parquet(
            f"{folder}/out", rows_per_file=w.ROWS // 4, overwrite=True
        ),
    }


def busiest_share(job) -> float:
    """The busiest thread's share of the job's processor time."""

    def look() -> dict:
        seen = {}
        for task in Path("/proc/self/task").iterdir():
            try:
                fields = (task / "stat").read_text().rpartition(")")[2].split()
            except OSError:  # The thread has just ended.
                continue
            seen[task.name] = int(fields[11]) + int(fields[12])
        return seen

    def watch():
        while not done.wait(0.1):
            ticks.update(look())

    before, ticks, done = look(), {}, threading.Event()
    (watcher := threading.Thread(target=watch)).start()
    job()
    done.set()
    watcher.join()
    spent = [count - before.get(task, 0) for task, count in (ticks | look()).items()]
    return max(spent) / sum(spent)


def gil_share(job) -> float:
    """The share of the job's processor time that holds the GIL, sampled on one thread."""
    os.environ["FULLPASS_NUM_THREADS"] = "1"
    with tempfile.NamedTemporaryFile("r") as samples:
        spy = [Path(sys.executable).with_name("py-spy"), "record", "--gil", "--nonblocking"]
        spy += [
            "-r",
            str(SAMPLES_A_SECOND),
            "-f",
            "raw",
            "-o",
            samples.name,
            "-p",
            str(os.getpid()),
        ]
        sampler = subprocess.Popen(spy, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        time.sleep(1)
        start = time.process_time()
        while (seconds := time.process_time() - start) < SAMPLED_SECONDS:
            job()
        sampler.send_signal(signal.SIGINT)
        sampler.wait()
        if not (held := sum(int(line.split()[-1]) for line in samples)):
            sys.exit("py-spy took no samples. It must be allowed to trace this process.")
        return held / SAMPLES_A_SECOND / seconds


def main(work: str, *names: str) -> bool:
    folder = make_shards(work)
    ceilings = []
    for name, job in jobs(folder).items():
        if name in names or not names:
            os.environ["FULLPASS_NUM_THREADS"] = str(THREADS)
            busiest, gil = busiest_share(job), gil_share(job)
            ceilings.append(1 / max(busiest, gil))
            print(
                f"{name}: ceiling {ceilings[-1]:.1f}x (to reach: {TO_REACH}x), "
                f"busiest thread {busiest:.0%}, GIL {gil:.0%}",
                flush=True,
            )
    return min(ceilings) < TO_REACH


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
