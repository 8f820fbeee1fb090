"""Count the steps of loading a project, and stop at the cap.

Each part of a project has a cap of its own, but parts multiply: every permission with `*` is matched against every
tool. One count over the whole load keeps such a project from hanging.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from policyfuzz.base import caps
from policyfuzz.base.diagnostics import Diagnostic
from policyfuzz.base.errors import ProjectError
from policyfuzz.documents.source import Place, Section

TERM = 10  # checking a term or filling a template takes about ten times as long as covering an action
_HINT = "narrow the entries that use *, shorten the expressions and names with {fields}, or split the project"

_EXPRESSION_KEYS = ("when", "requires", "effects", "reach")
_COMPARISON = re.compile(r"[<>]|[=!]=")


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


def require_few_comparisons(sections: Iterable[Section]) -> None:
    """So many comparisons would pass the cap on steps anyway, but only after most of them had been parsed."""
    total = 0
    for section in sections:
        listed = section.data.values() if isinstance(section.data, dict) else section.data
        entries = (each for each in listed if isinstance(each, dict)) if isinstance(listed, Iterable) else ()
        texts = (str(entry[key]) for entry in entries for key in _EXPRESSION_KEYS if key in entry)
        total += sum(len(_COMPARISON.findall(text)) for text in texts)
        if total > caps.COMPARISONS:
            message = f"the project's expressions have more than the limit of {caps.COMPARISONS:,} comparisons"
            raise ProjectError(Diagnostic(message, section.place.location(key=True), _HINT))
