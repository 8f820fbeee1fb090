"""The role-by-tool matrix."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import ipywidgets as w

from policyfuzz.base.text import join_words
from policyfuzz.language import matrix
from policyfuzz.notebook.controls import ROWS, Pager, Rows, clipped, dropdown, label, set_value, show, text
from policyfuzz.notebook.panels import EditHandler
from policyfuzz.notebook.session import WorkbenchSession
from policyfuzz.reports import meanings

_COLUMNS = 6
_CHARACTER = 8  # pixels
_WHOLE = {"width": "max-content"}  # too wide a matrix scrolls as one, not row by row


def _remark(said: Mapping[str, list[str]]) -> str:
    """What entries with `breaks` do in one row. It names the roles only where they differ."""
    roles: dict[str, list[str]] = {}
    for role, each in said.items():
        roles.setdefault("; ".join(each), []).append(role)
    told = [f"{join_words(names)}: {words}" if len(roles) > 1 else words for words, names in roles.items() if words]
    return text("; ".join(told), "opacity:.7;font-size:12px") if told else ""


class MatrixPanel(w.VBox):  # type: ignore[misc]
    def __init__(self, session: WorkbenchSession, edit: EditHandler) -> None:
        self._session, self._edit = session, edit
        model = session.revision.spec.model
        columns = min(_COLUMNS, len(model.roles))
        widest_role = max(map(len, model.roles), default=0) * _CHARACTER + 12
        self._column_width = max(112, min(widest_role, 680 // max(1, columns)))
        self._name_width = min(44, max([8, *map(len, model.tools)])) * _CHARACTER + 20
        self._tools, self._roles = Pager("tools", ROWS, session.redraw), Pager("roles", _COLUMNS, session.redraw)
        self._heads = [label(self._column_width) for _ in range(columns)]
        self._rows: Rows[str, w.HBox] = Rows(self._make_row)
        self._cell = functools.cache(self._make_cell)
        self._legend = w.HTML(
            text("\u201csome\u201d: conditions apply, which a change here keeps. See Entries.", "opacity:.7")
        )
        table = w.VBox([w.HBox([label(self._name_width), *self._heads]), self._rows], layout=_WHOLE)
        self._default = w.HTML()
        super().__init__([self._tools, self._roles, table, self._legend, self._default])
        self._enforced = functools.cache(lambda tool: w.HTML(layout={"max_width": "480px"}).add_class("pf-prose"))

    def _make_row(self, tool: str) -> w.HBox:
        name = label(self._name_width)
        name.value = clipped(tool, "font-family:monospace")
        return w.HBox([name]).add_class("pf-ruled")

    def _make_cell(self, role: str, tool: str) -> tuple[w.Dropdown, w.HTML]:
        name = f"{tool} for {role}"

        def flip(effect: str) -> None:
            self._edit(f"{name} was not set to {effect}", lambda old: old.with_cell(role, tool, effect))

        selector = dropdown(name, ["allow", "ask", "deny"], flip, width=70).add_class("pf-effect")
        return selector, label(self._column_width - 74)

    def display(self) -> None:
        spec = self._session.revision.spec
        tools, roles = self._tools.select(list(spec.model.tools)), self._roles.select(spec.model.roles)
        for column, head in enumerate(self._heads):
            head.value = clipped(roles[column], "font-weight:600") if column < len(roles) else ""
        cells = {(role, tool): matrix.cell(spec, role, tool) for tool in tools for role in roles}
        for place, cell in cells.items():
            selector, note = self._cell(*place)
            set_value(selector, cell.effect)
            note.value = text("some", "opacity:.7;font-size:11px") if cell.conditional else ""
        for tool, row in zip(tools, self._rows.display(tools), strict=True):
            said = {
                role: meanings.enforcement(spec, role, tool) for role in roles if cells[role, tool].effect != "deny"
            }
            self._enforced(tool).value = remark = _remark(said)
            controls = (each for role in roles for each in self._cell(role, tool))
            row.children = (row.children[0], *controls, *[self._enforced(tool)] * bool(remark))
        show(self._legend, any(cell.conditional for cell in cells.values()))
        default = self._session.revision.default
        told = f"A call that no entry matches gets \u201c{default}\u201d. Change that under Limits."
        self._default.value = text(told, "opacity:.7")
        show(self._default, spec.default is not None)
