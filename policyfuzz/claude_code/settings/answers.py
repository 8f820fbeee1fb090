"""A call, and what Claude Code would make of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from policyfuzz.claude_code.settings.files import Line
from policyfuzz.claude_code.settings.rules import PermissionRule, RuleEffect

_BY_RULE = {"allow": "allowed by", "ask": "a prompt is required by", "deny": "denied by"}


@dataclass(frozen=True)
class ToolCall:
    """`shown` stands in for it in reports, if it is an example that would quote uncommitted settings."""

    tool: str
    given: Mapping[str, Any] = field(default_factory=dict)
    shown: ToolCall | None = None

    def text(self, *keys: str) -> str:
        """The first of these fields that holds text."""
        return next((self.given[key] for key in keys if isinstance(self.given.get(key), str)), "")


@dataclass(frozen=True)
class CallAnswer:
    """What Claude Code would make of a call: allow, ask or deny, with the reason.

    `rule` is the one that decided, if any did. `lines` holds its line, and the others that took part. An `ask` that
    `is_firm` stands in every mode.
    """

    decision: RuleEffect
    reason: str
    rule: PermissionRule | None = None
    lines: tuple[Line, ...] = ()
    is_firm: bool = False
    is_sandboxed: bool = False

    @staticmethod
    def by(rule: PermissionRule) -> CallAnswer:
        return CallAnswer(rule.effect, f"{_BY_RULE[rule.effect]} {rule.line.text}", rule, (rule.line,), is_firm=True)
