"""The permissions, budgets and approver as plain data to edit, with every id written out."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Collection, Sequence
from typing import Any

from policyfuzz.documents import writer
from policyfuzz.documents.reader import from_python
from policyfuzz.language.resolve.project import CONVERSATIONS, TIMEZONE, with_enforcement
from policyfuzz.language.schema import as_list
from policyfuzz.language.spec import UNLOCKED_BY, Entry, Spec

Data = dict[str, Any]
ALLOW_ALL = {"id": "allow-all", "role": "*", "tool": "*"}


def enforcement_data(spec: Spec) -> Data:
    """A whole permissions file. A project without permissions gets the entry that allows every call."""

    def with_ids(name: str, entries: Sequence[Entry]) -> list[Data]:
        written = copy.deepcopy(spec.sections[name].data) if entries else []
        listed = [{"id": entry.id} | data | {"id": entry.id} for entry, data in zip(entries, written, strict=True)]
        meant = (spec.sections[UNLOCKED_BY].data if UNLOCKED_BY in spec.sections else None) or {}
        for data in (each for each in listed if each["id"] in meant):  # It then goes with each part of a split entry.
            data[UNLOCKED_BY] = list(dict.fromkeys([*as_list(data.get(UNLOCKED_BY)), *as_list(meant[data["id"]])]))
        return listed

    permissions = [dict(ALLOW_ALL)] if spec.permissions is None else with_ids("permissions", spec.permissions)
    data: Data = {"version": 1}
    # Unless the model's file says it, this may replace the only file that does, and the proof would shrink unnoticed.
    for name in (CONVERSATIONS, TIMEZONE):
        if (said := spec.sections.get(name)) and said.place.source is not spec.sections["actions"].place.source:
            data[name] = said.data
    data |= {"default": spec.default.effect} if spec.default else {}
    data |= {"permissions": permissions, "budgets": with_ids("budgets", spec.budgets)}
    return data | {"approver": "attentive" if spec.attentive else "careless"}


def permissions_file(spec: Spec, original: Spec) -> Data:
    """`enforcement_data`, with the limits too if the original permissions file held them, so that it can replace it."""
    sources = {name: section.place.source for name, section in original.sections.items()}
    held_limits = "limits" in sources and sources["limits"] is sources.get("permissions") is not sources["actions"]
    return enforcement_data(spec) | ({"limits": original.sections["limits"].data} if held_limits else {})


def enforce(spec: Spec, data: Data) -> Spec:
    return with_enforcement(spec, from_python(data, "<edited permissions>"))


def unused_id(wanted: str, taken: Collection[str]) -> str:
    numbered = (f"{wanted}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wanted], numbered) if name not in taken)


def enforcement_diff(before: Spec, after: Spec) -> str:
    old, new = enforcement_data(before), enforcement_data(after)
    if before.permissions is None and after.permissions is not None and ALLOW_ALL in new["permissions"]:
        old["permissions"] = []  # the entry is new, though it changes nothing
    return writer.diff(old, new)


def with_allowing_entry(spec: Spec) -> Spec:
    """The same decisions, with `default: allow` or a missing list written as an entry, which an edit can narrow."""
    if spec.permissions is None:
        return enforce(spec, enforcement_data(spec))
    if spec.default is None or spec.default.effect != "allow":
        return spec
    data = enforcement_data(spec)
    del data["default"]
    entry = ALLOW_ALL | {"id": unused_id(ALLOW_ALL["id"], {each.id for each in spec.permissions})}
    return enforce(spec, data | {"permissions": [entry, *data["permissions"]]})
