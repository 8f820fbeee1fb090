"""The controls for one tool of a draft. A row belongs to its tool for good, so a late click cannot reach another."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Literal

import ipywidgets as w

from policyfuzz.base.text import join_words, printable
from policyfuzz.drafting.corrections import Behaviour, DraftedTool
from policyfuzz.drafting.draft import Draft
from policyfuzz.language.spec import patterns_of
from policyfuzz.notebook import controls as c
from policyfuzz.reports import meanings

ToolChangeHandler = Callable[[str, Callable[[Draft], Draft]], None]
Direction = Literal["reads", "writes"]

_STORES = {
    "reads": {"public": "outsiders' text", "private": "your data", "either": "either, by call", "files": "local files"},
    "writes": {"public": "to outsiders", "private": "your data", "either": "either, by call", "files": "local files"},
}
_NOTHING = "(nothing)"


def _line(*parts: w.Widget) -> w.HBox:
    return w.HBox(parts, layout={"flex_flow": "row wrap", "align_items": "center", "overflow": "visible"})


def set_options(dropdown: w.Dropdown, options: list[str]) -> None:
    """The first option is the fallback. The dropdown's action is not called."""
    if list(dropdown.options) != options:
        kept = dropdown.value if dropdown.value in options else options[0]
        dropdown._is_being_set = True
        dropdown.options, dropdown.value = options, kept
        dropdown._is_being_set = False


def _readable(text: str) -> str:
    """A server's text may hide characters, which a reviewer must see."""
    return "\n".join(map(printable, text.strip("\n").split("\n")))


class StoresLine(w.HBox):  # type: ignore[misc]
    """A switch for each of the tool's usual stores, and a box for any other."""

    def __init__(self, name: str, direction: Direction, change: ToolChangeHandler) -> None:
        self.name, self.direction, self.change = name, direction, change
        self.switches = {
            kind: c.switch(words, partial(self._switched, kind), seen=True)
            for kind, words in _STORES[direction].items()
        }
        for switch in self.switches.values():
            switch.layout.width = "122px"
        self.others = c.text_box(
            f"Other stores that {name} {direction}", self._typed, width=150, placeholder="other stores"
        )
        title = c.label(52)
        title.value = c.text(direction.capitalize(), "font-weight:600")
        super().__init__([title, *self.switches.values(), self.others], layout={"flex_flow": "row wrap"})

    def _set(self, stores: Callable[[list[str], dict[str, str]], list[str]]) -> None:
        def corrected(draft: Draft) -> Draft:
            subject = draft._subject(self.name)
            wanted = stores(list(getattr(subject.behaviour, self.direction)), subject.usual_stores)
            if self.direction == "reads":
                return draft.correct(self.name, reads=wanted)
            return draft.correct(self.name, writes=wanted)

        self.change(self.name, corrected)

    def _switched(self, kind: str, on: bool) -> None:
        self._set(lambda now, usual: [each for each in now if each != usual[kind]] + [usual[kind]] * on)

    def _typed(self, typed: str) -> None:
        names = [each.strip() for each in typed.split(",") if each.strip()]
        self._set(lambda now, usual: [each for each in now if each in usual.values()] + names)

    def display(self, subject: DraftedTool, behaviour: Behaviour) -> None:
        stores, usual = getattr(behaviour, self.direction), subject.usual_stores
        for kind, switch in self.switches.items():
            switch.layout.visibility = None if kind in usual else "hidden"  # the columns stay in line
            switch.tooltip = printable(f"{self.name} {self.direction} the store {usual.get(kind)}")
            c.set_value(switch, usual.get(kind) in stores)
        c.set_value(self.others, ", ".join(each for each in stores if each not in usual.values()))


class ToolRow(w.VBox):  # type: ignore[misc]
    def __init__(self, name: str, change: ToolChangeHandler) -> None:
        self.name, self._change = name, change
        self._texts = {"description": "", "why": ""}  # as shown

        def confirm(on: bool) -> None:
            change(name, lambda draft: draft.review(tools=name, reviewed=on))

        def set_destroys(on: bool) -> None:
            change(name, lambda draft: draft.correct(name, destroys=on))

        def set_pays(argument: str) -> None:
            change(name, lambda draft: draft.correct(name, pays="" if argument == _NOTHING else argument))

        self.confirmed = c.switch("Confirmed", confirm, seen=True).add_class("pf-confirm")
        self.confirmed.tooltip = printable(f"Confirm the guess for {name}")
        self.destroys = c.switch("Cannot be undone", set_destroys, seen=True)
        self.pays = c.dropdown("Pays", [_NOTHING], set_pays, width=170, seen=True)
        self.reads, self.writes = StoresLine(name, "reads", change), StoresLine(name, "writes", change)
        self.boxes = {key: self._box(key, title) for key, title in (("description", "Does"), ("why", "Why"))}
        self.head, self.problem = c.prose(), w.HTML()
        super().__init__(
            [
                w.HBox([self.head, self.confirmed], layout={"overflow": "visible"}),
                _line(*self.boxes.values()),
                _line(self.reads, self.destroys),
                _line(self.writes, self.pays),
                self.problem,
            ]
        )
        self.layout = {"border_top": "1px solid rgba(128,128,128,.35)", "padding": "4px 0 8px", "overflow": "visible"}
        self.add_class("pf-tool")

    def _box(self, key: str, title: str) -> w.Textarea:
        def typed(text: str) -> None:
            if text != self._texts[key]:
                self._change(self.name, lambda draft: draft.correct(self.name, **{key: text}))  # type: ignore[arg-type]

        box = w.Textarea(rows=3, continuous_update=False, layout={"flex": "1 1 340px", "width": "auto"})
        c.named(box, title, seen=True).style.description_width = "44px"
        return c.on_change(box, typed)

    def display(self, subject: DraftedTool, remarks: list[str], *, is_changed: bool) -> None:
        behaviour = subject.behaviour
        self.head.value = _heading(subject, remarks, is_changed)
        for key, box in self.boxes.items():
            self._texts[key] = _readable(getattr(behaviour, key))
            box.value = self._texts[key]
        self.reads.display(subject, behaviour)
        self.writes.display(subject, behaviour)
        set_options(self.pays, list(dict.fromkeys(filter(None, [_NOTHING, behaviour.pays, *subject.amounts]))))
        c.set_value(self.pays, behaviour.pays or _NOTHING)
        c.set_value(self.destroys, behaviour.destroys)
        c.set_value(self.confirmed, behaviour.reviewed)


def _heading(subject: DraftedTool, remarks: list[str], is_changed: bool) -> str:
    rules = subject.spec.rules.values()
    naming = [rule.id for rule in rules if any(subject.name in each.actions for each in patterns_of(rule))]
    own = [key for key in naming if key not in subject.starter_rules]
    facts = [subject.origin.server if subject.origin else "not imported", *filter(None, remarks)]
    if own:
        facts.append(f"also under {join_words(own, 3)}")
    name = c.text(subject.name, "font-weight:700;font-family:monospace;font-size:14px;margin-right:10px")
    mark = c.text(" \u25cf unsaved", "font-weight:600;color:var(--jp-warn-color1,#b26a00)") if is_changed else ""
    paths = "".join(f"<br>{c.text(each)}" for each in meanings.result_paths(subject.action))
    return name + c.text(" \u00b7 ".join(facts), "opacity:.75") + mark + paths
