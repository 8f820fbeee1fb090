"""A switch for each permission entry, with its condition, and for each budget, with its limit."""

from __future__ import annotations

import ipywidgets as w

from policyfuzz.language.enforcement import Data
from policyfuzz.language.schema import as_list
from policyfuzz.notebook import typed
from policyfuzz.notebook.controls import ROWS, Pager, Rows, prose, set_value, switch, text, text_box
from policyfuzz.notebook.panels import Edit
from policyfuzz.notebook.revision import condition_of
from policyfuzz.notebook.session import Session

_HINTS = {
    "permissions": 'A condition is like amount <= 100 or holds("secret"). For one on a single tool, '
    "first set it to ask or deny in the Matrix, which adds its entry.",
    "budgets": "The box holds the budget's limit: a number, or an expression such as paid[o].",
}


def _summary(entry: Data) -> str:
    rest = {key: value for key, value in entry.items() if key not in ("id", "limit", "when", "description")}
    told = ", ".join(f"{key} {' '.join(map(str, as_list(value)))}" for key, value in rest.items())
    return text(entry["id"], "font-weight:600;margin-right:4px") + " " + text(told, "opacity:.8")


class EntriesPanel(w.VBox):  # type: ignore[misc]
    def __init__(self, section: str, session: Session, edit: Edit) -> None:
        self._section, self._session, self._edit = section, session, edit
        self._pager, self._hint = Pager(section, ROWS, session.redraw), prose()
        self._rows: Rows[str, w.HBox] = Rows(self._make_row)
        super().__init__([self._pager, self._rows, self._hint])

    def _make_row(self, key: str) -> w.HBox:
        def turn(on: bool) -> None:
            self._edit(f"{key} was not switched", lambda old: old.with_entry(self._section, key, on))

        def set_limit(written: str) -> None:
            refused = f"\u201c{written}\u201d was refused as the limit of {key}"
            self._edit(refused, lambda old: old.with_budget_limit(key, typed.limit(written)))

        def set_condition(written: str) -> None:
            refused = f"\u201c{written}\u201d was refused as the condition of {key}"
            self._edit(refused, lambda old: old.with_condition(key, written.strip()))

        if self._section == "budgets":
            box = text_box(f"Limit of {key}", set_limit, width=170)
        else:
            box = text_box(f"Condition of {key}", set_condition, width=330, placeholder="no condition")
        box.layout.margin = "2px 10px 2px 2px"
        return w.HBox([switch(f"Use {key}", turn), box, prose()])

    def display(self) -> None:
        entries = self._session.revision.entries(self._section)
        keys = self._pager.select(list(entries), lambda key: str(entries[key][0]))
        for key, row in zip(keys, self._rows.display(keys), strict=True):
            (entry, on), (toggle, box, summary) = entries[key], row.children
            set_value(toggle, on)
            set_value(box, str(entry["limit"]) if self._section == "budgets" else condition_of(entry))
            box.disabled, summary.value = not on, _summary(entry)
        self._hint.value = text(_HINTS[self._section] if entries else f"There are no {self._section}.", "opacity:.7")
