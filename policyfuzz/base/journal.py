"""Change several files of a folder as one.

All that is to be written first goes into a *journal*, a subfolder that appears whole. So a full disk stops the write
before any file has changed. The files are then renamed into place one by one, and the journal is removed. While it
exists the folder may be half changed: `require_whole` refuses to read it, and `recover` finishes the job.

For each file NAME the journal holds `NAME.old` (empty for a new file), `NAME.new`, and `NAME.pending`, the copy that
is renamed into place. Whether that copy is still there tells whether NAME is done, even if the user has edited NAME.
"""

from __future__ import annotations

import contextlib
import difflib
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.files import draft_path, remove_drafts, write_atomically, write_new_folder

JOURNAL = "policyfuzz-unfinished"  # not hidden, so that a copy of the folder's files takes it along
_PLAN = "plan.json"


def require_whole(folder: Path) -> None:
    if os.path.lexists(folder / JOURNAL):
        message = "a write to this folder has not finished, so its files may not belong together"
        hint = "run the 'policyfuzz import --update' or 'policyfuzz init' that was cut short again; your edits are kept"
        raise ProjectError(Diagnostic(message, Location(str(folder)), hint))


def write_together(folder: Path, files: Mapping[str, bytes], notes: Sequence[str] = ()) -> None:
    """Write the files in their order. If this is cut short, `recover` gives `notes` back."""
    require_whole(folder)
    if len(files) <= 1:
        for name, content in files.items():
            write_atomically(folder / name, content)
        return
    entries = {_PLAN: json.dumps({"files": list(files), "notes": list(notes)}).encode()}
    for name, content in files.items():
        entries |= {f"{name}.old": _content(folder / name), f"{name}.new": content, f"{name}.pending": content}
    write_new_folder(folder / JOURNAL, entries, private=False)
    _finish(folder, list(files))


def recover(folder: Path) -> list[str]:
    """Make the folder whole. Gives the notes of the write that this finished, if there was one."""
    journal = folder / JOURNAL
    if not os.path.lexists(journal):
        remove_drafts(journal)
        return []
    names, notes = _read_plan(journal)
    if all((journal / f"{name}.pending").exists() for name in names) and not (folder / names[0]).is_symlink():
        _discard(journal)  # nothing has changed yet, so the caller can start afresh from the user's latest edits
        return []
    _finish(folder, names)
    return notes


def _read_plan(journal: Path) -> tuple[list[str], list[str]]:
    with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        plan = json.loads((journal / _PLAN).read_bytes())
        if plan["files"] and all(Path(name).name == name for name in plan["files"]):
            return plan["files"], plan["notes"]
    raise UsageError(f"{journal} is damaged; restore the project's files from a copy, and delete it")


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _finish(folder: Path, names: Sequence[str]) -> None:
    journal = folder / JOURNAL
    for name in names:
        path, pending = folder / name, journal / f"{name}.pending"
        if not pending.exists():
            continue
        old, new = journal / f"{name}.old", journal / f"{name}.new"
        merged = _merge(old.read_bytes(), _content(path), new.read_bytes())
        if merged is None:
            raise UsageError(
                f"{path} was edited in lines that an unfinished write changes too. Make in it the change from {old} "
                f"to {new}, delete {pending}, and run this again"
            )
        if path.is_symlink():  # it may lead to another disk, which a rename cannot reach
            write_atomically(path, merged)
            pending.unlink()
            continue
        if merged != pending.read_bytes():
            write_atomically(pending, merged)
        if path.exists():
            shutil.copymode(path, pending)
        pending.replace(path)
    _discard(journal)


def _discard(journal: Path) -> None:
    journal.rename(draft_path(journal))  # in one step, since half a journal would tell a false story
    remove_drafts(journal)


def _merge(old: bytes, edited: bytes, new: bytes) -> bytes | None:
    """`old` with both the user's changes and ours, or None if they are to the same lines."""
    if edited in (old, new):
        return new
    if not old:
        return edited  # the user has made the file that we were about to make
    lines = old.split(b"\n")
    changes = dict.fromkeys([*_changes(lines, edited), *_changes(lines, new)])
    merged: list[bytes] = []
    position = 0
    for start, end, replacement in sorted(changes, key=lambda change: change[0]):
        if start < position:
            return None
        merged += [*lines[position:start], *replacement]
        position = end
    return b"\n".join([*merged, *lines[position:]])


def _changes(lines: list[bytes], changed: bytes) -> list[tuple[int, int, tuple[bytes, ...]]]:
    after = changed.split(b"\n")
    opcodes = difflib.SequenceMatcher(a=lines, b=after, autojunk=False).get_opcodes()
    return [(start, end, tuple(after[first:last])) for kind, start, end, first, last in opcodes if kind != "equal"]
