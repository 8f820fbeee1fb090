"""Why a rule holds with every call allowed: a tool enforces it, or there is nothing that could break it.

The rule is checked without any `requires`. If it breaks, those that contradict its `when` are the answer. Failing
that, while a path breaks it, a `requires` that stops the path is put back, and then each one that the proof can do
without is taken out again. Whatever is not decided in the work allowed is left unsaid.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.text import join_words
from policyfuzz.checking.caveats.vacuity import Guard, Vacuity, loosened
from policyfuzz.checking.parametric import ask
from policyfuzz.checking.run import Clock, Meter
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import RUN_WORK, SIDE_WORK, Allowance, Answer, Memo
from policyfuzz.engines.protocol import CUT_SHORT
from policyfuzz.language.expressions.tree import ACTOR, evaluate
from policyfuzz.language.spec import Rule, Spec
from policyfuzz.simulator.semantics import would_do
from policyfuzz.simulator.starts import started
from policyfuzz.simulator.state import State
from policyfuzz.system.parametric.abstraction import Asking
from policyfuzz.system.parametric.scenario import Scenario
from policyfuzz.system.questions import Compiled

GroundKind = Literal["REQUIRES", "NEVER_CALLED", "NEVER_MATCHES", "NO_EFFECT", "EFFECTS"]
_NAMED = 4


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


def grounds(
    spec: Spec,
    ids: Sequence[str],
    enabled: Collection[str],
    vacuity: Vacuity,
    settings: Settings,
    clock: Clock,
    memo: Memo,
) -> dict[str, Ground]:
    """For rules that are proven to hold without permissions and budgets. `enabled` actions are known to happen."""
    inquiry, found = _Inquiry(spec, enabled, vacuity, settings, clock, memo), {}
    with contextlib.suppress(*CUT_SHORT):
        for key in ids:
            if ground := inquiry.ground(spec.rules[key]):
                found[key] = ground
    return found


class _Inquiry:
    def __init__(
        self, spec: Spec, enabled: Collection[str], vacuity: Vacuity, settings: Settings, clock: Clock, memo: Memo
    ) -> None:
        self.spec = replace(spec, permissions=None, default=None, budgets=(), rules=FrozenMap(), goals=FrozenMap())
        self.enabled, self.settings, self.clock, self.memo = enabled, settings, clock, memo
        self.vacuity = vacuity
        work = SIDE_WORK * settings.effort
        self.meter, self.allowance = Meter(clock, work / (RUN_WORK / 4)), Allowance(work)
        self.has_guards = any(action.requires for action in spec.model.actions.values())

    def _answer(self, spec: Spec, asking: Asking) -> Answer:
        """One hard question gets only a part of what is left."""
        self.meter(len(self.spec.model.actions) // 4)
        part, context = Allowance(self.allowance.share(4)), (self.settings, self.clock, self.memo)
        given = part.left
        answer = ask(Scenario(spec), {0: lambda each: asking(each).by_any_path()}, context, self.meter, part)[0]
        self.allowance.left -= given - part.left
        return answer

    def _breach(self, rule: Rule, guards: Collection[Guard]) -> Answer:
        return self._answer(loosened(self.spec, rule, guards), lambda each: each.rule(each.spec.rules[rule.id]))

    def ground(self, rule: Rule) -> Ground | None:
        if found := self.vacuity.of(rule):
            return Ground(*found)
        answer = self._breach(rule, ()) if self.has_guards else Answer(proven=True)
        if answer.found:
            guards = self.vacuity.contradicting_guards(rule, self.meter)
            guards = guards or self._enough_guards(rule, answer)
            return self._resting_on(guards) if guards else None
        if not answer.proven:
            return None
        proviso = ", as long as values stay within their types" if self.has_guards and self._may_overflow(rule) else ""
        return Ground("EFFECTS", f"no calls lead from the start to a breach, even without any 'requires'{proviso}")

    def _may_overflow(self, rule: Rule) -> bool:
        """A call that overflows does not happen, so a range may be doing the work of a `requires`."""
        return not self._answer(loosened(self.spec, rule, ()), Compiled.out_of_range).proven

    def _enough_guards(self, rule: Rule, answer: Answer) -> list[Guard]:
        """Empty if none were shown to be enough."""
        kept: list[Guard] = []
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

    def _guard_against(self, answer: Answer, kept: Collection[Guard]) -> Guard | None:
        """A further `requires` that stops these calls, as near to the harm as possible."""
        spec = started(self.spec, answer.start, answer.calls or ())
        state, found = State(spec.model), None
        for call in answer.calls or ():
            action, names = self.spec.model.actions[call.action], {**call.args, ACTOR: call.actor}
            failing = (n for n, each in enumerate(action.requires) if not evaluate(each.root, names, state))
            found = next(((action.id, n) for n in failing if (action.id, n) not in kept), found)
            state = would_do(spec, state, action, names).after
        return found

    def _never_happens(self, action: str) -> bool:
        return self._answer(self.spec, lambda each: each.action_happens(action)).proven

    def _resting_on(self, guards: list[Guard]) -> Ground:
        actions = self.spec.model.actions
        requires = tuple((name, actions[name].requires[position].text) for name, position in sorted(guards))
        told = [f"{name} requires {condition}" for name, condition in requires]
        told[_NAMED:] = [f"and {len(told) - _NAMED} more"] if len(told) > _NAMED + 1 else told[_NAMED:]
        names = list(dict.fromkeys(name for name, _ in requires))
        if not any(name in self.enabled for name in names) and all(map(self._never_happens, names)):
            return Ground("NEVER_CALLED", f"{'; '.join(told)}, but {join_words(names)} can never be called", requires)
        return Ground("REQUIRES", "; ".join(told), requires)
