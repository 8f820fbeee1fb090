"""The repair command."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from policyfuzz.base.errors import UsageError
from policyfuzz.cli.checking import command_clock
from policyfuzz.cli.console import show
from policyfuzz.cli.evidence import show_written
from policyfuzz.cli.options import new_folder_option, project_options, search_options

_OWN = ("edits", "max_edits", "max_removals", "max_candidates", "transition_budget")


@click.command()
@project_options
@new_folder_option
@click.option("--edits", metavar="KINDS", help="Any of remove,narrow,cap,gate,ask [all].")
@click.option("--max-edits", type=click.IntRange(0), metavar="N", help="Most edits in one repair.")
@click.option("--max-removals", type=click.IntRange(0), metavar="N", help="Removals only, and at most this many.")
@click.option("--max-candidates", type=click.IntRange(1), metavar="N", help="Most sets of edits to try [500].")
@click.option("--transition-budget", type=click.IntRange(1), metavar="N", help="Most calls examined in all.")
@search_options
def repair(paths: tuple[Path, ...], permissions: Path | None, sandbox: bool, output: Path, **flags: Any) -> int:
    """Find the fewest permission edits that stop the harm and keep every goal.

    PATH may be a bundle. Exit codes: 0 found, 1 no such edits exist, 3 undecided.
    """
    from policyfuzz.checking.settings import Settings
    from policyfuzz.evidence.replay import is_bundle, replay_file
    from policyfuzz.formats.loading import load_spec, read_project_file, uses_sandbox
    from policyfuzz.language.building import with_enforcement
    from policyfuzz.repair import search
    from policyfuzz.repair.options import repair_options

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
    settings = Settings(**flags).over(spec.limits)
    with command_clock(settings.timeout) as clock:
        found = search.repair(spec, options, settings, clock)
    show(repr(found))
    found.save(output)
    show_written(output)
    return found.exit_code
