"""The whole exposure as one matrix: where data comes from against where it leaves, by server."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from policyfuzz.base.text import count
from policyfuzz.checking.result import Result
from policyfuzz.checking.routes.routes import Route
from policyfuzz.language.lints.server_patterns import server_of_action, server_of_store
from policyfuzz.language.spec import SensitiveDataFlow
from policyfuzz.reports import routes
from policyfuzz.reports.routes import RouteGroup, Standing

MOST_COLUMNS, MOST_ROWS = 18, 24  # what fits on a phone and on a sheet of A4
_MOST_FLOWS, _KEPT_FOR_OTHER_RULES = 6, 4


@dataclass(frozen=True)
class RouteColumn:
    """One source of a flow `rule`, or else a whole rule, whose id is then the `label`."""

    rule: str | None
    label: str
    routes: Sequence[Route]


@dataclass(frozen=True)
class WayOut:
    """One way out. `cells` counts its routes in each column, and `groups` names them all."""

    label: str
    tools: int
    cells: list[dict[Standing, int]]
    groups: list[RouteGroup]


@dataclass(frozen=True)
class RouteMatrix:
    """Every route is counted in exactly one cell. What does not fit is added up in a last row or column."""

    columns: list[RouteColumn]
    rows: list[WayOut]
    standings: dict[Standing, int]

    @property
    def bands(self) -> list[tuple[str | None, int]]:
        """Each flow rule, or None for the other rules, with how many columns it spans."""
        return [(rule, len(list(run))) for rule, run in itertools.groupby(each.rule for each in self.columns)]


def matrix(result: Result) -> RouteMatrix:
    columns = _columns(result)
    position = {id(route): number for number, column in enumerate(columns) for route in column.routes}
    rows = []
    for label, own in _folded(_sorted_into(result.routes, _way_out, result), MOST_ROWS, "other"):
        cells: list[list[Route]] = [[] for _ in columns]
        for route in own:
            cells[position[id(route)]].append(route)
        tools = len({route.tool for route in own if route.tool})
        rows.append(
            WayOut(label, tools, [routes.standings(cell, result) for cell in cells], routes.groups(own, result))
        )
    return RouteMatrix(columns, rows, routes.standings(result.routes, result))


def _source(route: Route) -> str:
    return route.source_server or route.source or ""


def _way_out(route: Route) -> str:
    return server_of_store(route.sink) or route.sink if route.sink else route.server or routes.doer(route)


def _sorted_into(
    listed: Iterable[Route], label_of: Callable[[Route], str], result: Result
) -> list[tuple[str, list[Route]]]:
    """Whatever has the most routes of the worst standing comes first, and so is the last to be folded away."""
    found: dict[str, list[Route]] = defaultdict(list)
    for route in listed:
        found[label_of(route)].append(route)

    def weight(label: str) -> tuple[list[int], str]:
        counts = routes.standings(found[label], result)
        return [-counts.get(each, 0) for each in Standing], label

    return [(label, found[label]) for label in sorted(found, key=weight)]


def _folded(parts: list[tuple[str, list[Route]]], most: int, noun: str) -> list[tuple[str, list[Route]]]:
    if len(parts) <= most:
        return parts
    rest = parts[most - 1 :]
    return [*parts[: most - 1], (count(len(rest), noun), [route for _, own in rest for route in own])]


def _columns(result: Result) -> list[RouteColumn]:
    """Where they do not all fit, the widest flow gives way first, and the other rules keep a few columns."""
    rules = routes.by_rule(result.routes, result)
    drawn = [rule for rule, own in rules.items() if own[0].sink][:_MOST_FLOWS]
    flows = {rule: _sorted_into(rules[rule], _source, result) for rule in drawn}
    widths = Counter({rule: len(sources) for rule, sources in flows.items()})
    room = max(_KEPT_FOR_OTHER_RULES, MOST_COLUMNS - widths.total())
    others = _folded([(rule, own) for rule, own in rules.items() if rule not in flows], room, "other rule")
    while widths.total() + len(others) > MOST_COLUMNS:
        widths[widths.most_common(1)[0][0]] -= 1
    sources = [
        RouteColumn(rule, *part) for rule in flows for part in _folded(flows[rule], widths[rule], "other source")
    ]
    return sources + [RouteColumn(None, *part) for part in others]


def ways_in(result: Result, rule_id: str) -> list[tuple[str, dict[str, list[str]]]]:
    """The tools that start a leak, by server, under a heading for each part that they play.

    Routes name only where data starts and how it leaves. Nothing is given where the witness shows every such tool.
    """
    rule = result.spec.rules[rule_id]
    if not isinstance(rule, SensitiveDataFlow) or (found := result.exposure.get(rule_id)) is None:
        return []
    if max(len(found.brings_in), len(found.reads)) <= 1 and not found.undecided:
        return []
    parts = {f"can read {rule.label}": found.reads, f"can bring in {rule.influenced_by}": found.brings_in}
    parts["may take part, which is undecided"] = found.undecided
    return [
        (f"{count(len(tools), 'tool')} {part}", _by_server(tools, result)) for part, tools in parts.items() if tools
    ]


def _by_server(tools: Iterable[str], result: Result) -> dict[str, list[str]]:
    found: dict[str, list[str]] = defaultdict(list)
    for tool in routes.in_order(tools):
        found[server_of_action(result.spec.model.tools[tool][0])].append(tool)
    return dict(sorted(found.items()))
