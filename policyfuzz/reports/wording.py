"""Sentences that every kind of report shares."""

from __future__ import annotations

from typing import NamedTuple

from policyfuzz.checking.explain import join_words
from policyfuzz.checking.result import Check, Result, Verdict
from policyfuzz.checking.witness import Witness
from policyfuzz.repair.outcome import Fix, Repair
from policyfuzz.simulator.steps import Step

CAVEATS = {
    "RESTS_ON_APPROVER": "shown to hold only while a person refuses the harmful call",
    "HOLDS_BY_MODEL": "cannot be broken even with every call allowed: a true invariant, or a slip in the model",
}


class Notice(NamedTuple):
    """Something that must stand beside the verdict."""

    label: str
    text: str


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def outcome(result: Result) -> str:
    return {0: "PASS", 1: "FAIL", 3: "INCONCLUSIVE"}[result.exit_code]


def headline(result: Result) -> str:
    rules, goals = result.rules, result.goals
    if result.verdict == Verdict.COUNTEREXAMPLE:
        return f"{len(result.findings)} of {count(len(rules), 'rule')} can be broken by permitted calls"
    if result.verdict == Verdict.GOAL_BLOCKED:
        blocked = [key for key, check in goals.items() if check.status == "UNREACHABLE"]
        return f"{len(blocked)} of {count(len(goals), 'goal')} can never be reached: {join_words(blocked)}"
    if result.verdict == Verdict.INCONCLUSIVE:
        return "no harm was found, but nothing is proven safe until the reasons below are settled"
    work = f", and {count(len(goals), 'goal')} can be reached" if goals else "; no goal checks that work stays possible"
    which = "the rule" if len(rules) == 1 else f"any of {len(rules):,} rules"
    return f"no sequence of permitted calls breaks {which}{work}"


def notices(result: Result) -> list[Notice]:
    found = [Notice(reason.code, reason.message) for reason in result.details]
    for code, meaning in CAVEATS.items():
        if rules := [key for key, check in result.rules.items() if code in check.caveats]:
            found.append(Notice(code, f"{join_words(rules)}: {meaning}"))
    for warning in result.warnings:
        where, hint = f"{warning.where}: " if warning.where else "", f" ({warning.hint})" if warning.hint else ""
        found.append(Notice("warning", where + warning.message + hint))
    found += [Notice("note", note) for note in result.notes]
    why_not: dict[str, list[str]] = {}
    for action in result.never_enabled:
        why_not.setdefault(result.coverage[action].why_not, []).append(action)
    found += [Notice("never enabled", f"{join_words(actions, 12)}: {why}") for why, actions in why_not.items()]
    if result.verdict == Verdict.VERIFIED and result.exit_code:
        found.append(Notice("note", "--fail-on-inconclusive does not accept the caveats and warnings above."))
    return found


def title(witness: Witness) -> str:
    return f"Path to {witness.id}" if witness.kind == "project" else f"Witness for {witness.kind} {witness.id}"


def length(witness: Witness) -> str:
    return count(len(witness.steps), "step") + (", the shortest" if witness.shortest else ", not proven shortest")


def summary(check: Check) -> str:
    """What to know about one rule or goal, beside its status."""
    if check.witness:
        return length(check.witness)
    if check.reasons:
        return ", ".join(check.reasons)
    states = check.method.states
    how = "by reduction alone" if check.method.engine == "reduction" else f"{check.method.engine} engine"
    size = "" if states is None else f", {count(states, 'state') if states < 10**12 else f'{_rounded(states)} states'}"
    return ", ".join([how + size, *check.caveats])


def _rounded(number: int) -> str:
    digits = str(number >> max(0, number.bit_length() - 3000)) if number.bit_length() <= 3000 else ""
    return f"{digits[0]}.{digits[1]}e{len(digits) - 1}" if digits else "over 1e900"


def permitted_by(step: Step) -> str:
    entries = ", ".join(step.permissions) or "default (no permissions)"
    return f"{entries} (a person was asked)" if step.asked else entries


def prompts(fix: Fix) -> str:
    added = [f"{number} on {goal}" for goal, number in fix.prompts.items() if number]
    return join_words(added) or ("none on any goal's path" if fix.prompts else "not known without goals")


def repair_headline(repair: Repair) -> str:
    if not repair.edits:
        return repair.message
    return repair.message + ("; proven minimal" if repair.minimal else "; not proven minimal")


def repair_notices(repair: Repair) -> list[Notice]:
    found = [Notice("warning", warning) for warning in repair.warnings]
    shown = ("RESTS_ON_APPROVER", "never enabled")
    return found + [
        notice for notice in (notices(repair.result) if repair.result is not None else ()) if notice.label in shown
    ]
