"""Which builder reports each kind of result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from policyfuzz.reports.builders import backtests, changes, check, inventory, loopholes, runs, witnesses
from policyfuzz.reports.model import Medium, Picture, Report

# By the name of the class, since this layer may not import them all. A class whose builder is in a higher layer, as an
# audit's is, has a method `_report(medium)` instead of a row.
BUILDERS: dict[str, Callable[[Any, Medium], Report]] = {
    "Result": check.of_result,
    "Bundle": check.of_bundle,
    "Repair": changes.of_repair,
    "Fix": changes.of_fix,
    "Comparison": changes.of_comparison,
    "Finding": witnesses.of_finding,
    "Witness": witnesses.of_witness,
    "Step": witnesses.of_step,
    "Trace": runs.of_trace,
    "Judgement": runs.of_judgement,
    "Reproduction": runs.of_reproduction,
    "Execution": runs.of_execution,
    "Conformance": runs.of_conformance,
    "Backtest": backtests.of_backtest,
    "BacktestGate": backtests.of_gate,
    "BacktestConversation": backtests.of_conversation,
    "Loopholes": loopholes.of_loopholes,
    "Loophole": loopholes.of_loophole,
    "Project": inventory.of_project,
    "Draft": inventory.of_draft,
    "Graph": lambda graph, medium: Report([Picture(graph)]),
}


def build(subject: Any, medium: Medium) -> Report:
    known = (BUILDERS[each.__name__] for each in type(subject).__mro__ if each.__name__ in BUILDERS)
    return (next(known, None) or type(subject)._report)(subject, medium)
