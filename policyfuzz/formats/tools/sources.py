"""Plain data from a path, from Python data or from the objects of a vendor's SDK."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from policyfuzz.base import caps
from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError
from policyfuzz.documents import sizes
from policyfuzz.documents.reader import from_python, parse_text, read_file, read_text, too_many_values
from policyfuzz.formats.tools.credentials import redact

ObjectConverter = Callable[[Any], object]

_SMALL_TEXT = 2**20
_MOST_DIGITS = 300
_PLAIN_TYPES = frozenset({dict, list, str, int, float, bool, type(None)})
_VALUES_PER_LINE = 8  # a line takes about as long to read as so many values
_ONE_TO_A_LINE = "a .jsonl file holds one whole JSON record on each line, or a single JSON array"


def load(
    source: object, convert: ObjectConverter | None = None, max_bytes: int = caps.FILE_BYTES
) -> tuple[Any, Location]:
    """`convert` gives the data for a Python object that it knows, and None for any other."""
    max_values = caps.VALUES * max_bytes // caps.FILE_BYTES
    try:
        if not isinstance(source, str | os.PathLike):
            _require_few_values(source, max_values)
            return from_python(_dumped(source, convert, max_values), "<data>", max_values).data, Location("<data>")
        path = Path(source)
        if str(source).lstrip().startswith(("{", "[")) and not os.path.exists(path):
            return parse_json(str(source), max_bytes), Location("<data>")
        if path.suffix.lower() in (".jsonl", ".ndjson"):
            return _json_lines(path, max_bytes, max_values), Location(str(path))
        return read_file(path, max_bytes).data, Location(str(path))
    except ProjectError as error:
        raise ProjectError(*map(_unquoted, error.diagnostics)) from None


def parse_json(text: str, max_bytes: int = caps.FILE_BYTES) -> Any:
    """Unlike `json.loads`, this refuses a duplicate key, which two readers could take differently."""
    # Most texts are small and sound. The parser that can say what is wrong with one takes several times as long.
    if len(text) < _SMALL_TEXT and not _may_hold_surrogates(text):
        with contextlib.suppress(ValueError, RecursionError):
            data = _STRICT.decode(text)
            if len(text) < 2 * caps.NESTING or text.count("{") + text.count("[") < caps.NESTING or is_plain(data):
                return data
    return parse_text(text, "<text>.json", max_bytes).data


def _may_hold_surrogates(text: str) -> bool:
    return "\\ud" in text or "\\uD" in text or (not text.isascii() and bool(re.search("[\ud800-\udfff]", text)))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return mapping


def _short_integer(text: str) -> int:
    if len(text) > _MOST_DIGITS:
        raise ValueError("the number is too long")
    return int(text)


_STRICT = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_int=_short_integer)


def is_plain(data: object) -> bool:
    """Whether this is small, shallow and made of JSON's types alone, so that `load` would only copy it."""
    level: list[Any] = [data]
    for _ in range(caps.NESTING):
        mappings = [each for each in level if type(each) is dict]
        lists = [each for each in level if type(each) is list]
        if len(level) > _SMALL_TEXT or not _PLAIN_TYPES.issuperset(map(type, level)):
            return False
        if not mappings and not lists:
            return True
        if not {str}.issuperset(map(type, chain.from_iterable(mappings))):
            return False
        level = [*chain.from_iterable(map(dict.values, mappings)), *chain.from_iterable(lists)]
    return False


def record_lines(text: str) -> list[tuple[int, str]]:
    """The records of JSON Lines with their line numbers, or none if the text is one JSON value over several lines."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    records = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    first = records[0][1].strip() if records else ""
    # No whole record ends in an opening bracket or a comma.
    return [] if first.endswith(("[", "{", ",")) and len(records) > 1 else records


def _json_lines(path: Path, max_bytes: int, max_values: int) -> list[Any]:
    text = read_text(path, max_bytes)
    if max(text.count("\n"), text.count("\r")) > max_values // _VALUES_PER_LINE:
        message = f"the file has more than the limit of {max_values // _VALUES_PER_LINE:,} lines"
        raise ProjectError(Diagnostic(message, Location(str(path))))
    if len(text) > max_values and sizes.json_size(text).values > max_values:
        raise too_many_values(Location(str(path)), max_values)
    lines = record_lines(text)
    if not lines and text.strip():
        try:
            data = parse_json(text, max_bytes)
        except ProjectError as error:
            problem = error.diagnostics[0]
            where = replace(problem.where, file=str(path)) if problem.where else Location(str(path))
            raise ProjectError(replace(problem, where=where, hint=problem.hint or _ONE_TO_A_LINE)) from None
        return data if isinstance(data, list) else [data]
    records = []
    for number, line in lines:
        try:
            records.append(parse_json(line, max_bytes))
        except ProjectError as error:
            problem = error.diagnostics[0]
            hint = problem.hint or _ONE_TO_A_LINE
            raise ProjectError(replace(problem, where=Location(str(path), number, 1), hint=hint)) from None
    return records


def _require_few_values(data: object, max_values: int) -> None:
    """Counting level by level copies nothing, so data past the cap is refused far sooner than by copying it."""
    level, count = [data], 0
    for _ in range(caps.NESTING):
        mappings = [each for each in level if type(each) is dict]
        lists = [each for each in level if type(each) is list]
        count += 2 * sum(map(len, mappings)) + sum(map(len, lists))
        if count > max_values:
            raise too_many_values(Location("<data>"), max_values)
        level = [*chain.from_iterable(map(dict.values, mappings)), *chain.from_iterable(lists)]


def _unquoted(diagnostic: Diagnostic) -> Diagnostic:
    """The line around a syntax error may hold a credential."""
    where = diagnostic.where and replace(diagnostic.where, source_line="")
    return replace(diagnostic, message=redact(diagnostic.message), where=where)


def _dumped(source: object, convert: ObjectConverter | None, budget: int) -> object:

    def dump(value: Any, depth: int) -> object:
        nonlocal budget
        budget -= 1
        if depth > caps.NESTING or budget < 0:
            budget = -1
            return value  # from_python refuses it
        if convert and (converted := convert(value)) is not None:
            return converted
        if hasattr(value, "model_dump") and not isinstance(value, type):
            try:
                return value.model_dump(mode="json", by_alias=True, exclude_none=True)
            except (TypeError, ValueError):  # it holds something that is not data, such as a function
                value = {name: item for name, item in vars(value).items() if item is not None}
        if isinstance(value, Mapping):
            return {key: dump(item, depth + 1) for key, item in value.items()}
        return [dump(item, depth + 1) for item in value] if isinstance(value, list | tuple) else value

    return dump(source, 0)


@lru_cache(maxsize=4096)
def camel(key: str) -> str:
    return re.sub(r"(?<=[a-z])_([a-z])", lambda found: found[1].upper(), key)


def members(value: object) -> dict[str, Any]:
    """The keys of a mapping in camelCase. SDKs spell them both ways, and write null for a key that is not set."""
    return {camel(key): item for key, item in value.items() if item is not None} if isinstance(value, dict) else {}


def text_of(value: object) -> str:
    return value if isinstance(value, str) else ""
