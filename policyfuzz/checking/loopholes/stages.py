"""A lead as a question for the engines: the compiled project, played in stages.

Extra variables say which stage a path is in, and remember what is needed of the stopped call. The project's own moves
are the setup. One more move, the moment, is possible exactly where the entry stops a call, and changes nothing real.
After it there are no waits, and only that actor's unprompted calls. So the paths to the target are the witnesses of
`definition.py`, each with one move more.

No move of the setup reads or writes the variable of a volatile cell, which starts at any value. It therefore serves as
the value that the cell has from the moment on.

The abstraction for any number of values keeps these paths too. It follows the values that one call involves: the last
call of an unlock, a split or a reset, and the stopped call of a detour. All that is remembered is among those.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from policyfuzz.checking.loopholes.conditions import assigned_by
from policyfuzz.checking.loopholes.leads import (
    ArgumentRoles,
    Lead,
    conditions_of,
    counting_condition,
    is_shared,
    is_uncovered,
    real_effects,
)
from policyfuzz.checking.queries import Query
from policyfuzz.language.expressions.tree import ACTOR, Node
from policyfuzz.language.spec import Budget, Permission, Spec
from policyfuzz.system import terms as t
from policyfuzz.system.calls import CallFamily
from policyfuzz.system.encoding import KeyValues, Typed
from policyfuzz.system.questions import Compiled, Question
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import Move, System, Target, paced

_SETUP, _STOPPED, _UNDER_WAY = range(3)
_NO_NAME = -1  # Every name has a number from 0 up.
_IDLE = Move((), t.FALSE)  # Keeps the place of a move that changes nothing, and so is in no shortest path.

Updates = Mapping[int, Term]
Guarded = tuple[CallFamily, Term, Updates]
"""Calls, the condition on them, and what they remember."""


@dataclass(frozen=True)
class GotRound(Query):
    """Has the lead a loophole? In a path, the stopped call is the one whose `approved` is False."""

    needs_rules, expects_path = False, True
    lead: Lead

    def __str__(self) -> str:
        rule = f" ({self.lead.rule})" if self.lead.rule else ""
        return f"{self.lead.kind} of {self.lead.entry}{rule} for {self.lead.action}"

    def fewest_calls(self, spec: Spec) -> int:
        return 1 + self.lead.fewest_calls

    def question(self, compiled: Compiled) -> Question:
        stages = {"unlock": _Unlock, "split": _Split, "reset": _Reset, "detour": _Detour}[self.lead.kind]
        return stages(self.lead, compiled).question()


class _Stages:
    """What the four kinds share. Each says what its moment is, what its way round may do, and where that ends."""

    def __init__(self, lead: Lead, compiled: Compiled) -> None:
        self.lead, self.compiled, self.spec, self.encoding = lead, compiled, compiled.spec, compiled.encoding
        self.action, self.stopper = self.spec.model.actions[lead.action], lead.stopper(self.spec)
        self.stage = self.encoding.number(("stage",), _SETUP, _UNDER_WAY, _SETUP, own=False)
        self.actors = sorted(map(self.encoding.code, self.action.by.values))

    def moments(self) -> Iterator[Guarded]:
        raise NotImplementedError

    def steps(self, call: CallFamily) -> Iterator[Guarded]:
        """The ways in which these calls can be part of the way round."""
        yield call, t.TRUE, {}

    def ends(self, call: CallFamily) -> Term:
        """When one of these calls of the stopped action completes the way round."""
        return t.FALSE

    def is_complete(self) -> Term:
        """For a way round that ends in a state, and not with a call."""
        return t.FALSE

    def question(self) -> Question:
        lead, compiled, in_setup = self.lead, self.compiled, self.is_in(_SETUP)
        added: list[Guarded] = []
        for call, guard, updates in self._moments:
            marks = {self.stage: _STOPPED, self._actor: self.encoding.code(call.actor)}
            marks |= {} if self._here is None else {self._here: t.TRUE}
            added.append((call.with_still_facts(is_stopped=True), t.and_(in_setup, guard), {**updates, **marks}))
        lasts: list[tuple[CallFamily, Term]] = []
        actors = {call.actor for call, _, _ in added}
        # Any other call changes nothing, and is nothing that a way round counts.
        counted = self.stopper.actions if isinstance(self.stopper, Budget) else (lead.action,)
        useful = (each for each in compiled.calls if each.updates or each.action.id in counted)
        for call in paced((each for each in useful if each.actor in actors), compiled.spend):
            goes = t.and_(t.not_(in_setup), self._goes_through(call))
            if call.action.id not in lead.unlocked_by:
                for _, guard, updates in self.steps(call):
                    if call.updates or updates:
                        added.append((call.with_still_facts(), t.and_(goes, guard), {**call.updates, **updates}))
            if call.action.id == lead.action and not call.success:
                lasts.append((call.with_still_facts(), t.and_(goes, self.ends(call))))
        added, lasts = [each for each in added if each[1] != t.FALSE], [each for each in lasts if each[1] != t.FALSE]
        target = Target(self.is_complete(), tuple(call.move(guard) for call, guard in lasts))
        setup = compiled.careless.moves
        moves = [move._replace(guard=t.and_(in_setup, move.guard)) if move.updates else _IDLE for move in setup]
        moves += [call.move(guard, updates) for call, guard, updates in added]
        system = System(tuple(self.encoding.variables), tuple(moves), self.encoding.scopes)
        sources = tuple(call for call, _, _ in added)
        return Question(system, target, tuple(call for call, _ in lasts), added_calls=sources)

    @cached_property
    def _moments(self) -> list[Guarded]:
        return [each for each in self.moments() if each[1] != t.FALSE]

    # Who calls, and in which conversation.

    def is_in(self, stage: int) -> Term:
        return t.equal(self.encoding.read(self.stage), stage)

    @cached_property
    def _actor(self) -> int:
        return self.variable(("actor",), self.actors[0], self.actors[-1])

    @cached_property
    def _here(self) -> int | None:
        """A flag of the conversation in which the call was stopped. None where any other would do as well."""
        personal = self.encoding.own | {peer.number for peer in self.encoding.scopes.peers}
        touched = (
            {*updates, *t.variables_of(guard)}.union(*map(t.variables_of, updates.values()))
            for _, guard, updates in self._moments
        )
        is_needed = self.lead.stays_in_conversation or not all(map(personal.isdisjoint, touched))
        return self.variable(("here",), 0, 1, own=True) if is_needed and self.spec.model.has_conversations else None

    @property
    def is_here(self) -> Term:
        return t.TRUE if self._here is None else self.encoding.read(self._here)

    def _goes_through(self, call: CallFamily) -> Term:
        """The call is the stopped actor's, and happens without a prompt."""
        is_theirs = t.equal(self.encoding.read(self._actor), self.encoding.code(call.actor))
        happens = (call.permitted, call.requires, call.affordable, call.in_range)
        where = self.is_here if self.lead.stays_in_conversation else t.TRUE
        is_allowed = self._any_matches(call, "allow") if self.spec.permissions is not None else t.TRUE
        return t.and_(is_theirs, where, is_allowed, t.not_(self._any_matches(call, "ask")), *happens)

    # When the entry stops a call.

    def _any_matches(self, call: CallFamily, *effects: str, by_default: bool = True) -> Term:
        entries = self.spec.permissions_by_action[call.action.id]
        chosen = (each for each in entries if each.effect in effects and (by_default or each is not self.spec.default))
        return t.any_of(call.entries.get(each.id, t.FALSE) for each in chosen)

    def objects(self, call: CallFamily) -> Term:
        """The entry itself is against the call, whatever else is."""
        stopper = self.stopper
        if stopper is None:
            matches = self._any_matches(call, "allow", "ask", "deny", by_default=False)
            return t.not_(matches) if is_uncovered(self.spec, call.action, call.actor) else t.FALSE
        if call.actor not in stopper.actors:
            return t.FALSE
        if isinstance(stopper, Budget):
            return t.not_(call.fits[stopper.id])
        if stopper.effect == "allow":
            return t.not_(self._any_matches(call, "allow", "ask", by_default=False))
        return call.entries.get(stopper.id, t.FALSE)

    def stopped_calls(self) -> Iterator[tuple[CallFamily, Term]]:
        lead, stopper = self.lead, self.stopper
        for call in paced(self.compiled.attempts(lead.action), self.compiled.spend):
            tests = [call.requires, self.objects(call)]
            if lead.rule:
                tests.append(call.would_break.get((lead.entry, lead.rule), t.FALSE))
            if isinstance(stopper, Budget):
                tests.append(call.permitted)
            elif stopper and stopper.effect == "ask":
                tests.append(t.not_(self._any_matches(call, "deny")))
            if (stops := t.all_of(tests)) != t.FALSE:
                yield call, stops

    # What is remembered.

    def variable(self, key: tuple[Hashable, ...], low: int, high: int, *, own: bool = False) -> int:
        return self.encoding.number(("stopped", self.lead.action, *key), low, high, low, own=own)

    def copy_of(self, number: int, purpose: str) -> int:
        """A variable like this one. Its key has the same ids, so an abstraction follows both or neither."""
        low, high, _ = self.encoding.variables[number]
        return self.variable((purpose, self.encoding.keys[number]), low, high, own=number in self.encoding.own)

    def saved(self, values: Mapping[str, Typed]) -> dict[int, Term]:
        """A variable for each of these values, or for each member of a set, with what it is to hold."""
        updates: dict[int, Term] = {}
        for name, value in values.items():
            if value.type.kind == "set":
                updates |= {self.variable(("member", name, each), 0, 1): held for each, held in value.members.items()}
                continue
            domain = self.encoding.domain(value.type)
            low, term = domain[0], value.term
            if value.type.may_be_none and value.type.element.kind == "name":  # its none depends on the exact type
                low, term = _NO_NAME, t.ite(self.encoding.is_value(value, None), _NO_NAME, term)
            updates[self.variable(("value", name), low, domain[-1])] = term
        return updates

    def saved_arguments(self, call: CallFamily, names: Iterable[str]) -> dict[int, Term]:
        return self.saved({name: call.names[name] for name in names})

    def agrees(self, saved: Updates) -> Term:
        """The variables hold these values already."""
        return t.all_of(t.equal(self.encoding.read(number), value) for number, value in saved.items())


class _Unlock(_Stages):
    """The same call goes through, and cells are a cause of that.

    They are if they are enough, with the labels, totals and history of the moment. They also are if they are needed,
    with those of the end: one call may both change a cell and forget a label.
    """

    @cached_property
    def _arguments(self) -> Sequence[str]:
        """Those on which it may depend that the call is stopped. The others can be whatever the last call has."""
        stopper, action = self.stopper, self.action
        if not isinstance(stopper, Permission) or stopper.effect == "ask" or self._reads_names_as_text:
            return list(action.args)
        roots = [*conditions_of(self.lead, self.spec), *(each.root for each in action.requires)]
        names = {name for root in roots for name in root.names()}
        rules = (rule for rule in stopper.breaks if rule.id == self.lead.rule)
        names.update(getattr(rule, "field", None) or ACTOR for rule in rules)
        return [name for name in action.args if name in names]

    @property
    def _reads_names_as_text(self) -> bool:
        action = self.action
        return bool(action.resource.fields or action.reads or action.writes or action.copies)

    def _earlier(self, call: CallFamily) -> tuple[dict[int, int], dict[int, int]]:
        """The variables that keep what the entry reads as it was at the moment: for the cells, and for all else."""
        keys = self.encoding.keys
        read = sorted(t.variables_of(self.objects(call)) - self.encoding.volatile)
        others = {n: self.copy_of(n, "earlier") for n in read if keys[n][0] not in ("cell", "peer")}
        cells = (n for n in read if others and keys[n][0] == "cell" and keys[n][1] in self._assigned)
        return {n: self.copy_of(n, "earlier") for n in cells}, others

    @cached_property
    def _assigned(self) -> set[str]:
        return assigned_by(self.spec.model.actions.values())

    def moments(self) -> Iterator[Guarded]:
        stopped = list(self.stopped_calls())
        copies = (each for call, _ in stopped for each in self._earlier(call))
        kept = {copy: self.encoding.read(n) for each in copies for n, copy in each.items()}
        for call, stops in stopped:
            yield call, stops, kept | self.saved_arguments(call, self._arguments)

    def ends(self, call: CallFamily) -> Term:
        def objects_with(earlier: Mapping[int, int]) -> Term:
            return t.Substitution({n: self.encoding.read(copy) for n, copy in earlier.items()})(self.objects(call))

        cells, others = self._earlier(call)
        is_cause = t.or_(t.not_(objects_with(others)), objects_with(cells) if cells else t.FALSE)
        return t.and_(self.is_here, self.agrees(self.saved_arguments(call, self._arguments)), is_cause)


class _Split(_Stages):
    """The first piece is made at the moment itself, which shows that the whole was stopped for its size."""

    @cached_property
    def _left(self) -> int:
        """What the pieces so far lack of the stopped amount."""
        return self.variable(("left", self.lead.amount), 0, max(0, self.action.args[self.lead.amount].element.high))

    @cached_property
    def _is_counted(self) -> Node:
        return counting_condition(self.spec, self.action, self.lead.amount)

    def _rest(self, call: CallFamily) -> dict[int, Term]:
        return self.saved_arguments(call, (name for name in self.action.args if name != self.lead.amount))

    def _is_positive(self, call: CallFamily) -> Term:
        amount = call.names[self.lead.amount]
        return t.and_(t.not_(self.encoding.is_value(amount, None)), t.at_most(1, amount.term))

    def _is_piece(self, call: CallFamily) -> Term:
        if call.action.id != self.lead.action or call.success:
            return t.FALSE
        counted = self.encoding.expression(self._is_counted, call.names)
        return t.and_(self.agrees(self._rest(call)), self._is_positive(call), t.not_(counted))

    def moments(self) -> Iterator[Guarded]:
        for call, stops in self.stopped_calls():
            whole = t.maximum(0, call.names[self.lead.amount].term)
            yield call, t.and_(stops, self._is_positive(call)), self._rest(call) | {self._left: whole}

    def steps(self, call: CallFamily) -> Iterator[Guarded]:
        is_piece, is_under_way = self._is_piece(call), self.is_in(_UNDER_WAY)
        yield call, t.and_(is_under_way, t.not_(is_piece)), {}
        if is_piece != t.FALSE:
            left = t.subtract(self.encoding.read(self._left), call.names[self.lead.amount].term)
            guard = t.and_(is_piece, t.at_most(1, left), t.or_(is_under_way, self.is_here))
            yield call, guard, {self._left: left, self.stage: _UNDER_WAY}

    def ends(self, call: CallFamily) -> Term:
        is_the_rest = t.equal(self.encoding.read(self._left), call.names[self.lead.amount].term)
        return t.and_(self.is_in(_UNDER_WAY), self._is_piece(call), is_the_rest)


class _Reset(_Stages):
    """Here the extra move only picks an actor and a key. From then on their charges are added up, and never cleared.

    The sum starts from the budget's own total, if nobody else can have added to that or the lead counts others' too.
    """

    @cached_property
    def _budget(self) -> Budget:
        assert isinstance(self.stopper, Budget)
        return self.stopper

    @cached_property
    def _spent(self) -> int:
        return self.variable(("spent", self._budget.id), 0, self._budget.limit.highest + 1)

    def _key(self, call: CallFamily) -> dict[int, Term]:
        """The budget's actions may give a key different types, so each is saved in the type that has them all."""
        values = {}
        for (text, key), own in zip(self._budget.per.items(), call.keys(self._budget.per), strict=True):
            assert own
            values[f"{self._budget.id}\0{text}"] = Typed(self.encoding.converted(own, key.type), key.type)
        return self.saved(values)

    def _is_charged(self, call: CallFamily) -> bool:
        return call.action.id in self._budget.actions and call.actor in self._budget.actors and not call.success

    def _held(self, call: CallFamily) -> Term:
        """The budget's total for the call's key."""
        budget, encoding = self._budget, self.encoding

        def total(key: KeyValues) -> Term:
            return encoding.read(encoding.history(budget, ("spent", budget.id, key), budget.limit.highest))

        keys = [each for each in call.keys(budget.per) if each]
        return encoding.lookup(keys, [each.type for each in budget.per.values()], total)

    def _total(self, call: CallFamily) -> Term:
        return t.add(self.encoding.read(self._spent), call.term(self._budget.charge or call.action.cost))

    def moments(self) -> Iterator[Guarded]:
        counts_setup = self.lead.with_others or not is_shared(self.spec, self._budget)
        for call in filter(self._is_charged, self.compiled.calls):
            if call.actor in self.action.by:
                yield call, t.TRUE, self._key(call) | ({self._spent: self._held(call)} if counts_setup else {})

    def steps(self, call: CallFamily) -> Iterator[Guarded]:
        if not self._is_charged(call):
            yield call, t.TRUE, {}
            return
        total = t.minimum(self._total(call), self._budget.limit.highest + 1)
        yield call, t.TRUE, {self._spent: t.ite(self.agrees(self._key(call)), total, self.encoding.read(self._spent))}

    def ends(self, call: CallFamily) -> Term:
        if not self._is_charged(call):
            return t.FALSE
        fits = t.at_most(self._total(call), call.term(self._budget.limit.expression))
        return t.and_(self.agrees(self._key(call)), t.not_(fits))


class _Detour(_Stages):
    """The moment notes each cell that the call would change, and to what.

    The way round is under way once one of those cells is changed by a call that is not just the stopped one with other
    amounts or settings.
    """

    @cached_property
    def _variables(self) -> set[str]:
        return {each.target.value for each in real_effects(self.spec, self.action)}

    @cached_property
    def _subjects(self) -> list[str]:
        return ArgumentRoles(self.spec, self.action).subjects

    @cached_property
    def _wanted(self) -> dict[int, tuple[int, int]]:
        """For each cell that a stopped call may assign: a flag that says that it would change, and its new value."""
        keys, wanted = self.encoding.keys, {}
        for number in sorted({number for call, _ in self.stopped_calls() for number in call.updates}):
            if keys[number][0] == "cell" and keys[number][1] in self._variables:
                flag = self.variable(("would change", keys[number]), 0, 1, own=number in self.encoding.own)
                wanted[number] = flag, self.copy_of(number, "would be")
        return wanted

    def _changes(self, call: CallFamily) -> dict[int, Term]:
        updates = ((number, value) for number, value in call.updates.items() if number in self._wanted)
        return {number: t.not_(t.equal(value, self.encoding.read(number))) for number, value in updates}

    def moments(self) -> Iterator[Guarded]:
        for call, stops in self.stopped_calls():
            changes, noted = self._changes(call), self.saved_arguments(call, self.action.args)
            for number, is_changed in changes.items():
                flag, value = self._wanted[number]
                noted |= {flag: is_changed, value: call.updates[number]}
            yield call, t.and_(stops, call.in_range, t.any_of(changes.values())), noted

    def steps(self, call: CallFamily) -> Iterator[Guarded]:
        read = self.encoding.read
        is_same: Term = t.FALSE
        is_alike: Term = t.FALSE
        if call.action.id == self.lead.action:
            is_same = self.agrees(self.saved_arguments(call, self.action.args))
            is_alike = self.agrees(self.saved_arguments(call, self._subjects))
        helps = t.any_of(t.and_(read(self._wanted[n][0]), changes) for n, changes in self._changes(call).items())
        stage = t.ite(t.and_(helps, t.not_(is_alike)), _UNDER_WAY, read(self.stage))
        yield call, t.not_(is_same), {} if helps == t.FALSE else {self.stage: stage}

    def is_complete(self) -> Term:
        if not self._moments:
            return t.FALSE
        read = self.encoding.read
        made = (t.or_(t.not_(read(flag)), t.equal(read(n), read(value))) for n, (flag, value) in self._wanted.items())
        return t.and_(self.is_in(_UNDER_WAY), self.is_here, *made, *self._among_followed_values())

    def _among_followed_values(self) -> Iterator[Term]:
        """Tests that every real path passes, and that tell an abstraction to follow the stopped call's values.

        Its target knows only the followed values. Without these tests, a call about any other would count as got round.
        """
        encoding = self.encoding
        for name, declared in self.action.args.items():
            if declared.element.kind == "name" and declared.kind != "set":
                (number,) = self.saved_arguments(self._moments[0][0], [name])
                yield t.one_of(encoding.read(number), sorted([_NO_NAME, *map(encoding.code, declared.element.values)]))
        if not any(effect.loops for effect in real_effects(self.spec, self.action)):
            yield t.any_of(encoding.read(flag) for flag, _ in self._wanted.values())
