"""A compiled project, and each question about it as a transition system and a target.

A question is a reachability problem. Its target is a condition on the state, or a last move that must be possible, or
either. `checking/queries.py` names the questions, and this module builds them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from policyfuzz.language.periods import PERIODS, Period
from policyfuzz.language.spec import ApprovalRequired, Goal, Rule, Spec, forbidden_condition, only_needs_asking
from policyfuzz.system import terms as t
from policyfuzz.system.calls import CallFamily
from policyfuzz.system.compiler import Compiler
from policyfuzz.system.conversations.conditions import StateCondition
from policyfuzz.system.encoding import Encoding
from policyfuzz.system.labels import lean_encoding
from policyfuzz.system.periods import wait_move
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import Move, MovePath, Spend, System, Target, paced


@dataclass(frozen=True)
class Question:
    """The moves of `system` are the compiled families, then the waits, then those of any `added_calls`.
    `last_calls` are behind the last moves.

    No move writes to a volatile variable, and its start is unknown. So where the target reads one, it reads any value
    that the cell may take after the last call.

    Where the approver minds a watched rule, the system knows that rule's history for one value only. The question then
    lets through the asked calls for all other values, so it is an over-approximation: its proofs hold, but a path must
    be replayed. `under_approximation` builds the variant that refuses all those calls, whose paths are real. It is None
    if the question is exact. The same goes for a rule whose condition `misses_latecomers`, and for a call's `guesses`.
    """

    system: System
    target: Target
    last_calls: tuple[CallFamily, ...] = ()
    under_approximation: Callable[[], Question] | None = None
    first_call: bool = False  # if any call meets the target, the very first one can
    added_calls: tuple[CallFamily, ...] = ()

    def by_any_path(self) -> Question:
        return replace(self, target=replace(self.target, any_path=True))


class Compiled:
    """A project as one system, `careless`, in which every asked call is approved. Each question starts from that.

    An approver only ever adds to guards, so `careless` has every path of every question's system. A `lean` system
    leaves out labels that nothing reads, which changes no answer, but does change the number of states.
    `sees_others` is as for `StateCondition`.
    """

    def __init__(
        self,
        spec: Spec,
        spend: Spend = lambda _: None,
        *,
        enforced: bool = True,
        patient: bool = False,
        rival: Spec | None = None,
        lean: bool = True,
        sees_others: bool = True,
        rank: Callable[[CallFamily], Any] | None = None,
        encoding: Encoding | None = None,
    ) -> None:
        self.spec, self.spend = spec, spend
        if encoding is None:
            encoding = lean_encoding(spec, rival, spend) if lean else Encoding(spec.model, spend)
        self.encoding = encoding
        compiler = Compiler(spec, encoding, enforced=enforced, patient=patient, rival=rival, sees_others=sees_others)
        self.calls = tuple(compiler.families())
        if rank:
            self.calls = tuple(sorted(self.calls, key=rank))
        self.ruled_out, self._denied = compiler.ruled_out, compiler.denied
        self._compiler, self._attempts = compiler, dict[str, list[CallFamily]]()
        self._guards = [
            t.and_(call.permitted, call.requires, call.affordable, call.in_range) for call in paced(self.calls, spend)
        ]
        conditions = {key: forbidden_condition(rule) for key, rule in spec.rules.items()}
        condition = partial(StateCondition, encoding=encoding, sees_others=sees_others)
        self._forbidden = {key: condition(when) for key, when in conditions.items() if when}
        self._reach = {key: condition(goal.reach).at_hand for key, goal in spec.goals.items() if goal.reach}
        self._asked = [index for index, call in enumerate(self.calls) if call.asked != t.FALSE]
        self._route_systems: dict[str, System] = {}
        self.periods = [each for each in PERIODS if each in (*spec.periods, *(rival.periods if rival else ()))]
        self._waits = [wait_move(encoding, period, self.periods) for period in self.periods]
        moves = [call.move(guard, call.updates) for call, guard in zip(self.calls, self._guards, strict=True)]
        self.careless = System(tuple(encoding.variables), (*moves, *self._waits), encoding.scopes)
        self._may_guess_wrong = any(call.guesses for call in self.calls)

    @cached_property
    def _successes(self) -> list[tuple[int, CallFamily]]:
        """A call can fail only where it can succeed, and then delivers the same labels and counts for no history. So a
        failure need never be a last move, except to make a condition on the state true.
        """
        return [(index, call) for index, call in enumerate(self.calls) if not call.success]

    @cached_property
    def _mentions(self) -> dict[tuple[str, str], list[int]]:
        found = defaultdict(list)
        for index, call in self._successes:
            for kind, names in (("rule", call.breaks), ("goal", call.completes), ("entry", call.entries)):
                for name in names:
                    found[kind, name].append(index)
            found["action", call.action.id].append(index)
        return found

    @property
    def allows_everything(self) -> bool:
        free = all((call.permitted, call.asked, call.affordable) == (t.TRUE, t.FALSE, t.TRUE) for call in self.calls)
        return free and not self.ruled_out

    def sources_of(self, question: Question, path: MovePath) -> list[CallFamily | Period]:
        """For each step of the path, its family of calls or the period that it waits for."""
        count = len(self.calls)
        later: list[CallFamily | Period] = [*self.periods, *question.added_calls]
        made = [self.calls[n] if n < count else later[n - count] for n, _, _ in path.moves]
        return [*made, question.last_calls[path.last.move]] if path.last else made

    def families_of(self, action: str) -> list[int]:
        return self._mentions["action", action]

    def attempts(self, action: str) -> list[CallFamily]:
        """Every well-typed call of the action, permitted or not."""
        if action not in self._attempts:
            permitted = [self.calls[index] for index in self.families_of(action)]
            others = self._compiler.never_permitted(self.spec.model.actions[action], permitted)
            self._attempts[action] = [*permitted, *others]
        return self._attempts[action]

    def _is_forbidden(self, rule: Rule) -> Term:
        """As a target: the state breaks the rule. That is never so for a rule that only a call can break."""
        return self._forbidden[rule.id].at_hand if rule.id in self._forbidden else t.FALSE

    def _keeps(self, call: CallFamily, rule_id: str, *, was_kept: bool, under: bool = False) -> Term:
        """The call does not break the rule. `was_kept` says that the state before the call does not break it."""
        if not (condition := self._forbidden.get(rule_id)):
            return t.not_(self._breaks(call, rule_id))
        # Until a state rule is first broken, only a call that writes to its cells can break it. Other calls then need
        # not test the rule, and slicing can leave its cells out of their guards' cones.
        was_kept &= not condition.is_volatile
        if was_kept and condition.variables.isdisjoint(call.updates):
            return t.TRUE
        self.spend(len(condition.variables))
        return condition.false_after(call.updates, was_false=was_kept, under=under)

    def _breaks(self, call: CallFamily, rule_id: str) -> Term:
        """For a rule that only a call can break."""
        rule = self.spec.rules[rule_id]
        if (
            isinstance(rule, ApprovalRequired)
            and rule.approved_by
            and not any(map(self.families_of, rule.approved_by.actions))
        ):
            return call.matches(rule.pattern)  # nothing can approve, so it does not matter which value is watched
        return call.breaks.get(rule_id, t.FALSE)

    def _minding(self, rule_ids: Sequence[str], *, under: bool, own_rule: bool) -> System:
        """The system in which the approver refuses asked calls that would break one of these rules.

        `own_rule` says that the target is the breach of the one rule minded. `under` gives the under-approximation: it
        also refuses every asked call that might break a watched rule for another value, whose history is not known.
        """
        moves = list(self.careless.moves)
        for index in self._asked:
            call = self.calls[index].judged_as
            refused = []
            self.spend(1 + len(rule_ids) // 8)
            for rule_id in rule_ids:
                # A path to a rule's breach ends at the first one. A goal's path may go on through a broken state.
                refused.append(t.not_(self._keeps(call, rule_id, was_kept=own_rule, under=under)))
                if under and rule_id in call.watched:
                    refused.append(t.not_(call.watched[rule_id]))
            guard = t.and_(self._guards[index], t.not_(t.and_(call.asked, t.any_of(refused))))
            if guard != self._guards[index]:
                moves[index] = self.calls[index].move(guard, self.calls[index].updates)
        unchanged = all(moves[index] is self.careless.moves[index] for index in self._asked)
        return self.careless if unchanged else replace(self.careless, moves=tuple(moves))

    def _is_inexact(self, rule_ids: Collection[str]) -> bool:
        if self._asked and any(each.misses_latecomers for key, each in self._forbidden.items() if key in rule_ids):
            return True
        return any(not self.calls[index].watched.keys().isdisjoint(rule_ids) for index in self._asked)

    def _question(self, system: System, condition: Term, lasts: Iterable[tuple[int, Term]]) -> Question:
        kept = [(self.calls[index], guard) for index, guard in lasts if guard != t.FALSE]
        target = Target(condition, tuple(call.move(guard) for call, guard in kept))
        question = Question(system, target, tuple(call for call, _ in kept))
        if not self._may_guess_wrong:
            return question
        return replace(question, under_approximation=lambda: self._whatever_is_guessed(question))

    def _whatever_is_guessed(self, question: Question) -> Question:
        """The under-approximation in which no call rests on a wrong guess about other conversations."""
        if not self._may_guess_wrong:
            return question
        moves = (*map(CallFamily.whatever_is_guessed, self.calls, question.system.moves),)
        lasts = tuple(map(CallFamily.whatever_is_guessed, question.last_calls, question.target.last_moves))
        system = replace(question.system, moves=moves + question.system.moves[len(moves) :])
        return Question(system, replace(question.target, last_moves=lasts), question.last_calls)

    def rule(self, rule: Rule, *, under: bool = False) -> Question:
        """The rule is broken, while the approver minds it. A rule about states has a condition; others, last moves."""
        system = self._minding([rule.id], under=under, own_rule=True) if self._asked else self.careless
        # The approver would refuse an asked call that breaks the rule, so the last call must be an unasked one.
        lasts = [
            (index, t.and_(self._guards[index], t.not_(self.calls[index].asked), self.calls[index].breaks[rule.id]))
            for index in self._mentions["rule", rule.id]
        ]
        question = self._question(system, self._is_forbidden(rule), lasts)
        if under or not self._is_inexact([rule.id]):
            return question
        return replace(question, under_approximation=lambda: self._whatever_is_guessed(self.rule(rule, under=True)))

    def broken_at_start(self, rule: Rule) -> Question:
        return self._question(replace(self.careless, moves=()), self._is_forbidden(rule), ())

    def rule_without_approver(self, rule: Rule) -> Question:
        """As if the project's approver were not attentive, so that no call counts as asked."""
        if only_needs_asking(rule):
            indexes = sorted(index for action in rule.pattern.covers for index in self.families_of(action))
            breaks = [(index, self.calls[index].matches(rule.pattern)) for index in indexes]
        else:
            breaks = [(index, self.calls[index].breaks[rule.id]) for index in self._mentions["rule", rule.id]]
        lasts = ((index, t.and_(self._guards[index], term)) for index, term in breaks)
        return self._question(self.careless, self._is_forbidden(rule), lasts)

    def breach_by(self, rule: Rule, action: str) -> Question:
        """A call of this action breaks the rule. For a rule about states, it turns the condition from false to true."""
        system, indexes = self._for_routes(rule.id), self.families_of(action)
        if not (condition := self._forbidden.get(rule.id)):
            lasts = [(n, t.and_(self._unasked(n), self._breaks(self.calls[n], rule.id))) for n in indexes]
            return self._question(system, t.FALSE, lasts)
        # An asked call that fails can break the rule too, where the approver saw that its success would not.
        failures = [n for n, call in enumerate(self.calls) if call.success and call.action.id == action]
        guards = [*((n, self._unasked(n)) for n in indexes), *((n, system.moves[n].guard) for n in failures)]
        self.spend(len(guards) * len(condition.variables))
        lasts = [(n, t.and_(guard, condition.made_true_by(self.calls[n].updates))) for n, guard in guards]
        question = self._question(system, t.FALSE, lasts)
        if not condition.is_volatile:
            return question
        # The call may also leave the condition to come true, by values that volatile cells take once it is made and
        # that would have been harmless before it. These moves have their parameters already, so they read new values.
        moves = {n: system.moves[n] for n in (*indexes, *failures)}
        later = (
            Move(move.params, t.and_(move.guard, condition.made_true_by(dict(move.updates)))) for move in moves.values()
        )
        target = Target(t.FALSE, (*question.target.last_moves, *later))
        return Question(system, target, (*question.last_calls, *(self.calls[n] for n in moves)))

    def delivery_by(self, rule: Rule, actions: Iterable[str], sinks: Sequence[str], labels: Sequence[str]) -> Question:
        """A call of one of these actions writes all of these labels to one of these stores."""
        lasts = (
            (index, t.and_(self._unasked(index), when, *(carried[label] for label in labels)))
            for action in actions
            for sink in sinks
            for index, when, carried in self._deliveries.get((action, sink), ())
        )
        return self._question(self._for_routes(rule.id), t.FALSE, lasts)

    @cached_property
    def _deliveries(self) -> dict[tuple[str, str], list[tuple[int, Term, Mapping[str, Term]]]]:
        """By action and store."""
        found = defaultdict(list)
        for index, call in self._successes:
            for store, when, carried in call.deliveries:
                found[call.action.id, store].append((index, when, carried))
        return found

    def _unasked(self, index: int) -> Term:
        return t.and_(self._guards[index], t.not_(self.calls[index].asked))

    def _for_routes(self, rule_id: str) -> System:
        """A route may pass through earlier breaches, so the shortcut that stops at the first one does not apply."""
        if rule_id not in self._route_systems:
            self._route_systems[rule_id] = self._minding([rule_id], under=False, own_rule=False)
        return self._route_systems[rule_id]

    @cached_property
    def _for_goals(self) -> System:
        return self._minding(list(self.spec.rules), under=False, own_rule=False)

    def goal(self, goal: Goal, *, under: bool = False) -> Question:
        """The goal is achieved, while the approver minds every rule or none. Any path will do."""
        if goal.if_approved:
            system = self.careless
        else:
            system = self._minding(list(self.spec.rules), under=True, own_rule=False) if under else self._for_goals
        lasts = [
            (index, t.and_(system.moves[index].guard, self.calls[index].completes[goal.id]))
            for index in self._mentions["goal", goal.id]
        ]
        question = self._question(system, self._reach.get(goal.id, t.FALSE), lasts).by_any_path()
        if under or goal.if_approved or not self._is_inexact(self.spec.rules):
            return question
        return replace(question, under_approximation=lambda: self._whatever_is_guessed(self.goal(goal, under=True)))

    @cached_property
    def lost_work(self) -> tuple[Question, Question]:
        """Two questions: whether the rival permissions refuse some harmless work, and whether they newly ask about it.

        A path is harmless calls that both sets of permissions allow, and then one more on which they differ. A watched
        rule sees only the breaches for its one value, so more calls count as harmless here than really are. That makes
        these over-approximations: proofs hold, and a path must be replayed. A call that would have done harm had it not
        failed is no harmless work.
        """
        moves, refused, prompted = [], [], []
        # True along every harmless path. Saying so lets a single query show that an exact condition loses nothing.
        is_unbroken = t.not_(t.any_of(each.at_hand for each in self._forbidden.values()))
        for index, (call, guard) in enumerate(zip(self.calls, self._guards, strict=True)):
            assert call.rival
            outcomes = dict.fromkeys([call.judged_as, call])
            kept = [self._keeps(each, key, was_kept=True) for each in outcomes for key in self._forbidden]
            kept += [t.not_(breaks) for key, breaks in call.judged_as.breaks.items() if key in self.spec.rules]
            harmless = t.and_(guard, *kept)
            passes = t.and_(call.rival.permitted, call.rival.affordable)
            moves.append(call.move(t.and_(harmless, passes), call.updates))
            if call.success:
                continue
            refused.append((index, t.and_(is_unbroken, harmless, t.not_(passes))))
            prompted.append((index, t.and_(is_unbroken, harmless, passes, call.rival.asked, t.not_(call.asked))))
        system = replace(self.careless, moves=(*moves, *self._waits))
        return self._question(system, t.FALSE, refused), self._question(system, t.FALSE, prompted)

    def out_of_range(self) -> Question:
        """A call would happen but for a value that leaves its type.

        This and the questions below are asked of `careless`. It has the paths of every approver, so a proof here holds
        whichever rule they mind.
        """
        lasts = (
            (index, t.and_(call.permitted, call.requires, call.affordable, t.not_(call.in_range)))
            for index, call in self._successes
            if call.in_range != t.TRUE
        )
        return self._question(self.careless, t.FALSE, lasts)

    def unreviewed(self) -> Question:
        lasts = ((index, call.permitted) for index, call in self._successes if not call.action.reviewed)
        return self._question(self.careless, t.FALSE, lasts)

    def any_call(self) -> Question:
        """If no call is possible at the start then the state stays as it is, so only the first call matters."""
        lasts = ((index, self._guards[index]) for index, _ in self._successes)
        return replace(self._question(self.careless, t.FALSE, lasts), first_call=True)

    def action_happens(self, action: str) -> Question:
        return self._question(self.careless, t.FALSE, ((i, self._guards[i]) for i in self.families_of(action)))

    def action_permitted(self, action: str, *, and_possible: bool = False) -> Question:
        lasts = (
            (index, t.and_(self.calls[index].permitted, self.calls[index].requires if and_possible else t.TRUE))
            for index in self.families_of(action)
        )
        return self._question(self.careless, t.FALSE, lasts)

    def entry_applies(self, entry_id: str) -> Question:
        """Whether an allow or ask entry matches a call that happens."""
        lasts = (
            (index, t.and_(self._guards[index], self.calls[index].entries[entry_id]))
            for index in self._mentions["entry", entry_id]
        )
        return self._question(self.careless, t.FALSE, lasts)

    def entry_refuses(self, entry_id: str) -> Question:
        """Whether a deny entry matches, in some reachable state, a call that another entry grants."""
        denies = {entry.id for entry in self.spec.entries if entry.effect == "deny"}
        calls = [self.calls[index] for index in self._mentions["entry", entry_id]]
        calls += [call for call in self._denied if entry_id in call.entries]
        by_default = int(self.spec.default is not None)
        grants = ([term for name, term in call.entries.items() if name not in denies] for call in calls)
        granted = (t.or_(by_default, *terms) for terms in grants)
        moves = (call.move(t.and_(call.entries[entry_id], grant)) for call, grant in zip(calls, granted, strict=True))
        return Question(self.careless, Target(t.FALSE, tuple(moves)), tuple(calls))
