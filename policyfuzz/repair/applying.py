"""Apply a set of edits to the permissions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import assert_never

from policyfuzz.language.enforcement import Data, enforce, enforcement_data, unused_id
from policyfuzz.language.schema import one_or_many
from policyfuzz.language.spec import Spec
from policyfuzz.language.templates import matches
from policyfuzz.language.values import value_source
from policyfuzz.repair.edits import AnyEdit, Ask, Cap, EntryEdit, Exclude, Gate, LowerBound, Remove
from policyfuzz.repair.entries import Anatomy


def apply_edits(spec: Spec, edits: Sequence[AnyEdit]) -> Spec:
    """`spec` must have a list of permissions."""
    data = enforcement_data(spec)
    taken = {entry["id"] for entry in data["permissions"]}

    def named(entry: Data, wanted: str) -> Data:
        taken.add(name := unused_id(wanted, taken))
        return {"id": name} | entry | {"id": name}

    by_entry: dict[str, list[EntryEdit]] = {}
    gates, caps, asks = [], [], []
    for edit in edits:
        match edit:
            case Remove() | Exclude() | LowerBound():
                by_entry.setdefault(edit.permission, []).append(edit)
            case Gate():
                gates.append(edit)
            case Cap():
                caps.append(edit)
            case Ask():
                asks.append(edit)
            case _:
                assert_never(edit)
    permissions = []
    for entry, written in zip(spec.permissions or (), data["permissions"], strict=True):
        own = by_entry.get(entry.id)
        if not own:
            permissions.append(written)
        elif any(isinstance(edit, Remove) for edit in own):
            permissions += [written | {"effect": "deny"}] if entry.effect == "ask" else []
        else:
            parts = list(Anatomy(spec.model, entry).narrowed(written, own))
            permissions += parts[:1] + [named(part, entry.id) for part in parts[1:]]
    permissions += [named(_gate(edit), f"gate-{edit.label}") for edit in gates]
    data |= {"permissions": permissions, "budgets": capped(data["budgets"], caps)}
    edited = enforce(spec, data)
    prompts = [named(twin, f"ask-{edit.tool}") for edit in asks for twin in _asks(edited, edit)]
    return enforce(spec, data | {"permissions": permissions + prompts}) if prompts else edited


def capped(budgets: list[Data], caps: Iterable[Cap]) -> list[Data]:
    by_id = {budget["id"]: budget for budget in budgets}
    for cap in caps:
        by_id[cap.budget] = by_id.get(cap.budget, {"id": cap.budget}) | cap.keys
    return list(by_id.values())


def _gate(edit: Gate) -> Data:
    resource = {} if edit.resource is None else {"resource": edit.resource}
    when = f"holds({value_source(edit.label)})"
    return {"role": "*", "tool": one_or_many(edit.tools), **resource, "when": when, "effect": "deny"}


def _asks(spec: Spec, edit: Ask) -> Iterator[Data]:
    """An ask entry grants what it matches, so each is a twin of an allow entry, cut down to the edit's calls."""
    for entry in spec.permissions or ():
        actions = [action for action in spec.model.tools[edit.tool] if action.id in entry.actions]
        resource = entry.resource if edit.resource is None else edit.resource
        overlaps = edit.resource is None or matches(entry.resource, resource)
        if (
            entry.effect == "allow"
            and overlaps
            and any(each.resource.could_match(resource, each.fields) for each in actions)
        ):
            twin = {"role": one_or_many(entry.roles), "tool": one_or_many([edit.tool])}
            twin |= {} if resource == "*" else {"resource": resource}
            yield twin | ({} if entry.when.text == "true" else {"when": entry.when.text}) | {"effect": "ask"}
