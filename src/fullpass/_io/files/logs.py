"""Refusing the files of tables with a log: Delta, Hudi, Iceberg and Spark's streaming output.

Their folders also hold rows that were deleted, replaced or never committed.
"""

import json
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeAlias
from urllib.parse import unquote

import pyarrow as pa

from fullpass._errors import Error, reason_of, warn
from fullpass._io.files import listing
from fullpass._io.files.stores import MISSING, call_store, concurrently, retry

Partitions: TypeAlias = tuple[tuple[str, str], ...]
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_DELTA, _ICEBERG, _SPARK = "_delta_log", "metadata", "_spark_metadata"
# By the name of the log's folder: what the table is, and how to read it.
_TABLES = {
    _DELTA: (
        "a Delta table",
        "Name the files of its current version, which deltalake.DeltaTable(path).file_uris() "
        "lists, or export it as plain Parquet.",
    ),
    ".hoodie": ("a Hudi table", "Read it with Hudi, and export it as plain Parquet."),
    _ICEBERG: (
        "an Iceberg table",
        "Pass pyiceberg's table.scan().to_arrow() to fp.Dataset.from_table, or export it as plain "
        "Parquet.",
    ),
    _SPARK: ("the output of a Spark stream", "Read it with Spark, and write it to another folder."),
}
_TABLE_FILE = re.compile(r"[^.]*|.*\.(parquet|pq|orc|avro)", re.I | re.S)
_ICEBERG_VERSION = re.compile(r".*\.metadata\.json(\.gz)?", re.S)
# Arrow tells only in the store's own words that a request was not allowed.
_DENIED = re.compile("denied|forbidden|authoriz|authenticat", re.I)
_DELTA_ENTRY = re.compile(r"(\d+)\.(json|checkpoint(\.\d+\.\d+)?\.parquet)")


class TableLogs:
    """The logs in one file system, each looked for once. With None it is the local one."""

    def __init__(self, filesystem: Any, show: Callable[[str], str]) -> None:
        self._filesystem, self._show = filesystem, show
        self._listed: list[str] = []  # Folders of which a listing gave all that is below them.
        self._entries: dict[str, list[str] | None] = {}  # Of the folders that may be logs.
        self._failures: dict[str, str] = {}  # Why a folder that may be a log could not be listed.
        self._real_folder, self._read_delta = cache(os.path.realpath), cache(self._read_delta_log)

    def add_listing(self, base: str, infos: Iterable[Any]) -> None:
        self._listed.append(f"{base}/")
        for info in infos:
            folder, _, name = info.path.rpartition("/")
            if posixpath.basename(folder) in _TABLES:
                self._entries[folder] = entries = self._entries.get(folder) or []
                entries.append(name)

    def check(self, paths: Collection[str], named: bool) -> dict[str, Partitions]:
        """Refuse any file of such a table, but for a Delta table's current files that were `named`
        one by one. For those, give the values of the partition columns, which they do not hold.
        """
        found: dict[str, Partitions] = {}
        by_folder: dict[tuple[str, bool], list[str]] = {}
        for path in paths:
            folder, _, name = path.rpartition("/")
            by_folder.setdefault((folder, bool(_TABLE_FILE.fullmatch(name))), []).append(path)
        for (folder, tabular), own in by_folder.items():
            folder = folder if self._filesystem else self._real_folder(folder or "/")
            if (
                table := self._find_table(folder, own[0], _TABLES if tabular else [_SPARK])
            ) is None:
                continue
            root, log = table
            current = self._read_delta(root) if named and log == _DELTA else {}
            for path in own:
                below = f"{folder}/{posixpath.basename(path)}"[len(root) + 1 :]
                if below not in current:
                    raise self._refusal(root, *_TABLES[log])
                found[path] = current[below]
        if self._failures:
            folder, reason = min(self._failures.items())
            self._failures.clear()
            warn(
                f"{self._show(folder)} cannot be listed: {reason}. The files are read as plain "
                "ones, so those of a table with a log may give deleted rows. Check the store."
            )
        return found

    def _refusal(self, root: str, what: str, fix: str) -> Error:
        return Error(
            f"{self._show(root)} is {what}, whose folder may also hold rows that were deleted, "
            f"replaced or never committed. {fix}"
        )

    def _find_table(self, folder: str, file: str, logs: Collection[str]) -> tuple[str, str] | None:
        """The root of the table whose data lies in the folder, and the name of its log."""
        parts, roots = folder.split("/"), list[str]()
        while parts and (not roots or not listing.is_hidden(posixpath.basename(roots[-1]))):
            roots.append("/".join(parts))
            parts.pop()
        places = [f"{root}/{log}" for root in roots for log in logs]
        listed = tuple(self._listed)
        unknown = [p for p in places if p not in self._entries and not p.startswith(listed)]
        look = partial(self._list_remote, file)
        lists = concurrently(look, unknown) if self._filesystem else map(_list_local, unknown)
        self._entries.update(zip(unknown, lists))
        for place in places:
            root, _, log = place.rpartition("/")
            entries = self._entries.get(place)
            # Iceberg's folder has too common a name to count by itself.
            if (
                any(map(_ICEBERG_VERSION.fullmatch, entries or ()))
                if log == _ICEBERG
                else entries is not None
            ):
                return root, log
        return None

    def _list_remote(self, file: str, folder: str) -> list[str] | None:
        """Permission to read the data need not extend to the folders above it, so a denial counts
        as no log. But not while the store is down, which asking for the data's `file` tells.
        """

        def request() -> list[str] | None:
            infos = listing.list_infos(self._filesystem, folder, False)
            return [info.base_name for info in infos] or None

        def request_unless_denied() -> list[str] | None:
            try:
                return request()
            except OSError as error:
                if isinstance(error, MISSING) or _DENIED.search(str(error)):
                    return None
                raise

        with suppress(OSError, pa.ArrowException):
            return request()
        call_store(self._show(file), partial(self._filesystem.get_file_info, file))
        try:
            return retry(request_unless_denied)
        except (OSError, pa.ArrowException) as error:
            self._failures[folder] = reason_of(error)
            return None

    def _read_delta_log(self, root: str) -> dict[str, Partitions]:
        """The files of the current version: those of the last checkpoint and the later commits."""
        log = f"{root}/{_DELTA}"
        entries = [m for m in map(_DELTA_ENTRY.fullmatch, self._entries[log] or ()) if m]
        start = max((int(m[1]) for m in entries if m[2] != "json"), default=-1)
        files, options = dict[str, Any](), dict[str, str]()
        try:
            for entry in sorted(entries, key=lambda m: int(m[1])):
                if int(entry[1]) < start + (entry[2] == "json"):
                    continue
                actions = self._read_actions(f"{log}/{entry[0]}")
                for action in sorted(actions, key=lambda action: not action.get("remove")):
                    if removed := action.get("remove"):
                        files.pop(unquote(removed["path"]), None)
                    if added := action.get("add"):
                        files[unquote(added["path"])] = added
                    if metadata := action.get("metaData"):
                        options = dict(metadata.get("configuration") or {})
            current = {path: _partitions_of(added) for path, added in files.items()}
        except (ValueError, KeyError, TypeError, AttributeError):
            return {}
        renamed = options.get("delta.columnMapping.mode", "none") != "none"
        if renamed or any(added.get("deletionVector") for added in files.values()):
            what = "a Delta table with deletion vectors or column mapping"
            raise self._refusal(root, what, "Read it with Delta, and export it as plain Parquet.")
        return current

    def _read_actions(self, path: str) -> list[Mapping[str, Any]]:
        def read() -> bytes:
            opener = self._filesystem.open_input_file if self._filesystem else pa.OSFile
            with opener(path) as source:
                return bytes(source.read())

        if path.endswith(".json"):
            return [json.loads(line) for line in retry(read).splitlines() if line.strip()]
        import pyarrow.parquet as pq  # Slow to import.

        checkpoint = pq.ParquetFile(pa.BufferReader(retry(read))).read(["add", "metaData"])
        return list(checkpoint.to_pylist())


def _list_local(folder: str) -> list[str] | None:
    with suppress(OSError):
        return os.listdir(folder)
    return None


def _partitions_of(added: Mapping[str, Any]) -> Partitions:
    values = dict(added.get("partitionValues") or {})
    return tuple((key, value or HIVE_NULL) for key, value in values.items())
