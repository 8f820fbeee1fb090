"""Change permissions, watch the verdict, and repair, without leaving the page."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipywidgets as w

from policyfuzz.base.codes import Code
from policyfuzz.base.errors import PolicyFuzzError, UsageError
from policyfuzz.base.files import require_new
from policyfuzz.checking.check import check
from policyfuzz.checking.clock import Clock
from policyfuzz.checking.result import Result
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import Memo
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.notebook.controls import Screen, button, show, text
from policyfuzz.notebook.jobs import Jobs
from policyfuzz.notebook.panels import EntriesPanel, MatrixPanel, SettingsPanel
from policyfuzz.notebook.revision import Revision
from policyfuzz.repair.options import repair_options
from policyfuzz.repair.outcome import Fix, Repair
from policyfuzz.reports.html import part
from policyfuzz.reports.wording import notices

if TYPE_CHECKING:
    from policyfuzz.project import Project

_SHORT_WAIT = 2  # seconds


class Workbench(Screen):
    """Widgets to change the permissions, see the verdict follow, and repair. Get them from `Project.workbench`.

    `project` and `result` hand the present state back to code. Each button is also a method.
    """

    def __init__(self, project: Project, settings: Settings) -> None:
        self._opened = project
        self._revisions = [Revision(project.spec, settings.over(project.spec.limits))]
        self._result: Result | None = None
        self._first_result: Result | None = None
        self._repair: Repair | None = None
        self._memo, self._displaying = Memo(), False
        self._jobs = Jobs(self._show_progress, self._show_failure)
        self._verdict, self._error = w.HTML().add_class("pf-status"), w.HTML()
        self._changes, self._details, self._repairs = w.HTML(), w.HTML(), w.VBox()
        self._progress = w.HTML(layout={"margin": "2px 10px", "flex": "1 1 0", "min_width": "0"}).add_class(
            "pf-clipped"
        )
        self._notice_count = 0
        for outcome in (self._verdict, self._repairs, self._changes, self._details):
            outcome.add_class("pf-outcome")
        self._panels: dict[str, MatrixPanel | EntriesPanel | SettingsPanel] = {
            "Matrix": MatrixPanel(self._revisions[0], self._edit, self._display),
            "Entries": EntriesPanel("permissions", self._edit, self._display),
            "Budgets": EntriesPanel("budgets", self._edit, self._display),
            "Approver, limits": SettingsPanel(self._edit),
        }
        self._file = w.Text("permissions-new.yaml", layout={"width": "170px"})
        self._buttons = {
            "repair": button("Repair", self._start_repair, button_style="primary"),
            "undo": button("Undo", self.undo),
            "reset": button("Reset", self.reset),
            "cancel": button("Cancel", self.cancel, button_style="warning"),
            "again": button("Check again", self._check),
        }
        save = button("Save permissions", partial(self._write, self._save_permissions))
        export = button("Export report", partial(self._write, self._export_report))
        self._saving = w.HBox([self._file, save, export])
        toolbar = w.HBox(
            [*self._buttons.values(), self._progress, self._saving],
            layout={"flex_flow": "row wrap", "margin": "0 0 6px 0"},
        )
        tabs = w.Tab(list(self._panels.values()), titles=list(self._panels), layout={"margin": "2px 2px 6px 2px"})
        parts = [self._verdict, tabs, toolbar, self._error, self._repairs, self._changes, self._details]
        super().__init__(parts)
        self.add_class("pf-workbench")
        self._check()

    @property
    def project(self) -> Project:
        """The project with the edits made so far."""
        return replace(self._opened, spec=self._revisions[-1].spec)

    @property
    def result(self) -> Result:
        """The check of `project`. Waits for one that is still running."""
        self._jobs.wait()
        if self._result is None:
            raise UsageError("the check failed; the workbench shows why")
        return self._result

    def undo(self) -> None:
        """Take back the last edit, if there is one."""
        if len(self._revisions) > 1:
            self._revisions.pop()
            self._check()

    def reset(self) -> None:
        """Go back to the start. This too can be undone."""
        self._edit(lambda _: self._revisions[0])

    def cancel(self) -> None:
        """Stop the check or repair that is running."""
        self._jobs.cancel()

    def repair(self) -> Repair:
        """Look for a repair of `project`, wait for it and show it. Nothing changes until you `apply` a fix."""
        self._jobs.wait()
        self._start_repair()
        self._jobs.wait()
        if self._repair is None:
            raise UsageError("the repair failed; the workbench shows why")
        return self._repair

    def apply(self, fix: Fix | int = 0) -> None:
        """Take a fix of the latest repair: 0 is the best, and the alternatives follow."""
        fixes = self._repair.fixes if self._repair is not None else ()
        if fix not in (*fixes, *range(len(fixes))):
            raise UsageError("there is no such fix for the present permissions; call repair() first")
        chosen = fixes[fix] if isinstance(fix, int) else fix
        self._edit(lambda old: replace(old, spec=chosen.spec))

    def save(self, path: str | Path) -> None:
        """Write the permissions to a file that does not exist yet."""
        self.project.save_permissions(path)

    def _save_permissions(self, path: Path) -> Path:
        self.save(path)
        return path

    def _export_report(self, beside: Path) -> Path:
        if self._result is None:
            raise UsageError("there is no result to export yet")
        require_new(path := beside.with_suffix(".html"))
        self._result.save(path)
        return path

    def _write(self, write: Callable[[Path], Path]) -> None:
        try:
            if not (name := self._file.value.strip()):
                raise UsageError("type a file name first")
            self._error.value = part("message", "Saved", str(write(Path(name))), "plain")
        except (PolicyFuzzError, OSError, ValueError) as error:
            self._error.value = part("problem", str(error))

    def _edit(self, change: Callable[[Revision], Revision]) -> None:
        if self._displaying:
            return
        try:
            self._revisions.append(change(self._revisions[-1]))
        except PolicyFuzzError as error:
            self._display()  # the control goes back to the value that the verdict is about
            self._error.value = part("problem", str(error))
            return
        self._check()

    def _display(self) -> None:
        self._displaying = True
        try:
            for panel in self._panels.values():
                panel.display(self._revisions[-1])
        finally:
            self._displaying = False
        self._buttons["undo"].disabled = len(self._revisions) == 1
        self._buttons["reset"].disabled = self._revisions[-1] is self._revisions[0]

    def _set_busy(self, busy: bool) -> None:
        result = self._result
        show(self._buttons["cancel"], busy)
        show(self._saving, True)
        show(self._buttons["again"], not busy and (result is None or Code.INTERRUPTED in result.reasons))
        self._buttons["repair"].disabled = busy or result is None or result.verdict == "VERIFIED"
        self._progress.value = ""

    def _clear_repairs(self) -> None:
        stale, self._repairs.children, self._repair = list(self._repairs.children), (), None
        while stale:
            stale += getattr(widget := stale.pop(), "children", ())
            widget.close()

    def _check(self) -> None:
        revision = self._revisions[-1]
        with self._jobs.lock:
            self._jobs.abandon()
            self._result = None
            self._verdict.value = part("checking", self._notice_count)
            self._error.value = self._changes.value = self._details.value = ""
            self._clear_repairs()
            self._set_busy(True)
            self._display()
        self._jobs.start(partial(self._run_check, revision), self._show_result, revision.settings.timeout)

    def _run_check(self, revision: Revision, clock: Clock) -> tuple[Result, str, str]:
        result, first = check(revision.spec, revision.settings, clock, self._memo), self._revisions[0]
        if revision is first:
            if Code.INTERRUPTED not in result.reasons:
                self._first_result = result
            return result, "", part("details", result)
        if self._first_result is None:  # its check was cut short, and a slow start must not hold up this verdict
            self._first_result = check(first.spec, first.settings, Clock(_SHORT_WAIT), self._memo)
        return result, part("since_start", Comparison(self._first_result, result)), part("details", result)

    def _show_result(self, checked: tuple[Result, str, str]) -> None:
        self._result, self._changes.value, self._details.value = checked
        self._verdict.value, self._notice_count = part("verdict", self._result), len(notices(self._result))
        self._set_busy(False)

    def _start_repair(self) -> None:
        from policyfuzz.repair.search import repair

        revision = self._revisions[-1]
        self._error.value = ""
        self._clear_repairs()
        self._set_busy(True)
        self._show_progress("looking for a repair")

        def work(clock: Clock) -> Repair:
            def show_best(found: Repair) -> None:
                self._jobs.report(clock, partial(self._show_fixes, found))

            return repair(revision.spec, repair_options(keep="work"), revision.settings, clock, self._memo, show_best)

        self._jobs.start(work, self._show_repair, revision.settings.timeout)

    def _show_repair(self, found: Repair) -> None:
        self._show_fixes(found)
        self._set_busy(False)

    def _show_fixes(self, found: Repair) -> None:
        """First with the best fix alone, then with its alternatives. Its row stays, so that no click on it is lost."""
        shown = self._repairs.children or (w.HTML(part("repair_verdict", found)),)
        fixes = [fix for fix in found.fixes if fix.edits][len(shown) - 1 :]
        self._repair = found
        self._repairs.children = (*shown, *(self._fix_row(fix, is_best=fix is found.best) for fix in fixes))

    def _fix_row(self, fix: Fix, *, is_best: bool) -> w.HBox:
        apply = button("Apply", partial(self.apply, fix), button_style="primary" if is_best else "")
        return w.HBox([apply, w.HTML(part("Fix", fix), layout={"flex": "1", "margin": "4px 2px 6px 8px"})])

    def _show_progress(self, progress: str) -> None:
        show(self._saving, False)  # the progress needs its room
        self._progress.value = text(f"{progress} \u2026", "opacity:.7")

    def _show_failure(self, error: Exception) -> None:
        if self._result is None:
            self._verdict.value = part("message", "No verdict", "the check failed", "doubt")
        self._error.value = part("problem", f"{type(error).__name__}: {error}")
        self._set_busy(False)

    def __repr__(self) -> str:
        return "Workbench: " + ("no verdict yet" if self._result is None else f"\n{self._result!r}")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """Where there is no live kernel, as on GitHub, the verdict shows in place of the widgets."""
        self._jobs.wait(_SHORT_WAIT)  # the first check also loads the graph layout
        still = {"text/html": part("workbench_still", self._result)}
        return dict(super()._repr_mimebundle_(**options)) | still | {"text/plain": repr(self)}

    def close(self) -> None:
        """Abandon any running work, and remove the widgets from the page."""
        if hasattr(self, "_jobs"):
            self._jobs.abandon()
        super().close()
