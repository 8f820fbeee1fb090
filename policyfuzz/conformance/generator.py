"""Generate seeded sequences of well-typed calls: mostly ones that happen, and many at the edge of being refused.

This is boundary-value testing. `Landmarks` finds the numbers that a call is measured against, since real code tends to
be off by one near them.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from policyfuzz.language.expressions.tree import ACTOR, Node, evaluate
from policyfuzz.language.periods import wait_for
from policyfuzz.language.spec import Action, CumulativeLimit, Spec, patterns_of
from policyfuzz.language.values import Plain, Type, Value, as_set
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.starts import start_data, started, with_facts
from policyfuzz.simulator.state import State, indexes
from policyfuzz.simulator.steps import Call, Refusal, Step

_TRIES = 12  # to find a call that happens
_CHANGES = 30  # of one argument at a time, in the search for an aimed call
_WAITS = 20  # in one sequence: too few for a clock that starts with a month to run into the next day or month
_TOGGLES = 32  # members of one set that are tried in the search for an edge

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


class Sequences:
    """Generates the sequences of calls for one project.

    `incomplete` describes the first call left out because the model does not say where it leads. The calls are
    spread over `conversations`, if any are given.
    """

    def __init__(self, spec: Spec, seed: int, conversations: Sequence[str] = ()) -> None:
        self._spec, self._random, self._conversations = spec, random.Random(seed), conversations
        self._actions = list(spec.model.actions.values())
        self._volatile = [each for each in spec.model.state.values() if each.volatile]
        self._landmarks = {action.id: Landmarks(spec, action) for action in self._actions}
        # How often a call failed only this one of an action's conditions, or with None, met them all.
        guarded = [action for action in self._actions if action.args and len(action.requires) > 1]
        self._aims = {(action.id, failed): 0 for action in guarded for failed in (None, *range(len(action.requires)))}
        self.incomplete = ""

    def begin(self) -> Spec:
        """The project for the next sequence, with new values in its unknown cells."""
        model = self._spec.model
        if model.unknowns:
            unknown = [model.state[name] for name in model.unknowns]
            cells = {
                (each.id, index): self._start_value(each.type) for each in unknown for index in indexes(model, each)
            }
            for state in map(State(model).within, self._conversations[1:]):
                own = [each for each in unknown if model.is_per_conversation(each)]
                slots = ((state._cell_slot(each.id, index), each) for each in own for index in indexes(model, each))
                cells |= {slot[1:]: self._start_value(each.type) for slot, each in slots}
            self._spec = started(self._spec, start_data(cells, model.ids))
        return self._spec

    def _start_value(self, declared: Type) -> Value:
        """Often at an end of a range, where a value taken at random would hardly ever be."""
        value = self._value(declared)
        if _is_in_a_range(declared, value) and self._random.random() < 0.3:
            return self._random.choice((declared.element.low, declared.element.high))
        return value

    def draw(self, length: int) -> list[Call]:
        actions, chance = self._actions, self._random.random
        if actions and chance() < 0.5:  # leaving actions out lets the others pile up
            actions = self._random.sample(actions, self._random.randint(1, len(actions)))
        calls: list[Call] = []
        state = State(self._spec.model)
        waits = 0
        for _ in range(length if actions else 0):
            if self._spec.periods and waits < _WAITS and chance() < 0.12:
                calls.append(Call(wait_for(self._random.choice(self._spec.periods))))
                state, waits = self._try(state, calls[-1]).after.within(state._conversation), waits + 1
                continue
            if self._conversations and chance() < 0.3:  # a conversation needs a few calls in a row to get anywhere
                state = state.within(self._random.choice(self._conversations))
            facts = self._facts() if self._volatile and chance() < 0.3 else {}
            met = with_facts(state, facts)
            call = self._aimed(met) if self._aims and chance() < 0.3 else None
            call = replace(call or self._ordinary(actions, calls, met), facts=facts)
            if self._spec.model.actions[call.action].can_fail and chance() < 0.15:
                call = replace(call, failed=True)
            step = self._try(state, call)
            if step.refusal is Refusal.OUT_OF_RANGE:
                self.incomplete = self.incomplete or f"after {call}, {step.reason}"
            else:
                calls.append(call)
                state = step.after
        return calls

    def _facts(self) -> dict[str, Any]:
        """New values for some cells of one volatile variable."""
        variable = self._random.choice(self._volatile)
        every = list(indexes(self._spec.model, variable))
        chosen = self._random.sample(every, self._random.randint(1, len(every)))
        return start_data({(variable.id, index): self._start_value(variable.type) for index in chosen})

    def _ordinary(self, actions: Sequence[Action], earlier: Sequence[Call], state: State) -> Call:
        for _ in range(_TRIES if self._random.random() < 0.6 else 1):
            call = self._call(self._random.choice(actions), earlier, state)
            if self._try(state, call).happened:
                break
        return self._at_an_edge(state, call) if self._random.random() < 0.4 else call

    def _aimed(self, state: State) -> Call | None:
        """A call that meets every `requires`, or all but one: only that shows that the code has this check too."""
        (aim,) = self._random.choices(list(self._aims), [1 / (1 + count) ** 2 for count in self._aims.values()])
        action = self._spec.model.actions[aim[0]]

        def distance(call: Call) -> int:
            held = (evaluate(each.root, {**call.args, ACTOR: call.actor}, state) for each in action.requires)
            return sum(holds == (position == aim[1]) for position, holds in enumerate(held))

        call = self._call(action, (), state)
        least = distance(call)
        for _ in range(_CHANGES):
            if not least:
                break
            name = self._random.choice(list(action.args))
            other = replace(call, args={**call.args, name: self._call(action, (), state).args[name]})
            if (found := distance(other)) <= least:
                call, least = other, found
        self._aims[aim] += not least
        return None if least else call

    def _try(self, state: State, call: Call) -> Step:
        return attempt(self._spec, state, call, ())

    def _call(self, action: Action, earlier: Sequence[Call], state: State) -> Call:
        # Calls that share an invoice or a customer are the ones that interact.
        known = self._random.choice(earlier[-4:]).args if earlier else {}
        shared = [name for name, each in action.args.items() if name in known and known[name] in each]
        kept = {name: known[name] for name in shared if self._random.random() < 0.6}
        args = {name: kept[name] if name in kept else self._value(each) for name, each in action.args.items()}
        actor = str(self._random.choice(action.by.values))
        for name, each in action.args.items():
            if name not in kept and _is_in_a_range(each, args[name]) and self._random.random() < 0.6:
                numbers = self._landmarks[action.id].near(name, {**args, ACTOR: actor}, state)
                numbers += [each.element.low, each.element.high]
                near = (number + offset for number in numbers for offset in (-1, 0, 1))
                args[name] = self._random.choice([number for number in near if number in each])
        asks = self._spec.attentive and any(e.effect == "ask" for e in self._spec.permissions_by_action[action.id])
        conversation = state._conversation if self._conversations else None
        return Call(action.id, args, actor, not asks or self._random.random() < 0.7, conversation=conversation)

    def _value(self, declared: Type) -> Value:
        if declared.kind == "optional":
            return None if self._random.random() < 0.25 else self._value(declared.element)
        if declared.kind == "set":
            # A subset taken at random holds half of the members, and is nearly always refused.
            most = declared.element.size
            size = self._random.choice((0, 1, 1, 1, 1, 2, 2, most - 1, most, self._random.randint(0, most)))
            return as_set(self._random.sample(declared.element.values, min(size, most)))
        value: Value = declared.values[self._random.randrange(declared.size)]
        return value

    def _at_an_edge(self, state: State, call: Call) -> Call:
        """Move one argument to where the model's answer changes, such as what is left of a budget."""
        types = self._spec.model.actions[call.action].args
        movable = [name for name, each in types.items() if each.kind == "set" or _is_in_a_range(each, call.args[name])]
        if not movable:
            return call
        name = self._random.choice(movable)

        def changed(value: Value) -> Call:
            return replace(call, args={**call.args, name: value})

        def answer(value: Value) -> object:
            step = self._try(state, changed(value))
            return step.refusal, step.asked, step.breaks

        own = answer(call.args[name])
        find = self._set_edge if types[name].kind == "set" else self._number_edge
        sides = find(types[name].element, call.args[name], lambda value: answer(value) == own)
        return changed(self._random.choice(sides))

    def _number_edge(self, declared: Type, near: int, is_alike: Callable[[Value], bool]) -> Sequence[Value]:
        ends = [end for end in (declared.low, declared.high) if not is_alike(end)]
        if not ends:
            return [near]
        far = self._random.choice(ends)
        while abs(far - near) > 1:
            middle = (near + far) // 2
            near, far = (middle, far) if is_alike(middle) else (near, middle)
        return near, far

    def _set_edge(self, element: Type, held: tuple[Plain, ...], is_alike: Callable[[Value], bool]) -> Sequence[Value]:
        """Grow or thin the set as far as the answer stays the same, and go one member further."""
        members = set(held)
        toggles = [each for each in element.values if each not in members] if self._random.random() < 0.6 else held
        beyond: list[Plain] = []
        for member in self._random.sample(toggles, min(len(toggles), _TOGGLES)):
            if is_alike(as_set(members ^ {member})):
                members ^= {member}
            else:
                beyond = [member]
        return as_set(members), as_set(members ^ set(beyond))


def _is_in_a_range(declared: Type, value: Value) -> bool:
    return isinstance(value, int) and isinstance(declared.element.values, range)


class Landmarks:
    """The literals around one action, and its limits and compared sides that depend on the call or the state."""

    def __init__(self, spec: Spec, action: Action) -> None:
        roots = [each.root for each in (*action.requires, action.cost)]
        roots += [part for effect in action.effects for part in (effect.value, effect.when)]
        roots += [entry.when.root for entry in spec.permissions_by_action[action.id]]
        limits = [budget.limit.expression.root for budget in spec.budgets if action.id in budget.actions]
        for rule in spec.enforced_rules.values():
            roots += [pattern.when.root for pattern in patterns_of(rule) if action.id in pattern.covers]
        for rule in spec.rules.values():
            if isinstance(rule, CumulativeLimit) and action.id in rule.pattern.actions:
                roots.append(rule.pattern.when.root)
                limits.append(rule.limit.expression.root)
        nodes = [node for root in (*roots, *limits) for node in root.walk()]
        self._written = sorted({each for node in nodes for each in _literals(node) if type(each) is int})
        sides = [side for node in nodes if node.op in _COMPARISONS for side in node.operands]
        self._computed = [
            (node, needs)
            for node in (*limits, *sides)
            if node.type.kind == "int" and node.op != "literal" and (needs := _free_names(node)) <= set(action.fields)
        ]

    def near(self, argument: str, names: Mapping[str, Value], state: State) -> list[int]:
        """The numbers worth trying for one argument, given the rest of the call."""
        computed = [evaluate(node, names, state) for node, needs in self._computed if argument not in needs]
        return [*self._written, *computed]


def _literals(node: Node) -> Iterator[object]:
    if node.op in ("literal", "in"):
        yield from node.value if node.op == "in" else [node.value]


def _free_names(node: Node) -> set[str]:
    if node.op == "name":
        return {node.value}
    inside = {name for operand in node.operands for name in _free_names(operand)}
    return inside - {node.value[0]} if node.op in ("any", "all", "sum") else inside
