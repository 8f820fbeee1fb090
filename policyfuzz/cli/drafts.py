"""Commands that draft a project from tool definitions and confirm its guesses."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from policyfuzz.base.errors import UsageError
from policyfuzz.base.text import printable
from policyfuzz.cli.console import show
from policyfuzz.cli.options import PATH


@click.command("import")
@click.argument("tools", nargs=-1, type=PATH, metavar="[TOOLS]...")
@click.option(
    "--output", type=PATH, required=True, metavar="DIR", help="A new folder; with --update, an earlier draft."
)
@click.option("--update", is_flag=True, help="Keep your edits; mark new and changed tools as unreviewed.")
@click.option(
    "--mcp-command", "commands", multiple=True, metavar="COMMAND", help="Start this server and list its tools."
)
@click.option("--permissions", type=PATH, metavar="FILE", help="The Cedar policy that is deployed with the tools.")
@click.option(
    "--prompt",
    type=click.Choice(["anyone", "customer", "owner"]),
    help="Who writes the agent's prompt. A new draft assumes anyone; --update keeps it.",
)
@click.option("--principal", metavar="ARG", help="With --prompt customer, the argument that names the customer.")
def import_tools(
    tools: tuple[Path, ...],
    output: Path,
    update: bool,
    commands: tuple[str, ...],
    permissions: Path | None,
    **author: Any,
) -> int:
    """Draft a project from MCP, OpenAI, Anthropic or Gemini tool lists."""
    from policyfuzz.drafting import tool_import
    from policyfuzz.integrations.mcp import list_mcp_tools

    if output.exists() and not update:
        raise UsageError(f"{output} already exists; choose a new name, or add --update")
    sources = [*tools, *map(list_mcp_tools, commands)]
    show(repr(tool_import.import_tools(*sources, output=output, update=update, permissions=permissions, **author)))
    show(printable(f"Wrote {output}. Next: policyfuzz test {output}"))
    return 0


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@click.option("--server", "servers", multiple=True, metavar="NAME", help="Confirm every guess for this server.")
@click.option("--tool", "tools", multiple=True, metavar="NAME", help="Confirm the guess for this tool.")
def review(folder: Path, servers: tuple[str, ...], tools: tuple[str, ...]) -> int:
    """Confirm a draft's guesses, once you have read them in model.yaml."""
    from dataclasses import replace

    from policyfuzz.drafting.draft import open_draft

    draft = open_draft(folder).review(tools=tools)
    for server in servers:
        draft = draft.review(server)
    draft.save()
    show(repr(replace(draft, changes=())))
    return 0
