"""Names with `{argument}` fields, and patterns with one final `*`."""

from __future__ import annotations

import bisect
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from policyfuzz.language.values import Type, Value, value_text

_FIELD = re.compile(r"\{([^{}]*)\}")
_FIELD_STEPS = 200
_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,31}")


def matches(pattern: str, name: str) -> bool:
    return name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern


def matching(pattern: str, names: Collection[str]) -> list[str]:
    if pattern.endswith("*"):
        return [name for name in names if name.startswith(pattern[:-1])]
    return [pattern] if pattern in names else []


class NameIndex:
    """`matching` for many patterns, in time that grows with the matches and not with the names."""

    def __init__(self, names: Iterable[str]) -> None:
        self._positions = {name: position for position, name in enumerate(names)}
        self._sorted = sorted(self._positions)

    def matching(self, pattern: str) -> list[str]:
        if pattern == "*" or not pattern.endswith("*"):
            return list(self._positions) if pattern == "*" else matching(pattern, self._positions)
        start, stop = self._starting_with(pattern[:-1])
        return sorted(self._sorted[start:stop], key=self._positions.__getitem__)

    def _starting_with(self, stem: str) -> tuple[int, int]:
        start = bisect.bisect_left(self._sorted, stem)
        return start, bisect.bisect_right(self._sorted, stem, start, key=lambda name: name[: len(stem)])


@dataclass(frozen=True)
class Template:
    """A name with {fields} in it, such as a resource or a store.

    `parts` alternates between fixed text and the name of a field, starting and ending with text.
    """

    parts: tuple[str, ...]

    @staticmethod
    def parse(text: str, names: Collection[str]) -> Template:
        """`{{x}}` is plain text unless x is one of `names`."""
        parts, position = [], 0
        for found in _FIELD.finditer(text):
            doubled = text.endswith("{", 0, found.start()) and text.startswith("}", found.end())
            if found[1] in names or not doubled:
                parts += [text[position : found.start()], found[1]]
                position = found.end()
        return Template((*parts, text[position:]))

    @cached_property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.parts[1::2]))

    def fill(self, values: Mapping[str, Value]) -> str:
        if len(self.parts) == 1:
            return self.parts[0]
        return "".join(value_text(values[part]) if i % 2 else part for i, part in enumerate(self.parts))

    def count(self, types: Mapping[str, Type]) -> int:
        return math.prod(types[name].size for name in self.fields)

    def expansions(self, types: Mapping[str, Type]) -> Iterator[tuple[dict[str, Value], str]]:
        for chosen in itertools.product(*(types[name].values for name in self.fields)):
            values = dict(zip(self.fields, chosen, strict=True))
            yield values, self.fill(values)

    def ways_to_match(
        self, pattern: str, types: Mapping[str, Type], spend: Callable[[int], None] = lambda steps: None
    ) -> Iterator[dict[str, Type]]:
        """Each choice of values for some fields under which the text matches, without listing a wide range."""
        open_end = pattern.endswith("*")

        def ways(index: int, rest: str, chosen: dict[str, Type]) -> Iterator[dict[str, Type]]:
            if index == len(self.parts) or (open_end and not rest):
                if not rest:
                    yield chosen
                return
            part = self.parts[index]
            if index % 2 == 0:
                if rest.startswith(part) or (open_end and part.startswith(rest)):
                    yield from ways(index + 1, rest[len(part) :], chosen)
                return
            domain = chosen.get(part, types[part])
            if domain.open_name:  # some id fits, whatever the text
                yield from [chosen | {part: domain}] if rest else []
                return
            spend(_FIELD_STEPS + 20 * len(rest))  # adjacent fields can split a text in exponentially many ways
            for value in _values_that_begin(rest, domain):
                yield from ways(index + 1, rest[len(value_text(value)) :], chosen | {part: Type.of([value])})
            if open_end:
                spend(_FIELD_STEPS if isinstance(domain.values, range) else domain.size)
                yield from (chosen | {part: longer} for longer in _values_that_continue(rest, domain))

        return ways(0, pattern.removesuffix("*"), {})

    def could_match(
        self, pattern: str, types: Mapping[str, Type], spend: Callable[[int], None] = lambda steps: None
    ) -> bool:
        if len(self.parts) == 1:
            return matches(pattern, self.parts[0])
        return next(self.ways_to_match(pattern, types, spend), None) is not None


def _values_that_begin(text: str, domain: Type) -> list[Value]:
    if not isinstance(domain.values, range):
        if domain.size <= len(text):
            return [value for value in domain.values if text.startswith(value_text(value))]
        found = (domain.positions.get(text[:length]) for length in range(len(text) + 1))
        return [domain.values[position] for position in sorted(each for each in found if each is not None)]
    longest = max(len(str(domain.low)), len(str(domain.high)))
    heads = (text[:length] for length in range(1, min(len(text), longest) + 1))
    return [int(head) for head in heads if _NUMBER.fullmatch(head) and int(head) in domain]


def _values_that_continue(text: str, domain: Type) -> list[Type]:
    if not isinstance(domain.values, range):
        longer = [domain.values[at] for each, at in domain.positions.items() if each.startswith(text) and each != text]
        return [Type.of(longer)] if longer else []
    spans = [(domain.low, -1)] if text == "-" else []
    if _NUMBER.fullmatch(text) and text != "0":
        head = abs(int(text))
        spans = [(head * 10**digits, (head + 1) * 10**digits - 1) for digits in range(1, 32)]
        spans = [(-high, -low) for low, high in spans] if text.startswith("-") else spans
    clipped = ((max(low, domain.low), min(high, domain.high)) for low, high in spans)
    return [Type.between(low, high) for low, high in clipped if low <= high]
