"""Arguments and flags that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from policyfuzz.base.files import require_new
from policyfuzz.cli.deadline import Deadline
from policyfuzz.engines.registry import ENGINES
from policyfuzz.reports.formats import FORMATS

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)


def _all(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def permissions_option(function: F) -> F:
    words = "Use these permissions, budgets and approver, or this Cedar file."
    return click.option("--permissions", type=PATH, metavar="FILE", help=words)(function)


def report_options(function: F) -> F:
    decorate: Callable[[F], F] = _all(
        click.option("--format", "style", type=click.Choice(list(FORMATS)), default="terminal", help="Kind of report."),
        click.option("--output", "-o", type=PATH, metavar="FILE", help="Write the report here."),
    )
    return decorate(function)


def project_options(function: F) -> F:
    decorate: Callable[[F], F] = _all(
        click.argument("paths", nargs=-1, type=PATH, metavar="[PATH]..."),
        permissions_option,
        click.option("--sandbox", is_flag=True, help="Use the built-in synthetic tools as the model."),
    )
    return decorate(function)


def _start_counting(context: click.Context, _option: click.Parameter, timeout: float | None) -> float | None:
    context.ensure_object(Deadline).timeout = timeout  # before the project is read, which can be slow too
    return timeout


def search_options(function: F) -> F:
    decorate: Callable[[F], F] = _all(
        click.option(
            "--engine",
            type=click.Choice(ENGINES),
            default="auto",
            help="How to search.",
        ),
        click.option("--no-reduce", "reduce", flag_value=False, default=True, help="Slice nothing; search to the end."),
        click.option("--max-depth", type=click.IntRange(0), metavar="N", help="Most calls in a row."),
        click.option("--max-states", type=click.IntRange(1), metavar="N", help="Most states listed in one search."),
        click.option("--max-transitions", type=click.IntRange(1), metavar="N", help="Most calls tried in one search."),
        click.option(
            "--timeout",
            type=click.FloatRange(0),
            metavar="SECONDS",
            callback=_start_counting,
            help="Stop after this long.",
        ),
        click.option("--effort", type=click.FloatRange(0), default=1.0, metavar="X", help="Scale the limit on work."),
        click.option("--seed", type=int, metavar="N", help="Fixes the random walks, and the choice among witnesses."),
        click.option("--no-minimize", "minimize", flag_value=False, default=True, help="Keep fuzzed witnesses whole."),
        click.option("--fail-on-inconclusive", is_flag=True, help="Exit 3 on a warning or an approver caveat."),
    )
    return decorate(function)


def baseline_option(function: F) -> F:
    return click.option("--baseline", type=PATH, metavar="FILE", help="Routes that 'accept' has accepted.")(function)


def routes_option(function: F) -> F:
    return click.option("--routes", is_flag=True, help="List every route in the terminal report.")(function)


def new_folder_option(function: F) -> F:
    def refuse_early(_context: click.Context, _option: click.Parameter, folder: Path) -> Path:
        require_new(folder)
        return folder

    words = "A folder that does not exist yet."
    return click.option("--output", type=PATH, required=True, metavar="NEW", callback=refuse_early, help=words)(
        function
    )
