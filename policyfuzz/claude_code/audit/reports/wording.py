"""The words that every report of an audit shares."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from policyfuzz.base.text import count, join_words
from policyfuzz.claude_code.audit import coverage
from policyfuzz.claude_code.audit.allow_rules import DOES_NOTHING, MATCHES_LITTLE
from policyfuzz.claude_code.audit.findings import AuditFinding, CallDecision
from policyfuzz.claude_code.audit.priority import ORIGINS
from policyfuzz.claude_code.audit.redundant_rules import NOT_NEEDED
from policyfuzz.claude_code.audit.secret_files import ANY_FOLDER
from policyfuzz.claude_code.audit.targets import HARMS
from policyfuzz.claude_code.settings.commands import RETRY
from policyfuzz.claude_code.settings.decision import PATH_FIELDS
from policyfuzz.claude_code.settings.files import Line, Remark

if TYPE_CHECKING:
    from policyfuzz.claude_code.audit.audit import Audit, AuditFix
    from policyfuzz.claude_code.audit.repositories import AuditSet
    from policyfuzz.reports.model import Tone

_LONGEST = 300
_PLURALS = {DOES_NOTHING: "do nothing", MATCHES_LITTLE: "match less than they seem to", NOT_NEEDED: "are not needed"}
PRIVATE_MEANS = "[private] stands for text of uncommitted settings; open the file at that line to read it."
OUTCOMES = {0: "PASS", 1: "FAIL", 3: "INCONCLUSIVE"}


def outcome(audit: Audit) -> str:
    return OUTCOMES[audit.exit_code]


def tone(audit: Audit) -> Tone:
    if audit.exit_code:
        return "bad" if audit.exit_code == 1 else "doubt"
    return "accepted" if audit.findings else "good"


def headline(audit: Audit) -> str:
    findings = audit._found
    new = [each for each in findings if not each.accepted]
    accepted = f"; the baseline accepts {count(len(findings) - len(new), 'finding')}" * (len(new) < len(findings))
    if new:
        causes = [each for route in audit.result.routes for each in route.widened]
        wider = f"; wider than accepted: {join_words(causes, 2)}" if causes else ""
        return f"{count(len(new), 'way')} for the agent to do harm that no prompt would show{accepted}{wider}"
    way = f"no {'other ' * bool(accepted)}way to do harm"
    if audit.result.reasons == ["BASELINE_OUTDATED"]:
        renewal = "renew it, keeping its reasons: policyfuzz audit --accept REASON --output FILE"
        return f"{way} was found, but the baseline does not say what stood behind its findings; {renewal}"
    if audit.result.details:
        return f"{way} was found, but some of the settings are not understood{accepted}"
    if audit.exit_code:
        return f"{way} was found, but there are warnings{accepted}"
    return f"{way} without a prompt, under the assumptions listed{accepted}; {coverage.summary(audit._setup)}"


def scope(audit: Audit) -> str:
    files = join_words(audit.files, 4) or "none found, so Claude Code's defaults"
    private = f" {PRIVATE_MEANS}" if any(file.is_private for file in audit._setup.settings) else ""
    return f"Files: {files}. Mode: {audit.mode}. Sandbox: {'on' if audit._setup.sandbox.enabled else 'off'}.{private}"


def sections(audit: Audit) -> list[tuple[str, list[AuditFinding]]]:
    def heading(finding: AuditFinding) -> str:
        return "Accepted risks" if finding.accepted else ORIGINS[finding.origin]

    return [(title, list(found)) for title, found in itertools.groupby(audit.findings, heading)]


def stakes(finding: AuditFinding) -> str:
    """Why it has its severity, as a sentence."""
    return f"{finding.severity.capitalize()}: {finding.severity_reason}."


def rank(finding: AuditFinding) -> str:
    """For the formats that have no headings to give the origin."""
    return f"Origin: {finding.origin}. {stakes(finding)}"


def call_text(call: CallDecision) -> str:
    given = call.tool_input
    main = next(
        (given[key] for key in ("command", *PATH_FIELDS, "url", "query", "skill", "subagent_type") if key in given), ""
    )
    main = f"{given['glob']} in {main}" if "glob" in given else main
    return _cut(f"{call.tool_name}: {main}" if main else call.tool_name)


def _cut(text: str) -> str:
    """A rule that was approved once can hold a whole script. The JSON has all of it."""
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."


def call_reason(call: CallDecision) -> str:
    """Why it goes through, with the line."""
    reason = "a person approves it" if call.decision == "ask" else call.reason
    extras = [f"with {RETRY}"] * (RETRY in call.tool_input) + ["in the sandbox"] * (
        call.sandboxed and "sandbox" not in reason
    )
    extras += [f"in the subagent {name}" for name in filter(None, [call._context.get("agent_type")])]
    return ", ".join([reason, *extras]) + "".join(f" ({line})" for line in call.lines[:2])


def harm_rows(finding: AuditFinding, most: int) -> list[tuple[str, str]]:
    """What the agent can do, each with the things that it reaches and the lines that deny them."""
    rows = []
    for harm, names in finding.harms.items():
        denials = finding._denials[harm]
        effects = {
            each.rule.effect for move in finding._moves for each in move.reached if each.rule and each.harm == harm
        }
        how = " or ".join(word for effect, word in (("deny", "denied"), ("ask", "asked about")) if effect in effects)
        denied = f" ({how} at {places(denials, most)})" if denials else ""
        if denials and harm != "denied-commands":  # the owner knows *.pem, and not the example.pem that was tried
            names = tuple(line.text.partition("(")[2].removesuffix(")") or "any file" for line in denials)
        shown = (_cut(each).removesuffix("/example/SKILL.md").replace(f"{ANY_FOLDER}/", "**/") for each in names)
        rows.append((HARMS[harm].breach, join_words(shown, most) + denied))
    return rows


def harm_rows_once(audit: Audit, finding: AuditFinding, most: int) -> list[tuple[str, str]]:
    """Long lists that an earlier finding has shown are not repeated."""

    def covers(other: AuditFinding) -> bool:
        return all(harm in other.harms and {*names} <= {*other.harms[harm]} for harm, names in finding.harms.items())

    first = next(filter(covers, audit.findings))
    if first is finding or len(finding.harms) < 2 or not finding.lines:
        return harm_rows(finding, most)
    if first.harms.keys() == finding.harms.keys():
        return [(f"do all that {first.id} can", "")]
    return [(join_words(breach for breach, _ in harm_rows(finding, most)), "")]


def advice_once(audit: Audit, finding: AuditFinding) -> str:
    first = next(each for each in audit.findings if each.advice == finding.advice)
    return finding.accepted or (finding.advice if first is finding else f"As for {first.id}.")


def places(lines: Iterable[Line], most: int) -> str:
    by_file = itertools.groupby(lines, lambda line: line.file)
    numbers = ((file, list(dict.fromkeys(str(line.line) for line in own))) for file, own in by_file)
    return "; ".join(f"{file}:{', '.join(own[:most])}{', ...' * (len(own) > most)}" for file, own in numbers)


def by_file(lines: Iterable[Line]) -> list[tuple[str, list[Line]]]:
    return [(file, list(own)) for file, own in itertools.groupby(lines, lambda line: line.file)]


def doubts(audit: Audit) -> list[Remark]:
    return [each for each in audit._remarks if each.is_doubt]


def guessed_lines(audit: Audit) -> list[Line]:
    """The rules that keep it from a pass though they are in no finding."""
    shown = {line for finding in audit._found if not finding.accepted for line in finding.lines}
    guessed = (line for move in audit._moves if move.is_guess and not move.is_confined for line in move.lines[:1])
    return [line for line in dict.fromkeys(guessed) if line not in shown]


def open_questions(audit: Audit) -> list[tuple[Line, str]]:
    lines = guessed_lines(audit)
    told = (
        f"what {join_words((each.text for each in lines), 3)} can do is only a guess; give MCP tool lists with --tools"
    )
    return [(each.line, remark_text(each)) for each in doubts(audit)] + [(line, told) for line in lines[:1]]


def warnings(audit: Audit) -> list[tuple[Line, str]]:
    """Rules with the same fault are told together, and those that are only not needed come last."""
    groups: dict[tuple[str, str, str], list[Remark]] = {}
    for remark in sorted(audit._remarks, key=lambda each: each.is_for_tidiness):
        fault = next((each for each in _PLURALS if remark.message.startswith(f"{remark.line.text} {each}: ")), "")
        if not remark.is_doubt:
            why = remark.message.removeprefix(f"{remark.line.text} {fault}: ")
            groups.setdefault((remark.line.file, fault, why), []).append(remark)
    found = []
    for (_, fault, why), (first, *others) in groups.items():
        names = list(dict.fromkeys(each.line.text for each in (first, *others)))
        if fault and names[1:]:
            hint = f". For {first.line.text}, {_cut(first.hint)}" if first.hint else ""
            found.append((first.line, f"{join_words(names, 3)} {_PLURALS[fault]}: {why}{hint}"))
        else:
            found.append((first.line, remark_text(first)))
    return found


def remark_text(remark: Remark) -> str:
    return _cut(remark.message) + (f"; {_cut(remark.hint)}" if remark.hint else "")


def assumptions_of_many(found: AuditSet) -> tuple[list[str], list[str]]:
    """Those of every repository, and the others, each with the repositories that it is about."""
    holders: dict[str, list[str]] = {}
    for audit in found._audits:
        for sentence in audit.assumptions:
            holders.setdefault(sentence, []).append(audit.name)
    everyone = len(found._audits)
    shared = [sentence for sentence, names in holders.items() if len(names) == everyone]
    return shared, [f"In {join_words(names, 3)}: {said}" for said, names in holders.items() if len(names) < everyone]


def stale(audit: Audit) -> tuple[str, ...]:
    return audit.result.baseline.stale if audit.result.baseline is not None else ()


def next_step(audit: Audit) -> str:
    can_help = any("--fix" in each.advice for each in audit.findings if not each.accepted)
    is_fixed = bool(audit._setup.sources.texts)
    return "Add --fix --output NEW to write safer settings to a new folder." if can_help and not is_fixed else ""


def fix_summary(fix: AuditFix) -> str:
    def state(audit: Audit) -> str:
        new = count(sum(not each.accepted for each in audit.findings), "finding")
        return f"{outcome(audit)}, with {new}" + " and settings that are not understood" * bool(open_questions(audit))

    return f"Before: {state(fix.before)}. After: {state(fix.after)}."
