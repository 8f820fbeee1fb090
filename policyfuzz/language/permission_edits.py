"""Edits of what is enforced. Each gives a new, validated spec."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.language import matrix
from policyfuzz.language.enforcement import Data, enforce, enforcement_data, unused_id
from policyfuzz.language.resolve.project import with_rule_unlocked_by, written_rules
from policyfuzz.language.schema import as_list
from policyfuzz.language.spec import Spec
from policyfuzz.language.templates import matches


def without(spec: Spec, ids: Collection[str]) -> Spec:
    data = enforcement_data(spec)
    permissions, budgets = ([entry["id"] for entry in data[name]] for name in ("permissions", "budgets"))
    for name in ids:
        if name not in permissions and name not in budgets:
            raise UsageError(
                f"no permission or budget has the id {name!r}; {suggest(str(name), permissions + budgets)}"
            )
        if name in permissions and name in budgets:
            raise UsageError(f"{name!r} is the id of both a permission and a budget; rename one")
    kept = {name: [entry for entry in data[name] if entry["id"] not in ids] for name in ("permissions", "budgets")}
    return enforce(spec, data | kept)


def with_entry(spec: Spec, effect: str, keys: Data) -> Spec:
    """Add an entry. An allow or ask with no condition first lifts what would overrule it for every call."""
    entry = {key: value for key, value in keys.items() if value is not None}
    entry |= {} if effect == "allow" else {"effect": effect}

    def appended(base: Spec) -> Spec:
        data = enforcement_data(base)
        wanted = f"{effect}-{entry['tool']}" if isinstance(entry.get("tool"), str) else effect
        name = unused_id(wanted, {each["id"] for each in data["permissions"]})
        return enforce(base, data | {"permissions": [*data["permissions"], {"id": name} | entry]})

    plain = appended(spec)
    if effect == "deny" or entry.keys() & {"when", "resource", "server", "breaks"}:
        return plain
    added, lifted = (plain.permissions or ())[-1], spec
    for role in (role for role in spec.model.roles if any(matches(pattern, role) for pattern in added.roles)):
        for tool in dict.fromkeys(spec.model.actions[name].tool for name in added.actions):
            if matrix.cell(plain, role, tool).effect != effect:
                lifted = matrix.with_effect(lifted, role, tool, effect)
    return plain if lifted is spec else appended(lifted)


def with_budget(spec: Spec, keys: Data) -> Spec:
    """Change the given keys of the budget with this id, or add a budget."""
    data, given = enforcement_data(spec), {key: value for key, value in keys.items() if value is not None}
    budgets = {budget["id"]: budget for budget in data["budgets"]}
    name = given.get("id") or unused_id(f"b{len(budgets) + 1}", budgets)
    budgets[name] = budgets.get(name, {"id": name}) | given
    return enforce(spec, data | {"budgets": list(budgets.values())})


def with_condition(spec: Spec, entry_id: str, when: str) -> Spec:
    """Give a permission entry this `when`, or none if it is empty."""
    data = enforcement_data(spec)
    for entry in data["permissions"]:
        if entry["id"] == entry_id and when:
            entry["when"] = when
        elif entry["id"] == entry_id:
            entry.pop("when", None)
    return enforce(spec, data)


def written_entries(spec: Spec, section: str) -> dict[str, Data]:
    """Those of "permissions", "budgets" or "rules", as plain data and by id."""
    return {
        str(each["id"]): each
        for each in (written_rules(spec) if section == "rules" else enforcement_data(spec)[section])
    }


def with_unlocked_by(spec: Spec, section: str, entry_id: str, names: Sequence[str]) -> Spec:
    """Add these names to those under `unlocked_by` of an entry of "permissions", "budgets" or "rules"."""
    if entry_id not in (entries := written_entries(spec, section)):
        raise UsageError(f"the project has no entry {entry_id!r} under {section!r}")
    names = list(dict.fromkeys([*as_list(entries[entry_id].get("unlocked_by")), *names]))
    if section == "rules":
        return with_rule_unlocked_by(spec, entry_id, names)
    entries[entry_id]["unlocked_by"] = names
    return enforce(spec, enforcement_data(spec) | {section: list(entries.values())})


def with_approver(spec: Spec, approver: str) -> Spec:
    return enforce(spec, enforcement_data(spec) | {"approver": approver})
