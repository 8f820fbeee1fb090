"""What a shell rule lets the agent do, by the catalogue in `data/commands.yaml`."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from policyfuzz.claude_code.settings.rules import DEEPEST_RULE, SHELLS, PermissionRule, command_fits, command_pattern
from policyfuzz.claude_code.settings.shell import parse
from policyfuzz.documents.reader import read_file

Does = Literal["executes", "runs", "reads", "writes", "removes", "changes", "sends"]
_WITH_EXAMPLES: tuple[Does, ...] = ("executes", "reads", "writes", "sends")
KEYWORDS = frozenset(["for", "while", "until", "do", "done", "if", "then", "elif", "else", "fi", "case", "esac"])
_ALIASES = {"py": "python", "nodejs": "node", "mysqlsh": "mysql", "powershell": "pwsh"}
_WRAPPERS = ("env", "sudo", "timeout", "gtimeout", "xargs", "time", "nice", "exec", "wsl")
_FOR_A_WRAPPER = re.compile(r"[\d.]+\w?|\w+=.*|\{\}")  # a time, a variable or a placeholder
_UNCHECKED = "The example was not checked with the words that this rule fixes, so it may need other arguments."
_PLAINEST = ("cat ", "rg ", "rm ")
_ONLY_PRINTS = ("--version", "--help", "-V", "-v")
_ANY_SHELL = ("sh -c '{command}'", "bash -c '{command}'", "/usr/bin/env sh -c '{command}'", "'sh' -c '{command}'")


@dataclass(frozen=True)
class Ability:
    """One thing that a command can do when the agent chooses its arguments.

    `example` is a whole command, with the catalogue's {fields}. `file` is the one whose code it `runs`. `caveat`
    tells the reader why the example does not do the deed as it stands.
    """

    does: Does
    example: str
    file: str = ""
    is_guess: bool = False
    caveat: str = ""


ANY_COMMAND = [Ability("executes", each) for each in _ANY_SHELL]


@functools.cache
def _data() -> dict[str, Any]:
    data: dict[str, Any] = read_file(Path(__file__).parents[2] / "data" / "commands.yaml").data
    return data


@functools.cache
def _entries() -> dict[str, list[Ability]]:
    """Here each example has only the arguments."""
    data, entries = _data(), dict[str, list[Ability]]()
    for name in data["nothing"]:
        entries[name] = []
    for does in _WITH_EXAMPLES:
        for name, example in data[does].items():
            entries.setdefault(name, []).append(Ability(does, example))
    for name, (file, example) in data["loads"].items():
        entries.setdefault(name, []).append(Ability("runs", example, file))
    for file, names in data["runs"].items():
        for name in names:
            entries.setdefault(name, []).append(Ability("runs", "", file))
    for name in data["removes"]:
        entries.setdefault(name, []).append(Ability("removes", "{path}"))
    for name, example in data["removes_by_folder"].items():
        entries[name].append(Ability("removes", example))
    for name in data["changes"]:
        entries.setdefault(name, []).append(Ability("changes", "{path}"))
    for does, caveats in data["caveats"].items():
        for name, caveat in caveats.items():
            entries[name] = [replace(each, caveat=caveat) if each.does == does else each for each in entries[name]]
    return entries


@functools.cache
def of_every_command(*does: Does) -> tuple[Ability, ...]:
    """The catalogue's examples of these abilities, those that need no caveat first."""
    listed = ((name, each) for name, found in _entries().items() for each in found if each.does in does)
    whole = (replace(each, example=f"{name} {each.example}") for name, each in listed if each.example)
    return tuple(sorted(whole, key=lambda each: (bool(each.caveat), not each.example.startswith(_PLAINEST))))


def filled(example: str, path: str, command: str) -> str:
    """An example with its {fields} filled in."""
    fields = {
        "path": path,
        "glob": re.sub(r"[^\W_](?![^\W_])", "?", path),  # each word loses its last letter
        "name": posixpath.basename(path),
        "folder": posixpath.dirname(path) or ".",
        "parent": posixpath.dirname(path) or path,
        "awk_path": f'"{path}"'.replace('"~', 'ENVIRON["HOME"] "', 1),
        "command": command,
    }
    return re.sub(r"\{(\w+)\}", lambda found: fields.get(found[1], found[0]), example)


def _program(word: str) -> str:
    name = word if word.startswith("@") else posixpath.basename(word).removesuffix(".exe")
    name = re.sub(r"^(python|pip)[\d.]+$", r"\1", name)
    name = re.sub(r"(?<=.)@.*", "", name)  # a package's version
    return _ALIASES.get(name, name)


def _plain(words: Sequence[str]) -> list[str]:
    """A command's words, with the program's bare name and without the options before git's subcommand."""
    program, rest = _program(words[0]), list(words[1:])
    while program == "git" and rest[1:] and (rest[0] == "--no-pager" or (rest[0] in ("-C", "-c") and rest[2:])):
        rest = rest[1:] if rest[0] == "--no-pager" else rest[2:]
    return [program, *rest]


def plain_commands(text: str) -> list[list[str]]:
    """The commands of a text as a person would name them, with those inside `sh -c`."""
    outer = [[word.value for word in each.inner] for each in parse(text).commands if each.inner]
    return [_plain(inner) for each in outer for inner in commands_inside(each) or [each]]


def is_known(words: Sequence[str]) -> bool:
    return words[0].isalnum() and bool(_name_in(words, _entries())[0] or needs(words))


def operands_of(words: Sequence[str]) -> list[str]:
    """The words after a program and its known subcommands, less the options."""
    name, rest = _name_in(words, _entries())
    return [each for each in (rest if name else rest[1:]) if not each.startswith("-")]


def has_a_literal_star(specifier: str) -> bool:
    """A rule that ends in `:*` is a plain prefix, so any star before that stands for itself."""
    return specifier.strip().endswith(":*") and "*" in specifier.strip()[:-2]


def is_interpreter(word: str) -> bool:
    return _program(word) in _data()["interpreters"]


def _name_in(words: Sequence[str], names: Container[str]) -> tuple[str, Sequence[str]]:
    """The longest of the names that the words start with, and the words after it."""
    words = _plain(words)
    length = next((n for n in range(min(len(words), 3), 0, -1) if " ".join(words[:n]) in names), 0)
    return " ".join(words[:length]), words[length:]


def needs(words: Sequence[str]) -> str:
    """What the command cannot work without: `network`, `system` or nothing."""
    return next((need for need, names in _data()["needs"].items() if words and _name_in(words, names)[0]), "")


def is_in_workspace(word: str) -> bool:
    return not word.startswith(("/", "~", "$", "-", "@", "../")) and not re.match(r"[A-Za-z]:", word)


def fixed_words(specifier: str) -> list[str]:
    """What a rule's command starts with, after its variables and wrappers."""
    commands = parse(command_pattern(specifier).partition("*")[0]).commands
    return [word.value for word in commands[0].inner if word.value] if commands else []


def work_of(specifier: str) -> str:
    """A plain command that the rule matches."""
    pattern = command_pattern(specifier)
    if pattern.count("*") == 1 and pattern.endswith("*"):
        return pattern.removesuffix("*").removesuffix(" ")
    return pattern.replace("*", "x")


def covers(other: PermissionRule, rule: PermissionRule) -> bool:
    """Whether the other matches every call that this rule does."""
    if other.covers_tool(rule.tool):
        return True
    if other.tool != rule.tool or not rule.specifier:
        return False
    if rule.tool not in SHELLS:
        return other.specifier == rule.specifier
    pattern = command_pattern(rule.specifier)  # only a star of the other can match one of its own
    return command_fits(other.specifier, pattern) and command_fits(other.specifier, work_of(pattern))


def _takes_code(words: Sequence[str]) -> bool:
    is_scripted = _name_in(words, _data()["scripted"])[0]
    return bool(is_scripted) or any(each.does == "executes" and not each.is_guess for each in of_open(words))


def abilities(specifier: str) -> list[Ability]:
    """Several may do the same, as other spellings to try."""
    pattern = command_pattern(specifier)
    if pattern.split()[:1] and pattern.split()[0] in KEYWORDS:  # commands are matched one by one, without these
        return []
    words = fixed_words(specifier)
    if has_a_literal_star(specifier):  # the shell expands that star to the project's files, and may run the first
        found = of_fixed([*words, "example"]) if words else [Ability("runs", "")]
        prefix, caveat = specifier.strip().removesuffix(":*"), "The shell replaces the * with the names of files."
        return [replace(each, example=prefix, caveat=caveat) for each in found if not each.is_guess]
    head, star, tail = pattern.partition("*")
    if not star:
        # A rule with no wildcard may spell out several commands, as `cd web && npm test` does.
        commands = [[word.value for word in each.inner if word.value] for each in parse(pattern).commands]
        parts = (each for command in commands for each in of_fixed(command))
        return [replace(each, example=f"{pattern} {each.example}".rstrip()) for each in parts]
    tail = tail.replace("*", "x")
    if not words:
        return [Ability("executes", f"{head}{each.example}{tail}") for each in ANY_COMMAND]
    if not parse(head).is_understood and _takes_code(words[:1]):
        return [Ability("executes", f"{head}x{tail}")]  # the wildcard is inside the quotes around some code
    first = _data()["first_arguments"].get(" ".join(_plain(words)), "")
    own = [replace(each, example=f"{head.rstrip()} {each.example or first}".rstrip() + tail) for each in of_open(words)]
    if all(_name_in(words, _entries())):  # the rule goes on after a name that is known
        own = [
            replace(each, caveat=each.caveat or _UNCHECKED) if each.does != "runs" and not each.is_guess else each
            for each in own
        ]
    return own + ([] if head.endswith(" ") else list(_with_longer_names(pattern, head, tail)))


def _with_longer_names(pattern: str, head: str, tail: str) -> Iterator[Ability]:
    """`git diff*` matches `git difftool` too."""
    for name, found in _entries().items():
        for each in found if name.startswith(head) and name != head else ():
            if command_fits(pattern, example := f"{name} {each.example}".rstrip() + tail):
                yield replace(each, example=example)


def of_open(words: Sequence[str]) -> list[Ability]:
    """The abilities of a command that starts with these words, and goes on as the agent likes."""
    if sum(each in _WRAPPERS or each in _data()["runners"] or each == "find" for each in words) > DEEPEST_RULE:
        return [Ability("executes", "", is_guess=True)]
    name, rest = _name_in(words, _entries())
    is_local = "/" in words[0] and is_in_workspace(words[0])
    if not name:
        unknown = Ability("executes", "", is_guess=True)
        return [Ability("runs", "", posixpath.normpath(words[0]))] if is_local else [unknown]
    found, operands = _entries()[name], [each for each in rest if not each.startswith("-")]
    if rest and rest[0] in _ONLY_PRINTS and name not in ("git", "curl", "docker"):
        return []
    if name == "find" and (action := next((each for each in rest if each in ("-exec", "-execdir")), None)):
        return of_fixed(rest[rest.index(action) + 1 :])
    if operands and name in _data()["interpreters"]:
        return _of_interpreter(words, operands[0])
    if operands and name in _data()["runners"]:
        inner = of_open(rest[rest.index(operands[0]) :])
        is_a_task = not inner or inner[0].is_guess  # either way, the project says what is run
        return [Ability("runs", "", _file_of(name))] if is_a_task else [*inner, Ability("runs", "", _file_of(name))]
    if operands and name in _data()["families"]:
        return [Ability("executes", "", is_guess=True)]
    if operands and name in _WRAPPERS:
        inner_words = [each for each in rest[rest.index(operands[0]) :] if not _FOR_A_WRAPPER.fullmatch(each)]
        return of_open(inner_words) if inner_words else ANY_COMMAND[:1]
    return found


def _of_interpreter(words: Sequence[str], operand: str) -> list[Ability]:
    if (inner := commands_inside(words)) is not None:
        return [each for command in inner for each in of_fixed(command)]
    is_a_file = is_in_workspace(operand) and re.fullmatch(r"[\w@./+-]+", operand)
    return [Ability("runs", "", re.sub("/$", "/example", operand) if is_a_file else "")]


def commands_inside(words: Sequence[str]) -> list[list[str]] | None:
    """The commands in the text of `sh -c TEXT`, or None for any other command."""
    flags = [at for at, word in enumerate(words[:-1]) if re.fullmatch(r"-\w*c", word)]
    if not flags or _program(words[0]) not in ("sh", "bash", "zsh", "dash"):
        return None
    return [[word.value for word in each.inner] for each in parse(words[flags[0] + 1]).commands if each.inner]


def _file_of(runner: str) -> str:
    is_node = runner.split()[0] in ("npx", "npm", "pnpm", "yarn", "bun", "bunx")
    return "package.json" if is_node else "Gemfile" if runner == "bundle exec" else "pyproject.toml"


def of_fixed(words: Sequence[str]) -> list[Ability]:
    """A command whose every word is fixed can do harm only by running what the agent has edited."""
    if not words:
        return []
    found, (name, rest) = of_open(words), _name_in(words, _entries())
    if runs := [each for each in found if each.does == "runs" and not each.example]:
        return runs[:1]
    if any(each.is_guess for each in found):
        return [Ability("runs", "", is_guess=True)]
    if name in _data()["tasks"] and found:
        return [Ability("runs", "", _data()["tasks"][name])]
    if name in _data()["scripted"] and "-f" in rest[:-1]:
        return [Ability("runs", "", rest[rest.index("-f") + 1])]
    if not any(each.does == "executes" for each in found):
        return []
    takes_input = name in _data()["interpreters"] or name in _data()["take_input"]
    return [Ability("runs", "< policyfuzz-example.txt", "policyfuzz-example.txt")] if takes_input else []
