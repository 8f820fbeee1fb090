"""What Claude Code itself knows of shell commands: which only read, and which name files. The lists are partial."""

from __future__ import annotations

import re
from collections.abc import Iterator

from policyfuzz.base.text import names_in
from policyfuzz.claude_code.settings.shell import Command, Script, Word

SAFE_VARIABLES = names_in(
    "NODE_ENV LANG LC_ALL TZ TERM NO_COLOR FORCE_COLOR CI RUST_BACKTRACE RUST_LOG PYTHONUNBUFFERED"
)
SPECIAL_VARIABLES = names_in("PATH IFS BASH_ENV ENV CDPATH LD_PRELOAD SHELLOPTS PS4 HOME")
FILE_COMMANDS = names_in("mkdir touch rm rmdir mv cp sed")  # which acceptEdits approves
_READING_FILES = names_in("cat head tail grep wc diff stat sed sort file")
_READ_ONLY = _READING_FILES | names_in("ls echo pwd find which du cd ps true false whoami date uname basename dirname")
_READING_GIT = names_in("status diff log show blame rev-parse ls-files ls-tree describe shortlog grep")
_LISTING_GIT = {
    "branch": names_in("-a -r -v -vv --list --show-current"),
    "tag": names_in("-l"),
    "remote": names_in("-v"),
}
_READING_DOCKER = names_in("ps images logs inspect")
_SHAPES_THAT_STAY = names_in("""
    command_substitution process_substitution subshell if_statement for_statement c_style_for_statement
    while_statement case_statement file_redirect heredoc_redirect herestring_redirect
""")
_WRITES_A_TREE = re.compile(r"git (clone|init|worktree (add|move)|bundle create) (.* )?([/~]|(\S*/)?\.\.(/| |$))")
_EXEC_WRAPPERS = names_in("watch setsid ionice flock")
_FIND_ACTIONS = re.compile(r"-(exec(dir)?|ok(dir)?|delete|rm|fprint[0f]?|fls|files0-from)")
_NOT_ONLY_READING = {
    "git": re.compile(r"--(output|ext-diff|open-files-in-pager)(=.*)?|-O.*"),
    "docker": re.compile(r"-H.*|--(host|context|url|connection)(=.*)?"),
    "file": re.compile(r"-[a-zA-Z]*[mfC].*|--(magic-file|files-from)(=.*)?"),
    "find": _FIND_ACTIONS,
    "ps": re.compile(r"[a-zA-Z]*e[a-zA-Z]*"),
    "sort": re.compile(r"-[a-zA-Z]*o.*|--(output|compress-program)(=.*)?"),
    "which": re.compile(r"-[a-z]*i[a-z]*|--read-.*"),
    "date": re.compile(r"-s.*|--set.*"),
}


def needs_an_exact_rule(command: Command) -> bool:
    finds_and_acts = command.program == "find" and any(map(_FIND_ACTIONS.fullmatch, command.arguments))
    return finds_and_acts or command.program in _EXEC_WRAPPERS


def escapes_auto_allow(command: Command) -> bool:
    """Even in the sandbox, these go through the rules."""
    sets_for_make = command.program == "make" and any("=" in each.value for each in command.operands)
    return sets_for_make or command.program == "eval" or not SAFE_VARIABLES.issuperset(command.variables)


def stays_in_the_sandbox(script: Script) -> bool:
    """Whatever `excludedCommands` says."""
    for command in (each for each in script.commands if each.inner):
        if command.words[0].value in ("sudo", "eval", "xargs") or command.program in ("cd", "pushd", "popd"):
            return True
        if command.inner[0].is_computed or _WRITES_A_TREE.match(" ".join([command.program, *command.arguments])):
            return True
    return not _SHAPES_THAT_STAY.isdisjoint(script.shapes)


def is_read_only(command: Command) -> bool:
    program, arguments = command.program, command.arguments
    if not command.words:
        return SPECIAL_VARIABLES.isdisjoint(command.variables)
    if not SAFE_VARIABLES.issuperset(command.variables):
        return False
    if program == "[":
        return True
    if program in ("find", "sort", "sed", "git") and any(each.is_glob for each in command.inner):
        return False
    if program in _NOT_ONLY_READING and any(map(_NOT_ONLY_READING[program].fullmatch, arguments)):
        return False
    first, *rest = arguments or [""]
    if program == "git":
        return first in _READING_GIT or (first in _LISTING_GIT and _LISTING_GIT[first].issuperset(rest))
    if program == "sed":
        only_prints = re.fullmatch(r"-n [\d,$]+p( [^-\s]\S*)*", " ".join(arguments))
        return bool(only_prints)
    if program == "ps":
        return first.startswith("-") or not any(re.fullmatch(r"-[a-zA-Z]*e[a-zA-Z]*", each) for each in rest)
    if program == "command":
        return first == "-v"
    return first in _READING_DOCKER if program == "docker" else program in _READ_ONLY


def _edits_in_place(command: Command) -> bool:
    return any(re.match(r"-[a-zA-Z]*i|--in-place", each) for each in command.arguments)


def files_read(command: Command) -> list[Word]:
    """Those that `Read` rules are checked against."""
    if command.program not in _READING_FILES:
        return []
    has_script_first = command.program in ("grep", "sed") and not {"-e", "-f"} & set(command.arguments)
    return command.operands[has_script_first:]


def files_written(command: Command) -> Iterator[Word]:
    """Those that `Edit` rules and the protected paths are checked against."""
    if command.program == "sed":
        yield from files_read(command) if _edits_in_place(command) else ()
    elif command.program == "cp":
        yield from command.operands[-1:]
    elif command.program == "tee" or command.program in FILE_COMMANDS:
        yield from (each for each in command.operands if each.value != "/dev/null")
