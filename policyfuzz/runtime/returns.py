"""Read the cells that a successful result reveals, by its action's `returns`. Guards and backtests share this."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple, cast

from policyfuzz.formats.tools.outcomes import reports_an_error
from policyfuzz.language.expressions.tree import World, evaluate
from policyfuzz.language.real_arguments import EACH, AgeUnit, Path, RealArgument, lists_of, path_text
from policyfuzz.language.spec import Action, Model, Returned
from policyfuzz.language.values import Type, Value
from policyfuzz.runtime.arguments import Translated, Untranslated, ValueReader, age_of, read_time, values_at
from policyfuzz.simulator.state import Key

_NO_STATE = cast(World, None)  # the loader refuses an index that reads a cell
_WITH_AN_ERROR = Untranslated((), "is in a result that reports an error")
Row = dict[Path, Any]
"""One member of the result's lists, and the members that it lies in, each under the path that leads to it."""


@dataclass(frozen=True)
class Since:
    """What a cell with `age` holds: the moment from which it is counted, since its value grows from call to call."""

    moment: datetime
    unit: AgeUnit

    def at(self, now: datetime) -> int:
        return age_of(self.moment, now, self.unit)


class Revealed(NamedTuple):
    """One cell of a result. Where the value is `Untranslated`, what was known of the cell before no longer counts."""

    variable: str
    key: Key
    value: Translated | Since


def revealed_by(
    model: Model, action: Action, names: Mapping[str, Value], data: object, now: datetime
) -> list[Revealed]:
    """`data` is the result as plain data, and `names` the call's arguments and actor. `now` has the project's zone."""
    found: dict[tuple[str, Key], Translated | Since] = {}
    is_error = reports_an_error(action, data)  # which may echo what the agent sent
    for returned in action.returns:
        variable = model.state[returned.cell.value]
        for row in _rows({(): data}, (), returned.rows):
            if (index := _index(returned, names, row)) is None:
                continue
            value: Translated | Since = _WITH_AN_ERROR
            if not is_error:
                given = returned.argument
                value = names[given] if given else _value(variable.type, returned.value, row, now)
            if returned.if_present and (is_error or _is_absent(returned, row)):
                continue
            if found.setdefault((variable.id, index), value) != value:
                found[variable.id, index] = Untranslated((), "has two different values in the result")
    return [Revealed(*cell, value) for cell, value in found.items()]


def revealed_by_members(
    model: Model, action: Action, members: Sequence[Mapping[str, Value]], data: object, now: datetime
) -> list[Revealed]:
    """For a call that may give a list for one value, and so be several of the model's."""
    first, *others = (revealed_by(model, action, names, data, now) for names in members)
    if not others:
        return first
    # One result does not say which of a list's values it is about, unless it names the cells itself.
    unclear = Untranslated((), "may be that of another member of the list")
    return [
        each if all(each in found for found in (first, *others)) else each._replace(value=unclear)
        for each in dict.fromkeys(each for found in (first, *others) for each in found)
    ]


def _is_absent(returned: Returned, row: Row) -> bool:
    """Whether the result has nothing at the path. A value that is there and does not fit is not absent."""
    data, path = _within(row, returned.value.paths[0])
    if returned.argument:
        return False
    found = values_at(data, path[: path.index(EACH)] if EACH in path else path)
    return found == [None] or isinstance(found[0], Untranslated)


def _rows(row: Row, done: Path, rest: Path) -> Iterator[Row]:
    if not rest:
        yield row
        return
    to_list = rest[: rest.index(EACH)]
    [members], inner = values_at(row[done], to_list), (*done, *to_list, EACH)
    for member in _members(members) or ():
        yield from _rows(row | {inner: member}, inner, rest[len(to_list) + 1 :])


def _members(found: object) -> Sequence[Any] | None:
    """Those of a list, or the records of an object that keeps each under its id."""
    if isinstance(found, Mapping) and all(isinstance(each, Mapping) for each in found.values()):
        return list(found.values())
    return found if isinstance(found, list | tuple) else None


def _index(returned: Returned, names: Mapping[str, Value], row: Row) -> Key | None:
    """None where the result does not say which cell it is."""
    kinds = {part.value: part.type for part in returned.cell.operands if part.op == "name"}
    own = {name: _one(kinds[name], how, row) for name, how in returned.each.items()}
    given = {name: value for name, value in own.items() if not isinstance(value, Untranslated)}
    if len(given) < len(own):
        return None
    return tuple(evaluate(part, {**names, **given}, _NO_STATE) for part in returned.cell.operands)


def _within(row: Row, path: Path) -> tuple[Any, Path]:
    """The innermost member of the row that the path goes through, and the rest of the path."""
    head = max((each for each in row if path[: len(each)] == each), key=len)
    return row[head], path[len(head) :]


def _one(kind: Type, how: RealArgument, row: Row) -> Translated:
    data, path = _within(row, how.paths[0])
    # Most values of a result are the model's own, and need no reading.
    is_direct = len(path) == 1 and type(data) is dict and not (how.classes or how.scale or how.count or how.fields)
    if is_direct and type(value := data.get(path[0])) in (str, int, bool) and not how.age and value in kind:
        return cast(Value, value)
    if how.count and not how.matching and path[-1:] == (EACH,) and path.count(EACH) == 1:
        [listed] = values_at(data, path[:-1])
        if isinstance(listed, Mapping) and (records := _members(listed)) is not None and len(records) in kind:
            return len(records)
    reader = ValueReader(kind, how if how.paths == (path,) else replace(how, paths=(path,)))
    values = reader.read(data, [path])
    if reader.has_doubt:
        return Untranslated((), "is written in a way that programs read differently")
    if values[1:]:
        return Untranslated((), "is a list where one value is needed")
    return values[0] if values else _left_out(kind, how, data, path)


def _left_out(kind: Type, how: RealArgument, data: object, path: Path) -> Translated:
    """Null is `none`, and so is a place past the end of a list. A field that is not there may be a mistyped path."""
    while path and (holder := values_at(data, path[:-1])[0]) is None:
        path = path[:-1]
    is_null = path and (isinstance(holder, list | tuple) or (isinstance(holder, Mapping) and path[-1] in holder))
    if kind.may_be_none and is_null and not lists_of(path):
        return None
    return Untranslated((), f"is not in the result, at {path_text(how.paths[0])!r}")


def _value(kind: Type, how: RealArgument, row: Row, now: datetime) -> Translated | Since:
    if not how.age:
        return _one(kind, how, row)
    data, path = _within(row, how.paths[0])
    [text] = values_at(data, path)
    if text is None:
        return _left_out(kind, how, data, path)
    moment = read_time(text, now)
    return moment if isinstance(moment, Untranslated) else Since(moment, how.age)
