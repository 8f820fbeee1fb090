"""The entries of `allow`, `ask` and `deny`, and what each matches.

A file may have thousands of rules, so a `Rulebook` indexes them, and a call meets only the few that could match it.
"""

from __future__ import annotations

import copy
import functools
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from policyfuzz.claude_code.settings.files import Line, SettingsFile
from policyfuzz.claude_code.settings.paths import Folders, PathPattern, fits
from policyfuzz.claude_code.settings.text_index import TextIndex

RuleEffect = Literal["allow", "ask", "deny"]
EFFECTS: tuple[RuleEffect, ...] = ("deny", "ask", "allow")
DEEPEST_RULE = 64  # levels of brackets, folders or wrapping commands
SHELLS = ("Bash", "Monitor")
READERS = ("Read", "Grep", "Glob", "LS", "LSP")
EDITORS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
MAIN_FIELDS = ("command", "file_path", "path", "notebook_path", "url")  # which no rule may match as a parameter
_FORMER_NAMES = {"Task": "Agent", "SlashCommand": "Skill"}
_STANDS_IN_FOR = {"mcp__workspace__bash": "Bash", "mcp__workspace__web_fetch": "WebFetch"}  # in the desktop app
_RULE = re.compile(r"([^()\s]+)(?:\((.*)\))?", re.DOTALL)
_PARAMETER = re.compile(r"(\w+)\s*:\s*(.*)", re.DOTALL)


@functools.lru_cache(maxsize=32768)
def command_pattern(specifier: str) -> str:
    return re.sub(r":\*\Z", " *", specifier.strip())


def command_fits(specifier: str, command: str) -> bool:
    pattern = command_pattern(specifier)
    if specifier.rstrip().endswith(":*"):  # all before that is taken letter for letter, even a star
        return f"{command} ".startswith(pattern.removesuffix("*"))
    return fits(pattern, command) or (pattern.count("*") == 1 and pattern == f"{command} *")


def host_fits(pattern: str, host: str) -> bool:
    wanted, labels = pattern.lower().rstrip(".").split("."), host.lower().rstrip(".").split(".")
    if wanted[0] == "*":  # stands for one label or more
        labels = ["*", *labels[len(labels) - len(wanted) + 1 :]] if len(labels) >= len(wanted) else []
    return len(wanted) == len(labels) and all(map(fits, wanted, labels))


def nesting(rule: str) -> int:
    """How deep the brackets of a rule go, or the folders of its path."""
    depth, deepest = 0, rule.count("/") if rule.partition("(")[0] in (*READERS, *EDITORS) else 0
    for bracket in re.findall(r"[(){}\[\]]", rule):
        depth = depth + 1 if bracket in "({[" else max(depth - 1, 0)
        deepest = max(deepest, depth)
    return deepest


def current_name(tool: str) -> str:
    return _FORMER_NAMES.get(tool, tool)


@dataclass(frozen=True, eq=False)
class PermissionRule:
    """One entry of `allow`, `ask` or `deny`, such as `Bash(npm test *)`.

    `specifier` is empty in a rule for the whole tool. `path` is set where the specifier is one. A rule such as
    `Edit(*)` `is_starred`: it is for the whole tool too, but grants no file outside the working folders.
    """

    effect: RuleEffect
    tool: str
    specifier: str
    line: Line
    file: SettingsFile
    path: PathPattern | None = None
    is_starred: bool = False

    @staticmethod
    def read(text: str, effect: RuleEffect, line: Line, file: SettingsFile, folders: Folders) -> PermissionRule | None:
        if not (found := _RULE.fullmatch(text)) or found[2] == "":
            return None
        tool, specifier, path = current_name(found[1]), found[2] or "", None
        is_starred = specifier.strip() == "*" and not tool.startswith("mcp__")
        if is_starred:
            specifier = ""
        elif specifier and tool in (*READERS, *EDITORS):
            pattern = specifier.removeprefix("!")
            if specifier.startswith(("!/", "!~", "!./")):  # such a start is not resolved after a !
                pattern = f"./{pattern}"
            path = PathPattern.of_rule(pattern, folders, file.anchor(folders), grants=effect == "allow")
        else:
            specifier = re.sub(r"\\([()\\])", r"\1", specifier)
        return PermissionRule(effect, tool, specifier, line, file, path, is_starred)

    @property
    def is_negation(self) -> bool:
        return self.path is not None and self.specifier.startswith("!")

    @property
    def domain(self) -> str:
        name, _, domain = self.specifier.partition(":")
        return domain if (self.tool, name) == ("WebFetch", "domain") else ""

    @functools.cached_property
    def server(self) -> str:
        """The server that an MCP rule names."""
        parts = self.tool.split("__")
        if parts[0] != "mcp" or len(parts) < 2:
            return ""
        return "__".join(parts[1:-1]) if parts[-1] == "*" and parts[2:] else parts[1]

    @property
    def is_unanchored(self) -> bool:
        """An allow rule with such a wildcard is skipped."""
        return "*" in self.tool and not re.match(r"mcp__[^*]+__", self.tool)

    def names(self, tool: str) -> bool:
        if self.effect == "allow" and (self.is_unanchored or (self.server and self.specifier)):
            return False
        # To a deny or ask rule, a longer name can be that of a server with __ in it.
        is_for_a_server = self.server and (self.effect != "allow" or self.tool == f"mcp__{self.server}")
        if is_for_a_server and tool.startswith(f"{self.tool}__"):
            return True
        if self.effect == "deny" and not self.specifier and _STANDS_IN_FOR.get(tool) == self.tool:
            return True
        # A rule for a whole file tool is for that tool alone: `Edit` does not cover `Write`, as `Edit(path)` does.
        return fits(self.tool, tool) or (self.tool == "Bash" and tool in SHELLS)

    def covers_tool(self, tool: str) -> bool:
        return not self.specifier and self.names(tool)

    def names_skill(self, name: str) -> bool:
        """Arguments are not matched, and only a final `:*` or ` *` is a wildcard."""
        wanted = self.specifier.removeprefix("/")
        return name.startswith(wanted[:-2]) if wanted.endswith((":*", " *")) else name == wanted

    def covers_path(self, path: str) -> bool:
        return self.path is not None and self.path.matches(path)

    @functools.cached_property
    def parameter(self) -> tuple[str, str] | None:
        """The name and the value, if the specifier can be read as those."""
        found = _PARAMETER.fullmatch(self.specifier.strip())
        if not found or self.effect == "allow" or found[1] in MAIN_FIELDS:
            return None
        return found[1], found[2]

    def matches_parameter(self, given: Mapping[str, Any]) -> bool:
        if not self.parameter:
            return False
        value = given.get(self.parameter[0])
        text = str(value).lower() if isinstance(value, bool) else str(value)
        return isinstance(value, str | int | float) and fits(self.parameter[1], text)

    @property
    def is_shell_grant(self) -> bool:
        return self.effect == "allow" and self.tool in SHELLS


class Rulebook:
    """Where several rules match, it gives the one that was written first."""

    def __init__(self, rules: Iterable[PermissionRule]) -> None:
        commands: dict[RuleEffect, list[tuple[PermissionRule, list[str]]]] = {effect: [] for effect in EFFECTS}
        paths: dict[RuleEffect, list[tuple[PermissionRule, list[str]]]] = {effect: [] for effect in EFFECTS}
        self._by_tool: dict[tuple[RuleEffect, str], list[PermissionRule]] = {}
        self._by_path: dict[tuple[str, ...], list[PermissionRule]] = {}
        self._others: dict[str, list[tuple[int, PermissionRule]]] = {}
        for position, rule in enumerate(rules):
            is_a_command = rule.tool in SHELLS and rule.specifier
            if is_a_command:
                commands[rule.effect].append((rule, _needed_in_a_command(rule.specifier)))
            elif rule.path:
                paths[rule.effect].append((rule, rule.path.needed_texts))
            if rule.parameter or not (is_a_command or rule.path):
                start = rule.tool if rule.server and "*" not in rule.tool else ""
                self._others.setdefault(start, []).append((position, rule))
        self._commands = {effect: TextIndex(entries) for effect, entries in commands.items() if entries}
        self._paths = {effect: TextIndex(entries) for effect, entries in paths.items() if entries}

    def without_commands(self) -> Rulebook:
        other = copy.copy(self)
        other._commands = {}
        return other

    def for_tool(self, effect: RuleEffect, tool: str) -> list[PermissionRule]:
        """The rules that name this tool, and match by anything but a command or a path."""
        if (effect, tool) not in self._by_tool:
            # An MCP rule with no wildcard names the tool itself, or its server.
            starts = {"", tool, *(tool[: each.start()] for each in re.finditer("(?=__)", tool))}
            rules = sorted(each for start in starts for each in self._others.get(start, ()))
            self._by_tool[effect, tool] = [each for _, each in rules if each.effect == effect and each.names(tool)]
        return self._by_tool[effect, tool]

    def for_whole_tool(self, effect: RuleEffect, tool: str) -> PermissionRule | None:
        return next((rule for rule in self.for_tool(effect, tool) if not rule.specifier), None)

    def for_command(self, effect: RuleEffect, tool: str, texts: Sequence[str]) -> list[PermissionRule]:
        """The rules that match one of these spellings of a command."""
        found = self._commands[effect].candidates(*(f"{each} " for each in texts)) if effect in self._commands else []
        return [rule for rule in found if rule.names(tool) and any(command_fits(rule.specifier, t) for t in texts)]

    def for_path(self, effect: RuleEffect, tools: Sequence[str], path: str) -> list[PermissionRule]:
        """The rules that cover an absolute path, unless a later `!` rule in their file exempts it."""
        if (effect, path) not in self._by_path:
            named = self._paths[effect].candidates(f"{path.lower()}/") if effect in self._paths else []
            self._by_path[effect, path] = [rule for rule in named if rule.covers_path(path)]
        hits: list[PermissionRule] = []
        for rule in (each for each in self._by_path[effect, path] if each.tool in tools):
            if not rule.is_negation:
                hits.append(rule)
            elif effect != "allow":
                hits = [each for each in hits if each.file is not rule.file or not _can_exempt(each, path)]
        return hits

    def effects_on(self, path: str) -> frozenset[tuple[RuleEffect, str]]:
        """The effect and the tool of each rule that covers an absolute path."""
        pairs = ((effect, tool) for effect in self._paths for tool in ("Read", "Edit"))
        return frozenset((effect, tool) for effect, tool in pairs if self.for_path(effect, [tool], path))


def _needed_in_a_command(specifier: str) -> list[str]:
    """Pieces that every matching command has in it, once a space is added at its end."""
    return re.split(r"\\?\*", f"{command_pattern(specifier)} ".replace("* ", "*"))


def _can_exempt(rule: PermissionRule, path: str) -> bool:
    assert rule.path
    folder = posixpath.dirname(path)
    return rule.path.is_relative and (folder == rule.path.base or not rule.path.matches(folder))
