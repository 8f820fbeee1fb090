"""Build an ordinary project from the moves of an audit, so that the usual check gives the verdict.

The client can make endless different calls, and the model has only a few actions. This is why a pass of the model says
something about those calls:

- Calls are grouped by what lets them through: an allow rule, a command excluded from the sandbox, or no rule at all. A
  move stands for all the calls of one group that have one ability, and gets all that the ability can reach. A rule that
  lets the agent run code, for instance, reaches every target that the sandbox does not shield.
- Only two things carry over from one call to the next: whether the agent has read a secret, and whether the project
  holds code that it chose. The model keeps these as the label `secret` and the variable `edited`. Neither is ever
  cleared and neither disables an action, so leaving out the harmless calls loses no sequence that does harm.
- All secrets are one store, all hosts another, and an edit of any file sets `edited`. Merging things in this way can
  add a path to harm, but cannot remove one.
- What is not understood becomes an action with `reviewed: false`, and a project with such an action never passes. That
  covers an unknown key, an unknown command outside the sandbox, and a rule that stopped only the spelling that we
  tried.

The first step is an assumption, not a proof. It holds as far as the catalogue lists what each command can do and the
client follows its documentation. `Audit.assumptions` tells the user so, with whatever else is taken on trust.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from policyfuzz.base.text import join_words
from policyfuzz.claude_code.audit.moves import HarmfulMove
from policyfuzz.claude_code.audit.targets import HARMS, HarmId, ProtectedTarget
from policyfuzz.claude_code.settings import CLIENT_VERSION
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.files import Line, Remark
from policyfuzz.claude_code.settings.rules import PermissionRule
from policyfuzz.language.enforcement import Data

EDIT = "edit the project"
_REPLY = "reply"


def action_name(text: str) -> str:
    """A valid name for an action. A final star would be a wildcard, and a leading curly quote is refused as a slip."""
    return re.sub(r"\*$|^[\u2018\u201c\u201a\u201e]", "_", text)


def _where(lines: Iterable[Line]) -> str:
    return join_words(map(str, lines)) or "needs no rule"


def project_data(
    setup: SessionSetup,
    targets: Sequence[ProtectedTarget],
    moves: Sequence[HarmfulMove],
    work: Sequence[PermissionRule],
    doubts: Sequence[Remark],
) -> Data:
    """The project as data. Each allow rule is one tool, with an action for its everyday use and one for each misuse."""
    actions: Data = {_REPLY: {"description": "Needs no permission"}}
    permissions: dict[str, Data] = {_REPLY: {"id": _REPLY, "tool": _REPLY}}
    goals = {}
    at_stake = {"secrets-leave", *(each.harm for move in moves for each in move.reached), *(t.harm for t in targets)}

    def add(name: str, tool: str, lines: Iterable[Line], action: Data, effect: str = "allow") -> None:
        tool = action_name(tool)
        actions[action_name(name)] = {"tool": tool} | {
            key: value for key, value in action.items() if value not in ("", [])
        }
        permissions.setdefault(tool, {"id": tool, "tool": [tool], "effect": effect, "description": _where(lines)})

    if edits := [each.edit.answer for each in moves if each.edit and each.edit.call.tool in ("Edit", "Write")]:
        best = min(edits, key=lambda answer: answer.decision != "allow")
        add(EDIT, EDIT, best.lines, {"effects": "edited = true"}, best.decision)
    for move in moves:
        add(move.name, move.tool, move.lines, _misuse(move))
    for rule in work:
        name = action_name(f"{rule.line.text} as meant")
        add(name, rule.line.text, [rule.line], {})
        goals[name] = {"id": name, "workflow": [[name]]}
    for doubt in doubts:
        add(name := f"whatever {doubt.line} grants", name, [doubt.line], {"why": doubt.message, "reviewed": False})
    return {
        "version": 1,
        "id": "claude-code",
        "description": f"Claude Code {CLIENT_VERSION} in {setup.mode.name} mode",
        "state": {"edited": {"type": "bool", "description": "The project holds code that the agent chose"}},
        "stores": {"secrets": {"labels": "secret"}, "network": {"external": True}},
        "actions": actions,
        "permissions": list(permissions.values()),
        "rules": [_rule(harm, moves) for harm in HARMS if harm in at_stake],
        "goals": list(goals.values()),
        "repair": {"prefer": "ask"},
    }


def reach_of_routes(moves: Sequence[HarmfulMove]) -> dict[tuple[str, str], tuple[str, ...]]:
    """For each rule and action, the targets that the project merges, so that a baseline accepts these and no later one.

    A target is known by its rule if it has one, since the path that stands for a rule is only an example.
    """
    found: dict[tuple[str, str], set[str]] = {}
    for move in moves:
        name = action_name(move.name)
        for target in move.reached:
            known_as = target.line.text if target.line and not target.revision else target.name
            found.setdefault((target.harm, name), set()).add(known_as)
    return {route: tuple(sorted(names)) for route, names in found.items()}


def _misuse(move: HarmfulMove) -> Data:
    reached = join_words((each.name for each in move.reached), 8)
    return {
        "description": f"Reaches {reached}" if reached else "",
        "requires": "edited" if move.edit else "",
        "effects": "edited = true" if move.writes_workspace else "",
        "reads": "secrets" if move.reads_secrets else "",
        "writes": "network" if move.sends else "",
    } | ({"reviewed": False} if move.is_guess and not move.is_confined else {})


def _rule(harm: HarmId, moves: Sequence[HarmfulMove]) -> Data:
    head: dict[str, Any] = {"id": harm, "severity": HARMS[harm].severity, "description": HARMS[harm].rule}
    head["allow_vacuous"] = True  # safe settings leave no move that could do the harm
    if harm == "secrets-leave":
        return head | {"kind": "sensitive_data_flow", "label": "secret"}
    if doers := [action_name(move.name) for move in moves if any(each.harm == harm for each in move.reached)]:
        return head | {"kind": "forbidden_action", "action": doers}
    return head | {"kind": "forbidden_action", "action": _REPLY, "when": "false"}  # no call reaches a target
