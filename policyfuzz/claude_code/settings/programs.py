"""What Claude Code knows of some programs: which uses only read, and which arguments are files.

The lists of options are in `data/read_only.yaml`.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from policyfuzz.base.text import names_in
from policyfuzz.claude_code.settings.shell import SAFE_VARIABLES, Command, Word
from policyfuzz.documents.reader import read_file

FILE_COMMANDS = names_in("mkdir touch rm rmdir cp sed")  # which acceptEdits approves
_WRITING_OPERANDS = names_in("mkdir touch rm rmdir mv cp tee")
# Each program whose operands are checked as files that it reads, with its options whose values are not files.
_READING_OPERANDS = {
    **dict.fromkeys(names_in("cat wc ls cd file diff cmp comm tac rev nl fold fmt expand uniq base64"), ""),
    **dict.fromkeys(names_in("strings hexdump od pr tsort unexpand md5sum sha1sum sha256sum"), ""),
    **dict.fromkeys(("head", "tail"), "-n -c"),
    "cut": "-d -f -c -b",
    "paste": "-d",
    "column": "-s -c -o",
    "sort": "-t -k",
    "stat": "-c --format",
}
_SEARCH_VALUES = """
    -e -A -B -C -m -d -g -t -T --regexp --include --exclude --exclude-dir --glob --type --max-count --context
"""
# The first operand of these is a pattern or a script, unless an option gives that.
_SCRIPT_FIRST = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "rg", "git grep"), _SEARCH_VALUES),
    "awk": "-F -v",
    "sed": "-e",
    "jq": "--indent --arg --argjson",
}
_SED_PRINTS = re.compile(r"\s*(\d+(,\d+)?)?p\s*(;\s*(\d+(,\d+)?)?p\s*)*")
_SED_REPLACES = re.compile(r"s/(\\[^/]|[^/\\])*/(\\[^/]|[^/\\])*/[gpimIM]*[1-9]?[gpimIM]*")
_GIT_FORMAT = re.compile(r"%|^t?format:|^(oneline|short|medium|full|fuller|reference|email|raw)$")
_OTHER_NAMES = {"egrep": "grep", "fgrep": "grep", "fdfind": "fd"}
_AFTER_XARGS = names_in("echo printf wc grep head tail")


@dataclass(frozen=True)
class ReadOnlyOptions:
    """The options with which a program still counts as read-only. Any other makes it need a rule."""

    switches: frozenset[str]
    with_values: frozenset[str]

    def operands(self, program: str, arguments: Sequence[str]) -> list[str] | None:
        """None if an option is not among these. `xargs` has no options of its own after its first operand."""
        found: list[str] = []
        rest = iter(arguments)
        for word in rest:
            name, equals, attached = word.partition("=")
            if word == "--":
                found += rest
            elif not re.match(r"-.", word):
                found += [word, *rest] if program == "xargs" else [word]
            elif name in self.with_values:
                value = attached if equals else next(rest, None)
                if value is None or not _is_safe_value(program, name, value):
                    return None
            elif not self._is_switch(program, word):
                return None
        return found

    def _is_switch(self, program: str, word: str) -> bool:
        if word[1:].isdigit() and program.startswith("git "):
            return True
        if word[2:].isdigit() and program in ("grep", "rg"):
            return word[:2] in self.with_values
        return word in self.switches or all(f"-{letter}" in self.switches for letter in word[1:])


def _is_safe_value(program: str, option: str, value: str) -> bool:
    if program.startswith("git ") and option in ("--format", "--pretty"):  # another name may come from git's settings
        return "%G" not in value and bool(_GIT_FORMAT.search(value))
    return not value.startswith("-") or (program.startswith("git ") and option == "--sort")


@functools.cache
def _data() -> dict[str, Any]:
    data: dict[str, Any] = read_file(Path(__file__).parents[2] / "data" / "read_only.yaml").data
    return data


@functools.cache
def _options(name: str) -> ReadOnlyOptions:
    entry = _data()["options"][name]
    return ReadOnlyOptions(names_in(entry.get("switches", "")), names_in(entry.get("with_values", "")))


def is_read_only(command: Command) -> bool:
    if not SAFE_VARIABLES.issuperset(command.variables) or {"time", "nice", "nohup", "stdbuf"} & {*command.wrappers}:
        return False
    program, arguments = command.program, command.arguments
    if "xargs" in command.wrappers:
        return program in _AFTER_XARGS
    if " ".join([program, *arguments]) in _data()["exactly"]:
        return True
    if any(each.is_glob for each in command.inner) and program not in _data()["with_wildcards"].split():
        return False
    if program in _data()["with_any_arguments"].split():
        return not any(re.search(r"\$[?$!#]|\|", each.value) and each.is_computed for each in command.inner)
    if program == "jq":
        return _jq_only_reads(arguments)
    if any(re.search(r"[$`]", each) for each in arguments):
        return False
    if program == "sed":
        return _sed_is_understood(command, may_edit=False)
    words, patterns = [_OTHER_NAMES.get(program, program), *arguments], _data()["with_arguments_like"]
    length = next((n for n in (3, 2, 1) if " ".join(words[:n]) in patterns | _data()["options"]), 0)
    name = " ".join(words[:length])
    if name in patterns:
        return bool(re.fullmatch(patterns[name], " ".join(words[length:]), re.DOTALL))
    if any(re.search(r"\{.*(,|\.\.)", each) for each in arguments):
        return False
    operands = _options(name).operands(name, words[length:]) if length else None
    return operands is not None and _operands_only_read(name, operands, arguments)


def _operands_only_read(name: str, operands: list[str], arguments: list[str]) -> bool:
    if name in ("git branch", "git tag"):  # a name makes one, unless it is a pattern or a commit to filter by
        return not operands or bool({"-l", "--list", "--merged", "--no-merged"} & {*arguments})
    if name == "git remote show":
        return "-n" in arguments
    if name == "git reflog":
        return not {"expire", "delete", "exists"} & {*operands}
    if name == "xargs":
        return not operands or operands[0] in _AFTER_XARGS
    if name == "date":
        return all(each.startswith("+") for each in operands)
    if name == "ps":  # e shows the environment, and so does -e beside options that have no dash
        styled = [each for each in operands if each.isalpha()]
        return not styled or not any(re.fullmatch(r"-?[a-zA-Z]*e[a-zA-Z]*", each) for each in arguments)
    if name in ("grep", "rg"):
        return not any("\n" in each for each in arguments)
    return not operands or name not in ("git remote", "git ls-remote", "hostname")


def _jq_only_reads(arguments: list[str]) -> bool:
    first_operand = next((index for index, each in enumerate(arguments) if not each.startswith("-")), len(arguments))
    has_late_option = any(each.startswith("-") for each in arguments[first_operand:])
    is_filter = bool(arguments[first_operand:]) and not has_late_option
    return is_filter and not any(re.search(r"\benv\b|\$ENV\b", each) for each in arguments)


def is_simple_edit(command: Command) -> bool:
    """Whether acceptEdits mode approves it, in the working folders."""
    if "xargs" in command.wrappers or not SAFE_VARIABLES.issuperset(command.variables):
        return False
    return _sed_is_understood(command, may_edit=True) if command.program == "sed" else command.program in FILE_COMMANDS


def _sed_is_understood(command: Command, *, may_edit: bool) -> bool:
    """It prints lines by number, or makes one simple replacement. Only where it `may_edit` can that be in a file."""
    options = {each for each in command.arguments if each.startswith("-")}
    script, *files = [each.value for each in command.operands] or [""]
    if options & {"-n", "--quiet"} and all(re.fullmatch(r"-[nErz]+|--quiet", each) for each in options):
        return bool(_SED_PRINTS.fullmatch(script))
    accepted = {"-E", "-r", *(("-i", "--in-place") if may_edit else ())}
    is_simple = _SED_REPLACES.fullmatch(script) and not re.search(r"[{};\n]", script) and script.isascii()
    return bool(is_simple) and options <= accepted and (may_edit or not files)


def _operands(words: Sequence[Word], with_values: str) -> list[Word]:
    found: list[Word] = []
    rest = iter(words)
    for word in rest:
        if word.value == "--":
            found += rest
        elif word.value in with_values.split():
            next(rest, None)
        elif word.value and not word.value.startswith("-"):
            found.append(word)
    return found


def reads_through_xargs(command: Command) -> bool:
    if command.program == "xargs":  # with options, which are not seen past
        return bool(command.launched) and _names_files(command.launched[0].value)
    return "xargs" in command.wrappers and _names_files(command.program)


def _names_files(program: str) -> bool:
    return program in _READING_OPERANDS or program in _SCRIPT_FIRST


def files_read(command: Command) -> list[Word]:
    """The files that `Read` rules are checked against: those that it names, or else the folder that it searches."""
    is_recursive = command.program == "grep" and any(re.match(r"-[a-zA-Z]*[rR]", each) for each in command.arguments)
    searches = is_recursive or command.program in ("ls", "find", "rg")
    return _files_named(command) or ([Word(".", ".", start=command.end)] if searches else [])


def _files_named(command: Command) -> list[Word]:
    program, words = command.program, command.inner[1:]
    if program == "git" and words:
        program, words = f"git {words[0].value}", words[1:]
    if program in _SCRIPT_FIRST:
        has_option = program != "jq" and any(each.value in ("-e", "-f", "--regexp") for each in words)
        operands = _operands(words, _SCRIPT_FIRST[program])
        return operands if has_option else operands[1:]
    if program == "find":
        words = tuple(each for each in words if each.value not in ("-H", "-L", "-P"))
        start = next((index for index, each in enumerate(words) if each.value.startswith(("-", "(", "!"))), len(words))
        pairs = itertools.pairwise(words)
        return [*words[:start], *(value for option, value in pairs if option.value in ("-path", "-newer"))]
    if program in ("cp", "mv"):
        return _operands(words, "")[:-1]
    if program == "git diff" or program in _READING_OPERANDS:
        return _operands(words, _READING_OPERANDS.get(program, "-S -G"))
    return []


def may_write(command: Command) -> bool:
    if command.program == "sed":  # a script that the client does not understand may
        return not _sed_is_understood(command, may_edit=False)
    return command.program in _WRITING_OPERANDS


def files_written(command: Command) -> list[Word]:
    """The files that a command names and that `Edit` rules and the protected paths are checked against."""
    if not may_write(command):
        return []
    if command.program == "sed":
        return files_read(command)
    files = [each for each in _operands(command.inner[1:], "-m") if each.value != "/dev/null"]
    return files[-1:] if command.program == "cp" else files
