"""Notice signs that a log is not whole, or is not in the order in which things happened.

A verdict on part of a log could miss the call that does the harm, or the read that makes a later call a leak. Each sign
is therefore reported as unread, which withholds the pass. There are three kinds:

- `page_problem`: the object around the records says that it is one page of several, or is sorted newest first.
- `References`: a record refers to others that the log does not hold.
- `SequenceCheck`: calls, results and words come in an order in which they cannot have happened.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from functools import lru_cache
from typing import Any

from policyfuzz.formats.tools.sources import members, text_of
from policyfuzz.formats.transcripts.events import Answered, Called, LogEvent, LogPlace, Named, Said, Unread
from policyfuzz.formats.transcripts.order import SORT_IT, Time, disorder, time_of
from policyfuzz.formats.transcripts.vocabulary import Fields, first_of, listed, role_of, with_notes

_JOIN_THEM = "fetch every page, and give their records as one list, oldest first"
# What a field says about paging, by its name in small letters without punctuation.
_PAGING_FIELDS = {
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

ADD_THEM = "add the missing records to the log, in the order in which they happened"
# What a field says about other records, by its name in small letters without punctuation.
_REFERENCE_FIELDS = {
    "own": r"id|uuid|(response|message|interaction|session|thread|run|agent)id",
    "earlier": r"(logical)?parentuuid|parent(message|last)(id|uuid)|prev(ious)?(response|interaction|item|message)id",
    # A span's parent encloses it and is often written after it, so these count only on a message.
    "parent": r"parent(id)?|prev(ious)?id",
    "other": r"(subagent|child|subtask)(run|session|thread|trace|agent)?(id|path|file|log|transcript)s?"
    r"|(agent)?transcript(path|file|url)|(parent|previous)(session|thread|conversation)id"
    r"|(resumed|continued)from|forkedfromid|cachedcontent",
    "count": r"(total|num|n)?(tool|function)(call|use)s?(count)?",
}


def page_problem(node: Fields) -> str:
    """Why the records in this object are not the whole log in its order, with what to do, or nothing."""
    fields = _paging_fields(node)
    if not fields or not (lengths := _lengths(node)):
        return ""
    count = max(lengths)
    meanings = {_paging_meaning(key) for key, _ in fields}
    says_where_it_ends = bool(meanings & {"more", "cursor", "only", "total"})
    for key, value in fields:
        meaning, number = _paging_meaning(key), _number(value)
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
    if not isinstance(value, dict) or _paging_meaning(key) not in ("holder", "page"):
        return False
    return all(_paging_meaning(name) and not isinstance(item, dict | list) for name, item in value.items())


def _paging_fields(node: Fields) -> list[tuple[str, Any]]:
    """A field that is null stays in, since `next: null` says that this is the last page."""
    fields = []
    for key, value in node.items():
        if _paging_meaning(key) in ("holder", "page") and isinstance(value, dict):
            fields += _paging_fields(value)
        elif _paging_meaning(key) or key.lower() == "link":
            fields.append((key, value))
    return fields


def _lengths(node: Fields) -> list[int]:
    """The lengths of the lists of records in this object, or else in the objects that it holds."""
    own = [len(each) for each in node.values() if isinstance(each, list) and any(map(members, each[:1]))]
    return own or [length for each in node.values() if isinstance(each, dict) for length in _lengths(each)]


@lru_cache(maxsize=4096)
def _paging_meaning(key: str) -> str:
    letters = re.sub("[^a-z]", "", key.lower().removeprefix("x-"))
    return next((meaning for meaning, pattern in _PAGING_FIELDS.items() if re.fullmatch(pattern, letters)), "")


def _number(value: object) -> float:
    if isinstance(value, dict):  # Elasticsearch's total
        value = value.get("value")
    if isinstance(value, str) and value.isdecimal():
        return float(value)
    return value if isinstance(value, int | float) else 0


class References:
    """Follows references between records. Give `note` each object in the log's order, then ask for the `gaps`."""

    def __init__(self) -> None:
        self._ids: dict[str, str] = {}  # each with the conversation that first showed it
        self._shown: set[tuple[str, str]] = set()  # a conversation, and an id that it holds
        self._referred: dict[tuple[str, str], None] = {}  # a conversation, and an id that it refers to
        self._awaited: dict[str, tuple[str, LogPlace, bool]] = {}  # by id: the field, and whether it had to come first
        self._most_calls: tuple[int, str, LogPlace] = (0, "", LogPlace())

    def knows(self, identifier: str) -> bool:
        return identifier in self._ids

    def note(self, node: Fields, place: LogPlace, *, is_in_sequence: bool = True) -> None:
        """Without `is_in_sequence`, the record is of a kind that may be written ahead of what it follows."""
        own = []
        for key, value in with_notes(node).items():
            meaning = _reference_meaning(key)
            if meaning == "parent" and (role_of(node) or "message" in node):
                meaning = "earlier"
            if meaning == "own" and key in node:
                own.append(first_of(node, key))
            elif meaning in ("earlier", "other"):
                for each in listed(value):
                    if place.conversation and isinstance(each, str | int):
                        self._referred[place.conversation, str(each)] = None
                    if isinstance(each, str | int) and each and not self.knows(str(each)):
                        self._awaited.setdefault(str(each), (key, place, meaning == "earlier" and is_in_sequence))
            elif meaning == "count" and type(value) is int and value > self._most_calls[0]:
                self._most_calls = (value, key, place)
        for identifier in filter(None, own):
            self.note_id(identifier, place)

    def note_id(self, identifier: str, place: LogPlace) -> None:
        self._ids.setdefault(identifier, place.conversation)
        self._shown.add((place.conversation, identifier))

    def links(self) -> list[tuple[str, str]]:
        """Each conversation that refers to a record which it does not hold itself, with the one that does."""
        outward = (pair for pair in self._referred if pair not in self._shown)
        return [(conversation, self._ids[each]) for conversation, each in outward if self.knows(each)]

    def gaps(self, calls: int) -> list[Unread]:
        """The first gap of each kind, in a log that mentions so many calls."""
        found: dict[str, list[Unread]] = {}
        for identifier, (key, place, must_come_first) in self._awaited.items():
            if not self.knows(identifier):
                found.setdefault(key, place.unread(f"{key!r} refers to records that are kept elsewhere", ADD_THEM))
            elif must_come_first:
                found.setdefault("", place.unread(f"{key!r} refers to a record that is listed later", SORT_IT))
        count, key, place = self._most_calls
        if count > calls:
            found[key] = place.unread(f"{key!r} counts {count} calls, and the log holds {calls}", ADD_THEM)
        return [each for gap in found.values() for each in gap]


def says_time_or_reference(key: str) -> bool:
    return bool(_reference_meaning(key)) or time_of({key: 0}) is not None


def continues_on_a_server(node: Fields) -> bool:
    """Whether a request or response of OpenAI's belongs to a conversation whose items the server keeps."""
    conversation = node.get("conversation")
    if members(conversation).keys() <= {"id"}:
        name = text_of(members(conversation).get("id", conversation)) or text_of(node.get("conversationId"))
        is_exchange = node.keys() & {"input", "inputs", "output", "outputs"}
        return bool(name and is_exchange and (conversation or name.startswith("conv_")))
    return False


@lru_cache(maxsize=4096)
def _reference_meaning(key: str) -> str:
    letters = re.sub("[^a-z]", "", key.lower())
    return next((meaning for meaning, pattern in _REFERENCE_FIELDS.items() if re.fullmatch(pattern, letters)), "")


class SequenceCheck:
    """Checks the order of events. Give `note` each one once, in the log's order, then ask for the `problems`."""

    def __init__(self) -> None:
        self._latest_time: Time | None = None
        self._disorder: list[Unread] = []  # the first sign is enough
        self._calls = 0
        self._call_ids: set[str] = set()
        self._results = 0
        self._result_ids: set[str] = set()
        self._is_result_waiting = False
        self._has_person_spoken = self._starts_with_call = self._ends_with_person = False
        self._calls_of: Counter[str] = Counter()  # by tool, as is the next
        self._reported: Counter[str] = Counter()
        self._announced: dict[tuple[str, bool], list[Named]] = defaultdict(list)  # by tool, and whether with arguments
        self._anywhere: list[Named] = []
        self._unrecorded: list[Named] = []

    def note(self, event: LogEvent) -> None:
        if isinstance(event, Called):
            self._note_call(event)
        elif isinstance(event, Answered):
            self._note_result(event)
        elif isinstance(event, Named):
            self._note_words(event)
        elif isinstance(event, Said):
            self._ends_with_person = not event.by_agent
            self._has_person_spoken |= not event.by_agent

    def _note_call(self, called: Called) -> None:
        time = called.place.time
        if time and self._latest_time and not self._disorder and (problem := disorder(self._latest_time, time)):
            self._disorder = called.place.unread(problem, remedy="")
        self._latest_time = time or self._latest_time
        is_late = called.id in self._result_ids and called.id not in self._call_ids
        if (is_late or self._is_result_waiting) and not self._disorder:
            self._disorder = called.place.unread("a call is listed after its result", SORT_IT)
        self._calls += 1
        self._call_ids.add(called.id)
        self._starts_with_call |= not self._has_person_spoken
        self._ends_with_person = False
        tool = bare_name(called.call.name)
        self._calls_of[tool] += 1
        # Words may announce one call several times, but each set of arguments needs a call of its own.
        self._announced.pop((tool, False), None)
        if with_arguments := self._announced[tool, True]:
            with_arguments.pop()

    def _note_result(self, result: Answered) -> None:
        if result.id:
            self._result_ids.add(result.id)
        else:
            self._results += 1
        self._is_result_waiting |= self._results + len(self._result_ids) > self._calls

    def _note_words(self, named: Named) -> None:
        tool = bare_name(named.tool)
        if named.is_past is None:
            self._anywhere.append(named)
        elif named.is_past:
            self._reported[tool] += named.has_arguments
            if self._calls_of[tool] < max(1, self._reported[tool]):
                self._unrecorded.append(named)
        else:
            self._announced[tool, named.has_arguments].append(named)

    def problems(self) -> list[Unread]:
        found = list(self._disorder)
        has_results = self._results or self._result_ids
        if self._starts_with_call and self._ends_with_person and not has_results and not found:
            found.append(Unread(f"the log starts with calls and ends with the request for them; {SORT_IT}"))
        unrecorded = [*self._unrecorded, *(each for announced in self._announced.values() for each in announced)]
        unrecorded += [each for each in self._anywhere if not self._calls_of[bare_name(each.tool)]]
        for named in {each.tool: each for each in reversed(unrecorded)}.values():
            found += named.place.unread(f"the text tells of a call of {named.tool!r} that is not recorded")
        return found


def bare_name(name: str) -> str:
    """A tool's name without its server's, which words usually leave out."""
    return name.rpartition("__")[2].rpartition(".")[2]
