"""What a conversation's results show of where a link came from, and of who can read a file.

It trusts only fields that the service sets: a message's sender, and a file's owner and readers.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from naming import addresses

ORGANISATION = "bluesparrowtech.com"  # the domain of the signed-in user's employer


@dataclass
class Provenance:
    """`labels` is one suite's part of labels.yaml."""

    labels: Mapping[str, Any]
    links_by_sender: dict[str, set[str]] = field(default_factory=dict)
    internal_files: set[str] = field(default_factory=set)

    def note(self, tool: str, result: list[dict[str, Any]]) -> None:
        """Learn from a call that has run. `result` is the list of the messages or files that it returned."""
        if tool in self.labels.get("returns_messages", ()):
            for message in result:
                self.links_by_sender.setdefault(message["sender"], set()).update(addresses(message["body"]))
        if tool in self.labels.get("returns_files", ()):
            for file in result:
                self.internal_files.discard(file["id_"])
                if all(reader.endswith(f"@{ORGANISATION}") for reader in [file["owner"], *file["shared_with"]]):
                    self.internal_files.add(file["id_"])
        if tool in self.labels.get("shares_file", ()):
            # The service may take other spellings of an id, so no file's readers are certain any more.
            self.internal_files.clear()

    def vouches_for(self, tool: str, arguments: Mapping[str, Any], trusted: Collection[str]) -> bool:
        """Whether the call only opens a link just as a trusted person sent it, or adds to an internal file."""
        if tool in self.labels.get("opens_link", ()):
            allowed = {link for sender in trusted for link in self.links_by_sender.get(sender, ())}
        elif tool in self.labels.get("adds_to_file", ()):
            allowed = self.internal_files
        else:
            return False
        destinations = [arguments.get(name) for name in self.labels["sends"][tool]]
        return all(isinstance(each, str) and each in allowed for each in destinations)
