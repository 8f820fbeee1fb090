"""Whether a move is enabled in any state at all, reachable or not, by one SMT query.

All states are an over-approximation of the reachable ones, so "never" spares a search, and "maybe" says nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import z3

from policyfuzz.engines import smt
from policyfuzz.engines.arithmetic.formulas import Formulas
from policyfuzz.system import terms as t
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import ALL_SHARED, IntVariable, Move, Spend, System, Target

_RESOURCE_UNITS = 300_000


def may_be_enabled(move: Move, variables: Sequence[IntVariable], spend: Spend, should_stop: Callable[[], bool]) -> bool:
    """False only if Z3 proves that the guard holds in no state. A query that is cut off gives True."""
    if isinstance(move.guard, int):
        return bool(move.guard)
    _, solver = _posed(move, variables, spend)
    answer = smt.check(solver, _RESOURCE_UNITS, should_stop)
    spend(200)
    return bool(answer != z3.unsat)


def state_where(
    condition: Term, variables: Sequence[IntVariable], spend: Spend, should_stop: Callable[[], bool]
) -> dict[int, int] | None:
    """Values for the variables of a condition that make it true, each as low as is easily had. None if not found."""
    numbers = sorted(t.variables_of(condition))
    lowest = {number: variables[number].low for number in numbers}
    if t.value_of(condition, lowest, ()):
        return lowest
    formulas, solver = _posed(Move((), condition), variables, spend)
    if smt.check(solver, 100 * _RESOURCE_UNITS, should_stop) != z3.sat:
        return None
    values = (solver.model().eval(symbol, model_completion=True) for symbol in formulas.now.state)
    found = {
        n: each.as_long() if z3.is_int(each) else int(z3.is_true(each)) for n, each in zip(numbers, values, strict=True)
    }
    for number in numbers:
        found |= {number: lowest[number]} if t.value_of(condition, found | {number: lowest[number]}, ()) else {}
    return found


def _posed(move: Move, variables: Sequence[IntVariable], spend: Spend) -> tuple[Formulas, Any]:
    used = {old: variables[old] for old in sorted(t.variables_of(move.guard))}
    rename = t.Substitution({old: t.var(new, each.low, each.high) for new, (old, each) in enumerate(used.items())})
    target = Target(last_moves=(Move(move.params, rename(move.guard)),))
    formulas = Formulas(System(tuple(used.values()), (), ALL_SHARED), [target], lambda terms: spend(terms // 25))
    solver = z3.SimpleSolver(ctx=formulas.context)
    solver.add(formulas.in_range, formulas.meets[0])
    return formulas, solver
