"""From a path or data to the calls to judge."""

from __future__ import annotations

from collections.abc import Collection

from policyfuzz.base.diagnostics import Diagnostic
from policyfuzz.base.errors import ProjectError
from policyfuzz.formats.tools.sources import load
from policyfuzz.formats.transcripts.events import Called, Unread
from policyfuzz.formats.transcripts.repeats import count_once
from policyfuzz.formats.transcripts.walker import Walker

MAX_BYTES = 64 * 2**20  # room for 100,000 calls with their results


def read_transcript(source: object, tools: Collection[str]) -> list[Called | Unread]:
    """Each call once, and all that might be one, in order. `tools` holds the names to look for in text."""
    data, where = load(source, max_bytes=MAX_BYTES)
    if data == [] and str(where.file).lower().endswith((".jsonl", ".ndjson")):
        raise ProjectError(Diagnostic("the transcript is empty", where, "check that the recording was written"))
    walker = Walker(where, tools)
    events = walker.transcript(data)
    if not walker.understood and data != []:
        hint = "give messages, a provider's request or response, a JSON-RPC log, or a list of tool calls"
        raise ProjectError(Diagnostic("this is not a transcript", where, hint))
    return count_once(events)
