"""The workbench's files: a name and a button for each, and what to know about a file that was written."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import ipywidgets as w

from policyfuzz.base.errors import PolicyFuzzError, UsageError
from policyfuzz.base.files import require_new, write_atomically
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.result import Result
from policyfuzz.documents import writer
from policyfuzz.documents.reader import read_file
from policyfuzz.language.baseline import read_baseline
from policyfuzz.notebook import baselines
from policyfuzz.notebook.controls import button, text_box
from policyfuzz.notebook.panels import EditHandler
from policyfuzz.notebook.session import WorkbenchSession
from policyfuzz.notebook.views import SETTINGS, plain_words, problem, saved
from policyfuzz.reports.model import Notice
from policyfuzz.reports.outputs import require_no_input

_FAULTS = (PolicyFuzzError, OSError, ValueError)  # the last is a name that no file can have


class FileButtons:
    """A name box and a button for each file that the workbench writes.

    `refusal` tells, once, that a typed value was just refused. That click then saves nothing, because the user may
    believe that the value is in the file.
    """

    def __init__(
        self,
        session: WorkbenchSession,
        edit: EditHandler,
        save_permissions: Callable[[Path], None],
        refusal: Callable[[], bool],
    ) -> None:
        self._session, self._edit, self._save_permissions, self._refusal = session, edit, save_permissions, refusal
        self.message = w.HTML()
        self.permissions = self._row("Permissions file", "permissions-new.yaml", "Save permissions", self._permissions)
        self.report = self._row("Report file", "report.html", "Export report", self._report)
        self.project = self._row("Project file", "project-new.yaml", "Save project", self._project)
        self.project_again = w.HBox(self.project.children)  # the same controls, for a second tab
        self.baseline = self._row("Baseline file", "baseline.yaml", "Save baseline", self._baseline)
        self.baseline.children += (button("Load baseline", self._load_baseline),)

    def _row(self, label: str, name: str, action: str, write: Callable[[Path], None]) -> w.HBox:
        box = text_box(label, width=180, value=name)

        def pressed() -> None:
            with self._session.worker.lock:
                if self._refusal():
                    advice = f"Correct it, or press {action} again to go on without it."
                    self.message.value = problem(f"Nothing was saved, since a change was refused. {advice}")
                else:
                    self._attempt(label, lambda: write(_path(box.value)))

        return w.HBox([box, button(action, pressed)], layout={"flex": "0 0 auto"})

    def _attempt(self, label: str, write: Callable[[], None]) -> None:
        self.message.value = ""
        try:
            write()
        except _FAULTS as error:
            self.message.value = problem(f"The {label.lower()} was not written: {plain_words(error)}")

    def _left_out(self, *, goals: bool = True) -> list[Notice]:
        """The decisions that the file does not hold, so that a later check of it brings no surprise."""
        first, now = self._session.revisions[0], self._session.revision
        found = []
        if off := now.off("rule"):
            found.append(Notice("rules off", f"{join_words(off)}: still in the project, and may be broken"))
        if goals and (off := now.off("goal")):
            found.append(
                Notice("goals off", f"{join_words(off)}: still in your files. Save project, under Checks, drops them.")
            )
        if now.accepted:
            found.append(Notice("accepted", "Routes are not in this file. Save baseline, under Routes, keeps them."))
        if changed := [
            label for name, label in SETTINGS.items() if getattr(first.settings, name) != getattr(now.settings, name)
        ]:
            found.append(Notice("limits", f"{join_words(changed)}: what you set is not in this file"))
        return found

    def _permissions(self, path: Path) -> None:
        _require_ending(path, ".yaml", ".yml", ".json")
        self._save_permissions(path)
        first, now = self._session.revisions[0].spec, self._session.revision.spec
        added = join_words(key for key in now.rules if key not in first.rules)
        meant = join_words(
            key for key, rule in first.rules.items() if rule.unlocked_by != now.rules.get(key, rule).unlocked_by
        )
        notices = [
            Notice(label, f"{rules}: not in this file. Save project, under Loopholes, keeps them.")
            for label, rules in (("rules added", added), ("rules with a new unlocked_by", meant))
            if rules
        ]
        self.message.value = saved(str(path), notices + self._left_out())

    def _project(self, path: Path) -> None:
        _require_ending(path, ".yaml", ".yml")
        require_new(path)
        require_no_input(path)
        write_atomically(path, writer.to_yaml(self._session.revision.without_goals_off.to_dict()))
        self.message.value = saved(str(path), self._left_out(goals=False))

    def _report(self, path: Path) -> None:
        """The report is written when the check has ended, so that the click need not wait for it."""

        def write(result: Result) -> None:
            require_new(path)
            result.save(path)
            about = Notice("switched off", f"The report covers every rule and goal. Its verdict is {result.verdict}.")
            self.message.value = saved(str(path), [about] if self._session.revision.topics_off else [])

        _require_ending(path, ".html", ".md", ".json", ".txt", ".sarif", ".xml")
        require_new(path)
        self._session.want_whole(lambda result: self._attempt("Report file", partial(write, result)))

    def _baseline(self, path: Path) -> None:
        if (baseline := self._session.revision.baseline) is None:
            raise UsageError("no route has been accepted")
        held, remarks = baselines.save(baseline, self._session.revision.accepted, path).reasons, []
        if others := [str(key) for key in held if key not in baseline.reasons]:
            told = f"It also accepts {count(len(others), 'route')} not accepted here: {join_words(others, 2)}."
            remarks.append(Notice("from before", f"{told} Delete their lines to withdraw them."))
        if any(held[key] != reason for key, reason in baseline.reasons.items()):
            remarks.append(Notice("from before", "A route that the file already accepted keeps its earlier reason."))
        self.message.value = saved(f"{path}, which accepts {count(len(held), 'route')}", remarks)

    def _load_baseline(self) -> None:
        name = self.baseline.children[0].value
        self._edit(
            "The baseline was not loaded", lambda old: replace(old, loaded=read_baseline(read_file(_path(name))))
        )


def _path(name: str) -> Path:
    if not name.strip():
        raise UsageError("type a file name first")
    return Path(name.strip()).expanduser() if name.strip().startswith("~/") else Path(name.strip())


def _require_ending(path: Path, *endings: str) -> None:
    if path.suffix.lower() not in endings:
        raise UsageError(f"its name must end in {join_words(endings).replace(' and ', ' or ')}")
