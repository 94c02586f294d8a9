"""Time zones as tables, which `utc_offset` in cpp/kernels/calendar.cpp reads.

A table is little-endian int64s: a count, then that many changes of the clocks in order, each as
`(instant << 18) + 2**17 + offset`. Both are in seconds, since 1970 and ahead of UTC. The first
change also holds for all earlier times. If daylight saving goes on after the last, two `_Rule`s
follow.
"""

import re
import struct
from datetime import date, timedelta
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from fullpass._errors import Error, show

_OFFSET_BITS = 18
_EARLIEST = -(1 << 44)
_EPOCH = date(1970, 1, 1)
_DAY = 86400


class _Change(NamedTuple):
    instant: int
    offset: int


class _Rule(NamedTuple):
    """A yearly change, on the first `weekday` on or after a date; -1 means the date itself."""

    month: int  # 13 is the next January.
    day: int  # May lie outside the month.
    weekday: int
    seconds: int  # After that day's midnight in UTC.
    offset: int

    def change_in(self, year: int) -> _Change:
        first = date(year + self.month // 13, (self.month - 1) % 12 + 1, 1)
        day = first + timedelta(self.day - 1)
        wait = 0 if self.weekday < 0 else (self.weekday - day.weekday()) % 7
        return _Change(((day - _EPOCH).days + wait) * _DAY + self.seconds, self.offset)


@cache
def zone_table(name: str) -> bytes:
    """The table of a zone such as "Europe/Paris", or of a fixed offset such as "+05:30"."""
    rules: list[_Rule] = []
    if name == "UTC":  # This one needs no database.
        return b""
    if fixed := re.fullmatch(r"([+-](?:[01]\d|2[0-3])):?([0-5]\d)", name):
        changes = [_Change(_EARLIEST, _parse_seconds(f"{fixed[1]}:{fixed[2]}"))]
    else:
        changes, footer = _parse_tzif(_read_tzif(name))
        rules = _parse_rules(footer)
        _drop_predictable(changes, rules)
    words = [(instant << _OFFSET_BITS) + (1 << _OFFSET_BITS - 1) + by for instant, by in changes]
    words = [len(changes), *words, *(field for rule in rules for field in rule)]
    return struct.pack(f"<{len(words)}q", *words)


def _read_tzif(name: str) -> bytes:
    """The zone's file, from where `zoneinfo` finds it."""
    import zoneinfo  # These two are slow to import, and most programs need no time zone.
    from importlib import resources

    try:
        zoneinfo.ZoneInfo.no_cache(name)  # Refuses a path outside the database, and other files.
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise Error(
            f"The time zone {show(name)} is unknown. Use a name such as 'Europe/Paris' or an "
            "offset such as '+05:30'. If this system has no time zones, run: pip install tzdata"
        ) from None
    for folder in zoneinfo.TZPATH:
        if (path := Path(folder, name)).is_file():
            return path.read_bytes()
    return resources.files("tzdata").joinpath(f"zoneinfo/{name}").read_bytes()


def _parse_tzif(data: bytes) -> tuple[list[_Change], str]:
    """The changes in a TZif file (RFC 8536), and the POSIX TZ string for the time after them."""
    header = struct.Struct(">20x6I")
    flags, more_flags, leaps, count, types, letters = header.unpack_from(data)
    # The data comes twice: with instants of 32 bits, and then of 64.
    start = header.size + flags + more_flags + 8 * leaps + 5 * count + 6 * types + letters
    count, types = header.unpack_from(data, start)[3:5]
    fields = struct.unpack_from(f">{count}q{count}B" + "i2x" * types, data, start + header.size)
    offsets = fields[2 * count :]
    changes = [_Change(_EARLIEST, offsets[0])]
    for instant, index in zip(fields[:count], fields[count : 2 * count], strict=True):
        changes.append(_Change(max(instant, _EARLIEST), offsets[index]))
    # Some change only the zone's abbreviation. The last is kept, because the rules start there.
    kept = [new for old, new in pairwise(changes) if new.offset != old.offset]
    return sorted({changes[0], *kept, changes[-1]}), data.split(b"\n")[-2].decode()


def _parse_seconds(text: str) -> int:
    """From [+-]h[:mm[:ss]]."""
    parts = zip(text.lstrip("+-").split(":"), (3600, 60, 1), strict=False)
    return sum(int(part) * unit for part, unit in parts) * (-1 if text[0] == "-" else 1)


def _parse_rules(footer: str) -> list[_Rule]:
    """When daylight saving starts and ends, from a string such as "EST5EDT,M3.2.0,M11.1.0"."""
    zones, *dates = footer.split(",")
    if not dates:
        return []
    behind_utc = re.split("<.*?>|[A-Za-z]+", zones)[1:]
    standard = -_parse_seconds(behind_utc[0])
    saving = -_parse_seconds(behind_utc[1]) if behind_utc[1] else standard + 3600
    return [_parse_rule(dates[0], standard, saving), _parse_rule(dates[1], saving, standard)]


def _parse_rule(text: str, before: int, after: int) -> _Rule:
    day, _, clock = text.partition("/")
    seconds = _parse_seconds(clock or "2") - before
    if day[0] == "M":  # A month, a week (5 is the last) and a weekday (0 is Sunday).
        month, week, weekday = map(int, day[1:].split("."))
        month, first = (month + 1, -6) if week == 5 else (month, 7 * week - 6)
        return _Rule(month, first, (weekday - 1) % 7, seconds, after)
    if day[0] == "J":  # A day of the year, from 1, that never counts 29 February.
        plain = _EPOCH + timedelta(int(day[1:]) - 1)
        return _Rule(plain.month, plain.day, -1, seconds, after)
    return _Rule(1, int(day) + 1, -1, seconds, after)


def _drop_predictable(changes: list[_Change], rules: list[_Rule]) -> None:
    """Many systems list every change up to 2037, although the rules give them."""
    last = changes[-1].instant
    years = range(_EPOCH.year, _EPOCH.year + last // (365 * _DAY) + 1)
    predicted = sorted(rule.change_in(year) for rule in rules for year in years)
    predicted = [change for change in predicted if change.instant <= last]
    # A change may go if the rules give both it and the one before, where they then start.
    while len(predicted) > 1 and (
        changes[-2:] == predicted[-2:]
        or (changes[-2:-1] == predicted[-1:] and changes[-2].offset == changes[-1].offset)
    ):
        if changes.pop() == predicted[-1]:
            predicted.pop()
