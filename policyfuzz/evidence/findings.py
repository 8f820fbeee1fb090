"""Write each finding as a file that stands alone, in a folder that several projects may share.

The file holds the witness and the project, or an excerpt with the part of it that playing this witness needs.
`reproduction.py` reads one back.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from policyfuzz.base import canonical, caps
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.files import real_path, write_atomically
from policyfuzz.checking.result import Result, RuleStatus
from policyfuzz.checking.witnesses.witness import Witness, confirm
from policyfuzz.documents.reader import read_text
from policyfuzz.formats.project_files import project_files, spec_from_data, uses_sandbox
from policyfuzz.language.resolve.project import CONVERSATIONS, MODEL, TIMEZONE
from policyfuzz.language.spec import Budget, Permission, SensitiveDataFlow, Spec, patterns_of
from policyfuzz.simulator.starts import started

FORMAT = "policyfuzz-finding"
VERSION = 2
MAX_BYTES = 16 * caps.FILE_BYTES
_PROJECT_FORMAT = "policyfuzz-project-of-findings"
_FINDING_NAME = re.compile(r"(PF-[0-9]{6,})(\.[0-9]+)?\.json")
_PROJECT_NAME = re.compile(r"project-[0-9a-f]{16}\.json")
_MOST_REPEATED = 500_000  # characters that further copies of the project may add to the findings of one run

JsonObject = dict[str, Any]


def owner_of(paths: Sequence[Path], permissions: Path | None, folder: Path) -> str:
    """Names a project by where it lies as seen from the findings, so the name survives edits and a move of both."""

    def seen_from_folder(path: Path) -> str:
        try:
            return Path(os.path.relpath(real_path(path), real_path(folder))).as_posix()
        except ValueError:  # on another drive
            return str(real_path(path))

    named = set(paths or [Path()])
    for parent in {path.parent for path in named if not path.is_dir()}:
        with contextlib.suppress(ProjectError):  # naming all the files of a folder is naming the folder
            if named.issuperset(files := project_files(parent)[0]):
                named = named.difference(files) | {parent}
    places = [sorted(set(map(seen_from_folder, named))), permissions and seen_from_folder(permissions)]
    return canonical.digest(ascii(places))[:16]  # a file's name need not be valid text


def _sealed(data: JsonObject) -> JsonObject:
    return data | {"digest": canonical.digest(data)}


def _project_name(whole: JsonObject) -> str:
    return f"project-{whole['digest'][:16]}.json"


def finding_data(result: Result, owner: str = "") -> tuple[list[JsonObject], JsonObject | None]:
    """The findings, and the file with the whole project if they hold only excerpts of it."""
    findings = result.findings
    project = result.spec.to_dict() if findings else {}
    is_large = len(canonical.compact(project)) * (len(findings) - 1) > _MOST_REPEATED
    whole = _sealed({"format": _PROJECT_FORMAT, "version": 1, "owner": owner, "project": project}) if is_large else None
    head = {"format": FORMAT, "version": VERSION, "owner": owner, "whole_project": whole and _project_name(whole)}
    bodies = []
    for finding in findings:
        needed = excerpt(result.spec, finding.witness) if is_large else project
        bodies.append(_sealed(head | finding.to_dict() | {"witness": finding.witness.to_dict(), "project": needed}))
    return bodies, whole


def _as_written(path: Path) -> JsonObject:
    """The data of a file that is just as policyfuzz wrote it, under the name it gave. Empty for any other file."""
    name = _FINDING_NAME.fullmatch(path.name)
    if not (name or _PROJECT_NAME.fullmatch(path.name)) or path.is_symlink() or not path.is_file():
        return {}
    with contextlib.suppress(ProjectError, AttributeError, KeyError, RecursionError, TypeError, ValueError):
        data: JsonObject = json.loads(read_text(path, MAX_BYTES))
        has_its_name = data["id"] == name[1] if name else _project_name(data) == path.name
        if has_its_name and data == _sealed({key: value for key, value in data.items() if key != "digest"}):
            return data
    return {}


def whole_project(finding: Path, name: object) -> JsonObject | None:
    """The project that is stored under this name beside a finding, if it is there and unchanged."""
    is_valid = isinstance(name, str) and _PROJECT_NAME.fullmatch(name)
    return _as_written(real_path(finding).with_name(str(name))).get("project") if is_valid else None


@contextlib.contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Runs take turns, or two could choose the same free name. Not every system can lock a folder."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def write_findings(result: Result, folder: Path, owner: str = "") -> list[Path]:
    """Make the owner's files reflect what this result decided. A finding whose name is taken gets a numbered one."""
    undecided = {rule for rule, check in result.rules.items() if check.status == RuleStatus.INCONCLUSIVE}
    if not result.findings and (len(undecided) == len(result.rules) or not folder.exists()):
        return []
    findings, whole = finding_data(result, owner)
    folder.mkdir(parents=True, exist_ok=True)
    with _alone_in(folder):
        files = ((path, _as_written(path)) for path in folder.iterdir())
        own = {
            path: (data.get("rule"), data.get("whole_project")) for path, data in files if data.get("owner") == owner
        }
        needed = {name for rule, name in own.values() if rule in undecided}
        if whole:
            needed.add(name := _project_name(whole))
            write_atomically(folder / name, canonical.to_json(whole))
        outdated = {path for path, (rule, _) in own.items() if rule not in undecided and path.name not in needed}
        written = []
        for finding in findings:
            path, attempt = folder / f"{finding['id']}.json", 0
            while os.path.lexists(path) and path not in outdated:
                attempt += 1
                path = folder / f"{finding['id']}.{attempt}.json"
            write_atomically(path, canonical.to_json(finding))
            written.append(path)
        for stale in sorted(outdated.difference(written)):
            stale.unlink(missing_ok=True)
    return written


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
    called = {step.action for step in witness.steps if not step.period}
    permissions = [(n, each) for n, each in enumerate(spec.permissions or ()) if not called.isdisjoint(each.actions)]
    budgets = [(n, each) for n, each in enumerate(spec.budgets) if not called.isdisjoint(each.actions)]
    patterns = [*patterns_of(rule), *(each.reset_by for _, each in budgets if each.reset_by)]
    actions = called.union(*(each.actions for each in patterns)) or {next(iter(model.actions))}
    stores = {store for name in actions for store in (*model.actions[name].sources, *model.actions[name].targets)}

    written_rule = spec.sections["rules"].data[list(spec.rules).index(rule.id)] | {"id": rule.id}
    if isinstance(rule, SensitiveDataFlow):
        written_rule |= {"to": [store for store in rule.to if store in stores]}
    part: JsonObject = {"version": 1, "rules": [written_rule], "actions": _entries(spec, "actions", actions)}
    kept_whole = ("id", "policy_lab", CONVERSATIONS, TIMEZONE, "default", "approver")
    part |= {name: spec.sections[name].data for name in kept_whole if name in spec.sections}
    if "actors" in spec.sections:
        part["actors"] = _entries(spec, "actors", model.actors)
    for section, entries in (("permissions", permissions), ("budgets", budgets)):
        if section in spec.sections:
            part[section] = [_narrowed(spec, spec.sections[section].data[n], each, actions) for n, each in entries]

    # Whatever is named in all that must be declared. A name that is there by chance does no harm.
    text = canonical.compact([part, witness.start, [[step.facts, step.facts_after] for step in witness.steps]])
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
