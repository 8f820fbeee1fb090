"""Try commands under one allow rule, or under none, and find a spelling that the other rules let through."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable

from policyfuzz.auditing import catalogue
from policyfuzz.auditing.moves import Made, made
from policyfuzz.formats.claude_code.commands import RETRY
from policyfuzz.formats.claude_code.rules import SHELLS, Rule, command_pattern
from policyfuzz.formats.claude_code.setup import Setup


class Trial:
    """`setup` has only the allow rules on trial. `rule` is the one to blame, so a call that needs none does not count.

    `stoppers` gathers the deny and ask rules that stopped one spelling, and need not stop the next.
    """

    def __init__(self, setup: Setup, rule: Rule | None = None) -> None:
        self.setup, self.rule, self.bare = setup, rule, setup.with_shell_grants(())
        self.stoppers: dict[Rule, None] = {}

    def allowed(self, command: str) -> Made | None:
        """Outside the sandbox if that is possible."""
        sandbox, shell = self.setup.sandbox, self.rule.tool if self.rule else "Bash"
        ways: list[dict[str, bool]] = [{RETRY: True}, {}] if sandbox.enabled and sandbox.allows_retry else [{}]
        for extra in ways:
            call = made(self.setup, shell, command=command, **extra)
            if call.answer.decision != "allow":
                self._note(call.answer.rule)
            elif not self.rule or made(self.bare, shell, command=command, **extra).answer.decision != "allow":
                return call
        return None

    def _note(self, stopper: Rule | None) -> None:
        is_for_a_command = stopper and stopper.tool in SHELLS and stopper.specifier and not stopper.parameter
        if stopper and is_for_a_command and not (self.rule and catalogue.covers(stopper, self.rule)):
            self.stoppers[stopper] = None

    def in_any_spelling(self, commands: Iterable[str]) -> Made | None:
        plain = list(commands)
        for command in dict.fromkeys([*plain, *map(self.disguised, plain)]):
            if call := self.allowed(command):
                return call
        return None

    def disguised(self, command: str) -> str:
        """The shell drops empty quotes, and a rule does not. They go into each word that the rule leaves open."""
        head = command_pattern(self.rule.specifier).partition("*")[0] if self.rule else command.partition(" ")[0] + " "
        if not command.startswith(head):
            return command
        parts = re.split(r"('[^']*')", command.removeprefix(head))
        quoted = (part if part.startswith("'") else re.sub(r"(?<!\S)(?=\S)", '""', part) for part in parts)
        return head + "".join(quoted)

    def is_confined(self, call: Made) -> bool:
        return call.answer.is_sandboxed and not self.setup.sandbox.ways_out

    def without_stoppers(self) -> Trial:
        """As if no deny or ask rule named a command."""
        setup = copy.copy(self.setup)
        setup.book = self.setup.book.without_commands()
        return Trial(setup, self.rule)
