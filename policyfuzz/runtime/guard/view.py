"""The state during one decision. It reads rows as the simulator asks for them, and notes what it has read."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any

from policyfuzz.language.expressions.tree import Node, evaluate
from policyfuzz.language.spec import Budget, RuleEntry
from policyfuzz.language.values import Value
from policyfuzz.runtime.guard import flights
from policyfuzz.runtime.guard.conversations import CONVERSATIONS
from policyfuzz.runtime.guard.host import Host
from policyfuzz.runtime.guard.layout import UNREAD_ROW, UNSURE, Layout, Owner, is_from_a_result
from policyfuzz.runtime.guard.store import SHARED, Address, Transaction, key_of, prefix
from policyfuzz.simulator.ids import Ids, unlisted_id
from policyfuzz.simulator.loops import CannotTellError, CertainState, Names, Stranger, require_no_stranger
from policyfuzz.simulator.starts import typed_values
from policyfuzz.simulator.state import FIRST_CONVERSATION, NOW, RunCache, Settled, Slot, State, cell_name
from policyfuzz.simulator.steps import Step

Answers = dict[Slot, tuple[Any, Value | CannotTellError]]
"""What the host's functions have said of each cell, after the data that its row had when they were asked."""

# Beyond these, a rule that looks at every id or every conversation would slow each call down. One that is
# enforced must look at them all.
_MOST_ROWS_FOR_RULES, _MOST_CONVERSATIONS_FOR_RULES = 128, 16
_NOTHING_SETTLED, _ABSENT = Settled(), object()


class HostNeededError(Exception):
    """The decision must stop, since the host's functions never run in a transaction. `Reader.wanted` says why."""


@dataclass
class Reader:
    """Reads the state before one call.

    Attributes:
        named: The ids in the call.
        answers: What the host has said so far.
        unreserved: Charges of calls in flight, to be left out of the totals.
        now: The moment of the call.
        is_for_rules: Set while a rule reads that only reports, which is kept out of `reads` and `scans`.
        values: Each slot that was read.
        reads, scans: The slots, and the whole variables, budgets or histories, that the decision itself has read.
        labels_read: The contexts and stores whose labels it has looked at, and not only added to.
        lists_read: The types whose ids, as the host lists them, a loop went over.
        given: The cells whose values came from the host, or from a result.
        peaks: For each total that the call resets, the most that it holds before that.
        wanted: The cells that the host must be asked for, each with the data of its row.
        lacking: The variable of which the decision needed a cell that nobody knows, if it did.
    """

    rows: Transaction
    layout: Layout
    host: Host
    conversation: str
    named: Ids
    answers: Answers
    unreserved: Mapping[Address, int]
    now: datetime
    is_for_rules: bool = False
    lacking: str = ""
    values: dict[Slot, Any] = field(default_factory=dict)
    reads: set[Slot] = field(default_factory=set)
    scans: set[tuple[Owner, str]] = field(default_factory=set)
    labels_read: set[Slot] = field(default_factory=set)
    lists_read: set[str] = field(default_factory=set)
    given: dict[Slot, Any] = field(default_factory=dict)
    peaks: dict[Slot, int] = field(default_factory=dict)
    wanted: dict[Slot, Any] = field(default_factory=dict)
    _revealed: set[Slot] = field(default_factory=set)
    _addresses: dict[Slot, Address] = field(default_factory=dict)
    _stored: dict[tuple[Owner, str], list[tuple[Slot, Any]]] = field(default_factory=dict)

    def state(self) -> StoredState:
        model = self.layout.model
        if self.layout.periods:
            self.values[NOW] = self.now
        conversation = self.conversation if model.has_conversations else FIRST_CONVERSATION
        return StoredState(model, {}, _NOTHING_SETTLED, RunCache(reader=self), conversation)

    def address(self, slot: Slot) -> Address:
        if (place := self._addresses.get(slot)) is None:
            place = self._addresses[slot] = self.layout.address(slot, self.conversation)
        return place

    def read(self, slot: Slot, state: State) -> Any:
        if slot[0] == "cell" and Stranger in map(type, slot[2]):
            if state._model.state[slot[1]].unknown:
                require_no_stranger(slot[2])
            return state._start(slot)
        if not self.is_for_rules:
            self.reads.add(slot)
            enforced = self.layout.enforced_histories
            if enforced and slot[:2] in enforced and flights.awaits_an_outcome(self.rows, self.address(slot)):
                raise _awaited(slot[1])
        if (value := self.values.get(slot, _ABSENT)) is _ABSENT:
            if slot[0] == "cell":
                value = self._cell(slot, state)
            elif (data := self.rows.get(place := self.address(slot))) is None:
                if self.layout.periods and slot[:2] in self.layout.periods:
                    self._require_unexpired(slot)
                value = state._start(slot)
            else:
                value = self.layout.value(slot, data)
                if place in self.unreserved:
                    value -= self.unreserved[place]
            self.values[slot] = value
        return value

    def _require_unexpired(self, total: Slot) -> None:
        if str(total[2][-1]) < (self.rows.get(self.layout.first_period_address(total[:2])) or ""):
            raise CannotTellError(f"the total of {total[1]} in {total[2][-1]}, which has expired; is the clock right?")

    def _cell(self, slot: Slot, state: State) -> Any:
        _, name, key = slot
        variable, host = state._model.state[name], self.host
        if variable.constant and not variable.unknown:
            return variable.initial(key)
        data = None if variable.constant and name in host.functions else self.rows.get(self.address(slot))
        if data is not None and (value := self.layout.value(slot, data, self.now)) != UNSURE:
            if not (variable.unknown and (variable.volatile or is_from_a_result(data))):
                return value
            if name not in host.functions:  # a function is asked afresh, so its answer is newer than any row
                return self._as_revealed(slot, value)
        if data is None and not variable.unknown:
            return variable.initial(key)
        if data is None and (tabled := host.tabled_key(name, key)) is not None:
            self.given[slot] = host.cells[name, tabled]
            return self.given[slot]
        if isinstance(data, dict) and "unsure" in data and flights.may_be_running(self.rows, data["unsure"]):
            raise CannotTellError(f"{cell_name(name, key)}, which is unsure until `finished` is told of an outcome")
        if name not in host.functions and data is None and variable.fallback == "none":
            self.given[slot] = None
            return None
        if name not in host.functions:
            raise CannotTellError(self._why_unknown(slot, data), (name, key))
        if slot not in self.answers or self.answers[slot][0] != data:
            self.wanted[slot] = data
            raise HostNeededError
        if isinstance(answer := self.answers[slot][1], CannotTellError):
            raise answer.with_traceback(None)
        self.given[slot] = answer
        return answer

    def _as_revealed(self, slot: Slot, value: Value) -> Value:
        if what := unlisted_id(self.host.ids, self.layout.model.state[slot[1]].type.open_name, [value]):
            raise CannotTellError(what)
        self.given[slot] = value
        self._revealed.add(slot)
        return value

    def _why_unknown(self, slot: Slot, data: Any) -> str:
        cell, tools = cell_name(*slot[1:]), " or ".join(self.layout.model.revealers(slot[1]))
        if data is None:
            why = f"which no result of {tools} has revealed" if tools else "which `start` does not give"
            return f"the unknown {cell}, {why}"
        if data == UNREAD_ROW:
            return f"{cell}, of which the last result of {tools} showed no sure value"
        if is_from_a_result(data):
            return f"{cell}, which is now outside its type"
        return f"{cell}, which a failed call left unsure"

    def has_guessed(self, rule: str) -> bool:
        """Whether an enforced rule's history counts a call whose outcome is not known."""
        owners = (each for each in self.layout.enforced_histories if each[1] == rule)
        return any(self.rows.get(flights.guesses_address(self.layout.prefix(e, self.conversation))) for e in owners)

    def recorded(self, slot: Slot) -> Any:
        """What the store and the project say that it holds, without asking the host."""
        if (data := self.rows.get(self.address(slot))) is not None:
            return self.layout.value(slot, data, self.now)
        is_unknown = slot[0] == "cell" and self.layout.model.state[slot[1]].unknown
        return UNSURE if is_unknown else self.layout.empty._start(slot)

    def excerpted(self, step: Step, whole: Callable[[], State]) -> Step:
        """The step with states that outlast the transaction."""
        model, conversation, changes = self.layout.model, step.before._conversation, step.after._recent
        before = dict(self.values)
        for slot in changes:
            if slot not in before:
                before[slot] = self.recorded(slot)
        cache = RunCache(whole=whole)
        old = Excerpt(model, before, _NOTHING_SETTLED, cache, conversation)
        new = Excerpt(model, {**before, **changes}, _NOTHING_SETTLED, cache, conversation) if changes else old
        return step._with(before=old, after=new)

    def stored(self, owner: Owner, conversation: str, *, most: int | None = None) -> list[tuple[Slot, Any]]:
        """Each slot of a variable, a budget or a rule that has a row, with its value."""
        conversation = conversation if self.layout.model.has_conversations else self.conversation
        if not self.is_for_rules:
            self.scans.add((owner, conversation))
            is_enforced = owner in self.layout.enforced_histories
            if is_enforced and flights.some_await_an_outcome(self.rows, self.layout.prefix(owner, conversation)):
                raise _awaited(owner[1])
        if (owner, conversation) not in self._stored:
            found = list(islice(self.layout.slots(self.rows, owner, conversation), most))
            if len(found) == most:
                raise CannotTellError("too many ids")
            self._stored[owner, conversation] = [(slot, self.layout.value(slot, data)) for slot, data in found]
        return self._stored[owner, conversation]

    def scanned(self) -> Iterable[tuple[Owner, str]]:
        """What `stored` was asked for, by the rules too."""
        return self._stored.keys()

    def ids_from_host(self) -> Iterator[tuple[str, str]]:
        """Each id that the host's functions or a result have given to the decision, after the name of its type."""
        for slot in (self.answers.keys() | self._revealed) & self.given.keys() & self.reads:
            if (name := self.layout.model.state[slot[1]].type.open_name) and self.given[slot] is not None:
                yield name, self.given[slot]


def _awaited(rule: str) -> CannotTellError:
    return CannotTellError(f"the history of the rule {rule}, which is unsure until `finished` is told of an outcome")


class StoredState(CertainState):
    """`_recent` has every slot that the call has set so far, even to the value that it had."""

    @property
    def reader(self) -> Reader:
        reader: Reader = self._cache["reader"]
        return reader

    def __getitem__(self, slot: Slot) -> Any:
        return self._recent[slot] if slot in self._recent else self._cache["reader"].read(slot, self)

    def labels(self, holder: str) -> frozenset[str]:
        slot, reader = self._labels_slot(holder), self._cache["reader"]
        if not reader.is_for_rules:
            reader.labels_read.add(slot)
        labels: frozenset[str] = self[slot]
        return labels

    def updated(self, changes: Mapping[Slot, Any]) -> State:
        return StoredState(self._model, {**self._recent, **changes}, _NOTHING_SETTLED, self._cache, self._conversation)

    def within(self, conversation: str | None) -> State:
        """A guard's calls name no conversation, since the reader has it."""
        return self

    def _stored_otherwise(self, other: State) -> list[Slot]:
        def held(state: State, slot: Slot) -> Any:
            try:
                return state[slot]
            except CannotTellError:
                return UNSURE

        return [slot for slot in {**self._recent, **other._recent} if held(self, slot) != held(other, slot)]

    _differences = _stored_otherwise

    def __hash__(self) -> int:
        return 0

    def cleared(
        self, kind: str, owner: Budget | RuleEntry, keys: Collection[str], values: Mapping[str, Value]
    ) -> dict[Slot, Any]:
        if all(key in values for key in keys):
            slots = [(kind, owner.id, self._key(owner, tuple(values[key] for key in keys)))]
            changes, whole = {slot: self._start(slot) for slot in slots}, self
            if (kind, owner.id) in self.reader.layout.enforced_histories:
                self.reader.read(slots[0], self)  # it matters whether this comes before or after another call
        else:
            stored = self.reader.stored((kind, owner.id), self._conversation)
            whole = StoredState(
                self._model, dict(stored) | dict(self._recent), _NOTHING_SETTLED, self._cache, self._conversation
            )
            changes = State.cleared(whole, kind, owner, keys, values)
        if kind == "spent":
            for slot in changes:
                self.reader.peaks[slot] = max(whole[slot], self.reader.peaks.get(slot, 0))
        return changes

    def _is_listed(self, type_name: str) -> bool:
        return type_name in self.reader.host.ids

    def _ids(self, type_name: str) -> Sequence[str]:
        """An id that no cell, no argument and no answer of the host mentions is just like a stranger."""
        reader, state = self.reader, self._model.state
        if type_name in reader.host.ids:
            reader.lists_read.add(type_name)
            return sorted({*reader.named.get(type_name, ()), *reader.host.ids[type_name]})
        cells = {**reader.given, **{slot: value for slot, value in self._recent.items() if slot[0] == "cell"}}
        mentions = [*cells.items()]
        for name, variable in state.items():
            if any(each.open_name == type_name for each in (*variable.per, variable.type)):
                most = _MOST_ROWS_FOR_RULES if reader.is_for_rules else None
                mentions += reader.stored(("cell", name), self._conversation, most=most)
        typed = (each for (_, name, key), value in mentions for each in typed_values(self._model, {(name, key): value}))
        found = {value for declared, value in typed if value and declared.open_name == type_name}
        return sorted(found.union(reader.named.get(type_name, ())))

    def _shares(self, loop: Node, names: Names, ids: Iterable[Any]) -> tuple[int, CannotTellError | None]:
        ids = list(ids)
        if self.reader.is_for_rules and len(ids) > _MOST_ROWS_FOR_RULES:
            raise CannotTellError("too many ids")
        try:
            return super()._shares(loop, names, ids)
        except HostNeededError:
            # Gather what the other ids need too, or the decision would start again once for each of them.
            for each in ids:
                with suppress(HostNeededError, CannotTellError):
                    evaluate(loop.operands[0], {**names, loop.value[0]: each}, self)
            raise

    def _conversations(self) -> dict[str, None]:
        most = _MOST_CONVERSATIONS_FOR_RULES + 1 if self.reader.is_for_rules else None
        found = islice(self.reader.rows.scan(prefix(SHARED, CONVERSATIONS)), most)
        return dict.fromkeys(key_of(place) for place, _ in found)

    def _in_some_conversation(self, condition: Node) -> bool:
        if super()._in_some_conversation(condition):
            return True
        # Only a change to something shared can make it true for a conversation that was not looked at.
        is_shared = self.reader.layout.is_shared
        changes_others = any(slot[0] in ("cell", "labels") and is_shared(slot[:2]) for slot in self._recent)
        matters = changes_others and self._model.depends_on_conversation(condition)
        if matters and self.reader.is_for_rules and len(self._conversations()) > _MOST_CONVERSATIONS_FOR_RULES:
            raise CannotTellError("too many conversations")
        return False


class Excerpt(State):
    """The slots that a call touched, for its step. Any other is looked up in the store when it is asked for."""

    def __getitem__(self, slot: Slot) -> Any:
        if slot in self._recent or "whole" not in self._cache:
            return super().__getitem__(slot)
        return self._cache["whole"]()[slot]
