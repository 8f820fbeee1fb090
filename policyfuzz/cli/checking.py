"""Commands that check a project and replay its findings."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from policyfuzz.base.text import printable
from policyfuzz.cli.console import progress_line, show
from policyfuzz.cli.deadline import Deadline
from policyfuzz.cli.options import PATH, project_options, search_options

if TYPE_CHECKING:
    from policyfuzz.checking.clock import Clock
    from policyfuzz.checking.result import Result
    from policyfuzz.language.spec import Spec

_FORMATS = ("terminal", "json", "sarif", "junit", "markdown", "html")


@contextmanager
def command_clock(timeout: float | None) -> Iterator[Clock]:
    """A clock that shows progress, and counts from the start of the command."""
    from policyfuzz.checking.clock import Clock

    deadline = click.get_current_context().ensure_object(Deadline)
    deadline.timeout = timeout
    with progress_line() as progress:
        yield Clock(timeout, progress, deadline.started)


def run_check(spec: Spec, flags: dict[str, Any]) -> Result:
    from policyfuzz.checking.check import check
    from policyfuzz.checking.settings import Settings

    settings = Settings(**flags).over(spec.limits)
    with command_clock(settings.timeout) as clock:
        return check(spec, settings, clock)


@click.command()
@project_options
@search_options
@click.option("--format", "style", type=click.Choice(_FORMATS), default="terminal", help="Kind of report.")
@click.option("--output", type=PATH, metavar="FILE", help="Write the report here.")
@click.option("--findings", type=PATH, default="findings", metavar="DIR", help="Where findings go [findings].")
def test(
    paths: tuple[Path, ...],
    permissions: Path | None,
    sandbox: bool,
    style: str,
    output: Path | None,
    findings: Path,
    **flags: Any,
) -> int:
    """Check every rule and goal, and write a file for each finding."""
    from policyfuzz.evidence.findings import write_findings
    from policyfuzz.formats.loading import load_spec
    from policyfuzz.reports.formats import render
    from policyfuzz.reports.outputs import require_no_input, write_output

    spec = load_spec(paths, permissions, sandbox)
    if output:
        require_no_input(output)  # before a search that may be long
    result = run_check(spec, flags)
    if output:
        show(repr(result))  # first, so that it is not lost if a long report is cut off
        write_output(output, render(result, style))
    else:
        show(render(result, style), as_utf8=style != "terminal")
    written = write_findings(result, findings)
    for finding, path in zip(result.findings, written, strict=True):
        if path.stem != finding.id:
            message = f"warning: {finding.id}.json was kept, being edited or about an undecided rule; see {path}"
            click.echo(printable(message), err=True)
    if written and (output or style == "terminal"):
        show(printable(f"Wrote {written[0]}" + (f" and {len(written) - 1} more" if written[1:] else "")))
    return result.exit_code


@click.command()
@click.argument("finding", type=PATH)
@click.option("--policy", type=PATH, metavar="FILE", help="Replay against this file, and the project it is part of.")
def reproduce(finding: Path, policy: Path | None) -> int:
    """Replay one finding: exit 0 if it still breaks its rule, 1 if not."""
    from policyfuzz.evidence import reproducing

    reproduction = reproducing.reproduce(finding, policy)
    show(repr(reproduction))
    if policy is None:
        show("  This used the project stored in the finding; --policy replays against your current files.")
    return 0 if reproduction.reproduced else 1
