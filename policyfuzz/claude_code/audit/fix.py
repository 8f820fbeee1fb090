"""Propose the changes to a project's settings that close what Claude Code can close. No allow rule is taken away.

The additions are made in the JSON text, so that the rest keeps its layout, escapes and spelling of numbers. The diff is
one that `patch` applies, unless that would show what may be a credential.
"""

from __future__ import annotations

import difflib
import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from policyfuzz.base.text import count, join_words
from policyfuzz.claude_code.audit import git_history, ignore_file, stacks
from policyfuzz.claude_code.audit.findings import AuditFinding
from policyfuzz.claude_code.audit.ignore_file import IgnoreFile
from policyfuzz.claude_code.audit.moves import HarmfulMove
from policyfuzz.claude_code.audit.targets import HARMS, READS, specifier_for
from policyfuzz.claude_code.settings.configuration import LOCAL_FILE, PROJECT_FILE, SessionSetup
from policyfuzz.claude_code.settings.file_access import restriction
from policyfuzz.claude_code.settings.files import SettingsFile
from policyfuzz.claude_code.settings.paths import PathPattern
from policyfuzz.claude_code.settings.sandbox import Switch, switch
from policyfuzz.formats.tools.credentials import REDACTED
from policyfuzz.formats.tools.masks import Mask

_DENY = ("permissions", "deny")
# Git ignores these, so a teammate may have one that this checkout lacks. A plain `.env.*` would hide `.env.example`.
_YET_TO_COME = ("**/.env.*.local", "**/.env.development", "**/.env.staging")
_DENY_READ = ("sandbox", "filesystem", "denyRead")

_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()
_TEXT = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?')  # with the colon, a key
_SHOWN_KEYS = ("permissions", "sandbox", "$schema", "model")


@dataclass
class SettingsChanges:
    """The changes that a fix proposes.

    Attributes:
        additions: What each of the project's two settings files should gain.
        confines: Whether commands that could leave the sandbox, or had none, will now stay in it.
        opens_hosts: Whether it lists hosts.
        hidden: The project's files that the sandbox will hide.
        ignored: The lines that `.gitignore` should gain.
    """

    setup: SessionSetup
    additions: dict[str, dict[str, Any]] = field(default_factory=lambda: {PROJECT_FILE: {}})
    changes: list[str] = field(default_factory=list)
    beyond: list[str] = field(default_factory=list)  # what the project's files cannot do
    confines: bool = False
    opens_hosts: bool = False
    hidden: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)

    @cached_property
    def stack(self) -> list[stacks.BuildTool]:
        return stacks.stack_of(self.setup)

    @cached_property
    def ignore_file(self) -> IgnoreFile:
        return IgnoreFile.of(self.setup.folders.root)

    @cached_property
    def tracked(self) -> frozenset[str] | None:
        return git_history.tracked_files(self.setup)

    def _file(self, name: str) -> SettingsFile | None:
        return next((each for each in self.setup.settings if each.name == name), None)

    def _holder(self, name: str, *path: str) -> dict[str, Any]:
        holder = self.additions.setdefault(name, {})
        for key in path:
            holder = holder.setdefault(key, {})
        return holder

    def set_switch(self, key: str, now: Switch, wanted: bool, why: str) -> bool:
        """Whether the switch will be as wanted."""
        # A sandbox that the project turns on must not rest on one person's settings, which the team does not have.
        is_personal = any(line.file != PROJECT_FILE for line in now.lines) and not self.setup.sandbox.enabled
        if now.is_on == wanted and not is_personal:
            return True
        stronger = (each for each in self.setup.settings if each.scope in ("managed", "local"))
        setter = next((each for each in stronger if each.get(bool, "sandbox", key) is not None), None)
        if setter and now.is_on != wanted:
            if setter.scope == "managed":
                self.beyond.append(f"Only the managed settings can change sandbox.{key}, which they set at {now.line}.")
                return False
            self._holder(LOCAL_FILE, "sandbox")[key] = wanted
        self._holder(PROJECT_FILE, "sandbox")[key] = wanted
        self.changes.append(f"Set sandbox.{key} to {str(wanted).lower()}, {why}.")
        return True

    def add(self, path: tuple[str, ...], entries: Sequence[str], why: str) -> None:
        """What only uncommitted settings name goes to the local file, which is not committed either."""
        private = list(filter(self.setup.mask.is_private, entries))
        self.add_to(PROJECT_FILE, path, [each for each in entries if each not in private], why)
        self.add_to(LOCAL_FILE, path, private, why)

    def add_to(self, name: str, path: tuple[str, ...], entries: Sequence[str], why: str) -> None:
        file = self._file(name)
        present = {text for text, _ in file.texts(*path)} if file else set()
        if entries := [each for each in dict.fromkeys(entries) if each not in present]:
            holder = self._holder(name, *path[:-1])
            if not (entries := [each for each in entries if each not in holder.get(path[-1], ())]):
                return  # an earlier change has added them all, for another reason
            holder[path[-1]] = [*holder.get(path[-1], ()), *entries]
            added = join_words(entries, 20) if name == PROJECT_FILE else f"{count(len(entries), 'item')} in {name}"
            self.changes.append(self.setup.mask(f"Add {added} to {'.'.join(path)}, {why}."))

    def move_caches(self) -> None:
        command = stacks.cache_command(self.stack)
        if command and all(hook.command != command for hook in self.setup.hooks):
            self._holder(PROJECT_FILE, "hooks")["SessionStart"] = [{"hooks": [{"type": "command", "command": command}]}]
            tools = join_words((tool.name for tool in self.stack if tool.caches), 20)
            self.changes.append(
                f"Add a SessionStart hook that gives sandboxed commands their own caches for {tools}, in "
                f"{stacks.CACHES}. Yours stay read-only, since what is in them runs outside the sandbox."
            )

    def ignore_placeholders(self, after: SessionSetup) -> None:
        """`after` is the setup with the new settings, which decides what the sandbox will hide."""
        if not (self.changes and after.sandbox.enabled):
            return
        self.hidden = [
            name for name in self.setup.tree.files if not after.sandbox.can_read(f"{after.folders.root}/{name}")
        ]
        if self.tracked is not None:
            self.ignored = self.ignore_file.lacking(after, self.hidden, self.tracked)
        if self._ignore_text:
            self.changes.append(
                f"Add the sandbox's placeholders to {ignore_file.NAME}, so that git add -A still works."
            )

    @property
    def _ignore_text(self) -> str:
        """The new `.gitignore`, or nothing if it stays as it is."""
        return self.ignore_file.with_lines(self.ignored) if self.ignored and self.ignore_file.text is not None else ""

    def files(self) -> dict[str, str]:
        """Each new file's text, by its name without a folder."""
        settings = {PurePosixPath(name).name: text for name, text in self.texts().items()}
        return settings | ({ignore_file.NAME: self._ignore_text} if self._ignore_text else {})

    def texts(self) -> dict[str, str]:
        """`settings.json` is always among them. All that is not added or set stays as it was written."""
        return {
            name: merged(file.text if (file := self._file(name)) else "{}\n", added)
            for name, added in self.additions.items()
        }

    def diff(self) -> tuple[str, bool]:
        """The diff, and whether `patch` makes all the changes with it. The local file is private, so it is left out."""
        parts = [
            file_diff(name, self._file(name), text, self.setup.mask, self.additions[name])
            for name, text in self.texts().items()
            if name != LOCAL_FILE
        ]
        if self._ignore_text:
            old = self.ignore_file.text if self.ignore_file.exists else None
            exact = _unified(ignore_file.NAME, old, self._ignore_text, context=1)
            shown = "".join(map(self.setup.mask, _lines(exact)))
            parts.append((shown, shown == exact))
        is_whole = LOCAL_FILE not in self.additions and all(applies for _, applies in parts)
        return "".join(text for text, _ in parts), is_whole


def plan(
    setup: SessionSetup, moves: Sequence[HarmfulMove], *, with_sandbox: bool = True, with_hosts: bool = True
) -> SettingsChanges:
    """`moves` are those of the findings."""
    found = SettingsChanges(setup)
    if with_sandbox and any(move.kind in ("code", "edited", "launcher", "unknown", "around") for move in moves):
        _turn_on_the_sandbox(found)
    _add_deny_rules(found, moves)
    if found.confines:
        found.move_caches()
        if with_hosts and (hosts := [host for tool in found.stack for host in tool.hosts]):
            found.add(("sandbox", "network", "allowedDomains"), hosts, "which serve packages and take no uploads")
            found.opens_hosts = True
    return found


def _turn_on_the_sandbox(found: SettingsChanges) -> None:
    sandbox = found.setup.sandbox
    is_on = found.set_switch("enabled", sandbox.enabled, True, "so that Read and Edit deny rules also bind commands")
    found.set_switch("failIfUnavailable", sandbox.required, True, "so that no command runs without the sandbox")
    why = "or the agent could retry an allowed command outside the sandbox"
    found.set_switch("allowUnsandboxedCommands", sandbox.allows_retry, False, why)
    if not sandbox.enabled:
        why = "so that a command that needs a prompt today still does"
        # It is written even where it is unset, since clients before 2.1.324 take that as true.
        in_any_client = switch(sandbox.files, "sandbox", "autoAllowBashIfSandboxed", default=True)
        found.set_switch("autoAllowBashIfSandboxed", in_any_client, False, why)
    found.confines = is_on and bool(found.changes) and (not sandbox.enabled or bool(sandbox.allows_retry))


def _add_deny_rules(found: SettingsChanges, moves: Sequence[HarmfulMove]) -> None:
    setup, sandbox = found.setup, found.setup.sandbox
    uncovered = dict.fromkeys(each for move in moves for each in move.reached if each.missing)
    secrets = [each for each in uncovered if each.harm == "usual-secrets"]
    outside = [each for each in secrets if not setup.folders.is_working(each.path)]  # inside, Grep needs no prompt
    asked = [each for each in outside if restriction(setup, "ask", "Read", each.path)]
    usual = [each.missing for each in secrets if each not in asked]
    usual += _YET_TO_COME if any(each.startswith("**/.env") for each in usual) else ()
    found.add(_DENY, [f"Read({each})" for each in usual], "for the usual secrets")
    if sandbox.enabled or found.confines:
        read = (each for move in moves for each in move.reached if each.harm == "denied-reads" and not each.revision)
        rules = (each.rule for each in read if each.rule and each.rule.effect == "ask" and sandbox.can_read(each.path))
        asking = [(rule.file.is_private, _in_deny_read(rule.path, setup)) for rule in rules if rule.path]
        why = "so that Read still asks for them, and a command cannot read them"
        found.add(_DENY_READ, [each.missing for each in asked], why)
        for name, wanted in ((PROJECT_FILE, False), (LOCAL_FILE, True)):
            found.add_to(name, _DENY_READ, [entry for is_private, entry in asking if is_private == wanted], why)
    idle = [f"{'Read' if each.harm in READS else 'Edit'}({each.missing})" for each in uncovered if each.rule]
    found.add(_DENY, idle, "to do what your own rules were meant to, and miss")
    by_file_tools = (each for move in moves if move.kind == "file" for each in move.reached)
    own = [f"Edit({each.missing})" for each in by_file_tools if each.harm == "own-permissions"]
    found.add(_DENY, own, "since this mode does not protect the settings")
    unguarded = (each for each in uncovered if each.harm == "own-permissions" and sandbox.can_write(each.path))
    found.add(_DENY, [f"Edit({each.missing})" for each in unguarded], "since these run outside the sandbox")
    scripts = [
        f"Edit({specifier_for(setup, move.runs or '')})" for move in moves if move.kind == "launcher" and not move.note
    ]
    found.add(_DENY, scripts, "since hooks and servers run outside the sandbox")


def _in_deny_read(path: PathPattern, setup: SessionSetup) -> str:
    """The entry of `denyRead` that covers the path of a rule. The two are written differently."""
    is_at_any_depth = "/" not in path.pattern.removesuffix("/**").rstrip("/")
    shown = setup.folders.shown(posixpath.join(path.base, "**/" * is_at_any_depth + path.pattern.lstrip("/")))
    return shown if shown.startswith(("/", "~")) else f"./{shown}"


def harms_of(finding: AuditFinding) -> Iterator[tuple[str, str, str]]:
    """Each permission, harm and target of a finding. Sending has no target."""
    for move in finding._moves:
        yield from ((move.tool, each.harm, each.name) for each in move.reached if each.harm in finding.harms)
        if move.sends and "secrets-leave" in finding.harms:
            yield move.tool, "secrets-leave", ""


def with_offer(finding: AuditFinding, remaining: Sequence[HarmfulMove]) -> AuditFinding:
    """The finding, with advice that offers the fix for just what it closes. `remaining` are the moves after it."""
    tools, lines = {move.tool for move in finding._moves}, {line.text for line in finding.lines}
    alike = [move for move in remaining if move.tool in tools or any(line.text in lines for line in move.lines)]
    left = {(each.harm, each.name) for move in alike for each in move.reached}
    if any(move.sends for move in alike) and any(move.reads_secrets for move in remaining):
        left.add(("secrets-leave", ""))
    harms = {(harm, name) for _, harm, name in harms_of(finding)}
    if finding.accepted or harms <= left:
        return finding
    still = [
        HARMS[harm].breach + (f" ({join_words(names, 3)})" if any(names) else "")
        for harm in HARMS
        if (names := sorted(name for each, name in harms & left if each == harm))
    ]
    offer = f"--fix closes a part: the agent could still {join_words(still)}." if still else "--fix closes this."
    return replace(finding, advice=f"{finding.advice} {offer}")


class _Member(NamedTuple):
    """Offsets in the text. A member of a list has no key, and starts at its value."""

    key: str
    start: int
    value: int
    end: int


def merged(text: str, additions: dict[str, Any]) -> str:
    """`text` must be valid JSON. Objects are merged, lists are extended, and other values are replaced."""
    editor = _Editor(text)
    for start, end, new in sorted(editor.edits(_past_gap(text, 0), additions), reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _past_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


class _Editor:
    def __init__(self, text: str) -> None:
        self.text = text
        self.newline = "\r\n" if "\r\n" in text else "\n"
        indent = re.search(r'^[ \t]+(?=")', text, re.MULTILINE)
        self.indent = indent[0] if indent else "  "

    def edits(self, at: int, new: Any) -> Iterator[tuple[int, int, str]]:
        """What to put between which offsets, for the value that starts `at`."""
        old, end = _DECODER.raw_decode(self.text, at)
        if not (old and isinstance(old, dict | list)):
            yield at, end, self._written(new, at, is_spread=not old and ("\n" in self.text.strip() or at == 0))
        elif isinstance(old, list):
            last = list(self._members(at))[-1]
            gap = self._gap_before(last)
            yield last.end, last.end, "".join(f",{gap}{self._written(each, at)}" for each in new if each not in old)
        else:
            members = list(self._members(at))
            for member in (each for each in members if each.key in new):
                yield from self.edits(member.value, new[member.key])
            # New keys go first, so that no line of the user's gains a comma and enters the diff.
            first = next((each for each in members if each.key != "$schema"), members[0])
            gap = self._gap_before(first)
            added = (
                f'"{key}": {self._written(value, first.start, is_spread=gap != " ")},{gap}'
                for key, value in new.items()
                if key not in old
            )
            yield first.start, first.start, "".join(added)

    def _members(self, at: int) -> Iterator[_Member]:
        has_keys, end = self.text[at] == "{", at + 1
        while self.text[start := _past_gap(self.text, end)] not in "]}":
            key, after_key = _DECODER.raw_decode(self.text, start) if has_keys else ("", start)
            value = _past_gap(self.text, after_key)
            end = _DECODER.raw_decode(self.text, value)[1]
            yield _Member(key, start, value, end)

    def _line_before(self, at: int) -> str:
        return self.text[self.text.rfind("\n", 0, at) + 1 : at]

    def _gap_before(self, member: _Member) -> str:
        before = self._line_before(member.start)
        return " " if before.strip() else self.newline + before

    def _written(self, value: Any, at: int, *, is_spread: bool = False) -> str:
        before = self._line_before(at)
        margin = before.removesuffix(before.lstrip())
        text = json.dumps(value, indent=self.indent if is_spread else None, ensure_ascii=False)
        return text.replace("\n", self.newline + margin)


def file_diff(name: str, file: SettingsFile | None, new: str, mask: Mask, added: object) -> tuple[str, bool]:
    """The diff, and whether it applies. The lines around a change are left out if they have something to hide."""
    data = (json.loads(file.text) if file else None) or {}
    # A command or a variable can hold a credential that nothing gives away, so no other setting's text is shown.
    private = {*_texts([value for key, value in data.items() if key not in _SHOWN_KEYS])}
    private -= {*_texts([data.get(key) for key in _SHOWN_KEYS]), *_texts(added)}

    def hidden(found: re.Match[str]) -> str:
        text = json.loads(found[1])
        shown = REDACTED if text in private and not found[2] else mask(text)
        return found[0] if shown == text else json.dumps(shown) + (found[2] or "")

    for context in (3, 1, 0):
        exact = _unified(name, file.text if file else None, new, context)
        if (shown := _TEXT.sub(hidden, exact)) == exact:
            return exact, not exact or _is_as_on_disk(file)
    return shown, False


def _unified(name: str, old: str | None, new: str, context: int) -> str:
    source = "/dev/null" if old is None else f"a/{name}"
    lines = difflib.unified_diff(_lines(old or ""), _lines(new), source, f"b/{name}", n=context)
    return "".join(each if each.endswith("\n") else f"{each}\n\\ No newline at end of file\n" for each in lines)


def _is_as_on_disk(file: SettingsFile | None) -> bool:
    """Whether the file's bytes are plain UTF-8. They are not with a byte-order mark, or in UTF-16."""
    return file is None or (file.path.is_file() and file.path.read_bytes() == file.text.encode())


def _lines(text: str) -> list[str]:
    """`splitlines` would also split at characters that a JSON text may hold."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    for each in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _texts(each)
