"""Every route, to step through or to accept as a known risk."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import ipywidgets as w

from policyfuzz.base.text import count
from policyfuzz.checking.result import Result
from policyfuzz.checking.routes.routes import Route, RouteStatus
from policyfuzz.language.baseline import RouteKey
from policyfuzz.notebook import views
from policyfuzz.notebook.controls import ROWS, Pager, Rows, button, prose, show, text, text_box
from policyfuzz.notebook.panels import EditHandler
from policyfuzz.notebook.session import WorkbenchSession
from policyfuzz.reports.routes import standing


def can_be_accepted(route: Route) -> bool:
    """As for `accept`: a route behind a prompt needs no accepting, and an undecided one is not known."""
    return route.status == RouteStatus.OPEN and route.accepted is None


class RoutesPanel(w.VBox):  # type: ignore[misc]
    def __init__(
        self, session: WorkbenchSession, edit: EditHandler, step: Callable[[RouteKey], None], file_buttons: w.Widget
    ) -> None:
        self._session, self._edit, self._step = session, edit, step
        self._drawn: Result | None = None
        self._summary, self._pager = prose().add_class("pf-outcome"), Pager("routes", ROWS, session.redraw)
        self._rows: Rows[RouteKey, w.HBox] = Rows(self._make_row)
        # A button for each set of routes, so that a late click accepts those that it counted and no others.
        self._accept_all: Rows[tuple[RouteKey, ...], w.Button] = Rows(self._make_accept_all)
        self._reason = text_box("Reason", width=480, seen=True, placeholder="why the risk is accepted")
        self._accepting = w.HBox([self._reason, self._accept_all], layout={"flex_flow": "row wrap"})
        super().__init__(
            [self._summary, self._accepting, self._pager, self._rows.add_class("pf-outcome"), file_buttons]
        )

    def _accept(self, routes: Sequence[RouteKey]) -> None:
        self._edit("Not accepted", lambda old: old.accepting(routes, self._reason.value))

    def _make_accept_all(self, routes: tuple[RouteKey, ...]) -> w.Button:
        return button(f"Accept the {count(len(routes), 'open route')} listed", partial(self._accept, routes))

    def _make_row(self, key: RouteKey) -> w.HBox:
        accept = button("Accept", partial(self._accept, [key]), tooltip=f"Accept {key}")
        withdraw = button("Withdraw", partial(self._edit, "Not withdrawn", lambda old: old.withdrawing(key)))
        steps = button("Steps", partial(self._step, key), tooltip=f"Step through {key}")
        return w.HBox([prose(), accept, withdraw, steps])

    def display(self) -> None:
        session = self._session
        result = session.known.result if session.known.has_routes else None
        if result is None:
            waiting = (
                "The routes are not known: press Check again." if session.is_paused else "Looking for routes \u2026"
            )
            waiting = waiting if session.revision.spec.rules else "There are no rules, and so no routes."
            self._summary.value = text(waiting, "opacity:.7")
        elif result is not self._drawn:
            self._summary.value = views.all_routes(result)
        self._drawn = result
        show(self._accepting, result is not None and any(map(can_be_accepted, result.routes)))
        if result is None:  # the pager keeps its page for when they are back
            self._rows.display([])
            return

        def words(route: Route) -> str:
            return f"{route} {route.server} {standing(route, result).words}"

        shown = self._pager.select(result.routes, words)
        for route, row in zip(shown, self._rows.display([route._key for route in shown]), strict=True):
            told, accept, withdraw, steps = row.children
            told.value = views.one_route(route, result)
            show(accept, can_be_accepted(route))
            show(withdraw, route._key in session.revision.accepted)
            steps.disabled = route.steps is None
        listed = tuple(route._key for route in self._pager.matching(result.routes, words) if can_be_accepted(route))
        self._accept_all.display([listed] if len(listed) > 1 else [])
