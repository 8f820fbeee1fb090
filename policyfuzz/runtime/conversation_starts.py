"""The cells that each recorded conversation has to itself, such as who is signed in."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from policyfuzz.language.spec import Model, Variable
from policyfuzz.runtime.guard.host import takes_one_more
from policyfuzz.simulator.player import Attempt
from policyfuzz.simulator.starts import WITHIN, Start
from policyfuzz.simulator.state import FIRST_CONVERSATION


def with_own_cells(model: Model, start: Start | None, attempts: Sequence[Attempt]) -> tuple[Start | None, Counter[str]]:
    """The start with a part for each conversation, and for each variable how many conversations got its fallback.

    A function that takes the conversation is asked about each, as a guard would ask it. A variable with
    `fallback: first_named` that the start does not give at all gets the first id of its type that is named.
    """
    whole: dict[str, Any] = dict(start or {})
    own = [each for each in model.state.values() if each.unknown and model.is_per_conversation(each) and not each.per]
    asked = {each.id: ask for each in own if callable(ask := whole.get(each.id)) and takes_one_more(ask, 0)}
    parts = [part for key, part in whole.items() if str(key).startswith(WITHIN) and key not in model.state]
    # A host that gives some sign-ins and not others may have mistyped a name, so the rest stay unknown.
    given = {*whole, *(name for part in parts for name in part)}
    guessed = [each for each in own if each.fallback == "first_named" and each.id not in given]
    unsigned = Counter[str]()
    if not (asked or guessed):
        return start, unsigned
    conversations = defaultdict[str, list[Attempt]](list)
    for attempt in attempts:
        conversations[attempt.members[0].conversation or FIRST_CONVERSATION].append(attempt)
    for name, made in conversations.items():
        cells = {}
        for key, ask in asked.items():
            try:
                if (answer := ask(name)) is not None or model.state[key].type.may_be_none:
                    cells[key] = answer
            except LookupError:
                continue
        for variable in guessed:
            unsigned[variable.id] += 1
            if (first := next(_named(model, variable, made), None)) is not None:
                cells[variable.id] = first
        whole[WITHIN + name] = cells | dict(whole.get(WITHIN + name, {}))
    return {key: value for key, value in whole.items() if key not in asked}, unsigned


def _named(model: Model, variable: Variable, attempts: Sequence[Attempt]) -> Iterator[Any]:
    """The ids of the variable's type: first those that calls give, and then those that results show."""
    wanted = variable.type.element
    for call in (call for each in attempts for call in each.members):
        for action in model.tools.get(call.tool or "", ()):
            values = (call.args.get(name) for name, kind in action.args.items() if kind.open_name == wanted.open_name)
            yield from (each for each in values if each in wanted)
    for shown in (shown for each in attempts for ending in each.endings.values() for shown in ending.shown):
        if model.state[shown.variable].type.open_name == wanted.open_name and shown.value in wanted:
            yield shown.value
