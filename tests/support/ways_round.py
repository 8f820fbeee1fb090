"""The reference for loopholes: a breadth-first search over the simulator for each kind, from the definitions alone.

The definitions leave a few corners open, such as whether a cell is "the cause" when a label had to change as well. So
there are two readings. What the `narrow` one finds is a loophole however the words are read, and what the wide one does
not find is none. Each difference is a test of `self.narrow` below. On most projects the two agree.
"""

import itertools
from collections import deque
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from policyfuzz.language.expressions.tree import evaluate
from policyfuzz.language.periods import wait_for
from policyfuzz.simulator.semantics import attempt, matching_permissions, would_do
from policyfuzz.simulator.state import State, bare_key, indexes
from policyfuzz.simulator.steps import Call
from support.naive import TooLargeError, conversation_names

AMOUNT = "amount"  # The tests give this name to every amount and to nothing else, so the search need not tell them.
NEW_CONVERSATION = "new_conversation"


class Try(NamedTuple):
    """A call in one state. `after` is the number of the state that it leads to, or None if it is refused."""

    call: Call
    step: object
    after: int | None
    is_unprompted: bool


class World:
    """Every reachable state of a project with listed types, in so many conversations, and every call in each."""

    def __init__(self, spec, conversations=1, limit=3000):
        # With a careless approver the simulator would not say who was asked, so `is_unprompted` reads the entries.
        self.spec = spec = replace(spec, rules={}, goals={})
        self.conversations = conversation_names(conversations) if spec.model.has_conversations else [None]
        self.calls = [
            Call(action.id, dict(zip(action.args, values, strict=True)), actor, conversation=name, failed=failed)
            for name in self.conversations
            for action in spec.model.actions.values()
            for actor in action.by.values
            for values in itertools.product(*(each.values for each in action.args.values()))
            for failed in (False, True)[: 1 + action.can_fail]
        ]
        self.states, self.depths, self.tries, self._numbers = [], [], [], {}
        self._facts = self._choices(lambda variable: variable.volatile)
        for start in self._choices(lambda variable: variable.unknown):
            self._number(State(spec.model).updated(start), 0)
        asking = {entry.id for entry in spec.entries if entry.effect == "ask"}
        for state, depth in zip(self.states, self.depths, strict=True):  # Both lists grow meanwhile.
            if len(self.states) * len(self.calls) > limit:
                raise TooLargeError
            self.tries.append([])
            for call in self.calls:
                step = attempt(spec, state, call, ())
                after = self._number(step.after, depth + 1) if step.happened else None
                self.tries[-1].append(Try(call, step, after, step.happened and asking.isdisjoint(step.permissions)))
            for period in spec.periods:
                self._number(attempt(spec, state, Call(wait_for(period)), ()).after, depth + 1)

    def _choices(self, is_free):
        """Every way to give a value to each cell of the free variables."""
        model = self.spec.model
        cells = {
            State(model).within(name)._cell_slot(variable.id, index): variable.type.values
            for variable in filter(is_free, model.state.values())
            for name in self.conversations
            for index in indexes(model, variable)
        }
        return [dict(zip(cells, values, strict=True)) for values in itertools.product(*cells.values())]

    def _number(self, state, depth):
        """Facts change without a step, so a new state brings all its variants with it, at the same depth."""
        totals = {slot: value for slot, value in state.slots.items() if slot[0] == "total"}
        if totals:  # All totals beyond a rule's limit behave alike.
            rules = self.spec.followed_rules
            state = state.updated({slot: min(n, rules[slot[1]].limit.highest + 1) for slot, n in totals.items()})
        if (key := frozenset(state.slots.items())) not in self._numbers:
            for variant in map(state.updated, self._facts):
                self._numbers[frozenset(variant.slots.items())] = len(self.states)
                self.states.append(variant)
                self.depths.append(depth)
        return self._numbers[key]


def shortest_loopholes(world, *, narrow):
    """The length of the shortest witness, by kind, entry and tool."""
    return _Search(world, narrow).run()


class _Search:
    def __init__(self, world, narrow):
        self.world, self.spec, self.narrow, self.found = world, world.spec, narrow, {}
        self.entries = {each.id: each for each in (*self.spec.entries, *self.spec.budgets)}
        self.own_calls = cache(self._own_calls)

    def run(self):
        for moment, tries in enumerate(self.world.tries):
            for call, step, _, is_unprompted in tries:
                for entry in () if is_unprompted or call.failed else self.stoppers(step.before, call):
                    self.note("unlock", entry, moment, call, self.unlock)
                    self.note("split", entry, moment, call, self.split)
                    self.note("detour", entry, moment, call, self.detour)
            for budget in self.spec.budgets:
                self.resets(budget, moment)
        return self.found

    def note(self, kind, entry, moment, call, search):
        key, setup = (kind, entry, self.action(call).tool), self.world.depths[moment]
        if setup + 1 < self.found.get(key, 1000) and (length := search(entry, moment, call)):
            self.found[key] = min(setup + length, self.found.get(key, 1000))

    def action(self, call):
        return self.spec.model.actions[call.action]

    def would_do(self, state, call):
        names = {**call.args, "actor": call.actor}
        return would_do(self.spec, state.within(call.conversation), self.action(call), names)

    def stoppers(self, state, call):
        """The ids of the entries and budgets that stop the call."""
        spec, action, state = self.spec, self.action(call), state.within(call.conversation)
        names = {**call.args, "actor": call.actor}
        if not all(evaluate(each.root, names, state) for each in action.requires):
            return []
        matching = matching_permissions(spec, state, action, names)
        denying, asking, allowing = (
            [each.id for each in matching if each.effect == effect and each is not spec.default]
            for effect in ("deny", "ask", "allow")
        )
        found = denying or asking
        is_open = spec.permissions is None or any(each is spec.default and each.effect == "allow" for each in matching)
        if not (is_open or asking or allowing):
            covering = [each for each in spec.permissions if call.actor in each.actors and action.id in each.actions]
            missed = [each.id for each in covering if each.effect == "allow"]
            if self.narrow:  # A deny entry, or a default that asks, may be taken to be all that stops the call.
                return found or ([] if spec.default else missed) if covering else ["default"]
            found = found + missed + ["default"] * (not denying and (not missed or spec.default is not None))
            if not spec.default:
                return found
        if denying or (asking and self.narrow):
            return found
        return found + [each.id for each in spec.budgets if self.is_over(each, state, call)]

    def charge(self, budget, state, call):
        """The key that the call is charged to, the charge and the limit. None if the budget does not cover the call."""
        if call.action not in budget.actions or call.actor not in budget.actors or call.failed:
            return None
        names, state = {**call.args, "actor": call.actor}, state.within(call.conversation)
        key = tuple(evaluate(each, names, state) for each in budget.per.values())
        amounts = (budget.charge or self.action(call).cost, budget.limit.expression)
        return key, *(evaluate(each.root, names, state) for each in amounts)

    def is_over(self, budget, state, call):
        if not (charged := self.charge(budget, state, call)):
            return False
        key, charge, limit = charged
        return state["spent", budget.id, state._key(budget, key)] + charge > limit

    def _own_calls(self, number, entry, actor, conversation):
        """The actor's unprompted calls in a state, each with whether it is meant to get past this entry."""
        meant = self.entries[entry].unlocked_by if entry in self.entries else ()
        return [
            (each, each.call.action in meant)
            for each in self.world.tries[number]
            if each.is_unprompted and each.call.actor == actor
            if NEW_CONVERSATION not in meant or each.call.conversation == conversation
        ]

    def ways(self, entry, moment, call, follow=lambda memory, _: memory, memory=(), *, any_last=False):
        """Each last call of a way round, with the way's length and what `follow` remembers of it, shortest first.

        `follow` gives None for a call that the way must not make. With `any_last`, its last call may be a meant one.
        """
        seen, queue = {(moment, memory)}, deque([(moment, memory, 1)])
        while queue:
            number, memory, length = queue.popleft()
            for made, is_meant in self.own_calls(number, entry, call.actor, call.conversation):
                if (any_last or not is_meant) and (remembered := follow(memory, made)) is not None:
                    yield made, remembered, length
                    if not is_meant and (made.after, remembered) not in seen:
                        seen.add((made.after, remembered))
                        queue.append((made.after, remembered, length + 1))

    def unlock(self, entry, moment, call):
        then, position = self.world.states[moment], self.world.calls.index(call)
        for made, _, length in self.ways(entry, moment, call):
            if self.world.tries[made.after][position].is_unprompted:
                now = self.world.states[made.after]
                cells_suffice = entry not in self.stoppers(_with_cells_of(now, then), call)
                cells_are_needed = entry in self.stoppers(_with_cells_of(then, now), call)
                if (all if self.narrow else any)((cells_suffice, cells_are_needed)):
                    return length + 1
        return None

    def split(self, entry, moment, call):
        if AMOUNT not in call.args or self.is_counted(call):
            return None
        whole, state = call.args[AMOUNT], self.world.states[moment]
        amounts = self.action(call).args[AMOUNT].values
        stopped = [n for n in amounts if entry in self.stoppers(state, replace(call, args={**call.args, AMOUNT: n}))]
        if all(n in stopped for n in amounts if n < whole):
            return None
        if self.narrow and any(n not in stopped for n in amounts if n > whole):
            return None

        def follow(memory, made):
            total, count = memory
            if not _is_piece(made.call, call):
                return None if self.narrow else memory
            amount = made.call.args[AMOUNT]
            if total + amount > whole or (self.narrow and amount in stopped):
                return None
            return total + amount, min(2, count + 1)

        ways = self.ways(entry, moment, call, follow, (0, 0))
        return next((length for _, memory, length in ways if memory == (whole, 2)), None)

    def is_counted(self, call):
        """Whether a budget or an enforced rule adds up the amounts of such calls."""

        def covers(entry):
            return call.action in entry.actions and call.actor in entry.actors

        charges = [each.charge or self.action(call).cost for each in self.spec.budgets if covers(each)]
        if any(each.text == AMOUNT for each in charges):
            return True
        enforced = (rule for entry in self.spec.entries if covers(entry) for rule in entry.breaks)
        limits = (rule for rule in enforced if rule.kind == "cumulative_limit")
        return any(rule.field == AMOUNT and call.action in rule.pattern.actions for rule in limits)

    def detour(self, entry, moment, call):
        step, variables = self.would_do(self.world.states[moment], call), self.spec.model.state
        changed = (slot for slot in step.before._differences(step.after) if slot[0] == "cell")
        wanted = {slot: step.after[slot] for slot in changed if not variables[slot[1]].ghost}
        if not wanted:
            return None
        whole, is_more = call.args.get(AMOUNT), -1

        def follow(total, made):
            """The sum of the amounts, for as long as the way is no more than a split."""
            if not _is_piece(made.call, call):
                return is_more
            if self.narrow or made.call.args == call.args:
                return None
            total += made.call.args[AMOUNT] if total != is_more else 0
            return total if total <= whole else is_more

        for made, total, length in self.ways(entry, moment, call, follow, 0):
            if total != whole and all(self.world.states[made.after][slot] == value for slot, value in wanted.items()):
                return length
        return None

    def resets(self, budget, begin):
        """From this state on, follow what one actor is charged for one key, whatever is cleared meanwhile."""
        state, setup = self.world.states[begin], self.world.depths[begin]
        if not (budget.reset_by or (budget.scope == "conversation" and len(self.world.conversations) > 1)):
            return
        totals = [(bare_key(slot[2]), n) for slot, n in state.slots.items() if slot[:2] == ("spent", budget.id)]
        for actor, conversation in itertools.product(budget.actors, self.world.conversations):
            for key in itertools.product(*(each.type.values for each in budget.per.values())):

                def follow(memory, made, key=key):
                    """What has been charged, and whether this call took it past the limit."""
                    total = memory[0]
                    own_key, charge, limit = self.charge(budget, made.step.before, made.call) or (None, 0, 0)
                    if own_key != key or not charge:
                        return total, False
                    is_past = total + charge > limit and not (self.narrow and total > limit)
                    return min(total + charge, budget.limit.highest + 1), is_past

                # The spending may have begun in the setup. In the narrow reading it must surely be the actor's own.
                spent = max((n for each, n in totals if each == key), default=0)
                if self.narrow:
                    is_own = "actor" in budget.per or len(budget.actors) == 1
                    spent = state["spent", budget.id, state.within(conversation)._key(budget, key)] if is_own else 0
                caller = Call("", actor=actor, conversation=conversation)
                ways = self.ways(budget.id, begin, caller, follow, (spent, False), any_last=not self.narrow)
                for made, (_, is_past), length in ways:
                    if is_past:
                        name = "reset", budget.id, made.step.tool
                        self.found[name] = min(setup + length, self.found.get(name, 1000))


def _is_piece(call, whole):
    """Whether it is the same call, but perhaps for its amount and its conversation."""
    same_ids = {**call.args, AMOUNT: 0} == {**whole.args, AMOUNT: 0}
    return call.action == whole.action and same_ids and not call.failed


def _with_cells_of(source, state):
    return state.updated({slot: source[slot] for slot in state._differences(source) if slot[0] == "cell"})
