"""Decide a read or a write of one file, by a file tool or by a command that names it."""

from __future__ import annotations

from policyfuzz.formats.claude_code.answers import Answer
from policyfuzz.formats.claude_code.rules import Effect, Rule, rule_for_path
from policyfuzz.formats.claude_code.setup import Setup


def restriction(setup: Setup, effect: Effect, tool: str, path: str) -> Answer | None:
    """A deny or ask rule holds if it covers the path or where that leads. `tool` is Read or Edit."""
    rules = setup.listed(effect, tool)
    found = next(filter(None, (rule_for_path(rules, each) for each in setup.folders.spellings(path))), None)
    return Answer.by(found) if found else None


def grant(setup: Setup, tools: tuple[str, ...], path: str) -> Rule | None:
    """An allow rule must cover both."""
    rules = [rule for rule in setup.listed("allow") if rule.tool in tools]
    found = [rule_for_path(rules, each) for each in setup.folders.spellings(path)]
    return found[0] if all(found) else None


def _whole_tool(setup: Setup, effect: Effect, tool: str) -> Rule | None:
    return next((rule for rule in setup.listed(effect) if rule.covers_tool(tool)), None)


def read(setup: Setup, path: str, tool: str = "Read") -> Answer:
    is_working = setup.folders.is_working(path)
    if denied := restriction(setup, "deny", "Read", path):
        return denied
    if setup.fences_reads and not is_working:
        return Answer("deny", "reads outside the working folders are blocked", lines=setup.fences_reads.lines)
    if asked := restriction(setup, "ask", "Read", path):
        return asked
    if is_working:
        return Answer("allow", "a read in the working folders needs no rule")
    if rule := _whole_tool(setup, "allow", tool) or grant(setup, ("Read", "Edit"), path):
        return Answer.by(rule)
    return Answer("ask", "no rule allows this read outside the working folders")


def write(setup: Setup, path: str, tool: str = "Edit", *, by_shell: bool = False) -> Answer:
    is_working, mode = setup.folders.is_working(path), setup.mode
    for denying in ("Edit", *(() if tool == "NotebookEdit" or by_shell else ["Read"])):
        if denied := restriction(setup, "deny", denying, path):
            return denied
    if setup.fences_writes and not is_working and not by_shell:
        return Answer("deny", "writes outside the working folders are blocked", lines=setup.fences_writes.lines)
    if asked := restriction(setup, "ask", "Edit", path):
        return asked
    if setup.folders.is_protected(path):
        return Answer("ask", f"{setup.folders.shown(path)} is a protected path, which no allow rule covers")
    if mode.name == "plan" and not by_shell:
        return Answer("deny", "plan mode makes no edits", lines=mode.lines)
    if rule := _whole_tool(setup, "allow", tool) or grant(setup, ("Edit",), path):
        return Answer.by(rule)
    if is_working and mode.name in ("acceptEdits", "auto"):
        return Answer("allow", f"{mode.name} mode approves edits in the working folders", lines=mode.lines)
    return Answer("ask", f"no rule allows a write to {setup.folders.shown(path)}")
