"""Checks of the arguments that users pass in Python."""

from __future__ import annotations

from policyfuzz.base.errors import UsageError


def require_count(name: str, value: object, least: int, *, optional: bool = False) -> None:
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise UsageError(f"{name} must be a whole number of at least {least}, not {value!r}")
