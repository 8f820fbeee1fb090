"""Paths that were written for another machine: in someone else's home folder, or with Windows' backslashes.

Settings are shared, and such a path means one thing here and another where it was written. One that restricts protects
nothing here, and one that grants may open a home folder there. So each is a doubt.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from policyfuzz.claude_code.settings.files import Line, SettingsFile
from policyfuzz.claude_code.settings.paths import Folders, has_wildcard, is_under
from policyfuzz.claude_code.settings.rules import PermissionRule

_HOME = re.compile(r"(?:(?:/mnt)?/[A-Za-z]|[A-Za-z]:)?/(?:Users|home)(?:/(?!Shared\b|linuxbrew\b)[^/]+|$)|/root(?=/|$)")
_SEPARATOR = re.compile(r"\\(?![\[\]()?!# ])")  # before anything else, a backslash is not meant as an escape
_LISTS = {
    ("permissions", "additionalDirectories"): True,
    ("sandbox", "filesystem", "allowRead"): True,
    ("sandbox", "filesystem", "allowWrite"): True,
    ("sandbox", "filesystem", "denyRead"): False,
    ("sandbox", "filesystem", "denyWrite"): False,
}


class _Written(NamedTuple):
    path: str
    grants: bool
    line: Line
    file: SettingsFile


def check_paths(files: Sequence[SettingsFile], rules: Sequence[PermissionRule], folders: Folders) -> None:
    written = list(_paths(files, rules))
    restricted = {each.path for each in written if not each.grants}
    for path, grants, line, file in written:
        effect = "may grant more where it was written" if grants else "protects nothing here"
        if _SEPARATOR.search(path):
            message = f"{line.text} has a backslash, which does not separate folders, so it {effect}"
            is_mended = not grants and re.sub(r"\\+", "/", path) in restricted
            file.warn(line, message, "write / between folders, on Windows too", is_doubt=not is_mended)
        elif home := _other_home(path, folders, grants=grants):
            message = f"{line.text} is in the home folder of another machine or user, so it {effect}"
            is_mended = not grants and f"~{path.removeprefix(home)}" in restricted
            file.warn(line, message, "start it with ~/, or from the project", is_doubt=not is_mended)


def _paths(files: Sequence[SettingsFile], rules: Sequence[PermissionRule]) -> Iterator[_Written]:
    for rule in rules:
        if rule.path and rule.tool in ("Read", "Edit"):
            # In a rule, an absolute path has two slashes, and one stands for the project.
            path = rule.specifier[1:] if rule.specifier.startswith("//") else re.sub("^/", "./", rule.specifier)
            yield _Written(path, rule.effect == "allow", rule.line, rule.file)
    for file in files:
        for key, grants in _LISTS.items():
            yield from (_Written(re.sub("^/+", "/", text), grants, line, file) for text, line in file.texts(*key))


def _other_home(path: str, folders: Folders, *, grants: bool) -> str:
    """The home folder that the path starts with, unless the audit has seen what the path does there."""
    found = _HOME.match(path)
    if not found or any(is_under(path, each) for each in (folders.home, folders.root, folders.typed_root)):
        return ""
    if is_under(folders.spellings(found[0])[-1], folders.home):
        return ""
    is_in_force = not grants and (has_wildcard(found[0]) or found[0].count("/") < 2 or os.path.isdir(found[0]))
    return "" if is_in_force else found[0]
