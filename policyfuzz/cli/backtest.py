"""The backtest command, and the flags that say how recorded conversations are played."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from policyfuzz.base.errors import UsageError
from policyfuzz.base.files import real_path
from policyfuzz.cli.checks import deliver
from policyfuzz.cli.console import show
from policyfuzz.cli.options import PATH, F, permissions_option, report_options

if TYPE_CHECKING:
    from policyfuzz.reports.traffic import PromptPolicy

_START_FILE = "policyfuzz.start"


def _moment(_context: click.Context, _option: click.Parameter, written: str | None) -> datetime | None:
    try:
        return None if written is None else datetime.fromisoformat(written.strip())
    except ValueError:
        raise click.BadParameter(f"{written!r} is no ISO 8601 time, such as 2027-01-31T15:00") from None


def _start(context: click.Context, _option: click.Parameter, path: Path | None) -> Any:
    from policyfuzz.documents.reader import read_file

    if path is None:
        return None
    if not isinstance(data := read_file(path).data, dict):
        raise UsageError(f"{path} must map each unknown variable to its value or its table")
    context.meta[_START_FILE] = (path,)
    return data


def _assumed(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any] | None:
    from policyfuzz.documents.reader import parse_text

    assumed = {}
    for pair in pairs:
        name, _, written = map(str.strip, pair.partition("="))
        if not name or not written:
            raise click.BadParameter(f"{pair!r} is not of the form NAME=VALUE")
        if name in assumed:
            raise click.BadParameter(f"{name!r} is given twice")
        assumed[name] = parse_text(f"value: {written}", f"--assume {name}").data["value"]
    return assumed or None


def playback_options(function: F) -> F:
    """The keywords of `Project.backtest`."""
    options: list[Callable[[F], F]] = [
        click.option("--separate", is_flag=True, help="Start each conversation afresh, in a world of its own."),
        click.option(
            "--now", metavar="TIME", callback=_moment, help="The time of each call that has none, in ISO 8601."
        ),
        click.option("--start", type=PATH, metavar="FILE", callback=_start, help="Values of unknown variables."),
        click.option(
            "--assume",
            multiple=True,
            metavar="NAME=VALUE",
            callback=_assumed,
            help="The value of an argument that the recordings lack.",
        ),
    ]
    for option in reversed(options):
        function = option(function)
    return function


def _require_apart(output: Path, inputs: tuple[Path, ...]) -> None:
    """A report must not replace a recording, or be read as one by the next run."""
    from policyfuzz.reports.outputs import require_no_input

    require_no_input(output)
    for each in inputs:
        if real_path(output).is_relative_to(real_path(each)):
            raise UsageError(f"{output} would be written over or into {each}; choose another name")


@click.command()
@click.argument("path", type=PATH)
@click.argument("traces", nargs=-1, required=True, type=PATH)
@permissions_option
@playback_options
@click.option(
    "--prompts",
    type=click.Choice(["undecided", "pass", "fail"]),
    default="undecided",
    help="How a call counts that would prompt [undecided].",
)
@click.option("--conversation", metavar="ID", help="Print every call of this conversation before the verdict.")
@report_options
def backtest(
    path: Path,
    traces: tuple[Path, ...],
    permissions: Path | None,
    prompts: PromptPolicy,
    conversation: str | None,
    style: str,
    output: Path | None,
    **playback: Any,
) -> int:
    """Show what the project would have done to recorded conversations.

    TRACES are files or folders. Exit codes: 0 all would run, 1 a call would be refused, 3 undecided or unread.
    """
    from policyfuzz.formats.project_files import load_spec
    from policyfuzz.project import Project
    from policyfuzz.reports.builders.backtests import verdict
    from policyfuzz.reports.traffic import BacktestGate
    from policyfuzz.reports.writers import text

    if conversation is not None and (output or style != "terminal"):
        raise UsageError("--conversation prints to the terminal; leave out --format and --output")
    project = Project(load_spec([path], permissions))
    if output:
        _require_apart(output, (*traces, *click.get_current_context().meta.get(_START_FILE, ())))
    gate = BacktestGate(project.backtest(list(traces), **playback), prompts)
    if conversation is None:
        deliver(gate, style, output)
    else:
        show(f"{gate.backtest.conversation(conversation)!r}\n\n{text.written([verdict(gate)])}")
    return gate.exit_code
