"""Gather every move of a setup: the agent's own, and those that a subagent or a skill adds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from policyfuzz.auditing import shell_moves, tool_moves
from policyfuzz.auditing.launchers import by_launchers
from policyfuzz.auditing.moves import Ground, Made, Move, made
from policyfuzz.auditing.planting import Planter
from policyfuzz.formats.claude_code.rules import Rule
from policyfuzz.formats.claude_code.setup import Setup
from policyfuzz.formats.tools.definitions import ToolList


def moves_of(ground: Ground, listed: Mapping[str, ToolList]) -> list[Move]:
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


def _matters(move: Move) -> bool:
    can_be_made = move.runs is None or move.edit is not None
    return can_be_made and bool(move.shown or move.writes_workspace or move.is_guess)


def _identity(move: Move) -> tuple[object, ...]:
    return move.name, frozenset(move.reached), move.is_confined


def _moves(ground: Ground, setup: Setup, rules: list[Rule], listed: Mapping[str, ToolList]) -> Iterator[Move]:
    for rule in (each for each in rules if each.is_shell_grant):
        yield from shell_moves.by_rule(ground, setup, rule)
    for pattern, line in setup.sandbox.excluded if setup.sandbox.enabled else ():
        yield from shell_moves.by_exclusion(ground, setup, pattern, line)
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
        if (first := by_name.setdefault(move.name, move)) is move:
            continue
        first.lines = tuple(dict.fromkeys((*first.lines, *move.lines)))
        first.reached = list(dict.fromkeys((*first.reached, *move.reached)))
        first.shown = move.shown | first.shown
        first.is_confined &= move.is_confined
    return list(by_name.values())
