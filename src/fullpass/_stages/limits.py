"""Sizes of blocks and buffers. They are large enough to hide Python's cost for each block.

Sources alone set the edges of blocks, so results do not depend on the machine.
"""

from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
BLOCK_ROWS = 65_536
BLOCK_BYTES = 8 << 20
GROWTH_BYTES = 32 << 20  # A block that would grow by more than this is worked on in pieces.
PREFETCH_BYTES = 64 << 20
READ_AHEAD_BYTES = 48 << 20  # For each thread: of files that are inflated or fetched ahead.
LARGE_FILE_BYTES = 16 << 20  # From here on, several threads read one file.
# An iterator takes larger blocks from a long file of records. Each is cut again by shuffling and
# batching, and that Python would otherwise bound the gain from many cores.
LONG_FILE_BYTES, STREAMING_FACTOR = 64 << 20, 3
SMALL_FIRST_BLOCKS = 9  # For a quick first element, so many stay small on resuming, and else one.
TRIM_BYTES = 512 << 20  # For each thread: how much is read before free memory is given back.
GATHERED_ROWS = 1024  # The user's Python runs at most this far ahead, to fill a block.


def gathered_bytes() -> int:
    """Small blocks are joined until they have this size."""
    return BLOCK_BYTES // 8


def group_small(parts: Iterable[tuple[T, int, float]]) -> Iterator[list[T]]:
    """Group consecutive parts, each given with its rows and bytes, into lists worth one block.

    A list ends at `gathered_bytes()`, or at a number of rows that doubles from 1 so that the first
    comes quickly. If `parts` raises, the parts before the error are yielded first.
    """
    held, rows, nbytes, most_rows, most_bytes = list[T](), 0, 0.0, 1, gathered_bytes()
    try:
        for part, own_rows, own_bytes in parts:
            held.append(part)
            rows, nbytes = rows + own_rows, nbytes + own_bytes
            if rows >= most_rows or nbytes >= most_bytes:
                full, held, rows, nbytes = held, [], 0, 0
                most_rows = min(2 * most_rows, GATHERED_ROWS)
                yield full
    except Exception:
        if held:
            yield held
        raise
    if held:
        yield held


def rows_per_block(values_per_row: float) -> int:
    return max(min(BLOCK_ROWS, int(BLOCK_BYTES / 2 / max(values_per_row, 1))), 1)
