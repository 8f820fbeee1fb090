"""Close a project's loopholes: add their rules, repair just those, and then look at the whole project again.

The project's own rules are left out of the search. A draft often breaks some, and their fix, such as a prompt at every
payment, would take the place of the budget that was asked for, or would not exist. They still decide the status, which
is FOUND only if the whole project is VERIFIED and it is proven that none of the loopholes is left.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from policyfuzz.base.errors import UsageError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.check import check_verdict
from policyfuzz.checking.loopholes.outcome import Loophole, LoopholeCase, Loopholes
from policyfuzz.checking.loopholes.remedies import same_rules, with_rules_for
from policyfuzz.checking.loopholes.search import find_loopholes
from policyfuzz.checking.result import GoalStatus, Result
from policyfuzz.checking.run import Run
from policyfuzz.documents.reader import parse_text
from policyfuzz.language.resolve.project import with_enforcement
from policyfuzz.language.spec import Spec
from policyfuzz.repair.options import RepairOptions
from policyfuzz.repair.outcome import Fix, Repair, RepairStatus
from policyfuzz.repair.search import repair


def repair_loopholes(
    spec: Spec, options: RepairOptions, run: Run, on_best: Callable[[Repair], None] = lambda _: None
) -> Repair:
    """As `repair`, for the rules of the project's loopholes."""
    found = find_loopholes(spec, run.settings, run.clock)
    if not found.found and not spec.rules:
        why = "; ".join(each.message for each in found.details)
        none = f"no loophole was found, though there may be one: {why}" if why else "the project has no loophole"
        raise UsageError(f"{none}; it has no rules either, so there is nothing to repair")
    whole = with_rules_for(spec, found)
    before = check_verdict(whole, run)
    # No edit can give back a goal that is out of reach already, so such a goal must not stand in the way.
    goals = {key: goal for key, goal in whole.goals.items() if before.goals[key].witness}
    rules = {key: whole.rules[key] for key in same_rules(whole, found)} or whole.rules
    narrowed = replace(
        whole, rules=FrozenMap(rules), goals=FrozenMap(goals), baseline=None if found.found else spec.baseline
    )
    judged: list[Repair] = []

    def judge(outcome: Repair) -> None:
        added = tuple(key for key in whole.rules if key not in spec.rules)
        outcome = replace(outcome, spec=whole, _before=before, added_rules=added)
        judged.append(_for_whole_project(outcome, found, run) if outcome.best else outcome)
        on_best(judged[0])

    outcome = repair(narrowed, options.over(spec), run, judge)
    alternatives = tuple(_written_into(whole, each) for each in outcome.alternatives)
    return replace(judged[0], alternatives=alternatives, candidates=outcome.candidates)


def _written_into(whole: Spec, fix: Fix) -> Fix:
    return replace(fix, spec=with_enforcement(whole, parse_text(fix.to_yaml(), "permissions.yaml")), _original=whole)


def _for_whole_project(outcome: Repair, found: Loopholes, run: Run) -> Repair:
    assert outcome.best
    best = _written_into(outcome.spec, outcome.best)
    result, left = check_verdict(best.spec, run), find_loopholes(best.spec, run.settings, run.clock)
    known = {_case(each) for each in (*found, *found.undecided)}
    doubts = list(dict.fromkeys([*_still_wrong(result), *_still_open(left, known)]))
    done = f"{count(len(best.edits), 'edit')} and {count(len(outcome.added_rules), 'new rule')}"
    done += f" for {count(len(found), 'loophole')}"
    if doubts:
        message = f"{done}, but " + "; ".join(doubts)
    else:
        message = f"{done}: none of them is left, and the project is {result.verdict}"
    if new := [each for each in left if _case(each) not in known]:
        message += f"; the edits can be got round in their turn, so look for loopholes again ({_in_words(new)})"
    elif left.undecided and not doubts:
        message += "; it is undecided whether the edits can be got round in their turn"
    status = RepairStatus.INCONCLUSIVE if doubts else RepairStatus.FOUND
    reasons = tuple(sorted({*result.reasons, *left.reasons})) if doubts else ()
    minimal = outcome.minimal and not doubts
    return replace(outcome, best=best, _result=result, status=status, message=message, reasons=reasons, minimal=minimal)


def _case(each: Loophole | LoopholeCase) -> tuple[str, str, str]:
    return each.kind, each.entry, each.tool


def _in_words(cases: Iterable[Loophole]) -> str:
    return join_words(f"{each.kind} of {each.entry} at {each.tool}" for each in cases)


def _still_wrong(result: Result) -> Iterator[str]:
    if result._verdict_beyond_baseline == "VERIFIED":
        return
    yield f"the project is {result.verdict}, not VERIFIED"
    if broken := [key for key, each in result.rules.items() if each.witness]:
        yield f"{join_words(broken)} can still be broken, so repair the result once more, without --loopholes"
    if blocked := [key for key, each in result.goals.items() if each.status == GoalStatus.UNREACHABLE]:
        yield f"the permissions block {join_words(blocked)}"
    yield from (each.message for each in result.details)


def _still_open(left: Loopholes, known: set[tuple[str, str, str]]) -> Iterator[str]:
    if cases := [each for each in left if _case(each) in known]:
        yield f"these loopholes are left: {_in_words(cases)}"
    if any(_case(each) in known for each in left.undecided):
        yield "it is not proven that no loophole is left"
        yield from (each.message for each in left.details)
