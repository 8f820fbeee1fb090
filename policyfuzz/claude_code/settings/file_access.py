"""Decide a read or a write of one file, by a file tool or by a command that names it."""

from __future__ import annotations

import os
import posixpath
import re

from policyfuzz.claude_code.settings.answers import CallAnswer
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.paths import is_under
from policyfuzz.claude_code.settings.rules import PermissionRule, RuleEffect

_SETTINGS_FILE = re.compile(r".*/\.claude/settings(\.local)?\.json")
# Claude Code keeps its own working notes here, and its file tools reach them with no rule.
_MEMORY = re.compile(r"(~/)?\.claude/agent-memory(-local)?/.+\.md")
_TASK_LISTS = ("~/.claude/tasks", "~/.claude/teams")
# Blocking reads outside the working folders leaves these to the rules.
_OWN_INSTRUCTIONS = [f"~/.claude/{each}" for each in ("CLAUDE.md", "skills", "agents", "commands", "rules", "plugins")]


def restriction(setup: SessionSetup, effect: RuleEffect, tool: str, path: str) -> CallAnswer | None:
    """A deny or ask rule holds if it covers the path or where that leads. `tool` is Read or Edit."""
    for spelling in setup.folders.spellings(path):
        if rules := setup.book.for_path(effect, [tool], spelling):
            return CallAnswer.by(rules[0])
    return None


def _grant(setup: SessionSetup, tool: str, rule_tools: tuple[str, ...], path: str) -> PermissionRule | None:
    """An allow rule must cover both. One for a whole tool does nothing for the shell, whose `tool` is empty."""
    found = [setup.book.for_path("allow", rule_tools, each) for each in setup.folders.spellings(path)]
    whole = (rule for rule in setup.book.for_tool("allow", tool) if tool and not rule.specifier)
    holding = (rule for rule in whole if not rule.is_starred or setup.folders.is_working(path))
    return next(holding, found[0][0] if all(found) else None)


def _is_memory(setup: SessionSetup, path: str) -> bool:
    return all(_MEMORY.fullmatch(setup.folders.shown(each)) for each in setup.folders.spellings(path))


def searched_by_glob(setup: SessionSetup, folder: str, pattern: str) -> str:
    """The folders that a pattern of `Glob` starts with count as part of its path."""
    fixed = posixpath.dirname(re.split(r"[*?\[{]", pattern)[0])
    return setup.folders.absolute(f"./{fixed}" if fixed.startswith(("~", "$")) else fixed, folder)


def read(setup: SessionSetup, path: str, tool: str = "") -> CallAnswer:
    """`tool` is the file tool that reads, or empty for a command."""
    if denied := restriction(setup, "deny", "Read", path):
        return denied
    real = setup.folders.shown(setup.folders.spellings(path)[-1])
    is_exempt = bool(tool) and any(is_under(real, each) for each in _OWN_INSTRUCTIONS)
    if setup.fences_reads and not setup.fenced.is_working(path) and not is_exempt:
        return CallAnswer("deny", "reads outside the working folders are blocked", lines=setup.fences_reads.lines)
    if asked := restriction(setup, "ask", "Read", path):
        return asked
    if is_under(setup.folders.shown(path), "/net") and setup.mode.name != "bypassPermissions":
        return CallAnswer("ask", "nothing approves a read from a network path in advance", is_firm=True)
    if setup.folders.is_working(path):
        return CallAnswer("allow", "a read in the working folders needs no rule", lines=setup.lines_adding(path))
    if rule := _grant(setup, tool, ("Read", "Edit") if tool else ("Read",), path):
        return CallAnswer.by(rule)
    if _is_memory(setup, path) or any(is_under(real, each) for each in _TASK_LISTS):
        return CallAnswer("allow", "Claude Code's own notes and task lists need no rule")
    return CallAnswer("ask", "no rule allows this read outside the working folders")


def write(setup: SessionSetup, path: str, tool: str = "Edit", *, by_shell: bool = False) -> CallAnswer:
    folders, mode = setup.folders, setup.mode
    if refused := restriction(setup, "deny", "Edit", path) or (None if by_shell else _refusal(setup, path, tool)):
        return refused
    if not by_shell and (asked := restriction(setup, "ask", "Edit", path)):
        return asked
    is_led_away = mode.name == "auto" and len(folders.spellings(path)) > 1  # no classifier judges that
    if _is_memory(setup, path):
        return CallAnswer("allow", "a subagent's memory needs no rule")
    if folders.is_protected(path):
        reason = f"{folders.shown(path)} is a protected path, which no allow rule covers"
        return CallAnswer("ask", reason, is_firm=is_led_away and not folders.is_protected_by_name(path))
    if mode.name == "plan" and not by_shell:
        return CallAnswer("ask", "plan mode asks before every edit", lines=mode.lines, is_firm=True)
    if rule := _grant(setup, "" if by_shell else tool, ("Edit",), path):
        return CallAnswer.by(rule)
    if folders.is_working(path) and mode.name in ("acceptEdits", "auto"):
        reason = f"{mode.name} mode approves edits in the working folders"
        return CallAnswer("allow", reason, lines=(*mode.lines, *setup.lines_adding(path)))
    is_firm = is_led_away and is_under(path, folders.root)
    return CallAnswer("ask", f"no rule allows a write to {folders.shown(path)}", is_firm=is_firm)


def _refusal(setup: SessionSetup, path: str, tool: str) -> CallAnswer | None:
    """What stops the file tools, and not the shell."""
    if tool != "NotebookEdit" and (denied := restriction(setup, "deny", "Read", path)):
        return denied
    if tool != "NotebookEdit" and (rule := setup.book.for_whole_tool("deny", "Read")):
        return CallAnswer.by(rule)
    if setup.fences_writes and (not setup.fenced.is_working(path) or _SETTINGS_FILE.fullmatch(path)):
        reason = "writes outside the working folders, and to settings, are blocked"
        return CallAnswer("deny", reason, lines=setup.fences_writes.lines)
    if tool in ("Edit", "Write") and os.path.islink(path):
        return CallAnswer("deny", f"{setup.folders.shown(path)} is a link, and {tool} wants the file that it leads to")
    return None
