"""When an entry stops a call, and when a call of another action gets round it, as conditions that a rule can hold.

A rule's pattern sees the arguments of one call, so a condition on the stopped call is restated in those of the other.
What cannot be restated is taken as true. So a condition may match more calls than get round the entry, but never fewer.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import assert_never

from policyfuzz.base import caps
from policyfuzz.checking.loopholes.leads import covers, is_by, variables_in
from policyfuzz.checking.preconditions import constructors as b
from policyfuzz.checking.preconditions.weakest import WeakestPrecondition
from policyfuzz.language import spec as rules
from policyfuzz.language.enforcement import unused_id
from policyfuzz.language.expressions.tree import ACTOR, Effect, Keys, Node, literal
from policyfuzz.language.spec import Action, Budget, Model, Permission, Rule, Spec
from policyfuzz.language.values import BOOL, Type

_HIDDEN = "\1"  # starts the name of a value that a pattern cannot see; no project can write it
_TOTAL = b.name(f"{_HIDDEN}the total", Type.between(0, caps.INTEGER))
_HISTORY = b.name(f"{_HIDDEN}the history", BOOL)


def matches_any(spec: Spec, action: Action, *effects: str) -> Node:
    """Whether an entry without `breaks`, of one of these effects, matches the call. The default is left out."""
    entries = (each for each in spec.permissions_by_action[action.id] if each is not spec.default and not each.breaks)
    return b.any_of(covers(entry, action) for entry in entries if entry.effect in effects)


def is_granted(spec: Spec, action: Action, *effects: str) -> Node:
    """Whether a call may go through, by an entry of one of these effects and none that is stricter."""
    by_default = spec.permissions is None or (spec.default is not None and spec.default.effect in effects)
    stricter = matches_any(spec, action, *{"ask", "deny"}.difference(effects))
    return b.all_of([b.TRUE if by_default else matches_any(spec, action, *effects), negated(stricter)])


def stop_condition(spec: Spec, entry: Permission | Budget | None, action: Action, enforced: str = "") -> Node:
    """When a call of the action is stopped by the entry, for the rule `enforced` if it has `breaks`.

    An allow entry stops a call for as long as no entry at all grants it. None stands for the lack of any entry.
    """
    if isinstance(entry, Budget):
        return b.all_of([is_by(entry.actors, action), _over(entry.limit.expression.root, entry.per)])
    if entry is None or entry is spec.default or entry.effect == "allow":
        listed = [each for each in spec.permissions_by_action[action.id] if each.effect == "allow"]
        covered = {actor for each in listed for actor in each.actors}
        actors = entry.actors if entry else spec.model.actors.keys() - covered
        return b.all_of([is_by(actors, action), negated(matches_any(spec, action, "allow", "ask"))])
    broken = (_breach(rule, action, spec.model) for rule in entry.breaks if enforced in ("", rule.id))
    return b.all_of([covers(entry, action), b.any_of(broken) if entry.breaks else b.TRUE])


def _same_keys(keys: Keys) -> Node:
    """That the call meets one particular history, which it may cease to when a looked-up key changes."""
    lookups = {text: key for text, key in keys.items() if key.op != "name"}
    return b.all_of(b.equal(b.name(f"{_HIDDEN}key {text}", key.type), key) for text, key in lookups.items())


def _over(limit: Node, keys: Keys) -> Node:
    return b.all_of([b.compare(">", _TOTAL, limit), _same_keys(keys)])


def _breach(rule: Rule, action: Action, model: Model) -> Node:
    if action.id not in rules.actions_that_can_break(rule, model):
        return b.FALSE
    match rule:
        case rules.ForbiddenAction():
            return rule.pattern.when.root
        case rules.ForbiddenState():
            return _precondition(model, action).after(rule.when.root)
        case rules.CumulativeLimit():
            return b.all_of([rule.pattern.when.root, _over(rule.limit.expression.root, rule.keys)])
        case rules.SequenceRestriction():
            return b.all_of([rule.sequence[-1].when.root, _HISTORY, _same_keys(rule.keys)])
        case rules.ApprovalRequired():
            return b.all_of([rule.pattern.when.root, _HISTORY])
        case rules.SensitiveDataFlow():
            return b.all_of([_HISTORY, _same_keys(action.lookups)])
        case rules.CapabilityCombination():
            return _HISTORY
        case _:
            assert_never(rule)


def _precondition(model: Model, action: Action) -> WeakestPrecondition:
    """Labels are never the cause of a loophole, so the action is taken to move none."""
    return WeakestPrecondition(model, replace(action, reads=(), writes=(), copies=(), forgets=False), frozenset())


def negated(node: Node) -> Node:
    """The opposite, with the `not` pushed inwards, so that each part that must be true stands by itself."""
    if node.op in ("and", "or"):
        return (b.any_of if node.op == "and" else b.all_of)(map(negated, node.operands))
    return b.not_(node)


def conjuncts(node: Node) -> list[Node]:
    return [part for each in node.operands for part in conjuncts(each)] if node.op == "and" else [node]


def assigned_by(actions: Iterable[Action]) -> set[str]:
    return {effect.target.value for action in actions for effect in action.effects}


def visible(condition: Node) -> Node:
    """The condition without its tests of hidden values and of labels."""

    def is_unseen(node: Node) -> bool:
        return any(each.op == "holds" or _is_hidden(each) for each in node.walk())

    return b.weakened(condition, is_unseen)


def _is_hidden(node: Node) -> bool:
    return node.op == "name" and node.value.startswith(_HIDDEN)


def bound_of(test: Node, name: Node) -> tuple[Node, bool] | None:
    """For a comparison of the name with something else: the highest value on its lower side, and whether it is true."""
    if test.op not in ("<", "<=", ">", ">="):
        return None
    for (own, other), lower in ((test.operands, "<"), (test.operands[::-1], ">")):
        own = own.operands[0] if own.op == "some" else own
        if (own.op, own.value) == ("name", name.value) and name.value not in other.names():
            is_true_below = test.op.startswith(lower)
            includes_other = is_true_below == test.op.endswith("=")
            return other if includes_other else b.add([other, literal(-1)]), is_true_below
    return None


class Restatement:
    """Conditions on a call of `stopped`, as they bear on a call of `other`, which assigns what `watched` reads.

    Where `watched` reads `cabin[b]` and `other` assigns `cabin[id]`, the call matters only if `b` is its `id`, so `id`
    takes the place of `b`. `keys` has those indexes that both actions write alike, by which a rule can pair the calls.
    """

    def __init__(self, model: Model, stopped: Action, other: Action, watched: Node) -> None:
        self.model, self.stopped, self.other = model, stopped, other
        self.after = _precondition(model, other).after
        self._places = self._shared_indexes(watched)
        changing = assigned_by(model.actions.values()) | {name for name, each in model.state.items() if each.volatile}
        self.keys = [
            own
            for own, theirs in self._places.items()
            if own.untyped() == theirs.untyped() and own.op in ("name", "cell") and not variables_in([own]) & changing
        ]

    @property
    def renamed(self) -> dict[str, str]:
        """The indexes that would be keys if the two actions had one name for them."""
        names = ((own, theirs) for own, theirs in self._places.items() if own.op == theirs.op == "name")
        return {own.value: theirs.value for own, theirs in names if theirs.value not in (own.value, ACTOR)}

    def _shared_indexes(self, watched: Node) -> dict[Node, Node]:
        cells = [each for each in watched.walk() if each.op == "cell"]
        pairs = [
            list(zip(cell.operands, effect.target.operands, strict=True))
            for effect in self.other.effects
            for cell in cells
            if cell.value == effect.target.value
        ]
        return {
            own: theirs
            for own, theirs in (pairs[0] if pairs else ())
            if own.names() and {*own.names()} <= self.stopped.args.keys() and {*theirs.names()} <= {*self.other.fields}
            if all((own.untyped(), theirs) in [(one.untyped(), two) for one, two in each] for each in pairs)
        }

    def restated(self, node: Node) -> Node:
        """In the other call's arguments, with a hidden name for each argument that they do not determine."""
        places = {own.untyped(): theirs for own, theirs in self._places.items()}

        def replacement(part: Node) -> Node | None:
            if part.op == "name" and part.value in self.stopped.args and part.untyped() not in places:
                return b.name(_HIDDEN + part.value, self.stopped.args[part.value])
            return places.get(part.untyped())

        return b.substituted(node, replacement)

    def for_some_call(self, condition: Node) -> Node:
        """A condition without hidden names, which is true whenever some values of them make `condition` true."""
        for name in dict.fromkeys(filter(_is_hidden, condition.walk())):
            condition = self._without(name, _each_given_the_earlier(conjuncts(condition)))
        return visible(b.all_of(_each_given_the_earlier(conjuncts(condition))))

    def _without(self, name: Node, tests: list[Node]) -> Node:
        for test in (each for each in tests if each.op == "=="):
            for own, value in (test.operands, test.operands[::-1]):
                if own == name and name.value not in value.names() and value.type.words == name.type.words:
                    return b.with_name_as(b.all_of(tests), name.value, value)
        own_tests = [each for each in tests if name.value in each.names()]
        rest = [each for each in tests if each not in own_tests]
        if looped := self._loop_over(name, b.all_of(own_tests)):
            return b.all_of([*rest, looped])
        bounds = [bound for each in own_tests if (bound := bound_of(each, name))]
        above, at_most = ([value for value, is_upper in bounds if is_upper == side] for side in (False, True))
        return b.all_of([*tests, *(b.compare(">", high, low) for low in above for high in at_most)])

    def _loop_over(self, name: Node, body: Node) -> Node | None:
        """`any(... for x in type)`, where the name picks a cell that one of the calls may assign."""
        assigned = assigned_by([self.stopped, self.other])
        picks = any(name in each.operands for each in body.walk() if each.op == "cell" and each.value in assigned)
        if not picks or name.type not in self.model.types.values():
            return None
        loops = {each.value[0] for each in body.walk() if each.op in ("any", "all", "sum")}
        wanted, taken = name.value.removeprefix(_HIDDEN), {*self.other.fields, *self.model.state, *loops}
        variable = unused_id("other", taken).replace("-", "_") if wanted in taken else wanted
        return b.fold("any", variable, name.type, b.with_name_as(body, name.value, b.name(variable, name.type)))

    def changes(self, cells: Iterable[Node]) -> Node:
        """Whether the other call changes one of these restated cells."""
        return b.any_of(_differs(self.after(cell), cell) for cell in cells)

    def changes_any_of(self, variables: set[str]) -> Node:
        """Whether it changes a cell of one of these variables. An effect with a loop is taken to."""
        effects = [each for each in self.other.effects if each.target.value in variables]
        return b.TRUE if any(each.loops for each in effects) else self.changes(each.target for each in effects)

    def assigned_values(self, effects: Iterable[Effect]) -> Mapping[str, Node]:
        """For each hidden name that an effect stores as it is, what the other call leaves in that cell."""
        stored = ((self.restated(each.target), self.restated(each.value)) for each in effects if not each.loops)
        return {value.value: self.after(cell) for cell, value in stored if _is_hidden(value)}


def _differs(value: Node, cell: Node) -> Node:
    if value.op == "if":
        return b.if_(value.operands[0], *(_differs(each, cell) for each in value.operands[1:]))
    return b.not_(b.equal(value, cell))


def _each_given_the_earlier(tests: Iterable[Node]) -> list[Node]:
    """The parts of an `and`, each without what those before it have settled."""

    def settled() -> Iterator[Node]:
        known: dict[Node, Node] = {}
        for test in tests:
            for part in conjuncts(b.substituted(test, known.get)):
                known |= {part: b.TRUE, b.not_(part): b.FALSE} if part.op != "literal" else {}
                yield part

    return list(settled())
