"""Read all that bears on a session in one folder."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.claude_code.settings import extensions
from policyfuzz.claude_code.settings.extensions import Launcher, Skill, Subagent
from policyfuzz.claude_code.settings.files import MAX_BYTES, Line, Remark, SettingsFile, SettingsScope
from policyfuzz.claude_code.settings.foreign_paths import check_paths
from policyfuzz.claude_code.settings.keys import check_keys
from policyfuzz.claude_code.settings.paths import Folders, is_under, main_checkout
from policyfuzz.claude_code.settings.privacy import PrivacyMask
from policyfuzz.claude_code.settings.rules import DEEPEST_RULE, EFFECTS, PermissionRule, Rulebook, RuleEffect, nesting
from policyfuzz.claude_code.settings.sandbox import Sandbox, on_in_any, personal, switch
from policyfuzz.claude_code.settings.tree import ProjectTree, walk
from policyfuzz.claude_code.settings.value_types import check_values
from policyfuzz.documents.reader import read_text

MODES = ("default", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions")
PROJECT_FILE, LOCAL_FILE = ".claude/settings.json", ".claude/settings.local.json"
MOST_RULES = 5000
UNSET = "since no file sets one"
_DISABLED_BY = {"auto": "disableAutoMode", "bypassPermissions": "disableBypassPermissionsMode"}


@dataclass(frozen=True)
class SetupSources:
    """What to read. `texts` stands in for files of the folder, by their names in it."""

    folder: Path
    user: bool = False
    managed: Path | None = None
    mode: str | None = None
    texts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Mode:
    name: str
    why: str
    lines: tuple[Line, ...] = ()


class SessionSetup:
    """All that bears on a session in one folder: its settings, mode, sandbox, subagents, skills and servers.

    `settings` holds the settings files, the strongest first, and `read` the name of every file that was read.
    """

    def __init__(self, sources: SetupSources) -> None:
        self.sources, self.mask = sources, PrivacyMask(lambda: [*self.tree.files, *self.tree.folders, *self.read])
        self.remarks: list[Remark] = []
        self.read: list[str] = []
        self.subagent: Subagent | None = None  # the one whose calls are being decided
        _require_a_project_folder(sources.folder)
        root, typed = (Path(each(sources.folder)).as_posix() for each in (os.path.realpath, os.path.abspath))
        self.folders = Folders(root, Path(os.path.realpath(Path.home())).as_posix(), typed)
        self.settings = list(self._settings_files())
        listed = self._file(Path(root, ".mcp.json"), "project")
        for file in (*self.settings, *filter(None, [listed])):
            file.parse()
        for file in self.settings:
            check_values(file)
            check_keys(file)
        self._added = self._added_folders(self.settings)
        # Where reads or writes outside the working folders are blocked, a repository cannot add one.
        self.fenced = replace(self.folders, additional=tuple(self._added_folders(personal(self.settings))))
        self.folders = replace(self.folders, additional=tuple(self._added))
        self._written_as: dict[str, list[str]] = {}
        self._take_rules(self._rules())
        self.sandbox = Sandbox(self.settings, self.rules, self.folders, self.fenced)
        self.mode = self._mode()
        self.fences_reads = self.sandbox.fence
        self.fences_writes = on_in_any(self.settings, "permissions", "blockWritesOutsideWorkingDirectories")
        self.never_prompts = on_in_any(personal(self.settings), "permissions", "denyInsteadOfPrompting")
        self._read_extensions(listed)
        check_paths(self.settings, [*self.rules, *(rule for _, rules in self.skills for rule in rules)], self.folders)

    def _added_folders(self, files: list[SettingsFile]) -> dict[str, Line]:
        entries = (each for file in files for each in file.texts("permissions", "additionalDirectories"))
        return {path: line for text, line in entries for path in self.folders.spellings(self.folders.absolute(text))}

    def lines_adding(self, path: str) -> tuple[Line, ...]:
        """The entry of `additionalDirectories` that makes this a path in the working folders, if one is needed."""
        if is_under(path, self.folders.root):
            return ()
        return tuple(line for folder, line in self._added.items() if is_under(path, folder))[:1]

    def _take_rules(self, rules: list[PermissionRule]) -> None:
        self.rules = rules
        self.book = Rulebook(rule for rule in rules if not rule.is_shell_grant)
        self.shell_grants = Rulebook(rule for rule in rules if rule.is_shell_grant)

    @cached_property
    def tree(self) -> ProjectTree:
        return walk(self.folders.root)

    def _file(self, path: Path, scope: SettingsScope, name: str = "") -> SettingsFile | None:
        name = name or self.folders.shown(path.as_posix())
        if name not in self.sources.texts and not os.path.lexists(path):
            return None
        if name not in self.sources.texts and path.exists() and not path.is_file():  # a pipe would be read for ever
            raise UsageError(f"{name} is not a file")
        self.read.append(name)
        text = self.sources.texts[name] if name in self.sources.texts else read_text(path, MAX_BYTES)
        return SettingsFile(path, name, scope, text, self.mask, self.remarks)

    def _settings_files(self) -> Iterator[SettingsFile]:
        root, managed = Path(self.folders.root), self.sources.managed
        if managed is not None and not (managed.is_file() and managed.suffix == ".json"):
            raise UsageError(f"the managed settings {managed} are not a .json file")
        # Approvals are saved once for a whole repository, and hold in each of its folders and worktrees.
        top = main_checkout(root)
        shared = top / LOCAL_FILE if top and top not in (root, Path(self.folders.home)) else None
        files = [
            self._file(managed.absolute(), "managed") if managed else None,
            self._file(shared, "local", Path(os.path.relpath(shared, root)).as_posix()) if shared else None,
            self._file(root / LOCAL_FILE, "local"),
            self._file(root / PROJECT_FILE, "project"),
            self._file(Path(self.folders.home, PROJECT_FILE), "user") if self.sources.user else None,
        ]
        for file in filter(None, files):
            if file.name not in self.sources.texts:
                file.check_encoding()
            yield file

    def _only_managed(self, key: str) -> list[SettingsFile]:
        managed = [each for each in self.settings if each.scope == "managed"]
        return managed if switch(managed, key) else self.settings

    def _rules(self) -> list[PermissionRule]:
        written = [
            (text, effect, line, file)
            for file in self._only_managed("allowManagedPermissionRulesOnly")
            for effect in EFFECTS
            for text, line in self._within_limit(file, effect)
        ]
        return [rule for each in written if (rule := self._rule(*each))]

    def _within_limit(self, file: SettingsFile, effect: str) -> Iterator[tuple[str, Line]]:
        if len(file.get(list, "permissions", effect) or ()) > MOST_RULES:
            raise UsageError(f"{file.name} has more than the limit of {MOST_RULES:,} {effect} rules")
        return file.texts("permissions", effect)

    def _rule(self, text: str, effect: RuleEffect, line: Line, file: SettingsFile) -> PermissionRule | None:
        if nesting(text) > DEEPEST_RULE:
            message = f"this rule nests brackets or folders more than the limit of {DEEPEST_RULE} deep"
            raise ProjectError(Diagnostic(message, Location(line.file, line.line, 1), "shorten or remove it"))
        # Two rules can look alike once they are masked or cut short, and a baseline must tell them apart.
        alike = self._written_as.setdefault(line.text, [])
        alike += [] if text in alike else [text]
        if position := alike.index(text):
            line = replace(line, text=f"{line.text} ({position + 1})")
        if (rule := PermissionRule.read(text, effect, line, file, self.folders)) is None:
            message = f"{line.text} is not of the form Tool or Tool(specifier), so it is skipped"
            file.warn(line, message, is_doubt=effect == "allow")
        return rule

    def _mode(self) -> Mode:
        given = self.sources.mode
        if given is not None and given not in (*MODES, "manual"):
            raise UsageError(f"unknown mode {given!r}; {suggest(str(given), MODES)}")
        mode = Mode(given, "as asked") if given else self._chosen_mode()
        if file := self._disabling(mode.name):
            return Mode("default", f"since {file.name} disables {mode.name}")
        return replace(mode, name="default") if mode.name == "manual" else mode

    def _disabling(self, mode: str) -> SettingsFile | None:
        if key := _DISABLED_BY.get(mode):
            for file in self.settings:
                if "disable" in (file.get(str, "permissions", key), file.data.get(key)):
                    return file
        return None

    @property
    def has_classifier(self) -> bool:
        """Whether a model judges what would otherwise ask. Plan mode borrows that from auto mode by default."""
        if self.mode.name != "plan":
            return self.mode.name == "auto"
        uncommitted = [each for each in self.settings if each.scope != "project"]
        return bool(switch(uncommitted, "useAutoModeDuringPlan", default=True)) and not self._disabling("auto")

    def _chosen_mode(self) -> Mode:
        for file in self.settings:
            if (name := file.get(str, "permissions", "defaultMode")) is None:
                continue
            line = file.line(("permissions", "defaultMode"), f"defaultMode: {name}")
            if name in _DISABLED_BY and file.scope in ("project", "local"):
                file.warn(line, f"a project's file cannot choose {name}, so this does nothing", f"try --mode {name}")
                return Mode("default", f"since {line} cannot choose {name}")
            return Mode(name, f"from {line}", (line,))
        return Mode("default", UNSET)

    def _markdown(self, folder: str, pattern: str) -> list[SettingsFile]:
        homes: list[tuple[str, SettingsScope]] = [(self.folders.root, "project")]
        if folder == "skills":  # those of a subfolder are loaded once a file in it is read
            homes = [(self.folders.absolute(f"./{each}"), "project") for each in self.tree.holders_of(".claude")]
        homes += [(self.folders.home, "user")] if self.sources.user else []
        files = (
            self._file(path, scope)
            for home, scope in homes
            for path in extensions.markdown_files(Path(home, ".claude", folder), pattern)
        )
        return [file for each in files if each and (file := extensions.with_front_matter(each))]

    def _read_extensions(self, listed: SettingsFile | None) -> None:
        agents = self._markdown("agents", "*.md")
        skills = self._markdown("skills", "SKILL.md") + self._markdown("commands", "*.md")
        self.subagents = list(map(extensions.read_subagent, agents))
        self.skills = [(skill, self._grants(skill)) for skill in map(extensions.read_skill, skills)]
        for file in (each for each in self.settings if each.get(str, "agent")):
            if not any(each.name == file.get(str, "agent") and not each.mode for each in self.subagents):
                message = "sessions start as a subagent that was not read, or that has a mode of its own"
                file.warn(file.line(("agent",)), message, is_doubt=True)
        disabled = {name for file in self.settings for name, _ in file.texts("disabledMcpjsonServers")}
        holders = [*filter(None, [listed]), *agents]
        defined = [each for file in holders for each in extensions.servers(file, disabled.__contains__)]
        if self.sources.user and (own := Path(self.folders.home, ".claude.json")).is_file():
            self.read.append(self.folders.shown(own.as_posix()))
            defined += extensions.own_servers(own, self.folders, self.mask)
        # The project, a subagent and the user may each define a server of one name.
        self.servers: dict[str, list[Launcher]] = {}
        for name, launcher in defined:
            self.servers.setdefault(name, []).append(launcher)
        hooked = [*self._only_managed("allowManagedHooksOnly"), *agents, *skills]
        if switch(self.settings, "disableAllHooks"):
            hooked = [each for each in hooked if each.scope == "managed"]
        self.hooks: list[Launcher] = [hook for file in hooked for hook in extensions.hooks(file)]
        self.helpers = [each for file in self.settings for each in extensions.helpers(file)]

    def _grants(self, skill: Skill) -> list[PermissionRule]:
        if self._only_managed("allowManagedPermissionRulesOnly") is not self.settings:
            return []
        return [rule for text, line in skill.grants if (rule := self._rule(text, "allow", line, skill.file))]

    def varied(self, *, mode: Mode | None = None, grants: list[PermissionRule] | None = None) -> SessionSetup:
        """The same setup in another mode, or while a skill's grants hold."""
        other = copy.copy(self)
        other.mode = mode or self.mode
        if grants:
            other._take_rules([*self.rules, *grants])
        return other

    def with_shell_grants(self, rules: Iterable[PermissionRule]) -> SessionSetup:
        """The same setup, deciding commands as if these were its only allow rules for the shell."""
        other = copy.copy(self)
        other.shell_grants = Rulebook(rules)
        return other

    def inside(self, subagent: Subagent) -> SessionSetup:
        """The setup that holds inside this subagent."""
        chooses = self.mode.name in ("default", "dontAsk") and subagent.mode in MODES[:-1]
        chooses = chooses and not self._disabling(subagent.mode)
        other = self.varied(mode=Mode(subagent.mode, f"from {subagent.line}", (subagent.line,)) if chooses else None)
        other.subagent = subagent
        return other

    def listed(self, effect: RuleEffect, tool: str = "") -> list[PermissionRule]:
        return [rule for rule in self.rules if rule.effect == effect and tool in ("", rule.tool)]


def _require_a_project_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder; name the one that holds .claude")
    if folder.resolve().name == ".claude":
        raise UsageError(f"name the folder that holds .claude, not {folder}")
