"""The files that git holds: in any commit that a branch, a tag, the stash or the reflog leads to, and in the index.

Git prints these whatever the `Read` rules say, and the sandbox hides only the copy in the working folder. Dulwich reads
the repository's own files, so no process starts and none of its hooks or filters run.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import TYPE_CHECKING, NamedTuple

from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.paths import is_under

if TYPE_CHECKING:
    from dulwich.objects import ObjectID
    from dulwich.repo import Repo

MOST_OBJECTS = 500_000  # commits and folders
_IN_A_REFLOG = re.compile(rb"^([0-9a-f]{40,64}) ([0-9a-f]{40,64}) ", re.MULTILINE)


class GitFile(NamedTuple):
    """One version of a file. `git show` prints it when given its `revision`, such as `HEAD:.env`."""

    path: str
    revision: str
    content: Callable[[], bytes | None]


class HistoryError(Exception):
    """Some of a repository's history is not known."""


def repositories(setup: SessionSetup) -> list[str]:
    """The working folders of the repository that the project is in, and of those inside it, such as submodules."""
    root = Path(setup.folders.root)
    above = [each for each in (root, *root.parents) if _has_git(each)][:1]
    inside = [root / each for each in setup.tree.holders_of(".git") if each and _has_git(root / each)]
    return [each.as_posix() for each in (*above, *inside)]


def _has_git(folder: Path) -> bool:
    """A worktree or a submodule has a file in place of the folder. Git passes over a folder with no HEAD."""
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git" / "HEAD")


def stored_files(top: str) -> Iterator[GitFile]:
    """Each version of each file once, starting with those of HEAD."""
    from dulwich.repo import Repo

    try:
        with Repo(top) as repo:
            seen: set[tuple[bytes, bytes]] = set()
            for name, commit, blob in _versions(repo):
                if (name, blob) not in seen:
                    seen.add((name, blob))
                    path = name.decode(errors="replace")
                    yield GitFile(f"{top.rstrip('/')}/{path}", f"{commit}:{path}", partial(_content, repo, blob))
    except HistoryError:
        raise
    except Exception as error:  # a damaged repository makes Dulwich raise errors of many unrelated kinds
        raise HistoryError("it is damaged or incomplete, or in a form that cannot be read") from error


def tracked_files(setup: SessionSetup) -> frozenset[str] | None:
    """The project's files that are in git's index, by their paths in the project. None if no index can be read."""
    from dulwich.repo import Repo

    root = setup.folders.root
    if (top := next((each for each in repositories(setup) if is_under(root, each)), None)) is None:
        return None
    try:
        with Repo(top) as repo:
            names = list(repo.open_index()) if os.path.isfile(repo.index_path()) else []
    except Exception:  # as in `stored_files`
        return None
    paths = (f"{top.rstrip('/')}/{os.fsdecode(name)}" for name in names)
    return frozenset(setup.folders.shown(path) for path in paths if is_under(path, root))


def _versions(repo: Repo) -> Iterator[tuple[bytes, str, ObjectID]]:
    from dulwich.index import IndexEntry
    from dulwich.objects import Commit, Tag, Tree

    seen: set[tuple[bytes, bytes]] = set()
    refs, shallow = repo.refs.as_dict(), repo.get_shallow()
    head = next((sha for name, sha in refs.items() if name == b"HEAD"), None)
    tips = [*sorted({*refs.values(), *_logged(repo)}), *filter(None, [head])]
    waiting = [(sha, b"", "") for sha in tips]
    while waiting:
        sha, folder, commit = waiting.pop()
        if (sha, folder) in seen:
            continue
        seen.add((sha, folder))
        if len(seen) > MOST_OBJECTS:
            raise HistoryError(f"the search stops after {MOST_OBJECTS:,} commits and folders")
        match repo.object_store[sha]:
            case Tag() as tag:
                waiting.append((tag.object[1], b"", ""))
            case Commit() as found:
                waiting += [(parent, b"", "") for parent in found.parents if sha not in shallow]
                waiting.append((found.tree, b"", "HEAD" if sha == head else sha.decode()[:12]))
            case Tree() as tree:
                for name, mode, member in tree.iteritems(name_order=True):
                    if S_ISDIR(mode):
                        waiting.append((member, folder + name + b"/", commit or sha.decode()[:12]))
                    elif S_ISREG(mode):
                        yield folder + name, commit or sha.decode()[:12], member
    for name, entry in repo.open_index().items() if os.path.isfile(repo.index_path()) else ():
        if isinstance(entry, IndexEntry) and S_ISREG(entry.mode):
            yield name, "", entry.sha


def _logged(repo: Repo) -> Iterator[ObjectID]:
    """The commits in the reflog, which keeps one that was amended away and every stash but the last."""
    from dulwich.objects import ObjectID

    logs = {path for folder in (repo.controldir(), repo.commondir()) for path in Path(folder, "logs").rglob("*")}
    named = {sha for log in logs if log.is_file() for pair in _IN_A_REFLOG.findall(log.read_bytes()) for sha in pair}
    return (ObjectID(sha) for sha in named if sha.strip(b"0") and ObjectID(sha) in repo.object_store)


def _content(repo: Repo, blob: ObjectID) -> bytes | None:
    """None where git would have to fetch it, as in a partial clone, or cannot read it."""
    try:
        return repo.object_store[blob].as_raw_string()
    except Exception:  # as in `stored_files`
        return None
