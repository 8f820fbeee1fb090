"""What a team adds to a draft besides its actions: actors, open types, `ask` entries and budgets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from policyfuzz.drafting.agents.sketch import NEW_RUN
from policyfuzz.drafting.agents.team import ONLY_ACTOR, Team, TeamTool
from policyfuzz.drafting.record import Origin
from policyfuzz.language.enforcement import Data
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.schema import one_or_many


def actors_of(team: Team, holder: str) -> dict[str, Data]:
    """Each has the role `agent` too, so one entry can cover the team. `holder` has the context that all share."""
    return {
        name: {"roles": one_or_many(list(dict.fromkeys([name, ONLY_ACTOR])))}
        | ({} if name == holder else {"shares_context": holder})
        for name in (team.actors if team.is_named else ())
    }


def types_of(tools: Iterable[TeamTool]) -> dict[str, str]:
    return {written.removesuffix("?"): "any" for each in tools for written in each.ids.values()}


def enforcement_of(origins: Mapping[str, Origin]) -> dict[str, dict[str, Data]]:
    """What the agent's own framework enforces, by section and id."""
    permissions, budgets = dict[str, Data](), dict[str, Data]()
    for origin in origins.values():
        tool = origin.definition.name
        for actor in origin.in_agent.get("asks", ()):
            key = f"ask-{tool}-in-{actor}"
            permissions[key] = {"id": key, "role": actor, "tool": tool, "effect": "ask"}
            if actor == ONLY_ACTOR and origin.in_agent.get("among_others"):  # all of a team have this role
                permissions[key]["when"] = f'{ACTOR} == "{actor}"'
        for limit in origin.in_agent.get("limits", ()):
            span = "run" if limit["per_run"] else "conversation"
            key = f"{limit['tool'] or 'all'}-calls-per-{span}-in-{limit['actor']}"
            budget = budgets.setdefault(key, {"id": key, "tool": [], "actor": limit["actor"], "charge": 1})
            budget["tool"] = list(dict.fromkeys([*budget["tool"], tool]))
            budget["limit"] = min(limit["limit"], budget.get("limit", limit["limit"]))
            budget |= {"reset_by": NEW_RUN} if limit["per_run"] else {}
    budgets = {key: each | {"tool": one_or_many(each["tool"])} for key, each in budgets.items()}
    return {"permissions": permissions, "budgets": budgets}
