"""The controls that every widget of ours is built from."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any, Generic, TypeVar

import ipywidgets as w

from policyfuzz.base.text import printable

K = TypeVar("K")
T = TypeVar("T")
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9_-]+")
ROWS = 10  # on one page of a list


def text(content: object, style: str = "") -> str:
    return f'<span style="{style}">{html.escape(printable(str(content)))}</span>'


def clipped(content: str, style: str) -> str:
    """For a `label`, which may cut it short: the whole text shows on hover."""
    return f'<span title="{html.escape(printable(content))}">{text(content, style)}</span>'


def label(width: int) -> w.HTML:
    return w.HTML(layout={"width": f"{width}px", "flex": "0 0 auto"}).add_class("pf-clipped")


def prose(markup: str = "") -> w.HTML:
    """Markup that wraps, and takes the room that is left in its row."""
    return w.HTML(markup, layout={"flex": "1 1 auto", "min_width": "0"}).add_class("pf-prose")


def set_class(widget: w.DOMWidget, name: str, present: object) -> None:
    (widget.add_class if present else widget.remove_class)(name)


def _percent_encoded(found: re.Match[str]) -> str:
    return "%" + found[0].encode(errors="replace").hex("%")


def set_value(control: w.DOMWidget, value: object) -> None:
    """Show the value that the outcome is about, without calling the control's action.

    A class tells the page that value too. Redraw or clear the outcome first: this lets it show again.
    """
    control._is_being_set = True
    try:
        control.value = value
    finally:
        control._is_being_set = False
    shown = ("on" if value else "off") if isinstance(value, bool) else getattr(control, "label", None) or str(value)
    others = (each for each in control._dom_classes if not each.startswith("pf-is-"))
    control._dom_classes = (*sorted(others), "pf-is-" + _NOT_PLAIN.sub(_percent_encoded, shown))


def named(control: w.DOMWidget, name: str, *, seen: bool = False) -> Any:
    """Give a control its label. One that is not `seen` is for screen readers: the row or column says the same."""
    control.description = printable(name)
    if seen:
        control.style.description_width = "initial"
    set_class(control, "pf-unseen-name", not seen)
    return control


def _fixed(width: int | None) -> dict[str, str]:
    return {"width": "auto" if width is None else f"{width}px", "flex": "0 0 auto"}


def dropdown(
    name: str, options: Sequence[Any], action: Callable[[Any], object], *, width: int | None = None, seen: bool = False
) -> w.Dropdown:
    return on_change(named(w.Dropdown(options=options, layout=_fixed(width)), name, seen=seen), action)


def switch(name: str, action: Callable[[bool], object], *, seen: bool = False) -> w.Checkbox:
    made = w.Checkbox(indent=False, layout=_fixed(None if seen else 24)).add_class("pf-switch")
    return on_change(named(made, name, seen=seen), action)


def text_box(
    name: str, action: Callable[[str], object] | None = None, *, width: int = 220, seen: bool = False, **options: Any
) -> w.Text:
    """With an `action`, the text is handed over on Enter or on leaving the box."""
    made = named(w.Text(continuous_update=False, layout=_fixed(width), **options), name, seen=seen)
    return on_change(made, action) if action else made


def button(description: str, action: Callable[[], object], **options: Any) -> w.Button:
    made = w.Button(
        description=description, layout={"width": "auto", "min_width": "76px", "flex": "0 0 auto"}, **options
    )
    made.on_click(lambda _: action())
    return made


def on_change(widget: w.Widget, action: Callable[[Any], object]) -> Any:
    """Call `action` with each value that the user gives, and with none that `set_value` gives."""
    widget.observe(lambda change: getattr(widget, "_is_being_set", False) or action(change["new"]), "value")
    return widget


def show(widget: w.DOMWidget, visible: object) -> None:
    widget.layout.display = None if visible else "none"


class Screen(w.VBox):  # type: ignore[misc]
    """The outermost box of a widget. It brings the style sheet, and keeps typed keys from Jupyter's shortcuts.

    Parts with the class `pf-outcome` are hidden while a control differs from what `set_value` last gave it, and the
    part with the class `pf-status` then says why.
    """

    def __init__(self, parts: Sequence[w.Widget]) -> None:
        style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("screen.css", "screen.js"))
        # A <script> in an HTML widget never runs; a handler does.
        support = w.HTML(f'<style onload="{html.escape(script)}">{style}</style>', layout={"display": "none"})
        super().__init__([*parts, support])
        self.add_class("pf-screen")


class Rows(w.VBox, Generic[K, T]):  # type: ignore[misc]
    """A row for each key, made when it is first shown and then kept.

    A row is never reused for another key. A busy kernel hears of a change late, perhaps after the page has turned,
    and the change must still reach what the user saw.
    """

    def __init__(self, make: Callable[[K], T]) -> None:
        super().__init__()
        self._make = make
        self._made: dict[K, T] = {}

    def display(self, keys: Sequence[K]) -> list[T]:
        self._made |= {key: self._make(key) for key in keys if key not in self._made}
        self.children = rows = [self._made[key] for key in keys]
        return rows


class Pager(w.HBox):  # type: ignore[misc]
    """A filter and page buttons, shown only when the list is longer than a page."""

    def __init__(self, what: str, size: int, refresh: Callable[[], None]) -> None:
        self.page, self.size, self.what = 0, size, what

        def turn(to: int) -> None:
            self.page = to
            refresh()

        box = named(w.Text(placeholder=f"Filter {what}", layout={"width": "220px"}), f"Filter {what}")
        self.filter = on_change(box, lambda _: turn(0))
        self.back, self.on = (
            button("Previous", lambda: turn(self.page - 1)),
            button("Next", lambda: turn(self.page + 1)),
        )
        self.count = w.HTML(layout={"margin": "2px 10px"})
        super().__init__([self.filter, self.back, self.on, self.count])

    def matching(self, items: Sequence[T], words: Callable[[T], str] = str) -> list[T]:
        """Those that have each word of the filter, on any page."""
        wanted = self.filter.value.casefold().split()
        return [item for item in items if all(word in words(item).casefold() for word in wanted)]

    def select(self, items: Sequence[T], words: Callable[[T], str] = str) -> list[T]:
        """Those on the present page."""
        found = self.matching(items, words)
        self.page = max(0, min(self.page, (len(found) - 1) // self.size))
        first = self.page * self.size
        chosen = found[first : first + self.size]
        self.back.disabled, self.on.disabled = first == 0, first + self.size >= len(found)
        span = f"{first + 1:,} to {first + len(chosen):,} of {len(found):,}"
        self.count.value = span if found else f"No {self.what} match"
        show(self, len(items) > self.size or self.filter.value)
        return chosen
