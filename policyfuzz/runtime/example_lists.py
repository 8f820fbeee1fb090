"""Build the nested data of an exported call: `from`, `count`, `matching` and `fields` in reverse."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Sequence
from operator import ge
from typing import Any

from policyfuzz.language.real_arguments import EACH, Path, RealArgument, lists_of, path_text, position_of, text_match
from policyfuzz.runtime.arguments import MAX_MEMBERS, values_at

_FILLERS = ("example", "other", "0", "")


class Placeholder(str):
    """A member of a list of which the model says only that it is there. A tool's schema may give it a shape."""


def with_value(held: Any, path: Path, value: object, *, is_summed: bool = False) -> Any:
    """`held`, with the value at the end of the path. The members of a set each get their own place in a list.

    A single value goes into every member of a list, unless the members are added up: then the others get 0.
    """
    if not path:
        return value
    if path[0] == EACH:
        values = value if isinstance(value, list) else [] if value is None else [value]
        items = held if isinstance(held, list) and held else [None]
        if is_summed and values and not isinstance(value, list):
            values = values + [0] * (len(items) - 1)
        count = max(len(items), len(values)) if values else 0
        pairs = ((items[n % len(items)], values[n % len(values)]) for n in range(count))
        return [with_value(item, path[1:], each, is_summed=is_summed) for item, each in pairs] or held or []
    if (place := position_of(path[0])) is not None:
        items = list(held) if isinstance(held, list) else []
        if value is not None:
            items += [Placeholder("example")] * (max(place + 1, -place) - len(items))
            items[place] = with_value(items[place], path[1:], value, is_summed=is_summed)
        return items
    members = held if isinstance(held, dict) else {}
    if value is None and path[1:]:
        return members
    return members | {path[0]: with_value(members.get(path[0]), path[1:], value, is_summed=is_summed)}


def example_records(held: Any, path: Path, how: RealArgument, name: object) -> Any:
    """`held`, with the records that this id is the text of. Any other id gives one record that no other id does."""
    records: Any = None
    with contextlib.suppress(ValueError):
        records = json.loads(str(name))
    keys = {path_text(each): each for each in how.fields}
    listed = records if isinstance(records, list) else [records]
    if not all(isinstance(each, dict) and each.keys() == keys.keys() for each in listed):
        records, listed = None, [dict.fromkeys(keys, name)]
    nested: list[Any] = []
    for record in listed:
        nested.append({})
        for key, value in record.items():
            nested[-1] = with_value(nested[-1], keys[key], value)
    return with_value(held, path, nested if isinstance(records, list) or EACH in path else nested[0])


def example_lists(held: Any, arguments: Sequence[tuple[Path, RealArgument, Any]]) -> Any:
    """`held`, with enough members in each list that the arguments count or pick from. Each comes with its value."""
    counts: dict[Path, list[tuple[Path, RealArgument, int]]] = {}
    for path, how, value in arguments:
        if how.count and value is not None:
            to_list = lists_of(path)[:-1] or path
            counts.setdefault(to_list, []).append((path[len(to_list) + 1 :], how, value))
    for to_list, own in counts.items():
        members = _members(values_at(held, to_list)[0], own)
        held = with_value(held, to_list, members)
    # Without a count, the first and the last member are kept apart, so that they can differ.
    picked: dict[Path, list[int]] = {}
    for path in (path for path, _, value in arguments if value is not None and EACH not in path):
        for end, place in enumerate(map(position_of, path)):
            if place is not None and path[:end] not in counts:
                picked.setdefault(path[:end], []).append(place)
    for to_list, places in picked.items():
        if not isinstance(values_at(held, to_list)[0], list):
            size = max(0, max(places) + 1) + max(0, -min(places))
            held = with_value(held, to_list, [Placeholder("example")] * size)
    return held


def _members(present: object, counts: Sequence[tuple[Path, RealArgument, int]]) -> list[Any]:
    """Each count has its path within a member. The lowest is met first, by texts that also serve most of the others."""

    def raised_by(text: str) -> list[bool]:
        return [not how.matching or any(text_match(each, text) for each in how.matching) for _, how, _ in counts]

    patterns = [pattern for _, how, _ in counts for pattern in how.matching]
    texts = [*_FILLERS[:-1], *(pattern.replace("*", filler) for filler in _FILLERS for pattern in patterns)]
    effects = {text: raised_by(text) for text in sorted(texts, key=lambda each: -sum(raised_by(each)))}
    missing, chosen = [min(count, MAX_MEMBERS + 1) for _, _, count in counts], list[str]()
    for own in sorted(range(len(counts)), key=lambda n: (not counts[n][1].matching, missing[n])):
        while missing[own] > 0:
            useful = (text for text, raised in effects.items() if raised[own] and all(map(ge, missing, raised)))
            if (text := next(useful, None)) is None:
                break
            chosen.append(text)
            missing = [left - up for left, up in zip(missing, effects[text], strict=True)]
    records = present if isinstance(present, list) else [present] if isinstance(present, dict) else []
    members = [records[n % len(records)] if records else Placeholder(text) for n, text in enumerate(chosen)]
    for inner, how, _ in counts:
        if inner or how.matching:
            members = [with_value(member, inner, text) for member, text in zip(members, chosen, strict=True)]
    return members
