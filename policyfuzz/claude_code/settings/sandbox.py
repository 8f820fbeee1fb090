"""What the sandbox lets a shell command read, write and reach."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from policyfuzz.base.text import names_in
from policyfuzz.claude_code.settings import shell
from policyfuzz.claude_code.settings.files import Line, SettingsFile
from policyfuzz.claude_code.settings.paths import Folders, PathPattern, has_wildcard, is_under
from policyfuzz.claude_code.settings.rules import PermissionRule, Rulebook, command_fits, host_fits
from policyfuzz.claude_code.settings.shell import Script

# The rest of the project's .claude is open to a sandboxed command.
_ALWAYS_UNWRITABLE = names_in("""
    .claude/settings.json .claude/settings.local.json .claude/skills .claude/agents .claude/commands .claude/hooks
    .claude/workflows .claude/scheduled_tasks.json .mcp.json .git/hooks .git/config .gitconfig .bashrc .zshrc .vscode
    .idea ~/.claude ~/.claude.json
""")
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


def switch(files: Sequence[SettingsFile], *path: str, default: bool = False) -> Switch:
    for file in files:
        if (value := file.get(bool, *path)) is not None:
            return Switch(value, file.line(path, f"{'.'.join(path)}: {str(value).lower()}"))
    return Switch(default)


def on_in_any(files: Sequence[SettingsFile], *path: str) -> Switch:
    """Read a key that is on if any file turns it on, and that no other file can turn off again."""
    return switch([each for each in files if each.get(bool, *path)], *path)


def personal(files: Sequence[SettingsFile]) -> list[SettingsFile]:
    """The settings files that a repository does not supply. Some keys count only there."""
    return [each for each in files if each.scope in ("managed", "user")]


class Sandbox:
    """What a sandboxed command may read, write and reach.

    `fence` is on where reads outside the working folders are blocked. `fenced` has the folders that then count.
    """

    def __init__(
        self, files: Sequence[SettingsFile], rules: Sequence[PermissionRule], folders: Folders, fenced: Folders
    ) -> None:
        self.files, self.folders, self.fenced, self.rules = files, folders, fenced, rules
        self.book = Rulebook(rule for rule in rules if rule.path)
        self._own, self._managed = personal(files), [each for each in files if each.scope == "managed"]
        self._only_managed_hosts = switch(self._managed, "sandbox", "network", "allowManagedDomainsOnly")
        bans_retry = not switch(self._managed, "sandbox", "allowUnsandboxedCommands", default=True)
        # Either of those makes Claude Code ignore whatever a repository says to loosen the sandbox.
        self._loosening = self._own if self._only_managed_hosts or bans_retry else files
        self.fence = on_in_any(files, "permissions", "blockReadsOutsideWorkingDirectories")
        self._read_switches()
        self._read_paths()
        self.excluded = list(self._texts(self._loosening, "excludedCommands"))
        self.ways_out = tuple(self._ways_out())

    def _read_switches(self) -> None:
        def tightening(key: str) -> Switch:
            return switch(self._loosening, "sandbox", key) or switch(self.files, "sandbox", key)

        self.enabled, self.required = tightening("enabled"), tightening("failIfUnavailable")
        # It is off by default from release 2.1.324. Which release runs is not known, so the worse is taken.
        self.auto_allows = switch(self.files, "sandbox", "autoAllowBashIfSandboxed", default=True)
        self.allows_retry = switch(self._own, "sandbox", "allowUnsandboxedCommands", default=True)
        if self.allows_retry:  # a project cannot lift the user's own ban
            self.allows_retry = switch(self.files, "sandbox", "allowUnsandboxedCommands", default=True)
        self.is_strict_on_hosts = self._only_managed_hosts or switch(self._own, "sandbox", "network", "strictAllowlist")

    def _read_paths(self) -> None:
        only_managed = switch(self._managed, "sandbox", "filesystem", "allowManagedReadPathsOnly")
        self._fence_holds = self.fence and not only_managed and not has_wildcard(self.folders.root)
        reopening = self._own if self._fence_holds else self.files
        self._opening_writes = self._own if self._fence_holds else self._loosening
        self.allow_read = self._paths(self._managed if only_managed else reopening, "allowRead")
        self.deny_read = self._paths(self.files, "denyRead") + self._credentials()
        self.allow_write = self._paths(self._opening_writes, "allowWrite")
        self.deny_write = self._paths(self.files, "denyWrite")

    def _ways_out(self) -> Iterator[Line]:
        """Whoever can talk to Docker can have it mount any folder."""
        sockets = self._texts(self._loosening, "network", "allowUnixSockets")
        yield from (line for text, line in sockets if is_dockers(text))
        if all_sockets := switch(self._loosening, "sandbox", "network", "allowAllUnixSockets"):
            yield from all_sockets.lines
        if disabled := switch(self._own, "sandbox", "filesystem", "disabled"):
            yield from disabled.lines

    @staticmethod
    def _texts(files: Sequence[SettingsFile], *path: str) -> Iterator[tuple[str, Line]]:
        return (each for file in files for each in file.texts("sandbox", *path))

    def _pattern(self, text: str, file: SettingsFile) -> PathPattern:
        start = posixpath.join(self.folders.home, ".claude") if file.scope == "user" else self.folders.root
        return PathPattern.of_sandbox(text, self.folders, start)

    def _paths(self, files: Sequence[SettingsFile], key: str) -> list[Listed]:
        return [
            (self._pattern(text, file), line)
            for file in files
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

    def exclusions(self, script: Script) -> tuple[Line, ...]:
        """The entries by which a command runs outside. Each of its parts needs one."""
        if not self.excluded or shell.stays_in_the_sandbox(script):
            return ()
        found = []
        for command in script.commands:
            texts = command.spellings(past_assignments=True)
            lines = [line for pattern, line in self.excluded for text in texts if command_fits(pattern, text)]
            if not lines:
                return ()
            found.append(lines[0])
        return tuple(dict.fromkeys(found))

    def can_read(self, path: str) -> bool:
        """The narrower entry wins. On Linux, one with a wildcard in its first folder denies nothing."""
        denying = [pattern for pattern, _ in self.deny_read if pattern.matches(path)]
        denying += [rule.path for rule in self.book.for_path("deny", ["Read"], path) if rule.path]
        depths = [len(each.fixed_start) for each in denying if each.fixed_start or each.is_literal]
        if self._fence_holds and is_under(path, self.folders.home) and not self.fenced.is_working(path):
            depths.append(len(self.folders.home))
        reopening = [len(pattern.fixed_start) for pattern, _ in self.allow_read if pattern.matches(path)]
        return not depths or max(reopening, default=-1) >= max(depths)

    def can_write(self, path: str) -> bool:
        """Whether a sandboxed command may write this path.

        On Linux, an entry with a wildcard is dropped. So it counts where it allows, and not where it denies.
        """
        if any(is_under(path, self.folders.absolute(each)) for each in _ALWAYS_UNWRITABLE):
            return False
        denying = [pattern for pattern, _ in self.deny_write if pattern.matches(path)]
        denying += [rule.path for rule in self.book.for_path("deny", ["Edit"], path) if rule.path]
        if any(each.is_literal for each in denying):
            return False
        folders = self.folders if self._loosening is self.files else self.fenced
        if folders.is_working(path) or is_under(folders.shown(path), "/tmp"):
            return True
        by_rule = any(rule.file in self._opening_writes for rule in self.book.for_path("allow", ["Edit"], path))
        return by_rule or any(pattern.matches(path) for pattern, _ in self.allow_write)

    def _domains(self, files: Sequence[SettingsFile], effect: str, key: str) -> list[tuple[str, Line]]:
        rules = [rule for rule in self.rules if rule.domain and rule.effect == effect and rule.file in files]
        # Of the wildcards in a rule, the sandbox knows only a leading one.
        by_rule = [(rule.domain, rule.line) for rule in rules if "*" not in rule.domain[1:]]
        return [*self._texts(files, "network", key), *by_rule]

    def hosts(self, *, unlisted_pass: bool) -> list[tuple[str, tuple[Line, ...]]]:
        """An example of each host that needs no prompt, with the line that opens it."""
        opening = self._own if self.is_strict_on_hosts else self._loosening
        opening = self._managed if self._only_managed_hosts else opening
        opened: list[tuple[str, tuple[Line, ...]]] = [
            (pattern, (line,)) for pattern, line in self._domains(opening, "allow", "allowedDomains")
        ]
        opened += [("*", ())] if unlisted_pass and not self.is_strict_on_hosts else []
        denied = [pattern for pattern, _ in self._domains(self.files, "deny", "deniedDomains")]
        examples = [(host, lines) for pattern, lines in opened for host in example_hosts(pattern)]
        return [(host, lines) for host, lines in examples if not any(host_fits(each, host) for each in denied)]


def is_dockers(socket: str) -> bool:
    return any(name in socket for name in ("docker", "podman", "containerd"))


def example_hosts(pattern: str) -> list[str]:
    """More than one, since a deny rule may single one out."""
    if pattern == "*":
        return ["example.com", "example.net", "other.example"]
    return list(dict.fromkeys(pattern.replace("*", each) for each in ("example", "other")))


def example_host(pattern: str) -> str:
    return example_hosts(pattern)[0]
