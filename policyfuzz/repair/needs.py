"""Conditions on a set of edits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from policyfuzz.repair.edits import AnyEdit, LowerBound


@dataclass(frozen=True)
class Below:
    """The edit is made, with a bound below this value."""

    edit: LowerBound
    value: int


@dataclass(frozen=True)
class AllOf:
    parts: tuple[Need, ...]


@dataclass(frozen=True)
class AnyOf:
    parts: tuple[Need, ...]


Need = AnyEdit | Below | AllOf | AnyOf


def unbound(edit: AnyEdit) -> AnyEdit:
    return replace(edit, bound=None) if isinstance(edit, LowerBound) else edit


def edits_in(need: Need) -> Iterator[AnyEdit]:
    if isinstance(need, AllOf | AnyOf):
        for part in need.parts:
            yield from edits_in(part)
    else:
        yield need.edit if isinstance(need, Below) else need
