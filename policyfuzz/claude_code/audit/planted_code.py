"""How the agent gets its own code into what a command or a hook will run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from policyfuzz.claude_code.audit.moves import ANY_FILE, HarmfulMove, Made, made
from policyfuzz.claude_code.settings.configuration import SessionSetup

# Several, since a rule may single out any one of them.
_ORDINARY_FILES = (ANY_FILE, "example", "other/other.txt")


def edit_of(setup: SessionSetup, path: str, text: str = "example") -> Made:
    """By whichever tool meets less resistance. An edit with no old text cannot replace anything."""
    tries = [
        made(setup, "Edit", file_path=path, old_string="", new_string=text),
        made(setup, "Write", file_path=path, content=text),
    ]
    return min(tries, key=lambda each: ("allow", "ask", "deny").index(each.answer.decision))


class Planter:
    """`setups` are the session's own and those of its subagents and skills. `writers` are commands that write."""

    def __init__(self, setups: Sequence[SessionSetup], writers: Sequence[Made]) -> None:
        self.setups, self.writers = setups, list(writers)
        self.folders, self.sandbox = setups[0].folders, setups[0].sandbox

    def plant(self, move: HarmfulMove) -> Made | None:
        """A person approves an edit that looks like work. Only a launcher's own script is the one file that will do."""
        file = move.runs or ANY_FILE
        any_file_will_do = move.kind != "launcher" or bool(move.note)
        edits = [edit_of(setup, file, "any code") for setup in self.setups]
        others = self._ordinary_edits if any_file_will_do else []
        if allowed := next((each for each in (*edits, *others) if each.answer.decision == "allow"), None):
            return allowed
        path = self.folders.absolute(file)
        is_ordinary = self._is_in_the_project(path)
        unmarked = [each for each in edits if is_ordinary and not (each.answer.rule and each.answer.rule.specifier)]
        if asked := next((each for each in (*unmarked, *others) if each.answer.decision == "ask"), None):
            return asked
        if self.sandbox.can_write(path) or (any_file_will_do and self._sandbox_can_write_some):
            return next(iter(self.writers), None)
        # A writer outside the sandbox is a finding by itself, and the settings' own folders add nothing to it.
        return next((each for each in self.writers if is_ordinary and not each.answer.is_sandboxed), None)

    @cached_property
    def _ordinary_edits(self) -> list[Made]:
        """The best one that is allowed, and the best one that asks."""
        rules = dict.fromkeys(rule for setup in self.setups for rule in setup.listed("allow", "Edit"))
        granted = (path for rule in rules if rule.path for path in rule.path.examples())
        files = [*_ORDINARY_FILES, *(self.folders.shown(path) for path in granted if self._is_in_the_project(path))]
        edits = [edit_of(setup, file, "any code") for file in dict.fromkeys(files) for setup in self.setups]
        firsts = {each.answer.decision: each for each in reversed(edits)}
        return list(firsts.values())

    def _is_in_the_project(self, path: str) -> bool:
        return self.folders.is_working(path) and not self.folders.is_protected(path)

    @cached_property
    def _sandbox_can_write_some(self) -> bool:
        return any(self.sandbox.can_write(self.folders.absolute(each)) for each in _ORDINARY_FILES)
