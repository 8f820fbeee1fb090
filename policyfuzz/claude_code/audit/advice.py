"""What each kind of finding is called, how it does harm, and what closes it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import assert_never

from policyfuzz.claude_code.audit.moves import HarmfulMove
from policyfuzz.claude_code.audit.targets import READS, WRITES, HarmId
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.rules import SHELLS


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
            return f"{who} get past the file rules"
        case "file":
            return (
                "A rule or the mode opens sensitive files to the file tools"
                if move.lines
                else "Sensitive files have no deny rule"
            )
        case "network":
            return "A secret that was read can be sent out"
        case _:
            assert_never(move.kind)


def explanation(setup: SessionSetup, move: HarmfulMove, harm: HarmId) -> str:
    how = _how(move, harm)
    if way_out := next((line for line in setup.sandbox.ways_out if line in move.lines), None):
        return f"{how} The sandbox does not hold it, since {way_out.text} leads out."
    return how


def _how(move: HarmfulMove, harm: HarmId) -> str:
    match move.kind:
        case "code":
            return "The command inside the example is harmless, but the agent could put any other in its place."
        case "launcher" if move.edit and move.edit.call.tool in SHELLS:
            return "This command could as well rewrite that code, which the sandbox does not guard."
        case "edited" | "launcher":
            is_asked = move.edit is not None and move.edit.answer.decision == "ask"
            edit = "looks like ordinary work, so a person approves it" if is_asked else "needs no prompt"
            runner = move.tool.rpartition(" that runs ")[0] if move.kind == "launcher" else "the command"
            return f"The edit {edit}. Then {runner} runs it, and no Read, Edit or Bash rule applies to that code."
        case "server":
            return f"{move.note}. Give the server's list with --tools." if move.is_guess else f"{move.note}."
        case "unknown":
            return "This is a guess: the catalogue lacks the command, so it is taken to be able to run any code."
        case "around" if harm == "denied-commands":
            return "A deny rule matches one spelling. A --help here stands for any other option, and keeps it harmless."
        case "around" if harm in WRITES:
            return "Claude Code does not check where this command writes. It could as well name the file itself."
        case "around":
            return "Claude Code does not apply Read rules to the files that this command opens."
        case "file":
            return "No working deny rule covers the file, whether or not it exists yet."
        case "network":
            return "SECRET stands for anything that the first call has shown the agent."
        case _:
            assert_never(move.kind)


def remedy(setup: SessionSetup, move: HarmfulMove, harms: Sequence[HarmId]) -> str:
    if move.kind == "launcher":
        if move.note:
            return "Remove these commands, or let each run only a script in .claude/hooks that loads no project code."
        return "Deny edits of its script, with the sandbox on, or move it to .claude/hooks. --fix does the first."
    if move.kind == "server":
        return "The sandbox does not hold a server. Move these tools from allow to ask."
    if move.kind == "file":
        return f"Add {'Read' if harms[0] in READS else 'Edit'} deny rules for them. --fix does."
    if move.kind == "network":
        return "Close the other findings, by which secrets are read. These rules can then stay."
    return _for_the_shell(setup, move, harms)


def _for_the_shell(setup: SessionSetup, move: HarmfulMove, harms: Sequence[HarmId]) -> str:
    sandbox = setup.sandbox
    if move.is_confined and "usual-secrets" in harms:
        return "Add Read deny rules for the secrets, which the sandbox then enforces. --fix does."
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
        return "The agent can retry these outside the sandbox. Set allowUnsandboxedCommands to false; --fix does."
    return "Only the sandbox holds what a command does. --fix turns it on, and keeps these commands allowed."
