"""Which arguments of each tool a Cedar file reads, and what it compares them with, for drafting a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from policyfuzz.formats.permissions.cedar.evaluator import DECIMAL_ORDERS, evaluate_policy
from policyfuzz.formats.permissions.cedar.policies import CedarFile, Json, parts_of
from policyfuzz.formats.permissions.cedar.requests import CedarNames, CedarRequest
from policyfuzz.formats.permissions.cedar.values import decimal_of, like_of
from policyfuzz.language.real_arguments import Path

_TESTS = ("==", "!=", "<", "<=", ">", ">=", "like", "contains", "containsAll", "containsAny", *DECIMAL_ORDERS)


@dataclass
class ArgumentUse:
    """The constants that stand in a test with the argument. In `patterns`, a `*` is a wildcard."""

    texts: list[str] = field(default_factory=list)
    patterns: list[str] = field(default_factory=list)
    numbers: list[Fraction] = field(default_factory=list)


def argument_uses(file: CedarFile, servers: Mapping[str, str]) -> dict[str, dict[Path, ArgumentUse]]:
    """By tool and by path. `servers` has the server of each tool."""
    names = CedarNames(file.policies, servers, {})
    uses: dict[str, dict[Path, ArgumentUse]] = {}
    for policy in file.policies:
        parts = [part for test in policy.tests for part in parts_of(test)]
        for tool in names.candidates(policy):
            request = CedarRequest(names, tool, {})
            if evaluate_policy(policy, request).true is False:
                continue
            own = uses.setdefault(tool, {})
            for operator, body in parts:
                inner = list(parts_of({operator: body})) if operator in _TESTS else [(operator, body)]
                paths = [request.argument_path(_path({name: each})) for name, each in inner if name in (".", "has")]
                for path in filter(None, paths):
                    # A test that only other tools reach, as after `action == ... &&`, was not evaluated.
                    if path[:1] in request.read:
                        _note(own.setdefault(path, ArgumentUse()), inner)
    return uses


def _path(expression: Json) -> Path:
    ((operator, body),) = expression.items()
    if operator in (".", "has"):
        return (*_path(body["left"]), str(body["attr"]))
    return (body,) if operator == "Var" else ("",)


def _note(use: ArgumentUse, parts: list[tuple[str, Any]]) -> None:
    decimals = [each.get("Value") for name, body in parts if name == "decimal" for each in body]
    for name, body in parts:
        if name == "like":
            use.patterns.append("*".join(like_of(body["pattern"])))
        elif name == "Value" and type(body) is int:
            use.numbers.append(Fraction(body))
        elif name == "Value" and isinstance(body, str):
            if body in decimals and (number := decimal_of(body)):
                use.numbers.append(Fraction(number.type.low, number.scale))
            else:
                use.texts.append(body)
