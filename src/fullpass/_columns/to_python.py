"""Columns as the values that users see: NumPy arrays and scalars, text, and `Ragged`."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from fullpass import _native
from fullpass._columns import dtypes
from fullpass._columns.block import Batched, Block
from fullpass._columns.column import Column
from fullpass._columns.conform import with_dtype, with_levels
from fullpass._columns.dtypes import Array
from fullpass._columns.from_python import column_of
from fullpass._columns.nest import Key, Nest, name_of
from fullpass._columns.ragged import Ragged
from fullpass._columns.strings import Strings
from fullpass._columns.types import RAGGED
from fullpass._errors import DataError, Error, show

K = TypeVar("K")


def _objects(column: Column) -> Array:
    text = column.type.dtype == "string"
    values = column.values
    objects: Array = (
        values.each(lambda strings: np.fromiter(strings.to_list(text), object, len(strings)))
        if isinstance(values, Strings)
        else np.fromiter(values, object, len(values))
    )
    if column.valid is not None:
        objects[~column.valid] = None
    return objects


def _fits_array(column: Column) -> bool:
    return column.valid is None or column.type.kind not in "biu" or bool(column.valid.all())


def _flat_array(column: Column, name: str) -> Array:
    kind = column.type.kind
    if kind in "TS" and not len(column.values):  # No value shows its dtype, should it come back.
        return np.empty(0, np.dtype(object, metadata={"holds": column.type.dtype}))
    if kind in "TS?":
        return _objects(column)
    if not _fits_array(column):
        raise DataError(
            f"Feature {name!r} has a null, which an array of {column.type.dtype} cannot hold. "
            "Give it a value with fp.fill_null, or cast it to a float."
        )
    values: Array = column.values
    if kind in "Mm" and column.valid is not None:
        return np.where(column.valid, values, np.array("NaT", values.dtype))
    return values if values.flags.writeable else values.copy()


def to_array(column: Column, name: str) -> Any:
    """All rows as one array, or as a `Ragged` down to the last axis that is not rectangular."""
    result: Any = _flat_array(column, name)
    for axis in reversed(range(len(column.offsets))):
        level = column.type.levels[axis]
        size = level.size
        if size is None and not level.ragged:
            lengths = column.lengths(axis)
            size = int(lengths.max(initial=0))
            size = size if (lengths == size).all() else None
        if size is None or isinstance(result, Ragged):
            result = Ragged(result, column.splits(axis).copy())
        else:
            result = result.reshape(column.count(axis), size, *result.shape[1:])
    return result


def to_values(column: Column, name: str) -> Iterable[Any]:
    """Each row's own value. A row that cannot be converted raises when it is reached."""
    if not column.offsets:
        if column.valid is None and column.type.kind in "TS":
            return column.values.to_list(column.type.dtype == "string")  # type: ignore[no-any-return]
        plain = column.type.kind in "fO" or (column.valid is None and column.type.kind != "?")
        return column.values if plain else _objects(column)
    inner: Any = column.type.shape[1:]
    if column.rows == 1 and column.valid is None and None not in inner:  # Such as one batch.
        return (_flat_array(column, name).reshape(column.count(1), *inner),)
    settled = all(level.size is not None or level.ragged for level in column.type.levels[1:])
    if not (settled and _fits_array(column)):
        return (to_array(column.slice(i, i + 1).flatten(), name) for i in range(column.rows))
    entries, splits = to_array(column.flatten(), name), column.splits().tolist()
    if column.type.kind in "TS" and not column.lengths().all():
        empty = to_array(column.slice(0, 0).flatten(), name)
        return (entries[a:b] if a < b else empty for a, b in itertools.pairwise(splits))
    return map(entries.__getitem__, map(slice, splits, splits[1:]))


def to_value(column: Column, name: str = "value") -> Any:
    """The value of a one-row column."""
    if not column.offsets and column.valid is None and column.type.kind in "biuf":
        return column.values[0]
    return next(iter(to_values(column, name)))


def copy_aliases(columns: Mapping[K, Column]) -> dict[K, Column]:
    """With copies where features share their values, so that changing one leaves the other."""
    seen, result = set(), {}
    for key, column in columns.items():
        values = column.values
        if isinstance(values, np.ndarray) and values.flags.writeable:
            owner = id(values if values.base is None else values.base)
            if owner in seen:
                column = column.with_values(column.type, values.copy(), column.valid)
            seen.add(owner)
        result[key] = column
    return result


def to_elements(block: Block, spec: Nest) -> Iterator[Any]:
    """The block's rows, each in the structure of `spec`."""
    if isinstance(block, Batched):
        values, rest = _native.split_rows(block.entries, block.offsets)
    else:
        values, rest = _native.split_rows(block.span(), None)
    others = copy_aliases({key: block.columns[key] for key in rest})
    values |= {key: to_values(column, name_of(key)) for key, column in others.items()}
    return iter(values[()] if () in values else _rows_of(spec, (), values, block.rows))


def _rows_of(nest: Nest, key: Key, values: Mapping[Key, Any], count: int) -> Iterable[Any]:
    names: Any = list(nest) if isinstance(nest, dict) else range(len(nest))
    parts = [
        values[own] if (own := (*key, name)) in values else _rows_of(nest[name], own, values, count)
        for name in names
    ]
    rows = zip(*parts) if parts else itertools.repeat((), count)
    if isinstance(nest, dict):
        return map(dict, map(zip, itertools.repeat(names), rows))
    return map(nest._make, rows) if hasattr(nest, "_make") else rows


def ragged(nested: Sequence[Any], dtype: Any = None) -> Ragged:
    """A `Ragged` of the lists `nested`, in `dtype` if given. All axes but the first are ragged."""
    column = column_of(nested)
    if dtype is not None or column.type.dtype == dtypes.UNTYPED:
        column = with_dtype(column, dtypes.parse("float64" if dtype is None else dtype))
    if not column.offsets and column.rows:
        raise Error(f"fp.ragged takes a list of lists, not {show(nested)}.")
    result: Ragged = to_array(with_levels(column, (RAGGED,) * max(len(column.offsets), 1)), "value")
    return result
