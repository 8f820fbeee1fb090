"""The differences between a team and the project that was saved for it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict

from policyfuzz.base import canonical
from policyfuzz.base.text import join_words
from policyfuzz.drafting.agents.drafts import drafted_tools, enforcement_of
from policyfuzz.drafting.agents.team import Team, TeamTool
from policyfuzz.drafting.record import Origin
from policyfuzz.formats.tools.definitions import Tool
from policyfuzz.language.spec import Action, Spec


def drift(team: Team, spec: Spec, origins: Mapping[str, Origin]) -> list[str]:
    """A sentence for each difference.

    `origins` is empty for a project that was written by hand. Only its tools and approvals can then be compared.
    """
    tools = drafted_tools(team)
    found = [*_of_tools(tools, spec)]
    found += _since_import(tools, origins) if any(each.in_agent for each in origins.values()) else _of_asks(tools, spec)
    return list(dict.fromkeys([*found, *_of_scopes(origins, spec)]))


def _of_tools(tools: list[TeamTool], spec: Spec) -> Iterator[str]:
    for each in tools:
        name, actions = each.tool.name, spec.model.tools.get(each.tool.name, [])
        if not actions:
            yield f"{name} is a tool of the agent, but not of the project"
        elif lacking := [actor for actor in each.by if all(actor not in action.by for action in actions)]:
            yield f"{name} is a tool of {join_words(lacking)}, but not in the project"
        for argument in (key for action in actions for key in _missing_arguments(action, each.tool)):
            yield f"{name} has no argument {argument!r}, which the project reads"
    held = {each.tool.name for each in tools}
    yield from (
        f"{name} is a tool of the project, but not of the agent" for name in spec.model.tools if name not in held
    )


def _of_scopes(origins: Mapping[str, Origin], spec: Spec) -> Iterator[str]:
    """A shared budget holds back more than the framework's limit does, so a proof could rest on what is not there."""
    drafted = enforcement_of(origins)["budgets"]
    for budget in spec.budgets if spec.model.has_conversations else ():
        if budget.id in drafted and budget.scope == "shared":
            yield f"the agent counts {budget.id} in each conversation, so it needs 'scope: conversation'"


def _missing_arguments(action: Action, tool: Tool) -> Iterator[str]:
    real = {each.name for each in tool.parameters}
    for name in action.args if not tool.problem else ():
        how = action.real_args.get(name)
        yield from (key for key in ([path[0] for path in how.paths] if how else [name]) if key not in real)


def _of_asks(tools: list[TeamTool], spec: Spec) -> Iterator[str]:
    for each in (each for each in tools if each.in_agent["asks"]):
        actions = spec.model.tools.get(each.tool.name, [])
        entries = [entry for action in actions for entry in spec.permissions_by_action[action.id]]
        if actions and all(entry.effect != "ask" for entry in entries):
            yield f"the agent asks before {each.tool.name}, but the project does not"


def _since_import(tools: list[TeamTool], origins: Mapping[str, Origin]) -> Iterator[str]:
    recorded = {(origin.server, origin.key): origin for origin in origins.values()}
    for each in tools:
        if (origin := recorded.get((each.server, each.key))) is None:
            yield f"{each.tool.name} was never imported"
        elif origin.fingerprint != each.fingerprint:
            yield f"{each.tool.name} has changed: {_what_changed(origin, each)}"
    then, now = enforcement_of(origins), enforcement_of({each.name: Origin.of(each) for each in tools})
    for key, entry in (then["permissions"] | now["permissions"]).items():
        if (key in then["permissions"]) != (asks := key in now["permissions"]):
            yield f"{entry['role']} {'has begun to ask' if asks else 'no longer asks'} before {entry['tool']}"
    for key in then["budgets"] | now["budgets"]:
        old, new = (each["budgets"].get(key, {}).get("limit", "none") for each in (then, now))
        if old != new:
            yield f"the limit {key} was {old} and is {new}"


def _what_changed(origin: Origin, now: TeamTool) -> str:
    old, new = asdict(origin.definition), asdict(now.tool)
    words = {"description": "its description", "input_schema": "its arguments", "hints": "its hints"}
    changed = [words[key] for key in words if canonical.digest(old[key]) != canonical.digest(new[key])]
    if origin.in_agent.get("actors") != now.in_agent["actors"]:
        changed.append("which agents have it")
    if origin.in_agent.get("unread") != now.in_agent["unread"] or old["problem"] != new["problem"]:
        changed.append(now.tool.problem or now.in_agent["unread"] or "all of it can be read")
    return join_words(changed) or "its definition"
