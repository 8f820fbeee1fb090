"""What was searched, in figures that add up to `Result.stats`."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field

from policyfuzz.base.codes import NOT_AS_MEANT, UNTRUSTED, Code
from policyfuzz.base.text import join_words
from policyfuzz.checking.result import Check, Result
from policyfuzz.checking.solver import Exploration
from policyfuzz.checking.statistics import Counts, counts, distinct_searches

HEADERS = ("Search", "Answers", "Engine", "Bits of state", "States", "Depth", "Calls examined", "Ended")
WHOLE_PROJECT = "the project as a whole"
# These stand for several searches of smaller projects, whose figures say nothing about this one.
_THROUGH_A_FEW = {"abstraction": "with a proof for all values at once", "sample": "with a witness among a few values"}


@dataclass
class NumberedSearch:
    """One search, numbered from 1, with the rules and goals that it helped to answer."""

    number: int
    exploration: Exploration
    checks: list[Check] = field(default_factory=list)


def searches(result: Result) -> dict[int, NumberedSearch]:
    """Every search of a check. The key is the `id` of its exploration, since two searches can have equal figures."""
    found = {id(each): NumberedSearch(n, each) for n, each in enumerate(distinct_searches(result._explorations), 1)}
    for check in (*result.rules.values(), *result.goals.values()):
        for each in distinct_searches(check.method.explorations):
            found[id(each)].checks.append(check)
    return found


def cut_off_by(check: Check) -> list[str]:
    return [reason for reason in check.reasons if reason not in UNTRUSTED | NOT_AS_MEANT]


def _limits(result: Result) -> list[Code]:
    return [reason for reason in result.reasons if reason not in UNTRUSTED | NOT_AS_MEANT]


def brief(number: int) -> str:
    """A count in a few characters. It is rounded down, so that "at least" stays true."""
    if number < 10_000:
        return str(number)
    exponent = int(math.log10(number))
    exponent -= 10**exponent > number  # the logarithm of 999...9 rounds up
    if exponent >= 12:
        return f"{number // 10 ** (exponent - 1) / 10:g}e{exponent}"
    return f"{number // 10 ** (exponent - 2) / 10 ** (2 - exponent % 3):g}{' kMG'[exponent // 3]}"


def figure(number: int) -> str:
    """A count in full, or in brief if it has too many digits to read."""
    return f"{number:,}" if number < 10**12 else brief(number)


def states(number: int) -> str:
    return f"{figure(number)} state" + "s" * (number != 1)


def _figures(counted: Counts) -> tuple[str, str, str]:
    """States, depth and calls examined."""
    how_many = "all" if counted.complete else "at least"
    is_deepest = counted.complete and not counted.at_unknown_depth
    return (
        "not counted" if counted.states is None else f"{how_many} {figure(counted.states)}",
        f"{'' if is_deepest else 'at least '}{len(counted.per_depth) - 1:,}" if counted.per_depth else "not known",
        "not counted" if counted.examined is None else figure(counted.examined),
    )


def _ending(search: NumberedSearch, result: Result) -> str:
    if ending := _THROUGH_A_FEW.get(search.exploration.stats.engine):
        return ending
    if search.exploration.stats.complete:
        return "with no state left"
    stops = [stop for check in search.checks for stop in cut_off_by(check)]
    if not search.checks and (limits := _limits(result)):
        return f"early; the run met {join_words(limits)}"
    return f"cut off by {join_words(stops)}" if stops else "once the answers were known"


def rows(result: Result) -> list[tuple[str, ...]]:
    """A row for each search, and one for their sum."""
    made: list[tuple[str, ...]] = [
        (
            str(search.number),
            join_words((check.id for check in search.checks), 3) or WHOLE_PROJECT,
            search.exploration.stats.engine,
            "not counted" if search.exploration.stats.engine in _THROUGH_A_FEW else str(search.exploration.bits),
            *_figures(counts([search.exploration])),
            _ending(search, result),
        )
        for search in searches(result).values()
    ]
    return made + [("Sum", "", "", "", *_figures(counts(result._explorations)), "")] * (len(made) > 1)


def in_a_line(result: Result) -> str:
    number, counted = result.stats["searches"], counts(result._explorations)
    if not number:
        return "No search gave an answer" if Code.OPEN_TYPE in result.reasons else "No search was run"
    start = "1 search" if number == 1 else f"{number:,} searches"
    if counted.states is None:
        return f"{start}, in which states were not counted"
    if counted.complete:
        return f"{start} over {states(counted.states)}"
    why = "the run met a limit" if _limits(result) else "a search may end as soon as it has its answer"
    if any(each.stats.engine in _THROUGH_A_FEW for each in result._explorations):
        why = "some of them reason about all values through a few, and count no states"
    return f"{start} over at least {states(counted.states)}: a partial count, since {why}"


def per_depth(result: Result) -> str:
    counted = counts(result._explorations)
    if not counted.per_depth:
        return ""
    figures = "; ".join("not counted" if number is None else figure(number) for number in counted.per_depth)
    deeper = f"; and {figure(counted.at_unknown_depth)} at depths not known" if counted.at_unknown_depth else ""
    return f"New states at each depth, from 0{'' if counted.complete else ' (a partial count)'}: {figures}{deeper}."


def coverage(result: Result) -> str:
    known = Counter(usage.enabled for usage in result.coverage.values())
    return f"Actions: {known[True]:,} can happen, {known[False]:,} never do, {known[None]:,} undecided."


def settings(result: Result) -> str:
    given = {name: value for name, value in vars(result.settings).items() if value is not None and not callable(value)}
    return "Settings: " + ", ".join(f"{name} {value}" for name, value in given.items()) + "."
