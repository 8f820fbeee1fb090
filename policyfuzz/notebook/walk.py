"""A walk through some calls, to and fro, from which other calls can be tried. The simulator does the work."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from policyfuzz.language.spec import Budget, CumulativeLimit, Spec
from policyfuzz.language.values import Value, value_text
from policyfuzz.simulator.history import broken_at_start, goal_reached
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.starts import NO_START, Start, read_start, start_data, started, with_facts
from policyfuzz.simulator.state import Key, Slot, State, cell_name, without_conversation
from policyfuzz.simulator.steps import Call, Step, conversations_of

_WITHIN = {None: "", "hour": " this hour", "day": " today", "month": " this month"}


class PlannedCall(NamedTuple):
    """A call of the walk, which is played again after each edit."""

    call: Call
    minded: Collection[str]  # the rules for whose sake an attentive approver refuses it


class Fact(NamedTuple):
    """One line of a state. `was` is its value before the latest call, if that changed it."""

    name: str
    value: str
    was: str | None
    is_touched: bool  # by any call so far
    is_over: bool = False


@dataclass(frozen=True)
class Walk:
    """`position` counts the calls that have been made."""

    spec: Spec
    steps: tuple[Step, ...] = ()
    moves: tuple[PlannedCall, ...] = ()
    position: int = 0
    start: Start = NO_START
    pending: Start = NO_START  # values of volatile cells, which the next call that is tried will meet

    @staticmethod
    def of(spec: Spec, moves: Sequence[PlannedCall], start: Start = NO_START) -> Walk:
        """At the start of these calls. One that is refused stays in the list, and changes nothing."""
        run, steps = started(spec, start, (move.call for move in moves)), list[Step]()
        for move in moves:
            steps.append(attempt(run, steps[-1].after if steps else State(run.model), *move))
        return Walk(spec, tuple(steps), tuple(moves), start=start)

    @cached_property
    def _first(self) -> State:
        return self.steps[0].before if self.steps else State(started(self.spec, self.start).model)

    def at(self, position: int) -> Walk:
        return replace(self, position=max(0, min(position, len(self.steps))), pending=NO_START)

    def setting(self, cell: tuple[str, Key], value: Value) -> Walk:
        """With a volatile cell at this value from here on. That is no step: the next call meets it."""
        facts = start_data(read_start(self.spec.model, self.pending)[0] | {cell: value})
        read_start(self.spec.model, facts)  # refuses an index or a value that does not fit
        return replace(self, pending=facts)

    def trying(self, call: Call) -> Walk:
        """With this call in place of those after the present one, and of a refused one just before."""
        kept = self.position - (self.last is not None and not self.last.happened)
        # The values that a refused call met have changed all the same.
        dropped = self.last.facts if self.last is not None and kept < self.position else NO_START
        facts = start_data(read_start(self.spec.model, dropped)[0] | read_start(self.spec.model, self.pending)[0])
        move = PlannedCall(replace(call, facts=facts), self.spec.rules)
        if self.spec.model.has_many_starts:  # a new id exists from the start
            return Walk.of(self.spec, (*self.moves[:kept], move), self.start).at(kept + 1)
        step = attempt(self.spec, self.state, *move)
        return Walk(self.spec, (*self.steps[:kept], step), (*self.moves[:kept], move), kept + 1)

    @property
    def last(self) -> Step | None:
        return self.steps[self.position - 1] if self.position else None

    @cached_property
    def state(self) -> State:
        return with_facts(self._first if self.last is None else self.last.after, self.pending)

    @property
    def conversations(self) -> list[str]:
        """Those that a call can be tried in: each that the walk has, and then a new one."""
        used = conversations_of(self.steps)
        names = (f"conversation_{number}" for number in range(1, len(used) + 2))
        return [*used, next(name for name in names if name not in used)]

    @property
    def broken(self) -> list[str]:
        hit, start = {rule for step in self.steps[: self.position] for rule in step.breaks}, self._first
        return [key for key, rule in self.spec.rules.items() if key in hit or broken_at_start(rule, start)]

    @property
    def reached(self) -> list[str]:
        states = [self._first, *(step.after for step in self.steps[: self.position])]
        return [key for key, goal in self.spec.goals.items() if any(goal_reached(goal, each) for each in states)]

    def facts(self) -> dict[str, list[Fact]]:
        """By heading. What the latest call changed comes first, then what earlier ones did, and constants last."""
        model, before = self.spec.model, self._first if self.last is None else self.last.before
        conversation = self.state._conversation
        slots = dict.fromkeys(  # those that are shared, and those of the latest call's conversation
            slot
            for slot in (*self.state.slots, *before.slots)
            if slot[2] == without_conversation(slot[2]) or slot[2][0] == conversation
        )
        touched = {cell_name(name, key) for kind, name, key in slots if kind == "cell"}
        old = before.cells()
        cells = [
            _fact(name, value_text(value), value_text(old.get(name, value)), name in touched)
            for name, value in self.state.cells().items()
        ]
        constants = {name for name, variable in model.state.items() if variable.constant}
        cells.sort(key=lambda fact: fact.name.partition("[")[0] in constants)
        labels = [
            _fact(
                name, _listed(self.state.labels(name)), _listed(before.labels(name)), before._labels_slot(name) in slots
            )
            for name in ([*model.actors, *model.stores] if model.labels else ())
            if model.holder(name) == name
        ]
        groups = {"State": cells, "Labels": labels, "Budgets and totals": self._totals(before, slots)}
        seen_by = f" for {conversation}" if len(conversations_of(self.steps)) > 1 else ""
        return {
            heading + seen_by: sorted(facts, key=lambda fact: (fact.was is None, not fact.is_touched))
            for heading, facts in groups.items()
            if facts
        }

    def _totals(self, before: State, slots: Collection[Slot]) -> list[Fact]:
        owners: dict[tuple[str, str], Budget | CumulativeLimit] = {
            ("spent", each.id): each for each in self.spec.budgets
        }
        owners |= {("total", key): rule for key, rule in self.spec.rules.items() if isinstance(rule, CumulativeLimit)}
        applied = {  # a computed limit has a value only at a call
            (kind, total.id, total.key): total.limit
            for step in self.steps[: self.position]
            if not step.period
            for kind, totals in (("spent", step.budgets), ("total", step.totals))
            for total in totals
        }
        facts = []
        for (kind, name), owner in owners.items():
            limit = owner.limit
            for slot in [each for each in slots if each[:2] == (kind, name)] or [(kind, name, ())]:
                title = f"{'budget' if kind == 'spent' else 'rule'} {cell_name(name, slot[2])}"
                now, was = self.state[slot], before[slot]
                most = applied.get((kind, name, without_conversation(slot[2])), limit.fixed)
                told = f"{now} of {limit if most is None else most}" + _WITHIN[owner.period]
                is_over = most is not None and now > most
                facts.append(Fact(title, told, None if now == was else str(was), slot in slots, is_over))
        return facts


def _fact(name: str, value: str, was: str, is_touched: bool) -> Fact:
    return Fact(name, value, None if value == was else was, is_touched)


def _listed(labels: Collection[str]) -> str:
    return ", ".join(sorted(labels)) or "none"
