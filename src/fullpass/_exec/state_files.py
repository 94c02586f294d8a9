"""Nested tuples of numbers, arrays and `Strings` in files, for spilling and the analyzer cache.

A record is a header, a JSON outline of the nesting, and then each array's bytes, padded to a
multiple of 8. There is no pickle, so reading one runs no code.
"""

import contextlib
import json
import math
import struct
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from fullpass import _native
from fullpass._analyzers.keyed import KeyedState
from fullpass._columns.dtypes import Array
from fullpass._columns.strings import Strings
from fullpass._errors import explain_write_errors

_HEADER = struct.Struct("<QQI")  # The sizes of the outline and of the arrays, and their checksum.


def _outline(state: Any, arrays: list[Array]) -> Any:
    """The state as JSON, with each array moved to `arrays` and replaced by its dtype and shape."""
    if isinstance(state, Strings):
        packed = state.compact()
        return {"strings": _outline((packed.to_numbers(np.uint8), packed.offsets()), arrays)}
    if isinstance(state, np.ndarray):
        arrays.append(state.ravel().view(np.uint8))
        return {"array": [state.dtype.str, state.shape]}
    if isinstance(state, tuple):
        parts = [_outline(part, arrays) for part in state]
        return {"keyed": parts} if isinstance(state, KeyedState) else parts
    return state


def _fill_outline(outline: Any, data: bytes, at: list[int]) -> Any:
    """The inverse of `_outline`. `at` holds the offset of the next array in `data`."""
    if isinstance(outline, list):
        return tuple(_fill_outline(part, data, at) for part in outline)
    if not isinstance(outline, dict):
        return outline
    [(kind, content)] = outline.items()
    if kind != "array":
        return {"strings": Strings, "keyed": KeyedState}[kind](*_fill_outline(content, data, at))
    dtype, shape = content
    array = np.frombuffer(data, dtype, math.prod(shape), at[0]).reshape(shape)
    at[0] += array.nbytes + -array.nbytes % 8
    return array


def write_state(file: Any, state: Any) -> None:
    arrays: list[Array] = []
    outline = json.dumps(_outline(state, arrays)).encode()
    parts = [part for array in arrays for part in (array, bytes(-len(array) % 8)) if len(part)]
    checksum = _native.crc32c(outline, 0)
    for part in parts:
        checksum = _native.crc32c(part, checksum)
    file.write(_HEADER.pack(len(outline), sum(map(len, parts)), checksum) + outline)
    for part in parts:
        file.write(part)


def read_state(file: Any, end: int) -> Any:
    """The state at the file's position. It raises ValueError if that is damaged."""
    header = file.read(_HEADER.size)
    outline_size, size, checksum = _HEADER.unpack(header.ljust(_HEADER.size, b"\xff"))
    if outline_size + size > end - file.tell():
        raise ValueError("it is cut off")
    outline, data = file.read(outline_size), file.read(size)
    if _native.crc32c(data, _native.crc32c(outline, 0)) != checksum:
        raise ValueError("its checksum is wrong")
    return _fill_outline(json.loads(outline), data, [0])


def read_states(file: Any, end: int) -> Iterator[Any]:
    while file.tell() < end:
        yield read_state(file, end)


class SpillFile:
    """States in numbered partitions of a temporary file. Write them all before reading any.

    The file is created by the first write. It has no name, so it cannot outlive the process.
    """

    def __init__(self) -> None:
        self._file: Any = None
        self._offsets: dict[int, list[int]] = defaultdict(list)
        self.sizes: dict[int, int] = defaultdict(int)  # The bytes of each written partition.

    def write(self, partition: int, state: Any) -> None:
        with explain_write_errors(f"The spill file in {tempfile.gettempdir()} (set by TMPDIR)"):
            self._file = self._file or tempfile.TemporaryFile(prefix="fullpass-")  # noqa: SIM115
            self._offsets[partition].append(start := self._file.tell())
            write_state(self._file, state)
            self._file.flush()
        self.sizes[partition] += self._file.tell() - start

    def read(self, partition: int) -> Iterator[Any]:
        """A partition's states, in the order in which they were written."""
        for offset in self._offsets[partition]:
            self._file.seek(offset)
            yield read_state(self._file, offset + self.sizes[partition])

    def close(self) -> None:
        if self._file is not None:
            with contextlib.suppress(OSError):  # On a full disk even closing fails.
                self._file.close()
