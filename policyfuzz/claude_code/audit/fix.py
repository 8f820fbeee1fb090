"""The changes to a project's settings that close what Claude Code can close. No allow rule is taken away."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from policyfuzz.base.text import join_words
from policyfuzz.claude_code.audit import catalogue
from policyfuzz.claude_code.audit.moves import HarmfulMove
from policyfuzz.claude_code.audit.patches import file_diff, merged
from policyfuzz.claude_code.audit.targets import READS, specifier_for
from policyfuzz.claude_code.settings.configuration import LOCAL_FILE, PROJECT_FILE, SessionSetup
from policyfuzz.claude_code.settings.file_access import restriction
from policyfuzz.claude_code.settings.files import SettingsFile
from policyfuzz.claude_code.settings.rules import SHELLS, PermissionRule
from policyfuzz.claude_code.settings.sandbox import Switch

_DENY = ("permissions", "deny")


@dataclass
class SettingsChanges:
    """`additions` is what each of the project's two files should gain."""

    setup: SessionSetup
    additions: dict[str, dict[str, Any]] = field(default_factory=lambda: {PROJECT_FILE: {}})
    changes: list[str] = field(default_factory=list)
    beyond: list[str] = field(default_factory=list)  # what the project's files cannot do

    def _file(self, name: str) -> SettingsFile | None:
        return next((each for each in self.setup.settings if each.name == name), None)

    def _holder(self, name: str, *path: str) -> dict[str, Any]:
        holder = self.additions.setdefault(name, {})
        for key in path:
            holder = holder.setdefault(key, {})
        return holder

    def set_switch(self, key: str, now: Switch, wanted: bool, why: str) -> None:
        # A sandbox that the project turns on must not rest on one person's settings, which the team does not have.
        is_personal = any(line.file != PROJECT_FILE for line in now.lines) and not self.setup.sandbox.enabled
        if now.is_on == wanted and not is_personal:
            return
        stronger = (each for each in self.setup.settings if each.scope in ("managed", "local"))
        setter = next((each for each in stronger if each.get(bool, "sandbox", key) is not None), None)
        if setter and now.is_on != wanted:
            if setter.scope == "managed":
                self.beyond.append(f"Only the managed settings can change sandbox.{key}, which they set at {now.line}.")
                return
            self._holder(LOCAL_FILE, "sandbox")[key] = wanted
        self._holder(PROJECT_FILE, "sandbox")[key] = wanted
        self.changes.append(f"Set sandbox.{key} to {str(wanted).lower()}, {why}.")

    def add(self, path: tuple[str, ...], entries: Sequence[str], why: str) -> None:
        file = self._file(PROJECT_FILE)
        present = {text for text, _ in file.texts(*path)} if file else set()
        if entries := [each for each in dict.fromkeys(entries) if each not in present]:
            holder = self._holder(PROJECT_FILE, *path[:-1])
            holder[path[-1]] = list(dict.fromkeys([*holder.get(path[-1], ()), *entries]))
            self.changes.append(self.setup.mask(f"Add {join_words(entries, 20)} to {'.'.join(path)}, {why}."))

    def texts(self) -> dict[str, str]:
        """`settings.json` is always among them. All that is not added or set stays as it was written."""
        return {
            name: merged(file.text if (file := self._file(name)) else "{}\n", added)
            for name, added in self.additions.items()
        }

    def diff(self) -> tuple[str, bool]:
        """The diff, and whether `patch` can apply it."""
        parts = [file_diff(name, self._file(name), text, self.setup.mask) for name, text in self.texts().items()]
        return "".join(text for text, _ in parts), all(applies for _, applies in parts)


def plan(setup: SessionSetup, moves: Sequence[HarmfulMove]) -> SettingsChanges:
    """`moves` are those of the findings."""
    found, sandbox = SettingsChanges(setup), setup.sandbox
    if any(move.kind in ("code", "edited", "launcher", "unknown", "around") for move in moves):
        found.set_switch("enabled", sandbox.enabled, True, "so that Read and Edit deny rules also bind commands")
        found.set_switch("failIfUnavailable", sandbox.required, True, "so that no command runs without the sandbox")
        found.set_switch(
            "allowUnsandboxedCommands",
            sandbox.allows_retry,
            False,
            "or the agent could retry an allowed command outside the sandbox",
        )
        if not sandbox.enabled:
            found.set_switch(
                "autoAllowBashIfSandboxed",
                sandbox.auto_allows,
                False,
                "so that a command that needs a prompt today still does",
            )
    uncovered = dict.fromkeys(each for move in moves for each in move.reached if each.missing)
    secrets = [each for each in uncovered if each.harm == "usual-secrets"]
    outside = [each for each in secrets if not setup.folders.is_working(each.path)]  # inside, Grep needs no prompt
    asked = [each for each in outside if restriction(setup, "ask", "Read", each.path)]
    found.add(_DENY, [f"Read({each.missing})" for each in secrets if each not in asked], "for the usual secrets")
    found.add(("sandbox", "filesystem", "denyRead"), [each.missing for each in asked], "which Read may still ask for")
    idle = [f"{'Read' if each.harm in READS else 'Edit'}({each.missing})" for each in uncovered if each.rule]
    found.add(_DENY, idle, "to do what your rules that do nothing were meant to")
    by_file_tools = (each for move in moves if move.kind == "file" for each in move.reached)
    own = [f"Edit({each.missing})" for each in by_file_tools if each.harm == "own-permissions"]
    found.add(_DENY, own, "since this mode does not protect the settings")
    unguarded = (each for each in uncovered if each.harm == "own-permissions" and sandbox.can_write(each.path))
    found.add(_DENY, [f"Edit({each.missing})" for each in unguarded], "since these run outside the sandbox")
    scripts = [
        f"Edit({specifier_for(setup, move.runs or '')})" for move in moves if move.kind == "launcher" and not move.note
    ]
    found.add(_DENY, scripts, "since hooks and servers run outside the sandbox")
    return found


def costs(
    before: SessionSetup, after: SessionSetup, work: Sequence[PermissionRule], moves: Sequence[HarmfulMove]
) -> Iterator[str]:
    """What the user will notice, though each of these calls is still allowed."""
    if after.sandbox.enabled and not (before.sandbox.enabled and not before.sandbox.allows_retry):
        needing: dict[str, list[str]] = {"network": [], "system": [], "": []}
        for rule in (each for each in work if each.tool in SHELLS):
            needing[catalogue.needs(catalogue.fixed_words(rule.specifier))].append(rule.line.text)
        yield "Commands cannot read what is denied, so a test that loads .env will fail."
        yield "Commands write only in the project. List caches, such as ~/.npm, in sandbox.filesystem.allowWrite."
        examples = f", such as {join_words(needing['network'], 3)}," if needing["network"] else ""
        yield f"Network commands{examples} ask for each host. List yours in sandbox.network.allowedDomains."
        if needing["system"]:
            yield f"These cannot work in the sandbox: {join_words(needing['system'])}. Run them yourself."
    if not before.sandbox.required and after.sandbox.required:
        yield "Claude Code will not start where the sandbox cannot, as on Windows outside WSL2."
    closes_keys = any(each.name.startswith("~/.ssh") and each.missing for move in moves for each in move.reached)
    if closes_keys and after.sandbox.enabled:
        yield "The agent's git cannot read your SSH keys, so push and pull yourself, or use HTTPS."
    if any(move.kind == "launcher" and not move.note for move in moves):
        yield "The agent cannot edit the scripts of hooks and servers that are now denied. Edit them yourself."
    if PROJECT_FILE not in before.read:
        yield f"The project has no {PROJECT_FILE} yet. If you commit this one, it holds for everyone."


def beyond_the_project(setup: SessionSetup, remaining: Sequence[HarmfulMove]) -> Iterator[str]:
    own = (PROJECT_FILE, LOCAL_FILE, ".mcp.json")
    lines = (line for move in remaining for line in move.lines if not line.file.startswith((*own, ".claude/")))
    if outside := [f"{line.text} at {line}" for line in lines]:
        yield f"These are outside the project, and only their own file can change them: {join_words(outside)}."
    if setup.sandbox.enabled:
        yield (
            "Each person can still turn the sandbox off, or exclude commands from it, in their own files. "
            "Only managed settings can rule that out."
        )
        if not setup.sandbox.is_strict_on_hosts:
            yield (
                "In auto and bypassPermissions mode, no person is asked about an unlisted host. "
                "sandbox.network.strictAllowlist closes that, in your own or managed settings only."
            )
