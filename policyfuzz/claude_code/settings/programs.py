"""What Claude Code knows of some programs: which uses only read, and which arguments are files.

The lists of options are in `data/read_only.yaml`.
"""

from __future__ import annotations

import functools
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
    **dict.fromkeys(names_in("strings hexdump od md5sum sha1sum sha256sum"), ""),
    **dict.fromkeys(("head", "tail"), "-n -c"),
    "cut": "-d -f -c -b",
    "paste": "-d",
    "column": "-s -c -o",
    "sort": "-t -k",
    "stat": "-c --format",
}
_SEARCH_VALUES = "-A -B -C -m -d -g -t -T --include --exclude --exclude-dir --glob --type --max-count --context"
# The first operand of these is a pattern or a script, unless an option gives that.
_SCRIPT_FIRST = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "rg", "git grep"), _SEARCH_VALUES),
    "awk": "-F -v",
    "sed": "",
    "jq": "--indent",
}
_SED_PRINTS = re.compile(r"\s*(\d+(,\d+)?)?p\s*(;\s*(\d+(,\d+)?)?p\s*)*")
_SED_REPLACES = re.compile(r"s/(\\[^/]|[^/\\])*/(\\[^/]|[^/\\])*/[gpimIM]*[1-9]?[gpimIM]*")
_AFTER_XARGS = names_in("echo printf wc grep head tail")


@dataclass(frozen=True)
class ReadOnlyOptions:
    """The options with which a program still counts as read-only. Any other makes it need a rule."""

    switches: frozenset[str]
    with_values: frozenset[str]

    def operands(self, program: str, arguments: Sequence[str]) -> list[str] | None:
        """None if an option is not among these. `xargs` has no options of its own after its first operand."""
        found, rest = [], iter(arguments)
        for word in rest:
            name, equals, _ = word.partition("=")
            if word == "--":
                found += rest
            elif not re.match(r"-[-\w]", word):
                found += [word, *rest] if program == "xargs" else [word]
            elif name in self.with_values:
                value = "" if equals else next(rest, "-")
                if value.startswith("-") and name != "--sort":
                    return None
            elif not self._is_switch(program, word):
                return None
        return found

    def _is_switch(self, program: str, word: str) -> bool:
        if word[1:].isdigit() and program.startswith("git "):
            return True
        if word[2:].isdigit() and program in ("grep", "egrep", "fgrep", "rg"):
            return word[:2] in self.with_values
        return word in self.switches or all(f"-{letter}" in self.switches for letter in word[1:])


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
        return not any(re.search(r"\$[?$!#]", each.value) and each.is_computed for each in command.inner)
    if program == "jq":
        return _jq_only_reads(arguments)
    if any(re.search(r"[$`]|\{.*(,|\.\.)", each) for each in arguments):
        return False
    if program == "sed":
        return _sed_is_understood(command, may_edit=False)
    if pattern := _data()["with_arguments_like"].get(program):
        return bool(re.fullmatch(pattern, " ".join(arguments), re.DOTALL))
    words = ["grep" if program in ("egrep", "fgrep") else program, *arguments]
    length = next((n for n in (3, 2, 1) if " ".join(words[:n]) in _data()["options"]), 0)
    name = " ".join(words[:length])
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
    if name == "ps":  # e shows the environment
        return not any(each.isalpha() and "e" in each for each in operands)
    if name == "grep":
        return not any("\n" in each for each in arguments)
    return not operands or name not in ("git remote", "git ls-remote", "hostname")


def _jq_only_reads(arguments: list[str]) -> bool:
    first_operand = next((index for index, each in enumerate(arguments) if not each.startswith("-")), len(arguments))
    has_late_option = any(each.startswith("-") for each in arguments[first_operand:])
    return not has_late_option and not any(re.search(r"\benv\b|\$ENV\b", each) for each in arguments)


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
    found, rest = [], iter(words)
    for word in rest:
        if word.value == "--":
            found += rest
        elif word.value in with_values.split():
            next(rest, None)
        elif word.value and not word.value.startswith("-"):
            found.append(word)
    return found


def files_read(command: Command) -> list[Word]:
    """The files that a command names and that `Read` rules are checked against."""
    program, words = command.program, command.inner[1:]
    if program == "git" and words:
        program, words = f"git {words[0].value}", words[1:]
    if program in _SCRIPT_FIRST:
        values = [each.value for each in words]
        has_option = program != "jq" and bool({"-e", "-f", "--regexp"} & {*values})
        named_values = 2 * (values.count("--arg") + values.count("--argjson"))
        return _operands(words, f"{_SCRIPT_FIRST[program]} {'' if program == 'jq' else '-e --regexp'}")[
            (not has_option) + named_values :
        ]
    if program == "find":
        start = next((index for index, each in enumerate(words) if each.value.startswith(("-", "(", "!"))), len(words))
        pairs = zip(words, words[1:], strict=False)
        return [*words[:start], *(value for option, value in pairs if option.value in ("-path", "-newer"))]
    if program in ("cp", "mv"):
        return _operands(words, "")[:-1]
    if program == "git diff" or program in _READING_OPERANDS:
        return _operands(words, _READING_OPERANDS.get(program, "-S -G"))
    return []


def files_written(command: Command) -> list[Word]:
    """The files that a command names and that `Edit` rules and the protected paths are checked against."""
    if command.program == "sed":  # a script that the client does not understand may write
        return [] if _sed_is_understood(command, may_edit=False) else files_read(command)
    if command.program not in _WRITING_OPERANDS:
        return []
    files = [each for each in _operands(command.inner[1:], "-m") if each.value != "/dev/null"]
    return files[-1:] if command.program == "cp" else files
