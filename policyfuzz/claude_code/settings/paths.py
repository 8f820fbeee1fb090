"""Paths, and the patterns of `Read` and `Edit` rules and of the sandbox."""

from __future__ import annotations

import functools
import os
import posixpath
import re
from dataclasses import dataclass, field

from pathspec import GitIgnoreSpec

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


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def has_wildcard(text: str) -> bool:
    return bool(re.search(r"[*?\[]", text))


def _resolved(path: str) -> str:
    try:
        return os.path.realpath(path)
    except ValueError:  # no file can have such a name
        return path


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
        path = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: self.home, path)
        path = posixpath.normpath(re.sub("^/+", "/", posixpath.join(start or self.root, path)))
        return self.root + path.removeprefix(self.typed_root) if is_under(path, self.typed_root) else path

    def spellings(self, path: str) -> tuple[str, ...]:
        """An absolute path, and where its links lead."""
        if path not in self._real:
            self._real[path] = _resolved(path)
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


@functools.lru_cache(maxsize=32768)
def _compiled(pattern: str) -> GitIgnoreSpec | None:
    try:
        return GitIgnoreSpec.from_lines([re.sub(r"^[#!]", r"\\\g<0>", pattern)])
    except ValueError:
        return None


@dataclass(frozen=True)
class PathPattern:
    """A gitignore `pattern` for the files under `base`."""

    base: str
    pattern: str
    is_relative: bool = False
    follows_links: bool = False  # so it also holds where the folders that it names really are

    @staticmethod
    def of_rule(text: str, folders: Folders, anchor: str, *, grants: bool) -> PathPattern:
        """`anchor` is what one leading slash stands for."""
        for prefix, base in (("//", "/"), ("~/", folders.home), ("/", anchor)):
            if text.startswith(prefix):
                return PathPattern(base, "/" + text.removeprefix(prefix), follows_links=not grants)
        bare = text.removeprefix("./")
        is_one_folder = bool(re.fullmatch(r"[^/]+/\*\*", bare)) and not bare.startswith("**")
        # The documentation does not say that `./.env` covers a nested copy, so only a folder's rule is taken to.
        if is_one_folder:
            bare = "/" + bare if grants else "**/" + bare
        elif bare != text and not grants:
            bare = "/" + bare
        return PathPattern(folders.root, bare, is_relative=True)

    @staticmethod
    def of_sandbox(text: str, folders: Folders, start: str) -> PathPattern:
        """Here one leading slash is the root of the file system."""
        return PathPattern("/", folders.absolute(text, start))

    @property
    def is_usable(self) -> bool:
        return _compiled(self._whole) is not None

    @functools.cached_property
    def _whole(self) -> str:
        """A rule for all that is in a folder covers the folder too."""
        return "**" if self.pattern in ("/", "/**") else self.pattern.removesuffix("/**")

    @property
    def is_literal(self) -> bool:
        return not has_wildcard(self._whole.removeprefix("**/") if self.pattern.endswith("/**") else self._whole)

    @property
    def fixed_start(self) -> str:
        """The absolute path up to its first wildcard."""
        return re.split(r"[*?\[]", posixpath.join(self.base, self.pattern.lstrip("/")))[0].rstrip("/")

    @functools.cached_property
    def _link(self) -> tuple[str, str] | None:
        """The fixed folders that it starts with, and where they really are, if that is elsewhere."""
        named = posixpath.join(self.base, self.pattern.lstrip("/"))
        folder = posixpath.dirname(re.split(r"[*?\[]", named)[0])
        return (folder, _resolved(folder)) if self.follows_links and _resolved(folder) != folder else None

    @property
    def needed_name(self) -> str:
        """A file or folder that every matching path has in it, or nothing."""
        plain = [each for each in self._whole.split("/") if re.fullmatch(r"[\w.@+-]+", each) and each != "."]
        return plain[-1] if plain and not self._link else ""

    @functools.cached_property
    def _needed_text(self) -> str:
        """Looking for it is far quicker than matching."""
        return "" if "[" in self._whole else max(re.split(r"[*?/\\\s]", self._whole), key=len)

    def matches(self, path: str) -> bool:
        if self._link and is_under(path, self._link[1]):
            path = self._link[0] + path.removeprefix(self._link[1])
        if self._needed_text not in path or not is_under(path, self.base):
            return False
        spec = _compiled(self._whole)
        return spec is not None and spec.match_file(path.removeprefix(self.base).lstrip("/") or ".")

    def examples(self) -> list[str]:
        """Paths that it matches, the most natural first. Another rule may single out any one of them."""
        pattern = re.sub(r"\[[!^][^\]]*\]", "_", self.pattern.replace("**/", ""))
        pattern = re.sub(r"\[(.)[^\]]*\]", r"\1", pattern).replace("?", "x").replace("\\", "")
        pattern = re.sub(r"/(\*\*)?$", "/*", pattern).lstrip("/")
        natural = re.sub(r"(?<![^/])\*+(?=\.|/|$)", "example", re.sub(r"(?<=env\.)\*$", "local", pattern))
        natural = re.sub(r"(?<=[._-])\*+", "example", natural).replace("*", "")
        names = (natural, re.sub(r"\*+", "example", pattern), re.sub(r"\*+", "other", pattern))
        paths = (posixpath.join(self.base, each) for each in names)
        return [path for path in dict.fromkeys(paths) if self.matches(path)]
