"""Where an entry stands, as a CI system wants it: a path that is never absolute, and a range of lines."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from policyfuzz.base.diagnostics import Location
from policyfuzz.documents.source import Place

_IN_MEMORY = re.compile(r"<([\w ]+)>")


class Position(NamedTuple):
    """Lines and columns count from 1, and the end column is the one after the last character. 0 is not known."""

    path: str
    line: int = 1
    column: int = 1
    end_line: int = 1
    end_column: int = 1


def _git_root(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)


def relative_path(name: str) -> str:
    """From the root of the current checkout, or else the current folder. A file outside gives no folder away."""
    path = Path(os.path.realpath(name)) if os.path.isfile(name) else None
    if path is None:
        made_up = _IN_MEMORY.match(name)
        return f"in-memory/{made_up[1].replace(' ', '-')}" if made_up else Path(name).name or "in-memory/project"
    return from_root(path) or path.name


def from_root(path: Path) -> str | None:
    """As `relative_path`, for a path with its links resolved, which need not exist. It is None outside every root."""
    here = Path.cwd().resolve()
    for root in (_git_root(here), _git_root(path.parent), here):
        if root is not None and path.is_relative_to(root):
            return path.relative_to(root).as_posix()
    return None


def of_location(where: Location) -> Position:
    if not where.line:
        return Position(relative_path(where.file))
    end = max(where.column, min(where.column + where.length, len(where.source_line) + 1))
    return Position(relative_path(where.file), where.line, where.column, where.line, end)


def of_place(place: Place) -> Position:
    """The whole entry, because a pull request shows an alert only if its lines are in the diff."""
    where, path = place.location(), relative_path(place.source.name)
    if not where.line:
        return Position(path)
    start = where.column - 1
    lines = place.source.text.split("\n", where.line - 1)[-1][: start + where.length].split("\n")
    while len(lines) > 1 and _is_filler(lines[-1]):  # a YAML block runs up to the next entry
        lines.pop()
    return Position(path, where.line, where.column, where.line + len(lines) - 1, len(lines[-1]) + 1)


def _is_filler(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith("#")
