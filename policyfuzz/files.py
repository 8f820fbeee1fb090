"""Write files so that a crash or a full disk never leaves half of one."""

from __future__ import annotations

import os
import secrets
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path

from policyfuzz.errors import UsageError


def write_atomically(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        path.write_bytes(text.encode())
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(stat.S_IMODE(path.stat().st_mode))
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def require_new(folder: Path) -> None:
    if os.path.lexists(folder):
        raise UsageError(f"{folder} already exists; choose a new name")


def write_new_folder(folder: Path, files: Mapping[str, str], *, private: bool = True) -> None:
    """The folder appears whole or not at all. A private one is for its owner alone."""
    require_new(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = folder.with_name(f".{folder.name[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        draft.mkdir(mode=0o700 if private else 0o777)
        for name, text in files.items():
            write_atomically(draft / name, text)
            if private:
                (draft / name).chmod(0o600)
        require_new(folder)
        draft.rename(folder)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
