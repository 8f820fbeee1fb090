"""How one run starts, where the project leaves that open: its unknown cells, and the ids of its open types.

A *start* is plain data. It maps an unknown variable to a value or, as `initial` does, to a table of them. Under a key
such as `any customer` it lists ids that exist besides those that the calls and the cells mention. A host may give a
function in place of a table, which is asked for a cell when a call first needs it. A key such as `other status` gives
the value of every cell that the table of `status` leaves out. It stands beside the table, since an id may be any text.

Where each conversation has its own cells of an unknown variable, that holds for them all. A key such as
`in conversation_2` holds a start of the same form for one conversation.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from itertools import chain
from typing import Any

from policyfuzz.base.errors import UsageError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.suggestions import suggest
from policyfuzz.language.expressions.tree import LOOPS, Effect, Expression, Node
from policyfuzz.language.spec import Action, Entry, Limit, Model, Pattern, Spec, Variable
from policyfuzz.language.values import Type, Value, as_id, value_text
from policyfuzz.simulator.state import (
    ConversationKey,
    Key,
    Slot,
    State,
    cell_name,
    ids_in,
    indexes,
    without_conversation,
)
from policyfuzz.simulator.steps import Call

Start = Mapping[str, Any]
Cells = Mapping[tuple[str, Key], Value]
NO_START: Start = FrozenMap()
IDS, WITHIN, OTHERS = "any ", "in ", "other "


def start_data(cells: Cells, ids: Mapping[str, Iterable[str]] = NO_START) -> dict[str, Any]:
    """The start that gives these cells and lists these ids. It is the inverse of `read_start`."""
    data: dict[str, Any] = {IDS + name: list(listed) for name, listed in ids.items()}
    for (name, index), value in cells.items():
        conversation = [f"{WITHIN}{index[0]}"] if index != without_conversation(index) else []
        path = [*conversation, name, *map(value_text, without_conversation(index))]
        *outer, last = path
        table = data
        for key in outer:
            table = table.setdefault(key, {})
        table[last] = value
    return data


def started(
    spec: Spec, start: Start | None = None, calls: Iterable[Call] = (), shown: Iterable[tuple[Type, Any]] = ()
) -> Spec:
    """A copy of the project that is ready for one run of these calls.

    Its unknown cells begin as `start` says, and its open types have the ids that the start and the calls name. Without
    a `start`, the project keeps the one that it has. `shown` has further values, each with its type, that may be ids.
    """
    model = spec.model
    if not model.has_many_starts and not start:
        return spec
    start = start and _with_completed_tables(model, start)
    cells, listed = read_start(model, model.start if start is None else _without_functions(model, start))
    supplied = _already_supplied(model) if start is None else _supplied(spec, start, listed)
    ids = {name: dict.fromkeys(listed.get(name, ())) for name in model.open_types}
    for declared, value in chain(typed_values(model, cells), _typed_arguments(model, calls), shown):
        if declared.open_name and value in declared.element:
            ids[declared.open_name][value] = None
    found = {name: tuple(each) for name, each in ids.items() if each}
    for each in supplied.values():
        each.named.update(*found.values())
    if start is None and found == model.ids:
        return spec
    state = dict(model.state)
    for name in model.unknowns:
        variable, given = state[name], {index: value for (own, index), value in cells.items() if own == name}
        default = variable.default
        if variable.type.kind == "open":
            default = found.get(variable.type.open_name, variable.type.values)[0]
        state[name] = replace(variable, default=default, overrides=supplied.get(name, FrozenMap(given)))
    model = replace(model, state=FrozenMap(state), start=start_data(cells, listed), ids=FrozenMap(found))
    return replace(spec, model=model)


class _CompletedTable:
    """A table with a value for the cells that it leaves out. Those may be without number, so it is asked for each."""

    def __init__(self, variable: Variable, table: Any, other: Any) -> None:
        if not variable.per:
            raise UsageError(f"{variable.id} has only one cell, so give it as {variable.id!r}, without {OTHERS!r}")
        self._cells, self._other = dict(_cells(variable, (), table)), as_id(other, variable.type)
        if self._other not in variable.type:
            raise UsageError(f"{OTHERS + variable.id!r} in start must be in {variable.type}, not {repr(other)[:60]}")

    def __call__(self, *index: Value) -> Value:
        return self._cells.get(index, self._other)


def _with_completed_tables(model: Model, start: Start) -> Start:
    if not isinstance(start, Mapping):
        return start  # for `read_start` to refuse
    whole = dict(start)
    for name in (each for each in model.unknowns if OTHERS + each in start):
        parts = (part for key, part in start.items() if str(key).startswith(WITHIN) and isinstance(part, Mapping))
        if any(name in part for part in parts):
            raise UsageError(f"start cannot have both {OTHERS + name!r} and a table of {name} for one conversation")
        whole[name] = _CompletedTable(model.state[name], start.get(name, {}), whole.pop(OTHERS + name))
    return whole


class Supplied(Mapping[Key, Value]):
    """The starting cells of one variable, each asked of the host once. It iterates over those given so far.

    `ids` are the only ids that an answer may be, if a loop would otherwise miss a new one. `named` has the ids
    that a call, the start or an answer has named, and all the variables of a start share it.
    """

    def __init__(
        self, variable: Variable, ask: Callable[..., object], ids: Iterable[str] | None, named: set[Value]
    ) -> None:
        self.named = named
        self.is_live = not isinstance(ask, _CompletedTable)  # only a host's answer can change from call to call
        self._variable, self._ask, self._ids = variable, ask, None if ids is None else {*ids, None}
        self._given: dict[Key, Value] = {}
        self._asked: set[Key] = set()

    def __getitem__(self, index: Key) -> Value:
        if len(index) > len(self._variable.per):  # a function answers for every conversation
            raise KeyError(index)
        if index not in self._asked:
            if self._is_made_up(index):
                raise KeyError(index)
            self._given.update(self._answer(index))
            self._asked.add(index)
        return self._given[index]

    def forget(self) -> None:
        """From now on, ask the host again for each cell."""
        self._given.clear()
        self._asked.clear()

    def _is_made_up(self, index: Key) -> bool:
        """A run in which nothing names an id goes on with an example, of which the host must not hear."""
        parts = zip(index, self._variable.per, strict=False)
        return any(over.open_name and each not in self.named and each in over.values for each, over in parts)

    def _answer(self, index: Key) -> Iterator[tuple[Key, Value]]:
        try:
            answer = self._ask(*index)
        except LookupError:
            return
        if answer is None and not self._variable.type.may_be_none:
            return
        [(_, value)] = _cells(self._variable, index, answer)
        if self._ids is not None and value not in self._ids:
            name, key = cell_name(self._variable.id, index), IDS + self._variable.type.open_name
            raise UsageError(f"the start of {name} is {value!r}, which {key!r} in start does not list")
        self.named.add(value)
        yield index, value

    def __iter__(self) -> Iterator[Key]:
        return iter(self._given)

    def __len__(self) -> int:
        return len(self._given)


def _without_functions(model: Model, start: Start) -> Start:
    if not isinstance(start, Mapping):
        return start  # for `read_start` to refuse
    return {key: given for key, given in start.items() if not (key in model.unknowns and callable(given))}


def _already_supplied(model: Model) -> dict[str, Supplied]:
    return {name: cells for name in model.unknowns if isinstance(cells := model.state[name].overrides, Supplied)}


def _supplied(spec: Spec, start: Start, listed: Mapping[str, Iterable[str]]) -> dict[str, Supplied]:
    """A `Supplied` for each variable that the start gives as a function.

    A table shows which ids exist, but a function does not. So if the project loops over them, they must be listed.
    """
    asked = [spec.model.state[name] for name in spec.model.unknowns if callable(start.get(name))]
    looped, found, named = looped_types(spec) if asked else frozenset(), {}, set[Value]()
    for variable in asked:
        for name in (each.open_name for each in (*variable.per, variable.type)):
            if name in looped and name not in listed:
                is_table = isinstance(start[variable.id], _CompletedTable)
                given = repr(OTHERS + variable.id) if is_table else f"a function for {variable.id}"
                raise UsageError(
                    f"the project loops over {name}, and {given} cannot say which ids there are; "
                    f"list them in start under {IDS + name!r}, or write [] there if you cannot list them"
                )
        ids = listed[variable.type.open_name] if variable.type.open_name in looped else None
        found[variable.id] = Supplied(variable, start[variable.id], ids, named)
    return found


def with_example_ids(spec: Spec) -> Spec:
    """Started with the few ids that stand in an open type's `values`, for code that draws its calls from those."""
    return started(spec, start_data({}, {name: map(str, Type.open(name).values) for name in spec.model.open_types}))


def whole_start(model: Model, conversations: Sequence[str | None] = (None,)) -> dict[str, Any]:
    """A run's start in full: every id and every unknown cell, with a part for each conversation after the first."""
    first, *others = map(State(model).within, conversations)
    unknown = [(name, index) for name in model.unknowns for index in indexes(model, model.state[name])]
    cells = {each: first.cell(*each) for each in unknown}
    for state in others:
        own = (each for each in unknown if model.is_per_conversation(model.state[each[0]]))
        cells |= {state._cell_slot(*each)[1:]: state.cell(*each) for each in own}
    return start_data(cells, {name: ids_in(model, name) for name in model.open_types})


def with_text_ids(model: Model, call: Call) -> Call:
    """An id that is given as an integer counts as its digits."""
    actions = _actions_of(model, call) if model.open_types else ()
    ids = {
        name: as_id(value, actions[0].args[name])
        for name, value in call.args.items()
        if actions and all(name in each.args and each.args[name].open_name for each in actions)
    }
    return replace(call, args=FrozenMap({**call.args, **ids})) if ids else call


def _actions_of(model: Model, call: Call) -> list[Action]:
    named = model.actions.get(call.action)
    return [named] if named else model.tools.get(call.tool or call.action, [])


def new_ids(model: Model, call: Call) -> set[str]:
    """The open types of which the call names an id that this run does not have."""
    named = ((declared.open_name, value) for declared, value in _typed_arguments(model, [call]) if value in declared)
    return {name for name, value in named if name and value is not None and value not in model.known_ids[name]}


@lru_cache(maxsize=4)  # a backtest asks for each of its conversations
def looped_types(spec: Spec) -> frozenset[str]:
    """The open types that an expression or an effect loops over."""
    parts = (spec.model.actions, spec.entries, spec.budgets, spec.rules, spec.goals)
    return frozenset(over.open_name for over in _loops(parts) if over.open_name)


def _loops(thing: object) -> Iterator[Type]:
    if isinstance(thing, Node):
        yield from (node.value[1] for node in thing.walk() if node.op in LOOPS)
    elif isinstance(thing, Entry | Pattern | Limit | Expression | Effect):
        yield from (over for _, over in getattr(thing, "loops", ()))
        yield from _loops(tuple(getattr(thing, each.name) for each in fields(thing)))
    elif isinstance(thing, Mapping | tuple):
        for each in thing.values() if isinstance(thing, Mapping) else thing:
            yield from _loops(each)


def typed_values(model: Model, cells: Cells) -> Iterator[tuple[Type, Any]]:
    for (name, index), value in cells.items():
        yield from zip(
            (*model.state[name].per, model.state[name].type), (*without_conversation(index), value), strict=True
        )


def listed_ids(model: Model, cells: Cells, listed: Mapping[str, Iterable[str]]) -> dict[str, dict[str, None]]:
    """All the ids of each type that a start lists, with those of its cells. No proof covers a world without ids."""
    ids = {name: dict.fromkeys(each) for name, each in listed.items()}
    for declared, value in typed_values(model, cells) if ids else ():
        if declared.open_name in ids and value is not None:
            ids[declared.open_name][value] = None
    return {name: each for name, each in ids.items() if each}


def _typed_arguments(model: Model, calls: Iterable[Call]) -> Iterator[tuple[Type, Any]]:
    for call in calls:
        for action in _actions_of(model, call):
            yield from ((declared, call.args.get(name)) for name, declared in action.args.items())
        for facts in filter(None, (call.facts, call.facts_after)):
            yield from typed_values(model, read_start(model, facts)[0])


def read_start(model: Model, start: Start) -> tuple[dict[tuple[str, Key], Value], dict[str, list[str]]]:
    """The cells and the listed ids of a start. Raises `UsageError` if it does not fit the model."""
    if not isinstance(start, Mapping):
        raise UsageError(f"start must map unknown variables to their values, not be a {type(start).__name__}")
    cells: dict[tuple[str, Key], Value] = {}
    ids = {}
    for key, given in start.items():
        if key in model.unknowns:
            cells |= {(key, index): value for index, value in _cells(model.state[key], (), given)}
        elif (name := str(key).removeprefix(IDS)) in model.open_types and key != name:
            over = Type.open(name)
            if not isinstance(given, list | tuple) or not all(as_id(each, over) in over for each in given):
                raise UsageError(f"{key!r} in start must be a list of ids")
            ids[name] = list(dict.fromkeys(as_id(each, over) for each in given))
        elif model.has_conversations and str(key).startswith(WITHIN) and key not in model.state:
            cells |= _own_cells(model, key.removeprefix(WITHIN), given)
        elif key in model.state:
            raise UsageError(f"start cannot set {key!r}: only a variable with 'unknown: true' has no start of its own")
        else:
            known = [*model.unknowns, *(IDS + each for each in model.open_types)]
            raise UsageError(f"start names {key!r}, which is no unknown variable. {suggest(str(key), known)}".strip())
    return cells, ids


def with_facts(state: State, facts: Start) -> State:
    """The state once volatile cells have taken these values, which are given as in a start."""
    if not facts:
        return state
    cells, _ = read_start(state._model, facts)
    for name in sorted({name for name, _ in cells if not state._model.state[name].volatile}):
        raise UsageError(f"'facts' cannot set {name!r}: only a volatile variable changes between two calls")
    for _, index in (cell for cell in cells if cell[1] != without_conversation(cell[1])):
        state.within(str(index[0]))  # which makes that conversation known to the run
    return state.updated({slot_of(state, *cell): value for cell, value in cells.items()})


def slot_of(state: State, name: str, index: Key) -> Slot:
    """Where a cell of a step's facts is kept. One that names no conversation is of the step's own."""
    return state._cell_slot(name, index) if index == without_conversation(index) else ("cell", name, index)


def _own_cells(model: Model, conversation: str, start: Start) -> Cells:
    cells, ids = read_start(model, start)
    if ids or not all(model.is_per_conversation(model.state[name]) for name, _ in cells):
        raise UsageError(f"{WITHIN + conversation!r} in start can set only variables with 'scope: conversation'")
    return {(name, (ConversationKey(conversation), *index)): value for (name, index), value in cells.items()}


def _cells(variable: Variable, index: Key, given: Any) -> Iterator[tuple[Key, Value]]:
    name = cell_name(variable.id, index)
    if len(index) == len(variable.per):
        if (given := as_id(given, variable.type)) not in variable.type:
            raise UsageError(f"the start of {name} must be in {variable.type}, not {repr(given)[:60]}")
        yield index, given
        return
    if not isinstance(given, Mapping):
        raise UsageError(f"the start of {name} must map each index to its value")
    over = variable.per[len(index)]
    for written, inner in given.items():
        key = as_id(written, over)
        if key not in over and key not in over.positions:  # in JSON every key is text
            raise UsageError(f"the start of {name} has the index {repr(key)[:60]}, which is not in {over}")
        yield from _cells(variable, (*index, key if key in over else over.values[over.positions[key]]), inner)
