"""The workbench's controls. Each shows a revision and reports edits; reused rows keep the messages few."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import ipywidgets as w

from policyfuzz.base.errors import UsageError
from policyfuzz.base.text import printable
from policyfuzz.language import editing, matrix
from policyfuzz.language.enforcement import Data
from policyfuzz.language.schema import as_list
from policyfuzz.notebook.controls import ROWS, Pager, clipped, label, on_change, set_value, show, text
from policyfuzz.notebook.revision import Revision

Edit = Callable[[Callable[[Revision], Revision]], None]
COLUMNS = 6


class MatrixPanel(w.VBox):  # type: ignore[misc]
    def __init__(self, revision: Revision, edit: Edit, refresh: Callable[[], None]) -> None:
        model = revision.spec.model
        self.tool_pager, self.role_pager = Pager("tools", ROWS, refresh), Pager("roles", COLUMNS, refresh)
        self.tools: list[str] = []
        self.roles: list[str] = []
        rows, columns = range(min(ROWS, len(model.tools))), range(min(COLUMNS, len(model.roles)))
        column_width = max(112, min(max(map(len, model.roles), default=0) * 8 + 12, 680 // max(1, len(columns))))
        self.heads = [label(column_width) for _ in columns]
        width = min(44, max([8, *map(len, model.tools)])) * 8 + 20
        self.names = [label(width) for _ in rows]

        def flip(row: int, column: int, effect: str) -> None:
            edit(
                lambda old: replace(old, spec=matrix.with_effect(old.spec, self.roles[column], self.tools[row], effect))
            )

        def selector(row: int, column: int) -> w.Dropdown:
            made = w.Dropdown(options=["allow", "ask", "deny"], layout={"width": "70px", "flex": "0 0 auto"})
            return on_change(made.add_class("pf-effect"), partial(flip, row, column))

        self.cells = [[selector(row, column) for column in columns] for row in rows]
        self.notes = [[label(column_width - 74) for _ in columns] for _ in rows]
        whole = {"width": "max-content"}  # too wide a matrix scrolls as one, not row by row
        self.lines = [
            w.HBox(
                [
                    self.names[row],
                    *(each for pair in zip(self.cells[row], self.notes[row], strict=True) for each in pair),
                ],
                layout=whole,
            )
            for row in rows
        ]
        self.legend = w.HTML(
            text("\u201csome\u201d: conditions apply, which a change here keeps. See Entries.", "opacity:.7")
        )
        head = w.HBox([label(width), *self.heads], layout=whole)
        super().__init__([self.tool_pager, self.role_pager, head, *self.lines, self.legend])

    def display(self, revision: Revision) -> None:
        model = revision.spec.model
        self.tools, self.roles = self.tool_pager.select(list(model.tools)), self.role_pager.select(model.roles)
        for column, head in enumerate(self.heads):
            head.value = clipped(self.roles[column], "font-weight:600") if column < len(self.roles) else ""
        conditional = False
        for row, line in enumerate(self.lines):
            show(line, row < len(self.tools))
            for tool in self.tools[row : row + 1]:
                self.names[row].value = clipped(tool, "font-family:monospace")
                for column, (selector, note) in enumerate(zip(self.cells[row], self.notes[row], strict=True)):
                    show(selector, column < len(self.roles))
                    cell = matrix.cell(revision.spec, self.roles[column], tool) if column < len(self.roles) else None
                    note.value = text("some", "opacity:.7;font-size:11px") if cell and cell.conditional else ""
                    if cell:
                        set_value(selector, cell.effect)
                        selector.tooltip = printable(", ".join(cell.entries)) or "no entry"
                        conditional |= cell.conditional
        show(self.legend, conditional)


def _summary(entry: Data) -> str:
    rest = {key: value for key, value in entry.items() if key not in ("id", "limit", "description")}
    told = ", ".join(f"{key} {' '.join(map(str, as_list(value)))}" for key, value in rest.items())
    return text(entry["id"], "font-weight:600;margin-right:8px") + text(told, "opacity:.8")


def whole_number(name: str, written: str) -> int:
    try:
        return int(written.replace(",", "_"))
    except ValueError:
        raise UsageError(f"{name} must be a whole number, not {written!r}") from None


def seconds(name: str, written: str) -> float:
    try:
        return float(written)
    except ValueError:
        raise UsageError(f"{name} must be a number of seconds, not {written!r}") from None


class EntriesPanel(w.VBox):  # type: ignore[misc]
    """A switch for each permission or budget; a budget also has its limit."""

    def __init__(self, section: str, edit: Edit, refresh: Callable[[], None]) -> None:
        self.section, self.edit = section, edit
        self.pager, self.empty = Pager(section, ROWS, refresh), w.HTML(text(f"There are no {section}.", "opacity:.7"))
        self.shown: list[tuple[int, tuple[Data, bool]]] = []
        self.lines: list[w.HBox] = []
        super().__init__([self.pager, self.empty])

    def _line(self, row: int) -> w.HBox:
        def switch(on: bool) -> None:
            self.edit(lambda old: old.switched(self.section, self.shown[row][0], on))

        def limit(written: str) -> None:
            def changed(old: Revision) -> Revision:
                keys = {"id": self.shown[row][1][0]["id"], "limit": whole_number("the limit", written)}
                return replace(old, spec=editing.with_budget(old.spec, keys))

            self.edit(changed)

        fixed = {"flex": "0 0 auto"}
        box = on_change(w.Checkbox(indent=False, layout=fixed | {"width": "24px"}).add_class("pf-switch"), switch)
        amount = w.Text(description="limit", continuous_update=False, style={"description_width": "32px"})
        amount.layout = fixed | {"width": "150px", "margin": "2px 12px 2px 2px"}
        controls = [box, on_change(amount, limit)] if self.section == "budgets" else [box]
        return w.HBox([*controls, w.HTML()])

    def display(self, revision: Revision) -> None:
        self.shown = self.pager.select(list(enumerate(revision.entries(self.section))), lambda each: str(each[1][0]))
        self.lines += [self._line(row) for row in range(len(self.lines), len(self.shown))]
        self.children = (self.pager, self.empty, *self.lines[: len(self.shown)])
        show(self.empty, not self.shown and not self.pager.filter.value)
        for line, (_, (entry, on)) in zip(self.lines, self.shown, strict=False):
            set_value(line.children[0], on)
            line.children[-1].value = _summary(entry)
            for amount in line.children[1:-1]:
                amount.value, amount.disabled = str(entry["limit"]), not on


class SettingsPanel(w.VBox):  # type: ignore[misc]
    def __init__(self, edit: Edit) -> None:
        look = {"style": {"description_width": "130px"}}

        def set_approver(approver: str) -> None:
            edit(lambda old: replace(old, spec=editing.with_approver(old.spec, approver)))

        def set_limit(name: str, written: str) -> None:
            def changed(old: Revision) -> Revision:
                read = seconds if name == "timeout" else whole_number
                value: Any = read(name, written) if written.strip() else None
                return replace(old, settings=replace(old.settings, **{name: value}).over(old.spec.limits))

            edit(changed)

        self.approver = on_change(
            w.Dropdown(description="approver", options=["attentive", "careless"], **look), set_approver
        )
        self.limits = {
            name: on_change(
                w.Text(description=name, placeholder="default", continuous_update=False, **look),
                partial(set_limit, name),
            )
            for name in ("max_depth", "max_states", "max_transitions", "timeout")
        }
        super().__init__([self.approver, *self.limits.values()])

    def display(self, revision: Revision) -> None:
        set_value(self.approver, "attentive" if revision.spec.attentive else "careless")
        for name, box in self.limits.items():
            value = getattr(revision.settings, name)
            box.value = "" if value is None else str(value)
