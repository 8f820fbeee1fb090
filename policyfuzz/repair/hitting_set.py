"""The smallest set of edits that agrees with all that failed attempts have shown: a minimum hitting set, found by Z3.

A witness shows that one of certain edits is needed, so a repair must "hit" that set of edits. Taking a call away can
need several edits at once, or a bound below some value, so the sets are written as small and/or formulas. A blocked
goal shows that certain edits must not all be made. `fewest_edits.py` supplies both kinds of fact.

The claims `minimal` and EXHAUSTED rest on one invariant: *every stored fact is true of every repair*. If no set of
edits of some size satisfies the facts, then no repair has that size. A set whose check was undecided proves nothing, so
it is kept apart from the facts, as is the wish that alternatives differ. Those steer `best`, and never enter
`is_minimal` or `conflict`.

Z3 knows only the edits that some fact mentions, and that is enough. Any other edit stops none of the known witnesses,
so a repair that uses it still satisfies every fact without it, and is no larger.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import z3

from policyfuzz.base.codes import Code
from policyfuzz.checking.queries import Property
from policyfuzz.checking.run import Clock
from policyfuzz.engines import smt
from policyfuzz.engines.protocol import StoppedError
from policyfuzz.repair.edits import AnyEdit, Cap, LowerBound, RuleEdit

_RESOURCE_UNITS = 50_000_000  # Z3's own count of work, for one query
EditSet = tuple[AnyEdit, ...]


@dataclass(frozen=True)
class Below:
    """The edit is made, with a bound below this value."""

    edit: LowerBound
    value: int


@dataclass(frozen=True)
class AllOf:
    """Every part holds. With no parts, this is true."""

    parts: tuple[EditFormula, ...]


@dataclass(frozen=True)
class AnyOf:
    """At least one part holds. With no parts, this is false."""

    parts: tuple[EditFormula, ...]


EditFormula = AnyEdit | Below | AllOf | AnyOf


def unbound(edit: AnyEdit) -> AnyEdit:
    """The edit without its chosen bound, which is how the solver knows it."""
    return replace(edit, bound=None) if isinstance(edit, LowerBound) else edit


def edits_in(formula: EditFormula) -> Iterator[AnyEdit]:
    if isinstance(formula, AllOf | AnyOf):
        for part in formula.parts:
            yield from edits_in(part)
    else:
        yield formula.edit if isinstance(formula, Below) else formula


class HittingSet:
    """The facts learned so far, over a Boolean variable for each edit and an integer for each bound."""

    def __init__(self, max_edits: int | None, clock: Clock) -> None:
        self._context, self._clock = smt.new_context(), clock
        self._max_edits = max_edits
        self._made: dict[AnyEdit, Any] = {}
        self._bounds: dict[AnyEdit, Any] = {}
        self._given: list[Any] = []  # true of every set of edits
        self._proven: dict[Property, list[Any]] = {}  # true of every repair
        self._skipped: list[frozenset[AnyEdit]] = []  # undecided, so neither tried again nor ruled out
        self._known_ideas: list[set[tuple[str, ...]]] = []

    def _variable(self, edit: AnyEdit) -> Any:
        if edit not in self._made:
            number = len(self._made)
            made = z3.Bool(f"made{number}", self._context)
            if isinstance(edit, LowerBound):
                self._bounds[edit] = bound = z3.Int(f"bound{number}", self._context)
                self._given += [bound >= edit.choices.start, bound < edit.choices.stop]
            if isinstance(edit, Cap):  # one new limit and one new list of tools for a budget
                rivals = (
                    e for e in self._made if isinstance(e, Cap) and (e.budget, e.change) == (edit.budget, edit.change)
                )
                self._given += [z3.Not(z3.And(made, self._made[rival])) for rival in rivals]
            self._made[edit] = made
        return self._made[edit]

    def _all(self, parts: Iterable[Any]) -> Any:
        return z3.And(*parts, self._context)

    def _any(self, parts: Iterable[Any]) -> Any:
        return z3.Or(*parts, self._context)

    def _at_most(self, parts: Iterable[Any], count: int) -> Any:
        listed = list(parts)
        return z3.AtMost(*listed, count) if len(listed) > count >= 0 else z3.BoolVal(count >= 0, self._context)

    def _formula(self, need: EditFormula) -> Any:
        if isinstance(need, AllOf | AnyOf):
            parts = [self._formula(part) for part in need.parts]
            return self._all(parts) if isinstance(need, AllOf) else self._any(parts)
        if isinstance(need, Below):
            return z3.And(self._variable(need.edit), self._bounds[need.edit] < need.value)
        return self._variable(need)

    def require(self, asked: Property, need: EditFormula) -> None:
        """Record that every repair satisfies this formula, because otherwise the property's witness remains."""
        self._proven.setdefault(asked, []).append(self._formula(need))

    def forbid(self, asked: Property, edits: EditSet) -> None:
        """Record that these edits together are proven to block a goal.

        Edits are monotone, so any larger set blocks it too, as does a set with harsher edits or lower bounds in their
        place.
        """

        def made(edit: AnyEdit) -> EditFormula:
            return Below(replace(edit, bound=None), (edit.bound or 0) + 1) if isinstance(edit, LowerBound) else edit

        needs = (AnyOf((made(edit), *(other for other in self._made if other.covers(edit)))) for edit in edits)
        self._proven.setdefault(asked, []).append(z3.Not(self._formula(AllOf(tuple(needs)))))

    def skip(self, edits: EditSet) -> None:
        """Do not offer these edits again. Their check was undecided, so they are not ruled out as a repair."""
        self._skipped.append(frozenset(map(unbound, edits)))

    def differ_from(self, edits: EditSet) -> None:
        """From now on, offer only sets that share at most half of this fix's ideas (see `Edit.idea`)."""
        self._known_ideas.append({edit.idea for edit in edits})

    def _exactly(self, edits: Collection[AnyEdit]) -> Any:
        return self._all(made if edit in edits else z3.Not(made) for edit, made in self._made.items())

    def _facts(self, properties: Iterable[Property] | None = None) -> list[Any]:
        return self._given + [
            each for asked in (self._proven if properties is None else properties) for each in self._proven[asked]
        ]

    def _asks(self) -> list[Any]:
        return [made for edit, made in self._made.items() if edit.kind == "ask"]

    def _within_size(self) -> list[Any]:
        return [] if self._max_edits is None else [self._at_most(self._made.values(), self._max_edits)]

    def _solve(self, solver: Any, constraints: Sequence[Any]) -> Any:
        solver.add(*constraints)
        answer = smt.check(solver, _RESOURCE_UNITS, self._clock.should_stop)
        self._clock.checkpoint()
        if answer == z3.unknown:
            raise StoppedError(Code.MAX_WORK)
        return solver.model() if answer == z3.sat else None

    def best(self, ties: Sequence[EditSet] = ()) -> EditSet | None:
        """The next set to try, or None if none is left.

        It has the fewest asks, then the fewest edits, then the gentlest, with each bound as high as the facts allow.
        With `ties`, it differs from each of them and is no larger than the first; conditions and caps then come before
        gentleness, because they tend to lose less work.
        """
        constraints = self._facts() + self._within_size() + [z3.Not(self._exactly(each)) for each in self._skipped]
        for ideas in self._known_ideas:
            shared = (
                self._any(made for edit, made in self._made.items() if edit.idea == idea) for idea in sorted(ideas)
            )
            constraints.append(self._at_most(shared, len(ideas) // 2))
        constraints += [z3.Not(self._exactly([unbound(edit) for edit in each])) for each in ties]
        if ties:
            constraints.append(self._at_most(self._asks(), sum(edit.kind == "ask" for edit in ties[0])))
            constraints.append(self._at_most(self._made.values(), len(ties[0])))
        optimizer = z3.Optimize(ctx=self._context)
        costs = {
            edit: (
                int(edit.kind == "ask"),
                1,
                int(bool(ties) and not isinstance(edit, RuleEdit | Cap)),
                *edit.harshness,
            )
            for edit in self._made
        }
        # Z3 minimises these groups of soft constraints in order, so an earlier cost outweighs all later ones.
        for rank in range(6):
            for edit, made in self._made.items():
                if costs[edit][rank]:
                    optimizer.add_soft(z3.Not(made), costs[edit][rank], f"rank{rank}")
        model = self._solve(optimizer, constraints)
        if model is None:
            return None
        chosen = tuple(edit for edit, made in self._made.items() if z3.is_true(model.eval(made)))
        return self.with_bounds(chosen, halfway=False)

    def with_bounds(self, edits: EditSet, *, halfway: bool, floor: EditSet = ()) -> EditSet:
        """The same edits with each bound at its highest possible value, or halfway there from its lowest.

        No bound is lower than it is in `floor`.
        """
        chosen = [unbound(edit) for edit in edits]
        if self._bounds.keys().isdisjoint(chosen):
            return edits
        constraints = [*self._facts(), self._exactly(chosen)]
        constraints += [self._bounds[unbound(edit)] >= edit.bound for edit in floor if isinstance(edit, LowerBound)]
        for index, edit in enumerate(chosen):
            if isinstance(edit, LowerBound):
                bound = self._bounds[edit]
                value = self._highest(bound, constraints)
                if halfway:
                    middle = (value - self._highest(-bound, constraints) + 1) // 2
                    value = self._highest(bound, [*constraints, bound <= middle])
                constraints.append(bound == value)
                chosen[index] = replace(edit, bound=value)
        return tuple(chosen)

    def _highest(self, term: Any, constraints: Sequence[Any]) -> int:
        optimizer = z3.Optimize(ctx=self._context)
        optimizer.maximize(term)
        return int(self._solve(optimizer, constraints).eval(term, model_completion=True).as_long())

    def _possible(self, constraints: Sequence[Any]) -> bool:
        return self._solve(z3.SimpleSolver(ctx=self._context), constraints) is not None

    def is_minimal(self, edits: EditSet) -> bool:
        """Whether what is proven rules out every set with fewer asks, or as many asks and fewer edits."""
        asks = self._asks()
        asked = sum(edit.kind == "ask" for edit in edits)
        smaller = z3.And(self._at_most(asks, asked), self._at_most(self._made.values(), len(edits) - 1))
        return not self._possible([*self._facts(), z3.Or(self._at_most(asks, asked - 1), smaller)])

    def conflict(self) -> tuple[list[Property], bool] | None:
        """Rules and goals whose facts together rule out every set of edits, or None if some set is still possible.

        Properties are dropped one at a time while the rest stay unsatisfiable, so each one named is needed. The flag
        says that only sets within `max_edits` are ruled out.
        """
        for size in ([], self._within_size()):
            properties = list(self._proven)
            if not self._possible(self._facts() + size):
                for asked in sorted(properties, key=lambda each: each.kind != "project"):
                    if not self._possible(self._facts(rest := [each for each in properties if each != asked]) + size):
                        properties = rest
                return properties, bool(size)
        return None
