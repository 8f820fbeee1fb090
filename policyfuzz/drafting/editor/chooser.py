"""Which of a draft's tools are on the page, and the button that confirms just those."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial

import ipywidgets as w

from policyfuzz.drafting.editor.row import set_options
from policyfuzz.drafting.editor.session import EditorSession
from policyfuzz.notebook import controls as c

ALL_SERVERS = "(all)"
_PAGE_SIZES = (5, 20, 50)


class ToolChooser(w.VBox):  # type: ignore[misc]
    """The list changes only when the user asks for another, so no row moves away in the middle of a correction."""

    def __init__(
        self, session: EditorSession, redraw: Callable[[], None], confirm: Callable[[list[str]], None]
    ) -> None:
        self._session, self._confirm = session, confirm
        self._listed: list[str] | None = None
        self._known: set[str] = set()
        self.weight: Callable[[str], int] = lambda name: 0  # how much the verdict hangs on a tool

        def list_anew(_: object) -> None:
            self.list_anew()
            redraw()

        self.pager = c.Pager("tools", _PAGE_SIZES[0], redraw)
        self.server = c.dropdown("Server", [ALL_SERVERS], list_anew, seen=True)
        self.which = c.dropdown("Show", ["all", "unconfirmed", "confirmed", "unsaved"], list_anew, seen=True)
        self.order = c.dropdown("Sort by", ["importance", "server", "name"], list_anew, seen=True)
        self.size = c.dropdown("Rows", _PAGE_SIZES, list_anew, seen=True)
        # A button for each page: with a busy kernel, the page that the user sees may not be the one that it has.
        self.confirm_buttons: c.Rows[tuple[str, ...], w.Button] = c.Rows(self._confirm_button)
        wrapping = {"flex_flow": "row wrap", "grid_gap": "0 10px"}
        super().__init__(
            [
                w.HBox([self.server, self.which, self.order, self.size], layout=wrapping),
                w.HBox([self.pager, self.confirm_buttons], layout=wrapping),
            ]
        )

    def _confirm_button(self, names: tuple[str, ...]) -> w.Button:
        words = f"Confirm these {len(names)}" if len(names) > 1 else "Confirm this one"
        return c.button(words, partial(self._confirm, list(names)))

    def list_anew(self) -> None:
        self._listed, self.pager.page = None, 0

    def page(self, first: Collection[str]) -> list[str]:
        """The tools to show. By importance, those in `first` come before all others."""
        draft = self._session.draft
        actions, wanted = draft.spec.model.actions, self.server.value
        set_options(self.server, [ALL_SERVERS, *draft.servers])
        if self._listed is None or self._known != actions.keys() or wanted != self.server.value:
            self._listed = self._sorted([name for name in actions if self._is_wanted(name)], first)
            self._known = set(actions)
        self.pager.size = self.size.value
        names = self.pager.select(self._listed, self._words)
        c.show(self.pager, True)
        self.confirm_buttons.display([tuple(names)] if names else [])
        return names

    def _is_wanted(self, name: str) -> bool:
        subject, which = self._session.subject(name), self.which.value
        if self.server.value not in (ALL_SERVERS, subject.origin and subject.origin.server):
            return False
        if which == "unsaved":
            return subject.behaviour != self._session.saved_behaviour(name)
        return bool(which == "all" or subject.action.reviewed == (which == "confirmed"))

    def _sorted(self, names: list[str], first: Collection[str]) -> list[str]:
        if self.order.value == "importance":
            return sorted(names, key=lambda name: (name not in first, -self.weight(name)))
        return sorted(names, key=str.casefold) if self.order.value == "name" else names

    def _words(self, name: str) -> str:
        """What the filter looks through."""
        subject = self._session.subject(name)
        said = subject.behaviour
        server = subject.origin.server if subject.origin else ""
        return "\n".join([name, server, said.description, said.why, *said.reads, *said.writes])
