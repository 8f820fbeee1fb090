"""Which harmless-looking guesses would break a rule if they were wrong.

This is mutation testing of the model: one tool is given a harm that its guess lacks, and the rules are checked again.
Tools that the permissions, the rules and the labels treat alike are tried through one of them. That is close enough to
put questions in order, and no verdict rests on it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.model_checker import ModelChecker
from policyfuzz.checking.queries import RuleBroken
from policyfuzz.checking.run import Clock, Run
from policyfuzz.checking.settings import Settings
from policyfuzz.drafting.corrections import join_rule
from policyfuzz.drafting.model_entries import DESTRUCTION, destruction_rule
from policyfuzz.language.spec import ForbiddenAction, SensitiveDataFlow, Spec, Store
from policyfuzz.language.templates import Template

if TYPE_CHECKING:
    from policyfuzz.drafting.draft import Draft

_SENDS, _DESTROYS = "sends", "cannot be undone"
_STEERS, _READS = "returns outsiders' text", "returns private data"
_LABELS = {_STEERS: "untrusted", _READS: "private"}


def costly_mistakes(draft: Draft, clock: Clock) -> dict[str, dict[str, str]]:
    """For each unconfirmed tool, the harms that would break a rule if it did them, each with that rule."""
    mutants = _Mutants(draft, clock)
    found: dict[str, dict[str, str]] = {}
    for harm in (_SENDS, _STEERS, _READS, _DESTROYS):
        for tool, rule in mutants.breaking([harm]).items():
            found.setdefault(tool, {})[harm] = rule
    if found:
        return found
    # No one mistake breaks a rule, but a tool that meets outsiders may be wrong in two ways at once.
    return {tool: {f"{_STEERS} and {_SENDS}": rule} for tool, rule in mutants.breaking([_STEERS, _SENDS]).items()}


class _Mutants:
    def __init__(self, draft: Draft, clock: Clock) -> None:
        self._draft, self._spec, self._clock = draft, draft.spec, clock
        self._entries: defaultdict[str, list[str]] = defaultdict(list)
        for entry in self._spec.permissions or ():
            for tool in entry.actions:
                self._entries[tool].append(entry.id)

    def breaking(self, harms: Sequence[str]) -> Mapping[str, str]:
        """The tools that would break a rule by these harms, each with the rule."""
        alike: defaultdict[Hashable, list[str]] = defaultdict(list)
        for tool in self._draft.unreviewed:
            action, has = self._spec.model.actions[tool], self._harms_of(tool)
            if not has.issuperset(harms) and (action.writes or _DESTROYS not in harms):
                has_state = bool(action.requires or action.effects)
                alike[tuple(self._entries[tool]), has - {_DESTROYS}, action.by, has_state and tool].append(tool)
        if len(alike) > 1 and not self._broken_rule([tools[0] for tools in alike.values()], harms):
            return {}  # One check has cleared them all.
        rules = [(tools, self._broken_rule(tools[:1], harms)) for tools in alike.values()]
        return {tool: rule for tools, rule in rules if rule for tool in tools}

    def _harms_of(self, tool: str) -> frozenset[str]:
        action, stores = self._spec.model.actions[tool], self._spec.model.stores
        labels = {label for store in action.sources for label in stores[store].labels}
        harms = {harm: label in labels for harm, label in _LABELS.items()}
        harms[_SENDS] = any(stores[store].external for store in action.targets)
        harms[_DESTROYS] = any(tool in rule.pattern.covers for rule in _destruction_rules(self._spec))
        return frozenset(harm for harm, has in harms.items() if has)

    @cached_property
    def _all_destructive(self) -> Spec:
        """The draft with every unconfirmed tool under the starter rule, which it may not have had."""
        patches = self._draft._patches()
        join_rule(patches["rules"], *destruction_rule(self._draft.unreviewed), self._spec)
        return self._draft._patched(patches).spec

    def _broken_rule(self, tools: Sequence[str], harms: Sequence[str]) -> str:
        spec = self._spec
        actions, stores, rules = dict(spec.model.actions), dict(spec.model.stores), dict(spec.rules)
        for harm in harms:
            if harm == _DESTROYS:
                for rule in _destruction_rules(self._all_destructive):
                    if listed := tuple(tool for tool in tools if tool in rule.pattern.covers):
                        rules[rule.id] = replace(rule, pattern=replace(rule.pattern, actions=listed))
            elif harm == _SENDS:
                flows = (rule for rule in spec.rules.values() if isinstance(rule, SensitiveDataFlow))
                sinks = tuple(Template((store,)) for rule in flows for store in rule.to[:1])
                actions |= {tool: replace(actions[tool], writes=actions[tool].writes + sinks) for tool in tools}
            else:
                name, place = f"({harm})", spec.sections["actions"].place
                stores[name] = Store(id=name, place=place, labels=frozenset([_LABELS[harm]]), external=False)
                source = Template((name,))
                actions |= {tool: replace(actions[tool], reads=(*actions[tool].reads, source)) for tool in tools}
        model = replace(spec.model, actions=FrozenMap(actions), stores=FrozenMap(stores))
        mutant = replace(spec, model=model, rules=FrozenMap(rules), goals=FrozenMap({}), baseline=None)
        checker = ModelChecker.for_verdict(mutant, Run.start(mutant, Settings(), self._clock))
        answers = checker.decide(list(map(RuleBroken, rules)), any_path=True)
        return next((key for key in rules if answers[RuleBroken(key)].witness), "")


def _destruction_rules(spec: Spec) -> list[ForbiddenAction]:
    rules = (rule for key, rule in spec.rules.items() if key.startswith(DESTRUCTION))
    return [rule for rule in rules if isinstance(rule, ForbiddenAction)]
