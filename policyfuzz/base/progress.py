"""The progress of a long run: one line on a terminal, a bar in a notebook, and nothing anywhere else."""

from __future__ import annotations

import html
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from policyfuzz.base.ci_commands import inert_text

Progress = Callable[[str, int, int], None]
"""Is told what is being done, how much of it is done, and of what total."""

_QUIET, _INTERVAL = 1.0, 0.25  # seconds before the first report, and between later ones


def write_line(text: str) -> None:
    """Rewrite the last line of a terminal's standard error in place. An empty text clears it."""
    if sys.stderr is not None and sys.stderr.isatty():
        sys.stderr.write(f"\r\x1b[K{inert_text(text)}")
        sys.stderr.flush()


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """Shows nothing of a run that ends within a second, and leaves nothing behind."""
    draw = _NotebookBar().draw if _is_in_a_kernel() else lambda text, _: write_line(text)
    due, is_shown = time.monotonic() + _QUIET, False

    def report(doing: str, done: int, total: int) -> None:
        nonlocal due, is_shown
        if time.monotonic() >= due:
            due, is_shown, share = time.monotonic() + _INTERVAL, True, done / max(1, total)
            draw(f"{doing}: {share:.0%}", share)

    try:
        yield report
    finally:
        if is_shown:
            draw("", 1)


def _is_in_a_kernel() -> bool:
    """IPython is never imported just to ask."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class _NotebookBar:
    """Plain HTML that is updated in place. A closed widget would leave an error in the saved notebook."""

    def __init__(self) -> None:
        self._handle: Any = None

    def draw(self, text: str, share: float) -> None:
        bar = f'<progress value="{share:.3f}" style="width:260px;margin-right:10px"></progress>{html.escape(text)}'
        data = {"text/html": bar, "text/plain": text} if text else {"text/plain": ""}
        if self._handle is None:
            self._handle = sys.modules["IPython"].display.display(data, raw=True, display_id=True)
        else:
            self._handle.update(data, raw=True)
