"""From tool lists to a draft."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from policyfuzz.adapters.definitions import ToolList
from policyfuzz.adapters.drafting.draft import Draft, new_draft, open_draft
from policyfuzz.adapters.formats import read_tools
from policyfuzz.errors import UsageError
from policyfuzz.language.enforcement import unused_id
from policyfuzz.language.loading import PathLike


def import_tools(
    *sources: Any, servers: Mapping[str, Any] | None = None, output: PathLike | None = None, update: bool = False
) -> Draft:
    """Draft a project from tool definitions.

    Each source is a file, a folder of .json files, a list of tool dicts or a `tools/list` result; `servers` gives
    sources by name. `output` is a new folder to write, or with `update` an earlier draft whose edits are kept.
    """
    lists = [each for source in sources for each in _read(source)]
    lists += [read_tools(source, server) for server, source in (servers or {}).items()]
    if not lists:
        raise UsageError("name at least one tool list")
    names: set[str] = set()
    for index, listed in enumerate(lists):
        names.add(name := unused_id(listed.server, names))
        lists[index] = replace(listed, server=name)
    if update and output is None:
        raise UsageError("update needs the folder of the earlier draft as its output")
    draft = open_draft(output).updated(lists) if update and output is not None else new_draft(lists)
    if output is None:
        return draft
    draft.save(output)
    return replace(open_draft(output), warnings=draft.warnings, changes=draft.changes)


def _read(source: Any) -> list[ToolList]:
    if isinstance(source, ToolList):
        return [source]
    if isinstance(source, list | tuple) and source and all(isinstance(each, str | os.PathLike) for each in source):
        return [listed for each in source for listed in _read(each)]
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        return [read_tools(path) for path in sorted(Path(source).glob("*.json"))]
    return [read_tools(source)]
