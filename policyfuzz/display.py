"""The one seam through which result objects reach `reports/` and `Project`, which they may not import."""

from __future__ import annotations

import importlib
from typing import Any


def report(module: str) -> Any:
    """A module of `policyfuzz.reports`, loaded on first use."""
    return importlib.import_module(f"policyfuzz.reports.{module}")


class Displayed:
    """Shows as HTML in a notebook, and as full plain text everywhere else."""

    def _repr_html_(self) -> str:
        return str(report("html").render(self))

    def __repr__(self) -> str:
        return str(report("text").render(self))


def project_of(spec: object) -> Any:
    """The `Project` for a spec, for objects that hand one back to the user."""
    return importlib.import_module("policyfuzz.project").Project(spec)
