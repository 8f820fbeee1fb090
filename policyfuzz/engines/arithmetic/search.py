"""Prove by inductive invariants, and find shortest paths by bounded model checking.

A proof is claimed when Z3 shows that no state that satisfies the invariants meets the target, or when interval analysis
(`intervals.py`) reaches a fixpoint that excludes it. The invariants hold in every reachable state, and come from:

- Place invariants, which hold by algebra (`place_invariants.py`).
- Candidates (`candidate_invariants.py`), of which Houdini keeps those that are inductive together (Flanagan and Leino,
  "Houdini, an annotation assistant for ESC/Java", 2001).
- Z3's Spacer (Komuravelli, Gurfinkel and Chaki, "SMT-based model checking for recursive programs", 2014). Its answer is
  not trusted, but goes through Houdini as one more candidate.

Bounded model checking asks for a path of one length after another (Biere, Cimatti, Clarke and Zhu, "Symbolic model
checking without BDDs", 1999). For each target, `fewest` is a number of moves that no path is below. It rises only when
the intervals or Z3 rule a length out. A path of just that many moves therefore has the fewest, whether unrolling found
it or a greedy walk did. `by_fewest_moves` then allows for the last move, which is not counted.

When Z3 answers `unknown`, the method in hand ends, so that is never taken for "impossible".
"""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import z3

from policyfuzz.base.codes import Code
from policyfuzz.engines import smt
from policyfuzz.engines.arithmetic.candidate_invariants import guesses
from policyfuzz.engines.arithmetic.formulas import Formulas
from policyfuzz.engines.budget import OutOfWorkError, WorkBudget
from policyfuzz.engines.clocks import fewest_waits, ticks_of, tightened, with_few_waits, with_free_waits
from policyfuzz.engines.heuristics import greedy_path, path_across_periods
from policyfuzz.engines.intervals import could_meet, intervals_by_depth
from policyfuzz.engines.place_invariants import linear_invariants
from policyfuzz.engines.protocol import (
    CUT_SHORT,
    Effort,
    Found,
    GaveUp,
    Outcome,
    Proof,
    Search,
    Stats,
    by_fewest_moves,
    conclude,
    gave_up,
    is_too_long,
    within_depth,
)
from policyfuzz.system import terms as t
from policyfuzz.system.transitions import MovePath, System, Target

_WORK_PER_UNIT = 900
_DEEPEST_UNROLLING = 2000


def search(system: System, targets: Sequence[Target], effort: Effort) -> Search:
    run = _ArithmeticSearch(system, targets, effort)
    rest = GaveUp(Code.MAX_WORK)
    try:
        run.explore()
    except CUT_SHORT as error:
        rest = gave_up(error)
    except z3.Z3Exception:
        pass
    outcomes = run.cut_by_depth() | within_depth(run.detours | run.outcomes, effort)
    return conclude(outcomes, len(targets), rest, Stats("arithmetic", work=run.budget.spent))


class _ArithmeticSearch:
    def __init__(self, system: System, targets: Sequence[Target], effort: Effort) -> None:
        self.effort, self.budget = effort, WorkBudget.of_engine(effort)
        self.system, self.targets = system, targets
        self.outcomes: dict[int, Outcome] = {}
        self.detours: dict[int, Found] = {}  # paths that may not be the shortest
        self.fewest = dict.fromkeys(range(len(targets)), 0)  # the moves that each open target needs at least
        self.invariants: list[Any] = []
        self.units = 0
        self.has_waits = any(move.is_wait for move in system.moves)

    def explore(self) -> None:
        """Try the methods from the cheapest to the dearest, each with a share of the work that is left."""
        with self.budget.share(1 / 2):
            self.formulas = formulas = Formulas(self.system, self.targets, self.budget.spend)
            self.unrolled, self.depth = self._solver(formulas.initial, formulas.in_range), 0
        if not hasattr(self, "unrolled"):
            return
        if self.effort.paths_only:
            self._for_each_target(self._unroll, 1)
            return
        with self.budget.share(1 / 4):
            self.invariants += map(formulas.truth, linear_invariants(self.system, self.budget.spend))
        if self.invariants:
            self._for_each_target(self._exclude, 1 / 8)
        with self.budget.share(1 / 3):
            if self.fewest:
                self._prove_with(
                    [formulas.truth(guess) for guess in guesses(self.system, self.targets, self.budget.spend)]
                )
        with self.budget.share(1 / 4):
            if self.fewest:
                self._bound_lengths()
        self._for_each_target(self._try_greedy, 1 / 2)
        if self.has_waits:
            self._for_each_target(self._count_calls_and_waits, 1 / 4)
        self._for_each_target(self._unroll, 1 / 10)
        for index in [index for index in self.detours if index in self.fewest and self.targets[index].any_path]:
            if not is_too_long(self.detours[index], self.effort):
                self._settle(index, self.detours[index])
        self._for_each_target(self._ask_for_an_invariant, 1 / 2)
        self._for_each_target(self._unroll, 1)

    def cut_by_depth(self) -> dict[int, Outcome]:
        """The outcome of each open target that is known to have no path within the limit on depth."""
        depth = self.effort.max_depth
        return {
            index: GaveUp(Code.MAX_DEPTH, depth)
            for index, least in self.fewest.items()
            if depth is not None and least > depth
        }

    def _for_each_target(self, method: Any, fraction: float) -> None:
        indexes = list(self.fewest)
        for position, index in enumerate(indexes):
            with self.budget.share(fraction / (len(indexes) - position)):
                if index in self.fewest:
                    method(index)

    def _solver(self, *facts: Any) -> Any:
        solver = z3.SimpleSolver(ctx=self.formulas.context)
        solver.add(*facts)
        return solver

    def _is_possible(self, solver: Any, *assumptions: Any) -> bool:
        self.budget.spend(400)
        answer = smt.check(solver, self.budget.left // _WORK_PER_UNIT, self.effort.should_stop, *assumptions)
        self.effort.after_blocking()
        used = smt.units_used(self.formulas.context)
        self.budget.charge((used - self.units) % 2**32 * _WORK_PER_UNIT)
        self.units = used
        if answer == z3.unknown:
            raise OutOfWorkError
        return bool(answer == z3.sat)

    def _settle(self, index: int, outcome: Outcome) -> None:
        self.outcomes[index] = outcome
        del self.fewest[index]

    def _prove_with(self, guessed: list[Any]) -> None:
        """Keep the largest set of candidates that holds at the start and that every move preserves (Houdini).

        Each counterexample removes the candidates that it breaks. Those that are left become invariants only once there
        is no counterexample, so if the work runs out first, none is assumed.
        """
        formulas = self.formulas
        later = formulas.at(formulas.all(guessed), 1).children()
        kept = list(zip(guessed, later, strict=True))
        start = self._solver(formulas.initial, formulas.in_range)
        step = self._solver(formulas.in_range, formulas.step, *self.invariants, *formulas.hints())
        for solver, side in ((start, 0), (step, 1)):
            while kept:
                self.budget.spend(40 * len(kept))
                solver.push()
                solver.add(z3.Not(formulas.all(pair[side] for pair in kept)), *(pair[0] for pair in kept if side))
                if not self._is_possible(solver):
                    break
                model = solver.model()
                kept = [pair for pair in kept if z3.is_true(model.eval(pair[side], model_completion=True))]
                solver.pop()
        self.invariants += [pair[0] for pair in kept]
        for index in list(self.fewest):
            self._exclude(index)

    def _exclude(self, index: int) -> None:
        """Prove the target if no state that satisfies the invariants meets it."""
        formulas = self.formulas
        facts = [formulas.in_range, formulas.meets[index], *self.invariants, *formulas.hints()]
        if not self._is_possible(self._solver(*facts)):
            self._settle(index, Proof())

    def _bound_lengths(self) -> None:
        distant = list(self.fewest)
        for depth, box in enumerate(intervals_by_depth(self.system, self.budget.spend)):
            self.budget.spend(8 * len(distant))
            distant = [index for index in distant if not could_meet(self.targets[index], box)]
            self.fewest |= dict.fromkeys(distant, depth + 1)
            if not distant:
                return
        for index in distant:
            self._settle(index, Proof())

    def _count_calls_and_waits(self, index: int) -> None:
        """A path has at least the calls that the intervals demand, and the waits that the invariants do."""
        formulas, target = self.formulas, self.targets[index]
        target = replace(target, last_moves=tuple(map(tightened, target.last_moves)))
        boxes = enumerate(intervals_by_depth(with_free_waits(self.system), self.budget.spend))
        calls = next((depth for depth, box in boxes if could_meet(target, box)), 0)
        waits = fewest_waits(ticks_of(self.system), self.system)
        facts = [formulas.in_range, formulas.meets[index], *self.invariants, *formulas.hints()]

        def are_enough(count: int) -> bool:
            return self._is_possible(self._solver(*facts, formulas.truth(t.at_most(waits, count))))

        least = calls + bisect.bisect_left(range(t.high(waits)), True, key=are_enough)
        self.fewest[index] = max(self.fewest[index], least)
        if not (detour := self.detours.get(index)):
            return
        length = len(detour.path.moves)
        if self.fewest[index] < length and self._needs_more_waits(index, length - calls - 1):
            self.fewest[index] = length
        if self.fewest[index] == length:
            self._settle(index, by_fewest_moves(detour.path, self.targets[index]))

    def _needs_more_waits(self, index: int, most: int) -> bool:
        """Whether invariants show that no path has so few, such as where an hourly budget is the tighter of two."""
        limited = _ArithmeticSearch(with_few_waits(self.system, most), [self.targets[index]], self.effort)
        limited.budget, spend = self.budget, self.budget.spend
        limited.formulas = formulas = Formulas(limited.system, limited.targets, spend)
        limited._prove_with([formulas.truth(guess) for guess in guesses(limited.system, limited.targets, spend)])
        return bool(limited.outcomes)

    def _try_greedy(self, index: int) -> None:
        walk = path_across_periods if self.has_waits else greedy_path
        if (path := walk(self.system, self.targets[index], self.budget.spend)) is not None:
            self.detours[index] = Found(path, shortest=False)
            if len(path.moves) == self.fewest[index]:
                self._settle(index, by_fewest_moves(path, self.targets[index]))

    def _unroll(self, index: int) -> None:
        """Ask for a path of the fewest moves still possible, then of one more, and so on.

        One solver holds all steps so far, for all targets. A step counts only if it is assumed, so the solver can also
        answer for shorter paths. Adding the invariants to each step removes no path, and helps Z3.
        """
        formulas, detour = self.formulas, self.detours.get(index)
        while (length := self.fewest[index]) <= _DEEPEST_UNROLLING:
            if detour and len(detour.path.moves) == length:
                return self._settle(index, by_fewest_moves(detour.path, self.targets[index]))
            if self.effort.paths_only and self._is_too_deep(index):
                break
            self.effort.progress(f"paths of {length} calls")
            made = [z3.Bool(f"made{number}", formulas.context) for number in range(length)]
            while self.depth < length:
                step = formulas.at(formulas.all([formulas.step, formulas.in_range, *self.invariants]), self.depth)
                self.unrolled.add(z3.Implies(made[self.depth], step))
                self.depth += 1
            met = z3.Bool(f"met{index}_{length}", formulas.context)
            self.unrolled.add(z3.Implies(met, formulas.at(formulas.meets[index], length)))
            if self._is_possible(self.unrolled, met, *made):
                model = self.unrolled.model()
                moves = (formulas.frame(number).firing(model, self.system.moves) for number in range(length))
                last = formulas.frame(length).firing(model, self.targets[index].last_moves)
                path = MovePath(tuple(each for each in moves if each is not None), last)
                return self._settle(index, by_fewest_moves(path, self.targets[index]))
            self.fewest[index] += 1

    def _is_too_deep(self, index: int) -> bool:
        """Whether the fewest moves still possible, with a last move if there must be one, pass the limit on depth."""
        depth, needs_last = self.effort.max_depth, self.targets[index].condition == t.FALSE
        return depth is not None and self.fewest[index] + needs_last > depth

    def _ask_for_an_invariant(self, index: int) -> None:
        """Z3's Spacer proposes one. It counts only after passing the same test as every guess."""
        if index in self.detours or not self.system.variables:
            return
        formulas = self.formulas
        now, later = formulas.now, formulas.frame(1)
        reachable = z3.Function(f"reachable{index}", *(x.sort() for x in now.state), z3.BoolSort(formulas.context))
        known = formulas.all([reachable(*now.state), formulas.in_range, *self.invariants])
        solver = z3.SolverFor("HORN", ctx=formulas.context)
        for premise, conclusion in (
            (z3.And(formulas.initial, formulas.in_range), reachable(*now.state)),
            (z3.And(known, formulas.step), reachable(*later.state)),
            (z3.And(known, formulas.meets[index]), z3.BoolVal(False, formulas.context)),
        ):
            solver.add(z3.ForAll([*now.symbols, *later.state], z3.Implies(premise, conclusion)))
        if self._is_possible(solver):
            self._prove_with([solver.model().eval(reachable(*now.state))])
