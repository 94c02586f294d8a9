"""Analyzers learn the same bits on every processor."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import learned_bits
import mpmath
import numpy as np
import pytest

import fullpass as fp
from fullpass._analyzers import portable

pytestmark = pytest.mark.filterwarnings("ignore:Feature")  # Some of the data is constant.
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="It names x86's instructions.")


@pytest.fixture(scope="module")
def digests():
    return learned_bits.digest_all()


def digest_elsewhere(*emulator, **variables):
    command = [*emulator, sys.executable, learned_bits.__file__]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
    return json.loads(done.stdout)


@on_x86
def test_without_the_vector_code_of_numpy_and_the_c_library(digests):
    dispatched = " ".join(np._core._multiarray_umath.__cpu_dispatch__)
    plain = "glibc.cpu.hwcaps=-AVX,-AVX2,-FMA,-FMA4"
    assert digest_elsewhere(NPY_DISABLE_CPU_FEATURES=dispatched, GLIBC_TUNABLES=plain) == digests


@on_x86
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="It needs Debian's qemu-user.")
def test_on_an_emulated_processor_without_avx(digests):
    # An inherited choice of OpenBLAS's kernels would crash NumPy there.
    found = digest_elsewhere("qemu-x86_64", "-cpu", "Nehalem", OPENBLAS_CORETYPE="Nehalem")
    assert found == digests


def test_the_order_of_ties_after_an_unstable_sort_changes_nothing(digests, monkeypatch):
    argsort = np.argsort

    def reverse_ties(values, kind=None, stable=False):
        if stable or kind == "stable":
            return argsort(values, stable=True)
        return len(values) - 1 - argsort(values[::-1], stable=True)

    monkeypatch.setattr(np, "argsort", reverse_ties)
    assert learned_bits.digest_all() == digests


def test_no_analyzer_calls_math_whose_last_digit_varies():
    """Much of it varies only with AVX-512, which the machine that tests may lack."""
    varying = r"\b(np|math)\.(log(2|10|1p)?|exp(2|m1)?|(arc|a)?(sin|cos|tan)h?|pow(er)?|dot)\(| @ "
    files = Path(portable.__file__).parent.glob("*.py")
    assert [file.name for file in files if re.search(varying, file.read_text())] == [
        "covariance.py"
    ]


def test_arctan_is_within_one_unit_in_the_last_place():
    x = np.linspace(0.57, 1, 2000)
    with mpmath.workprec(100):
        errors = [abs(mpmath.atan(a) - b) for a, b in zip(x.tolist(), portable.arctan(x).tolist())]
    assert max(errors) <= np.spacing(0.5)


def test_a_learned_zero_or_nan_has_no_sign():
    def statistics(row):
        x = row["x"]
        return {"min": fp.min(x), "edges": fp.quantiles(x, 2, 0.01), "sum": fp.sum(row["y"])}

    data = {"x": [-0.0, -0.0], "y": [np.inf, -np.inf]}
    assert not any(np.signbit(v).any() for v in fp.analyze(statistics, data)(data).values())
