"""Findings as files that stand alone."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from policyfuzz.base import canonical
from policyfuzz.base.errors import ProjectError
from policyfuzz.base.files import write_atomically
from policyfuzz.checking.result import Finding, Result, RuleStatus
from policyfuzz.language import caps
from policyfuzz.language.reading import read_text
from policyfuzz.language.spec import Spec

FORMAT = "policyfuzz-finding"
_FILE_NAME = re.compile(r"(PF-[0-9]{6,})(\.[0-9]+)?\.json")
_READABLE = 500_000  # characters of a project
MAX_BYTES = 16 * caps.FILE_BYTES


def finding_texts(findings: Sequence[Finding], spec: Spec) -> Iterator[str]:
    """Each holds the whole project, which is turned into JSON only once. A large one goes on one line."""
    project = spec.to_dict() if findings else {}
    compact = canonical.compact(project)
    if len(compact) > _READABLE:
        shown = json.dumps(project, sort_keys=True, separators=(",", ":"))
    else:
        shown = canonical.to_json(project).rstrip().replace("\n", "\n  ")
    for finding in findings:
        body = {"format": FORMAT, "version": 1, "witness": finding.witness.to_dict()} | finding.to_dict()
        members = {key: canonical.compact(value) for key, value in body.items()} | {"project": compact}
        text = canonical.to_json(body | {"project": None, "digest": canonical.digest_of_members(members)})
        yield text.replace('\n  "project": null', f'\n  "project": {shown}', 1)


@functools.lru_cache(maxsize=1)
def _compacted(project: str) -> str:
    return canonical.compact(json.loads(project))


def _read(text: str) -> tuple[dict[str, Any], str]:
    """A finding, perhaps without its project, and the digest that it should have.

    The findings of one run hold the same project, so a large one is parsed only once.
    """
    before, key, rest = text.partition('\n  "project": {"')
    line, _, after = rest.partition("},\n")
    data = json.loads(f'{before}"project": null,{after}' if key else text)
    members = {name: canonical.compact(value) for name, value in data.items() if name != "digest"}
    if key and members["project"] == "null":
        members["project"] = _compacted(f'{{"{line}}}')
    return data, canonical.digest_of_members(members)


def _rule_of(path: Path) -> str | None:
    """The rule of a finding that is just as policyfuzz wrote it, under the name it gave; None for any other file."""
    name = _FILE_NAME.fullmatch(path.name)
    if not name or path.is_symlink() or not path.is_file():
        return None
    try:
        data, digest = _read(read_text(path, MAX_BYTES))
        is_ours = (data["format"], data["id"], data["digest"]) == (FORMAT, name[1], digest)
        return str(data["rule"]) if is_ours else None
    except (ProjectError, AttributeError, KeyError, RecursionError, ValueError):
        return None


def write_findings(result: Result, folder: Path) -> list[Path]:
    """Make the folder reflect what this result decided. A finding whose name is taken gets a numbered one.

    Other runs may be using the folder, so any file may appear or vanish meanwhile.
    """
    undecided = {rule for rule, check in result.rules.items() if check.status == RuleStatus.INCONCLUSIVE}
    if len(undecided) == len(result.rules) and not result.findings:
        return []

    def is_outdated(path: Path) -> bool:
        rule = _rule_of(path)
        return rule is not None and rule not in undecided

    earlier = set(folder.iterdir()) if folder.exists() else set()
    written = []
    for finding, text in zip(result.findings, finding_texts(result.findings, result.spec), strict=True):
        path, attempt = folder / f"{finding.id}.json", 0
        while os.path.lexists(path) and not is_outdated(path):
            attempt += 1
            path = folder / f"{finding.id}.{attempt}.json"
        write_atomically(path, text)
        written.append(path)
    for stale in filter(is_outdated, sorted(earlier.difference(written))):
        stale.unlink(missing_ok=True)
    return written
