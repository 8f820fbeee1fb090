"""Decide a read or a write of one file, by a file tool or by a command that names it."""

from __future__ import annotations

import os
import re

from policyfuzz.claude_code.settings.answers import CallAnswer
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.paths import is_under
from policyfuzz.claude_code.settings.rules import PermissionRule, RuleEffect

_SETTINGS_FILE = re.compile(r".*/\.claude/settings(\.local)?\.json")


def restriction(setup: SessionSetup, effect: RuleEffect, tool: str, path: str) -> CallAnswer | None:
    """A deny or ask rule holds if it covers the path or where that leads. `tool` is Read or Edit."""
    for spelling in setup.folders.spellings(path):
        if rules := setup.book.for_path(effect, [tool], spelling):
            return CallAnswer.by(rules[0])
    return None


def _grant(setup: SessionSetup, tool: str, rule_tools: tuple[str, ...], path: str) -> PermissionRule | None:
    """An allow rule must cover both."""
    found = [setup.book.for_path("allow", rule_tools, each) for each in setup.folders.spellings(path)]
    return setup.book.for_whole_tool("allow", tool) or (found[0][0] if all(found) else None)


def read(setup: SessionSetup, path: str, tool: str = "Read") -> CallAnswer:
    if denied := restriction(setup, "deny", "Read", path):
        return denied
    if setup.fences_reads and not setup.fenced.is_working(path):
        return CallAnswer("deny", "reads outside the working folders are blocked", lines=setup.fences_reads.lines)
    if asked := restriction(setup, "ask", "Read", path):
        return asked
    if is_under(setup.folders.shown(path), "/net") and setup.mode.name != "bypassPermissions":
        return CallAnswer("ask", "nothing approves a read from a network path in advance", is_firm=True)
    if setup.folders.is_working(path):
        return CallAnswer("allow", "a read in the working folders needs no rule", lines=setup.lines_adding(path))
    if rule := _grant(setup, tool, ("Read", "Edit"), path):
        return CallAnswer.by(rule)
    return CallAnswer("ask", "no rule allows this read outside the working folders")


def write(setup: SessionSetup, path: str, tool: str = "Edit", *, by_shell: bool = False) -> CallAnswer:
    folders, mode = setup.folders, setup.mode
    if refused := restriction(setup, "deny", "Edit", path) or (None if by_shell else _refusal(setup, path, tool)):
        return refused
    if asked := restriction(setup, "ask", "Edit", path):
        return asked
    is_led_away = mode.name == "auto" and len(folders.spellings(path)) > 1  # no classifier judges that
    if folders.is_protected(path):
        reason = f"{folders.shown(path)} is a protected path, which no allow rule covers"
        return CallAnswer("ask", reason, is_firm=is_led_away and not folders.is_protected_by_name(path))
    if mode.name == "plan" and not by_shell:
        return CallAnswer("deny", "plan mode makes no edits", lines=mode.lines)
    if rule := _grant(setup, tool, ("Edit",), path):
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
    if setup.fences_writes and (not setup.fenced.is_working(path) or _SETTINGS_FILE.fullmatch(path)):
        reason = "writes outside the working folders, and to settings, are blocked"
        return CallAnswer("deny", reason, lines=setup.fences_writes.lines)
    if tool in ("Edit", "Write") and os.path.islink(path):
        return CallAnswer("deny", f"{setup.folders.shown(path)} is a link, and {tool} wants the file that it leads to")
    return None
