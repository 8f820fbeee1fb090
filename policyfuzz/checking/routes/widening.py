"""Say how a route is wider today than when it was accepted.

The argument is a simulation. Take a run of today's project that takes the route, and drop the calls that serve none of
the needs that the route had then. If each call that is left was permitted in the same state, has the same effects, and
is charged no less, what remains is a run that was accepted. Each test here is one step of that argument. A test that
cannot be decided fails.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from policyfuzz.base.text import join_words
from policyfuzz.checking.routes.dependencies import (
    ALLOW,
    ARRIVALS,
    ASK,
    CONTEXT,
    DENY,
    Dependencies,
    Need,
    RouteCone,
    Transfer,
    carried,
    enforced_on,
    has_one_memory,
    meaning_of,
    remembered_by,
)
from policyfuzz.checking.run import Clock
from policyfuzz.engines.protocol import StoppedError
from policyfuzz.language import spec as rules
from policyfuzz.language.baseline import RouteKey
from policyfuzz.language.expressions.tree import ACTOR, ALWAYS, Effect, Keys, Node, literal
from policyfuzz.language.periods import PERIODS, Period
from policyfuzz.language.spec import Action, Budget, Pattern, Rule, Spec, Store, Variable, expressions_of, has_history
from policyfuzz.language.values import Type

if TYPE_CHECKING:
    from policyfuzz.checking.routes.implication import Prover, Reading

Test = Callable[["Reading", "Reading"], Any]  # a formula, from the earlier and the present reading of a call
Scoped = Variable | Store | Budget | Rule
_NEVER = literal(False)
_SCOPES = {"shared": "shared by all conversations", "conversation": "separate for each conversation"}


class Widening:
    """`live` holds today's open routes. A new action that has one of its own is reported there, and only there."""

    def __init__(self, then: Spec, now: Spec, live: Collection[RouteKey], clock: Clock) -> None:
        self.then, self.now, self._live, self._clock = then, now, live, clock
        has_one_context = len(set(map(now.model.holder, now.model.actors))) == 1 and not now.model.has_conversations
        one_memory = has_one_memory(then) and has_one_context
        self._old, self._new = (Dependencies(each, one_memory=one_memory) for each in (then, now))
        # A draft has thousands of routes, and nearly all of them share these answers.
        self._about_calls = cache(lambda name: list(self._wider_calls(name)))
        self._about_slice = cache(lambda *key: list(self._wider_slice(*key)))
        self._about_budget = cache(self._looser_budget)
        self._about_history = cache(lambda *key: list(self._wider_history(*key)))
        self._about_scopes = cache(lambda needs: list(self._wider_scopes(needs)))
        self._freest = cache(self._freest_reader)
        self._can_happen = cache(lambda name: self._example(name, lambda old, new: True) is not None)

    def of(self, key: RouteKey, rule_id: str) -> tuple[str, ...]:
        """A sentence for each thing that has widened. `rule_id` is the rule's id today."""
        try:
            return self._widened(key, rule_id)
        except StoppedError:
            return ("the run was stopped before this route was compared with the baseline, so it counts as wider",)

    def _widened(self, key: RouteKey, rule_id: str) -> tuple[str, ...]:
        old, new = self.then.rules.get(key.rule), self.now.rules[rule_id]
        if old is None:
            return (f"the baseline does not say how rule {key.rule} stood",)
        if changed := _changed_terms(old, new):
            return (f"rule {rule_id} has another {changed}",)
        if moved := self._moved_period(getattr(new, "period", None)):
            return (f"rule {rule_id} {moved}",)
        if self.now.model.has_conversations and not self.then.model.has_conversations:
            return ("any number of conversations can now take it, and it was accepted for one",)
        behind, known = self._old.behind(key), {action.id for action in self._old.harmful(key)}
        harmful = self._new.harmful(key)
        callers = frozenset(actor for name in known for actor in self._old.callers(name))
        found = list(self._wider_state_rule(old, new))
        for action in harmful:
            if action.id in known:
                found += self._wider_action(action.id, behind.needs)
                found += self._wider_breach(old, new, action.id)
                found += self._wider_delivery(key, action, behind.needs, callers)
            elif self._can_happen(action.id):
                found.append(f"{action.id} can now take it")
        found += self._about_slice(behind, callers, key.by is not None)
        found += self._about_history(old.id, rule_id)
        found += self._about_scopes(behind.needs)
        for budget in (each for each in self.then.budgets if Need("budget", each.id) in behind.needs):
            found += self._about_budget(budget.id, (behind.actions | known).intersection(budget.actions))
        return tuple(dict.fromkeys(found))

    # Questions for Z3. Most checks ask none, since what is written the same way needs no proof.

    @cached_property
    def _fixed(self) -> frozenset[str]:
        """The variables that keep a known value throughout, in each version that has them."""
        states = self.then.model.state, self.now.model.state
        varying = {*self._old.writers, *self._new.writers, *self.then.model.unknowns, *self.now.model.unknowns}
        return frozenset(name for state in states for name in state if name not in varying)

    @cached_property
    def _changed(self) -> frozenset[str]:
        old, new = self.then.model.state, self.now.model.state
        return frozenset(name for name in self._fixed & old.keys() & new.keys() if _starts_apart(old[name], new[name]))

    @cached_property
    def _prover(self) -> Prover:
        from policyfuzz.checking.routes.implication import Prover

        return Prover(self._fixed, self._changed, self._clock)

    def _constants_in(self, nodes: Iterable[Node]) -> list[str]:
        """Those whose values have changed."""
        cells = (each.value for node in nodes for each in node.walk() if each.op == "cell") if self._changed else ()
        return sorted(self._changed.intersection(cells))

    def _because(self, nodes: Iterable[Node]) -> str:
        return f" (the value of {join_words(names)} has changed)" if (names := self._constants_in(nodes)) else ""

    def _example(self, name: str | None, test: Test, actors: Iterable[str] | None = None) -> str | None:
        """About a call of the action that can happen today and meets the test; None if there is no such call."""
        action = self.now.model.actions.get(name) if name is not None else None
        if actors is None:
            actors = [""] if name is None else self._new.callers(name)
        for actor in actors:
            from policyfuzz.checking.routes.implication import Reading

            prover = self._prover
            old, new = Reading(prover, self.then, actor), Reading(prover, self.now, actor)
            plain = {key: each for key, each in (action.args if action else {}).items() if each.kind != "set"}
            facts = [test(old, new), *(prover.within(new.argument(key), each) for key, each in plain.items())]
            if action:
                facts += [new.decision(action) != DENY, *(new.truth(each.root) for each in action.requires)]
            shown = {key: (new.argument(key), each) for key, each in plain.items() if not each.open_name}
            if (example := prover.example([*facts, *new.facts], shown)) is not None:
                return example
        return None

    def _can_differ(self, name: str | None, old: Node, new: Node, how: Callable[[Any, Any], Any]) -> bool:
        """Whether some call of the action gives the two expressions values that stand in this relation."""
        if old == new and not self._constants_in([old]):
            return False
        return self._example(name, lambda a, b: how(a.value(old), b.value(new))) is not None

    # Who may make which calls.

    def _wider_calls(self, name: str) -> Iterator[str]:
        old, new = self.then.model.actions[name], self.now.model.actions[name]
        callers, earlier = self._new.callers(name), set(self._old.callers(name))
        others = [actor for actor in callers if actor not in earlier]
        if added := [actor for actor in others if self._example(name, lambda a, b: True, [actor]) is not None]:
            yield f"{join_words(added)} may now call {name}"
        callers = [actor for actor in callers if actor in earlier]
        wider = [key for key in old.args if key in new.args and self._is_wider_argument(name, key, old.args[key])]
        yield from (f"{key} of {name} can now be {new.args[key]}, and was {old.args[key]}" for key in wider)
        entries = self.then.permissions_by_action[name]
        conditions = [each.when.root for each in entries] + [*old.lookups.values()]
        conditions += [node for each in entries for rule in each.breaks for node in expressions_of(rule)]
        if _enforcement(self.then, old) != _enforcement(self.now, new) or self._constants_in(conditions):
            for actor in callers:
                yield from (each + self._because(conditions) for each in self._wider_decisions(old, new, actor))
        for condition in old.requires:
            root = condition.root
            is_kept = any(root == each.root for each in new.requires) and not self._constants_in([root])
            if not is_kept and self._can_differ(name, root, ALWAYS.root, _is_higher):
                yield f"{name} no longer requires {condition.text}{self._because([root])}"

    def _is_wider_argument(self, name: str, key: str, old: Type) -> bool:
        new = self.now.model.actions[name].args[key]
        if old.includes(new):
            return False
        if "set" in (old.kind, new.kind) or (old.element.kind == "bool") != (new.element.kind == "bool"):
            return self._can_happen(name)
        return self._example(name, lambda a, b: ~self._prover.within(b.argument(key), old)) is not None

    def _wider_decisions(self, old: Action, new: Action, actor: str) -> Iterator[str]:
        if self._new.decisions(new.id, actor)[1] <= self._old.decisions(old.id, actor)[0]:
            return
        if (example := self._example(new.id, lambda a, b: a.decision(old) == DENY, [actor])) is not None:
            yield f"{actor} may now make calls of {new.id} that were refused{example}"

        def is_unasked(earlier: Reading, present: Reading) -> Any:
            return (earlier.decision(old) == ASK) & (present.decision(new) == ALLOW)

        if (example := self._example(new.id, is_unasked, [actor])) is not None:
            cause = "" if self.now.attentive else "the approver is careless, so "
            yield f"{cause}{actor} may now make calls of {new.id} without approval{example}"

    # What the calls do.

    def _wider_action(self, name: str, needs: frozenset[Need]) -> Iterator[str]:
        old, new = self.then.model.actions[name], self.now.model.actions.get(name)
        if new is None:
            return
        yield from self._about_calls(name)
        if new.can_fail and not old.can_fail and self._can_happen(name):
            yield f"{name} can now fail"
        for variable in sorted({effect.target.value for effect in (*old.effects, *new.effects)}):
            before, after = _effects_on(old, variable), _effects_on(new, variable)
            if Need("cell", variable) in needs and self._effects_differ(name, before, after):
                parts = (part for effect in before for part in effect.parts[1:])
                yield f"{name} now changes {variable} in another way{self._because(parts)}"
        if self._labels_differ(old, new, needs) and self._can_happen(name):
            yield f"{name} now moves labels in another way"

    def _effects_differ(self, name: str, old: list[Effect], new: list[Effect]) -> bool:
        if [(each.loops, len(each.target.operands)) for each in old] != [
            (each.loops, len(each.target.operands)) for each in new
        ]:
            return self._can_happen(name)
        return any(
            self._can_differ(name, *pair, _is_other)
            for a, b in zip(old, new, strict=True)
            for pair in zip((*a.target.operands, a.value, a.when), (*b.target.operands, b.value, b.when), strict=True)
        )

    def _keeps_more(self) -> bool:
        """Whether a call that forgets now leaves some actor a label that it used to take away."""
        then, now = self.then.model, self.now.model
        return any(now.kept_labels(name) - then.kept_labels(name) for name in then.actors if name in now.actors)

    def _labels_differ(self, old: Action, new: Action, needs: frozenset[Need]) -> bool:
        """Apart from further transfers, which are found from the needs that they serve."""
        lost = {need.name for need in needs if need.kind == "loss"}
        is_gain_needed = any(need.kind in ARRIVALS for need in needs)
        if is_gain_needed and old.forgets and (not new.forgets or self._keeps_more()):
            return True
        transfers = self._old.transfers(old.id)
        if lost and (lost & new.redacts - old.redacts or set(transfers) - set(self._new.transfers(old.id))):
            return True
        fields = {field for each in transfers for end in (each.source, each.target) if end for field in end.fields}
        cells = (node for text, node in old.lookups.items() if text in fields)
        return bool(lost or is_gain_needed) and bool(self._constants_in(cells))

    def _wider_slice(self, behind: RouteCone, callers: frozenset[str], has_calls: bool) -> Iterator[str]:
        for name in sorted(behind.actions):
            yield from self._wider_action(name, behind.needs)
        if any(need.kind == "hold" for need in behind.needs):  # then an earlier caller may be the one to want a label
            callers = callers.union(*(self._old.callers(name) for name in behind.actions))
        for need in sorted(behind.needs, key=str):
            yield from self._wider_start(need, behind.needs, callers)
            if has_calls:
                newcomers = sorted(set(self._newcomers(need, behind, callers)))
                if names := join_words(name for name in newcomers if self._can_happen(name)):
                    deed = {"cell": "change", "loss": "clear the label"}.get(need.kind, "pass on the label")
                    yield f"{names} can now {deed} {need.name}"

    def _wider_start(self, need: Need, needs: frozenset[Need], callers: frozenset[str]) -> Iterator[str]:
        old, new = self.then.model, self.now.model
        if need.kind == "cell" and need.name not in self._fixed:
            before, after = old.state[need.name], new.state.get(need.name)
            if after is None or _starts_apart(before, after):
                yield f"{need.name} no longer starts as it did"
            elif after.volatile and not before.volatile:
                yield f"{need.name} is now volatile, so it can change between two calls"
            elif not before.type.includes(after.type):
                yield f"{need.name} can now be {after.type}, and was {before.type}"
        if need.kind in ("cell", "budget", "history"):
            return
        actors = [name for name in old.actors if name in new.actors]
        sharing = {(old.holder(name), new.holder(name)) for name in actors}
        if len(sharing) > len({pair[need.kind != "loss"] for pair in sharing}):
            yield "other actors now share a context"
        held, holding = self._old.starts_with(need), self._new.starts_with(need)
        if need.kind == "loss":
            gone = (name for name in held if name not in holding and (name in new.stores or name in new.actors))
            yield from (f"{name} no longer starts with the label {need.name}" for name in gone)
            return
        for name in holding:
            is_new = name not in held and self._new.holder(name) == need.holder and name in (*old.stores, *actors)
            if is_new and self._freest(need._replace(holder=CONTEXT), needs, callers) < ALLOW:
                yield f"{name} now starts with the label {need.name}"

    def _newcomers(self, need: Need, behind: RouteCone, callers: frozenset[str]) -> Iterator[str]:
        """The actions that serve the need today and did not then, unless an earlier one did as much as freely."""
        if need.kind in ARRIVALS:
            earlier = set(self._old.transfers_for(need))
            added = (each for each in self._new.transfers_for(need) if each not in earlier)
            yield from (each.action for each in added if not self._adds_nothing(each, need, behind.needs, callers))
        elif need.kind in ("cell", "loss"):  # a new reset is found with its budget, a new approval with its rule
            known = [name for name, _ in self._old.suppliers(need)]
            for name in (name for name, _ in self._new.suppliers(need) if name not in known):
                if need.kind == "loss" or not any(self._sets_alike(each, name, behind.needs) for each in known):
                    yield name

    def _most(self, name: str) -> int:
        return max((self._new.decisions(name, actor)[1] for actor in self._new.callers(name)), default=DENY)

    def _assured(self, name: str, actor: str) -> int:
        """What the actor could count on for any call of the action, at any time."""
        is_bounded = self.then.model.actions[name].requires or self._old.budgets_on(name)
        return DENY if is_bounded or actor not in self.then.model.actors else self._old.decisions(name, actor)[0]

    def _sets_alike(self, earlier: str, name: str, needs: frozenset[Need]) -> bool:
        """Whether the new action only sets cells to the values that an earlier one could set them to at will."""
        old, new = (
            [each.parts for each in action.effects if Need("cell", each.target.value) in needs]
            for action in (self.then.model.actions[earlier], self.now.model.actions[name])
        )
        is_plain = all(not target.operands and value.op == when.op == "literal" for target, value, when in new)
        is_free = all(self._assured(earlier, actor) >= self._most(name) for actor in self._new.callers(name))
        return old == new and is_plain and is_free

    def _adds_nothing(self, transfer: Transfer, need: Need, needs: frozenset[Need], callers: frozenset[str]) -> bool:
        return self._freest(need._replace(holder=CONTEXT), needs, callers) >= self._most(transfer.action)

    def _freest_reader(self, need: Need, needs: frozenset[Need], callers: frozenset[str]) -> int:
        """How freely each of the callers could already pick up the label, by one call that does it no harm."""
        if need.kind == "gain":
            return DENY
        starting = set(self._old.starts_with(need))
        spoiled = {holder for each in needs if each.kind == "loss" for holder in self._spoiled(each.name)}
        readers = []
        for each in self._old.transfers_for(need):
            action = self.then.model.actions[each.action]
            is_plain = not (action.lookups or action.forgets or spoiled.intersection(action.sources))
            is_idle = not any(Need("cell", effect.target.value) in needs for effect in action.effects)
            if is_plain and is_idle and each.sources & starting and each.source and ACTOR not in each.source.fields:
                readers.append(action.id)
        own = ([self._assured(name, actor) for name in readers] for actor in callers - starting)
        return min((max(each, default=DENY) for each in own), default=ALLOW)

    def _spoiled(self, label: str) -> Collection[str]:
        return self._old.may_hold(Need("carry", label))

    def _wider_delivery(
        self, key: RouteKey, action: Action, needs: frozenset[Need], callers: frozenset[str]
    ) -> Iterator[str]:
        for need in carried(self.then.rules[key.rule], key):
            earlier = {each for each in self._old.transfers(action.id) if self._old.passes_on(each, need.name)}
            for each in self._new.transfers(action.id):
                if key.sink not in each.targets or each in earlier or not self._new.passes_on(each, need.name):
                    continue
                is_loaded = not each.sources.isdisjoint(self._new.may_hold(need))
                if is_loaded and (each.source is None or not self._adds_nothing(each, need, needs, callers)):
                    yield f"{action.id} can now pass on the label {need.name} in another way"

    # What conversations share. A run of one conversation is a run of many, whatever the scopes were.

    def _is_rescoped(self, old: Scoped, new: Scoped) -> bool:
        return self.now.model.has_conversations and old.scope != new.scope

    def _wider_scopes(self, needs: frozenset[Need]) -> Iterator[str]:
        """A shared flag opens other conversations, and one for each lets every conversation start afresh."""
        old, new = self.then.model, self.now.model
        for name in sorted({need.name for need in needs if need.kind == "cell"} - self._fixed):
            if name in new.state and self._is_rescoped(old.state[name], new.state[name]):
                yield f"{name} is now {_SCOPES[new.state[name].scope]}"
        # A shared store holds more labels, which helps what needs them there and hinders what needs them gone.
        filled = {need.holder for need in needs if need.kind in ARRIVALS}
        spoiled = {holder for need in needs if need.kind == "loss" for holder in self._spoiled(need.name)}
        for name, store in new.stores.items():
            is_helpful = name in (filled if store.scope == "shared" else spoiled)
            if is_helpful and name in old.stores and self._is_rescoped(old.stores[name], store):
                yield f"{name} is now {_SCOPES[store.scope]}"

    # Budgets.

    def _looser_budget(self, budget_id: str, actions: frozenset[str]) -> list[str]:
        """Any of today's budgets will do in its place, whatever it is called."""
        old = next(each for each in self.then.budgets if each.id == budget_id)
        names = [name for name in sorted(actions) if old in self._old.budgets_on(name)]
        names = [name for name in names if old.actors.intersection(self._new.callers(name))]
        related = [each for each in self.now.budgets if not set(names).isdisjoint(each.actions)]
        related.sort(key=lambda each: each.id != budget_id)
        if any(next(self._budget_faults(old, each, names), None) is None for each in related):
            return []
        if not any(map(self._can_happen, names)):
            return []
        # Ids that go by position shift when a budget is deleted, so a namesake that is another's twin is no successor.
        others = [replace(each, id="", description="", message="") for each in self.then.budgets if each is not old]
        fresh = (each for each in related if replace(each, id="", description="", message="") not in others)
        successor = next(fresh, None)
        faults = self._budget_faults(old, successor, names) if successor else ["is gone"]
        return [f"budget {budget_id} {fault}" for fault in faults]

    def _budget_faults(self, old: Budget, new: Budget, names: list[str]) -> Iterator[str]:
        """With none, each total of `new` is always at least that of `old`, and is held to a limit that is no higher."""
        limits = old.limit.expression.root, new.limit.expression.root
        for name in names:
            charged = [actor for actor in self._new.callers(name) if actor in old.actors]
            free = [actor for actor in charged if name not in new.actions or actor not in new.actors]
            if self._example(name, lambda a, b: True, free) is not None:
                yield f"no longer charges {join_words(free)} for {name}"
            if name not in new.actions:
                continue
            if self._can_differ(name, *limits, _is_higher):
                yield f"now has the limit {new.limit}, and had {old.limit}{self._because(limits)}"
            before = old.charge or self.then.model.actions[name].cost
            after = new.charge or self.now.model.actions[name].cost
            if self._can_differ(name, before.root, after.root, _is_lower):
                yield f"now charges {after.text} for {name}, and charged {before.text}"
        if new.period and (old.period is None or PERIODS.index(new.period) < PERIODS.index(old.period)):
            yield f"now starts again each {new.period}, and {f'did each {old.period}' if old.period else 'never did'}"
        elif old.period and (moved := self._moved_period(new.period)):
            yield moved
        # In a shared total, one conversation's reset clears what the others have spent.
        if self._is_rescoped(old, new) and (new.scope == "conversation" or new.reset_by):
            yield f"is now {_SCOPES[new.scope]}"
        if split := self._other_keys(new.per, old.per):
            yield f"is now split by {join_words(split)}"
        for name in new.reset_by.actions if new.reset_by else ():
            # A reset that names fewer keys clears more totals.
            clears_more = bool(self._keys_named(self.then, name, old) - self._keys_named(self.now, name, new))
            before_when = _NEVER if clears_more else _when(old.reset_by, name)
            if self._can_differ(name, before_when, _when(new.reset_by, name), _is_higher):
                yield f"is now reset by {name}" + (" in more cases" if _when(old.reset_by, name) != _NEVER else "")

    def _moved_period(self, period: Period | None) -> str:
        """In another time zone a total starts again in the middle of what was one period."""
        old, new = self.then.model.timezone, self.now.model.timezone
        return f"now goes by the {period}s of {new}, and went by those of {old}" if period and old != new else ""

    def _other_keys(self, keys: Keys, known: Keys) -> list[str]:
        same = {node.untyped() for node in known.values() if not self._constants_in([node])}
        return [text for text, node in keys.items() if node.untyped() not in same]

    @staticmethod
    def _keys_named(spec: Spec, name: str, budget: Budget) -> set[object]:
        fields = spec.model.actions[name].fields if name in spec.model.actions else {}
        return {node.untyped() for node in budget.per.values() if all(each in fields for each in node.names())}

    # The rule itself. Whatever breaks it today must have broken it then.

    def _wider_state_rule(self, old: Rule, new: Rule) -> Iterator[str]:
        before, after = rules.forbidden_condition(old), rules.forbidden_condition(new)
        if before and after and self._can_differ(None, before.root, after.root, _is_higher):
            yield f"rule {new.id} now forbids more states{self._because([before.root])}"

    def _wider_breach(self, old: Rule, new: Rule, name: str) -> Iterator[str]:
        if not has_history(old):
            for before, after in zip(rules.patterns_of(old), rules.patterns_of(new), strict=True):
                if self._can_differ(name, _when(before, name), _when(after, name), _is_higher):
                    yield f"rule {new.id} now covers more calls of {name}{self._because([before.when.root])}"

    def _wider_history(self, old_id: str, new_id: str) -> Iterator[str]:
        old, new = self.then.rules[old_id], self.now.rules[new_id]
        if not has_history(old):
            return
        known = dict.fromkeys(remembered_by(old, self.then.model))
        for name in known | dict.fromkeys(remembered_by(new, self.now.model)):
            is_reported = name not in known and RouteKey(new_id, None, name, None) in self._live
            if is_reported or name not in self.now.model.actions:
                continue
            for before, after, how in zip(
                self._roles(self.then, old, name), self._roles(self.now, new, name), _directions(old), strict=True
            ):
                if (name in known or how is _is_higher) and self._can_differ(name, before, after, how):
                    yield f"rule {new_id} now counts calls of {name} in another way{self._because([before])}"
            if isinstance(old, rules.CumulativeLimit) and isinstance(new, rules.CumulativeLimit):
                limits = old.limit.expression.root, new.limit.expression.root
                if name in new.pattern.covers and self._can_differ(name, *limits, _is_lower):
                    yield f"rule {new_id} now has the limit {new.limit}, and had {old.limit}{self._because(limits)}"
        keys, earlier = rules.keys_of(new), rules.keys_of(old)
        is_finer = self._other_keys(keys, earlier) and isinstance(old, rules.ApprovalRequired)
        is_coarser = self._other_keys(earlier, keys) and not isinstance(old, rules.ApprovalRequired)
        is_cleared = getattr(old, "unless", None) or isinstance(old, rules.ApprovalRequired)
        if self._is_rescoped(old, new) and (new.scope == "shared" or is_cleared):
            yield f"the history of rule {new_id} is now {_SCOPES[new.scope]}"
        if is_finer or is_coarser or (is_cleared and keys.keys() != earlier.keys()):
            yield f"rule {new_id} now groups calls by {join_words(keys) or 'nothing'}"

    @staticmethod
    def _roles(spec: Spec, rule: Rule, name: str) -> list[Node]:
        """For each part that a call can play in the rule's history, when a call of this action plays it."""
        if isinstance(rule, rules.CapabilityCombination):
            carries = spec.model.actions[name].capabilities if name in spec.model.actions else ()
            return [literal(each in carries) for each in sorted(rule.capabilities)]
        if isinstance(rule, rules.SequenceRestriction):
            return [_when(each, name) for each in (rule.unless, *rule.sequence)]
        if isinstance(rule, rules.ApprovalRequired):
            return [_when(each, name) for each in (rule.approved_by, rule.revoked_by, rule.pattern)]
        return [_when(each, name) for each in rules.patterns_of(rule)]


def _directions(rule: Rule) -> list[Callable[[Any, Any], Any]]:
    """For each of `_roles`, the change that makes a breach easier. Only `unless` and an approval work against one."""
    if isinstance(rule, rules.SequenceRestriction):
        return [_is_lower, *[_is_higher] * len(rule.sequence)]
    if isinstance(rule, rules.ApprovalRequired):
        return [_is_lower, _is_higher, _is_higher]
    return [_is_higher] * (len(rule.capabilities) if isinstance(rule, rules.CapabilityCombination) else 1)


def _changed_terms(old: Rule, new: Rule) -> str:
    """The keys of a rule, apart from its conditions, that have changed other than to make it harder to break."""
    if old.kind != new.kind:
        return "kind"
    changed = {key: getattr(old, key, None) != getattr(new, key, None) for key in ("label", "field", "period")}
    for key in ("independent", "across_actors"):
        changed[key] = getattr(new, key, False) > getattr(old, key, False)
    changed["reusable"] = getattr(new, "reusable", False) < getattr(old, "reusable", False)
    changed["influenced_by"] = getattr(old, "influenced_by", None) not in (None, getattr(new, "influenced_by", None))
    changed["capabilities"] = sorted(getattr(old, "capabilities", ())) != sorted(getattr(new, "capabilities", ()))
    changed["sequence"] = len(getattr(old, "sequence", ())) != len(getattr(new, "sequence", ()))
    changed["approved_by"] = has_history(old) != has_history(new)
    return join_words(repr(key) for key, differs in changed.items() if differs)


def _is_higher(old: Any, new: Any) -> Any:
    """Of two conditions, this says that only the new one is true."""
    return new > old


def _is_lower(old: Any, new: Any) -> Any:
    return new < old


def _is_other(old: Any, new: Any) -> Any:
    return new != old


def _when(pattern: Pattern | None, action: str) -> Node:
    return pattern.when.root if pattern and action in pattern.covers else _NEVER


def _effects_on(action: Action, variable: str) -> list[Effect]:
    return [effect for effect in action.effects if effect.target.value == variable]


def _enforcement(spec: Spec, action: Action) -> object:
    """All that decides whether a call of the action is permitted, in a form that is quick to compare."""

    def enforced(entry: rules.Permission) -> frozenset[object]:
        return frozenset(meaning_of(rule, spec.model) for rule in enforced_on(entry, action, spec.model))

    entries = {
        (each.effect, each.actors, each.resource, each.when.root, enforced(each), each is spec.default)
        for each in spec.permissions_by_action[action.id]
    }
    return spec.permissions is None, spec.attentive, entries, action.resource


def _starts_apart(old: Variable, new: Variable) -> bool:
    """Whether the variable can now start in a way that it could not."""
    if len(old.per) != len(new.per) or old.unknown or new.unknown:
        return len(old.per) != len(new.per) or not old.unknown
    listed = {*old.overrides, *new.overrides}
    return old.default != new.default or any(old.initial(index) != new.initial(index) for index in listed)
