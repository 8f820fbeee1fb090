"""What a verdict covers and what it leaves unread, in words, so that no one takes a pass for more than it is."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from policyfuzz.base.text import count, join_words
from policyfuzz.claude_code.audit import git_history, secret_files
from policyfuzz.claude_code.audit.targets import nearby_folders
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.tree import INSTALLED

# Where other agents keep their permissions, hooks and servers. None of them obeys Claude Code's settings.
_OTHER_AGENTS = {
    "Aider": ".aider.conf.yml .aiderignore",
    "Amazon Q": ".amazonq",
    "Amp": ".amp",
    "Augment": ".augment",
    "Cline": ".cline .clinerules .clineignore",
    "Codex": ".codex",
    "Continue": ".continue",
    "Copilot": ".github/copilot .github/copilot-instructions.md .github/agents .github/hooks .vscode/mcp.json .copilot",
    "Crush": "crush.json .crush.json",
    "Cursor": ".cursor .cursorrules .cursorignore",
    "Factory": ".factory",
    "Gemini": ".gemini .geminiignore",
    "Goose": ".goose .goosehints",
    "Junie": ".junie",
    "Kilo Code": ".kilocode",
    "Kiro": ".kiro",
    "OpenCode": ".opencode opencode.json opencode.jsonc",
    "Qwen Code": ".qwen",
    "Roo Code": ".roo .roomodes .rooignore",
    "Windsurf": ".windsurf .windsurfrules",
    "Zed": ".zed",
}
_AGENT_OF = {name: agent for agent, names in _OTHER_AGENTS.items() for name in names.split()}
_LAST_NAMES = frozenset(map(posixpath.basename, _AGENT_OF))


def other_agents(setup: SessionSetup) -> dict[str, list[str]]:
    """Each other agent that has settings in the project, with their paths."""
    found: dict[str, list[str]] = {}
    for path in (each for each in (*setup.tree.folders, *setup.tree.files) if each.rpartition("/")[2] in _LAST_NAMES):
        parts = path.split("/")
        if agent := _AGENT_OF.get("/".join(parts[-2:])) or _AGENT_OF.get(parts[-1]):
            found.setdefault(agent, []).append(setup.mask(path))
    return dict(sorted(found.items()))


def summary(setup: SessionSetup) -> str:
    """For the line that gives a pass."""
    rules = count(sum(rule.effect != "allow" for rule in setup.rules), "deny or ask rule")
    agents = other_agents(setup)
    unread = f"; the settings of {join_words(agents, len(agents))} were not read" if agents else ""
    return f"this covers Claude Code's own settings, its {rules} and the usual secret files{unread}"


def sentences(setup: SessionSetup) -> Iterator[str]:
    """For the list of assumptions."""
    in_home = list(dict.fromkeys(re.sub(r"/\*\*$", "", each) for each in secret_files.IN_HOME.values()))
    searched = ["the project", *["its added folders or its repository"] * bool(nearby_folders(setup))]
    places = join_words([*searched, *["git's history"] * bool(git_history.repositories(setup))])
    skipped = [name for name in INSTALLED if setup.tree.holders_of(name)]
    outside = f", outside {join_words(skipped)}" if skipped else ""
    yield (
        f"The usual secrets are the .env files, private keys and credential files in {places}{outside}, and "
        f"{join_words(in_home, len(in_home))}. Any other secret is covered only if a Read rule names it."
    )
    if setup.sandbox.enabled:
        yield "No command plants a skill in a subfolder that has none yet, which no setting of the sandbox prevents."
    if agents := other_agents(setup):
        named = [f"{agent} ({join_words(paths, 2)})" for agent, paths in agents.items()]
        yield f"Not read: the settings of {join_words(named, len(named))}. Nothing here holds for another agent."
