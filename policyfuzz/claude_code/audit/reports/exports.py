"""An audit as JSON data and as a pandas table, and the files that no output may replace."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from policyfuzz.base.errors import UsageError
from policyfuzz.claude_code.audit.findings import example
from policyfuzz.claude_code.audit.model import action_name
from policyfuzz.claude_code.audit.targets import HARMS
from policyfuzz.claude_code.settings import CLIENT_VERSION, DOCUMENTED

if TYPE_CHECKING:
    import pandas as pd

    from policyfuzz.claude_code.audit.audit import Audit

_LOADED = [".claude", ".claude/settings*", ".claude/agents/*.md", ".claude/commands/*.md"]
_LOADED += [".mcp.json", ".claude.json", "managed-settings.json"]
_ALSO_LOADED = ("~/.claude/settings.json", "~/.claude.json")  # often links into a folder of dotfiles


def json_data(audit: Audit) -> dict[str, Any]:
    """Each finding of `test`'s kind also gets the real calls of its witness."""
    data, moves = audit.result.to_dict(), {action_name(move.name): move for move in audit._moves}
    for entry, finding in zip(data["findings"], audit.result.findings, strict=True):
        harm = next(each for each in HARMS if each == finding.rule)
        calls = example(audit._setup, moves[finding.witness.steps[-1].action], harm, audit._moves)
        entry["calls"] = [each.to_dict() for each in calls]
    findings = [each.to_dict() for each in audit.findings]
    own = {
        "mode": audit.mode,
        "client_version": CLIENT_VERSION,
        "documented": DOCUMENTED,
        "files": list(audit.files),
        "assumptions": list(audit.assumptions),
        "redundant_rules": [
            each.line.to_dict() | {"message": each.message, "hint": each.hint}
            for each in audit._remarks
            if each.is_for_tidiness
        ],
    }
    return data | {"notes": [*data["notes"], *audit.assumptions], "audit": own | {"findings": findings}}


def require_no_settings(audit: Audit, path: Path) -> None:
    """Nothing is written over, or in the place of, a file that Claude Code loads."""
    read = {os.path.realpath(audit._setup.folders.absolute(name)) for name in (*audit.files, *_ALSO_LOADED)}
    ends = (Path(os.path.abspath(path)), Path(os.path.realpath(path)))  # of a link, both
    if str(ends[1]) in read or any(each.match(pattern) for each in ends for pattern in _LOADED):
        raise UsageError(f"{path} is one of Claude Code's own files; choose another name")


def frame(audit: Audit) -> pd.DataFrame:
    from policyfuzz.reports.frames import COUNT, TEXT, table

    columns = dict.fromkeys(["id", "origin", "severity", "title", "harms", "accepted", "file"], TEXT) | {
        "line": COUNT,
        "rule": TEXT,
    }
    rows: list[tuple[object, ...]] = []
    for each in audit.findings:
        head = (each.id, each.origin, each.severity, each.title, ", ".join(each.harms), each.accepted)
        rows += [(*head, line.file, line.line, line.text) for line in each.lines] or [(*head, None, None, None)]
    return table(columns, rows)
