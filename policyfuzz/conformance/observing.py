"""Compare what an observer reports with a state of the model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from policyfuzz.conformance.outcome import Mismatch, Seen
from policyfuzz.language.spec import CumulativeLimit, Spec
from policyfuzz.language.values import Plain, kind_of
from policyfuzz.simulator.state import Key, State, cell_name


class Watch:
    """Every cell must be reported. A total or a set of labels must be from the first time that it is."""

    def __init__(self, spec: Spec) -> None:
        self._model = model = spec.model
        self._optional = {
            **{f"budget:{each.id}": ("spent", each.id) for each in spec.budgets},
            **{f"total:{key}": ("total", key) for key, rule in spec.rules.items() if isinstance(rule, CumulativeLimit)},
            **{f"labels:{name}": ("labels", name) for name in (*model.actors, *model.stores)},
        }
        self._reported: set[str] = set()

    @property
    def observed(self) -> tuple[str, ...]:
        return (*self._model.state, *sorted(self._reported))

    def compare(self, state: State, report: Mapping[Any, Any]) -> tuple[Mismatch, ...]:
        present = {family for name in report if (family := self._family(str(name)))}
        self._reported |= present
        expected: dict[str, Seen] = {**state.cells()}
        for family in self._reported:
            expected |= self._expected(state, family)
        seen = [pair for name, value in report.items() for pair in _flatten(str(name), (), value)]
        for name, _ in seen:
            if (family := self._family(name)) and not family.startswith("labels:"):
                expected.setdefault(name, 0)  # a state holds no total that is still 0
        found = [Mismatch(name, expected.get(name), value) for name, value in seen if not _same(expected, name, value)]
        found += [Mismatch(name, expected[name], None) for name in expected.keys() - dict(seen).keys()]
        return tuple(sorted(found, key=lambda each: each.cell))

    def _family(self, name: str) -> str | None:
        return next((each for each in (name, name.partition("[")[0]) if each in self._optional), None)

    def _expected(self, state: State, family: str) -> dict[str, Seen]:
        kind, name = self._optional[family]
        if kind == "labels":
            return {family: tuple(sorted(state.labels(name)))}
        return {cell_name(family, slot[2]): value for slot, value in state.slots.items() if slot[:2] == (kind, name)}


def _same(expected: Mapping[str, Seen], name: str, seen: Seen) -> bool:
    return name in expected and kind_of(expected[name]) == kind_of(seen) and expected[name] == seen


def _flatten(name: str, index: Key, value: object) -> Iterator[tuple[str, Seen]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _flatten(name, index + (key if isinstance(key, tuple) else (key,)), inner)
    else:
        yield cell_name(name, index), _plain(value)


def _plain(value: object) -> Seen:
    if isinstance(value, Plain):
        return value
    if isinstance(value, set | frozenset | list | tuple) and all(isinstance(each, str) for each in value):
        return tuple(sorted(set(value)))
    return f"<{type(value).__name__}>"
