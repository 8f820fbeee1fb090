"""The files of a project, at any depth, among which skills and secrets are looked for."""

from __future__ import annotations

import os
from collections import deque
from dataclasses import dataclass, field

MOST_ENTRIES = 1_000_000
# Package managers fill these with other people's files, which can outnumber the project's own a hundred times.
INSTALLED = ("node_modules", "site-packages")


@dataclass
class ProjectTree:
    """What a walk of a project found. Paths start at its root, and the shallowest come first.

    Attributes:
        files: All that is not a folder. A link to a folder is not followed, and counts as a folder.
        folders: Every folder, whether or not it was entered.
        unsearched: For each folder whose content is not known, the reason.
    """

    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    unsearched: dict[str, str] = field(default_factory=dict)

    def holders_of(self, name: str) -> list[str]:
        """The folders that have a file or a folder of this name. The root is the empty path."""
        paths = (each for each in (*self.folders, *self.files) if each == name or each.endswith(f"/{name}"))
        return [each.removesuffix(name).rstrip("/") for each in paths]


def walk(root: str) -> ProjectTree:
    tree, waiting = ProjectTree(), deque([""])
    while waiting:
        folder = waiting.popleft()
        if len(tree.files) + len(tree.folders) > MOST_ENTRIES:
            tree.unsearched[folder] = f"the search stops after {MOST_ENTRIES:,} files"
            break
        try:
            with os.scandir(os.path.join(root, folder)) as listing:
                entries = sorted(listing, key=lambda each: each.name)
        except OSError as error:
            tree.unsearched[folder] = error.strerror or "it cannot be listed"
            continue
        for entry in entries:
            path = f"{folder}/{entry.name}" if folder else entry.name
            is_a_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            (tree.folders if is_a_folder else tree.files).append(path)
            if is_a_folder and not entry.is_symlink() and entry.name not in (".git", *INSTALLED):
                waiting.append(path)
    return tree
