"""Decide a call of the shell or of PowerShell, from the commands in it.

A shell call is parsed by `shell.py`. PowerShell's commands are only split at their separators, so an odd one asks.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from policyfuzz.base.errors import UsageError
from policyfuzz.claude_code.settings import file_access, obstacles, programs, shell
from policyfuzz.claude_code.settings.answers import CallAnswer, ToolCall
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.obstacles import obstacles_in
from policyfuzz.claude_code.settings.paths import has_wildcard, is_under
from policyfuzz.claude_code.settings.rules import PermissionRule, RuleEffect, command_fits
from policyfuzz.claude_code.settings.shell import LONGEST, Command, Word, parse

RETRY = "dangerouslyDisableSandbox"
_ALL_UNDER_A_VARIABLE = re.compile(r"\$\{?\w+\}?/\*?")  # which is the root when the variable is empty
_WILDCARD_ON = re.compile(r"(?<![^/])[^/]*[*?\[].*", re.DOTALL)  # from the first name with a wildcard
_BACK_UP = re.compile(r"[^/.]/+\.\.(/|$)")  # out of a folder, which may be a link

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
        self.setup, self.tool, self.typed = setup, call.tool, call.text("command")
        self.text = self.typed.strip()
        self.script, sandbox = parse(self.text[:LONGEST]), setup.sandbox
        if self.script.is_too_deep:
            raise UsageError(f"the command is nested over {shell.DEEPEST} deep, which is more than can be read")
        self.obstacles = obstacles_in(self.text)
        self.commands = [each for each in self.script.commands if self._counts(each)]
        self.cds = [each for each in self.commands if each.program == "cd"]
        self.is_retry = bool(sandbox.enabled and sandbox.allows_retry and call.given.get(RETRY) is True)
        self.exclusions = sandbox.exclusions(self.script) if sandbox.enabled else ()
        self.is_sandboxed = bool(sandbox.enabled) and not self.is_retry and not self.exclusions

    def _counts(self, command: Command) -> bool:
        """The client passes over an assignment, and a `cd` to the folder that the session is in."""
        folders = self.setup.folders
        targets = command.arguments if command.program == "cd" else []
        stays_put = len(targets) == 1 and ".." not in targets[0] and folders.absolute(targets[0]) == folders.root
        return bool(command.words) and not command.is_inline_text and not stays_put

    def answer(self) -> CallAnswer:
        found = self._restriction("deny") or self._restriction("ask") or self._critical() or self._past_the_fence()
        found = found or self._approval()
        ways_out = (*self.exclusions, *(self.setup.sandbox.allows_retry.lines if self.is_retry else ()))
        return replace(found, lines=tuple(dict.fromkeys((*found.lines, *ways_out))))

    @property
    def is_auto_allowed(self) -> bool:
        applies = self.is_sandboxed and self.setup.sandbox.auto_allows and self.setup.mode.name != "plan"
        if not applies or self.tool != "Bash" or any(each.stops_auto_allow for each in self.obstacles):
            return False
        may_set = not self._files_are_hidden and any(map(obstacles.may_set_a_variable, self.commands))
        return not may_set and not obstacles.removes_unseen(self.commands)

    @property
    def _files_are_hidden(self) -> bool:
        return any(each.hides_files for each in self.obstacles)

    def _folder_at(self, position: int) -> str:
        """Where the `cd`s that end by that place in the text have led."""
        folder = self.setup.folders.root
        for cd in (each for each in self.cds if each.end <= position):
            folder = self.setup.folders.absolute(cd.operands[0].value if cd.operands else "~", folder)
        return folder

    def _path(self, word: Word) -> str:
        return self.setup.folders.absolute(word.value, self._folder_at(word.start))

    def _paths(self, words: Iterable[Word]) -> list[str]:
        """A pattern stands for its folder. After a loose `cd`, a word is also taken from where the session is."""
        fixed = [replace(each, value=_WILDCARD_ON.sub("", each.value)) if each.is_glob else each for each in words]
        paths = [self._path(each) for each in fixed]
        paths += [self.setup.folders.absolute(each.value) for each in fixed if self._has_a_loose_cd]
        return list(dict.fromkeys(paths))

    @functools.cached_property
    def _has_a_loose_cd(self) -> bool:
        """The client is sure where a `cd` leads only if the folder starts with / or ./."""
        return not all(word.value.startswith(("/", "./")) for each in self.cds for word in each.operands)

    @property
    def _denies_reads(self) -> bool:
        """With any such rule, the client asks about a read whose file it cannot place."""
        return any(each.path for each in self.setup.listed("deny", "Read"))

    @functools.cached_property
    def _traced(self) -> list[Command]:
        """The commands whose files are checked. The client sees past `env` for this, and not past `xargs`."""
        direct = (each for each in self.commands if "xargs" not in each.wrappers)
        return [replace(each, words=each.launched) if each.program == "env" else each for each in direct]

    @functools.cached_property
    def _reads(self) -> list[Word]:
        home = [Word("~", "~") for each in self.cds if not each.arguments]
        named = (word for each in self._traced for word in programs.files_read(each))
        return [*self.script.reads, *home, *(each for each in named if each.value != "/dev/stdin")]

    @functools.cached_property
    def _writes(self) -> list[Word]:
        return [*self.script.writes, *(word for each in self._traced for word in programs.files_written(each))]

    def _restriction(self, effect: RuleEffect) -> CallAnswer | None:
        book = self.setup.book
        texts = [text for each in self.script.commands for text in each.restricted_spellings()]
        if rules := book.for_command(effect, self.tool, texts):
            return CallAnswer.by(rules[0])
        if rules := book.for_command(effect, self.tool, [self.script.bare_text]):
            # A pipeline whose parts are all approved is never matched as a whole.
            is_approved = "pipeline" in self.script.shapes and self._by_parts().decision == "allow"
            if not is_approved:
                return CallAnswer.by(rules[0])
        return self._denied_file() if effect == "deny" else self._denied_removal_in_a_script()

    def _denied_file(self) -> CallAnswer | None:
        """Ask rules for files do not hold for the shell."""
        if self._files_are_hidden:
            return None
        written = [each for each in self._writes if not each.is_glob]
        for tool, words in (("Read", self._reads), ("Edit", written)):
            for path in self._paths(words):
                if found := file_access.restriction(self.setup, "deny", tool, path):
                    return found
        return None

    def _denied_removal_in_a_script(self) -> CallAnswer | None:
        """Of all that is inside `sh -c`, the client looks only for this, and only under a rule for the whole tool."""
        shells = (each for each in self.commands if each.program in ("sh", "bash", "zsh") and "-c" in each.arguments)
        inside = (command for each in shells for word in each.operands[:1] for command in parse(word.value).commands)
        texts = [text for each in inside if each.program == "rm" for text in each.restricted_spellings()]
        if texts and self.setup.shell_grants.for_whole_tool("allow", self.tool):
            for rule in self.setup.book.for_command("deny", self.tool, texts):
                return CallAnswer("ask", f"{rule.line.text} denies a command in the script", lines=(rule.line,))
        return None

    def _critical(self) -> CallAnswer | None:
        for command in (each for each in self.commands if each.program in ("rm", "rmdir")):
            for word in filter(self._is_critical, command.operands):
                return CallAnswer("ask", f"nothing approves removing {word.value} in advance", is_firm=True)
        return None

    def _is_critical(self, word: Word) -> bool:
        folders, path = self.setup.folders, self._path(replace(word, value=re.sub(r"(?<![^/])\*$", ".", word.value)))
        empties_an_added_folder = word.is_glob and any(is_under(each, path) for each in folders.additional)
        return folders.is_critical(path) or empties_an_added_folder or bool(_ALL_UNDER_A_VARIABLE.fullmatch(word.value))

    def _past_the_fence(self) -> CallAnswer | None:
        """Where reads outside the working folders are blocked, no rule or mode approves these."""
        fence = self.setup.fences_reads
        if not fence:
            return None
        if not all(self.setup.fenced.is_working(self._path(word)) for word in self._reads):
            return CallAnswer("ask", "it reads outside the working folders", lines=fence.lines, is_firm=True)
        is_traced = self.script.is_understood and len(self.cds) < 2 and "subshell" not in self.script.shapes
        if not is_traced and not self.is_sandboxed:
            return CallAnswer("ask", "it is not plain where this reads", lines=fence.lines, is_firm=True)
        return None

    def _approval(self) -> CallAnswer:
        if self.is_auto_allowed:
            lines = self.setup.sandbox.auto_allows.lines or self.setup.sandbox.enabled.lines
            return CallAnswer("allow", "a command in the sandbox needs no rule", lines=lines)
        if whole := self.setup.shell_grants.for_whole_tool("allow", self.tool):
            paths = [] if self._files_are_hidden else map(self._path, self._writes)
            for path in filter(self.setup.folders.is_protected, paths):
                return self._write(path)
            return CallAnswer.by(whole)
        return self._by_parts()

    def _by_parts(self) -> CallAnswer:
        rules = self.setup.shell_grants.for_command("allow", self.tool, [self.text])
        exact = next((each for each in rules if each.specifier.replace("\\*", "*").strip() == self.text), None)
        if self.obstacles:
            what = self.obstacles[0].what
            return CallAnswer.by(exact) if exact else CallAnswer("ask", f"{what} cannot be checked before it runs")
        if why := self._why_untraced():
            return CallAnswer("ask", why)
        if exact and "pipeline" not in self.script.shapes:
            parts = [CallAnswer.by(exact)]
        elif self.script.commands:
            parts = list(map(self._part, self.commands)) or [CallAnswer("allow", "it runs no program")]
        else:
            return CallAnswer("ask", "no rule matches a text with no command in it")
        parts += self._files()
        if asking := next((each for each in parts if each.decision != "allow"), None):
            return asking
        first = next((each for each in parts if each.rule), parts[0])
        return replace(first, lines=tuple(line for each in parts for line in each.lines))

    def _why_untraced(self) -> str:
        """Why the client cannot follow the command, though it can read it. No rule for a command approves these."""
        if "subshell" in self.script.shapes:
            return "a group in parentheses cannot be checked before it runs"
        if obstacles.runs_in_the_background(self.text):
            return "it goes on running in the background"
        if len(self.cds) > 1:
            return "it changes folder more than once"
        if self.cds and any(each.program == "git" for each in self.commands):
            return "it changes folder, and git runs the hooks of the folder that it is in"
        redirected = (each for each in self.script.reads if not each.value.startswith("/"))
        if self.cds and (self.script.writes or any(map(programs.may_write, self.commands)) or any(redirected)):
            return "it changes folder, so it is not plain which files it uses"
        read = (word for each in self._traced if each.program != "cd" for word in programs.files_read(each))
        if self._has_a_loose_cd and any(not each.value.startswith("/") for each in read) and self._denies_reads:
            return "it changes folder, so its files cannot be checked against the deny rules"
        for command in (each for each in self.commands if each.program in ("cp", "mv")):
            if any(each.startswith("-") for each in command.arguments):
                return f"with options, it is not plain which files {command.program} changes"
        for word in filter(self._is_unsure, (*self._reads, *self._writes)):
            return f"it is not plain which file {word.text} is"
        return ""

    def _operands_of(self, program: str) -> list[Word]:
        return [word for each in self.commands if each.program == program for word in each.operands]

    def _is_unsure(self, word: Word) -> bool:
        value = re.sub(r"^\$HOME\b", "~", word.value) if word.is_computed else word.value
        if _BACK_UP.search(value) or (re.search(r"[$`]", value) and not word.is_computed):
            return True
        if word in self._writes or word in self._operands_of("cp") or word in self.script.reads:
            return has_wildcard(value) or "$" in value or (word in self.script.writes and word.text.startswith("~"))
        return False

    def _part(self, command: Command) -> CallAnswer:
        texts, mode = command.spellings(past_assignments=False), self.setup.mode
        hides_reads = programs.reads_through_xargs(command) and self._denies_reads
        for rule in self.setup.shell_grants.for_command("allow", self.tool, texts):
            sees_past_xargs = "*" in rule.specifier and not hides_reads and not programs.may_write(command)
            if "xargs" not in command.wrappers or sees_past_xargs or command_fits(rule.specifier, texts[0]):
                return CallAnswer.by(rule)
        if self.is_retry:
            return CallAnswer("ask", "no rule allows this outside the sandbox", is_firm=bool(self.setup.fences_reads))
        if programs.is_read_only(command) and not hides_reads:
            free = CallAnswer("allow", "a read-only command needs no rule")
        elif mode.name == "acceptEdits" and programs.is_simple_edit(command):
            free = CallAnswer("allow", "acceptEdits mode approves file commands", lines=mode.lines)
        else:
            return CallAnswer("ask", f"no rule allows {texts[-1]}")
        if self.is_sandboxed or obstacles.is_plain(self.typed):
            return free
        return CallAnswer("ask", f"no rule allows {texts[-1]}, which needs one in a command that is not plain")

    def _files(self) -> Iterator[CallAnswer]:
        """A rule for a command lets it change files in the working folders, but not redirect to them."""
        folders = self.setup.folders
        for word in (*self._writes, *self._operands_of("cp")):
            path = self._path(word)
            if word in self.script.writes or folders.is_protected(path) or not folders.is_working(path):
                yield self._write(path)
        for path in self._paths(each for each in self._reads if each not in self._writes):
            if not folders.is_working(path) or self.setup.lines_adding(path):
                yield file_access.read(self.setup, path)

    def _write(self, path: str) -> CallAnswer:
        return file_access.write(self.setup, path, by_shell=True)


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
