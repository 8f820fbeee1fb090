"""Follow a label back through the steps of a leak."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from policyfuzz.language.spec import SensitiveDataFlow
from policyfuzz.simulator.steps import Step


class Hop(NamedTuple):
    """A label moved from one actor or store to another in the step with this number."""

    source: str
    target: str
    step: int


def hops_of(label: str, steps: Sequence[Step], rule: SensitiveDataFlow) -> list[Hop]:
    """How a label came from where it started to the store that breaks the rule."""
    delivery = next(each for each in steps[-1].deliveries if each.target in rule.to and each.labels >= {*rule.labels})
    holder, sources = delivery.target, delivery.sources
    hops: list[Hop] = []
    holder_of = steps[0].before._model.holder
    number = len(steps)
    while number:
        step = steps[number - 1]
        candidates = [holder_of(step.actor), *sources] if holder != holder_of(step.actor) else sources
        source = next(each for each in candidates if label in step.before.labels(each))
        hops.insert(0, Hop(source, holder, number))
        holder = source
        number = next((n for n in range(number - 1, 0, -1) if label not in steps[n - 1].before.labels(holder)), 0)
        if number:
            step = steps[number - 1]
            arrivals = (each.sources for each in step.deliveries if each.target == holder and label in each.labels)
            sources = step.reads if holder == holder_of(step.actor) else next(arrivals)
    return hops
