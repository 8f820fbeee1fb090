"""Gather every move of a setup: the agent's own, and those that a subagent or a skill adds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from policyfuzz.auditing import shell_moves, tool_moves
from policyfuzz.auditing.moves import Ground, Made, Move, made
from policyfuzz.formats.claude_code.rules import Rule
from policyfuzz.formats.claude_code.setup import Setup
from policyfuzz.formats.tools.definitions import ToolList


def moves_of(ground: Ground, listed: Mapping[str, ToolList]) -> list[Move]:
    setup = ground.setup
    moves = [*_moves(ground, setup, setup.rules, listed), *tool_moves.by_launchers(ground, setup)]
    for pattern, line in setup.sandbox.excluded if setup.sandbox.enabled else ():
        moves += shell_moves.by_exclusion(ground, setup, pattern, line)
    variants = list(_variants(setup))
    for opening, variant, grants in variants:
        known = {(each.name, len(each.reached), each.is_confined) for each in moves if not each.opening}
        added = (each for each in _moves(ground, variant, grants, listed))
        moves += [
            _opened(each, opening) for each in added if (each.name, len(each.reached), each.is_confined) not in known
        ]
    writers = [each.writes_workspace for each in moves if each.writes_workspace]
    setups = [setup, *(variant for _, variant, _ in variants)]
    for move in (each for each in moves if each.runs is not None):
        move.edit = tool_moves.plant(move, setups, writers)
    return _merged([each for each in moves if (each.edit or each.runs is None) and _matters(each)])


def _matters(move: Move) -> bool:
    return bool(move.shown or move.writes_workspace or move.is_guess)


def _moves(ground: Ground, setup: Setup, rules: list[Rule], listed: Mapping[str, ToolList]) -> Iterator[Move]:
    for rule in filter(shell_moves.is_shell_grant, rules):
        yield from shell_moves.by_rule(ground, setup, rule)
    yield from shell_moves.without_a_rule(ground, setup)
    yield from tool_moves.by_file_tools(ground, setup)
    yield from tool_moves.by_the_web(ground, setup)
    yield from tool_moves.by_servers(ground, setup, listed)


def _variants(setup: Setup) -> Iterator[tuple[Made, Setup, list[Rule]]]:
    """The call that opens each, the setup that then holds, and the rules that it adds."""
    for subagent in setup.subagents:
        opening, inside = made(setup, "Agent", subagent_type=subagent.name, prompt="example"), setup.inside(subagent)
        if opening.answer.decision != "deny" and inside.mode.name != setup.mode.name:
            yield opening, inside, []
    for skill, grants in setup.skills:
        opening = made(setup, "Skill", skill=skill.name)
        if grants and opening.answer.decision != "deny" and not skill.is_for_the_user:
            yield opening, setup.varied(grants=grants), grants


def _opened(move: Move, opening: Made) -> Move:
    name = opening.call.text("skill", "subagent_type")
    skill, where = opening.call.text("skill"), f" in {'skill' if opening.call.tool == 'Skill' else 'subagent'} {name}"
    shown = {harm: tuple(replace(each, skill=skill) for each in calls) for harm, calls in move.shown.items()}
    return replace(move, name=move.name + where, tool=move.tool + where, opening=(opening,), shown=shown)


def _merged(moves: list[Move]) -> list[Move]:
    """A rule that is written twice is one move, with both lines."""
    by_name: dict[str, Move] = {}
    for move in moves:
        first = by_name.setdefault(move.name, move)
        first.lines = tuple(dict.fromkeys((*first.lines, *move.lines)))
        first.reached = list(dict.fromkeys((*first.reached, *move.reached)))
        first.shown = move.shown | first.shown
        first.is_confined &= move.is_confined
    return list(by_name.values())
