"""The approver, the default decision, and how far the search may go."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import ipywidgets as w

from policyfuzz.base.errors import UsageError
from policyfuzz.checking.settings import Settings
from policyfuzz.engines.registry import ENGINES
from policyfuzz.notebook import typed_values
from policyfuzz.notebook.controls import dropdown, set_value, text_box
from policyfuzz.notebook.panels import EditHandler
from policyfuzz.notebook.revision import Revision
from policyfuzz.notebook.session import WorkbenchSession
from policyfuzz.notebook.views import SETTINGS, setting_text

_WIDTH = 320
_READERS: dict[str, Callable[[str], object]] = {
    "engine": str,
    "timeout": typed_values.number,
    "effort": typed_values.number,
}


class LimitsPanel(w.VBox):  # type: ignore[misc]
    def __init__(self, session: WorkbenchSession, edit: EditHandler) -> None:
        self._session, self._edit = session, edit
        self._approver = dropdown("Approver", ["attentive", "careless"], self._set_approver, width=_WIDTH, seen=True)
        self._default = dropdown(
            "If no entry matches", ["deny", "ask", "allow"], self._set_default, width=_WIDTH, seen=True
        )
        self._settings = {
            name: text_box(label, partial(self._set, name), width=_WIDTH, seen=True, placeholder="not set")
            for name, label in SETTINGS.items()
            if name != "engine"
        }
        engine = dropdown(SETTINGS["engine"], list(ENGINES), partial(self._set, "engine"), width=_WIDTH, seen=True)
        self._settings["engine"] = engine
        super().__init__([self._approver, self._default, *self._settings.values()])
        for control in self.children:
            control.style.description_width = "150px"

    def _set_approver(self, approver: str) -> None:
        self._edit("The approver was not changed", lambda old: old.with_enforcement({"approver": approver}))

    def _set_default(self, effect: str) -> None:
        self._edit("The default was not changed", lambda old: old.with_default(effect))

    def _set(self, name: str, written: str) -> None:
        def change(old: Revision) -> Revision:
            read = _READERS.get(name, typed_values.whole_number)
            try:
                return old.with_setting(name, read(written) if written.strip() else getattr(Settings(), name))
            except UsageError as error:
                raise UsageError(str(error).replace(f"{name} must", "it must")) from None

        self._edit(f"\u201c{written}\u201d was refused for \u201c{SETTINGS[name]}\u201d", change)

    def display(self) -> None:
        revision = self._session.revision
        set_value(self._approver, "attentive" if revision.spec.attentive else "careless")
        set_value(self._default, revision.default)
        for name, control in self._settings.items():
            set_value(control, setting_text(getattr(revision.settings, name)))
