"""What an audit takes on trust."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from policyfuzz.auditing.moves import Move
from policyfuzz.base.text import count, join_words
from policyfuzz.formats.claude_code import DOCUMENTED
from policyfuzz.formats.claude_code.sandbox import switch
from policyfuzz.formats.claude_code.setup import UNSET, Setup


def assumptions(setup: Setup, moves: Sequence[Move]) -> Iterator[str]:
    yield f"Claude Code behaves as documented on {DOCUMENTED}. It was not run, and the workspace is trusted."
    auto = " Many sessions start in auto: try --mode auto." if setup.mode.why == UNSET else ""
    yield f"The mode is {setup.mode.name}, {setup.mode.why}.{auto}"
    if setup.mode.name == "auto":
        yield "The classifier of auto mode is not credited as protection."
    unread = [] if setup.sources.user else ["your own settings (--user)"]
    unread += [] if setup.sources.managed else ["managed settings (--managed)"]
    yield f"Not read, and able to allow more: {join_words([*unread, 'settings in subfolders', 'launch flags'])}."
    if any(setup.book.for_whole_tool("allow", tool) for tool in ("Edit", "Write")) and not setup.fences_writes:
        yield "The rule that allows every edit is not used to replace a program outside the project."
    yield "A person approves an ordinary edit, and refuses any other prompt that would do harm."
    yield "What commands and MCP tools can do comes from model-labelled catalogues."
    hooks = (
        f"Found {count(len(setup.hooks), 'hook')}, taken neither to block nor to approve a call. "
        if setup.hooks
        else ""
    )
    yield f"A hook is never credited as protection. {hooks}".strip()
    if setup.hooks or setup.helpers or setup.servers:
        yield "What the scripts of hooks, helpers and MCP servers go on to load or run was not followed."
    if guessed := [move.tool.split("__")[1] for move in moves if move.is_guess and move.tool.startswith("mcp__")]:
        yield f"The tools of {join_words(guessed)} were guessed from their names. Give their lists with --tools."
    if kept := [skill.name for skill, grants in setup.skills if grants and skill.is_for_the_user]:
        yield setup.mask(
            f"What these skills grant is left out, since only a person can invoke them: {join_words(kept)}."
        )
    if setup.sandbox.enabled:
        yield "The sandbox starts and holds. Secrets in environment variables are not covered."
        if switch(setup.settings, "sandbox", "network", "allowLocalBinding"):
            yield "No service on this machine offers a sandboxed command a way out."
