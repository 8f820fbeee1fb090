"""Commands that check a project and replay its findings."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from policyfuzz.cli.console import progress_line, show
from policyfuzz.cli.options import PATH, project_options, search_options
from policyfuzz.errors import UsageError, printable
from policyfuzz.files import write_atomically

if TYPE_CHECKING:
    from policyfuzz.checking.result import Result
    from policyfuzz.language.spec import Spec

_FORMATS = ("terminal", "json", "sarif", "junit", "markdown", "html")


def run_check(spec: Spec, flags: dict[str, Any]) -> Result:
    from policyfuzz.checking.check import check
    from policyfuzz.checking.clock import Clock
    from policyfuzz.checking.settings import Settings

    settings = Settings(**flags).over(spec.limits)
    with progress_line() as progress:
        return check(spec, settings, Clock(settings.timeout, progress))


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
    from policyfuzz.checking.findings import write_findings
    from policyfuzz.language.loading import load_spec
    from policyfuzz.reports.formats import render

    spec = load_spec(paths, permissions, sandbox)
    if output and output.resolve() in {Path(each.place.source.name).resolve() for each in spec.sections.values()}:
        raise UsageError(f"--output {output} is one of the project's own files")
    result = run_check(spec, flags)
    report = render(result, style)
    show(repr(result) if output else report, as_utf8=not output and style != "terminal")
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(output, report)
    written = write_findings(result, findings)
    for finding, path in zip(result.findings, written, strict=True):
        if path.stem != finding.id:
            message = f"warning: {finding.id}.json is not as policyfuzz wrote it and was kept; see {path}"
            click.echo(printable(message), err=True)
    if written and (output or style == "terminal"):
        show(printable(f"Wrote {written[0]}" + (f" and {len(written) - 1} more" if written[1:] else "")))
    return result.exit_code


@click.command()
@click.argument("finding", type=PATH)
@click.option("--policy", type=PATH, metavar="FILE", help="Replay against this file, and the project it is part of.")
def reproduce(finding: Path, policy: Path | None) -> int:
    """Replay one finding: exit 0 if it still breaks its rule, 1 if not."""
    from policyfuzz.checking import findings

    reproduction = findings.reproduce(finding, policy)
    show(repr(reproduction))
    if policy is None:
        show("  This used the project stored in the finding; --policy replays against your current files.")
    return 0 if reproduction.reproduced else 1
