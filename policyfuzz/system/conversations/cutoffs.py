"""When one conversation decides a question for any number of them.

Such a number is called a cutoff (Emerson and Kahlon, "Reducing model checking of the many to the few", 2000). A path of
one conversation is always a path of many. Each test here shows the converse for a target: any path of many gives a path
of one that is no longer. One conversation then has the same answer and the same shortest length, on any engine.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from typing import assert_never

from policyfuzz.system import terms as t
from policyfuzz.system.terms import Op, Term
from policyfuzz.system.transitions import System, Target

Directions = frozenset[int]
"""How a term may move when some variables rise: it holds 1 if the term can rise, and -1 if it can fall."""
_STILL, _UP, _EITHER = Directions(), Directions({1}), Directions({1, -1})


class Cutoffs:
    """The tests for one system, which share their work among its targets."""

    def __init__(self, system: System) -> None:
        self._system, self._own = system, system.scopes.own
        self._written = {number for move in system.moves for number, _ in move.updates}
        self._directions: dict[Op, Directions] = {}

    def one_decides(self, target: Target) -> bool:
        return self._are_alike or self._are_apart(target) or self._can_be_merged(target)

    @cached_property
    def _start_alike(self) -> bool:
        return all(self._system.variables[number].initial is not None for number in self._own)

    @cached_property
    def _are_alike(self) -> bool:
        """Nothing tells conversations apart: their own variables start alike and never change.

        A call then does the same whichever conversation makes it, so one can make them all.
        """
        return self._start_alike and self._own.isdisjoint(self._written)

    def _are_apart(self, target: Target) -> bool:
        """Nothing that calls change is shared, and the target speaks of one conversation.

        Take the calls of the conversation that meets the target, and the waits, and drop all other calls. They changed
        nothing that it reads. A test about every conversation only gets easier when there are fewer.
        """
        return self._calls_write_own and not self._system.scopes.needs_a_second(target)

    @cached_property
    def _calls_write_own(self) -> bool:
        return all(number in self._own for move in self._system.moves if not move.is_wait for number, _ in move.updates)

    def _can_be_merged(self, target: Target) -> bool:
        """Conversations only gain flags, and no flag ever stands in the way of a call. This is so of labels that no
        gate tests and no call forgets.

        Let one conversation make every call of a path. By induction, each of its flags is then set whenever it is in
        any of the real conversations, each shared variable that is computed from flags is at least what it really is,
        and all others are as they really are. The guards and the updates never fall when those rise, so each call can
        still be made and keeps this true, and the target is still met. The flags that other conversations had set are
        kept because no call clears one.
        """
        tests = (target.condition, *(move.guard for move in target.last_moves))
        return self._moves_are_monotone and all(map(self._never_falls, tests))

    @cached_property
    def _moves_are_monotone(self) -> bool:
        system = self._system
        if system.scopes.peers or not self._start_alike:
            return False
        changes = [(number, value) for move in system.moves for number, value in move.updates]
        return (
            all(self._keeps_flag(number, value) for number, value in changes if number in self._own)
            and all(self._never_falls(move.guard) for move in system.moves)
            and all(self._never_falls(value) for _, value in changes)
        )

    def _keeps_flag(self, number: int, value: Term) -> bool:
        is_flag = self._system.variables[number][:2] == (0, 1)
        return is_flag and (value == t.TRUE or t.var(number, 0, 1) in t.disjuncts(value))

    @cached_property
    def _rising(self) -> set[int]:
        """The variables that merging can change: the conversations' own, and all that is computed from them."""
        computed_from = defaultdict(set)
        for number, value in {update for move in self._system.moves for update in move.updates}:
            for source in t.variables_of(value):
                computed_from[source].add(number)
        found = set(pending := [*(self._own & self._written)])
        while pending:
            new = computed_from[pending.pop()] - found
            found |= new
            pending += new
        return found

    def _never_falls(self, term: Term) -> bool:
        return self._directions_of(term) <= _UP

    def _directions_of(self, term: Term) -> Directions:
        if isinstance(term, int) or self._rising.isdisjoint(term.variables):
            return _STILL
        if term not in self._directions:
            self._directions[term] = self._combined(term, [self._directions_of(each) for each in term.args])
        return self._directions[term]

    @staticmethod
    def _combined(term: Op, parts: list[Directions]) -> Directions:
        match term.kind:
            case "var" | "param":
                return _UP
            case "and" | "or" | "min":
                return _STILL.union(*parts)
            case "not" | "le":
                return Directions(-each for each in parts[0])
            case "sum":
                signs = (1 if factor > 0 else -1 for factor in term.data[1])
                return Directions(sign * each for sign, part in zip(signs, parts, strict=True) for each in part)
            case "ite":
                return _EITHER if parts[0] else _STILL.union(*parts)
            case "eq":
                return _EITHER
            case _:
                assert_never(term.kind)
