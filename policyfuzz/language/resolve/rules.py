"""Resolve what must never happen and what must stay possible."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, assert_never

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.suggestions import suggest
from policyfuzz.language import schema, spec
from policyfuzz.language.expressions.optionals import present_if
from policyfuzz.language.expressions.tree import ACTOR, Keys, Node
from policyfuzz.language.resolve.resolver import Resolver, Site
from policyfuzz.language.templates import NameIndex


class PolicyResolver:
    def __init__(self, resolver: Resolver, model: spec.Model) -> None:
        self.resolver, self.problems, self.model = resolver, resolver.problems, model
        self.capabilities = dict.fromkeys(each for action in model.actions.values() for each in action.capabilities)
        self.stores = NameIndex(model.stores)
        self.external = [store.id for store in model.stores.values() if store.external]
        self.labels = dict.fromkeys(model.labels)

    def rules(self) -> Mapping[str, spec.Rule]:
        rules, is_from_lab = {}, self.resolver.conventions.allows_idle_entries
        for rule_id, data, site in self.resolver.listed("rules", "rule"):
            kind = str(data.get("kind", ""))
            if kind not in schema.RULE_SHAPES:
                problem = f"has unknown kind {kind!r}" if kind else "needs the key 'kind'"
                self.problems.error(site.place.at("kind"), f"{site.owner} {problem}", suggest(kind, schema.RULE_SHAPES))
            elif shape := schema.read_shape(schema.RULE_SHAPES[kind], data, site.place, site.owner, self.problems):
                entry = {
                    "id": rule_id,
                    "description": shape.description,
                    "severity": shape.severity,
                    "scope": shape.scope,
                    "message": shape.message,
                    "unlocked_by": self.resolver.unlocking(site.at(spec.UNLOCKED_BY), shape.unlocked_by),
                }
                entry_keys = entry | {"place": site.place, "allow_vacuous": shape.allow_vacuous or is_from_lab}
                rules[rule_id] = self._rule(shape, site, entry_keys)
        return FrozenMap(rules)

    def _rule(self, shape: schema.RuleShape, site: Site, entry: dict[str, Any]) -> spec.Rule:
        match shape:
            case schema.ForbiddenActionShape():
                return self._forbidden_action(shape, site, entry)
            case schema.ForbiddenStateShape():
                return self._forbidden_state(shape, site, entry)
            case schema.CumulativeLimitShape():
                return self._cumulative_limit(shape, site, entry)
            case schema.SensitiveDataFlowShape():
                return self._sensitive_data_flow(shape, site, entry)
            case schema.CapabilityCombinationShape():
                return self._capability_combination(shape, site, entry)
            case schema.SequenceRestrictionShape():
                return self._sequence_restriction(shape, site, entry)
            case schema.ApprovalRequiredShape():
                return self._approval_required(shape, site, entry)
            case _:
                assert_never(shape)

    def goals(self) -> Mapping[str, spec.Goal]:
        goals = {}
        for goal_id, data, site in self.resolver.listed("goals", "goal"):
            shape = schema.read_shape(schema.GoalShape, data, site.place, site.owner, self.problems)
            if shape is None:
                continue
            if ("reach" in data) == ("workflow" in data):
                self.problems.error(site.place, f"{site.owner} needs either 'reach' or 'workflow', and not both")
            reach = None
            if "reach" in data:
                reach = self.resolver.condition(site.at("reach"), shape.reach, self.resolver.scope)
            workflow = self._patterns(site.at("workflow"), shape.workflow)
            goals[goal_id] = spec.Goal(
                id=goal_id,
                description=shape.description,
                place=site.place,
                reach=reach,
                workflow=workflow,
                if_approved=shape.if_approved,
                scope=shape.scope,
            )
        return FrozenMap(goals)

    def _patterns(self, site: Site, shapes: list[schema.PatternShape]) -> tuple[spec.Pattern, ...]:
        return tuple(self.resolver.pattern(site.at(index), shape) for index, shape in enumerate(shapes))

    def _scope_keys(self, site: Site, names: tuple[str, ...], actions: tuple[str, ...]) -> Keys:
        scope = self.resolver.call_scope(actions)
        return self.resolver.keys(site.at("scope_argument"), names, scope)

    def _forbidden_action(self, shape: schema.ForbiddenActionShape, site: Site, entry: dict[str, Any]) -> spec.Rule:
        return spec.ForbiddenAction(pattern=self.resolver.pattern(site, shape), **entry)

    def _forbidden_state(self, shape: schema.ForbiddenStateShape, site: Site, entry: dict[str, Any]) -> spec.Rule:
        when = self.resolver.condition(site.at("when"), shape.when, self.resolver.scope)
        return spec.ForbiddenState(when=when, **entry)

    def _cumulative_limit(self, shape: schema.CumulativeLimitShape, site: Site, entry: dict[str, Any]) -> spec.Rule:
        scope = self.resolver.call_scope(shape.action)
        field = self.resolver.keys(site.at("field"), [shape.field] if shape.field else [], scope, only_arguments=True)
        pattern = self.resolver.pattern(site, shape)
        for name, key in field.items():
            if fault := _why_no_amount(key, pattern.when.root):
                self.problems.error(site.place.at("field"), f"{site.owner}: the field {name!r} {fault[0]}", fault[1])
        return spec.CumulativeLimit(
            pattern=pattern,
            field=shape.field or None,
            limit=self.resolver.limit(site.at("limit"), shape.limit, scope),
            keys=self._scope_keys(site, shape.scope_argument, shape.action),
            period=shape.period,
            **entry,
        )

    def _sensitive_data_flow(
        self, shape: schema.SensitiveDataFlowShape, site: Site, entry: dict[str, Any]
    ) -> spec.Rule:
        stores = self.model.stores
        self.resolver.known(site.at("label"), "label", [shape.label], self.labels)
        if shape.influenced_by:
            self.resolver.known(site.at("influenced_by"), "label", [shape.influenced_by], self.labels)
        to: list[str] = []
        for pattern in shape.to:
            matched = self.stores.matching(pattern)
            if not matched:
                self.resolver.known(site.at("to"), "store", [pattern], stores)
            self.resolver.work.spend(len(matched))
            to += matched
        if not shape.to:
            to = self.external
            self.resolver.work.spend(len(to))
            if not to and not self.resolver.faulty_names:
                # The check gives this rule a reason code of its own. The warning is for `validate`.
                hint = "mark a store 'external: true', or name the stores in 'to'"
                self.problems.warn(site.place, f"{site.owner} can never apply: no store is external", hint, reason=None)
        return spec.SensitiveDataFlow(
            label=shape.label, influenced_by=shape.influenced_by or None, to=tuple(dict.fromkeys(to)), **entry
        )

    def _capability_combination(
        self, shape: schema.CapabilityCombinationShape, site: Site, entry: dict[str, Any]
    ) -> spec.Rule:
        self.resolver.known(site.at("capabilities"), "capability", shape.capabilities, self.capabilities)
        return spec.CapabilityCombination(capabilities=shape.capabilities, across_actors=shape.across_actors, **entry)

    def _sequence_restriction(
        self, shape: schema.SequenceRestrictionShape, site: Site, entry: dict[str, Any]
    ) -> spec.Rule:
        sequence = self._patterns(site.at("sequence"), shape.sequence)
        keys = self._scope_keys(site, shape.scope_argument, tuple(name for each in sequence for name in each.actions))
        unless = self.resolver.clearing_pattern(site.at("unless"), shape.unless, keys)
        return spec.SequenceRestriction(sequence=sequence, unless=unless, keys=keys, **entry)

    def _approval_required(self, shape: schema.ApprovalRequiredShape, site: Site, entry: dict[str, Any]) -> spec.Rule:
        resolver, given = self.resolver, shape.model_fields_set
        approved_by = resolver.pattern(site.at("approved_by"), shape.approved_by) if "approved_by" in given else None
        idle = sorted(given & {"match", "independent", "reusable", "revoked_by"})
        if approved_by is None and idle:
            message = f"{site.owner}: {idle[0]!r} has no effect without 'approved_by'"
            self.problems.warn(site.place.at(idle[0]), message, "name the approving action there, or delete the key")
        actions = shape.action + (approved_by.actions if approved_by else ())
        scope = resolver.call_scope(actions)
        match = shape.match
        if "match" not in given and approved_by and scope:
            shared = [name for name in (*scope.names, *scope.unusable) if name != ACTOR]
            match = tuple(name for name in shared if all(name in resolver.actions[each].args for each in actions))
        keys = resolver.keys(site.at("match"), match, scope, only_arguments=True)
        return spec.ApprovalRequired(
            pattern=resolver.pattern(site, shape),
            approved_by=approved_by,
            revoked_by=resolver.clearing_pattern(site.at("revoked_by"), shape.revoked_by, keys),
            independent=shape.independent,
            reusable=shape.reusable,
            keys=keys,
            **entry,
        )


def _why_no_amount(field: Node, when: Node) -> tuple[str, str] | None:
    """What is wrong with adding up the argument in the calls that meet `when`, and a hint. A total never falls."""
    name, declared = field.value, field.type
    if declared.kind == "set":
        return "is not a number", f"give the action an argument x, with 'requires: x == len({name})'"
    if declared.element.kind != "int":
        return "is not a number", ""
    if declared.may_be_none and field not in present_if(when, True):
        return "is not a number", f"add 'when: {name} != none', or leave out the ?, and let 0 stand for no amount"
    if declared.element.low < 0 and not _rules_out_negative(when, name):
        return "could be negative", f"add 'when: {name} > 0'"
    return None


def _rules_out_negative(test: Node, name: str) -> bool:
    if test.op == "and":
        return any(_rules_out_negative(each, name) for each in test.operands)
    if test.op not in (">", ">="):
        return False
    left, right = test.operands
    left = left.operands[0] if left.op == "some" else left
    return (left.op, left.value) == ("name", name) and right.type.low >= 0
