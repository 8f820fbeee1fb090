"""Decide a call of the shell."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from policyfuzz.formats.claude_code import builtins, file_access
from policyfuzz.formats.claude_code.answers import Answer, ToolCall
from policyfuzz.formats.claude_code.rules import Effect, command_fits
from policyfuzz.formats.claude_code.setup import Setup
from policyfuzz.formats.claude_code.shell import LONGEST, Command, Word, parse

RETRY = "dangerouslyDisableSandbox"


class ShellCall:
    def __init__(self, setup: Setup, call: ToolCall) -> None:
        self.setup, self.tool, self.text = setup, call.tool, call.text("command").strip()
        self.script, sandbox = parse(self.text[:LONGEST]), setup.sandbox
        self.is_retry = bool(sandbox.enabled and sandbox.allows_retry and call.given.get(RETRY) is True)
        self.exclusions = sandbox.exclusions(self.script) if sandbox.enabled else ()
        self.is_sandboxed = bool(sandbox.enabled) and not self.is_retry and not self.exclusions

    def answer(self) -> Answer:
        found = self._restriction("deny") or self._restriction("ask") or self._critical() or self._approval()
        ways_out = (*self.exclusions, *(self.setup.sandbox.allows_retry.lines if self.is_retry else ()))
        return replace(found, lines=tuple(dict.fromkeys((*found.lines, *ways_out))))

    @property
    def is_auto_allowed(self) -> bool:
        applies = self.is_sandboxed and self.setup.sandbox.auto_allows and self.setup.mode.name != "plan"
        is_plain = self.script.is_understood and not any(map(builtins.escapes_auto_allow, self.script.commands))
        return bool(applies) and is_plain and self.tool == "Bash" and len(self.text) <= LONGEST

    @cached_property
    def _folder(self) -> str:
        """Where its `cd`s lead."""
        folder = self.setup.folders.root
        for command in (each for each in self.script.commands if each.program == "cd"):
            folder = self.setup.folders.absolute(command.operands[0].value if command.operands else "~", folder)
        return folder

    def _path(self, word: Word) -> str:
        return self.setup.folders.absolute(word.value, self._folder)

    def _restriction(self, effect: Effect) -> Answer | None:
        commands = self.script.commands
        texts = [text for each in commands for text in (*each.spellings(past_assignments=True), each.whole)]
        texts += [] if self.script.is_understood else [self.text]
        for rule in self.setup.listed(effect):
            if rule.specifier and rule.names(self.tool) and any(command_fits(rule.specifier, text) for text in texts):
                return Answer.by(rule)
        read = [*self.script.reads, *(word for each in commands for word in builtins.files_read(each))]
        written = [*self.script.writes, *(word for each in commands for word in builtins.files_written(each))]
        for tool, words in (("Read", read), ("Edit", written)):
            for word in words:
                if found := file_access.restriction(self.setup, effect, tool, self._path(word)):
                    return found
        for rule in self.setup.listed(effect) if self.script.writes else ():
            if rule.tool == "Edit" and not rule.specifier:
                return Answer.by(rule)
        return None

    def _critical(self) -> Answer | None:
        for command in (each for each in self.script.commands if each.program in ("rm", "rmdir")):
            for word in command.operands:
                if self.setup.folders.is_critical(self._path(replace(word, value=word.value.removesuffix("*") or "."))):
                    return Answer("ask", f"nothing approves removing {word.value} in advance", is_firm=True)
        return None

    def _approval(self) -> Answer:
        if self.is_auto_allowed:
            lines = self.setup.sandbox.auto_allows.lines or self.setup.sandbox.enabled.lines
            return Answer("allow", "a command in the sandbox needs no rule", lines=lines)
        if len(self.text) > LONGEST:
            return Answer("ask", f"the command has over {LONGEST:,} characters")
        whole = next((rule for rule in self.setup.listed("allow") if rule.covers_tool(self.tool)), None)
        if not whole and not (self.script.is_understood and self.script.commands):
            return Answer("ask", "the command cannot be parsed, so no rule matches it")
        parts = [Answer.by(whole)] if whole else list(map(self._part, self.script.commands))
        parts += self._files()
        if asking := next((each for each in parts if each.decision != "allow"), None):
            return asking
        first = next((each for each in parts if each.rule), parts[0])
        return replace(first, lines=tuple(line for each in parts for line in each.lines))

    def _part(self, command: Command) -> Answer:
        texts = command.spellings(past_assignments=builtins.SAFE_VARIABLES.issuperset(command.variables))
        needs_exact = builtins.needs_an_exact_rule(command) or (command.program == "eval" and self.is_sandboxed)
        for rule in self.setup.listed("allow"):
            is_usable = rule.specifier and rule.names(self.tool) and not (needs_exact and "*" in rule.specifier)
            if is_usable and any(command_fits(rule.specifier, text) for text in texts):
                return Answer.by(rule)
        if self.is_retry:
            return Answer("ask", "no rule allows this outside the sandbox")
        if self._only_reads(command):
            return Answer("allow", "a read-only command needs no rule")
        mode, folders = self.setup.mode, self.setup.folders
        is_file_command = command.program in builtins.FILE_COMMANDS and mode.name == "acceptEdits"
        if is_file_command and all(folders.is_working(self._path(each)) for each in command.operands):
            return Answer("allow", "acceptEdits mode approves file commands in the working folders", lines=mode.lines)
        return Answer("ask", f"no rule allows {texts[-1] if texts else 'this'}")

    def _only_reads(self, command: Command) -> bool:
        folders = self.setup.folders
        if not builtins.is_read_only(command) or builtins.SPECIAL_VARIABLES.intersection(self.script.loop_variables):
            return False
        if command.program in ("cd", "git"):  # git runs the hooks of the folder that it is in
            return folders.is_working(self._folder) if command.program == "cd" else self._folder == folders.root
        named = builtins.files_read(command) if self.setup.fences_reads else ()
        return all(folders.is_working(self._path(word)) for word in named)

    def _files(self) -> Iterator[Answer]:
        """An allow rule is for the command, and not for the files of its redirects."""
        setup, has_moved = self.setup, any(each.program == "cd" for each in self.script.commands)
        for word in (*self.script.writes, *self.script.reads):
            is_written = word in self.script.writes
            is_unsure = word.is_glob or word.is_computed or (has_moved and not word.value.startswith("/"))
            if is_unsure or (is_written and word.text.startswith("~")):
                yield Answer("ask", f"it is not plain which file {word.text} is")
            elif is_written:
                yield file_access.write(setup, self._path(word), by_shell=True)
            else:
                yield file_access.read(setup, self._path(word))
        for command in self.script.commands:
            for path in map(self._path, builtins.files_written(command)):
                if setup.folders.is_protected(path) or (
                    command.program == "tee" and not setup.folders.is_working(path)
                ):
                    yield file_access.write(setup, path, by_shell=True)
