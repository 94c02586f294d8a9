"""Random numbers as pure functions of a seed and a position.

Saved iterator states and data splits depend on these, so they must never change. NumPy's
generators make no such promise.
"""

import hashlib
import secrets
from typing import Any

import numpy as np

from fullpass import _native
from fullpass._columns.dtypes import Array


def fresh_seed() -> int:
    return secrets.randbits(53)  # Any JSON reader holds it exactly.


def derive(*parts: Any) -> int:
    """One seed from several integers or names."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8], "little")


def mix(seed: int | Array, positions: Array) -> Array:
    """Output number `position`, from 0, of the SplitMix64 generator that starts at `seed`."""
    state: Array = (positions.astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    state += np.uint64(seed % 2**64) if isinstance(seed, int) else seed
    state = (state ^ state >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> 27) * np.uint64(0x94D049BB133111EB)
    mixed: Array = state ^ state >> 31
    return mixed


def uniform(seed: int, positions: Array) -> Array:
    """Floats in [0, 1)."""
    return (mix(seed, positions) >> 11) * 2.0**-53


def permutation(seed: int, size: int, runs: int = 1, first_run: int = 0) -> Array:
    """Positions that permute each of `runs` consecutive runs of `size`, each in its own way."""
    return _native.permute_runs(seed % 2**64, size, runs, first_run)
