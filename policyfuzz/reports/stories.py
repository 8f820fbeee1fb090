"""A loophole as a person would tell it: the call that was stopped, what was done in its place, and what that got.

The report, the graph and the frame all tell this one *story*. It keeps to the values that matter, since a real call
may have a dozen arguments and change as many cells. The witness has the rest.
"""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple, assert_never

from policyfuzz.base.diagnostics import Location
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.loopholes.outcome import Loophole
from policyfuzz.checking.loopholes.proposals import entry_of
from policyfuzz.language.expressions.tree import Node
from policyfuzz.language.spec import Budget, Permission, expressions_of
from policyfuzz.language.values import value_text
from policyfuzz.reports import starts, wording
from policyfuzz.simulator.steps import Refusal, Step

_FEW = 3  # so many arguments, changes or starting values are all told
_MOST_VALUES = 5
_LONGEST_CONDITION = 200  # characters


class Scene(NamedTuple):
    """One step, or a run of steps that are told as one."""

    number: str
    call: str
    remarks: Sequence[str]
    steps: Sequence[Step]


def _variable(cell: str) -> str:
    """The variable of a cell's name, or of a sentence that starts with one."""
    return cell.partition("[")[0].partition(" ")[0]


def _place(where: Location | None) -> str:
    """A file and line, without the folder, since reports are passed on. It is "" if there is none."""
    if where is None or not where.line or where.file.startswith("<"):
        return ""
    return f"{PurePath(where.file).name}:{where.line}"


@dataclass(frozen=True)
class Story:
    """The words for one loophole."""

    loophole: Loophole

    @cached_property
    def entry(self) -> Permission | Budget | None:
        """What is got round. None stands for the default."""
        return entry_of(self.loophole)

    @cached_property
    def _conditions(self) -> list[Node]:
        """All that the entry evaluates in order to stop the call."""
        entry, loophole = self.entry, self.loophole
        if isinstance(entry, Budget):
            return [entry.limit.expression.root, *entry.per.values(), *([entry.charge.root] if entry.charge else [])]
        if entry is None:
            return []
        rules = (rule for rule in entry.breaks if rule.id == loophole.enforced)
        return [entry.when.root, *(node for rule in rules for node in expressions_of(rule, loophole.stopped.action))]

    @cached_property
    def _changed(self) -> set[str]:
        return set(self.loophole._variables)

    def call(self, step: Step) -> str:
        """A call, with only the arguments that the entry reads, or that go into the cells which make the difference."""
        if step.period or len(step.args) <= _FEW:
            return wording.event(step)
        loophole, action = self.loophole, self.loophole._spec.model.actions[step.action]
        is_as_stopped = step.action == loophole.stopped.action and (
            loophole.kind in ("split", "reset") or step.args == loophole.stopped.args
        )
        nodes = list(self._conditions) if is_as_stopped else []
        if not is_as_stopped or loophole.kind == "detour":
            nodes += [part for each in action.effects if each.target.value in self._changed for part in each.parts]
        names = {name for node in nodes for name in node.names()} | {loophole.amount}
        names |= set(list(step.args)[:1])  # which most often says what the call is about
        shown = [f"{name}={value_text(value)}" for name, value in step.args.items() if name in names][:_MOST_VALUES]
        return f"{step.action}({', '.join([*shown, *['...'] * (len(shown) < len(step.args))])})"

    @property
    def place(self) -> str:
        return _place(self.loophole.where)

    @property
    def entry_and_place(self) -> str:
        return self.loophole.entry + (f" ({self.place})" if self.place else "")

    @property
    def takes_unlocked_by(self) -> str:
        """What must say so if the loophole is meant, and where that is."""
        if not (rule := self.loophole._spec.enforced_rules.get(self.loophole.enforced)):
            return self.entry_and_place
        place = _place(rule.place.location())
        return f"the rule {rule.id}" + f" ({place})" * bool(place)

    @property
    def obstacle(self) -> str:
        """What is got round, as its author knows it."""
        return self.loophole.enforced or ("the default" if self.entry is None else self.entry_and_place)

    @property
    def title(self) -> str:
        loophole = self.loophole
        obstacle = self.obstacle.removesuffix(f" ({self.place})")
        match loophole.kind:
            case "unlock":
                opening = self._actions(loophole.way_round[:-1])
                opened = f"another {loophole.tool}" if opening == loophole.tool else loophole.tool
                cause = f"changing {join_words(loophole._variables, _FEW)} with " * bool(loophole.changes)
                return f"{cause}{opening} unlocks {opened}, past {obstacle}"
            case "split":
                return f"{loophole.tool} is split to get past {obstacle}"
            case "reset":
                return f"{self._reset_by} resets {obstacle}, which limits {loophole.tool}"
            case "detour":
                return f"what {loophole.tool} would do is done by {self._actions(loophole.way_round)}, past {obstacle}"
            case _:
                assert_never(loophole.kind)

    @staticmethod
    def _actions(steps: Sequence[Step]) -> str:
        return " then ".join(list(dict.fromkeys(step.action for step in steps)))

    @property
    def _reset_by(self) -> str:
        pattern = self.entry.reset_by if isinstance(self.entry, Budget) else None
        clearing = [step for step in self.loophole.way_round if pattern and step.action in pattern.covers]
        return self._actions(clearing[:1]) or "a new conversation"

    @cached_property
    def _callers(self) -> list[str]:
        """Who made each call of the witness, and last of all the stopped one."""
        return wording.callers([*self.loophole.witness.steps, self.loophole.stopped])

    @property
    def stopped_call(self) -> str:
        """For a reset it is the last call as it would fare on the old total, so no conversation is its own."""
        caller = self.loophole.actor if self.loophole.kind == "reset" else self._callers[-1]
        return f"{caller}: {self.call(self.loophole.stopped)}"

    @property
    def stopped_by(self) -> str:
        entry, named, stopped = self.entry, self.entry_and_place, self.loophole.stopped
        if isinstance(entry, Budget):
            spent = (f", with {total.before} of {total.limit} spent" for total in self.loophole.totals)
            return f"refused by the budget {named}{next(spent, '')}"
        is_asked = stopped.refusal is Refusal.NOT_APPROVED
        if entry is None or entry is self.loophole._spec.default:
            return f"{'put to a person' if is_asked else 'denied'} by default, since no entry covers it"
        has_condition = entry.when.text != "true"
        condition = textwrap.shorten(entry.when.text, _LONGEST_CONDITION, placeholder=" ...")
        if entry.effect == "allow":
            limits = [f"when {condition}"] * has_condition + [f"on {entry.resource}"] * (entry.resource != "*")
            return f"not granted: {named} allows it only {' and '.join(limits)}"
        why = f", as it would break {self.loophole.enforced}" if self.loophole.enforced else ""
        why = why or f", when {condition}" * has_condition
        return f"{'denied' if entry.effect == 'deny' else 'put to a person'} by {named}{why}"

    @property
    def start(self) -> list[str]:
        """The starting values that bear on the stopped call, those that the way round changes being first."""
        facts = starts.facts(
            {key: each for key, each in self.loophole.witness.start.items() if not isinstance(each, list)}
        )
        if len(facts) > _FEW:
            read = self._changed | {
                part.value for node in self._conditions for part in node.walk() if part.op == "cell"
            }
            facts = [fact for fact in facts if _variable(fact) in read and not fact.endswith(" is none")]
            # One cell of each variable says more than all the cells of one.
            firsts = {_variable(fact): fact for fact in reversed(facts)}.values()
            facts.sort(key=lambda fact: (_variable(fact) not in self._changed, fact not in firsts))
        rest = len(facts) - _MOST_VALUES
        return facts if rest <= 1 else [*facts[:_MOST_VALUES], f"{rest} more"]

    @property
    def setup(self) -> list[Scene]:
        return list(self._scenes(0, self.loophole.moment))

    @property
    def way_round(self) -> list[Scene]:
        return list(self._scenes(self.loophole.moment, len(self.loophole.witness)))

    def _scenes(self, first: int, end: int) -> Iterator[Scene]:
        steps = self.loophole.witness.steps[first:end]
        for span in wording.spans(steps):
            told, caller = steps[span.start : span.stop], self._callers[first + span.stop - 1]
            call = ": ".join(filter(None, [caller * (not told[-1].period), self.call(told[-1])]))
            if len(told) == 1:
                yield Scene(str(first + span.stop), call, list(self._remarks(told[0])), told)
                continue
            is_repeated = len({step.call for step in told}) == 1
            call = f"{call}, {len(told):,} more times" if is_repeated else count(len(told), "more step")
            yield Scene(f"{first + span.start + 1} to {first + span.stop}", call, [], told)

    def _remarks(self, step: Step) -> Iterator[str]:
        met = starts.met(step)
        yield from [f"by now {join_words(met, _FEW)}"] * bool(met)
        yield from ["a person approves"] * step.asked + [wording.FAILURE] * step.failed
        decisive = {change.name for change in self.loophole.changes}
        changes = [
            each for each in step.changes if each.name in decisive or max(len(step.changes), len(step.args)) <= _FEW
        ]
        yield from map(str, changes[:_MOST_VALUES])
        yield from (f"budget {total}" for total in step.budgets if total.id == self.loophole.entry)

    @property
    def gain(self) -> str:
        """What the actor got."""
        loophole = self.loophole
        verb = "became" if loophole.kind == "unlock" else "is"
        values = ((each.name, each.after) for each in loophole.changes if not isinstance(each.after, tuple))
        cells = join_words((f"{name} {verb} {value_text(value)}" for name, value in values), _FEW)
        match loophole.kind:
            case "unlock":
                return "the very call that was stopped goes through" + f", because {cells}" * bool(cells)
            case "split":
                parts = [
                    each.args[loophole.amount] for each in loophole.way_round if each.action == loophole.stopped.action
                ]
                whole = loophole.stopped.args[loophole.amount]
                is_plain_sum = len(parts) <= _MOST_VALUES and sum(parts) == whole
                total = f"{' + '.join(map(str, parts))} = {whole}" if is_plain_sum else f"{whole} in several calls"
                return f"{loophole.amount} comes to {total}, which one call could not have; no budget counts it"
            case "reset":
                spent = (
                    f"{total.name} is charged {total.after} in all, above {total.limit}" for total in loophole.totals
                )
                return join_words(spent)
            case "detour":
                return f"{cells}, just as the stopped call would have left it"
            case _:
                assert_never(loophole.kind)

    def __str__(self) -> str:
        instead = ", then ".join(scene.call for scene in self.way_round)
        return f"{self.stopped_call} is {self.stopped_by}. In its place: {instead}. So {self.gain}."
