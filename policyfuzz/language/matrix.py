"""The permissions seen as a role-by-tool matrix, and the edits that set one of its cells."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from policyfuzz.base.errors import UsageError
from policyfuzz.language.enforcement import Data, enforce, enforcement_data, unused_id
from policyfuzz.language.schema import one_or_many
from policyfuzz.language.spec import Permission, Spec
from policyfuzz.language.templates import matches

_MOST_ROUNDS = 8  # enough to lift each kind of entry in turn


class EntryConditions(NamedTuple):
    """What decides which calls of a tool an entry matches."""

    resource: str = "*"
    when: str = "true"
    servers: tuple[str, ...] = ()

    def written(self) -> Data:
        keys = {"server": one_or_many(self.servers), "resource": self.resource, "when": self.when}
        return {key: value for key, value in keys.items() if value not in ([], "*", "true")}


_ALWAYS = EntryConditions()


class MatrixCell(NamedTuple):
    """The most that a role may do with a tool. `conditional` says that some calls get less."""

    effect: str
    conditional: bool
    entries: tuple[str, ...]


def _entries(spec: Spec, role: str, tool: str) -> list[Permission]:
    covering = {entry.id: entry for action in spec.model.tools[tool] for entry in spec.permissions_by_action[action.id]}
    entries = [entry for entry in covering.values() if any(matches(pattern, role) for pattern in entry.roles)]
    written = [entry for entry in entries if entry is not spec.default]
    return written if any(_is_total(spec, entry, tool) for entry in written) else entries


def _is_total(spec: Spec, entry: Permission, tool: str) -> bool:
    """Whether the entry matches every call of the tool."""
    if entry.breaks:
        return False
    resources = (action.resource for action in spec.model.tools[tool])
    open_end = entry.resource.endswith("*")
    covered = all(matches(entry.resource, each.parts[0]) and (open_end or not each.fields) for each in resources)
    return covered and entry.when.text.lower() == "true" and not _conditions(spec, entry, tool).servers


def _totals(spec: Spec, entries: Sequence[Permission], tool: str) -> list[Permission]:
    """The entries that decide every call of the tool. A default that asks gives way to any entry that allows."""
    yields = spec.default and spec.default.effect == "ask" and any(entry.effect == "allow" for entry in entries)
    return [entry for entry in entries if _is_total(spec, entry, tool) and not (yields and entry is spec.default)]


def cell(spec: Spec, role: str, tool: str) -> MatrixCell:
    if spec.permissions is None:
        return MatrixCell("allow", False, ())
    entries = _entries(spec, role, tool)
    ids, effects = tuple(entry.id for entry in entries), {entry.effect for entry in entries}
    total = {entry.effect for entry in _totals(spec, entries, tool)}
    if "deny" in total or effects <= {"deny"}:
        return MatrixCell("deny", False, ids)
    if "ask" in total or "allow" not in effects:
        return MatrixCell("ask", "ask" not in total or "deny" in effects, ids)
    allowed = {_conditions(spec, entry, tool) for entry in entries if entry.effect == "allow"}
    if allowed <= {_conditions(spec, entry, tool) for entry in entries if entry.effect == "ask" and not entry.breaks}:
        return MatrixCell("ask", True, ids)
    return MatrixCell("allow", "allow" not in total or effects != {"allow"}, ids)


def rule_entries(spec: Spec, role: str, tool: str) -> list[Permission]:
    """The entries with `breaks` that cover a cell. Setting the cell leaves them as they are."""
    return [entry for entry in _entries(spec, role, tool) if entry.breaks] if spec.enforced_rules else []


def _without(spec: Spec, entry: Permission, written: Data, roles: Collection[str], tool: str) -> Iterator[Data]:
    """The entry less these roles' calls of the tool."""
    tools = list(dict.fromkeys(spec.model.actions[name].tool for name in entry.actions))
    matched = [role for role in spec.model.roles if any(matches(pattern, role) for pattern in entry.roles)]
    if other_tools := [each for each in tools if each != tool]:
        yield written | {"tool": one_or_many(other_tools)}
    if other_roles := [each for each in matched if each not in roles]:
        yield written | {"role": one_or_many(other_roles), "tool": one_or_many([tool])}


def _conditions(spec: Spec, entry: Permission, tool: str) -> EntryConditions:
    is_partly = entry.servers and any(action.id not in entry.actions for action in spec.model.tools[tool])
    return EntryConditions(entry.resource, entry.when.text, entry.servers if is_partly else ())


def _changed(
    spec: Spec, role: str, tool: str, lifted: Collection[Permission], effect: str, added: Iterable[EntryConditions]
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
    for conditions in dict.fromkeys(added):
        keep(here | conditions.written() | ({} if effect == "allow" else {"effect": effect}), f"{effect}-{tool}")
    return enforce(spec, data | {"permissions": permissions})


def _asks_to_lift(spec: Spec, entries: Sequence[Permission], tool: str) -> list[Permission]:
    """The next of the entries that make a whole cell ask. One that asks about only some allowed calls stays."""
    asks = [entry for entry in entries if entry.effect == "ask" and not entry.breaks]
    allowed = {_conditions(spec, entry, tool) for entry in entries if entry.effect == "allow"}
    total = [entry for entry in _totals(spec, entries, tool) if entry.effect == "ask"]
    twins = [entry for entry in asks if _conditions(spec, entry, tool) in allowed]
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
        grants = [entry for entry in entries if entry.effect != "deny" and not entry.breaks]
        present = {_conditions(spec, entry, tool) for entry in grants if entry.effect == effect}
        lifted = [entry for entry in entries if entry.effect == "deny" and _is_total(spec, entry, tool)]
        if lifted:
            wanted = []
        elif not grants:
            wanted = [_ALWAYS]
        elif effect == "ask":
            total = _totals(spec, grants, tool)
            wanted = [_conditions(spec, entry, tool) for entry in total[:1] or grants]
        else:
            lifted = _asks_to_lift(spec, entries, tool)
            wanted = [_conditions(spec, entry, tool) for entry in lifted]
        spec = _changed(spec, role, tool, lifted, effect, (each for each in wanted if each not in present))
    raise UsageError(f"{tool!r} cannot be set to {effect} for the role {role!r} alone; edit its entries instead")
