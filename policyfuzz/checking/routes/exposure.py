"""Every tool on some path that breaks a flow rule, since one witness hides the next.

A tool can play three roles in a leak: it brings in the steering label, it reads the protected one, or it sends them
out. The open routes already name most senders. Most other tools are shown to play a role by putting one of their calls
into the witness, and replaying that. The rest are asked about as routes are: a `Leak` query for each, all of them on
one marked project.
"""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.model_checker import ModelChecker
from policyfuzz.checking.queries import Leak
from policyfuzz.checking.routes.marks import ReaderMark, marked
from policyfuzz.checking.routes.routes import FoundRoutes
from policyfuzz.checking.routes.search import share_for_routes
from policyfuzz.checking.run import Clock, Run
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.witnesses.explanation import hops_of
from policyfuzz.checking.witnesses.witness import Witness, play
from policyfuzz.engines.protocol import StoppedError
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.spec import Action, SensitiveDataFlow, Spec, patterns_of
from policyfuzz.simulator.steps import Call
from policyfuzz.system.parametric.scenario import Scenario

_TRIED_CALLS = 16
_MOST_SEARCHES = 24
_SHARE = 0.1  # of a check's work, for each rule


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


class _Role(NamedTuple):
    """Actions that are alike and might play one role. `label` is the one that they would take, or empty for sending."""

    name: str
    label: str
    actions: Sequence[Action]


def exposures(witnesses: Iterable[Witness], routes: FoundRoutes, run: Run) -> Mapping[str, Exposure]:
    """For each of these witnesses that breaks a flow rule."""
    found = {}
    for witness in (each for each in witnesses if each.kind == "rule"):
        if isinstance(rule := witness._spec.rules[witness.id], SensitiveDataFlow):
            found[rule.id] = _exposure(rule, witness, routes.open_actions(rule.id), run)
    return FrozenMap(found)


def _has_time(clock: Clock) -> bool:
    with contextlib.suppress(StoppedError):
        clock.checkpoint()
    return clock.stopped is None


def _exposure(rule: SensitiveDataFlow, witness: Witness, senders: Collection[str], run: Run) -> Exposure:
    spec = witness._spec.with_only(rule)
    roles = list(_roles(spec, rule))
    plays: dict[int, bool] = {}  # By position in `roles`. One that is missing is undecided.
    for position, (_, label, actions) in enumerate(roles):
        in_time = itertools.takewhile(lambda _: _has_time(run.clock), actions)
        if any((not label and each.id in senders) or _is_shown(spec, rule, witness, each, label) for each in in_time):
            plays[position] = True
    unshown = [position for position in range(len(roles)) if position not in plays][:_MOST_SEARCHES]
    if unshown and _has_time(run.clock):
        plays |= _searched(spec, rule, {position: roles[position] for position in unshown}, run)

    def tools(name: str) -> tuple[str, ...]:
        shown = {
            each.tool for n, role in enumerate(roles) if role.name == name and plays.get(n) for each in role.actions
        }
        return tuple(tool for tool in spec.model.tools if tool in shown)

    undecided = (each.tool for position, role in enumerate(roles) if position not in plays for each in role.actions)
    return Exposure(rule.id, tools("brings_in"), tools("reads"), tools("sends"), tuple(dict.fromkeys(undecided)))


def _roles(spec: Spec, rule: SensitiveDataFlow) -> Iterator[_Role]:
    for name, label in (("brings_in", rule.influenced_by), ("reads", rule.label), ("sends", "")):
        if label is not None:
            alike = defaultdict(list)
            for action in spec.model.actions.values():
                if _could_play(spec, rule, action, label):
                    alike[_likeness(spec, action)].append(action)
            yield from (_Role(name, label, actions) for actions in alike.values())


def _searched(spec: Spec, rule: SensitiveDataFlow, roles: Mapping[int, _Role], run: Run) -> dict[int, bool]:
    """Whether each role is played, where a short search can tell. One action speaks for all that are like it."""
    marks = {key: ReaderMark(role.actions[0].id, role.label) for key, role in roles.items() if role.label}
    senders = tuple(each.id for each in spec.model.actions.values() if _could_play(spec, rule, each, ""))
    queries = {
        key: Leak(rule.id, senders, rule.to, (*rule.labels, marks[key].name))
        if key in marks
        else Leak(rule.id, (role.actions[0].id,), rule.to, rule.labels)
        for key, role in roles.items()
    }
    run = run.with_settings(Settings(max_depth=run.settings.max_depth, effort=run.settings.effort))
    scenario = Scenario(marked(spec, rule, marks.values()), looks_after_calls=True)
    answers = ModelChecker(scenario, share_for_routes(run, _SHARE)).ask(queries.values(), any_path=True)
    return {key: answer.found for key, each in queries.items() if (answer := answers[each]).found or answer.proven}


def _is_shown(spec: Spec, rule: SensitiveDataFlow, witness: Witness, action: Action, label: str) -> bool:
    """Whether the action plays the role in the witness, or in a variation of it."""
    first = hops_of(label, witness.steps, rule)[0] if label else None
    position = first.step - 1 if first else len(witness) - 1
    if witness.steps[position].action == action.id and (not first or first.source in spec.model.stores):
        return True
    marks = [ReaderMark(action.id, label)] if label else []
    with_marks, carried = marked(spec, rule, marks), {*rule.labels, *(each.name for each in marks)}
    return any(
        delivery.target in rule.sinks and carried <= delivery.labels
        for calls in _variations(witness.calls, position, action, label)
        for step in play(with_marks, "rule", rule.id, calls)
        if step.happened and (label or step.action == action.id)
        for delivery in step.deliveries
    )


def _could_play(spec: Spec, rule: SensitiveDataFlow, action: Action, label: str) -> bool:
    """An empty label stands for the role of sending."""
    if spec.permissions is not None and all(each.effect == "deny" for each in spec.permissions_by_action[action.id]):
        return False
    if not label:
        return not rule.sinks.isdisjoint(action.targets)
    return label not in action.redacts and any(label in spec.model.stores[s].labels for s in action.sources)


def _likeness(spec: Spec, action: Action) -> object:
    """Equal for actions that can stand in for each other on any path."""
    entries = [
        (each.actors, each.resource, each.when, each.effect, tuple(rule.id for rule in each.breaks))
        for each in spec.permissions_by_action[action.id]
    ]
    parts = [action.id in pattern.covers for rule in spec.enforced_rules.values() for pattern in patterns_of(rule)]
    budgets = [
        (action.id in each.actions, each.reset_by and action.id in each.reset_by.actions) for each in spec.budgets
    ]
    unnamed = replace(action, id="", tool="", server="", description="", real_args=FrozenMap(), returns=())
    return unnamed, frozenset(entries), tuple(budgets), tuple(parts)


def _variations(calls: Sequence[Call], position: int, action: Action, label: str) -> Iterator[Sequence[Call]]:
    """The calls with one of this action put in before the position, or, for a sender, in place of the call there."""
    sources = (*action.reads, *(source for source, _ in action.copies))
    picking = {name for each in (*sources, *action.writes, action.resource) for name in each.fields} | {ACTOR}
    choices = (
        each.values[:_TRIED_CALLS] if name in picking else each.values[:1] for name, each in action.fields.items()
    )
    for *values, actor in itertools.islice(itertools.product(*choices), _TRIED_CALLS):
        call = Call(
            action.id,
            dict(zip(action.args, values, strict=True)),
            str(actor),
            conversation=calls[position].conversation,
        )
        yield [*calls[:position], call, *calls[position + bool(not label) :]]
