"""Values and their finite types."""

from __future__ import annotations

import itertools
import json
import operator
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

Plain = bool | int | str
Value = Plain | tuple[Plain, ...] | None
"""None is the `none` of an optional type, and a set is a sorted tuple."""

Kind = Literal["bool", "int", "name", "open", "none", "optional", "set"]
KIND_WORDS = {"bool": "true or false", "int": "a number", "name": "a name", "open": "an id", "none": "none"}
_LISTABLE = 4096


def kind_of(value: object) -> Kind | None:
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, int):
        return "int"
    return "name" if isinstance(value, str) else None


def value_text(value: Value) -> str:
    """A value as it is filled into a resource or a store's name."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(value_text, value))}]"
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def value_source(value: Value) -> str:
    """A value as it is written in an expression."""
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def value_data(value: object) -> Any:
    """A value as JSON data."""
    return list(value) if isinstance(value, tuple) else value


def as_set(members: Iterable[Any]) -> tuple[Any, ...]:
    """Repeats stay, so that no type of sets contains the result: real code may well act on such a member twice."""
    return tuple(sorted(members, key=lambda each: (type(each).__name__, each if isinstance(each, Plain) else 0)))


@dataclass(frozen=True)
class _Unlisted(Sequence[Any]):
    """Values that are made when they are asked for, since they may be very many."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def _at(self, position: int) -> Value: ...

    def __getitem__(self, index: Any) -> Any:
        found = range(self.size)[index]
        return tuple(map(self._at, found)) if isinstance(index, slice) else self._at(found)

    def __iter__(self) -> Iterator[Any]:
        return map(self._at, range(self.size))

    def __len__(self) -> int:
        return self.size


@dataclass(frozen=True)
class _Examples(_Unlisted):
    """An open type has no list of values. These few serve code that needs some, and can never support a proof."""

    type_name: str

    @property
    def size(self) -> int:
        return 3

    def _at(self, position: int) -> Value:
        return f"{self.type_name}_{position + 1}"


@dataclass(frozen=True)
class _Derived(_Unlisted):
    element: Type


class _WithNone(_Derived):
    @property
    def size(self) -> int:
        return self.element.size + 1

    def _at(self, position: int) -> Value:
        return self.element.values[position - 1] if position else None


class _Subsets(_Derived):
    @property
    def size(self) -> int:
        return 1 << self.element.size

    def _at(self, position: int) -> Value:
        return as_set(member for bit, member in enumerate(self.element.values) if position >> bit & 1)


@dataclass(frozen=True)
class Type:
    """The values of one kind that something can have. A range is never listed, and an open type holds any text."""

    kind: Kind
    values: range | tuple[Any, ...] | _Unlisted

    @staticmethod
    def between(low: int, high: int) -> Type:
        return Type("int", range(low, high + 1))

    @staticmethod
    def of(values: Iterable[Value]) -> Type:
        listed = tuple(dict.fromkeys(values))
        if None in listed:
            return Type.of(each for each in listed if each is not None).or_none() if listed[1:] else NONE
        return Type(kind_of(listed[0]) or "name", listed)

    @staticmethod
    def open(name: str) -> Type:
        return Type("open", _Examples(name))

    @cached_property
    def open_name(self) -> str:
        """The name of the open type whose ids its values are. Empty for any other type."""
        values = self.element.values
        return values.type_name if isinstance(values, _Examples) else ""

    def or_none(self) -> Type:
        return self if self.may_be_none else Type("optional", _WithNone(self))

    def subsets(self) -> Type:
        return Type("set", _Subsets(self))

    @property
    def element(self) -> Type:
        """What an optional value is unless it is none, or what a set holds. Any other type is its own."""
        return self.values.element if isinstance(self.values, _Derived) else self

    @cached_property
    def may_be_none(self) -> bool:
        return self.kind in ("optional", "none")

    @property
    def words(self) -> str:
        """The kind of its values, for a message. Types with the same words can stand in for each other."""
        inner = f"an id of {self.open_name}" if self.open_name else KIND_WORDS[self.element.kind]
        return {"optional": f"{inner} or none", "set": f"a set in which each is {inner}"}.get(self.kind, inner)

    @cached_property
    def _members(self) -> range | frozenset[Value]:
        return self.values if isinstance(self.values, range) else frozenset(self.values)

    @cached_property
    def positions(self) -> dict[str, int]:
        """Where each value stands in a listed type, by its text."""
        return {value_text(value): position for position, value in enumerate(self.values)}

    def __contains__(self, value: object) -> bool:
        if self.may_be_none:
            return value is None or (self.kind == "optional" and value in self.element)
        if self.kind == "open":
            return isinstance(value, str) and value != ""
        if self.kind == "set":
            is_typed = isinstance(value, tuple) and all(each in self.element for each in value)
            return is_typed and value == as_set(set(value))  # type: ignore[call-overload]
        return kind_of(value) == self.kind and value in self._members

    @cached_property
    def size(self) -> int:
        if isinstance(self.values, _Unlisted):
            return self.values.size
        return self.values.stop - self.values.start if isinstance(self.values, range) else len(self.values)

    @cached_property
    def low(self) -> int:
        return self.values.start if isinstance(self.values, range) else int(min(self.values))

    @cached_property
    def high(self) -> int:
        return self.values.stop - 1 if isinstance(self.values, range) else int(max(self.values))

    def includes(self, other: Type) -> bool:
        if self.kind == "optional" and other.kind != "set":
            return other.kind == "none" or self.element.includes(other.element)
        if other.kind != self.kind or other.size > self.size:
            return False
        if self.kind == "open":
            return self == other
        if self.kind == "set":
            return self.element.includes(other.element)
        if isinstance(self.values, range):
            return self.low <= other.low and other.high <= self.high
        return self is other or self._members.issuperset(other.values)  # type: ignore[union-attr]

    def union(self, other: Type) -> Type:
        """A type of the same kind that includes both: the smallest one, unless a range is too wide to list."""
        if self is other or self.includes(other):
            return self
        if other.includes(self):
            return other
        if "none" in (self.kind, other.kind):
            return (other if self.kind == "none" else self).or_none()
        if self.element is not self or other.element is not other:
            joined = self.element.union(other.element)
            return joined.subsets() if self.kind == "set" else joined.or_none()
        if self.kind == "int" and self.size + other.size > _LISTABLE:
            return Type.between(min(self.low, other.low), max(self.high, other.high))
        return Type.of([*self.values, *other.values])

    def __str__(self) -> str:
        if self.kind == "bool":
            return "bool"
        if self.kind == "open":
            return f"any {self.open_name}"
        if self.element is not self:
            return f"sets of {self.element}" if self.kind == "set" else f"{self.element} or none"
        if isinstance(self.values, range):
            return f"{self.low}..{self.high}"
        shown = [value_text(value) for value in self.values[:8]]
        return "[" + ", ".join(shown) + (", ...]" if self.size > 8 else "]")


def as_id(value: Any, declared: Type) -> Any:
    """Ids are text, so the real id 42 is "42". Any other value stays as it is."""
    return str(value) if type(value) is int and declared.open_name and value.bit_length() < 1000 else value


def more_combinations_than(limit: int, types: Iterable[Type]) -> bool:
    """Stops early, because the product of very many wide ranges is slow to compute."""
    return any(count > limit for count in itertools.accumulate((each.size for each in types), operator.mul))


BOOL = Type("bool", (False, True))
NONE = Type("none", (None,))
