"""The state that a draft shares with all drafts made from it: its folder, and what was decided in its editor."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from policyfuzz.base.files import write_new_folder
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.journal import require_whole, write_together
from policyfuzz.documents.patches import Patch, encode_like
from policyfuzz.documents.reader import read_text
from policyfuzz.drafting.merge import Conflict, Side, Version, merged, three_way_merge
from policyfuzz.drafting.record import read_origins, record_text
from policyfuzz.formats.permissions.cedar import SUFFIX
from policyfuzz.formats.project_files import RECORD, linked_permissions, project_files


def link_from(folder: Path, file: Path) -> str:
    """A relative path, so that it holds wherever the two are checked out together."""
    target = file.parent.resolve() / file.name
    try:
        return Path(os.path.relpath(target, folder.resolve())).as_posix()
    except ValueError:  # on Windows, they are on different drives
        return str(target)


class Workspace:
    """Drafts are immutable, so whatever changes over time is kept here.

    `stored` is the folder as it was last read or written, and `edited` is what the editor shows, if there is one.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.stored: Version | None = None
        self.edited: Version | None = None
        self.undoable: list[tuple[Version, Version]] = []  # before and after each edit
        self.on_saved: Callable[[], None] = lambda: None
        self._record = ""

    def read(self) -> Version:
        """The folder as it is now."""
        assert self.folder
        require_whole(self.folder)
        last, record = self.stored, read_text(self.folder / RECORD)
        origins = last.origins if last and record == self._record else read_origins(self.folder)
        files = FrozenMap({path.name: read_text(path) for path in project_files(self.folder)[0]})
        if last is None or files != last.files or origins is not last.origins:
            last = Version(files, origins, (last,) if last else ())
        self.stored, self._record = last, record
        return last

    def with_edits(self, version: Version) -> Version:
        """The version, merged with what was decided in the editor."""
        return merged(version, self.edited, "the draft's editor") if self.edited else version

    def with_folder(self, version: Version, choices: Mapping[Conflict, Side] | None = None) -> Version:
        """The version, merged with what is in the folder now."""
        return merged(version, self.read(), f"an edit in {self.folder}", choices) if self.folder else version

    def save(self, version: Version, folder: Path | None, notes: Sequence[str]) -> None:
        """Write it with the editor's decisions. A folder other than our own must be new, and gets a copy."""
        whole = self.with_edits(version)
        if folder is None or (self.folder and folder.resolve() == self.folder.resolve()):
            whole = self.with_folder(whole)
            self._write_changes(whole, notes)
        else:
            files = {name: self._moved(name, text, folder) for name, text in whole.files.items()}
            write_new_folder(folder, {**files, RECORD: record_text(whole.origins)}, private=False)
            if self.folder:
                return
            self.folder = folder.absolute()
        assert self.folder
        self.stored, self._record = whole, read_text(self.folder / RECORD)
        self.edited = self.edited and whole
        self.on_saved()

    def _moved(self, name: str, text: str, folder: Path) -> str:
        """The file's text for another folder, from which the path to a Cedar file is a different one."""
        if SUFFIX not in text.lower() or not (link := linked_permissions((patch := Patch(name, text)).data)):
            return text
        patch.replace(("permissions",), link_from(folder, (self.folder or Path()) / link))
        return patch.text

    def _write_changes(self, version: Version, notes: Sequence[str]) -> None:
        assert self.folder and self.stored
        old, new = dict(self.stored.files), dict(version.files)
        if version.origins is not self.stored.origins:  # compared as we write it, so that only new data rewrites it
            old[RECORD], new[RECORD] = record_text(self.stored.origins), record_text(version.origins)
        changed = {
            name: encode_like((self.folder / name).read_bytes(), old[name], text)
            for name, text in new.items()
            if old[name] != text
        }
        write_together(self.folder, changed, notes)

    def edit(self, version: Version) -> None:
        """The editor goes on to this version, in a step that can be undone."""
        if self.edited and version.files != self.edited.files:
            self.undoable.append((self.edited, version))
        self.edited = version

    def undo(self) -> None:
        """Take back the last edit alone. What came from the folder since then stays."""
        if self.undoable and self.edited:
            before, after = self.undoable.pop()
            if self.edited is after:
                contents = before.files, before.origins
            else:
                contents = three_way_merge(after, before, self.edited, "a later edit of the files")
            self.edited = Version(*contents, (self.edited,))
