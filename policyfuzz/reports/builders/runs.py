"""The reports of given calls: replayed or judged in the simulator, or run against the real code."""

from __future__ import annotations

from collections.abc import Sequence

from policyfuzz.base.text import count, join_words
from policyfuzz.conformance.outcome import Conformance, Execution
from policyfuzz.evidence.reproduction import Reproduction
from policyfuzz.reports import starts, wording
from policyfuzz.reports.builders import witnesses
from policyfuzz.reports.model import (
    Banner,
    Block,
    Content,
    Facts,
    Group,
    Medium,
    Notice,
    Report,
    Table,
    Tone,
    Verbatim,
)
from policyfuzz.simulator.session import Judgement, Trace
from policyfuzz.simulator.steps import Step

# A match is never green, because what matched may be the harm.
_TONES_AGAINST_CODE: dict[str, Tone] = {"MATCHED": "plain", "INCONCLUSIVE": "doubt"}


def of_trace(trace: Trace, medium: Medium) -> Report:
    facts = [("Assumed, as `start` does not say", starts.in_words(trace.assumed))] if trace.assumed else []
    for label, names in (("Rules broken", trace.broken), ("Goals reached", trace.reached)):
        facts.append((label, (join_words(names, 20) if medium.folds else ", ".join(names)) or "none"))
    return Report([Group([*witnesses.steps(trace.steps, medium), Facts(facts)])])


def of_judgement(judgement: Judgement, medium: Medium) -> Report:
    steps = [each.step for each in judgement.rulings]
    calls = map(witnesses.call_line, steps, wording.callers(steps))
    rows: list[list[Content]] = [
        [f"{number}.", wording.badge(each.decision), Verbatim(call + " (failed)" * each.step.failed), [*each.reasons]]
        for number, (each, call) in enumerate(zip(judgement.rulings, calls, strict=True), 1)
    ]
    table, decision = Table(["#", "Decision", "Call", "Why"], rows), judgement.decision
    headline = f"the strongest decision among {count(len(rows), 'call')}"
    banner = Banner(decision, headline, (), wording.tone(decision), [f"Decision: {decision}"])
    return Report([banner, table] if medium.folds else [Group([table, banner])])


def of_reproduction(reproduction: Reproduction, medium: Medium) -> Report:
    finding, rule, witness = reproduction.finding, reproduction.rule, reproduction.witness
    if witness:
        banner = Banner("REPRODUCED", f"{finding} still breaks {rule}", [Notice("", witness.explanation)], "bad")
        return Report([Group(witnesses.calls(witness, medium, pictured=True))], banner)
    advice = Notice("", "Other calls still might: run 'policyfuzz test'.")
    banner = Banner("NOT REPRODUCED", f"the calls of {finding} no longer break {rule}", [advice])
    return Report(witnesses.steps(reproduction.steps, medium), banner)


def of_execution(execution: Execution, medium: Medium) -> Report:
    return _against_code(execution, wording.execution_notices(execution), execution.steps, medium)


def of_conformance(outcome: Conformance, medium: Medium) -> Report:
    steps = () if outcome.disagreement is None else outcome.disagreement.steps
    return _against_code(outcome, wording.conformance_notices(outcome), steps, medium)


def _against_code(
    outcome: Execution | Conformance, notices: Sequence[Notice], steps: Sequence[Step], medium: Medium
) -> Report:
    blocks: list[Block] = [
        Banner(outcome.status, outcome.message, notices, _TONES_AGAINST_CODE.get(outcome.status, "bad"))
    ]
    if steps:
        blocks.append(Group(witnesses.steps(steps, medium), "The calls, as the model has them"))
    return Report([Group(blocks)])
