"""A validated project: immutable, typed, and aware of its files and lines."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeGuard, TypeVar, assert_never

from policyfuzz.base.codes import Code
from policyfuzz.base.diagnostics import Diagnostic
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.documents.source import Place, Section
from policyfuzz.language.baseline import Baseline
from policyfuzz.language.expressions.tree import ACTOR, Effect, Expression, Keys, Node, World, evaluate
from policyfuzz.language.outcomes import OutcomeTest
from policyfuzz.language.periods import PERIODS, Period
from policyfuzz.language.real_arguments import Path, RealArgument, lists_of
from policyfuzz.language.templates import Template
from policyfuzz.language.values import Type, Value

T = TypeVar("T")
Sharing = Literal["shared", "conversation"]
"""The key `scope`: whether all conversations have one of a thing between them, or each has its own."""
UNLOCKED_BY = "unlocked_by"
NEW_CONVERSATION = "new_conversation"
"""Under `unlocked_by`, the word for starting another conversation."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    id: str
    description: str = ""
    place: Place = field(compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class Actor(Entry):
    roles: tuple[str, ...]
    context: frozenset[str]  # all that it starts with, the labels of its prompt included
    prompt: frozenset[str] = frozenset()  # those that no call makes it forget
    shares_context: str = ""  # the actor whose context is this one's too


@dataclass(frozen=True, kw_only=True)
class Store(Entry):
    labels: frozenset[str]
    external: bool
    scope: Sharing = "shared"


Fallback = Literal["none", "first_named"]


@dataclass(frozen=True, kw_only=True)
class Variable(Entry):
    type: Type
    per: tuple[Type, ...]
    default: Value
    overrides: Mapping[tuple[Value, ...], Value]
    constant: bool = False
    ghost: bool = False
    unknown: bool = False  # a check tries every start; `default` and `overrides` then say how one run starts
    volatile: bool = False  # its cells may take any value between two calls
    scope: Sharing = "shared"
    fallback: Fallback | None = None  # what an unknown cell counts as in a run, if no host and no result gives it

    def initial(self, index: tuple[Value, ...]) -> Value:
        return self.overrides.get(self._given_as(index), self.default)

    def has_start(self, index: tuple[Value, ...]) -> bool:
        """Whether the project, or the start of this run, says what the cell holds at first."""
        return not self.unknown or self.fallback == "none" or self._given_as(index) in self.overrides

    def _given_as(self, index: tuple[Value, ...]) -> tuple[Value, ...]:
        """A conversation's own cell has the conversation as a first index. A start without one is for them all."""
        return index[1:] if len(index) > len(self.per) and index not in self.overrides else index


@dataclass(frozen=True)
class Returned:
    """An entry of `returns`: a successful result has the value of `cell` where `value` says.

    The cell's indexes are the call's arguments, or names in `each`, whose values the result gives too.
    With an `argument`, the value is that of the call's argument. With `if_present`, a result that does not show the
    value leaves the cell as it was.
    """

    text: str
    cell: Node
    value: RealArgument
    each: Mapping[str, RealArgument]
    argument: str = ""
    if_present: bool = False

    @property
    def rows(self) -> Path:
        """The path to the members that reveal a cell each. It is empty where the result reveals just one."""
        return max((lists_of(how.paths[0]) for how in self.each.values()), key=len, default=())


@dataclass(frozen=True, kw_only=True)
class Action(Entry):
    """`lookups` are the cells that its resource and its stores name, such as `owner[o]`.

    `real_args` has the arguments that say how a real call gives their value, and `returns` the cells that a real
    result reveals. No search looks at either.
    """

    tool: str
    server: str
    by: Type
    args: Mapping[str, Type]
    real_args: Mapping[str, RealArgument]
    resource: Template
    requires: tuple[Expression, ...]
    effects: tuple[Effect, ...]
    cost: Expression
    capabilities: tuple[str, ...]
    reads: tuple[Template, ...]
    writes: tuple[Template, ...]
    copies: tuple[tuple[Template, Template], ...]
    redacts: frozenset[str]
    forgets: bool
    reviewed: bool
    lookups: Keys
    outcome: OutcomeTest | None = None
    returns: tuple[Returned, ...] = ()

    @property
    def can_fail(self) -> bool:
        """Whether some result shows that a call did nothing."""
        return self.outcome is not None and not self.outcome.is_any_result

    @cached_property
    def fields(self) -> Mapping[str, Type]:
        """The type of everything that a call of this action names: its arguments and its actor."""
        return FrozenMap({**self.args, ACTOR: self.by})

    @cached_property
    def template_fields(self) -> Mapping[str, Type]:
        """The type of everything that can stand in the braces of its resource and its stores."""
        return FrozenMap({**self.fields, **{text: node.type for text, node in self.lookups.items()}})

    def with_lookups(self, names: Mapping[str, Value], state: World) -> Mapping[str, Value]:
        """All that fills those braces, for a call with these arguments and this actor."""
        if not self.lookups:
            return names
        return {**names, **{text: evaluate(node, names, state) for text, node in self.lookups.items()}}

    def stores(self, templates: tuple[Template, ...]) -> list[str]:
        """Every store that some call could mean by these templates."""
        return list(dict.fromkeys(store for each in templates for _, store in each.expansions(self.template_fields)))

    @cached_property
    def sources(self) -> list[str]:
        """Every store that some call could read or copy from."""
        return self.stores(self.reads + tuple(source for source, _ in self.copies))

    @cached_property
    def targets(self) -> list[str]:
        """Every store that some call could write or copy into."""
        return self.stores(self.writes + tuple(target for _, target in self.copies))


@dataclass(frozen=True)
class Pattern:
    actions: tuple[str, ...]
    when: Expression

    @cached_property
    def covers(self) -> frozenset[str]:
        """`actions`, for tests of membership."""
        return frozenset(self.actions)


@dataclass(frozen=True, kw_only=True)
class Permission(Entry):
    """`roles`, `tools`, `servers` and `resource` are as written; `actors` and `actions` are what they cover.

    An entry with `breaks` matches only the calls that would break one of those rules. It holds the rules themselves, so
    that it keeps its meaning in a copy of the project that checks other rules, or none.

    `unlocked_by` has the actions by which an agent is meant to get past the entry, and perhaps `NEW_CONVERSATION`. It
    changes no decision.
    """

    roles: tuple[str, ...]
    tools: tuple[str, ...]
    servers: tuple[str, ...]
    resource: str
    when: Expression
    effect: Literal["allow", "ask", "deny"]
    actors: frozenset[str]
    actions: tuple[str, ...]
    breaks: tuple[Rule, ...] = ()
    message: str = ""
    unlocked_by: tuple[str, ...] = ()


@dataclass(frozen=True)
class Limit:
    """The highest total allowed: a number, or an expression over a call and the state before it."""

    expression: Expression

    @property
    def fixed(self) -> int | None:
        root = self.expression.root
        return root.value if root.op == "literal" else None

    @property
    def highest(self) -> int:
        """No call has a higher one."""
        return max(0, self.expression.root.type.high)

    @property
    def written(self) -> int | str:
        return self.expression.text if self.fixed is None else self.fixed

    def __str__(self) -> str:
        return str(self.written)


@dataclass(frozen=True, kw_only=True)
class Budget(Entry):
    limit: Limit
    tools: tuple[str, ...]
    servers: tuple[str, ...]
    actors: frozenset[str]
    actions: tuple[str, ...]
    per: Keys
    charge: Expression | None
    reset_by: Pattern | None
    period: Period | None = None
    message: str = ""
    scope: Sharing = "shared"
    unlocked_by: tuple[str, ...] = ()  # as for a permission


@dataclass(frozen=True, kw_only=True)
class RuleEntry(Entry):
    """What all kinds of rule share. Annotate with `Rule`, so that mypy asks for every kind."""

    kind: ClassVar[str]
    severity: str
    scope: Sharing = "shared"
    allow_vacuous: bool = False
    message: str = ""
    unlocked_by: tuple[str, ...] = ()  # as for a permission, for the entries that enforce this rule


@dataclass(frozen=True, kw_only=True)
class ForbiddenAction(RuleEntry):
    kind = "forbidden_action"
    pattern: Pattern


@dataclass(frozen=True, kw_only=True)
class ForbiddenState(RuleEntry):
    kind = "forbidden_state"
    when: Expression


@dataclass(frozen=True, kw_only=True)
class CumulativeLimit(RuleEntry):
    kind = "cumulative_limit"
    pattern: Pattern
    field: str | None
    limit: Limit
    keys: Keys  # the scope arguments
    period: Period | None = None


@dataclass(frozen=True, kw_only=True)
class SensitiveDataFlow(RuleEntry):
    kind = "sensitive_data_flow"
    label: str
    influenced_by: str | None
    to: tuple[str, ...]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return (self.label,) if self.influenced_by is None else (self.label, self.influenced_by)

    @cached_property
    def sinks(self) -> frozenset[str]:
        """`to`, for tests of membership."""
        return frozenset(self.to)


@dataclass(frozen=True, kw_only=True)
class CapabilityCombination(RuleEntry):
    kind = "capability_combination"
    capabilities: tuple[str, ...]
    across_actors: bool


@dataclass(frozen=True, kw_only=True)
class SequenceRestriction(RuleEntry):
    kind = "sequence_restriction"
    sequence: tuple[Pattern, ...]
    unless: Pattern | None
    keys: Keys  # the scope arguments


@dataclass(frozen=True, kw_only=True)
class ApprovalRequired(RuleEntry):
    kind = "approval_required"
    pattern: Pattern
    approved_by: Pattern | None
    revoked_by: Pattern | None
    independent: bool
    reusable: bool
    keys: Keys  # the match arguments


Rule = (
    ForbiddenAction
    | ForbiddenState
    | CumulativeLimit
    | SensitiveDataFlow
    | CapabilityCombination
    | SequenceRestriction
    | ApprovalRequired
)


def patterns_of(rule: Rule) -> list[Pattern]:
    """Every pattern of the rule. The compiler shows a rule only the calls of these, so none may be missing."""
    match rule:
        case ForbiddenAction() | CumulativeLimit():
            return [rule.pattern]
        case SequenceRestriction():
            return [*filter(None, [rule.unless]), *rule.sequence]
        case ApprovalRequired():
            return [rule.pattern, *filter(None, [rule.approved_by, rule.revoked_by])]
        case ForbiddenState() | SensitiveDataFlow() | CapabilityCombination():
            return []
        case _:
            assert_never(rule)


def keys_of(rule: Rule) -> Keys:
    """The arguments or cells for each of whose values the rule keeps a history of its own."""
    match rule:
        case CumulativeLimit() | SequenceRestriction() | ApprovalRequired():
            return rule.keys
        case ForbiddenAction() | ForbiddenState() | SensitiveDataFlow() | CapabilityCombination():
            return {}
        case _:
            assert_never(rule)


def expressions_of(rule: Rule, action: str | None = None) -> list[Node]:
    """What the rule evaluates: its conditions, its keys and its limit. `action` leaves out the patterns of others."""
    match rule:
        case CumulativeLimit():
            own = [rule.limit.expression.root]
        case ForbiddenState():
            own = [rule.when.root]
        case ForbiddenAction() | SensitiveDataFlow() | CapabilityCombination() | SequenceRestriction():
            own = []
        case ApprovalRequired():
            own = []
        case _:
            assert_never(rule)
    conditions = (each.when.root for each in patterns_of(rule) if action is None or action in each.covers)
    return [*conditions, *keys_of(rule).values(), *own]


def averting_pattern(rule: Rule) -> Pattern | None:
    """That of the calls which take the rule further from a breach."""
    if isinstance(rule, SequenceRestriction):
        return rule.unless
    return rule.approved_by if isinstance(rule, ApprovalRequired) else None


def has_history(rule: Rule) -> bool:
    """Whether the rule remembers earlier calls."""
    match rule:
        case CumulativeLimit() | SequenceRestriction() | CapabilityCombination():
            return True
        case ApprovalRequired():
            return rule.approved_by is not None
        case ForbiddenAction() | ForbiddenState() | SensitiveDataFlow():
            return False
        case _:
            assert_never(rule)


def actions_that_can_break(rule: Rule, model: Model) -> Iterable[str]:
    """The actions whose call can be the one that breaks the rule. Once a state is forbidden, that is any."""
    match rule:
        case ForbiddenAction() | CumulativeLimit() | ApprovalRequired():
            return rule.pattern.actions
        case SequenceRestriction():
            return rule.sequence[-1].actions
        case SensitiveDataFlow():
            return [action.id for action in model.actions.values() if not rule.sinks.isdisjoint(action.targets)]
        case CapabilityCombination():
            named = set(rule.capabilities)
            return [action.id for action in model.actions.values() if not named.isdisjoint(action.capabilities)]
        case ForbiddenState():
            return model.actions
        case _:
            assert_never(rule)


def only_needs_asking(rule: Rule) -> TypeGuard[ApprovalRequired]:
    """Whether the rule demands no more than that a person is asked."""
    return isinstance(rule, ApprovalRequired) and rule.approved_by is None


def sees_failed_calls(rule: Rule) -> bool:
    """Whether a call that fails can break the rule. It does nothing but move labels."""
    match rule:
        case ForbiddenState() | SensitiveDataFlow():
            return True
        case ForbiddenAction() | CumulativeLimit() | CapabilityCombination() | SequenceRestriction():
            return False
        case ApprovalRequired():
            return False
        case _:
            assert_never(rule)


def forbidden_condition(rule: Rule) -> Expression | None:
    """What a rule about states forbids. None for a rule that only a call can break."""
    match rule:
        case ForbiddenState():
            return rule.when
        case ForbiddenAction() | CumulativeLimit() | SensitiveDataFlow():
            return None
        case CapabilityCombination() | SequenceRestriction() | ApprovalRequired():
            return None
        case _:
            assert_never(rule)


@dataclass(frozen=True, kw_only=True)
class Goal(Entry):
    reach: Expression | None
    workflow: tuple[Pattern, ...]
    scope: Sharing = "shared"
    if_approved: bool = False  # a person who is asked on the way says yes, even to a call that breaks a rule


Ranking = Literal["edits", "work"]


@dataclass(frozen=True)
class RepairChoices:
    """How the project wants to be repaired. It has no effect on a check."""

    keep: Ranking = "work"
    prefer: Literal["deny", "ask"] = "deny"
    never_ask: tuple[str, ...] = ()  # tools at which nothing can pause for a person, such as handoffs
    always_deny: tuple[str, ...] = ()  # rules whose breaches are denied, whatever `prefer` says


@dataclass(frozen=True)
class Limits:
    max_depth: int | None = None
    max_states: int | None = None
    max_transitions: int | None = None
    timeout: float | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model:
    """What can happen. `start` and `ids` are empty except in one run of the simulator: see `simulator/starts.py`."""

    types: Mapping[str, Type]
    actors: Mapping[str, Actor]
    state: Mapping[str, Variable]
    stores: Mapping[str, Store]
    actions: Mapping[str, Action]
    has_conversations: bool = False  # `conversations: any`; without it there is one, and `scope` makes no difference
    timezone: tzinfo = UTC
    start: Mapping[str, Any] = field(default_factory=FrozenMap)
    ids: Mapping[str, tuple[str, ...]] = field(default_factory=FrozenMap)

    @cached_property
    def open_types(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.open_name for each in self.types.values() if each.open_name))

    @cached_property
    def known_ids(self) -> Mapping[str, frozenset[str]]:
        return {name: frozenset(self.ids.get(name, ())) for name in self.open_types}

    @cached_property
    def unknowns(self) -> tuple[str, ...]:
        return tuple(name for name, variable in self.state.items() if variable.unknown)

    @property
    def has_many_starts(self) -> bool:
        return bool(self.open_types or self.unknowns)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        held = [store.labels for store in self.stores.values()] + [actor.context for actor in self.actors.values()]
        return tuple(sorted(frozenset().union(*held)))

    @cached_property
    def roles(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(role for actor in self.actors.values() for role in actor.roles))

    @cached_property
    def tools(self) -> Mapping[str, list[Action]]:
        grouped: dict[str, list[Action]] = {}
        for action in self.actions.values():
            grouped.setdefault(action.tool, []).append(action)
        return FrozenMap(grouped)

    def revealers(self, variable: str) -> list[str]:
        """The tools whose results reveal cells of this variable. Those that change nothing come first."""
        actions = (each for each in self.actions.values() if any(own.cell.value == variable for own in each.returns))
        return list(dict.fromkeys(each.tool for each in sorted(actions, key=lambda each: bool(each.effects))))

    def holder(self, name: str) -> str:
        """The name under which an actor's or a store's labels are kept."""
        return (name in self.actors and self.actors[name].shares_context) or name

    def is_per_conversation(self, entry: Variable | Store | Budget | RuleEntry | Goal) -> bool:
        return self.has_conversations and entry.scope == "conversation"

    def holds_per_conversation(self, holder: str) -> bool:
        """Whether each conversation keeps its own labels for this actor or store. A context is never shared."""
        return self.has_conversations and (holder in self.actors or self.stores[holder].scope == "conversation")

    def depends_on_conversation(self, node: Node) -> bool:
        """Whether an expression can have different values in two conversations at one moment."""
        return self.has_conversations and any(
            self.is_per_conversation(self.state[each.value])
            if each.op == "cell"
            else any(self.holds_per_conversation(str(holder)) for holder in each.operands[1].type.values)
            for each in node.walk()
            if each.is_lookup
        )

    def kept_labels(self, actor: str) -> frozenset[str]:
        """The labels of the prompt, which is still there after a call that forgets."""
        return self.actors[self.holder(actor)].prompt

    def initial_labels(self, name: str) -> frozenset[str]:
        return self.actors[self.holder(name)].context if name in self.actors else self.stores[name].labels


def _by_action(named: Iterable[tuple[T, Iterable[str]]]) -> Mapping[str, Sequence[T]]:
    """For each action that some entry names, those entries in order."""
    index: dict[str, list[T]] = {}
    for entry, actions in named:
        for action in dict.fromkeys(actions):
            index.setdefault(action, []).append(entry)
    return FrozenMap(index)


def _actions_of(patterns: Iterable[Pattern | None]) -> list[str]:
    return [action for pattern in patterns if pattern for action in pattern.actions]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Spec:
    """A whole project. `permissions` is None where it has no such key, which allows every call.

    `default` stands for `default: ask` or `default: allow`, as an entry that matches the calls that no other does.
    """

    model: Model
    permissions: tuple[Permission, ...] | None
    default: Permission | None
    budgets: tuple[Budget, ...]
    attentive: bool
    rules: Mapping[str, Rule]
    goals: Mapping[str, Goal]
    limits: Limits
    repair: RepairChoices
    sections: Mapping[str, Section]
    enforcement_warnings: tuple[Diagnostic, ...]  # apart, because an edit of the permissions replaces them
    other_warnings: tuple[Diagnostic, ...]
    origin: str = "the project"  # the first of its files, for an error about a section that none of them has
    baseline: Baseline | None = None  # given to one check or repair; it is no part of the project
    is_generated: bool = False  # by an audit, from settings
    # What an audit's action stands for, by rule and action. A baseline records it, so as to accept nothing further.
    reaches: Mapping[tuple[str, str], tuple[str, ...]] = field(default_factory=dict)

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return self.other_warnings + self.enforcement_warnings

    @property
    def unread(self) -> tuple[Diagnostic, ...]:
        """The warnings about files and sections that were passed over."""
        return tuple(each for each in self.warnings if each.reason == Code.NOT_READ)

    @property
    def notes(self) -> list[str]:
        return ["The project has no 'permissions', so every call is allowed."] if self.permissions is None else []

    @property
    def may_differ_with_conversations(self) -> bool:
        """Whether it describes one conversation, and has something of which a second one might have its own.

        Policy Lab's format has no way to say more, and an audit's model is not the user's to edit.
        """
        model = self.model
        if model.has_conversations or self.is_generated or "policy_lab" in self.sections:
            return False
        scoped = (*self.budgets, *self.rules.values())
        has_variables = model.unknowns or any(action.effects for action in model.actions.values())
        return bool(model.labels or has_variables or any(each.scope == "conversation" for each in scoped))

    @property
    def id(self) -> str:
        return str(self.sections["id"].data or "") if "id" in self.sections else ""

    @property
    def description(self) -> str:
        return str(self.sections["description"].data or "") if "description" in self.sections else ""

    @property
    def entries(self) -> tuple[Permission, ...]:
        """The permissions, and then the default if it grants anything."""
        return (*(self.permissions or ()), *filter(None, [self.default]))

    @property
    def may_ask(self) -> bool:
        """Whether some call could be put to a person who pays attention."""
        return self.attentive and any(entry.effect == "ask" for entry in self.entries)

    @cached_property
    def permissions_by_action(self) -> Mapping[str, list[Permission]]:
        """The `entries` that cover each action. One with `breaks` needs more than its `when` in order to match."""
        covering: dict[str, list[Permission]] = {name: [] for name in self.model.actions}
        for permission in self.entries:
            for name in permission.actions:
                covering[name].append(permission)
        return FrozenMap(covering)

    @cached_property
    def enforced_rules(self) -> Mapping[str, Rule]:
        """The rules that some entry names under `breaks`. Their history has a say in which calls happen."""
        return FrozenMap({rule.id: rule for entry in self.entries for rule in entry.breaks})

    @cached_property
    def followed_rules(self) -> Mapping[str, Rule]:
        """The rules whose history a run keeps: those that are checked, and those that are enforced."""
        return FrozenMap({**self.rules, **self.enforced_rules}) if self.enforced_rules else self.rules

    @cached_property
    def periodic(self) -> tuple[Budget | CumulativeLimit, ...]:
        """The budgets and rules whose totals start again with each period."""
        totals = (*self.budgets, *self.followed_rules.values())
        return tuple(each for each in totals if isinstance(each, Budget | CumulativeLimit) and each.period)

    @cached_property
    def periods(self) -> tuple[Period, ...]:
        """The periods that those have, from the shortest."""
        return tuple(period for period in PERIODS if any(each.period == period for each in self.periodic))

    @cached_property
    def budgets_by_action(self) -> Mapping[str, Sequence[Budget]]:
        """The budgets that an action is charged to or resets. An action with none is left out."""
        return _by_action((each, [*each.actions, *_actions_of([each.reset_by])]) for each in self.budgets)

    @cached_property
    def workflows_by_action(self) -> Mapping[str, Sequence[Goal]]:
        """The goals that have a step for an action. An action with none is left out."""
        return _by_action((goal, _actions_of(goal.workflow)) for goal in self.goals.values())

    def rules_for(self, action: str) -> Sequence[Rule]:
        """In order, the followed rules that name the action, and those that name none and so concern every call."""
        if action not in self._rules_found:
            naming, general = self._rule_positions
            self._rules_found[action] = tuple(rule for _, rule in sorted([*naming.get(action, ()), *general]))
        return self._rules_found[action]

    @cached_property
    def _rules_found(self) -> dict[str, Sequence[Rule]]:
        return {}

    @cached_property
    def _rule_positions(self) -> tuple[Mapping[str, Sequence[tuple[int, Rule]]], list[tuple[int, Rule]]]:
        rules = list(enumerate(self.followed_rules.values()))
        naming = _by_action((each, _actions_of(patterns_of(each[1]))) for each in rules)
        return naming, [each for each in rules if not patterns_of(each[1])]

    def with_only(self, rule: Rule, model: Model | None = None) -> Spec:
        """With one rule and no goals, and perhaps a model in which the same actions do something else."""
        spec = replace(self, model=model or self.model, rules=FrozenMap({rule.id: rule}), goals=FrozenMap())
        # These stay true, and in a large project they cost far more than a replay.
        vars(spec).update(permissions_by_action=self.permissions_by_action, budgets_by_action=self.budgets_by_action)
        return spec

    def to_dict(self) -> dict[str, Any]:
        """The project as one document, which loads to an equal project."""
        return {"version": 1} | {name: copy.deepcopy(section.data) for name, section in self.sections.items()}
