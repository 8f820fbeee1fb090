"""The `auto` engine: a portfolio in which the engines take turns, by counted work, until each target is decided.

See Gomes and Selman, "Algorithm portfolios", 2001. The portfolio makes no claim of its own. A proof, or a path that is
called the shortest, is passed on from the one engine that gave it. A path that may not be the shortest is kept while
the other engines look for a better one.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from policyfuzz.base.codes import STOPPED, Code
from policyfuzz.engines.budget import WorkBudget
from policyfuzz.engines.protocol import (
    CUT_SHORT,
    SECOND,
    Effort,
    Found,
    GaveUp,
    Outcome,
    Search,
    Stats,
)
from policyfuzz.engines.registry import EngineName, Stage, engine_named
from policyfuzz.system.terms import subterms
from policyfuzz.system.transitions import System, Target

if TYPE_CHECKING:
    from policyfuzz.engines.mutexes.groups import Packed

_WIDE_BITS = 12
_COUNTER_BITS, _MANY_COUNTERS, _MANY_FLAGS, _FEW_CALLS = 6, 6, 24, 32
_NOT_ABOUT_WORK = (Code.TOO_DEEP, Code.OUT_OF_MEMORY)
_SURELY_LISTABLE = 2 * 10**9  # possible states times calls
Turn = Stage | Literal["pack", "overtime"]


def _turns(system: System, targets: Sequence[Target]) -> Iterator[tuple[Turn, float, int | None]]:
    """The engine, the share of the remaining work that it may use, and a cap on that.

    No answer rests on this order or these figures, only the time that it takes: each engine is sound by itself, and one
    that runs out of work gives up. Which engine suits a system cannot be told beforehand, so each gets a capped turn
    before any gets a long one. A turn starts afresh, which is why the turns are few and grow quickly.
    """
    moves = [*system.moves, *(move for target in targets for move in target.last_moves)]
    widths = [each.bits for each in system.variables]
    widths += [(each[-1] - each[0]).bit_length() for move in moves for each in move.params if isinstance(each, range)]
    likely: EngineName
    other: EngineName
    # Diagrams pay for every bit of a number, and Z3 does not; Z3 is the slower on many small flags.
    likely, other = ("arithmetic", "symbolic") if max(widths, default=0) > _WIDE_BITS else ("symbolic", "arithmetic")
    # A small slice ends here, before another engine's library is loaded. Merely telling that one the moves takes time.
    yield "explicit", 1, max(SECOND // 25, min(len(system.moves), 100) * SECOND // 400)
    if system.bits < 40 and sum(move.calls for move in moves) << system.bits <= _SURELY_LISTABLE:
        # Listing is bounded here, so after one quick try for a short cut it gets a long turn early.
        yield likely, 1 / 4, SECOND // 10
        yield "explicit", 1 / 2, None
    has_counters = _has_counters(system)
    # Diagrams of many counters are seldom small. But boxes pay for each value of an amount, and diagrams do not.
    if has_counters and likely == "symbolic" and all(move.calls <= _FEW_CALLS for move in moves):
        yield "boxes", 1 / 3, 4 * SECOND
    yield likely, 1 / 2, 3 * SECOND
    yield "pack", 1 / 6, None
    yield "explicit", 1 / 8, SECOND // 2
    yield "boxes", 1 / 8, 3 * SECOND // 2
    yield other, 1 / 4, 2 * SECOND
    # The long turns. Each takes only a share of what is left, so that a wrong guess does not starve the others.
    if has_counters:
        yield "boxes", 1 / 3, None
    yield likely, 2 / 5, None
    yield "explicit", 3 / 5, None
    yield "boxes", 1 / 3, None
    yield other, 3 / 4, None
    yield "fuzz", 1, None  # late, since it can neither prove nor show a path to be shortest
    yield "overtime", 1, None  # listing again, with all the work that it would have had alone


def _has_counters(system: System) -> bool:
    """Whether many wide variables are plainly added to, which suits the coverability engine.

    A change that depends on cases would split its boxes too finely.
    """
    counters = {number for number, each in enumerate(system.variables) if each.bits >= _COUNTER_BITS}
    if len(counters) < _MANY_COUNTERS:
        return False
    values = (value for move in system.moves for number, value in move.updates if number in counters)
    return all(term.kind != "ite" for term in subterms(*values))


def search(system: System, targets: Sequence[Target], effort: Effort) -> Search:
    results: dict[int, tuple[Outcome, Stats]] = {}
    pending, spent = list(range(len(targets))), 0
    tried: dict[str, int] = {}
    packed: Packed | None = None
    could_list = False  # whether the last listing, with all the work, would at least get through the states it found
    aims = dict(enumerate(targets))
    for name, share, cap in _turns(system, targets):
        work = min(int((effort.work - spent) * share), cap or effort.work)
        if name == "pack":
            packing = WorkBudget.of_engine(replace(effort, work=work))
            if not effort.run_to_end and (packed := _pack(system, [aims[index] for index in pending], packing)):
                system, aims = packed.system, dict(zip(pending, packed.targets, strict=True))
                tried.pop("explicit", None)
                tried.pop("symbolic", None)
            spent += packing.spent
            continue
        if name == "overtime":
            if not (effort.overtime and could_list):
                continue
            name, work = "explicit", effort.work
        elif results and work <= 2 * tried.get(name, 0):  # it starts afresh, so it would get no further
            continue
        turn = engine_named(name)(system, [aims[index] for index in pending], replace(effort, work=work))
        tried[name], spent = work, spent + turn.work
        if name == "explicit":
            cut_off = [stats for outcome, stats in turn.outcomes if outcome == GaveUp(Code.MAX_WORK)]
            could_list = work < effort.work and any(stats.work <= stats.progress * effort.work for stats in cut_off)
        outcomes = packed.restore(turn.outcomes) if packed else turn.outcomes
        for index, (outcome, stats) in zip(pending, outcomes, strict=True):
            earlier = results.get(index)
            if earlier is None or _improves(outcome, stats, earlier[0], effort):
                results[index] = (_as_reported(outcome, effort), stats)
        stopped = any(isinstance(outcome, GaveUp) and outcome.reason in STOPPED for outcome, _ in turn.outcomes)
        pending = [
            i
            for i in pending
            if not _is_final(results[i][0], effort) and not (targets[i].any_path and isinstance(results[i][0], Found))
        ]
        if stopped or not pending:
            break
    # Overtime is not charged, or it would be taken from the searches that follow.
    return Search(tuple(results[index] for index in range(len(targets))), min(spent, effort.work))


def _pack(system: System, targets: Sequence[Target], budget: WorkBudget) -> Packed | None:
    """A smaller system with the same paths, if there is one. A stop is left for the next engine to report."""
    if sum(each.bits == 1 for each in system.variables) < _MANY_FLAGS:
        return None
    from policyfuzz.engines.mutexes.groups import pack

    with contextlib.suppress(*CUT_SHORT):
        packed = pack(system, targets, budget.spend)
        if packed.system.bits < system.bits or len(packed.system.moves) < len(system.moves):
            return packed
    return None


def _as_reported(outcome: Outcome, effort: Effort) -> Outcome:
    """The outcome to show the user. Where one engine met a limit of its own, more work would have let another go on."""
    if isinstance(outcome, GaveUp) and not _is_final(outcome, effort) and outcome.reason not in _NOT_ABOUT_WORK:
        return GaveUp(Code.MAX_WORK)
    return outcome


def _is_final(outcome: Outcome, effort: Effort) -> bool:
    """A limit that the user set ends the question. One of an engine's own passes it on."""
    if isinstance(outcome, GaveUp):
        return outcome.reason not in (Code.MAX_WORK, Code.MAX_NODES, Code.FUZZ_ONLY, *_NOT_ABOUT_WORK) and (
            outcome.reason != Code.MAX_STATES or bool(effort.max_states)
        )
    return not isinstance(outcome, Found) or outcome.shortest


def _improves(outcome: Outcome, stats: Stats, earlier: Outcome, effort: Effort) -> bool:
    """Whether a later turn's outcome should replace an earlier one. Only a path that is no longer replaces a path."""
    if isinstance(earlier, Found):
        return isinstance(outcome, Found) and len(outcome.path) <= len(earlier.path)
    return isinstance(outcome, Found) or _is_final(outcome, effort) or stats.engine == "explicit"
