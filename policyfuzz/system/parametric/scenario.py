"""What is to be compiled, in a form that can be rewritten first.

Samples and abstractions are made by rewriting a project into another ordinary project, which the one compiler then
takes. A `Scenario` carries along all that must be rewritten together, and `Retyping` gives its types other values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.language import spec as s
from policyfuzz.language.expressions.tree import LOOPS, Effect, Expression, Node
from policyfuzz.language.values import Type
from policyfuzz.system.encoding import Encoding
from policyfuzz.system.questions import Compiled
from policyfuzz.system.transitions import Spend

T = TypeVar("T")
_HOLDERS = (s.Action, s.Permission, s.Budget, s.RuleEntry, s.Goal, s.Pattern, s.Limit, Expression, Effect)
_PARTS = ("permissions", "default", "budgets", "rules", "goals")


@dataclass(frozen=True)
class Scenario:
    """A project, and how its calls are to be judged.

    Attributes:
        rival: The same model under other permissions and budgets. They judge every call too, without stopping any, so
            that a question can ask where the two differ.
        enforced: If false, every call is allowed and there are no budgets.
        is_about_states: A promise that every question's target is a condition on the state, with no last move. An
            abstraction then follows only the values that the condition involves, so a false promise is unsound.
        looks_after_calls: Whether a question may test a rule about states on the state after a call, as the approver
            does. Such a call involves the rule's values as well as its own. Saying so needlessly only costs time.
        asks_about_entries: Whether a question may ask if a deny entry matches, and not only if it does not.
        sees_others: If false, a guard tests a rule about states in the caller's conversation only, which adds paths.
    """

    spec: s.Spec
    rival: s.Spec | None = None
    enforced: bool = True
    is_about_states: bool = False
    looks_after_calls: bool = False
    asks_about_entries: bool = True
    sees_others: bool = True

    @property
    def model(self) -> s.Model:
        return self.spec.model

    @property
    def specs(self) -> list[s.Spec]:
        return [self.spec, *filter(None, [self.rival])]

    @property
    def followed_rules(self) -> list[s.Rule]:
        """Those that are checked, and those that the project or its rival enforces."""
        return [*self.spec.followed_rules.values(), *(self.rival.enforced_rules.values() if self.rival else ())]

    def compiled(self, spend: Spend, encoding: Encoding | None = None) -> Compiled:
        return Compiled(
            self.spec,
            spend,
            enforced=self.enforced,
            patient=True,
            rival=self.rival,
            sees_others=self.sees_others,
            encoding=encoding,
        )

    def with_specs(self, change: Callable[[s.Spec], s.Spec]) -> Scenario:
        """With the same change to the project and to its rival, which must keep one model between them."""
        return replace(self, spec=change(self.spec), rival=self.rival and change(self.rival))

    def with_enforced_conditions(self, change: Callable[[Expression], Expression]) -> Scenario:
        """With a change to each rule about states as an entry with `breaks` tests it, and not as it is checked."""

        def rule(old: s.Rule) -> s.Rule:
            return replace(old, when=change(old.when)) if isinstance(old, s.ForbiddenState) else old

        def spec(old: s.Spec) -> s.Spec:
            entries = (replace(each, breaks=tuple(map(rule, each.breaks))) for each in old.permissions or ())
            return replace(old, permissions=tuple(entries)) if old.enforced_rules else old

        return self.with_specs(spec)

    def with_model(self, **changes: Mapping[str, Any]) -> Scenario:
        frozen: dict[str, Any] = {name: FrozenMap(each) for name, each in changes.items()}
        model = replace(self.model, **frozen)
        return self.with_specs(lambda spec: replace(spec, model=model))

    def rewritten(self, node: Callable[[Node], Node], declared: Callable[[Type], Type] = lambda same: same) -> Scenario:
        """With each whole expression changed, and each type of an argument, of the callers or of an effect's loop."""

        def changed(thing: T) -> T:
            return _changed(thing, node, declared)  # type: ignore[no-any-return]

        rest = self.with_specs(lambda spec: replace(spec, **{name: changed(getattr(spec, name)) for name in _PARTS}))
        return rest.with_model(actions=changed(self.model.actions))

    def roots(self) -> Iterator[Node]:
        """Every whole expression."""
        found: list[Node] = []
        self.rewritten(lambda node: found.append(node) or node)  # type: ignore[func-returns-value]
        return iter(found)


def _changed(thing: Any, node: Callable[[Node], Node], declared: Callable[[Type], Type]) -> Any:
    if isinstance(thing, Node | Type):
        return node(thing) if isinstance(thing, Node) else declared(thing)
    if isinstance(thing, _HOLDERS):
        parts = {each.name: _changed(getattr(thing, each.name), node, declared) for each in fields(thing)}
        return replace(thing, **parts)
    if isinstance(thing, Mapping):
        return FrozenMap({key: _changed(each, node, declared) for key, each in thing.items()})
    return tuple(_changed(each, node, declared) for each in thing) if type(thing) is tuple else thing


def with_values(declared: Type, values: Callable[[Type], Type]) -> Type:
    """A type of names or of ids with other values, and still optional if it was."""
    if declared.kind == "set" or declared.element.kind not in ("name", "open"):
        return declared
    changed = values(declared.element)
    return declared if changed is declared.element else changed.or_none() if declared.may_be_none else changed


class Retyping:
    """Gives the types of names or of ids other values, wherever they stand. Tables are left as they are."""

    def __init__(self, values: Callable[[Type], Type]) -> None:
        self._values = values
        self._known: dict[int, tuple[Type, Type]] = {}  # by identity, since hashing a long type takes long

    def type(self, old: Type) -> Type:
        if id(old) not in self._known:
            self._known[id(old)] = old, with_values(old, self._values)
        return self._known[id(old)][1]

    def node(self, old: Node) -> Node:
        value = (old.value[0], self.type(old.value[1])) if old.op in LOOPS else old.value
        return Node(old.op, self.type(old.type), tuple(map(self.node, old.operands)), value)

    def _variable(self, old: s.Variable) -> s.Variable:
        new = replace(old, type=self.type(old.type), per=tuple(map(self.type, old.per)))
        return new if new.default in new.type else replace(new, default=new.type.values[0])

    def model(self, old: s.Model) -> s.Model:
        """Without a change to its actions."""
        types = FrozenMap({name: self.type(each) for name, each in old.types.items()})
        return replace(
            old, types=types, state=FrozenMap({name: self._variable(each) for name, each in old.state.items()})
        )

    def scenario(self, old: Scenario) -> Scenario:
        model = self.model(old.model)
        return old.rewritten(self.node, self.type).with_model(types=model.types, state=model.state)
