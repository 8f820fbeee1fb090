"""Resolve state variables: their cells, and the values that those start with."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from policyfuzz.base import caps
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.suggestions import suggest
from policyfuzz.documents import hints
from policyfuzz.documents.source import Section
from policyfuzz.language import schema
from policyfuzz.language.expressions.scope import NONE_SPELLINGS
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.resolve.resolver import Resolver, Site
from policyfuzz.language.resolve.types import TypeResolver
from policyfuzz.language.schema import ShapeError, VariableShape, as_list, describe
from policyfuzz.language.spec import Model, Variable
from policyfuzz.language.values import BOOL, Type, Value, value_text

Index = tuple[Value, ...]
SCOPE_HINT = (
    "write 'scope: shared' if there is one for all, as a row of a database, "
    "or 'scope: conversation' if each conversation has its own, as \"signed in\""
)


class StateResolver:
    def __init__(self, resolver: Resolver, types: TypeResolver) -> None:
        self.resolver, self.problems, self.types = resolver, resolver.problems, types
        self.cells = 0
        self._indexes: dict[Type, dict[str, Value]] = {}

    def variable(self, name: str, data: object, site: Site) -> Variable | None:
        if name == ACTOR and not self.resolver.conventions.has_plain_names:
            self.problems.error(site.place, "a state variable cannot be called 'actor'", key=True)
        is_whole = isinstance(data, dict) and list(data) != ["set"]
        shape = self.resolver.shape(VariableShape, data if is_whole else {"type": data}, site)
        if shape is None:
            return None
        cell_type, per = self._cell_type(shape, site), self._per(shape, site)
        if cell_type is None or per is None:
            return None
        count = math.prod(each.size for each in per)
        if self.cells + count > caps.CELLS:
            self.problems.error(site.place, f"{site.owner} takes the state past the limit of {caps.CELLS:,} cells")
            return None
        self.cells += count
        default, overrides = cell_type.values[0], {}
        if problem := _start_problem(shape, cell_type, per):
            where = site.place if shape.initial is None else site.place.at("initial")
            self.problems.error(where, f"{site.owner} {problem[0]}", problem[1])
        elif isinstance(shape.initial, dict):
            overrides = dict(self._table(shape.initial, cell_type, per, (), site.at("initial")))
        elif shape.initial is not None:
            default = self._initial(shape.initial, cell_type, site.at("initial"))
        elif shape.constant and "unknown" not in shape.model_fields_set:
            message = f"{site.owner} is a constant without 'initial', so it is always {value_text(default)}"
            self.problems.warn(site.place, message, "give its value, or a mapping of its values, under 'initial'")
        elif "initial" in shape.model_fields_set and cell_type.kind == "name":
            self.problems.warn(site.place.at("initial"), f"{site.owner} starts as {default!r}", hints.OPTIONAL)
        return Variable(
            id=name,
            description=shape.description,
            place=site.place,
            type=cell_type,
            per=per,
            default=default,
            overrides=FrozenMap(overrides),
            constant=shape.constant,
            ghost=shape.ghost,
            unknown=shape.unknown,
            volatile=shape.volatile,
            scope=shape.scope,
            fallback=shape.fallback,
        )

    def _cell_type(self, shape: VariableShape, site: Site) -> Type | None:
        found = self.types.type(shape.type, site.at("type"))
        if found and found.kind == "set":
            hint = "keep a flag for each member: {type: bool, per: a_type}"
            self.problems.error(site.place, f"{site.owner} cannot be a set; only an argument can", hint)
            return None
        return found

    def _per(self, shape: VariableShape, site: Site) -> tuple[Type, ...] | None:
        if len(as_list(shape.per)) > caps.INDEXES:
            self.problems.error(site.place.at("per"), f"{site.owner} has more than the limit of {caps.INDEXES} indexes")
            return None
        indexes = [self.types.type(each, site.at("per", i)) for i, each in enumerate(as_list(shape.per))]
        for each in filter(None, indexes):
            if each.element is not each:
                self.problems.error(site.place.at("per"), f"{site.owner} cannot be per {each}", "use the plain type")
                return None
        return tuple(filter(None, indexes)) if all(indexes) else None

    def _table(
        self, given: object, cell_type: Type, per: tuple[Type, ...], index: Index, site: Site
    ) -> Iterator[tuple[Index, Value]]:
        """The cells that a mapping gives, below the start of an index."""
        is_cell = len(index) == len(per)
        if isinstance(given, dict) == is_cell:
            found, wanted = describe(given), "a value" if is_cell else "a mapping"
            hint = f"write one level of mapping for each 'per' type; it has {len(per)}"
            self.problems.error(site.place, f"'initial' of {site.owner} has {found} where {wanted} is needed", hint)
        elif not isinstance(given, dict):
            yield index, self._initial(given, cell_type, site)
        else:
            over = per[len(index)]
            if over not in self._indexes:
                self._indexes[over] = {value_text(value): value for value in over.values}
            keys = {key.lower() if over == BOOL else key: key for key in given}
            if len(keys) < len(given):
                self.problems.error(site.place, f"'initial' of {site.owner} gives one index twice")
            for key in self.resolver.known(site, "index", list(keys), self._indexes[over]):
                longer = (*index, self._indexes[over][key])
                yield from self._table(given[keys[key]], cell_type, per, longer, site.at(keys[key]))

    def _initial(self, data: object, cell_type: Type, site: Site) -> Value:
        if cell_type.may_be_none and (
            data is None or (data in NONE_SPELLINGS and (cell_type.open_name or data not in cell_type))
        ):
            return None
        convert = {"bool": schema.as_flag, "int": schema.as_integer, "name": schema.as_text}[cell_type.element.kind]
        try:
            if isinstance(data, list):
                raise ShapeError("cannot be a list", hints.TABLE)
            if (value := convert(data)) not in cell_type:
                hint = suggest(value, map(str, cell_type.element.values)) if isinstance(value, str) else ""
                if str(value).lower() in hints.NONE_WORDS:
                    hint = "write none" if cell_type.may_be_none else hints.OPTIONAL
                raise ShapeError(f"is {value!r}, which is outside {cell_type}", hint)
        except ShapeError as error:
            hint = hints.UNKNOWN if str(data).lower() in hints.UNKNOWN_WORDS else error.hint
            self.problems.error(site.place, f"'initial' of {site.owner} {error}", hint)
            value = cell_type.values[0]
        return value  # type: ignore[return-value]


def _start_problem(shape: VariableShape, cell_type: Type, per: tuple[Type, ...]) -> tuple[str, str] | None:
    """What is wrong with how a variable starts, and a hint. No literal can name a value of an open type."""
    ids, given = cell_type.open_name, shape.initial
    if shape.volatile and shape.constant:
        return "cannot be both volatile and constant", "remove one of the two"
    if shape.volatile and not shape.unknown:
        return "is volatile, so it may hold anything from the start", "add 'unknown: true', in place of any 'initial'"
    if shape.fallback == "none" and not (shape.volatile and cell_type.may_be_none):
        problem = "falls back to none until a result shows it, so a proof must cover that change"
        return problem, "give it an optional type, 'unknown: true' and 'volatile: true'"
    if shape.fallback == "first_named" and not (shape.unknown and ids and not per and shape.scope == "conversation"):
        problem = "falls back to the first id that a conversation names, so it must be one id for each conversation"
        return problem, "give it a type that is 'any', 'unknown: true', 'scope: conversation' and no 'per'"
    if shape.unknown:
        return None if given is None else ("is unknown, so it has no 'initial'", "remove one of the two")
    if ids and (cell_type.kind == "open" or given not in (None, *NONE_SPELLINGS)):
        return f"holds an id of {ids}, and none can be named", f"write {ids}? to start at none, or 'unknown: true'"
    if isinstance(given, dict) and any(each.open_name for each in per):
        return "is indexed by a type that is 'any', so its cells start alike", "give one value, or 'unknown: true'"
    return None


def unscoped_variables(model: Model, sections: Mapping[str, Section]) -> Iterator[tuple[Variable, str]]:
    """Each variable that lacks a `scope` and has no safe default for it, with the reason.

    Taking a shared balance for each conversation's own would hide a double spend. Taking a conversation's own sign-in
    for a shared one would let one customer's sign-in open every chat.
    """
    assigned = {effect.target.value for action in model.actions.values() for effect in action.effects}
    for name, variable in model.state.items():
        written = sections["state"].data[name]
        if isinstance(written, dict) and "scope" in written:
            continue
        if name in assigned:
            yield variable, "is assigned by an effect"
        elif variable.unknown and not variable.per:
            yield variable, "is unknown and has no 'per'"
