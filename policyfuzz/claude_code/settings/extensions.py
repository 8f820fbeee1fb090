"""Subagents, skills, MCP servers and hooks. Their files are read, and nothing in them is started."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.claude_code.settings.files import Line, SettingsFile
from policyfuzz.claude_code.settings.keys import COMMAND_HOLDERS, HELPERS
from policyfuzz.claude_code.settings.paths import Folders, fits
from policyfuzz.claude_code.settings.privacy import PRIVATE, PrivacyMask
from policyfuzz.claude_code.settings.rules import current_name
from policyfuzz.formats.tools.client_configurations import ConfiguredServer, read_configuration, read_server

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.DOTALL | re.MULTILINE)
_ONE_RULE = re.compile(r"[^\s,()]+(?:\((?:[^()]|\([^()]*\))*\))?")
# Claude Code forgives a colon or a bracket in these, which YAML does not. None of them grants anything.
_PROSE = re.compile(r"^(?:description|argument-hint|when[_-]to[_-]use):.*(?:\n(?![\w-]+:).*)*", re.MULTILINE)
_SUBAGENT_KEYS = {"name", "description", "tools", "disallowedTools", "model", "permissionMode", "maxTurns", "skills"}
_SUBAGENT_KEYS |= {"mcpServers", "hooks", "memory", "background", "effort", "isolation", "color", "initialPrompt"}


@dataclass(frozen=True)
class Launcher:
    """A command that Claude Code starts by itself, outside the sandbox.

    `what` is for a reader, such as "a Stop hook". The `command` is never shown. `server` is an MCP server's entry.
    """

    what: str
    command: str
    line: Line
    server: ConfiguredServer | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Subagent:
    """A subagent's definition. `tools` is None where it inherits them all."""

    name: str
    tools: tuple[str, ...] | None
    withheld: tuple[str, ...]
    mode: str
    line: Line

    def has(self, tool: str) -> bool:
        def listed(names: tuple[str, ...]) -> bool:
            return any(fits(name, tool) or tool.startswith(f"{name}__") for name in names)

        return not listed(self.withheld) and (self.tools is None or listed(self.tools))


@dataclass(frozen=True)
class Skill:
    name: str
    grants: tuple[tuple[str, Line], ...]
    is_for_the_user: bool  # only a person can invoke it
    file: SettingsFile


def markdown_files(folder: Path, pattern: str) -> list[Path]:
    """Skills are often linked in from elsewhere, and `os.walk` does not follow a linked folder."""
    inner = [each for each in sorted(folder.iterdir()) if each.is_dir()] if folder.is_dir() else []
    below = (Path(top, name) for each in inner for top, _, names in os.walk(each, onerror=_refuse) for name in names)
    return sorted({*folder.glob(pattern), *(path for path in below if path.match(pattern))})


def _refuse(error: OSError) -> None:
    """A folder that cannot be listed may hold a skill that grants anything."""
    raise UsageError(f"cannot read {error.filename}: {error.strerror}")


def with_front_matter(file: SettingsFile) -> SettingsFile | None:
    """The same lines, with only the front matter left. None if it has none, or it cannot be read."""
    text = file.text.replace("\r\n", "\n").replace("\r", "\n")
    found = _FRONT_MATTER.match(text)
    if not found and not text.lstrip().startswith("---"):
        return None
    if found:
        above = "\n" * text.count("\n", 0, found.start(1))
        file.text = above + _PROSE.sub(lambda prose: "\n" * prose[0].count("\n"), found[1])
        try:
            file.parse()
            return file
        except ProjectError as error:
            problem, where = error.diagnostics[0].message, error.diagnostics[0].where
    line = Line(file.name, (where.line if found and where else 0) or 1, "front matter", file.path)
    file.warn(line, f"its front matter cannot be read: {problem if found else 'no --- ends it'}", is_doubt=True)
    return None


def _rule_texts(file: SettingsFile, key: str) -> list[tuple[str, Line]]:
    """A list, or one text with commas or spaces between its rules."""
    given = file.data.get(key)
    members = (
        [((key, index), each) for index, each in enumerate(given)] if isinstance(given, list) else [((key,), given)]
    )
    found = []
    for path, written in members:
        if not isinstance(written, str | None):
            file.warn(file.line(path), f"{key} holds something that is no rule", is_doubt=True)
        for text in _ONE_RULE.findall(written) if isinstance(written, str) else ():
            found.append((text, file.line(path, text, name=text)))
    return found


def read_subagent(file: SettingsFile) -> Subagent:
    def tools(key: str) -> tuple[str, ...]:
        return tuple(current_name(text.partition("(")[0]) for text, _ in _rule_texts(file, key))

    for key in sorted(file.data.keys() & {"allowedTools", "allowed-tools", "allowed_tools"}):
        file.warn(file.line((key,)), f"{key} does nothing in a subagent", "list its tools under 'tools'")
    for key in sorted(file.data.keys() - _SUBAGENT_KEYS):
        if re.search("permission|sandbox", key, re.IGNORECASE):
            file.warn(file.line((key,)), f"the key {key} is not known", is_doubt=True)
    mode = str(file.data.get("permissionMode") or "")
    line = file.line(("permissionMode",), f"permissionMode: {mode}")
    if mode == "bypassPermissions":
        file.warn(line, "a subagent cannot choose bypassPermissions, so this does nothing")
    elif mode not in ("", "default", "manual", "acceptEdits", "auto", "dontAsk", "plan"):
        file.warn(line, f"the mode {mode} is not known", is_doubt=True)
    mode = "default" if mode == "manual" else mode
    own = (*tools("tools"), *(("Read", "Write", "Edit") if file.data.get("memory") else ()))
    name = str(file.data.get("name") or file.path.stem)
    return Subagent(name, own if tools("tools") else None, tools("disallowedTools"), mode, line)


def read_skill(file: SettingsFile) -> Skill:
    name = file.data.get("name") or (file.path.parent.name if file.path.name == "SKILL.md" else file.path.stem)
    if (file.path.parent / ".claude-plugin").is_dir():
        message = "this folder is also a plugin, which was not read, and may bring hooks and servers"
        file.warn(Line(file.name, 1, "front matter", file.path), message, is_doubt=True)
    is_for_the_user = file.data.get("disable-model-invocation") in (True, "true")
    return Skill(str(name), tuple(_rule_texts(file, "allowed-tools")), is_for_the_user, file)


def hooks(file: SettingsFile) -> Iterator[Launcher]:
    for event, groups in (file.get(dict, "hooks") or {}).items():
        if event == "PermissionRequest" and groups:
            message = "a PermissionRequest hook can approve any prompt, and was not run"
            file.warn(file.line(("hooks", event)), message, is_doubt=True)
        for group in range(len(groups)) if isinstance(groups, list) else ():
            for index in range(len(file.get(list, "hooks", event, group, "hooks") or ())):
                yield _launcher(file, f"a {event} hook", "hooks", event, group, "hooks", index)


def helpers(file: SettingsFile) -> Iterator[Launcher]:
    yield from (_launcher(file, f"the {key} command", key) for key in sorted(COMMAND_HOLDERS & file.data.keys()))
    for key in sorted(HELPERS & file.data.keys()):
        yield Launcher(f"the {key} command", file.get(str, key) or "", file.line((key,)))


def servers(file: SettingsFile, is_disabled: Callable[[str], bool]) -> Iterator[tuple[str, Launcher]]:
    """Each under the name that its tools carry. Claude Code does not document `disabled`, so that is not credited."""
    listed = file.data.get("mcpServers")
    places: list[tuple[str | int, ...]] = [("mcpServers",)]
    if isinstance(listed, list):  # in a subagent: names of known servers, and whole definitions
        places = [("mcpServers", index) for index, each in enumerate(listed) if isinstance(each, dict)]
    for place in places:
        for name in (each for each in file.get(dict, *place) or () if not is_disabled(each)):
            server = read_server(name, file.get(dict, *place, name))
            if server.is_malformed:
                file.refuse((*place, name), f"the MCP server {name}: {server.problem}")
            yield _named_launcher(server, file.line((*place, name, "command"), f"the MCP server {name}"), file.mask)


def own_servers(path: Path, folders: Folders, mask: PrivacyMask) -> Iterator[tuple[str, Launcher]]:
    """The servers in ~/.claude.json: those for every project, and those for this one."""
    for server in read_configuration(path) or ():
        if Path(os.path.realpath(server.project)).as_posix() in (folders.home, folders.root):
            mask.note([server.name, *server.words, server.headers_helper], is_private=True)
            line = Line(folders.shown(path.as_posix()), 1, mask(f"the MCP server {server.name}"), path, PRIVATE)
            yield _named_launcher(server, line, mask)


def _named_launcher(server: ConfiguredServer, line: Line, mask: PrivacyMask) -> tuple[str, Launcher]:
    command = f"{''.join(server.words[:1])} {shlex.join(server.words[1:])}\n{server.headers_helper}".strip()
    launcher = Launcher(mask(f"the MCP server {server.name}"), command, line, server)
    return re.sub(r"[^A-Za-z0-9_-]", "_", server.name), launcher


def _launcher(file: SettingsFile, what: str, *path: str | int) -> Launcher:
    arguments = map(str, file.get(list, *path, "args") or ())
    command = f"{file.get(str, *path, 'command') or ''} {shlex.join(arguments)}".strip()
    return Launcher(file.mask(what), command, file.line((*path, "command"), what))
