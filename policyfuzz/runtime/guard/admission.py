"""The transaction that decides one call and, if it is allowed, begins it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple

from policyfuzz.formats.tools.calls import RecordedCall
from policyfuzz.formats.tools.outcomes import Outcome
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.spec import Action
from policyfuzz.runtime.arguments import NO_MEMBERS, Members
from policyfuzz.runtime.guard import flights, unsure_labels
from policyfuzz.runtime.guard.conversations import Approval, ConversationRow, StoredMembers
from policyfuzz.runtime.guard.flights import Flight, Footprint, Stakes
from policyfuzz.runtime.guard.layout import Layout
from policyfuzz.runtime.guard.refusals import BY_A_PERSON, GuardRuling, in_the_projects_words, outright
from policyfuzz.runtime.guard.revealed_cells import AwaitedResult
from policyfuzz.runtime.guard.setup import Setup
from policyfuzz.runtime.guard.store import SHARED, Address, Transaction, address, prefix_of
from policyfuzz.runtime.guard.view import Answers, HostNeededError, Reader
from policyfuzz.runtime.translation import Translator
from policyfuzz.simulator.ids import Ids, Spellings, folded, id_doubts, named_ids
from policyfuzz.simulator.rulings import Decision, Objection, Ruling, undecided, with_objections
from policyfuzz.simulator.semantics import actor_problem, argument_problems, caller_of, undone
from policyfuzz.simulator.state import Slot, State
from policyfuzz.simulator.steps import Call, Refusal, Step

Purpose = Literal["preview", "admit", "begin"]
_SPENT = "a person's approval counts for one attempt at the very call that they saw, and none is left for this one"
_OUTDATED = "other calls have changed what it would do since a person was asked, so it needs a new approval"
_FINAL = {"refused": BY_A_PERSON, "spent": _SPENT, "void": _SPENT}


class Blocked(NamedTuple):
    """The call must wait for one of these calls in flight, and then be decided again."""

    tokens: list[str]


class HostWanted(NamedTuple):
    """The host must be asked for these cells, each given with the data of its row."""

    cells: dict[Slot, Any]


@dataclass
class Admission:
    """One call on its way to a ruling, which may take several transactions.

    Attributes:
        approved: A person's answer that comes with the call, and not from the store.
        is_counted_at_once: Whether an allowed call also ends in this transaction.
        ancestors: The tokens of the calls that it runs inside.
        loop: Names this thread, for a call that `is_awaited` in its event loop or that would block that.
        is_out_of_time: Whether it has waited as long as it may.
        may_be_in_flight: Whether a transaction has tried to begin it.
        members, reader, job: What the last transaction made of it, for the logs.
    """

    setup: Setup
    conversation: str
    real: RecordedCall
    actor: str | None
    call_id: str | None
    purpose: Purpose
    approved: bool | None
    token: str
    moment: datetime
    whole_state: Callable[[], State]
    is_counted_at_once: bool = False
    ancestors: Sequence[str] = ()
    loop: str = ""
    is_awaited: bool = False
    is_out_of_time: bool = False
    answers: Answers = field(default_factory=dict)
    members: Sequence[Call] = ()
    reader: Reader | None = None
    job: str = ""
    may_be_in_flight: bool = False
    _has_waited: bool = False
    _translated_by: tuple[Translator, bool | None] | None = None
    _objections: Sequence[Objection] = ()
    _breaches: Sequence[str] = ()

    @property
    def time(self) -> float:
        return self.moment.timestamp()

    def move_to(self, moment: datetime) -> None:
        """After a wait, a new period may have begun, and ages have grown."""
        self.moment, self._translated_by = moment, None

    @property
    def is_inexact(self) -> bool:
        """Whether something stood against the real arguments, which the model's values alone may not show."""
        return bool(self._objections)

    def foreseen_cells(self, translator: Translator) -> list[Slot]:
        """Cells that the decision is going to want from the host. Asking for them first saves it a transaction."""
        setup, approved = self.setup, self.approved or None
        if not (cells := setup.foreseen_cells.get(self.real.name)) or setup.classes:  # members are in the store
            return []
        self._translate(translator, approved, NO_MEMBERS)
        [action], call = setup.actions_of(self.real.name), self.members[0]
        is_faulty = actor_problem(action, caller_of(action, call)) or argument_problems(action, call.args)
        if is_faulty or self._objections:
            return []
        state = State(setup.spec.model).within(self.conversation)
        slots = (state._cell_slot(cell.value, tuple(call.args[each.value] for each in cell.operands)) for cell in cells)
        return list(dict.fromkeys(slots))

    def _translate(self, translator: Translator, approved: bool | None, members: Members) -> None:
        self._translated_by = translator, approved
        self.members, self._objections = self.setup.translated(
            translator, self.real, self.actor, approved, members, self.moment
        )

    def attempt(self, rows: Transaction, layout: Layout, translator: Translator) -> GuardRuling | Blocked | HostWanted:
        if self._has_waited:
            self._note_waiting(rows, [])
        row = ConversationRow(rows, self.conversation)
        if row.data.get("expired"):
            return self._refused(Decision.INCONCLUSIVE, "this conversation has expired, so start a new one")
        approval = None
        if self.call_id is not None:
            approval = Approval(rows, self.conversation, self.call_id, self.real, self.actor, self.time)
        untouched = dict(rows.written)
        refusal = self._by_answer(approval)
        result = self._by_project(rows, layout, translator, approval) if refusal is None else refusal
        if self.purpose == "preview":
            rows.written = untouched
        elif isinstance(result, GuardRuling):
            self._note_ruling(row, approval, result)
            if rows.written != untouched or result:
                row.update(time=self.time)
        return result

    def _refused(self, decision: Decision, told: str, more: str = "") -> GuardRuling:
        state = State(self.setup.spec.model).within(self.conversation)
        return outright(state, self.real.name, self.actor, decision, told, more)

    def _by_answer(self, approval: Approval | None) -> GuardRuling | None:
        status = approval.status if approval else ""
        if self.approved is False or status == "refused":
            return self._refused(Decision.DENY, BY_A_PERSON)
        if status in _FINAL and self.purpose != "admit" and not self.setup.folder:
            return self._refused(Decision.DENY, _FINAL[status])
        return None

    def _note_ruling(self, row: ConversationRow, approval: Approval | None, ruling: GuardRuling) -> None:
        if self.setup.folder:
            self.job = row.job_file()
        if ruling.stakes is not None:
            row.update(last=self.token)
        if approval is None:
            return
        is_a_new_question = self.purpose == "admit" or approval.status != "asked"
        if ruling.decision == Decision.REQUIRE_APPROVAL and is_a_new_question:
            approval.note_breaches(self._breaches)
        if self.approved is False:
            approval.update(status="refused")
        elif self.purpose == "admit" and ruling.decision == Decision.REQUIRE_APPROVAL:
            approval.ask()  # the ruling is itself the question
        elif self.purpose == "admit":
            if ruling and ruling.step.asked and self.approved:
                approval.update(status="spent")
        elif approval.status == "approved":
            approval.update(status="spent")

    def _by_project(
        self, rows: Transaction, layout: Layout, translator: Translator, approval: Approval | None
    ) -> GuardRuling | Blocked | HostWanted:
        status = approval.status if approval else ""
        approved = self.approved or (status == "approved" and self.purpose != "admit") or None
        if self._translated_by != (translator, approved) or self.setup.classes:  # a class may have gained members
            self._translate(translator, approved, StoredMembers(rows, self.conversation))
        objections = list(self._objections)
        if status == "asked" and self.purpose != "admit":  # their answer decides, even if the reason to ask has gone
            objections.append((Decision.REQUIRE_APPROVAL, "a person was asked, and has not answered"))
        while True:
            untouched = dict(rows.written)
            if approval and (paused := approval.data.get("paused")):
                # The tool starts again, so this call takes the place of the one that paused, if it is allowed.
                flights.end_pending(rows, paused, Outcome.FAILURE)
                approval.update(paused=None)
            reader, ruling = self._decided(rows, layout, objections, {})
            if approval and ruling and self.approved and ruling.step.asked and not self._may_spend(approval):
                return self._refused(Decision.DENY, _SPENT)
            if approval and ruling and (unseen := self._unseen_breaches(approval, ruling.step)):
                return self._refused(Decision.DENY, _OUTDATED, f" (it now breaks {', '.join(unseen)})")
            goes_ahead = ruling is not None and ruling.step.happened and (bool(ruling) or bool(self.setup.folder))
            stakes, gains = Stakes(), dict[Address, frozenset[str]]()
            if ruling is not None and goes_ahead:
                stakes, gains = _changes(reader, ruling.step, self.setup.revealed_variables)
            footprint = Footprint()
            obstacles: list[Flight] = []
            if self.purpose != "preview" and not self.setup.folder:
                others = flights.in_flight(rows)
                if others or not self.is_counted_at_once:
                    made = ruling.step if ruling is not None and goes_ahead else None
                    is_asked = ruling is not None and ruling.step.asked
                    footprint = self._footprint(reader, made, stakes, gains, is_asked)
                    if layout.enforced_histories:
                        broken = () if ruling is None else ruling.step.enforced
                        footprint = _with_histories(footprint, reader, made, stakes, broken)
                obstacles = [each for each in others if self._conflicts(footprint, each)]
                if others and not obstacles and ruling is not None and ruling.step.refusal is Refusal.OVER_BUDGET:
                    obstacles, ruling = self._reservations(reader, objections, others, ruling)
            if ruling is not None and goes_ahead and not obstacles:
                return self._begun(reader, ruling, footprint, stakes, gains)
            if approval and paused:
                rows.written, approval.data = untouched, approval.data | {"paused": paused}
            if not obstacles:
                return HostWanted(reader.wanted) if ruling is None else self._not_made(reader, ruling)
            if not flights.end_lost(rows, obstacles):
                return self._held_back(rows, obstacles)

    def _unseen_breaches(self, approval: Approval, step: Step) -> list[str]:
        """A proof may count on the person to refuse a call that breaks a rule, and they judged it as things stood."""
        if self.setup.folder or not (step.asked and step.breaks and self.setup.spec.attentive):
            return []
        seen = approval.seen_breaches()
        return [] if seen is None else [rule for rule in step.breaks if rule not in seen]

    def _may_spend(self, approval: Approval) -> bool:
        """An answer that comes with `begin` was given just now, so only one that comes with `admit` can be a replay."""
        if self.setup.folder or self.purpose != "admit" or approval.status == "asked":
            return True
        return not approval.status and approval.may_be_vouched_for()

    def _decided(
        self, rows: Transaction, layout: Layout, objections: list[Objection], unreserved: Mapping[Address, int]
    ) -> tuple[Reader, Ruling | None]:
        """There is no ruling while the host has yet to be asked."""
        setup, named = self.setup, named_ids(self.setup.spec, self.members)
        self.reader = reader = Reader(
            rows, layout, setup.host, self.conversation, named, self.answers, unreserved, self.moment
        )
        try:
            ruling = setup.decider.decide(reader.state(), self.members, watching=bool(setup.folder))
        except HostNeededError:
            return reader, None
        if (reader.named or reader.given) and (setup.counted_types or setup.host.ids or _has_two_of_a_type(named)):
            objections = objections + undecided(self._id_doubts(reader))
        if helping := setup.helping_labels.get(ruling.step.action):
            objections = objections + undecided(unsure_labels.doubts(reader, helping))
        return reader, _settled(ruling, objections)

    def _id_doubts(self, reader: Reader) -> list[str]:
        ids, host = _all_ids(reader), self.setup.host
        earlier = {
            name: [spelt for each in ids[name] for spelt in reader.rows.get(spelling_address(name, each)) or ()]
            for name in ids.keys() & self.setup.counted_types
        }
        return id_doubts(ids, host.ids, Spellings(earlier), host.given_ids)

    def _conflicts(self, footprint: Footprint, other: Flight) -> bool:
        if footprint.exceeds_limit_of(other.footprint):
            return True
        if other.token in self.ancestors:
            return footprint.clashes_with_ancestor(other.footprint)
        return footprint.disturbs(other.footprint) or other.footprint.disturbs(footprint)

    def _reservations(
        self, reader: Reader, objections: list[Objection], others: list[Flight], ruling: Ruling
    ) -> tuple[list[Flight], Ruling]:
        """The calls whose charges alone stand in the way, and may yet be given back."""
        totals = {reader.address(slot) for slot in reader.reads if slot[0] == "spent"}
        holders = [
            each
            for each in others
            if each.can_fail and each.token not in self.ancestors and not totals.isdisjoint(each.stakes.charges)
        ]
        if not holders:
            return [], ruling
        reserved = sum((Counter(each.stakes.charges) for each in holders), Counter[Address]())
        _, without = self._decided(reader.rows, reader.layout, objections, reserved)
        may_pass = without is None or without.decision in (Decision.ALLOW, Decision.REQUIRE_APPROVAL)
        return holders if may_pass else [], ruling

    def _held_back(self, rows: Transaction, obstacles: list[Flight]) -> GuardRuling | Blocked:
        tokens = [each.token for each in obstacles]
        if not set(tokens).isdisjoint(self.ancestors):
            return self._refused(Decision.INCONCLUSIVE, "it conflicts with the call that it runs inside")
        stops_its_loop = not self.is_awaited and any(each.loop == self.loop for each in obstacles)
        if stops_its_loop or (self.ancestors and flights.leads_back(flights.in_flight(rows), tokens, self.ancestors)):
            return self._refused(Decision.INCONCLUSIVE, "it conflicts with a call that cannot end before it does")
        if self.is_out_of_time:
            told = "it conflicts with a call that is still running, so try again later"
            return self._refused(Decision.INCONCLUSIVE, told, " (`wait` sets how long a call may wait)")
        self._note_waiting(rows, tokens)
        return Blocked(tokens)

    def _note_waiting(self, rows: Transaction, tokens: list[str]) -> None:
        """No ancestor can end while this call waits, and other calls must see that to notice a cycle."""
        self._has_waited = bool(tokens)
        for flight in flights.in_flight(rows) if self.ancestors else ():
            if flight.token in self.ancestors:
                waits = {**flight.waits, self.token: tokens}
                replace(flight, waits={waiter: each for waiter, each in waits.items() if each}).save(rows)

    def _footprint(
        self, reader: Reader, made: Step | None, stakes: Stakes, gains: Mapping[Address, Any], is_asked: bool
    ) -> Footprint:
        """`made` is the step of a call that is to go ahead. Any other changes nothing."""
        layout, model, place = reader.layout, self.setup.spec.model, reader.address
        parts: list[set[Address]] = [set(), set(), set(), set(), set()]
        reads, tests, writes, adds, shares = parts
        for owner, conversation in reader.scans:  # it loops over a variable, or resets many totals or histories
            (reads if owner[0] == "cell" or made is None else writes).add(layout.prefix(owner, conversation))
        for slot in reader.reads:
            if slot[0] == "spent":
                shares |= {place(slot), prefix_of(place(slot))}
            elif (
                slot[0] == "cell"
                and not model.state[slot[1]].constant
                and not (reader.scans and prefix_of(place(slot)) in reads)
            ):
                reads.add(place(slot))
        # The simulator looks at the caller's context in every call, but that matters only if it is tested or sent.
        for slot in reader.labels_read:
            if slot[1] in model.stores or (
                made is not None and made.deliveries and slot[1] == model.holder(made.actor)
            ):
                reads.add(place(slot))
            elif self.real.name in self.setup.tools_that_test_labels:
                tests.add(place(slot))
        if self.setup.rules_for_approvers:
            tests.update(self._relied_on_by_approvers(reader, is_asked))
            adds.update(each for own in (*stakes.counts, *stakes.history) for each in (own, prefix_of(own)))
        totals = {}
        if made is not None:
            for total in made.budgets:
                slot = "spent", total.id, made.before._key(self.setup.budgets[total.id], total.key)
                totals[place(slot)] = total.after, total.limit
            action, context = model.actions[made.action], place(made.before._labels_slot(made.actor))
            writes.update(stakes.cells, map(place, reader.peaks), [context] * action.forgets)
            adds.update(gains, map(prefix_of, stakes.cells))
            shares.update([context] * bool(made.reads))
        return Footprint(reads, tests, writes, adds, shares, totals)

    def _relied_on_by_approvers(self, reader: Reader, is_asked: bool) -> Iterator[Address]:
        """What the rules have read, where a person must be told the truth of it.

        That is all of it for a call that is put to them. For any other it is the histories that depend on the order of
        calls, since they must be right for a later question.
        """
        rules = self.setup.rules_for_approvers
        for slot in reader.values:
            kind, name, _ = slot
            if is_asked if kind in ("cell", "labels", "total") else kind != "spent" and name in rules:
                yield reader.address(slot)
        for (kind, name), conversation in reader.scanned():
            if is_asked if kind == "cell" else kind != "spent" and name in rules:
                yield reader.layout.prefix((kind, name), conversation)

    def _begun(
        self, reader: Reader, ruling: Ruling, footprint: Footprint, stakes: Stakes, gains: Mapping[Address, Any]
    ) -> GuardRuling:
        rows, step = reader.rows, reader.excerpted(ruling.step, self.whole_state)
        if self.purpose == "preview":
            return GuardRuling(ruling.decision, ruling.reasons, step)
        flights.add_to_totals(rows, stakes.charges)
        flights.add_labels(rows, gains)
        for context in stakes.forgets:
            rows.delete(flights.told_address(context))
        if self.setup.helping_labels:
            unsure_labels.follow(reader, ruling.step, stakes, gains)
        for name, ids in _all_ids(reader).items() if self.setup.counted_types else ():
            for each in ids if name in self.setup.counted_types else ():
                if rows.get(place := spelling_address(name, each)) is None:
                    rows.put(place, [each])
        action, awaited = self.setup.spec.model.actions[step.action], None
        if action.returns:
            members = [{**call.args, ACTOR: step.actor} for call in self.members]
            awaited = AwaitedResult(action, members, self.conversation, self.moment, flights.next_tick(rows))
        if self.is_counted_at_once:
            count_as_admitted(rows, self.token, stakes, action, self.time)
        else:
            self.may_be_in_flight = True
            rows.database.hold_worker_lock()
            loop, worker = self.loop * self.is_awaited, rows.database.worker
            Flight(self.token, worker, self.conversation, footprint, stakes, action.can_fail, loop).save(rows)
        return GuardRuling(ruling.decision, ruling.reasons, step, token=self.token, stakes=stakes, awaited=awaited)

    def _not_made(self, reader: Reader, ruling: Ruling) -> GuardRuling:
        step = ruling.step
        self._breaches = step.breaks
        if step.happened:
            refusal = Refusal.NOT_APPROVED if ruling.decision == Decision.REQUIRE_APPROVAL else Refusal.INVALID_CALL
            step = step._with(refusal=refusal, reason=ruling.reasons[0])
        step = step if step.after is step.before else undone(step)
        told = in_the_projects_words(self.setup.spec, ruling, reader.lacking)
        return GuardRuling(ruling.decision, ruling.reasons, reader.excerpted(step, self.whole_state), told=told)


def count_as_admitted(rows: Transaction, token: str, stakes: Stakes, action: Action, time: float) -> None:
    """A call that `admit` allows is done, unless its result may yet show that it failed."""
    if action.can_fail:
        flights.make_pending(rows, token, stakes, time, may_be_running=True)
    else:
        stakes.settle(rows, Outcome.SUCCESS, token)


def spelling_name(type_name: str) -> str:
    return f"spelling {type_name}"


def spelling_address(type_name: str, spelling: str) -> Address:
    """Its row lists the ways in which that id has been spelt."""
    return address(SHARED, spelling_name(type_name), folded(spelling))


def _all_ids(reader: Reader) -> Ids:
    """Those of the call, and those that the host's functions gave for it."""
    ids = dict(reader.named)
    for name, each in reader.ids_from_host():
        ids[name] = [*ids.get(name, ()), each]
    return ids


def _has_two_of_a_type(ids: Ids) -> bool:
    return any(len(each) > 1 for each in ids.values())


def _settled(ruling: Ruling, objections: list[Objection]) -> Ruling:
    """With the objections. Nobody is asked about a call that their approval could not let through."""
    whole = with_objections(ruling, objections)
    if whole.decision != Decision.REQUIRE_APPROVAL:
        return whole
    obstacles = [why for decision, why in objections if decision != Decision.REQUIRE_APPROVAL]
    if ruling.step.happened and not obstacles:
        return whole
    return Ruling(Decision.INCONCLUSIVE, (*obstacles, *filter(None, [ruling.step.reason])), ruling.step)


def _with_histories(
    footprint: Footprint, reader: Reader, made: Step | None, stakes: Stakes, broken: Collection[str]
) -> Footprint:
    """With what the enforced rules remember. `broken` names those for which the call is refused or asked about.

    Totals add up in any order while they stay within each call's limit, as a budget's do. A call that would pass the
    limit waits for the others, which may yet fail.
    """
    parts = {name: set(getattr(footprint, name)) for name in ("reads", "writes", "adds", "shares")}
    totals, enforced = dict(footprint.totals), reader.layout.enforced_histories
    for slot in (each for each in reader.reads if each[:2] in enforced):
        place = reader.address(slot)
        parts["shares"] |= {place, prefix_of(place)}
        if slot[0] != "total":
            parts["writes" if place in stakes.history else "reads"].add(place)
        elif slot[1] in broken:
            parts["writes"].add(place)
    for total in (each for each in made.totals if ("total", each.id) in enforced) if made else ():
        assert made is not None
        place = reader.address(("total", total.id, made.before._key(reader.layout.rules[total.id], total.key)))
        totals[place] = total.after, total.limit
        parts["writes" if total.after > total.limit else "adds"].add(place)
    return replace(footprint, **parts, totals=totals)


def _changes(reader: Reader, step: Step, revealed: Collection[str]) -> tuple[Stakes, dict[Address, frozenset[str]]]:
    """What the step does, split into what waits for its outcome and the labels that it brings in any case.

    Beginning and then failing thus comes to the simulator's `as_failed`, and beginning and succeeding to the step.
    """
    stakes = Stakes()
    gains: dict[Address, frozenset[str]] = {}
    for slot, value in step.after._recent.items():
        kind, place = slot[0], reader.address(slot)
        if kind == "cell":
            stakes.cells[place] = value
            # A result may show another value before this call ends, so it counts as a change even if it is none now.
            stakes.unsure += [place] * (slot[1] in revealed or reader.recorded(slot) != value)
            stakes.stamped += [place] * (slot[1] in revealed)
            continue
        before = reader.recorded(slot)
        if kind == "spent":
            peak = max(before, value, reader.peaks.get(slot, 0))
            stakes.charges |= {place: peak - before} if peak > before else {}
            stakes.resets |= {place: peak - value} if peak > value else {}
        elif value == before:
            continue
        elif kind == "labels":
            gains |= {place: value - before} if value - before else {}
            stakes.forgets |= {place: sorted(before - value)} if before - value else {}
        elif kind == "total":
            is_enforced = slot[:2] in reader.layout.enforced_histories  # then it is reserved at once, like a charge
            (stakes.charges if is_enforced else stakes.counts)[place] = value - before
        else:
            stakes.history[place] = sorted(value) if isinstance(value, frozenset) else value
            stakes.enforced += [place] * (slot[:2] in reader.layout.enforced_histories)
            if kind == "approvers":
                stakes.withdrawn[place] = sorted(value ^ before)
            else:
                stakes.nearer[place] = sorted(value) if kind == "used" else max(before, value)
        if slot[:2] in reader.layout.enforced_histories:
            stakes.guesses[flights.guesses_address(prefix_of(place))] = 1
    return stakes, gains
