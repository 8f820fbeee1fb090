"""Count the steps of loading a project, and stop at the cap.

Each part of a project has a cap of its own, but parts multiply: every permission with `*` is matched against every
tool. One count over the whole load keeps such a project from hanging.
"""

from __future__ import annotations

from dataclasses import dataclass

from policyfuzz.base import caps
from policyfuzz.base.diagnostics import Diagnostic
from policyfuzz.base.errors import ProjectError
from policyfuzz.documents.source import Place

TERM = 10  # checking a term or filling a template takes about ten times as long as covering an action
_HINT = "narrow the entries that use *, shorten the expressions and names with {fields}, or split the project"


@dataclass
class LoadSteps:
    """The steps taken so far. We count steps, not seconds, so that a project loads on every machine or on none."""

    steps: int = 0
    place: Place | None = None  # the entry being resolved

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > caps.STEPS:
            message = f"loading the project takes more than the limit of {caps.STEPS:,} steps"
            raise ProjectError(Diagnostic(message, self.place.location(key=True) if self.place else None, _HINT))
