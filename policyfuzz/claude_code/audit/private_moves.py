"""Rename the targets and moves that come from uncommitted settings, and withhold the examples that would quote them.

The search for moves works on the real text, so the verdict is the same as if the settings were committed. All that is
built from its result (the project, the findings, a baseline) sees only what `settings/privacy.py` lets be shown.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

from policyfuzz.claude_code.audit.targets import ProtectedTarget, specifier_for
from policyfuzz.claude_code.settings.answers import ToolCall
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.paths import is_under
from policyfuzz.claude_code.settings.privacy import PRIVATE, command_shape, is_catalogued, words_of
from policyfuzz.claude_code.settings.rules import SHELLS

if TYPE_CHECKING:
    from policyfuzz.claude_code.audit.findings import AuditFinding
    from policyfuzz.claude_code.audit.moves import HarmfulMove, Made

_SENTENCES = ("title", "severity_reason", "explanation", "advice")


def renamed(setup: SessionSetup, target: ProtectedTarget) -> ProtectedTarget:
    """A target that a private rule denies is known by that rule's outline."""
    name = setup.mask.hide(target.name)
    if target.line and target.line._withheld:
        name = target.line.text
        if target.missing:
            setup.mask.note_path(target.missing)
    elif name.startswith(("~", "/")) and setup.mask.is_quoted(name):  # a file that a private line opens
        name = PRIVATE
    return replace(target, name=name, is_private=True) if "[private" in name else target


def runs_a_private_file(setup: SessionSetup, move: HarmfulMove) -> bool:
    """Whether only private settings name the file that it runs. One that is in the project is no secret."""
    if not move.runs or not any(line._withheld for line in move.lines) or is_catalogued(move.runs):
        return False
    path = setup.folders.absolute(move.runs)
    return not (is_under(path, setup.folders.root) and os.path.lexists(path))


def withhold(setup: SessionSetup, moves: Sequence[HarmfulMove]) -> None:
    """Change the moves in place. Their names stay distinct, since each is an action of the project."""
    if not any(file.is_private for file in setup.settings) and not setup.sources.user:
        return
    # Every move that runs code shares one long list of targets, which is gone through only once.
    stems = {id(move.reached): move.reached for move in moves}
    stems_by_list = {key: _stems(setup, targets) for key, targets in stems.items()}
    taken = Counter[str]()
    for move in moves:
        of_targets, is_private = stems_by_list[id(move.reached)], runs_a_private_file(setup, move)
        tool = move.tool
        if move.runs and is_private:
            setup.mask.note_path(specifier_for(setup, move.runs))
            tool = re.sub(r"(?<= that runs ).*", PRIVATE, tool) if move.kind == "launcher" else tool
        name = setup.mask.hide(move.name.replace(move.tool, tool, 1))
        taken[name] += 1
        move.name, move.tool = name + f" ({taken[name]})" * (taken[name] > 1), setup.mask.hide(tool)
        move.note = setup.mask.hide(move.note)
        move.shown = {
            harm: tuple(_shareable(setup, each, _mentions(each.call, of_targets)) for each in shown)
            for harm, shown in move.shown.items()
        }
        move.edit = move.edit and _shareable(setup, move.edit, is_private)


def reworded(setup: SessionSetup, finding: AuditFinding) -> AuditFinding:
    """Its sentences may name what a move runs, which stays as it was written."""
    files = [move.runs or "" for move in finding._moves if runs_a_private_file(setup, move)]
    texts: dict[str, Any] = {name: getattr(finding, name) for name in _SENTENCES}
    return replace(finding, **{name: reduce(setup.mask.hide, [*files, ""], text) for name, text in texts.items()})


def _stems(setup: SessionSetup, targets: Iterable[ProtectedTarget]) -> set[str]:
    """The words of the private targets, also without the last letter, which an example replaces with a wildcard."""
    private = (each for each in targets if each.is_private)
    texts = (" ".join([setup.folders.shown(each.path) * bool(each.path), each.host, *each.words]) for each in private)
    return {stem for word in words_of(" ".join(texts)) for stem in (word, word[:-1])}


def _mentions(call: ToolCall, stems: set[str]) -> bool:
    return not stems.isdisjoint(words_of(" ".join(map(str, call.given.values()))))


def _shareable(setup: SessionSetup, made: Made, is_private: bool) -> Made:
    call, answer = made.call, made.answer
    is_by_private_line = any(line._withheld for line in answer.lines)
    if not (is_private or is_by_private_line):
        return made
    given = {key: PRIVATE if isinstance(value, str) else value for key, value in call.given.items()}
    if call.tool in SHELLS:
        given["command"] = command_shape(call.text("command"))
    tool = setup.mask.outline(call.tool) if call.tool.startswith("mcp__") else call.tool
    reason = answer.reason if answer.rule else "it needs no rule" if answer.decision == "allow" else "no rule allows it"
    return replace(made, call=replace(call, shown=ToolCall(tool, given)), answer=replace(answer, reason=reason))
