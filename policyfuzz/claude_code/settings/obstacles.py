"""What keeps Claude Code from approving a shell command by its usual checks.

- A command that *is plain* has only words, quotes, lists, pipes and simple redirects. Outside the sandbox, only there
  does a part go without a rule for being read-only, or for being a file command in acceptEdits mode.
- An *obstacle* is something whose effect it cannot tell before the command runs. No rule with a wildcard then matches.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from policyfuzz.base.text import names_in
from policyfuzz.claude_code.settings.shell import (
    EXPANSIONS,
    LONGEST,
    SAFE_VARIABLES,
    Command,
    Script,
    is_inline_text,
    parse,
    syntax_tree,
    text_of,
    walk,
)

_SINGLE_QUOTED = r"'[^']*'"
_QUOTED = re.compile(rf"""\\.|(?<!\S)#.*|{_SINGLE_QUOTED}|"(?:\\.|[^"\\])*\"""")
_PLAIN_PIECE = re.compile(rf"""\\[^\n]|{_SINGLE_QUOTED}|"(?:\\.|\$(?=")|[^"\\$`])*\"""")
_NOT_PLAIN = re.compile(r"[^\w \t@+%,:^./*?#=~&|;<>-]|(?<![^\s;&|])[#=~]|&>|\|&|<<|;\s*$", re.ASCII)
_PLAIN_SHAPES = names_in("""
    program list pipeline command command_name word number string string_content raw_string concatenation
    redirected_statement file_redirect file_descriptor
""")
# It knows that the shell sets these, though not to what, and accepts them inside a longer quoted text.
_SHELL_VARIABLES = names_in("""
    HOME PWD OLDPWD USER LOGNAME SHELL PATH HOSTNAME UID EUID PPID RANDOM SECONDS LINENO TMPDIR BASH_VERSION SHLVL
    ? $ ! # 0 -
""")
_SPECIAL_VARIABLES = names_in("PATH IFS BASH_ENV ENV CDPATH LD_PRELOAD SHELLOPTS PS4 HOME")
_RUN_OTHER_COMMANDS = names_in("eval source . exec trap alias watch setsid ionice flock")
_FIND_ACTIONS = re.compile(r"-(exec(dir)?|ok(dir)?|delete|rm|fprint[0f]?|fls|files0-from)")
_JQ_FILES = re.compile(r"-[a-zA-Z]*[fL].*|--(from-file|rawfile|slurpfile|library-path)(=.*)?")
_AWK_RUNS = re.compile(r'\bsystem\s*\(|(?<!\|)\|\s*("|getline)|^(-f|--file)')
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl")
_BLOCKS = {
    "compound_statement": "a group in braces",
    "case_statement": "a case statement",
    "c_style_for_statement": "a counting loop",
}
_EXPANDED = {
    "expansion": "a variable in braces",
    "process_substitution": "a command that is used as a file",
    "ansi_c_string": "text with escape codes",
    "brace_expression": "a brace pattern",
}


@dataclass(frozen=True)
class Obstacle:
    """One that `hides_files` also keeps the command's files from being checked against the deny rules."""

    what: str
    stops_auto_allow: bool = True
    hides_files: bool = True


@functools.lru_cache(maxsize=4096)
def is_plain(text: str) -> bool:
    script = parse(text)
    is_timed = any("time" in each.wrappers for each in script.commands)
    return script.shapes <= _PLAIN_SHAPES and not is_timed and not _NOT_PLAIN.search(_PLAIN_PIECE.sub("x", text))


@functools.lru_cache(maxsize=4096)
def obstacles_in(text: str) -> tuple[Obstacle, ...]:
    script = parse(text[:LONGEST])
    if len(text) > LONGEST:
        return (Obstacle(f"a command of over {LONGEST:,} characters"),)
    if not script.is_understood:
        return (Obstacle("a command that cannot be parsed"),)
    in_commands = (each for command in script.commands for each in _in_command(command))
    return (*_in_text(text), *_in_syntax(syntax_tree(text), script), *in_commands)


def runs_in_the_background(text: str) -> bool:
    return "&" in text and any(each.type == "&" for node in walk(syntax_tree(text)) for each in node.children)


def _in_text(text: str) -> Iterator[Obstacle]:
    """The client looks for these before it parses, so it finds them in a here-document too."""
    if re.search(r"\\[ \t]|[^\s\\]\\\n", text):
        yield Obstacle("a backslash before a space")
    if re.search(r"[\0-\x08\x0b-\x1f\x7f]", text):
        yield Obstacle("a control character")
    if re.search(r"""\{[^}]*['"]""", _QUOTED.sub(lambda found: found[0].replace("{", " "), text)):
        yield Obstacle("a quote after an opening brace")
    if re.search(r"(?<![^\s;&|])=[A-Za-z_]", text):
        yield Obstacle("a word that starts with =")


def _in_syntax(root: Node, script: Script) -> Iterator[Obstacle]:
    # A variable that holds the output of a command is treated as that output.
    lone = [each.assignments[0].partition("=") for each in script.commands if each.assignments and not each.words]
    outputs = {name for name, _, value in lone if value.lstrip('"').startswith(("$(", "`"))}
    looping = {text_of(each.children[1]) for each in walk(root) if each.type == "for_statement"}
    looping |= {each.value for command in script.commands if command.program == "read" for each in command.operands}
    if _SPECIAL_VARIABLES & {*looping, *(name for name, _, _ in lone)}:
        yield Obstacle("a change to a variable that the shell itself uses")
    for node in walk(root):
        if node.type in _BLOCKS:
            yield Obstacle(_BLOCKS[node.type])
        elif node.type in _EXPANDED:
            yield Obstacle(_EXPANDED[node.type], stops_auto_allow=False)
        elif node.type == "heredoc_redirect":
            yield from _in_heredoc(node)
        elif node.type == "concatenation" and _expands_braces(node):
            yield Obstacle("a brace pattern", stops_auto_allow=False)
        elif node.type == "arithmetic_expansion" and re.search(r"[A-Za-z_]", text_of(node)):
            yield Obstacle("arithmetic on a variable", stops_auto_allow=False)
        elif node.type == "command_substitution":
            if not (_is_amid_text(node) or _is_stored(node) or is_inline_text(node)):
                yield Obstacle("a nested command", stops_auto_allow=False)
        elif node.type == "simple_expansion":
            name = text_of(node).strip().removeprefix("$")
            is_traced = name in _SHELL_VARIABLES | outputs and (_is_amid_text(node) or _is_stored(node))
            if name != "HOME" and not is_traced:
                yield Obstacle("a variable", stops_auto_allow=name in looping | outputs)
        elif node.type == "string" and re.search(r"(?<!\\)\$\w+(\[|:[A-Za-z&])", _own_text(node)):
            yield Obstacle("a variable before [ or :")


def _own_text(string: Node) -> str:
    return "".join(text_of(each) for each in string.children if each.type != "command_substitution")


def _is_amid_text(node: Node) -> bool:
    around = node.parent
    if around is None or around.type != "string":
        return False
    return any(each.type not in EXPANSIONS for each in around.named_children)


def _is_stored(node: Node) -> bool:
    around = node.parent.parent if node.parent and node.parent.type == "string" else node.parent
    return around is not None and around.type in ("variable_assignment", "for_statement")


def _expands_braces(node: Node) -> bool:
    text, is_open = text_of(node), any(each.type == "word" and "{" in text_of(each) for each in node.children)
    return bool(re.search(r"\{[^{}\s]*(,|\.\.)[^{}\s]*\}", text) or (is_open and re.search(r",|\.\.", text)))


def _in_heredoc(node: Node) -> Iterator[Obstacle]:
    marker = next((text_of(each) for each in node.children if each.type == "heredoc_start"), "")
    name = re.escape(marker.strip("'\"\\"))
    if "<<-" not in text_of(node) and re.search(rf"\n[ \t]+{name}\b", text_of(node)):
        yield Obstacle("an end marker that is indented")
    if not marker.startswith(("'", '"', "\\")):
        around = node.parent.parent if node.parent else None
        is_nested = around is not None and around.type == "command_substitution"
        yield Obstacle("a here-document whose end marker has no quotes", stops_auto_allow=is_nested)
    for each in node.named_children:
        if not each.type.startswith("heredoc_") and each.type != "file_descriptor":
            yield Obstacle("more after the start of a here-document", stops_auto_allow=each.type == "file_redirect")


def _in_command(command: Command) -> Iterator[Obstacle]:
    program, arguments = command.program, command.arguments
    if command.inner and command.inner[0].is_computed:
        yield Obstacle("a program whose name is computed")
    if program not in ("[", "[[") and any(each.text == "=" for each in command.words):
        yield Obstacle("a lone =")
    if any(re.search(r"\n\s*#", each.value) and not each.is_computed for each in command.words):
        yield Obstacle("a quoted line that starts with #", stops_auto_allow=False, hides_files=False)
    if program in _RUN_OTHER_COMMANDS:
        yield Obstacle(f"what {program} runs", hides_files=False)
    elif program == "find" and any(_FIND_ACTIONS.fullmatch(each.value) or each.is_glob for each in command.inner):
        yield Obstacle("what find runs or changes", hides_files=False)
    elif program == "jq" and any(_JQ_FILES.fullmatch(each) or re.search(r"\bsystem\s*\(", each) for each in arguments):
        yield Obstacle("what jq loads", hides_files=False)
    elif program in ("awk", "gawk", "mawk", "nawk") and any(map(_AWK_RUNS.search, arguments)):
        yield Obstacle("what awk runs", hides_files=False)
    elif program == "export" and any(each.is_computed for each in command.inner):
        yield Obstacle("a computed value that is exported", hides_files=False)


def removes_unseen(commands: Sequence[Command]) -> bool:
    """Whether it removes files whose place is not known before it runs."""
    removals = [each for each in commands if each.program in ("rm", "rmdir")]
    if removals and any(each.program == "cd" for each in commands):
        return True
    return any(word.is_computed for each in removals for word in each.operands)


def may_set_a_variable(command: Command) -> bool:
    """Any word with = in it may, as it does for `make` and `env`."""
    values = (re.sub(r"\A\$\(\s*cat\s+<<.*\n", "", each.value) for each in command.words)
    if _INTERPRETER.fullmatch(command.program):  # its code is no assignment if that starts with a keyword
        values = (each for each in values if not re.match(r"\s*\w+\s", each))
    names = [found[1] for each in values if (found := re.match(r"([^-=][^=]*)=", each))]
    return bool(command.words) and not SAFE_VARIABLES.issuperset([*command.variables, *names])
