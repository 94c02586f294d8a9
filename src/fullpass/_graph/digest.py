"""Content hashes of graphs and of pipelines, for fingerprints, cache keys and iterator states."""

import dataclasses
import hashlib
import inspect
from collections.abc import Mapping
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from fullpass._columns.block import Block
from fullpass._columns.column import Column
from fullpass._columns.strings import Strings
from fullpass._graph.node import Constant, Node, walk

UNHASHED = {"digest": False}  # As a field's metadata: the field changes no result.
_SINGLE = str, bytes, int, float
_SHOWN, _ARRAYS, _LISTS = (*_SINGLE, range), (np.ndarray, np.generic), (list, tuple)


class Digest:
    """Hashes values by content. An object may stand in for itself through `identity(digest)`."""

    def __init__(self, strict: bool = False) -> None:
        self.strict = strict  # Also notice files that were rewritten with the same size.
        self.untraced: list[str] = []  # Python that was met, whose behaviour no hash can see.
        self._nodes: dict[Node, str] = {}

    def of(self, *values: Any) -> str:
        sha = hashlib.sha256()
        self._feed(sha, values)
        return sha.hexdigest()[:32]

    def _node(self, root: Node) -> str:
        for node in walk([root], into=lambda node: node not in self._nodes):
            if node not in self._nodes:
                op = node.op.column if isinstance(node.op, Constant) else node.op
                self._nodes[node] = self.of(op, [self._nodes[arg] for arg in node.args])
        return self._nodes[root]

    def _feed(self, sha: Any, value: Any) -> None:
        pending = [value]  # Not recursion, as a pipeline may be hundreds of stages deep.
        while pending:
            value = pending.pop()
            if value is None or isinstance(value, _SHOWN):
                sha.update(f"{value!r};".encode())
            elif isinstance(value, _ARRAYS):
                array = np.ascontiguousarray(value)
                self._feed(sha, (array.dtype.str, array.shape))
                sha.update(array.reshape(-1).view(np.uint8))
            elif isinstance(value, _LISTS):
                sha.update(f"[{len(value)}".encode())
                pending += reversed(value)
            else:
                pending.append(self._parts(value))

    def _parts(self, value: Any) -> Any:
        if isinstance(value, Node):
            return self._node(value)
        if isinstance(value, Mapping):
            return "dict", list(value.items())
        if isinstance(value, Strings):
            return value.lengths(), value.to_numbers(np.uint8)
        if isinstance(value, Column):
            if value.type.dtype == "dataset":
                return list(value.values)
            valid = None if value.valid is None or value.valid.all() else value.valid
            values = value.values if valid is None else value.values[np.flatnonzero(valid)]
            return value.type, value.rows, value.offsets, valid, values
        if isinstance(value, Block):
            return value.rows, value.columns
        if hasattr(value, "identity"):
            return value.identity(self)
        if dataclasses.is_dataclass(value) and type(value).__module__.startswith("fullpass."):
            # Defaults are left out, so that a new option does not change the hashes of old plans.
            given = [(field, getattr(value, field.name)) for field in dataclasses.fields(value)]
            return getattr(value, "saved_as", type(value).__name__), [
                (field.name, item)
                for field, item in given
                if field.metadata.get("digest", True)
                and not (type(item) is type(field.default) and item == field.default)
            ]
        if isinstance(value, CodeType):  # A set of constants has no fixed order.
            items = [sorted(map(repr, c)) if type(c) is frozenset else c for c in value.co_consts]
            return value.co_code, value.co_names, items
        self.untraced.append(name := getattr(value, "__name__", type(value).__name__))
        if self.strict and isinstance(value, FunctionType):  # What can be seen of its behaviour.
            bound = inspect.getclosurevars(value)
            used = {**bound.globals, **bound.nonlocals, **(value.__kwdefaults__ or {})}
            numbers = [(key, used[key]) for key in sorted(used) if isinstance(used[key], _SINGLE)]
            defaults = [item for item in value.__defaults__ or () if isinstance(item, _SINGLE)]
            return "python", name, value.__code__, numbers, defaults
        return "python", name
