"""Thousands of routes, gathered into the few groups that a reader can take in.

A *route* is one distinct way to break a rule. Its *standing* is what it means for the reader, such as new or accepted.
A *way* is where a route ends: the store that data leaks to, or the server whose action does the harm.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from policyfuzz.base.text import count, join_words
from policyfuzz.checking.result import Result
from policyfuzz.checking.routes.routes import Route, RouteStatus
from policyfuzz.reports.model import Tone

AT_START = "the initial state"
_LINES_ABOVE_WAYS = 3
ABOUT_UNDECIDED = "An undecided route may be open. To decide it, raise --effort and any limit that you set."
_ABOUT_PROMPTED = "No undecided route gets past an attentive approver. It might get past a careless one."


class Standing(Enum):
    """What a route means for the reader, worst first. The sign tells them apart without colour."""

    NEW = ("new", "+", "bad")
    OPEN = ("open", "\u2717", "bad")
    UNDECIDED = ("undecided", "?", "doubt")
    ACCEPTED_UNDECIDED = ("accepted but undecided", "!?", "doubt")
    ACCEPTED = ("accepted", "!", "accepted")
    PROMPTED_UNDECIDED = ("undecided behind a prompt", "\u25c7?", "plain")
    PROMPTED = ("behind a prompt", "\u25c7", "plain")

    def __init__(self, words: str, sign: str, tone: Tone) -> None:
        self.words, self.sign, self.tone = words, sign, tone
        self.rank = len(type(self).__members__)


def standing(route: Route, result: Result) -> Standing:
    undecided = route.status == RouteStatus.UNDECIDED
    if route.prompt:
        return Standing.PROMPTED_UNDECIDED if undecided else Standing.PROMPTED
    if route.accepted is not None:
        return Standing.ACCEPTED_UNDECIDED if undecided else Standing.ACCEPTED
    if undecided:
        return Standing.UNDECIDED
    return Standing.OPEN if result.baseline is None else Standing.NEW


def standings(routes: Iterable[Route], result: Result) -> dict[Standing, int]:
    counts = Counter(standing(route, result) for route in routes)
    return {each: counts[each] for each in Standing if counts[each]}


def tally(routes: Sequence[Route], result: Result) -> str:
    """Such as "3 routes, all open" or "5 routes: 2 new, 3 accepted"."""
    counts, total = standings(routes, result), count(len(routes), "route")
    if len(counts) == 1:
        return f"{total}, {'all ' * (len(routes) > 1)}{next(iter(counts)).words}"
    return f"{total}: " + ", ".join(f"{number:,} {each.words}" for each, number in counts.items()) if counts else total


def about_undecided(routes: Iterable[Route]) -> str:
    """What to say of the undecided routes, or "" if there are none.

    A route behind a prompt is proven not to be open, and casts no doubt on that.
    """
    undecided = [route for route in routes if route.status == RouteStatus.UNDECIDED]
    if not undecided:
        return ""
    return _ABOUT_PROMPTED if all(route.prompt for route in undecided) else ABOUT_UNDECIDED


def by_rule(routes: Iterable[Route], result: Result) -> dict[str, list[Route]]:
    """The most severe rule first."""
    found: dict[str, list[Route]] = defaultdict(list)
    for route in routes:
        found[route.rule].append(route)
    return {rule: found[rule] for rule in sorted(found, key=lambda rule: gravity(result.spec.rules[rule].severity))}


def gravity(severity: str) -> int:
    """A key that sorts the most severe first."""
    return ("critical", "high", "medium", "low").index(severity)


def doer(route: Route) -> str:
    """What does the harm, as a baseline names it: a flow's tool, or another rule's action."""
    return (route.tool if route.sink else route.action) or AT_START


def ends(route: Route) -> str:
    if route.sink:
        return f"from {route.source} to {route.sink} by {route.tool}"
    return f"by {route.action}" if route.action else f"in {AT_START}"


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=lambda name: (name.casefold(), name))


@dataclass(frozen=True)
class RouteGroup:
    """Routes of one rule and one standing, in which each of the `sources` goes with each of the tools.

    `ways` holds the tools by the store that they write to. A rule that is no flow has no sources, and its `ways` hold
    actions by their server, which may be "".
    """

    rule: str
    standing: Standing
    reason: str | None
    sources: list[str]
    ways: dict[str, list[str]]
    permissions: list[str]

    @property
    def size(self) -> int:
        return max(1, len(self.sources)) * sum(map(len, self.ways.values()))

    def ends(self, most: int) -> Iterator[str]:
        """A phrase for each way, with at most `most` names in a list."""
        for place, names in self.ways.items():
            if self.sources:
                yield f"to {place} by {join_words(names, most)}"
            else:
                yield f"by {join_words(names, most)}" + (f" ({place})" if place else "")


def groups(routes: Iterable[Route], result: Result) -> list[RouteGroup]:
    """Worst standing first, then the most severe rule, then the largest."""
    by_tool: dict[object, list[Route]] = defaultdict(list)
    for route in routes:
        by_tool[route.rule, standing(route, result), route.accepted, route.sink, doer(route)].append(route)
    alike: dict[object, list[Route]] = defaultdict(list)
    for same in by_tool.values():
        first, sources = same[0], frozenset(route.source for route in same)
        alike[first.rule, standing(first, result), first.accepted, sources] += same
    made = (_group(members, result) for members in alike.values())
    return sorted(
        made, key=lambda each: (each.standing.rank, gravity(result.spec.rules[each.rule].severity), -each.size)
    )


def first_lines(listed: Iterable[RouteGroup], lines: int) -> Iterator[RouteGroup]:
    """The groups that fit in so many lines, at a line for each way. Hundreds of stores can give 100,000 ways."""
    for group in listed:
        if (lines := lines - _LINES_ABOVE_WAYS) <= 0:
            return
        yield replace(group, ways=dict(itertools.islice(group.ways.items(), lines)))
        lines -= len(group.ways)


def _group(routes: Sequence[Route], result: Result) -> RouteGroup:
    ways: dict[str, set[str]] = defaultdict(set)
    for route in routes:
        ways[route.sink or route.server].add(doer(route))
    return RouteGroup(
        rule=routes[0].rule,
        standing=standing(routes[0], result),
        reason=routes[0].accepted,
        sources=in_order(route.source for route in routes if route.source),
        ways={place: in_order(ways[place]) for place in sorted(ways, key=lambda place: (-len(ways[place]), place))},
        permissions=in_order(entry for route in routes for entry in route.permissions),
    )


def says_more_than_the_witnesses(result: Result) -> bool:
    """False where each broken rule has a single route, which its witness shows, and no other rule has any."""
    rules = [route.rule for route in result.routes]
    return len(set(rules)) < len(rules) or any(route.status != RouteStatus.OPEN for route in result.routes)


def widenings(listed: Sequence[Route], most: int = 8) -> list[str]:
    """A sentence for each thing that has widened since these routes were accepted, with the routes that it bears on."""
    causes: dict[str, list[str]] = {}
    for route in listed:
        for cause in route.widened:
            causes.setdefault(cause, []).append(str(route))
    told = [f"{cause} ({join_words(own, 2)})" for cause, own in list(causes.items())[:most]]
    return told + [f"{count(len(causes) - most, 'more change')}; see each route's 'widened'"] * (len(causes) > most)
