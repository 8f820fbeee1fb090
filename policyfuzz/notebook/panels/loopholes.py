"""Each loophole, with its two ways on as buttons."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import ipywidgets as w

from policyfuzz.checking.loopholes.outcome import Loophole, Loopholes
from policyfuzz.notebook import views
from policyfuzz.notebook.controls import Pager, Rows, button, prose, text
from policyfuzz.notebook.panels import EditHandler
from policyfuzz.notebook.revision import Revision
from policyfuzz.notebook.session import WorkbenchSession
from policyfuzz.reports.builders import loopholes
from policyfuzz.reports.model import NOTEBOOK
from policyfuzz.reports.stories import Story

_ON_A_PAGE = 4
_Alike = tuple[Loophole, ...]


class LoopholesPanel(w.VBox):  # type: ignore[misc]
    """The search runs only while this tab is open, since it may take far longer than a check."""

    def __init__(self, session: WorkbenchSession, edit: EditHandler, file_buttons: w.Widget) -> None:
        self._session, self._edit = session, edit
        self._drawn: Loopholes | None = None
        self._summary, self._pager = prose().add_class("pf-outcome"), Pager("loopholes", _ON_A_PAGE, session.redraw)
        self._groups: tuple[_Alike, ...] = ()
        # A row belongs to one search, so that a late click cannot reach a loophole that the user never saw.
        self._searches = 0
        self._rows: Rows[tuple[int, int], w.VBox] = Rows(lambda key: self._make_row(self._groups[key[1]]))
        super().__init__([self._summary, self._pager, self._rows.add_class("pf-outcome"), file_buttons])

    def _make_row(self, group: _Alike) -> w.VBox:
        def way_on(name: str, tooltip: str, refusal: str, change: Callable[[Revision, _Alike], Revision]) -> w.Button:
            return button(name, partial(self._edit, refusal, lambda old: change(old, group)), tooltip=tooltip)

        buttons = [
            way_on("Add the rule", "Forbid it, then press Repair", "The rule was not added", Revision.forbidding),
            way_on("It is meant", "List it under unlocked_by", "It was not marked as meant", Revision.intending),
        ]
        return w.VBox([prose(views.shown(loopholes.card(group, NOTEBOOK, is_brief=True))), w.HBox(buttons)])

    def display(self) -> None:
        session, found = self._session, self._session.known.loopholes
        if found is None:
            waiting = "Nothing is known: press Check again." if session.is_paused else "Looking for loopholes \u2026"
            self._summary.value = text(waiting, "opacity:.7")
            self._rows.display([])
            return
        if found is not self._drawn:
            self._summary.value = views.shown(loopholes.verdict(found), *loopholes.cases(found, NOTEBOOK))
            self._drawn, self._groups, self._searches = found, found.groups, self._searches + 1

        def words(place: int) -> str:
            return " ".join(f"{each.kind} {each.entry} {Story(each).title}" for each in self._groups[place])

        self._rows.display([(self._searches, place) for place in self._pager.select(range(len(self._groups)), words)])
