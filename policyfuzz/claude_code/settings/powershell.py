"""Decide a call of PowerShell. Its commands are split at their separators and not parsed, so an odd one asks."""

from __future__ import annotations

import re

from policyfuzz.claude_code.settings.answers import CallAnswer
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.rules import PermissionRule, RuleEffect, command_fits

_COMMAND = re.compile(r"""(?:'[^']*'|"[^"$`]*"|[^|;&\n(){}])+""")
_ALIASES = {
    "get-childitem": ("gci", "ls", "dir"),
    "get-content": ("gc", "cat", "type"),
    "remove-item": ("ri", "rm", "rmdir", "del", "erase", "rd"),
    "copy-item": ("cpi", "cp", "copy"),
    "move-item": ("mi", "mv", "move"),
    "set-location": ("sl", "cd", "chdir"),
    "write-output": ("echo", "write"),
    "invoke-expression": ("iex",),
    "invoke-webrequest": ("iwr",),
    "invoke-restmethod": ("irm",),
}


def answer(setup: SessionSetup, text: str) -> CallAnswer:
    commands = [each.strip().lower() for each in _COMMAND.findall(text) if each.strip()]
    effects: tuple[RuleEffect, ...] = ("deny", "ask")
    for effect in effects:
        for command in commands:
            if rule := _rule(setup, effect, command):
                return CallAnswer.by(rule)
    rules = [_rule(setup, "allow", command) for command in commands]
    if rules and rules[0] and all(rules):
        return CallAnswer.by(rules[0])
    return CallAnswer("ask", "no rule allows each part of this command")


def _rule(setup: SessionSetup, effect: RuleEffect, command: str) -> PermissionRule | None:
    name, space, rest = command.partition(" ")
    cmdlet = next((cmdlet for cmdlet, aliases in _ALIASES.items() if name in aliases), name)
    for rule in setup.book.for_tool(effect, "PowerShell"):
        if any(command_fits(rule.specifier.lower() or "*", each) for each in (command, cmdlet + space + rest)):
            return rule
    return None
