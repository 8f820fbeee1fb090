"""Commands that draft a project from tool definitions and confirm its guesses."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.text import printable
from policyfuzz.cli.console import show
from policyfuzz.cli.options import PATH

if TYPE_CHECKING:
    from policyfuzz.formats.tools.definitions import ToolList


@click.command("import")
@click.argument("tools", nargs=-1, type=PATH, metavar="[TOOLS]...")
@click.option(
    "--output", type=PATH, required=True, metavar="DIR", help="A new folder; with --update, an earlier draft."
)
@click.option("--update", is_flag=True, help="Keep your edits; mark new and changed tools as unreviewed.")
@click.option(
    "--mcp-command", "commands", multiple=True, metavar="COMMAND", help="Start this server and list its tools."
)
@click.option(
    "--start",
    multiple=True,
    metavar="NAME",
    help="Run this configured server's command and list its tools; '*' for all unknown.",
)
@click.option(
    "--connect",
    multiple=True,
    metavar="NAME",
    help="Contact this configured server's URL and list its tools; '*' for all unknown.",
)
@click.option("--permissions", type=PATH, metavar="FILE", help="The Cedar policy that is deployed with the tools.")
@click.option(
    "--prompt",
    type=click.Choice(["anyone", "customer", "owner"]),
    help="Who writes the agent's prompt. A new draft assumes anyone; --update keeps it.",
)
@click.option(
    "--principal", metavar="ARG", help="With --prompt customer, the argument that names the customer, or none."
)
def import_tools(
    tools: tuple[Path, ...],
    output: Path,
    update: bool,
    commands: tuple[str, ...],
    start: tuple[str, ...],
    connect: tuple[str, ...],
    permissions: Path | None,
    **author: Any,
) -> int:
    """Draft a project from tool lists, or from a client's configuration such as .mcp.json."""
    from policyfuzz.drafting import tool_import
    from policyfuzz.integrations.mcp import list_mcp_tools

    if output.exists() and not update:
        raise UsageError(f"{output} already exists; choose a new name, or add --update")
    asked = _lists_from_servers(tools, start, connect) if start or connect else []
    sources = [*tools, *asked, *map(list_mcp_tools, commands)]
    show(repr(tool_import.import_tools(*sources, output=output, update=update, permissions=permissions, **author)))
    show(printable(f"Wrote {output}. Next: policyfuzz test {output}"))
    return 0


def _lists_from_servers(paths: Sequence[Path], start: Sequence[str], connect: Sequence[str]) -> list[ToolList]:
    """Ask the configured servers that the flags name. One that fails is recorded as unread, and the others go on."""
    from policyfuzz.drafting.sources import files_of, read_sources, unread_list
    from policyfuzz.formats.tools.server_variables import shown
    from policyfuzz.integrations.mcp import list_configured_tools, require_sdk

    read = read_sources([file for path in paths for file in files_of(path)], {})
    chosen = [*read.chosen(start, "--start"), *read.chosen(connect, "--connect")]
    require_sdk()
    lists = []
    for server in chosen:
        show(printable(f"{'Starting' if server.words else 'Contacting'} {server.name}: {shown(server)}"))
        try:
            lists.append(list_configured_tools(server))
        except (UsageError, ProjectError) as error:
            lists.append(unread_list(server.name, str(error)))
    return lists


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@click.option(
    "--answer",
    "answers",
    multiple=True,
    metavar="SERVER=ANSWER",
    help="Rewrite and confirm a server's guesses: ours, outsiders-write, reaches-outside or both.",
)
@click.option("--take-back", multiple=True, metavar="SERVER", help="Drop the answer, and go back to the guesses.")
@click.option("--server", "servers", multiple=True, metavar="NAME", help="Confirm this server's guesses as they are.")
@click.option("--tool", "tools", multiple=True, metavar="NAME", help="Confirm the guess for this tool.")
def review(
    folder: Path, answers: tuple[str, ...], take_back: tuple[str, ...], servers: tuple[str, ...], tools: tuple[str, ...]
) -> int:
    """Ask the questions that a draft's verdict hangs on, or answer them."""
    from dataclasses import replace

    from policyfuzz.drafting.draft import open_draft
    from policyfuzz.drafting.questions import questions_about

    draft = open_draft(folder)
    if not (answers or take_back or servers or tools):
        show(repr(questions_about(draft, str(folder))))
        return 0
    draft = draft._with_answers(_by_server(answers, take_back)) if answers or take_back else draft
    changes = draft.changes
    draft = draft.review(tools=tools) if tools else draft
    for server in servers:
        draft = draft.review(server)
    draft.save()
    show(repr(replace(draft, changes=())))
    for line in changes:
        show(printable(line))
    show(printable(f"Next: policyfuzz {'review' if draft.unreviewed else 'test'} {shlex.quote(str(folder))}"))
    return 0


def _by_server(answers: tuple[str, ...], take_back: tuple[str, ...]) -> dict[str, str | None]:
    given: dict[str, str | None] = dict.fromkeys(take_back)
    for text in answers:
        server, equals, word = text.rpartition("=")
        if not equals:
            raise UsageError(f"--answer takes SERVER=ANSWER, such as mail=both, and {text!r} has no '='")
        if {given.get(server), word} == {"outsiders-write", "reaches-outside"}:
            given[server] = "both"
        elif given.setdefault(server, word) != word:
            raise UsageError(f"there are two answers about {server}; give one")
    return given
