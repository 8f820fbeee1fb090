"""Write a report, a graph or a table anywhere but on an input.

An input is known by what it holds, not by its name or by whether this run read it. That covers links, a file that
`--permissions` overrides, and a save in Python long after the load.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from policyfuzz.base.errors import PolicyFuzzError, UsageError
from policyfuzz.base.files import PathLike, real_path, write_atomically
from policyfuzz.documents.reader import read_file
from policyfuzz.formats.permissions import reader_for
from policyfuzz.formats.project_files import has_project_name, is_project_data


def write_output(path: PathLike, text: str) -> None:
    require_no_input(Path(path))
    write_atomically(Path(path), text)


def require_no_input(path: Path) -> None:
    target = real_path(path)
    data = _data(target)
    if _is_project_file(data):
        raise UsageError(f"{path} is one of a project's own files; choose another name")
    if _is_evidence(data):
        raise UsageError(f"{path} is a finding, a bundle or a baseline; choose another name")
    if _is_tool_list(data):
        raise UsageError(f"{path} holds tool definitions; choose another name")
    if has_project_name(target) and target.parent.is_dir():
        siblings = filter(has_project_name, target.parent.iterdir())
        if any(_is_project_file(_data(sibling)) for sibling in siblings):
            raise UsageError(f"{path} would be read as part of the project in its folder; choose another name")


def _data(path: Path) -> Any:
    try:
        return read_file(path).data if os.path.isfile(path) else None  # reading a pipe would wait for ever
    except PolicyFuzzError:
        return None


def _is_project_file(data: Any) -> bool:
    if not isinstance(data, dict) or "verdict" in data:  # a JSON report has `version` and `rules` too
        return False
    return reader_for(data) is not None or is_project_data(data)


def _is_evidence(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    return str(data.get("format")).startswith("policyfuzz-") or "integrity_digest" in data  # the latter is Policy Lab's


def _is_tool_list(data: Any) -> bool:
    from policyfuzz.formats.tools import read_tools

    if not isinstance(data, dict | list):
        return False
    if isinstance(data, dict) and "tools" in data:  # also a draft's record, and an iFixAi fixture
        return True
    try:
        return any(not tool.problem for tool in read_tools(data).tools)
    except PolicyFuzzError:
        return False
