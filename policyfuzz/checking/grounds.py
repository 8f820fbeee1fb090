"""Why a rule holds with every call allowed: a tool enforces it, or there is nothing that could break it.

The rule is checked without any `requires`. While a path breaks it, a `requires` that stops this path is put back. Then
each one that the proof can do without is taken out again. Whatever is not decided in the work allowed is left unsaid.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from policyfuzz.base.text import join_words
from policyfuzz.checking.clock import Clock, Meter
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import RUN_WORK, SIDE_WORK, Allowance, Answer, Memo, Solver
from policyfuzz.checking.vacuity import never_matches, no_effect
from policyfuzz.checking.witness import confirm
from policyfuzz.engines.protocol import CUT_SHORT
from policyfuzz.language.expressions import ACTOR, evaluate
from policyfuzz.language.frozen import FrozenMap
from policyfuzz.language.spec import Rule, Spec
from policyfuzz.simulator.steps import Step
from policyfuzz.system.questions import Compiled, Question

GroundKind = Literal["REQUIRES", "NEVER_CALLED", "NEVER_MATCHES", "NO_EFFECT", "EFFECTS"]
Guard = tuple[str, int]  # an action, and the position of one of its `requires`
_NAMED = 4


@dataclass(frozen=True)
class Ground:
    """Why a rule has the caveat HOLDS_BY_MODEL, as found in `Check.holds_because`.

    Attributes:
        kind: REQUIRES if a tool's own check enforces the rule, and EFFECTS if it holds without any. NEVER_CALLED,
            NEVER_MATCHES and NO_EFFECT say that it is vacuous.
        message: The same in words.
        requires: Pairs of an action and one of its `requires`, which between them are enough for the rule to hold.
    """

    kind: GroundKind
    message: str
    requires: tuple[tuple[str, str], ...] = ()

    @property
    def vacuous(self) -> bool:
        """Whether the model cannot even attempt the harm, so that the proof says nothing about any check."""
        return self.kind not in ("REQUIRES", "EFFECTS")

    def to_dict(self) -> dict[str, Any]:
        """All of this as JSON data."""
        requires = [{"action": action, "condition": condition} for action, condition in self.requires]
        return {"kind": self.kind, "vacuous": self.vacuous, "message": self.message, "requires": requires}


def grounds(spec: Spec, ids: Sequence[str], settings: Settings, clock: Clock, memo: Memo) -> dict[str, Ground]:
    """For rules that are proven to hold without permissions and budgets."""
    inquiry, found = _Inquiry(spec, ids, settings, clock, memo), {}
    with contextlib.suppress(*CUT_SHORT):
        for key in ids:
            if ground := inquiry.ground(spec.rules[key]):
                found[key] = ground
    return found


class _Inquiry:
    def __init__(self, spec: Spec, ids: Sequence[str], settings: Settings, clock: Clock, memo: Memo) -> None:
        rules = FrozenMap({key: spec.rules[key] for key in ids})
        self.spec = replace(spec, permissions=None, default=None, budgets=(), rules=rules, goals=FrozenMap())
        self.settings, self.clock, self.memo = settings, clock, memo
        work = SIDE_WORK / 2 * settings.effort
        self.meter, self.allowance = Meter(clock, work / (RUN_WORK / 4)), Allowance(work)
        self.has_guards = any(action.requires for action in spec.model.actions.values())

    def _keeping(self, guards: Collection[Guard], rules: Iterable[Rule]) -> Spec:
        """The project with no other `requires` and no other rules."""
        actions = {
            key: replace(action, requires=tuple(each for n, each in enumerate(action.requires) if (key, n) in guards))
            for key, action in self.spec.model.actions.items()
        }
        model = replace(self.spec.model, actions=FrozenMap(actions))
        return replace(self.spec, model=model, rules=FrozenMap({rule.id: rule for rule in rules}))

    def _solver(self, spec: Spec) -> Solver:
        return Solver(Compiled(spec, self.meter), self.settings, self.clock, self.memo)

    def _answer(self, solver: Solver, question: Question) -> Answer:
        """One hard question gets only a part of what is left."""
        part = Allowance(self.allowance.share(4))
        given = part.left
        answer = solver.answer({0: question.by_any_path()}, part)[0]
        self.allowance.left -= given - part.left
        return answer

    def _breach(self, solver: Solver, rule: Rule) -> Answer:
        return self._answer(solver, solver.compiled.rule(rule))

    @cached_property
    def _unguarded(self) -> Solver:
        return self._solver(self._keeping((), self.spec.rules.values()))

    @cached_property
    def _guarded(self) -> Solver:
        return self._solver(replace(self.spec, rules=FrozenMap()))

    @cached_property
    def _stays_in_range(self) -> bool:
        return not self.has_guards or self._answer(self._unguarded, self._unguarded.compiled.out_of_range()).proven

    def ground(self, rule: Rule) -> Ground | None:
        answer = self._breach(self._unguarded, rule) if self.has_guards else Answer(proven=True)
        if answer.found:
            guards = self._enough_guards(rule, answer)
            return self._resting_on(guards) if guards else None
        if message := never_matches(rule, self.spec.model, self.meter, self.clock):
            return Ground("NEVER_MATCHES", message)
        if message := no_effect(rule, self.spec.model, self.meter, self.clock):
            return Ground("NO_EFFECT", message)
        if not answer.proven:
            return None
        # A call that overflows does not happen, so a range may be doing the work of a `requires`.
        proviso = "" if self._stays_in_range else ", as long as values stay within their types"
        return Ground("EFFECTS", f"no calls lead from the start to a breach, even without any 'requires'{proviso}")

    def _enough_guards(self, rule: Rule, answer: Answer) -> list[Guard]:
        """Empty if none were shown to be enough."""
        kept: list[Guard] = []
        while answer.calls is not None:
            witness = confirm(self._keeping(kept, [rule]), "rule", rule.id, answer.calls, shortest=False)
            if witness is None or (guard := next(self._failing(witness.steps), None)) is None:
                return []
            kept.append(guard)
            answer = self._breach(self._solver(self._keeping(kept, [rule])), rule)
        if not answer.proven:
            return []
        for guard in kept[:-1]:  # the last is needed: without it there was a path
            fewer = [each for each in kept if each != guard]
            answer = self._breach(self._solver(self._keeping(fewer, [rule])), rule)
            if answer.proven:
                kept = fewer
            elif not answer.found:
                return []
        return kept

    def _failing(self, steps: Sequence[Step]) -> Iterator[Guard]:
        """The `requires` that would stop these steps, those nearest to the harm first."""
        for step in reversed(steps):
            for position, condition in enumerate(self.spec.model.actions[step.action].requires):
                if not evaluate(condition.root, {**step.args, ACTOR: step.actor}, step.before):
                    yield step.action, position

    def _resting_on(self, guards: list[Guard]) -> Ground:
        actions = self.spec.model.actions
        requires = tuple((name, actions[name].requires[position].text) for name, position in sorted(guards))
        told = join_words((f"{name} requires {condition}" for name, condition in requires), _NAMED)
        names, solver = list(dict.fromkeys(name for name, _ in requires)), self._guarded
        if all(self._answer(solver, solver.compiled.action_happens(name)).proven for name in names):
            return Ground("NEVER_CALLED", f"{told}, but {join_words(names, _NAMED)} can never be called", requires)
        return Ground("REQUIRES", told, requires)
