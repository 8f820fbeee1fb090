"""A switch for each rule and goal, beside its status."""

from __future__ import annotations

import ipywidgets as w

from policyfuzz.checking.result import Check
from policyfuzz.language.spec import Goal, Rule
from policyfuzz.notebook.controls import ROWS, Pager, Rows, prose, set_value, switch, text
from policyfuzz.notebook.panels import Edit
from policyfuzz.notebook.revision import Topic
from policyfuzz.notebook.session import Session
from policyfuzz.notebook.views import view

_HINT = (
    "What is off is skipped on this screen only, and a report still covers it. "
    "Save project drops the goals that are off, and keeps every rule."
)


class ChecksPanel(w.VBox):  # type: ignore[misc]
    def __init__(self, session: Session, edit: Edit, saving: w.Widget) -> None:
        self._session, self._edit = session, edit
        spec = session.revision.spec
        self._topics: dict[Topic, Rule | Goal] = {("rule", key): rule for key, rule in spec.rules.items()}
        self._topics |= {("goal", key): goal for key, goal in spec.goals.items()}
        self._pager = Pager("rules and goals", ROWS, session.redraw)
        self._rows: Rows[Topic, w.HBox] = Rows(self._make_row)
        super().__init__([self._pager, self._rows, prose(text(_HINT, "opacity:.7")), saving])

    def _make_row(self, topic: Topic) -> w.HBox:
        name = " ".join(topic)

        def turn(on: bool) -> None:
            self._edit(f"The {name} was not switched", lambda old: old.with_topics([topic], on))

        status = prose().add_class("pf-outcome")
        status.layout.flex = "0 0 160px"
        return w.HBox([switch(f"Check {name}", turn), status, prose(view("says", topic[0], self._topics[topic]))])

    def _check(self, topic: Topic) -> Check | None:
        result, (kind, key) = self._session.known.result, topic
        return None if result is None else (result.rules if kind == "rule" else result.goals).get(key)

    def display(self) -> None:
        topics = self._pager.select(list(self._topics), " ".join)
        for topic, row in zip(topics, self._rows.display(topics), strict=True):
            on = topic not in self._session.revision.topics_off
            row.children[1].value = view("check_status", self._check(topic), on)
            set_value(row.children[0], on)
