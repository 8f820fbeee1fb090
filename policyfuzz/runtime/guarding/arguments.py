"""Read the arguments that the host hands over."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from policyfuzz.formats.tools.calls import RecordedCall, read_call


def real_call(tool: str, arguments: object) -> RecordedCall:
    """The name stays as it was given, whatever the arguments are."""
    if isinstance(arguments, Mapping):
        return RecordedCall(tool, copied(arguments))
    return replace(read_call({"name": "tool", "arguments": arguments}), name=tool)


def copied(value: Any) -> Any:
    """A copy that nobody else can change, as JSON would hold it. An object of any other kind stays untranslatable."""
    if isinstance(value, Enum):
        return copied(value.value)
    if isinstance(value, Mapping):
        return {key: copied(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [copied(each) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(map(copied, value), key=repr)
    return str(value) if isinstance(value, UUID | PurePath) else value
