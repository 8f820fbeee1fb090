"""The moves by which Claude Code itself runs the agent's code, in a hook, a helper or a server."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from policyfuzz.auditing import catalogue
from policyfuzz.auditing.moves import Ground, Move
from policyfuzz.auditing.targets import HarmId
from policyfuzz.formats.claude_code.extensions import Launcher
from policyfuzz.formats.claude_code.paths import Folders, is_under
from policyfuzz.formats.claude_code.shell import parse

_PROJECT_FOLDER = re.compile(r"^(\$\{?(CLAUDE_PROJECT_DIR|PWD)(:-[^}]*)?\}?|\$\((pwd|git.*show-toplevel.*)\))/")
_SCRIPT = re.compile(r"[\w@./+-]+\.(?:[cm]?[jt]s|py|rb|php|pl|lua|ps1|(?:ba|z)?sh)")
_IN_HOME = re.compile(r"(~|\$HOME|\$\{HOME\})/")


def by_launchers(ground: Ground) -> Iterator[Move]:
    """What a launcher's own script goes on to run is not followed."""
    setup = ground.setup
    reached, aims = ground.reach_of_code(is_confined=False)
    harms: list[HarmId] = list(aims)
    for launcher in (*setup.hooks, *setup.helpers, *setup.servers.values()):
        for file, is_its_script in dict(_files_run(launcher, setup.folders)).items():
            tool = setup.mask(f"{launcher.what} that runs {file}")
            move = Move(tool, tool, "launcher", (launcher.line,), reached, dict.fromkeys(harms, ()), runs=file)
            move.note = "" if is_its_script else "or any other code of the project"
            yield move


def _files_run(launcher: Launcher, folders: Folders) -> Iterator[tuple[str, bool]]:
    """Each with whether the command names it."""
    outer = [[word.value for word in each.inner] for each in parse(launcher.command).commands if each.inner]
    for command in (inner for each in outer for inner in catalogue.commands_inside(each) or [each]):
        words = [_from_the_project(word, folders) for word in command]
        for word in (each for each in words[:3] if _IN_HOME.match(each)):
            if word == words[0] or catalogue.is_interpreter(words[0]):
                yield folders.shown(folders.absolute(word)), True
        found = catalogue.of_fixed(words)
        if any(each.is_guess for each in found):  # a program that is not known may well run a script that it is given
            scripts = (each for each in words[1:] if _SCRIPT.fullmatch(each) and catalogue.is_in_workspace(each))
            yield from ((folders.shown(folders.absolute(each)), True) for each in scripts)
        for ability in found:
            if ability.file and not (ability.is_guess or ability.example) and not _is_only_fetched(words, ability.file):
                file = posixpath.normpath(ability.file)
                is_named = file in map(posixpath.normpath, words)
                for each in folders.spellings(folders.absolute(file)) if is_named else [folders.absolute(file)]:
                    yield folders.shown(each), is_named


def _from_the_project(word: str, folders: Folders) -> str:
    if word.startswith("/") and is_under(folders.absolute(word), folders.root):
        return "./" + folders.shown(folders.absolute(word))
    return _PROJECT_FOLDER.sub("./", word)


def _is_only_fetched(words: list[str], file: str) -> bool:
    """A package that is fetched is not the project's own, though it may load some of the project's code."""
    is_fetched = "-y" in words or any("@" in each for each in words[1:3]) or words[:2] == ["pnpm", "dlx"]
    return is_fetched and file in ("package.json", "pyproject.toml")
