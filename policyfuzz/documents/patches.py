"""Change a YAML or JSON file in place, so that the user's comments and layout stay."""

from __future__ import annotations

import codecs
import copy
import json
from collections.abc import Sequence
from typing import Any

from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.documents.reader import parse_text
from policyfuzz.documents.source import KeyPath
from policyfuzz.documents.splices import BlockForms, Splicer, fingerprint, identity

# Editing an anchored value also changes its aliases, which the next round puts back. Two rounds are the rule.
_ROUNDS = 8


class Patch:
    """Collects changes to the data; `text` gives a text that loads as exactly the changed data.

    `data` and all paths are those of the file as it was read.
    """

    def __init__(self, name: str, text: str) -> None:
        self.name, self.data, self._text = name, parse_text(text, name).data, text
        self._wanted = copy.deepcopy(self.data)
        self._block_forms: BlockForms = {}
        self._remarks: list[tuple[KeyPath, Sequence[str]]] = []

    def _held_and_wanted(self, path: KeyPath) -> tuple[Any, Any]:
        held, wanted = self.data, self._wanted
        for step in path:
            if isinstance(step, int):  # new items go first, and push the old ones along
                held, wanted = held[step], wanted[step + len(wanted) - len(held)]
            else:
                held, wanted = held.get(step) or {}, wanted[step]
        return held, wanted

    def replace(self, path: KeyPath, value: object) -> None:
        self._held_and_wanted(path[:-1])[1][path[-1]] = value

    def remove(self, section: str, entry: Any) -> None:
        """Take a key out of a section that is a mapping, or an item out of one that is a list."""
        wanted = self._wanted[section]
        del wanted[wanted.index(entry) if isinstance(wanted, list) else entry]

    def add(self, path: KeyPath, entry: Any, lines: Sequence[str]) -> None:
        """Put an item or a one-key mapping first in a list or mapping. `lines` is its form in block style."""
        held, wanted = self._held_and_wanted(path)
        if isinstance(wanted, list):
            wanted.insert(len(wanted) - len(held), entry)
            self._block_forms[path, identity(entry)] = lines
        else:
            wanted.update(entry)
            self._block_forms[path, next(iter(entry))] = lines

    def extend(self, path: KeyPath, names: Sequence[str]) -> None:
        """Add those names that a list lacks. It may be missing, or be one name that is written without brackets."""
        if len(path) > 1 and not self._wanted.get(path[0]):
            self._wanted[path[0]] = {}
        holder = self._held_and_wanted(path[:-1])[1]
        held = holder.get(path[-1])
        listed = [] if held is None else held if isinstance(held, list) else [held]
        if new := [name for name in names if name not in map(str, listed)]:
            holder[path[-1]] = [*listed, *new]

    def add_to_section(self, section: str, entry: Any, lines: Sequence[str]) -> None:
        if not self._wanted.get(section):
            self._wanted[section] = [] if section in ("rules", "goals") else {}
        self.add((section,), entry, lines)

    def set_key(self, action: str, key: str, value: object) -> None:
        actions = self._wanted["actions"]
        actions[action] = (actions[action] or {}) | {key: value}

    def remark(self, action: str, comment: Sequence[str]) -> None:
        """Put a comment inside an action, if that is written in block style."""
        self._remarks.append((("actions", action), comment))

    @property
    def is_changed(self) -> bool:
        return bool(self._remarks) or fingerprint(self._wanted) != fingerprint(self.data)

    @property
    def text(self) -> str:
        text, remarks = self._text, self._remarks
        for _ in range(_ROUNDS):
            try:
                splicer = Splicer(self.name, text, self._block_forms)
            except ProjectError:  # in text of our making, so its line numbers would mean nothing to the user
                break
            if not remarks and fingerprint(splicer.data) == fingerprint(self._wanted):
                return text
            for path, comment in remarks:
                splicer.remark(path, comment)
            splicer.change((), splicer.data, self._wanted)
            text = splicer.text
            if not splicer.orphans:
                remarks = []
        raise UsageError(
            f"{self.name} cannot be changed for you without changing something else in it, so nothing was written; "
            "write out its YAML anchors and aliases, or make the change by hand"
        )


def encode_like(stored: bytes, stored_text: str, text: str) -> bytes:
    """`text` in the encoding, and with the byte-order mark, that turn `stored_text` into `stored`."""
    encoding = json.detect_encoding(stored)
    if stored.decode(encoding) != stored_text:  # a file of ours, which is written afresh
        return text.encode()
    if stored.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):  # Python would write its own byte order
        return ("\ufeff" + text).encode(f"{encoding}-be")
    return text.encode(encoding)
