"""The repair command."""

from __future__ import annotations

import shlex
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from policyfuzz.base.errors import UsageError
from policyfuzz.base.text import printable
from policyfuzz.cli.backtest import playback_options
from policyfuzz.cli.checks import command_clock, show_written
from policyfuzz.cli.console import clear_progress, show, warn
from policyfuzz.cli.options import PATH, baseline_option, new_folder_option, project_options, search_options

_OWN = ("edits", "max_edits", "max_removals", "max_candidates", "transition_budget", "alternatives", "keep")


@click.command()
@project_options
@new_folder_option
@click.option("--loopholes", is_flag=True, help="Add the rule of each loophole, and close just those.")
@click.option("--keep", type=click.Choice(["work", "edits"]), help="Lose the least work, or edit least [work].")
@click.option("--jobs", type=PATH, metavar="FILE_OR_FOLDER", help="Recorded work that must stay possible.")
@playback_options
@baseline_option
@click.option("--edits", metavar="KINDS", help="Any of remove,narrow,cap,gate,ask,deny,enforce [all].")
@click.option("--alternatives", type=click.IntRange(0), default=3, metavar="N", help="Most other fixes to list [3].")
@click.option("--max-edits", type=click.IntRange(0), metavar="N", help="Most edits in one repair.")
@click.option("--max-removals", type=click.IntRange(0), metavar="N", help="Removals only, and at most this many.")
@click.option("--max-candidates", type=click.IntRange(1), metavar="N", help="Most sets of edits to try [500].")
@click.option("--transition-budget", type=click.IntRange(1), metavar="N", help="Most calls examined in all.")
@search_options
def repair(
    paths: tuple[Path, ...], permissions: Path | None, sandbox: bool, output: Path, jobs: Path | None, **flags: Any
) -> int:
    """Find permission edits that stop the harm and keep every goal.

    PATH may be a bundle. Exit codes: 0 found, 1 no such edits exist, 3 undecided.
    """
    from policyfuzz.checking.run import Run
    from policyfuzz.checking.settings import Settings
    from policyfuzz.evidence.replay import is_bundle, replay_file
    from policyfuzz.formats.permissions import repaired_files
    from policyfuzz.formats.project_files import load_spec, read_project_file, uses_sandbox, with_baseline
    from policyfuzz.language.resolve.project import with_enforcement
    from policyfuzz.project import Project
    from policyfuzz.repair import search
    from policyfuzz.repair.loopholes import repair_loopholes
    from policyfuzz.repair.options import repair_options
    from policyfuzz.repair.outcome import Repair
    from policyfuzz.reports.builders import changes
    from policyfuzz.reports.model import TERMINAL
    from policyfuzz.reports.writers import text
    from policyfuzz.runtime.jobs import read_jobs

    def show_best(found: Repair) -> None:
        clear_progress()
        show(text.written(changes.up_to_the_best_fix(found, TERMINAL)))

    baseline, find_repair = flags.pop("baseline"), repair_loopholes if flags.pop("loopholes") else search.repair
    playback = {name: value for name in ("separate", "now", "start", "assume") if (value := flags.pop(name))}
    if playback and not jobs:
        raise UsageError(f"--{next(iter(playback))} says how to play recordings, so give them with --jobs")
    options = repair_options(**{name: flags.pop(name) for name in _OWN})
    if len(paths) == 1 and is_bundle(paths[0]):
        recorded = replay_file(paths[0]).result
        if sandbox and not uses_sandbox(recorded.spec.to_dict()):
            raise UsageError("the bundle has a model of its own; leave out --sandbox")
        spec = with_enforcement(recorded.spec, read_project_file(permissions)) if permissions else recorded.spec
        source = click.get_current_context().get_parameter_source
        flags = asdict(recorded.settings) | {
            key: flags[key] for key in flags if source(key) is not ParameterSource.DEFAULT
        }
    else:
        spec = load_spec(paths, permissions, sandbox)
    if jobs:
        recordings = Project(spec).backtest(jobs, **playback) if playback else jobs
        options = replace(
            options,
            jobs=read_jobs(recordings, spec, warn=lambda message: warn(printable(f"warning: {message}"))),
        )
    settings = Settings(**flags).over(spec.limits)
    with command_clock(settings.timeout) as clock:
        run = Run.start(spec, settings, clock)
        found = find_repair(with_baseline(spec, baseline), options, run, on_best=show_best)
    if rest := text.written(changes.after_the_best_fix(found, TERMINAL)):
        show(f"\n{rest}")
    found.save(output)
    show_written(output)
    if found.best and found.added_rules:
        show("The new rules are in policy.yaml. Their limits and periods are yours to raise, there and in the budgets.")
        show(printable(f"The folder is a whole project: {shlex.join(['policyfuzz', 'test', str(output)])}"))
    if found.best:
        # Another tool's format can hold the unedited policy, but no edit other than a removal.
        for name in repaired_files(spec, spec).keys() - found.files().keys():
            warn(f"note: {name} was not written, because its format cannot hold these edits; use --edits remove")
    return found.exit_code
