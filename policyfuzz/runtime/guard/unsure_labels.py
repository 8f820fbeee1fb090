"""Labels that a call with neither outcome may or may not have brought.

A call's labels move when it begins, which is the careful guess wherever holding one stands against a later call. But a
permission may also ask for a label, as `holds("verified")` does. A proof covers that after the failure of an action
that can fail, and after nothing else. So what any other action brings is unsure if it raises, until a call brings it
again, and a call that the label could help is not decided meanwhile.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from policyfuzz.runtime.guard.flights import Stakes
from policyfuzz.runtime.guard.layout import Layout
from policyfuzz.runtime.guard.store import SHARED, Address, Transaction, address
from policyfuzz.runtime.guard.view import Reader
from policyfuzz.simulator.steps import Step


def place_of(layout: Layout, conversation: str, holder: str) -> Address:
    """Its row lists the unsure labels of that context or store."""
    return address(SHARED if layout.is_shared(("labels", holder)) else conversation, "unsure labels", holder)


def by_holder(rows: Transaction, layout: Layout, conversation: str) -> dict[str, list[str]]:
    holders = (*layout.model.stores, *layout.model.actors)
    return {each: labels for each in holders if (labels := rows.get(place_of(layout, conversation, each)))}


def _unsure_in(reader: Reader, holder: str) -> set[str]:
    return set(reader.rows.get(place_of(reader.layout, reader.conversation, holder)) or ())


def doubts(reader: Reader, helping: Collection[str]) -> Iterator[str]:
    """Why a call cannot be decided, if it is one that these labels could help."""
    for slot in sorted(reader.labels_read):
        for label in sorted(_unsure_in(reader, slot[1]).intersection(helping, reader.values.get(slot, ()))):
            yield f"it depends on whether {slot[1]} holds {label}, which a failed call left unsure"


def follow(reader: Reader, step: Step, stakes: Stakes, gains: Mapping[Address, frozenset[str]]) -> None:
    """For a call that begins: pass on what is unsure in its sources, and put in `stakes` what its outcome decides."""
    model, before = reader.layout.model, step.before
    action, context = model.actions[step.action], model.holder(step.actor)
    routes = [(context, step.reads), *((each.target, (*each.sources, context)) for each in step.deliveries)]
    for holder, sources in routes:
        sure = {
            label
            for each in sources
            for label in before.labels(each) - _unsure_in(reader, each)
            if each == context or label not in action.redacts
        }
        gained = gains.get(reader.address(before._labels_slot(holder)), frozenset())
        place = place_of(reader.layout, reader.conversation, holder)
        if passed_on := gained - sure:
            reader.rows.put(place, sorted(passed_on | _unsure_in(reader, holder)))
        if sure:
            stakes.confirms[place] = sorted(sure.union(stakes.confirms.get(place, ())))
        if gained and not action.can_fail:
            stakes.unsure_labels[place] = sorted(gained)
