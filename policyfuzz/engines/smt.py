"""Run the SMT solver Z3 so that it counts its work and can be stopped.

See de Moura and Bjørner, "Z3: an efficient SMT solver", 2008. A query that is cut off gives `unknown`, which callers
must never take for `unsat`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import z3

from policyfuzz.engines import threads


def new_context() -> Any:
    """A fresh Z3 context. Each search has its own, so that its result does not depend on earlier ones."""
    context = z3.Context()
    z3.Z3_enable_concurrent_dec_ref(context.ref())  # the garbage collector may run on another thread
    return context


def check(solver: Any, units: int, should_stop: Callable[[], bool], *assumptions: Any) -> Any:
    """`solver.check` within so many resource units. It runs on a thread, so that Ctrl-C is heard meanwhile."""
    solver.set("rlimit", max(1, min(units, 2**31 - 1)))
    solver.set("ctrl_c", False)
    running = threads.start(lambda: solver.check(*assumptions), "z3")
    try:
        threads.wait_for(running, should_stop)
    finally:
        while not running.done():
            solver.ctx.interrupt()
            threads.ends_within(threads.POLL, running)
    try:
        return running.result()
    except z3.Z3Exception:  # some of its engines raise when the units or the memory run out
        return z3.unknown


def units_used(context: Any) -> int:
    """The resource units that all solvers of the context have used so far."""
    statistics = z3.SimpleSolver(ctx=context).statistics()
    return int(statistics.get_key_value("rlimit count")) if "rlimit count" in statistics.keys() else 0  # noqa: SIM118
