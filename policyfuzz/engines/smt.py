"""Run Z3 so that it counts its work and can be stopped."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import z3


def new_context() -> Any:
    """Each search has its own, so that its result does not depend on earlier ones."""
    context = z3.Context()
    z3.Z3_enable_concurrent_dec_ref(context.ref())  # the garbage collector may run on another thread
    return context


def check(solver: Any, units: int, should_stop: Callable[[], bool], *assumptions: Any) -> Any:
    """`solver.check` within so many resource units. It runs on a thread, so that Ctrl-C is heard meanwhile."""
    solver.set("rlimit", max(1, min(units, 2**31 - 1)))
    solver.set("ctrl_c", False)
    answers, done = [], threading.Event()

    def run() -> None:
        try:
            answers.append(solver.check(*assumptions))
        except z3.Z3Exception:  # some of its engines raise when the units or the memory run out
            pass
        finally:
            done.set()

    threading.Thread(target=run, name="policyfuzz-z3", daemon=True).start()
    try:
        while not done.wait(0.05) and not should_stop():
            pass
    finally:
        while not done.is_set():
            solver.ctx.interrupt()
            done.wait(0.05)
    return answers[0] if answers else z3.unknown


def units_used(context: Any) -> int:
    """By every solver of the context so far."""
    statistics = z3.SimpleSolver(ctx=context).statistics()
    return int(statistics.get_key_value("rlimit count")) if "rlimit count" in statistics.keys() else 0  # noqa: SIM118
