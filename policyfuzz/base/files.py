"""Write a file or a new folder so that a crash or a full disk never leaves half of one.

Each is made under a hidden draft name and then renamed. `journal` builds on this to change several files at once.
"""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path

from policyfuzz.base.errors import UsageError

PathLike = str | os.PathLike[str]


def real_path(path: Path) -> Path:
    """Where a write to `path` lands. Unlike `Path.resolve`, it leaves a loop of links for the write to report."""
    return Path(os.path.realpath(path))


def draft_path(path: Path) -> Path:
    return path.with_name(f".{path.name[:40]}.{secrets.token_hex(4)}.tmp")


def remove_drafts(path: Path) -> None:
    """Remove what killed runs left while they wrote `path`."""
    pattern = re.compile(re.escape(f".{path.name[:40]}.") + r"[0-9a-f]{8}\.tmp")
    with contextlib.suppress(OSError):  # litter is no reason to fail
        for name in filter(pattern.fullmatch, os.listdir(path.parent)):
            _remove(path.with_name(name))


def _remove(draft: Path) -> None:
    with contextlib.suppress(OSError):
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()


def _create(path: Path, content: str | bytes, mode: int | None) -> None:
    with path.open("xb") as file:
        if mode is not None:
            path.chmod(stat.S_IMODE(mode))
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace the file, or make it and the folders above it."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):  # a pipe or a device cannot be replaced
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return
    target = real_path(path)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _replace(target, content, mode)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    remove_drafts(target)


def _replace(path: Path, content: str | bytes, mode: int | None) -> None:
    # A run that has just written the same file takes our draft for litter. It does so once, so trying again ends.
    for attempts_left in reversed(range(100)):
        draft = draft_path(path)
        try:
            _create(draft, content, mode)
            draft.replace(path)
            return
        except FileNotFoundError:
            if not attempts_left:
                raise
        finally:
            _remove(draft)


def require_new(path: Path) -> None:
    if os.path.lexists(path) or os.path.lexists(real_path(path)):  # the second sees through `missing/../taken`
        raise UsageError(f"{path} already exists; choose a new name")


def write_new_folder(folder: Path, files: Mapping[str, str | bytes], *, private: bool = True) -> None:
    """The folder appears whole or not at all. A private one is for its owner alone."""
    require_new(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_path(folder)
    try:
        draft.mkdir(mode=0o700 if private else 0o777)
        for name, content in files.items():
            _create(draft / name, content, 0o600 if private else None)
        require_new(folder)
        draft.rename(folder)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from None
    finally:
        _remove(draft)
    remove_drafts(folder)
