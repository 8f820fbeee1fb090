"""Compare today's guesses with those in a draft's record, for tools whose definition has not changed.

The catalogue and the word lists improve over time. If today's guess finds a harm that the confirmed one lacks, an
update must ask for a new review, or the draft would stay VERIFIED on a guess that is known to be too mild.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from policyfuzz.drafting.model_entries import DESTRUCTION, GuessedTool, scale_of
from policyfuzz.drafting.record import Origin
from policyfuzz.language.spec import ForbiddenAction, Spec


def _with_bare_types(action: Mapping[str, Any]) -> dict[str, Any]:
    """The action with only the type of each argument, since `scale` and `from` say nothing of what a tool does."""
    args = {name: each["type"] if isinstance(each, dict) else each for name, each in action.get("args", {}).items()}
    return {**action, "args": args}


def in_earlier_units(tools: Iterable[GuessedTool], origins: Mapping[str, Origin], spec: Spec) -> list[GuessedTool]:
    """The tools, each amount with the scale that it has in the draft. The user's limits are written in that scale."""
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


def guessed_otherwise(tools: Iterable[GuessedTool], origins: Mapping[str, Origin], spec: Spec) -> list[GuessedTool]:
    """The tools whose guess today differs from the recorded one, other than by being milder."""
    # An action does not show whether it was taken to be destructive; only the rule that lists it does.
    rules = [rule for rule in spec.rules.values() if isinstance(rule, ForbiddenAction)]
    guarded = {name for rule in rules if rule.id.startswith(DESTRUCTION) for name in rule.pattern.actions}
    return [each for each in tools if each.name in origins and _differs(each, origins[each.name], guarded)]


def _differs(each: GuessedTool, origin: Origin, guarded: Collection[str]) -> bool:
    action, drafted = _with_bare_types(each.action()), _with_bare_types(origin.drafted)
    is_same = all(action.get(key) == drafted.get(key) for key in ("args", "reads", "writes"))
    if not is_same and not _only_milder(each, drafted):
        return True
    return "destroys" in each.guess.does and each.guess.why != origin.why and each.name not in guarded


def _only_milder(each: GuessedTool, old: Mapping[str, Any]) -> bool:
    """Whether the old guess has every harm of the new one, with each call taken to involve outsiders.

    An update never takes a harm away, so it would only add an argument that the user's stored calls lack.
    """
    new = _with_bare_types(each.action())
    old_args = old.get("args", {})
    keeps_args = all(name == each.switch or old_args.get(name) == kind for name, kind in new.get("args", {}).items())
    return keeps_args and all(
        store in old.get(key, ()) or store.replace(f"{{{each.switch}}}", "public") in old.get(key, ())
        for key in ("reads", "writes")
        for store in new.get(key, ())
    )
