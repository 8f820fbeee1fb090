"""Propose simpler forms of calls that disagree: fewer of them, smaller sets, and numbers nearer to zero."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from policyfuzz.base.shrinking import Proposals, without_items
from policyfuzz.language.spec import Model
from policyfuzz.language.values import Type
from policyfuzz.simulator.steps import Call

_ROUNDS = 8  # two numbers that must stay one apart would otherwise creep down a wide range for ever


class _Use(NamedTuple):
    """A number, or one member of a set, and the arguments that hold it: each a call's position and a name."""

    type: Type
    value: Any
    places: tuple[tuple[int, str], ...]


def simpler(model: Model, calls: Sequence[Call]) -> Proposals[Call]:
    calls = yield from without_items(calls)
    for _ in range(_ROUNDS):
        before = calls
        for use in list(_uses(model, calls)):
            if _is_current(use, calls):
                calls = yield from (_without_member if use.type.kind == "set" else _nearer_zero)(use, calls)
        if calls is before:
            break
        calls = yield from without_items(calls)
    return calls


def _uses(model: Model, calls: Sequence[Call]) -> Iterator[_Use]:
    """Equal values first go together, since a fault may need them equal, as with an approval and its payment."""
    found: dict[tuple[Type, Any], list[tuple[int, str]]] = {}
    for position, call in enumerate(calls):
        for name, declared in model.actions[call.action].args.items():
            if declared.kind == "set":
                for member in call.args[name]:
                    found.setdefault((declared, member), []).append((position, name))
            elif declared.element.kind == "int" and call.args[name] is not None:
                found.setdefault((declared.element, call.args[name]), []).append((position, name))
    yield from (_Use(*key, tuple(places)) for key, places in found.items() if places[1:])
    yield from (_Use(*key, (place,)) for key, places in found.items() for place in places)


def _is_current(use: _Use, calls: Sequence[Call]) -> bool:
    """An earlier change may have altered the value, or made the disagreement come before its call."""
    if use.places[-1][0] >= len(calls):
        return False
    held = [calls[position].args[name] for position, name in use.places]
    return all(use.value in each if use.type.kind == "set" else use.value == each for each in held)


def _changed(use: _Use, calls: Sequence[Call], number: int | None = None) -> tuple[Call, ...]:
    """With `number` in the value's place, or else without it as a member."""
    changed = list(calls)
    for position, name in use.places:
        args = changed[position].args
        value = tuple(each for each in args[name] if each != use.value) if number is None else number
        changed[position] = replace(changed[position], args={**args, name: value})
    return tuple(changed)


def _without_member(use: _Use, calls: Sequence[Call]) -> Proposals[Call]:
    return (yield _changed(use, calls)) or calls


def _nearer_zero(use: _Use, calls: Sequence[Call]) -> Proposals[Call]:
    """Try the simplest number, then bisect between it and the one in use."""
    if isinstance(use.type.values, range):
        simplest = min(max(0, use.type.low), use.type.high)
        ladder: Sequence[int] = range(simplest, use.value, 1 if use.value > simplest else -1)
        failing = abs(use.value - simplest)  # len() cannot count a very wide range
    else:
        ladder = sorted(use.type.values, key=abs)
        failing = ladder.index(use.value)
    best, passing, rung = calls, -1, 0
    while rung < failing and rung > passing:
        if kept := (yield _changed(use, calls, ladder[rung])):
            best, failing = kept, rung
        else:
            passing = rung
        rung = (passing + failing) // 2
    return best
