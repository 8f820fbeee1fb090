"""The MCP servers that a client's configuration names, and how each is reached. Nothing here starts or contacts one.

Claude Code, Claude Desktop, Cursor, VS Code, Windsurf, Gemini CLI, Zed and Codex spell the same few facts differently.
An entry that cannot be understood is kept with a `problem`, since a server that was skipped would be missing from every
proof. These files hold credentials, so no message quotes a value.
"""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError
from policyfuzz.documents.reader import from_python, parse_text, read_text
from policyfuzz.formats.tools.masks import Mask
from policyfuzz.formats.tools.sources import load

# Where a file keeps its servers. VS Code has one place in mcp.json, and others in its settings, workspaces and
# development containers.
_PLACES = (
    ("mcpServers",),
    ("mcp_servers",),
    ("context_servers",),
    ("servers",),
    ("mcp", "servers"),
    ("mcp.servers",),
    ("settings", "mcp", "servers"),
    ("customizations", "vscode", "mcp", "servers"),
)
_MENTIONS_SERVERS = re.compile(r"""mcpServers|mcp_servers|context_servers|["'.]servers["']""")
_URL_KEYS = ("httpUrl", "serverUrl", "url")
_TOOL_NAME_KEYS = ("includeTools", "enabled_tools", "alwaysAllow", "autoApprove")
_CLIENT_FOLDERS = {".vscode", ".cursor", ".gemini", ".codex", ".zed", ".windsurf", ".devcontainer", ".roo"}
# The files and folders of the clients that heed `disabled: true`: Windsurf, Cline and Roo Code.
_HEED_DISABLED = {"mcp_config.json", "cline_mcp_settings.json", ".roo"}
_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object"}
_ESCAPE = re.compile(r"\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f][0-9a-f]{2})|\\.", re.IGNORECASE)
_JSON_TEXT = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_JSON_TEXT}|(//[^\r\n]*|/\*[\s\S]*?(?:\*/|\Z))")
_TRAILING_COMMA = re.compile(rf"{_JSON_TEXT}|(,)(?=\s*+[}}\]])")


@dataclass(frozen=True)
class ConfiguredServer:
    """One entry of a configuration, with its variables not yet expanded. It has `words` or a `url`, or a `problem`.

    `words` is the command with its arguments. `transport` is "http" or "sse", or empty if the entry does not say.
    `named_tools` are those that the entry switches on or approves. `project` is the folder that the client works in.
    `off_switches` are the keys by which the entry asks to be off. It `is_disabled` only if its client heeds that.
    """

    name: str
    words: tuple[str, ...] = field(default=(), repr=False)
    url: str = field(default="", repr=False)
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    headers_helper: str = field(default="", repr=False)
    cwd: str = field(default="", repr=False)
    transport: str = ""
    named_tools: tuple[str, ...] = ()
    off_switches: tuple[str, ...] = ()
    is_disabled: bool = False
    problem: str = ""
    is_malformed: bool = False
    project: Path = field(default=Path(), compare=False)


class _MalformedEntryError(Exception):
    """A value of the wrong kind. The message names its key."""


def read_configuration(source: object) -> list[ConfiguredServer] | None:
    """The servers in a file, or in its data. None if it is not a client's configuration."""
    is_path = isinstance(source, str | os.PathLike) and not str(source).lstrip().startswith(("{", "["))
    if not is_path:
        return servers_in(load(source)[0], Path())
    path = Path(str(source))
    text = read_text(path)
    try:
        data = _parsed(text, path)
    except ProjectError as error:
        if _MENTIONS_SERVERS.search(text):
            raise ProjectError(*map(_without_values, error.diagnostics)) from None
        return None
    folder = path.absolute().parent
    project = folder.parent if folder.name in _CLIENT_FOLDERS else folder
    return servers_in(data, project, heeds_disabled=bool(_HEED_DISABLED & {path.name, folder.name}))


def _parsed(text: str, path: Path) -> Any:
    if path.suffix.lower() == ".toml":
        try:
            return from_python(_without_dates(tomllib.loads(text)), str(path)).data
        except (ValueError, RecursionError) as error:
            line = re.search(r"at line (\d+), column (\d+)", str(error))
            where = Location(str(path), int(line[1]), int(line[2])) if line else Location(str(path))
            raise ProjectError(Diagnostic(f"not valid TOML: {str(error).partition(' (at ')[0]}", where)) from None
    if path.suffix.lower() in (".yaml", ".yml"):
        return parse_text(text, str(path)).data
    # Editors allow comments and trailing commas. Blanks take their place, so that an error has the right position.
    for pattern in (_COMMENT, _TRAILING_COMMA):
        text = pattern.sub(lambda found: re.sub(r"[^\r\n]", " ", found[1]) if found[1] else found[0], text)
    try:
        return parse_text(without_half_characters(text), f"{path}.json").data
    except ProjectError as error:
        first = error.diagnostics[0]
        raise ProjectError(replace(first, where=first.where and replace(first.where, file=str(path)))) from None


def without_half_characters(text: str) -> str:
    """JavaScript leaves half of a surrogate pair where it cuts a text short, and reads it back without complaint."""
    return _ESCAPE.sub(lambda escape: "\\ufffd" if escape[1] else escape[0], text)


def _without_dates(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_dates(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_without_dates, value))
    return value if isinstance(value, str | int | float) else str(value)


def _without_values(diagnostic: Diagnostic) -> Diagnostic:
    """The line around a syntax error may hold a credential, and so may what the message quotes of it."""

    def hidden(text: str) -> str:
        return Mask()(text if text.startswith("duplicate key") else re.sub(r"""(['"])\S{4,}.*\1""", "this text", text))

    where = diagnostic.where and replace(diagnostic.where, source_line="")
    return replace(diagnostic, message=hidden(diagnostic.message), hint=hidden(diagnostic.hint), where=where)


def servers_in(data: Any, project: Path, *, heeds_disabled: bool = False) -> list[ConfiguredServer] | None:
    """The servers of a parsed configuration, or None if it has no place for any."""
    tables = list(_tables(data, project)) if isinstance(data, dict) else []
    if not tables:
        return None
    # Gemini CLI switches servers on and off by name, and can start one more from a bare command line.
    allowed, excluded = _at(data, ("mcp", "allowed")), _at(data, ("mcp", "excluded"))
    servers = []
    for table, folder, switched_off in tables:
        for name, entry in table.items():
            is_off = _is_among(name, switched_off) or _is_among(name, excluded)
            is_off |= isinstance(allowed, list) and bool(allowed) and not _is_among(name.lower(), _lowered(allowed))
            server = read_server(name, entry)
            is_off |= heeds_disabled and "disabled" in server.off_switches
            heeds_enabled = table is data.get("mcp_servers") or table is data.get("context_servers")  # Codex and Zed
            is_off |= heeds_enabled and "enabled" in server.off_switches
            servers.append(replace(server, project=folder, is_disabled=is_off))
    if _at(data, ("mcp", "serverCommand")):
        servers.append(ConfiguredServer("mcp", problem="it is started by mcp.serverCommand, which is not read"))
    return servers


def _tables(data: dict[str, Any], project: Path) -> Iterator[tuple[dict[str, Any], Path, object]]:
    """Each mapping of names to entries, with its project's folder and the names that are switched off there."""
    found = [table for place in _PLACES if isinstance(table := _at(data, place), dict)]
    # A plugin's .mcp.json has its servers at the top.
    if (
        not found
        and data
        and all(isinstance(each, dict) and each.keys() & {"command", "url"} for each in data.values())
    ):
        found = [data]
    yield from ((table, project, None) for table in found)
    projects = data.get("projects")  # in ~/.claude.json
    for folder, settings in projects.items() if isinstance(projects, dict) else ():
        if isinstance(table := _at(settings, ("mcpServers",)), dict):
            yield table, Path(folder), settings.get("disabledMcpServers")


def _at(data: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _is_among(name: str, names: object) -> bool:
    return isinstance(names, list) and name in names


def _lowered(names: list[Any]) -> list[str]:
    return [str(each).lower() for each in names]


def read_server(name: str, entry: object) -> ConfiguredServer:
    """One entry, in the spelling of any client."""
    try:
        if not isinstance(entry, dict | None):
            raise _MalformedEntryError("its entry must be an object")
        return _server(name, entry or {})
    except _MalformedEntryError as error:
        return ConfiguredServer(name, problem=str(error), is_malformed=True)


def _server(name: str, entry: dict[str, Any]) -> ConfiguredServer:
    if isinstance(nested := entry.get("command"), dict):  # Zed's older spelling
        entry = entry | nested | {"command": nested.get("path")}
    command, kind = _value(entry, "command", str), _value(entry, "type", str).lower()
    urls = list(dict.fromkeys(url for key in _URL_KEYS if (url := _value(entry, key, str))))
    problem = ""
    if len(urls) + bool(command) > 1:
        problem = "it has more than one command or URL, and clients differ on which they take"
    elif not command and not urls:
        problem = "it has no command and no URL, as when an extension provides it"
    headers = _texts(entry, "headers") | _texts(entry, "http_headers")
    # Codex names the variables that hold the values of headers.
    headers |= {header: f"${{{variable}:-}}" for header, variable in _texts(entry, "env_http_headers").items()}
    if variable := _value(entry, "bearer_token_env_var", str):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    arguments = tuple(map(_as_text, _value(entry, "args", list)))
    named = (each for key in _TOOL_NAME_KEYS if isinstance(entry.get(key), list) for each in entry[key])
    return ConfiguredServer(
        name,
        words=(command, *arguments) if command else (),
        url=urls[0].strip() if urls else "",
        environment=_texts(entry, "env"),
        headers=headers,
        headers_helper=_value(entry, "headersHelper", str),
        cwd=_value(entry, "cwd", str),
        transport="sse" if kind == "sse" else "http" if "http" in kind or "httpUrl" in entry else "",
        named_tools=tuple(dict.fromkeys(each for each in named if isinstance(each, str) and each.strip("* "))),
        off_switches=tuple(key for key, off in (("disabled", True), ("enabled", False)) if entry.get(key) is off),
        problem=problem,
    )


def _value(entry: dict[str, Any], key: str, kind: type) -> Any:
    value = entry.get(key)
    if value is not None and not isinstance(value, kind):
        raise _MalformedEntryError(f"its {key} must be {_KINDS[kind]}")
    return kind() if value is None else value


def _texts(entry: dict[str, Any], key: str) -> dict[str, str]:
    return {name: _as_text(value) for name, value in _value(entry, key, dict).items() if value is not None}


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
