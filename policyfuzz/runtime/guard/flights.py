"""Calls that have begun and not ended: which of them conflict, and what each outcome does to the store.

Two calls may overlap only if neither changes what the other reads or changes. Then both orders give the same decisions
and the same state, so whatever the tools really do in the meantime is a sequence that the proof covers (conflict
serializability). Gains of labels commute with each other, and so do charges while their sum is within each one's limit.

All of this is in terms of addresses, so any worker can end a dead one's call, whichever release of the project it runs.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from policyfuzz.formats.tools.outcomes import Outcome
from policyfuzz.runtime.guard.store import SHARED, Address, Transaction, address, encoded, prefix, prefix_of

FLIGHTS, PENDING = "flight", "pending"
_TICKS, _AWAITED = address(SHARED, "ticks"), "awaited"


@dataclass
class Footprint:
    """What a call touches. Besides addresses, a prefix stands for the whole of a variable or a budget.

    Attributes:
        reads: What its decision, its effects or the data that it moves depend on.
        tests: A context that only its decision depends on, and what a person who approves it relies on.
        writes: What it assigns, resets or forgets.
        adds: The sets of labels that it makes larger, the variables of which it assigns a cell, and rules' histories.
        shares: What it charges, or brings labels to. That conflicts only with resetting and forgetting.
        totals: For each total that it charges, what that then holds, and this call's limit on it.
    """

    reads: Collection[Address] = ()
    tests: Collection[Address] = ()
    writes: Collection[Address] = ()
    adds: Collection[Address] = ()
    shares: Collection[Address] = ()
    totals: Mapping[Address, Sequence[int]] = field(default_factory=dict)

    def disturbs(self, other: Footprint) -> bool:
        """Whether this call changes something that the other one depends on or changes."""
        return self._overwrites(other) or _meet(self.adds, other.reads, other.tests)

    def clashes_with_ancestor(self, ancestor: Footprint) -> bool:
        """A call inside another comes after that one's decision and labels, but may come before or after its work."""
        if self._overwrites(ancestor) or ancestor._overwrites(self) or _meet(self.adds, ancestor.reads):
            return True
        return _meet([prefix_of(each) for each in ancestor.writes], self.reads)  # it loops over what that one assigns

    def exceeds_limit_of(self, earlier: Footprint) -> bool:
        """A limit can differ between calls, and the tool of the one that began earlier may yet act after this one."""
        limits = earlier.totals
        return any(place in limits and total > limits[place][1] for place, (total, _) in self.totals.items())

    def _overwrites(self, other: Footprint) -> bool:
        return _meet(self.writes, *vars(other).values())


def _meet(places: Collection[Address], *others: Collection[Address]) -> bool:
    return bool(places) and not all(map(set(places).isdisjoint, others))


@dataclass
class Stakes:
    """What depends on a call's outcome.

    Attributes:
        cells: The value that each gets on success.
        unsure: Those of the cells that are not known to hold that value already.
        charges: What was added to each total at the beginning, and is given back on failure.
        resets: What is taken off each total on success.
        forgets: The labels that each context loses on success.
        unsure_labels, confirms: What joins each list of unsure labels on neither outcome, and leaves it on success.
        counts: What is added to the total of a rule on success.
        history: What else the rules remember on success.
        nearer, withdrawn: What the rules remember on neither outcome: the least progress or the capabilities that a
            place in `history` then has, and the approvals that it then lacks.
        enforced: The places in `history` that belong to enforced rules.
        guesses: For each enforced rule whose history it changes, the row that counts the calls with no known outcome.
        stamped: Those of the cells that a result can reveal.
    """

    cells: dict[Address, Any] = field(default_factory=dict)
    unsure: list[Address] = field(default_factory=list)
    charges: dict[Address, int] = field(default_factory=dict)
    resets: dict[Address, int] = field(default_factory=dict)
    forgets: dict[Address, list[str]] = field(default_factory=dict)
    unsure_labels: dict[Address, list[str]] = field(default_factory=dict)
    confirms: dict[Address, list[str]] = field(default_factory=dict)
    counts: dict[Address, int] = field(default_factory=dict)
    history: dict[Address, Any] = field(default_factory=dict)
    nearer: dict[Address, Any] = field(default_factory=dict)
    withdrawn: dict[Address, list[str]] = field(default_factory=dict)
    enforced: list[Address] = field(default_factory=list)
    guesses: dict[Address, int] = field(default_factory=dict)
    stamped: list[Address] = field(default_factory=list)

    def settle(self, rows: Transaction, outcome: Outcome, token: str) -> None:
        if self.stamped and outcome is not Outcome.FAILURE:
            stamp(rows, self.stamped, token)
        if outcome is Outcome.NEITHER:
            # The token lets a decision notice that the host was asked about the cell before this call had its chance.
            for place in self.unsure:
                rows.put(place, {"unsure": token})
            add_to_totals(rows, self.guesses)
            for place, labels in self.unsure_labels.items():
                rows.put(place, sorted({*(rows.get(place) or ()), *labels}))
        elif outcome is Outcome.FAILURE:
            add_to_totals(rows, self.charges, -1)
        else:
            for place, value in self.cells.items():
                rows.put(place, [value])
            for place, labels in self.forgets.items():
                held, forgotten = rows.get(place) or ((), ())
                lost = {*labels}.difference(rows.get(told_address(place)) or ())
                rows.put(place, [sorted({*held} - lost), sorted({*forgotten, *lost})])
            for place, labels in self.confirms.items():
                if unsure := rows.get(place):
                    rows.put(place, sorted({*unsure} - {*labels}) or None)
            for place, value in self.history.items():
                rows.put(place, value or None)
            add_to_totals(rows, self.counts)
            if self.resets:
                self._reset(rows)

    def presume_the_worst(self, rows: Transaction) -> None:
        """A call with neither outcome may have acted, so the rules count it, as the budgets do."""
        add_to_totals(rows, self.counts)
        self._worsen_history(rows)

    def _worsen_history(self, rows: Transaction) -> None:
        for place, least in self.nearer.items():
            held = rows.get(place)
            rows.put(place, sorted({*(held or ()), *least}) if isinstance(least, list) else max(held or 0, least))
        for place, approvers in self.withdrawn.items():
            rows.put(place, sorted({*(rows.get(place) or ())} - {*approvers}) or None)

    def _reset(self, rows: Transaction) -> None:
        add_to_totals(rows, self.resets, -1)
        # What an earlier call would take off these totals has gone already, and must not come off later charges.
        for place, data in list(rows.scan(prefix(SHARED, PENDING))):
            stakes = dict(data["stakes"])
            for part in stakes.keys() & {"charges", "resets"}:
                stakes[part] = {total: amount for total, amount in stakes[part].items() if total not in self.resets}
            rows.put(place, data | {"stakes": stakes})

    def take_back(self, rows: Transaction, token: str) -> None:
        """Turn a success that was counted at once into neither outcome.

        Even a cell that it left as it was is unsure, since an earlier admission of the same call may have set it.
        """
        unsure = Stakes(unsure=list(self.cells), unsure_labels=self.unsure_labels, stamped=self.stamped)
        unsure.settle(rows, Outcome.NEITHER, token)
        self._worsen_history(rows)
        add_to_totals(rows, self.guesses)
        add_to_totals(rows, self.resets)
        add_labels(rows, self.forgets)


def next_tick(rows: Transaction) -> int:
    """A number above all the earlier ones. It orders events in the store, which the clocks of workers cannot."""
    tick: int = (rows.get(_TICKS) or 0) + 1
    rows.put(_TICKS, tick)
    return tick


def stamps_address(cell: Address) -> Address:
    """Its row has the ticks at which the cell was last `assigned` and `revealed`, and the call that assigned it."""
    return _beside(cell, "stamps")


def told_address(context: Address) -> Address:
    """Its row has the labels that the host has added since a call last began to forget. That call leaves them."""
    return _beside(context, "told")


def stamp(rows: Transaction, cells: Iterable[Address], token: str) -> None:
    tick = next_tick(rows)
    for place in map(stamps_address, cells):
        rows.put(place, (rows.get(place) or {}) | {"assigned": tick, "by": token})


def _beside(place: Address, name: str) -> Address:
    """A row about another one, which expires with the same conversation."""
    conversation, _, rest = place.partition("\t")
    return f"{conversation}\t{encoded(name)}\t{encoded(rest)}"


def add_to_totals(rows: Transaction, amounts: Mapping[Address, int], sign: int = 1) -> None:
    for place, amount in amounts.items():
        rows.put(place, max(0, (rows.get(place) or 0) + sign * amount) or None)


def add_labels(rows: Transaction, gains: Mapping[Address, Iterable[str]]) -> None:
    for place, labels in gains.items():
        held, forgotten = rows.get(place) or ((), ())
        rows.put(place, [sorted({*held, *labels}), forgotten])


def _filled(parts: Footprint | Stakes) -> dict[str, Any]:
    return {name: list(each) if isinstance(each, set) else each for name, each in vars(parts).items() if each}


@dataclass
class Flight:
    """A call in flight.

    Attributes:
        token: Tells it from every other call.
        can_fail: Whether its charges may yet be given back.
        loop: Names the thread of the event loop that runs it, if one does.
        waits: For each call inside it that is waiting, the tokens of the calls that it waits for.
    """

    token: str
    worker: str
    conversation: str
    footprint: Footprint
    stakes: Stakes
    can_fail: bool
    loop: str = ""
    waits: dict[str, list[str]] = field(default_factory=dict)

    def save(self, rows: Transaction) -> None:
        data = vars(self) | {"footprint": _filled(self.footprint), "stakes": _filled(self.stakes)}
        rows.put(flight_address(self.token), data)

    def end(self, rows: Transaction, outcome: Outcome) -> None:
        rows.delete(flight_address(self.token))
        self.stakes.settle(rows, outcome, self.token)
        if outcome is Outcome.NEITHER:
            self.stakes.presume_the_worst(rows)


def flight_address(token: str) -> Address:
    return address(SHARED, FLIGHTS, token)


def _flight(data: dict[str, Any]) -> Flight:
    parts: dict[str, Any] = {"footprint": Footprint(**data["footprint"]), "stakes": Stakes(**data["stakes"])}
    return Flight(**data | parts)


def find(rows: Transaction, token: str) -> Flight | None:
    data = rows.get(flight_address(token))
    return None if data is None else _flight(data)


def in_flight(rows: Transaction) -> list[Flight]:
    return [_flight(data) for _, data in rows.scan(prefix(SHARED, FLIGHTS))]


def end_lost(rows: Transaction, flights: Iterable[Flight]) -> bool:
    """End those whose workers are dead, and say whether there were any."""
    alive: dict[str, bool] = {}
    for flight in flights:
        if flight.worker not in alive:
            alive[flight.worker] = rows.database.is_alive(flight.worker)
        if not alive[flight.worker]:
            flight.end(rows, Outcome.NEITHER)
    return not all(alive.values())


def leads_back(flights: Iterable[Flight], awaited: Iterable[str], ancestors: Collection[str]) -> bool:
    """Whether waiting for these calls would close a cycle, since one of them cannot end before an ancestor does."""
    edges = {each.token: [token for tokens in each.waits.values() for token in tokens] for each in flights}
    seen, frontier = set(), list(awaited)
    while frontier:
        if (token := frontier.pop()) not in seen:
            seen.add(token)
            frontier += edges.get(token, ())
    return not seen.isdisjoint(ancestors)


# A call is *pending* if its outcome may come much later, or never. It blocks nothing, and its cells are unsure.
# So is what it would change in the history of an enforced rule.


def make_pending(rows: Transaction, token: str, stakes: Stakes, time: float, *, may_be_running: bool) -> None:
    """Unless the tool `may_be_running`, the host may be asked what its cells hold."""
    earlier = {place: rows.get(place) for place in stakes.cells}
    data = {"stakes": _filled(stakes), "earlier": earlier, "time": time, "may_be_running": may_be_running}
    rows.put(address(SHARED, PENDING, token), data)
    stakes.settle(rows, Outcome.NEITHER, token)
    for place in stakes.enforced if may_be_running else ():
        rows.put(_beside(place, _AWAITED), True)


def guesses_address(rule: str) -> Address:
    """For the history with this prefix. If it has a row, the history assumes the worse of some call's outcomes."""
    return _beside(rule, "guesses")


def awaits_an_outcome(rows: Transaction, history: Address) -> bool:
    """Whether a pending call may have changed this part of an enforced rule's history."""
    return bool(rows.get(_beside(history, _AWAITED)))


def some_await_an_outcome(rows: Transaction, rule: str) -> bool:
    """The same for any part of the history that has this prefix."""
    return any(rows.scan(_beside(rule, _AWAITED).removesuffix('"')))


def pending_stakes(rows: Transaction) -> list[Stakes]:
    return [Stakes(**data["stakes"]) for _, data in rows.scan(prefix(SHARED, PENDING))]


def may_be_running(rows: Transaction, token: str) -> bool:
    return bool((rows.get(address(SHARED, PENDING, token)) or {}).get("may_be_running"))


def end_pending(rows: Transaction, token: str, outcome: Outcome, *, may_forget: bool = False) -> bool:
    """False if it has ended before. It `may_forget` only if no later call can have brought the labels back."""
    if (data := rows.get(place := address(SHARED, PENDING, token))) is None:
        return False
    rows.delete(place)
    stakes, mark = Stakes(**data["stakes"]), {"unsure": token}
    add_to_totals(rows, stakes.guesses, -1)
    for history in stakes.enforced if data["may_be_running"] else ():
        rows.delete(_beside(history, _AWAITED))
    left = {cell: mark if cell in stakes.unsure else earlier for cell, earlier in data["earlier"].items()}
    untouched = {cell for cell in stakes.cells if rows.get(cell) == left[cell]}
    if outcome is Outcome.FAILURE:
        for cell in untouched:
            rows.put(cell, data["earlier"][cell])
    else:
        # Another call has assigned the other cells since, and nobody knows which of the two tools acted last.
        Stakes(unsure=list(stakes.cells.keys() - untouched)).settle(rows, Outcome.NEITHER, f"after {token}")
    stakes.cells, stakes.unsure = {cell: stakes.cells[cell] for cell in untouched}, []
    stakes.forgets = stakes.forgets if may_forget else {}
    stakes.settle(rows, outcome, token)
    if outcome is Outcome.NEITHER:
        stakes.presume_the_worst(rows)
    return True
