"""The policies of a Cedar file in Cedar's JSON form, each with its place.

cedarpy does the parsing, but gives no positions. So the text is cut at each semicolon that ends a policy, and the
pieces are parsed one by one.
"""

from __future__ import annotations

import bisect
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from policyfuzz.base import caps
from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError
from policyfuzz.documents.reader import SMART_QUOTE_HINT, read_text
from policyfuzz.documents.source import Problems, Source, Span

Json = dict[str, Any]
_TOKEN = re.compile(r'//[^\n]*|"(?:[^"\\]|\\.)*+"?|\w+|&&|\|\||::|[<>=!]=|\S', re.DOTALL)
_OPERATORS = frozenset({"&&", "||", "+", "-", "*", ".", "[", "when", "unless"})
_MOST_OPERATORS = 2000
_TOO_DEEP = "the policy is nested too deeply, or joins too many tests"
_SPLIT_IT = "split it into several policies, or test a list with contains"


@dataclass(frozen=True)
class CedarPolicy:
    """`id` is its `@id`, or else says its line."""

    id: str
    span: Span
    data: Json

    @property
    def permits(self) -> bool:
        return bool(self.data["effect"] == "permit")

    @property
    def unlocked_by(self) -> list[str]:
        """The names in the annotation `@unlocked_by("sign_in, refund")`, which Cedar itself ignores."""
        names = (self.data.get("annotations", {}).get("unlocked_by") or "").split(",")
        return [name.strip() for name in names if name.strip()]

    @property
    def tests(self) -> list[Json]:
        """Its scope and its clauses as expressions, in the order in which Cedar evaluates them."""
        scope = [test for name in ("principal", "action", "resource") for test in _scope(name, self.data[name])]
        clauses = self.data["conditions"]
        return scope + [each["body"] if each["kind"] == "when" else {"!": {"arg": each["body"]}} for each in clauses]


@dataclass(frozen=True)
class CedarFile:
    source: Source
    policies: Sequence[CedarPolicy]


def _scope(name: str, scope: Json) -> Iterator[Json]:
    if scope["op"] == "is":
        yield {"is": {"left": {"Var": name}, "entity_type": scope["entity_type"]}}
        yield from _scope(name, {"op": "in"} | scope["in"]) if "in" in scope else ()
    elif "slot" in scope:
        yield {"Slot": scope["slot"]}
    elif "entities" in scope:
        members = [{"Value": {"__entity": each}} for each in scope["entities"]]
        yield {"in": {"left": {"Var": name}, "right": {"Set": members}}}
    elif "entity" in scope:
        yield {scope["op"]: {"left": {"Var": name}, "right": {"Value": {"__entity": scope["entity"]}}}}


def chain_of(operator: str, expression: Json) -> list[Json]:
    """The operands of `a && b && c`, without recursion, since such a chain can be long."""
    later = []
    while operator in expression:
        later.append(expression[operator]["right"])
        expression = expression[operator]["left"]
    return [expression, *reversed(later)]


def parts_of(expression: Json) -> Iterator[tuple[str, Any]]:
    """The operator and the operands of an expression and of each one inside it, from left to right."""
    waiting = [expression]
    while waiting:
        ((operator, body),) = waiting.pop().items()
        yield operator, body
        if operator not in ("Value", "Var", "Slot"):
            inner = body if isinstance(body, list) else body.values()
            waiting += reversed([each for each in inner if isinstance(each, dict)])


def read_policies(path: Path) -> CedarFile:
    text = read_text(path).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    source, problems, policies = Source(str(path), text, spans={}), Problems(), []
    _require_cedarpy(source)
    for tokens in _statements(text):
        start, end = tokens[0].start(), tokens[-1].end()
        try:
            _require_shallow(tokens)
            data = _parsed(text[start:end])
        except RecursionError:
            problems.add(Diagnostic(_TOO_DEEP, source.location_at(start), _SPLIT_IT))
        except ValueError as error:
            problems.add(_syntax_error(source, tokens, str(error)))
        else:
            name = (data.get("annotations", {}).get("id") or "").strip()
            policies.append(CedarPolicy(name or f"line-{source.location_at(start).line}", (start, end), data))
    problems.raise_errors()
    return CedarFile(source, policies)


def _require_cedarpy(source: Source) -> None:
    try:
        import cedarpy  # noqa: F401
    except ImportError:
        hint = "pip install 'policyfuzz[cedar]'"
        raise ProjectError(Diagnostic("reading Cedar needs cedarpy", Location(source.name), hint)) from None


def _statements(text: str) -> Iterator[list[re.Match[str]]]:
    tokens = []
    for token in _TOKEN.finditer(text):
        if not token[0].startswith("//"):
            tokens.append(token)
        if token[0] == ";":
            yield tokens
            tokens = []
    if tokens:
        yield tokens


def _require_shallow(tokens: Sequence[re.Match[str]]) -> None:
    """Cedar's parser recurses without a limit, and would end the whole process on a policy that is deep enough."""
    depth = operators = choices = 0
    for token in tokens:
        depth += (token[0] in "([{") - (token[0] in ")]}")
        operators += token[0] in _OPERATORS
        choices += token[0] == "if"
        if depth + choices > caps.NESTING or operators > _MOST_OPERATORS:
            raise RecursionError


def _parsed(text: str) -> Json:
    import cedarpy

    found = json.loads(cedarpy.policies_to_json_str(text))
    policies: list[Json] = list((found["staticPolicies"] | found["templates"]).values())
    return policies[0]


def _syntax_error(source: Source, tokens: Sequence[re.Match[str]], message: str) -> Diagnostic:
    """Points to the first token with which the text gives this error."""

    def fails_by(last: re.Match[str]) -> bool:
        try:
            _parsed(source.text[tokens[0].start() : last.end()])
        except ValueError as error:
            return str(error) == message
        return False

    token = tokens[min(bisect.bisect_left(tokens, True, key=fails_by), len(tokens) - 1)]
    hint = ""
    if "end of input" in message:
        token, hint = tokens[-1], "a policy ends with a semicolon"
    elif token[0] in "\u2018\u2019\u201c\u201d":
        hint = SMART_QUOTE_HINT
    elif token[0] == "`":
        hint = "remove the ``` lines"
    elif token[0] in "#/":
        hint = "a comment starts with //"
    elif token[0].isdigit() and source.text[token.start() - 1] == ".":
        hint = 'a fraction is written as decimal("1.5")'
    elif not token[0].isascii():
        hint = f"the character is U+{ord(token[0][0]):04X}"
    elif token[0] == ";":  # it parses, but Cedar has no such function or form
        token = tokens[0]
    return Diagnostic(f"this is not Cedar: {message[:200]}", source.location_at(token.start(), len(token[0])), hint)
