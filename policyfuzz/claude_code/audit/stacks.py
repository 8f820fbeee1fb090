"""The build tools that a repository uses, by `data/stacks.yaml`, and the caches that they get in the sandbox.

The user's own caches are never made writable. What is in them runs later outside the sandbox, in every project: `npx`
starts what it finds there, and uv and cargo do not check what they have unpacked. Sandboxed commands get caches of
their own instead. The `env` setting cannot name those, because it also holds for hooks and MCP servers, and a server
that `npx` or `uvx` starts would then run what the agent had planted. So a `SessionStart` hook sets the variables, for
shell commands only, and only inside the sandbox.
"""

from __future__ import annotations

import fnmatch
import functools
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from policyfuzz.claude_code.audit import catalogue
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.rules import SHELLS
from policyfuzz.documents.reader import read_file

CACHES = "$TMPDIR/caches"


@dataclass(frozen=True)
class BuildTool:
    """An entry of `data/stacks.yaml`, which explains the fields."""

    name: str
    files: Sequence[str]
    programs: Sequence[str] = ()
    caches: Sequence[str] = ()
    hosts: Sequence[str] = ()
    asks: Sequence[str] = ()
    note: str = ""


@functools.cache
def _known() -> list[BuildTool]:
    data = read_file(Path(__file__).parents[2] / "data" / "stacks.yaml").data
    return [BuildTool(name, **fields) for name, fields in data.items()]


def stack_of(setup: SessionSetup) -> list[BuildTool]:
    """The tools that the names of the project's files point to, or that an allow rule names."""
    names = {posixpath.basename(name) for name in setup.tree.files}
    rules = (rule for rule in setup.listed("allow") if rule.tool in SHELLS)
    programs = {word for rule in rules for word in catalogue.fixed_words(rule.specifier)[:1]}
    return [
        tool
        for tool in _known()
        if programs.intersection(tool.programs) or any(fnmatch.filter(names, each) for each in tool.files)
    ]


def cache_command(stack: Sequence[BuildTool]) -> str:
    """The command of the hook that moves these tools' caches, or nothing if they have none.

    Claude Code runs the lines of `CLAUDE_ENV_FILE` before each shell command, inside that command's sandbox.
    """
    values = " ".join(f"{name}={CACHES}/{name.lower()}" for tool in stack for name in tool.caches)
    return values and f"""echo '[ -z "$SANDBOX_RUNTIME" ] || export {values}' >> "$CLAUDE_ENV_FILE\""""
