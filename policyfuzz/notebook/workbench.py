"""Change permissions, watch the verdict, and repair, without leaving the page."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipywidgets as w

from policyfuzz.base.errors import PolicyFuzzError, UsageError
from policyfuzz.base.text import printable
from policyfuzz.checking.check import with_routes
from policyfuzz.checking.loopholes.outcome import Loopholes
from policyfuzz.checking.result import Result
from policyfuzz.checking.routes.routes import Route, RouteStatus
from policyfuzz.checking.settings import Settings
from policyfuzz.language.baseline import RouteKey
from policyfuzz.language.enforcement import enforcement_data
from policyfuzz.language.resolve.project import require_rules
from policyfuzz.notebook import baselines, views
from policyfuzz.notebook.background import QUICK
from policyfuzz.notebook.controls import Screen, button, show, text
from policyfuzz.notebook.files import FileButtons
from policyfuzz.notebook.outcomes import Outcomes
from policyfuzz.notebook.panels.limits import LimitsPanel
from policyfuzz.notebook.panels.loopholes import LoopholesPanel
from policyfuzz.notebook.panels.matrix import MatrixPanel
from policyfuzz.notebook.panels.routes import RoutesPanel
from policyfuzz.notebook.panels.steps import StepsPanel
from policyfuzz.notebook.panels.switches import ChecksPanel, EntriesPanel
from policyfuzz.notebook.revision import Revision
from policyfuzz.notebook.session import Task, WorkbenchSession
from policyfuzz.notebook.traces import RecordedTraffic
from policyfuzz.repair.outcome import Fix, Repair
from policyfuzz.runtime.backtests import Backtest

if TYPE_CHECKING:
    from policyfuzz.project import Project

_SHORT_WAIT = 2  # seconds
_DOING: dict[Task, str] = {
    "check": "checking",
    "routes": "looking for routes",
    "whole": "making the report",
    "repair": "looking for a repair",
    "start": "checking the start, to compare with",
    "backtest": "playing the recorded conversations",
    "loopholes": "looking for loopholes",
}
_WRAPPING = {"flex_flow": "row wrap"}


def _traffic(project: Project, traces: object, playback: Mapping[str, Any]) -> RecordedTraffic | None:
    if traces is None:
        if playback:
            raise UsageError(f"{next(iter(playback))} says how to play traces, so give traces too")
        return None
    return RecordedTraffic(project.backtest(traces, **playback))


class Workbench(Screen):
    """Widgets to change the permissions, see the verdict follow, and repair. Get them from `Project.workbench`.

    `project` and `result` hand the present state back to code. The main buttons are also methods.
    """

    def __init__(self, project: Project, settings: Settings, traces: object, playback: Mapping[str, Any]) -> None:
        self._opened, self._is_refusal_unseen = project, False
        first = Revision(
            replace(project.spec, baseline=None), settings.over(project.spec.limits), project.spec.baseline
        )
        self._session = session = WorkbenchSession(
            first, self._display, self._display_progress, _traffic(project, traces, playback)
        )
        self._outcomes = outcomes = Outcomes(session, self._edit, self._apply_by_button)
        self._files = file_buttons = FileButtons(session, self._edit, self.save, self._take_refusal)
        self._steps = StepsPanel(session)
        self._panels: dict[str, w.VBox] = {
            "Matrix": MatrixPanel(session, self._edit),
            "Entries": EntriesPanel("permissions", session, self._edit),
            "Budgets": EntriesPanel("budgets", session, self._edit),
            "Checks": ChecksPanel(session, self._edit, file_buttons.project),
            "Routes": RoutesPanel(session, self._edit, self._step_through, file_buttons.baseline),
            "Loopholes": LoopholesPanel(session, self._edit, file_buttons.project_again),
            "Steps": self._steps,
            "Limits": LimitsPanel(session, self._edit),
        }
        self._tabs = w.Tab(list(self._panels.values()), titles=list(self._panels), layout={"margin": "2px 2px 6px 2px"})
        self._tabs.observe(lambda _: self._tab_chosen(), "selected_index")
        # Repair is never disabled: a value typed just before the click may be what makes a repair necessary.
        self._buttons = {
            "repair": button(
                "Repair", lambda: self._or_refuse("No repair", self._start_repair), button_style="primary"
            ),
            "undo": button("Undo", self.undo),
            "reset": button("Reset", self.reset),
            "cancel": button("Cancel", self.cancel, button_style="warning"),
            "again": button("Check again", lambda: self._act(session.resume)),
        }
        self._progress = w.HTML(layout={"margin": "2px 10px", "flex": "1 1 0", "min_width": "0"}).add_class(
            "pf-clipped"
        )
        self._refusal, self._failure = w.HTML(), w.HTML()
        toolbar = w.HBox([*self._buttons.values(), outcomes.unblock, self._progress], layout=_WRAPPING)
        file_buttons.permissions.layout.margin = "0 16px 0 0"
        files = w.HBox([file_buttons.permissions, file_buttons.report], layout=_WRAPPING | {"margin": "2px 0 6px 0"})
        messages = [self._refusal, self._failure, file_buttons.message]
        super().__init__(
            [
                outcomes.verdict,
                outcomes.recorded,
                self._tabs,
                toolbar,
                files,
                *messages,
                outcomes.repairs,
                outcomes.changes,
                outcomes.details,
            ]
        )
        self.add_class("pf-workbench")
        self._act(session.restart)

    @property
    def project(self) -> Project:
        """The project with the edits made so far. It still has each rule and goal that is switched off."""
        return replace(self._opened, spec=self._session.revision.project)

    @property
    def result(self) -> Result:
        """The check of `project`, with every rule and goal, against the accepted routes. Waits for a running one."""
        session = self._session
        require_rules(session.revision.spec)
        session.wait_for("check", *(("routes",) if session.revision.baseline else ()))
        revision, known = session.revision, session.known
        is_whole = not revision.topics_off and (known.has_routes or not revision.baseline)
        if known.result is not None and not is_whole and known.whole is None:
            session.want_whole()
            session.wait_for("check", "routes", "whole")
        if (result := session.known.result if is_whole else session.known.whole) is None:
            raise UsageError("the check failed or was cancelled; the workbench shows why")
        if result._routes is None:  # Edits do not wait for the routes, but a result that is handed out is whole.
            result = known.whole = known.whole if known.whole is not None else with_routes(result)
        return result

    @property
    def backtest(self) -> Backtest:
        """What `project` would have done to the workbench's `traces`. Waits for a running backtest."""
        if self._session.traffic is None:
            raise UsageError("this workbench has no recordings; open it with workbench(traces=...)")
        self._session.worker.wait(until=lambda: self._session.known.replayed is not None)
        if (replayed := self._session.known.replayed) is None:
            raise UsageError("the backtest failed or was cancelled; the workbench shows why")
        return replayed.backtest

    def loopholes(self) -> Loopholes:
        """Open the tab Loopholes, wait for its search of `project`, and give what it found."""
        self._tabs.selected_index = self._tabs.titles.index("Loopholes")
        self._act(self._session.resume)
        self._session.worker.wait(until=lambda: self._session.known.loopholes is not None)
        if (found := self._session.known.loopholes) is None:
            raise UsageError("the search failed or was cancelled; the workbench shows why")
        return found

    def undo(self) -> None:
        """Take back the last edit, if there is one."""
        self._change(self._session.pop)

    def reset(self) -> None:
        """Go back to the start. This too can be undone."""
        self._revise(lambda _: self._session.revisions[0])

    def cancel(self) -> None:
        """Stop the check or repair that is running."""
        self._session.cancel()

    def repair(self) -> Repair:
        """Look for a repair of `project`, wait for it and show it. Nothing changes until you `apply` a fix."""
        self._start_repair()
        self._session.wait_for("check", "routes", "whole", "repair")
        if self._session.known.repair is None:
            raise UsageError("the repair failed; the workbench shows why")
        return self._session.known.repair

    def apply(self, fix: Fix | int = 0) -> None:
        """Take a fix of the latest repair: 0 is the best, and the alternatives follow."""

        def applied(old: Revision) -> Revision:
            found = self._session.known.repair
            for number, each in enumerate(found.fixes if found is not None else ()):
                if fix == number or (isinstance(fix, Fix) and fix.edits == each.edits):
                    return old.with_enforcement({"default": "deny"} | enforcement_data(each.spec))
            raise UsageError("there is no such fix for the present permissions; repair again first")

        self._revise(applied)

    def accept(self, routes: Route | Iterable[Route], *, reason: str) -> None:
        """Accept open routes from `result.routes` as known risks. The verdict stays COUNTEREXAMPLE."""
        listed = list(routes) if isinstance(routes, Iterable) else [routes]
        for route in listed:
            if not isinstance(route, Route) or route.status != RouteStatus.OPEN:
                raise UsageError(f"only an open route from result.routes can be accepted, not {route}")
        self._revise(lambda old: old.accepting([route._key for route in listed], reason))

    def save(self, path: str | Path) -> None:
        """Write the permissions to a file that does not exist yet."""
        self.project.save_permissions(path)

    def save_baseline(self, path: str | Path) -> None:
        """Add the accepted routes to a baseline file, or start one."""
        if (baseline := self._session.revision.baseline) is None:
            raise UsageError("no route has been accepted")
        baselines.save(baseline, self._session.revision.accepted, Path(path))

    def _act(self, action: Callable[[], None]) -> None:
        """Work that is quick ends within the click. A backtest is not waited for, since it may take any time."""
        with self._session.worker.lock:
            action()
        self._session.worker.wait(QUICK, until=lambda: self._session.running == "backtest")

    def _change(self, action: Callable[[], None]) -> None:
        def cleanly() -> None:
            self._refusal.value = self._files.message.value = ""
            self._is_refusal_unseen = False
            action()

        self._act(cleanly)

    def _revise(self, change: Callable[[Revision], Revision]) -> None:
        def revise() -> None:
            if (revision := change(self._session.revision)) is self._session.revision:
                self._display()
            else:
                self._session.push(revision)

        self._change(revise)

    def _edit(self, what: str, change: Callable[[Revision], Revision]) -> None:
        self._or_refuse(what, lambda: self._revise(change))

    def _or_refuse(self, what: str, action: Callable[[], None]) -> None:
        try:
            action()
        except PolicyFuzzError as error:
            with self._session.worker.lock:
                self._refusal.value = views.problem(f"{what}: {views.plain_words(error)}")
                self._is_refusal_unseen = True
                self._display()  # the control goes back to the value that the verdict is about

    def _take_refusal(self) -> bool:
        was_unseen, self._is_refusal_unseen = self._is_refusal_unseen, False
        return was_unseen

    def _apply_by_button(self, fix: Fix) -> None:
        self._or_refuse("The fix was not applied", lambda: self.apply(fix))

    def _start_repair(self) -> None:
        self._act(self._session.want_repair)

    def _tab_chosen(self) -> None:
        index = self._tabs.selected_index
        title = "" if index is None else self._tabs.titles[index]
        self._act(lambda: self._session.want(routes=title == "Routes", loopholes=title == "Loopholes"))

    def _step_through(self, route: RouteKey) -> None:
        def go() -> None:
            with self._session.worker.lock:
                self._steps.show_route(route)
            self._tabs.selected_index = self._tabs.children.index(self._steps)

        self._or_refuse("There are no steps to show", go)

    def _display(self) -> None:
        session, failure = self._session, self._session.known.failure
        self._outcomes.display()
        self._failure.value = views.problem(f"{type(failure).__name__}: {failure}") if failure else ""
        for panel in self._panels.values():
            panel.display()
        self._buttons["undo"].disabled = len(session.revisions) == 1
        self._buttons["reset"].disabled = session.revision is session.revisions[0]
        show(self._buttons["cancel"], session.running)
        show(self._buttons["again"], session.is_unfinished)
        self._display_progress()

    def _display_progress(self) -> None:
        session = self._session
        told = ": ".join(filter(None, [session.running and _DOING[session.running], session.progress]))
        then = "; a repair follows" if session.wants_repair and session.running != "repair" else ""
        self._progress.value = text(f"{told}{then} \u2026", "opacity:.7") if session.running else ""

    def __repr__(self) -> str:
        if (verdict := self._outcomes.banner()) is None:  # the result's own text would wait for its routes
            return "Workbench: no verdict yet"
        lines = [
            f"Workbench: {verdict.word}: {verdict.headline}",
            *(f"  {each.label}: {each.text}" for each in verdict.notices),
        ]
        return "\n".join(map(printable, lines))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """Where there is no live kernel, as on GitHub, the verdict shows in place of the widgets."""
        self._session.worker.wait(_SHORT_WAIT)  # the first check also loads the graph layout
        still = views.still(self._outcomes.banner())
        still += self._outcomes.recorded.value
        return dict(super()._repr_mimebundle_(**options)) | {"text/html": still, "text/plain": repr(self)}

    def close(self) -> None:
        """Abandon any running work, and remove the widgets from the page."""
        if hasattr(self, "_session"):
            self._session.worker.abandon()
        super().close()
