"""String enums that print as their value."""

from __future__ import annotations

import enum


class NamedEnum(enum.StrEnum):
    """Each member is its own name as text, and prints as that."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return name

    def __repr__(self) -> str:
        return repr(self.value)
