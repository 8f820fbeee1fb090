"""Write today's routes to a baseline, each with a snapshot of what stands behind it.

People keep comments in a baseline, so an existing file is edited as text: its other entries and all its comments stay
as they are.
"""

from __future__ import annotations

import contextlib
import itertools
import re
import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from policyfuzz.base import canonical
from policyfuzz.base.errors import InternalError, ProjectError, UsageError
from policyfuzz.base.files import write_atomically
from policyfuzz.base.suggestions import suggest
from policyfuzz.checking.result import Result
from policyfuzz.checking.routes.baseline import load_snapshot
from policyfuzz.checking.routes.dependencies import Dependencies, has_one_memory
from policyfuzz.checking.routes.routes import Route
from policyfuzz.documents.reader import from_python, parse_text, read_file
from policyfuzz.documents.writer import to_yaml
from policyfuzz.language.baseline import (
    HEAD,
    Baseline,
    RouteKey,
    Snapshot,
    Terms,
    entries_text,
    read_baseline,
    snapshot_text,
)
from policyfuzz.language.enforcement import Data, enforcement_data
from policyfuzz.language.resolve.project import CONVERSATIONS, TIMEZONE
from policyfuzz.language.spec import Budget, Permission, Spec, actions_that_can_break, has_history, patterns_of
from policyfuzz.language.templates import matches

# These keys do not bear on which calls happen.
_REMARKS = ("description", "why", "reviewed", "severity", "message", "unlocked_by")

_Comment = tuple[int, str, str]  # where it starts, what stands before it on its line, and its text


def baseline_to_extend(spec: Spec, path: Path, reason: str | None, rules: Collection[str]) -> Baseline:
    """What the file accepts already. Faults in the request are raised here, before a search that may be long."""
    is_renewal = reason is None and path.exists()
    if not is_renewal and (not isinstance(reason, str) or not reason.strip()):
        raise UsageError("give a reason: whoever reads the baseline must see why each risk was accepted")
    for rule in rules:
        if rule not in spec.rules:
            raise UsageError(f"unknown rule {rule!r}; {suggest(str(rule), spec.rules)}")
    if path.suffix.lower() == ".json":
        raise UsageError(f"a baseline is YAML; end the name of {path} in .yaml")
    earlier = read_baseline(read_file(path)) if path.exists() else Baseline()
    if is_renewal and all(terms.under for terms in earlier.terms.values()):
        raise UsageError(f"give a reason: every entry of {path} has its snapshot, so there is nothing to renew without")
    return earlier


def write_accepted(result: Result, path: Path, reason: str | None, rules: Collection[str]) -> tuple[Route, ...]:
    """A new or widened route is accepted only with a reason. One that lacks only a snapshot keeps its own."""
    earlier = result.spec.baseline
    assert result.baseline is not None and earlier
    routes = (*(result.baseline.new if reason else ()), *result.baseline._unrecorded)
    added = tuple(route for route in routes if not rules or route.rule in rules)
    if added or not earlier.source:
        reasons = {route._key: route.accepted or (reason or "").strip() for route in added}
        save_baseline(with_terms(earlier, terms_for(result.spec, reasons), str(path)), path)
    return added


def save_baseline(baseline: Baseline, path: Path) -> None:
    assert baseline.source
    write_atomically(path, baseline.source.text)


def terms_for(spec: Spec, reasons: Mapping[RouteKey, str]) -> dict[RouteKey, Terms]:
    """The routes share one snapshot, since most of what stands behind one stands behind the others too."""
    if not reasons:
        return {}
    dependencies = Dependencies(spec, one_memory=has_one_memory(spec))
    actions = {action.id for key in reasons for action in dependencies.harmful(key)}
    actions.update(*{dependencies.behind(key).actions for key in reasons})
    rules = {key.rule for key in reasons}
    try:
        load_snapshot(snapshot := _snapshot(spec, actions or list(spec.model.actions)[:1], rules))
    except ProjectError:  # what is kept names something that is not, and the whole model is always valid
        snapshot = _snapshot(spec, spec.model.actions, rules)
    return {
        key: Terms(reason, snapshot, spec.reaches.get((key.rule, key.by or ""), ())) for key, reason in reasons.items()
    }


def _snapshot(spec: Spec, actions: Collection[str], rules: Collection[str]) -> Snapshot:
    """Leaving an action out can only make a later check stricter, since it then counts as one that was added."""
    whole, enforced = spec.to_dict(), enforcement_data(spec)
    data = {name: whole[name] for name in ("policy_lab", CONVERSATIONS, TIMEZONE, "types") if whole.get(name)}
    for name in ("actors", "state", "stores", "actions"):
        kept = {key: each for key, each in (whole.get(name) or {}).items() if name != "actions" or str(key) in actions}
        data |= {name: {key: _plain(each) for key, each in kept.items()}} if kept else {}
    data |= {name: enforced[name] for name in ("default", "approver") if name in enforced}
    if spec.permissions is not None:
        written_entries = zip(spec.permissions, enforced["permissions"], strict=True)
        entries = [(entry, written | _enforcing(spec, actions, entry)) for entry, written in written_entries]
        data["permissions"] = _covering(spec, actions, entries)
        rules = {*rules, *(name for entry in data["permissions"] for name in entry.get("breaks", ()))}
    if budgets := _covering(spec, actions, zip(spec.budgets, enforced["budgets"], strict=True)):
        data["budgets"] = budgets
    data["rules"] = []
    for rule, written in zip(spec.rules.values(), whole["rules"], strict=True):
        if rule.id in rules:
            data["rules"].append(_plain(written))
            if patterns_of(rule) and not has_history(rule):
                data["rules"][-1]["action"] = [name for name in patterns_of(rule)[0].actions if name in actions]
    # The name follows from the content, so that two branches never give one name to different snapshots.
    return Snapshot(f"s-{canonical.digest(to_yaml(data))[:10]}", data, from_python(data, "<snapshot>").place)


def _enforcing(spec: Spec, actions: Collection[str], entry: Permission) -> Data:
    """The entry's `breaks`, by name, without the rules that none of these actions can break."""
    covered = {name for name in entry.actions if name in actions} if entry.breaks else set()
    kept = [rule.id for rule in entry.breaks if not covered.isdisjoint(actions_that_can_break(rule, spec.model))]
    return {"breaks": kept} if kept else {}


def _covering(spec: Spec, actions: Collection[str], entries: Iterable[tuple[Permission | Budget, Data]]) -> list[Data]:
    """The entries that cover some of the actions, without the tools and servers that cover none."""
    found = []
    for entry, written in entries:
        if covered := [spec.model.actions[name] for name in entry.actions if name in actions]:
            found.append(_plain(written))
            for key, patterns in (("tool", entry.tools), ("server", entry.servers)):
                kept = [each for each in patterns if any(matches(each, getattr(action, key)) for action in covered)]
                if len(kept) < len(patterns):
                    found[-1][key] = kept
    return found


def _plain(entry: Any) -> Any:
    return {key: value for key, value in entry.items() if key not in _REMARKS} if isinstance(entry, dict) else entry


def with_terms(earlier: Baseline, changes: Mapping[RouteKey, Terms], name: str) -> Baseline:
    """The baseline that also accepts these routes, on these terms in place of any that they had."""
    text = re.sub(r"\r\n?", "\n", earlier.source.text).rstrip("\n") + "\n" if earlier.source else HEAD
    wanted = {**earlier.terms, **changes}
    for attempt in (_edited, _rewritten):
        with contextlib.suppress(ProjectError, yaml.YAMLError, LookupError):
            baseline = read_baseline(parse_text(attempt(text, earlier, changes), name))
            if baseline.terms == wanted:
                return baseline
    raise InternalError("the baseline does not load back from its own text")


def _entries(terms: Mapping[RouteKey, Terms]) -> str:
    alike: dict[Terms, list[RouteKey]] = {}
    for key, each in terms.items():
        alike.setdefault(each, []).append(key)
    return "".join(entries_text(keys, each) for each, keys in alike.items())


def _snapshots(terms: Iterable[Terms], written: Iterable[str] = ()) -> str:
    needed = {each.under.name: each.under for each in terms if each.under}
    return "".join(snapshot_text(needed[name]) for name in sorted(needed.keys() - set(written)))


def _edited(text: str, earlier: Baseline, changes: Mapping[RouteKey, Terms]) -> str:
    """A route that had an entry is renewed where it stood. New routes and new snapshots go at the end."""
    root: Any = yaml.compose(text, yaml.SafeLoader)
    top = {key.value: value for key, value in root.value}
    items = top["accepted"].value or []
    comments, wanted = list(_comments(text)), {**earlier.terms, **changes}
    used = {terms.under.name for terms in wanted.values() if terms.under}
    entries = {entry.place.path[-1]: entry for entry in earlier.entries}
    margin = " " * (top["accepted"].start_mark.column if items else 2)
    edits, written = [(top["version"].start_mark.index, top["version"].end_mark.index, "2")], []
    for index, item in enumerate(items):
        if entry := entries.get(index):
            if changes.keys().isdisjoint(entry.keys):
                continue
            lines = _entries({key: changes.get(key, entry.terms) for key in entry.keys})
        elif (name := {key.value: value.value for key, value in item.value}["snapshot"]) in used:
            written.append(name)
            continue
        else:
            lines = ""
        start, end = text.rfind("\n", 0, item.start_mark.index) + 1, text.index("\n", _end(item) - 1) + 1
        lines = _with_comments(textwrap.dedent(lines), [each for each in comments if start <= each[0] < end])
        edits.append((start, end, textwrap.indent(lines, margin)))
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    added = _entries({key: terms for key, terms in changes.items() if key not in earlier.terms})
    return text + textwrap.indent(textwrap.dedent(added + _snapshots(changes.values(), written)), margin)


def _rewritten(text: str, earlier: Baseline, changes: Mapping[RouteKey, Terms]) -> str:
    """Write afresh a baseline that cannot be edited line by line, such as one with its list in brackets."""
    wanted = {**earlier.terms, **changes}
    comments: list[_Comment] = []
    with contextlib.suppress(yaml.YAMLError):
        comments = [each for each in _comments(text) if each[2] not in HEAD.split("\n")]
    return _with_comments(HEAD + _entries(wanted) + _snapshots(wanted.values()), comments)


def _end(node: Any) -> int:
    """A list or mapping in block style claims the comments that follow it, so look for its last value."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index)


def _comments(text: str) -> Iterator[_Comment]:
    """The scanner skips comments, so they are what lies between its tokens."""
    tokens: Iterable[Any] = yaml.scan(text, yaml.SafeLoader)
    for before, after in itertools.pairwise(tokens):
        for found in re.finditer("#.*", text[before.end_mark.index : after.start_mark.index]):
            start = before.end_mark.index + found.start()
            yield start, text[text.rfind("\n", 0, start) + 1 : start].strip(), found[0]


def _with_comments(text: str, comments: Iterable[_Comment]) -> str:
    """A comment goes back beside its line if that is still there, and otherwise on top."""
    lines, above = text.split("\n"), ""
    for _, beside, comment in comments:
        position = next((number for number, line in enumerate(lines) if beside and line.strip() == beside), None)
        if position is None:
            above += f"{comment}  (about: {beside})\n" if beside else f"{comment}\n"
        else:
            lines[position] += f"  {comment}"
    return above + "\n".join(lines)
