"""Turn a real call's arguments into the model's, and work out what an argument that was left out can affect.

Nothing here has state or uses an engine. A strange value raises no exception: it becomes `Untranslated`, which no type
contains, so that it cannot be taken for a permitted one.
"""

from __future__ import annotations

import itertools
import json
import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from policyfuzz.base.caps import INTEGER
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.language.expressions.tree import Node
from policyfuzz.language.periods import in_zone
from policyfuzz.language.real_arguments import (
    AGE_UNITS,
    EACH,
    AgeUnit,
    Path,
    RealArgument,
    path_text,
    position_of,
    steps_of,
    text_match,
)
from policyfuzz.language.spec import Action, CumulativeLimit, Spec, expressions_of, patterns_of
from policyfuzz.language.templates import Template
from policyfuzz.language.values import Type, Value, as_id, as_set

MAX_MEMBERS = 1000  # values of one argument, and combinations of those of one call
_MAX_TEXT = 100_000
_MAX_DIGITS = 60
_DECIMAL = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?(?:[eE][-+]?[0-9]{1,2})?")
_ROUND_THOUSAND = re.compile(r"-?[1-9][0-9]{0,2}\.000")  # as much of the world writes it

Members = Mapping[Value, Collection[str]]  # exact values that a class has besides those of its patterns
NO_MEMBERS: Members = FrozenMap()


@dataclass(frozen=True)
class Untranslated:
    """Stands for a real `value` that is none of the model's. No type contains it. The `reason` never quotes it."""

    value: object = field(repr=False, compare=False)
    reason: str


Translated = Value | Untranslated
NO_AGE = Untranslated((), "has no age, since the time of the call is not known; give `now`")


@dataclass
class Translation:
    """Each argument that is known has one value or, where the call gave a list, several.

    `doubts` names those with a value that programs read differently. It counts as `otherwise`, but proves nothing.
    """

    values: dict[str, tuple[Translated, ...]] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)

    @property
    def problems(self) -> dict[str, Untranslated]:
        return {name: each for name, found in self.values.items() for each in found if isinstance(each, Untranslated)}

    def combinations(self) -> Iterator[dict[str, Translated]]:
        return (dict(zip(self.values, each, strict=True)) for each in itertools.product(*self.values.values()))


def translate_arguments(
    action: Action,
    real: Mapping[str, Any],
    assumed: Mapping[str, Any] = FrozenMap(),
    *,
    declared: Collection[str] | None = None,
    lenient: bool = False,
    members: Members = NO_MEMBERS,
    now: datetime | None = None,
) -> Translation:
    """`assumed` holds the model's values for what the call leaves out, and `declared` the real tool's arguments.

    `lenient` is for recorded work, never for a decision: it rounds a fraction up. `now` is the moment of the call, in
    the project's zone, and without it no age can be told.
    """
    translation = Translation()
    for name, kind in action.args.items():
        # Most real values are the model's own, under its own name, and need no reading.
        is_direct = declared is None and name not in action.real_args and name.isidentifier()
        if is_direct and type(value := real.get(name)) in (str, int, bool) and value in kind:
            translation.values[name] = (value,)
            continue
        how = action.real_args.get(name) or _by_name(name, kind, real)
        paths = how.paths if declared is None else [path for path in how.paths if path[0] in declared]
        # Without a schema or a word in the model, nothing shows that the real tool takes "400" for a number.
        reads_text = lenient or declared is not None or name in action.real_args or how.scale is not None
        reader = ValueReader(kind, how, reads_text, lenient, members, now)
        if found := reader.read(real, paths):
            translation.values[name] = found
        elif name in assumed:
            translation.values[name] = (assumed[name],)
        elif paths and kind.may_be_none:
            translation.values[name] = (None,)
        if reader.has_doubt:
            translation.doubts.append(name)
    if math.prod(map(len, translation.values.values())) > MAX_MEMBERS:
        too_many = (Untranslated((), f"gives more than {MAX_MEMBERS:,} combinations with the call's other lists"),)
        translation.values = {name: too_many if each[1:] else each for name, each in translation.values.items()}
    return translation


def _by_name(name: str, kind: Type, real: Mapping[str, Any]) -> RealArgument:
    """A number may be named by its path. A key that only spells the path cannot stand in for what is there."""
    path = steps_of(name) if kind.kind == "int" else ()
    return RealArgument((path,), scale=1) if path[1:] and path[0] in real else RealArgument(((name,),))


def class_of(how: RealArgument, text: str, members: Members = NO_MEMBERS) -> tuple[Value, bool]:
    """The class, or None if there is none, and whether that is beyond doubt."""
    for name, patterns in how.classes:
        answers = [pattern.match(text) for pattern in patterns]
        if True in answers or text in members.get(name, ()):
            return name, True
        if None in answers:
            return how.otherwise, False
    return how.otherwise, True


def count_members(how: RealArgument, real: Mapping[str, Any]) -> int:
    """How many values a real call gives for one argument."""
    given = (each for path in how.paths for each in values_at(real, path) if each is not None)
    return sum(len(each) if isinstance(each, list | tuple) else 1 for each in given)


def read_time(value: object, now: datetime) -> datetime | Untranslated:
    """The moment that an ISO 8601 text means. One with no zone is in that of `now`."""
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        moment = None
    if not isinstance(moment, datetime):
        return Untranslated(value, "is not an ISO 8601 time, such as 2027-01-02T15:00:00Z")
    return in_zone(moment, now.tzinfo or UTC)


def age_of(moment: datetime, now: datetime, unit: AgeUnit) -> int:
    """The whole units since that moment, rounded up."""
    # Python subtracts two times of one zone by their clock faces, which is an hour off across a change of the clocks.
    return -((moment - now.astimezone(UTC)) // AGE_UNITS[unit])


@dataclass
class ValueReader:
    """Reads one argument of one call, or one cell of a result."""

    kind: Type
    how: RealArgument
    reads_text: bool = True
    rounds_up: bool = False
    members: Members = field(default_factory=FrozenMap)
    now: datetime | None = None
    has_doubt: bool = False

    def read(self, real: object, paths: Collection[Path]) -> tuple[Translated, ...]:
        """Empty if the call leaves it out."""
        given = [each for path in paths for each in values_at(real, path) if each is not None]
        if not given:
            return ()
        members = [member for each in given for member in (each if isinstance(each, list | tuple) else [each])]
        if len(members) > MAX_MEMBERS:
            return (Untranslated((), f"has more than {MAX_MEMBERS:,} values"),)
        is_gathered = len(self.how.paths) > 1 or EACH in self.how.paths[0]
        if self.how.count or self.how.fields:
            are_lists = [isinstance(each, list | tuple) for each in given]
            whole = self._count if self.how.count else self._record
            return (self._in_type(whole(members, is_gathered or any(are_lists))),)
        if self.kind.kind == "set":
            is_list = is_gathered or self.how.classes or isinstance(given[0], list | tuple | Untranslated)
            return (self._set(members) if is_list else Untranslated(given[0], "is not a list"),)
        if is_gathered and self.how.scale:
            return (self._in_type(self._sum(members)),)
        if not members:
            return (None if self.kind.may_be_none else Untranslated((), "is an empty list"),)
        return tuple(self._in_type(self._one(each)) for each in members)

    def _count(self, members: list[Any], is_list: bool) -> Translated:
        if problem := next((each for each in members if isinstance(each, Untranslated)), None):
            return problem
        if not is_list or None in members:
            return Untranslated((), "is missing from a member of a list" if is_list else "is not a list")
        if not self.how.matching:
            return len(members)
        if not all(isinstance(each, str) or type(each) is int for each in members):
            return Untranslated((), "has a member that is not text, which 'matching' cannot test")
        answers = [[text_match(pattern, str(each)) for pattern in self.how.matching] for each in members]
        self.has_doubt |= any(None in each and True not in each for each in answers)
        return sum(True in each for each in answers)

    def _record(self, members: list[Any], is_list: bool) -> Translated:
        """JSON text, which is the same for any two records or lists of them whose chosen fields are equal."""
        records = [{path_text(path): values_at(each, path) for path in sorted(self.how.fields)} for each in members]
        for found in (values for record in records for values in record.values()):
            if len(found) != 1 or not (isinstance(found[0], str | bool) or _is_whole(found[0])):
                return Untranslated((), "lacks text, a whole number or a Boolean under one of its 'fields'")
        plain = [{key: int(v) if _is_whole(v) else v for key, (v,) in record.items()} for record in records]
        return json.dumps(plain if is_list else plain[0], ensure_ascii=False)

    def _set(self, members: list[Any]) -> Translated:
        values = [self._in_type(self._one(each)) for each in members]
        if problem := next((each for each in values if isinstance(each, Untranslated)), None):
            return problem
        if len(set(values)) < len(values) and not self.how.classes:
            return Untranslated(as_set(values), "has a member twice")
        return as_set(set(values))

    def _sum(self, members: list[Any]) -> Translated:
        total = 0
        for each in map(self._one, members):
            if isinstance(each, Untranslated):
                return each
            if each < 0:
                return Untranslated(each, "has a negative part, which could hide a large one")
            total += each
        return total

    def _in_type(self, value: Any) -> Translated:
        fits = isinstance(value, Untranslated) or value in self.kind.element
        return value if fits else Untranslated(value, f"is not in {self.kind.element}")

    def _one(self, value: Any) -> Any:
        if isinstance(value, Untranslated):
            return value
        if value is None:
            return Untranslated(None, "is missing from a member of a list")
        if type(value) is int and abs(value) > INTEGER:
            return Untranslated((), "is too large")
        if self.how.classes:
            return self._class(value)
        if self.how.age:
            if self.now is None:
                return NO_AGE
            moment = read_time(value, self.now)
            return moment if isinstance(moment, Untranslated) else age_of(moment, self.now, self.how.age)
        return self._number(value) if self.kind.element.kind == "int" else as_id(value, self.kind)

    def _class(self, value: object) -> Translated:
        if not (isinstance(value, str) or type(value) is int) or len(text := str(value)) > _MAX_TEXT:
            return Untranslated(value, f"is not text of at most {_MAX_TEXT:,} characters, so it has no class")
        name, is_sure = class_of(self.how, text, self.members)
        self.has_doubt |= not is_sure
        return Untranslated(value, "is in no class, and there is no 'otherwise'") if name is None else name

    def _number(self, value: object) -> Translated:
        scale = self.how.scale or 1
        if type(value) is int:
            return value * scale
        if isinstance(value, str) and not (self.reads_text and _DECIMAL.fullmatch(value)):
            return Untranslated(value, "is not a plain decimal number")
        if isinstance(value, str) and scale < 1000 and _ROUND_THOUSAND.fullmatch(value):
            return Untranslated(value, "has a point that may mark thousands")
        if not isinstance(value, str | float | Decimal):
            return Untranslated(value, "is not a number")
        # A float's shortest spelling is the decimal that was written.
        exact = Decimal(float.__repr__(value) if isinstance(value, float) else value)
        if not exact.is_finite() or abs(exact.adjusted()) > _MAX_DIGITS or len(exact.as_tuple().digits) > _MAX_DIGITS:
            return Untranslated(value, "is too large, too small or not a number")
        numerator, denominator = exact.as_integer_ratio()
        whole, rest = divmod(numerator * scale, denominator)
        if rest and not self.rounds_up:
            return Untranslated(value, f"is still a fraction at 'scale: {scale}'")
        return whole + bool(rest)


def _is_whole(value: object) -> bool:
    return (type(value) is int or (type(value) is float and value.is_integer())) and abs(value) <= INTEGER


def values_at(real: object, path: Path) -> list[Any]:
    """What lies at the end of a path. None where it is left out, and an empty list where a list on the way is empty."""
    values = [real]
    for position, step in enumerate(path):
        lists = [each for each in values if isinstance(each, list | tuple)]
        if step == EACH and len(lists) == len(values):
            values = [member for each in lists for member in each]
        elif (place := position_of(step)) is not None and len(lists) == len(values):
            values = [each[place] if -len(each) <= place < len(each) else None for each in lists]
        elif step != EACH and all(isinstance(each, Mapping) for each in values):
            values = [each.get(step) for each in values if isinstance(each, Mapping)]
        else:
            return [Untranslated((), "is not where the model looks for it")]
        if len(values) > MAX_MEMBERS:
            return [values]
        if any(each is None for each in values):
            return [[None]] if EACH in path[: position + 1] else [None]
    return values or [[]]


def audience_of(action: Action) -> str | None:
    """The argument that says whether a call stays within the team or involves outsiders, as a draft writes it."""
    for name in ("audience", "visibility"):
        kind, how = action.args.get(name), action.real_args.get(name)
        if kind and kind.size == 2 and {*kind.values} == {"public", "private"} and not (how and how.paths):
            return name
    return None


def heeded(spec: Spec, action: Action) -> set[str]:
    """The arguments that something in the project looks at."""
    templates = (action.resource, *action.reads, *action.writes, *itertools.chain(*action.copies))
    return {name for each in templates for name in each.fields} | set(_tested(spec, action))


def with_widest_audiences(spec: Spec, assume: Mapping[str, Any]) -> dict[str, Any]:
    """`assume`, and `public` for each audience that it leaves open, where no other value could be judged worse."""
    widened = dict(assume)
    for tool, actions in spec.model.tools.items():
        name, own = audience_of(actions[0]), assume.get(tool, {})
        is_open = isinstance(own, Mapping) and name not in own and name not in assume
        if name and is_open and len(actions) == 1 and _public_is_worst(spec, actions[0], name):
            widened[tool] = {**own, name: "public"}
    return widened


def _public_is_worst(spec: Spec, action: Action, name: str) -> bool:
    """A public call must touch every store that a private one does, and nothing else may tell the two apart."""

    def stores(templates: tuple[Template, ...], audience: str) -> set[str]:
        return {each.fill({field: f"{{{field}}}" for field in each.fields} | {name: audience}) for each in templates}

    if action.copies or name in _tested(spec, action):
        return False
    if any(entry.resource != "*" for entry in spec.permissions_by_action[action.id]):
        return False
    return all(stores(each, "private") <= stores(each, "public") for each in (action.reads, action.writes))


def _tested(spec: Spec, action: Action) -> Iterator[str]:
    """The arguments that a condition, an effect or a total depends on."""
    nodes: list[Node] = [each.root for each in (action.cost, *action.requires)]
    nodes += [node for effect in action.effects for node in effect.parts] + list(action.lookups.values())
    nodes += [entry.when.root for entry in spec.permissions_by_action[action.id]]
    patterns = [pattern for goal in spec.goals.values() for pattern in goal.workflow]
    for budget in spec.budgets:
        nodes += [*budget.per.values(), budget.limit.expression.root]
        if budget.charge and action.id in budget.actions:
            nodes.append(budget.charge.root)
        if budget.reset_by:
            patterns.append(budget.reset_by)
    for rule in spec.followed_rules.values():
        if any(action.id in pattern.covers for pattern in patterns_of(rule)):
            nodes += expressions_of(rule, action.id)
            yield from [rule.field] if isinstance(rule, CumulativeLimit) and rule.field else []
    nodes += [pattern.when.root for pattern in patterns if action.id in pattern.actions]
    for node in nodes:
        yield from node.names()
