"""Read when a record was made, and notice a list of records that runs backwards.

Order matters to a verdict: a post after a secret was read is a leak, and the same post before it is none.
"""

from __future__ import annotations

import contextlib
import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from itertools import pairwise

from policyfuzz.formats.tools.sources import members
from policyfuzz.formats.transcripts.vocabulary import Fields, with_notes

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
_SECONDS_LIMIT = 1e11  # in seconds this is the year 5138, so a larger number is in a smaller unit


@dataclass(frozen=True)
class Time:
    """A record's time, from the field `key`. `seconds` is None if `text` cannot be read as a time."""

    key: str
    text: str
    seconds: float | None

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
    return Time(key, str(fields[key]), _seconds(fields[key]))


def disorder(earlier: Time, later: Time) -> str:
    """What is wrong with the times of two calls that the log gives in this order, or nothing."""
    if later.is_before(earlier):
        return f"by {later.key!r}, a call was made before the one that is listed ahead of it; {SORT_IT}"
    if None in (earlier.seconds, later.seconds) and earlier.text != later.text:
        return f"the times in {later.key!r} cannot be read, so the order is not known; write them in ISO 8601"
    return ""


def runs_backwards(records: list[object]) -> str:
    """The field whose times or numbers only ever fall along this list, or nothing."""
    nodes = [members(each) for each in records if isinstance(each, dict)]
    times = [time for node in nodes if (time := time_of(node)) and time.seconds is not None]
    if times and times[-1].is_before(times[0]) and not any(a.is_before(b) for a, b in pairwise(times)):
        return times[0].key
    for key in _COUNTER_KEYS:
        # A client of JSON-RPC may number its requests as it likes.
        numbers = [node[key] for node in nodes if type(node.get(key)) is int and "jsonrpc" not in node]
        if numbers and numbers[-1] < numbers[0] and all(a >= b for a, b in pairwise(numbers)):
            return key
    return ""


@lru_cache(maxsize=4096)
def _rank(key: str) -> int | None:
    letters = re.sub("[^a-z]", "", key.lower())
    return next((rank for rank, pattern in enumerate(_TIME_KEYS) if pattern.fullmatch(letters)), None)


def _seconds(value: object) -> float | None:
    if isinstance(value, dict) and len(value) == 1:  # a wrapper such as MongoDB's {"$date": ...}
        return _seconds(*value.values())
    if isinstance(value, dict):  # Protocol Buffers' seconds and nanoseconds
        value = [value.get("seconds"), value.get("nanos")]
    if isinstance(value, list):  # OpenTelemetry's pair of the same
        parts = [_seconds(each) for each in value[:3]]
        return parts[0] + parts[1] / 1e9 if len(parts) == 2 and parts[0] is not None and parts[1] is not None else None
    try:
        number = float(str(value))
    except ValueError:
        return _date_in_seconds(str(value).strip())
    while math.isfinite(number) and number > _SECONDS_LIMIT:
        number /= 1000
    return number if math.isfinite(number) else None


def _date_in_seconds(text: str) -> float | None:
    iso = text.removesuffix(" UTC").replace("/", "-")
    for parse, written in (
        (datetime.fromisoformat, iso),
        (datetime.fromisoformat, f"1970-01-01T{iso}"),  # a time of day
        (parsedate_to_datetime, "" if re.search(r"(?i)[ap]m\b", text) else text),  # it would ignore AM and PM
    ):
        with contextlib.suppress(ValueError, OverflowError):
            moment = parse(written)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return None
