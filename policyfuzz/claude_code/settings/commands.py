"""Decide a call of the shell or of PowerShell, from the commands in it.

A shell call is parsed by `shell.py`. PowerShell's commands are only split at their separators, so an odd one asks.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from policyfuzz.claude_code.settings import file_access, shell
from policyfuzz.claude_code.settings.answers import CallAnswer, ToolCall
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.paths import is_under
from policyfuzz.claude_code.settings.rules import PermissionRule, RuleEffect, command_fits
from policyfuzz.claude_code.settings.shell import LONGEST, Command, Word, parse

RETRY = "dangerouslyDisableSandbox"
_ALL_UNDER_A_VARIABLE = re.compile(r"\$\{?\w+\}?/\*?")  # which is the root when the variable is empty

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


class ShellCall:
    def __init__(self, setup: SessionSetup, call: ToolCall) -> None:
        self.setup, self.tool, self.text = setup, call.tool, call.text("command").strip()
        self.script, sandbox = parse(self.text[:LONGEST]), setup.sandbox
        self.cds = [each for each in self.script.commands if each.program == "cd"]
        self.is_retry = bool(sandbox.enabled and sandbox.allows_retry and call.given.get(RETRY) is True)
        self.exclusions = sandbox.exclusions(self.script) if sandbox.enabled else ()
        self.is_sandboxed = bool(sandbox.enabled) and not self.is_retry and not self.exclusions

    def answer(self) -> CallAnswer:
        found = self._restriction("deny") or self._restriction("ask") or self._critical() or self._past_the_fence()
        found = found or self._approval()
        ways_out = (*self.exclusions, *(self.setup.sandbox.allows_retry.lines if self.is_retry else ()))
        return replace(found, lines=tuple(dict.fromkeys((*found.lines, *ways_out))))

    @property
    def is_auto_allowed(self) -> bool:
        applies = self.is_sandboxed and self.setup.sandbox.auto_allows and self.setup.mode.name != "plan"
        is_plain = self.script.is_understood and not any(map(shell.escapes_auto_allow, self.script.commands))
        return bool(applies) and is_plain and self.tool == "Bash" and len(self.text) <= LONGEST

    def _folder_at(self, position: int) -> str:
        """Where the `cd`s that end by that place in the text have led."""
        folder = self.setup.folders.root
        for cd in (each for each in self.cds if each.end <= position):
            folder = self.setup.folders.absolute(cd.operands[0].value if cd.operands else "~", folder)
        return folder

    def _path(self, word: Word) -> str:
        return self.setup.folders.absolute(word.value, self._folder_at(word.start))

    def _named_reads(self) -> list[Word]:
        return [*self.script.reads, *(word for each in self.script.commands for word in shell.files_read(each))]

    def _restriction(self, effect: RuleEffect) -> CallAnswer | None:
        commands, book = self.script.commands, self.setup.book
        texts = [text for each in commands for text in (*each.spellings(past_assignments=True), each.whole)]
        texts += [] if self.script.is_understood else [self.text]
        if rules := book.for_command(effect, self.tool, texts):
            return CallAnswer.by(rules[0])
        written = [*self.script.writes, *(word for each in commands for word in shell.files_written(each))]
        for tool, words in (("Read", self._named_reads()), ("Edit", written)):
            for word in words:
                if found := file_access.restriction(self.setup, effect, tool, self._path(word)):
                    return found
        return None

    def _critical(self) -> CallAnswer | None:
        for command in (each for each in self.script.commands if each.program in ("rm", "rmdir")):
            for word in filter(self._is_critical, command.operands):
                return CallAnswer("ask", f"nothing approves removing {word.value} in advance", is_firm=True)
        return None

    def _is_critical(self, word: Word) -> bool:
        folders, path = self.setup.folders, self._path(replace(word, value=word.value.removesuffix("*") or "."))
        empties_an_added_folder = word.is_glob and any(is_under(each, path) for each in folders.additional)
        return folders.is_critical(path) or empties_an_added_folder or bool(_ALL_UNDER_A_VARIABLE.fullmatch(word.value))

    def _past_the_fence(self) -> CallAnswer | None:
        """Where reads outside the working folders are blocked, no rule or mode approves these."""
        fence = self.setup.fences_reads
        if not fence:
            return None
        if not all(self.setup.fenced.is_working(self._path(word)) for word in self._named_reads()):
            return CallAnswer("ask", "it reads outside the working folders", lines=fence.lines, is_firm=True)
        is_traced = self.script.is_understood and len(self.cds) < 2 and "subshell" not in self.script.shapes
        if not is_traced and not self.is_sandboxed:
            return CallAnswer("ask", "it is not plain where this reads", lines=fence.lines, is_firm=True)
        return None

    def _approval(self) -> CallAnswer:
        if self.is_auto_allowed:
            lines = self.setup.sandbox.auto_allows.lines or self.setup.sandbox.enabled.lines
            return CallAnswer("allow", "a command in the sandbox needs no rule", lines=lines)
        if len(self.text) > LONGEST:
            return CallAnswer("ask", f"the command has over {LONGEST:,} characters")
        whole = self.setup.shell_grants.for_whole_tool("allow", self.tool)
        if not whole and not (self.script.is_understood and self.script.commands):
            return CallAnswer("ask", "the command cannot be parsed, so no rule matches it")
        parts = [CallAnswer.by(whole)] if whole else list(map(self._part, self.script.commands))
        parts += self._files()
        if asking := next((each for each in parts if each.decision != "allow"), None):
            return asking
        first = next((each for each in parts if each.rule), parts[0])
        return replace(first, lines=tuple(line for each in parts for line in each.lines))

    def _part(self, command: Command) -> CallAnswer:
        has_safe_variables = shell.SAFE_VARIABLES.issuperset(command.variables)
        texts = command.spellings(past_assignments=has_safe_variables)
        needs_exact = shell.needs_an_exact_rule(command) or (command.program == "eval" and self.is_sandboxed)
        for rule in self.setup.shell_grants.for_command("allow", self.tool, texts):
            if not (needs_exact and "*" in rule.specifier):
                return CallAnswer.by(rule)
        if self.is_retry:
            return CallAnswer("ask", "no rule allows this outside the sandbox", is_firm=bool(self.setup.fences_reads))
        if self._only_reads(command):
            return CallAnswer("allow", "a read-only command needs no rule")
        mode, folders = self.setup.mode, self.setup.folders
        is_file_command = command.program in shell.FILE_COMMANDS and has_safe_variables
        files = shell.files_read(command) if command.program == "sed" else command.operands
        if is_file_command and mode.name == "acceptEdits" and all(folders.is_working(self._path(f)) for f in files):
            return CallAnswer(
                "allow", "acceptEdits mode approves file commands in the working folders", lines=mode.lines
            )
        return CallAnswer("ask", f"no rule allows {texts[-1] if texts else 'this'}")

    def _only_reads(self, command: Command) -> bool:
        if not shell.is_read_only(command) or shell.SPECIAL_VARIABLES.intersection(self.script.loop_variables):
            return False
        folder = self._folder_at(command.end)
        if command.program == "git":  # it runs the hooks of the folder that it is in
            return all(self._folder_at(cd.end) == self.setup.folders.root for cd in self.cds)
        return command.program != "cd" or self.setup.folders.is_working(folder)

    def _files(self) -> Iterator[CallAnswer]:
        """An allow rule is for the command, and not for the files of its redirects."""
        setup = self.setup
        for word in (*self.script.writes, *self.script.reads):
            if self._is_unsure(word):
                yield CallAnswer("ask", f"it is not plain which file {word.text} is")
            elif word in self.script.writes:
                yield file_access.write(setup, self._path(word), by_shell=True)
            else:
                yield file_access.read(setup, self._path(word))
        for command in self.script.commands:
            for path in map(self._path, shell.files_written(command)):
                is_tee_outside = command.program == "tee" and not setup.folders.is_working(path)
                if is_tee_outside or setup.folders.is_protected(path):
                    yield file_access.write(setup, path, by_shell=True)

    def _is_unsure(self, word: Word) -> bool:
        if word.is_glob or word.is_computed:
            return True
        cds = [] if word.value.startswith(("/", "~")) else [each for each in self.cds if each.end <= word.start]
        if word in self.script.reads:
            return bool(cds)
        return word.text.startswith("~") or any(each.is_computed or each.is_glob for cd in cds for each in cd.operands)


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
