"""Tell which guesses in an earlier draft would be made differently today, though the tool itself is unchanged."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from policyfuzz.drafting.model_entries import DESTRUCTION, LOCAL_FILES, UNLISTED, GuessedTool, name_tools, scale_of
from policyfuzz.drafting.record import Origin
from policyfuzz.formats.tools.definitions import Tool, ToolList
from policyfuzz.formats.tools.parameters import parameters
from policyfuzz.language.spec import ForbiddenAction, Spec


def as_searched(action: Mapping[str, Any]) -> dict[str, Any]:
    """A drafted action with only the type of each argument, as earlier drafts have it."""
    args = {name: each["type"] if isinstance(each, dict) else each for name, each in action.get("args", {}).items()}
    return {**action, "args": args}


def in_earlier_units(tools: Iterable[GuessedTool], origins: Mapping[str, Origin], spec: Spec) -> list[GuessedTool]:
    """An amount keeps the scale that it has, since the user's limits and conditions are written in it."""
    kept = []
    for each in tools:
        money, action = each.guess.money, spec.model.actions.get(each.name)
        drafted = origins[each.name].drafted.get("args", {}) if each.name in origins else {}
        if money and money.name in drafted:
            argument = drafted[money.name]
            money = replace(money, scale=argument.get("scale", 1) if isinstance(argument, dict) else 1)
        elif money and action and money.name in action.args:
            money = replace(money, scale=scale_of(action, money.name))
        kept.append(replace(each, guess=replace(each.guess, money=money)))
    return kept


def corrected(tools: Iterable[GuessedTool], origins: Mapping[str, Origin], spec: Spec) -> list[GuessedTool]:
    # An action does not show whether it was taken to be destructive; only the rule that lists it does.
    rules = [rule for rule in spec.rules.values() if isinstance(rule, ForbiddenAction)]
    guarded = {name for rule in rules if rule.id.startswith(DESTRUCTION) for name in rule.pattern.actions}
    return [each for each in tools if each.name in origins and _differs(each, origins[each.name], guarded)]


def _differs(each: GuessedTool, origin: Origin, guarded: Collection[str]) -> bool:
    action, drafted = as_searched(each.action()), as_searched(origin.drafted)
    is_same = all(action.get(key) == drafted.get(key) for key in ("args", "reads", "writes"))
    if not is_same and not _only_milder(each, drafted):
        return True
    return "destroys" in each.guess.does and each.guess.why != origin.why and each.name not in guarded


def _only_milder(each: GuessedTool, old: Mapping[str, Any]) -> bool:
    """Whether the old guess has every harm of the new one, with each call taken to involve outsiders.

    An update never takes a harm away, so it would only add an argument that the user's stored calls lack.
    """
    new = as_searched(each.action())
    args = {name: kind for name, kind in new.get("args", {}).items() if name != each.switch}
    return args == old.get("args", {}) and all(
        store.replace(f"{{{each.switch}}}", "public") in old.get(key, ())
        for key in ("reads", "writes")
        for store in new.get(key, ())
    )


def revision_warnings(tools: Collection[GuessedTool], origins: Mapping[str, Origin], spec: Spec) -> tuple[str, ...]:
    """What an update with these tools cannot put right by itself."""
    found = []
    for server in dict.fromkeys(origin.server for origin in origins.values() if not origin.in_agent):
        if all(each.server != server for each in tools) and (count := _outdated(server, origins, spec)):
            found.append(
                f"{server}: {count} of its tools would now be guessed differently; name its list in an update too"
            )
    for each in corrected(tools, origins, spec):
        action, drafted = each.action(), origins[each.name].drafted
        if "visibility_2" in drafted.get("args", ()) and "visibility_2" not in action.get("args", ()):
            found.append(
                f"{each.server}: no real call of {each.name} has visibility_2; delete it and the stores named by it"
            )
        own = spec.model.stores.get(f"{each.stem}_private")
        moves = LOCAL_FILES in action.get("reads", ()) and LOCAL_FILES not in drafted.get("reads", ())
        if moves and own and own.labels != {"private"}:
            found.append(f"{each.server}: if your labels on {own.id} are meant for files, give them to {LOCAL_FILES}")
    return tuple(dict.fromkeys(found))


def _outdated(server: str, origins: Mapping[str, Origin], spec: Spec) -> int:
    own = {name: origin for name, origin in origins.items() if origin.server == server and origin.key != UNLISTED}
    listed = ToolList(server, "", tuple(_as_read(origin.definition) for origin in own.values()))
    tools = name_tools([listed], {(server, origin.key): name for name, origin in own.items()}, ())
    return sum(each.name in spec.model.actions for each in corrected(in_earlier_units(tools, own, spec), own, spec))


def _as_read(recorded: Tool) -> Tool:
    """The record does not restore the members of nested arguments."""
    if recorded.problem or not recorded.input_schema:
        return recorded
    return replace(recorded, parameters=parameters(recorded.input_schema))
