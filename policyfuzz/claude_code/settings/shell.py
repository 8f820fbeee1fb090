"""Split a shell command into its parts, and tell what Claude Code itself knows about each.

The text is parsed with tree-sitter; nothing is run or expanded. Claude Code knows some commands as ones that only read,
and some as ones that name files. Our lists of those are partial.
"""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter
import tree_sitter_bash

from policyfuzz.base.text import names_in

LONGEST = 10_000  # Claude Code does not parse a longer command
_COMMANDS = ("command", "declaration_command", "unset_command", "test_command")
_EXPANSIONS = {"simple_expansion", "expansion", "command_substitution", "process_substitution", "arithmetic_expansion"}
# Each wrapper that rules see past, with the options of its own that take a value.
_WRAPPERS = {
    "timeout": ("-k", "-s", "--kill-after", "--signal"),
    "nice": ("-n", "--adjustment"),
    "stdbuf": ("-i", "-o", "-e"),
    "time": (),
    "nohup": (),
}
_BARE_WRAPPERS = ("command", "builtin", "noglob", "xargs")  # only when no option follows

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


@dataclass(frozen=True)
class Word:
    """One word of a shell command.

    `text` is as it was typed, and `value` has no quotes. One that `is_computed` holds a variable or a command.
    """

    text: str
    value: str
    is_glob: bool = False
    is_computed: bool = False
    start: int = 0  # its place in the text


@dataclass(frozen=True)
class Command:
    """One simple command. `whole` is its text with any redirects, and `end` is where its own words end."""

    assignments: tuple[str, ...]
    words: tuple[Word, ...]
    whole: str
    end: int

    @functools.cached_property
    def inner(self) -> tuple[Word, ...]:
        """Its words after any wrappers, such as `timeout 30`."""
        words = self.words
        while words and (length := _wrapper_length([each.value for each in words])) and words[length:]:
            words = words[length:]
        return words

    @property
    def program(self) -> str:
        return self.inner[0].value if self.inner else ""

    @property
    def arguments(self) -> list[str]:
        return [each.value for each in self.inner[1:]]

    @property
    def operands(self) -> list[Word]:
        return [each for each in self.inner[1:] if not each.value.startswith("-")]

    @property
    def variables(self) -> list[str]:
        return [re.split(r"[+\[=]", each)[0] for each in self.assignments]

    def spellings(self, *, past_assignments: bool) -> list[str]:
        """The texts that a rule is tried against."""
        typed = [each.text for each in self.words]
        forms = [[*self.assignments, *typed]]
        if past_assignments:
            forms += [typed, [each.text for each in self.inner]]
        return list(dict.fromkeys(" ".join(form) for form in forms if form))


def _wrapper_length(words: list[str]) -> int:
    if words[0] in _BARE_WRAPPERS:
        return int(len(words) > 1 and not words[1].startswith("-"))
    if words[0] not in _WRAPPERS:
        return 0
    length = 1
    while length < len(words) and words[length].startswith("-"):
        length += 2 if words[length] in _WRAPPERS[words[0]] else 1
    return length + (words[0] == "timeout")


@dataclass(frozen=True)
class Script:
    """Every command in a text, however deeply it is nested, and the files that redirects `write` and `read`.

    `shapes` has the grammar's name for each kind of thing in it, and `file_redirect` only for one that names a file.
    """

    commands: tuple[Command, ...]
    writes: tuple[Word, ...]
    reads: tuple[Word, ...]
    loop_variables: tuple[str, ...]
    is_understood: bool
    is_compound: bool  # at its top level
    shapes: frozenset[str]


@functools.cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())


def _text(node: tree_sitter.Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _walk(node: tree_sitter.Node) -> Iterator[tree_sitter.Node]:
    waiting = [node]
    while waiting:
        yield (current := waiting.pop())
        waiting += reversed(current.named_children)


def _word(node: tree_sitter.Node) -> Word:
    text, parts = _text(node), list(_walk(node))
    try:
        value = "".join(shlex.split(text))
    except ValueError:
        value = text
    is_glob = any(each.type == "word" and re.search(r"(?<!\\)[*?\[]", _text(each)) for each in parts)
    return Word(text, value, is_glob, any(each.type in _EXPANSIONS for each in parts), node.start_byte)


def _command(node: tree_sitter.Node) -> Command:
    is_redirected = node.parent is not None and node.parent.type == "redirected_statement"
    whole = _text(node.parent if node.parent and is_redirected else node)
    if node.type == "variable_assignment":
        return Command((_text(node),), (), whole, node.end_byte)
    if node.type == "test_command":
        return Command((), tuple(Word(each, each) for each in _text(node).split()), whole, node.end_byte)
    parts = [each for each in node.children if not each.type.endswith("_redirect")]
    assigning = [each for each in parts if each.type == "variable_assignment" and node.type == "command"]
    words = tuple(_word(each) for each in parts if each not in assigning)
    return Command(tuple(map(_text, assigning)), words, whole, node.end_byte)


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> Script:
    root = tree_sitter.Parser(_language()).parse(text.encode(errors="replace")).root_node
    commands, variables, is_understood = [], [], not root.has_error
    writes: list[Word] = []
    reads: list[Word] = []
    shapes = set()
    for node in _walk(root):
        if node.type != "file_redirect":
            shapes.add(node.type)
        is_lone_assignment = node.type == "variable_assignment" and node.parent and node.parent.type not in _COMMANDS
        if node.type in _COMMANDS or is_lone_assignment:
            commands.append(_command(node))
        elif node.type == "for_statement" and (variable := node.child_by_field_name("variable")):
            variables.append(_text(variable))
        elif node.type == "function_definition":  # it can give a harmless name to anything
            is_understood = False
        elif node.type == "file_redirect" and (targets := node.children_by_field_name("destination")):
            is_understood &= len(targets) == 1  # the grammar takes later arguments for more targets
            sign, target = next(each.type for each in node.children if not each.is_named), _word(targets[0])
            if sign.endswith("&") and re.fullmatch(r"\d+|-", target.value):
                continue
            shapes.add(node.type)
            if target.value != "/dev/null":
                (writes if ">" in sign else reads).append(target)
    top = [each.child_by_field_name("body") if each.type == "redirected_statement" else each for each in root.children]
    is_compound = len(root.named_children) > 1 or any(each and each.type in ("list", "pipeline") for each in top)
    return Script(
        tuple(commands), tuple(writes), tuple(reads), tuple(variables), is_understood, is_compound, frozenset(shapes)
    )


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
    """The files that a command names and that `Read` rules are checked against."""
    if command.program not in _READING_FILES:
        return []
    has_script_first = command.program in ("grep", "sed") and not {"-e", "-f"} & set(command.arguments)
    return command.operands[has_script_first:]


def files_written(command: Command) -> Iterator[Word]:
    """The files that a command names and that `Edit` rules and the protected paths are checked against."""
    if command.program == "sed":
        yield from files_read(command) if _edits_in_place(command) else ()
    elif command.program == "cp":
        yield from command.operands[-1:]
    elif command.program == "tee" or command.program in FILE_COMMANDS:
        yield from (each for each in command.operands if each.value != "/dev/null")
