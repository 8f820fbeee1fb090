"""For each kind of loophole, the rules that would forbid it, from the most exact to the widest.

A loophole stands for every way of its kind round its entry, and the witness shows just one. So a *choice* has a rule
for each action that could serve, and `remedies.py` takes the first choice in which the witness breaks a rule.
"""

from __future__ import annotations

import bisect
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, assert_never

from policyfuzz.base.text import join_words
from policyfuzz.checking.loopholes import conditions
from policyfuzz.checking.loopholes.conditions import Restatement, assigned_by, conjuncts, negated
from policyfuzz.checking.loopholes.leads import ArgumentRoles, real_effects, variables_in
from policyfuzz.checking.preconditions import constructors as b
from policyfuzz.checking.preconditions.printer import source
from policyfuzz.checking.preconditions.simplifier import simplified
from policyfuzz.checking.preconditions.weakest import guarded
from policyfuzz.checking.run import Clock
from policyfuzz.language.enforcement import Data
from policyfuzz.language.expressions.tree import ACTOR, Effect, Form, Node, literal
from policyfuzz.language.schema import one_or_many
from policyfuzz.language.spec import NEW_CONVERSATION, Action, Budget, Permission, actions_that_can_break
from policyfuzz.simulator.semantics import would_do

if TYPE_CHECKING:
    from policyfuzz.checking.loopholes.outcome import Loophole


_ID_ENDINGS = {"unlock": "no-unlock", "split": "total", "reset": "across-resets", "detour": "no-detour"}
_SAID_IN_FULL = 80
_LONGEST_READABLE = 100  # characters of a condition


class Proposal(NamedTuple):
    """A rule as it is written in a file, and the names under `unlocked_by` that would accept what it forbids.

    One that `is_far_fetched` is about other cells than the witness is, and is offered only if it can be broken.
    """

    rule: Data
    by: tuple[str, ...]
    is_far_fetched: bool = False


Choice = list[list[Callable[[], Proposal | None]]]
"""For each way round, its rule, and then wider ones for the case that this is too long to write or does not load."""


def entry_of(loophole: Loophole) -> Permission | Budget | None:
    """What stops the call. A budget may have the id of a permission, and a permission the id "default"."""
    spec, stopped = loophole._spec, loophole.stopped
    if loophole.kind == "reset" or stopped.refusal == "OVER_BUDGET":
        return next(each for each in spec.budgets if each.id == loophole.entry)
    covering = (each for each in spec.permissions_by_action[stopped.action] if stopped.actor in each.actors)
    return next((each for each in covering if each.id == loophole.entry), None)


def choices(loophole: Loophole) -> Iterable[Choice]:
    match loophole.kind:
        case "unlock":
            return _UnlockRules(loophole).choices()
        case "split":
            return _SplitRules(loophole).choices()
        case "reset":
            return _ResetRules(loophole).choices()
        case "detour":
            return _DetourRules(loophole).choices()
        case _:
            assert_never(loophole.kind)


class _LoopholeRules:
    """What the four kinds share."""

    # A report has many conditions and must not wait for them, so only small ones are shortened, and with little work.
    shortened_size, effort = 40, 0.001

    def __init__(self, loophole: Loophole) -> None:
        self.loophole, self.spec, self.model = loophole, loophole._spec, loophole._spec.model
        self.entry, self.clock = entry_of(loophole), Clock()
        rule = self.spec.enforced_rules.get(loophole.enforced)
        self.meant = [name for each in (self.entry, rule) if each for name in each.unlocked_by]
        self.name = loophole.enforced or loophole.entry
        self.title = self.name if self.entry else "the permissions"
        siblings = self.model.tools[loophole.tool]
        self.stopped_actions = [each for each in siblings if self.entry is None or each.id in self.entry.actions]

    def stop(self, action: Action) -> Node:
        return conditions.stop_condition(self.spec, self.entry, action, self.loophole.enforced)

    @cached_property
    def usable(self) -> list[Action]:
        """The actions that a way round may use."""
        others = (each for each in self.model.actions.values() if each.id not in self.meant)
        return [each for each in others if conditions.is_granted(self.spec, each, "allow") != b.FALSE]

    def is_unprompted(self, action: Action) -> Node:
        return negated(conditions.matches_any(self.spec, action, "ask"))

    def in_any_conversation(self, condition: Node) -> Node:
        """A way round may use a second conversation, whose own cells say nothing of the first."""
        return b.weakened(condition, self.model.depends_on_conversation)

    def text(self, node: Node) -> str:
        return source(node, self.model.types)

    def pattern(self, action: Action, condition: Node, given: Node = b.TRUE, kept: Node = b.TRUE) -> Data | None:
        """The calls that meet `kept` and the condition, or None if there are none. What is `given` goes unsaid."""
        if sum(1 for _ in condition.walk()) <= self.shortened_size:
            condition = simplified(condition, given, self.model, action, self.clock, self.effort)
        condition = guarded(b.all_of([kept, condition]), action)
        when = {} if condition == b.TRUE else {"when": self.text(condition)}
        return None if condition == b.FALSE else {"action": action.id} | when

    def things(self, keys: Iterable[str], action: Action) -> str:
        """The keys in words: "booking" for an argument `b` of that type."""
        names = {declared: name for name, declared in self.model.types.items() if declared.kind in ("open", "name")}
        nouns = [names.get(action.args[key].element, key) if key in action.args else key for key in keys]
        return join_words(nouns if len(set(nouns)) == len(nouns) else keys)

    @cached_property
    def _rule_id(self) -> str:
        """It names the tool only where that is needed to differ from the ids for other loopholes."""
        spec, loophole = self.spec, self.loophole
        rule = spec.enforced_rules.get(loophole.enforced)
        stopped = actions_that_can_break(rule, self.model) if rule else (self.entry or self.model).actions
        is_alone = all(self.model.actions[name].tool == loophole.tool for name in stopped)
        return "-".join([self.name, *[loophole.tool] * (not is_alone), _ID_ENDINGS[loophole.kind]])

    def proposal(self, kind: str, keys: Data, description: str, message: str, by: Sequence[str]) -> Proposal:
        rule = {"id": self._rule_id, "kind": kind} | keys
        return Proposal(rule | {"description": description, "message": message}, tuple(by))

    def whole_way_round(self) -> Proposal:
        """The widest rule, which the witness always breaks: its actions in their order, whatever the arguments."""
        actions = [step.action for step in self.loophole.way_round if not step.failed]
        words = ", then ".join(actions)
        description = f"No {words}, whatever the arguments: that gets round {self.title}. Narrow this rule if you can."
        kind = "sequence_restriction" if actions[1:] else "forbidden_action"
        keys: Data = {"sequence": actions} if actions[1:] else {"action": actions[0]}
        by = actions[:-1] if self.loophole.kind == "unlock" else actions
        return self.proposal(kind, keys, description, f"{words} is not allowed.", by)


def _calls(pattern: Data, gist: str = "of this kind") -> str:
    """A pattern in words. `gist` stands for a condition that is too long to say twice."""
    if "when" not in pattern:
        return str(pattern["action"])
    return f"{pattern['action']} {gist if len(pattern['when']) > _SAID_IN_FULL else 'where ' + pattern['when']}"


def _scope_argument(keys: Sequence[str]) -> Data:
    return {"scope_argument": one_or_many(keys)} if keys else {}


def _is_long(proposal: Proposal) -> bool:
    patterns = (each for each in proposal.rule["sequence"] if isinstance(each, dict))
    return any(len(each["when"]) > _LONGEST_READABLE for each in patterns)


class _UnlockRules(_LoopholeRules):
    """In every unlock, some call turns the stop off. The rule forbids the stopped call after that one."""

    def choices(self) -> Iterator[Choice]:
        ways = [(action, other) for action in self.stopped_actions for other in self.usable if other.effects]
        for is_short, must_be_possible in itertools.product((True, False), repeat=2):
            after = partial(self._after, must_be_possible=must_be_possible, is_short=is_short)
            yield [[partial(each, *way) for each in (after, self._after_change, self._after_any)] for way in ways]
        yield [[self.whole_way_round]]

    def _after(self, action: Action, other: Action, *, must_be_possible: bool, is_short: bool) -> Proposal | None:
        """`must_be_possible` spares a call that makes the very thing which the stopped call requires.

        Otherwise "book, then cancel" would be forbidden along with "upgrade, then cancel". The price is that a way
        round which first makes the call impossible is missed, and is reported by the next search.

        With `is_short`, a condition that is too long to read gives way to one about the cells that the witness changes.
        """
        stop, assigned = self.stop(action), assigned_by([other])
        if not (changed := variables_in([stop]) & assigned):
            return None
        seen = Restatement(self.model, action, other, stop)
        required = [each.root for each in action.requires if must_be_possible and variables_in([each.root]) & assigned]
        before = seen.restated(stop)
        turns_off = [*map(seen.restated, required), before, negated(seen.after(before))]
        cells = [each for each in before.walk() if each.op == "cell" and each.value in changed]
        # That a cell changes is all that may be left once the hidden tests are dropped.
        is_named = all({*each.names()} <= other.fields.keys() for each in cells)
        turns_off.append(seen.changes(cells) if is_named else seen.changes_any_of(changed))
        opens = seen.for_some_call(b.all_of(turns_off))
        exact = self._sequence(seen, stop, opens)
        if exact and is_short and _is_long(exact):
            return self._after_change(action, other, opens)
        return exact

    def _after_change(self, action: Action, other: Action, opens: Node = b.TRUE) -> Proposal | None:
        """The other call changes a cell that made the difference. What `opens` says briefly of those cells is kept."""
        stop = self.stop(action)
        watched = variables_in([stop]) & assigned_by([other])
        variables = watched.intersection(self.loophole._variables) or watched
        seen = Restatement(self.model, action, other, stop)
        change = seen.changes_any_of(variables)
        cells = {each.target.untyped() for each in other.effects if each.target.value in variables}
        tests = [each for each in conjuncts(opens) if each.operands and each.operands[0].untyped() in cells]
        for condition in (b.all_of([*tests, change]), change):
            short = self._sequence(seen, stop, condition, is_short=True)
            if not short or not _is_long(short):
                return short
        return self._sequence(seen, stop, b.TRUE, is_short=True)

    def _after_any(self, action: Action, other: Action) -> Proposal | None:
        stop = self.stop(action)
        return self._sequence(Restatement(self.model, action, other, stop), stop, b.TRUE)

    def _sequence(self, seen: Restatement, stop: Node, opens: Node, *, is_short: bool = False) -> Proposal | None:
        action, other = seen.stopped, seen.other
        changed = variables_in([stop]) & assigned_by([other])
        is_own = all(self.model.is_per_conversation(self.model.state[name]) for name in changed)
        opens = opens if is_own else self.in_any_conversation(opens)
        keys = [key.value if key.op == "name" else self.text(key) for key in seen.keys]
        first = self.pattern(other, b.all_of([opens, self.is_unprompted(other)]))
        last = first and self.pattern(action, self._lasting_part(stop, keys))
        if first is None or last is None:
            return None
        if is_short and len(last.get("when", "")) > _LONGEST_READABLE:
            del last["when"]
        keys += [ACTOR] if action.by.union(other.by).size > 1 else []
        sequence = [each if "when" in each else each["action"] for each in (first, last)]
        written = {"sequence": sequence} | _scope_argument(keys) | ({"scope": "conversation"} if is_own else {})
        same = f", for the same {self.things(keys, action)}" if keys else ""
        description = (
            f"No {_calls(last)} after {_calls(first, 'has opened the way')}{same}: that gets round {self.title}."
        )
        for own, theirs in seen.renamed.items():
            description += (
                f" To hold only for the same {self.things([own], action)}, call {theirs} of {other.id} {own}."
            )
        message = f"{action.tool} is not allowed here, because it was not allowed before {other.tool}."
        proposal = self.proposal("sequence_restriction", written, description, message, [other.id])
        return proposal._replace(is_far_fetched=changed.isdisjoint(self.loophole._variables))

    def _lasting_part(self, stop: Node, keys: Sequence[str]) -> Node:
        """What is still true of the stopped call when it goes through, and the first pattern has not said."""
        volatile = {name for name, each in self.model.state.items() if each.volatile}
        changing = assigned_by(self.model.actions.values()) | volatile
        lasting = b.weakened(conditions.visible(stop), lambda node: bool(variables_in([node]) & changing))
        return b.all_of(each for each in conjuncts(lasting) if not {*each.names()} <= {*keys, ACTOR})


class _SplitRules(_LoopholeRules):
    """The limit for one call becomes the limit for all calls with the same ids.

    It holds for a day. A limit for ever would shut the tool for good, and waiting is no loophole.
    """

    # A condition that says nothing new would keep a repair from writing a plain budget.
    shortened_size, effort = 400, 0.005

    def choices(self) -> Iterator[Choice]:
        action = self.model.actions[self.loophole.stopped.action]
        amount = b.name(self.loophole.amount, action.args[self.loophole.amount])
        yield [
            [partial(self._up_to_bound, each, name, bound)]
            for each in self.stopped_actions
            for name, bound in self._bounds(each)
        ]
        total = partial(self._total, action, amount, literal(self._largest_allowed(action)), self.is_unprompted(action))
        yield [[partial(total, self._ids(action)), partial(total, [])]]  # The ids may have too many combinations.
        yield [[self.whole_way_round]]

    def _bounds(self, action: Action) -> Iterable[tuple[Node, Node]]:
        """Each amount, with each value with which the stop compares it."""
        stop = conditions.visible(self.stop(action))
        amounts = [b.name(name, action.args[name]) for name in ArgumentRoles(self.spec, action).amounts]
        found = ((name, conditions.bound_of(test, name)) for name in amounts for test in stop.walk())
        return dict.fromkeys((name, bound[0]) for name, bound in found if bound)

    def _up_to_bound(self, action: Action, amount: Node, bound: Node) -> Proposal | None:
        at, above = (b.with_name_as(self.stop(action), amount.value, b.add([bound, literal(step)])) for step in (0, 1))
        is_the_limit = conditions.visible(b.all_of([above, negated(at)]))
        is_within = b.compare("<=", b.some(amount, amount.type.element), bound)
        counted = b.all_of([is_the_limit, _is_present(amount), is_within, self.is_unprompted(action)])
        return self._total(action, amount, bound, counted, self._ids(action))

    def _total(self, action: Action, amount: Node, limit: Node, counted: Node, keys: list[str]) -> Proposal | None:
        happens = conditions.is_granted(self.spec, action, "allow", "ask")
        # A rule adds up only amounts that are there and are not negative, and must say so whatever is permitted.
        is_positive = b.compare(">", b.some(amount, amount.type.element), literal(0))
        can_be_added = b.all_of([_is_present(amount), is_positive if amount.type.element.low < 0 else b.TRUE])
        if (
            pattern := self.pattern(
                action, counted, b.all_of([can_be_added, conditions.visible(happens)]), can_be_added
            )
        ) is None:
            return None
        most = limit.value if limit.op == "literal" else self.text(limit)
        written = pattern | {"field": amount.value} | _scope_argument(keys) | {"limit": most, "period": "day"}
        one = f" for one {self.things(keys, action)}" if keys else ""
        description = (
            f"Calls of {_calls(pattern)}{one} have a total {amount.value} of at most {most} a day, which is what "
            f"{self.title} allows in one call. The limit and the period are yours to raise."
        )
        # A computed limit may come from the host, so the agent is not told it.
        message = f"{action.tool} has reached today's limit{one}. Smaller calls count towards the same total."
        return self.proposal("cumulative_limit", written, description, message, [action.tool])

    def _ids(self, action: Action) -> list[str]:
        """The arguments that say whose amount it is. A total for each `reason` too would be split by reason."""
        roots = [*(each.root for each in action.requires), *(part for each in action.effects for part in each.parts)]
        cells = (each for root in (*roots, self.stop(action)) for each in root.walk() if each.op == "cell")
        picking = {
            *action.resource.fields,
            *(name for cell in (*cells, *action.lookups.values()) for name in cell.names()),
        }
        roles = ArgumentRoles(self.spec, action)
        subjects = [name for name in roles.subjects if name not in roles.settings]
        usable = {name: action.args[name] for name in subjects if action.args[name].kind != "set"}
        ids = [name for name, each in usable.items() if each.open_name or name in picking]
        return ids or [name for name, each in usable.items() if each.element.kind == "name"]

    def _largest_allowed(self, action: Action) -> int:
        """Between the largest part and the amount that was stopped, the last that goes through at the moment."""
        stopped, name = self.loophole.stopped, self.loophole.amount

        def is_stopped(amount: int) -> bool:
            names = {**stopped.args, name: amount, ACTOR: stopped.actor}
            step = would_do(self.loophole.witness._spec, stopped.before, action, names)
            return not step.happened or (self.entry is not None and self.entry.id in step.permissions and step.asked)

        parts = [step.args[name] for step in self.loophole.way_round if step.action == action.id]
        amounts = range(max(parts), stopped.args[name])[: sys.maxsize]
        return amounts.start + max(0, bisect.bisect(amounts, False, key=is_stopped) - 1)


def _is_present(amount: Node) -> Node:
    return b.not_(b.equal(amount, literal(None))) if amount.type.may_be_none else b.TRUE


class _ResetRules(_LoopholeRules):
    """The budget once more, as a total that nothing but its period clears."""

    @cached_property
    def budget(self) -> Budget:
        assert isinstance(self.entry, Budget)
        return self.entry

    @cached_property
    def resets(self) -> list[str]:
        """The ways to clear the total that are not yet said to be meant."""
        calls = [each.id for each in self.usable if self.budget.reset_by and each.id in self.budget.reset_by.covers]
        is_new = self.model.is_per_conversation(self.budget) and NEW_CONVERSATION not in self.meant
        return calls + [NEW_CONVERSATION] * is_new

    def choices(self) -> Iterator[Choice]:
        actions = [self.model.actions[name] for name in self.budget.actions]
        charges = {root.untyped(): root for root in ((self.budget.charge or each.cost).root for each in actions)}
        if len(charges) == 1:
            yield [[partial(self._same_total, *charges.values())]]
        # A sequence needs three calls, but a call that is both charged and resets does the work of two.
        if {NEW_CONVERSATION, *self.budget.actions}.isdisjoint(self.resets):
            yield [[self._after_a_reset]]
        # One call more than this could pass the limit, however much each is charged.
        most = self.budget.limit.expression.root.type.low // max(1, *(each.type.high for each in charges.values()))
        most = max(1, most)
        yield [[partial(self._total, {"limit": most}, b.TRUE, f"are at most {most} in number")]]
        yield [[lambda: self.whole_way_round()._replace(by=tuple(self.resets))]]

    def _same_total(self, charge: Node) -> Proposal | None:
        counted, limit, factor = b.TRUE, self.budget.limit.expression.root, 1
        if charge.op == "if" and charge.operands[2].untyped() == literal(0).untyped():
            counted, charge, _ = charge.operands
        if charge.op == "*" and charge.operands[0].op == "literal":
            factor, charge = charge.operands[0].value, charge.operands[1]
        factor *= charge.value if charge.op == "literal" else 1
        if charge.op not in ("name", "literal") or factor < 1 or (factor > 1 and limit.op != "literal"):
            return None
        most = limit.value // factor if limit.op == "literal" else self.budget.limit.written
        if charge.op == "literal":
            return self._total({"limit": most}, counted, f"are at most {most} in number")
        return self._total(
            {"field": charge.value, "limit": most}, counted, f"have a total {charge.value} of at most {most}"
        )

    def _total(self, keys: Data, counted: Node, words: str) -> Proposal:
        budget, first = self.budget, self.model.actions[self.budget.actions[0]]
        everyone = b.name(ACTOR, self.model.types[ACTOR])
        counted = b.all_of([b.member(everyone, sorted(budget.actors)), counted])
        written = {"action": one_or_many(budget.actions)} | ({} if counted == b.TRUE else {"when": self.text(counted)})
        written |= _scope_argument(list(budget.per)) | keys | ({"period": budget.period} if budget.period else {})
        one = f" for one {self.things(budget.per, first)}" if budget.per else ""
        period = f" each {budget.period}" if budget.period else ""
        description = (
            f"Calls of {join_words(budget.actions)}{one} {words}{period}, even after {self._resets_in_words}. "
            f"The limit is that of {budget.id}, and yours to raise"
            + ("." if budget.period else " or to give a period.")
        )
        return self._proposal("cumulative_limit", written, description)

    def _after_a_reset(self) -> Proposal:
        """For a charge that a rule cannot add up."""
        budget, charged = self.budget, one_or_many(self.budget.actions)
        fields = [self.model.actions[name].fields for name in self.resets]
        keys = [text for text, key in budget.per.items() if all({*key.names()} <= each.keys() for each in fields)]
        written = {"sequence": [charged, one_or_many(self.resets), charged]} | _scope_argument(keys)
        description = f"No {join_words(budget.actions)} once {self._resets_in_words} has cleared {budget.id}."
        return self._proposal("sequence_restriction", written, description)

    @property
    def _resets_in_words(self) -> str:
        return " or ".join("a new conversation" if each == NEW_CONVERSATION else each for each in self.resets)

    def _proposal(self, kind: str, written: Data, description: str) -> Proposal:
        budget = self.budget
        is_own = self.model.is_per_conversation(budget) and NEW_CONVERSATION not in self.resets
        written |= {"scope": "conversation"} if is_own else {}
        message = (
            budget.message or f"The limit of {budget.id} is reached, and {self._resets_in_words} does not lift it."
        )
        return self.proposal(kind, written, description, message, self.resets)


class _DetourRules(_LoopholeRules):
    """In every detour, some call makes the last of the changes. The rule forbids that call."""

    def choices(self) -> Iterator[Choice]:
        for is_whole in (True, False):
            yield [
                [partial(self._by, action, other, is_whole), partial(self._forbidding, action, other, b.TRUE)]
                for action in self.stopped_actions
                for other in self.usable
                if other.effects
            ]
        yield [[self.whole_way_round]]

    def _by(self, action: Action, other: Action, is_whole: bool) -> Proposal | None:
        """With `is_whole` the call must complete all the changes, and otherwise make any one of them."""
        effects = real_effects(self.spec, action)
        if not (shared := [each for each in effects if each.target.value in assigned_by([other])]):
            return None
        seen = Restatement(self.model, action, other, Node("and", b.TRUE.type, tuple(each.target for each in shared)))
        stores = [each for each in effects if _stores(each)]
        made = b.any_of(self._does_the_same(each, seen) for each in shared)
        done = [seen.after(seen.restated(_is_done(each))) for each in stores if is_whole and self._stays_done(each)]
        # The way round may have changed what the entry reads since the moment at which the call was stopped.
        changing = assigned_by(each for each in self.usable if each is not action or each is other)
        possible = [self.stop(action), *(each.root for each in action.requires if is_whole)]
        stop = b.weakened(b.all_of(possible), lambda node: bool(variables_in([node]) & changing))
        condition = b.all_of([seen.restated(self.in_any_conversation(stop)), made, *done])
        for name, value in seen.assigned_values(each for each in stores if shared == [each]).items():
            condition = b.with_name_as(condition, name, value)
        return self._forbidding(action, other, seen.for_some_call(condition))

    def _forbidding(self, action: Action, other: Action, condition: Node) -> Proposal | None:
        if (pattern := self.pattern(other, b.all_of([condition, self.is_unprompted(other)]))) is None:
            return None
        cells = join_words(sorted(assigned_by([action]) & assigned_by([other])))
        description = f"No {_calls(pattern)}: it changes {cells} as {action.id} would, and so gets round {self.title}."
        message = f"{other.tool} is not allowed here, because it would do what {action.tool} may not."
        return self.proposal("forbidden_action", pattern, description, message, [other.id])

    def _stays_done(self, effect: Effect) -> bool:
        """A cell that had its value at the moment is no change, so a way round is free to give it another."""
        alike = (each for action in self.usable for each in action.effects if each.target.value == effect.target.value)
        return all(each.value.op == "literal" and each.value.value == effect.value.value for each in alike)

    def _does_the_same(self, effect: Effect, seen: Restatement) -> Node:
        """Whether the other call changes the effect's cell: to its value, or for `+=` and `-=` in its direction."""
        cell, value = seen.restated(effect.target), seen.restated(effect.value)
        after = seen.after(cell)
        if _stores(effect):
            change = b.all_of([b.not_(b.equal(cell, value)), b.equal(after, value)])
        elif direction := _direction(effect):
            change = b.compare(direction, after, cell)
        else:
            change = b.not_(b.equal(after, cell))
        return _in_some_round(effect, b.all_of([seen.restated(_fixed_part(effect.when)), change]))


def _stores(effect: Effect) -> bool:
    """Whether the value that it assigns is the same in every state."""
    return not any(each.is_lookup for each in effect.value.walk())


def _fixed_part(condition: Node, *, taken_as: bool = True) -> Node:
    return b.weakened(condition, lambda node: any(each.is_lookup for each in node.walk()), taken_as=taken_as)


def _in_some_round(effect: Effect, test: Node) -> Node:
    for variable, over in reversed(effect.loops):
        test = b.fold("any", variable, over, test)
    return test


def _is_done(effect: Effect) -> Node:
    """That each cell which the effect is certain to assign has its value."""
    is_missing = b.all_of([_fixed_part(effect.when, taken_as=False), b.not_(b.equal(effect.target, effect.value))])
    return b.not_(_in_some_round(effect, is_missing))


def _direction(effect: Effect) -> Form | None:
    if effect.value.op != "+" or effect.value.operands[0].untyped() != effect.target.untyped():
        return None
    added = b.add(effect.value.operands[1:]).type
    return ">" if added.low >= 0 else "<" if added.high <= 0 else None
