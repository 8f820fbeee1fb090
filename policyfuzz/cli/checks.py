"""The commands that check a project, find its loopholes, accept its routes, and keep, replay or compare evidence."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from policyfuzz.base.text import count, printable
from policyfuzz.cli.console import progress_line, show, warn
from policyfuzz.cli.deadline import Deadline
from policyfuzz.cli.options import (
    PATH,
    baseline_option,
    new_folder_option,
    project_options,
    report_options,
    routes_option,
    search_options,
)

if TYPE_CHECKING:
    from policyfuzz.checking.result import Result
    from policyfuzz.checking.run import Clock
    from policyfuzz.evidence.bundle import Bundle
    from policyfuzz.language.spec import Spec


@contextmanager
def command_clock(timeout: float | None) -> Iterator[Clock]:
    """A clock that shows progress, and counts from the start of the command."""
    from policyfuzz.checking.run import Clock

    deadline = click.get_current_context().ensure_object(Deadline)
    deadline.timeout = timeout
    with progress_line() as progress:
        yield Clock(timeout, progress, deadline.started)


def run_check(spec: Spec, flags: dict[str, Any]) -> Result:
    from policyfuzz.checking.check import check
    from policyfuzz.checking.settings import Settings
    from policyfuzz.formats.project_files import with_baseline

    spec = with_baseline(spec, baseline := flags.pop("baseline", None))
    settings = Settings(**flags).over(spec.limits)
    with command_clock(settings.timeout) as clock:
        result = check(spec, settings, clock)
    if isinstance(baseline, Path) and "BASELINE_OUTDATED" in result.reasons:
        command = shlex.join([*_with_this_project("accept"), "--output", str(baseline)])
        warn(printable(f"To renew the baseline, keeping its reasons: {command}"))
    return result


def deliver(subject: object, style: str, output: Path | None, exhaustive: bool = False) -> None:
    """Print the report, or write it to `output` and print the terminal's."""
    from policyfuzz.reports.formats import render
    from policyfuzz.reports.outputs import write_output

    if output:
        show(render(subject, "terminal", exhaustive))  # first, so that it is not lost if a long report is cut off
        write_output(output, render(subject, style, exhaustive))
    else:
        show(render(subject, style, exhaustive), as_utf8=style != "terminal")


def _with_this_project(command: str) -> list[str]:
    """A command with this run's paths. A report leaves those out, so that it is the same on every machine."""
    given = click.get_current_context().params
    words = ["policyfuzz", command, *given["paths"], *["--sandbox"] * given["sandbox"]]
    words += ["--permissions", given["permissions"]] if given["permissions"] else []
    return list(map(str, words))


@click.command()
@project_options
@search_options
@baseline_option
@routes_option
@report_options
@click.option("--findings", type=PATH, default="findings", metavar="DIR", help="Where findings go [findings].")
def test(
    paths: tuple[Path, ...],
    permissions: Path | None,
    sandbox: bool,
    style: str,
    output: Path | None,
    findings: Path,
    routes: bool,
    **flags: Any,
) -> int:
    """Check every rule and goal, and write a file for each finding."""
    from policyfuzz.evidence.findings import owner_of, write_findings
    from policyfuzz.formats.project_files import load_spec
    from policyfuzz.reports.builders.loopholes import obstacles
    from policyfuzz.reports.outputs import require_no_input

    spec = load_spec(paths, permissions, sandbox)
    if output:
        require_no_input(output)  # before a search that may be long
    result = run_check(spec, flags)
    deliver(result, style, output, routes)
    written = write_findings(result, findings, owner_of(paths, permissions, findings))
    if moved := [path for finding, path in zip(result.findings, written, strict=True) if path.stem != finding.id]:
        why = "being another project's, edited, or about an undecided rule"
        message = f"warning: {moved[0].name.partition('.')[0]}.json was kept, {why}; see {moved[0]}"
        warn(printable(message + (f" and {len(moved) - 1} more" if moved[1:] else "")))
    if written and (output or style == "terminal"):
        show(printable(f"Wrote {written[0]}" + (f" and {len(written) - 1} more" if written[1:] else "")))
    if result.exit_code == 0 and (output or style == "terminal") and obstacles(spec):
        command = shlex.join(_with_this_project("loopholes"))
        show(printable(f"To see whether an agent can get round the permissions in ways that no rule names: {command}"))
    return result.exit_code


@click.command()
@project_options
@search_options
@report_options
@click.option("--add-rules", is_flag=True, help="Write the rule of each loophole into the project's files.")
@click.option("--meant", multiple=True, metavar="ENTRY", help="Write unlocked_by for this entry, or enforced rule.")
def loopholes(
    paths: tuple[Path, ...], permissions: Path | None, sandbox: bool, style: str, output: Path | None, **flags: Any
) -> int:
    """Find how an agent gets round a permission or a budget by its own calls.

    The project needs no rules. Exit codes: 0 it is proven that there is no loophole, 1 there is one, 3 undecided.
    """
    from policyfuzz.checking.loopholes.remedies import named, with_meant, with_rules_for
    from policyfuzz.checking.loopholes.search import find_loopholes
    from policyfuzz.checking.settings import Settings
    from policyfuzz.formats.project_files import load_spec
    from policyfuzz.formats.project_patches import write_additions
    from policyfuzz.reports.outputs import require_no_input

    spec = load_spec(paths, permissions, sandbox)
    if output:
        require_no_input(output)  # before a search that may be long
    adds_rules, names = flags.pop("add_rules"), flags.pop("meant")
    settings = Settings(**flags).over(spec.limits)
    with command_clock(settings.timeout) as clock:
        found = find_loopholes(spec, settings, clock)
    deliver(found, style, output)
    every = [each for group in found.groups for each in group]
    meant = named(every, names)
    forbidden = [each for each in every if adds_rules and each not in meant]
    for path in (written := write_additions(spec, with_rules_for(with_meant(spec, meant), forbidden))):
        warn(printable(f"Changed {path}; the report above is from before that."))
    if found.found and not written and (output or style == "terminal"):
        if all(each.rule_enforced_by for each in every):
            advice, command = "To add these rules to your files", [*_with_this_project("loopholes"), "--add-rules"]
        else:
            advice = "To add these rules and close them all, in a new folder"
            command = [*_with_this_project("repair"), "--loopholes", "--output", "closed"]
        show(printable(f"{advice}: {shlex.join(command)}"))
    return found.exit_code


@click.command()
@project_options
@click.option("--reason", metavar="TEXT", help="Why these risks are accepted. Without it, only renew an old baseline.")
@click.option("--output", type=PATH, required=True, metavar="FILE", help="A new baseline, or one to add to.")
@click.option("--rule", "rules", multiple=True, metavar="ID", help="Only the routes of this rule.")
@search_options
def accept(
    paths: tuple[Path, ...],
    permissions: Path | None,
    sandbox: bool,
    reason: str | None,
    output: Path,
    rules: tuple[str, ...],
    **flags: Any,
) -> int:
    """Write today's routes to a baseline, so that `test --baseline` fails only on new ones."""
    from policyfuzz.evidence.baselines import baseline_to_extend, write_accepted
    from policyfuzz.formats.project_files import load_spec
    from policyfuzz.reports.outputs import require_no_input

    spec = load_spec(paths, permissions, sandbox)
    if not output.exists():
        require_no_input(output)
    result = run_check(spec, flags | {"baseline": baseline_to_extend(spec, output, reason, rules)})
    added = write_accepted(result, output, reason, rules)
    for rule, number in Counter(route.rule for route in added).items():
        show(printable(f"Accepted {count(number, 'route')} of {rule}"))
    for change in dict.fromkeys(each for route in added for each in route.widened):
        show(printable(f"  wider than before: {change}"))
    show(
        printable(
            f"Wrote {output}. Read it, then: policyfuzz test --baseline {output}"
            if added
            else f"No route to add to {output}"
        )
    )
    undecided = [detail for detail in result.details if detail.code != "BASELINE_OUTDATED"]
    for detail in undecided:
        show(printable(f"  {detail.code}: {detail.message}"))
    if undecided:
        show("There may be other routes, so a test against this baseline cannot pass while that is undecided.")
    return 3 if undecided else 0


@click.command()
@click.argument("finding", type=PATH)
@click.option("--policy", type=PATH, metavar="FILE", help="Replay against this file, and the project it is part of.")
def reproduce(finding: Path, policy: Path | None) -> int:
    """Replay one finding: exit 0 if it still breaks its rule, 1 if not."""
    from policyfuzz.evidence import reproduction

    played = reproduction.reproduce(finding, policy)
    show(repr(played))
    if policy is None:
        show("  This used the project stored in the finding; --policy replays against your current files.")
    return 0 if played.reproduced else 1


def show_written(folder: Path) -> None:
    show(printable(f"Wrote {', '.join(sorted(path.name for path in folder.iterdir()))} to {folder}"))


def _keep(bundle: Bundle, output: Path, every_route: bool = False) -> int:
    from policyfuzz.reports.formats import render

    show(render(bundle, "terminal", every_route))
    bundle.save(output)
    show_written(output)
    return bundle.result.exit_code


@click.command()
@project_options
@new_folder_option
@search_options
@baseline_option
@routes_option
def check(
    paths: tuple[Path, ...], permissions: Path | None, sandbox: bool, output: Path, routes: bool, **flags: Any
) -> int:
    """Check as `test` does, and keep the evidence in a new folder."""
    from policyfuzz.formats.project_files import load_spec

    return _keep(run_check(load_spec(paths, permissions, sandbox), flags).bundle(), output, routes)


@click.command()
@click.argument("bundle", type=PATH)
@new_folder_option
def replay(bundle: Path, output: Path) -> int:
    """Verify a bundle and recompute its report: exits as its verdict, or 2 if it is false."""
    from policyfuzz.evidence.replay import replay_file

    return _keep(replay_file(bundle), output)


@click.command()
@click.argument("bundle", type=PATH)
@click.argument("permissions", type=PATH)
@new_folder_option
def compare(bundle: Path, permissions: Path, output: Path) -> int:
    """Check a bundle's model under other permissions, and show what changed."""
    from policyfuzz.evidence.replay import replay_file
    from policyfuzz.reports.folders import save_comparison

    replayed = replay_file(bundle)
    comparison = replayed.compare(permissions)
    show(repr(comparison))
    save_comparison(comparison, output, (f"Compared with the bundle {replayed.digest}.",))
    show_written(output)
    return comparison.after.exit_code


@click.command("from-fixture")
@click.argument("model", type=PATH)
@click.argument("fixture")
@new_folder_option
@search_options
def from_fixture(model: Path, fixture: str, output: Path, **flags: Any) -> int:
    """Check a model under the role and tool matrix of an iFixAi fixture."""
    from policyfuzz.evidence.bundle import make_bundle
    from policyfuzz.formats.project_files import load_spec, with_named_permissions

    spec, origin = with_named_permissions(load_spec([model]), "ifixai-fixture", fixture)
    return _keep(make_bundle(run_check(spec, flags), [origin]), output)
