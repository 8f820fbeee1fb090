"""Turn the routes of the audit's check into findings, one for each cause.

A finding has a title, a harmless example, an account of how it does harm, and advice on what closes it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, assert_never

from policyfuzz.base import canonical
from policyfuzz.base.ci_commands import inert_repr
from policyfuzz.base.errors import InternalError
from policyfuzz.base.text import join_words
from policyfuzz.checking.result import Result
from policyfuzz.checking.routes.routes import Route, RouteStatus
from policyfuzz.claude_code.audit.model import action_name
from policyfuzz.claude_code.audit.moves import HarmfulMove, Made, MoveKind
from policyfuzz.claude_code.audit.priority import ORIGINS, SEVERITIES, Origin, Priorities, worst
from policyfuzz.claude_code.audit.targets import HARMS, READS, WRITES, HarmId, ProtectedTarget, is_there
from policyfuzz.claude_code.settings.answers import CallAnswer, ToolCall
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.decision import decide
from policyfuzz.claude_code.settings.files import Line
from policyfuzz.claude_code.settings.rules import SHELLS

_KINDS: tuple[MoveKind, ...] = (
    "code",
    "edited",
    "launcher",
    "server",
    "file",
    "around",
    "unknown",
    "network",
    "history",
    "credential",
)
_MOST_SCRIPTS = 8
# Of many rules, the example is taken from one that every reader knows.
_FAMILIAR = (
    "Bash to",
    "Bash(*)",
    "python",
    "node",
    "pytest",
    "test",
    "install",
    "bash",
    "npx",
    "awk",
    "jq",
    "curl",
    "WebFetch",
)


@inert_repr
@dataclass(frozen=True)
class CallDecision:
    """What Claude Code would make of one call.

    Attributes:
        tool_name, tool_input: The call.
        decision: "allow", "ask" or "deny".
        reason: Why, in words.
        rule, file, line: The rule that decided it and where it stands, or None if no rule did.
        lines: Every `Line` that took part, such as the one that sets the mode.
        sandboxed: Whether it would run in the sandbox.
    """

    tool_name: str
    tool_input: Mapping[str, Any]
    decision: str
    reason: str
    rule: str | None
    file: str | None
    line: int | None
    lines: tuple[Line, ...] = field(repr=False)
    sandboxed: bool = field(repr=False)
    _context: Mapping[str, str] = field(repr=False)

    def __bool__(self) -> bool:
        return self.decision == "allow"

    def to_dict(self) -> dict[str, Any]:
        """The JSON data that `audit --call` prints. It can be given to `--call` again."""
        data = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return data | {"lines": [each.to_dict() for each in self.lines]} | dict(self._context)


def call_decision(setup: SessionSetup, call: ToolCall, answer: CallAnswer, context: Mapping[str, str]) -> CallDecision:
    call = call.shown or call
    given = setup.mask.data(call.given)
    at = answer.rule.line if answer.rule else None
    return CallDecision(
        tool_name=setup.mask.hide(call.tool),
        tool_input=given,
        decision=answer.decision,
        reason=setup.mask(answer.reason),
        rule=at.text if at else None,
        file=at.file if at else None,
        line=at.line if at else None,
        lines=answer.lines,
        sandboxed=answer.is_sandboxed,
        _context={key: value for key, value in context.items() if value},
    )


def _confirmed(setup: SessionSetup, each: Made) -> CallDecision:
    """The decision on an example call, under all the settings.

    It was probed under its own rule alone, which it goes on naming even if another would allow it first.
    """
    answer = each.answer
    if not (each.inside or each.skill) and answer.decision == "allow" and decide(setup, each.call).decision != "allow":
        raise InternalError(f"an example call of {each.call.tool} is not allowed under all the rules")
    return call_decision(setup, each.call, answer, {"agent_type": each.inside, "skill": each.skill})


@inert_repr
@dataclass(frozen=True)
class AuditFinding:
    """One cause by which the agent can do harm without a prompt.

    Attributes:
        id: Such as AUDIT-1, by its position. The ids that start with PF are those of `Audit.result`.
        title: What it is.
        origin: "repository" if a line of its files opens it, "user" if only your own or managed settings do, "default"
            if it needs no rule, or "guess" if it rests on a command or an MCP tool that is not known.
        severity, severity_reason: "critical", "high", "medium" or "low", by what is at stake here, and why.
        calls: A harmless example, as a `CallDecision` for each call.
        explanation: How the example leads to harm.
        harms: For the id of each rule that it breaks, what it reaches.
        lines: Every `Line` of the settings that opens it. Empty if it needs no rule.
        advice: What closes it.
        accepted: The baseline's reason, if that accepts all of it.
    """

    id: str
    title: str
    origin: Origin
    severity: str
    severity_reason: str
    calls: tuple[CallDecision, ...]
    explanation: str
    harms: Mapping[HarmId, tuple[str, ...]]
    lines: tuple[Line, ...]
    advice: str
    accepted: str | None
    _key: str = field(repr=False)
    _denials: Mapping[str, tuple[Line, ...]] = field(repr=False)
    _moves: tuple[HarmfulMove, ...] = field(repr=False, compare=False)

    @property
    def fingerprint(self) -> str:
        """16 hex digits from the kind of cause, which other changes to the settings do not alter."""
        return canonical.digest(self._key)[:16]

    def to_dict(self) -> dict[str, Any]:
        """This finding as it appears under `audit` in the JSON result."""
        data = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        listed = {"calls": [each.to_dict() for each in self.calls], "lines": [each.to_dict() for each in self.lines]}
        return data | listed | {"harms": {k: list(v) for k, v in self.harms.items()}, "fingerprint": self.fingerprint}


def findings_of(setup: SessionSetup, moves: Sequence[HarmfulMove], result: Result) -> tuple[AuditFinding, ...]:
    """New ones come before accepted ones. Then they are listed by origin, and the most severe first."""
    by_name, priorities = {action_name(move.name): move for move in moves}, Priorities(setup, moves)
    groups: dict[tuple[int, Origin, bool], list[tuple[HarmfulMove, Route]]] = {}
    for route in (each for each in result.routes if each.status == RouteStatus.OPEN):
        move = by_name[route.action or ""]
        # What the sandbox leaves open is one cause, whichever command meets it.
        is_left_open = move.is_confined and move.kind != "network"
        position = len(_KINDS) if is_left_open else _KINDS.index(move.kind)
        groups.setdefault((position, priorities.origin(move), route.accepted is not None), []).append((move, route))
    return in_order(_finding(setup, groups[key], moves, priorities) for key in sorted(groups))


def in_order(findings: Iterable[AuditFinding]) -> tuple[AuditFinding, ...]:
    """The findings as a report lists them, numbered."""

    def rank(finding: AuditFinding) -> tuple[bool, int, int]:
        return bool(finding.accepted), list(ORIGINS).index(finding.origin), SEVERITIES.index(finding.severity)

    return tuple(replace(each, id=f"AUDIT-{number}") for number, each in enumerate(sorted(findings, key=rank), 1))


def _familiarity(move: HarmfulMove) -> tuple[bool, bool, int, bool, bool, int]:
    rank = next((rank for rank, word in enumerate(_FAMILIAR) if word in move.name), len(_FAMILIAR))
    return move.is_guess, bool(move.opening), _KINDS.index(move.kind), bool(move.edit), bool(move.note), rank


def _finding(
    setup: SessionSetup, found: list[tuple[HarmfulMove, Route]], every: Sequence[HarmfulMove], priorities: Priorities
) -> AuditFinding:
    moves = list(dict.fromkeys(move for move, _ in found))
    harms = [harm for harm in HARMS if any(route.rule == harm for _, route in found)]
    reached: dict[HarmId, list[ProtectedTarget]] = {
        harm: list(
            dict.fromkeys(t for move, route in found if route.rule == harm for t in move.reached if t.harm == harm)
        )
        for harm in harms
    }
    # The example shows the harm that sets the severity.
    doers = {harm: sorted((move for move, route in found if route.rule == harm), key=_familiarity) for harm in harms}
    stake = worst(priorities.stake(move, harm) for harm in harms for move in doers[harm])
    lead = next(move for move in doers[stake.harm] if priorities.stake(move, stake.harm) == stake)
    origin = priorities.origin(lead)
    reasons = "; ".join(dict.fromkeys(route.accepted for _, route in found if route.accepted))
    edits = (
        line for move in moves if move.edit and move.edit.answer.decision == "allow" for line in move.edit.answer.lines
    )
    lines = sorted(
        {*edits, *(line for move in moves for line in move.lines)}, key=lambda each: (each.file, each.line, each.text)
    )
    kind = "sandboxed" if lead.is_confined and lead.kind != "network" else lead.kind
    return AuditFinding(
        id="",
        title=title(lead, len(moves) > 1),
        origin=origin,
        severity=stake.severity,
        severity_reason=stake.why,
        calls=example(setup, lead, stake.harm, every),
        explanation=explanation(setup, lead, stake.harm),
        harms={harm: tuple(dict.fromkeys(each.name for each in reached[harm])) for harm in harms},
        lines=tuple(lines),
        advice=remedy(setup, lead, harms, moves),
        accepted=reasons or None,
        _key="/".join([kind, _in_a_key(kind, origin), *["accepted"] * bool(reasons)]),
        _denials={harm: tuple(dict.fromkeys(each.line for each in reached[harm] if each.line)) for harm in harms},
        _moves=tuple(moves),
    )


def _in_a_key(kind: str, origin: Origin) -> str:
    """CI systems track an alert by its key, so these words must not change."""
    return "rule" if origin == "repository" or kind == "unknown" else "no-rule" if origin == "default" else origin


def example(
    setup: SessionSetup, move: HarmfulMove, harm: HarmId, every: Sequence[HarmfulMove]
) -> tuple[CallDecision, ...]:
    """A move that only sends is shown after the simplest read of a secret."""
    before: tuple[CallDecision, ...] = ()
    if harm == "secrets-leave" and not move.reads_secrets:
        readers = (each for each in every if each.reads_secrets)
        reader = min(readers, key=lambda each: _simplicity(setup, each))
        before = example(setup, reader, next(each for each in READS if each in reader.shown), every)
    calls = (*filter(None, [move.edit]), *move.opening, *move.shown[harm])
    return (*before, *(_confirmed(setup, each) for each in calls))


def _simplicity(setup: SessionSetup, reader: HarmfulMove) -> tuple[bool, ...]:
    """The least is the best read to show. Targets that exist come first among those that a move reaches."""
    shows_nothing = not is_there(setup, reader.reached[0])
    return reader.is_guess, bool(reader.edit), shows_nothing, bool(reader.lines), reader.kind != "file"


def title(move: HarmfulMove, is_one_of_many: bool) -> str:
    commands = "Allowed commands" if is_one_of_many else "An allowed command"
    has_a_rule = any(each.answer.rule for calls in move.shown.values() for each in calls)
    if move.is_confined and move.kind != "network":
        return "What a command can still do in the sandbox"
    match move.kind:
        case "code":
            return f"{commands} can run any code" if has_a_rule else "Any command runs with no prompt"
        case "edited":
            return f"{commands} will run code that the agent has edited"
        case "launcher":
            return "Claude Code itself runs code that the agent can edit, outside any sandbox"
        case "server":
            return "MCP tools reach local files, past every Read and Edit rule"
        case "unknown":
            return f"{commands} that this audit does not know may do anything"
        case "around" if has_a_rule:
            return f"{commands} can get round the other rules"
        case "around":
            who = "Commands that the mode approves" if move.lines else "Read-only commands, which need no rule,"
            has_rules = any(each.line for each in move.reached)
            return f"{who} get past the file rules" if has_rules else f"{who} reach sensitive files"
        case "file":
            return (
                "A rule or the mode opens sensitive files to the file tools"
                if move.lines
                else "Sensitive files have no deny rule"
            )
        case "credential":
            return "Rules hold credentials" if is_one_of_many else "A rule holds a credential"
        case "history":
            return "Git prints secrets from its history, past every Read rule"
        case "network":
            return "A secret that was read can be sent out"
        case _:
            assert_never(move.kind)


def explanation(setup: SessionSetup, move: HarmfulMove, harm: HarmId) -> str:
    how = _how(move, harm)
    if move.note and move.kind not in ("launcher", "server"):
        how = f"{how} {move.note.removesuffix('.')}."
    read = next((each for each in move.reached if each.harm == harm and harm in READS), None)
    is_shown = read and move.kind in ("code", "around") and not move.note and setup.folders.is_working(read.path)
    if read and is_shown and not is_there(setup, read):
        how = f"{how} There is no {read.name} here now, so the example has nothing to print yet."
    if way_out := next((line for line in setup.sandbox.ways_out if line in move.lines), None):
        return f"{how} The sandbox does not hold it, since {way_out.text} leads out."
    return how


def _runner_of(launcher: HarmfulMove) -> str:
    return launcher.tool.rpartition(" that runs ")[0]


def _script_of(launcher: HarmfulMove) -> str:
    """It is taken from the move's name, in which credentials and uncommitted settings are already hidden."""
    return launcher.tool.rpartition(" that runs ")[2]


def _how(move: HarmfulMove, harm: HarmId) -> str:
    match move.kind:
        case "code":
            return "The command inside the example is harmless, but the agent could put any other in its place."
        case "launcher" if move.edit and move.edit.call.tool in SHELLS:
            return f"This command could as well rewrite {_script_of(move)}, which {_runner_of(move)} runs."
        case "edited" | "launcher":
            is_asked = move.edit is not None and move.edit.answer.decision == "ask"
            edit = "looks like ordinary work, so a person approves it" if is_asked else "needs no prompt"
            runner = _runner_of(move) if move.kind == "launcher" else "the command"
            return f"The edit {edit}. Then {runner} runs it, and no Read, Edit or Bash rule applies to that code."
        case "server":
            return f"{move.note}. Give the server's list with --tools." if move.is_guess else f"{move.note}."
        case "unknown":
            return "This is a guess: the catalogue lacks the command, so it is taken to be able to run any code."
        case "around" if harm == "denied-commands":
            return "A deny rule matches one spelling. A --help here stands for any other option, and keeps it harmless."
        case "around" if harm in WRITES:
            return "Claude Code does not check where this command writes. It could as well name the file itself."
        case "around" if harm == "denied-reads":
            return "Claude Code holds a command to Read rules only where it sees the file's own name among its files."
        case "around":
            return "No rule stops this, and a Read deny rule alone would not: a wildcard such as .en? gets round it."
        case "file" if move.shown[harm][0].call.tool == "Grep" and harm == "denied-reads":
            return "A search of a folder prints the files that an ask rule covers. Only a deny rule leaves them out."
        case "file":
            return "No working deny rule covers the file, whether or not it exists yet."
        case "credential":
            return "A command that is approved for good is saved whole, so whoever can read the file has its password."
        case "history":
            return "The file was committed or staged. Read rules and the sandbox hide only the copy in the folder."
        case "network":
            return "SECRET stands for anything that the first call has shown the agent."
        case _:
            assert_never(move.kind)


def remedy(setup: SessionSetup, move: HarmfulMove, harms: Sequence[HarmId], alike: Sequence[HarmfulMove]) -> str:
    if move.kind == "launcher":
        scripts = join_words(dict.fromkeys(_script_of(each) for each in alike if not each.note), _MOST_SCRIPTS)
        advice = [f"Deny edits of {scripts}, with the sandbox on, or keep such scripts in .claude/hooks."] * bool(
            scripts
        )
        if any(each.note for each in alike):
            advice.append("Remove the commands that load the project's own code, since any file can then be run.")
        return " ".join(advice)
    if move.kind == "credential":
        return (
            "Replace the credential and delete the rule. Let the command read it from a file that a Read rule denies."
        )
    if move.kind == "history":
        return "No setting closes this. Replace the secrets, then remove them from the history or accept this finding."
    if move.kind == "server":
        return "The sandbox does not hold a server. Move these tools from allow to ask."
    if move.kind == "file":
        return f"Add {'Read' if harms[0] in READS else 'Edit'} deny rules for them."
    if move.kind == "network":
        return "Close the other findings, by which secrets are read. These rules can then stay."
    return _for_the_shell(setup, move, harms)


def _for_the_shell(setup: SessionSetup, move: HarmfulMove, harms: Sequence[HarmId]) -> str:
    sandbox = setup.sandbox
    if move.is_confined and "usual-secrets" in harms:
        return "Add Read deny rules for the secrets, which the sandbox then enforces."
    if move.is_confined and "own-permissions" in harms:
        return "The sandbox lets commands write what later runs outside it. Deny edits of these files."
    if move.is_confined and set(harms) <= {"denied-commands", "secrets-leave"}:
        return (
            "No setting can stop code from running these inside the project, and more spellings in deny will not. "
            "Take the rules out of allow, or accept this with a baseline."
        )
    if move.is_confined:
        return (
            "The sandbox does not enforce these rules: allowRead reopens the file, the rule names a whole tool, "
            "or it has a wildcard that Linux drops. Deny plain paths or whole folders."
        )
    if sandbox.enabled and set(sandbox.ways_out) & set(move.lines):
        return "A Docker socket, or one of these switches, leads out of the sandbox. Remove it."
    if sandbox.enabled and any(line in move.lines for _, line in sandbox.excluded):
        return "These run outside the sandbox. Take them out of excludedCommands, or require a prompt for them."
    if sandbox.enabled:
        return "The agent can retry these outside the sandbox. Set allowUnsandboxedCommands to false."
    return "Only the sandbox holds what a command does. Turn it on, and these commands can stay allowed."
