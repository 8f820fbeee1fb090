"""Tell from a tool's real result whether its call did its work, by the action's `succeeds_when` or `fails_when`."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from difflib import get_close_matches
from enum import Enum, auto
from typing import Any

from policyfuzz.formats.tools.sources import load
from policyfuzz.language.outcomes import OutcomeTest
from policyfuzz.language.real_arguments import EACH, Path, is_in_list
from policyfuzz.language.spec import Action

_PLAIN = (str, int, float, Decimal, type(None))
_ERROR_KEYS, _STRUCTURED_KEYS = ("isError", "is_error"), ("structuredContent", "structured_content")
_HAS_AN_ERROR = [OutcomeTest(means_success=True, path=(each,), present=True) for each in ("error", "errors")]


PlainData = Callable[[object, Collection[Path]], Any]
"""Gives any value as JSON would hold it. It is told which paths will be read."""


class Outcome(Enum):
    """After a FAILURE nothing was done. NEITHER says that nobody knows."""

    SUCCESS = auto()
    FAILURE = auto()
    NEITHER = auto()


def _loaded(value: object, _read: Collection[Path]) -> Any:
    return value if isinstance(value, _PLAIN) else load([value])[0][0]


def outcome_of(action: Action, result: object, plain_data: PlainData = _loaded) -> Outcome:
    """It never raises. A result that cannot be read is neither a success nor a failure."""
    try:
        return _outcome(action.outcome if action.can_fail else None, result, plain_data)
    except Exception:
        return Outcome.NEITHER


def result_data(action: Action, result: object, plain_data: PlainData = _loaded) -> Any:
    """A successful result as the plain data in which `returns` looks for cells. None if it cannot be read."""
    paths = _returned_paths(action)
    test = OutcomeTest(means_success=True, path=paths[0] if paths else ())
    try:
        if not isinstance(result, _PLAIN) and _is_mcp_result(result):
            result = _answer_in(result, test)
        elif result and _is_content(result):
            result = _text_of(result)
        return _parsed(result, paths, plain_data)
    except Exception:
        return None


def reports_an_error(action: Action, data: object) -> bool:
    """Whether the `result_data` has one of the usual marks of an error, which the action's own test would not see.

    A field that the action reads is no such mark, since an order's status may well be "error".
    """
    test = action.outcome
    if not isinstance(data, dict) or (test and test.means_success and not test.is_any_result):
        return False
    marks = {key for key, is_mark in _ERROR_MARKS.items() if key in data and is_mark(data[key])}
    return bool(marks and marks - {path[0] for path in (test.path if test else (), *_returned_paths(action)) if path})


def _is_error_status(value: object) -> bool:
    return value.lower() == "error" if isinstance(value, str) else type(value) is int and 400 <= value < 600


_ERROR_MARKS: dict[str, Callable[[object], bool]] = {
    **dict.fromkeys(("error", "errors", "exception", *_ERROR_KEYS), bool),
    **dict.fromkeys(("ok", "success"), lambda value: value is False),
    **dict.fromkeys(("status", "status_code", "statusCode"), _is_error_status),
}


def _returned_paths(action: Action) -> list[Path]:
    hows = [how for each in action.returns for how in (each.value, *each.each.values())]
    return [(*how.paths[0], *field) for how in hows for field in how.fields or [()]]


def _outcome(test: OutcomeTest | None, result: object, plain_data: PlainData) -> Outcome:
    if isinstance(result, BaseException):
        return Outcome.NEITHER
    if not isinstance(result, _PLAIN) and _is_mcp_result(result):
        is_error, head = bool(_field(result, *_ERROR_KEYS)), test.path[:1] if test else ()
        if test and head and head[0] in _ERROR_KEYS:
            return _tested(test, {head[0]: is_error}, plain_data)
        if is_error:  # the server's word for an exception, after which the tool may or may not have acted
            return Outcome.NEITHER
        if test and head and head[0] in _STRUCTURED_KEYS:
            result = {head[0]: _field(result, *_STRUCTURED_KEYS)}
        elif test and head != ("content",):
            result = _answer_in(result, test)
    elif test and test.path[:1] != (EACH,) and result and _is_content(result):
        result = _text_of(result)
    return Outcome.SUCCESS if test is None else _tested(test, result, plain_data)


def _tested(test: OutcomeTest, result: object, plain_data: PlainData) -> Outcome:
    data = _parsed(result, [test.path], plain_data)
    _require_readable(data, test.path)
    if _does_not_fit(test, data) or test.is_near_miss(data):
        return Outcome.NEITHER
    # Something that has no fields at all, such as a proxy's error page, shows neither outcome to a test of a field.
    if test.path and not isinstance(data, dict | list):
        return Outcome.NEITHER
    return Outcome.SUCCESS if test.is_success(data) else Outcome.FAILURE


def _does_not_fit(test: OutcomeTest, data: object) -> bool:
    """Whether the test misses what the result says, as one with a mistyped path does for every result.

    Each payment would then count as a failure that costs nothing, or each failed sign-in as a success.
    """
    values = list(test.values_in(data))
    if not data or (values and (test.present is not None or not any(isinstance(each, dict) for each in values))):
        return False
    has_an_error = any(each.is_success(data) for each in _HAS_AN_ERROR)
    if not test.is_success(data):
        return not has_an_error and (bool(values) or _lacks(data, test.path))
    return has_an_error or any(not each.is_success(data) for each in _respelt(test, data))


def _lacks(data: object, path: Path) -> bool:
    """Whether the path ends at a missing field, and not at one that is empty."""
    if not path or not data:
        return False
    if path[0] == EACH:
        return not isinstance(data, list) or all(_lacks(each, path[1:]) for each in data)
    return not isinstance(data, dict) or path[0] not in data or _lacks(data[path[0]], path[1:])


def _respelt(test: OutcomeTest, data: object) -> Iterator[OutcomeTest]:
    """The test with each field of the result whose name is nearly that of a missing step of its path."""
    for position, step in enumerate(test.path):
        for holder in replace(test, path=test.path[:position]).values_in(data):
            if isinstance(holder, dict) and step not in holder:
                for name in get_close_matches(step, [str(each) for each in holder], cutoff=0.75):
                    yield replace(test, path=(*test.path[:position], name, *test.path[position + 1 :]))


def _parsed(result: Any, paths: Collection[Path], plain_data: PlainData) -> Any:
    if isinstance(result, tuple) and hasattr(result, "_asdict"):
        result = result._asdict()
    data = plain_data(result, [tuple(step for step in path if not is_in_list(step)) for path in paths])
    if not isinstance(data, str):
        return data
    text = data.lstrip("\ufeff \t\r\n")
    try:
        return _DECODER.decode(text)
    except ValueError:
        if any(paths) and text.startswith(("{", "[")):  # it is JSON that was cut off, or data in another notation
            raise
        return data


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(data := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return data


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _require_readable(data: object, path: tuple[str, ...]) -> None:
    """An object of an unknown kind on the path would pass for a result that lacks the field."""
    if not isinstance(data, (*_PLAIN, dict, list)):
        raise TypeError(type(data).__name__)
    if path and isinstance(data, dict) and path[0] in data:
        _require_readable(data[path[0]], path[1:])
    for member in data if path[:1] == (EACH,) and isinstance(data, list) else ():
        _require_readable(member, path[1:])


def _field(thing: object, *names: str) -> Any:
    found = (thing.get(name) if isinstance(thing, Mapping) else getattr(thing, name, None) for name in names)
    return next((each for each in found if each is not None), None)


def _is_content(blocks: object) -> bool:
    kinds = ("text", "image", "audio", "resource", "resource_link")
    return isinstance(blocks, list | tuple) and all(_field(each, "type") in kinds for each in blocks)


def _is_mcp_result(result: object) -> bool:
    """A mapping of the tool's own may have a `content` too, but then it has other keys as well."""
    known = {"content", "_meta", "meta", "resultType", "result_type", *_ERROR_KEYS, *_STRUCTURED_KEYS}
    if isinstance(result, Mapping):
        return result.keys() <= known and _is_content(result.get("content"))
    return _is_content(getattr(result, "content", None)) and any(hasattr(result, each) for each in _STRUCTURED_KEYS)


def _answer_in(result: object, test: OutcomeTest) -> object:
    structured = _field(result, *_STRUCTURED_KEYS)
    if structured is None:
        return _text_of(_field(result, "content"))
    # Servers put a value that is no JSON object under this key.
    is_boxed = isinstance(structured, Mapping) and structured.keys() == {"result"} and test.path[:1] != ("result",)
    return structured["result"] if is_boxed else structured


def _text_of(blocks: Any) -> str:
    return "\n".join(_field(each, "text") for each in blocks if _field(each, "type") == "text")
