"""The arguments that a draft keeps because a Cedar policy reads them, with types that fit the policy's tests."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path as FilePath
from typing import Any

from policyfuzz.drafting.model_entries import LARGEST_AMOUNT, GuessedTool, server_name, usable_bound
from policyfuzz.formats.permissions.cedar.policies import read_policies
from policyfuzz.formats.permissions.cedar.uses import ArgumentUse, argument_uses
from policyfuzz.formats.tools.amounts import HUNDREDTHS
from policyfuzz.formats.tools.definitions import Parameter, Tool
from policyfuzz.formats.tools.parameters import words_of
from policyfuzz.language.enforcement import Data, unused_id
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.real_arguments import Path, path_text
from policyfuzz.language.resolve.arguments import class_pattern, is_path
from policyfuzz.language.schema import ShapeError

_HEADROOM = 100  # a range reaches this many times the largest number that the policy compares with
_LONGEST_CLASS_NAME = 60


def with_policy_arguments(tools: Sequence[GuessedTool], policy: FilePath) -> list[GuessedTool]:
    uses = argument_uses(read_policies(policy), {each.name: server_name(each.server) for each in tools})
    return [_fitted(each, uses[each.name]) if uses.get(each.name) else each for each in tools]


def _fitted(tool: GuessedTool, uses: Mapping[Path, ArgumentUse]) -> GuessedTool:
    args: Data = {}
    types: Data = {}
    # Ids show which calls are about the same customer or order, as when two refunds add up past a limit.
    for each in tool.tool.parameters:
        is_id = words_of(each.name)[-1:] == ["id"] and each.kind in ("string", "integer") and not each.choices
        if is_id and (each.name,) not in uses:
            args[each.name], types[_id_type(each.name)] = _id_type(each.name) + "?" * (not each.required), "any"
    money = tool.guess.money
    for path, use in uses.items():
        name, found = path_text(path), _parameter_at(tool.tool, path)
        if found is None or name in (ACTOR, "none", tool.switch) or not is_path(name):
            continue
        parameter, is_required = found
        if money and name == money.name:
            # A rule adds it up, so it cannot be optional. The translation says so if leaving it out gets round a limit.
            money = replace(money, maximum=_highest(parameter, use, LARGEST_AMOUNT))
        elif argument := _argument(parameter, use):
            if not is_required and "type" in argument:
                if isinstance(argument["type"], list):  # only a type with a name can be optional
                    types[type_name := f"{tool.name}_{name}"] = argument["type"]
                    argument["type"] = type_name
                argument["type"] += "?"
            argument |= {"from": name} if path[1:] else {}
            args[name] = argument["type"] if argument.keys() == {"type"} else argument
        elif parameter.kind == "string" and not path[1:]:
            args[name], types[_id_type(name)] = _id_type(name) + "?" * (not is_required), "any"
    return replace(tool, guess=replace(tool.guess, money=money), policy_args=args, types=types)


def _id_type(argument: str) -> str:
    """`customer_id` and `customerId` hold the same ids."""
    name = "_".join(word for word in words_of(argument) if word != "id")
    return f"{name or 'record'}_id" if name in ("", "any", "bool", ACTOR) or name[0].isdigit() else name


def _parameter_at(tool: Tool, path: Path) -> tuple[Parameter, bool] | None:
    """The parameter, and whether every call has it."""
    steps: list[Parameter] = []
    for name in path:
        members = steps[-1].fields if steps else tool.parameters
        if (found := next((each for each in members if each.name == name), None)) is None:
            return None
        steps.append(found)
    return steps[-1], all(each.required for each in steps)


def _highest(parameter: Parameter, use: ArgumentUse, at_least: int) -> float:
    if (maximum := usable_bound(parameter.maximum)) is not None:
        return maximum
    return min(10**18 - 1, max([at_least, *(math.ceil(abs(each) * _HEADROOM) for each in use.numbers)]))


def _argument(parameter: Parameter, use: ArgumentUse) -> Data | None:
    """None where the policy names no value of it."""
    choices = list(dict.fromkeys(parameter.choices))
    if parameter.kind == "boolean":
        return {"type": "bool"}
    is_listed = choices and all(type(each) is type(choices[0]) and str(each).strip() for each in choices)
    if is_listed and parameter.kind != "array" and type(choices[0]) in (int, str):
        if "none" not in choices:
            return {"type": choices}
        named = {_class_name(str(each), ()): [each] for each in choices}
        return {"type": list(named), "classes": named}
    if parameter.kind in ("integer", "number") or (parameter.kind == "any" and use.numbers):
        scale = math.lcm(HUNDREDTHS, *(each.denominator for each in use.numbers)) if parameter.kind == "number" else 1
        high, low = _highest(parameter, use, 1000), usable_bound(parameter.minimum)
        low = -max(abs(high), 1000) if low is None else low
        ends = math.floor(Fraction(str(low)) * scale), math.ceil(Fraction(str(max(low, high))) * scale)
        return {"type": f"{ends[0]}..{ends[1]}"} | ({"scale": scale} if scale > 1 else {})
    classes = _classes(use)
    if parameter.kind == "object" or not classes:
        return None
    other = unused_id("other", classes)
    return {"set" if parameter.kind == "array" else "type": [*classes, other], "classes": classes, "otherwise": other}


def _classes(use: ArgumentUse) -> dict[str, Any]:
    """A class for each text and each pattern. The first that matches wins, so the narrowest go first."""
    texts = [each for each in use.texts if "*" not in each]
    patterns = sorted((each for each in use.patterns if each.strip("*")), key=lambda each: ("*" in each, -len(each)))
    classes: dict[str, Any] = {}
    for text in filter(_can_be_a_class, dict.fromkeys([*texts, *patterns])):
        classes[_class_name(text, classes)] = [text]
    return classes


def _class_name(text: str, taken: Collection[str]) -> str:
    """An optional type cannot have the name `none`, which is what it holds when the argument is left out."""
    return unused_id("text none" if text == "none" else text.replace("*", "...")[:_LONGEST_CLASS_NAME].strip(), taken)


def _can_be_a_class(text: str) -> bool:
    try:
        class_pattern(text)
    except ShapeError:
        return False
    return True
