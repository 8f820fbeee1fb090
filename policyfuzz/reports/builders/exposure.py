"""The routes of a check as blocks: a heat map on a page, a table in a comment, and a screenful in a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from policyfuzz.base.text import count, join_words
from policyfuzz.checking.result import Result
from policyfuzz.checking.routes.routes import Route
from policyfuzz.reports import meanings, route_matrix, routes, wording
from policyfuzz.reports.model import (
    Badge,
    Block,
    Bullets,
    Content,
    Group,
    HeatMap,
    HeatRow,
    Medium,
    Muted,
    Paragraph,
    Phrase,
    Strong,
    Table,
    Unbroken,
)
from policyfuzz.reports.routes import RouteGroup, Standing
from policyfuzz.reports.writers.text import WIDTH, wrapped

_SCREENFUL = 22
_MOST_WAYS, _MOST_SOURCES, _MOST_SERVERS_WITH_NAMES = 12, 16, 3
_STALE = "Baseline entries that no longer match"
_BY_STANDING = {
    "Undecided routes, which may be open": (Standing.UNDECIDED,),
    "Accepted risks": (Standing.ACCEPTED, Standing.ACCEPTED_UNDECIDED),
    "Guarded only by a prompt": (Standing.PROMPTED, Standing.PROMPTED_UNDECIDED),
}
_ABOUT_THE_MAP = (
    "A route is one distinct way to break a rule. "
    "Each cell counts those of a column that pass through the tools of a row."
)


def badge(standing: Standing, number: int | None = None) -> Badge:
    return Badge(standing.words if number is None else f"{number:,} {standing.words}", standing.tone, standing.sign)


def overview(result: Result, medium: Medium) -> list[Block]:
    """Every route of a check."""
    if not result.routes:
        return [Paragraph(("No route was found. The verdict is ", wording.badge(result.verdict)))]
    if medium.draws:
        return [_heat_map(result, medium)]
    tally = f"{routes.tally(result.routes, result)}. {routes.about_undecided(result.routes)}".strip()
    return [Paragraph(tally), _table(result)]


def _heat_map(result: Result, medium: Medium) -> HeatMap:
    matrix = route_matrix.matrix(result)
    has_flows = bool(matrix.columns[0].rule)
    totals = tuple((" ", badge(standing, number)) for standing, number in matrix.standings.items())
    legend: list[Phrase] = [(Strong(count(len(result.routes), "route")), totals), Muted(_ABOUT_THE_MAP)]
    bands: list[tuple[Phrase, int]] = []
    for rule, span in matrix.bands:
        has_room = span > 1 or len(matrix.columns) <= 4
        others = ("Other rule" if has_flows else "Rule") + "s" * (span > 1)
        bands.append(((Strong(rule), ": data from") if rule else others * has_room, span))
    rows = [
        HeatRow(
            row.label,
            count(row.tools, "tool") if row.tools else "",
            [{badge(standing): number for standing, number in cell.items()} for cell in row.cells],
            _in_full(row.groups, medium, 150),
        )
        for row in matrix.rows
    ]
    corner, columns = "Way out" if has_flows else "Harm done by", [column.label for column in matrix.columns]
    return HeatMap("route", [*legend, routes.about_undecided(result.routes)], corner, bands, columns, rows)


def listed(some: Sequence[Route], result: Result, medium: Medium, lines: int) -> list[Block]:
    """These routes by name, in about so many lines."""
    return _in_full(routes.groups(some, result), medium, lines)


def _in_full(groups: Sequence[RouteGroup], medium: Medium, most_lines: int) -> list[Block]:
    most, shown = meanings.ALL if medium.standalone else 400, list(routes.first_lines(groups, most_lines))
    blocks: list[Block] = []
    for group in shown:
        permitted = Muted(f" \u00b7 permitted by {join_words(group.permissions, most)}" if group.permissions else "")
        lines: list[Phrase] = [(badge(group.standing, group.size), " ", Strong(group.rule), permitted)]
        lines += [(Strong("Reason"), f" \u00b7 {group.reason}")] if group.reason else []
        lines += [(Strong("From"), f" {join_words(group.sources, most)}")] if group.sources else []
        for place, names in group.ways.items():
            way = (Strong(f"{'To' if group.sources else 'On'} {place}"), " by") if place else Strong("By")
            lines.append((way, f" {join_words(names, most)}"))
        blocks.append(Paragraph(lines))
    if left_out := sum(group.size for group in groups) - sum(group.size for group in shown):
        blocks.append(Paragraph(Muted(f"{count(left_out, 'more route')}, all of them in exposure_frame().")))
    return blocks


def _table(result: Result) -> Table:
    rows: list[list[Content]] = [
        [
            badge(group.standing, group.size),
            Unbroken(group.rule),
            join_words(group.sources, _MOST_SOURCES),
            [*group.ends(20 if group.standing is Standing.NEW else 3)],
            join_words(group.permissions),
            group.reason or "",
        ]
        for group in routes.groups(result.routes, result)
    ]
    return Table(["Routes", "Rule", "From", "How", "Permitted by", "Accepted because"], rows)


def baseline(result: Result, medium: Medium) -> Iterator[Block]:
    """What the baseline accepts, and its entries that no longer match. A comment's table of routes has the former."""
    if result.baseline is None:
        return
    if result.baseline.accepted and medium.draws:
        rows: list[list[Content]] = []
        for group in routes.groups(result.baseline.accepted, result):
            sources = [f"from {join_words(group.sources, 6)}"] if group.sources else []
            size = badge(group.standing, group.size)
            rows.append([group.reason or "", Unbroken(group.rule), size, [*sources, *group.ends(3)]])
        yield Table(["Accepted because", "Rule", "Routes", "Which"], rows)
    if result.baseline.stale:
        yield Group([Bullets(result.baseline.stale)], _STALE)


# For a terminal.


def new_in_a_screenful(result: Result) -> Iterator[Block]:
    """A single new route needs no list, since its witness shows it."""
    if result.baseline is not None and len(result.baseline.new) > 1:
        yield _screenful("Not in the baseline", result.baseline.new, result)


def rest_in_a_screenful(result: Result) -> Iterator[Block]:
    if result.baseline is None:
        if routes.says_more_than_the_witnesses(result):
            yield _screenful("Exposure", result.routes, result)
        return
    for title, standings in _BY_STANDING.items():
        if some := [route for route in result.routes if routes.standing(route, result) in standings]:
            yield _screenful(title, some, result)
    if result.baseline.stale:
        yield Group([Paragraph([*result.baseline.stale])], _STALE)


def one_line_each(result: Result) -> Block:
    """Every route, in a form to search with grep."""
    lines: list[Phrase] = []
    for rule, own in routes.by_rule(result.routes, result).items():
        for route in sorted(own, key=lambda each: (routes.standing(each, result).rank, routes.ends(each))):
            facts = [routes.standing(route, result).words]
            facts += [] if route.steps is None else [count(route.steps, "step")]
            facts += [f"permitted by {', '.join(route.permissions)}"] if route.permissions else []
            facts += [f"reason: {_one_line(route.accepted)}"] if route.accepted else []
            lines.append(f"{rule}: {routes.ends(route)}  ({'; '.join(facts)})")
    return Group([Paragraph(lines)], f"Every route: {routes.tally(result.routes, result)}")


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _screenful(title: str, some: Sequence[Route], result: Result) -> Block:
    is_said_by_title = result.baseline is not None and len(routes.standings(some, result)) == 1
    heading = f"{title}: {count(len(some), 'route') if is_said_by_title else routes.tally(some, result)}"
    rows: list[str] = []
    hidden: list[RouteGroup] = []
    for group in routes.groups(some, result):
        block = list(_group_lines(group))
        if hidden or (rows and len(rows) + len(block) > _SCREENFUL):
            hidden.append(group)
        else:
            rows += block
    text = "\n".join(rows)
    if hidden:
        rules = join_words(group.rule for group in hidden)
        rows.append(f"  ... and {count(sum(group.size for group in hidden), 'more route')}, of {rules}")
    if remark := routes.about_undecided(some):
        rows.append(f"  {remark}")
    if hidden or not all(name in text for route in some for name in (routes.doer(route), route.source or "")):
        rows.append("  --routes lists every route, as does exposure_frame().")
    return Paragraph([heading, *rows])


def _group_lines(group: RouteGroup) -> Iterator[str]:
    head = f"  {group.rule}: {group.size:,} {group.standing.words}"
    ways = list(group.ways.items())
    if group.size == 1:
        yield f"{head}, {''.join(f'from {source} ' for source in group.sources)}{next(group.ends(1))}"
    else:
        yield head
    if group.reason:
        yield from wrapped(_one_line(group.reason), "    why   ")
    if group.size == 1:
        return
    if group.sources:
        yield from wrapped(join_words(group.sources, _MOST_SOURCES), "    from  ")
    elif len(ways) > _MOST_SERVERS_WITH_NAMES:
        sizes = (f"{place or 'other'}:{len(names):,}" for place, names in ways)
        yield from wrapped(join_words(sizes, _MOST_SOURCES), "    on    ")
        return
    width = max(len(place) for place, _ in ways[:_MOST_WAYS])
    for place, names in ways[:_MOST_WAYS]:
        noun, label = ("tool", "to") if group.sources else ("action", "on" if place else "by")
        start = f"    {label:<4}  " + (f"{place:<{width}}  " if width else "") + f"{count(len(names), noun):>8}: "
        yield start + _as_many_as_fit(names, WIDTH - len(start))
    if rest := ways[_MOST_WAYS:]:
        yield f"    to    {count(len(rest), 'more store')}"


def _as_many_as_fit(names: Sequence[str], width: int) -> str:
    lists = (join_words(names, most) for most in range(min(len(names), 20), 0, -1))
    return next((text for text in lists if len(text) <= width), join_words(names, 1))
