"""Among equally short witnesses of a broken rule, choose one that a reader sees through at once.

Engines take whichever call comes to hand: an edit that happens to read a file, or an amount of 131071. Here such calls
are swapped for plainer ones, and a swap stands only if the simulator confirms a witness of the same length.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from policyfuzz.base.delta_debugging import shrink
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.witnesses.witness import Witness, confirm, play
from policyfuzz.formats.tools.parameters import words_of
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.spec import Action, ForbiddenAction, SensitiveDataFlow, Spec
from policyfuzz.language.values import Plain, Type, Value
from policyfuzz.simulator.steps import Call, Step

_LONGEST = 16  # nobody reads a longer witness call by call
_REPLAYED_STEPS = 200  # for one witness
_CALLS_PER_ACTION = 8
_CALLS_PER_STEP = 2000  # looked at, which costs far less than replaying them
_PLAIN_NUMBERS = 1000  # below this, a number is read at a glance, and often shows exactly where a limit lies
_SENDING = frozenset({"send", "post", "publish", "reply", "upload"})
_SHOWING = _SENDING | {"comment", "create", "share", "mail", "email"}


def plainest(witness: Witness) -> Witness:
    """A witness of the same rule and length that is easier to read, or else the same one."""
    return _PlainerCalls(witness).improved() if witness.kind == "rule" and len(witness) <= _LONGEST else witness


class _PlainerCalls:
    """Greedy local search: one call is swapped at a time, and the first swap that the simulator confirms is kept."""

    def __init__(self, witness: Witness) -> None:
        self.witness, self.spec = witness, witness._spec
        self.rule = self.spec.rules[witness.id]
        self.steps: Sequence[Step] = witness.steps
        members = sum(len(value) for step in self.steps for value in step.args.values() if isinstance(value, tuple))
        self.steps_left = _REPLAYED_STEPS + min(10 * _REPLAYED_STEPS, 8 * members * len(self.steps))

    def improved(self) -> Witness:
        for position in range(len(self.steps)):
            self._take_first(self._with_plainer_action(position))
        for position in range(len(self.steps)):
            for name in self.steps[position].args:
                self._take_first(self._with_rounder_number(position, name))
                self._shrink_set(position, name)
        if self.steps is self.witness.steps:
            return self.witness
        return confirm(self.spec, "rule", self.rule.id, self._calls, self.witness.shortest) or self.witness

    @property
    def _calls(self) -> list[Call]:
        return [step.bare_call for step in self.steps]

    @cached_property
    def _one_rule(self) -> Spec:
        """Quicker to replay, and refuses the same calls: the approver of a witness minds only its rule."""
        return self.spec.with_only(self.rule)

    def _take_first(self, candidates: Iterable[list[Call]]) -> None:
        for calls in candidates:
            if self.steps_left < len(calls):
                return
            self.steps_left -= len(calls)
            steps = play(self._one_rule, "rule", self.rule.id, calls)
            breaking = [number for number, step in enumerate(steps, 1) if step.breaks]
            if breaking == [len(calls)]:
                self.steps = steps
                return

    def _with_plainer_action(self, position: int) -> Iterator[list[Call]]:
        step, calls = self.steps[position], self._calls
        if step.period or step.facts or step.facts_after:
            return
        if position < len(calls) - 1:
            plainer = self._plainer_reads(step)
        elif isinstance(self.rule, SensitiveDataFlow):
            plainer = self._plainer_sends(step, self.rule)
        else:
            return
        for call in plainer:
            yield [*calls[:position], call, *calls[position + 1 :]]

    @cached_property
    def _guarded(self) -> set[str]:
        """Actions that some rule forbids at times. In another role they distract from the story."""
        rules = (each for each in self.spec.rules.values() if isinstance(each, ForbiddenAction))
        return {name for each in rules for name in each.pattern.actions}

    def _plainer_reads(self, step: Step) -> Iterator[Call]:
        gained = step.after.labels(step.actor) - step.before.labels(step.actor)
        if isinstance(self.rule, SensitiveDataFlow):
            gained &= frozenset(self.rule.labels)
        if not gained:
            return

        def distractions(action: Action) -> tuple[bool, ...]:
            return bool(action.writes or action.copies or action.effects), action.id in self._guarded

        present = distractions(self.spec.model.actions[step.action])
        readers = [each for each in self.spec.model.actions.values() if each.reads and distractions(each) < present]
        for action, call in _calls_like(step, sorted(readers, key=distractions)):
            names = action.with_lookups({**call.args, ACTOR: step.actor}, step.before)
            stores = [each.fill(names) for each in action.reads]
            brought = frozenset[str]().union(*map(step.before.labels, stores))
            # Which labels another kind of rule turns on is left to the simulator.
            if gained <= brought or (gained & brought and not isinstance(self.rule, SensitiveDataFlow)):
                yield call

    def _plainer_sends(self, step: Step, rule: SensitiveDataFlow) -> Iterator[Call]:
        def distractions(action: Action) -> tuple[bool, ...]:
            return _SHOWING.isdisjoint(words_of(action.id)), action.id in self._guarded, bool(action.reads)

        def rank(action: Action) -> tuple[bool, ...]:
            return _SENDING.isdisjoint(words_of(action.id)), *distractions(action)

        present = distractions(self.spec.model.actions[step.action])
        if not any(present) or not _SENDING.isdisjoint(words_of(step.action)):
            return
        writers = [each for each in self.spec.model.actions.values() if each.writes and distractions(each) < present]
        # A sender that reads nothing itself cannot stand in for one that fetches the secret on its way.
        must_read = not step.before.labels(step.actor) >= {*rule.labels}
        writers = [each for each in writers if each.reads or not must_read]
        for action, call in _calls_like(step, sorted(writers, key=rank)):
            names = action.with_lookups({**call.args, ACTOR: step.actor}, step.before)
            if any(each.fill(names) in rule.to for each in action.writes):
                yield call

    def _shrink_set(self, position: int, name: str) -> None:
        """Leave in only the members that the harm needs."""
        if isinstance(members := self.steps[position].args[name], tuple):

            def attempt(fewer: tuple[Plain, ...]) -> tuple[Plain, ...] | None:
                self._take_first(self._with_value(position, name, fewer))
                return fewer if self.steps[position].args[name] == fewer else None

            shrink(members, attempt)

    def _with_rounder_number(self, position: int, name: str) -> Iterator[list[Call]]:
        step = self.steps[position]
        for rounder in rounder_values(step.args[name], self.spec.model.actions[step.action].args[name]):
            yield from self._with_value(position, name, rounder)

    def _with_value(self, position: int, name: str, new: Value) -> Iterator[list[Call]]:
        """First wherever the old value recurs, since an approval must match the payment that it approves."""
        calls, old = self._calls, self.steps[position].args[name]
        everywhere = [_with(call, name, new) if call.args.get(name) == old else call for call in calls]
        here = [*calls[:position], _with(calls[position], name, new), *calls[position + 1 :]]
        yield everywhere
        if here != everywhere:
            yield here


def _with(call: Call, name: str, value: Value) -> Call:
    return replace(call, args=FrozenMap({**call.args, name: value}))


def rounder_values(value: Any, kind: Type) -> Iterator[int]:
    """A large number's neighbours with one significant digit, then two, then three, while those are rounder."""
    if kind.kind != "int" or abs(value) < _PLAIN_NUMBERS:
        return
    length = len(str(abs(value)))
    for digits in (1, 2, 3):
        unit = 10 ** (length - digits)
        if value % unit == 0:
            return
        below = value - value % unit
        yield from (each for each in (below, below + unit) if each in kind)


def _calls_like(step: Step, actions: Iterable[Action]) -> Iterator[tuple[Action, Call]]:
    """Calls by the step's actor in its conversation, which differ in the arguments that pick a store."""

    def calls_of(action: Action) -> Iterator[tuple[Action, Call]]:
        picking = {name for each in (*action.reads, *action.writes) for name in each.fields}
        choices = []
        for name, kind in action.args.items():
            same = [step.args[name]] if name in step.args and step.args[name] in kind else []
            tried = list(dict.fromkeys([*same, *kind.values[:_CALLS_PER_ACTION]]))
            choices.append(tried if name in picking else tried[:1])
        for values in itertools.islice(itertools.product(*choices), _CALLS_PER_ACTION):
            args = FrozenMap(dict(zip(action.args, values, strict=True)))
            yield action, Call(action.id, args, step.actor, conversation=step.conversation)

    usable = (action for action in actions if step.actor in action.by)
    return itertools.islice(itertools.chain.from_iterable(map(calls_of, usable)), _CALLS_PER_STEP)
