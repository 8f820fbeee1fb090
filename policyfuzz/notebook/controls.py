"""The controls that every widget of ours is built from."""

from __future__ import annotations

import html
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import ipywidgets as w

from policyfuzz.base.text import printable

T = TypeVar("T")
ROWS = 10  # on one page of a list


def text(content: object, style: str = "") -> str:
    return f'<span style="{style}">{html.escape(printable(str(content)))}</span>'


def clipped(content: str, style: str) -> str:
    """For a `label`, which may cut it short: the whole text shows on hover."""
    return f'<span title="{html.escape(printable(content))}">{text(content, style)}</span>'


def label(width: int) -> w.HTML:
    return w.HTML(layout={"width": f"{width}px", "flex": "0 0 auto"}).add_class("pf-clipped")


def set_value(control: w.DOMWidget, value: str | bool) -> None:
    """Set a dropdown or a switch, and the class by which the style sheet knows its value."""
    control.value = value
    marks = {each for each in control._dom_classes if each.startswith("pf-is-")}
    mark = "pf-is-" + (value if isinstance(value, str) else "on" if value else "off")
    control.add_class(mark)
    for old in marks - {mark}:
        control.remove_class(old)


def button(description: str, action: Callable[[], object], **options: Any) -> w.Button:
    made = w.Button(
        description=description, layout={"width": "auto", "min_width": "76px", "flex": "0 0 auto"}, **options
    )
    made.on_click(lambda _: action())
    return made


def on_change(widget: w.Widget, action: Callable[[Any], object]) -> Any:
    widget.observe(lambda change: action(change["new"]), "value")
    return widget


def show(widget: w.DOMWidget, visible: object) -> None:
    widget.layout.display = None if visible else "none"


class Pager(w.HBox):  # type: ignore[misc]
    """A filter and page buttons, shown only when the list is longer than a page."""

    def __init__(self, what: str, size: int, refresh: Callable[[], None]) -> None:
        self.page, self.size, self.what = 0, size, what

        def turn(to: int) -> None:
            self.page = to
            refresh()

        self.filter = on_change(w.Text(placeholder=f"Filter {what}", layout={"width": "220px"}), lambda _: turn(0))
        self.back, self.on = (
            button("Previous", lambda: turn(self.page - 1)),
            button("Next", lambda: turn(self.page + 1)),
        )
        self.count = w.HTML(layout={"margin": "2px 10px"})
        super().__init__([self.filter, self.back, self.on, self.count])

    def select(self, items: Sequence[T], words: Callable[[T], str] = str) -> list[T]:
        wanted = self.filter.value.strip().casefold()
        found = [item for item in items if wanted in words(item).casefold()]
        self.page = max(0, min(self.page, (len(found) - 1) // self.size))
        first = self.page * self.size
        chosen = found[first : first + self.size]
        self.back.disabled, self.on.disabled = first == 0, first + self.size >= len(found)
        span = f"{first + 1} to {first + len(chosen)} of {len(found)}"
        self.count.value = span if found else f"No {self.what} match"
        show(self, len(items) > self.size or wanted)
        return chosen
