"""Compile every action into families of calls, by partial grounding.

A planner *grounds* an action by making a copy of it for each choice of its arguments. Here only an argument that picks
a cell, a store or a total is grounded, one family for each value, so that slicing can tell the cells apart. Every other
argument stays a parameter, however wide. Each call belongs to exactly one family either way, so the choice affects
speed alone.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from policyfuzz.language.expressions.tree import ACTOR, Effect, Node
from policyfuzz.language.spec import (
    Action,
    Budget,
    CumulativeLimit,
    Permission,
    Rule,
    Spec,
    forbidden_condition,
    keys_of,
    patterns_of,
)
from policyfuzz.language.values import Value
from policyfuzz.system import monitors
from policyfuzz.system import terms as t
from policyfuzz.system.calls import CallFamily, GuessTests
from policyfuzz.system.conversations.conditions import StateCondition
from policyfuzz.system.encoding import Encoding, Typed
from policyfuzz.system.labels import LabelFlow
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import Move, paced

FAMILIES_PER_ACTION = 16_384  # two indexes into a table of up to 128 entries


def _excludes_actor(entry: Permission, call: CallFamily) -> bool:
    """Whether the entry's `when` has a test of the actor alone that this call's actor fails."""
    tests = entry.when.root.operands if entry.when.root.op == "and" else (entry.when.root,)
    return any(each.names() == [ACTOR] and call.encoding.expression(each, call.names) == t.FALSE for each in tests)


class Compiler:
    """Turns a project into `CallFamily` objects.

    With `enforced` false, every call is allowed and there are no budgets. A `patient` compiler lists as many of a
    rule's keys as it can, where it would otherwise watch one. A `rival` is the same model under other permissions and
    budgets: each call also records what the rival would say of it, so that the two can be compared. `sees_others` is
    as for `StateCondition`.
    """

    def __init__(
        self,
        spec: Spec,
        encoding: Encoding,
        *,
        enforced: bool = True,
        patient: bool = False,
        rival: Spec | None = None,
        sees_others: bool = True,
    ) -> None:
        self.spec, self.spend, self.encoding = spec, encoding.spend, encoding
        self.rival = rival and Compiler(replace(rival, rules={}, goals={}), encoding, sees_others=sees_others)
        self._sees_others = sees_others
        self.labels = LabelFlow(encoding)
        self._entries: dict[tuple[str, str], list[Permission]] = {}
        self.restricted = enforced and spec.permissions is not None
        self.watched = {rule.id for rule in spec.rules.values() if monitors.must_watch(rule, patient)}
        deciding = {**(rival.enforced_rules if rival else {}), **(spec.enforced_rules if enforced else {})}
        self.watched -= deciding.keys()  # a rule that decides which calls happen needs all its histories at once
        self._forbidden: dict[str, StateCondition] = {}
        self.denied: list[CallFamily] = []  # left out of `families`, though an entry matches them
        self.ruled_out = False  # whether `families` left any call out
        self.rules: dict[str, list[Rule]] = defaultdict(list)
        self.goals, self.budgets = spec.workflows_by_action, spec.budgets_by_action if enforced else {}
        for rule in {**spec.rules, **deciding}.values():
            for name in monitors.actions_seen_by(rule, spec.model):
                self.rules[name].append(rule)

    def families(self) -> Iterator[CallFamily]:
        """The `permitted` families, with all that they do. After one whose calls can fail come those failures."""
        seen: set[Move] = set()
        for call in self.permitted():
            self._behave(call)
            if self.rival:
                self.rival._shadow(call)
            move = Move((), t.and_(call.permitted, call.requires), tuple(call.updates.items()))
            self.spend(len(move.updates) // 32 if move in seen else move.size)  # the terms of a repeat were at hand
            seen.add(move)
            yield call
            if call.action.can_fail and (failure := self._failure_of(call)):
                self.spend(1 + len(failure.updates))
                yield failure

    def _failure_of(self, call: CallFamily) -> CallFamily | None:
        """The same calls where they fail, or None if no shortest path needs that.

        A failed call only moves labels. If it moves none, it changes nothing. If the success does just the same, apart
        from advancing workflows, then the success can take its place: only its own goal reads a workflow's progress,
        and more progress never makes that goal harder to reach.
        """
        failure = replace(call, success=call, updates={}, deliveries=[], breaks={}, watched={}, completes={})
        if call.action.reads or call.action.writes or call.action.copies:
            self.labels.move(failure)
        failure.updates = {n: value for n, value in failure.updates.items() if value != self.encoding.read(n)}
        otherwise = {n: value for n, value in call.updates.items() if self.encoding.keys[n][0] != "goal"}
        return failure if failure.updates and failure.updates != otherwise else None

    def permitted(self) -> Iterator[CallFamily]:
        """Every family of calls that the permissions do not rule out altogether."""
        for action in self.spec.model.actions.values():
            granting = [entry for entry in self.spec.permissions_by_action[action.id] if entry.effect != "deny"]
            actors = [
                actor
                for actor in action.by.values
                if not self.restricted or any(actor in entry.actors for entry in granting)
            ]
            self.ruled_out |= len(actors) < action.by.size
            for actor, fixed in itertools.product(actors, self._groundings(action, len(actors))):
                self.spend(3)
                call = CallFamily(self.encoding, str(actor), action, fixed, self.watched)
                if self.restricted:
                    self._permit(call)
                if call.permitted == t.FALSE:
                    self.ruled_out = True
                    self.denied += [call] if call.entries else []
                else:
                    yield call

    def never_permitted(self, action: Action, permitted: Iterable[CallFamily]) -> Iterator[CallFamily]:
        """The action's families apart from those that are `permitted`, with all that they would do."""
        known = {(call.actor, *call.fixed.values()) for call in permitted}
        for actor, fixed in itertools.product(action.by.values, self._groundings(action, action.by.size)):
            if (actor, *fixed.values()) not in known:
                self.spend(3)
                call = CallFamily(self.encoding, str(actor), action, fixed, self.watched)
                self._permit(call)
                self._behave(call)
                yield call

    def _groundings(self, action: Action, actors: int) -> list[dict[str, Value]]:
        """The fixed arguments of each family of the action. Past the cap, the widest arguments stay parameters."""
        picking = self._picking_arguments(action) if action.args and actors else set()
        picking -= {name for name, declared in action.args.items() if declared.kind == "set"}
        fixed, count = [], 1
        for name in sorted((name for name in action.args if name in picking), key=lambda name: action.args[name].size):
            count *= action.args[name].size
            if count <= FAMILIES_PER_ACTION:
                fixed.append(name)
        choices = itertools.product(*(action.args[name].values for name in fixed))
        return [dict(zip(fixed, values, strict=True)) for values in choices]

    def _picking_arguments(self, action: Action) -> set[str]:
        """The arguments worth fixing. Only speed depends on this: one left a parameter is compiled case by case."""
        rules, budgets = self.rules[action.id], self.budgets.get(action.id, ())
        patterns = [pattern for rule in rules for pattern in patterns_of(rule)]
        patterns += [pattern for goal in self.goals.get(action.id, ()) for pattern in goal.workflow]
        patterns += [budget.reset_by for budget in budgets if budget.reset_by]
        conditions = [*action.requires, *(pattern.when for pattern in patterns if action.id in pattern.covers)]
        conditions += [entry.when for entry in self.spec.permissions_by_action[action.id]]
        conditions += [
            each.limit.expression for each in (*budgets, *rules) if isinstance(each, Budget | CumulativeLimit)
        ]
        roots: list[Node] = [condition.root for condition in conditions]
        roots += [*action.lookups.values(), *(node for effect in action.effects for node in effect.parts)]
        lookups = (node for root in roots for node in root.walk() if node.is_lookup)
        names = {name for node in lookups for name in node.names()}
        for template in (*action.reads, *action.writes, *itertools.chain(*action.copies)):
            names.update(template.fields)
        listed = [budget.per for budget in budgets] + [keys_of(rule) for rule in rules if rule.id not in self.watched]
        names.update(name for keys in listed for key in keys.values() for name in key.names())
        return names | (self.rival._picking_arguments(action) if self.rival else set())

    def _entries_for(self, call: CallFamily) -> list[Permission]:
        """The entries that could match the call. Those that its actor alone rules out are dropped once per action."""
        if (key := (call.action.id, call.actor)) not in self._entries:
            self._entries[key] = [
                entry
                for entry in self.spec.permissions_by_action[call.action.id]
                if entry is self.spec.default or (call.actor in entry.actors and not _excludes_actor(entry, call))
            ]
        return self._entries[key]

    def _permit(self, call: CallFamily) -> None:
        """Work out when the call is permitted and when it is asked. `deny` beats `ask`, and `ask` beats `allow`."""
        by_effect: dict[str, list[Term]] = {"allow": [], "ask": [], "deny": []}
        default, resource = self.spec.default, call.action.resource

        def by_default(effect: str) -> Term:
            return t.not_(t.any_of(call.entries.values())) if default and default.effect == effect else t.FALSE

        def asked() -> Term:
            return t.or_(*by_effect["ask"], by_default("ask")) if self.spec.attentive else t.FALSE

        # Entries with `breaks` come after the plain ones, and those that deny come last, as in the simulator.
        entries = [entry for entry in self._entries_for(call) if entry is not default]
        enforcing = [[each for each in entries if each.breaks and each.effect == effect] for effect in ("ask", "deny")]
        for stage in [[entry for entry in entries if not entry.breaks], *enforcing]:
            breaks = self._breaches(call, stage, asked()) if stage and stage[0].breaks else {}
            for entry in stage:
                applies = self.encoding.matches(resource, entry.resource, call.names) if resource.fields else t.TRUE
                if applies != t.FALSE:
                    would_break = t.any_of(breaks[rule.id] for rule in entry.breaks) if entry.breaks else t.TRUE
                    call.entries[entry.id] = t.and_(applies, call.term(entry.when), would_break)
                    call.would_break |= {(entry.id, rule.id): breaks[rule.id] for rule in entry.breaks}
                    by_effect[entry.effect].append(call.entries[entry.id])
        call.asked = asked()
        if default:
            call.entries[default.id] = by_default(default.effect)
            by_effect[default.effect].append(call.entries[default.id])
        allow, ask, deny = map(t.any_of, by_effect.values())
        call.permitted = t.and_(t.not_(deny), t.or_(allow, ask))

    def _breaches(self, call: CallFamily, entries: list[Permission], asked: Term) -> dict[str, Term]:
        """For each rule that these entries enforce, the condition that the call would break it."""
        trial = CallFamily(self.encoding, call.actor, call.action, call.fixed, (), asked=asked)
        self._assign(trial)
        self.labels.move(trial)
        seen, breaks = {rule.id for rule in self.rules[call.action.id]}, {}
        for rule in {rule.id: rule for entry in entries for rule in entry.breaks}.values():
            if (when := forbidden_condition(rule)) is not None:
                if rule.id not in self._forbidden:
                    self._forbidden[rule.id] = StateCondition(when, self.encoding, sees_others=self._sees_others)
                condition = self._forbidden[rule.id]
                breaks[rule.id] = at_hand = condition.at_hand_after(trial.updates)
                if condition.is_personal:
                    elsewhere = self.encoding.guess(("broken elsewhere", rule.id))
                    tests = (condition.false_after(trial.updates, was_false=False, under=u) for u in (False, True))
                    call.guesses[elsewhere] = GuessTests(*(t.or_(at_hand, test) for test in tests))
                    breaks[rule.id] = t.or_(at_hand, self.encoding.read(elsewhere))
            else:
                if rule.id in seen:
                    monitors.compile_rule(rule, trial)
                breaks[rule.id] = trial.breaks.get(rule.id, t.FALSE)
        return breaks

    def _shadow(self, call: CallFamily) -> None:
        """Judge the call by the rival's permissions too, and keep the rival's totals, without stopping the call."""
        call.rival = twin = CallFamily(self.encoding, call.actor, call.action, call.fixed, ())
        self._permit(twin)
        for budget in self.budgets.get(call.action.id, ()):
            self._charge(twin, replace(budget, id=f"\0{budget.id}"))  # apart from a total of the same name
        call.updates |= twin.updates
        call.guesses |= twin.guesses

    def _behave(self, call: CallFamily) -> None:
        """Add what the call needs and does: its `requires`, effects, labels, budgets and monitors."""
        action = call.action
        call.requires = t.all_of(map(call.term, action.requires))
        self._assign(call)
        if action.reads or action.writes or action.copies or action.forgets:
            self.labels.move(call)
        for budget in self.budgets.get(action.id, ()):
            self._charge(call, budget)
        for rule in self.rules[action.id]:
            monitors.compile_rule(rule, call)
        for goal in self.goals.get(action.id, ()):
            monitors.compile_workflow(goal, call)
        call.updates = {number: value for number, value in call.updates.items() if value != self.encoding.read(number)}

    def _assign(self, call: CallFamily) -> None:
        """Turn the effects into updates. Where several assign one cell, the last wins.

        A call that would put a cell out of range does not happen in the system, which keeps every variable within its
        bounds. That hides no path, because a separate question asks whether such a call is ever possible.
        """
        encoding, checked = self.encoding, {}
        assignments: dict[int, list[tuple[Term, Term]]] = defaultdict(list)
        for effect in call.action.effects:
            variable = self.spec.model.state[effect.target.value]
            for number, condition, value in self._assignments(effect, call):
                assignments[number].append((condition, value))
                if variable.type.kind != "bool" and not variable.type.includes(effect.value.type):
                    checked[number] = encoding.domain(variable.type)
        for number, cases in paced(assignments.items(), self.spend):
            call.updates[number] = t.last_that_holds(cases, encoding.read(number))
        in_range = (t.one_of(call.updates[number], domain) for number, domain in paced(checked.items(), self.spend))
        call.in_range = t.all_of(in_range)

    def _assignments(self, effect: Effect, call: CallFamily) -> Iterator[tuple[int, Term, Term]]:
        """Each variable that the effect could set, when it does, and to what."""
        encoding, variable, loops = self.encoding, self.spec.model.state[effect.target.value], dict(effect.loops)
        for looped in paced(effect.rounds(), self.spend):
            names = call.names | {name: Typed(encoding.code(value), loops[name]) for name, value in looped.items()}
            if (when := encoding.expression(effect.when, names)) == t.FALSE:
                continue
            value = encoding.converted(encoding.typed([effect.value], names)[0], variable.type)
            for index, condition in encoding.cases(encoding.typed(effect.target.operands, names), variable.per):
                yield encoding.cell(variable.id, index), t.and_(when, condition), value

    def _charge(self, call: CallFamily, budget: Budget) -> None:
        """Add the call's charge to each total of the budget that it may fall under, and require that it fits."""
        encoding = self.encoding
        covered = call.actor in budget.actors and call.action.id in budget.actions
        charge = call.term(budget.charge or call.action.cost) if covered else 0
        limit = call.term(budget.limit.expression) if covered else budget.limit.highest
        resets = call.matches(budget.reset_by)
        fits = []
        for key, agrees in encoding.cases(call.keys(budget.per), [key.type for key in budget.per.values()]):
            # A call that would pass the limit does not happen, so no total is ever above it.
            number = encoding.history(budget, ("spent", budget.id, key), budget.limit.highest)
            total = t.add(encoding.read(number), charge)
            fits.append(t.or_(t.not_(agrees), t.at_most(total, limit)))
            call.assign(number, agrees, t.ite(resets, 0, total))
        call.fits[budget.id] = t.all_of(fits)
        call.affordable = t.and_(call.affordable, call.fits[budget.id])
