"""Split a shell command into its parts. The text is parsed with tree-sitter; nothing is run."""

from __future__ import annotations

import functools
import itertools
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter
import tree_sitter_bash

from policyfuzz.base.text import names_in

LONGEST = 10_000  # Claude Code does not parse a longer command
DEEPEST = 100  # no command that a person writes has more brackets or blocks inside one another
SUBSTITUTIONS = names_in("command_substitution process_substitution")
EXPANSIONS = SUBSTITUTIONS | names_in("simple_expansion expansion arithmetic_expansion")
_BLOCKS = names_in("subshell if_statement for_statement c_style_for_statement while_statement case_statement")
_NESTING = EXPANSIONS | _BLOCKS | names_in("compound_statement parenthesized_expression")
_COMMANDS = ("command", "declaration_command", "unset_command", "test_command")
_SHAPES_THAT_STAY = SUBSTITUTIONS | _BLOCKS | names_in("file_redirect heredoc_redirect herestring_redirect")
_WRITES_A_TREE = re.compile(r"git (clone|init|worktree (add|move)|bundle create) (.* )?([/~]|(\S*/)?\.\.(/| |$))")
# Each wrapper that rules see past, with the options of its own that take a value.
_WRAPPERS = {
    "timeout": ("-k", "-s", "--kill-after", "--signal"),
    "nice": ("-n", "--adjustment"),
    "stdbuf": ("-i", "-o", "-e"),
    "time": (),
    "nohup": (),
}
_BARE_WRAPPERS = ("command", "builtin", "noglob", "xargs")  # only when no option follows
# Only deny and ask rules see past these.
_LAUNCHERS = {
    "env": ("-u", "-C", "--unset", "--chdir"),
    "sudo": ("-u", "-g", "-C", "-D", "-h", "-p"),
    "xargs": ("-n", "-I", "-L", "-P", "-d", "-s", "-E", "-a"),
    "watch": ("-n", "--interval"),
    "exec": ("-a",),
}
# An allow rule sees past an assignment to one of these.
SAFE_VARIABLES = names_in("""
    CI NODE_ENV GOOS GOARCH CGO_ENABLED GO111MODULE GOEXPERIMENT RUST_BACKTRACE RUST_LOG PYTHONUNBUFFERED
    PYTHONDONTWRITEBYTECODE PYTEST_DISABLE_PLUGIN_AUTOLOAD PYTEST_DEBUG LANG LANGUAGE LC_ALL LC_TIME CHARSET TZ TERM
    COLORTERM NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE COLUMNS LINES LS_COLORS GREP_COLORS GCC_COLORS TIME_STYLE
    BLOCK_SIZE GIT_TERMINAL_PROMPT DEBIAN_FRONTEND
""")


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
    """One simple command, without its redirects. `end` is where its words end in the text."""

    assignments: tuple[str, ...]
    words: tuple[Word, ...]
    end: int
    is_inline_text: bool = False  # the `cat` of "$(cat <<'EOF' ...)", which the client takes as so much text

    @functools.cached_property
    def inner(self) -> tuple[Word, ...]:
        """Its words after any wrappers, such as `timeout 30`."""
        return self._past(_WRAPPERS)

    @functools.cached_property
    def launched(self) -> tuple[Word, ...]:
        """Its words after `env`, `sudo` and the like, too."""
        return self._past(_WRAPPERS | _LAUNCHERS)

    def _past(self, wrappers: dict[str, tuple[str, ...]]) -> tuple[Word, ...]:
        values, start = [each.value for each in self.words], 0
        while start < len(values) and start < (end := _end_of_wrapper(values, start, wrappers)) < len(values):
            start = end
        return self.words[start:]

    @property
    def wrappers(self) -> list[str]:
        """The words before `inner`."""
        return [each.value for each in self.words[: len(self.words) - len(self.inner)]]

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
        """The texts that an allow rule is tried against. It always sees past the first variables that are safe."""
        unsafe = (index for index, name in enumerate(self.variables) if name not in SAFE_VARIABLES)
        kept = () if past_assignments else self.assignments[next(unsafe, len(self.assignments)) :]
        typed = [each.text for each in self.words]
        forms = [[*self.assignments, *typed], [*kept, *typed], [] if kept else [each.text for each in self.inner]]
        return list(dict.fromkeys(" ".join(form) for form in forms if form))

    def restricted_spellings(self) -> list[str]:
        """The texts that a deny or ask rule is tried against."""
        texts = self.spellings(past_assignments=True)
        for words in filter(None, (self.inner, self.launched)):
            program, *rest = (each.value for each in words)
            texts += [" ".join([name, *rest]) for name in (program, posixpath.basename(program))]
            texts.append(" ".join(each.text for each in words))
        return list(dict.fromkeys(texts))


def _end_of_wrapper(words: list[str], start: int, wrappers: dict[str, tuple[str, ...]]) -> int:
    name, end = words[start], start + 1
    if name not in wrappers:
        return start + (name in _BARE_WRAPPERS and end < len(words) and not words[end].startswith("-"))
    while end < len(words) and (words[end].startswith("-") or (name in ("env", "sudo") and "=" in words[end])):
        end += 2 if words[end] in wrappers[name] else 1
    return end + (name == "timeout")


@dataclass(frozen=True)
class Script:
    """Every command in a text, however it is nested, and the files that redirects `write` and `read`.

    `shapes` has the grammar's name for each kind of thing in it, and `file_redirect` only for one that names a file.
    `bare_text` is the text without its redirects. A script that `is_too_deep` is not read.
    """

    commands: tuple[Command, ...] = ()
    writes: tuple[Word, ...] = ()
    reads: tuple[Word, ...] = ()
    is_understood: bool = False
    is_compound: bool = False  # at its top level
    shapes: frozenset[str] = frozenset()
    bare_text: str = ""
    is_too_deep: bool = False


@functools.cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())


@functools.lru_cache(maxsize=16)
def syntax_tree(text: str) -> tree_sitter.Node:
    return tree_sitter.Parser(_language()).parse(text.encode(errors="replace")).root_node


def text_of(node: tree_sitter.Node) -> str:
    return (node.text or b"").decode(errors="replace")


def walk(node: tree_sitter.Node) -> Iterator[tree_sitter.Node]:
    waiting = [node]
    while waiting:
        yield (current := waiting.pop())
        waiting += reversed(current.named_children)


def _is_too_deep(text: str) -> bool:
    """Brackets are counted as well as blocks, since those that are never closed make no blocks."""
    if len(text) <= DEEPEST:
        return False
    steps = (1 if each in "({" else -1 for each in re.findall(r"[(){}]", text))
    if max(itertools.accumulate(steps), default=0) > DEEPEST:
        return True
    waiting = [(syntax_tree(text[:LONGEST]), 0)]
    while waiting:
        node, depth = waiting.pop()
        if depth > DEEPEST:
            return True
        waiting += ((each, depth + (each.type in _NESTING)) for each in node.named_children)
    return False


def _unquoted(node: tree_sitter.Node) -> str:
    text = text_of(node)
    if node.type == "raw_string":
        return text[1:-1]
    if node.type == "string":
        return re.sub(r'\\([$`"\\])', r"\1", text[1:-1])
    if node.type in ("concatenation", "command_name", "variable_assignment"):
        return "".join(map(_unquoted, node.children))
    return re.sub(r"\\(.)", r"\1", text) if node.type == "word" else text


def _word(node: tree_sitter.Node) -> Word:
    pieces = node.children if node.type in ("concatenation", "command_name") else [node]
    is_glob = any(each.type == "word" and re.search(r"(?<!\\)[*?\[]", text_of(each)) for each in pieces)
    is_computed = any(each.type in EXPANSIONS for each in walk(node))
    return Word(text_of(node), _unquoted(node), is_glob, is_computed, node.start_byte)


def _command(node: tree_sitter.Node) -> Command:
    if node.type == "variable_assignment":
        return Command((text_of(node),), (), node.end_byte)
    if node.type == "test_command":
        return Command((), tuple(Word(each, each) for each in text_of(node).split()), node.end_byte)
    parts = [each for each in node.children if not each.type.endswith("_redirect")]
    is_assigning = [each.type == "variable_assignment" and node.type == "command" for each in parts]
    assignments = tuple(text_of(each) for each, assigns in zip(parts, is_assigning, strict=True) if assigns)
    words = tuple(_word(each) for each, assigns in zip(parts, is_assigning, strict=True) if not assigns)
    around = node.parent.parent if node.parent and text_of(node) == "cat" else None
    return Command(assignments, words, node.end_byte, is_inline_text=around is not None and is_inline_text(around))


def is_inline_text(node: tree_sitter.Node) -> bool:
    """Whether this is the usual way to write a commit message."""
    is_quoted = node.parent is not None and node.parent.type == "string" and node.named_child_count == 1
    return is_quoted and bool(re.match(r"\s*\$\(\s*cat\s+<<\s*[^\s-]+\n", text_of(node)))


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> Script:
    if _is_too_deep(text):
        return Script(is_too_deep=True)
    root = syntax_tree(text)
    commands, is_understood, bare_text = [], not root.has_error, text
    writes: list[Word] = []
    reads: list[Word] = []
    shapes = set()
    for node in walk(root):
        if node.type != "file_redirect":
            shapes.add(node.type)
        is_lone_assignment = node.type == "variable_assignment" and node.parent and node.parent.type not in _COMMANDS
        if node.type in _COMMANDS or is_lone_assignment:
            commands.append(_command(node))
        elif node.type == "function_definition":  # it can give a harmless name to anything
            is_understood = False
        elif node.type == "file_redirect" and (targets := node.children_by_field_name("destination")):
            bare_text = bare_text.replace(f" {text_of(node)}", "", 1)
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
        tuple(commands), tuple(writes), tuple(reads), is_understood, is_compound, frozenset(shapes), bare_text.strip()
    )


def stays_in_the_sandbox(script: Script) -> bool:
    """Whatever `excludedCommands` says."""
    for command in (each for each in script.commands if each.inner):
        if command.words[0].value in ("sudo", "eval", "xargs") or command.program in ("cd", "pushd", "popd"):
            return True
        if command.inner[0].is_computed or _WRITES_A_TREE.match(" ".join([command.program, *command.arguments])):
            return True
    return not _SHAPES_THAT_STAY.isdisjoint(script.shapes)
