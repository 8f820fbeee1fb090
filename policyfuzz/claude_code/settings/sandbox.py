"""What the sandbox lets a shell command read, write and reach.

It follows the sandbox of Linux, which mounts over real paths. So a path is always taken from one folder: `.env` is the
one at the top, and only `**/.env` is every one. A wildcard hides the files that it finds, but stops no write.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from policyfuzz.base.text import names_in
from policyfuzz.claude_code.settings import shell
from policyfuzz.claude_code.settings.files import Line, SettingsFile
from policyfuzz.claude_code.settings.paths import Folders, PathPattern, has_wildcard, is_under
from policyfuzz.claude_code.settings.rules import PermissionRule, command_fits, host_fits
from policyfuzz.claude_code.settings.shell import Script
from policyfuzz.claude_code.settings.text_index import TextIndex

# No setting opens these to a sandboxed command. The rest of a .claude folder is not guarded.
_GUARDED_IN_CLAUDE = names_in("""
    settings.json settings.local.json skills agents commands hooks workflows routines output-styles launch.json loop.md
    scheduled_tasks.json
""")
_GUARDED_FILES = names_in(".mcp.json .gitconfig .gitmodules .bashrc .bash_profile .zshrc .zprofile .profile .ripgreprc")
_GUARDED_FOLDERS = names_in(".claude/agents .claude/commands .git/hooks .git/config .vscode .idea")
_GUARDED = (
    *(f"{folder}/{name}" for folder in (".claude", "~/.claude") for name in _GUARDED_IN_CLAUDE),
    *_GUARDED_FILES,
    *_GUARDED_FOLDERS,
    *names_in(".git/config.worktree .git/worktrees/*/config.worktree ~/.claude/CLAUDE.md ~/.claude.json"),
)
# Below the top, only these are guarded, and only if they exist already.
_GUARDED_BELOW = re.compile(
    f"(?!node_modules/)[^/]+/(?:{'|'.join(map(re.escape, _GUARDED_FOLDERS))})(?=/|$)"
    f"|(?:[^/]+/){{1,2}}(?:{'|'.join(map(re.escape, _GUARDED_FILES))})$"
)
_TEMPORARY = "/tmp/claude*"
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


class _Mounts:
    """The patterns of one of the sandbox's lists."""

    def __init__(self, patterns: Iterable[PathPattern]) -> None:
        self._index = TextIndex((each, each.needed_texts) for each in patterns)
        self._distances: dict[str, float] = {}

    def distance(self, path: str) -> float:
        """How far above the path the nearest match is, which is infinite if there is none."""
        if path not in self._distances:
            found = (each.distance(path) for each in self._index.candidates(f"{path.lower()}/"))
            self._distances[path] = min((each for each in found if each is not None), default=math.inf)
        return self._distances[path]

    def covers(self, path: str) -> bool:
        return self.distance(path) < math.inf


class Sandbox:
    """What a sandboxed command may read, write and reach.

    `fence` is on where reads outside the working folders are blocked. `fenced` has the folders that then count.
    """

    def __init__(
        self, files: Sequence[SettingsFile], rules: Sequence[PermissionRule], folders: Folders, fenced: Folders
    ) -> None:
        self.files, self.folders, self.fenced, self.rules = files, folders, fenced, rules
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
        self.auto_allows = switch(self.files, "sandbox", "autoAllowBashIfSandboxed")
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
        return PathPattern.of_sandbox(text, self.folders, file.anchor(self.folders))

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

    def pattern_of(self, rule: PermissionRule) -> PathPattern | None:
        """What a `Read` or `Edit` rule covers in the sandbox, or None if the sandbox drops it."""
        if not rule.path or rule.is_negation or rule.tool not in ("Read", "Edit"):
            return None
        pattern = PathPattern.of_rule_in_sandbox(rule.specifier, self.folders, rule.file.anchor(self.folders))
        if rule.effect == "deny":
            holds = _can_hide(pattern) if rule.tool == "Read" else pattern.is_literal and rule.specifier != "**"
            return pattern if holds else None
        return pattern if (rule.effect, rule.tool) == ("allow", "Edit") and rule.file in self._opening_writes else None

    def _of_rules(self, effect: str, tool: str) -> list[PathPattern]:
        rules = (rule for rule in self.rules if (rule.effect, rule.tool) == (effect, tool))
        return [pattern for pattern in map(self.pattern_of, rules) if pattern]

    @cached_property
    def _hidden(self) -> _Mounts:
        return _Mounts([*(each for each, _ in self.deny_read if _can_hide(each)), *self._of_rules("deny", "Read")])

    @cached_property
    def _reopened(self) -> _Mounts:
        return _Mounts(each for each, _ in self.allow_read)

    @cached_property
    def _read_only(self) -> _Mounts:
        guarded = (PathPattern.of_sandbox(each, self.folders, self.folders.root) for each in _GUARDED)
        listed = (each for each, _ in self.deny_write if each.is_literal)
        return _Mounts([*guarded, *listed, *self._of_rules("deny", "Edit")])

    @cached_property
    def _writable(self) -> _Mounts:
        """Linux drops an entry with a wildcard. It counts here, since macOS is documented to honour it."""
        listed = (each for each, _ in self.allow_write)
        return _Mounts([PathPattern("/", _TEMPORARY), *listed, *self._of_rules("allow", "Edit")])

    def can_read(self, path: str) -> bool:
        """Whether a sandboxed command may read this path. The nearer entry wins, and `allowRead` wins a tie."""
        return all(self._reopened.distance(each) <= self._hiding(each) for each in self.folders.spellings(path))

    def _hiding(self, path: str) -> float:
        distance, home = self._hidden.distance(path), self.folders.home
        if self._fence_holds and is_under(path, home) and not self.fenced.is_working(path):
            return min(distance, path.removeprefix(home).count("/"))
        return distance

    def can_write(self, path: str) -> bool:
        """Whether a sandboxed command may write this path, or the file that it leads to."""
        path = self.folders.spellings(path)[-1]
        if self._read_only.covers(path) or self._is_guarded_below(path):
            return False
        if self._hidden.distance(path) == 0 and not self.can_read(path) and os.path.isfile(path):
            return False  # what is mounted over a hidden file cannot be written either
        folders = self.folders if self._loosening is self.files else self.fenced
        return folders.is_working(path) or self._writable.covers(path)

    def _is_guarded_below(self, path: str) -> bool:
        found = is_under(path, self.folders.root) and _GUARDED_BELOW.match(self.folders.shown(path))
        return bool(found and os.path.exists(self.folders.absolute(f"./{found[0]}")))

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


def _can_hide(pattern: PathPattern) -> bool:
    """The sandbox does not search the whole file system for a wildcard."""
    return pattern.is_literal or not has_wildcard(pattern.pattern.split("/")[1])


def is_dockers(socket: str) -> bool:
    return any(name in socket for name in ("docker", "podman", "containerd"))


def example_hosts(pattern: str) -> list[str]:
    """More than one, since a deny rule may single one out."""
    if pattern == "*":
        return ["example.com", "example.net", "other.example"]
    return list(dict.fromkeys(pattern.replace("*", each) for each in ("example", "other")))


def example_host(pattern: str) -> str:
    return example_hosts(pattern)[0]
