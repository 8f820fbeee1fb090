"""Seeded sequences of well-typed calls: mostly ones that happen, and many at the edge of being refused."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from policyfuzz.language.spec import Action, CumulativeLimit, Spec
from policyfuzz.language.values import Type, Value
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call, Refusal, Step

_TRIES = 12  # to find a call that happens


class Sequences:
    """`incomplete` describes the first call left out because the model does not say where it leads."""

    def __init__(self, spec: Spec, seed: int) -> None:
        self._spec, self._random = spec, random.Random(seed)
        self._actions = list(spec.model.actions.values())
        self._numbers = {action.id: sorted(set(_numbers(spec, action))) for action in self._actions}
        self.incomplete = ""

    def draw(self, length: int) -> list[Call]:
        actions, chance = self._actions, self._random.random
        if actions and chance() < 0.5:  # leaving actions out lets the others pile up
            actions = self._random.sample(actions, self._random.randint(1, len(actions)))
        calls: list[Call] = []
        state = State(self._spec.model)
        for _ in range(length if actions else 0):
            for _ in range(_TRIES if chance() < 0.6 else 1):
                call = self._call(self._random.choice(actions), calls)
                if self._try(state, call).happened:
                    break
            if chance() < 0.4:
                call = self._at_an_edge(state, call)
            step = self._try(state, call)
            if step.refusal is Refusal.OUT_OF_RANGE:
                self.incomplete = self.incomplete or f"after {call}, {step.reason}"
            else:
                calls.append(call)
                state = step.after
        return calls

    def _try(self, state: State, call: Call) -> Step:
        return attempt(self._spec, state, call, ())

    def _call(self, action: Action, earlier: Sequence[Call]) -> Call:
        # Calls that share an invoice or a customer are the ones that interact.
        known = self._random.choice(earlier[-4:]).args if earlier else {}
        args = {
            name: known[name] if known.get(name) in each and self._random.random() < 0.6 else self._value(action, each)
            for name, each in action.args.items()
        }
        asks = self._spec.attentive and any(e.effect == "ask" for e in self._spec.permissions_by_action[action.id])
        actor = str(self._random.choice(action.by.values))
        return Call(action.id, args, actor, not asks or self._random.random() < 0.7)

    def _value(self, action: Action, declared: Type) -> Value:
        if isinstance(declared.values, range) and self._random.random() < 0.6:
            numbers = (declared.low, declared.high, *self._numbers[action.id])
            near = (number + offset for number in numbers for offset in (-1, 0, 1))
            return self._random.choice([number for number in near if number in declared])
        value: Value = declared.values[self._random.randrange(declared.size)]
        return value

    def _at_an_edge(self, state: State, call: Call) -> Call:
        """Bisect one argument to where the model's answer changes, such as what is left of a budget."""
        types = self._spec.model.actions[call.action].args
        ranges = [name for name, each in types.items() if isinstance(each.values, range)]
        if not ranges:
            return call
        name = self._random.choice(ranges)

        def changed(value: int) -> Call:
            return replace(call, args={**call.args, name: value})

        def answer(value: int) -> object:
            step = self._try(state, changed(value))
            return step.refusal, step.asked, step.breaks

        near, own = call.args[name], answer(call.args[name])
        ends = [end for end in (types[name].low, types[name].high) if answer(end) != own]
        if not ends:
            return call
        far = self._random.choice(ends)
        while abs(far - near) > 1:
            middle = (near + far) // 2
            near, far = (middle, far) if answer(middle) == own else (near, middle)
        return changed(self._random.choice((near, far)))


def _numbers(spec: Spec, action: Action) -> Iterator[int]:
    """The constants that a call of this action is measured against."""
    roots = [each.root for each in (*action.requires, action.cost)] + [effect.value for effect in action.effects]
    roots += [entry.when.root for entry in spec.permissions_by_action[action.id]]
    yield from (budget.limit.highest for budget in spec.budgets if action.id in budget.actions)
    for rule in spec.rules.values():
        if isinstance(rule, CumulativeLimit) and action.id in rule.pattern.actions:
            roots.append(rule.pattern.when.root)
            yield rule.limit.highest
    for node in (node for root in roots for node in root.walk() if node.op in ("literal", "in")):
        yield from (each for each in (node.value if node.op == "in" else [node.value]) if type(each) is int)
