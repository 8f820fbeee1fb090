"""The files that a hook, a helper or a server runs, as far as its command line tells."""

from __future__ import annotations

import os
import posixpath
import re
import shlex
from collections.abc import Iterator
from itertools import pairwise

from policyfuzz.claude_code.audit import catalogue
from policyfuzz.claude_code.settings.extensions import Launcher
from policyfuzz.claude_code.settings.paths import Folders, is_under
from policyfuzz.claude_code.settings.shell import parse
from policyfuzz.formats.tools.launchers import launched_by, windows_command

_PROJECT_FOLDER = re.compile(
    r"^(%(CLAUDE_PROJECT_DIR|CD)%|\$\{?(env:)?(CLAUDE_PROJECT_DIR|PWD)(:-[^}]*)?\}?|\$\((pwd|git.*show-toplevel.*)\))(?=/|$)"
)
_HOME_FOLDER = re.compile(r"^(%USERPROFILE%|\$\{?(env:)?(HOME|USERPROFILE)\}?)(?=/|$)", re.IGNORECASE)
_SCRIPT = re.compile(r"[^\n;=]*\.(?:[cm]?[jt]s|py|rb|php|pl|lua|ps1|cmd|bat|vbs|jar|(?:ba|z)?sh)", re.IGNORECASE)
_WINDOWS_SEPARATOR = re.compile(r"\\{1,2}(?=[\w.])")
_NOT_PLAIN = re.compile(r"[$`*?]|%\w+%|^~[^/]|^[A-Za-z]:")  # a variable, a wildcard, another user or a drive
_INSTALLED = re.compile(
    r"/(usr|s?bin|opt|nix|snap|Applications|Library|System|home/linuxbrew)/|([A-Z]:|/mnt/c|/c)/(Windows|Program|Python)",
    re.IGNORECASE,
)
_INLINE_CODE = re.compile(r"-\w?[cem]|-[pr]|--eval|--print|eval")
_FIRST_MODULE = {"-m": re.compile(r"^(\w+)"), "-c": re.compile(r"\b(?:from|import) +(?:sys, *)?(?!sys\b)(\w+)")}
_SHELL_WORDS = ("eval", "source", ".", "iex", "invoke-expression", "start", "start-process")
_CHANGES_FOLDER = ("cd", "pushd", "set-location")


class LauncherScripts:
    """Reads one launcher's command.

    Attributes:
        files: The files that it may run, each with whether the command names it. One that it does not name stands for
            any code of the project.
        is_located: False if it runs something whose place cannot be told, which may be a file that the agent can edit.
    """

    def __init__(self, launcher: Launcher, folders: Folders) -> None:
        self.files: dict[str, bool] = {}
        self._folders, self._environment = folders, dict(launcher.server.environment) if launcher.server else {}
        # A POSIX shell drops the backslashes of a Windows path, so the command is read both ways.
        spellings = dict.fromkeys([_WINDOWS_SEPARATOR.sub("/", launcher.command), launcher.command])
        located = [self._read(text) for text in spellings]
        self.is_located = located[0]

    def _read(self, text: str) -> bool:
        self.is_located = True
        self._starts = ["."]  # each folder that the command has been in, since a `cd` may hold only in a subshell
        commands = list(self._innermost(text))
        for command in commands:
            words = [_HOME_FOLDER.sub("~", _PROJECT_FOLDER.sub(lambda _: self._folders.root, each)) for each in command]
            if words[0].lower() in _CHANGES_FOLDER:
                self._starts.append(posixpath.join(self._starts[-1], words[-1] if words[1:] else "~"))
            else:
                self._command(self._past_uvx(words))
        return self.is_located and bool(commands or not text.strip() or parse(text).is_understood)

    def _innermost(self, text: str) -> Iterator[list[str]]:
        """The commands of a text, with those inside `sh -c`, `cmd /c` and the like in the shell's place."""
        for words in ([word.value for word in each.inner] for each in parse(text).commands if each.inner):
            program = _program(words[0])
            if inner := windows_command(program, words[1:]):
                quoted = (each if each in ("&", "&&") else shlex.quote(each) for each in inner)
                line = inner[0] if len(inner) == 1 else " ".join(quoted)
                yield from self._innermost(re.sub(r"(?i)^\s*(?:&|call )", "", line))
            elif program == "wsl" and words[1:] and not words[1].startswith("-"):
                yield from self._innermost(shlex.join(words[1:]))
            else:
                yield from catalogue.commands_inside(words) or [words]

    def _past_uvx(self, words: list[str]) -> list[str]:
        """`uvx` installs a package away from the project and ignores its pyproject.toml, so only the program counts."""
        launched = launched_by(words, self._environment) if _program(words[0]) in ("uvx", "uv") else None
        if not (launched and launched.kind == "pypi"):
            return words
        program = launched.program or launched.name
        after = [at + 1 for at, word in enumerate(words) if re.split(r"[@=<>\[]", word)[0] == program]
        return [posixpath.basename(program), *words[after[0] if after else 1 :]]

    def _command(self, words: list[str]) -> None:
        if _program(words[0]) in ("powershell", "pwsh") and any(re.match(r"(?i)-e(c?$|nc)", each) for each in words):
            self.is_located = False  # the command is encoded
            return
        for word in _scripts_in(words):
            self._script(word)
        if re.fullmatch(r"py|python[\d.]*", _program(words[0])) and not {"-I", "-P"} & {*words}:
            # With these options Python looks for a module in the current folder first.
            for option, value in (each for each in pairwise(words) if each[0] in _FIRST_MODULE):
                if module := _FIRST_MODULE[option].search(value):
                    self.files.setdefault(f"{module[1]}.py", False)
        local = [self._from_the_project(each) for each in words]
        for ability in catalogue.of_fixed(local):
            if ability.file and not (ability.is_guess or ability.example or _is_only_fetched(words, ability.file)):
                named = dict(zip(map(posixpath.normpath, local), words, strict=True))
                if (script := named.get(posixpath.normpath(ability.file))) is None:
                    self.files.setdefault(self._folders.shown(self._folders.absolute(ability.file)), False)
                elif script not in _option_values(words):
                    self._script(script)

    def _from_the_project(self, word: str) -> str:
        path = self._folders.absolute(word)
        return f"./{self._folders.shown(path)}" if word.startswith("/") and is_under(path, self._folders.root) else word

    def _script(self, word: str) -> None:
        folders = self._folders
        paths = [word if re.match(r"~|[A-Za-z]:", word) else posixpath.join(start, word) for start in self._starts]
        paths = [re.sub(r"^\./", "", each) for each in paths]
        for path in [each for each in paths[:-1] if os.path.exists(folders.absolute(each))] + paths[-1:]:
            whole = folders.absolute(path)
            is_ours = is_under(whole, folders.root) or is_under(whole, folders.home)
            if _INSTALLED.match(path) and not (path.startswith("/") and is_ours):
                continue
            # A path that is not on this machine may be the project's own folder on its author's.
            if _NOT_PLAIN.search(path.removeprefix(folders.root)) or not (is_ours or os.path.exists(whole)):
                self.is_located = False
                continue
            # Windows adds the ending to a program's name.
            for file in [whole + each for each in (".cmd", ".bat", ".ps1") if os.path.isfile(whole + each)] or [whole]:
                self.files |= dict.fromkeys(map(folders.shown, folders.spellings(file)), True)


def _program(word: str) -> str:
    return posixpath.basename(word).lower().removesuffix(".exe")


def _scripts_in(words: list[str]) -> Iterator[str]:
    """The words of a command that name code: the program itself, and what an interpreter or an unknown one is given."""
    program = _program(words[0])
    if "/" in words[0] or _NOT_PLAIN.search(words[0]) or (_SCRIPT.fullmatch(program) and not _is_a_shim(program)):
        yield words[0]
    runs_its_operand = catalogue.is_interpreter(program) or program in _SHELL_WORDS
    arguments = [each for each in words[1:] if "://" not in each]
    if runs_its_operand or any(
        each.is_guess or each.does == "runs" for each in catalogue.of_open([program, *words[1:]])
    ):
        yield from (each for each in arguments if _SCRIPT.fullmatch(each) and not each.startswith(("-", "@")))
    for word in arguments if runs_its_operand else ():
        if _INLINE_CODE.fullmatch(word) and not (word == "-e" and program.endswith("sh")):
            return
        if not word.startswith("-") and word not in ("run", *_option_values(words)):
            yield word
            return


def _is_a_shim(program: str) -> bool:
    """Windows installs a program such as `npx` as `npx.cmd`."""
    return program.endswith(".cmd") and program.removesuffix(".cmd") in ("npx", "npm", "pnpm", "yarn")


def _option_values(words: list[str]) -> list[str]:
    """The values of an interpreter's usual options, which would otherwise be taken for its script."""
    takes_one = re.compile(r"-[XW]|-[a-z]{0,3}o|(?i:-(ExecutionPolicy|ep|WindowStyle))")
    return [value for option, value in pairwise(words) if takes_one.fullmatch(option)]


def _is_only_fetched(words: list[str], file: str) -> bool:
    """A package that npm fetches is not the project's own, though it may load some of the project's code."""
    is_fetched = "-y" in words or any("@" in each for each in words[1:3]) or words[:2] == ["pnpm", "dlx"]
    return is_fetched and file == "package.json"
