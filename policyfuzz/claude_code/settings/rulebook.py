"""Rules, filed so that a call meets only the few that could match it. A file may have thousands."""

from __future__ import annotations

import copy
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence

from policyfuzz.claude_code.settings.rules import SHELLS, PermissionRule, RuleEffect, command_fits, command_pattern


class Rulebook:
    """Where several rules match, it gives the one that was written first."""

    def __init__(self, rules: Iterable[PermissionRule]) -> None:
        self._position = {rule: position for position, rule in enumerate(rules)}
        self._by_head: dict[tuple[RuleEffect, str], list[PermissionRule]] = defaultdict(list)
        self._by_name: dict[tuple[RuleEffect, str], list[PermissionRule]] = defaultdict(list)
        self._by_tool: dict[tuple[RuleEffect, str], list[PermissionRule]] = {}
        self._by_path: dict[tuple[str, ...], list[PermissionRule]] = {}
        self._others: list[PermissionRule] = []
        for rule in self._position:
            is_a_command = rule.tool in SHELLS and rule.specifier
            if is_a_command:
                self._by_head[rule.effect, command_pattern(rule.specifier).partition("*")[0].rstrip()].append(rule)
            elif rule.path:
                self._by_name[rule.effect, rule.path.needed_name].append(rule)
            if rule.parameter or not (is_a_command or rule.path):
                self._others.append(rule)
        self._head_lengths = {len(head) for _, head in self._by_head}

    def without_commands(self) -> Rulebook:
        other = copy.copy(self)
        other._by_head = {}
        return other

    def _in_order(self, rules: Iterable[PermissionRule]) -> list[PermissionRule]:
        return sorted(set(rules), key=self._position.__getitem__)

    def for_tool(self, effect: RuleEffect, tool: str) -> list[PermissionRule]:
        """Those that name it, and match by anything but a command or a path."""
        if (effect, tool) not in self._by_tool:
            self._by_tool[effect, tool] = [each for each in self._others if each.effect == effect and each.names(tool)]
        return self._by_tool[effect, tool]

    def for_whole_tool(self, effect: RuleEffect, tool: str) -> PermissionRule | None:
        return next((rule for rule in self.for_tool(effect, tool) if not rule.specifier), None)

    def for_command(self, effect: RuleEffect, tool: str, texts: Sequence[str]) -> list[PermissionRule]:
        """All that match one of these spellings."""
        return self._in_order(
            rule
            for text in set(texts)
            for length in self._head_lengths
            for rule in self._by_head.get((effect, text[:length]), ())
            if rule.names(tool) and command_fits(rule.specifier, text)
        )

    def for_path(self, effect: RuleEffect, tools: Sequence[str], path: str) -> list[PermissionRule]:
        """All that cover an absolute path, and that no later `!` rule of their file exempts it from."""
        key = (effect, *tools, path)
        if key not in self._by_path:
            self._by_path[key] = self._covering(effect, tools, path)
        return self._by_path[key]

    def _covering(self, effect: RuleEffect, tools: Sequence[str], path: str) -> list[PermissionRule]:
        named = (rule for name in {"", *path.split("/")} for rule in self._by_name.get((effect, name), ()))
        hits: list[PermissionRule] = []
        for rule in self._in_order(each for each in named if each.tool in tools and each.covers_path(path)):
            if not rule.is_negation:
                hits.append(rule)
            elif effect != "allow":
                hits = [each for each in hits if each.file is not rule.file or not _can_exempt(each, path)]
        return hits


def _can_exempt(rule: PermissionRule, path: str) -> bool:
    assert rule.path
    folder = posixpath.dirname(path)
    return rule.path.is_relative and (folder == rule.path.base or not rule.path.matches(folder))
