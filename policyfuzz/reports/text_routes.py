"""Routes as plain text: the whole exposure in a screenful, a baseline's sections, and the full list."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from policyfuzz.base.text import count, join_words
from policyfuzz.checking.result import Result
from policyfuzz.checking.routes.routes import Route
from policyfuzz.reports import routes
from policyfuzz.reports.routes import Group, Standing

_WIDTH, _SCREENFUL = 118, 22
_MOST_WAYS, _MOST_SOURCES, _MOST_SERVERS_WITH_NAMES = 12, 16, 3
_THE_REST = "  --routes lists every route, as does exposure_frame()."
_SECTIONS = {
    "Undecided routes, which may be open": (Standing.UNDECIDED,),
    "Accepted risks": (Standing.ACCEPTED, Standing.ACCEPTED_UNDECIDED),
    "Guarded only by a prompt": (Standing.PROMPTED, Standing.PROMPTED_UNDECIDED),
}


def new_routes(result: Result) -> Iterator[str]:
    if result.baseline is not None and len(result.baseline.new) > 1:
        yield from _section("Not in the baseline", result.baseline.new, result)


def other_routes(result: Result) -> Iterator[str]:
    if result.baseline is None:
        if routes.says_more_than_the_witnesses(result):
            yield from _section("Exposure", result.routes, result)
        return
    for title, standings in _SECTIONS.items():
        if listed := [route for route in result.routes if routes.standing(route, result) in standings]:
            yield from _section(title, listed, result)
    if result.baseline.stale:
        yield from ("Baseline entries that no longer match", *(f"  {entry}" for entry in result.baseline.stale), "")


def every_route(result: Result) -> Iterator[str]:
    """One line each, to search with grep."""
    yield f"Every route: {routes.tally(result.routes, result)}"
    for rule, own in routes.by_rule(result.routes, result).items():
        for route in sorted(own, key=lambda each: (routes.standing(each, result).rank, routes.ends(each))):
            facts = [routes.standing(route, result).words]
            facts += [] if route.steps is None else [count(route.steps, "step")]
            facts += [f"permitted by {', '.join(route.permissions)}"] if route.permissions else []
            facts += [f"reason: {_one_line(route.accepted)}"] if route.accepted else []
            yield f"  {rule}: {routes.ends(route)}  ({'; '.join(facts)})"
    yield ""


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _section(title: str, listed: Sequence[Route], result: Result) -> Iterator[str]:
    is_said_by_title = result.baseline is not None and len(routes.standings(listed, result)) == 1
    yield f"{title}: {count(len(listed), 'route') if is_said_by_title else routes.tally(listed, result)}"
    rows: list[str] = []
    hidden: list[Group] = []
    for group in routes.groups(listed, result):
        block = list(_group(group))
        if hidden or (rows and len(rows) + len(block) > _SCREENFUL):
            hidden.append(group)
        else:
            rows += block
    yield from rows
    if hidden:
        rules = join_words(group.rule for group in hidden)
        yield f"  ... and {count(sum(group.size for group in hidden), 'more route')}, of {rules}"
    if remark := routes.about_undecided(listed):
        yield f"  {remark}"
    text = "\n".join(rows)
    if hidden or not all(name in text for route in listed for name in (routes.doer(route), route.source or "")):
        yield _THE_REST
    yield ""


def _group(group: Group) -> Iterator[str]:
    head = f"  {group.rule}: {group.size:,} {group.standing.words}"
    ways = list(group.ways.items())
    if group.size == 1:
        yield f"{head}, {''.join(f'from {source} ' for source in group.sources)}{next(group.ends(1))}"
    else:
        yield head
    if group.reason:
        yield from _wrapped("why", _one_line(group.reason))
    if group.size == 1:
        return
    if group.sources:
        yield from _wrapped("from", join_words(group.sources, _MOST_SOURCES))
    elif len(ways) > _MOST_SERVERS_WITH_NAMES:
        sizes = (f"{place or 'other'}:{len(names):,}" for place, names in ways)
        yield from _wrapped("on", join_words(sizes, _MOST_SOURCES))
        return
    width = max(len(place) for place, _ in ways[:_MOST_WAYS])
    for place, names in ways[:_MOST_WAYS]:
        noun, label = ("tool", "to") if group.sources else ("action", "on" if place else "by")
        start = f"    {label:<4}  " + (f"{place:<{width}}  " if width else "") + f"{count(len(names), noun):>8}: "
        yield start + _as_many_as_fit(names, _WIDTH - len(start))
    if rest := ways[_MOST_WAYS:]:
        yield f"    to    {count(len(rest), 'more store')}"


def _wrapped(label: str, text: str) -> list[str]:
    indents = {"initial_indent": f"    {label:<4}  ", "subsequent_indent": " " * 10}
    return textwrap.wrap(text, _WIDTH, break_on_hyphens=False, break_long_words=False, **indents)  # type: ignore[arg-type]


def _as_many_as_fit(names: Sequence[str], width: int) -> str:
    lists = (join_words(names, most) for most in range(min(len(names), 20), 0, -1))
    return next((text for text in lists if len(text) <= width), join_words(names, 1))
