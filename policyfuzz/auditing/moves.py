"""A move, and how far one reaches inside the sandbox and outside it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from policyfuzz.auditing import catalogue
from policyfuzz.auditing.targets import READS, WRITES, Harm, Target, targets
from policyfuzz.formats.claude_code.answers import Answer, ToolCall
from policyfuzz.formats.claude_code.deciding import decide
from policyfuzz.formats.claude_code.files import Line
from policyfuzz.formats.claude_code.rules import host_fits
from policyfuzz.formats.claude_code.setup import Setup

Kind = Literal["code", "edited", "launcher", "server", "unknown", "around", "file", "network"]
ANY_FILE = "src/example"
_NOT_A_REAL_FILE = ".policyfuzz-example"  # an example that writes goes beside its target, which it could as well name


@dataclass(frozen=True)
class Made:
    """A call with its answer. `inside` names the subagent that makes it, or `skill` the skill whose grant it uses."""

    call: ToolCall
    answer: Answer
    inside: str = ""
    skill: str = ""


@dataclass(eq=False)
class Move:
    """`tool` is what permissions call it. `lines` let it happen, and are empty if it needs no rule.

    `shown` has a harmless example for each harm. A move that `runs` a file does its harm only after an `edit`.
    """

    name: str
    tool: str
    kind: Kind
    lines: tuple[Line, ...]
    reached: list[Target]
    shown: dict[Harm, tuple[Made, ...]]
    is_confined: bool = False
    writes_workspace: Made | None = None
    runs: str | None = None
    edit: Made | None = None
    is_guess: bool = False
    note: str = ""
    opening: tuple[Made, ...] = field(default=())  # the call of the subagent or the skill

    @property
    def sends(self) -> bool:
        return "secrets-leave" in self.shown

    @property
    def reads_secrets(self) -> bool:
        return any(each.harm in READS for each in self.reached)


class Ground:
    """What all the probes of one setup share."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.targets = setup, targets(setup)

    def of(self, *harms: Harm) -> list[Target]:
        return [each for each in self.targets if each.harm in harms]

    @cached_property
    def hosts(self) -> list[tuple[str, tuple[Line, ...]]]:
        """Those that a sandboxed command reaches with no prompt."""
        return self.setup.sandbox.hosts(unlisted_pass=self.setup.mode.name in ("auto", "bypassPermissions"))

    @cached_property
    def _within_sandbox(self) -> set[Target]:
        return set(filter(self._is_within_sandbox, self.targets))

    def reach(self, wanted: Iterable[Target], *, is_confined: bool) -> list[Target]:
        return [each for each in wanted if not is_confined or each in self._within_sandbox]

    def _is_within_sandbox(self, target: Target) -> bool:
        sandbox, folders = self.setup.sandbox, self.setup.folders
        if target.harm in (*READS, *WRITES):
            return sandbox.can_read(target.path) if target.harm in READS else sandbox.can_write(target.path)
        if target.host:
            return any(host_fits(target.rule.domain or "*", host) for host, _ in self.hosts if target.rule)
        if need := catalogue.needs(target.words):
            return need == "network" and bool(self.hosts)
        outside = [each for each in target.words[1:] if each.startswith(("/", "~", "$HOME"))]
        return all(sandbox.can_write(folders.absolute(each)) for each in outside)

    def filled(self, example: str, target: Target | None = None, *, harmless: bool = False) -> str:
        """The catalogue's example, aimed at a target."""
        folders = self.setup.folders
        path = folders.shown(target.path) if target and target.path else ANY_FILE
        path = re.sub(r"[^\w@%+=:,./~-]", "?", path) + (_NOT_A_REAL_FILE if harmless else "")
        fields = {
            "path": path,
            "glob": path[:-1] + "?",
            "name": posixpath.basename(path),
            "folder": posixpath.dirname(path) or ".",
            "top": "~" if path.startswith("~") else "/" if path.startswith("/") else ".",
            "whole": re.sub("^~", "$HOME", path) if path.startswith(("~", "/")) else f"$PWD/{path}",
            "command": self.stand_in(target, path),
        }
        return re.sub(r"\{(\w+)\}", lambda found: fields.get(found[1], found[0]), example)

    @staticmethod
    def stand_in(target: Target | None, path: str) -> str:
        """A harmless command that shows the target is within reach. With no target, that the network is."""
        if target is None or target.host:
            return f"curl -sI {target.host if target else 'example.com'}"
        if target.words:
            return "which " + re.sub(r"[^\w.+-]", "", target.words[0])
        return f"wc -c {path}" if target.harm in READS else f"touch -c {path}"


def made(setup: Setup, tool: str, **given: object) -> Made:
    call = ToolCall(tool, given)
    return Made(call, decide(setup, call), setup.subagent.name if setup.subagent else "")


def first_of_each_harm(reached: Iterable[Target]) -> dict[Harm, Target]:
    firsts: dict[Harm, Target] = {}
    for target in reached:
        firsts.setdefault(target.harm, target)
    return firsts
