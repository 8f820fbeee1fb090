"""The periods after which a total starts again, on the calendar of the project's time zone."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal, get_args

Period = Literal["hour", "day", "month"]
PERIODS: tuple[Period, ...] = get_args(Period)
"""From the shortest to the longest. Where one begins, so do all the shorter ones."""

MOST_WITHIN_NEXT: dict[Period, int] = {"hour": 25, "day": 31}
"""How many hours a day can have, when the clocks go back, and how many days a month."""

WAITS: dict[str, Period] = {f"(next {period})": period for period in PERIODS}
"""What stands in place of an action in a step where time passes, until the next such period begins."""


def wait_for(period: Period) -> str:
    return list(WAITS)[PERIODS.index(period)]


def up_to(period: Period) -> tuple[Period, ...]:
    """This period and the shorter ones."""
    return PERIODS[: PERIODS.index(period) + 1]


def period_name(period: Period, moment: datetime, zone: tzinfo) -> str:
    """The same text for all the moments of one period, and another for those of any other."""
    local = moment.astimezone(zone)
    if period != "hour":
        return f"{local:%Y-%m-%d}" if period == "day" else f"{local:%Y-%m}"
    # An hour is named by its start in UTC, because the local clock shows one hour twice when it goes back.
    start = moment.astimezone(UTC) - timedelta(minutes=local.minute, seconds=local.second)
    return f"{start:%Y-%m-%dT%H:%MZ}"


def in_zone(moment: datetime, zone: tzinfo) -> datetime:
    """A time with no zone is in the project's."""
    return moment if moment.utcoffset() is not None else moment.replace(tzinfo=zone)
