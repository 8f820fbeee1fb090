"""What a repair may change, and how long it may look."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import get_args

from policyfuzz.base.errors import UsageError, require_count
from policyfuzz.base.suggestions import suggest
from policyfuzz.language.spec import Ranking, Spec
from policyfuzz.repair.edits import KINDS
from policyfuzz.simulator.jobs import Job


@dataclass(frozen=True)
class RepairOptions:
    """`kinds` are the kinds of edit that may be used. The limits are those of `Project.repair`."""

    kinds: tuple[str, ...]
    max_edits: int | None
    max_candidates: int
    transition_budget: int | None
    alternatives: int
    keep: Ranking | None = None  # None leaves it to the project
    jobs: tuple[Job, ...] = ()
    prefers_asking: bool = False

    def over(self, spec: Spec) -> RepairOptions:
        """These options, with what they leave open taken from the project."""
        if self.keep:
            keep = self.keep
        elif self.jobs or spec.baseline:
            keep = "work"  # Recorded jobs and accepted routes are both work that someone wants to keep.
        elif self.kinds == ("remove",):
            keep = "edits"  # This is Policy Lab's question: the fewest removals, with a proof that fewer fail.
        else:
            keep = spec.repair.keep
        is_left_open = self.kinds == KINDS
        kinds = tuple(kind for kind in self.kinds if not (kind == "enforce" and is_left_open and _is_foreign(spec)))
        return replace(self, kinds=kinds, keep=keep, prefers_asking=spec.repair.prefer == "ask")


def _is_foreign(spec: Spec) -> bool:
    """Whether the permissions were read from another system's file or settings. That system cannot apply `breaks`."""
    section = spec.sections.get("permissions")
    return spec.is_generated or (section is not None and section.place.source.original is not None)


def repair_options(
    edits: str | Iterable[str] | None = None,
    max_edits: int | None = None,
    max_removals: int | None = None,
    max_candidates: int | None = None,
    transition_budget: int | None = None,
    alternatives: int = 3,
    keep: Ranking | None = None,
    jobs: tuple[Job, ...] = (),
) -> RepairOptions:
    """The options for the keywords of `Project.repair`. Raises `UsageError` for one that makes no sense."""
    if keep is not None and keep not in get_args(Ranking):
        raise UsageError(f"keep must be 'work' or 'edits', not {keep!r}")
    for name, value in (("max_edits", max_edits), ("max_removals", max_removals), ("alternatives", alternatives)):
        require_count(name, value, 0, optional=True)
    require_count("max_candidates", max_candidates, 1, optional=True)
    require_count("transition_budget", transition_budget, 1, optional=True)
    named = [str(kind).strip() for kind in (edits.split(",") if isinstance(edits, str) else edits or ())]
    for kind in named or ([""] if edits is not None else []):
        if kind not in KINDS:
            raise UsageError(f"unknown kind of edit {kind!r}; {suggest(kind, KINDS)}")
    if max_removals is not None:
        if set(named) - {"remove"}:
            raise UsageError("max_removals means removals only; with other kinds of edit, use max_edits")
        named, max_edits = ["remove"], max_removals if max_edits is None else min(max_edits, max_removals)
    kinds = tuple(kind for kind in KINDS if kind in named or not named)
    return RepairOptions(kinds, max_edits, max_candidates or 500, transition_budget, alternatives, keep, jobs)
