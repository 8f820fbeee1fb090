"""What the store keeps for a conversation besides its slots: when it was last used, its approvals and its classes."""

from __future__ import annotations

import hashlib
import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, Literal, NamedTuple

from policyfuzz.base.errors import UsageError
from policyfuzz.formats.tools.calls import RecordedCall
from policyfuzz.formats.tools.outcomes import Outcome
from policyfuzz.language.values import Value, value_text
from policyfuzz.runtime.guard import flights
from policyfuzz.runtime.guard.store import SHARED, Address, Transaction, address, conversation_prefix, key_of, prefix

CONVERSATIONS, APPROVALS, ASKED_IDS, BREACHES = "conversation", "approval", "asked id", "breaches shown"
_BATCH = 100  # conversations in one transaction of an expiry, so that calls can go on meanwhile
_sorted_json = json.JSONEncoder(sort_keys=True, default=repr).encode
ApprovalStatus = Literal["", "asked", "approved", "refused", "spent", "void"]
"""An approval is `void` if its answer came without a question, as after a resume that was altered."""


def require_conversation(conversation: object) -> str:
    if not isinstance(conversation, str) or not conversation:
        raise UsageError(f"a conversation's id is text that is not empty, not {conversation!r}")
    return str.__str__(conversation)


@lru_cache(4096)
def _conversation_address(conversation: str) -> Address:
    return address(SHARED, CONVERSATIONS, conversation)


class ConversationRow:
    """`data` is empty for a conversation that the store has never seen.

    It has the `time` of its last use, the token of its `last` call, and the `job` file of a guard that watches. Flags
    say that it has `expired`, and that it has `lost_approvals` to an expiry. `imported` is a digest of its saved text.
    One that is `only_labelled` was made by the host's word about a label or a class, and by no run.
    """

    def __init__(self, rows: Transaction, conversation: str) -> None:
        self._rows, self._place = rows, _conversation_address(conversation)
        self.data: dict[str, Any] = rows.get(self._place) or {}

    def update(self, **changes: object) -> None:
        self.data = self.data | changes
        self._rows.put(self._place, self.data)

    def note_hosts_word(self, time: float) -> None:
        """This must not make a conversation whose earlier calls the store has lost look like one that it knows."""
        self.update(time=time, **({} if self.data else {"only_labelled": True}))

    def job_file(self) -> str:
        """The name of the file in which a guard that watches logs this conversation."""
        self.update(job=(name := self.data.get("job") or f"job-{secrets.token_hex(6)}.jsonl"))
        return name


class ApprovalRecord(NamedTuple):
    """What has become of a request to a person. `note` is the JSON data that was given when they were asked."""

    status: ApprovalStatus
    note: Any = None


def digest(data: list[Any]) -> str:
    """Saved guards hold these digests of the calls that a person refused, so it must stay as it is."""
    return hashlib.sha256(_sorted_json(data).encode()).hexdigest()[:24]


class Approval:
    """The row for one call id with one tool, actor and set of real arguments, of which it holds only a digest."""

    def __init__(
        self, rows: Transaction, conversation: str, call_id: object, call: RecordedCall, actor: str | None, time: float
    ) -> None:
        self._rows, self._conversation, self._call_id, self._time = rows, conversation, call_id, time
        self._key = digest([call_id, call.name, actor, call.arguments, call.problem])
        self._place = address(conversation, APPROVALS, self._key)
        self.data: dict[str, Any] = rows.get(self._place) or {"status": ""}

    @property
    def status(self) -> ApprovalStatus:
        status: ApprovalStatus = self.data["status"]
        return status

    def update(self, **changes: object) -> None:
        self.data = self.data | changes | {"time": self._time}
        self._rows.put(self._place, self.data)

    @property
    def _id_place(self) -> Address:
        return address(self._conversation, ASKED_IDS, digest([self._call_id]))

    def ask(self, note: object = None) -> None:
        self.update(status="asked", note=note)
        self._rows.put(self._id_place, {"time": self._time})

    def note_breaches(self, rules: Sequence[str]) -> None:
        """Keep the rules that the call would break at the time of the question."""
        self._rows.put(address(self._conversation, BREACHES, self._key), {"rules": list(rules), "time": self._time})

    def seen_breaches(self) -> list[str] | None:
        """None if the question did not come from a ruling."""
        noted = self._rows.get(address(self._conversation, BREACHES, self._key))
        return noted["rules"] if noted else None

    def may_be_vouched_for(self) -> bool:
        """Whether to believe the host that a person approved this call, though the guard never heard the question.

        Not if the question was about other arguments, nor if an expiry may have removed the proof that it was spent.
        """
        has_lost_some = ConversationRow(self._rows, self._conversation).data.get("lost_approvals")
        return not has_lost_some and self._rows.get(self._id_place) is None

    def answer(self, approved: bool, *, unasked: bool) -> bool:
        """Record an answer, and say whether it has given an approval."""
        if not approved:
            self.update(status="refused")
        elif self.status == "asked" or (not self.data.keys() - {"status"} and unasked and self.may_be_vouched_for()):
            self.update(status="approved")
            self._rows.put(self._id_place, {"time": self._time})
            return True
        elif not self.status and not self.data.get("paused"):
            self.update(status="void")  # or the same resume, sent once more, would answer the question that follows
        return False


def member_address(conversation: str, name: Value, text: str) -> Address:
    return address(conversation, f"class {value_text(name)}", text)


def members_of(rows: Transaction, conversation: str, name: Value) -> list[str]:
    return sorted(key_of(place) for place, _ in rows.scan(prefix(conversation, f"class {value_text(name)}")))


class StoredMembers(Mapping[Value, Any]):
    """For each class, the exact values that the host has added. They are looked up one at a time."""

    def __init__(self, rows: Transaction, conversation: str) -> None:
        self._rows, self._conversation = rows, conversation

    def __getitem__(self, name: Value) -> _StoredClass:
        return _StoredClass(self._rows, self._conversation, name)

    def __iter__(self) -> Iterator[Value]:
        return iter(())

    def __len__(self) -> int:
        return 0


class _StoredClass:
    def __init__(self, rows: Transaction, conversation: str, name: Value) -> None:
        self._rows, self._conversation, self._name = rows, conversation, name

    def __contains__(self, text: str) -> bool:
        return self._rows.get(member_address(self._conversation, self._name, text)) is not None


def expire_calls(rows: Transaction, before: float) -> None:
    """End the calls of dead workers, and the old ones whose outcome never came."""
    flights.end_lost(rows, flights.in_flight(rows))
    rows.database.remove_dead_workers()
    for place, data in list(rows.scan(prefix(SHARED, flights.PENDING))):
        if data["time"] < before:
            flights.end_pending(rows, key_of(place), Outcome.NEITHER)


def expire_conversations(rows: Transaction, before: float, after: Address) -> tuple[int, Address]:
    """Go through one batch. Gives the number that expired, and where to go on, which is empty at the end."""
    batch = list(islice(rows.scan(prefix(SHARED, CONVERSATIONS), after), _BATCH))
    busy, expired = {each.conversation for each in flights.in_flight(rows)}, 0
    for place, data in batch:
        if data.get("expired") or (conversation := key_of(place)) in busy:
            continue
        if data["time"] < before:
            old = [own for own, _ in rows.scan(conversation_prefix(conversation))]
            rows.put(place, {"expired": True})  # without this it would come back as a new one, which has read nothing
            expired += 1
        else:
            names = APPROVALS, ASKED_IDS, BREACHES
            found = (each for name in names for each in rows.scan(prefix(conversation, name)))
            if old := [own for own, approval in found if approval["time"] < before]:
                rows.put(place, data | {"lost_approvals": True})
        for own in old:
            rows.delete(own)
    return expired, batch[-1][0] if len(batch) == _BATCH else ""
