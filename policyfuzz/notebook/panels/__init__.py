"""The tabs of the workbench. Each shows the session in `display`, and reports edits through an `EditHandler`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from policyfuzz.notebook.revision import Revision


class EditHandler(Protocol):
    def __call__(self, what: str, change: Callable[[Revision], Revision]) -> None:
        """Make a change. If it is refused, the message starts with `what`, which names the control and the value."""
