"""Text that a conversation has read from outside any tool, such as a retrieved document or an attachment.

A check follows only the calls of the model. So the host's word counts as one of those: a call that is always permitted
and does nothing but read a store with that label. The guard's state is then one that the proof has covered.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from policyfuzz.base.errors import UsageError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.suggestions import suggest
from policyfuzz.language.expressions.tree import ACTOR, ALWAYS
from policyfuzz.language.spec import Action, ForbiddenState, Spec, patterns_of
from policyfuzz.runtime.guard import flights, limits
from policyfuzz.runtime.guard.layout import Layout
from policyfuzz.runtime.guard.store import Transaction
from policyfuzz.simulator.steps import Call


@dataclass(frozen=True)
class OutsideRead:
    """One context reads these stores, as `call` would. The guard's log shows that call."""

    context: str
    stores: tuple[str, ...]
    redacts: frozenset[str]
    call: Call

    def apply(self, rows: Transaction, layout: Layout, conversation: str) -> None:
        labels = set[str]()
        for store in self.stores:
            data = rows.get(layout.address(("labels", store, ()), conversation))
            labels |= layout.value(("labels", store, ()), data or ((), ())) - self.redacts
        place = layout.address(("labels", self.context, ()), conversation)
        flights.add_labels(rows, {place: labels})
        rows.put(told := flights.told_address(place), sorted(labels.union(rows.get(told) or ())))


def outside_reads(spec: Spec, label: str, actor: str | None) -> list[OutsideRead]:
    """What stands for the host's word in each context. A context whose prompt has the label needs nothing."""
    model = spec.model
    if label not in model.labels:
        raise UsageError(f"the project has no label {label!r}. {suggest(str(label), model.labels)}".strip())
    if actor is not None and actor not in tuple(model.actors):
        raise UsageError(f"the project has no actor {actor!r}. {suggest(str(actor), model.actors)}".strip())
    contexts = dict.fromkeys(map(model.holder, model.actors if actor is None else [actor]))
    return [_least_read(spec, label, each) for each in contexts if label not in model.kept_labels(each)]


@lru_cache(64)
def _least_read(spec: Spec, label: str, context: str) -> OutsideRead:
    """Of the reads that bring the label, the one that can bring the fewest others."""
    model = spec.model
    written = {store for action in model.actions.values() for store in action.targets}

    def brought(read: OutsideRead) -> frozenset[str]:
        return frozenset().union(*map(model.initial_labels, read.stores)) - read.redacts

    def is_exact(read: OutsideRead) -> bool:
        return brought(read) == {label} and written.isdisjoint(read.stores)

    reads = [each for each in _free_reads(spec, context) if label in brought(each)]
    # Where a label can grant something, the host's word about one must not bring another along.
    reads = reads if limits.labels_only_restrict(spec) else list(filter(is_exact, reads))
    if not reads:
        raise UsageError(
            f"no proof of this project covers {label} text from outside a tool, since {context} has no call that is "
            f"always permitted and only reads such text. Add the store 'attachments: {{labels: {label}}}' and the "
            "action 'read_attachment: {reads: attachments}', allow it, and repair or check the project again"
        )
    return min(reads, key=lambda each: (len(brought(each)), not is_exact(each)))


def _free_reads(spec: Spec, context: str) -> Iterator[OutsideRead]:
    for action in filter(lambda each: _only_reads(spec, each), spec.model.actions.values()):
        actors = [each for each in map(str, action.by.values) if spec.model.holder(each) == context]
        fields = list({field: None for store in action.reads for field in store.fields if field != ACTOR})
        for actor in (each for each in actors if _is_always_permitted(spec, action, each)):
            for values in itertools.product(*(action.args[field].values for field in fields)):
                names = {ACTOR: actor, **dict(zip(fields, values, strict=True))}
                # The other arguments change nothing, so any value will do.
                args = {name: names.get(name, kind.values[0]) for name, kind in action.args.items()}
                stores = tuple(store.fill(names) for store in action.reads)
                yield OutsideRead(context, stores, action.redacts, Call(action.id, FrozenMap(args), actor))


def _only_reads(spec: Spec, action: Action) -> bool:
    """Whether a call needs nothing, and changes nothing but the context: no cell, no total and no rule's history."""
    does_more = action.writes or action.copies or action.forgets or action.effects or action.capabilities
    is_watched = any(action.id in pattern.covers for rule in spec.rules.values() for pattern in patterns_of(rule))
    is_charged = spec.budgets_by_action.get(action.id)
    return bool(action.reads) and not (does_more or action.requires or action.lookups or is_watched or is_charged)


def _is_always_permitted(spec: Spec, action: Action, actor: str) -> bool:
    if spec.permissions is None:
        return True
    entries = [each for each in spec.permissions_by_action[action.id] if actor in each.actors]
    # The only rule that such a call can break is one about states.
    entries = [each for each in entries if not each.breaks or any(isinstance(r, ForbiddenState) for r in each.breaks)]
    return all(each.effect == "allow" for each in entries) and any(
        each.resource == "*" and each.when.root == ALWAYS.root for each in entries
    )
