"""How one run starts, where the project leaves that open: its unknown cells, and the ids of its open types.

A *start* is plain data. It maps an unknown variable to a value or, as `initial` does, to a table of them. Under a key
such as `any customer` it lists ids that exist besides those that the calls and the cells mention.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.language.frozen import FrozenMap
from policyfuzz.language.spec import Model, Spec, Variable
from policyfuzz.language.values import Type, Value, value_text
from policyfuzz.simulator.state import Key, cell_name
from policyfuzz.simulator.steps import Call

Start = Mapping[str, Any]
Cells = Mapping[tuple[str, Key], Value]
NO_START: Start = FrozenMap()
_IDS = "any "


def start_data(cells: Cells, ids: Mapping[str, Iterable[str]] = NO_START) -> dict[str, Any]:
    data: dict[str, Any] = {_IDS + name: list(listed) for name, listed in ids.items()}
    for (name, index), value in cells.items():
        *outer, last = (name, *map(value_text, index))
        table = data
        for key in outer:
            table = table.setdefault(key, {})
        table[last] = value
    return data


def started(spec: Spec, start: Start | None = None, calls: Iterable[Call] = ()) -> Spec:
    """The project for one run of these calls. Without a `start`, it keeps the one that it has."""
    model = spec.model
    if not model.has_many_starts and not start:
        return spec
    cells, listed = read_start(model, model.start if start is None else start)
    ids = {name: dict.fromkeys(listed.get(name, ())) for name in model.open_types}
    for declared, value in (*_typed_values(model, cells), *_typed_arguments(model, calls)):
        if declared.open_name and value in declared.element:
            ids[declared.open_name][value] = None
    found = {name: tuple(each) or (Type.open(name).values[0],) for name, each in ids.items()}
    if start is None and found == model.ids:
        return spec
    state = dict(model.state)
    for name in model.unknowns:
        variable, given = state[name], {index: value for (own, index), value in cells.items() if own == name}
        default = found[variable.type.open_name][0] if variable.type.kind == "open" else variable.default
        state[name] = replace(variable, default=default, overrides=FrozenMap(given))
    changed = {"state": FrozenMap(state), "start": start_data(cells, listed), "ids": FrozenMap(found)}
    return replace(spec, model=replace(model, **changed))


def _typed_values(model: Model, cells: Cells) -> Iterator[tuple[Type, Any]]:
    for (name, index), value in cells.items():
        yield from zip((*model.state[name].per, model.state[name].type), (*index, value), strict=True)


def _typed_arguments(model: Model, calls: Iterable[Call]) -> Iterator[tuple[Type, Any]]:
    for call in calls:
        named = model.actions.get(call.action)
        for action in [named] if named else model.tools.get(call.tool or call.action, []):
            yield from ((declared, call.args.get(name)) for name, declared in action.args.items())


def read_start(model: Model, start: Start) -> tuple[dict[tuple[str, Key], Value], dict[str, list[str]]]:
    """The cells and the listed ids of a start. Raises `UsageError` if it does not fit the model."""
    if not isinstance(start, Mapping):
        raise UsageError(f"start must map unknown variables to their values, not be a {type(start).__name__}")
    cells: dict[tuple[str, Key], Value] = {}
    ids = {}
    for key, given in start.items():
        if key in model.unknowns:
            cells |= {(key, index): value for index, value in _cells(model.state[key], (), given)}
        elif (name := str(key).removeprefix(_IDS)) in model.open_types and key != name:
            if not isinstance(given, list | tuple) or not all(each in Type.open(name) for each in given):
                raise UsageError(f"{key!r} in start must be a list of ids")
            ids[name] = list(dict.fromkeys(given))
        elif key in model.state:
            raise UsageError(f"start cannot set {key!r}: only a variable with 'unknown: true' has no start of its own")
        else:
            known = [*model.unknowns, *(_IDS + each for each in model.open_types)]
            raise UsageError(f"start names {key!r}, which is no unknown variable. {suggest(str(key), known)}".strip())
    return cells, ids


def _cells(variable: Variable, index: Key, given: Any) -> Iterator[tuple[Key, Value]]:
    name = cell_name(variable.id, index)
    if len(index) == len(variable.per):
        if given not in variable.type:
            raise UsageError(f"the start of {name} must be in {variable.type}, not {repr(given)[:60]}")
        yield index, given
        return
    if not isinstance(given, Mapping):
        raise UsageError(f"the start of {name} must map each index to its value")
    over = variable.per[len(index)]
    for key, inner in given.items():
        if key not in over and key not in over.positions:  # in JSON every key is text
            raise UsageError(f"the start of {name} has the index {repr(key)[:60]}, which is not in {over}")
        yield from _cells(variable, (*index, key if key in over else over.values[over.positions[key]]), inner)
