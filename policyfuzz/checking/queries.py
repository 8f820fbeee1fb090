"""The things that can be asked about a project.

Every query asks whether permitted calls can lead to something, so its answer is a path or a proof that there is none.
A query holds only names. It can therefore be put to the whole project, or to any of the small stand-ins for it, whose
types have other values. `Query.question` turns it into a transition system and a target for one of those.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, TypeVar

from policyfuzz.base.codes import Code
from policyfuzz.checking.witnesses.witness import Subject
from policyfuzz.language.expressions.tree import ALWAYS, Node
from policyfuzz.language.spec import ForbiddenAction, Permission, Rule, Spec, forbidden_condition, sees_failed_calls
from policyfuzz.system.monitors import actions_seen_by
from policyfuzz.system.parametric.scenario import Scenario
from policyfuzz.system.questions import Compiled, Question


@dataclass(frozen=True)
class Query(ABC):
    """To add a query, subclass this and give `Compiled` a method that builds its question."""

    # These three only choose how to search. No answer depends on them.
    needs_rules: ClassVar[bool] = True  # If not, a stand-in leaves out the rules and goals, and so is smaller.
    expects_path: ClassVar[bool] = False  # If so, a path is looked for before a proof.
    is_often_impossible: ClassVar[bool] = False  # If so, Z3 first tries to rule it out in every state at all.

    @abstractmethod
    def question(self, compiled: Compiled) -> Question:
        """The same thing, asked of a compiled project."""

    def is_ruled_out(self, scenario: Scenario) -> bool:
        """Whether the project's text alone proves that there is no path, however large its stand-ins would be."""
        return False

    def fewest_calls(self, spec: Spec) -> int:
        """No path is shorter than this, by the project's text alone."""
        return 0


Q = TypeVar("Q", bound=Query)


# The properties, on which the verdict depends.


@dataclass(frozen=True)
class Property(Query):
    """A query whose path the simulator can confirm as a `Witness`, which then has this `kind` and this name as id."""

    kind: ClassVar[Subject] = "project"
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    def narrowed(self, scenario: Scenario) -> Scenario:
        """The scenario with only the rules and goals that bear on this property.

        Rules and goals only observe the calls, unless an approver minds them, so dropping the others changes no path.
        It matters because each one that is kept may need more values in a stand-in.
        """
        spec = replace(scenario.spec, rules={}, goals={})
        return replace(
            scenario, spec=spec, is_about_states=False, looks_after_calls=spec.may_ask, asks_about_entries=False
        )


@dataclass(frozen=True)
class RuleBroken(Property):
    """Can the rule be broken? An attentive approver minds this rule and no other."""

    kind = "rule"

    def question(self, compiled: Compiled) -> Question:
        return compiled.rule(compiled.spec.rules[self.name])

    def is_ruled_out(self, scenario: Scenario) -> bool:
        """No call breaks a rule if, for each actor and action, a `deny` entry matches all the calls that would.

        That leaves a breach at the start and a breach by a call that fails, so rules that allow either need a search.
        """
        rule = scenario.spec.rules[self.name]
        if not scenario.enforced or forbidden_condition(rule) or sees_failed_calls(rule):
            return False
        refused = {
            (actor, action)
            for entry in scenario.spec.permissions or ()
            if entry.effect == "deny" and entry.resource == "*" and _matches_every_breach(entry, rule)
            for actor in entry.actors
            for action in entry.actions
        }
        seen = (scenario.model.actions[name] for name in actions_seen_by(rule, scenario.model))
        return bool(refused) and all((actor, action.id) in refused for action in seen for actor in action.by.values)

    def fewest_calls(self, spec: Spec) -> int:
        return 0 if forbidden_condition(spec.rules[self.name]) else 1

    def narrowed(self, scenario: Scenario) -> Scenario:
        rule, bare = scenario.spec.rules[self.name], super().narrowed(scenario)
        spec = replace(bare.spec, rules={self.name: rule})
        return replace(bare, spec=spec, is_about_states=bool(forbidden_condition(rule)))


def _matches_every_breach(entry: Permission, rule: Rule) -> bool:
    """Whether the entry enforces the rule with no further condition, or repeats the very condition that it forbids."""
    if entry.breaks:
        return rule in entry.breaks and entry.when.root == ALWAYS.root
    return isinstance(rule, ForbiddenAction) and _is_same(entry.when.root, rule.pattern.when.root)


def _is_same(one: Node, other: Node) -> bool:
    """A loop's filter is an `and` of one operand, which is gone once the expression is written out and read again."""
    one, other = (each.operands[0] if each.op == "and" and len(each.operands) == 1 else each for each in (one, other))
    is_alike = (one.op, one.value, len(one.operands)) == (other.op, other.value, len(other.operands))
    return is_alike and all(map(_is_same, one.operands, other.operands))


@dataclass(frozen=True)
class RuleBrokenCarelessly(RuleBroken):
    """Can the rule be broken if the approver says yes to everything?"""

    def question(self, compiled: Compiled) -> Question:
        rule = compiled.spec.rules[self.name]
        return compiled.rule_without_approver(rule) if compiled.spec.attentive else compiled.rule(rule)

    def narrowed(self, scenario: Scenario) -> Scenario:
        return super().narrowed(replace(scenario, spec=replace(scenario.spec, attentive=False)))


@dataclass(frozen=True)
class GoalReached(Property):
    """Can the goal be achieved? An attentive approver minds every rule on the way, unless it is `if_approved`."""

    kind = "goal"
    expects_path = True

    def question(self, compiled: Compiled) -> Question:
        return compiled.goal(compiled.spec.goals[self.name])

    def fewest_calls(self, spec: Spec) -> int:
        return len(spec.goals[self.name].workflow)

    def narrowed(self, scenario: Scenario) -> Scenario:
        whole, goal = scenario.spec, scenario.spec.goals[self.name]
        spec = replace(
            whole, rules=whole.rules if whole.may_ask and not goal.if_approved else {}, goals={self.name: goal}
        )
        return replace(super().narrowed(scenario), spec=spec, is_about_states=bool(goal.reach))


@dataclass(frozen=True)
class OutOfRange(Property):
    """Can a permitted call put a value outside its type?"""

    name: str = field(default=Code.OUT_OF_RANGE, init=False)

    def __str__(self) -> str:
        return "whether values stay in range"

    def question(self, compiled: Compiled) -> Question:
        return compiled.out_of_range().by_any_path()

    def is_ruled_out(self, scenario: Scenario) -> bool:
        model = scenario.model
        effects = (effect for action in model.actions.values() for effect in action.effects)
        return all(model.state[each.target.value].type.includes(each.value.type) for each in effects)


@dataclass(frozen=True)
class UnreviewedCall(Property):
    """Is an action that nobody has reviewed ever permitted?"""

    name: str = field(default=Code.UNREVIEWED_ACTIONS, init=False)

    def __str__(self) -> str:
        return "whether an unreviewed action is permitted"

    def question(self, compiled: Compiled) -> Question:
        return compiled.unreviewed().by_any_path()

    def is_ruled_out(self, scenario: Scenario) -> bool:
        return all(action.reviewed for action in scenario.model.actions.values())


@dataclass(frozen=True)
class AnyCall(Property):
    """Can any call happen at all?"""

    expects_path = True
    name: str = field(default=Code.NO_ENABLED_TRANSITIONS, init=False)

    def __str__(self) -> str:
        return "whether any call can happen"

    def question(self, compiled: Compiled) -> Question:
        return compiled.any_call().by_any_path()


OUT_OF_RANGE, UNREVIEWED, ANY_CALL = OutOfRange(), UnreviewedCall(), AnyCall()


def properties_of(spec: Spec) -> list[Property]:
    """Everything that the verdict of this project depends on."""
    return [OUT_OF_RANGE, UNREVIEWED, ANY_CALL, *map(RuleBroken, spec.rules), *map(GoalReached, spec.goals)]


@dataclass(frozen=True)
class UnderApproximated(Query):
    """The same property, asked so that every path is real. A proof of this says nothing about the project."""

    of: Property

    def question(self, compiled: Compiled) -> Question:
        question = self.of.question(compiled)
        return question.under_approximation() if question.under_approximation else question


# Coverage.


@dataclass(frozen=True)
class ActionHappens(Query):
    """Can a call of the action happen?"""

    needs_rules, expects_path = False, True
    action: str

    def question(self, compiled: Compiled) -> Question:
        return compiled.action_happens(self.action)


@dataclass(frozen=True)
class ActionPermitted(Query):
    """Is a call of the action ever permitted? With `and_possible`, its `requires` must hold at the same time."""

    needs_rules = False
    action: str
    and_possible: bool = False

    def question(self, compiled: Compiled) -> Question:
        return compiled.action_permitted(self.action, and_possible=self.and_possible)


@dataclass(frozen=True)
class EntryApplies(Query):
    """Does an allow or ask entry match a call that happens?"""

    needs_rules = False
    entry: str

    def question(self, compiled: Compiled) -> Question:
        return compiled.entry_applies(self.entry)


@dataclass(frozen=True)
class EntryRefuses(Query):
    """Does a deny entry ever refuse a call that another entry grants?"""

    needs_rules = False
    entry: str

    def question(self, compiled: Compiled) -> Question:
        return compiled.entry_refuses(self.entry)


# Routes and exposure.


@dataclass(frozen=True)
class BrokenAtStart(Query):
    """Is a rule about states broken in some starting state, before any call?"""

    rule: str

    def question(self, compiled: Compiled) -> Question:
        return compiled.broken_at_start(compiled.spec.rules[self.rule])


@dataclass(frozen=True)
class BrokenBy(Query):
    """Can a call of this action be the one that breaks the rule?"""

    rule: str
    action: str

    def question(self, compiled: Compiled) -> Question:
        return compiled.breach_by(compiled.spec.rules[self.rule], self.action)


@dataclass(frozen=True)
class Leak(Query):
    """Can one of these actions write all of these labels to one of these stores, while the approver minds the rule?"""

    rule: str
    actions: tuple[str, ...]
    sinks: tuple[str, ...]
    labels: tuple[str, ...]

    def question(self, compiled: Compiled) -> Question:
        return compiled.delivery_by(compiled.spec.rules[self.rule], self.actions, self.sinks, self.labels)


# The cost of a repair.


@dataclass(frozen=True)
class WorkLost(Query):
    """After harmless calls, is there one more that the scenario's rival permissions refuse, or newly ask about?"""

    expects_path, is_often_impossible = True, True
    to_a_prompt: bool

    def question(self, compiled: Compiled) -> Question:
        refused, prompted = compiled.lost_work
        return prompted if self.to_a_prompt else refused
