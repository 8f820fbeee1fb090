"""An audit as JSON data and as a pandas table, and the files that no output may replace."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from policyfuzz.base.errors import UsageError
from policyfuzz.claude_code.audit.findings import AuditFinding, example
from policyfuzz.claude_code.audit.model import action_name
from policyfuzz.claude_code.audit.targets import HARMS
from policyfuzz.claude_code.settings import CLIENT_VERSION, DOCUMENTED

if TYPE_CHECKING:
    import pandas as pd

    from policyfuzz.claude_code.audit.audit import Audit
    from policyfuzz.claude_code.audit.repositories import AuditedRepository, AuditSet

_LOADED = [".claude", ".claude/settings*", ".claude/agents/*.md", ".claude/commands/*.md"]
_LOADED += [".mcp.json", ".claude.json", "managed-settings.json"]
_COLUMNS = ("id", "origin", "severity", "title", "harms", "accepted", "file", "line", "rule")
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
        "name": audit.name,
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


def json_of_many(found: AuditSet) -> dict[str, Any]:
    causes = [
        {name: getattr(each, name) for name in ("key", "title", "origin", "severity", "advice")}
        | {"repositories": [name for name, _ in each.findings]}
        for each in found.causes
    ]
    head = {"version": 1, "verdict": str(found.verdict), "exit_code": found.exit_code}
    return head | {"causes": causes, "repositories": list(map(_repository_data, found))}


def _repository_data(repository: AuditedRepository) -> dict[str, Any]:
    audit = repository.audit
    return {
        "name": repository.name,
        "status": repository.status,
        "exit_code": repository.exit_code,
        "problem": repository.problem or None,
        "mode": None if audit is None else audit.mode,
        "files": [] if audit is None else list(audit.files),
        "findings": [each.to_dict() | {"cause": each._key} for each in repository._findings],
        "warnings": [] if audit is None else [each.to_dict() for each in audit.warnings],
        "assumptions": [] if audit is None else list(audit.assumptions),
    }


def require_no_settings(audits: Iterable[Audit], path: Path) -> None:
    """Nothing is written over, or in the place of, a file that Claude Code loads."""
    loaded = (audit._setup.folders.absolute(name) for audit in audits for name in (*audit.files, *_ALSO_LOADED))
    read = set(map(os.path.realpath, loaded))
    ends = (Path(os.path.abspath(path)), Path(os.path.realpath(path)))  # of a link, both
    if str(ends[1]) in read or any(each.match(pattern) for each in ends for pattern in _LOADED):
        raise UsageError(f"{path} is one of Claude Code's own files; choose another name")


def frame(audit: Audit) -> pd.DataFrame:
    return _table([], [row for each in audit.findings for row in _rows(each)])


def frame_of_many(found: AuditSet) -> pd.DataFrame:
    statuses = {each.name: each.status for each in found}
    rows = [
        (cause.key, name, statuses[name], None, *row)
        for cause in found.causes
        for name, finding in cause.findings
        for row in _rows(finding)
    ]
    blank = [None] * len(_COLUMNS)
    rows += [(None, each.name, each.status, each.problem or None, *blank) for each in found if not each._findings]
    return _table(["cause", "repository", "status", "problem"], rows)


def _rows(finding: AuditFinding) -> list[tuple[object, ...]]:
    head = (finding.id, finding.origin, finding.severity, finding.title, ", ".join(finding.harms), finding.accepted)
    return [(*head, line.file, line.line, line.text) for line in finding.lines] or [(*head, None, None, None)]


def _table(first_columns: list[str], rows: list[tuple[object, ...]]) -> pd.DataFrame:
    from policyfuzz.reports.frames import COUNT, TEXT, table

    return table(dict.fromkeys([*first_columns, *_COLUMNS], TEXT) | {"line": COUNT}, rows)
