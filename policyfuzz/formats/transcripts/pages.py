"""Notice that the object around a list of records says it is one page of several, or is sorted newest first."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from policyfuzz.formats.tools.sources import members
from policyfuzz.formats.transcripts.order import SORT_IT
from policyfuzz.formats.transcripts.shapes import Fields

_JOIN_THEM = "fetch every page, and give their records as one list, oldest first"
# What a field says about paging, by its name in small letters without punctuation.
_MEANINGS = {
    "holder": r"meta|metadata|responsemetadata|pagination|paging|pageinfo|links|cursors|query|params|headers",
    "more": r"(has|is)?(more|next|prev|previous|older|newer|earlier)(page|items|results|messages|data|records)?"
    r"(available)?|(is)?(truncated|partial|incomplete)(results)?|remaining"
    r"|(omitted|dropped|truncated|trimmed)(messages|items|records|turns|count)",
    "cursor": r"(odata)?(next|prev|previous|continuation|page|pagination|scroll)(page)?"
    r"(cursor|token|link|url|uri|offset|marker|key|id)|cursor|marker|continuation|lastevaluatedkey"
    r"|(starting|ending)?(after|before)(id|cursor)?",
    "only": r"(is)?(last|first)(page)?|(is)?complete",
    "page": r"(current)?page(number|num|no)?|(total|num|nb)?pages|pagecount",
    "skipped": r"offset|skip|startindex|pageindex",
    "total": r"total(items|count|results|records|elements|messages|size|rows|events)?|(odata|item|message)?count",
    "size": r"limit|pagesize|perpage|maxresults",
    "order": r"(sort)?(order|direction|dir)(by)?|sort(by)?|ordering",
    "reversed": r"reversed?|desc|descending|newestfirst",
    "harmless": r"self|(start|end)cursor",
}
_DESCENDING = re.compile(r"^-|(?<![a-z])(desc|descending|newest|latest|backwards?|reversed?)(?![a-z])", re.IGNORECASE)
_OTHER_PAGE = re.compile(r"""rel\W{1,6}(next|prev)""")  # in an HTTP Link header, or a list of links


def page_problem(node: Fields) -> str:
    """Why the records in this object are not the whole log in its order, with what to do, or nothing."""
    fields = _paging_fields(node)
    if not fields or not (lengths := _lengths(node)):
        return ""
    count = max(lengths)
    meanings = {_meaning(key) for key, _ in fields}
    says_where_it_ends = bool(meanings & {"more", "cursor", "only", "total"})
    for key, value in fields:
        meaning, number = _meaning(key), _number(value)
        if (meaning == "order" and _DESCENDING.search(str(value))) or (meaning == "reversed" and value is True):
            return f"{key[:60]!r} says that the records are newest first; {SORT_IT}"
        if (
            (meaning in ("more", "cursor") and value and value not in ("false", "False", "0"))
            or (meaning == "only" and value is False)
            or (meaning == "page" and number > 1)
            or (key in ("lastPage", "last_page") and number > 1)
            or (meaning == "skipped" and number > 0)
            or (meaning == "total" and number > count)
            or (meaning == "size" and 0 < number <= count and not says_where_it_ends)
            or (key.lower() in ("link", "links") and _OTHER_PAGE.search(str(value)))
        ):
            return f"{key[:60]!r} shows that this may be one page of several; {_JOIN_THEM}"
    return ""


def is_paging(key: str, value: object) -> bool:
    """Whether a field holds facts about paging and nothing else."""
    if not isinstance(value, dict) or _meaning(key) not in ("holder", "page"):
        return False
    return all(_meaning(name) and not isinstance(item, dict | list) for name, item in value.items())


def _paging_fields(node: Fields) -> list[tuple[str, Any]]:
    """A field that is null stays in, since `next: null` says that this is the last page."""
    fields = []
    for key, value in node.items():
        if _meaning(key) in ("holder", "page") and isinstance(value, dict):
            fields += _paging_fields(value)
        elif _meaning(key) or key.lower() == "link":
            fields.append((key, value))
    return fields


def _lengths(node: Fields) -> list[int]:
    """Of the lists of records in this object, or else in the objects that it holds."""
    own = [len(each) for each in node.values() if isinstance(each, list) and any(map(members, each[:1]))]
    return own or [length for each in node.values() if isinstance(each, dict) for length in _lengths(each)]


@lru_cache(maxsize=4096)
def _meaning(key: str) -> str:
    letters = re.sub("[^a-z]", "", key.lower().removeprefix("x-"))
    return next((meaning for meaning, pattern in _MEANINGS.items() if re.fullmatch(pattern, letters)), "")


def _number(value: object) -> float:
    if isinstance(value, dict):  # Elasticsearch's total
        value = value.get("value")
    if isinstance(value, str) and value.isdecimal():
        return float(value)
    return value if isinstance(value, int | float) else 0
