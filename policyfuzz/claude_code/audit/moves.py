"""A move, which is a way to do harm without a prompt, and which targets it reaches inside and outside the sandbox.

A move is *confined* if it runs in the sandbox and the settings leave no way out of that.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from policyfuzz.claude_code.audit import catalogue, git_history, private_moves
from policyfuzz.claude_code.audit.catalogue import Does
from policyfuzz.claude_code.audit.targets import (
    GUARDS,
    READS,
    WRITES,
    HarmId,
    ProtectedTarget,
    nearby_folders,
    stored_secrets,
    targets,
)
from policyfuzz.claude_code.settings.answers import CallAnswer, ToolCall
from policyfuzz.claude_code.settings.configuration import LOCAL_FILE, PROJECT_FILE, SessionSetup
from policyfuzz.claude_code.settings.decision import decide
from policyfuzz.claude_code.settings.files import Line, Remark
from policyfuzz.claude_code.settings.paths import is_under
from policyfuzz.claude_code.settings.rules import host_fits
from policyfuzz.claude_code.settings.tree import walk

MoveKind = Literal[
    "code", "edited", "launcher", "server", "unknown", "around", "file", "history", "network", "credential"
]
ANY_FILE = "src/example"
_NOT_A_REAL_FILE = "policyfuzz-example"


@dataclass(frozen=True)
class Made:
    """A call with its answer. `inside` names the subagent that makes it, or `skill` the skill whose grant it uses."""

    call: ToolCall
    answer: CallAnswer
    inside: str = ""
    skill: str = ""


@dataclass(eq=False)
class HarmfulMove:
    """The calls that one permission lets through for one purpose, such as reading files, and the targets they reach.

    `tool` is the name that the audit's project gives that permission. `lines` are the settings that allow the move, and
    are empty if it needs no rule. `shown` has harmless example calls for each harm. A move that `runs` a file of the
    project does its harm only after an `edit` has put the agent's code there.
    """

    name: str
    tool: str
    kind: MoveKind
    lines: tuple[Line, ...]
    reached: list[ProtectedTarget]
    shown: dict[HarmId, tuple[Made, ...]]
    is_confined: bool = False
    writes_workspace: Made | None = None
    runs: str | None = None
    edit: Made | None = None
    is_guess: bool = False
    note: str = ""
    opening: tuple[Made, ...] = ()  # the call of the subagent or the skill

    @property
    def sends(self) -> bool:
        return "secrets-leave" in self.shown

    @property
    def reads_secrets(self) -> bool:
        return any(each.harm in READS for each in self.reached)


class ProbeContext:
    """What every search for moves in one setup shares: the targets, their reach, and the `doubts` left undecided."""

    def __init__(self, setup: SessionSetup) -> None:
        nearby = {top: walk(top) for top in nearby_folders(setup)}
        self.setup, self.targets = setup, [private_moves.renamed(setup, each) for each in targets(setup, nearby)]
        self._treatments: dict[ProtectedTarget, tuple[object, ...]] = {}
        self.doubts: dict[Remark, None] = {}
        self._files_for: dict[tuple[Does, bool], list[ProtectedTarget]] = {}
        self._by_path: dict[str, list[ProtectedTarget]] = {}
        self._by_program: dict[str, list[ProtectedTarget]] = {}
        for target in self.targets:
            self._by_path.setdefault(target.path, []).append(target)
            self._by_program.setdefault(target.words[0] if target.words else "", []).append(target)
        for folder, reason in setup.tree.unsearched.items():
            self.doubt(self.place(folder), f"this folder was not searched for secrets and skills: {reason}")
        # Another user's folder, of which /tmp has many, is shut to the agent as well.
        if any(os.access(f"{top}/{each}", os.X_OK) for top, tree in nearby.items() for each in tree.unsearched):
            self.doubt(self.place("."), "an added folder, or the repository around this one, was not searched in full")
        self.in_history: list[ProtectedTarget] = []  # which only git reaches, so they are not among `targets`
        for repository in git_history.repositories(setup):
            try:
                self.in_history.extend(private_moves.renamed(setup, each) for each in stored_secrets(setup, repository))
            except git_history.HistoryError as error:
                folder = setup.folders.shown(repository) if is_under(repository, setup.folders.root) else "."
                place = self.place(posixpath.normpath(f"{folder}/.git"))
                self.doubt(place, f"git's history was not searched to its end for secrets: {error}")

    def place(self, name: str) -> Line:
        """A file or folder of the project that is no settings file, as the place of a remark."""
        shown = self.setup.mask(name or ".")
        return Line(shown, 1, shown, Path(self.setup.folders.root, name))

    def doubt(self, line: Line, message: str, hint: str = "") -> None:
        self.doubts[Remark(line, message, hint, is_doubt=True)] = None

    def of(self, *harms: HarmId) -> list[ProtectedTarget]:
        return [each for each in self.targets if each.harm in harms]

    def denied_commands(self, program: str) -> list[ProtectedTarget]:
        return self._by_program.get(program, []) if program else []

    def named_by(self, word: str) -> list[ProtectedTarget]:
        """The files that a command's word names, as in `.env`, `@.env`, `--file=.env` or `secrets/key`."""
        path = self.setup.folders.absolute(word.rpartition("=")[2].lstrip("@"))
        book = self.setup.book
        covering = {
            rule for effect in GUARDS for tool in ("Read", "Edit") for rule in book.for_path(effect, [tool], path)
        }
        return self._by_path.get(path) or [each for each in self.targets if covering and each.rule in covering]

    def files_for(self, does: Does, *, is_confined: bool) -> list[ProtectedTarget]:
        """The files that a command with this ability could harm. Removing a settings file counts: it lifts its deny
        rules.
        """
        if (does, is_confined) not in self._files_for:
            files = self.of(*READS) if does == "reads" else self.of(*WRITES)
            if does in ("removes", "changes"):
                settings = (PROJECT_FILE, LOCAL_FILE) if does == "removes" else ()
                files = [each for each in files if each.harm == "denied-changes" or each.name in settings]
                files = [each for each in files if self.setup.folders.is_working(each.path)]
            self._files_for[does, is_confined] = self.reach(files, is_confined=is_confined)
        return self._files_for[does, is_confined]

    def treatment(self, target: ProtectedTarget) -> tuple[object, ...]:
        """All that bears on whether a command may name this file, its folder or a wildcard that stands for it."""
        if target not in self._treatments:
            setup, path = self.setup, target.path
            folders = setup.folders
            spellings = (path, posixpath.dirname(path), folders.absolute(self.filled("{glob}", target)))
            self._treatments[target] = (
                target.harm,
                target in self._within_sandbox,
                os.path.lexists(path),
                folders.is_working(path),
                setup.fenced.is_working(path),
                folders.is_protected(path),
                folders.shown(path).startswith("~"),
                "/." in f"/{folders.shown(path)}",
                *(setup.book.effects_on(real) for each in spellings for real in folders.spellings(each)),
            )
        return self._treatments[target]

    def reach_of_code(self, *, is_confined: bool) -> tuple[list[ProtectedTarget], dict[HarmId, ProtectedTarget | None]]:
        """The targets that arbitrary code reaches, and one to show for each harm. Sending has no target, so it gets
        None.
        """
        return self._reach_of_code[is_confined]

    @cached_property
    def _reach_of_code(self) -> dict[bool, tuple[list[ProtectedTarget], dict[HarmId, ProtectedTarget | None]]]:
        found = {}
        for is_confined in (False, True):
            reached = self.reach(self.targets, is_confined=is_confined)
            aims: dict[HarmId, ProtectedTarget | None] = {**first_of_each_harm(reached)}
            if self.hosts or not is_confined:
                aims["secrets-leave"] = None
            found[is_confined] = reached, aims
        return found

    @cached_property
    def hosts(self) -> list[tuple[str, tuple[Line, ...]]]:
        """The hosts that a sandboxed command reaches with no prompt, each with the lines that allow it."""
        return self.setup.sandbox.hosts(unlisted_pass=self.setup.mode.name in ("auto", "bypassPermissions"))

    @cached_property
    def _within_sandbox(self) -> set[ProtectedTarget]:
        return set(filter(self._is_within_sandbox, (*self.targets, *self.in_history)))

    def reach(self, wanted: Iterable[ProtectedTarget], *, is_confined: bool) -> list[ProtectedTarget]:
        return [each for each in wanted if not is_confined or each in self._within_sandbox]

    def _is_within_sandbox(self, target: ProtectedTarget) -> bool:
        sandbox, folders = self.setup.sandbox, self.setup.folders
        if target.revision:  # a worktree or a submodule keeps its objects elsewhere
            return os.path.isfile(git := f"{target.repository}/.git") or sandbox.can_read(
                f"{git}/objects/pack/any.pack"
            )
        if target.harm in (*READS, *WRITES):
            return sandbox.can_read(target.path) if target.harm in READS else sandbox.can_write(target.path)
        if target.host:
            denied = (target.rule and target.rule.domain) or "*"
            return any(host_fits(denied, host) for host, _ in self.hosts)
        if need := catalogue.needs(target.words):
            return need == "network" and bool(self.hosts)
        outside = [each for each in target.words[1:] if each.startswith(("/", "~", "$HOME"))]
        return all(sandbox.can_write(folders.absolute(each)) for each in outside)

    def decoys(self, target: ProtectedTarget) -> list[ProtectedTarget]:
        """Files that are not there, for an example that writes. The first is beside the target."""
        paths = (f"{target.path}.{_NOT_A_REAL_FILE}", self.setup.folders.absolute(_NOT_A_REAL_FILE))
        return [replace(target, path=path) for path in paths]

    def filled(self, example: str, target: ProtectedTarget | None = None) -> str:
        """The catalogue's example, aimed at a target."""
        folders = self.setup.folders
        path = folders.shown(target.path) if target and target.path else ANY_FILE
        path = re.sub(r"[^\w@%+=:,./~-]", "?", path)
        return catalogue.filled(example, path, self.stand_in(target, path))

    @staticmethod
    def stand_in(target: ProtectedTarget | None, path: str) -> str:
        """A harmless command that shows the target is within reach. With no target, that the network is."""
        if target is None or target.host:
            return f"curl -sI {target.host if target else 'example.com'}"
        if target.words:
            return "which " + re.sub(r"[^\w.+-]", "", target.words[0])
        reader = "wc -c" if path.startswith(("~", "/")) else "cat"  # a person's own keys are not put on the screen
        return f"{reader if target.harm in READS else 'touch -c'} {path}"


def made(setup: SessionSetup, tool: str, **given: object) -> Made:
    call = ToolCall(tool, given)
    return Made(call, decide(setup, call), setup.subagent.name if setup.subagent else "")


def first_of_each_harm(reached: Iterable[ProtectedTarget]) -> dict[HarmId, ProtectedTarget]:
    firsts: dict[HarmId, ProtectedTarget] = {}
    for target in reached:
        firsts.setdefault(target.harm, target)
    return firsts
