"""Count each call of one conversation once, however many spans show it.

A tool's span is the best evidence of a call. Next comes the model's request for it, and last the history that a later
request resends. Each fills in what the better one lacks, and counts as a call only where there is no better one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from policyfuzz.formats.tools.calls import RecordedCall
from policyfuzz.formats.transcripts.events import Called, Unread
from policyfuzz.formats.transcripts.gaps import ADD_THEM, bare_name
from policyfuzz.formats.transcripts.results import RecordedResult
from policyfuzz.formats.transcripts.traces.spans import Mention, Span, fingerprint
from policyfuzz.formats.transcripts.vocabulary import STOPPED_TO_CALL

_NEVER = datetime.min.replace(tzinfo=UTC)
_RECENT = 200  # how many spans back one that runs at the same time is looked for
_CAPTURE = "switch on the capture of content in the instrumentation, and mask or cut short no arguments of tools"
_MAY_NOT_HAVE_RUN = "the model asked for it, and no span or result shows that it ran"


@dataclass(slots=True)
class TracedCall:
    """A call, with the span that is the best evidence of it."""

    span: Span
    call: RecordedCall
    id: str
    result: RecordedResult | None
    asked_as: RecordedCall | None = None  # a history has the model's arguments, which need not be those that ran

    def fill_in(self, other: TracedCall) -> None:
        self.id, self.asked_as = self.id or other.id, self.asked_as or other.call
        if not other.call.problem and (self.call.problem or not self.call.arguments):
            self.call = other.call
        if other.result and (self.result is None or (self.result.value is None and not self.result.is_error)):
            self.result = other.result


def conversation_calls(spans: list[Span], name: str, tools: Collection[str]) -> list[Called | Unread]:
    """`spans` has those of tools and models. A model's span need not repeat the history that an earlier one has."""
    spans.sort(key=lambda each: each.start or _NEVER)
    ran = _without_copies(_calls((span, span.ran) for span in spans if span.ran))
    asked = _without_copies(_calls((span, each) for span in spans for each in span.requested or ()))
    only_asked = _unmatched(asked, ran)
    resent = _calls((span, each) for span in spans for each in span.history)
    only_resent = _unmatched(resent, [*ran, *only_asked], may_repeat=True)
    calls = sorted([*only_resent, *ran, *only_asked], key=lambda each: each.span.start or _NEVER)
    problems = [*_stray_results(spans, calls), *_unseen_answers(spans, ran)]
    found: list[Called | Unread] = []
    for each in _without_deferrals(calls):
        call, span = each.call, each.span
        is_unconfirmed = each.result is None
        if is_unconfirmed and call.name in tools:
            problems.append((span, f"the model asked for {call.name!r}, and no span or result shows whether it ran"))
        if call.is_hidden:
            problems.append((span, f"{call.problem}; {_CAPTURE}"))
        if span.start is None and calls[1:]:
            problems.append((span, "a span has no start time that can be read, so the order of calls is not known"))
        doubt = _MAY_NOT_HAVE_RUN if is_unconfirmed else ""
        is_refused = span.is_deferred or bool(each.result and each.result.is_refusal)
        found.append(
            Called(
                call,
                each.id,
                declined=is_refused,
                doubt=doubt,
                result=each.result,
                conversation=name,
                time=span.start,
            )
        )
    first = {problem: span for span, problem in reversed(problems)}
    return [*found, *(unread_at(span, problem, name) for problem, span in reversed(first.items()))]


def unread_at(span: Span, problem: str, conversation: str | None) -> Unread:
    return Unread(problem, line=span.line).within(span.file, conversation)


def _calls(mentions: Iterable[tuple[Span, Mention]]) -> list[TracedCall]:
    return [TracedCall(span, each.call, each.id, each.result) for span, each in mentions if each.call]


def _without_copies(calls: list[TracedCall]) -> list[TracedCall]:
    """Two instrumentations, or a framework and the client under it, each give a span to the same call."""
    kept: list[TracedCall] = []
    running: list[tuple[TracedCall, list[Span]]] = []  # each with the spans that have shown it
    for call in calls:
        span = call.span
        running = [each for each in running[-_RECENT:] if (each[0].span.end or _NEVER) >= (span.start or _NEVER)]
        for earlier, shown_by in running:
            if all(each is not span for each in shown_by) and _is_copy(earlier, call, shown_by):
                if earlier.span.is_guess and not span.is_guess:  # such as a graph's node around the tool
                    earlier.span, earlier.call, earlier.result = span, call.call, call.result
                earlier.fill_in(call)
                shown_by.append(span)
                break
        else:
            kept.append(call)
            running.append((call, [span]))
    return kept


def _is_copy(earlier: TracedCall, later: TracedCall, shown_by: list[Span]) -> bool:
    outer, inner = earlier.span, later.span
    if bare_name(earlier.call.name) != bare_name(later.call.name) or (
        earlier.id and later.id and earlier.id != later.id
    ):
        return False
    is_nested = any(inner.parent and inner.parent == each.id for each in shown_by)
    if is_nested and outer.is_guess and not inner.is_guess:
        return all(each is outer for each in shown_by)
    if not (earlier.call.problem or later.call.problem or earlier.call.arguments == later.call.arguments):
        return False
    if is_nested:  # a tool that calls itself twice makes two calls
        return all(each.parent != inner.parent for each in shown_by)
    is_other_instrumentation = all(each.dialect != inner.dialect for each in shown_by)
    return outer.overlaps(inner) and (is_other_instrumentation or bool(earlier.id and later.id and inner.is_model))


def _unmatched(lesser: list[TracedCall], better: list[TracedCall], *, may_repeat: bool = False) -> list[TracedCall]:
    """Fill in each better call from the lesser one that is the same call, and give those that are left."""
    tests: list[tuple[Callable[[TracedCall], Hashable], Callable[[TracedCall, TracedCall], bool]]] = [
        (lambda each: each.id, lambda a, b: bool(a.id) and a.call in (b.call, b.asked_as)),
        (lambda each: each.id, lambda a, b: bool(a.id) and _fits(a, b, by_id=not may_repeat)),
        (lambda each: fingerprint(each.call), lambda a, b: not (a.id and b.id) and a.call in (b.call, b.asked_as)),
        (lambda each: bare_name(each.call.name), lambda a, b: not (a.id and b.id) and _fits(a, b, by_id=False)),
    ]
    for key, is_same in tests:
        if not (lesser and better):
            break
        waiting: dict[Hashable, list[TracedCall]] = defaultdict(list)
        for each in reversed(better):
            waiting[key(each)].append(each)
        left = []
        for call in lesser:
            candidates = waiting.get(key(call), [])
            for index in range(len(candidates) - 1, max(-1, len(candidates) - _RECENT), -1):
                # A tool runs after the request for it, and before the history that tells of it.
                if is_same(call, candidates[index]) and (may_repeat or not _ends_before(candidates[index], call)):
                    candidates.pop(index).fill_in(call)
                    break
            else:
                left.append(call)
        remaining = {id(each) for candidates in waiting.values() for each in candidates}
        lesser, better = left, [each for each in better if id(each) in remaining]
    return lesser


def _ends_before(one: TracedCall, other: TracedCall) -> bool:
    return bool(one.span.end and other.span.start and one.span.end < other.span.start)


def _fits(lesser: TracedCall, better: TracedCall, *, by_id: bool) -> bool:
    """A framework may fill in defaults, and with the same id, a person may have edited the arguments."""
    if bare_name(lesser.call.name) != bare_name(better.call.name):
        return False
    if by_id or lesser.call.problem or better.call.problem or not better.call.arguments:
        return True
    return all(better.call.arguments.get(key) == value for key, value in lesser.call.arguments.items())


def _without_deferrals(calls: list[TracedCall]) -> list[TracedCall]:
    """A call that was put off and then made counts where it was made."""
    last = {(each.id, each.call.name): each for each in calls}
    return [
        each for each in calls if not (each.span.is_deferred and each.id and last[each.id, each.call.name] is not each)
    ]


def _stray_results(spans: list[Span], calls: list[TracedCall]) -> Iterator[tuple[Span, str]]:
    """Give each result that came without its call to that call, and tell of those that have none."""
    by_id: dict[str, list[TracedCall]] = defaultdict(list)
    for call in calls:
        by_id[call.id].append(call)
    for span in spans:
        for answer in (each for each in (*span.history, *(span.requested or ())) if not each.call):
            if not (owners := by_id.get(answer.id)):
                yield span, f"a model was sent the result of a call that is not in the traces; {ADD_THEM}"
            elif len(owners) == 1 and owners[0].result is None:
                owners[0].result = answer.result


def _unseen_answers(spans: list[Span], ran: list[TracedCall]) -> Iterator[tuple[Span, str]]:
    """Where tools have spans of their own, a model's answer is not needed to know its calls."""
    last_run = (ran[-1].span.start or _NEVER) if ran else None
    shown = {span.id for span in spans if span.requested} | {span.parent for span in spans if span.requested}
    is_told = {span.parent for span in spans if not span.id and span.requested is not None}  # by an event
    for span in spans:
        if not span.is_model or span.requested or (span.id and span.id in shown):
            continue
        if span.stop_reason in STOPPED_TO_CALL and (last_run is None or last_run < (span.start or _NEVER)):
            yield span, f"the model stopped to call a tool, but no call is recorded; {_CAPTURE}"
        elif span.requested is None and not (ran or span.stop_reason or span.id in is_told):
            yield span, f"a model's answer is not recorded, and no tool has a span; {_CAPTURE}"
