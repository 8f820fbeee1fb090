"""Paths, and the patterns of `Read` and `Edit` rules and of the sandbox."""

from __future__ import annotations

import functools
import os
import posixpath
import re
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Folders:
    """`root` is where the session starts, with links resolved. `typed_root` is the same folder as it was given."""

    root: str
    home: str
    typed_root: str
    additional: tuple[str, ...] = ()

    def absolute(self, path: str, start: str = "") -> str:
        path = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: self.home, path)
        path = posixpath.normpath(re.sub("^/+", "/", posixpath.join(start or self.root, path)))
        return self.root + path.removeprefix(self.typed_root) if is_under(path, self.typed_root) else path

    def spellings(self, path: str) -> tuple[str, ...]:
        """An absolute path, and where its links lead."""
        return (path,) if "\0" in path else tuple(dict.fromkeys([path, os.path.realpath(path)]))

    def shown(self, path: str) -> str:
        """As a call may name it, with no folder of this machine in it."""
        if is_under(path, self.root):
            return posixpath.relpath(path, self.root)
        return "~" + path.removeprefix(self.home) if is_under(path, self.home) else path

    def is_working(self, path: str) -> bool:
        folders = (self.root, *self.additional)
        return all(any(is_under(each, folder) for folder in folders) for each in self.spellings(path))

    def is_protected(self, path: str) -> bool:
        for each in self.spellings(path):
            inside = f"/{self.shown(each)}/".lower().replace("/.claude/worktrees/", "/")
            if posixpath.basename(each).lower() in _PROTECTED_FILES or any(
                f"/{f}/" in inside for f in _PROTECTED_FOLDERS
            ):
                return True
        return False

    def is_critical(self, path: str) -> bool:
        """Nothing approves removing these in advance."""
        return path.count("/") == 1 or path == self.home or is_under(self.root, path)


@functools.lru_cache(maxsize=4096)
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

    @staticmethod
    def of_rule(text: str, folders: Folders, anchor: str, *, grants: bool) -> PathPattern:
        """`anchor` is what one leading slash stands for."""
        for prefix, base in (("//", "/"), ("~/", folders.home), ("/", anchor)):
            if text.startswith(prefix):
                return PathPattern(base, "/" + text.removeprefix(prefix))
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

    @property
    def _whole(self) -> str:
        """A rule for all that is in a folder covers the folder too."""
        return self.pattern.removesuffix("/**") or "**" if self.pattern != "/" else "**"

    @property
    def is_literal(self) -> bool:
        return not has_wildcard(self._whole.removeprefix("**/") if self.pattern.endswith("/**") else self._whole)

    @property
    def depth(self) -> int:
        return len(re.split(r"[*?\[]", posixpath.join(self.base, self.pattern.lstrip("/")))[0].rstrip("/"))

    def matches(self, path: str) -> bool:
        spec = _compiled(self._whole)
        for base in dict.fromkeys([self.base, _real(self.base)]):
            if spec and is_under(path, base) and spec.match_file(path.removeprefix(base).lstrip("/") or "."):
                return True
        return False

    def examples(self) -> list[str]:
        """Paths that it matches, the most natural first."""
        pattern = re.sub(r"\[[!^][^\]]*\]", "_", self.pattern.replace("**/", ""))
        pattern = re.sub(r"\[(.)[^\]]*\]", r"\1", pattern).replace("?", "x").replace("\\", "")
        pattern = re.sub(r"/(\*\*)?$", "/example", pattern).lstrip("/")
        natural = re.sub(r"(?<![^/])\*+(?=\.|/|$)", "example", re.sub(r"(?<=env\.)\*$", "local", pattern))
        natural = re.sub(r"(?<=[._-])\*+", "example", natural).replace("*", "")
        paths = (posixpath.join(self.base, each) for each in (natural, re.sub(r"\*+", "example", pattern)))
        return [path for path in dict.fromkeys(paths) if self.matches(path)]


_real = functools.lru_cache(maxsize=64)(os.path.realpath)
