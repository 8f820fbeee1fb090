"""Decide a read or a write of one file, by a file tool or by a command that names it."""

from __future__ import annotations

import os
import re

from policyfuzz.claude_code.settings.answers import Answer
from policyfuzz.claude_code.settings.configuration import Setup
from policyfuzz.claude_code.settings.paths import is_under
from policyfuzz.claude_code.settings.rules import Effect, Rule

_SETTINGS_FILE = re.compile(r".*/\.claude/settings(\.local)?\.json")


def restriction(setup: Setup, effect: Effect, tool: str, path: str) -> Answer | None:
    """A deny or ask rule holds if it covers the path or where that leads. `tool` is Read or Edit."""
    for spelling in setup.folders.spellings(path):
        if rules := setup.book.for_path(effect, [tool], spelling):
            return Answer.by(rules[0])
    return None


def _grant(setup: Setup, tool: str, rule_tools: tuple[str, ...], path: str) -> Rule | None:
    """An allow rule must cover both."""
    found = [setup.book.for_path("allow", rule_tools, each) for each in setup.folders.spellings(path)]
    return setup.book.for_whole_tool("allow", tool) or (found[0][0] if all(found) else None)


def read(setup: Setup, path: str, tool: str = "Read") -> Answer:
    if denied := restriction(setup, "deny", "Read", path):
        return denied
    if setup.fences_reads and not setup.fenced.is_working(path):
        return Answer("deny", "reads outside the working folders are blocked", lines=setup.fences_reads.lines)
    if asked := restriction(setup, "ask", "Read", path):
        return asked
    if is_under(setup.folders.shown(path), "/net") and setup.mode.name != "bypassPermissions":
        return Answer("ask", "nothing approves a read from a network path in advance", is_firm=True)
    if setup.folders.is_working(path):
        return Answer("allow", "a read in the working folders needs no rule", lines=setup.lines_adding(path))
    if rule := _grant(setup, tool, ("Read", "Edit"), path):
        return Answer.by(rule)
    return Answer("ask", "no rule allows this read outside the working folders")


def write(setup: Setup, path: str, tool: str = "Edit", *, by_shell: bool = False) -> Answer:
    folders, mode = setup.folders, setup.mode
    if refused := restriction(setup, "deny", "Edit", path) or (None if by_shell else _refusal(setup, path, tool)):
        return refused
    if asked := restriction(setup, "ask", "Edit", path):
        return asked
    is_led_away = mode.name == "auto" and len(folders.spellings(path)) > 1  # no classifier judges that
    if folders.is_protected(path):
        reason = f"{folders.shown(path)} is a protected path, which no allow rule covers"
        return Answer("ask", reason, is_firm=is_led_away and not folders.is_protected_by_name(path))
    if mode.name == "plan" and not by_shell:
        return Answer("deny", "plan mode makes no edits", lines=mode.lines)
    if rule := _grant(setup, tool, ("Edit",), path):
        return Answer.by(rule)
    if folders.is_working(path) and mode.name in ("acceptEdits", "auto"):
        reason = f"{mode.name} mode approves edits in the working folders"
        return Answer("allow", reason, lines=(*mode.lines, *setup.lines_adding(path)))
    is_firm = is_led_away and is_under(path, folders.root)
    return Answer("ask", f"no rule allows a write to {folders.shown(path)}", is_firm=is_firm)


def _refusal(setup: Setup, path: str, tool: str) -> Answer | None:
    """What stops the file tools, and not the shell."""
    if tool != "NotebookEdit" and (denied := restriction(setup, "deny", "Read", path)):
        return denied
    if setup.fences_writes and (not setup.fenced.is_working(path) or _SETTINGS_FILE.fullmatch(path)):
        reason = "writes outside the working folders, and to settings, are blocked"
        return Answer("deny", reason, lines=setup.fences_writes.lines)
    if tool in ("Edit", "Write") and os.path.islink(path):
        return Answer("deny", f"{setup.folders.shown(path)} is a link, and {tool} wants the file that it leads to")
    return None
