"""The lines of `.gitignore` that keep `git add -A` working in the sandbox.

On Linux the sandbox mounts /dev/null over each file that it hides, and at each path that it guards and that does not
exist. Git takes these placeholders for new files that it cannot add, and gives up. It passes over those it ignores.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from policyfuzz.claude_code.audit.secret_files import EXPECTED, escaped
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.files import MAX_BYTES
from policyfuzz.claude_code.settings.paths import is_under

NAME = ".gitignore"
_HEADING = "# Claude Code's sandbox puts placeholders here, which git cannot add. Add a real one with git add -f."
_PLACEHOLDERS = """
    .bash_profile .bashrc .gitconfig .gitmodules .idea .mcp.json .profile .ripgreprc .vscode .zprofile .zshrc
    .claude/launch.json .claude/loop.md .claude/scheduled_tasks.json .claude/settings.local.json
"""
# A placeholder is never a folder, so a second line can let git see a real folder of the same name.
_SHARED_FOLDERS = """
    .claude/agents .claude/commands .claude/hooks .claude/output-styles .claude/routines .claude/skills
    .claude/workflows
"""


@dataclass(frozen=True)
class IgnoreFile:
    """The project's `.gitignore`. `text` is None if it is not one that can be edited, and empty if there is none."""

    text: str | None
    exists: bool

    @staticmethod
    def of(root: str) -> IgnoreFile:
        path = Path(root, NAME)
        if not os.path.lexists(path):
            return IgnoreFile("", exists=False)
        try:
            is_plain = path.is_file() and not path.is_symlink() and path.stat().st_size <= MAX_BYTES
            text = path.read_bytes().decode() if is_plain else None
        except (OSError, UnicodeDecodeError):
            text = None
        return IgnoreFile(None if text and "\0" in text else text, exists=True)

    def lacking(self, setup: SessionSetup, hidden: Collection[str], tracked: Collection[str]) -> list[str]:
        """The lines to add, for the settings of `setup` and the files that they hide."""
        spec = GitIgnoreSpec.from_lines(filter(_is_a_pattern, (self.text or "").removeprefix("\ufeff").splitlines()))
        # What is committed is in every checkout, so it never needs a placeholder.
        committed = {*tracked, *(folder for name in tracked for folder in _folders_of(name))}
        lines = list(dict.fromkeys(posixpath.basename(name) for name in EXPECTED if not spec.match_file(name)))
        others = [name for name in hidden if posixpath.basename(name) not in lines]
        folders = _SHARED_FOLDERS.split()
        for name in dict.fromkeys([*_PLACEHOLDERS.split(), *folders, *guarded(setup, private=False), *others]):
            if name not in committed and not spec.match_file(name) and name.isprintable():
                pattern = "/" + re.sub(" $", r"\\ ", escaped(name))
                lines += [pattern, f"!{pattern}/"] if name in folders else [pattern]
        return lines

    def with_lines(self, lines: list[str]) -> str:
        """The new lines go first, because the last line that matches wins, and that should be the user's own."""
        text = self.text or ""
        mark, newline = "\ufeff" * text.startswith("\ufeff"), "\r\n" if "\r\n" in text else "\n"
        return mark + newline.join([_HEADING, *lines, *[""] * bool(text), text.removeprefix(mark)])


def _is_a_pattern(line: str) -> bool:
    """Git passes over a line that makes no sense."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True


def _folders_of(name: str) -> Iterator[str]:
    while name := name.rpartition("/")[0]:
        yield name


def guarded(setup: SessionSetup, *, private: bool) -> Iterator[str]:
    """The paths that the settings keep from being written and that do not exist, so they get a placeholder.

    Those that only uncommitted settings name are `private`, and must stay out of a file that is committed.
    """
    patterns = [(rule.path, rule.line) for rule in setup.listed("deny", "Edit") if rule.path]
    for pattern in (each for each, line in (*patterns, *setup.sandbox.deny_write) if bool(line._withheld) == private):
        path = pattern.fixed_start
        if pattern.is_literal and is_under(path, setup.folders.root) and not os.path.lexists(path):
            name = setup.folders.shown(path)
            if not is_under(name, ".git") and name != ".claude":
                yield name
