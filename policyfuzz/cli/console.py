"""Printing: colour, progress, and a reader that has gone away. Commands print only through `show` and `warn`."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import click

from policyfuzz.base.ci_commands import inert_text
from policyfuzz.base.progress import write_line

_COLOURS = {"PASS": "green", "FAIL": "red", "INCONCLUSIVE": "yellow", "PASS WITH ACCEPTED RISKS": "magenta"}


class _Outlet(io.FileIO):
    """A descriptor that discards everything after its first failed write."""

    def __init__(self, descriptor: int, harmless: type[OSError]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self.harmless = harmless

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self.fileno())
            if not isinstance(error, self.harmless):
                raise
            return len(data)


def _guarded(stream: TextIO | None, harmless: type[OSError]) -> TextIO:
    if stream is None:  # the process started with this descriptor closed
        return io.TextIOWrapper(io.FileIO(os.devnull, "w"), "utf-8", "backslashreplace")
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.reconfigure(errors="backslashreplace")
    if stream.isatty() or not isinstance(getattr(stream.buffer, "raw", stream.buffer), io.FileIO):
        return stream
    buffer = io.BufferedWriter(_Outlet(stream.fileno(), harmless))
    return io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True)


def guard_streams() -> None:
    """Keep the exit code when a reader goes away or a message cannot be shown. A full disk is still an error.

    This sits beneath click, which would turn a closed pipe into exit code 1, the code of a finding, and end the
    command before it had written its files. click also raises on a character that a Latin-1 stream cannot hold.
    """
    sys.stdout = _guarded(sys.stdout, BrokenPipeError)
    sys.stderr = _guarded(sys.stderr, OSError)


def show(text: str, *, as_utf8: bool = False) -> None:
    """Print to standard output. click drops the colour where that is no terminal. `as_utf8` is for file formats."""
    text = inert_text(text)  # JSON, XML and HTML have used their own escapes already, so they pass unchanged
    if not as_utf8 and not os.environ.get("NO_COLOR"):
        pattern = rf"^Result: ({'|'.join(_COLOURS)})$"
        text = re.sub(pattern, lambda line: click.style(line[0], fg=_COLOURS[line[1]], bold=True), text, flags=re.M)
    click.echo(text.removesuffix("\n").encode() if as_utf8 else text.removesuffix("\n"))


def warn(text: str) -> None:
    """Print to standard error, which a CI system reads too."""
    click.echo(inert_text(text.removesuffix("\n")), err=True)


@contextmanager
def progress_line() -> Iterator[Callable[[str], None] | None]:
    """One line on a terminal's standard error, rewritten in place and gone at the end."""
    if not sys.stderr.isatty():
        yield None
        return
    try:
        yield lambda text: write_line(f"searching: {text} (Ctrl-C keeps what was found)")
    finally:
        clear_progress()


def clear_progress() -> None:
    write_line("")
