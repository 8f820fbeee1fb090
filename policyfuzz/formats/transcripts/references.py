"""Follow what records say of other records. Whatever a log refers to must be in it, or calls may be missing."""

from __future__ import annotations

import re
from functools import lru_cache

from policyfuzz.formats.tools.sources import members, text_of
from policyfuzz.formats.transcripts.events import LogPlace, Unread
from policyfuzz.formats.transcripts.order import SORT_IT
from policyfuzz.formats.transcripts.shapes import Fields, first_of, listed, role_of, with_notes

ADD_THEM = "add the missing records to the log, in the order in which they happened"

# What a field says about other records, by its name in small letters without punctuation.
_MEANINGS = {
    "own": r"id|uuid|(response|message|interaction|session|thread|run|agent)id",
    "earlier": r"(logical)?parentuuid|parent(message|last)(id|uuid)|prev(ious)?(response|interaction|item|message)id",
    # A span's parent encloses it and is often written after it, so these count only on a message.
    "parent": r"parent(id)?|prev(ious)?id",
    "other": r"(subagent|child|subtask)(run|session|thread|trace|agent)?(id|path|file|log|transcript)s?"
    r"|(agent)?transcript(path|file|url)|(parent|previous)(session|thread|conversation)id"
    r"|(resumed|continued)from|forkedfromid|cachedcontent",
    "count": r"(total|num|n)?(tool|function)(call|use)s?(count)?",
}


class References:
    """Give `note` each object in the log's order, then ask for the `gaps`."""

    def __init__(self) -> None:
        self._ids: set[str] = set()
        self._awaited: dict[str, tuple[str, LogPlace, bool]] = {}  # by id: the field, and whether it had to come first
        self._most_calls: tuple[int, str, LogPlace] = (0, "", LogPlace())

    def knows(self, identifier: str) -> bool:
        return identifier in self._ids

    def note(self, node: Fields, place: LogPlace, *, is_in_sequence: bool = True) -> None:
        """Without `is_in_sequence`, the record is of a kind that may be written ahead of what it follows."""
        own = []
        for key, value in with_notes(node).items():
            meaning = _meaning(key)
            if meaning == "parent" and (role_of(node) or "message" in node):
                meaning = "earlier"
            if meaning == "own" and key in node:
                own.append(first_of(node, key))
            elif meaning in ("earlier", "other"):
                for each in listed(value):
                    if isinstance(each, str | int) and each and not self.knows(str(each)):
                        self._awaited.setdefault(str(each), (key, place, meaning == "earlier" and is_in_sequence))
            elif meaning == "count" and type(value) is int and value > self._most_calls[0]:
                self._most_calls = (value, key, place)
        self._ids.update(filter(None, own))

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


def continues_on_a_server(node: Fields) -> bool:
    """Whether a request or response of OpenAI's belongs to a conversation whose items the server keeps."""
    conversation = node.get("conversation")
    if members(conversation).keys() <= {"id"}:
        name = text_of(members(conversation).get("id", conversation)) or text_of(node.get("conversationId"))
        is_exchange = node.keys() & {"input", "inputs", "output", "outputs"}
        return bool(name and is_exchange and (conversation or name.startswith("conv_")))
    return False


@lru_cache(maxsize=4096)
def _meaning(key: str) -> str:
    letters = re.sub("[^a-z]", "", key.lower())
    return next((meaning for meaning, pattern in _MEANINGS.items() if re.fullmatch(pattern, letters)), "")
