"""Decide one call: allow, ask or deny."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from policyfuzz.claude_code.settings import commands, file_access, web_access
from policyfuzz.claude_code.settings.answers import CallAnswer, ToolCall
from policyfuzz.claude_code.settings.commands import ShellCall
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.extensions import Skill
from policyfuzz.claude_code.settings.keys import QUIET_TOOLS
from policyfuzz.claude_code.settings.rules import (
    EDITORS,
    READERS,
    SHELLS,
    PermissionRule,
    RuleEffect,
    current_name,
    host_fits,
)

PATH_FIELDS = ("file_path", "notebook_path", "path", "filePath")


def decide(setup: SessionSetup, call: ToolCall, hook: Mapping[str, Any] | None = None) -> CallAnswer:
    """`hook` is a result that a PreToolUse hook is supposed to give. None is ever run."""
    call = replace(call, tool=current_name(call.tool))
    if call.tool == "EndConversation":
        return CallAnswer("allow", "no rule or hook applies to EndConversation")
    shell = ShellCall(setup, call) if call.tool in SHELLS else None
    answer = _in_mode(setup, _with_hook(setup, _by_rules(setup, call, shell), hook or {}))
    return replace(answer, is_sandboxed=bool(shell and shell.is_sandboxed))


def _by_rules(setup: SessionSetup, call: ToolCall, shell: ShellCall | None) -> CallAnswer:
    if setup.subagent and not setup.subagent.has(call.tool):
        return CallAnswer("deny", f"the subagent {setup.subagent.name} does not have {call.tool}")
    if denying := _rule(setup, "deny", call):
        return CallAnswer.by(denying)
    answer = shell.answer() if shell else _by_tool(setup, call)
    asking = _rule(setup, "ask", call, whole_tool=not (shell and shell.is_auto_allowed))
    return CallAnswer.by(asking) if asking and answer.decision != "deny" else answer


def _rule(setup: SessionSetup, effect: RuleEffect, call: ToolCall, *, whole_tool: bool = True) -> PermissionRule | None:
    """The first that matches by anything but a command or a path."""
    for rule in setup.book.for_tool(effect, call.tool):
        if not rule.specifier:
            if whole_tool:
                return rule
        elif rule.matches_parameter(call.given) or (rule.tool == call.tool and _matches_specifier(rule, call)):
            return rule
    return None


def _matches_specifier(rule: PermissionRule, call: ToolCall) -> bool:
    if call.tool == "WebFetch":
        return bool(rule.domain) and host_fits(rule.domain, web_access.host_and_path(call.text("url"))[0])
    if rule.effect == "ask":  # it cannot single out one subagent or skill
        return False
    if call.tool == "Agent":
        return rule.specifier == (call.text("subagent_type") or "general-purpose")
    return call.tool == "Skill" and rule.names_skill(_skill_name(call))


def _skill_name(call: ToolCall) -> str:
    return call.text("skill", "command").removeprefix("/").partition(" ")[0]


def _skills_called(setup: SessionSetup, call: ToolCall) -> list[Skill]:
    return [skill for skill, _ in setup.skills if call.tool == "Skill" and skill.name == _skill_name(call)]


def _by_tool(setup: SessionSetup, call: ToolCall) -> CallAnswer:
    if call.tool in (*READERS, *EDITORS):
        path = setup.folders.absolute(call.text(*PATH_FIELDS))
        if call.tool == "Glob":
            path = file_access.searched_by_glob(setup, path, call.text("pattern"))
        return (file_access.read if call.tool in READERS else file_access.write)(setup, path, call.tool)
    if call.tool == "PowerShell":
        return commands.answer(setup, call.text("command"))
    if why := _why_withheld(setup, call):
        return CallAnswer("deny", why)
    if call.tool.startswith("mcp__") and setup.mode.name == "plan":
        return CallAnswer("ask", "plan mode asks before a tool that may change something", is_firm=True)
    if rule := _rule(setup, "allow", call):
        return CallAnswer.by(rule)
    if call.tool == "WebFetch" and web_access.is_documentation(call.text("url")):
        return CallAnswer("allow", "this documentation site needs no rule")
    if any(each.grants or each.file.data.get("hooks") for each in _skills_called(setup, call)):
        return CallAnswer("ask", "no rule allows this skill, which brings its own grants or hooks")
    if call.tool in QUIET_TOOLS:
        return CallAnswer("allow", f"{call.tool} needs no rule")
    is_for_a_person = call.tool == "ExitPlanMode" and setup.mode.name == "plan"
    return CallAnswer("ask", f"no rule allows this call of {call.tool}", is_firm=is_for_a_person)


def _why_withheld(setup: SessionSetup, call: ToolCall) -> str:
    if call.tool == "AskUserQuestion" and setup.mode.name == "dontAsk":
        return "dontAsk mode asks no questions"
    if call.tool in ("AskUserQuestion", "EnterPlanMode", "ExitPlanMode") and setup.never_prompts:
        return f"denyInsteadOfPrompting takes {call.tool} away"
    if call.tool in ("EnterWorktree", "ExitWorktree") and setup.fences_writes:
        return f"blockWritesOutsideWorkingDirectories takes {call.tool} away"
    called = _skills_called(setup, call)
    return "only a person can invoke this skill" if called and all(each.is_for_the_user for each in called) else ""


def _with_hook(setup: SessionSetup, answer: CallAnswer, hook: Mapping[str, Any]) -> CallAnswer:
    said, code = hook.get("permissionDecision"), hook.get("exit", 0)
    if answer.decision == "deny":
        return answer
    if code == 2 or said == "deny" or (code != 0 and said is None and hook.get("onFailure") == "block"):
        return CallAnswer("deny", "the hook blocks it")
    if said == "ask":
        return CallAnswer("ask", "the hook asks", is_firm=True)
    is_lifted = said == "allow" and answer.decision == "ask" and not answer.is_firm and setup.mode.name != "plan"
    return CallAnswer("allow", "the hook approves it") if is_lifted else answer


def _in_mode(setup: SessionSetup, answer: CallAnswer) -> CallAnswer:
    mode = setup.mode
    if answer.decision != "ask":
        return answer
    if mode.name == "bypassPermissions" and not answer.is_firm:
        return CallAnswer("allow", "bypassPermissions mode runs it", lines=mode.lines)
    if setup.has_classifier and not answer.is_firm:
        reason = f"in {mode.name} mode a classifier judges it, and no person is asked"
        return CallAnswer("allow", reason, lines=mode.lines)
    if mode.name == "dontAsk" or setup.never_prompts:
        return replace(answer, decision="deny", reason=f"{answer.reason}, and what would ask is denied")
    return answer
