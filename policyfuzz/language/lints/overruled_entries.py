"""Warn of an allow entry that does nothing, because ask or deny entries match every call that it matches.

The warning is given only when that is certain. Whatever is too large or too subtle to decide counts as not covered.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from policyfuzz.documents.source import Problems
from policyfuzz.language.expressions.tree import ACTOR, Node, World, evaluate
from policyfuzz.language.spec import Action, Model, Permission
from policyfuzz.language.templates import matches
from policyfuzz.language.values import Type, Value

_STEPS = 400_000  # for the whole project, so that many entries on one tool cannot slow loading down
_LISTED = 256  # the most resources, or values of an argument, that are tried one by one
_SHOWN = 3
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in")
_NOT_BY_VALUE = ("cell", "holds", "any", "all", "sum")
_NO_STATE = cast(World, None)

Tests = Mapping[object, Node]  # the tests that `and` joins in a condition, by their form


class _OutOfStepsError(Exception):
    pass


def warn_of_overruled(
    permissions: Sequence[Permission], written: Sequence[Mapping[str, Any]], model: Model, problems: Problems
) -> None:
    """`written` holds the data of each entry."""
    stricter = [
        entry
        for entry, data in zip(permissions, written, strict=True)
        if entry.effect != "allow" and not entry.breaks and not _is_an_edit(entry, data)
    ]
    if not stricter:
        return
    cover = _Cover(model, stricter)
    for entry in permissions:
        if entry.effect == "allow" and (winners := cover.winners_over(entry)):
            named = [f"{each.id!r} ({each.effect})" for each in winners[:_SHOWN]]
            if len(winners) > _SHOWN:
                named.append(f"{len(winners) - _SHOWN} more")
            problems.warn(
                entry.place,
                f"permission {entry.id!r} does nothing: every call that it allows is overruled by {' or '.join(named)}",
                _hint(winners),
                reason=None,
            )


def _hint(winners: Sequence[Permission]) -> str:
    for entry in winners:
        is_unconditional = (entry.resource, entry.when.text) == ("*", "true") and entry.servers in ((), ("*",))
        if is_unconditional and entry.tools == entry.roles == ("*",):
            meant = f"if {entry.id!r} is meant for all other calls, delete it and write 'default: {entry.effect}'"
            return f"ask and deny win over allow in any order; {meant}"
    return "ask and deny win over allow in any order; narrow what overrules this entry, or delete it"


def _is_an_edit(entry: Permission, data: Mapping[str, Any]) -> bool:
    """Whether the entry is as repair and `Project.deny` write one, with a role and an id such as `ask-refund`.

    They overrule an allow entry on purpose, and leave it in place so that deleting theirs undoes the edit.
    """
    if "role" not in data or any(tool.endswith("*") for tool in entry.tools):
        return False
    names = (entry.effect, f"{entry.effect}-{entry.tools[0]}")
    return entry.id.startswith(f"{entry.effect}-for-") or entry.id in names or re.sub(r"-\d+$", "", entry.id) in names


class _Cover:
    def __init__(self, model: Model, stricter: Iterable[Permission]) -> None:
        self.model, self.steps = model, 0
        self.by_action: dict[str, dict[str, list[Permission]]] = {}  # then by resource pattern
        self.tests: dict[str, Tests] = {}
        for entry in stricter:
            for name in entry.actions:
                self.by_action.setdefault(name, {}).setdefault(entry.resource, []).append(entry)

    def winners_over(self, allow: Permission) -> list[Permission]:
        """Entries that between them match every call of `allow`, or none if there may be a call that they miss."""
        winners: dict[str, Permission] = {}
        try:
            for action in map(self.model.actions.__getitem__, allow.actions):
                found = self._over_action(allow, action)
                if found is None:
                    return []
                winners |= {each.id: each for each in found}
        except _OutOfStepsError:
            return []
        return list(winners.values())

    def _spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > _STEPS:
            raise _OutOfStepsError

    def _over_action(self, allow: Permission, action: Action) -> list[Permission] | None:
        if action.id not in self.by_action:
            return [] if allow.actors.isdisjoint(action.by.values) else None
        template = action.resource
        if not template.fields:
            return self._over_resource(allow, action, template.parts[0])
        if not allow.resource.endswith("*"):
            return self._over_resource(allow, action, allow.resource)
        shared_start = max(allow.resource[:-1], template.parts[0], key=len)
        found = self._over_resource(allow, action, shared_start, is_whole=False)
        if found is not None or template.count(action.template_fields) > _LISTED or self.model.open_types:
            return found
        found = []
        for _, resource in template.expansions(action.template_fields):
            self._spend(1)
            part = self._over_resource(allow, action, resource) if matches(allow.resource, resource) else []
            if part is None:
                return None
            found += part
        return found

    def _over_resource(
        self, allow: Permission, action: Action, text: str, *, is_whole: bool = True
    ) -> list[Permission] | None:
        """The entries that overrule this allow entry, or None.

        For the calls on the resource `text` or, unless it `is_whole`, on any resource that starts with it.
        """
        self._spend(1 + len(text) // 8)
        patterns = [f"{text[:length]}*" for length in range(len(text) + 1)]
        if is_whole:
            patterns.append(text)
        groups = [self.by_action[action.id].get(pattern, []) for pattern in patterns]
        required, actors = self._tests_of(allow), allow.actors.intersection(action.by.values)
        self._spend(action.by.size // 8)
        found, conditional = [], []
        for entry in itertools.chain(*groups):
            if not actors:
                break
            self._spend(1)
            further = [test for form, test in self._tests_of(entry).items() if form not in required]
            if not further and not actors.isdisjoint(entry.actors):
                found.append(entry)
                actors -= entry.actors
            elif further and all(map(_goes_by_values, further)):
                conditional.append((entry, further))
        if not actors:
            return found
        # Leaving out a test of the allow entry only makes it match more, so what is covered then is covered anyway.
        given = [test for test in required.values() if _goes_by_values(test)]
        more = self._by_trying(action, actors, given, conditional) if conditional else None
        return None if more is None else found + more

    def _by_trying(
        self, action: Action, actors: frozenset[str], given: list[Node], entries: list[tuple[Permission, list[Node]]]
    ) -> list[Permission] | None:
        """Try enough calls to stand for all that pass the `given` tests."""
        tests = given + [test for _, own in entries for test in own]
        nodes = [node for test in tests for node in test.walk()]
        values: dict[str, Sequence[Value]] = {ACTOR: sorted(actors)}
        for name in dict.fromkeys(node.value for node in nodes if node.op == "name" and node.value != ACTOR):
            self._spend(len(nodes))
            values[name] = _telling_values(name, action.args[name], nodes)
            if not values[name]:
                return None
        found: dict[str, Permission] = {}
        for chosen in itertools.product(*values.values()):
            self._spend(len(nodes))
            call = dict(zip(values, chosen, strict=True))
            if _passes(call, given):
                matching = (entry for entry, own in entries if call[ACTOR] in entry.actors and _passes(call, own))
                if (winner := next(matching, None)) is None:
                    return None
                found[winner.id] = winner
        return list(found.values())

    def _tests_of(self, entry: Permission) -> Tests:
        if entry.id not in self.tests:
            self.tests[entry.id] = {_form(test): test for test in _conjuncts(entry.when.root)}
        return self.tests[entry.id]


def _conjuncts(node: Node) -> Iterator[Node]:
    if node.op == "and":
        for operand in node.operands:
            yield from _conjuncts(operand)
    elif not (node.op == "literal" and node.value is True):
        yield node


def _form(node: Node) -> object:
    """A test without its types, which depend on the other tools that its entry names."""
    value = tuple(node.value) if isinstance(node.value, list) else node.value
    return node.op, value, tuple(map(_form, node.operands))


def _goes_by_values(test: Node) -> bool:
    return not any(node.op in _NOT_BY_VALUE for node in test.walk())


def _passes(call: Mapping[str, Value], tests: Iterable[Node]) -> bool:
    return all(evaluate(test, call, _NO_STATE) for test in tests)


def _telling_values(name: str, kind: Type, nodes: Iterable[Node]) -> Sequence[Value]:
    """Values of an argument that give every outcome of the tests, or none if it would take too many.

    A number that is only compared with constants changes an outcome only at one of them.
    """
    if kind.open_name:
        return ()
    if not isinstance(kind.values, range):
        return kind.values if kind.size <= _LISTED else ()
    edges = {kind.low, kind.high}
    for node in nodes:
        others = [each for each in node.operands if (each.op, each.value) != ("name", name)]
        if len(others) == len(node.operands):
            continue
        if node.op not in _COMPARISONS or any(each.op != "literal" for each in others):
            return kind.values if kind.size <= _LISTED else ()
        edges.update(node.value if node.op == "in" else (each.value for each in others))
    return sorted({edge + step for edge in edges for step in (-1, 0, 1) if edge + step in kind})
