"""The changes to a project's settings that close what Claude Code can close. No allow rule is taken away."""

from __future__ import annotations

import copy
import difflib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from policyfuzz.auditing import catalogue
from policyfuzz.auditing.moves import Move
from policyfuzz.auditing.targets import READS
from policyfuzz.base.text import join_words
from policyfuzz.formats.claude_code.file_access import restriction
from policyfuzz.formats.claude_code.files import File
from policyfuzz.formats.claude_code.rules import SHELLS, Rule
from policyfuzz.formats.claude_code.sandbox import Switch
from policyfuzz.formats.claude_code.setup import LOCAL_FILE, PROJECT_FILE, Setup

_DENY = ("permissions", "deny")


@dataclass
class Plan:
    """`data` is what each of the project's two files should hold."""

    setup: Setup
    data: dict[str, dict[str, Any]] = field(default_factory=dict)
    changes: list[str] = field(default_factory=list)
    beyond: list[str] = field(default_factory=list)  # what the project's files cannot do

    def _file(self, name: str) -> File | None:
        return next((each for each in self.setup.settings if each.name == name), None)

    def _holder(self, name: str, *path: str) -> dict[str, Any]:
        file = self._file(name)
        holder = self.data.setdefault(name, copy.deepcopy(file.data) if file else {})
        for key in path:
            if not holder.get(key):  # it goes first, so that no line of the user's gains a comma and enters the diff
                others = {other: holder.pop(other) for other in list(holder) if other != key}
                holder.update({k: others.pop(k) for k in ["$schema"] if k in others} | {key: {}} | others)
            holder = holder[key]
        return holder

    def set_switch(self, key: str, now: Switch, wanted: bool, why: str) -> None:
        if now.is_on == wanted:
            return
        stronger = (each for each in self.setup.settings if each.scope in ("managed", "local"))
        setter = next((each for each in stronger if each.get(bool, "sandbox", key) is not None), None)
        if setter and setter.scope == "managed":
            self.beyond.append(f"Only the managed settings can change sandbox.{key}, which they set at {now.line}.")
            return
        self._holder(PROJECT_FILE, "sandbox")[key] = wanted
        if setter:
            self._holder(LOCAL_FILE, "sandbox")[key] = wanted
        self.changes.append(f"Set sandbox.{key} to {str(wanted).lower()}, {why}.")

    def add(self, path: tuple[str, ...], entries: Sequence[str], why: str) -> None:
        if entries := list(dict.fromkeys(entries)):
            holder = self._holder(PROJECT_FILE, *path[:-1])
            holder[path[-1]] = list(dict.fromkeys([*(holder.get(path[-1]) or ()), *entries]))
            self.changes.append(self.setup.mask(f"Add {join_words(entries, 20)} to {'.'.join(path)}, {why}."))

    def texts(self) -> dict[str, str]:
        """`settings.json` is always among them. A file that needs no change stays as it is."""
        self._holder(PROJECT_FILE)
        return {
            name: file.text if (file := self._file(name)) and file.data == data else self._laid_out(name, data)
            for name, data in self.data.items()
        }

    def _laid_out(self, name: str, data: dict[str, Any]) -> str:
        """As Claude Code writes it, with the file's own indentation and line ends."""
        old = file.text if (file := self._file(name)) else ""
        indent = re.search(r"^[ \t]+(?=\")", old, re.MULTILINE)
        text = json.dumps(data, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
        return text.replace("\n", "\r\n") if "\r\n" in old else text

    def diff(self) -> str:
        """Of the data in that layout, and with no lines around a change, since those may hold anything."""
        lines: list[str] = []
        for name, data in self.data.items():
            old = self._laid_out(name, file.data).splitlines() if (file := self._file(name)) else []
            new = self._laid_out(name, data).splitlines()
            lines += difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", n=0, lineterm="")
        return "".join(f"{self.setup.mask(line)}\n" for line in lines)


def plan(setup: Setup, moves: Sequence[Move]) -> Plan:
    """`moves` are those of the findings."""
    found, sandbox = Plan(setup), setup.sandbox
    if any(move.kind in ("code", "edited", "launcher", "unknown", "around") for move in moves):
        found.set_switch("enabled", sandbox.enabled, True, "so that deny rules hold for all that a command does")
        found.set_switch("failIfUnavailable", sandbox.required, True, "so that no command runs without it")
        found.set_switch(
            "allowUnsandboxedCommands", sandbox.allows_retry, False, "since an allow rule approves a retry outside"
        )
        if not sandbox.enabled:
            found.set_switch(
                "autoAllowBashIfSandboxed", sandbox.auto_allows, False, "so that what asks today still asks"
            )
    uncovered = dict.fromkeys(each for move in moves for each in move.reached if each.missing)
    secrets = [each for each in uncovered if each.harm == "usual-secrets"]
    asked = [each for each in secrets if restriction(setup, "ask", "Read", each.path)]
    found.add(_DENY, [f"Read({each.missing})" for each in secrets if each not in asked], "for the usual secrets")
    found.add(("sandbox", "filesystem", "denyRead"), [each.missing for each in asked], "which Read may still ask for")
    idle = [f"{'Read' if each.harm in READS else 'Edit'}({each.missing})" for each in uncovered if each.rule]
    found.add(_DENY, idle, "in place of rules that do nothing")
    by_file_tools = (each for move in moves if move.kind == "file" for each in move.reached)
    own = [f"Edit({each.missing})" for each in by_file_tools if each.harm == "own-permissions"]
    found.add(_DENY, own, "since this mode does not protect them")
    scripts = [f"Edit(/{move.runs})" for move in moves if move.kind == "launcher" and not move.note]
    found.add(_DENY, scripts, "which Claude Code runs outside the sandbox")
    return found


def costs(before: Setup, after: Setup, work: Sequence[Rule], moves: Sequence[Move]) -> Iterator[str]:
    """What the user will notice, though each of these calls is still allowed."""
    if after.sandbox.enabled and not (before.sandbox.enabled and not before.sandbox.allows_retry):
        needing: dict[str, list[str]] = {"network": [], "system": [], "": []}
        for rule in (each for each in work if each.tool in SHELLS):
            needing[catalogue.needs(catalogue.fixed_words(rule.specifier))].append(rule.line.text)
        yield "Commands write only in the project and cannot read what is denied, so a test cannot load a denied .env."
        examples = f", such as {join_words(needing['network'], 3)}," if needing["network"] else ""
        yield f"Network commands{examples} ask for each host. List yours in sandbox.network.allowedDomains."
        if needing["system"]:
            yield f"These cannot work in the sandbox: {join_words(needing['system'])}. Run them yourself."
    if not before.sandbox.required and after.sandbox.required:
        yield "Claude Code will not start where there is no sandbox, as on Windows outside WSL2."
    if any(each.name.startswith("~/.ssh") and each.missing for move in moves for each in move.reached):
        yield "git cannot read your SSH keys, so push and pull yourself, or use HTTPS."


def beyond_the_project(setup: Setup, remaining: Sequence[Move]) -> Iterator[str]:
    own = (PROJECT_FILE, LOCAL_FILE, ".mcp.json")
    lines = (line for move in remaining for line in move.lines if not line.file.startswith((*own, ".claude/")))
    if outside := [f"{line.text} at {line}" for line in lines]:
        yield f"These are outside the project, and only their own file can change them: {join_words(outside)}."
    if setup.sandbox.enabled:
        yield (
            "Anyone's local settings can turn the sandbox off, and their own can exclude commands from it. "
            "Only managed settings can rule that out."
        )
        if not setup.sandbox.is_strict_on_hosts:
            yield (
                "In auto and bypassPermissions mode, no person is asked about an unlisted host. "
                "sandbox.network.strictAllowlist closes that, in your own or managed settings only."
            )
