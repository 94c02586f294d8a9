"""The type of one element's value: a dtype under a stack of list levels."""

import operator
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any
from weakref import WeakValueDictionary

from fullpass._columns import dtypes
from fullpass._errors import Error

MAX_DEPTH = 32
_alive, _lock = WeakValueDictionary[Any, Any](), threading.RLock()
# A forked child must not inherit the lock from a thread that it does not have.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def _find_or_make(cls: Any, *fields: Any) -> Any:
    new = object.__new__(cls)
    vars(new).update(zip(cls.__dataclass_fields__, fields))
    with _lock:
        return _alive.setdefault((cls, fields), new)


# The only instance of a class with these fields. Planning compares and hashes types all the time.
_the_one: Callable[..., Any] = lru_cache(4096)(_find_or_make)


@dataclass(frozen=True, init=False, eq=False)
class Level:
    """One axis: fixed (it has a size), ragged, or uniform (rectangular within an element)."""

    size: int | None = None
    ragged: bool = False
    items: bool = False  # The items of a ranking list. Once padded, it is no longer ragged.

    def __new__(cls, size: int | None = None, ragged: bool = False, items: bool = False) -> "Level":
        size = None if size is None else operator.index(size)
        return _the_one(cls, size, bool(ragged), bool(items))  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:
        return Level, (self.size, self.ragged, self.items)

    def __str__(self) -> str:
        name = "ragged" if self.ragged else "?" if self.size is None else str(self.size)
        return name if not self.items else "items" if self.ragged else f"{name} items"


RAGGED = Level(ragged=True)
UNIFORM = Level()
ITEMS = Level(ragged=True, items=True)
ONE = Level(1)


@dataclass(frozen=True, init=False, eq=False)
class Type:
    dtype: str
    levels: tuple[Level, ...] = ()
    constant: bool = False  # One value for all rows, which broadcasts as in NumPy.

    def __new__(cls, dtype: str, levels: tuple[Level, ...] = (), constant: bool = False) -> "Type":
        if len(levels) > MAX_DEPTH:
            raise Error(f"Lists are nested beyond the limit of {MAX_DEPTH} levels. Flatten them.")
        return _the_one(cls, dtype, levels, bool(constant))  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:
        return Type, (self.dtype, self.levels, self.constant)

    @cached_property
    def kind(self) -> str:
        return dtypes.kind(self.dtype)

    @cached_property
    def shape(self) -> tuple[int | None, ...]:
        return tuple(level.size for level in self.levels)

    @cached_property
    def item_axis(self) -> int | None:
        return next((axis for axis, level in enumerate(self.levels) if level.items), None)

    def with_dtype(self, dtype: str) -> "Type":
        return Type(dtype, self.levels, self.constant)

    def with_levels(self, levels: Sequence[Level]) -> "Type":
        return Type(self.dtype, tuple(levels), self.constant)

    def as_rows(self) -> "Type":
        return Type(self.dtype, self.levels) if self.constant else self

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.levels))}]" if self.levels else self.dtype


def fixed_levels(shape: Sequence[int]) -> tuple[Level, ...]:
    return tuple(Level(int(size)) for size in shape)


def forget_sizes(type: Type) -> Type:
    """The same dtype and rank with no fixed size: all that one sample value can promise."""
    return Type(type.dtype, tuple(Level(None, level.ragged, level.items) for level in type.levels))


def common_levels(types: Sequence[Type]) -> tuple[Level, ...]:
    """Levels that hold a value of any of `types`."""
    if len({len(type.levels) for type in types}) > 1:
        raise Error(f"{' and '.join(map(str, types))} differ in their number of axes.")
    return tuple(
        axis[0]
        if len(set(axis)) == 1
        else Level(None, any(level.ragged for level in axis), any(level.items for level in axis))
        for axis in zip(*(type.levels for type in types))
    )
