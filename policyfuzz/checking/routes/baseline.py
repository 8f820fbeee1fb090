"""Hold today's routes against those that a baseline accepts."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

from policyfuzz.base.ci_commands import inert_repr
from policyfuzz.base.suggestions import suggest
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.routes.dependencies import without_remarks
from policyfuzz.checking.routes.routes import Route, RouteStatus
from policyfuzz.checking.routes.widening import Widening
from policyfuzz.checking.run import Clock
from policyfuzz.documents.source import Problems, Section
from policyfuzz.language.baseline import Acceptance, RouteKey, Snapshot, Terms
from policyfuzz.language.resolve.project import SECTIONS, build
from policyfuzz.language.spec import ApprovalRequired, ForbiddenAction, Rule, SensitiveDataFlow, Spec


@inert_repr
@dataclass(frozen=True)
class BaselineCheck:
    """How a project's routes compare with a baseline. A route that a prompt guards needs no accepting.

    Attributes:
        new: The open routes that it does not accept, or that have widened, shortest first.
        accepted: The routes that it accepts, and that are open or may be.
        undecided: The routes that it does not accept, and that may be open.
        stale: A sentence for each of its entries that names routes which no longer exist.
    """

    new: tuple[Route, ...]
    accepted: tuple[Route, ...]
    undecided: tuple[Route, ...]
    stale: tuple[str, ...]
    _unrecorded: tuple[Route, ...] = field(repr=False)  # those of `accepted` whose entries do not say what was accepted
    _is_a_pass: bool = field(default=False, repr=False)  # whether the whole check is, which is known only later

    def __bool__(self) -> bool:
        """True only if its `Result` is: an incomplete model, for one, may have routes that were never found."""
        return self._is_a_pass

    def to_dict(self) -> dict[str, Any]:
        """The new routes with the witness of the first, how many are accepted and undecided, and the stale entries."""
        witness = self.new[0]._witness if self.new else None
        new = {"new": [each.to_dict() for each in self.new], "witness": witness.to_dict() if witness else None}
        return new | {"accepted": len(self.accepted), "undecided": len(self.undecided), "stale": list(self.stale)}


def against_baseline(spec: Spec, routes: Sequence[Route], clock: Clock) -> tuple[tuple[Route, ...], BaselineCheck]:
    """The routes, each with the baseline's reason or with what has widened, and how they compare with it."""
    assert spec.baseline
    terms = spec.baseline.terms
    snapshots = {each.under: load_snapshot(each.under) for each in dict.fromkeys(terms.values()) if each.under}
    opened = {route._key for route in routes if route.status == RouteStatus.OPEN}
    widenings = {snapshot: Widening(then, spec, opened, clock) for snapshot, then in snapshots.items()}
    renamed = _renamed(terms, snapshots, spec)
    judged, unrecorded, matched = [], [], set()
    for route in routes:
        key = route._key if route._key in terms else renamed.get(route._key)
        if key is None or route.prompt:
            judged.append(route)
            continue
        matched.add(key)
        reason, under, reached = terms[key]
        widened = widenings[under].of(key, route.rule) if under else ()
        reaches = spec.reaches.get((route.rule, key.by or ""), ())
        if reached and (later := sorted(set(reaches) - set(reached))):
            widened += (f"it now also reaches {join_words(later)}",)
        judged.append(replace(route, accepted=None if widened else reason, widened=widened))
        if under is None or (reaches and not reached and not widened):
            unrecorded.append(judged[-1])
    live = [route for route in judged if not route.prompt]
    others = [route for route in live if route.accepted is None]
    new = sorted((each for each in others if each.status == RouteStatus.OPEN), key=lambda each: each.steps or 0)
    return tuple(judged), BaselineCheck(
        new=tuple(new),
        accepted=tuple(route for route in live if route.accepted is not None),
        undecided=tuple(route for route in others if route.status == RouteStatus.UNDECIDED),
        stale=tuple(_stale(spec.baseline.entries, matched)),
        _unrecorded=tuple(unrecorded),
    )


def load_snapshot(snapshot: Snapshot) -> Spec:
    """It is a project like any other, so a fault in it is reported with its line in the baseline."""
    problems = Problems()
    for name in (name for name in snapshot.sections if name not in SECTIONS):
        problems.error(snapshot.place.at(name), f"unknown key {name!r}", suggest(name, SECTIONS), key=True)
    sections = {name: Section(data, snapshot.place.at(name)) for name, data in snapshot.sections.items()}
    return build(sections, problems, snapshot.place.source.name)


def _renamed(
    terms: Mapping[RouteKey, Terms], snapshots: Mapping[Snapshot, Spec], spec: Spec
) -> dict[RouteKey, RouteKey]:
    """For the routes of a rule that has only been given another id, their keys in the baseline."""
    found: dict[RouteKey, RouteKey] = {}
    for key, (_, under, _) in terms.items():
        if under and key.rule not in spec.rules and (old := snapshots[under].rules.get(key.rule)):
            same = (rule for rule in spec.rules.values() if _definition(rule) == _definition(old))
            found |= {key._replace(rule=rule.id): key for rule in same}
    return found


def _definition(rule: Rule) -> Rule:
    """Without its names, and without the list of ends, of which a snapshot keeps only some."""
    if isinstance(rule, SensitiveDataFlow):
        rule = replace(rule, to=())
    elif isinstance(rule, ForbiddenAction | ApprovalRequired):
        rule = replace(rule, pattern=replace(rule.pattern, actions=()))
    return without_remarks(rule)


def _stale(entries: Sequence[Acceptance], live: Collection[RouteKey]) -> Iterator[str]:
    for entry in entries:
        if gone := [key for key in entry.keys if key not in live]:
            where = entry.place.location()
            which = (
                f"all {count(len(gone), 'route')}"
                if len(gone) == len(entry.keys) > 1
                else f"{len(gone)} of {count(len(entry.keys), 'route')}"
            )
            yield f"{PurePath(where.file).name}:{where.line}: no longer open, {which}: {join_words(map(str, gone), 2)}"
