"""The exceptions, which share one root, and the checks of the arguments that users pass in Python."""

from __future__ import annotations

from policyfuzz.base.ci_commands import inert_text
from policyfuzz.base.diagnostics import Diagnostic


class PolicyFuzzError(Exception):
    """The root of every error that policyfuzz raises."""

    def __str__(self) -> str:
        return inert_text(super().__str__())

    def __repr__(self) -> str:
        return inert_text(super().__repr__())


class ProjectError(PolicyFuzzError):
    """The input is not a valid project. `diagnostics` holds every error and warning found."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback through the loader."""
        return str(self).splitlines()


class UsageError(PolicyFuzzError):
    """A function or command was given something it cannot use."""


class LimitError(PolicyFuzzError):
    """A simulator limit on steps, calls, time or output size was reached."""


class StoreError(PolicyFuzzError):
    """A guard's store cannot be reached, was locked for too long or is full. `problem` says which."""

    def __init__(self, problem: str, detail: str) -> None:
        super().__init__(f"the guard's store {problem} ({detail})")
        self.problem, self.detail = problem, detail

    def __reduce__(self) -> tuple[object, ...]:
        return StoreError, (self.problem, self.detail)


class NotVerifiedError(PolicyFuzzError, AssertionError):
    """`assert_verified()` met any verdict but VERIFIED."""


class DriftError(PolicyFuzzError, AssertionError):
    """`assert_no_drift` found that an agent differs from its saved project."""


class InternalError(PolicyFuzzError):
    """Two parts of policyfuzz disagree. This is a bug in policyfuzz, never a verdict."""


class EvidenceError(PolicyFuzzError):
    """A bundle is damaged, was changed, or claims something false. The message names the field."""


def require_count(name: str, value: object, least: int, *, optional: bool = False) -> None:
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise UsageError(f"{name} must be a whole number of at least {least}, not {value!r}")
