"""The projects that ship with the package."""

from __future__ import annotations

from pathlib import Path

from policyfuzz.errors import UsageError, suggest

_DATA = Path(__file__).parent / "data"


def example_folder(name: str) -> Path:
    folders = {"starter": _DATA / "starter"}
    if name not in folders:
        raise UsageError(f"there is no example {name!r}; {suggest(str(name), folders)}")
    return folders[name]
