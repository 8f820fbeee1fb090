"""Turn bytes, YAML, JSON or Python objects into plain data that knows where it came from."""

from __future__ import annotations

import json
import numbers
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from policyfuzz.base import caps
from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError
from policyfuzz.documents import sizes, syntax_errors
from policyfuzz.documents.source import SPAN_DEPTH, KeyPath, Place, Problems, Section, Source, Spans, json_spans

_INTEGER = re.compile(r"[-+]?(0|[1-9](_?[0-9]){0,99})")
_FRACTION = re.compile(r"[-+]?((0|[1-9](_?[0-9])*)(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)|\.[0-9]+)")
_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_SMART_QUOTES = re.compile("[\u2018\u2019\u201c\u201d]")
_SPECIAL_SPACE = re.compile("[\u00a0\u2000-\u200b\u202f\u205f\u3000\ufeff]")
SMART_QUOTE_HINT = "replace the curly quotes with straight ones"


@dataclass(frozen=True)
class ForeignReader:
    """Translates a document in somebody else's format into a project's sections, such as `permissions`.

    `sections` gets the document, the sections of the files read so far, and the `Problems` in which to report faults.
    It returns each section by name, with the data that a project file would have there. With `needs_model`, it runs
    after the other files have been read.
    """

    sections: Callable[[Document, Mapping[str, Section], Problems], dict[str, Section]]
    needs_model: bool


@dataclass(frozen=True)
class Document:
    """Plain JSON-like data and its origin. `reader` is set if the data is in somebody else's format."""

    data: Any
    source: Source
    reader: ForeignReader | None = None

    @property
    def place(self) -> Place:
        return Place(self.source)


def _refuse(message: str, where: Location, hint: str = "") -> ProjectError:
    return ProjectError(Diagnostic(message, where, hint))


def read_text(path: Path, max_bytes: int = caps.FILE_BYTES) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    where = Location(str(path))
    try:
        with path.open("rb") as file:
            raw = file.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        raise _refuse(f"cannot read the file: {getattr(error, 'strerror', None) or error}", where) from None
    if len(raw) > max_bytes:
        raise _refuse(f"the file is larger than the limit of {max_bytes >> 20} MiB", where)
    encoding = json.detect_encoding(raw)
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].decode(encoding, "replace").split("\n")
        where = Location(str(path), len(lines), len(lines[-1]) + 1)
        message = f"byte 0x{error.object[error.start]:02x} is not valid {encoding.removesuffix('-sig').upper()} text"
        raise _refuse(message, where, "save the file as UTF-8") from None


def read_file(path: Path, max_bytes: int = caps.FILE_BYTES) -> Document:
    return parse_text(read_text(path, max_bytes), str(path), max_bytes)


def parse_text(text: str, name: str, max_bytes: int = caps.FILE_BYTES) -> Document:
    """Parse JSON or YAML. A name that ends in .json must hold JSON."""
    if len(text) > max_bytes:
        raise _refuse(f"the text is larger than the limit of {max_bytes >> 20} MiB", Location(name))
    source = Source(name, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    if source.text.lstrip().startswith("```"):
        where = source.location_at(source.text.index("```"), 3)
        raise _refuse("the file starts with a Markdown code fence", where, "remove the ``` lines")
    must_be_json = name.lower().endswith(".json")
    is_large, max_values = len(text) > sizes.LARGE_TEXT, caps.VALUES * max_bytes // caps.FILE_BYTES
    if must_be_json or source.text.lstrip().startswith(("{", "[")):
        size = sizes.json_size(source.text) if is_large else sizes.Size()
        if size.is_too_deep or size.values > max_values:
            # YAML can start like JSON, and have its commas and brackets inside single quotes.
            _require_within_caps(size if must_be_json else sizes.yaml_size(source.text), source, max_values)
        try:
            return Document(_parse_json(source, max_values), source)
        except json.JSONDecodeError as error:
            if must_be_json:
                raise _json_error(source, error) from None
    if is_large:
        _require_within_caps(sizes.yaml_size(source.text), source, caps.VALUES)
    return Document(_YamlBuilder(source).build(), source)


def _require_within_caps(size: sizes.Size, source: Source, max_values: int) -> None:
    if size.is_too_deep or size.values > max_values:
        where = Location(source.name) if size.offset is None else source.location_once(size.offset)
        raise _too_deep(where) if size.is_too_deep else too_many_values(where, max_values)


def too_many_values(where: Location, max_values: int) -> ProjectError:
    return _refuse(f"the data holds more than the limit of {max_values:,} values, with any aliases expanded", where)


def from_python(data: object, name: str = "<dict>", max_values: int = caps.VALUES) -> Document:
    return Document(_plain_copy(data, Location(name), max_values), Source(name, spans={}))


def _plain_copy(data: object, where: Location, max_values: int) -> Any:
    """A copy made of JSON's types alone, within the caps on depth and size."""
    count = characters = 0
    max_characters = max_values * caps.CHARACTERS_PER_VALUE

    def copy(value: object, depth: int) -> Any:
        nonlocal count, characters
        count += 1
        if depth > caps.NESTING:
            raise _too_deep(where)
        if count > max_values:
            raise too_many_values(where, max_values)
        if isinstance(value, str):
            characters += len(value)
            if characters > max_characters:
                message = f"with its aliases expanded the data holds more than {max_characters:,} characters"
                raise _refuse(message, where)
            return value if type(value) is str and value.isascii() else _whole_text(value, where)
        if value is None or isinstance(value, bool):
            return value
        if type(value) is dict or isinstance(value, Mapping):  # the first test is far quicker
            copied = {key_text(key, depth): copy(item, depth + 1) for key, item in value.items()}
            if len(copied) < len(value):
                raise _refuse("a mapping holds one key twice, as text and as a number", where)
            return copied
        if isinstance(value, list | tuple):
            return [copy(item, depth + 1) for item in value]
        if isinstance(value, numbers.Integral):
            if int(value).bit_length() > 1000:
                raise _refuse("a number has more than 300 digits", where)
            return int(value)
        if isinstance(value, float):
            return float(value)
        raise _refuse(f"a {type(value).__name__} cannot be part of the data", where, "use dict, list, str, int, bool")

    def key_text(key: object, depth: int) -> str:
        plain = copy(key, depth)
        return plain if isinstance(plain, str) else json.dumps(plain)

    return copy(data, 0)


def _whole_text(text: str, where: Location) -> str:
    try:
        return text.encode().decode()  # also makes a plain str of a str enum
    except UnicodeEncodeError:
        raise _refuse(f"the text {text[:40]!a} holds half of a surrogate pair", where) from None


def _space_hint(space: str) -> str:
    return f"replace the special space U+{ord(space):04X} with an ordinary one"


def _too_deep(where: Location) -> ProjectError:
    return _refuse(f"the data is nested deeper than the limit of {caps.NESTING} levels", where)


def _parse_json(source: Source, max_values: int) -> Any:
    repeats = False

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal repeats
        result = dict(pairs)
        repeats |= len(result) < len(pairs)
        return result

    where = Location(source.name)
    try:
        data = json.loads(source.text, object_pairs_hook=mapping)
    except RecursionError:
        raise _too_deep(where) from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise _refuse("a number has more than 300 digits", where) from None
    data = _plain_copy(data, where, max_values)
    if repeats:
        key, (start, end) = json_spans(source.text)[1][0]
        raise _refuse(f"duplicate key {key!r}", source.location_at(start, end - start), "keep one of the two")
    return data


def _json_error(source: Source, error: json.JSONDecodeError) -> ProjectError:
    before, rest = source.text[: error.pos].rstrip(), source.text[error.pos :]
    position, hint = error.pos, ""
    if not source.text.strip():
        return _refuse("the file is empty", Location(source.name))
    if "trailing comma" in error.msg:
        hint = "remove the trailing comma"
    elif before.endswith(",") and rest.startswith(("}", "]")):
        position, hint = len(before) - 1, "remove the trailing comma"
    elif _SMART_QUOTES.match(rest):
        hint = SMART_QUOTE_HINT
    elif rest.startswith(("//", "/*", "#")):
        hint = "JSON has no comments; remove this one, or use a .yaml file"
    elif rest.startswith("'"):
        hint = "JSON needs double quotes"
    elif _SPECIAL_SPACE.match(rest):
        hint = _space_hint(rest[0])
    elif slip := syntax_errors.in_json(source.text, error):
        return _refuse(f"not valid JSON: {slip.problem}", source.location_at(slip.at), slip.hint)
    return _refuse(f"not valid JSON: {error.msg}", source.location_at(position), hint)


class _YamlBuilder:
    """Builds data from parser events.

    PyYAML's own constructor would read `no`, `on` and `010` as non-text, let duplicate keys pass and drop positions.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.spans: Spans = {}
        source.spans = self.spans
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = 0
        self.last_scalar: Any = None  # this and the brackets still open say where to look for a slip
        self.brackets: list[int] = []
        self.events: Iterator[Any] = yaml.parse(source.text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))

    def build(self) -> Any:
        data = None
        try:
            for event in self.events:
                if isinstance(event, yaml.DocumentStartEvent):
                    first = next(self.events)
                    if isinstance(first, yaml.ScalarEvent) and not first.value:
                        continue
                    if data is not None:
                        raise self._error(event, "the file holds a second YAML document", "keep one in each file")
                    data = self._value(first, ())
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except (yaml.YAMLError, UnicodeError):
            odd = re.search("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", self.source.text)
            where = self.source.location_at(odd.start() if odd else 0)
            raise _refuse("not valid YAML: the file holds a character that is not text", where) from None
        return _plain_copy(data, Location(self.source.name), caps.VALUES)

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> ProjectError:
        where = self.source.location_at(getattr(error.problem_mark, "index", 0))
        line, hint = where.source_line, ""
        if "nesting depth" in f"{error.problem}":  # libyaml reads ahead, and can meet its own limit first
            return _too_deep(where)
        above = self.source.text.split("\n")[max(0, where.line - 2)]  # its text runs on into this line
        if "\t" in line[: where.column]:
            hint = "YAML indents with spaces, not tabs"
        elif space := _SPECIAL_SPACE.search(line):
            hint = _space_hint(space[0])
        elif space := _SPECIAL_SPACE.search(above):
            hint = f"on the line above, {_space_hint(space[0])}"
        elif _SMART_QUOTES.search(line):
            hint = SMART_QUOTE_HINT
        elif slip := self._slip():
            return slip
        elif "escape" in f"{error.problem}":
            hint = "inside double quotes, write a backslash twice; or use single quotes"
        elif "alias" in f"{error.context}" or re.search(r"[\[\]{}\"']|: .*: ", line):
            hint = "put quotes around a value that holds * [ ] { } , : or starts with a quote"
        return _refuse(f"not valid YAML: {error.problem} {error.context or ''}".strip(), where, hint)

    def _slip(self, event: Any = None) -> ProjectError | None:
        """The error for a mark that was left out, if there is one. With `event`, only for one before that."""
        slip = syntax_errors.in_yaml(self.source.text, self.last_scalar, self.brackets[0] if self.brackets else None)
        if slip is None or (event and max(slip.at, slip.gap) > event.start_mark.index):
            return None
        return _refuse(f"not valid YAML: {slip.problem}", self.source.location_at(slip.at), slip.hint)

    def _error(self, event: Any, message: str, hint: str = "") -> ProjectError:
        start = event.start_mark.index
        return _refuse(message, self.source.location_at(start, event.end_mark.index - start), hint)

    def _value(self, event: Any, path: KeyPath) -> Any:
        if len(path) > caps.NESTING:
            raise _too_deep(self.source.location_at(event.start_mark.index))
        before, last = self.values, event
        self.values += 1
        value: Any
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self._error(event, f"*{event.anchor} names no earlier anchor", "put quotes around text with a *")
            value, size = self.anchors[event.anchor]
            self.values += size
        elif event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(event, f"the YAML tag {event.tag!r} is not supported", "write 'not x' in place of '!x'")
        elif isinstance(event, yaml.ScalarEvent):
            self.last_scalar = event
            value = plain_scalar(event.value) if event.implicit[0] else event.value
        else:
            if event.flow_style:
                self.brackets.append(event.start_mark.index)
            value, last = self._list(path) if isinstance(event, yaml.SequenceStartEvent) else self._mapping(path)
            if event.flow_style:
                self.brackets.pop()
        if self.values > caps.VALUES:
            raise self._error(event, f"with its aliases expanded the file holds more than {caps.VALUES:,} values")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = (value, self.values - before)
        if len(path) <= SPAN_DEPTH:
            self.spans[path, False] = _span(event, last)
        return value

    def _list(self, path: KeyPath) -> tuple[list[Any], Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.append(self._value(event, (*path, len(items))))
        return items, event

    def _mapping(self, path: KeyPath) -> tuple[dict[str, Any], Any]:
        own: dict[str, Any] = {}
        merged: list[dict[str, Any]] | None = None
        while not isinstance(key := next(self.events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                hint = "put quotes around text that starts with { or ["
                raise self._slip(key) or self._error(key, "a key must be a name", hint)
            self.last_scalar = key
            if key.value in own:
                hint = "keep one of the two"
                raise self._slip(key) or self._error(key, f"duplicate key {key.value!r}", hint)
            if " " in key.value and key.implicit[0] and syntax_errors.runs_on(self.source.text, *_span(key, key)):
                self.source.run_on_keys.setdefault(path, []).append(key.value)
            if key.implicit[0] and _SPECIAL_SPACE.match(key.value):  # pasted indentation, which YAML takes for text
                raise self._error(key, "the line is indented with a special space", _space_hint(key.value[0]))
            if len(path) < SPAN_DEPTH:
                self.spans[(*path, key.value), True] = _span(key, key)
            value = self._value(next(self.events), (*path, key.value))
            if key.value == "<<" and key.implicit[0]:
                if merged is not None:  # YAML readers disagree on which of the two wins
                    raise self._error(key, "duplicate key '<<'", "merge a list, where the first wins: <<: [*a, *b]")
                merged = value if isinstance(value, list) else [value]
                if not all(isinstance(other, dict) for other in merged):
                    raise self._error(key, "<< merges mappings only")
            else:
                own[key.value] = value
        return {name: each for other in reversed(merged or []) for name, each in other.items()} | own, key


def plain_scalar(text: str) -> Any:
    """What unquoted YAML text stands for."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FRACTION.fullmatch(text) else text


def _span(first: Any, last: Any) -> tuple[int, int]:
    return first.start_mark.index, last.end_mark.index
