#!/usr/bin/env python3
"""Run fullpass beside each peer, in turn, and print the ratio: compare.py WORK [CONTEST...]

Run it with a Python that has fullpass. WORK is a scratch folder (16 GB): on first use it gets the
peers' environments and the data. A ratio counts only if both sides give the same checksums. A
CONTEST may also be one of the scripts features, ceiling, store, serve_c, scale and feed. The exit
status is 1 if any result falls short of its floor.
"""

import json
import math
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import workloads as w

HERE = Path(__file__).resolve().parent
RELEASE = "2667121ed50809def428202fad7eba52a986cb36"  # The commit of version 0.1.0.
QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"}


class Peer(NamedTuple):
    script: str
    packages: list[str]


class Contest(NamedTuple):
    job: str
    peer: str
    peer_job: str
    rounds: int  # The best of them counts.
    floor: float
    setup: str = ""  # A job of the peer that writes what both sides need.


PEERS = {
    "tft": Peer("peer_tensorflow.py", ["tensorflow-transform==1.21.0"]),
    "tfr": Peer(
        "peer_tensorflow.py",
        ["tensorflow-ranking==0.5.5", "tensorflow==2.15.1", "tensorflow-serving-api==2.15.1"],
    ),
    "frames": Peer("peer_frames.py", ["duckdb", "polars", "pandas", "pyarrow", "scikit-learn"]),
    "release": Peer("ours.py", [f"git+{HERE.parent.as_uri()}@{RELEASE}"]),
}
CONTESTS = {
    "fit-polars": Contest("fit_parquet", "frames", "polars_fit", 3, 2.5),
    "fit-group": Contest("fit_group", "frames", "polars_group", 2, 2),
    "fit-csv": Contest("fit_csv", "frames", "polars_csv", 2, 1),
    "fit-wide": Contest("fit_wide", "frames", "polars_wide", 2, 0.15),
    "fit-sklearn": Contest("fit_parquet", "frames", "sklearn_fit", 1, 50),
    "fit-tft": Contest("fit", "tft", "fit", 1, 100),
    "stream": Contest("stream", "tft", "stream", 2, 10),
    "stream-gzip": Contest("stream_gzip", "tft", "stream_gzip", 2, 7),
    "rank": Contest("rank", "tfr", "rank", 2, 12),
    "history-polars": Contest("history", "frames", "polars_history", 2, 1),
    "history-duckdb": Contest("history", "frames", "duckdb_history", 1, 1),
    "serve-tft": Contest("serve", "tft", "serve", 2, 200),
    "serve-taxi": Contest("serve_taxi", "tft", "serve_taxi", 2, 50, "fit_taxi"),
    "serve-polars": Contest("serve", "frames", "polars_serve", 2, 100),
    "serve-null": Contest("serve_null", "release", "serve_null", 2, 6),
    "serve-context": Contest("serve_context", "release", "serve_tiled", 2, 5),
    "serve-text": Contest("serve_text", "release", "serve_text", 2, 30),
}
SCRIPTS = ["features", "ceiling", "store", "serve_c"]
ON_REQUEST = ["scale", "feed"]  # They need many cores, and a GPU.


def call(*command) -> str:
    done = subprocess.run(command, env=os.environ | QUIET, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\n{Path(command[1]).name} failed")
    return done.stdout


def python_of(work: Path, name: str) -> Path:
    python, ready = work / name / "bin/python", work / name / "ready"
    if not ready.exists():
        call("python3.11", "-m", "venv", work / name)  # TensorFlow 2.15 has no later wheel.
        call(python, "-m", "pip", "install", *PEERS[name].packages)
        ready.touch()
    return python


def data_of(work: Path) -> Path:
    folder = w.folder_of(work, "data")
    if not (folder / "ready").exists():
        call(python_of(work, "tft"), HERE / "make_data.py", folder)
        (folder / "ready").touch()
    return folder


def run_script(work: Path, name: str) -> bool:
    command = [sys.executable, HERE / f"{name}.py", work]
    return subprocess.run(command, env=os.environ | QUIET).returncode == 0


def run_contest(work: Path, name: str) -> bool:
    contest, data = CONTESTS[name], data_of(work)
    sides = (
        (sys.executable, HERE / "ours.py", contest.job),
        (python_of(work, contest.peer), HERE / PEERS[contest.peer].script, contest.peer_job),
    )
    if contest.setup:
        call(*sides[1][:2], contest.setup, data)
    call(*sides[0], data)  # This brings the files into the page cache, for both sides.
    runs = [[json.loads(call(*side, data)) for side in sides] for _ in range(contest.rounds)]
    ours, peer = (min(side, key=lambda run: run["seconds"]) for side in zip(*runs))
    agree = math.isclose(ours["magnitude"], peer["magnitude"], rel_tol=1e-4) and all(
        ours[key] == peer[key] for key in ("rows", "ids") if key in peer
    )
    most_mb = {"history": w.HISTORY_MB}.get(contest.job)
    most_mb = peer["peak_mb"] // 2 if name == "fit-polars" else most_mb
    small = most_mb is None or ours["peak_mb"] <= most_mb
    ratio = peer["seconds"] / ours["seconds"]
    memory = f", {ours['peak_mb']} MB against {peer['peak_mb']}" if "peak_mb" in peer else ""
    verdict = f"{ratio:.2f}x" if agree else "RESULTS-DIFFER"
    print(
        f"{name}: {verdict} (to reach: {contest.floor}x), {ours['seconds']:.3g} s against "
        f"{peer['seconds']:.3g}{memory}{'' if small else f' (to reach: {most_mb} MB)'}",
        flush=True,
    )
    return agree and small and ratio >= contest.floor


def main(folder: str, *names: str) -> int:
    known = [*CONTESTS, *SCRIPTS, *ON_REQUEST]
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"There is no contest {unknown[0]}. Choose from: {' '.join(known)}")
    met = [
        (run_contest if name in CONTESTS else run_script)(Path(folder).absolute(), name)
        for name in names or [*CONTESTS, *SCRIPTS]
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
