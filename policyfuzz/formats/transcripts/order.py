"""Read when a record was made, and notice a list of records that runs backwards.

Order matters to a verdict: a post after a secret was read is a leak, and the same post before it is none.
"""

from __future__ import annotations

import contextlib
import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from email.utils import parsedate_to_datetime
from functools import lru_cache

from policyfuzz.formats.tools.sources import members
from policyfuzz.formats.transcripts.vocabulary import PLAIN_MESSAGE_KEYS, Fields, with_notes

SORT_IT = "put the records in the order in which they happened, oldest first"

_TIME = r"(at|on|time|timestamp|ts|date|datetime)"
_UNIT = r"(unix|epoch|utc|iso)?(s|sec|seconds|ms|millis|us|micros|ns|nanos?)?"
# The best field comes first. Calls may overlap, so when one began says more than when it ended.
_TIME_KEYS = [
    re.compile(f"({pattern}){_UNIT}")
    for pattern in (
        rf"(start|started|begin|called|invoked|executed){_TIME}|started",
        rf"timestamp|(created?|creation){_TIME}|created",
        rf"(event|log|logged|recorded|sent|received|request|inserted|occurred|observed){_TIME}",
        rf"{_TIME}|t|when|epoch|unixtime|start",
        rf"(end|ended|completed|finished|updated?|modified){_TIME}",
    )
]
_COUNTER_KEYS = ("seq", "seqNo", "sequence", "sequenceNumber", "step", "stepNumber", "stepId", "turn", "index", "id")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECONDS_LIMIT = 1e11  # in seconds this is the year 5138, so a larger number is in a smaller unit


@dataclass(frozen=True, slots=True)
class Time:
    """A record's time, from the field `key`. `seconds` is None if `text` cannot be read as a time."""

    key: str
    text: str
    seconds: float | None
    moment: datetime | None = None  # None too for a time of day or a small number, which order records and date none

    def is_before(self, other: Time) -> bool:
        if self.seconds is None or other.seconds is None:
            return False
        # Of two different fields, one may be rounded to the second.
        return self.seconds < other.seconds - (0 if self.key == other.key else 1)


def time_of(node: Fields) -> Time | None:
    fields = with_notes(node)
    ranked = [(rank, key) for key in fields if (rank := _rank(key)) is not None and fields[key] != ""]
    if not ranked:
        return None
    key = min(ranked)[1]
    moment = _moment(fields[key])
    seconds = seconds_of(moment) if moment else None
    return Time(key, str(fields[key]), seconds, moment if moment and moment.year > 1971 else None)


def seconds_of(moment: datetime, zone: tzinfo = UTC) -> float:
    """Since 1970. `zone` is that of a moment which has none."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()


def moment_of(value: object) -> datetime | None:
    """The date and time that a value gives, as text or as seconds down to nanoseconds."""
    moment = None if value is None else _moment(value)
    return moment if moment and moment.year > 1971 else None


def disorder(earlier: Time, later: Time) -> str:
    """What is wrong with the times of two calls that the log gives in this order, or nothing."""
    if later.is_before(earlier):
        return f"by {later.key!r}, a call was made before the one that is listed ahead of it; {SORT_IT}"
    if None in (earlier.seconds, later.seconds) and earlier.text != later.text:
        return f"the times in {later.key!r} cannot be read, so the order is not known; write them in ISO 8601"
    return ""


def runs_backwards(records: list[object]) -> str:
    """The field whose times or numbers only ever fall along this list, or nothing."""
    direction = Direction()
    for record in records:
        direction.note(record)
    return direction.falling_key()


class Direction:
    """Follows the times and numbers along a list. Give `note` each record, then ask for the `falling_key`."""

    def __init__(self) -> None:
        self._times: list[Time] = []  # the first and the latest, as for each counter
        self._numbers: dict[str, list[int]] = {}
        self._has_time_risen = False
        self._risen: set[str] = set()

    def note(self, record: object) -> None:
        if not isinstance(record, dict) or PLAIN_MESSAGE_KEYS.issuperset(record):
            return
        node = members(record)
        if not self._has_time_risen and (time := time_of(node)) and time.seconds is not None:
            self._has_time_risen = bool(self._times) and self._times[-1].is_before(time)
            self._times[1:] = [time]
        # A client of JSON-RPC may number its requests as it likes.
        for key in () if "jsonrpc" in node else node.keys() & _COUNTER_KEYS:
            if type(node[key]) is int:
                numbers = self._numbers.setdefault(key, [])
                if numbers and numbers[-1] < node[key]:
                    self._risen.add(key)
                numbers[1:] = [node[key]]

    def falling_key(self) -> str:
        if self._times and not self._has_time_risen and self._times[-1].is_before(self._times[0]):
            return self._times[0].key
        falling = {key for key, numbers in self._numbers.items() if numbers[-1] < numbers[0]} - self._risen
        return next((key for key in _COUNTER_KEYS if key in falling), "")


@lru_cache(maxsize=4096)
def _rank(key: str) -> int | None:
    letters = re.sub("[^a-z]", "", key.lower())
    return next((rank for rank, pattern in enumerate(_TIME_KEYS) if pattern.fullmatch(letters)), None)


def _moment(value: object) -> datetime | None:
    if isinstance(value, dict) and len(value) == 1:  # a wrapper such as MongoDB's {"$date": ...}
        return _moment(*value.values())
    if isinstance(value, dict):  # Protocol Buffers' seconds and nanoseconds
        value = [value.get("seconds"), value.get("nanos")]
    try:
        if isinstance(value, list):  # OpenTelemetry's pair of the same
            seconds, nanoseconds = (float(str(each)) for each in value[:3])
            return _EPOCH + timedelta(seconds=seconds + nanoseconds / 1e9)
        if isinstance(value, str) and (":" in value or "-" in value[1:] or "/" in value):
            return _date(value.strip())
        number = float(str(value))
        while math.isfinite(number) and number > _SECONDS_LIMIT:
            number /= 1000
        return _EPOCH + timedelta(seconds=number)
    except (ValueError, OverflowError):
        return _date(value.strip()) if isinstance(value, str) else None


def _date(text: str) -> datetime | None:
    iso = text.removesuffix(" UTC") if "+" in text else text.replace(" UTC", "+00:00")
    try:
        return datetime.fromisoformat(iso.replace("/", "-"))
    except ValueError:
        pass
    for parse, written in (
        (datetime.fromisoformat, f"1970-01-01T{iso}"),  # a time of day
        (parsedate_to_datetime, "" if re.search(r"(?i)[ap]m\b", text) else text),  # it would ignore AM and PM
    ):
        with contextlib.suppress(ValueError, OverflowError):
            return parse(written)
    return None
