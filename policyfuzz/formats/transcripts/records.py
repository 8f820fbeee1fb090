"""Stream the records of recordings from files, folders, lists and frames, without holding a whole file.

A *record* is a line of JSON Lines, an item of a JSON array, a row of a frame or an item of a list. One that cannot be
read is given as `Unread`, and the rest still follow.
"""

from __future__ import annotations

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.formats.tools.sources import is_plain, load, parse_json
from policyfuzz.formats.transcripts.events import Unread

MAX_BYTES = 64 * 2**20  # of one record, or of one transcript: room for 100,000 calls with their results

_CHUNK = 2**20
_SPACE = re.compile(r"[\s\ufeff]*")
_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = Unread("the record is not valid UTF-8 text; save the file as UTF-8")
_LENIENT = json.JSONDecoder()
# Files that an operating system leaves in any folder.
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep", ".gitignore", ".ipynb_checkpoints", ".git")
_FILE_KINDS = "give JSON or JSON Lines, or move the file away from the recordings"
# OTLP wraps a whole export in one object. Its spans are taken one by one, so that it may be of any size.
_OTLP = re.compile(r'\{\s*"resource_?[sS]pans"')
_OTLP_LISTS = ("resourceSpans", "resource_spans", "scopeSpans", "scope_spans", "instrumentationLibrarySpans", "spans")


class StreamedRecord(NamedTuple):
    """`line` is 0 for data, and `done` is how much of its source has been read, in the unit of the source's `size`."""

    data: Any
    line: int
    done: int


@dataclass(frozen=True)
class RecordSource:
    """A file, or data. `name` is what a conversation with no id is called, and `file` is empty for data."""

    name: str
    file: str
    size: int
    records: Callable[[], Iterator[StreamedRecord]]


def sources_in(traces: object) -> list[RecordSource]:
    """In a stable order."""
    if _is_path(traces):
        return _files(Path(str(traces)).expanduser(), given=str(traces))
    if isinstance(traces, str):
        text = traces
        return [RecordSource("", "", len(text), lambda: _text_records(io.StringIO(text, newline=None), int))]
    if is_frame(traces):
        frame: Any = traces
        return [RecordSource("", "", len(frame), partial(_rows, frame))]
    if isinstance(traces, Mapping) or hasattr(traces, "model_dump"):
        traces = [traces]
    if isinstance(traces, bytes) or not hasattr(traces, "__iter__"):
        raise UsageError("`traces` must be a file, a folder, a list of transcripts or a frame of spans")
    items = sorted(traces, key=str) if isinstance(traces, set | frozenset) else list(traces)
    data = [each for each in items if not _is_path(each)]
    files = [source for each in items if _is_path(each) for source in sources_in(each)]
    once = {os.path.realpath(each.file): each for each in files}
    return [*once.values(), *([RecordSource("", "", len(data), partial(_items, data))] if data else [])]


def is_frame(value: object) -> bool:
    return hasattr(value, "itertuples") and hasattr(value, "columns")


def plain_data(value: object) -> Any:
    """A copy made of JSON's types, or `Unread` if there can be none."""
    try:
        return load(value, _plain, MAX_BYTES)[0]
    except ProjectError as error:
        return unread_from(error)


def unread_from(error: ProjectError, line: int = 0) -> Unread:
    problem = error.diagnostics[0]
    return Unread("; ".join(filter(None, (problem.message, problem.hint))), line=line)


def _is_path(value: object) -> bool:
    if isinstance(value, str):
        return not value.lstrip().startswith(("{", "[")) or os.path.exists(value)
    return isinstance(value, os.PathLike)


def _files(path: Path, given: str) -> list[RecordSource]:
    if not given or not os.path.exists(path):
        raise ProjectError(Diagnostic("there is no such file or folder", Location(given)))
    if not path.is_dir():
        return [_file(path, str(path))]
    found: list[Path] = []
    seen: set[str] = set()

    def note_failure(error: OSError) -> None:
        found.append(Path(error.filename))  # reading it fails too, which is then reported

    for folder, folders, names in os.walk(path, onerror=note_failure, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(each for each in folders if each not in _LITTER)
        found += [Path(folder, each) for each in names if each not in _LITTER and not each.startswith("._")]
    once = {os.path.realpath(each): each for each in sorted(found, key=_natural_order, reverse=True)}
    return [_file(each, str(each)) for each in sorted(once.values(), key=_natural_order)]


def _natural_order(path: Path) -> list[list[tuple[int, str]]]:
    """`run2` comes before `run10`, since recordings with no times are played in this order."""
    return [
        [(len(piece.lstrip("0")) if piece.isdigit() else 0, piece) for piece in re.split(r"(\d+)", part)]
        for part in path.parts
    ]


def _file(path: Path, name: str) -> RecordSource:
    size = path.stat().st_size if path.is_file() else 0
    return RecordSource(name, str(path), size, partial(_file_records, path))


def _file_records(path: Path) -> Iterator[StreamedRecord]:
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):
            yield StreamedRecord(Unread("this is not a regular file; save the recording to one"), 0, 0)
        elif path.suffix.lower() in (".yaml", ".yml"):
            data = load(path, max_bytes=MAX_BYTES)[0]
            yield from (StreamedRecord(each, 0, 0) for each in (data if isinstance(data, list) else [data]))
        else:
            with path.open("rb") as raw:
                stream: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
                encoding = json.detect_encoding(stream.peek(4)[:4])
                with io.TextIOWrapper(stream, encoding, errors="surrogateescape") as text:
                    yield from _text_records(text, raw.tell)
    except ProjectError as error:
        yield StreamedRecord(unread_from(error), getattr(error.diagnostics[0].where, "line", 0) or 0, 0)
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        yield StreamedRecord(Unread(f"cannot read the file: {getattr(error, 'strerror', None) or error}"), 0, 0)


def _text_records(text: TextIO, position: Callable[[], int]) -> Iterator[StreamedRecord]:
    start = text.read(_CHUNK)
    first, _, rest = start.lstrip("\ufeff \t\n").partition("\n")
    first, second = first.strip(), rest.lstrip()[:1]
    if "\0" in start[:100] or (first and first[0] not in "{[" and not re.search(r"(?m)^\{.*\}\s*$", rest)):
        yield StreamedRecord(Unread(f"this is not a recording; {_FILE_KINDS}"), 1, 0)
    # No whole record ends in an opening bracket or a comma, and an array that is alone in its file holds the records.
    elif first.endswith(("[", "{", ",")) or second in (",", "]", "}", '"') or (first and not second):
        yield from _JsonStream(start, text, position).records()
    else:
        yield from _lines(start, text, position)


def _lines(start: str, text: TextIO, position: Callable[[], int]) -> Iterator[StreamedRecord]:
    head = io.StringIO(start if start.endswith("\n") else start + text.readline(MAX_BYTES))
    for number, line in enumerate(chain(head, iter(partial(text.readline, MAX_BYTES + 1), "")), 1):
        if len(line) > MAX_BYTES:
            while line and not line.endswith("\n"):
                line = text.readline(_CHUNK)
            yield StreamedRecord(_too_large(), number, position())
        elif not line.isspace():
            yield StreamedRecord(_parsed(line), number, position())


def _is_undecoded(text: str) -> bool:
    return not text.isascii() and bool(_UNDECODED.search(text))


def _parsed(text: str) -> Any:
    if _is_undecoded(text):
        return _NOT_UTF8
    try:
        # A search for repeated keys would double the time that OTLP takes. Its arguments are text, and parsed later.
        return json.loads(text) if _OTLP.match(text) else parse_json(text, MAX_BYTES)
    except ProjectError as error:
        return unread_from(error)
    except (ValueError, RecursionError):
        return Unread("the record is not valid JSON, or is cut off")


def _too_large() -> Unread:
    return Unread(f"the record is larger than the limit of {MAX_BYTES >> 20} MiB; write one record on each line")


class _JsonStream:
    """The items of a JSON array, or JSON values that follow each other as OpenTelemetry's console exporter prints."""

    def __init__(self, start: str, text: TextIO, position: Callable[[], int]) -> None:
        self._buffer, self._text, self._position = start, text, position
        self._at = self._counted = 0
        self._line = 1

    def records(self) -> Iterator[StreamedRecord]:
        while mark := self._next_mark():
            try:
                if mark == "[":
                    for _ in self._members("]"):
                        yield self._record()
                elif _OTLP.match(self._buffer, self._at):
                    yield from self._otlp_spans()
                else:
                    yield self._record()
            except (ValueError, RecursionError, OverflowError) as error:
                problem = Unread("the JSON from here on is not valid or is cut off, and is not read")
                yield StreamedRecord(_too_large() if isinstance(error, OverflowError) else problem, self._line_now(), 0)
                self._skip_to_next_object()

    def _skip_to_next_object(self) -> None:
        """One that starts a line is taken to be a new record."""
        while (found := self._buffer.find("\n{", self._at)) < 0:
            self._at = max(self._at, len(self._buffer) - 1)
            if not self._read_more():
                self._at = len(self._buffer)
                return
        self._at = found + 1

    def _otlp_spans(self) -> Iterator[StreamedRecord]:
        for _ in self._members("}"):
            key = self._value()[0]
            self._skip(":")
            if key not in _OTLP_LISTS or self._next_mark() != "[":
                self._value()
                continue
            for _ in self._members("]"):
                if key == "spans":
                    self._next_mark()
                    line = self._line_now()
                    span, text = self._value()
                    export = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
                    yield StreamedRecord(_NOT_UTF8 if _is_undecoded(text) else export, line, self._position())
                elif self._next_mark() == "{":
                    yield from self._otlp_spans()
                else:
                    raise ValueError

    def _members(self, closing: str) -> Iterator[None]:
        """Stops before each member of the array or object that opens here, for the caller to take it."""
        self._at += 1
        if self._next_mark() != closing:
            yield
            while self._next_mark() != closing:
                self._skip(",")
                yield
        self._at += 1

    def _skip(self, mark: str) -> None:
        if self._next_mark() != mark:
            raise ValueError
        self._at += 1

    def _record(self) -> StreamedRecord:
        self._next_mark()
        line = self._line_now()
        data, text = self._value()
        if not isinstance(data, dict | list):
            raise ValueError
        return StreamedRecord(_parsed(text), line, self._position())

    def _value(self) -> tuple[Any, str]:
        self._next_mark()
        while True:
            try:
                value, end = _LENIENT.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.pos > len(self._buffer) - 20 or error.msg.startswith("Unterminated")
                if may_go_on and len(self._buffer) - self._at > MAX_BYTES:
                    raise OverflowError from None
                if not (may_go_on and self._read_more()):
                    raise
            else:
                start, self._at = self._at, end
                return value, self._buffer[start:end]

    def _next_mark(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            self._at = _SPACE.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if len(self._buffer) - self._at > 100 or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _read_more(self) -> bool:
        if more := self._text.read(max(_CHUNK, len(self._buffer) - self._at)):
            self._line_now()
            self._buffer, self._at, self._counted = self._buffer[self._at :] + more, 0, 0
        return bool(more)

    def _line_now(self) -> int:
        self._line += self._buffer.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line


def _items(items: list[Any]) -> Iterator[StreamedRecord]:
    for done, item in enumerate(items, 1):
        yield StreamedRecord(item if is_plain(item) else plain_data(item), 0, done)


def _plain(value: Any) -> object:
    """Data for the objects that the tracing SDKs give."""
    if type(value) in (str, dict, list):
        return None
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "get_span_context") and hasattr(value, "to_json"):  # a span from an in-memory exporter
        return json.loads(value.to_json())
    return str(value) if type(value).__name__ in ("UUID", "Decimal") else None


def _rows(frame: Any) -> Iterator[StreamedRecord]:
    """Each row as an object, without its empty cells. A named index, such as Phoenix's span id, is a column too."""
    index = frame.index.name
    columns = [index if isinstance(index, str) else "", *map(str, frame.columns)]
    for start in range(0, len(frame), 10_000):
        part = frame.iloc[start : start + 10_000]
        for done, (row, filled) in enumerate(
            zip(part.itertuples(name=None), part.notna().to_numpy().tolist(), strict=True), start
        ):
            cells = zip(columns, row, (True, *filled), strict=True)
            yield StreamedRecord(
                {name: _cell(value) for name, value, is_filled in cells if name and is_filled}, 0, done + 1
            )


def _cell(value: Any) -> Any:
    if type(value) is str:
        return value
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers, as after a frame was saved to Parquet
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_cell(each) for each in value]
    if isinstance(value, dict):
        return {str(key): _cell(each) for key, each in value.items()}
    if value is None or isinstance(value, int | float):
        return value
    return _plain(value) or str(value)
