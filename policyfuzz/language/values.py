"""Values and their finite types."""

from __future__ import annotations

import itertools
import json
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

Value = bool | int | str
Kind = Literal["bool", "int", "name"]
KIND_WORDS = {"bool": "true or false", "int": "a number", "name": "a name"}
_LISTABLE = 4096


def kind_of(value: object) -> Kind | None:
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, int):
        return "int"
    return "name" if isinstance(value, str) else None


def value_text(value: Value) -> str:
    """A value as it is filled into a resource or a store's name."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def value_source(value: Value) -> str:
    """A value as it is written in an expression."""
    return json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class Type:
    """A finite set of values of one kind. A range is never listed."""

    kind: Kind
    values: range | tuple[Any, ...]

    @staticmethod
    def between(low: int, high: int) -> Type:
        return Type("int", range(low, high + 1))

    @staticmethod
    def of(values: Iterable[Value]) -> Type:
        listed = tuple(dict.fromkeys(values))
        return Type(kind_of(listed[0]) or "name", listed)

    @cached_property
    def _members(self) -> range | frozenset[Value]:
        return self.values if isinstance(self.values, range) else frozenset(self.values)

    @cached_property
    def positions(self) -> dict[str, int]:
        """Where each value stands in a listed type, by its text."""
        return {value_text(value): position for position, value in enumerate(self.values)}

    def __contains__(self, value: object) -> bool:
        return kind_of(value) == self.kind and value in self._members

    @property
    def size(self) -> int:
        return self.values.stop - self.values.start if isinstance(self.values, range) else len(self.values)

    @cached_property
    def low(self) -> int:
        return self.values.start if isinstance(self.values, range) else int(min(self.values))

    @cached_property
    def high(self) -> int:
        return self.values.stop - 1 if isinstance(self.values, range) else int(max(self.values))

    def includes(self, other: Type) -> bool:
        if other.kind != self.kind or other.size > self.size:
            return False
        if isinstance(self.values, range):
            return self.low <= other.low and other.high <= self.high
        return self is other or self._members.issuperset(other.values)  # type: ignore[union-attr]

    def union(self, other: Type) -> Type:
        """A type of the same kind that includes both: the smallest one, unless a range is too wide to list."""
        if self is other or self.includes(other):
            return self
        if other.includes(self):
            return other
        if self.kind == "int" and self.size + other.size > _LISTABLE:
            return Type.between(min(self.low, other.low), max(self.high, other.high))
        return Type.of([*self.values, *other.values])

    def __str__(self) -> str:
        if self.kind == "bool":
            return "bool"
        if isinstance(self.values, range):
            return f"{self.low}..{self.high}"
        shown = [value_text(value) for value in self.values[:8]]
        return "[" + ", ".join(shown) + (", ...]" if self.size > 8 else "]")


def more_combinations_than(limit: int, types: Iterable[Type]) -> bool:
    """Stops early, because the product of very many wide ranges is slow to compute."""
    return any(count > limit for count in itertools.accumulate((each.size for each in types), operator.mul))


BOOL = Type("bool", (False, True))
