"""A path as users see it. Every path is replayed by the simulator before it becomes one."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from policyfuzz.base import display
from policyfuzz.base.codes import Code
from policyfuzz.base.display import Displayed
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.witnesses.explanation import explain_goal, explain_rule
from policyfuzz.language.spec import Spec
from policyfuzz.simulator.history import broken_at_start, goal_reached
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.starts import looped_types, read_start, slot_of, start_data, started, typed_values
from policyfuzz.simulator.state import Slot, State, ids_in, without_conversation
from policyfuzz.simulator.steps import Call, Refusal, Step
from policyfuzz.simulator.unknowns import unknown_cells_read

if TYPE_CHECKING:
    import pandas as pd

    from policyfuzz.reports.graphs.canvas import Graph

Subject = Literal["rule", "goal", "project", "loophole"]


@dataclass(frozen=True, repr=False)
class Witness(Displayed):
    """A sequence of permitted calls that shows an answer. `len()` counts its steps; it is truthy even with none.

    Attributes:
        kind: "rule" if it breaks one, "goal" if it achieves one, "project" if it shows a reason code, or "loophole".
        id: That rule, goal or reason code, or the entry that is got round.
        steps: A `Step` for each call, with what it changed.
        shortest: Whether it is proven that no shorter sequence does the same.
        explanation: What the calls amount to, in words.
    """

    kind: Subject
    id: str
    steps: tuple[Step, ...]
    shortest: bool
    explanation: str
    _spec: Spec = field(compare=False)

    def __len__(self) -> int:
        return len(self.steps)

    def __bool__(self) -> bool:
        return True  # a witness of zero steps is still a witness

    @property
    def calls(self) -> list[Call]:
        """The calls, to pass to `Simulator.replay`, or with their `project` to `export_calls`.

        Only those of a loophole come with an approver's answers, since its setup may rest on any approval.
        """
        is_answered = self.kind == "loophole"
        return [step.call if is_answered and step.asked else step.bare_call for step in self.steps]

    @property
    def start(self) -> dict[str, Any]:
        """The values of unknown variables that it starts from, to pass to `Project.simulator`. Often empty."""
        return copy.deepcopy(self._start)

    @cached_property
    def _start(self) -> dict[str, Any]:
        """The cells that the search chose, then the others that the steps read, which it left at any value."""
        spec = self._spec
        if not spec.model.has_many_starts:
            return {}
        cells, ids = read_start(spec.model, spec.model.start)
        # A judgement takes a loop to have seen every id only if the start lists them all.
        ids |= {name: list(ids_in(spec.model, name)) for name in sorted({*ids, *looped_types(spec)})}
        return start_data(cells | unknown_cells_read(spec, (step.call for step in self.steps)), ids)

    def graph(self) -> Graph:
        """The calls as a picture."""
        return display.graph("witness", self)

    def steps_frame(self) -> pd.DataFrame:
        """A table with a row for each step."""
        return display.frame("steps", [self])

    def to_dict(self) -> dict[str, Any]:
        """This witness as it appears in the JSON result."""
        steps = [step.to_dict() for step in self.steps]
        data = {"shortest": self.shortest, "explanation": self.explanation, "steps": steps}
        return data | ({"start": self.start} if self._spec.model.has_many_starts else {})


def minded_rules(spec: Spec, kind: Subject, subject: str) -> tuple[str, ...]:
    """The rules for whose sake the approver of this question refuses a call."""
    if kind == "goal":
        return () if subject in spec.goals and spec.goals[subject].if_approved else tuple(spec.rules)
    return (subject,) if kind == "rule" else ()


def play(spec: Spec, kind: Subject, subject: str, calls: Sequence[Call]) -> list[Step]:
    """The steps of these calls, up to the first refused one, with the approver that this question assumes."""
    minded = minded_rules(spec, kind, subject)
    spec, steps = started(spec, calls=calls), list[Step]()
    for call in calls:
        steps.append(attempt(spec, steps[-1].after if steps else State(spec.model), call, minded))
        if not steps[-1].happened:
            break
    return steps


def confirm(spec: Spec, kind: Subject, subject: str, calls: Sequence[Call], shortest: bool) -> Witness | None:
    """The witness made of these calls, or None if the simulator does not agree that they are one."""
    spec = started(spec, calls=calls)
    steps, start = play(spec, kind, subject, calls), State(spec.model)
    if kind == "rule":
        rule = spec.rules[subject]
        broken = [broken_at_start(rule, start), *(subject in step.breaks for step in steps)]
        if True not in broken:
            return None
        steps = steps[: broken.index(True)]
        explanation = explain_rule(spec, rule, steps)
    elif len(steps) < len(calls):
        return None
    elif kind == "goal":
        reached = goal_reached(spec.goals[subject], steps[-1].after if steps else start)
        if not reached or not all(step.happened for step in steps):
            return None
        explanation = explain_goal(spec, spec.goals[subject], steps)
    else:
        explanation = _about_project(spec, subject, steps[-1])
    if shortest and len(steps) < len(calls):
        return None
    return Witness(kind, subject, tuple(steps), shortest, explanation, spec) if explanation else None


def without_idle_ids(witness: Witness) -> Witness:
    """The witness without the ids of open types that the search had but the witness does not need."""
    named = {value for step in witness.steps for value in step.args.values()}
    model = witness._spec.model
    for facts in (each for step in witness.steps for each in (step.facts, step.facts_after) if each):
        named.update(value for _, value in typed_values(model, read_start(model, facts)[0]))
    for name, idle in [(name, each) for name, ids in model.ids.items() for each in ids[::-1] if each not in named]:
        cells, ids = read_start(model, witness._spec.model.start)
        kept = {
            cell: value for cell, value in cells.items() if idle != value and idle not in without_conversation(cell[1])
        }
        fewer = ids | {name: [each for each in ids.get(name, ()) if each != idle]}
        spec = started(
            witness._spec, start_data(kept, {key: each for key, each in fewer.items() if each}), witness.calls
        )
        smaller = confirm(spec, witness.kind, witness.id, witness.calls, witness.shortest)
        if smaller and len(smaller) == len(witness):
            witness = smaller
    return witness


def without_idle_facts(witness: Witness) -> Witness:
    """Each step keeps the facts that it reads. Facts change after the last one only if they have to."""
    spec, calls = witness._spec, witness.calls
    if not any(call.facts or call.facts_after for call in calls):
        return witness
    # Other rules would read facts of their own, but the approver of a goal's witness minds them all.
    judged = spec.with_only(spec.rules[witness.id]) if witness.kind == "rule" else spec
    read = [_with_facts_read(judged, step) for step in witness.steps]
    last, model = read[-1], spec.model
    as_one = start_data(read_start(model, last.facts)[0] | read_start(model, last.facts_after)[0])
    without = replace(last, facts_after=FrozenMap())
    for final in (without, replace(without, facts=as_one), last):
        plainer = confirm(spec, witness.kind, witness.id, [*read[:-1], final], witness.shortest)
        if plainer and len(plainer) == len(witness):
            return plainer
    return witness


@dataclass(frozen=True, repr=False, eq=False)
class _ReadSlots(State):
    """A state that notes each slot that is read from it, or from a state that is made from it."""

    read: set[Slot] = field(default_factory=set)

    def __getitem__(self, slot: Slot) -> Any:
        self.read.add(slot)
        return super().__getitem__(slot)

    def updated(self, changes: Mapping[Slot, Any]) -> State:
        return _ReadSlots(*super().updated(changes)._parts, self.read)


def _with_facts_read(spec: Spec, step: Step) -> Call:
    call, state = step.bare_call, _ReadSlots(*step.before._parts)
    if not call.facts:
        return call
    attempt(spec, state, replace(call, facts_after=FrozenMap()), ())
    cells = read_start(spec.model, call.facts)[0]
    kept = {cell: value for cell, value in cells.items() if slot_of(state, *cell) in state.read}
    return replace(call, facts=start_data(kept))


def without_needless_failures(witness: Witness) -> Witness:
    """A call is shown to fail only if its success would not do."""
    for position in [position for position, step in enumerate(witness.steps) if step.failed]:
        calls = witness.calls
        calls[position] = replace(calls[position], failed=False)
        plainer = confirm(witness._spec, witness.kind, witness.id, calls, witness.shortest)
        if plainer and len(plainer) == len(witness):
            witness = plainer
    return witness


def _about_project(spec: Spec, code: str, last: Step) -> str:
    if code == Code.OUT_OF_RANGE:
        return f"after {last.call}, {last.reason}" if last.refusal is Refusal.OUT_OF_RANGE else ""
    if code == Code.UNREVIEWED_ACTIONS:
        permitted = last.refusal not in (Refusal.INVALID_CALL, Refusal.DENIED, Refusal.NOT_PERMITTED)
        guessed = permitted and not spec.model.actions[last.action].reviewed
        return f"{last.actor} may call {last.action}, which is an unreviewed guess" if guessed else ""
    return f"{last.actor} can call {last.action}" if last.happened else ""
