"""What happens when time passes in a witness: the totals of each period that ends start again.

A real call has a real time instead (`State.at`), and its totals are kept under the name of their period.
"""

from __future__ import annotations

from typing import Any

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.language.periods import MOST_WITHIN_NEXT, PERIODS, Period, up_to, wait_for
from policyfuzz.language.spec import Budget, Spec
from policyfuzz.simulator.state import Slot, State, bare_key
from policyfuzz.simulator.steps import Step, Total


def wait(spec: Spec, state: State, period: Period) -> Step:
    """The step in which the next such period begins. It can always happen, and breaks no rule.

    A wait may begin at any time, so a day or a month can be as short as a witness likes. It cannot be as long, so the
    state counts the hours of this day and the days of this month, where some total outlasts them. After the last that
    there can be, the next day or month begins too.
    """
    counted = up_to(spec.periods[-1])[:-1] if spec.periods else ()
    begins = period
    while begins in counted and state["elapsed", begins, ()] + 1 >= MOST_WITHIN_NEXT[begins]:
        begins = PERIODS[PERIODS.index(begins) + 1]
    changes: dict[Slot, Any] = {("elapsed", each, ()): 0 for each in up_to(begins)}
    if begins in counted:
        changes["elapsed", begins, ()] = state["elapsed", begins, ()] + 1
    budgets, totals = list[Total](), list[Total]()
    for owner in (each for each in spec.periodic if each.period in up_to(begins)):
        kind, shown = ("spent", budgets) if isinstance(owner, Budget) else ("total", totals)
        for slot in sorted((slot for slot, _ in state._stored_items() if slot[:2] == (kind, owner.id)), key=repr):
            changes[slot] = 0
            shown.append(Total(owner.id, bare_key(slot[2]), state[slot], 0, owner.limit.highest))
    return Step(
        actor="",
        action=wait_for(period),
        args=FrozenMap(),
        before=state,
        after=state.updated(changes),
        budgets=tuple(budgets),
        totals=tuple(totals),
    )
