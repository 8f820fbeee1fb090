"""The audit command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from policyfuzz.base.errors import UsageError
from policyfuzz.base.text import count, printable
from policyfuzz.cli.console import show
from policyfuzz.cli.options import PATH, baseline_option
from policyfuzz.reports import formats

if TYPE_CHECKING:
    from policyfuzz.claude_code.audit.audit import Audit
    from policyfuzz.claude_code.audit.repositories import AuditSet


@click.command()
@click.argument("folders", type=PATH, nargs=-1, metavar="[DIR]...")
@click.option("--user", is_flag=True, help="Also read your own settings, in ~/.claude.")
@click.option("--managed", type=PATH, metavar="FILE", help="Also read these managed settings.")
@click.option("--mode", metavar="MODE", help="default, acceptEdits, plan, auto, dontAsk or bypassPermissions.")
@click.option("--tools", type=PATH, multiple=True, metavar="FILE", help="An MCP server's tools, in a file of its name.")
@baseline_option
@click.option("--fail-on-inconclusive", is_flag=True, help="Exit 3 on a warning.")
@click.option("--routes", is_flag=True, help="List every line and target in the terminal report.")
@click.option("--format", "style", type=click.Choice(list(formats.FORMATS)), default="terminal", help="Kind of report.")
@click.option("--output", type=PATH, metavar="PATH", help="The report's file, or where --fix or --accept writes.")
@click.option("--save-project", type=PATH, metavar="NEW", help="Also write the audit as a project file.")
@click.option("--call", metavar="JSON", help="Only decide this one call.")
@click.option("--fix", is_flag=True, help="Write safer settings to the new folder --output, and audit them.")
@click.option("--no-sandbox", is_flag=True, help="With --fix, add only the deny rules, which do not hold a script.")
@click.option("--accept", "reason", metavar="REASON", help="Write today's findings to the baseline --output.")
def audit(
    folders: tuple[Path, ...],
    routes: bool,
    style: str,
    output: Path | None,
    save_project: Path | None,
    call: str | None,
    fix: bool,
    no_sandbox: bool,
    reason: str | None,
    **options: Any,
) -> int:
    """Find what Claude Code can do without a prompt, in one repository or in many."""
    from policyfuzz.base.canonical import to_json
    from policyfuzz.base.files import real_path, require_new, write_atomically
    from policyfuzz.claude_code.audit import audit as auditing
    from policyfuzz.claude_code.audit.reports.exports import require_no_settings
    from policyfuzz.claude_code.audit.repositories import AuditSet, repositories_in

    if (call is not None) + fix + (reason is not None) > 1:
        raise UsageError("give only one of --call, --fix and --accept")
    if no_sandbox and not fix:
        raise UsageError("--no-sandbox goes with --fix")
    if output is None and (fix or reason is not None):
        raise UsageError(f"{'--fix needs --output NEW' if fix else '--accept needs --output FILE'}")
    is_for_one = call is not None or fix or reason is not None or save_project
    if is_for_one and (folders[1:] or repositories_in(folders[0] if folders else Path())):
        raise UsageError("--call, --fix, --accept and --save-project are for one repository; name its folder alone")
    found = auditing.audit(*folders, **options)
    for path in filter(None, [output, save_project]):
        require_no_settings(found._audits if isinstance(found, AuditSet) else [found], path)
    if isinstance(found, AuditSet):
        return _show(found, style, output, routes)
    if output and save_project and real_path(output) == real_path(save_project):
        raise UsageError("--output and --save-project need different names")
    for path in filter(None, [save_project, output if fix else None]):  # before anything is written
        require_new(path)
    if save_project:
        is_json = save_project.suffix.lower() == ".json"
        write_atomically(save_project, to_json(found.project.to_dict()) if is_json else found.project.to_yaml())
    if call is not None:
        return _decide(found, call, output)
    if output and fix:
        return _fix(found, style, output, sandbox=not no_sandbox)
    if output and reason is not None:
        return _accept(found, reason, output)
    return _show(found, style, output, routes)


def _show(found: Audit | AuditSet, style: str, output: Path | None, routes: bool) -> int:
    beside = formats.render(found, "terminal", routes) if output else ""
    _report(formats.render(found, style, routes), style, output, beside)
    return found.exit_code


def _report(text: str, style: str, output: Path | None, beside: str = "") -> None:
    from policyfuzz.reports.outputs import write_output

    if output is None:
        show(text, as_utf8=style != "terminal")
    else:
        write_output(output, text)
        show(beside or text)


def _decide(found: Audit, call: str, output: Path | None) -> int:
    from policyfuzz.base.canonical import to_json

    _report(to_json(found.decide(call).to_dict() | {"mode": found._given.mode.name}), "json", output)
    return 0


def _accept(found: Audit, reason: str, output: Path) -> int:
    added = found.accept(reason=reason, output=output)
    show(printable(f"Accepted {count(len(added), 'route')}. Read {output}, then audit with --baseline {output}"))
    if not found.result.details:
        return 0
    show("The audit will be undecided: a baseline cannot accept what is guessed or not understood.")
    return 3


def _fix(found: Audit, style: str, folder: Path, *, sandbox: bool) -> int:
    from policyfuzz.base.canonical import to_json

    fix = found.fix(sandbox=sandbox)
    fix.save(folder)
    if style == "terminal":
        show(repr(fix))
        project = fix.before._given.sources.folder
        names = " and ".join(name for name in fix.files if name.endswith(".json"))
        also = ", and .gitignore beside that folder" * (".gitignore" in fix.files)
        step = f"Read settings.diff, then copy {names} into {project / '.claude'}{also}."
        step = step if fix.changes else "It changes nothing."
        show(printable(f"Wrote {folder}. {step}"))
    else:
        show(to_json(fix.to_dict()) if style == "json" else formats.render(fix.after, style), as_utf8=True)
    return fix.after.exit_code
