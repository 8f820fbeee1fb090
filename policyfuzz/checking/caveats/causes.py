"""Why a rule holds with every call allowed: a tool enforces it, or there is nothing that could break it.

The rule is checked without any `requires`. If it breaks, those that contradict its `when` are the answer. Failing
that, while a path breaks it, a `requires` that stops the path is put back, and then each one that the proof can do
without is taken out again. That is counterexample-guided abstraction refinement (Clarke, Grumberg, Jha, Lu and Veith,
CAV 2000), with the `requires` as the refinements. Whatever is not decided in the work allowed is left unsaid.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.text import join_words
from policyfuzz.checking.caveats.vacuity import RequiresRef, Vacuity, with_only_requires
from policyfuzz.checking.model_checker import ModelChecker
from policyfuzz.checking.queries import OUT_OF_RANGE, ActionHappens, Query, RuleBroken
from policyfuzz.checking.run import COMPILE_WORK, SIDE_WORK, Run
from policyfuzz.checking.solver import Answer
from policyfuzz.engines.protocol import CUT_SHORT
from policyfuzz.language.expressions.tree import ACTOR, evaluate
from policyfuzz.language.spec import Rule, Spec
from policyfuzz.simulator.semantics import as_failed, would_do
from policyfuzz.simulator.starts import started, with_facts
from policyfuzz.simulator.state import State
from policyfuzz.system.parametric.scenario import Scenario

GroundKind = Literal["REQUIRES", "NEVER_CALLED", "NEVER_MATCHES", "NO_EFFECT", "EFFECTS"]
_NAMED = 4
_WORK = SIDE_WORK, COMPILE_WORK / 5


@dataclass(frozen=True)
class Ground:
    """Why a rule has the caveat HOLDS_BY_MODEL or the reason VACUOUS_RULE, as found in `Check.holds_because`.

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


def causes(spec: Spec, ids: Sequence[str], enabled: Collection[str], vacuity: Vacuity, run: Run) -> dict[str, Ground]:
    """For rules that are proven to hold without permissions and budgets. `enabled` actions are known to happen."""
    search, found = _CauseSearch(spec, enabled, vacuity, run.share(*_WORK)), {}
    with contextlib.suppress(*CUT_SHORT):
        for key in ids:
            if ground := search.cause(spec.rules[key]):
                found[key] = ground
    return found


class _CauseSearch:
    def __init__(self, spec: Spec, enabled: Collection[str], vacuity: Vacuity, run: Run) -> None:
        self.spec = replace(spec, permissions=None, default=None, budgets=(), rules=FrozenMap(), goals=FrozenMap())
        self.enabled, self.vacuity, self.run = enabled, vacuity, run
        self.has_guards = any(action.requires for action in spec.model.actions.values())

    def _answer(self, checker: ModelChecker, query: Query) -> Answer:
        """One hard query gets only a part of what is left."""
        self.run.compiling.spend(len(self.spec.model.actions) // 4)
        return checker.ask([query], self.run.share_for_one_of(4), any_path=True)[query]

    def _with_only(self, rule: Rule, guards: Collection[RequiresRef]) -> ModelChecker:
        return ModelChecker(Scenario(with_only_requires(self.spec, rule, guards)), self.run)

    def _breach(self, rule: Rule, guards: Collection[RequiresRef]) -> Answer:
        return self._answer(self._with_only(rule, guards), RuleBroken(rule.id))

    def cause(self, rule: Rule) -> Ground | None:
        if found := self.vacuity.of(rule):
            return Ground(*found)
        effects_alone = Ground("EFFECTS", "no calls lead from the start to a breach, even without any 'requires'")
        if not self.has_guards:
            return effects_alone
        unguarded = self._with_only(rule, ())
        answer = self._answer(unguarded, RuleBroken(rule.id))
        if answer.found:
            guards = self.vacuity.contradicting_guards(rule, self.run.compiling.spend)
            guards = guards or self._enough_guards(rule, answer)
            return self._resting_on(guards) if guards else None
        if not answer.proven:
            return None
        if self._answer(unguarded, OUT_OF_RANGE).proven:
            return effects_alone
        # A call that overflows does not happen, so the range of a type may be doing the work of a `requires`.
        return replace(effects_alone, message=f"{effects_alone.message}, as long as values stay within their types")

    def _enough_guards(self, rule: Rule, answer: Answer) -> list[RequiresRef]:
        """Empty if none were shown to be enough."""
        kept: list[RequiresRef] = []
        while answer.calls is not None:
            if (guard := self._guard_against(answer, kept)) is None:
                return []
            kept.append(guard)
            answer = self._breach(rule, kept)
        if not answer.proven:
            return []
        for guard in kept[:-1]:  # the last is needed: without it there was a path
            if self._breach(rule, fewer := [each for each in kept if each != guard]).proven:
                kept = fewer
        return kept

    def _guard_against(self, answer: Answer, kept: Collection[RequiresRef]) -> RequiresRef | None:
        """A further `requires` that stops these calls, as near to the harm as possible."""
        spec = started(self.spec, answer.start, answer.calls or ())
        state, found = State(spec.model), None
        for call in answer.calls or ():
            state = with_facts(state.within(call.conversation), call.facts)
            if call.period:  # it changes only totals, which no `requires` reads
                continue
            action, names = self.spec.model.actions[call.action], {**call.args, ACTOR: call.actor}
            failing = (n for n, each in enumerate(action.requires) if not evaluate(each.root, names, state))
            found = next(((action.id, n) for n in failing if (action.id, n) not in kept), found)
            step = would_do(spec, state, action, names)
            state = (as_failed(spec, step) if call.failed else step).after
        return found

    @cached_property
    def _with_every_guard(self) -> ModelChecker:
        return ModelChecker(Scenario(self.spec), self.run)

    def _never_happens(self, action: str) -> bool:
        return self._answer(self._with_every_guard, ActionHappens(action)).proven

    def _resting_on(self, guards: list[RequiresRef]) -> Ground:
        actions = self.spec.model.actions
        requires = tuple((name, actions[name].requires[position].text) for name, position in sorted(guards))
        told = [f"{name} requires {condition}" for name, condition in requires]
        told[_NAMED:] = [f"and {len(told) - _NAMED} more"] if len(told) > _NAMED + 1 else told[_NAMED:]
        names = list(dict.fromkeys(name for name, _ in requires))
        if not any(name in self.enabled for name in names) and all(map(self._never_happens, names)):
            return Ground("NEVER_CALLED", f"{'; '.join(told)}, but {join_words(names)} can never be called", requires)
        return Ground("REQUIRES", "; ".join(told), requires)
