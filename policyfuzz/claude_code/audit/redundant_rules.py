"""The rules that work but are not needed: duplicates, those under a wider rule, and grants of read-only commands.

Each rule is looked up in an index, and never compared with every other, since a file may have thousands.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from policyfuzz.claude_code.audit import catalogue
from policyfuzz.claude_code.audit.moves import made
from policyfuzz.claude_code.settings.configuration import Mode, SessionSetup
from policyfuzz.claude_code.settings.files import Remark
from policyfuzz.claude_code.settings.rules import SHELLS, PermissionRule, command_pattern

NOT_NEEDED = "is not needed"


def remarks(setup: SessionSetup, rules: Sequence[PermissionRule]) -> Iterator[Remark]:
    """`rules` are those that work. One that does nothing cannot stand in for another."""
    index = _Index(setup, rules)
    bare = setup.varied(mode=Mode("default", "")).with_shell_grants(())
    for rule in rules:
        if first := index.duplicated(rule):
            why, hint = "the same rule is already there", f"see {first.line}"
        elif wider := index.wider(rule):
            why, hint = "a wider rule already applies", f"see {wider.line.text} at {wider.line}"
        elif _is_read_only(bare, rule):
            why, hint = "Claude Code allows the read-only uses anyway", "remove it, and any other use will ask"
        else:
            continue
        yield Remark(rule.line, f"{rule.line.text} {NOT_NEEDED}: {why}", hint, is_for_tidiness=True)


def _is_read_only(bare: SessionSetup, rule: PermissionRule) -> bool:
    """`git branch` only reads, but `git branch example` does not. So a wildcard is also tried with an argument."""
    pattern = command_pattern(rule.specifier)
    if (rule.effect, rule.tool) != ("allow", "Bash") or not pattern or "*" in pattern.removesuffix(" *"):
        return False
    commands = dict.fromkeys([catalogue.work_of(pattern), pattern.replace("*", "example")])
    answers = (made(bare, "Bash", command=each).answer for each in commands)
    return all(each.decision == "allow" and not each.lines for each in answers)


def _text(rule: PermissionRule) -> str:
    return command_pattern(rule.specifier) if rule.tool in SHELLS else rule.specifier


def _goes_with(other: PermissionRule, rule: PermissionRule) -> bool:
    """Whether everyone who has the rule has the other too. A team cannot rely on one person's settings."""
    return other.file is rule.file or (rule.file.scope, other.file.scope) == ("local", "project")


class _Index:
    def __init__(self, setup: SessionSetup, rules: Sequence[PermissionRule]) -> None:
        self._setup, self._working = setup, set(rules)
        # An exemption makes the order of path rules matter, and then a repeated one may be needed.
        self._exempted = {(rule.effect, rule.tool) for rule in rules if rule.is_negation}
        self._firsts: dict[tuple[str, str, str], dict[str, PermissionRule]] = {}
        for rule in rules:
            self._firsts.setdefault((rule.effect, rule.tool, _text(rule)), {}).setdefault(rule.file.name, rule)

    def _written(self, rule: PermissionRule, tool: str, text: str) -> PermissionRule | None:
        """Another rule with this effect, tool and specifier."""
        if (rule.effect, rule.tool) in self._exempted:
            return None
        found = self._firsts.get((rule.effect, tool, text), {}).values()
        return next((each for each in found if each is not rule and _goes_with(each, rule)), None)

    def duplicated(self, rule: PermissionRule) -> PermissionRule | None:
        return self._written(rule, rule.tool, _text(rule))

    def wider(self, rule: PermissionRule) -> PermissionRule | None:
        if rule.tool in SHELLS:
            return self._wider_command(rule) if rule.specifier and not rule.parameter else None
        found = (self._written(rule, tool, text) for tool, text in self._wider_forms(rule))
        return next(filter(None, found), None)

    def _wider_forms(self, rule: PermissionRule) -> Iterator[tuple[str, str]]:
        if rule.server and not rule.specifier:
            server = f"mcp__{rule.server}"
            yield from ((tool, "") for tool in (server, f"{server}__*") if rule.tool not in (server, tool))
        elif rule.path and ".." not in rule.specifier:
            parts = rule.specifier.split("/")
            folders = ("/".join([*parts[:length], "**"]) for length in range(1, len(parts)))
            # The sandbox drops some wildcards, so only a plain folder is sure to do all that the rule does.
            yield from ((rule.tool, each) for each in folders if each != rule.specifier and each.count("*") == 2)
        elif rule.domain and rule.effect == "allow" and not self._setup.sandbox.enabled:  # which opens that host too
            yield rule.tool, ""

    def _wider_command(self, rule: PermissionRule) -> PermissionRule | None:
        # An ask rule for the whole shell gives way to the sandbox's auto-allow, and one for a command does not.
        whole = self._written(rule, rule.tool, "") if rule.effect != "ask" else None
        book = self._setup.shell_grants if rule.is_shell_grant else self._setup.book
        for other in [whole] if whole else book.for_command(rule.effect, rule.tool, [_text(rule)]):
            is_a_candidate = other in self._working and _goes_with(other, rule) and catalogue.covers(other, rule)
            if is_a_candidate and not catalogue.covers(rule, other) and self._approves_as_much(other, rule):
                return other
        return None

    def _approves_as_much(self, other: PermissionRule, rule: PermissionRule) -> bool:
        """Some commands, such as `find -exec`, are approved only by a rule that spells them out."""
        if rule.effect != "allow" or "*" in rule.specifier:
            return True
        own, wide = (
            made(self._setup.with_shell_grants([each]), rule.tool, command=_text(rule)) for each in (rule, other)
        )
        return wide.answer.decision == "allow" or own.answer.decision != "allow"
