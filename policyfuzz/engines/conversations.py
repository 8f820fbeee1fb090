"""Decide the targets of a system for any number of conversations, by giving an engine systems with a few.

One conversation is searched first, and often that is the answer (`system/conversations/cutoffs.py`). Otherwise paths
come only from systems whose paths are all real, and proofs only from abstractions that have every real path. Each
search may also raise a lower bound on the length of a real path, and a path is called the shortest only if it meets
that bound. So no claim rests on the order of the turns or on their shares of the work.
"""

from __future__ import annotations

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from policyfuzz.base.codes import Code
from policyfuzz.engines.budget import OutOfWorkError, WorkBudget
from policyfuzz.engines.protocol import (
    CUT_SHORT,
    SECOND,
    Effort,
    Engine,
    Found,
    GaveUp,
    Outcome,
    Proof,
    Search,
    Stats,
    gave_up,
)
from policyfuzz.engines.registry import EngineName, engine_named
from policyfuzz.system.conversations.counters import weights_of
from policyfuzz.system.conversations.cutoffs import Cutoffs
from policyfuzz.system.conversations.interleaving import Interleaving, Others
from policyfuzz.system.transitions import MovePath, System, Target

_MOST_SLOTS = 8
_WORK_FOR_A_FIRST_LOOK = SECOND // 25
# For one turn that can only improve on a path that is known, where the shortest is wanted and where any will do.
_WORK_FOR_A_BETTER_PATH, _WORK_IF_ANY_PATH_WILL_DO = 2 * SECOND, SECOND // 10
_ABSTRACTION = Stats("abstraction")


def search_any_number(name: EngineName, system: System, targets: Sequence[Target], effort: Effort) -> Search:
    """As the engine of this name would answer, were it given every number of conversations at once."""
    if not system.scopes.own and not system.scopes.peers:
        return engine_named(name)(system, targets, effort)
    cutoffs = Cutoffs(system)
    try:
        aims = [_Aim(target, is_cut_off=cutoffs.one_decides(target), stats=Stats(name)) for target in targets]
    except RecursionError:
        aims = [_Aim(target, is_cut_off=False, stats=Stats(name)) for target in targets]
    if all(aim.is_cut_off for aim in aims) and not system.scopes.peers:
        return engine_named(name)(system, targets, effort)
    return _ConversationSearch(name, system, aims, effort).run()


@dataclass
class _Aim:
    """A target, and what is known of it so far."""

    target: Target
    is_cut_off: bool  # Whether one conversation decides it.
    stats: Stats
    alone: Outcome = field(default_factory=lambda: GaveUp(Code.MAX_WORK))  # The outcome with one conversation.
    path: MovePath | None = None  # The best real one.
    least: float = 0  # No real path is shorter, and infinity is a proof.
    exhausted: int = 0  # With up to so many conversations, there is no better path within the limit on depth.
    safe: int = 0  # With up to so many, there is no path at all.

    @property
    def needs_one_searched(self) -> bool:
        """Whether a longer search of one conversation could add anything."""
        return self.least < math.inf and not self.exhausted and not (self.target.any_path and self.path is not None)

    @property
    def is_shortest(self) -> bool:
        return self.path is not None and len(self.path) <= self.least


class _ConversationSearch:
    """One conversation gets all the work that it would have had alone, so that allowing more never loses a witness. The
    other turns share as much again, and only the larger of the two sums is charged. So a project has as much decided
    with conversations as without, where it can be, and takes at most about twice as long.
    """

    def __init__(self, name: EngineName, system: System, aims: Sequence[_Aim], effort: Effort) -> None:
        self.name, self.system, self.aims, self.effort = name, system, aims, effort
        self.for_one, self.for_many = (WorkBudget(effort.work, effort.checkpoint) for _ in range(2))

    def run(self) -> Search:
        stop = None
        try:
            self._take_turns()
            self.effort.after_blocking()  # The last turn may have been stopped.
        except CUT_SHORT as error:
            stop = gave_up(error)
        outcomes = tuple((self._outcome(aim, stop), aim.stats) for aim in self.aims)
        return Search(outcomes, max(self.for_one.spent, self.for_many.spent))

    def _take_turns(self) -> None:
        """An engine that is asked for by name searches real conversations only. Abstractions are left to `auto`."""
        is_auto = self.name == "auto"
        if is_auto and not self.effort.run_to_end:
            # Most rules are broken within a few calls, or hold whatever the conversations have done. The system that
            # shows the latter is smaller than that of one conversation, so it goes before any long search of that.
            self._search(1, self.aims, self.for_many.part(min(self.effort.work / 8, _WORK_FOR_A_FIRST_LOOK)))
            self._prove_by_shared_state()
        self._search(1, [aim for aim in self.aims if aim.needs_one_searched], self.for_one)
        if is_auto:
            self._bound_by_environment()
        self._search(2, self._worth_trying(2), self._share(1 / 4))
        if is_auto:
            self._prove_by_views(2)
        self._search(3, self._worth_trying(3), self._share(1 / 3))
        for slots in () if self.system.scopes.peers else (1, 2):
            wanting = [aim for aim in self._open if self._may_need_many(aim)]
            self._search(slots, wanting, self._share(1 / 4), "successors")
        if is_auto:
            self._bound_by_counters()
            self._prove_by_views(3)
        for slots in range(4, _MOST_SLOTS + 1):
            self._search(slots, self._worth_trying(slots), self._share(1 / 3))

    def _share(self, fraction: float) -> WorkBudget:
        return self.for_many.part(self.for_many.left * fraction)

    @property
    def _open(self) -> list[_Aim]:
        """The targets that may have a path, or a shorter one, within the limit on depth."""
        return [
            aim for aim in self.aims if not aim.is_cut_off and aim.least <= self._longest(aim) and aim.least < math.inf
        ]

    def _longest(self, aim: _Aim, slots: float = math.inf) -> float:
        """The length up to which a path with so many conversations would be better than what is known."""
        if aim.path is None:
            return math.inf if self.effort.max_depth is None else self.effort.max_depth
        return len(aim.path) - (slots >= aim.path.conversations)

    def _worth_trying(self, slots: int) -> list[_Aim]:
        """Where fewer conversations were too hard to search, more will be too. But two may well have a short path."""
        wanting = (aim for aim in self.aims if not aim.is_cut_off and aim.least < math.inf)
        return [
            aim
            for aim in wanting
            if aim.least <= self._longest(aim, slots)
            and (aim.exhausted == slots - 1 or (slots == 2 and aim.path is None))
        ]

    def _may_need_many(self, aim: _Aim) -> bool:
        """A new conversation may also do at once what the others have to wait for."""
        if aim.path is None or aim.exhausted == 3:
            return True
        return any(self.system.moves[firing.move].is_wait for firing in aim.path.moves)

    # Real paths.

    def _search(self, slots: int, aims: Sequence[_Aim], budget: WorkBudget, others: Others = "none") -> None:
        is_first = (slots, others) == (1, "none")
        renumbered: dict[int, Stats] = {}
        for aim, made, outcome, stats in self._turn(slots, others, aims, budget):
            if id(stats) not in renumbered:
                fired = None if stats.fired is None else frozenset(made.origins[each].move for each in stats.fired)
                renumbered[id(stats)] = replace(stats, fired=fired, complete=False)
            if isinstance(outcome, Found):
                outcome = replace(outcome, path=made.restore(outcome.path, aim.target))
            if is_first and (aim.path is None or isinstance(outcome, Found)):
                aim.alone, aim.stats = outcome, renumbered[id(stats)]
            if isinstance(outcome, Found) and (aim.path is None or outcome.path.cost < aim.path.cost):
                aim.path, aim.stats = outcome.path, renumbered[id(stats)]
            if others == "none" and (least := _least_length(outcome)) is not None:
                # A real path either fits into the slots, or involves more conversations. Each of those makes a call,
                # except perhaps the one in which a condition comes true.
                has_bystander = self.system.scopes.may_have_bystander(aim.target)
                with_more = math.inf if aim.is_cut_off else slots + 1 - has_bystander
                aim.least, aim.exhausted = max(aim.least, min(least, with_more)), slots
                aim.safe = slots if isinstance(outcome, Proof) else aim.safe

    # Abstractions.

    def _prove_by_shared_state(self) -> None:
        """The smallest abstraction, in which every conversation's own variables may hold anything."""
        scopes = self.system.scopes
        aims = [aim for aim in self._open if aim.path is None and not scopes.may_have_bystander(aim.target)]
        for aim, _, outcome, _ in self._turn(0, "environment", aims, self._share(3 / 4)):
            self._raise_bound(aim, _least_length(outcome) or 0)

    def _bound_by_environment(self) -> None:
        """The one that follows the target's conversation exactly. Only the others' variables may hold anything."""
        aims = self._open
        slots = 1 + any(self.system.scopes.needs_a_second(aim.target) for aim in aims)
        for aim, _, outcome, _ in self._turn(slots, "environment", aims, self._share(1 / 3)):
            self._raise_bound(aim, _least_length(outcome) or 0)

    def _bound_by_counters(self) -> None:
        """The one that knows totals over the others, such as how many of them hold a seat."""
        if not self._open or not weights_of(self.system):
            return
        self._search_counted([aim for aim in self._open if aim.path is None], "auto")
        # A bound on a length gets too little work for `auto` to get round to the engines that suit so many moves.
        self._search_counted([aim for aim in self._open if aim.path is not None], "arithmetic")
        self._search_counted([aim for aim in self._open if aim.path is not None], "symbolic")

    def _search_counted(self, aims: Sequence[_Aim], name: EngineName) -> None:
        scopes, by_slots = self.system.scopes, defaultdict(list)
        for aim in aims:
            by_slots[scopes.may_have_bystander(aim.target) + scopes.needs_a_second(aim.target)].append(aim)
        for slots, group in sorted(by_slots.items()):
            for aim, _, outcome, _ in self._turn(
                slots, "counted", group, self._share(1 / 2), lambda _: engine_named(name)
            ):
                self._raise_bound(aim, _least_length(outcome) or 0)

    def _prove_by_views(self, slots: int) -> None:
        """The precise one, in which they are in states that a conversation can really reach."""
        if aims := [aim for aim in self._open if aim.path is None]:
            from policyfuzz.engines.symbolic.views import view_abstraction

            for aim, _, outcome, _ in self._turn(slots, "none", aims, self._share(1 / 2), view_abstraction):
                self._raise_bound(aim, math.inf if isinstance(outcome, Proof) else 0)

    @staticmethod
    def _raise_bound(aim: _Aim, least: float) -> None:
        aim.least = max(aim.least, least)
        if aim.path is None and least == math.inf:
            aim.stats = _ABSTRACTION

    def _turn(
        self,
        slots: int,
        others: Others,
        aims: Sequence[_Aim],
        budget: WorkBudget,
        method: Callable[[Interleaving], Engine] | None = None,
    ) -> list[tuple[_Aim, Interleaving, Outcome, Stats]]:
        """Search one interleaving, for each target only as deep as would be of use. Some may get no outcome."""
        if not aims:
            return []
        by_depth: dict[float, list[_Aim]] = defaultdict(list)
        for aim in aims:
            by_depth[self._longest(aim, slots if others == "none" else math.inf)].append(aim)
        results = []
        is_first = budget is self.for_one
        effort = self.effort if is_first else replace(self.effort, run_to_end=False, overtime=False)
        with contextlib.suppress(OutOfWorkError):
            made = Interleaving(self.system, slots, budget.spend, others)
            engine = method(made) if method else engine_named(self.name)
            for position, (depth, group) in enumerate(sorted(by_depth.items())):
                part = budget.part_for_one_of(len(by_depth) - position).limit
                if not is_first and all(aim.path is not None for aim in group):
                    is_any = all(aim.target.any_path for aim in group)
                    part = min(part, _WORK_IF_ANY_PATH_WILL_DO if is_any else _WORK_FOR_A_BETTER_PATH)
                own = replace(effort, work=part, max_depth=None if depth == math.inf else int(depth))
                found = engine(made.system, [made.target(aim.target) for aim in group], own)
                budget.charge(found.work)
                results += [(aim, made, *each) for aim, each in zip(group, found.outcomes, strict=True)]
        return results

    def _outcome(self, aim: _Aim, stop: GaveUp | None) -> Outcome:
        if aim.path is not None:
            assert len(aim.path) >= aim.least, "an abstraction rules out a real path"
            return Found(aim.path, aim.is_shortest)
        if aim.least == math.inf:
            return Proof()
        # The levels of a search of a few conversations must not be taken for depths at which there is no path at all.
        aim.stats = replace(aim.stats, levels=())
        if stop or (isinstance(aim.alone, GaveUp) and aim.alone.reason != Code.MAX_DEPTH):
            return stop or aim.alone
        if aim.least > self._longest(aim):
            return GaveUp(Code.MAX_DEPTH, self.effort.max_depth)
        return GaveUp(Code.MANY_CONVERSATIONS, aim.safe or None)


def _least_length(outcome: Outcome) -> float | None:
    """No path of the system that was searched is shorter. None if the search does not show any such thing."""
    if isinstance(outcome, Proof):
        return math.inf
    if isinstance(outcome, Found):
        return len(outcome.path) if outcome.shortest else None
    return outcome.limit + 1 if outcome.reason == Code.MAX_DEPTH and outcome.limit is not None else None
