"""Gather spans from any number of files, in any order, and tell which conversation each belongs to."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from sys import intern
from typing import Any

from policyfuzz.formats.tools.sources import members
from policyfuzz.formats.transcripts.conversations import Conversations
from policyfuzz.formats.transcripts.events import Called, Found, Unread, WithoutCalls
from policyfuzz.formats.transcripts.gaps import page_problem
from policyfuzz.formats.transcripts.repeats import is_random_id
from policyfuzz.formats.transcripts.traces import otel, platforms
from policyfuzz.formats.transcripts.traces.guard_log import GuardLog, is_guard_record
from policyfuzz.formats.transcripts.traces.matches import conversation_calls, unread_at
from policyfuzz.formats.transcripts.traces.messages import MessageReader
from policyfuzz.formats.transcripts.traces.spans import Mention, Span, fingerprint

_PAGE_KEYS = ("data", "runs", "spans", "traces", "items")
_EXPORT_ALL = "export whole traces, with all of their spans"
_SHAPE_ERRORS = (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError)


def is_traced(record: object) -> bool:
    """Whether this is a record of a trace or of the guard's log, or a list or a page of them."""
    if isinstance(record, list):
        return bool(record) and is_traced(record[0])
    if not isinstance(record, dict) or "role" in record:
        return False
    return bool(
        not otel.OTLP_KEYS.isdisjoint(record)
        or platforms.is_run(record)
        or platforms.is_observation(record)
        or otel.is_span(record)
        or is_guard_record(record)
        or platforms.is_langfuse_trace(record)
        or platforms.is_score(record)
        or _page_in(record)
    )


def _page_in(record: dict[str, Any]) -> list[Any]:
    if "messages" in record:
        return []
    return next((record[key] for key in _PAGE_KEYS if isinstance(record.get(key), list) and is_traced(record[key])), [])


class _SpanTree:
    """Of a span that shows no call, only its place in the tree is kept."""

    __slots__ = ("by_id", "conversations", "first", "named", "own_conversation", "parents", "resent", "spans")

    def __init__(self, first: Span) -> None:
        self.first = first
        self.parents: dict[str, str] = {}
        self.conversations: dict[str, str] = {}  # by span
        self.own_conversation = ""  # Langfuse gives one to the trace itself
        self.named: list[str] = []  # the spans that others say there are
        self.spans: list[Span] = []
        self.by_id: dict[str, Mention] = {}
        self.resent: dict[tuple[str, str], list[Mention]] = {}  # the calls of its histories, by id and tool

    def add(self, span: Span) -> None:
        is_repeated = span.id in self.parents
        if span.id:
            self.parents[span.id] = span.parent = intern(span.parent)
            if span.conversation:
                self.conversations[span.id] = span.conversation
        elif span.dialect == "trace":
            self.own_conversation = span.conversation
        self.named += span.children
        if is_repeated and self._has(span):  # exports may overlap
            return
        if span.history:
            span.history = self._news(span)
        for mention in (span.ran,) if span.ran else (*span.history, *(span.requested or ())):
            self._share(mention)
        if span.ran or span.is_model or span.ruling or span.problems:
            self.spans.append(span)

    def _share(self, mention: Mention) -> None:
        """A call is shown three times or more. Its arguments and its result are held once."""
        if mention.id:
            earlier = self.by_id.setdefault(mention.id, mention)
            if earlier.call == mention.call:
                mention.id, mention.call = earlier.id, earlier.call
            if earlier.result is None:
                self.by_id[mention.id] = mention
            elif earlier.result == mention.result:
                mention.result = earlier.result

    def _has(self, span: Span) -> bool:
        for index in range(len(self.spans) - 1, -1, -1):
            earlier = self.spans[index]
            if earlier.id == span.id and earlier.start == span.start:
                if earlier.end is None and span.end:  # it was exported while it ran
                    self.spans[index] = replace(span, history=earlier.history)
                    return True
                return span.end is None or (earlier.ran, earlier.requested) == (span.ran, span.requested)
        return False

    def _news(self, span: Span) -> list[Mention]:
        """The calls of its history that no other span of the trace has resent."""
        news = []
        matched: set[int] = set()
        for mention in span.history:
            known = self.resent.setdefault((mention.id, mention.call.name if mention.call else ""), [])
            for twin in known:
                if (twin is mention or twin.call == mention.call) and id(twin) not in matched:
                    break
            else:
                known.append(twin := mention)
                news.append(mention)
            twin.result = twin.result or mention.result
            matched.add(id(twin))
        return news

    def outermost(self) -> dict[str, str]:
        """For each span, the conversation that its outermost ancestor with one names. A subagent's is its caller's."""
        found: dict[str, str] = {"": self.own_conversation}
        for start in self.parents:
            path: dict[str, None] = {}
            while start not in found and start not in path and start in self.parents:
                path[start] = None
                start = self.parents[start]
            name = found.get(start, self.own_conversation)
            for each in reversed(path):
                found[each] = name = name or self.conversations.get(each, "")
        return found

    def gaps(self) -> Iterator[tuple[Span, str]]:
        missing = {*self.parents.values(), *(each.parent for each in self.spans)} - self.parents.keys() - {""}
        if missing:
            orphan = next((each for each in self.spans if each.parent in missing), self.first)
            yield orphan, f"a span's parent is not in the traces, so calls may be missing too; {_EXPORT_ALL}"
        if any(each not in self.parents if each else not self.parents for each in self.named):
            yield self.first, f"a trace has spans that are not in the export; {_EXPORT_ALL}"


class TraceCollection:
    """Give `add` each record for which `is_traced` holds, then ask for the `recordings`."""

    def __init__(self, tools: Collection[str]) -> None:
        self._reader = MessageReader(tools)
        self._traces: dict[str, _SpanTree] = {}
        self._unread: Found = []
        self.guard_log = GuardLog()
        self._pages: dict[str, set[str]] = defaultdict(set)  # by the kind of page, those that were met
        self._unfinished: dict[str, tuple[Unread, int]] = {}  # a page that says there are more, and how many in all
        self._finished: set[str] = set()

    def add(self, record: Any, file: str, line: int, name: str) -> None:
        """`name` is the conversation of the lines that a watching guard wrote."""
        try:
            if isinstance(record, list):
                for each in record:
                    self.add(each, file, line, name)
            elif not otel.OTLP_KEYS.isdisjoint(record):
                for each in otel.otlp_spans(record):
                    self._add_otlp(each, file, line)
            else:
                self._keep(self._spans_in(record, file, line, name), file, line)
        except _SHAPE_ERRORS:
            self._malformed(file, line)

    def _add_otlp(self, record: Any, file: str, line: int) -> None:
        try:
            self._keep([otel.read_span(record, self._reader)], file, line)
        except _SHAPE_ERRORS:
            self._malformed(file, line)

    def _malformed(self, file: str, line: int, conversation: str | None = None) -> None:
        problem = "a record does not have the shape of its format, and may hold a call; export it again, unchanged"
        self._unread.append(Unread(problem, line=line).within(file, conversation))

    def _spans_in(self, record: dict[str, Any], file: str, line: int, name: str) -> Iterable[Span]:
        if platforms.is_run(record):
            return platforms.langsmith_runs(record, self._reader)
        if platforms.is_observation(record):
            return [platforms.langfuse_observation(record, self._reader)]
        if otel.is_span(record):
            return [otel.read_span(record, self._reader)]
        if platforms.is_langfuse_trace(record):
            return platforms.langfuse_trace(record, self._reader)
        if is_guard_record(record):
            self.guard_log.add(record, str(record.get("conversation") or name), file or "data")
        elif page := _page_in(record):
            self._note_page(record, page, file, line)
            self.add(page, file, line, name)
        elif not platforms.is_score(record):
            self._malformed(file, line)
        return ()

    def _note_page(self, record: dict[str, Any], page: list[Any], file: str, line: int) -> None:
        """Pages may be saved one to a file. They are whole if as many as are counted, or the last one, are there."""
        meta = members(record.get("meta"))
        kind = repr([platforms.is_observation(page[0]), meta.get("totalItems")])
        self._pages[kind].add(str(meta.get("page")))
        if problem := page_problem({key: value for key, value in record.items() if key != "cursors"} | _next(record)):
            self._unfinished.setdefault(
                kind, (Unread(problem, line=line).within(file, None), meta.get("totalPages", 0))
            )
        else:
            self._finished.add(kind)

    def _keep(self, spans: Iterable[Span], file: str, line: int) -> None:
        for span in spans:
            span.file, span.line, span.conversation = file, line, intern(span.conversation)
            # Spans that name no trace are taken to be of one for each file.
            span.trace = intern(span.trace or file or "0")
            if (trace := self._traces.get(span.trace)) is None:
                trace = self._traces[span.trace] = _SpanTree(span)
            trace.add(span)

    def recordings(self) -> list[Found]:
        """The calls of each conversation. The guard's spans go to its log."""
        conversations: dict[str, list[Span]] = defaultdict(list)
        unplaced: set[str] = set()
        rulings: list[tuple[Span, str]] = []
        for trace, own in self._names().items():
            inherited = self._traces[trace].outermost()
            names = set(inherited.values()) - {""}
            usual = next(iter(names)) if len(names) == 1 else own
            if len(names) > 1:
                unplaced.add(own)
            for span in self._traces[trace].spans:
                name = inherited.get(span.id or span.parent) or span.conversation or usual
                self._unread += [unread_at(span, each, name) for each in dict.fromkeys(span.problems)]
                if span.ruling:
                    rulings.append((span, name))
                else:
                    conversations[name].append(span)
            self._unread += [unread_at(*each, min(names, default=own)) for each in self._traces[trace].gaps()]
            del self._traces[trace]
        for span, name in sorted(rulings, key=lambda each: each[0].start.timestamp() if each[0].start else 0):
            try:
                self.guard_log.add(span.ruling or {}, name, "spans")
            except _SHAPE_ERRORS:
                self._malformed(span.file, span.line, name)
        found: list[Found] = []
        for name in list(conversations):
            is_answered = any(span.is_model and span.requested is not None for span in conversations[name])
            calls = conversation_calls(_without_resent(conversations.pop(name)), name, self._reader.tools)
            is_unplaced = name in unplaced
            found.append(
                [each.having(is_unplaced=True) if is_unplaced and isinstance(each, Called) else each for each in calls]
                or [WithoutCalls(name)] * is_answered
            )
        for kind, (unread, count) in self._unfinished.items():
            if len(self._pages[kind]) < count if isinstance(count, int) and count else kind not in self._finished:
                self._unread.append(unread)
        return [*found, self._unread]

    def _names(self) -> dict[str, str]:
        """What each trace is called if it names no conversation: its id, or the name of the trace that it continues."""
        nameless = {
            key: each for key, each in self._traces.items() if not (each.conversations or each.own_conversation)
        }
        continued = Conversations()
        made_in: dict[tuple[str, str], list[str]] = defaultdict(list)
        own: dict[str, set[tuple[str, str]]] = {}
        for key, trace in nameless.items() if any(each.resent for each in nameless.values()) else ():
            made = [each for span in trace.spans for each in (span.ran, *(span.requested or ())) if each and each.call]
            own[key] = {(each.id, each.call.name) for each in made if each.call}
            for call in own[key]:
                made_in[call].append(key)
        for key in own:
            for call, (mention, *_) in nameless[key].resent.items():
                if mention.call and call not in own[key] and is_random_id(Called(mention.call, mention.id)):
                    made_in[call] = made_in[call] or [key]
                    if len(made_in[call]) == 1:
                        continued.join(key, made_in[call][0])
        return {key: continued.first_id(key) for key in self._traces}


def _next(page: dict[str, Any]) -> dict[str, Any]:
    """LangSmith's pages have a cursor to the one before too, which says nothing of what is missing."""
    return {"next": members(page.get("cursors")).get("next")}


def _without_resent(spans: list[Span]) -> list[Span]:
    """Each turn of a conversation may be a trace of its own, which resends the calls of the earlier turns."""
    if len({span.trace for span in spans if span.history}) > 1:
        most: Counter[tuple[str, int]] = Counter()
        counts: Counter[tuple[str, tuple[str, int]]] = Counter()
        for span in sorted(spans, key=lambda each: each.start.timestamp() if each.start else 0):
            news = []
            for mention in span.history:
                key = (mention.id, fingerprint(mention.call) if mention.call else 0)
                counts[span.trace, key] += 1
                if counts[span.trace, key] > most[key]:
                    most[key] += 1
                    news.append(mention)
            span.history = news
    return spans
