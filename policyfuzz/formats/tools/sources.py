"""Plain data from a path, from Python data or from the objects of a vendor's SDK."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError
from policyfuzz.formats.tools.credentials import redact
from policyfuzz.language import caps
from policyfuzz.language.reading import from_python, parse_text, read_file, read_text

Converter = Callable[[Any], object]


def load(source: object, convert: Converter | None = None) -> tuple[Any, Location]:
    """`convert` gives the data for a Python object that it knows, and None for any other."""
    try:
        if not isinstance(source, str | os.PathLike):
            return from_python(_dumped(source, convert), "<data>").data, Location("<data>")
        path = Path(source)
        if str(source).lstrip().startswith(("{", "[")) and not os.path.exists(path):
            return parse_json(str(source)), Location("<data>")
        if path.suffix.lower() in (".jsonl", ".ndjson"):
            return _json_lines(path), Location(str(path))
        return read_file(path).data, Location(str(path))
    except ProjectError as error:
        raise ProjectError(*map(_unquoted, error.diagnostics)) from None


def parse_json(text: str) -> Any:
    """Unlike `json.loads`, this refuses a duplicate key, which two readers could take differently."""
    return parse_text(text, "<text>.json").data


def _json_lines(path: Path) -> list[Any]:
    records = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            records += [parse_json(line)] if line.strip() else []
        except ProjectError as error:
            raise ProjectError(replace(error.diagnostics[0], where=Location(str(path), number, 1))) from None
    return records


def _unquoted(diagnostic: Diagnostic) -> Diagnostic:
    """The line around a syntax error may hold a credential."""
    where = diagnostic.where and replace(diagnostic.where, source_line="")
    return replace(diagnostic, message=redact(diagnostic.message), where=where)


def _dumped(source: object, convert: Converter | None) -> object:
    budget = caps.VALUES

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


def camel(key: str) -> str:
    return re.sub(r"(?<=[a-z])_([a-z])", lambda found: found[1].upper(), key)


def members(value: object) -> dict[str, Any]:
    """The keys of a mapping in camelCase. SDKs spell them both ways, and write null for a key that is not set."""
    return {camel(key): item for key, item in value.items() if item is not None} if isinstance(value, dict) else {}


def text_of(value: object) -> str:
    return value if isinstance(value, str) else ""
