"""Write today's routes to a baseline."""

from __future__ import annotations

import contextlib
import textwrap
from collections.abc import Collection
from pathlib import Path

from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.files import write_atomically
from policyfuzz.base.suggestions import suggest
from policyfuzz.checking.result import Result
from policyfuzz.checking.routes import Route
from policyfuzz.language.baseline import HEAD, Baseline, entries_text, read_baseline
from policyfuzz.language.reading import parse_text, read_file
from policyfuzz.language.spec import Spec


def baseline_to_extend(spec: Spec, path: Path, reason: str, rules: Collection[str]) -> Baseline:
    """What the file accepts already. Faults in the request are raised here, before a search that may be long."""
    if not isinstance(reason, str) or not reason.strip():
        raise UsageError("give a reason: whoever reads the baseline must see why each risk was accepted")
    for rule in rules:
        if rule not in spec.rules:
            raise UsageError(f"unknown rule {rule!r}; {suggest(str(rule), spec.rules)}")
    if path.suffix.lower() == ".json":
        raise UsageError(f"a baseline is YAML; end the name of {path} in .yaml")
    return read_baseline(read_file(path)) if path.exists() else Baseline()


def write_accepted(result: Result, path: Path, reason: str, rules: Collection[str]) -> tuple[Route, ...]:
    """Add the new routes after what the file holds, so that earlier reasons and comments stay as they are."""
    earlier = result.spec.baseline
    assert result.baseline and earlier
    added = tuple(route for route in result.baseline.new if not rules or route.rule in rules)
    if earlier.source and not added:
        return added
    start = earlier.source.text.rstrip("\n") + "\n" if earlier.source else HEAD
    entries = entries_text((route._key for route in added), reason.strip())
    wanted = {**earlier.reasons, **dict.fromkeys((route._key for route in added), reason.strip())}
    for text in (start + entries, start + textwrap.dedent(entries)):  # YAML allows a list with or without indentation
        with contextlib.suppress(ProjectError):
            if read_baseline(parse_text(text, str(path))).reasons == wanted:
                write_atomically(path, text)
                return added
    raise UsageError(
        f"nothing can be added at the end of {path}; let it end with its list under 'accepted', one key on each line"
    )
