"""Decide a call although some permission or enforced rule reads a cell that nobody knows, if that cannot matter."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from policyfuzz.language.expressions.tree import ACTOR, evaluate
from policyfuzz.language.spec import (
    Action,
    ForbiddenState,
    Permission,
    Rule,
    SensitiveDataFlow,
    Spec,
    only_needs_asking,
)
from policyfuzz.language.templates import matches
from policyfuzz.language.values import Value
from policyfuzz.runtime.guard.layout import HISTORY
from policyfuzz.simulator import semantics
from policyfuzz.simulator.history import Event, watch_rule
from policyfuzz.simulator.loops import CannotTellError
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call, Refusal, Step

Truth = bool | CannotTellError
"""The error says why it cannot be told."""


def _truth(test: Callable[[], object]) -> Truth:
    try:
        return bool(test())
    except CannotTellError as error:
        return error


def _joined(truths: list[Truth], settling: bool) -> Truth:
    """Their `or` if True is `settling`, and their `and` if False is."""
    if any(each is settling for each in truths):
        return settling
    return next((each for each in truths if isinstance(each, CannotTellError)), not settling)


@dataclass
class EntryMatches:
    """Which of the entries match one well-typed call, as far as that can be told."""

    spec: Spec
    state: State
    action: Action
    names: Mapping[str, Value]

    def __post_init__(self) -> None:
        entries = self.spec.permissions_by_action[self.action.id]
        self._broken = {
            rule.id: _truth(partial(self._breaks, rule))
            for rule in self.spec.rules_for(self.action.id)
            if rule.id in self.spec.enforced_rules
        }
        self._matches = [(each, self._match(each)) for each in entries if each is not self.spec.default]

    def _breaks(self, rule: Rule) -> bool:
        state, action = self.state, self.action
        if not isinstance(rule, ForbiddenState | SensitiveDataFlow):
            return watch_rule(rule, Event(action, self.names, state), False, (), state)
        done = semantics.would_do(_without_enforcement(self.spec), state, action, self.names)
        return watch_rule(rule, Event(action, self.names, state), False, done.deliveries, done.after)

    def _match(self, entry: Permission) -> Truth:
        def is_for_the_resource() -> bool:
            resource = self.action.resource.fill(self.action.with_lookups(self.names, self.state))
            return matches(entry.resource, resource)

        if self.names[ACTOR] not in entry.actors:
            return False
        breaks = _joined([self._broken.get(rule.id, False) for rule in entry.breaks], True) if entry.breaks else True
        when = _truth(lambda: evaluate(entry.when.root, self.names, self.state))
        return _joined([entry.resource == "*" or _truth(is_for_the_resource), when, breaks], False)

    def _any(self, effect: str) -> Truth:
        return _joined([truth for entry, truth in self._matches if entry.effect == effect], True)

    def sure_refusal(self, call: Call) -> Step | None:
        """The step of a call that the permissions refuse whatever the unknown cells hold."""
        denying = {
            entry.id: [
                each.id for each in entry.breaks if self._broken.get(each.id) is True and not only_needs_asking(each)
            ]
            for entry, truth in self._matches
            if entry.effect == "deny" and truth is True
        }
        ids = [
            entry.id for entry, _ in self._matches if entry.id in denying and (denying[entry.id] or not entry.breaks)
        ]
        rules = tuple(dict.fromkeys(rule for each in ids for rule in denying[each]))
        if ids:
            why = f", as it would break {', '.join(rules)}" if rules else ""
            refusal, reason = Refusal.DENIED, f"denied by {', '.join(ids)}{why}"
        elif self.spec.permissions is None or self.spec.default or self._any("allow") or self._any("ask"):
            return None
        else:
            refusal = Refusal.NOT_PERMITTED
            reason = f"no permission lets {self.names[ACTOR]} make this call of {self.action.tool}"
        step = semantics.invalid_step(self.state, call, str(self.names[ACTOR]), reason)
        named = {"action": self.action.id, "tool": self.action.tool}
        return step._with(refusal=refusal, permissions=tuple(ids), enforced=rules, **named)

    def without_needless(self) -> Spec:
        """The project without what cannot be told. Raises `CannotTellError` if that could change the decision."""
        ask, allow = self._any("ask"), self._any("allow")
        is_granted_anyway = ask is True or (self.spec.default is not None and self.spec.default.effect == "allow")
        doubts = [truth for entry, truth in self._matches if entry.effect == "deny" and truth is not True]
        for truth in (*doubts, ask, is_granted_anyway or allow):
            if isinstance(truth, CannotTellError):
                raise truth
        kept = frozenset(entry.id for entry, truth in self._matches if truth is True)
        unknown = frozenset(name for name, truth in self._broken.items() if isinstance(truth, CannotTellError))
        return _reduced(self.spec, kept, unknown)


@lru_cache(16)
def _without_enforcement(spec: Spec) -> Spec:
    return replace(spec, permissions=None, default=None, budgets=())


@lru_cache(256)
def _reduced(spec: Spec, entries: frozenset[str], unknown_rules: frozenset[str]) -> Spec:
    """A rule with a history must see every call, so it stays, if only in an entry that covers no action."""

    def reduced(entry: Permission) -> Permission:
        breaks = tuple(rule for rule in entry.breaks if rule.id not in unknown_rules or rule.kind in HISTORY)
        return replace(entry, breaks=breaks, actions=entry.actions if entry.id in entries else ())

    return spec if spec.permissions is None else replace(spec, permissions=tuple(map(reduced, spec.permissions)))
