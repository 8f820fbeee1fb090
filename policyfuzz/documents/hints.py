"""What users write first for constants, sets, optional values and a default, and the hints that give the real form."""

from __future__ import annotations

import re
from collections.abc import Collection

CONSTANT = "a constant goes under 'state', as in price: {type: 0..500, constant: true, initial: 20}"
DEFAULT = "for calls that no entry matches, write 'default: ask' beside 'permissions'"
OPTIONAL = "a type that ends in ?, such as user?, also has the value none"
SET = "write {set: a_type}"
LOOP = "write the loop last, and its condition after that: x[i] = true for i in items if ..."
TABLE = "write a mapping from each index to its value; cells that it leaves out start at the type's first value"
OPEN = "for ids that are not listed, write a type such as customer: any under 'types'"
UNKNOWN = "to let a variable start at any value of its type, write 'unknown: true' in place of 'initial'"
PERIOD = "for a total that starts again, write 'period: day', or hour or month"
RETURNS = 'write a path for each cell, as in {"owner[id]": user_id}, or keys such as {from: "items[]", count: true}'
UNKNOWN_WORDS = ("unknown", "any", "?", "*")
NONE_WORDS = ("none", "null", "nil")

_OPTIONAL_KEYS = dict.fromkeys(("optional", "nullable", "required"), OPTIONAL)
VARIABLE_KEYS = dict.fromkeys(("const", "value", "values", "readonly", "immutable"), CONSTANT) | _OPTIONAL_KEYS
VARIABLE_KEYS |= {"any": UNKNOWN}
ARGUMENT_KEYS = dict.fromkeys(("items", "of"), SET) | _OPTIONAL_KEYS
ARGUMENT_KEYS |= {"unknown": "leave it out: an argument already takes every value of its type"}
OUTCOME_KEYS = dict.fromkeys(("equals", "value", "eq"), "write 'is'") | {"path": "write 'from'"}
RETURNED_KEYS = dict.fromkeys(("type", "set"), "leave it out: the cell has its variable's type")
RETURNED_KEYS |= {"path": "write 'from'"}
PERMISSION_KEYS = {"default": DEFAULT} | dict.fromkeys(("rule", "rules", "enforce", "enforces"), "write 'breaks'")
TOTAL_KEYS = dict.fromkeys(("window", "every", "interval", "daily", "hourly", "monthly"), PERIOD)

_COLLECTION_WORD = r"(?i:list|set|frozenset|array|sequence)"
_COLLECTION = re.compile(rf"{_COLLECTION_WORD}\s*(?:[\[<(]|of\s)\s*([^\]>)]+)[\]>)]?|(.+)\[\]")
_OPTIONAL = re.compile(
    r"(?i:optional|maybe|option)\s*[\[<( ]\s*([^\]>)]+)[\]>)]?|(.+?)\s*(?:\|| or )\s*(?i:none|null)|\?(.+)|([^?]+)\?\?+"
)


def is_collection(word: str) -> bool:
    return bool(re.fullmatch(_COLLECTION_WORD, word))


def for_type(text: str, names: Collection[str] | None = None) -> str:
    """The hint for a type that is not known. `names` are the known ones, where they have been read."""
    if found := _COLLECTION.fullmatch(text[:200]):
        element = found[1] or found[2]
        is_usable = names is None or element in names or ".." in element
        return f"write {{set: {element}}}" + ("" if is_usable else f", and list the values of {element} in 'types'")
    if found := _OPTIONAL.fullmatch(text[:200]):
        return f"write {next(filter(None, found.groups()))}?"
    if text.lower() in ("any", "*", "open", "id", "str", "string", "text"):
        return OPEN
    if text.lower() == "unknown":
        return "write the type and the start apart, as in {type: 0..100, unknown: true}"
    if text.startswith("["):
        return "name the list under 'types', and use that name here"
    return SET if is_collection(text) else ""


def for_assignment(text: str) -> str:
    """The hint for an effect that cannot be parsed."""
    if not re.search(r"(?<![=!<>])=(?!=)", text):
        return ""
    if ";" in text:
        return "write a list, with one assignment in each item"
    if re.search(r"\bfor\b|\[\s*[*:]\s*\]", text):
        return LOOP
    return "say what it is otherwise: x = 1 if ... else x" if re.search(r"\bif\b", text) and "else" not in text else ""
