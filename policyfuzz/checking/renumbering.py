"""Number the ids of a witness in the order in which it first uses them."""

from __future__ import annotations

from dataclasses import replace

from policyfuzz.checking.solver import Answer
from policyfuzz.language.frozen import FrozenMap
from policyfuzz.language.spec import Model
from policyfuzz.language.values import Type, Value


def renumbered(answer: Answer, model: Model) -> Answer:
    """All ids of an open type are alike, so swapping them keeps a witness one."""
    new: dict[str, dict[Value, str]] = {name: {} for name in model.open_types}

    def renamed(declared: Type, value: Value) -> Value:
        if not (name := declared.open_name) or value is None:
            return value
        return new[name].setdefault(value, f"{name}_{len(new[name]) + 1}")

    calls = []
    for call in answer.calls or ():
        types = model.actions[call.action].args
        calls.append(replace(call, args=FrozenMap({key: renamed(types[key], each) for key, each in call.args.items()})))
    cells = {
        (name, tuple(map(renamed, model.state[name].per, index))): renamed(model.state[name].type, value)
        for (name, index), value in answer.cells.items()
    }
    return replace(answer, calls=tuple(calls), cells=cells)
