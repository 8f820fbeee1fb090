"""The tool list of each server, from what `import` is given: lists, folders and the configurations of clients."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from policyfuzz.base.diagnostics import Diagnostic
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.drafting.catalogue import FROM_THE_CATALOGUE, WITHOUT_A_LIST, catalogued_tools, recognised
from policyfuzz.drafting.record import Origin
from policyfuzz.formats.tools import read_tools
from policyfuzz.formats.tools.client_configurations import ConfiguredServer, read_configuration
from policyfuzz.formats.tools.credentials import redact
from policyfuzz.formats.tools.definitions import Tool, ToolList
from policyfuzz.language.enforcement import unused_id


@dataclass(frozen=True)
class ImportSources:
    """The lists that were given, and the servers that the configurations name, each under a name of its own."""

    given: tuple[ToolList, ...]
    configured: tuple[ConfiguredServer, ...]

    @property
    def without_a_list(self) -> list[ConfiguredServer]:
        """The servers in use for which no list was given."""
        listed = {each.server for each in self.given}
        return [each for each in self.configured if not each.is_disabled and each.name not in listed]

    @property
    def notes(self) -> tuple[str, ...]:
        """A sentence for each server that is left out, or that its entry only seems to switch off."""
        used = {each.server for each in self.given} | {each.name for each in self.without_a_list}
        names = dict.fromkeys(each.name for each in self.configured if each.name not in used)
        return (
            *(f"{name}: not imported, since its configuration disables it" for name in names),
            *(
                f"{each.name}: imported although its entry sets '{each.off_switches[0]}', since some clients ignore "
                "that key; to leave it out, import a copy of the file without the entry"
                for each in self.without_a_list
                if each.off_switches
            ),
        )

    def chosen(self, names: Collection[str], flag: str) -> list[ConfiguredServer]:
        """The servers that `--start` or `--connect` names. A star names those that would otherwise stay unread."""
        waiting = {each.name: each for each in self.without_a_list}
        for name in (each for each in names if each != "*"):
            if name not in waiting:
                known = {each.name for each in self.configured}
                why = "it is disabled, or its list was given" if name in known else suggest(name, known)
                raise UsageError(f"{flag} cannot ask the server {name!r}; {why if known else 'name a configuration'}")
            if waiting[name].problem or _flag_for(waiting[name]) != flag:
                why = waiting[name].problem or f"use {_flag_for(waiting[name])}"
                raise UsageError(f"{flag} cannot ask the server {name!r}; {why}")
        fitting = (each for each in waiting.values() if not each.problem and _flag_for(each) == flag)
        # Someone may have switched a server off because they distrust it, so only its name starts it.
        return [
            each
            for each in fitting
            if each.name in names or ("*" in names and not (recognised(each) or each.off_switches))
        ]

    def lists(self, earlier: Iterable[Origin] = ()) -> list[ToolList]:
        """A list for every server in use. `earlier` is the record of the draft that is being updated."""
        known = {each.name: recognised(each) for each in self.configured if not each.is_disabled}
        lists = [
            replace(each, catalogued_as=found.name) if (found := known.get(each.server)) else each
            for each in self.given
        ]
        read_before = [each for each in earlier if each.definition.description != WITHOUT_A_LIST]
        lists += [_in_place_of_a_list(each, read_before) for each in self.without_a_list]
        names: set[str] = set()
        for index, listed in enumerate(lists):
            names.add(name := unused_id(listed.server, names))
            lists[index] = replace(listed, server=name)
        return lists


def read_sources(sources: Sequence[Any], servers: Mapping[str, Any]) -> ImportSources:
    """Read files and data. Nothing is started or contacted."""
    given: list[ToolList] = []
    entries: list[ConfiguredServer] = []
    for source in sources:
        try:
            given.append(source if isinstance(source, ToolList) else read_tools(source))
        except ProjectError:
            if (found := read_configuration(source)) is None:
                raise
            if not found:
                name = (
                    source if isinstance(source, str | os.PathLike) and os.path.exists(source) else "the configuration"
                )
                raise UsageError(f"{name} names no servers") from None
            entries += found
    for name, source in servers.items():
        given.append(replace(source, server=name) if isinstance(source, ToolList) else read_tools(source, name))
    return ImportSources(tuple(given), tuple(_named_apart(entries)))


def _named_apart(entries: Sequence[ConfiguredServer]) -> Iterable[ConfiguredServer]:
    """Several files or projects may repeat an entry, or use one key for different servers."""
    names: set[str] = set()
    seen: dict[str, list[ConfiguredServer]] = {}
    for entry in entries:
        if entry in seen.setdefault(entry.name, []):
            continue
        seen[entry.name].append(entry)
        name = redact(entry.name).strip() or "unnamed"
        if not entry.is_disabled:
            names.add(name := unused_id(name, names))
        yield replace(entry, name=name)


def _flag_for(server: ConfiguredServer) -> str:
    return "--start" if server.words else "--connect"


def _in_place_of_a_list(server: ConfiguredServer, read_before: Collection[Origin]) -> ToolList:
    known = recognised(server)
    if known is None:
        remedy = f"give its tool list as {server.name}.json" + (
            "" if server.problem else f", or add {_flag_for(server)} {server.name}"
        )
        return unread_list(server.name, f"{server.problem or 'the catalogue does not know it'}; {remedy}")
    tools = {tool.name: tool for tool in catalogued_tools(known)}
    for name in server.named_tools:
        tools.setdefault(name, Tool(name, WITHOUT_A_LIST, problem="only its name is known, from the configuration"))
    # An earlier import may have read the real definitions, which say more than the catalogue does.
    tools |= {each.key: each.definition for each in read_before if each.server == server.name and each.key in tools}
    note = Diagnostic(f"recognised as {known.title}. {FROM_THE_CATALOGUE}", severity="warning")
    return ToolList(server.name, "catalogue", tuple(tools.values()), warnings=(note,), catalogued_as=known.name)


def unread_list(server: str, why: str) -> ToolList:
    """The list of a server whose tools are not known. It keeps a draft from passing."""
    message = f"the server was not read: {why}"
    return ToolList(server, "unknown", (), False, (Diagnostic(message, severity="warning"),), unread=message)


def files_of(source: Any) -> list[Any]:
    """A folder, or a list of paths, as its files."""
    if isinstance(source, list | tuple) and source and all(isinstance(each, str | os.PathLike) for each in source):
        return [path for each in source for path in files_of(each)]
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        if not (files := sorted(filter(_is_to_be_read, Path(source).iterdir()))):
            raise UsageError(f"the folder {source} holds no tool list; name the files, or the folder that they are in")
        return files
    return [source]


def _is_to_be_read(path: Path) -> bool:
    """A list that was passed over would be missing from every proof. YAML and TOML often hold other things, though."""
    suffix = path.suffix.lower()
    if suffix not in (".yaml", ".yml", ".jsonl", ".ndjson", ".toml", ".jsonc"):
        return suffix == ".json"
    try:
        return any(tool.input_schema is not None for tool in read_tools(path).tools)
    except ProjectError:
        return path.is_file() and bool(read_configuration(path))
