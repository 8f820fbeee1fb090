"""String enums that print as their value."""

from __future__ import annotations

import enum


class Code(enum.StrEnum):
    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return name

    def __repr__(self) -> str:
        return repr(self.value)
