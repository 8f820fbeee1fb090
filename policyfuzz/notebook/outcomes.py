"""The parts of the workbench that show what is known: the verdict, the repairs, the changes and the witnesses."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import ipywidgets as w

from policyfuzz.base.codes import Code
from policyfuzz.base.text import count, join_words
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.language.enforcement import enforcement_diff
from policyfuzz.notebook import views
from policyfuzz.notebook.controls import Rows, button, show
from policyfuzz.notebook.panels import EditHandler
from policyfuzz.notebook.session import WorkbenchSession
from policyfuzz.repair.outcome import Fix
from policyfuzz.reports.model import Banner


class Outcomes:
    def __init__(self, session: WorkbenchSession, edit: EditHandler, apply: Callable[[Fix], None]) -> None:
        self._session, self._edit, self._apply = session, edit, apply
        self.verdict = w.HTML().add_class("pf-status")
        self.unblock: Rows[tuple[str, ...], w.Button] = Rows(self._make_unblock)
        self.repairs, self.changes, self.details = w.VBox(), w.HTML(), w.HTML()
        self.recorded = w.HTML()
        show(self.recorded, session.traffic)
        for each in (self.verdict, self.recorded, self.unblock, self.repairs, self.changes, self.details):
            each.add_class("pf-outcome")
        self._notice_count = 0
        self._drawn_from: dict[str, tuple[object, ...]] = {}

    def _is_stale(self, name: str, *sources: object) -> bool:
        """Whether the named part was last drawn from other objects than these. It then counts as drawn from these."""
        old, self._drawn_from[name] = self._drawn_from.get(name), sources
        return old is None or any(before is not now for before, now in zip(old, sources, strict=True))

    def _blocked_goals(self) -> tuple[str, ...]:
        """The goals that cannot be reached. In a draft such a goal is only UNKNOWN, but it still stops a repair."""
        result = self._session.known.result
        goals = () if result is None else result.goals.values()
        return tuple(each.id for each in goals if not each.witness and set(each.reasons) <= {Code.UNREVIEWED_ACTIONS})

    def _make_unblock(self, goals: tuple[str, ...]) -> w.Button:
        which = f"the blocked goal {goals[0]}" if len(goals) == 1 else f"the {count(len(goals), 'blocked goal')}"
        topics = [("goal", key) for key in goals]
        action = partial(self._edit, "The goals were not switched", lambda old: old.with_topics(topics, False))
        return button(f"Switch off {which}", action, tooltip=join_words(goals, 12))

    def display(self) -> None:
        """The verdict goes first: it is never shown beside controls that it is not about."""
        session, known = self._session, self._session.known
        revision, result = session.revision, known.result
        if self._is_stale("verdict", revision, result, known.failure):
            self._draw_verdict()
            self.unblock.display([blocked] if (blocked := self._blocked_goals()) else [])
        if session.traffic and self._is_stale("recorded", revision, known.replayed, session.is_paused):
            self.recorded.value = views.recorded(known.replayed, len(session.revisions) - 1, session.is_paused)
        if self._is_stale("repairs", known.repair):
            self._draw_repairs()
        if self._is_stale("changes", revision, result, session.start):
            self.changes.value = self._changes()
        if self._is_stale("details", None if result is None else result.rules):
            self.details.value = "" if result is None else views.details(result, sorted(revision.topics_off))

    def banner(self) -> Banner | None:
        """The verdict, or None while there is none."""
        result, revision = self._session.known.result, self._session.revision
        if not revision.spec.rules:
            return views.NO_RULES
        return None if result is None else views.banner(result, revision)

    def _draw_verdict(self) -> None:
        if verdict := self.banner():
            self.verdict.value, self._notice_count = views.shown(verdict), len(verdict.notices)
        elif self._session.known.failure:
            self.verdict.value = views.message("No verdict", "the check failed", "doubt")
        else:
            self.verdict.value = views.checking(self._notice_count)

    def _changes(self) -> str:
        first, now = self._session.revisions[0], self._session.revision
        start, result = self._session.start, self._session.known.result
        if (result is None and now.spec.rules) or now is first:
            return ""
        others, diff = views.other_changes(first, now), enforcement_diff(first.spec, now.spec)
        if not others and not diff:
            return ""
        comparison = None if start is None or result is None else Comparison(start, result)
        return views.since_the_start(comparison, others, diff, had_rules=bool(first.spec.rules))

    def _draw_repairs(self) -> None:
        """First with the best fix alone, then with its alternatives. Its row stays, so that no click on it is lost."""
        if (found := self._session.known.repair) is None:
            stale, self.repairs.children = list(self.repairs.children), ()
            while stale:
                stale += getattr(widget := stale.pop(), "children", ())
                widget.close()
            return
        shown = self.repairs.children or (w.HTML(views.repair_verdict(found, self._blocked_goals())),)
        fixes = [fix for fix in found.fixes if fix.edits][len(shown) - 1 :]
        self.repairs.children = (*shown, *(self._fix_row(fix, is_best=fix is found.best) for fix in fixes))

    def _fix_row(self, fix: Fix, *, is_best: bool) -> w.HBox:
        apply = button("Apply", partial(self._apply, fix), button_style="primary" if is_best else "")
        return w.HBox([apply, w.HTML(fix._repr_html_(), layout={"flex": "1", "margin": "4px 2px 6px 8px"})])
