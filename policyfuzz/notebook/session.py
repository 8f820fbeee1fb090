"""The workbench without its widgets: the revisions, and what has been worked out about the latest."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import UsageError
from policyfuzz.base.text import join_words, plural
from policyfuzz.checking.check import check_verdict, with_routes
from policyfuzz.checking.loopholes.outcome import Loopholes
from policyfuzz.checking.loopholes.search import find_loopholes
from policyfuzz.checking.result import Result
from policyfuzz.checking.run import Clock, Memo, Run
from policyfuzz.language.enforcement import enforce, enforcement_data
from policyfuzz.language.resolve.project import require_rules
from policyfuzz.notebook.background import BackgroundWorker
from policyfuzz.notebook.revision import Revision
from policyfuzz.notebook.traces import RecordedTraffic, Replayed
from policyfuzz.repair.options import repair_options
from policyfuzz.repair.outcome import Fix, Repair, RepairStatus
from policyfuzz.simulator.jobs import Job

Task = Literal["check", "routes", "whole", "repair", "start", "backtest", "loopholes"]


@dataclass
class RevisionResults:
    """What has been worked out about one revision. None stands for what has not been, so far."""

    result: Result | None = None  # of the rules and goals that are on
    has_routes: bool = False
    whole: Result | None = None  # of every rule and goal, with its routes
    repair: Repair | None = None
    replayed: Replayed | None = None  # the recorded conversations, if there are any
    loopholes: Loopholes | None = None
    failure: Exception | None = None


class WorkbenchSession:
    """Works in the background, one task at a time and the verdict first, and calls `redraw` after each change.

    Routes and loopholes take several times as long as a verdict, so they wait until they are wanted.
    """

    def __init__(
        self,
        first: Revision,
        redraw: Callable[[], None],
        show_progress: Callable[[], None],
        traffic: RecordedTraffic | None,
    ) -> None:
        self.traffic = traffic
        self.revisions, self.known = [first], RevisionResults()
        self.start: Result | None = None  # the finished check of the first revision
        self.running: Task | None = None
        self.progress = ""
        self.is_paused = False  # by Cancel or a failure, until the user asks for something
        self.wants_repair = self._wants_routes = self.wants_loopholes = False
        self._on_whole: list[Callable[[Result], None]] = []
        self._redraw, self._show_progress, self._memo = redraw, show_progress, Memo()
        self.worker = BackgroundWorker(self._progressed, self._failed)

    @property
    def revision(self) -> Revision:
        return self.revisions[-1]

    def redraw(self) -> None:
        with self.worker.lock:
            self._redraw()

    def push(self, revision: Revision) -> None:
        self.revisions.append(revision)
        self.restart()

    def pop(self) -> None:
        if len(self.revisions) > 1:
            self.revisions.pop()
            self.restart()

    def restart(self) -> None:
        with self.worker.lock:
            self.worker.abandon()
            self.known, self.running, self.wants_repair = RevisionResults(), None, False
            self.resume()

    def resume(self) -> None:
        """Start on whatever is wanted most, in place of what is running."""
        with self.worker.lock:
            if self.is_paused and self.running:  # cancelled, and not yet ended
                self.running = None
            if self.known.result is not None and Code.INTERRUPTED in self.known.result.reasons:
                self.known = RevisionResults()
            self.is_paused, self.known.failure = False, None
            self._advance()

    def want_repair(self) -> None:
        require_rules(self.revision.spec)
        if self.running != "repair":
            self.known.repair = None
        self.wants_repair = True
        self.resume()

    def want(self, *, routes: bool, loopholes: bool) -> None:
        """Say what is on view, and so has to be worked out for each revision."""
        self._wants_routes, self.wants_loopholes = routes, loopholes
        self._advance()

    def want_whole(self, use: Callable[[Result], None] = lambda _: None) -> None:
        """`use` gets the check of every rule and goal, with its routes, for the revision that is the latest by then."""
        require_rules(self.revision.spec)
        with self.worker.lock:
            self._on_whole.append(use)
            self.resume()

    @property
    def is_unfinished(self) -> bool:
        """Whether Cancel or a failure has left work undone."""
        result = self.known.result
        is_cut_short = result is not None and Code.INTERRUPTED in result.reasons
        return self.running is None and (is_cut_short or self._next_task() is not None)

    def cancel(self) -> None:
        with self.worker.lock:
            self.is_paused |= self.running is not None
            self.wants_repair, self._on_whole = False, []
            self.worker.cancel()

    def wait_for(self, *tasks: Task) -> None:
        def is_done() -> bool:
            with self.worker.lock:
                return self.running not in tasks

        self.worker.wait(until=is_done)

    def _next_task(self) -> Task | None:
        known = self.known
        has_rules = bool(self.revision.spec.rules)  # without them there is nothing to check or to repair
        if has_rules and known.result is None:
            return "check"
        if has_rules and self.revision.baseline and not known.has_routes:  # the verdict has to say how they compare
            return "routes"
        if self._on_whole:
            return "whole"
        if self.wants_repair:
            return "repair"
        if self.wants_loopholes and known.loopholes is None:
            return "loopholes"
        if self.traffic and known.replayed is None:
            return "backtest"
        if has_rules and self._wants_routes and not known.has_routes:
            return "routes"
        first = self.revisions[0]
        return "start" if self.start is None and self.revision is not first and first.spec.rules else None

    def _advance(self) -> None:
        task = self.running if self.is_paused else self._next_task()  # what was cancelled still reports
        is_new = task != self.running
        if is_new:
            self.worker.abandon()
            self.running, self.progress = task, ""
        self._redraw()
        if task == "backtest" and is_new:
            assert self.traffic
            # The limit on time is the search's, and a backtest that it cut short would be of no use.
            self.worker.launch(partial(self.traffic.replay, tuple(self.revisions)), partial(self._finish, task), None)
        elif task and is_new:
            revision = self.revisions[0 if task == "start" else -1]
            work = partial(self._work, task, revision, self.known.result)
            self.worker.launch(work, partial(self._finish, task), revision.settings.timeout)

    def _work(self, task: Task, revision: Revision, result: Result | None, clock: Clock) -> object:
        """Do the task, in the worker's thread. Gives None if it was cancelled and a partial result is of no use."""
        run = Run.start(revision.checked, revision.settings, clock, self._memo)
        if task == "repair":
            return self._repair(revision, run)
        if task == "check":
            return check_verdict(revision.checked, run)
        found: Result | Loopholes
        if task == "loopholes":
            found = find_loopholes(revision.project, revision.settings, clock)
            for each in (own for group in found.groups for own in group if not clock.should_stop()):
                _ = each.rule  # which may take a search of its own, so it is worked out where no click waits for it
        elif task == "start":
            found = check_verdict(revision.checked, run)
        else:
            spec = revision.against_baseline(revision.project if task == "whole" else revision.checked)
            is_same = not spec.baseline and (task == "routes" or not revision.topics_off)
            found = result if result is not None and is_same else check_verdict(spec, run)
            found = with_routes(found, run)
        return None if clock.stopped == Code.INTERRUPTED else found

    def _repair(self, revision: Revision, run: Run) -> Repair:
        from policyfuzz.repair.search import repair
        from policyfuzz.runtime.jobs import read_jobs

        def show_best(found: Repair) -> None:
            self.worker.report(run.clock, partial(self._take_best, _for_the_whole(found, revision)))

        jobs: tuple[Job, ...] = ()
        if self.traffic:
            # The panel of the recordings already shows what was not read, or that they hold no work.
            with suppress(UsageError):
                jobs = read_jobs(self.traffic.first, self.traffic.first.spec, warn=lambda _: None)
        spec, options = revision.against_baseline(revision.checked), repair_options(keep="work", jobs=jobs)
        return _for_the_whole(repair(spec, options, run, show_best), revision)

    def _take_best(self, found: Repair) -> None:
        self.known.repair = found
        self._redraw()

    def _finish(self, task: Task, found: Any) -> None:
        known, self.running = self.known, None
        if found is None:
            self.is_paused = True
        elif task == "check":
            known.result = found
            self.is_paused |= Code.INTERRUPTED in found.reasons
            if self.revision is self.revisions[0] and Code.INTERRUPTED not in found.reasons:
                self.start = found
        elif task == "routes":
            known.result, known.has_routes = found, True
        elif task == "repair":
            known.repair, self.wants_repair = found, False
        elif task == "start":
            self.start = found
        elif task == "loopholes":
            known.loopholes = found
        elif task == "backtest":
            known.replayed = found
        else:
            known.whole = found
            while self._on_whole:
                self._on_whole.pop(0)(found)
        self._advance()

    def _progressed(self, progress: str) -> None:
        self.progress = progress
        self._show_progress()

    def _failed(self, error: Exception) -> None:
        self.known.failure, self.running, self.is_paused = error, None, True
        self.wants_repair, self._on_whole = False, []
        self._redraw()


def _for_the_whole(found: Repair, revision: Revision) -> Repair:
    """A repair that did not see every rule and goal says so, and its fixes keep those that it did not see."""
    if not revision.topics_off:
        return found

    def whole(fix: Fix) -> Fix:
        return replace(fix, spec=enforce(revision.project, enforcement_data(fix.spec)))

    skipped = [
        f"the {plural(len(off), kind)} {join_words(off)}, switched off, {doubt}"
        for kind, doubt in (("rule", "may still be broken"), ("goal", "may be impossible"))
        if (off := revision.off(kind))
    ]
    if found.status == RepairStatus.FOUND:
        done = "the rest is repaired by these edits" if found.edits else "the rest needs no edit"
        found = replace(found, status=RepairStatus.INCONCLUSIVE, message=done)
    return replace(
        found,
        message="; ".join([*skipped, found.message]),
        _result=None,
        best=found.best and whole(found.best),
        alternatives=tuple(map(whole, found.alternatives)),
    )
