"""The command line. Commands import what they need when they run, so that --help and version stay instant.

A command parses its flags, calls the library, prints, and returns its exit code. The *deadline* is one time limit for
the whole command, and the *watchdog* enforces it on work that has no checkpoints.

Start at `run` below, which turns every failure into an exit code. The commands are in `checks.py`, `repair.py`,
`backtest.py`, `audit.py`, `projects.py` and `drafts.py`. `options.py` has the flags that they share, `console.py`
does the printing, and `deadline.py` has the watchdog.
"""

from __future__ import annotations

import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import click

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import InternalError, PolicyFuzzError, ProjectError
from policyfuzz.base.text import plural, printable
from policyfuzz.cli import audit, backtest, checks, drafts, projects, repair
from policyfuzz.cli.console import guard_streams, show, warn
from policyfuzz.cli.deadline import UNDECIDED, Deadline, cut_off_message, watchdog
from policyfuzz.version import __version__

BAD_INPUT = 2
_OBJECTS_BETWEEN_COLLECTIONS = 25_000  # with more, Z3's large contexts would wait too long to be freed


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="policyfuzz %(version)s")
def commands() -> None:
    """Find the shortest harmful sequence of permitted tool calls, or prove that there is none.

    Exit codes: 0 verified, 1 a rule can be broken or a goal is blocked, 2 bad input, 3 undecided.
    """


@commands.command()
def version() -> int:
    """Print the version."""
    show(f"policyfuzz {__version__}")
    return 0


for command in (projects.init, projects.validate, checks.test, checks.accept, checks.reproduce, repair.repair):
    commands.add_command(command)
for command in (
    backtest.backtest,
    checks.loopholes,
    checks.check,
    checks.replay,
    checks.compare,
    checks.from_fixture,
    drafts.import_tools,
    drafts.review,
    audit.audit,
):
    commands.add_command(command)


def run(arguments: Sequence[str] | None = None, deadline: Deadline | None = None) -> int:
    """Run a command and give its exit code. Nothing that goes wrong ends as 0 or 1."""
    try:
        return int(commands.main(arguments, prog_name="policyfuzz", standalone_mode=False, obj=deadline or Deadline()))
    except click.ClickException as error:
        error.show(usage := io.StringIO())
        warn(usage.getvalue())
    except ProjectError as error:
        errors = sum(each.severity == "error" for each in error.diagnostics)
        warn(f"{error}\n{errors} {plural(errors, 'error')}")
    except (click.Abort, KeyboardInterrupt):
        warn(cut_off_message(Code.INTERRUPTED))
        return UNDECIDED
    except OSError as error:
        warn(printable(f"error: {error.filename or 'output'}: {error.strerror or error}"))
    except Exception as error:
        if isinstance(error, PolicyFuzzError) and not isinstance(error, InternalError):
            warn(printable(f"error: {error}"))
            return BAD_INPUT
        if os.environ.get("POLICYFUZZ_DEBUG"):
            warn(traceback.format_exc())
        warn(printable(f"internal error: {type(error).__name__}: {error}"))
        warn("This is a bug in policyfuzz, not a verdict. POLICYFUZZ_DEBUG=1 shows the traceback.")
        return UNDECIDED
    return BAD_INPUT


def main() -> NoReturn:
    guard_streams()
    # A command builds up large structures and makes few cycles. At Python's default, looking for them takes a quarter
    # of its time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 4, 4)
    with watchdog(deadline := Deadline()):
        code = run(deadline=deadline)
    sys.exit(code)
