"""The part of a project that the replay of one witness needs."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable
from typing import Any

from policyfuzz.base import canonical
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.checking.witnesses.witness import Witness, confirm
from policyfuzz.formats.project_files import spec_from_data, uses_sandbox
from policyfuzz.language.resolve.project import MODEL
from policyfuzz.language.spec import Budget, Permission, SensitiveDataFlow, Spec, patterns_of
from policyfuzz.simulator.starts import started

JsonObject = dict[str, Any]


def excerpt(spec: Spec, witness: Witness) -> JsonObject:
    """A project in which the same calls break the same rule. That is tried, and failing it the whole is given."""
    part = _needed_part(spec, witness)
    model = {name: spec.sections[name].data for name in MODEL if name in spec.sections}
    if uses_sandbox(model):  # `reproduce --policy` knows the sandbox only when it is whole
        part = {name: each for name, each in part.items() if name not in MODEL} | model
    with contextlib.suppress(ProjectError, UsageError):
        replayed = confirm(started(spec_from_data(part), witness.start), "rule", witness.id, witness.calls, False)
        if replayed and len(replayed) == len(witness):
            return part
    return spec.to_dict()


def _needed_part(spec: Spec, witness: Witness) -> JsonObject:
    model, rule = spec.model, spec.rules[witness.id]
    called = {step.action for step in witness.steps}
    permissions = [(n, each) for n, each in enumerate(spec.permissions or ()) if not called.isdisjoint(each.actions)]
    budgets = [(n, each) for n, each in enumerate(spec.budgets) if not called.isdisjoint(each.actions)]
    patterns = [*patterns_of(rule), *(each.reset_by for _, each in budgets if each.reset_by)]
    actions = called.union(*(each.actions for each in patterns)) or {next(iter(model.actions))}
    stores = {store for name in actions for store in (*model.actions[name].sources, *model.actions[name].targets)}

    written_rule = spec.sections["rules"].data[list(spec.rules).index(rule.id)] | {"id": rule.id}
    if isinstance(rule, SensitiveDataFlow):
        written_rule |= {"to": [store for store in rule.to if store in stores]}
    part: JsonObject = {"version": 1, "rules": [written_rule], "actions": _entries(spec, "actions", actions)}
    kept_whole = ("id", "policy_lab", "default", "approver")
    part |= {name: spec.sections[name].data for name in kept_whole if name in spec.sections}
    if "actors" in spec.sections:
        part["actors"] = _entries(spec, "actors", model.actors)
    for section, entries in (("permissions", permissions), ("budgets", budgets)):
        if section in spec.sections:
            part[section] = [_narrowed(spec, spec.sections[section].data[n], each, actions) for n, each in entries]

    # Whatever is named in all that must be declared. A name that is there by chance does no harm.
    text = canonical.compact([part, witness.start])
    part["state"] = _entries(spec, "state", _named_in(text, model.state))
    holders = {label: store.id for store in model.stores.values() for label in store.labels}
    stores |= _named_in(text, model.stores) | {holders[label] for label in _named_in(text, holders)}
    part["stores"] = _entries(spec, "stores", stores)
    text += canonical.compact(part["state"])
    types: JsonObject = {}
    while (more := _entries(spec, "types", _named_in(text + canonical.compact(types), model.types))) != types:
        types = more
    return part | {"types": types}


def _named_in(text: str, names: Iterable[str]) -> set[str]:
    return {name for name in names if name in text}


def _without_prose(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    return {key: value for key, value in entry.items() if key not in ("description", "why")}


def _entries(spec: Spec, section: str, names: Collection[str]) -> JsonObject:
    written = spec.sections[section].data if section in spec.sections else None
    return {name: _without_prose(entry) for name, entry in (written or {}).items() if name in names}


def _narrowed(spec: Spec, written: JsonObject, entry: Permission | Budget, actions: Collection[str]) -> JsonObject:
    """The entry, naming only the tools and servers that are left."""
    covered = [spec.model.actions[name] for name in entry.actions if name in actions]
    narrowed: JsonObject = _without_prose(written) | {"id": entry.id, "tool": sorted({each.tool for each in covered})}
    if entry.servers not in ((), ("*",)):
        narrowed["server"] = sorted({each.server for each in covered})
    return narrowed
