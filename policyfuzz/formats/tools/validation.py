"""Check a value against a tool's JSON Schema.

Messages name places and keywords, never values, which may be credentials. A schema's regular expressions come from a
stranger, so both compiling and matching them are bounded.
"""

from __future__ import annotations

import copy
import itertools
import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

from policyfuzz.formats.tools.credentials import redact
from policyfuzz.formats.tools.definitions import Tool
from policyfuzz.formats.tools.schemas import SchemaError, dialect, make_bounds_numeric, reachable

_REFERENCES = 100_000
_REPORTED = 5
_TOO_FAR = "its references expand too far"

_SECONDS = 1.0
_UNROLLED = 100_000
_LONGEST = 10_000
_TOKEN = re.compile(
    r"""
      \\.                                               # an escape
    | \[ \^? \]? (?: \[:\^?\w+:\] | \\. | [^\]] )* \]?  # a set of characters
    | \{ (?P<least>\d+) ,? \d* \}                       # a count
    | \A \(\? [aimsu]+ \)                               # flags for the whole pattern
    | (?P<foreign> \(\? (?! [:=!<>] | P[<=] | [aimsu-]+: )   # a comment, recursion or flags further on
                | \{ [\d<=]* [deis] [<}+,:] )           # what `regex` takes for fuzzy matching
    | .
    """,
    re.DOTALL | re.VERBOSE,
)
_UNREADABLE = "it has a pattern that cannot be read"


def check_tool_arguments(tool: Tool, arguments: object) -> list[str]:
    """Why these arguments do not fit the tool. The list is empty only if they were checked and fit."""
    if tool.input_schema is None:
        return [f"the arguments cannot be checked: {tool.problem or 'the tool has no schema'}"]
    if not isinstance(arguments, Mapping):
        return ["the arguments are not a JSON object"]
    return value_problems(tool.input_schema, dict(arguments), "arguments")


def value_problems(schema: Mapping[str, Any], value: Any, subject: str) -> list[str]:
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        matcher = Matcher()
        validator = _bounded_validator(dialect(schema), matcher)
        # An empty registry fetches nothing.
        errors = validator(_prepared(schema, value, matcher), registry=Registry()).iter_errors(value)
        return [redact(_message(error, subject)) for error in itertools.islice(errors, _REPORTED)]
    except SchemaError as error:
        reason = str(error)
    except RecursionError:
        reason = _TOO_FAR
    except (Unresolvable, jsonschema.exceptions.UnknownType, ArithmeticError, AttributeError, TypeError, ValueError):
        reason = "it is not valid in its dialect"
    return [f"the {subject} cannot be checked against the schema: {reason}"]


def _prepared(schema: Mapping[str, Any], value: Any, matcher: Matcher) -> dict[str, Any]:
    """A copy of the schema that gives jsonschema no way round our bounds."""
    prepared = copy.deepcopy(dict(schema))
    for node in reachable(prepared):
        make_bounds_numeric(node)
        if dialect(schema) == "draft/2020-12" and isinstance(node.get("items"), list):  # a tuple of the older drafts
            node["prefixItems"], node["items"] = node["items"], node.pop("additionalItems", True)
        # At a $schema, jsonschema would switch to its own unbounded validator. Only one beside an $id has a meaning.
        if isinstance(node.get("$schema"), str):
            if "$id" in node and dialect(node) != dialect(schema):
                raise SchemaError("it mixes dialects")
            del node["$schema"]
        # Three keywords run these patterns on `re`. Each is replaced by a list of the names that it matches.
        if isinstance(patterns := node.get("patternProperties"), dict):
            names = sorted(_names(value))
            node["patternProperties"] = {
                _exactly([name for name in names if matcher.matches(pattern, name)], index): subschema
                for index, (pattern, subschema) in enumerate(patterns.items())
            }
    return prepared


def _names(value: Any) -> set[str]:
    if isinstance(value, Mapping):
        return set(value).union(*map(_names, value.values()))
    return set().union(*map(_names, value)) if isinstance(value, list) else set()


def _exactly(names: list[str], index: int) -> str:
    """A pattern for just these names. The index, in a comment, keeps two equal lists apart."""
    choices = "|".join(map(re.escape, names)) if names else "(?!)"
    return rf"(?#{index})\A(?:{choices})\Z"


def _multiple_of(validator: Any, step: Any, value: Any, schema: Any) -> Iterator[Exception]:
    """JSON's numbers are decimal: 19.99 is a multiple of 0.01, though the nearest floats are not."""
    from jsonschema import ValidationError

    if not validator.is_type(value, "number"):
        return
    if (isinstance(value, float) and not math.isfinite(value)) or Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError("not a multiple")


def _bounded_validator(name: str, matcher: Matcher) -> Any:
    import jsonschema

    base: Any = {
        "draft-04": jsonschema.Draft4Validator,
        "draft-06": jsonschema.Draft6Validator,
        "draft-07": jsonschema.Draft7Validator,
        "draft/2019-09": jsonschema.Draft201909Validator,
        "draft/2020-12": jsonschema.Draft202012Validator,
    }[name]
    followed = itertools.count()

    def follow(*arguments: Any) -> Any:
        if next(followed) > _REFERENCES:
            raise SchemaError(_TOO_FAR)
        return base.VALIDATORS["$ref"](*arguments)

    def match(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[Exception]:
        if isinstance(value, str) and not matcher.matches(pattern, value):
            yield jsonschema.ValidationError("no match")

    # Servers mix drafts, and seldom name one. These keywords mean the same in all, once the bounds are numeric.
    draft_7: Any = jsonschema.Draft7Validator.VALIDATORS
    shared = {
        key: draft_7[key] for key in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "dependencies")
    }
    extend: Any = jsonschema.validators.extend
    return extend(base, shared | {"$ref": follow, "pattern": match, "multipleOf": _multiple_of})


def _message(error: Any, subject: str) -> str:
    place = ".".join(map(str, (subject, *error.absolute_path)))[:200]
    if error.validator == "required":
        return f"{place}: {error.message}"
    if error.validator == "type":
        return f"{place} must be of type {error.validator_value}"
    if error.validator is None:
        return f"{place} holds something that must never be sent"
    return f"{place} breaks the schema's {error.validator}"


class Matcher:
    """Matches a schema's regular expressions. All the matches of one check share one allowance of time."""

    def __init__(self) -> None:
        self.seconds_left = _SECONDS

    def matches(self, pattern: str, text: str) -> bool:
        started = time.process_time()
        try:
            if self.seconds_left <= 0:
                raise TimeoutError
            return _compiled(pattern).search(text, timeout=self.seconds_left) is not None
        except (TimeoutError, MemoryError):
            raise SchemaError("it has a pattern that takes too long to match") from None
        finally:
            self.seconds_left -= time.process_time() - started


def pattern_problems(schema: Mapping[str, Any]) -> list[str]:
    """Why some values will not be checked against this schema."""
    if '"pattern' not in json.dumps(schema):  # most have none, and following references is slow
        return []
    matcher = Matcher()
    try:
        for node in reachable(schema):
            if isinstance(node.get("pattern"), str):
                matcher.matches(node["pattern"], "")
            if isinstance(node.get("patternProperties"), Mapping):
                for pattern in node["patternProperties"]:
                    matcher.matches(pattern, "")
    except SchemaError as error:
        return [f"{error}, so a value that must match it cannot be checked"]
    return []


def _compiled(pattern: str) -> Any:
    import regex

    if len(pattern) > _LONGEST or _unrolled_size(pattern) > _UNROLLED:
        raise SchemaError("it has a pattern that is too large")
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError, KeyError, ValueError):
        raise SchemaError(_UNREADABLE) from None


def _unrolled_size(pattern: str) -> int:
    """`regex` compiles x{1000} into a thousand copies of x, and its time limit does not cover that."""
    groups = [[0]]  # for each open group, the sizes of its items so far
    for token in _TOKEN.finditer(pattern):
        if token["foreign"]:  # not in JSON Schema's syntax, and able to hide a count
            raise SchemaError(_UNREADABLE)
        if token[0] == "(":
            groups.append([0])
        elif token[0] == ")" and len(groups) > 1:
            size = sum(groups.pop())
            groups[-1].append(size + 1)
        elif token[0] == "+":
            groups[-1][-1] *= 2
        elif token["least"]:
            groups[-1][-1] *= int(token["least"].lstrip("0")[:10] or 0) + 1
        else:
            groups[-1].append(1)
    return sum(map(sum, groups))
