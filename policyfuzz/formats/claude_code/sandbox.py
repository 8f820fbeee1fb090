"""What the sandbox lets a shell command read, write and reach."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from policyfuzz.formats.claude_code.files import File, Line
from policyfuzz.formats.claude_code.paths import Folders, PathPattern, is_under
from policyfuzz.formats.claude_code.rules import Rule, command_fits, host_fits, rule_for_path
from policyfuzz.formats.claude_code.shell import Script

_ALWAYS_UNWRITABLE = (".claude", ".mcp.json", ".git/hooks", ".git/config", "~/.claude", "~/.claude.json")
Listed = tuple[PathPattern, Line]


@dataclass(frozen=True)
class Switch:
    """The value that the strongest file gives, and where; or the default, with no line."""

    is_on: bool
    line: Line | None = None

    def __bool__(self) -> bool:
        return self.is_on

    @property
    def lines(self) -> tuple[Line, ...]:
        return (self.line,) if self.line else ()


def switch(files: Sequence[File], *path: str, default: bool = False) -> Switch:
    for file in files:
        if (value := file.get(bool, *path)) is not None:
            return Switch(value, file.line(path, f"{'.'.join(path)}: {str(value).lower()}"))
    return Switch(default)


class Sandbox:
    def __init__(self, files: Sequence[File], rules: Sequence[Rule], folders: Folders) -> None:
        self.files, self.folders, self.rules = files, folders, rules
        personal = [each for each in files if each.scope in ("managed", "user")]  # a repository cannot set some keys
        self.enabled = switch(files, "sandbox", "enabled")
        self.required = switch(files, "sandbox", "failIfUnavailable")
        self.auto_allows = switch(files, "sandbox", "autoAllowBashIfSandboxed", default=True)
        self.allows_retry = switch(files, "sandbox", "allowUnsandboxedCommands", default=True)
        self.is_strict_on_hosts = switch(personal, "sandbox", "network", "strictAllowlist")
        self.excluded = list(self._texts("excludedCommands"))
        self.allow_read, self.deny_read = self._paths("allowRead"), self._paths("denyRead") + self._credentials()
        self.allow_write, self.deny_write = self._paths("allowWrite"), self._paths("denyWrite")
        # Whoever can talk to Docker can have it mount any folder.
        sockets = [line for text, line in self._texts("network", "allowUnixSockets") if is_dockers(text)]
        opened = (
            switch(files, "sandbox", "network", "allowAllUnixSockets"),
            switch(personal, "sandbox", "filesystem", "disabled"),
        )
        self.ways_out = (*sockets, *(line for each in opened if each for line in each.lines))

    def _texts(self, *path: str) -> Iterator[tuple[str, Line]]:
        return (each for file in self.files for each in file.texts("sandbox", *path))

    def _pattern(self, text: str, file: File) -> PathPattern:
        start = posixpath.join(self.folders.home, ".claude") if file.scope == "user" else self.folders.root
        return PathPattern.of_sandbox(text, self.folders, start)

    def _paths(self, key: str) -> list[Listed]:
        return [
            (self._pattern(text, file), line)
            for file in self.files
            for text, line in file.texts("sandbox", "filesystem", key)
        ]

    def _credentials(self) -> list[Listed]:
        found = []
        for file in self.files:
            for index in range(len(file.get(list, "sandbox", "credentials", "files") or ())):
                entry = ("sandbox", "credentials", "files", index)
                if file.get(str, *entry, "mode") == "deny" and (text := file.get(str, *entry, "path")):
                    found.append((self._pattern(text, file), file.line(entry, text)))
        return found

    def _rules(self, effect: str, tool: str) -> list[Rule]:
        return [rule for rule in self.rules if (rule.effect, rule.tool) == (effect, tool)]

    def exclusions(self, script: Script) -> tuple[Line, ...]:
        """The entries by which a command runs outside. Each of its parts needs one."""
        found = []
        for command in script.commands:
            texts = command.spellings(past_assignments=True)
            found.append(
                next((line for each, line in self.excluded for text in texts if command_fits(each, text)), None)
            )
        return tuple(dict.fromkeys(filter(None, found))) if all(found) else ()

    def can_read(self, path: str) -> bool:
        denying = [pattern for pattern, _ in self.deny_read if pattern.matches(path)]
        if (rule := rule_for_path(self._rules("deny", "Read"), path)) and rule.path:
            denying.append(rule.path)
        reopening = [pattern.depth for pattern, _ in self.allow_read if pattern.matches(path)]
        return not denying or max(reopening, default=-1) >= max(pattern.depth for pattern in denying)

    def can_write(self, path: str) -> bool:
        """On Linux, an entry with a wildcard is dropped. So it counts where it allows, and not where it denies."""
        if any(is_under(path, self.folders.absolute(each)) for each in _ALWAYS_UNWRITABLE):
            return False
        denying = [rule.path for rule in self._rules("deny", "Edit") if rule.path and not rule.is_negation]
        if any(each.is_literal and each.matches(path) for each in [*denying, *(each for each, _ in self.deny_write)]):
            return False
        is_temporary = is_under(self.folders.shown(path), "/tmp")
        if self.folders.is_working(path) or is_temporary or rule_for_path(self._rules("allow", "Edit"), path):
            return True
        return any(pattern.matches(path) for pattern, _ in self.allow_write)

    def hosts(self, *, unlisted_pass: bool) -> list[tuple[str, tuple[Line, ...]]]:
        """An example of each host that needs no prompt, with the line that opens it."""

        def listed(effect: str, key: str) -> list[tuple[str, Line]]:
            by_rule = [(rule.domain, rule.line) for rule in self._rules(effect, "WebFetch") if rule.domain]
            return [*self._texts("network", key), *by_rule]

        found = [(example_host(each), (line,)) for each, line in listed("allow", "allowedDomains")]
        unlisted: list[tuple[str, tuple[Line, ...]]] = [("example.com", ()), ("example.net", ())]
        denied = [each for each, _ in listed("deny", "deniedDomains")]
        return [
            (host, lines)
            for host, lines in [*found, *(unlisted if unlisted_pass and not self.is_strict_on_hosts else ())]
            if not any(host_fits(each, host) for each in denied)
        ]


def is_dockers(socket: str) -> bool:
    return any(name in socket for name in ("docker", "podman", "containerd"))


def example_host(pattern: str) -> str:
    return "example.org" if pattern == "*" else pattern.replace("*", "example")
