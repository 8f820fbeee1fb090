"""Routes that were accepted one by one in the workbench, as a baseline and in a baseline's file."""

from __future__ import annotations

import contextlib
import textwrap
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.files import write_atomically
from policyfuzz.language.baseline import HEAD, Baseline, RouteKey, entries_text, read_baseline
from policyfuzz.language.reading import parse_text, read_file
from policyfuzz.reports.outputs import require_no_input


def _entries(reasons: Mapping[RouteKey, str]) -> str:
    alike: dict[str, list[RouteKey]] = {}
    for key, reason in reasons.items():
        alike.setdefault(reason, []).append(key)
    return "".join(entries_text(keys, reason) for reason, keys in alike.items())


def extended(baseline: Baseline | None, reasons: Mapping[RouteKey, str]) -> Baseline | None:
    if not reasons:
        return baseline
    added = read_baseline(parse_text(HEAD + _entries(reasons), "accepted in the workbench"))
    return Baseline((*(baseline.entries if baseline else ()), *added.entries))


def for_rules(baseline: Baseline | None, skipped: Collection[str]) -> Baseline | None:
    """Less the entries of rules that are not checked, whose routes would be reported as no longer open."""
    if baseline is None or not skipped:
        return baseline
    return replace(
        baseline, entries=tuple(each for each in baseline.entries if each.keys and each.keys[0].rule not in skipped)
    )


def save(baseline: Baseline, path: Path) -> Baseline:
    """Add what the file lacks after what it holds, so that its reasons and comments stay. Gives all that it accepts."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise UsageError(f"a baseline is YAML; end the name of {path} in .yaml")
    if not path.exists():
        require_no_input(path)
    earlier = read_baseline(read_file(path)) if path.exists() else Baseline()
    start = earlier.source.text.rstrip("\n") + "\n" if earlier.source else HEAD
    added = {key: reason for key, reason in baseline.reasons.items() if key not in earlier.reasons}
    for entries in (_entries(added), textwrap.dedent(_entries(added))):  # a list may be indented or not
        with contextlib.suppress(ProjectError):
            whole = read_baseline(parse_text(start + entries, str(path)))
            if whole.reasons == {**earlier.reasons, **added}:
                write_atomically(path, start + entries)
                return whole
    raise UsageError(f"nothing can be added at the end of {path}; let it end with its list under 'accepted'")
