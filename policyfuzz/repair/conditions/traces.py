"""Guess, from the state, whether an earlier call has happened: `approved[id]` after `approved[id] = true`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from policyfuzz.language.expressions import ACTOR, Effect, Node, literal
from policyfuzz.language.spec import Action, Model
from policyfuzz.repair.conditions import building as b


def has_happened(model: Model, earlier: Iterable[str], later: Action, *, by_another: bool = False) -> Node | None:
    """A condition for a call of `later`. None if one of the earlier actions leaves no trace that it can see."""
    traces = [list(_traces(model, model.actions[name], later, by_another)) for name in earlier]
    return b.any_of(map(b.all_of, traces)) if all(traces) else None


def _traces(model: Model, earlier: Action, later: Action, by_another: bool) -> Iterator[Node]:
    for effect in earlier.effects:
        if (cell := _as_seen_by(later, effect.target)) and (trace := _trace(model, effect, cell, later, by_another)):
            yield trace
    # Only a label that every call of the action brings in, and that nobody starts with, shows that it was made.
    stores = [each.parts[0] for each in earlier.reads if not each.fields]
    labels = {label for store in stores for label in model.stores[store].labels} - earlier.redacts
    for label in sorted(labels.difference(*(actor.context for actor in model.actors.values()))):
        yield b.holds(literal(label), b.name(ACTOR, later.by))


def _trace(model: Model, effect: Effect, cell: Node, later: Action, by_another: bool) -> Node | None:
    value, start = effect.value, model.state[cell.value].default
    if value.op == "literal":
        return None if value.value == start else b.equal(cell, value)
    if (value.op, value.value) == ("name", ACTOR):
        return b.not_(b.equal(cell, b.name(ACTOR, later.by))) if by_another else None
    if value.op == "name" and (same_value := _as_seen_by(later, value)):
        return b.equal(cell, same_value)
    has_moved = b.not_(b.equal(cell, literal(start)))
    return has_moved if value.op == "+" or (value.op != "name" and value.type.kind == "bool") else None


def _as_seen_by(later: Action, node: Node) -> Node | None:
    """The expression over the later call's arguments of the same names, if it has them."""
    for part in (each for each in node.walk() if each.op == "name"):
        if part.value not in later.fields or not (part.value == ACTOR or part.type.includes(later.fields[part.value])):
            return None
    return b.substituted(node, lambda part: b.name(part.value, later.fields[part.value]) if part.op == "name" else None)
