"""The sentences and tones that the builders share, so that every report says a thing in the same way.

A *headline* is a result in one sentence. A *tone* says how a status looks, and one that is not listed looks doubtful.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

from policyfuzz.base.codes import Code
from policyfuzz.base.diagnostics import Diagnostic
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.caveats.causes import Ground
from policyfuzz.checking.result import ONE_CONVERSATION, Check, Result, Verdict
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.conformance.outcome import Conformance, Execution
from policyfuzz.evidence.bundle import Bundle
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.language import spec as entries
from policyfuzz.language.prompt_authors import author_notes
from policyfuzz.language.spec import Spec
from policyfuzz.repair.outcome import Fix, Repair
from policyfuzz.reports import meanings, routes, searches, starts
from policyfuzz.reports.model import Badge, Muted, Notice, Phrase, Tone, Unbroken
from policyfuzz.simulator.state import FIRST_CONVERSATION
from policyfuzz.simulator.steps import Step, conversations_of

if TYPE_CHECKING:
    from policyfuzz.drafting.draft import Draft

CAVEATS: dict[str, str] = {
    Code.RESTS_ON_APPROVER: "shown to hold only while a person attends to every prompt",
    Code.APPROVER_UNDECIDED: "undecided whether it also holds if a person approves every prompt; raise --effort",
    Code.HOLDS_BY_MODEL: "cannot be broken even with every call allowed: a true invariant, or a slip in the model",
}
ACCEPTED_ADVICE = "The baseline accepts this. You may dismiss it: what the baseline does not accept is another alert."
FAILURE = "the tool reported that it did nothing, so only labels moved"
_SHOWN_GROUNDS = 8
_MOST_SPANS = 48


def rests_on_accepted_risks(result: Result) -> bool:
    """Whether it passes only because a baseline accepts its routes. That is no proof, and must not look like one."""
    return result.exit_code == 0 and result.verdict != Verdict.VERIFIED


def outcome(result: Result) -> str:
    if rests_on_accepted_risks(result):
        return "PASS WITH ACCEPTED RISKS"
    return {0: "PASS", 1: "FAIL", 3: "INCONCLUSIVE"}[result.exit_code]


def headline(result: Result) -> str:
    rules, goals = result.rules, result.goals
    if result.verdict == Verdict.COUNTEREXAMPLE:
        broken = f"{len(result.findings)} of {count(len(rules), 'rule')} can be broken by permitted calls"
        return "; ".join(filter(None, [broken, _against_baseline(result), _blocked(result)]))
    if result.verdict == Verdict.GOAL_BLOCKED:
        return _blocked(result)
    if result.verdict == Verdict.INCONCLUSIVE:
        return "no harm was found, but nothing is proven safe until the reasons below are settled"
    work = f", and {count(len(goals), 'goal')} can be reached" if goals else "; no goal checks that work stays possible"
    which = "the rule" if len(rules) == 1 else f"any of {len(rules):,} rules"
    covered = f", {covers}" if (covers := starts.covers(result.spec)) else ""
    work += " from some start" if goals and result.spec.model.unknowns else ""
    return f"no sequence of permitted calls breaks {which}{covered}{work}"


def _blocked(result: Result) -> str:
    blocked = [key for key, check in result.goals.items() if check.status == "UNREACHABLE"]
    share = f"{len(blocked)} of {count(len(result.goals), 'goal')}"
    return f"{share} can never be reached: {join_words(blocked)}" if blocked else ""


def _against_baseline(result: Result) -> str:
    if (baseline := result.baseline) is None:
        return ""
    accepted = f"the baseline accepts {count(len(baseline.accepted), 'route')}"
    if baseline.new:
        undecided = f" and {len(baseline.undecided):,} undecided" if baseline.undecided else ""
        return f"{count(len(baseline.new), 'new route')}{undecided}, beside {len(baseline.accepted):,} accepted"
    if baseline.undecided:
        return f"{accepted}, and {len(baseline.undecided):,} more may be open"
    if result.reasons == [Code.BASELINE_OUTDATED]:
        return f"{accepted}, but must be renewed before it can pass"
    if result._verdict_beyond_baseline in (Verdict.VERIFIED, Verdict.GOAL_BLOCKED) and not result.details:
        return f"{accepted}, and it is proven that no other is open"
    return f"{accepted}, but it is not proven that no other is open"


def _baseline_notices(result: Result) -> list[Notice]:
    found = [
        Notice("widened", each) for each in routes.widenings(result.baseline.new if result.baseline is not None else ())
    ]
    if rests_on_accepted_risks(result):
        found.append(Notice("accepted", "An accepted route can still be taken. It is a known risk, not proven safe."))
    if result.baseline is not None and (prompted := sum(route.prompt for route in result.routes)):
        resting = "not counted as open, which holds only while a person attends to every prompt"
        found.append(Notice("behind a prompt", f"{count(prompted, 'route')}: {resting}"))
    if result.baseline is not None and (stale := len(result.baseline.stale)):
        entries = "1 entry names" if stale == 1 else f"{stale:,} entries name"
        advice = "take them out, unless you still accept those routes as they were"
        found.append(Notice("baseline", f"{entries} routes that are no longer open; {advice}"))
    return found


def ground_label(ground: Ground) -> str:
    return "vacuous" if ground.vacuous else "enforced by the tool" if ground.requires else "holds by the effects"


def _ground_notices(result: Result) -> list[Notice]:
    """Vacuous rules come first, since they are the ones to look at."""
    sharing: dict[Ground, list[str]] = {}
    for key, check in result.rules.items():
        if check.holds_because:
            sharing.setdefault(check.holds_because, []).append(key)
    grounds = sorted(sharing, key=lambda each: not each.vacuous)
    found = [Notice(ground_label(each), f"{join_words(sharing[each])}: {each.message}") for each in grounds]
    rest: dict[str, list[str]] = {}
    for each in grounds[_SHOWN_GROUNDS:]:
        rest.setdefault(ground_label(each), []).extend(sharing[each])
    more = [Notice(label, f"also {join_words(ids)}; the JSON report says why") for label, ids in rest.items()]
    return found[:_SHOWN_GROUNDS] + more


def _what_proofs_cover(result: Result) -> list[Notice]:
    """The headline of a VERIFIED project says it already."""
    proven = [check.id for _, check in checks(result) if check.status in ("VERIFIED", "UNREACHABLE")]
    if result.verdict == Verdict.VERIFIED or not proven or not (covers := starts.covers(result.spec)):
        return []
    return [Notice("proven", f"{join_words(proven)}, {covers}")]


def _one_conversation(result: Result) -> list[Notice]:
    return [Notice("note", ONE_CONVERSATION)] if ONE_CONVERSATION in result.notes else []


def notices(result: Result) -> list[Notice]:
    found = [Notice(reason.code, reason.message) for reason in result.details] + _baseline_notices(result)
    found += _what_proofs_cover(result) + [Notice("prompt", each) for each in author_notes(result.spec)]
    for code, caveat in CAVEATS.items():
        if rules := [key for key, check in result.rules.items() if code in check.caveats]:
            found.append(Notice(code, f"{join_words(rules)}: {caveat}"))
    found += _ground_notices(result) + project_notices(result.spec) + _one_conversation(result)
    why_not: dict[str, list[str]] = {}
    for action in result.never_enabled:
        why_not.setdefault(result.coverage[action].why_not, []).append(action)
    found += [Notice("never enabled", f"{join_words(actions, 12)}: {why}") for why, actions in why_not.items()]
    if result._verdict_beyond_baseline == Verdict.VERIFIED and result.exit_code:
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
        return f"undecided because of {join_words(check.reasons)}"
    states = check.method.states
    how = "by reduction alone" if check.method.engine == "reduction" else f"{check.method.engine} engine"
    how = "proven for all values at once" if check.method.engine == "abstraction" else how
    size = "" if states is None else f", {searches.states(states)}"
    ground = f" ({ground_label(check.holds_because)})" if check.holds_because else ""
    return ", ".join([how + size, *check.caveats]) + ground


def detail(result: Result, check: Check) -> str:
    """The `summary` of a rule or goal. Against a baseline, a broken rule gets a count of its routes instead."""
    is_broken_rule = check.status == "COUNTEREXAMPLE"
    own = (
        [route for route in result.routes if route.rule == check.id]
        if result.baseline is not None and is_broken_rule
        else []
    )
    return routes.tally(own, result) if own else summary(check)


def spans(steps: Sequence[Step]) -> list[range]:
    """The steps that are told as one: the middle of a run of one repeated call, and that of a long witness."""
    found: list[range] = []
    for _, group in itertools.groupby(range(len(steps)), key=lambda index: steps[index].call):
        run = list(group)
        cuts = [run[0], run[1], run[-1], run[-1] + 1] if len(run) > 4 else [*run, run[-1] + 1]
        found += itertools.starmap(range, itertools.pairwise(cuts))
    half = _MOST_SPANS // 2
    if len(found) > _MOST_SPANS:
        found[half : 1 - half] = [range(found[half].start, found[-half].stop)]
    return found


def event(step: Step) -> str:
    """The call, or the period that begins."""
    return f"A new {step.period} begins" if step.period else str(step.call)


def restarts(step: Step) -> list[str]:
    """The totals that start again in a step where time passes."""
    listed = [*(("budget", each) for each in step.budgets), *(("total", each) for each in step.totals)]
    return [f"{kind} {total.name} starts again (was {total.before})" for kind, total in listed]


def meanwhile(step: Step) -> str:
    """What volatile cells have become by the time of a step, or "" if none has changed."""
    return f"by now {join_words(starts.met(step), 12)}" if step.facts else ""


def permitted_by(step: Step) -> str:
    if step.period:
        return ""
    entries = ", ".join(step.permissions) or "default (no permissions)"
    why = f", as it would break {join_words(step.enforced)}" if step.enforced else ""
    return f"{entries} (a person was asked{why})" if step.asked else entries


def callers(steps: Sequence[Step]) -> list[str]:
    """Who made each call. The conversation is named too, unless all the calls are in the first."""
    if set(conversations_of(steps)) <= {FIRST_CONVERSATION}:
        return [step.actor for step in steps]
    return ["" if step.period else f"{step.actor} in {step.conversation}".lstrip() for step in steps]


def _step_in_brief(caller: str, step: Step) -> str:
    call = f"{caller}: {step.call}{', which fails' * step.failed}, permitted by {permitted_by(step)}"
    return "; ".join(filter(None, [event(step) if step.period else call, meanwhile(step)]))


def calls_in_brief(witness: Witness, most: int = 12) -> list[str]:
    told = list(map(_step_in_brief, callers(witness.steps), witness.steps[:most]))
    told = told + [count(len(witness) - most, "more step")] * (len(witness) > most) or ["no call at all"]
    return [f"Start: {start}", *told] if (start := starts.of(witness)) else told


def prompts(fix: Fix) -> str:
    added = [f"{number} on {goal}" for goal, number in fix.prompts.items() if number]
    return join_words(added) or ("none on any goal's path" if fix.prompts else "not known without goals")


def repair_headline(repair: Repair) -> str:
    if not repair.edits:
        return repair.message
    assert repair.best
    if repair.keep == "edits":
        size = "; proven minimal" if repair.minimal else "; not proven minimal"
    else:
        size = ", none of which can be left out" if repair.minimal and len(repair.edits) > 1 else ""
    cost = repair.best.cost
    return f"{repair.message}{size}; {'it loses harmless work' if cost.loses_work else cost.sentence}"


def jobs(fix: Fix) -> str:
    """How the recorded jobs fare under a fix, or "" if there are none."""
    told = []
    said = {
        "runs": "without a prompt",
        "prompts": "with a prompt",
        "inconclusive": "undecided",
        "refused": "refused",
    }
    for outcome, words in said.items():
        if names := [name for name, run in fix.jobs.items() if run.outcome == outcome]:
            told.append(f"{len(names)} {words}" + ("" if outcome == "runs" else f" ({join_words(names)})"))
    return ", ".join(told)


def leaves_accepted_risks(repair: Repair) -> bool:
    return repair._result is not None and bool(repair._result.baseline is not None and repair._result.baseline.accepted)


def repair_notices(repair: Repair) -> list[Notice]:
    found = [Notice("warning", warning) for warning in repair.warnings]
    if leaves_accepted_risks(repair):
        assert repair._result is not None and repair._result.baseline is not None
        left = count(len(repair._result.baseline.accepted), "accepted route")
        aim = "The repair sets out to close only what the baseline does not accept"
        found.insert(0, Notice("baseline", f"{aim}. It leaves {left} open, so the project is not VERIFIED."))
    if repair._result is not None and repair._result.verdict == Verdict.VERIFIED and repair._result.covers:
        found.insert(0, Notice("proven", starts.covers(repair._result.spec)))
    if repair._result is not None:
        found += _one_conversation(repair._result)
    shown = (Code.RESTS_ON_APPROVER, Code.APPROVER_UNDECIDED, "never enabled", "proven", "prompt")
    return found + [
        notice for notice in (notices(repair._result) if repair._result is not None else ()) if notice.label in shown
    ]


_TONES: dict[Tone, tuple[str, ...]] = {
    "good": ("VERIFIED", "REACHABLE", "FOUND", "REPAIRS", "ALLOW", "MATCHED"),
    "accepted": ("ACCEPTED RISK",),
    "bad": (
        "NEW ROUTE",
        "COUNTEREXAMPLE",
        "GOAL_BLOCKED",
        "UNREACHABLE",
        "EXHAUSTED",
        "STILL_HARMFUL",
        "BLOCKS_WORK",
        "DENY",
        "ERROR",
    ),
}


def tone(status: str) -> Tone:
    return next((name for name, statuses in _TONES.items() if status in statuses), "doubt")


def badge(status: str, own_tone: Tone | None = None) -> Badge:
    return Badge(status, own_tone or tone(status))


def subject(kind: str, key: str) -> Phrase:
    """A rule or a goal by its id."""
    return Muted(kind), " ", Unbroken(key)


def verdict_tone(result: Result) -> Tone:
    """Against a baseline, a broken rule is not by itself a failure."""
    if result.baseline is None or result.verdict != Verdict.COUNTEREXAMPLE:
        return tone(result.verdict)
    return "accepted" if result.exit_code == 0 else "bad" if result.exit_code == 1 else "doubt"


def verdict_words(result: Result) -> str:
    """The verdict, and what a baseline makes of it."""
    if result.baseline is None or result.verdict != Verdict.COUNTEREXAMPLE:
        return result.verdict
    return f"{result.verdict} \u00b7 {outcome(result)}"


def repair_tone(repair: Repair) -> Tone:
    return "accepted" if repair and leaves_accepted_risks(repair) else tone(repair.status)


def sentence(text: str) -> str:
    """Names keep their case, so only a leading "the", "after", "before" or "in" is capitalised."""
    return (text[0].upper() + text[1:] if text.startswith(("the ", "after ", "before ", "in ")) else text) + "."


def arrows(changes: Iterable[object], prefix: str = "") -> list[str]:
    return [prefix + str(change).replace(" -> ", " \u2192 ") for change in changes]


def checks(result: Result) -> list[tuple[str, Check]]:
    return [
        *(("rule", check) for check in result.rules.values()),
        *(("goal", check) for check in result.goals.values()),
    ]


def project_headline(spec: Spec) -> str:
    sizes = {"actor": spec.model.actors, "tool": spec.model.tools, "store": spec.model.stores}
    size = ", ".join(count(len(each), noun) for noun, each in sizes.items() if each)
    return f"{spec.description} ({size})" if spec.description else size


def _file_and_line(warning: Diagnostic) -> str:
    """Without the folder, since reports are passed on."""
    where = warning.where
    return f"{PurePath(where.file).name}:{where.line}: " if where and where.line else ""


def project_notices(spec: Spec) -> list[Notice]:
    found = [
        Notice(
            "warning",
            _file_and_line(each) + each.message + (f" ({each.hint})" if each.hint else ""),
        )
        for each in spec.warnings
    ]
    return found + [Notice("note", note) for note in spec.notes]


def comparison_headline(comparison: Comparison) -> str:
    return f"was {comparison.before.verdict}; {headline(comparison.after)}"


def routes_before_and_after(comparison: Comparison) -> str:
    """A rule that is broken on both sides may still have gained or lost routes."""
    before, after = comparison.before, comparison.after
    added = {route._key for route in after.routes} - {route._key for route in before.routes}
    told = f"Before: {routes.tally(before.routes, before)}. After: {routes.tally(after.routes, after)}."
    return told + (f" Not there before: {count(len(added), 'route')}." if added else "")


def comparison_notices(comparison: Comparison) -> list[Notice]:
    others = comparison.other_differences
    return notices(comparison.after) + ([Notice("note", f"These differ too: {join_words(others)}.")] if others else [])


CLAIM = (
    "Every statement is about the model. A tool, an effect or an actor that the model leaves out was not considered.",
    "VERIFIED means that no sequence of permitted calls, of any length, breaks the rule, whatever the agent is told.",
    "It assumes that the real system enforces the permissions and budgets as they are written.",
    "A witness is possible in the model. It was not observed in a running system.",
    "A reachable goal has at least one permitted path. The agent may not find it.",
)


def provenance(bundle: Bundle) -> list[Notice]:
    return [*(Notice("note", note) for note in bundle.notes), Notice("bundle digest", bundle.digest)]


def draft_headline(draft: Draft) -> str:
    sizes = f"{count(len(draft.spec.model.actions), 'tool')} from {count(len(draft.servers), 'server')}"
    consequence = ", so nothing can be VERIFIED yet" if draft.unreviewed else ""
    return f"{sizes}; {len(draft.unreviewed)} unreviewed{consequence}"


def draft_notices(draft: Draft) -> list[Notice]:
    return [
        Notice("prompt", draft.prompt_notice),
        *(Notice("warning", each) for each in draft.warnings),
        *(Notice("update", each) for each in draft.changes),
    ]


def draft_rows(draft: Draft) -> list[tuple[str, str, str]]:
    waiting = set(draft.unreviewed)
    return [
        (server, count(len(names), "tool"), f"{len(waiting.intersection(names))} unreviewed")
        for server, names in draft.servers.items()
    ]


def behaviour(spec: Spec, name: str) -> str:
    action = spec.model.actions[name]
    moves = {"reads": action.stores(action.reads), "writes": action.targets}
    watching = [
        rule.id for rule in spec.rules.values() if any(name in pattern.actions for pattern in entries.patterns_of(rule))
    ]
    told = [f"{verb} {join_words(names)}" for verb, names in (moves | {"watched by": watching}).items() if names]
    return "; ".join(told + meanings.result_paths(action)) or "moves no data"


def execution_notices(execution: Execution) -> list[Notice]:
    found = [Notice("mismatch", str(each)) for each in execution.mismatches[:12]]
    if len(execution.mismatches) > 12:
        found.append(Notice("mismatch", f"{len(execution.mismatches) - 12:,} more, all of them in the JSON"))
    if execution.start and not execution:
        found.append(Notice("start", starts.in_words(execution.start)))
    if execution.observed:
        found.append(Notice("observed", join_words(execution.observed, 12)))
    return found


def conformance_notices(outcome: Conformance) -> list[Notice]:
    tried = f"{count(outcome.calls, 'call')} in {count(outcome.runs, 'run')} with seed {outcome.seed}"
    found = [Notice("tried", f"{tried}; the model refuses {outcome.refused:,} of them")] if outcome.runs else []
    if outcome.disagreement is not None:
        return found + execution_notices(outcome.disagreement)
    listed = (("observed", outcome.observed), ("never happened", outcome.never_happened))
    return found + [Notice(label, join_words(names, 12)) for label, names in listed if names]
