"""A table in which to read a draft's guesses and confirm them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import ipywidgets as w

from policyfuzz.base.errors import PolicyFuzzError
from policyfuzz.notebook.controls import ROWS, Pager, button, on_change, show, text
from policyfuzz.reports import wording
from policyfuzz.reports.html import part

if TYPE_CHECKING:
    from policyfuzz.drafting.draft import Draft


class ReviewTable(w.VBox):  # type: ignore[misc]
    """Widgets to read a draft's guesses and confirm them. Get them from `Draft.review_table`.

    `draft` hands the present state back to code; nothing is written until you save that.
    """

    def __init__(self, draft: Draft) -> None:
        self.draft, self._displaying = draft, False
        self._shown: list[str] = []
        self._status, self._error = w.HTML(), w.HTML()
        self._pager = Pager("tools", ROWS, self._display)
        self._server = on_change(
            w.Dropdown(options=list(draft.servers), layout={"width": "220px"}), lambda _: self._display()
        )
        confirm = button("Confirm this server", lambda: self._change(lambda old: old.review(self._server.value)))
        box = {"indent": False, "layout": {"width": "24px", "flex": "0 0 auto"}}
        self._rows = [w.HBox([on_change(w.Checkbox(**box), partial(self._tick, row)), w.HTML()]) for row in range(ROWS)]
        super().__init__([self._status, w.HBox([self._server, confirm]), self._pager, *self._rows, self._error])
        self._display()

    def _tick(self, row: int, reviewed: bool) -> None:
        self._change(lambda old: old.review(tools=self._shown[row], reviewed=reviewed))

    def _change(self, change: Callable[[Draft], Draft]) -> None:
        if self._displaying:
            return
        try:
            self.draft, self._error.value = change(self.draft), ""
        except PolicyFuzzError as error:
            self._error.value = part("problem", str(error))
        self._display()

    def _display(self) -> None:
        draft, self._displaying = self.draft, True
        self._status.value = part("message", "Review", wording.draft_headline(draft), "plain")
        self._shown = self._pager.select(draft.servers[self._server.value])
        for number, row in enumerate(self._rows):
            show(row, number < len(self._shown))
            for name in self._shown[number : number + 1]:
                row.children[0].value = draft.spec.model.actions[name].reviewed
                head = text(name, "font-weight:600;margin-right:8px") + text(wording.behaviour(draft.spec, name))
                why = text(draft.origins[name].why, "opacity:.7")
                row.children[1].value = f'<div style="line-height:1.4;margin:4px 0">{head}<br>{why}</div>'
        self._displaying = False
