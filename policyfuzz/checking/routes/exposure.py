"""Every tool on some path that breaks a flow rule, since one witness hides the next.

Most tools are shown to be on a path by putting one of their calls into the witness. The engines decide the rest.
"""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.queries import survey
from policyfuzz.checking.run import Clock
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import Memo
from policyfuzz.checking.witnesses.explanation import hops_of
from policyfuzz.checking.witnesses.witness import Witness, play
from policyfuzz.engines.protocol import StoppedError
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.spec import Action, SensitiveDataFlow, Spec, Store
from policyfuzz.language.templates import Template
from policyfuzz.simulator.steps import Call

_MARK = "\0mark"
_TRIED_CALLS = 16
_MOST_SEARCHES = 24
_EFFORT = 0.02


@dataclass(frozen=True)
class Exposure:
    """Tools that bring in the steering label, take the protected one from where it starts, and send it out."""

    rule: str
    brings_in: tuple[str, ...]
    reads: tuple[str, ...]
    sends: tuple[str, ...]
    undecided: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The four lists of tools, as JSON data."""
        return {name: list(getattr(self, name)) for name in ("brings_in", "reads", "sends", "undecided")}


@dataclass(frozen=True, kw_only=True)
class _MarkedFlow(SensitiveDataFlow):
    """Broken only by a leak that also carries a mark, which just the tools in question put on."""

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return (*filter(None, [self.label, self.influenced_by]), _MARK)


def exposures(witnesses: Iterable[Witness], settings: Settings, clock: Clock) -> Mapping[str, Exposure]:
    """For each of these witnesses that breaks a flow rule."""
    breaches = (each for each in witnesses if each.kind == "rule")
    leaks = (each for each in breaches if isinstance(each._spec.rules[each.id], SensitiveDataFlow))
    return FrozenMap({each.id: _exposure(each, settings, clock) for each in leaks})


def _has_time(clock: Clock) -> bool:
    with contextlib.suppress(StoppedError):
        clock.checkpoint()
    return clock.stopped is None


def _exposure(witness: Witness, settings: Settings, clock: Clock) -> Exposure:
    rule = witness._spec.rules[witness.id]
    assert isinstance(rule, SensitiveDataFlow)
    spec = witness._spec.with_only(rule)
    roles: dict[str, tuple[str, ...]] = {"brings_in": ()}
    undecided: list[str] = []
    searches = itertools.count()
    for role, label in (("brings_in", rule.influenced_by), ("reads", rule.label), ("sends", "")):
        if label is None:
            continue
        shown, alike = set(), defaultdict(list)
        for action in spec.model.actions.values():
            if _could_play(spec, rule, action, label):
                alike[_likeness(spec, action)].append(action)
        for actions in alike.values():
            in_time = itertools.takewhile(lambda _: _has_time(clock), actions)
            found: bool | None = any(_is_shown(spec, rule, witness, action, label) for action in in_time) or None
            if not found and _has_time(clock) and next(searches) < _MOST_SEARCHES:
                limits = Settings(max_depth=settings.max_depth, effort=_EFFORT * settings.effort)
                answer = survey(
                    _marked(spec, rule, actions[:1], label), limits, clock, Memo(), [("rule", rule.id)]
                ).answers["rule", rule.id]
                found = answer.found if answer.found or answer.proven else None
            shown |= {action.tool for action in actions if found}
            undecided += [action.tool for action in actions if found is None]
        roles[role] = tuple(tool for tool in spec.model.tools if tool in shown)
    return Exposure(rule.id, undecided=tuple(dict.fromkeys(undecided)), **roles)


def _is_shown(spec: Spec, rule: SensitiveDataFlow, witness: Witness, action: Action, label: str) -> bool:
    """Whether the action plays the role in the witness, or in a variation of it."""
    first = hops_of(label, witness.steps, rule)[0] if label else None
    position = first.step - 1 if first else len(witness) - 1
    if witness.steps[position].action == action.id and (not first or first.source in spec.model.stores):
        return True
    marked = _marked(spec, rule, [action], label)
    return any(_breaks(marked, rule, calls) for calls in _variations(witness.calls, position, action, label))


def _sources(action: Action) -> tuple[Template, ...]:
    return action.reads + tuple(source for source, _ in action.copies)


def _could_play(spec: Spec, rule: SensitiveDataFlow, action: Action, label: str) -> bool:
    """An empty label stands for the role of sending."""
    if spec.permissions is not None and all(each.effect == "deny" for each in spec.permissions_by_action[action.id]):
        return False
    if not label:
        return not rule.sinks.isdisjoint(action.targets)
    return label not in action.redacts and any(label in spec.model.stores[s].labels for s in action.sources)


def _likeness(spec: Spec, action: Action) -> object:
    """Equal for actions that can stand in for each other on any path."""
    entries = [(each.actors, each.resource, each.when, each.effect) for each in spec.permissions_by_action[action.id]]
    budgets = [
        (action.id in each.actions, each.reset_by and action.id in each.reset_by.actions) for each in spec.budgets
    ]
    unnamed = replace(action, id="", tool="", server="", description="", real_args=FrozenMap())
    return unnamed, frozenset(entries), tuple(budgets)


def _variations(calls: Sequence[Call], position: int, action: Action, label: str) -> Iterator[Sequence[Call]]:
    picking = {name for each in (*_sources(action), *action.writes, action.resource) for name in each.fields} | {ACTOR}
    choices = (
        each.values[:_TRIED_CALLS] if name in picking else each.values[:1] for name, each in action.fields.items()
    )
    for *values, actor in itertools.islice(itertools.product(*choices), _TRIED_CALLS):
        call = Call(action.id, dict(zip(action.args, values, strict=True)), str(actor))
        yield [*calls[:position], call, *calls[position + bool(not label) :]]


def _breaks(marked: Spec, rule: SensitiveDataFlow, calls: Sequence[Call]) -> bool:
    return any(rule.id in step.breaks for step in play(marked, "rule", rule.id, calls))


def _marked(spec: Spec, rule: SensitiveDataFlow, actions: Sequence[Action], label: str) -> Spec:
    """The project in which the rule is broken only on a path where these actions play the role."""
    model = spec.model

    def twin(template: Template) -> Template:
        return Template((*template.parts[:-1], template.parts[-1] + _MARK))

    stores, changed = dict(model.stores), {}
    for action in actions:
        for name in action.sources if label else action.targets:
            held = frozenset([_MARK] if label and label in model.stores[name].labels else [])
            stores[name + _MARK] = Store(id=name + _MARK, labels=held, external=False, place=rule.place)
        if label:  # whatever it takes from a store that starts with the label is marked
            copies = tuple((twin(source), target) for source, target in action.copies)
            changed[action.id] = replace(
                action, reads=action.reads + tuple(map(twin, action.reads)), copies=action.copies + copies
            )
        else:  # it also writes to twins of its stores, and the rule watches only those
            copies = tuple((source, twin(target)) for source, target in action.copies)
            changed[action.id] = replace(
                action, writes=action.writes + tuple(map(twin, action.writes)), copies=action.copies + copies
            )
    as_it_is = {each.name: getattr(rule, each.name) for each in fields(rule)}
    watched = _MarkedFlow(**as_it_is) if label else replace(rule, to=tuple(name + _MARK for name in rule.to))
    return spec.with_only(watched, replace(model, stores=stores, actions={**model.actions, **changed}))
