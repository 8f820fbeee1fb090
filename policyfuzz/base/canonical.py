"""JSON whose bytes depend on the data alone."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from policyfuzz.base.ci_commands import inert_json


def to_json(data: Any) -> str:
    return inert_json(json.dumps(data, sort_keys=True, indent=2, allow_nan=False)) + "\n"


def compact(data: Any) -> str:
    return json.dumps(data, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False)


def digest(data: Any) -> str:
    """SHA-256 of the UTF-8 of the data as JSON with sorted keys and no spaces."""
    return hashlib.sha256(compact(data).encode()).hexdigest()


def ascii_digest(data: Any) -> str:
    """A digest of the data's ASCII spelling, for text from an agent, which may hold half of a character."""
    return digest(json.dumps(data, sort_keys=True))
