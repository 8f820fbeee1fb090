"""Change some routes of a baseline's text, and leave its other entries and all its comments as they are."""

from __future__ import annotations

import contextlib
import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import yaml

from policyfuzz.base.errors import InternalError, ProjectError
from policyfuzz.documents.reader import parse_text
from policyfuzz.language.baseline import (
    HEAD,
    Baseline,
    RouteKey,
    Terms,
    entries_text,
    read_baseline,
    snapshot_text,
)

_Comment = tuple[int, str, str]  # where it starts, what stands before it on its line, and its text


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
    """For a file that cannot be edited line by line, such as one with its list in brackets."""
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
