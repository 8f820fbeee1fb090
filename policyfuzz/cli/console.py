"""Printing: colour, progress, and a reader that has gone away."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

_COLOURS = {"PASS": "green", "FAIL": "red", "INCONCLUSIVE": "yellow"}


def show(text: str, *, as_utf8: bool = False) -> None:
    """Print to standard output. A closed pipe does not change the exit code."""
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        pattern = rf"^Result: ({'|'.join(_COLOURS)})$"
        text = re.sub(pattern, lambda line: click.style(line[0], fg=_COLOURS[line[1]], bold=True), text, flags=re.M)
    try:
        click.echo(text.removesuffix("\n").encode() if as_utf8 else text.removesuffix("\n"))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def progress_line() -> Iterator[Callable[[str], None] | None]:
    """One line on a terminal's standard error, rewritten in place and gone at the end."""
    if not sys.stderr.isatty():
        yield None
        return
    try:
        yield lambda text: click.echo(f"\r\x1b[Ksearching: {text} (Ctrl-C keeps what was found)", nl=False, err=True)
    finally:
        click.echo("\r\x1b[K", nl=False, err=True)
