"""Work the workbench through its widgets, as a browser would."""

import html
import re
import threading

import ipywidgets as w

from policyfuzz.notebook import session

PATIENCE = 120  # seconds; only a failing test waits this long


def visible(widget, kind=w.Widget):
    if widget.layout.display == "none":
        return []
    inside = [each for child in getattr(widget, "children", ()) for each in visible(child, kind)]
    return [widget] * isinstance(widget, kind) + inside


def markup(widget):
    return "\n".join(each.value for each in visible(widget, w.HTML))


def words(widget):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup(widget))).split())


def tab(bench, title):
    [tabs] = visible(bench, w.Tab)
    return tabs.children[tabs.titles.index(title)]


def named(widget, description):
    return [each for each in visible(widget) if getattr(each, "description", None) == description]


def click(widget, description, index=0):
    found = named(widget, description)[index]
    assert not found.disabled
    found.click()


def cells(bench):
    return visible(tab(bench, "Matrix"), w.Dropdown)


def banner(bench):
    return words(bench.children[0])


def verdict(bench):
    """The settled verdict, which the page and the code must agree on."""
    settled = bench.result.verdict
    assert settled in banner(bench)
    settle(bench)
    return settled


def control(widget, description):
    [found] = set(named(widget, description))  # one control may stand in two tabs
    return found


def settle(bench):
    """Wait for everything that runs in the background."""
    bench._session.worker.wait()


def open_tab(bench, title):
    [tabs] = visible(bench, w.Tab)
    tabs.selected_index = tabs.titles.index(title)
    settle(bench)
    return tab(bench, title)


def save(bench, button, box, path):
    control(bench, box).value = str(path)
    click(bench, button)
    settle(bench)


class Gate:
    """Holds each check at its start until the test lets it through."""

    def __init__(self, monkeypatch):
        self.reached, self.open, real = threading.Event(), threading.Event(), session.check_verdict

        def held(spec, run):
            self.clock = run.clock
            self.reached.set()
            assert self.open.wait(PATIENCE)
            return real(spec, run)

        monkeypatch.setattr(session, "check_verdict", held)
