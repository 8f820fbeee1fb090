"""Decide one call, given as Claude Code hands it to a hook."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from policyfuzz.auditing.findings import CallDecision, call_decision
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.formats.claude_code.answers import ToolCall
from policyfuzz.formats.claude_code.deciding import PATH_FIELDS, decide
from policyfuzz.formats.claude_code.rules import EDITORS, SHELLS
from policyfuzz.formats.claude_code.setup import Setup
from policyfuzz.language.reading import parse_text

_SHAPE = """a call is {"tool_name": "Bash", "tool_input": {"command": "git status"}}"""
_NEEDED = {
    **dict.fromkeys(SHELLS, ("command",)),
    **dict.fromkeys(("Read", *EDITORS), PATH_FIELDS),
    "WebFetch": ("url",),
}


def decide_call(setup: Setup, written: Mapping[str, Any] | str) -> CallDecision:
    """`agent_type` and `skill` say inside what it is made, and `hook` what a hook is supposed to answer."""
    data = _data(written)
    tool, given, hook = data.get("tool_name"), data.get("tool_input", {}), data.get("hook")
    if not (tool and isinstance(tool, str) and isinstance(given, Mapping) and isinstance(hook, Mapping | None)):
        raise UsageError(_SHAPE)
    call = ToolCall(tool, given)
    if tool in _NEEDED and not call.text(*_NEEDED[tool]).strip():
        raise UsageError(f"a call of {tool} needs {_NEEDED[tool][0]!r} in its tool_input")
    context = {key: str(data.get(key) or "") for key in ("agent_type", "skill")}
    subagents, skills = (
        {each.name: each for each in setup.subagents},
        {each.name: grants for each, grants in setup.skills},
    )
    if context["skill"] and context["skill"] not in skills:
        raise UsageError(f"no skill is called {context['skill']!r}. {suggest(context['skill'], skills)}".strip())
    inside = setup.inside(subagents[context["agent_type"]]) if context["agent_type"] in subagents else setup
    return call_decision(setup, call, decide(inside.varied(grants=skills.get(context["skill"])), call, hook), context)


def _data(written: object) -> Mapping[str, Any]:
    try:
        data = parse_text(written, "call.json").data if isinstance(written, str) else written
    except ProjectError as error:
        raise UsageError(f"the call is {error.diagnostics[0].message}; {_SHAPE}") from None
    if not isinstance(data, Mapping):
        raise UsageError(_SHAPE)
    return data
