"""An editor in which to read a draft's guesses, correct them and confirm them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ipywidgets as w

from policyfuzz.base.errors import PolicyFuzzError, UsageError
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.check import with_routes
from policyfuzz.checking.run import Clock, Memo, Run
from policyfuzz.checking.settings import Settings
from policyfuzz.drafting.draft import Draft
from policyfuzz.drafting.editor.chooser import ToolChooser
from policyfuzz.drafting.editor.overview import PromptLine, ServerList
from policyfuzz.drafting.editor.row import ToolRow
from policyfuzz.drafting.editor.session import EditorSession
from policyfuzz.drafting.merge import Conflict, ConflictError, Side
from policyfuzz.drafting.questions import GuessWeights, by_name_only
from policyfuzz.drafting.workspace import Workspace
from policyfuzz.language.spec import Spec
from policyfuzz.notebook import controls as c
from policyfuzz.notebook import views
from policyfuzz.notebook.background import BackgroundWorker
from policyfuzz.reports import wording
from policyfuzz.reports.model import Tone

_SHORT_WAIT = 3  # seconds
_SHOWN_CONFLICTS = 20
_editors: dict[Workspace, ReviewTable] = {}  # oldest first; like every widget, they live until they are closed


class _Checked(NamedTuple):
    verdict: str
    headline: str
    routes: int
    weights: GuessWeights
    picture: str


def editor_of(draft: Draft) -> ReviewTable:
    """The draft's editor, made on first use. Running a cell again must not start afresh and lose what was decided."""
    if editor := _editors.get(draft._workspace):
        editor._act(lambda: editor._session.take(draft))
        return editor
    return ReviewTable(draft)


class ReviewTable(c.Screen):
    """Widgets to read a draft's guesses, correct them and confirm them. Get them from `Draft.review_table`.

    `draft` hands the present state back to code. The Save button writes it, and so does `save` of either draft.
    """

    def __init__(self, draft: Draft) -> None:
        self._session = EditorSession(draft)
        self._worker, self._memo = BackgroundWorker(lambda _: None, self._show_failure), Memo()
        self._checking: Spec | None = None
        self._checked: _Checked | None = None
        self._first_routes: int | None = None
        self._choices: dict[Conflict, Side] = {}
        self._status = w.HTML().add_class("pf-status").add_class("pf-outcome")
        self._exposure = w.HTML().add_class("pf-outcome")
        self._mark, self._message, self._conflicts = c.prose(), w.HTML(), w.VBox()
        self._undo = c.button("Undo", partial(self._act, self._session.workspace.undo))
        self._folder = c.text_box("New folder", seen=True, width=260, value="my-agent")
        save = c.button("Save", self._save, button_style="primary")
        self._prompt = PromptLine(self._change_draft)
        self._servers = ServerList(self._change_draft, self._display)
        self._chooser = ToolChooser(self._session, self._display, self._confirm)
        self._tools: dict[str, ToolRow] = {}
        self._rows: c.Rows[str, ToolRow] = c.Rows(
            lambda name: self._tools.setdefault(name, ToolRow(name, self._change))
        )
        toolbar = w.HBox([save, self._undo, self._folder, self._mark], layout={"align_items": "center"})
        servers = [_title("Servers", "Who writes to each, and can anything leave by it?"), self._servers]
        tools = [_title("Tools", "First come those that need a look of their own."), self._chooser, self._rows]
        top = [self._status, toolbar, self._message, self._conflicts, self._prompt]
        super().__init__([*top, *servers, *tools, self._exposure])
        self._session.workspace.on_saved = self._refresh
        self._act(self._take_over)
        _editors[self._session.workspace] = self

    @property
    def draft(self) -> Draft:
        """The draft with all that has been decided here."""
        return self._session.draft

    def _take_over(self) -> None:
        folder = self._session.workspace.folder
        others = [each._session for workspace, each in _editors.items() if folder and workspace.folder == folder]
        if others and not others[-1].is_saved:
            self._say("Carried over", "An earlier editor of this folder had unsaved changes. Undo drops them.")
            try:
                self._session.take_over(others[-1])
            except PolicyFuzzError as error:
                raise UsageError(
                    f"An earlier editor of this folder has unsaved changes that do not fit: {error}"
                ) from None

    def _change(self, name: str, change: Callable[[Draft], Draft]) -> None:
        """A refusal is shown at the tool, and stays there until its next change, whatever is saved meanwhile."""

        def attempt() -> None:
            row = self._tools[name]
            try:
                row.problem.value = ""
                self._session.change(change)
            except PolicyFuzzError as error:
                row.problem.value = views.problem(f"Not changed: {_plain(error)}")
                if row not in self._rows.children:
                    self._say("Not changed", f"{name}: {_plain(error)}", "bad")

        self._act(attempt)

    def _change_draft(self, change: Callable[[Draft], Draft]) -> None:
        """A change to many tools at once, after which others may be the first to need a look."""

        def attempt() -> None:
            self._session.change(change)
            self._chooser.list_anew()

        self._act(attempt)

    def _confirm(self, names: list[str]) -> None:
        def confirm() -> None:
            origins = self.draft.origins
            unchecked = [name for name in names if name in origins and origins[name].unread]
            self._session.change(lambda old: old.review(tools=[name for name in names if name not in unchecked]))
            if unchecked:
                self._say("Left out", f"{join_words(unchecked)}: without a usable definition, tick each by itself.")

        self._act(confirm)

    def _save(self) -> None:
        def save() -> None:
            typed, has_folder = self._folder.value.strip(), self._session.workspace.folder is not None
            if not has_folder and not typed:
                raise UsageError("Type a name under New folder first.")
            self._catch_up()
            self._session.save(None if has_folder else Path(typed))
            if refused := [name for name, row in self._tools.items() if row.problem.value]:
                self._say("Saved", f"but without the change that was refused for {join_words(refused)}.", "bad")

        self._act(save)

    def _choose(self, conflicts: list[Conflict], side: Side) -> None:
        self._act(lambda: self._choices.update(dict.fromkeys(conflicts, side)))

    def _catch_up(self) -> None:
        if self._session.catch_up(self._choices):
            self._say("Merged", "The files had changed on disk. Those changes are now here too.")
        self._choices.clear()

    def _act(self, action: Callable[[], None]) -> None:
        with self._worker.lock:
            self._message.value, self._conflicts.children = "", ()
            try:
                action()
                self._catch_up()
            except ConflictError as error:
                self._show_conflicts(error.conflicts)
            except (PolicyFuzzError, OSError) as error:
                self._message.value = views.problem(str(error))
        self._refresh()

    def _say(self, word: str, sentence: str, tone: Tone = "plain") -> None:
        self._message.value += views.message(word, sentence, tone)

    def _show_conflicts(self, conflicts: list[Conflict]) -> None:
        shown = conflicts[:_SHOWN_CONFLICTS]
        more = f" These are the first {len(shown)} of {len(conflicts):,}." if conflicts != shown else ""
        self._say("Conflict", f"The files on disk have changed the same thing, so nothing is saved yet.{more}", "bad")
        lines = [
            c.text(each.subject, "font-weight:600") + c.text(f": here {each.ours}; on disk {each.theirs}")
            for each in shown
        ]
        buttons = [
            c.button("Keep mine", partial(self._choose, shown, "ours")),
            c.button("Take those on disk", partial(self._choose, shown, "theirs")),
        ]
        self._conflicts.children = (c.prose("<br>".join(lines)), w.HBox(buttons, layout={"margin": "0 0 10px 0"}))

    def _refresh(self) -> None:
        """Show the draft, and check it if it is another than the one checked last."""
        with self._worker.lock:
            draft, spec = self.draft, self.draft.spec
            is_new, self._checking = spec is not self._checking, spec
            if is_new:
                self._worker.abandon()
                self._checked = None
            self._display()
        if is_new:
            self._worker.start(partial(self._check, draft), self._show_check, spec.limits.timeout)

    def _check(self, draft: Draft, clock: Clock) -> _Checked:
        weights = GuessWeights(draft, clock, self._memo)
        result = with_routes(weights.result, Run.start(draft.spec, Settings(), clock, self._memo))
        if clock.stopped and draft.spec.limits.timeout is None:
            clock.checkpoint()  # a later edit has replaced this check, so it is not worth drawing
        routes = sum(not route.prompt for route in result.routes)
        return _Checked(result.verdict, wording.headline(result), routes, weights, views.route_map(result))

    def _show_check(self, checked: _Checked) -> None:
        is_first = self._first_routes is None
        self._checked, self._exposure.value = checked, checked.picture
        self._first_routes = checked.routes if is_first else self._first_routes
        self._chooser.weight = checked.weights.weight
        if is_first and not self._session.workspace.undoable:
            self._servers.sort_by(self.draft, checked.weights)
            self._chooser.list_anew()
        self._display()

    def _show_failure(self, error: Exception) -> None:
        self._status.value = views.problem(f"The check failed: {error}")

    def _display(self) -> None:
        with self._worker.lock:
            session, checked = self._session, self._checked
            self._status.value = self._headline()
            self._exposure.layout.visibility = "hidden" if checked is None else None  # it keeps its room
            self._mark.value = _saved_mark(session)
            self._undo.disabled = not session.workspace.undoable
            c.show(self._folder, session.workspace.folder is None)
            weights, alone = checked.weights if checked else None, by_name_only(self.draft)
            self._prompt.display(self.draft)
            self._servers.display(self.draft, weights)
            for row in self._rows.display(self._chooser.page(first=alone)):
                subject = session.subject(row.name)
                remarks = [weights.of_tool(row.name) if weights else "", alone.get(row.name, "")]
                row.display(subject, remarks, is_changed=subject.behaviour != session.saved_behaviour(row.name))

    def _headline(self) -> str:
        """Always two lines, so that the rows do not jump."""
        checked, first = self._checked, self._first_routes
        size = wording.draft_headline(self.draft)
        if checked is None:
            return views.message("Checking", "there is no verdict for these guesses yet", "plain") + c.text(size)
        routes = count(checked.routes, "route") + ("" if first == checked.routes else f", {first:,} at the start")
        return views.message(checked.verdict, checked.headline, wording.tone(checked.verdict)) + c.text(
            f"{size} \u00b7 {routes}"
        )

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """Where there is no live kernel, as on a code host, the status shows in place of the widgets."""
        self._worker.wait(_SHORT_WAIT)
        still = {"text/html": self._headline() + "<br>Run this cell to use the editor.", "text/plain": repr(self)}
        return dict(super()._repr_mimebundle_(**options)) | still

    def __repr__(self) -> str:
        return f"Draft editor: {wording.draft_headline(self.draft)}"

    def close(self) -> None:
        """Abandon any running check, and remove the widgets from the page."""
        if hasattr(self, "_worker"):
            self._worker.abandon()
            _editors.pop(self._session.workspace, None)
        super().close()


def _title(title: str, remark: str) -> w.HTML:
    markup = c.text(title, "font-weight:700;font-size:15px;margin-right:10px") + c.text(remark, "opacity:.75")
    return w.HTML(markup, layout={"margin": "12px 2px 0"})


def _plain(error: PolicyFuzzError) -> str:
    """The error's message without the file and line, which are those of a text that was never written."""
    found = getattr(error, "diagnostics", None)
    return "\n".join("; ".join(filter(None, [each.message, each.hint])) for each in found) if found else str(error)


def _saved_mark(session: EditorSession) -> str:
    folder = session.workspace.folder
    if session.is_saved and folder:
        return c.text(f"Saved in {folder.name}", "opacity:.75")
    names = session.draft.spec.model.actions
    changed = sum(session.subject(name).behaviour != session.saved_behaviour(name) for name in names)
    words = f"Unsaved changes to {count(changed, 'tool')}" if changed else "Unsaved"
    return c.text(f"\u25cf {words}", "font-weight:600;color:var(--jp-warn-color1,#b26a00)")
