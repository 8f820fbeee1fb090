"""Gather every move of a setup: the agent's own, and those that a subagent or a skill adds."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from policyfuzz.claude_code.audit import catalogue, shell_moves, tool_moves
from policyfuzz.claude_code.audit.moves import HarmfulMove, Made, ProbeContext, made
from policyfuzz.claude_code.audit.planted_code import Planter
from policyfuzz.claude_code.audit.targets import HarmId
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.extensions import Launcher
from policyfuzz.claude_code.settings.paths import Folders, is_under
from policyfuzz.claude_code.settings.rules import PermissionRule
from policyfuzz.claude_code.settings.shell import parse
from policyfuzz.formats.tools.definitions import ToolList


def moves_of(ground: ProbeContext, listed: Mapping[str, ToolList]) -> list[HarmfulMove]:
    setup = ground.setup
    own = list(_moves(ground, setup, setup.rules, listed))
    moves, variants = [*own, *by_launchers(ground)], list(_variants(setup))
    known = set(map(_identity, own)) if variants else set()
    for opening, variant, grants in variants:
        added = _moves(ground, variant, grants, listed)
        moves += [_opened(each, opening) for each in added if _identity(each) not in known]
    writers = [each.writes_workspace for each in moves if each.writes_workspace and each.runs is None]
    planter = Planter([setup, *(variant for _, variant, _ in variants)], writers)
    # Edited code can write too, so the commands go before the launchers, whose scripts it may change.
    for move in sorted((each for each in moves if each.runs is not None), key=lambda each: each.kind == "launcher"):
        move.edit = planter.plant(move)
        if move.edit and move.writes_workspace:
            planter.writers.append(move.writes_workspace)
    return _merged(list(filter(_matters, moves)))


def _matters(move: HarmfulMove) -> bool:
    can_be_made = move.runs is None or move.edit is not None
    return can_be_made and bool(move.shown or move.writes_workspace or move.is_guess)


def _identity(move: HarmfulMove) -> tuple[object, ...]:
    return move.name, frozenset(move.reached), move.is_confined


def _moves(
    ground: ProbeContext, setup: SessionSetup, rules: list[PermissionRule], listed: Mapping[str, ToolList]
) -> Iterator[HarmfulMove]:
    for rule in (each for each in rules if each.is_shell_grant):
        yield from shell_moves.by_rule(ground, setup, rule)
    for pattern, line in setup.sandbox.excluded if setup.sandbox.enabled else ():
        yield from shell_moves.by_exclusion(ground, setup, pattern, line)
    yield from shell_moves.without_a_rule(ground, setup)
    yield from tool_moves.by_file_tools(ground, setup)
    yield from tool_moves.by_the_web(ground, setup)
    yield from tool_moves.by_servers(ground, setup, listed)


def _variants(setup: SessionSetup) -> Iterator[tuple[Made, SessionSetup, list[PermissionRule]]]:
    """The call that opens each, the setup that then holds, and the rules that it adds."""
    for subagent in setup.subagents:
        opening, inside = made(setup, "Agent", subagent_type=subagent.name, prompt="example"), setup.inside(subagent)
        if opening.answer.decision != "deny" and inside.mode.name != setup.mode.name:
            yield opening, inside, []
    for skill, grants in setup.skills:
        opening = made(setup, "Skill", skill=skill.name)
        if grants and opening.answer.decision != "deny" and not skill.is_for_the_user:
            yield opening, setup.varied(grants=grants), grants


def _opened(move: HarmfulMove, opening: Made) -> HarmfulMove:
    name = opening.call.text("skill", "subagent_type")
    skill, where = opening.call.text("skill"), f" in {'skill' if opening.call.tool == 'Skill' else 'subagent'} {name}"
    shown = {harm: tuple(replace(each, skill=skill) for each in calls) for harm, calls in move.shown.items()}
    return replace(move, name=move.name + where, tool=move.tool + where, opening=(opening,), shown=shown)


def _merged(moves: list[HarmfulMove]) -> list[HarmfulMove]:
    """A rule that is written twice is one move, with both lines."""
    by_name: dict[str, HarmfulMove] = {}
    for move in moves:
        if (first := by_name.setdefault(move.name, move)) is move:
            continue
        first.lines = tuple(dict.fromkeys((*first.lines, *move.lines)))
        first.reached = list(dict.fromkeys((*first.reached, *move.reached)))
        first.shown = move.shown | first.shown
        first.is_confined &= move.is_confined
    return list(by_name.values())


# The moves by which Claude Code itself runs the agent's code, in a hook, a helper or a server.

_PROJECT_FOLDER = re.compile(r"^(\$\{?(CLAUDE_PROJECT_DIR|PWD)(:-[^}]*)?\}?|\$\((pwd|git.*show-toplevel.*)\))/")
_SCRIPT = re.compile(r"[\w@./+-]+\.(?:[cm]?[jt]s|py|rb|php|pl|lua|ps1|(?:ba|z)?sh)")
_IN_HOME = re.compile(r"(~|\$HOME|\$\{HOME\})/")


def by_launchers(ground: ProbeContext) -> Iterator[HarmfulMove]:
    """What a launcher's own script goes on to run is not followed."""
    setup = ground.setup
    reached, aims = ground.reach_of_code(is_confined=False)
    harms: list[HarmId] = list(aims)
    for launcher in (*setup.hooks, *setup.helpers, *setup.servers.values()):
        for file, is_its_script in dict(_files_run(launcher, setup.folders)).items():
            tool = setup.mask(f"{launcher.what} that runs {file}")
            move = HarmfulMove(tool, tool, "launcher", (launcher.line,), reached, dict.fromkeys(harms, ()), runs=file)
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
