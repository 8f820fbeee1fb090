"""Add rules and `unlocked_by` lines to the files from which a project was loaded, keeping their comments."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from policyfuzz.base.errors import UsageError
from policyfuzz.base.files import write_atomically
from policyfuzz.documents.patches import Patch, encode_like
from policyfuzz.documents.reader import read_text
from policyfuzz.documents.writer import block_item
from policyfuzz.formats.permissions import parser_for
from policyfuzz.formats.project_files import is_project_data, require_whole_around
from policyfuzz.language.enforcement import Data
from policyfuzz.language.permission_edits import written_entries
from policyfuzz.language.schema import as_list
from policyfuzz.language.spec import UNLOCKED_BY, Spec

_EMPTY = "version: 1\n"


def write_additions(loaded: Spec, edited: Spec) -> list[Path]:
    """Write the rules and the `unlocked_by` names that `edited` has gained into the files that `loaded` came from."""
    patch = _ProjectPatch(loaded)
    for section in ("rules", "permissions", "budgets"):
        before, after = written_entries(loaded, section), written_entries(edited, section)
        if section == "rules":
            patch.add_rules([rule for key, rule in after.items() if key not in before])
        for key in before:
            if (names := as_list(after[key].get(UNLOCKED_BY))) != as_list(before[key].get(UNLOCKED_BY)):
                patch.add_unlocked_by(section, key, names)
    return patch.save()


class _ProjectPatch:
    """Collects changes to the files as they are now. Nothing is written before `save`.

    A file in another program's format, such as Cedar, is never changed.
    """

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._patches: dict[Path, Patch] = {}
        self._texts: dict[Path, str] = {}

    def _patch_of(self, path: Path) -> Patch:
        if path not in self._patches:
            require_whole_around(path)
            self._texts[path] = read_text(path) if path.exists() else _EMPTY
            self._patches[path] = Patch(str(path), self._texts[path])
        return self._patches[path]

    def _file_with(self, section: str) -> Path | None:
        """The file that this section was read from, if that is on disk and in our format."""
        if section not in self._spec.sections:
            return None
        name = self._spec.sections[section].place.source.name
        if not os.path.isfile(name) or parser_for(name):
            return None
        return Path(name) if is_project_data(self._patch_of(Path(name)).data) else None

    def _own_file(self, what: str, *sections: str) -> Path:
        if path := next(filter(None, map(self._file_with, sections)), None):
            return path
        raise UsageError(
            f"the project has no file in policyfuzz's format that could hold {what}; save it with to_yaml()"
        )

    def add_rules(self, rules: Sequence[Data]) -> None:
        """Beside the rules or the goals. Without those, in a `policy.*` for a `model.*`, or with the model."""
        if not rules:
            return
        has_rules = "rules" in self._spec.sections
        path = self._own_file("the rules", *(["rules"] if has_rules else ["goals", "actions"]))
        if not has_rules and "goals" not in self._spec.sections and path.stem.lower() == "model":
            policies = (path.with_name(f"policy{suffix}") for suffix in (".yaml", ".yml", ".json"))
            path = next(filter(os.path.exists, policies), path.with_name("policy.yaml"))
        patch = self._patch_of(path)
        if not is_project_data(patch.data):
            raise UsageError(f"{path} is no part of the project, so the rules were not added to it")
        present = {str(each.get("id")): each for each in as_list(patch.data.get("rules")) if isinstance(each, dict)}
        for rule in rules:
            if rule["id"] not in present:
                patch.add_to_section("rules", rule, block_item(rule))
            elif present[rule["id"]] != rule:
                raise _changed_since_loading(path)

    def add_unlocked_by(self, section: str, entry_id: str, names: Sequence[str]) -> None:
        """In the entry itself, or for a permission or a budget whose file is not ours to change, beside the model."""
        spec, entries = self._spec, written_entries(self._spec, section)
        position = list(entries).index(entry_id)
        resolved = (
            list(spec.rules.values()) if section == "rules" else spec.budgets if section == "budgets" else spec.entries
        )
        entry = resolved[position]
        path = self._file_with(section)
        if path is None and not os.path.isfile(entry.place.source.name):
            raise UsageError(f"{entry_id!r} was not read from a file, or was edited since; save the project first")
        if path and (written := self._patch_of(path).data.get(section)) and position < len(as_list(written)):
            if _without_meant(as_list(written)[position]) != _without_meant(entries[entry_id]):
                raise _changed_since_loading(path)
            self._patch_of(path).extend((section, position, UNLOCKED_BY), names)
        elif section == "rules":
            raise UsageError(f"the rule {entry_id!r} is in no file of policyfuzz's format; save the project first")
        else:
            path = self._own_file(UNLOCKED_BY, UNLOCKED_BY, "actions", "rules")
            self._patch_of(path).extend((UNLOCKED_BY, entry_id), names)

    def save(self) -> list[Path]:
        """Write the files that change, and list them. If one of them cannot be patched, none is written."""
        contents = {}
        for path, patch in self._patches.items():
            if patch.is_changed:
                contents[path] = encode_like(path.read_bytes() if path.exists() else b"", self._texts[path], patch.text)
        for path, content in contents.items():
            write_atomically(path, content)
        return list(contents)


def _without_meant(entry: object) -> object:
    return (
        {key: each for key, each in entry.items() if key not in ("id", UNLOCKED_BY)}
        if isinstance(entry, dict)
        else entry
    )


def _changed_since_loading(path: Path) -> UsageError:
    return UsageError(f"{path} has changed since the project was loaded, so nothing was written; load it again")
