"""Tell which conversation each call of a log belongs to, by the ids of its sessions or threads.

A session that is resumed or forked gets a new id, but keeps its context. Taking it for a new conversation would forget
what the agent has read. So two ids name one conversation where a record of one refers to a record of the other, or
where both show the very same call.
"""

from __future__ import annotations

from dataclasses import replace

from policyfuzz.formats.transcripts.events import Called, Unread

UNPLACED = "the log has several conversations, and does not say which one this call is in; give its record the id"


class Conversations:
    """Give `join` each pair of ids that name one conversation, then pass the calls through `placed`."""

    def __init__(self) -> None:
        self._continues: dict[str, str] = {}

    def join(self, later: str, earlier: str) -> None:
        if later and earlier and (own := self.first_id(later)) != (first := self.first_id(earlier)):
            self._continues[own] = first

    def first_id(self, name: str) -> str:
        first = name
        while first in self._continues:
            first = self._continues[first]
        if first != name:
            self._continues[name] = first
        return first

    def placed(self, found: list[Called | Unread]) -> list[Called | Unread]:
        """Each call with its conversation. In a log that names only one, a call with no id is in that one."""
        ids = {each.place.conversation for each in found if isinstance(each, Called)} - {""}
        names = {name: self.first_id(name) for name in ids}
        if not names:
            return found
        if len(set(names.values())) == 1:
            names[""] = next(iter(names.values()))
        for each in found:
            if isinstance(each, Called):
                each.conversation = names.get(each.place.conversation)
                each.is_unplaced = each.conversation is None
        return [
            replace(each, conversation=self.first_id(each.conversation))
            if isinstance(each, Unread) and each.conversation
            else each
            for each in found
        ]
