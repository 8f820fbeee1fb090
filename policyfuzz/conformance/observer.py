"""Compare what an observer reports with a state of the model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from policyfuzz.conformance.outcome import Mismatch, Seen
from policyfuzz.language.spec import CumulativeLimit, Spec
from policyfuzz.language.values import Plain, as_id, kind_of
from policyfuzz.simulator.state import Key, State, cell_name, indexes


class Watch:
    """Every cell must be reported, except that a constant may be and a ghost is ignored. Real code often has no
    entry for an id until something happens to it, so such a cell may be left out while it is at its `initial`.

    A total or a set of labels must be from the first time that it is. `saw_nothing` is about the latest report.
    """

    def __init__(self, spec: Spec) -> None:
        self._model = model = spec.model
        self._optional = {
            **{f"budget:{each.id}": ("spent", each.id) for each in spec.budgets},
            **{f"total:{key}": ("total", key) for key, rule in spec.rules.items() if isinstance(rule, CumulativeLimit)},
            **{f"labels:{name}": ("labels", name) for name in (*model.actors, *model.stores)},
        }
        self._cells = {
            cell_name(name, index): (variable, index)
            for name, variable in model.state.items()
            if not variable.ghost
            for index in indexes(model, variable)
        }
        self._needed = [name for name, (variable, _) in self._cells.items() if not variable.constant]
        self._lazy = {
            name
            for name, (variable, _) in self._cells.items()
            if not variable.unknown and any(each.open_name for each in variable.per)
        }
        self._ghosts = {name for name, variable in model.state.items() if variable.ghost}
        self._compared = {self._cells[name][0].id for name in self._needed}
        self._reported: set[str] = set()
        self.saw_nothing = True

    @property
    def observed(self) -> tuple[str, ...]:
        return (*(name for name in self._model.state if name in self._compared), *sorted(self._reported))

    def compare(self, state: State, report: Mapping[Any, Any]) -> tuple[Mismatch, ...]:
        present = {family for name in report if (family := self._family(str(name)))}
        self._reported |= present
        seen = [pair for name, value in report.items() for pair in _flatten(str(name), (), value)]
        seen = [(name, value) for name, value in seen if not self._is_ghost(name)]
        seen = [(name, self._as_held(name, value)) for name, value in seen]
        expected: dict[str, Seen] = {}
        for name in {*self._needed, *(name for name, _ in seen if name in self._cells)}:
            variable, index = self._cells[name]
            expected[name] = state.cell(variable.id, index)
            self._compared.add(variable.id)
        self.saw_nothing = not expected and not self._reported
        for family in self._reported:
            expected |= self._expected(state, family)
        for name, _ in seen:
            if (family := self._family(name)) and not family.startswith("labels:"):
                expected.setdefault(name, 0)  # a state holds no total that is still 0
        found = [self._mismatch(expected, name, value) for name, value in seen if not _same(expected, name, value)]
        for name in expected.keys() - dict(seen).keys():
            if name in self._lazy and expected[name] == self._cells[name][0].default:
                continue
            found.append(Mismatch(name, expected[name], None, "expected" if expected[name] is None else None))
        return tuple(sorted(found, key=lambda each: each.cell))

    def _as_held(self, name: str, seen: Seen) -> Seen:
        return as_id(seen, self._cells[name][0].type) if name in self._cells else seen

    def _is_ghost(self, name: str) -> bool:
        is_other = name in self._cells or self._family(name) is not None
        return not is_other and any(name == ghost or name.startswith(f"{ghost}[") for ghost in self._ghosts)

    def _mismatch(self, expected: Mapping[str, Seen], name: str, seen: Seen) -> Mismatch:
        if name not in self._cells or not self._cells[name][0].type.may_be_none:
            return Mismatch(name, expected.get(name), "<NoneType>" if seen is None else seen)  # a wrong type like any
        if seen is None:
            return Mismatch(name, expected[name], None, "seen")
        return Mismatch(name, expected[name], seen, "expected" if expected[name] is None else None)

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
    if isinstance(value, Plain | None):
        return value
    if isinstance(value, set | frozenset | list | tuple) and all(isinstance(each, str) for each in value):
        return tuple(sorted(set(value)))
    return f"<{type(value).__name__}>"
