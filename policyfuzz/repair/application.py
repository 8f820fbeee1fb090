"""Apply a set of edits to the permissions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import assert_never

from policyfuzz.language.enforcement import Data, enforce, enforcement_data, unused_id
from policyfuzz.language.schema import one_or_many
from policyfuzz.language.spec import Action, Spec
from policyfuzz.language.templates import matches
from policyfuzz.language.values import value_source
from policyfuzz.repair.edits import (
    AnyEdit,
    Ask,
    AskWhen,
    Cap,
    Clause,
    DenyWhen,
    EntryEdit,
    Exclude,
    Gate,
    LowerBound,
    Remove,
)
from policyfuzz.repair.entries import Anatomy


def apply_edits(spec: Spec, edits: Sequence[AnyEdit]) -> Spec:
    """`spec` must have a list of permissions."""
    data = enforcement_data(spec)
    taken = {entry["id"] for entry in data["permissions"]}

    def named(entry: Data, wanted: str) -> Data:
        taken.add(name := unused_id(wanted, taken))
        return {"id": name} | entry | {"id": name}

    by_entry: dict[str, list[EntryEdit]] = {}
    caps: list[Cap] = []
    denials: list[tuple[str, Clause]] = []  # each with the id that it would like
    asks: list[tuple[str, Clause]] = []
    for edit in edits:
        match edit:
            case Remove() | Exclude() | LowerBound():
                by_entry.setdefault(edit.permission, []).append(edit)
            case Gate():
                when = f"holds({value_source(edit.label)})"
                denials.append((f"gate-{edit.label}", Clause(edit.tools, edit.resource, when)))
            case Cap():
                caps.append(edit)
            case Ask():
                asks.append((f"ask-{edit.tool}", Clause((edit.tool,), edit.resource, "true")))
            case DenyWhen():
                denials += [(f"deny-for-{edit.rule}", clause) for clause in edit.clauses]
            case AskWhen():
                asks += [(f"ask-for-{edit.rule}", clause) for clause in edit.clauses]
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
    permissions += [named(denial(clause), wanted) for wanted, clause in denials]
    data |= {"permissions": permissions, "budgets": capped(data["budgets"], caps)}
    edited = enforce(spec, data)
    prompts = [named(twin, wanted) for wanted, clause in asks for twin in _asks(edited, clause)]
    return enforce(spec, data | {"permissions": permissions + prompts}) if prompts else edited


def capped(budgets: list[Data], caps: Iterable[Cap]) -> list[Data]:
    by_id = {budget["id"]: budget for budget in budgets}
    for cap in caps:
        by_id[cap.budget] = by_id.get(cap.budget, {"id": cap.budget}) | cap.keys
    return list(by_id.values())


def denial(clause: Clause) -> Data:
    return _entry(("*",), clause.tools, clause.resource or "*", clause.when, "deny")


def _entry(roles: Sequence[str], tools: Sequence[str], resource: str, when: str, effect: str) -> Data:
    entry = {"role": one_or_many(roles), "tool": one_or_many(tools)} | (
        {} if resource == "*" else {"resource": resource}
    )
    return entry | ({} if when == "true" else {"when": when}) | {"effect": effect}


def _asks(spec: Spec, clause: Clause) -> Iterator[Data]:
    """An ask entry grants what it matches, so each is a twin of an allow entry, cut down to the clause's calls."""
    covered: dict[str, list[Action]] = {}
    for action in (action for tool in clause.tools for action in spec.model.tools[tool]):
        for entry in spec.permissions_by_action[action.id]:
            covered.setdefault(entry.id, []).append(action)
    for entry in (each for each in spec.permissions or () if each.effect == "allow" and each.id in covered):
        resource = entry.resource if clause.resource is None else clause.resource
        actions = [each for each in covered[entry.id] if each.resource.could_match(resource, each.template_fields)]
        if actions and (clause.resource is None or matches(entry.resource, resource)):
            tools = list(dict.fromkeys(action.tool for action in actions))
            server = {"server": one_or_many(entry.servers)} if entry.servers else {}
            yield server | _entry(entry.roles, tools, resource, _both(entry.when.text, clause.when), "ask")


def _both(first: str, second: str) -> str:
    tests = [text for text in (first, second) if text != "true"]
    if len(tests) < 2:
        return tests[0] if tests else "true"
    return " and ".join(f"({text})" if re.search(r"\b(or|if)\b", text) else text for text in tests)
