"""The tabs in which things are switched on and off: permission entries, budgets, rules and goals."""

from __future__ import annotations

import ipywidgets as w

from policyfuzz.checking.result import Check
from policyfuzz.language.enforcement import Data
from policyfuzz.language.schema import as_list
from policyfuzz.language.spec import Goal, Rule
from policyfuzz.notebook import typed_values, views
from policyfuzz.notebook.controls import ROWS, Pager, Rows, prose, set_value, switch, text, text_box
from policyfuzz.notebook.panels import EditHandler
from policyfuzz.notebook.revision import RuleOrGoal, condition_of
from policyfuzz.notebook.session import WorkbenchSession

_ENTRY_HINTS = {
    "permissions": 'A condition is like amount <= 100 or holds("secret"). For one on a single tool, '
    "first set it to ask or deny in the Matrix, which adds its entry.",
    "budgets": "The box holds the budget's limit: a number, or an expression such as paid[o].",
}
_CHECKS_HINT = (
    "What is off is skipped on this screen only, and a report still covers it. "
    "Save project drops the goals that are off, and keeps every rule."
)


def _summary(entry: Data) -> str:
    rest = {key: value for key, value in entry.items() if key not in ("id", "limit", "when", "description")}
    told = []
    if rules := as_list(rest.pop("breaks", [])):
        named = "any rule" if "*" in rules else " or ".join(rules)
        told.append(f"{'denied' if rest.pop('effect') == 'deny' else 'asked about'} if it would break {named}")
    message = rest.pop("message", "")
    told += [f"{key} {' '.join(map(str, as_list(value)))}" for key, value in rest.items()]
    told += [f"tells the agent \u201c{message}\u201d"] if message else []
    return text(entry["id"], "font-weight:600;margin-right:4px") + " " + text(", ".join(told), "opacity:.8")


class EntriesPanel(w.VBox):  # type: ignore[misc]
    """A switch for each permission entry, with its condition, or for each budget, with its limit."""

    def __init__(self, section: str, session: WorkbenchSession, edit: EditHandler) -> None:
        self._section, self._session, self._edit = section, session, edit
        self._pager, self._hint = Pager(section, ROWS, session.redraw), prose()
        self._rows: Rows[str, w.HBox] = Rows(self._make_row)
        super().__init__([self._pager, self._rows, self._hint])

    def _make_row(self, key: str) -> w.HBox:
        def turn(on: bool) -> None:
            self._edit(f"{key} was not switched", lambda old: old.with_entry(self._section, key, on))

        def set_limit(written: str) -> None:
            refused = f"\u201c{written}\u201d was refused as the limit of {key}"
            self._edit(refused, lambda old: old.with_budget_limit(key, typed_values.limit(written)))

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
        has_scopes = self._section == "budgets" and self._session.revision.spec.model.has_conversations
        keys = self._pager.select(list(entries), lambda key: str(entries[key][0]))
        for key, row in zip(keys, self._rows.display(keys), strict=True):
            (entry, on), (toggle, box, summary) = entries[key], row.children
            set_value(toggle, on)
            set_value(box, str(entry["limit"]) if self._section == "budgets" else condition_of(entry))
            if self._section == "permissions":
                box.placeholder = "no further condition" if entry.get("breaks") else "no condition"
            box.disabled, summary.value = (
                not on,
                _summary(entry | ({"scope": entry.get("scope", "shared")} if has_scopes else {})),
            )
        self._hint.value = text(
            _ENTRY_HINTS[self._section] if entries else f"There are no {self._section}.", "opacity:.7"
        )


class ChecksPanel(w.VBox):  # type: ignore[misc]
    """A switch for each rule and goal, beside its status."""

    def __init__(self, session: WorkbenchSession, edit: EditHandler, file_buttons: w.Widget) -> None:
        self._session, self._edit = session, edit
        self._pager = Pager("rules and goals", ROWS, session.redraw)
        self._rows: Rows[RuleOrGoal, w.HBox] = Rows(self._make_row)
        super().__init__([self._pager, self._rows, prose(text(_CHECKS_HINT, "opacity:.7")), file_buttons])

    def _make_row(self, topic: RuleOrGoal) -> w.HBox:
        name = " ".join(topic)

        def turn(on: bool) -> None:
            self._edit(f"The {name} was not switched", lambda old: old.with_topics([topic], on))

        status = prose().add_class("pf-outcome")
        status.layout.flex = "0 0 160px"
        return w.HBox([switch(f"Check {name}", turn), status, prose()])

    def _check(self, topic: RuleOrGoal) -> Check | None:
        result, (kind, key) = self._session.known.result, topic
        return None if result is None else (result.rules if kind == "rule" else result.goals).get(key)

    def display(self) -> None:
        spec = self._session.revision.spec
        entries: dict[RuleOrGoal, Rule | Goal] = {("rule", key): rule for key, rule in spec.rules.items()}
        entries |= {("goal", key): goal for key, goal in spec.goals.items()}
        topics = self._pager.select(list(entries), " ".join)
        for topic, row in zip(topics, self._rows.display(topics), strict=True):
            on = topic not in self._session.revision.topics_off
            row.children[1].value = views.check_status(self._check(topic), on)
            row.children[2].value = views.says(topic[0], entries[topic])
            set_value(row.children[0], on)
