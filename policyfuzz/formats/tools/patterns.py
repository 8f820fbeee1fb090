"""A schema's regular expressions. They come from a stranger, so compiling and matching them are both bounded."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from policyfuzz.formats.tools.schemas import SchemaError, reachable

_SECONDS = 1.0
_UNROLLED = 100_000
_LONGEST = 10_000
_TOKEN = re.compile(
    r"""
      \\.                                               # an escape
    | \[ \^? \]? (?: \[:\^?\w+:\] | \\. | [^\]] )* \]?  # a set of characters
    | \{ (?P<least>\d+) ,? \d* \}                       # a count
    | \A \(\? [aimsu]+ \)                               # flags for the whole pattern
    | (?P<foreign> \(\? (?! [:=!<>] | P[<=] | [aimsu-]+: )   # a comment, recursion or flags further on
                | \{ [\d<=]* [deis] [<}+,:] )           # what `regex` takes for fuzzy matching
    | .
    """,
    re.DOTALL | re.VERBOSE,
)
_UNREADABLE = "it has a pattern that cannot be read"


class Matcher:
    """All the matches of one check share one allowance of time."""

    def __init__(self) -> None:
        self.seconds_left = _SECONDS

    def matches(self, pattern: str, text: str) -> bool:
        started = time.process_time()
        try:
            if self.seconds_left <= 0:
                raise TimeoutError
            return _compiled(pattern).search(text, timeout=self.seconds_left) is not None
        except (TimeoutError, MemoryError):
            raise SchemaError("it has a pattern that takes too long to match") from None
        finally:
            self.seconds_left -= time.process_time() - started


def pattern_problems(schema: Mapping[str, Any]) -> list[str]:
    """Why some values will not be checked against this schema."""
    if '"pattern' not in json.dumps(schema):  # most have none, and following references is slow
        return []
    matcher = Matcher()
    try:
        for node in reachable(schema):
            if isinstance(node.get("pattern"), str):
                matcher.matches(node["pattern"], "")
            if isinstance(node.get("patternProperties"), Mapping):
                for pattern in node["patternProperties"]:
                    matcher.matches(pattern, "")
    except SchemaError as error:
        return [f"{error}, so a value that must match it cannot be checked"]
    return []


def _compiled(pattern: str) -> Any:
    import regex

    if len(pattern) > _LONGEST or _unrolled_size(pattern) > _UNROLLED:
        raise SchemaError("it has a pattern that is too large")
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError, KeyError, ValueError):
        raise SchemaError(_UNREADABLE) from None


def _unrolled_size(pattern: str) -> int:
    """`regex` compiles x{1000} into a thousand copies of x, and its time limit does not cover that."""
    groups = [[0]]  # for each open group, the sizes of its items so far
    for token in _TOKEN.finditer(pattern):
        if token["foreign"]:  # not in JSON Schema's syntax, and able to hide a count
            raise SchemaError(_UNREADABLE)
        if token[0] == "(":
            groups.append([0])
        elif token[0] == ")" and len(groups) > 1:
            size = sum(groups.pop())
            groups[-1].append(size + 1)
        elif token[0] == "+":
            groups[-1][-1] *= 2
        elif token["least"]:
            groups[-1][-1] *= int(token["least"].lstrip("0")[:10] or 0) + 1
        else:
            groups[-1].append(1)
    return sum(map(sum, groups))
