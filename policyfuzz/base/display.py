"""The one seam through which result objects reach the layers above them, which they may not import."""

from __future__ import annotations

import importlib
from typing import Any


def module(name: str) -> Any:
    return importlib.import_module(f"policyfuzz.{name}")


def report(name: str) -> Any:
    """A module of `policyfuzz.reports`, loaded on first use."""
    return module(f"reports.{name}")


class Displayed:
    """Shows as HTML in a notebook, and as full plain text everywhere else."""

    def _repr_html_(self) -> str:
        return str(report("html").render(self))

    def __repr__(self) -> str:
        return str(report("text").render(self))


def project_of(spec: object) -> Any:
    """The `Project` for a spec, for objects that hand one back to the user."""
    return module("project").Project(spec)
