"""What becomes of the state when an admitted call fails, so that it may or may not have acted."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from policyfuzz.runtime.guard.live import UNSURE
from policyfuzz.simulator.state import Slot, State
from policyfuzz.simulator.steps import Step

Stakes = Mapping[Slot, Any]
"""The cells that a call sets, the labels that it forgets and the totals that it resets."""


def stakes_of(step: Step) -> Stakes:
    before, after = step.before, step.after
    stakes: dict[Slot, Any] = {}
    for slot in before._stored_otherwise(after):
        # An unknown cell may be set to the very value that stood in for it.
        if slot[0] == "cell" and (before[slot] != after[slot] or not before._is_stored(slot)):
            stakes[slot] = UNSURE
        elif slot[0] == "labels" and (forgotten := before[slot] - after[slot]):
            stakes[slot] = forgotten
        elif slot[0] == "spent" and before[slot] > after[slot]:
            stakes[slot] = before[slot] - after[slot]
    return stakes


def after_failure(state: State, stakes: Stakes) -> State:
    changes = {
        slot: UNSURE if slot[0] == "cell" else state[slot] | stake if slot[0] == "labels" else state[slot] + stake
        for slot, stake in stakes.items()
    }
    return state.updated(changes)
