"""The folded end of a Markdown report: what was checked, and how."""

from __future__ import annotations

from collections.abc import Iterator

from policyfuzz.base.text import join_words
from policyfuzz.checking.result import Result
from policyfuzz.language.spec import Model, Spec
from policyfuzz.reports import markdown_syntax as md
from policyfuzz.reports import meanings, searches
from policyfuzz.reports.markdown_room import Room

_MOST_MODEL_ROWS = 40  # hundreds of tools would take the room that the findings need


def blocks(room: Room, result: Result) -> Iterator[str]:
    spec = result.spec
    yield "### What was checked"
    entries = [*spec.rules.values(), *spec.goals.values()]
    says = [[each.id, meanings.meaning(each, meanings.ALL), each.description] for each in entries]
    yield md.fold("What each rule and goal says", [room.filled_table(["Rule or goal", "Says", "Description"], says)])
    small = Room(min(room.rows, _MOST_MODEL_ROWS), room.width)
    yield md.fold("Actors, tools and ranges", _model(small, spec.model))
    room.shortened |= small.shortened
    yield md.fold("What is enforced", _enforcement(room, spec))
    figures = [room.filled_table(searches.HEADERS, searches.rows(result)), room.text(searches.per_depth(result))]
    yield md.fold(searches.in_a_line(result), [*figures, searches.coverage(result), searches.settings(result)])


def _model(room: Room, model: Model) -> Iterator[str]:
    actors = [[each.id, join_words(each.roles), each.description] for each in model.actors.values()]
    yield room.filled_table(["Actor", "Roles", "Description"], actors)
    if servers := meanings.tools_by_server(model):
        yield room.text(f"Tools by server: {servers}.")
    actions = [
        [each.id, "; ".join(meanings.arguments(each)), "; ".join(meanings.doings(each)), each.description]
        for each in model.actions.values()
    ]
    yield room.filled_table(["Action", "Arguments and ranges", "Modelled as", "Description"], actions)
    state = [[each.id, meanings.cells(each), meanings.start(each)] for each in model.state.values()]
    yield room.filled_table(["State", "Range", "Starts as"], state)
    stores = [
        [each.id, join_words(sorted(each.labels)), "external" if each.external else "internal"]
        for each in model.stores.values()
    ]
    yield room.filled_table(["Store", "Holds at the start", "Where"], stores)


def _enforcement(room: Room, spec: Spec) -> Iterator[str]:
    permissions = [
        [
            room.code(entry.id),
            entry.effect,
            *(room.text(join_words(names)) for names in (entry.roles, entry.tools, [entry.resource])),
            "" if entry.when.text == "true" else room.code(entry.when.text),
        ]
        for entry in spec.permissions or ()
    ]
    if permissions:
        yield room.table(["Permission", "Effect", "Role", "Tool", "Resource", "When"], permissions)
    else:
        yield "Every call is allowed." if spec.permissions is None else "No call is allowed."
    if not spec.attentive:
        yield "The approver is careless: `ask` is the same as `allow`."
    budgets = [
        [
            room.code(budget.id),
            str(budget.limit),
            room.text(join_words(budget.tools)),
            room.code(budget.charge.text) if budget.charge else "the action's cost",
            room.text(join_words(budget.per)),
            room.text(join_words(budget.reset_by.actions)) if budget.reset_by else "",
        ]
        for budget in spec.budgets
    ]
    if budgets:
        yield room.table(["Budget", "Limit", "Tool", "Charge", "Per", "Reset by"], budgets)
