"""What the resolvers of the model, the permissions and the rules share."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from policyfuzz.base import caps
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.documents import hints
from policyfuzz.documents.source import Place, Problems, Section
from policyfuzz.language.expressions.bounds import exact_type, union
from policyfuzz.language.expressions.parser import ExpressionError
from policyfuzz.language.expressions.scope import AlreadyReportedError, Scope
from policyfuzz.language.expressions.tree import ACTOR, ALWAYS, Expression, Keys, Node, literal
from policyfuzz.language.expressions.typecheck import check_expression, check_lookup
from policyfuzz.language.load_steps import LoadSteps
from policyfuzz.language.periods import PERIODS
from policyfuzz.language.schema import PatternShape, S, describe, read_shape
from policyfuzz.language.spec import NEW_CONVERSATION, Action, Limit, Pattern
from policyfuzz.language.values import Type

T = TypeVar("T")
NO_COST = Expression("0", literal(0))


@dataclass(frozen=True)
class Site:
    """Where something is written, and what to call its entry in a message."""

    place: Place
    owner: str

    def at(self, *steps: str | int) -> Site:
        return Site(self.place.at(*steps), self.owner)


@dataclass
class Resolver:
    """Checks names and expressions. It reports a fault and goes on, so that one run finds them all."""

    sections: Mapping[str, Section]
    problems: Problems
    scope: Scope = field(default_factory=lambda: Scope({}, {}, (), ()))
    actions: dict[str, Action] = field(default_factory=dict)
    faulty_actions: dict[str, str] = field(default_factory=dict)  # name -> tool
    faulty_names: set[str] = field(default_factory=set)  # may have been declared by a faulty entry
    _call_scopes: dict[tuple[str, ...], Scope | None] = field(default_factory=dict)

    @property
    def work(self) -> LoadSteps:
        return self.scope.work

    @property
    def conventions(self) -> Conventions:
        return conventions_of(self.sections)

    def _section(self, name: str, container: type[Any], word: str) -> Section | None:
        section = self.sections.get(name)
        if section is None or section.data is None or section.data in ([], {}):
            return None
        if not isinstance(section.data, container):
            has_default = name == "permissions" and isinstance(section.data, dict) and "default" in section.data
            hint = hints.DEFAULT if has_default else ""
            self.problems.error(section.place, f"{name!r} must be {word}, not {describe(section.data)}", hint)
            return None
        return section

    def named(self, name: str, what: str) -> Iterator[tuple[str, Any, Site]]:
        """The entries of a section that maps names to entries."""
        if section := self._section(name, dict, "a mapping from names to entries"):
            for key, data in section.data.items():
                if not key.strip():
                    self.problems.error(section.place.at(key), f"the name of this {what} is empty", key=True)
                self.work.place = section.place.at(key)
                yield key, data, Site(section.place.at(key), f"{what} {key!r}")

    def listed(self, name: str, what: str, prefix: str = "") -> Iterator[tuple[str, Any, Site]]:
        """The entries of a section that is a list, each with its id."""
        seen = set()
        if section := self._section(name, list, "a list"):
            for index, data in enumerate(section.data):
                place = self.work.place = section.place.at(index)
                if not isinstance(data, dict) or not data:
                    self.problems.error(place, f"{what} {index + 1} must be a mapping with keys, not {describe(data)}")
                    continue
                entry_id = str(data.get("id", f"{prefix}{index + 1}"))
                if entry_id in seen:
                    self.problems.error(place.at("id"), f"duplicate {what} id {entry_id!r}", "give each its own id")
                seen.add(entry_id)
                yield entry_id, data, Site(place, f"{what} {entry_id!r}")

    def excuse(self, data: object) -> None:
        """Do not report a name as unknown if a faulty entry mentions it."""
        if isinstance(data, str):
            self.faulty_names.add(data)
        elif isinstance(data, dict | list):
            for each in data.values() if isinstance(data, dict) else data:
                self.excuse(each)

    def shape(self, shape: type[S], data: object, site: Site) -> S | None:
        result = read_shape(shape, data, site.place, site.owner, self.problems)
        if result is None:
            self.excuse(data)
        return result

    def known(self, site: Site, what: str, names: Iterable[str], declared: Collection[str]) -> tuple[str, ...]:
        """Those of `names` that are declared; the others are errors."""
        for name in names:
            if name not in declared and name not in self.faulty_names:
                self.problems.unknown(site.place, site.owner, what, name, declared)
        return tuple(name for name in names if name in declared)

    def unlocking(self, site: Site, names: tuple[str, ...]) -> tuple[str, ...]:
        """The actions under `unlocked_by`, where the name of a tool stands for all of its actions."""
        if not names:
            return ()
        tools = {name: action.tool for name, action in self.actions.items()} | dict(self.faulty_actions)
        self.work.spend(len(tools))
        declared = dict.fromkeys([*tools, NEW_CONVERSATION])
        known = dict.fromkeys(self.known(site, "action", names, dict.fromkeys(tools.values()) | declared))
        of_tools = (name for name, tool in tools.items() if tool in known)
        return tuple(dict.fromkeys([*(name for name in known if name in declared), *of_tools]))

    def attempt(self, site: Site, check: Callable[[Callable[[str], None]], T]) -> T | None:
        try:
            return check(lambda message: self.problems.warn(site.place, f"{site.owner}: {message}"))
        except ExceptionGroup as group:
            errors = group.exceptions
        except ExpressionError as error:
            errors = (error,)
        except AlreadyReportedError:
            errors = ()
        for each in errors:
            if isinstance(each, ExpressionError) and each.name not in self.faulty_names:
                self.problems.error(site.place, f"{site.owner}: {each.message}", each.hint, name=each.name)
        return None

    def condition(self, site: Site, text: str, scope: Scope | None) -> Expression:
        if text == "true" or scope is None:
            return ALWAYS
        return self.attempt(site, lambda warn: check_expression(text, scope, "bool", warn)) or ALWAYS

    def amount(self, site: Site, text: str, scope: Scope | None) -> Expression:
        """A cost or a charge: over the arguments alone, and never negative."""
        if text == "0" or scope is None:
            return NO_COST
        limited = replace(scope, may_read_state=False)
        amount = self.attempt(site, lambda warn: check_expression(text, limited, "int", warn)) or NO_COST
        if amount.root.type.low < 0 and exact_type(amount.root, self.work).low < 0:
            self.problems.error(site.place, f"{site.owner}: {text!r} could be negative", f"write max(0, {text})")
        return amount

    def call_scope(self, actions: Collection[str]) -> Scope | None:
        """The arguments that all these actions share. None if there is no action, or a faulty one."""
        key = tuple(actions)
        if key not in self._call_scopes:
            self._call_scopes[key] = self._shared_arguments(key)
        return self._call_scopes[key]

    def _shared_arguments(self, actions: tuple[str, ...]) -> Scope | None:
        if not actions or any(name not in self.actions for name in actions):
            return None
        covered = [self.actions[name] for name in actions]
        self.work.spend(sum(1 + len(action.args) for action in covered))
        names: dict[str, Type | None] = {ACTOR: self.scope.types[ACTOR]}
        unusable = {}
        for name in dict.fromkeys(name for action in covered for name in action.args):
            if lacking := next((action for action in covered if name not in action.args), None):
                unusable[name] = f"{name!r} is not an argument of {lacking.id!r}, which this also covers"
                continue
            shared = covered[0].args[name]
            for action in covered:
                if (words := action.args[name].words) != shared.words:
                    kinds = f"{shared.words} in {covered[0].id!r} and {words} in {action.id!r}"
                    unusable[name] = f"{name!r} is {kinds}"
                    break
                shared = union(shared, action.args[name], self.work)
            else:
                names[name] = shared
        return replace(self.scope, names=names, unusable=unusable)

    def limit(self, site: Site, given: int | str, scope: Scope | None) -> Limit:
        if isinstance(given, int):
            return Limit(Expression(str(given), literal(given)))
        computed = scope and self.attempt(site, lambda warn: check_expression(given, scope, "int", warn))
        if computed and computed.root.type.high >= caps.IDS:
            self.problems.error(site.place, f"{site.owner}: the limit {given!r} has no bound", "write min(..., 1000)")
        elif computed and computed.root.type.high < 0:
            self.problems.error(site.place, f"{site.owner}: the limit {given!r} is always below zero")
        return Limit(computed or NO_COST)

    def is_lookup(self, text: str, scope: Scope) -> bool:
        """Whether a key or a field in braces means a cell. An argument of the same name wins."""
        names_state = "[" in text or text in scope.state or re.split(r"[.(]", text)[0] in scope.state
        return names_state and text not in scope.names and text not in scope.unusable

    def lookup(self, site: Site, text: str, scope: Scope) -> Node | None:
        return self.attempt(site, lambda warn: check_lookup(text, scope, warn))

    def keys(self, site: Site, names: Iterable[str], scope: Scope | None, *, only_arguments: bool = False) -> Keys:
        """Arguments that every covered action must have and, unless `only_arguments`, the actor and cells."""
        if scope is None:
            return FrozenMap()
        self.work.spend(len(scope.names))
        usable = {name: each for name, each in scope.names.items() if each and not (only_arguments and name == ACTOR)}
        keys = {}
        for name in names:
            if name in scope.unusable:
                self.problems.error(site.place, f"{site.owner}: {scope.unusable[name]}", name=name)
            elif name in usable:
                keys[name] = Node("name", usable[name], value=name)
            elif name in PERIODS and not only_arguments and not self.is_lookup(name, scope):
                self.problems.error(site.place, f"{site.owner} has no argument {name!r}", hints.PERIOD, name=name)
            elif not self.is_lookup(name, scope) and not (only_arguments and name.startswith("len(")):
                self.problems.unknown(site.place, site.owner, "argument", name, usable)
            elif only_arguments:
                message = f"{site.owner}: {name!r} is not an argument, and only those can stand here"
                hint = f"give the action an argument x, with 'requires: x == {name}'"
                self.problems.error(site.place, message, hint, name=name)
            elif cell := self.lookup(site, name, scope):
                keys[name] = cell
        return FrozenMap(keys)

    def pattern(self, site: Site, shape: PatternShape) -> Pattern:
        declared = ChainMap[str, Any](self.faulty_actions, self.actions)
        self.known(site.at("action"), "action", shape.action, declared)
        scope = None if shape.when == "true" else self.call_scope(shape.action)
        return Pattern(shape.action, self.condition(site.at("when"), shape.when, scope))

    def clearing_pattern(self, site: Site, shape: PatternShape | None, keys: Keys) -> Pattern | None:
        """A pattern whose actions may lack the keys of what they clear, but may not give them another kind."""
        if shape is None:
            return None
        for action in filter(None, map(self.actions.get, shape.action)):
            for key in keys.values():
                used = (part for part in key.walk() if part.op == "name" and part.value in action.args)
                for part in used:
                    own = action.args[part.value]
                    if own.words != part.type.words or (part is not key and not part.type.includes(own)):
                        wanted = part.type.words if part is key else f"in {part.type}"
                        message = f"{site.owner}: {part.value!r} must be {wanted} in {action.id!r} too"
                        self.problems.error(site.place, message)
        return self.pattern(site, shape)


@dataclass(frozen=True)
class Conventions:
    """Where a converted model keeps the rules of its first format. A top-level key in the project says which."""

    has_free_roles: bool = False  # an actor may have no role, and a role may end in *
    has_plain_names: bool = False  # braces in a resource are text, and a variable may be called actor
    allows_idle_entries: bool = False  # an unknown name in a permission only warns, and a free budget does not


_BY_KEY = {"policy_lab": Conventions(has_free_roles=True, has_plain_names=True, allows_idle_entries=True)}


def conventions_of(sections: Collection[str]) -> Conventions:
    return next((each for key, each in _BY_KEY.items() if key in sections), Conventions())
