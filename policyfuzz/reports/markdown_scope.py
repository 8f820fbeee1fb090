"""The folded end of a Markdown report: what was checked, and how."""

from __future__ import annotations

from collections.abc import Iterator

from policyfuzz.checking.result import Result
from policyfuzz.language.spec import Spec
from policyfuzz.reports import inventory, meanings, searches
from policyfuzz.reports import markdown_syntax as md
from policyfuzz.reports.markdown_room import Room


def blocks(room: Room, result: Result) -> Iterator[str]:
    spec = result.spec
    yield "### What was checked"
    yield md.fold("What each rule and goal says", _meanings(room, spec))
    yield md.fold("Actors, tools and ranges", _model(room, spec))
    yield md.fold("What is enforced", _enforcement(room, spec))
    figures = [room.filled_table(searches.HEADERS, searches.rows(result)), room.text(searches.per_depth(result))]
    yield md.fold(searches.in_a_line(result), [*figures, searches.coverage(result), searches.settings(result)])


def _meanings(room: Room, spec: Spec) -> Iterator[str]:
    rules, goals = (
        [[each.id, meanings.meaning(each, meanings.ALL), each.description] for each in entries.values()]
        for entries in (spec.rules, spec.goals)
    )
    yield room.filled_table(["Rule", "Says", "Description"], rules)
    yield room.filled_table(["Goal", "Says", "Description"], goals, background=True)


def _model(room: Room, spec: Spec) -> Iterator[str]:
    if servers := meanings.tools_by_server(spec.model):
        yield room.text(f"Tools by server: {servers}.")
    for listing in inventory.model(spec):
        yield room.filled_table(listing.headers, listing.rows, background=True)


def _enforcement(room: Room, spec: Spec) -> Iterator[str]:
    if not spec.entries:
        yield "Every call is allowed." if spec.permissions is None else "No call is allowed."
    if not spec.attentive:
        yield "The approver is careless: `ask` is the same as `allow`."
    for listing in inventory.enforcement(spec):
        yield room.filled_table(listing.headers, listing.rows)
