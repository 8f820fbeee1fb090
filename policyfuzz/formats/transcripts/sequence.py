"""Check that calls, results and words come in an order in which they can have happened."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from policyfuzz.formats.transcripts.events import Answered, Called, LogEvent, Named, Said, Unread
from policyfuzz.formats.transcripts.order import SORT_IT, Time, disorder


class SequenceCheck:
    """Give `note` each event once, in the log's order, then ask for the `problems`."""

    def __init__(self) -> None:
        self._latest_time: Time | None = None
        self._disorder: list[Unread] = []  # the first sign is enough
        self._calls = 0
        self._call_ids: set[str] = set()
        self._results = 0
        self._result_ids: set[str] = set()
        self._is_result_waiting = False
        self._has_person_spoken = self._starts_with_call = self._ends_with_person = False
        self._calls_of: Counter[str] = Counter()  # by tool, as is the next
        self._reported: Counter[str] = Counter()
        self._announced: dict[tuple[str, bool], list[Named]] = defaultdict(list)  # by tool, and whether with arguments
        self._anywhere: list[Named] = []
        self._unrecorded: list[Named] = []

    def note(self, event: LogEvent) -> None:
        if isinstance(event, Called):
            self._note_call(event)
        elif isinstance(event, Answered):
            self._note_result(event)
        elif isinstance(event, Named):
            self._note_words(event)
        elif isinstance(event, Said):
            self._ends_with_person = not event.by_agent
            self._has_person_spoken |= not event.by_agent

    def _note_call(self, called: Called) -> None:
        time = called.place.time
        if time and self._latest_time and not self._disorder and (problem := disorder(self._latest_time, time)):
            self._disorder = called.place.unread(problem, remedy="")
        self._latest_time = time or self._latest_time
        is_late = called.id in self._result_ids and called.id not in self._call_ids
        if (is_late or self._is_result_waiting) and not self._disorder:
            self._disorder = called.place.unread("a call is listed after its result", SORT_IT)
        self._calls += 1
        self._call_ids.add(called.id)
        self._starts_with_call |= not self._has_person_spoken
        self._ends_with_person = False
        tool = _bare(called.call.name)
        self._calls_of[tool] += 1
        # Words may announce one call several times, but each set of arguments needs a call of its own.
        self._announced.pop((tool, False), None)
        if with_arguments := self._announced[tool, True]:
            with_arguments.pop()

    def _note_result(self, result: Answered) -> None:
        if result.id:
            self._result_ids.add(result.id)
        else:
            self._results += 1
        self._is_result_waiting |= self._results + len(self._result_ids) > self._calls

    def _note_words(self, named: Named) -> None:
        tool = _bare(named.tool)
        if named.is_past is None:
            self._anywhere.append(named)
        elif named.is_past:
            self._reported[tool] += named.has_arguments
            if self._calls_of[tool] < max(1, self._reported[tool]):
                self._unrecorded.append(named)
        else:
            self._announced[tool, named.has_arguments].append(named)

    def problems(self) -> list[Unread]:
        found = list(self._disorder)
        has_results = self._results or self._result_ids
        if self._starts_with_call and self._ends_with_person and not has_results and not found:
            found.append(Unread(f"the log starts with calls and ends with the request for them; {SORT_IT}"))
        unrecorded = [*self._unrecorded, *(each for announced in self._announced.values() for each in announced)]
        unrecorded += [each for each in self._anywhere if not self._calls_of[_bare(each.tool)]]
        for named in {each.tool: each for each in reversed(unrecorded)}.values():
            found += named.place.unread(f"the text tells of a call of {named.tool!r} that is not recorded")
        return found


def _bare(name: str) -> str:
    """A tool's name without its server's, which words usually leave out."""
    return re.split(r"__|\.", name)[-1]
