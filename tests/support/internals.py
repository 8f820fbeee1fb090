"""The package's internal names that the tests on generated projects with open types need."""

import importlib

from policyfuzz.engines import portfolio as auto
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.starts import start_data, started

__all__ = ["attempt", "give_first_turn", "skip_side_questions", "started_with"]


def started_with(spec, cells):
    """`cells` maps the name and index of each unknown cell to its value."""
    return started(spec, start_data(cells))


def give_first_turn(method, monkeypatch):
    """On a small project, `auto` would have its answer before it tried this method."""
    monkeypatch.setattr(auto, "_turns", lambda *_: [(method, 1 / 4, None), ("explicit", 1, None)])
    monkeypatch.setattr(auto, "_MANY_FLAGS", 0)


def skip_side_questions(monkeypatch):
    """Caveats and coverage take most of a check's time, and change no status."""
    module = importlib.import_module("policyfuzz.checking.check")
    for name in ("caveats", "causes", "action_coverage"):
        monkeypatch.setattr(module, name, lambda *_: {})
