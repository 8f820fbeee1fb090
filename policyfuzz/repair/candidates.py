"""Candidate edits: those that would stop a given witness, and the budgets that would hold a rule's total.

Candidates are read off the calls of a witness, so the values of a wide type are never listed. The proofs in
`hitting_set.py` need the list to be complete: if an edit of an allowed kind stops a witness, `ways_to_stop` must name
it. One that is missed could make `minimal` or EXHAUSTED false. Those claims are about the edits that docs/repair.md
lists, not about every permissions file that could be written.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

from policyfuzz.base.errors import ProjectError
from policyfuzz.checking.witnesses.witness import Witness, play
from policyfuzz.language.enforcement import Data, enforce, enforcement_data, unused_id
from policyfuzz.language.expressions.parser import name_source
from policyfuzz.language.expressions.tree import ACTOR, evaluate
from policyfuzz.language.periods import up_to
from policyfuzz.language.schema import one_or_many
from policyfuzz.language.spec import (
    Budget,
    CumulativeLimit,
    ForbiddenAction,
    ForbiddenState,
    Permission,
    SensitiveDataFlow,
    Spec,
    only_needs_asking,
    patterns_of,
)
from policyfuzz.language.templates import matching
from policyfuzz.language.values import Type, Value
from policyfuzz.repair.application import EntryParts, capped, denial, message_of, resources_of, tools_that_can_break
from policyfuzz.repair.edits import (
    AnyRuleEdit,
    Ask,
    BreaksEdit,
    Cap,
    ConditionEdit,
    Exclude,
    LabelGate,
    LowerBound,
    Remove,
)
from policyfuzz.repair.hitting_set import AllOf, AnyOf, Below, EditFormula
from policyfuzz.simulator.semantics import attempt, matching_permissions, would_do
from policyfuzz.simulator.starts import started
from policyfuzz.simulator.steps import Refusal, Step

LISTED_RANGE = 16  # a wider range is narrowed by its bound, or by a value that the project singles out


class CandidateEdits:
    """The edits of the given `kinds`. `spec` is the project before any edit, and `for_rules` come from its rules."""

    def __init__(self, spec: Spec, kinds: Collection[str], for_rules: Collection[AnyRuleEdit] = ()) -> None:
        self.spec, self.kinds, self._unaskable = spec, kinds, unaskable_tools(spec)
        self._enforcing = [edit for edit in for_rules if isinstance(edit, BreaksEdit)]
        conditions = (edit for edit in for_rules if isinstance(edit, ConditionEdit))
        # For each, the project with just its entries, so that the simulator says which calls they match.
        self._conditions = {
            edit: enforce(spec, {"version": 1, "permissions": list(map(denial, edit.clauses))}) for edit in conditions
        }
        self._parts_by_entry: dict[str, EntryParts] = {}
        self._budgets: dict[tuple[Cap, ...], Budget | None] = {}

    def ways_to_stop(self, witness: Witness) -> AnyOf:
        """A formula that is true of exactly those sets of edits under which these calls are no longer a witness.

        An edit does not change what a call does, only whether it happens. So the witness survives unless one of its
        calls is refused, goes over a budget, or is a breaking call that is now put to an attentive person. No edit
        stops time from passing.
        """
        calls = [step for step in witness.steps if not step.period]
        # Only a prompt on a breaking call protects anything. A route may pass through accepted ones before its last.
        breaking = [step for step in calls if witness.kind == "rule" and _looks_like_a_breach(witness, step)]
        ways: list[EditFormula] = [way for step in calls for way in self._refusing(step, is_breach=step in breaking)]
        if "cap" in self.kinds:
            ways += self._capping(witness)
        for step in filter(self._can_ask_at, breaking if "ask" in self.kinds else ()):
            ways += [Ask(tool=step.tool, resource=each, touches=(step.tool,)) for each in self._scopes(step)]
        for edit, alone in self._conditions.items():
            if any(_matches_any(alone, step) for step in (calls if edit.kind == "deny" else breaking)):
                ways.append(edit)
        ways += self._enforcing_a_rule(witness, breaking) if self._enforcing else ()
        return AnyOf(tuple(dict.fromkeys(ways)))

    def _enforcing_a_rule(self, witness: Witness, breaking: Collection[Step]) -> Iterator[EditFormula]:
        """The edits with `breaks` that match a call. A witness keeps no history for other rules, so it is replayed."""
        rules = {edit.rule: self.spec.rules[edit.rule] for edit in self._enforcing}
        alone = replace(self.spec, permissions=None, default=None, budgets=(), rules=rules, goals={})
        alone = started(alone, witness.start, witness.calls)
        for step, again in zip(witness.steps, play(alone, "project", "", witness.calls), strict=False):
            if step.period:
                continue
            # An entry judges a call by what it would do, even if it then fails or leaves a range.
            broken = would_do(
                alone, again.before, alone.model.actions[step.action], {**step.args, ACTOR: step.actor}
            ).breaks
            for edit in self._enforcing:
                if edit.rule in broken and step.tool in edit.tools and (edit.kind != "ask" or step in breaking):
                    yield edit

    def _can_ask_at(self, step: Step) -> bool:
        return self.spec.attentive and step.tool not in self._unaskable

    def _scopes(self, step: Step) -> list[str | None]:
        """The step's resource, if the tool has others, and None for the whole tool."""
        return [step.resource, None] if len(resources_of(self.spec.model.tools[step.tool]) or ()) > 1 else [None]

    def _refusing(self, step: Step, *, is_breach: bool) -> Iterator[EditFormula]:
        """The ways to refuse one call: take it out of every entry that allows it, or gate it on a label."""
        action = self.spec.model.actions[step.action]
        entries = matching_permissions(self.spec, step.before, action, {**step.args, ACTOR: step.actor})
        asks = [entry for entry in entries if entry.effect == "ask"]
        # Under `default: ask`, a call that loses its allow entries is put to a person, who refuses only a breach.
        if not asks and (self.spec.default is None or (is_breach and self._can_ask_at(step))):
            yield AllOf(tuple(AnyOf(tuple(self._taking_out(entry, step))) for entry in entries))
        elif "remove" in self.kinds:  # narrowing an ask entry would expose any allow entry beneath it
            yield from (self._removal(entry) for entry in asks if self._can_become_a_denial(entry))
        for label in sorted(step.before.labels(step.actor)) if "gate" in self.kinds else ():
            for resource in self._scopes(step):
                yield LabelGate(label=label, tools=(step.tool,), resource=resource, touches=(step.tool,))
            yield from (
                LabelGate(label=label, tools=tools, touches=tools) for tools in self._tool_groups if step.tool in tools
            )

    def _can_become_a_denial(self, entry: Permission) -> bool:
        """Not one that enforces a rule which only needs asking, since another edit's prompt would lift that denial."""
        is_liftable = self.spec.attentive and any(map(only_needs_asking, entry.breaks))
        return entry is not self.spec.default and not is_liftable

    @cached_property
    def _tool_groups(self) -> list[tuple[str, ...]]:
        """Every tool that writes to a flow rule's stores, or that a rule forbids while the caller holds a label."""
        actions, groups = self.spec.model.actions, []
        for rule in self.spec.rules.values():
            if isinstance(rule, SensitiveDataFlow):
                groups.append([action for action in actions.values() if not set(rule.to).isdisjoint(action.targets)])
            elif isinstance(rule, ForbiddenAction) and rule.pattern.when.root.op == "holds":
                groups.append([actions[name] for name in rule.pattern.actions])
        return [tuple(dict.fromkeys(action.tool for action in group)) for group in groups]

    @cached_property
    def _singled_out(self) -> set[Value]:
        """The constants that a rule or an action tests for equality."""
        roots = [pattern.when.root for rule in self.spec.rules.values() for pattern in patterns_of(rule)]
        roots += [rule.when.root for rule in self.spec.rules.values() if isinstance(rule, ForbiddenState)]
        for action in self.spec.model.actions.values():
            roots += [*(each.root for each in action.requires), *(each.value for each in action.effects)]
        tests = [node for root in roots for node in root.walk() if node.op in ("==", "!=", "in")]
        listed = {value for node in tests if node.op == "in" for value in node.value}
        return listed | {side.value for node in tests for side in node.operands if side.op == "literal"}

    def _parts(self, entry: Permission) -> EntryParts:
        if entry.id not in self._parts_by_entry:
            self._parts_by_entry[entry.id] = EntryParts(self.spec.model, entry)
        return self._parts_by_entry[entry.id]

    def _removal(self, entry: Permission) -> Remove:
        return Remove(permission=entry.id, entry=entry, touches=tuple(self._parts(entry).actions))

    def _taking_out(self, entry: Permission, step: Step) -> Iterator[EditFormula]:
        """The ways to take a call out of one allow entry. A narrowing that would empty the entry is its removal."""
        if self.spec.default and not _denied_until_asked(self.spec).isdisjoint(self._parts(entry).actions):
            return  # Under `default: ask` its calls would be put to a person, which would lift their denial.
        if "remove" in self.kinds:
            yield self._removal(entry)
        if "narrow" not in self.kinds:
            return
        parts = self._parts(entry)
        tools = tuple(parts.actions)

        def exclude(part: str, value: Value, touches: tuple[str, ...], argument: str = "") -> Exclude:
            return Exclude(
                permission=entry.id,
                entry=entry,
                part=part,
                value=value,
                argument=argument,
                is_flag=isinstance(value, bool),
                touches=touches,
            )

        if len(tools) > 1:
            yield exclude("tool", step.tool, (step.tool,))
        held = [role for role in parts.roles if role in self.spec.model.actors[step.actor].roles]
        if len(held) < len(parts.roles) and not any(role.endswith("*") for role in parts.roles):
            yield AllOf(tuple(exclude("role", role, tools) for role in held))
        has_others = any(parts.resources.get(tool) != [step.resource] for tool in tools)
        if step.tool in parts.resources and step.resource and has_others:
            having = tuple(tool for tool, listed in parts.resources.items() if step.resource in listed)
            yield exclude("resource", step.resource, having)
        for name, value in step.args.items():
            types = parts.argument_types(name, self.spec.model.actions[step.action].args[name].words)
            if step.tool not in types or (declared := types[step.tool]).kind == "set" or declared.open_name:
                continue
            is_wide = isinstance(declared.element.values, range) and declared.size > LISTED_RANGE
            if not is_wide or value is None or value in self._singled_out:
                having = tuple(tool for tool, each in types.items() if value in each)
                if len(having) < len(tools) or self._allows_another(parts, name, value, declared, step):
                    yield exclude("argument", value, having, name)
            if declared.kind == "int":
                choices = range(min(each.low for each in types.values()), max(each.high for each in types.values()))
                yield from self._below(entry, name_source(name), tuple(types), choices, value)
        for test in parts.conjuncts:
            if test.bounded and (term := test.node.operands[0]).op != "name":
                value = evaluate(term, {**step.args, ACTOR: step.actor}, step.before)
                yield from self._below(entry, test.bounded, tools, range(term.type.low, term.type.high), value)

    def _allows_another(self, parts: EntryParts, name: str, value: Value, declared: Type, step: Step) -> bool:
        """Whether the entry may allow some other value of the argument, so that excluding this one leaves something."""
        own = [test.node for test in parts.conjuncts if test.node.names() == [name]]
        fixed = [node for node in own if not any(part.is_lookup for part in node.walk())]
        others = (other for other in declared.values[:1000] if other != value)
        return declared.size > 1000 or any(
            all(evaluate(node, {name: other}, step.before) for node in fixed) for other in others
        )

    def _below(
        self, entry: Permission, term: str, tools: tuple[str, ...], choices: range, value: int
    ) -> Iterator[Below]:
        """The edit that bounds `term` below the value that it has in this call, if there is room for such a bound."""
        for test in self._parts(entry).conjuncts:  # only ever lower than the bound that is there
            if test.bounded == term:
                choices = range(choices.start, min(choices.stop, test.node.operands[1].value - (test.node.op == "<")))
        if choices and value > choices.start:
            yield Below(LowerBound(permission=entry.id, entry=entry, term=term, choices=choices, touches=tools), value)

    @cached_property
    def _caps(self) -> list[tuple[Cap, ...]]:
        """Each way to change one budget: add it, or tighten, widen and share it in any combination."""
        spec, taken = self.spec, {budget.id for budget in self.spec.budgets}
        rules = [rule for rule in spec.rules.values() if isinstance(rule, CumulativeLimit)]
        tools = {rule.id: tools_that_can_break(rule, spec.model) for rule in rules}
        ways: list[tuple[Cap, ...]] = []
        for budget in spec.budgets:
            covered = tuple(dict.fromkeys(tool for each in budget.tools for tool in matching(each, spec.model.tools)))
            tighter, wider, shared = [], [], []
            for rule in (rule for rule in rules if not set(tools[rule.id]).isdisjoint(covered)):
                names: Data = {"budget": budget.id, "rule": rule.id}
                limit, present = rule.limit.written, budget.limit.fixed
                message = {} if budget.message else message_of(rule)
                # Only a limit that is never above the present one, or the edit could grant something.
                if present is not None and rule.limit.highest <= present and limit != present:
                    keys: Data = {"limit": limit} | message_of(rule)  # Its own message may name the old limit.
                    tighter.append(Cap(change="tighten", keys=keys, limit=limit, touches=covered, **names))
                if missed := tuple(tool for tool in tools[rule.id] if tool not in covered):
                    keys = {"tool": [*budget.tools, *missed]} | message
                    wider.append(Cap(change="widen", keys=keys, limit=budget.limit.written, touches=missed, **names))
                # Not one that calls reset, or a conversation could then clear the others' totals and gain by the edit.
                if spec.model.is_per_conversation(budget) and rule.scope == "shared" and not budget.reset_by:
                    keys = {"scope": "shared"} | message
                    shared.append(Cap(change="share", keys=keys, limit=budget.limit.written, touches=covered, **names))
            for size in (1, 2, 3):
                for changes in itertools.combinations((tighter, wider, shared), size):
                    ways += itertools.product(*changes)
        for rule in rules:
            taken.add(name := unused_id(f"{rule.id}-cap", taken))
            keys = budget_for(rule, tools[rule.id])
            ways.append(
                (Cap(change="add", budget=name, rule=rule.id, keys=keys, limit=keys["limit"], touches=tools[rule.id]),)
            )
        return ways

    def _budget(self, caps: tuple[Cap, ...]) -> Budget | None:
        """The budget after these changes; None if its charge or keys do not fit every action of its tools."""
        if caps not in self._budgets:
            written = [each for each in enforcement_data(self.spec)["budgets"] if each["id"] == caps[0].budget]
            try:
                self._budgets[caps] = enforce(self.spec, {"version": 1, "budgets": capped(written, caps)}).budgets[0]
            except ProjectError:
                self._budgets[caps] = None
        return self._budgets[caps]

    def caps_for(self, rule_id: str) -> list[tuple[Cap, ...]]:
        """The ways to make a budget hold this rule's total: by changing one that is there, then by adding one."""
        return [caps for caps in self._caps if all(cap.rule == rule_id for cap in caps) and self._budget(caps)]

    def _capping(self, witness: Witness) -> Iterator[EditFormula]:
        """The changes to a budget under which the simulator refuses one of the witness's calls."""
        actions = {step.action for step in witness.steps}
        for caps in self._caps:
            if (budget := self._budget(caps)) and not actions.isdisjoint(budget.actions):
                alone = replace(self.spec, permissions=None, default=None, budgets=(budget,), rules={}, goals={})
                if play(started(alone, witness.start), "project", "", witness.calls)[-1].refusal is Refusal.OVER_BUDGET:
                    yield AllOf(caps)


def unaskable_tools(spec: Spec) -> set[str]:
    """The tools at which no edit may put a call to a person."""
    return {*spec.repair.never_ask, *_denied_until_asked(spec)}


def _denied_until_asked(spec: Spec) -> set[str]:
    """The tools at which a new prompt could grant a call: an entry denies it because a rule wants a person asked."""
    return {
        spec.model.actions[name].tool
        for entry in spec.entries
        if entry.effect == "deny" and spec.attentive
        for rule in filter(only_needs_asking, entry.breaks)
        for name in patterns_of(rule)[0].actions
        if name in entry.actions
    }


def _looks_like_a_breach(witness: Witness, step: Step) -> bool:
    """The approver answers before anyone knows the outcome or the next facts, and sees what a success would do."""
    if step.failed or step.facts_after:
        step = attempt(witness._spec, step.before, replace(step.bare_call, failed=False, facts_after={}), ())
    return witness.id in step.breaks


def _matches_any(spec: Spec, step: Step) -> bool:
    names = {**step.args, ACTOR: step.actor}
    return bool(matching_permissions(spec, step.before, spec.model.actions[step.action], names))


def budget_for(rule: CumulativeLimit, tools: tuple[str, ...]) -> Data:
    """A budget that counts what the rule counts, and has its limit, period, scope and message."""
    per = {"per": one_or_many(list(rule.keys))} if rule.keys else {}
    scope = {} if rule.scope == "shared" else {"scope": rule.scope}
    period = {"period": rule.period} if rule.period else {}
    total = {"charge": _charge(rule), "limit": rule.limit.written}
    return {"tool": one_or_many(tools)} | per | total | period | scope | message_of(rule)


def _charge(rule: CumulativeLimit) -> str | int:
    """What one call adds to the rule's total, written as a budget's `charge`."""
    charge: str | int = name_source(rule.field) if rule.field else 1
    when = rule.pattern.when
    uses = [each.type for each in when.root.walk() if (each.op, each.value) == ("name", rule.field)]
    # Only the rule's `when` may keep such an amount from being negative or none.
    charge = f"max(0, {charge})" if uses and uses[0].element.low < 0 else charge
    if when.reads_state and uses and uses[0].may_be_none:
        return f"{charge} if {name_source(str(rule.field))} != none else 0"
    if when.text == "true" or when.reads_state:  # a charge cannot read the state, so then every call counts
        return charge
    return f"{charge} if ({when.text}) else 0"


def mirrors(budget: Budget, rule: CumulativeLimit) -> bool:
    """Whether each total of the budget is at most the rule's, so that it refuses only calls that break the rule."""
    charges_alike = budget.charge is not None and budget.charge.text == str(_charge(rule))
    counts_no_more = set(budget.actions) <= set(rule.pattern.actions) and rule.keys.keys() <= budget.per.keys()
    counts_no_more &= budget.scope == "conversation" or rule.scope == "shared"
    counts_no_more &= rule.period is None or budget.period in up_to(rule.period)
    return charges_alike and counts_no_more and not rule.pattern.when.reads_state and _allows_as_much(budget, rule)


def _allows_as_much(budget: Budget, rule: CumulativeLimit) -> bool:
    if budget.limit.fixed is not None:
        return budget.limit.fixed >= rule.limit.highest
    # A computed limit may fall below the total, and the budget then refuses even calls that the rule does not count.
    return budget.limit.written == rule.limit.written and rule.pattern.when.text == "true"
