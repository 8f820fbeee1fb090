"""The permissions seen as a role-by-tool matrix, and the edits that set one of its cells."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from policyfuzz.base.errors import UsageError
from policyfuzz.language.enforcement import Data, enforce, enforcement_data, unused_id
from policyfuzz.language.schema import one_or_many
from policyfuzz.language.spec import Permission, Spec
from policyfuzz.language.templates import matches

Conditions = tuple[str, str]  # an entry's resource and its `when`
_ALWAYS: Conditions = ("*", "true")
_MOST_ROUNDS = 8  # enough to lift each kind of entry in turn


class Cell(NamedTuple):
    """The most that a role may do with a tool. `conditional` says that some calls get less."""

    effect: str
    conditional: bool
    entries: tuple[str, ...]


def _entries(spec: Spec, role: str, tool: str) -> list[Permission]:
    covering = {entry.id: entry for action in spec.model.tools[tool] for entry in spec.permissions_by_action[action.id]}
    return [entry for entry in covering.values() if any(matches(pattern, role) for pattern in entry.roles)]


def _is_total(spec: Spec, entry: Permission, tool: str) -> bool:
    """Whether the entry matches every call of the tool."""
    resources = (action.resource for action in spec.model.tools[tool])
    open_end = entry.resource.endswith("*")
    covered = all(matches(entry.resource, each.parts[0]) and (open_end or not each.fields) for each in resources)
    return covered and entry.when.text.lower() == "true"


def cell(spec: Spec, role: str, tool: str) -> Cell:
    if spec.permissions is None:
        return Cell("allow", False, ())
    entries = _entries(spec, role, tool)
    ids, effects = tuple(entry.id for entry in entries), {entry.effect for entry in entries}
    total = {entry.effect for entry in entries if _is_total(spec, entry, tool)}
    if "deny" in total or effects <= {"deny"}:
        return Cell("deny", False, ids)
    if "ask" in total or "allow" not in effects:
        return Cell("ask", "ask" not in total or "deny" in effects, ids)
    allowed = {(entry.resource, entry.when.text) for entry in entries if entry.effect == "allow"}
    if allowed <= {(entry.resource, entry.when.text) for entry in entries if entry.effect == "ask"}:
        return Cell("ask", True, ids)
    return Cell("allow", "allow" not in total or effects != {"allow"}, ids)


def _without(spec: Spec, entry: Permission, written: Data, roles: Collection[str], tool: str) -> Iterator[Data]:
    """The entry less these roles' calls of the tool."""
    tools = list(dict.fromkeys(spec.model.actions[name].tool for name in entry.actions))
    matched = [role for role in spec.model.roles if any(matches(pattern, role) for pattern in entry.roles)]
    if other_tools := [each for each in tools if each != tool]:
        yield written | {"tool": one_or_many(other_tools)}
    if other_roles := [each for each in matched if each not in roles]:
        yield written | {"role": one_or_many(other_roles), "tool": one_or_many([tool])}


def _conditions(entry: Permission) -> Conditions:
    return entry.resource, entry.when.text


def _changed(
    spec: Spec, role: str, tool: str, lifted: Collection[Permission], effect: str, added: Iterable[Conditions]
) -> Spec:
    """Take the cell out of the `lifted` entries, and give it an entry with this effect for each of the conditions."""
    data, gone = enforcement_data(spec), {entry.id for entry in lifted}
    taken, permissions = {entry["id"] for entry in data["permissions"]} - gone, []

    def keep(entry: Data, name: str) -> None:
        taken.add(name := unused_id(name, taken))
        permissions.append({"id": name} | entry | {"id": name})

    for entry, written in zip(spec.permissions or (), data["permissions"], strict=True):
        if entry.id not in gone:
            permissions.append(written)
        for part in _without(spec, entry, written, [role], tool) if entry.id in gone else ():
            keep(part, entry.id)
    here = {"role": one_or_many([role]), "tool": one_or_many([tool])}
    for resource, when in dict.fromkeys(added):
        conditions = {key: text for key, text in (("resource", resource), ("when", when)) if text not in ("*", "true")}
        keep(here | conditions | ({} if effect == "allow" else {"effect": effect}), f"{effect}-{tool}")
    return enforce(spec, data | {"permissions": permissions})


def _asks_to_lift(spec: Spec, entries: Sequence[Permission], tool: str) -> list[Permission]:
    """The next of the entries that make a whole cell ask. One that asks about only some allowed calls stays."""
    asks = [entry for entry in entries if entry.effect == "ask"]
    allowed = {_conditions(entry) for entry in entries if entry.effect == "allow"}
    total = [entry for entry in asks if _is_total(spec, entry, tool)]
    twins = [entry for entry in asks if _conditions(entry) in allowed]
    added_here = [entry for entry in twins if entry.id.startswith(f"ask-{tool}")]
    return total or added_here or twins or asks


def with_effect(spec: Spec, role: str, tool: str, effect: str) -> Spec:
    """Set a cell, changing no more than it takes. Entries that ask about or deny only some of its calls stay."""
    spec = enforce(spec, enforcement_data(spec)) if spec.permissions is None else spec
    if effect == "deny":
        return _changed(spec, role, tool, (), effect, [_ALWAYS])
    for _ in range(_MOST_ROUNDS):
        if cell(spec, role, tool).effect == effect:
            return spec
        entries = _entries(spec, role, tool)
        grants = [entry for entry in entries if entry.effect != "deny"]
        present = {_conditions(entry) for entry in grants if entry.effect == effect}
        lifted = [entry for entry in entries if entry.effect == "deny" and _is_total(spec, entry, tool)]
        if lifted:
            wanted = []
        elif not grants:
            wanted = [_ALWAYS]
        elif effect == "ask":
            total = [entry for entry in grants if _is_total(spec, entry, tool)]
            wanted = list(map(_conditions, total[:1] or grants))
        else:
            lifted = _asks_to_lift(spec, entries, tool)
            wanted = list(map(_conditions, lifted))
        spec = _changed(spec, role, tool, lifted, effect, (each for each in wanted if each not in present))
    raise UsageError(f"{tool!r} cannot be set to {effect} for the role {role!r} alone; edit its entries instead")
