"""What runs in the kernel of a teaching notebook, besides its cells. `notebooks.in_kernel` makes the call."""

import hashlib
import re
import threading

from IPython import get_ipython


def wait_for_jobs():
    while jobs := [thread for thread in threading.enumerate() if thread.name == "policyfuzz"]:
        jobs[0].join()


def _words(widget):
    if widget.layout.display == "none":
        return
    for name in ("description", "value", "placeholder", "titles"):
        yield from re.sub(r"<[^>]*>", " ", str(getattr(widget, name, ""))).split()
    for child in getattr(widget, "children", ()):
        yield from _words(child)


def _digest(widget):
    wait_for_jobs()
    digest = hashlib.sha256(" ".join(_words(widget)).encode()).hexdigest()[:16]
    return {"text/plain": f"A picture of the {type(widget).__name__}"}, {"widget_digest": digest}


def show_widgets_as_digests():
    """Pictures differ from machine to machine, so a digest of the widget's words tells when one is out of date."""
    formatter = get_ipython().display_formatter.mimebundle_formatter
    formatter.for_type_by_name("ipywidgets.widgets.domwidget", "DOMWidget", _digest)
