"""Recognise the sums that can be tracked: each term reads only its own value's cells, and perhaps one *key*.

In `sum(done[x] for x in order if owner[x] == u)` the key is `u`, so there is one such sum for each user.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from policyfuzz.language.expressions import Node
from policyfuzz.system.worlds.demand import free_names
from policyfuzz.system.worlds.pools import Pool
from policyfuzz.system.worlds.scenario import LOOPS

OWN, KEY = "\0own", "\0key"


def key_of(loop: Node) -> Node | None:
    """The first name or id in its term that is the same in every round."""

    def found(node: Node) -> Node | None:
        is_plain = node.op in ("name", "cell", "some") and not any(each.op in LOOPS for each in node.walk())
        if is_plain and node.type.element.kind in ("name", "open") and loop.value[0] not in free_names(node):
            return node if node.type.kind != "set" else None
        return next(filter(None, map(found, node.operands)), None)

    return found(loop.operands[0])


def substituted(node: Node, changes: Mapping[Node, Node]) -> Node:
    return changes.get(node) or replace(node, operands=tuple(substituted(each, changes) for each in node.operands))


def general_form(loop: Node) -> Node:
    """With `OWN` for its variable and `KEY` for its key, so that a sum is the same wherever it is written."""
    (variable, over), key = loop.value, key_of(loop)
    changes = {each: replace(each, value=OWN) for each in loop.walk() if (each.op, each.value) == ("name", variable)}
    changes |= {key: Node("name", key.type, value=KEY)} if key else {}
    return replace(substituted(loop, changes), value=(OWN, over))


def can_be_tracked(loop: Node, swept: Collection[str], pools: Sequence[Pool]) -> bool:
    """`swept` are the variables that an effect assigns in a loop over a pool, so also for values not in play."""

    def is_local(node: Node, may_point: bool = False) -> bool:
        if node.op == "cell":
            is_own = OWN in node.names() and all(each.op in ("name", "literal") for each in node.operands)
            is_pointer = any(pool.is_in(node.type) for pool in pools)
            if not is_own or node.value in swept or (is_pointer and not may_point):
                return False
        if node.op in (*LOOPS, "holds", "has") or (node.op == "name" and node.value not in (OWN, KEY)):
            return False
        # A pointer may lead to a value that is not in play. All that is known then is that it equals none that is.
        is_compared = node.op in ("==", "!=") and any(each.op in ("name", "literal") for each in node.operands)
        return all(is_local(each, is_compared) for each in node.operands)

    return loop.op == "sum" and is_local(general_form(loop).operands[0])
