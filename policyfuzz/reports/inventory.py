"""What was checked, as tables that every format shows: the model, and what is enforced."""

from __future__ import annotations

from dataclasses import dataclass

from policyfuzz.base.text import join_words
from policyfuzz.language.spec import Budget, Permission, Spec
from policyfuzz.reports import meanings
from policyfuzz.reports.meanings import ALL


class Code(str):
    """A name or an expression, exactly as the project has it."""


Cell = str | list[str]  # a list is several lines


@dataclass(frozen=True)
class Listing:
    noun: str
    headers: list[str]
    rows: list[list[Cell]]


def model(spec: Spec) -> list[Listing]:
    return [_actors(spec), _actions(spec), _state(spec), _stores(spec)]


def enforcement(spec: Spec, most_names: int = ALL) -> list[Listing]:
    return [_permissions(spec, most_names), _budgets(spec, most_names)]


def _actors(spec: Spec) -> Listing:
    rows: list[list[Cell]] = [
        [
            actor.id,
            join_words(actor.roles, ALL),
            f"as {actor.shares_context}" if actor.shares_context else join_words(sorted(actor.context), ALL),
            actor.description,
        ]
        for actor in spec.model.actors.values()
    ]
    return Listing("actor", ["Actor", "Roles", "Has read at the start", "Description"], rows)


def _actions(spec: Spec) -> Listing:
    rows: list[list[Cell]] = [
        [
            Code(action.id),
            action.tool if action.tool != action.id else "",
            join_words(map(str, action.by.values), ALL) if action.by.size < len(spec.model.actors) else "",
            meanings.arguments(action),
            meanings.doings(action) + ["(an unreviewed guess)"] * (not action.reviewed),
            action.description,
        ]
        for action in spec.model.actions.values()
    ]
    return Listing("action", ["Action", "Tool", "Only by", "Arguments and ranges", "Modelled as", "Description"], rows)


def _state(spec: Spec) -> Listing:
    rows: list[list[Cell]] = [
        [Code(variable.id), [meanings.cells(variable)], meanings.start(variable), variable.description]
        for variable in spec.model.state.values()
    ]
    return Listing("state variable", ["State", "Range", "Starts as", "Description"], rows)


def _stores(spec: Spec) -> Listing:
    rows: list[list[Cell]] = [
        [each.id, join_words(sorted(each.labels), ALL), "external" if each.external else "internal", each.description]
        for each in spec.model.stores.values()
    ]
    return Listing("store", ["Store", "Holds at the start", "Where", "Description"], rows)


def _tools(entry: Permission | Budget, most_names: int) -> str:
    return join_words(entry.tools, most_names) + (f" on {' or '.join(entry.servers)}" if entry.servers else "")


def _permissions(spec: Spec, most_names: int) -> Listing:
    rows: list[list[Cell]] = [
        [
            entry.id,
            entry.effect,
            join_words(entry.roles, most_names),
            _tools(entry, most_names),
            entry.resource,
            "" if entry.when.text == "true" else Code(entry.when.text),
            entry.description,
        ]
        for entry in spec.entries
    ]
    return Listing("permission", ["Permission", "Effect", "Role", "Tool", "Resource", "When", "Description"], rows)


def _budgets(spec: Spec, most_names: int) -> Listing:
    rows: list[list[Cell]] = [
        [
            budget.id,
            str(budget.limit),
            _tools(budget, most_names),
            Code(budget.charge.text) if budget.charge else "the action's cost",
            join_words(budget.per, most_names),
            join_words(budget.reset_by.actions, most_names) if budget.reset_by else "",
            budget.description,
        ]
        for budget in spec.budgets
    ]
    return Listing("budget", ["Budget", "Limit", "Tool", "Charge", "Per", "Reset by", "Description"], rows)
