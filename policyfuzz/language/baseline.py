"""A baseline: the routes that a team knows of and has accepted, each with its reason."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from pydantic import Field

from policyfuzz.base import caps
from policyfuzz.documents.reader import Document
from policyfuzz.documents.source import Place, Problems, Source
from policyfuzz.documents.writer import inline, pair, to_yaml
from policyfuzz.language.schema import Flag, Name, NamesField, Shape, read_shape

FORMAT = "policyfuzz-baseline"
HEAD = f"""\
# Known ways to break a rule, accepted for the reasons given. They are risks: none of this is VERIFIED.
# `policyfuzz test --baseline` fails on any other route, and on one that is wider than in the snapshot that it is
# accepted `under`. An entry covers data from each store in `from`, leaving to `to` by each tool in `by`; for other
# rules, each action in `by`. Delete a line to withdraw it.
format: {FORMAT}
version: 2
accepted:
"""


class RouteKey(NamedTuple):
    """What identifies a route from one check to the next.

    `by` is a flow's tool, or another rule's action. It is None for a state that is forbidden from the start.
    """

    rule: str
    source: str | None
    by: str | None
    sink: str | None

    def __str__(self) -> str:
        if self.sink is not None:
            return f"{self.rule}: from {self.source} to {self.sink} by {self.by}"
        return f"{self.rule}: " + ("from the start" if self.by is None else f"by {self.by}")


@dataclass(frozen=True)
class Snapshot:
    """The sections of a project, cut down to what stood behind some routes when they were accepted."""

    name: str
    sections: Mapping[str, Any] = field(compare=False)
    place: Place = field(compare=False)


class Terms(NamedTuple):
    """The terms on which a route is accepted. An entry of version 1, or one written by hand, has no snapshot.

    `reaches` is for an audit, in which one route stands for many files and commands. It names those that were accepted.
    """

    reason: str
    under: Snapshot | None
    reaches: tuple[str, ...] = ()


@dataclass(frozen=True)
class Acceptance:
    terms: Terms
    keys: tuple[RouteKey, ...]
    place: Place = field(compare=False)


@dataclass(frozen=True)
class Baseline:
    entries: tuple[Acceptance, ...] = ()
    source: Source | None = field(default=None, compare=False)

    @cached_property
    def terms(self) -> Mapping[RouteKey, Terms]:
        return {key: entry.terms for entry in self.entries for key in entry.keys}

    @cached_property
    def reasons(self) -> Mapping[RouteKey, str]:
        return {key: terms.reason for key, terms in self.terms.items()}


class FileShape(Shape):
    format: Literal["policyfuzz-baseline"]
    version: Literal[1, "1", 2, "2"]
    accepted: list[Any] | None = None


class EntryShape(Shape):
    rule: Name
    reason: Name
    under: Name = ""
    sources: NamesField = Field(default=(), alias="from")
    to: Name = ""
    by: NamesField = ()
    reaches: NamesField = ()
    at_start: Flag = False


def read_baseline(document: Document) -> Baseline:
    """Names are not checked against a project: one that matches nothing accepts nothing, and the report lists it."""
    problems, entries, routes = Problems(), [], 0
    if not isinstance(document.data, dict) or "accepted" not in document.data:
        problems.error(document.place, "this is not a baseline", "'policyfuzz accept' writes one")
        problems.raise_errors()
    whole = read_shape(FileShape, document.data, document.place, "the baseline", problems)
    items = list(whole.accepted or () if whole else ())
    snapshots = _snapshots(items, document.place, problems)
    for index, data in enumerate(items):
        place, owner = document.place.at("accepted", index), f"entry {index + 1}"
        if is_snapshot(data) or (shape := read_shape(EntryShape, data, place, owner, problems)) is None:
            continue
        routes += max(1, len(shape.sources)) * len(shape.by)
        if routes > caps.VALUES:
            problems.error(place, f"the baseline covers more than the limit of {caps.VALUES:,} routes")
            break
        if ("sources" in shape.model_fields_set) != bool(shape.to):
            problems.error(place, f"{owner} needs both 'from' and 'to' for a flow, and neither for another rule")
        elif not shape.at_start and "by" not in shape.model_fields_set:
            problems.error(place, f"{owner} needs the key 'by'", "a whole rule cannot be accepted; name its routes")
        if shape.under and shape.under not in snapshots:
            hint = "restore it, or delete this line and run 'policyfuzz accept' again"
            problems.error(place.at("under"), f"{owner} is under {shape.under!r}, but there is no such snapshot", hint)
        terms = Terms(shape.reason, snapshots.get(shape.under), tuple(shape.reaches))
        entries.append(Acceptance(terms, tuple(_keys(shape)), place))
    problems.raise_errors()
    return Baseline(tuple(entries), document.source)


def is_snapshot(item: object) -> bool:
    """Snapshots are items of the same list as the entries, so that `accept` can add both at the end of the file."""
    return isinstance(item, dict) and "snapshot" in item


def _snapshots(items: list[Any], top: Place, problems: Problems) -> dict[str, Snapshot]:
    found: dict[str, Snapshot] = {}
    for index, item in enumerate(items):
        if is_snapshot(item):
            name, place = str(item["snapshot"]), top.at("accepted", index)
            sections = {key: data for key, data in item.items() if key != "snapshot"}
            if found.setdefault(name, Snapshot(name, sections, place)).sections != sections:
                problems.error(place, f"two different snapshots are called {name!r}")
    return found


def _keys(shape: EntryShape) -> Iterator[RouteKey]:
    if shape.at_start:
        yield RouteKey(shape.rule, None, None, None)
    sources: tuple[str | None, ...] = shape.sources if shape.to else (None,)
    for source, by in itertools.product(sources, shape.by):
        yield RouteKey(shape.rule, source, by, shape.to or None)


def snapshot_text(snapshot: Snapshot) -> str:
    lines = to_yaml(snapshot.sections).split("\n")[:-1]
    return f"  - {pair('snapshot', snapshot.name)}\n" + "".join(f"    {line}\n" for line in lines)


def entries_text(keys: Iterable[RouteKey], terms: Terms) -> str:
    """Sorted, with a name on each line, so that a later change shows in a code review as just its own lines."""
    sources: dict[tuple[str, str, str | None], list[str]] = {}
    for key in keys:
        sources.setdefault((key.rule, key.sink or "", key.by), []).extend(filter(None, [key.source]))
    groups: dict[tuple[str, str, tuple[str, ...]], list[str | None]] = {}
    for (rule, sink, by), stores in sources.items():
        groups.setdefault((rule, sink, tuple(sorted(stores))), []).append(by)
    lines = []
    for (rule, sink, shared), names in sorted(groups.items()):
        lines += [f"- {pair('rule', rule)}", f"  {pair('reason', terms.reason)}"]
        if terms.under:
            lines.append(f"  {pair('under', terms.under.name)}")
        if sink:
            lines += [*_listed("from", shared), f"  {pair('to', sink)}"]
        if None in names:
            lines.append("  at_start: true")
        lines += _listed("by", sorted(filter(None, names))) + _listed("reaches", terms.reaches)
    return "".join(f"  {line}\n" for line in lines)


def _listed(key: str, names: Iterable[str]) -> list[str]:
    items = [f"    - {inline(name)}" for name in names]
    return [f"  {key}:", *items] if items else []
