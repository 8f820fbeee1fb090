"""The contents of a draft at one time, and which came from which."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

from policyfuzz.drafting.record import Origin

_numbers = itertools.count()


@dataclass(frozen=True, eq=False, repr=False)
class Version:
    files: Mapping[str, str]
    origins: Mapping[str, Origin]
    parents: tuple[Version, ...] = ()
    number: int = field(default_factory=lambda: next(_numbers))  # higher than that of any ancestor

    def history(self) -> set[Version]:
        """This one and all that it came from."""
        found, waiting = set(), [self]
        while waiting:
            if (version := waiting.pop()) not in found:
                found.add(version)
                waiting += version.parents
        return found


def last_shared(one: Version, other: Version) -> Version:
    return max(one.history() & other.history(), key=lambda version: version.number)
