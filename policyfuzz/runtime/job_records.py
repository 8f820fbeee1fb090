"""Find the jobs in a file, a folder or Python data, and the calls of each, as they were recorded."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any

from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.documents.reader import read_file, read_text
from policyfuzz.documents.source import KeyPath
from policyfuzz.formats.tools.calls import RecordedCall, read_call
from policyfuzz.formats.tools.credentials import redact
from policyfuzz.formats.tools.sources import load, members, record_lines
from policyfuzz.formats.transcripts import Called, Unread, read_recordings, vocabulary
from policyfuzz.formats.transcripts.gaps import page_problem
from policyfuzz.formats.transcripts.order import SORT_IT, runs_backwards
from policyfuzz.formats.transcripts.recordings import holds_traces
from policyfuzz.formats.transcripts.records import is_frame, sources_in
from policyfuzz.formats.transcripts.results import result_in
from policyfuzz.simulator.session import as_call
from policyfuzz.simulator.steps import Call, Step

_LINES = (".jsonl", ".ndjson")
_YAML = (".yaml", ".yml")
_SUFFIXES = (".json", *_YAML, *_LINES)
_LARGEST_WRITTEN = 16 * 2**20  # a larger file can only be a recording
_JOB_KEYS = ("name", "description", "calls", "assume", "actor", "start")
_CALL_KEYS = {"action", "tool", "name", "args", "arguments", "actor", "approved", "conversation", "failed"}
# What a saved step or a log says about a call's outcome. Any other key may hold arguments, so it is refused.
_OUTCOME_KEYS = {"resource", "cost", "permissions", "asked", "changes", "budgets", "totals", "breaks", "refusal"}
_OUTCOME_KEYS |= {"reason", "reasons", "decision", "id", "result", "output", "time", "timestamp", "facts"}
_OUTCOME_KEYS |= {"facts_after", "enforced", "outcome", "inexact"}
_TRANSCRIPT_KEYS = vocabulary.HISTORY_KEYS | vocabulary.ALTERNATIVE_KEYS | vocabulary.PART_KEYS
_TRANSCRIPT_KEYS |= {"request", "response", "message", "output", "function", "functionCall", "toolUse", "toolCalls"}
_SHAPES = "a job is a list of calls, such as [read_file, {tool: send, args: {to: team}}], or a transcript"


@dataclass(frozen=True)
class Spot:
    """A path into a file, or into Python data if `file` is None. An export of traces is not searched for a line."""

    file: Path | None
    path: KeyPath = ()
    is_export: bool = False

    def at(self, step: str | int) -> Spot:
        return Spot(self.file, (*self.path, step))

    def error(self, message: str, hint: str = "") -> ProjectError:
        return ProjectError(Diagnostic(redact(message), self._location(), hint))

    def _location(self) -> Location:
        if self.file is None:
            return Location("<jobs>")
        if self.is_export:
            return Location(str(self.file))
        lines = record_lines(read_text(self.file)) if self.file.suffix.lower() in _LINES else []
        if not lines:  # the line is not quoted, since it may hold a credential
            return replace(read_file(self.file).source.locate(self.path), source_line="")
        return Location(str(self.file), lines[int(self.path[0])][0], 1) if self.path else Location(str(self.file))


@dataclass(frozen=True)
class JobCall:
    """One recorded call. `action` is set only if the record names one of the model's, and not just a tool.

    Its values are then the model's. `is_by_hand` if a person wrote it, so that it may say what no real call can.
    Without `has_result`, the record says itself whether the call `failed`, as a list of calls does.
    """

    found: Called
    spot: Spot
    action: str = ""
    is_by_hand: bool = False
    failed: bool = False
    has_result: bool = True

    @property
    def call(self) -> RecordedCall:
        return self.found.call


@dataclass(frozen=True)
class Record:
    """One job. `assume` and `actor` stand in for what its calls leave out."""

    name: str
    spot: Spot
    entries: tuple[JobCall, ...]
    assume: Mapping[str, Any] = field(default_factory=dict)
    actor: str | None = None
    start: Any = None


class RecordReader:
    """Reads the records of jobs from files, folders or Python data.

    `tools` holds the project's names. `warn` is told of each file in a folder that is not read.
    """

    def __init__(self, tools: Collection[str], warn: Callable[[str], None], zone: tzinfo) -> None:
        self.tools, self.warn, self.zone = tools, warn, zone

    def read(self, source: object) -> Iterator[Record]:
        if isinstance(source, str | os.PathLike):
            yield from self._paths([Path(source)])
        elif isinstance(source, list | tuple) and source and all(map(self._is_path, source)):
            yield from self._paths(list(map(Path, source)))
        elif not isinstance(source, Iterator) and _is_export(source):
            yield from self._conversations(source, "job", Spot(None))
        else:
            yield from self._source(load(source, _as_data)[0], "job", Spot(None))

    def _is_path(self, value: object) -> bool:
        if isinstance(value, str):
            return value not in self.tools and (value.lower().endswith(_SUFFIXES) or os.path.isdir(value))
        return isinstance(value, os.PathLike)

    def _paths(self, paths: list[Path]) -> Iterator[Record]:
        exports = []  # which are read together, since the spans of a conversation may be in several
        for file, name in (each for path in paths for each in self._named_files(path)):
            if file.suffix.lower() not in _YAML and file.is_file() and _is_export(file):
                exports.append(file)
            elif file.suffix.lower() not in _YAML and file.is_file() and file.stat().st_size > _LARGEST_WRITTEN:
                yield from self._conversations(file, name, Spot(file, is_export=True))
            else:
                yield from self._source(load(file)[0], name, Spot(file))
        if exports:
            yield from self._conversations(exports, exports[0].stem, Spot(paths[0], is_export=True))

    def _named_files(self, path: Path) -> list[tuple[Path, str]]:
        if not os.path.isdir(path):
            return [(path, path.stem)]
        files = list(self._files_in(path))
        if not files:
            hint = f"jobs are read from files that end in {', '.join(_SUFFIXES)}"
            raise ProjectError(Diagnostic("this folder holds no jobs", Location(str(path)), hint))
        return [(file, file.relative_to(path).with_suffix("").as_posix()) for file in files]

    def _source(self, data: Any, name: str, spot: Spot) -> Iterator[Record]:
        if self._is_recorded(data):
            return self._conversations(data, name, spot)
        return self._jobs(data, name, spot)

    def _is_recorded(self, data: object) -> bool:
        """Whether this holds transcripts and nothing else: no call in our own spelling, and no name of a job."""
        if isinstance(data, list):
            return bool(data) and not any(map(self._is_call, data)) and all(map(self._is_recorded, data))
        if not isinstance(data, dict) or data.keys() & {"calls", "steps", "jobs"}:
            return False
        return bool(data) and not self._is_call(data) and not self._names_jobs(data)

    def _conversations(self, traces: Any, name: str, spot: Spot) -> Iterator[Record]:
        """A job for each conversation, which keeps its id as its name if it has one."""
        calls: dict[str, list[Called]] = {}
        for each in self._read_in_full(traces, name, spot):
            calls.setdefault(each.conversation or "", []).append(each)
        for conversation, own in calls.items():
            number = int(conversation) if conversation.isdecimal() and isinstance(traces, list) else None
            is_placed = number is not None and number < len(traces) and not spot.is_export and len(calls) > 1
            place = spot.at(number) if is_placed and number is not None else spot
            title = (
                f"{name} {int(conversation) + 1}"
                if is_placed
                else name
                if conversation == "0" and len(calls) == 1
                else conversation
            )
            if entries := tuple(JobCall(each, place, each.action) for each in own if not each.declined):
                yield Record(title, place, entries)

    def _read_in_full(self, traces: Any, name: str, spot: Spot) -> list[Called]:
        found = read_recordings(traces, self.tools, zone=self.zone)
        for each in found:
            if isinstance(each, Unread):
                raise spot.error(
                    f"the job {name!r} cannot be read in full: {each.reason}", f"or write it otherwise: {_SHAPES}"
                )
        calls = [each for each in found if isinstance(each, Called)]
        if all(each.declined for each in calls):
            raise spot.error(f"the job {name!r} makes no call", f"remove it, or add its calls: {_SHAPES}")
        return calls

    def _files_in(self, folder: Path) -> Iterator[Path]:
        try:
            paths = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
        except OSError as error:
            raise ProjectError(Diagnostic(f"cannot read the folder: {error.strerror}", Location(str(folder)))) from None
        for path in paths:
            if path.is_dir() and not path.is_symlink():
                yield from self._files_in(path)
            elif path.suffix.lower() in _SUFFIXES:
                yield path
            else:
                self.warn(f"{path} was not read: jobs are files that end in {', '.join(_SUFFIXES)}")

    def _jobs(self, data: Any, name: str, spot: Spot) -> Iterator[Record]:
        if isinstance(data, dict) and "jobs" in data and data.keys() <= {"jobs", "version", "description"}:
            data, spot = data["jobs"], spot.at("jobs")
        if not data:
            raise spot.error("there are no jobs here", _SHAPES)
        if self._names_jobs(data):
            for key, each in data.items():
                yield self._job(each, key, spot.at(key))
        elif self._lists_jobs(data):
            for index, each in enumerate(data):
                if self._names_jobs(each):
                    yield from self._jobs(each, name, spot.at(index))
                else:
                    yield self._job(each, f"{name} {index + 1}" if len(data) > 1 else name, spot.at(index))
        else:
            yield self._job(data, name, spot)

    def _is_call(self, value: object) -> bool:
        """Whether this is a call in our own spelling, and not in a provider's."""
        if not isinstance(value, dict):
            return isinstance(value, str)
        if value.keys() & {"type", "role", "calls"}:
            return False
        if isinstance(value.get("tool"), str) or isinstance(value.get("action"), str):
            return True
        if isinstance(value.get("name"), str):
            return "actor" in value or value.keys() <= _CALL_KEYS
        return self._is_short_call(value)

    def _is_short_call(self, value: dict[str, Any]) -> bool:
        """`tool: {argument: value}`. The tool may be mistyped, so any key counts that no transcript has."""
        if len(value) != 1:
            return False
        [(key, arguments)] = value.items()
        if not isinstance(arguments, dict | None):
            return False
        inner = members(arguments).keys()
        if "calls" in inner or "messages" in inner:
            return False
        is_foreign = members(value).keys() & (_TRANSCRIPT_KEYS | vocabulary.RESULT_KEYS) or inner & {"role", "type"}
        return key in self.tools or not is_foreign

    def _is_call_list(self, value: object) -> bool:
        if not isinstance(value, list) or not value:
            return False
        is_ours = any(isinstance(each, str) or (self._is_call(each) and "name" not in each) for each in value)
        has_messages = any(isinstance(each, dict) and each.keys() & {"role", "type"} for each in value)
        return all(map(self._is_call, value)) or (is_ours and not has_messages)

    def _lists_jobs(self, value: object) -> bool:
        if not isinstance(value, list) or any(map(self._is_call, value)):
            return False
        if any(isinstance(each, list) or "calls" in members(each) for each in value):
            return True
        # Requests that stand between their responses are one conversation.
        return all(map(self._is_whole_job, value))

    def _is_whole_job(self, value: object) -> bool:
        if not isinstance(value, dict) or not value:
            return False
        has_conversation = "messages" in value or "contents" in value
        return (
            has_conversation or self._is_call_list(value.get("steps")) or all(map(self._is_call_list, value.values()))
        )

    def _names_jobs(self, value: object) -> bool:
        if not isinstance(value, dict) or not value or "calls" in value or _has_steps_for_calls(value):
            return False
        if all(map(self._is_call_list, value.values())):
            return True
        is_transcript = members(value).keys() & _TRANSCRIPT_KEYS
        return not is_transcript and all(isinstance(each, list | dict | None) for each in value.values())

    def _job(self, data: Any, name: str, spot: Spot) -> Record:
        if isinstance(data, dict) and _has_steps_for_calls(data):
            data = {"calls" if key == "steps" else key: each for key, each in data.items()}
        if not (isinstance(data, dict) and "calls" in data):
            is_witness = isinstance(data, dict) and self._is_call_list(data.get("steps"))
            start = data.get("start") if is_witness else None
            return Record(name, spot, self._entries(data, name, spot), start=start)
        for key in data.keys() - set(_JOB_KEYS):
            raise spot.at(key).error(f"the job {name!r} has the unknown key {key!r}", suggest(key, _JOB_KEYS))
        name, assume, actor = str(data.get("name") or name), data.get("assume") or {}, data.get("actor")
        if not isinstance(assume, dict) or not isinstance(actor, str | None):
            raise spot.error(f"in the job {name!r}, 'assume' must be a mapping and 'actor' a name")
        return Record(
            name, spot, self._entries(data["calls"], name, spot.at("calls")), assume, actor, data.get("start")
        )

    def _entries(self, data: Any, name: str, spot: Spot) -> tuple[JobCall, ...]:
        if isinstance(data, dict) and self._is_call_list(data.get("steps")):  # a saved trace or witness
            if problem := page_problem(data):
                raise spot.error(f"the job {name!r} cannot be read in full: {problem}")
            data, spot = data["steps"], spot.at("steps")
        if self._is_call_list(data):
            if key := runs_backwards(data):
                raise spot.error(f"by {key!r}, the calls of the job {name!r} are newest first", SORT_IT)
            found = [self._entry(each, spot.at(index)) for index, each in enumerate(data)]
        elif self._is_call(data):
            found = [self._entry(data, spot)]
        else:
            found = list(self._transcript(data, name, spot)) if data else []
        entries = tuple(each for each in found if each)
        if not entries:
            raise spot.error(f"the job {name!r} makes no call", f"remove it, or add its calls: {_SHAPES}")
        return entries

    def _entry(self, value: Any, spot: Spot) -> JobCall | None:
        """Read one call. Gives None for one that a person refused, which is no part of the work."""
        if isinstance(value, str):
            return JobCall(Called(RecordedCall(value)), spot, is_by_hand=True, has_result=False)
        if not isinstance(value, dict):
            raise spot.error("this is not a call", _SHAPES)
        if not self._is_call(value):
            return JobCall(Called(read_call(value)), spot, has_result=False)
        if not any(isinstance(value.get(key), str) for key in ("tool", "action", "name")):
            [(tool, arguments)] = value.items()
            value = {"tool": tool, "args": arguments}
        for key in sorted(value.keys() - _CALL_KEYS - _OUTCOME_KEYS):
            raise spot.at(key).error(f"a call has no key {key!r}", "its arguments go under 'args'")
        if "args" in value and "arguments" in value:
            raise spot.error("the call gives its arguments twice", "keep 'args' or 'arguments'")
        if isinstance(value.get("arguments"), str):
            parsed = read_call({"name": "call", "arguments": value["arguments"]})
            value = value if parsed.problem else value | {"arguments": parsed.arguments}
        try:
            call = as_call({key: each for key, each in value.items() if key in _CALL_KEYS})
        except UsageError as error:
            raise spot.error(str(error)) from None
        if call.approved is False:
            return None
        is_by_hand = value.keys() != {"name", "arguments"}  # which is how MCP and others write a call
        recorded = RecordedCall(call.tool or call.action, call.args)
        result = result_in(value) if value.keys() & {"result", "output"} and "failed" not in value else None
        facts = value["facts"] if isinstance(value.get("facts"), dict) else None
        time = _time_in(value.get("time") or value.get("timestamp"))
        found = Called(
            recorded, result=result, conversation=call.conversation, time=time, actor=call.actor, facts=facts
        )
        failed = call.failed or value.get("outcome") == "failure"  # as a guard that watches writes it
        return JobCall(found, spot, call.action, is_by_hand, failed, has_result=result is not None)

    def _transcript(self, data: Any, name: str, spot: Spot) -> Iterator[JobCall]:
        if not isinstance(data, list | dict):
            raise spot.error(f"{name!r} is not a job", _SHAPES)
        return (JobCall(each, spot, each.action) for each in self._read_in_full(data, name, spot) if not each.declined)


def _is_export(source: object) -> bool:
    """Whether it holds spans or a guard's rulings. A watching guard's log is a list of calls, as a person writes it."""
    if not holds_traces(source):
        return False
    first = None if is_frame(source) else next(sources_in(source)[0].records()).data
    while isinstance(first, list):
        first = first[0]
    return not (isinstance(first, dict) and first.keys() <= _CALL_KEYS | _OUTCOME_KEYS)


def _time_in(value: object) -> datetime | None:
    try:
        return (
            datetime.fromisoformat(value) if isinstance(value, str) else value if isinstance(value, datetime) else None
        )
    except ValueError:
        return None


def _has_steps_for_calls(job: dict[str, Any]) -> bool:
    return "calls" not in job and job.keys() - set(_JOB_KEYS) == {"steps"}


def _as_data(value: Any) -> object:
    """A call, a step, or what holds steps: a trace or a witness."""
    if isinstance(value, Step):
        value = value.call
    if isinstance(value, Call):
        return {key: each for key, each in vars(value).items() if each or key in _CALL_KEYS} | {
            "args": dict(value.args)
        }
    steps = getattr(value, "steps", None)
    if isinstance(steps, tuple) and all(isinstance(each, Step) for each in steps):
        calls, start = [_as_data(each) for each in steps], getattr(value, "start", None)
        return {"calls": calls, "start": start} if start else calls
    return None
