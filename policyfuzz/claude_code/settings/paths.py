"""Paths, and the patterns of `Read` and `Edit` rules and of the sandbox."""

from __future__ import annotations

import fnmatch
import functools
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from policyfuzz.base.text import names_in

# No allow rule approves a write to these.
_PROTECTED_FOLDERS = names_in(".git .config/git .vscode .idea .husky .cargo .devcontainer .yarn .mvn .claude")
_PROTECTED_FILES = names_in("""
    .gitconfig .gitmodules .bashrc .bash_profile .bash_login .bash_aliases .bash_logout .zshrc .zprofile .zshenv
    .zlogin .zlogout .profile .envrc .npmrc .yarnrc .yarnrc.yml .pnp.cjs .pnp.loader.mjs .pnpmfile.cjs bunfig.toml
    .bunfig.toml .bazelrc .bazelversion .bazeliskrc .pre-commit-config.yaml lefthook.yml lefthook.yaml .lefthook.yml
    .lefthook.yaml gradle-wrapper.properties maven-wrapper.properties .devcontainer.json .ripgreprc pyrightconfig.json
    .mcp.json .claude.json
""")
_SHORT = 500  # characters of a path that is resolved folder by folder, which recurses


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def has_wildcard(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def fits(pattern: str, text: str) -> bool:
    """Whether a text matches a pattern in which only `*` is special."""
    start, *pieces = pattern.split("*")
    if not pieces:
        return pattern == text
    *middle, end = pieces
    position = len(start)
    for piece in middle:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text.startswith(start) and text.endswith(end) and position <= len(text) - len(end)


def _resolved(path: str) -> str:
    try:
        return os.path.realpath(path)
    except ValueError:  # no file can have such a name
        return path


def main_checkout(folder: Path) -> Path | None:
    """The top of the git repository that holds a folder. For a linked worktree, that of the checkout that it is of."""
    top = next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)
    if top is None or not (link := _first_line(top / ".git")).startswith("gitdir:"):
        return top
    own = top / link.removeprefix("gitdir:").strip()
    if not (common := _first_line(own / "commondir")):  # a submodule is a repository of its own
        return top
    shared = Path(_resolved(str(own / common)))
    return shared.parent if shared.name == ".git" else shared


def _first_line(path: Path) -> str:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with path.open(encoding="utf-8", errors="surrogateescape") as file:
        return file.readline(4096).strip()


@dataclass(frozen=True)
class Folders:
    """The folders of a session, against which paths are resolved.

    `root` is where the session starts, with links resolved. `typed_root` is the same folder as it was given.
    """

    root: str
    home: str
    typed_root: str
    additional: tuple[str, ...] = ()
    _real: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    def absolute(self, path: str, start: str = "") -> str:
        first, slash, rest = path.partition("/")
        path = self.home + slash + rest if first in ("~", "$HOME", "${HOME}") else path
        path = posixpath.normpath(posixpath.join(start or self.root, path)).replace("//", "/")
        return self.root + path.removeprefix(self.typed_root) if is_under(path, self.typed_root) else path

    def spellings(self, path: str) -> tuple[str, ...]:
        """An absolute path, and where its links lead."""
        if path not in self._real:
            folder, name = posixpath.split(path)
            # Thousands of paths share a few folders, so each folder is resolved once.
            is_plain = name not in ("", ".", "..") and len(path) < _SHORT and not os.path.islink(path)
            self._real[path] = posixpath.join(self.spellings(folder)[-1], name) if is_plain else _resolved(path)
        return (path,) if self._real[path] == path else (path, self._real[path])

    def shown(self, path: str) -> str:
        """The path as a call may name it, with no folder of this machine in it."""
        if is_under(path, self.root):
            return path.removeprefix(self.root).lstrip("/") or "."
        return "~" + path.removeprefix(self.home) if is_under(path, self.home) else path

    def is_working(self, path: str) -> bool:
        folders = (self.root, *self.additional)
        return all(any(is_under(each, folder) for folder in folders) for each in self.spellings(path))

    def is_protected(self, path: str) -> bool:
        return any(map(self.is_protected_by_name, self.spellings(path)))

    def is_protected_by_name(self, path: str) -> bool:
        inside = f"/{self.shown(path)}/".lower().replace("/.claude/worktrees/", "/")
        is_in_a_folder = any(f"/{folder}/" in inside for folder in _PROTECTED_FOLDERS)
        return is_in_a_folder or posixpath.basename(path).lower() in _PROTECTED_FILES

    def is_critical(self, path: str) -> bool:
        """Nothing approves removing these in advance."""
        return path.count("/") == 1 or path == self.home or is_under(self.root, path)


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name]


def _fits(name: str, pattern: str) -> bool:
    """The usual patterns are compared as text, since compiling thousands of them would take seconds."""
    if "?" in pattern or "[" in pattern:
        return fnmatch.fnmatchcase(name, pattern)
    return fits(pattern, name)


def _depths(wanted: tuple[str, ...], names: list[str]) -> set[int]:
    """How many of the leading `names` the pattern can match, for each way in which it matches.

    Going name by name takes a time that is bounded by the two lengths. One regular expression for the whole pattern, as
    gitignore libraries build, can backtrack for minutes on a rule with many stars.
    """
    reached = {0}
    for each in wanted:
        if each == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {depth + 1 for depth in reached if depth < len(names) and _fits(names[depth], each)}
        if not reached:
            break
    return reached


@dataclass(frozen=True)
class PathPattern:
    """A gitignore `pattern` for the files under `base`, and under each of `other_bases`.

    The file tools and the sandbox read the same rule differently. To the file tools, a bare name stands at any depth,
    case does not count, and a backslash escapes. To the sandbox, none of that holds.
    """

    base: str
    pattern: str
    is_relative: bool = False
    follows_links: bool = False  # so it also holds where the folders that it names really are
    ignores_case: bool = False
    other_bases: tuple[str, ...] = ()

    @staticmethod
    def of_rule(text: str, folders: Folders, anchor: str, *, grants: bool) -> PathPattern:
        """The path of a rule, as the file tools read it. `anchor` is what one leading slash stands for."""
        base, rest = _split(text, folders, anchor)
        rest = re.sub(r"(?<!\\) +$", "", re.sub("/+", "/", rest if base else rest.removeprefix("./")))
        if base:
            return PathPattern(base, "/" + rest.lstrip("/"), follows_links=not grants, ignores_case=True)
        if re.fullmatch(r"[^/]+/\*\*", rest) and not rest.startswith("**"):
            rest = "/" + rest if grants else "**/" + rest
        others = () if grants else folders.additional
        return PathPattern(folders.root, rest, is_relative=True, ignores_case=True, other_bases=others)

    @staticmethod
    def of_rule_in_sandbox(text: str, folders: Folders, anchor: str) -> PathPattern:
        """The path of a rule, as the sandbox reads it."""
        base, rest = _split(text, folders, anchor)
        return PathPattern.of_sandbox(f"{base}/{rest}" if base else rest, folders, folders.root)

    @staticmethod
    def of_sandbox(text: str, folders: Folders, start: str) -> PathPattern:
        """An entry of the sandbox's own lists. Here one leading slash is the root of the file system."""
        text = "./" + text if text.startswith("$") else text  # no variable is expanded
        return PathPattern("/", folders.absolute(text, start).replace("\\", "\\\\"), follows_links=True)

    @functools.cached_property
    def _wanted(self) -> tuple[str, ...]:
        """A pattern of `fnmatch` for each name. A rule for all that is in a folder covers the folder too."""
        whole = self._folded(self.pattern).removesuffix("/**")
        is_at_any_depth = "/" not in whole.rstrip("/") and not self.pattern.endswith("/**")
        whole = re.sub(r"\\(.)|\[\^", _for_fnmatch, whole)
        return ("**",) * is_at_any_depth + tuple(_names(whole))

    def _folded(self, text: str) -> str:
        return text.lower() if self.ignores_case else text

    @functools.cached_property
    def is_usable(self) -> bool:
        """A backslash at the end escapes nothing."""
        return not re.sub(r"\\.", "", self.pattern).endswith("\\")

    @property
    def is_literal(self) -> bool:
        return not any(map(has_wildcard, self._wanted))

    @property
    def fixed_start(self) -> str:
        """The absolute path up to its first wildcard."""
        return re.split(r"[*?\[]", posixpath.join(self.base, self.pattern.lstrip("/")))[0].rstrip("/")

    @functools.cached_property
    def _link(self) -> tuple[str, str] | None:
        """The fixed names that it starts with, and where they really are, if that is elsewhere."""
        if not self.follows_links:
            return None
        named = posixpath.join(self.base, self.pattern.lstrip("/"))
        fixed = posixpath.dirname(re.split(r"[*?\[]", named + "/")[0])
        while fixed and not os.path.lexists(fixed):
            fixed = posixpath.dirname(fixed)
        return (fixed, real) if (real := _resolved(fixed)) != fixed else None

    @property
    def needed_texts(self) -> list[str]:
        """Pieces that every matching path has in it, in lower case and with a slash added at its end."""
        if self._link:
            return []
        whole = "/".join(["", *self._wanted, ""]).lower()
        return re.split(r"[*?]", whole.partition("[")[0])

    def _below(self, path: str) -> Iterator[list[str]]:
        """The names that lead to the path, from each base that it is under."""
        spellings = [path]
        if self._link and is_under(path, self._link[1]):
            spellings.append(self._link[0] + path.removeprefix(self._link[1]))
        for base in (self.base, *self.other_bases):
            for each in (each for each in spellings if is_under(each, base)):
                yield _names(self._folded(each.removeprefix(base)))

    def distance(self, path: str) -> int | None:
        """How far above the path the nearest match is: 0 for the path itself, 1 for its folder, or None."""
        found = [
            len(names) - depth
            for names in (self._below(path) if self.is_usable else ())
            for depth in _depths(self._wanted, names)
            if depth < len(names) or not self.pattern.endswith("/")  # `logs/` is for what is inside
        ]
        return min(found, default=None)

    def matches(self, path: str) -> bool:
        return self.distance(path) is not None

    def examples(self) -> list[str]:
        """Paths that it matches, the most natural first. Another rule may single out any one of them."""
        return list(self._examples)

    @functools.cached_property
    def _examples(self) -> list[str]:
        pattern = re.sub(r"\[[!^][^\]]*\]", "_", self.pattern.replace("**/", ""))
        pattern = re.sub(r"\[(.)[^\]]*\]", r"\1", pattern).replace("?", "x").replace("\\", "")
        pattern = re.sub(r"/(\*\*)?$", "/*", pattern).lstrip("/")
        natural = re.sub(r"(?<![^/])\*+(?=\.|/|$)", "example", re.sub(r"(?<=env\.)\*$", "local", pattern))
        natural = re.sub(r"(?<=[._-])\*+", "example", natural).replace("*", "")
        names = (natural, re.sub(r"\*+", "example", pattern), re.sub(r"\*+", "other", pattern))
        paths = (posixpath.join(self.base, each) for each in names)
        return [path for path in dict.fromkeys(paths) if self.matches(path)]


def _split(text: str, folders: Folders, anchor: str) -> tuple[str, str]:
    """The folder that a rule's path starts from, which is empty if the path is relative, and the rest."""
    for prefix, base in (("//", "/"), ("~/", folders.home), ("/", anchor)):
        if text.startswith(prefix):
            return base, text.removeprefix(prefix)
    return "", text


def _for_fnmatch(found: re.Match[str]) -> str:
    """`fnmatch` has no backslash, and negates a set only with `!`."""
    if not found[1]:
        return "[!"
    return f"[{found[1]}]" if has_wildcard(found[1]) else found[1]
