"""Split a shell command into its parts, with tree-sitter. Nothing is run or expanded."""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter
import tree_sitter_bash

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


@dataclass(frozen=True)
class Word:
    """`text` is as it was typed, and `value` has no quotes. One that `is_computed` holds a variable or a command."""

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
