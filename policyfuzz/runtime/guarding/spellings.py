"""Notice an id that is spelt in two ways. The model would count two things where the real tool may see one."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping

from policyfuzz.language.spec import Spec

Ids = Mapping[str, Collection[str]]  # by the name of their open type

_NUMBER = re.compile(r"[+#]?(\d[\d_]{0,99})(?:\.0*)?")
_UUID = re.compile(r"(?:urn:uuid:)?\{?([0-9a-f-]{32,36})\}?")


def folded(spelling: str) -> str:
    """What is left of an id without the differences that number parsers and databases commonly ignore."""
    text = unicodedata.normalize("NFKC", spelling).strip().casefold()
    if found := _UUID.fullmatch(text):
        text = found[1].replace("-", "")
    if found := _NUMBER.fullmatch(text):
        return str(int(found[1].replace("_", "")))
    return spelling if text == spelling else text  # most ids are then held in memory once


def counted_types(spec: Spec) -> set[str]:
    """The open types for whose ids a cell or a budget remembers something."""
    types = [each for variable in spec.model.state.values() for each in (*variable.per, variable.type)]
    types += [node.type for budget in spec.budgets for key in budget.per.values() for node in key.walk()]
    return {each.open_name for each in types if each.open_name}


class Spellings:
    """The first spelling of each id that an admitted call has named."""

    def __init__(self, ids: Ids | None = None) -> None:
        self._first: dict[str, dict[str, str]] = {}
        for type_name, listed in (ids or {}).items():
            self.add(type_name, listed)

    def add(self, type_name: str, ids: Iterable[str]) -> None:
        first = self._first.setdefault(type_name, {})
        for each in ids:
            first.setdefault(folded(each), each)

    def respelt(self, named: Ids) -> Iterator[str]:
        """The types of which a call spells an id otherwise than an earlier call, or than it does itself."""
        for type_name, ids in named.items():
            first, own = self._first.get(type_name, {}), {folded(each): each for each in ids}
            if len(own) < len(set(ids)) or any(first.get(key, each) != each for key, each in own.items()):
                yield type_name

    def ids(self) -> Ids:
        return {type_name: sorted(first.values()) for type_name, first in sorted(self._first.items())}
