"""The steps that loading will take at least, from the text alone, so that a hopeless project is refused at once."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from policyfuzz.base import caps
from policyfuzz.documents.source import Place, Section
from policyfuzz.language.load_steps import TERM, Work
from policyfuzz.language.schema import as_list
from policyfuzz.language.templates import NameIndex

_EXPRESSIONS = ("when", "requires", "effects", "reach")
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|`[^`]*+`?""")
_NOT_OPERANDS = re.compile(r"\b(?:for\s+\w+\s+in\s+\w+|and|or|not|in|if|else)\b|\w++(?=\s*\[)")
_COMPARISON = re.compile(r"[<>]|[=!]=")


def require_feasible(sections: Mapping[str, Section]) -> None:
    actions, forecast = dict(_entries(sections, "actions")), Work()
    tools = NameIndex(str(data.get("tool", place.path[-1])) for place, data in actions.items())
    for name in ("actions", "rules", "goals", "permissions", "budgets"):
        for forecast.place, data in _entries(sections, name):
            if name in ("permissions", "budgets"):
                forecast.spend(sum(tools.count(str(pattern)) for pattern in as_list(data.get("tool", "*"))))
            texts = (text for key in _EXPRESSIONS for text in as_list(data.get(key)) if isinstance(text, str))
            forecast.spend(sum(map(_steps_to_check, texts)))


def _entries(sections: Mapping[str, Section], name: str) -> Iterator[tuple[Place, dict[str, Any]]]:
    section = sections.get(name)
    if section and isinstance(section.data, dict | list):
        for key, data in section.data.items() if isinstance(section.data, dict) else enumerate(section.data):
            yield section.place.at(key), data if isinstance(data, dict) else {}


def _steps_to_check(text: str) -> int:
    """One for each character, and a term for each operand and comparison. Short ones are not worth the time."""
    if not 20 < len(text) <= caps.EXPRESSION_LENGTH:
        return 0
    bare = _NOT_OPERANDS.sub(" ", _QUOTED.sub(" 0 ", text))
    return len(text) + TERM * (
        len(re.findall(r"\w[^\s!-/:-@\[-^{-~]*(?:\.\w+)?", bare)) + len(_COMPARISON.findall(bare))
    )
