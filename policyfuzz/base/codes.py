"""Reason and caveat codes, and the base of every enum that users see."""

from __future__ import annotations

import enum


class NamedEnum(enum.StrEnum):
    """Each member is its own name as text, and prints as that."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return name

    def __repr__(self) -> str:
        return repr(self.value)


class Status(NamedEnum):
    """A verdict or a decision, which is true only for a pass.

    As plain text every member would be true, and `assert judgement.decision` would pass on DENY.
    """

    def __bool__(self) -> bool:
        return self._value_ in _PASSES


_PASSES = frozenset({"VERIFIED", "REACHABLE", "ALLOW", "FOUND", "MATCHED", "PROMPTED", "RUNS"})


class Code(NamedEnum):
    """Why an answer is missing, or what one rests on. Each equals its name as text: `"TIMEOUT" in result.reasons`."""

    # The model cannot be trusted, or nothing was put to the test.
    OUT_OF_RANGE = enum.auto()
    UNREVIEWED_ACTIONS = enum.auto()
    NO_ENABLED_TRANSITIONS = enum.auto()
    # What was checked is probably not what was meant.
    NOT_READ = enum.auto()
    NOT_TRANSLATED = enum.auto()
    VACUOUS_RULE = enum.auto()
    LIKELY_MISTAKE = enum.auto()
    # A baseline accepts a route without saying what stood behind it.
    BASELINE_OUTDATED = enum.auto()
    # A search was cut short.
    MAX_DEPTH = enum.auto()
    MAX_STATES = enum.auto()
    MAX_TRANSITIONS = enum.auto()
    MAX_NODES = enum.auto()
    MAX_WORK = enum.auto()
    FUZZ_ONLY = enum.auto()
    TOO_DEEP = enum.auto()
    OUT_OF_MEMORY = enum.auto()
    WIDE_APPROVAL = enum.auto()
    OPEN_TYPE = enum.auto()
    MANY_CONVERSATIONS = enum.auto()
    TIMEOUT = enum.auto()
    INTERRUPTED = enum.auto()
    # A repair was cut short.
    MAX_CANDIDATES = enum.auto()
    TRANSITION_BUDGET = enum.auto()
    UNWRITABLE_EDIT = enum.auto()
    # Caveats of a verified rule.
    RESTS_ON_APPROVER = enum.auto()
    APPROVER_UNDECIDED = enum.auto()
    HOLDS_BY_MODEL = enum.auto()


STOPPED = frozenset({Code.TIMEOUT, Code.INTERRUPTED})  # by the clock, so a second run may get further
UNTRUSTED = frozenset({Code.OUT_OF_RANGE, Code.UNREVIEWED_ACTIONS})  # while one stands, nothing is proven
# No search can decide these.
NOT_AS_MEANT = frozenset({Code.NOT_READ, Code.NOT_TRANSLATED, Code.VACUOUS_RULE, Code.LIKELY_MISTAKE})
DOUBTS = frozenset({Code.RESTS_ON_APPROVER, Code.APPROVER_UNDECIDED})  # the caveats that a strict check fails on
