"""Whether a move is enabled in any state at all, reachable or not. One small query can then spare a search."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import z3

from policyfuzz.engines import smt
from policyfuzz.engines.arithmetic.formulas import Formulas
from policyfuzz.system import terms as t
from policyfuzz.system.transitions import Move, Spend, System, Target, Variable

_RESOURCE_UNITS = 300_000


def may_be_enabled(move: Move, variables: Sequence[Variable], spend: Spend, should_stop: Callable[[], bool]) -> bool:
    """False only if that is proven impossible."""
    if isinstance(move.guard, int):
        return bool(move.guard)
    used = {old: variables[old] for old in sorted(move.guard.variables)}
    rename = t.Substitution({old: t.var(new, each.low, each.high) for new, (old, each) in enumerate(used.items())})
    target = Target(last_moves=(Move(move.params, rename(move.guard)),))
    formulas = Formulas(System(tuple(used.values()), ()), [target], lambda terms: spend(terms // 25))
    solver = z3.SimpleSolver(ctx=formulas.context)
    solver.add(formulas.in_range, formulas.meets[0])
    answer = smt.check(solver, _RESOURCE_UNITS, should_stop)
    spend(200)
    return bool(answer != z3.unsat)
