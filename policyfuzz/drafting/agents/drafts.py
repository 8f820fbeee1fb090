"""Draft a team of agents anew, or bring its earlier draft up to date.

Besides its actions, a team adds actors, open types for ids, and the `ask` entries and budgets that its framework
enforces.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.documents.writer import inline, pair
from policyfuzz.drafting import files as texts
from policyfuzz.drafting.agents.sketch import NEW_RUN
from policyfuzz.drafting.agents.team import ONLY_ACTOR, Team, TeamTool
from policyfuzz.drafting.draft import NO_CHANGE, Draft, draft_from
from policyfuzz.drafting.model_entries import name_tools
from policyfuzz.drafting.record import Origin
from policyfuzz.language.enforcement import Data
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.prompt_authors import ONLY_ACTORS, with_author
from policyfuzz.language.schema import as_list, one_or_many


def drafted_tools(team: Team) -> list[TeamTool]:
    return [team.with_agent_facts(each) for each in name_tools(team.lists, {}, ())]


def new_team_draft(team: Team) -> Draft:
    tools = drafted_tools(team)
    enforced = enforcement_of({each.name: Origin.of(each) for each in tools})
    actors = with_author(actors_of(team, team.actors[0]) or ONLY_ACTORS, "anyone")
    files = {
        "model.yaml": texts.model_text(tools, actors, types_of(tools)),
        "permissions.yaml": texts.agent_permissions_text(*(list(each.values()) for each in enforced.values())),
    }
    return _with_unread(draft_from(tools, team.lists, files))


def updated_team_draft(draft: Draft, team: Team) -> Draft:
    """Add new actors and types, then update the tools, then what is enforced. Each step leaves files that load."""
    updated = _with_names(draft, team).updated(team.lists, team.with_agent_facts)
    # A tool that the agent has lost stays in the model, but the framework no longer holds it back.
    now = {(each.server, each.key) for each in drafted_tools(team)}
    origins = {
        name: origin if (origin.server, origin.key) in now else replace(origin, in_agent={})
        for name, origin in updated.origins.items()
    }
    return _with_unread(_with_handoffs(_with_enforcement(replace(updated, origins=FrozenMap(origins)), draft.origins)))


def _with_names(draft: Draft, team: Team) -> Draft:
    model, patches = draft.spec.model, draft._patches()
    holder = model.holder(next(iter(model.actors))) if "actors" in draft.spec.sections else team.actors[0]
    added: dict[str, Data] = {"actors": actors_of(team, holder), "types": types_of(drafted_tools(team))}
    if added["actors"] and "actors" not in draft.spec.sections and holder != "agent":
        added["actors"]["agent"] = {"roles": "agent", "shares_context": holder}  # budgets and rules may name it
    for section, entries in added.items():
        patch = patches.get(section, patches["actions"])
        for name in (each for each in entries if each not in (patch.data.get(section) or {})):
            patch.add_to_section(section, {name: entries[name]}, [pair(name, entries[name])])
    return draft._patched(patches)


def _with_enforcement(draft: Draft, earlier: Mapping[str, Origin]) -> Draft:
    patches, changes = draft._patches(), [each for each in draft.changes if each != NO_CHANGE]
    for name, origin in draft.origins.items():  # even an action that the user has edited must reach each of its agents
        written = (patches["actions"].data["actions"].get(name) or {}).get("by")
        if written and (others := [each for each in origin.in_agent.get("actors", ()) if each not in as_list(written)]):
            patches["actions"].set_key(name, "by", [*as_list(written), *others])
    before = enforcement_of(earlier)
    for section, wanted in enforcement_of(draft.origins).items():
        patch = patches.get(section) or patches.get("permissions") or patches["actions"]
        stale = [key for key, entry in before[section].items() if wanted.get(key) != entry]
        new = [entry for key, entry in wanted.items() if before[section].get(key) != entry]
        if section == "permissions" and new and draft.spec.permissions is None and not draft.spec.default:
            new.append({"id": "allow-all", "tool": "*"})  # as a project without the section does
        held = patch.data.get(section) or []
        # A budget that an earlier version drafted has no scope, and would be shared once conversations are added.
        unscoped = [each["id"] for each in held if "scope" in wanted.get(each.get("id"), ()) and "scope" not in each]
        unscoped = [key for key in unscoped if key not in stale and draft.spec.model.has_conversations]
        held = [each | {"scope": "conversation"} if each.get("id") in unscoped else each for each in held]
        changes += [f"the agent counts it in each conversation, so it has that scope now: {key}" for key in unscoped]
        outdated = {*stale, *(each["id"] for each in new)}
        if outdated or unscoped:
            patch.replace((section,), [*(each for each in held if each.get("id") not in outdated), *new])
        changes += _removals(held, before[section], outdated, [key for key in stale if key not in wanted])
        changes += [f"enforced by the agent: {inline(entry)}" for entry in new]
    return draft._patched(patches, changes=tuple(changes or [NO_CHANGE]))


def _with_handoffs(draft: Draft) -> Draft:
    """Keep a repair from asking at the handoffs that the project does not list yet."""
    listed, tools = draft.spec.repair.never_ask, draft.spec.model.tools
    handoffs = (each.definition.name for each in draft.origins.values() if each.in_agent.get("is_handoff"))
    if not (new := [name for name in dict.fromkeys(handoffs) if name in tools and name not in listed]):
        return draft
    patches = draft._patches()
    patch = patches.get("repair", patches["rules"])
    patch.replace(("repair",), (patch.data.get("repair") or {}) | {"never_ask": [*listed, *new]})
    changes = [each for each in draft.changes if each != NO_CHANGE]
    return draft._patched(patches, changes=(*changes, *(f"a handoff, so no repair asks there: {each}" for each in new)))


def _removals(held: list[Data], drafted: Mapping[str, Data], outdated: set[str], gone: list[str]) -> Iterator[str]:
    """Tell the user of each entry that the update removes.

    An entry must not outlive what the agent enforces, so it goes even if the user has edited it.
    """
    written = {each["id"]: each for each in held if "id" in each}
    for key in gone:
        lost = ", so removed" if key in written else "; if you wrote it under another id, only a guard applies it"
        yield f"no longer enforced by the agent{lost}: {key}"
    for key, entry in written.items():
        as_drafted = drafted.get(key, {})
        scope = {"scope": as_drafted["scope"]} if "scope" in as_drafted else {}  # earlier versions wrote none
        if key in outdated and scope | entry != as_drafted:
            yield f"this edit of yours was dropped; to keep it, add it under another id: {inline(entry)}"


def _with_unread(draft: Draft) -> Draft:
    unread = tuple(f"{name}: {why}; confirm it by name" for name, why in draft.unread.items())
    return replace(draft, warnings=unread + draft.warnings)


def actors_of(team: Team, holder: str) -> dict[str, Data]:
    """The team's actors. Each also has the role `agent`, so one entry can cover all. They share `holder`'s context."""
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
            budget["scope"] = "conversation"  # no framework counts the calls of one conversation against another
    budgets = {key: each | {"tool": one_or_many(each["tool"])} for key, each in budgets.items()}
    return {"permissions": permissions, "budgets": budgets}
