"""The ways to close one rule with new entries: by a condition, or by `breaks` where nothing else says the same."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from policyfuzz.base.errors import ProjectError
from policyfuzz.checking.run import Clock
from policyfuzz.language.baseline import RouteKey
from policyfuzz.language.enforcement import enforce
from policyfuzz.language.spec import CumulativeLimit, Rule, Spec, only_needs_asking
from policyfuzz.repair.application import denial, tools_that_can_break
from policyfuzz.repair.candidates import budget_for, mirrors, unaskable_tools
from policyfuzz.repair.edits import AnyRuleEdit, AskAtBreaches, DenyBreaches
from policyfuzz.repair.rule_conditions import RuleConditions

Way = tuple[AnyRuleEdit, ...]
"""One edit, or an ask together with a denial for the tools at which no one can be asked."""


class RuleEdits:
    """The edits of the given `kinds`. `unaccepted` has the routes to close where a baseline accepts others."""

    def __init__(
        self, spec: Spec, kinds: Collection[str], clock: Clock, unaccepted: Mapping[str, Sequence[RouteKey]]
    ) -> None:
        self.spec, self.kinds, self.unaccepted = spec, kinds, unaccepted
        self._reader, self._unaskable = RuleConditions(spec, clock, unaccepted), unaskable_tools(spec)
        self._ways: dict[str, list[Way]] = {}

    def ways(self, rule: Rule) -> list[Way]:
        """Those that can be written. Conditions come first, because they need no guard of ours."""
        if rule.id not in self._ways:
            conditions = self._conditions(rule)
            self._ways[rule.id] = [*conditions, *self._enforcing(rule, conditions)]
        return self._ways[rule.id]

    def _unaskable_for(self, rule: Rule) -> set[str]:
        return set(self.spec.model.tools) if rule.id in self.spec.repair.always_deny else self._unaskable

    def _conditions(self, rule: Rule) -> list[Way]:
        read = self._reader.edits(rule) if "deny" in self.kinds or "ask" in self.kinds else ()
        return [
            way
            for way in dict.fromkeys(edit.without_asking_at(self._unaskable_for(rule)) for edit in read)
            if all(edit.kind in self.kinds for edit in way)
            # A condition may name an argument that another action of its tool lacks, or be past a size cap.
            if self._alone(permissions=[denial(clause) for edit in way for clause in edit.clauses])
        ]

    def _enforcing(self, rule: Rule, conditions: Sequence[Way]) -> Iterator[Way]:
        """The denial and then the prompt, each unless a condition or a budget is known to say the same."""
        if "enforce" not in self.kinds:
            return
        exact, tools = {way[0].kind for way in conditions if way[0].fit == "exact"}, self._tools(rule)
        unaskable = self._unaskable_for(rule)
        asked = tuple(tool for tool in tools if tool not in unaskable)
        denied = tuple(tool for tool in tools if tool in unaskable)
        # A denial of calls that nobody is asked about would be lifted by a prompt, so edits would not be monotone.
        can_deny = not (only_needs_asking(rule) and self.spec.attentive)
        ways: list[Way] = []
        if tools and can_deny and "deny" not in exact and not self._has_exact_budget(rule):
            ways.append((DenyBreaches(rule=rule.id, tools=tools, touches=tools),))
        if asked and self.spec.attentive and "ask" in self.kinds and "ask" not in exact and (can_deny or not denied):
            rest = [DenyBreaches(rule=rule.id, tools=denied, touches=denied)] if denied else []
            ways.append((AskAtBreaches(rule=rule.id, tools=asked, touches=asked), *rest))
        if ways and self._alone(permissions=[{"breaks": rule.id, "effect": "deny"}]):  # It may keep too many histories.
            yield from ways

    def _tools(self, rule: Rule) -> tuple[str, ...]:
        """The tools at which to enforce the rule. One whose routes a baseline all accepts is spared."""
        model = self.spec.model
        tools = tools_that_can_break(rule, model)
        if rule.id not in self.unaccepted:
            return tools
        last = {key.by for key in self.unaccepted[rule.id]}  # A route names an action, or for a flow a tool.
        return tuple(tool for tool in tools if tool in last or any(each.id in last for each in model.tools[tool]))

    def _has_exact_budget(self, rule: Rule) -> bool:
        if not isinstance(rule, CumulativeLimit) or "cap" not in self.kinds:
            return False
        alone = self._alone(budgets=[budget_for(rule, tools_that_can_break(rule, self.spec.model))])
        return alone is not None and mirrors(alone.budgets[0], rule)

    def _alone(self, **entries: object) -> Spec | None:
        """The project with just these entries, or None if they are not valid."""
        try:
            return enforce(self.spec, {"version": 1, **entries})
        except ProjectError:
            return None
