"""Routes that were accepted one by one in the workbench, as a baseline and in a baseline's file."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from policyfuzz.base.errors import UsageError
from policyfuzz.checking.routes.baseline import load_snapshot
from policyfuzz.checking.routes.widening import Widening
from policyfuzz.checking.run import Clock
from policyfuzz.documents.reader import read_file
from policyfuzz.evidence.baselines import save_baseline, with_terms
from policyfuzz.language.baseline import Baseline, RouteKey, Snapshot, Terms, read_baseline
from policyfuzz.reports.outputs import require_no_input


def extended(baseline: Baseline | None, accepted: Mapping[RouteKey, Terms]) -> Baseline | None:
    """The baseline together with the routes that were accepted in the workbench."""
    if not accepted:
        return baseline
    name = baseline.source.name if baseline and baseline.source else "baseline.yaml"
    return with_terms(baseline or Baseline(), accepted, name)


def for_rules(baseline: Baseline | None, skipped: Collection[str]) -> Baseline | None:
    """The baseline without the entries of skipped rules, whose routes would be reported as no longer open."""
    if baseline is None or not skipped:
        return baseline
    return replace(
        baseline, entries=tuple(each for each in baseline.entries if each.keys and each.keys[0].rule not in skipped)
    )


def save(baseline: Baseline, accepted_here: Collection[RouteKey], path: Path) -> Baseline:
    """Add what the file lacks, and renew what was accepted here in a wider form. Gives all that the file accepts."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise UsageError(f"a baseline is YAML; end the name of {path} in .yaml")
    if not path.exists():
        require_no_input(path)
    earlier = read_baseline(read_file(path)) if path.exists() else Baseline()
    changes = {key: terms for key, terms in baseline.terms.items() if key not in earlier.terms}
    widenings: dict[tuple[Snapshot, Snapshot], Widening] = {}
    for key in (key for key in accepted_here if key in earlier.terms):
        then, now = earlier.terms[key].under, baseline.terms[key].under
        if then and now and (then, now) not in widenings:
            widenings[then, now] = Widening(load_snapshot(then), load_snapshot(now), (), Clock())
        if not (then and now) or widenings[then, now].of(key, key.rule):
            changes[key] = baseline.terms[key]
    whole = with_terms(earlier, changes, str(path))
    save_baseline(whole, path)
    return whole
