"""Notice ids that leave a call undecided. The guard and the judging of recorded calls both use this.

If an id is spelt in two ways, the model counts two things where the real tool may see one. If the host, which is the
user's program, lists the ids of a type, then loops go over that list. A call about any other id then depends on cells
that no loop has looked at.
"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from policyfuzz.language.spec import Model, Spec, keys_of
from policyfuzz.simulator.semantics import actions_for
from policyfuzz.simulator.starts import IDS, Cells, listed_ids, read_start, typed_values
from policyfuzz.simulator.steps import Call

Ids = Mapping[str, Collection[str]]  # by the name of their open type

_NUMBER = re.compile(r"(?:[+#]|([-\u2212]))?(\d[\d_]{0,99})(?:\.0*)?")
# Besides control and format characters, these take no room: fillers, and marks that only choose a glyph.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_UUID = re.compile(r"(?:urn:uuid:)?\{?([0-9a-f-]{32,36})\}?")


def folded(spelling: str) -> str:
    """What is left of an id without the differences that number parsers and databases commonly ignore."""
    text = spelling
    if not (text.isascii() and text.isprintable()):
        text = _BLANK.sub("", unicodedata.normalize("NFKC", text))
        text = "".join(each for each in text if unicodedata.category(each) not in ("Cc", "Cf"))
    text = text.strip().casefold()
    if found := _UUID.fullmatch(text):
        text = found[1].replace("-", "")
    if found := _NUMBER.fullmatch(text):
        return str(int(found[2].replace("_", "")) * (-1 if found[1] else 1))
    return spelling if text == spelling else text  # most ids are then held in memory once


def counted_types(spec: Spec) -> set[str]:
    """The open types for whose ids a cell, a budget or a rule remembers something."""
    rules = spec.followed_rules.values()
    types = [each for variable in spec.model.state.values() for each in (*variable.per, variable.type)]
    types += [node.type for budget in spec.budgets for key in budget.per.values() for node in key.walk()]
    types += [node.type for rule in rules for key in keys_of(rule).values() for node in key.walk()]
    return {each.open_name for each in types if each.open_name}


def named_ids(spec: Spec, members: Sequence[Call]) -> Ids:
    named: dict[str, list[str]] = {}
    for call in members if spec.model.open_types else ():
        for action in actions_for(spec, call):
            for name, declared in action.args.items():
                if declared.open_name and (value := call.args.get(name)) and value in declared:
                    named.setdefault(declared.open_name, []).append(value)
    return named


def unlisted_id(listed: Ids, type_name: str, ids: Iterable[object]) -> str:
    """Words for a message if one of these ids is not on the host's list, and otherwise the empty string."""
    if type_name in listed and any(each is not None and each not in listed[type_name] for each in ids):
        return f"an id that `start` does not list under '{IDS}{type_name}'"
    return ""


def id_doubts(named: Ids, listed: Ids, spellings: Spellings, given: GivenIds) -> list[str]:
    """Why a call that names these ids cannot be decided."""
    doubts = [f"it depends on {what}" for name, ids in named.items() if (what := unlisted_id(listed, name, ids))]
    respelt = dict.fromkeys([*spellings.respelt(named), *given.respelt(named)])
    return doubts + [f"an id of {name} is spelt in two ways, which the tool may take for one" for name in respelt]


def recorded_id_doubts(spec: Spec, calls: Iterable[Sequence[Call]], *, separate: bool = False) -> Iterator[list[str]]:
    """The `id_doubts` of each call of a started run. A real call may be several of the model's.

    With `separate`, the spellings of one conversation mean nothing to another.
    """
    start = read_start(spec.model, spec.model.start)
    listed, given = listed_ids(spec.model, *start), GivenIds.of(spec.model, *start)
    worlds, counted = defaultdict[str | None, Spellings](Spellings), counted_types(spec)
    for members in calls:
        spellings = worlds[members[0].conversation if separate else None]
        named = named_ids(spec, members)
        yield id_doubts(named, listed, spellings, given)
        for name in named.keys() & counted:
            spellings.add(name, named[name])


class Spellings:
    """The first spelling of each id that a call has named. Once it has had two, neither can be trusted."""

    def __init__(self, ids: Ids | None = None) -> None:
        self._first: dict[str, dict[str, str]] = {}
        self._mixed: set[tuple[str, str]] = set()
        for type_name, listed in (ids or {}).items():
            self.add(type_name, listed)

    def add(self, type_name: str, ids: Iterable[str]) -> None:
        first = self._first.setdefault(type_name, {})
        for each in ids:
            if first.setdefault(key := folded(each), each) != each:
                self._mixed.add((type_name, key))

    def respelt(self, named: Ids) -> Iterator[str]:
        """The types of which a call spells an id otherwise than an earlier call, or than it does itself."""
        for type_name, ids in named.items():
            first, own = self._first.get(type_name, {}), {folded(each): each for each in ids}
            differs = any(first.get(key, each) != each or (type_name, key) in self._mixed for key, each in own.items())
            if differs or len(own) < len(set(ids)):
                yield type_name


class GivenIds(dict[tuple[str, str], set[str]]):
    """How the tables and lists of a start spell their ids, by the name of the type and the folded id."""

    @staticmethod
    def of(model: Model, cells: Cells, listed: Ids) -> GivenIds:
        ids = [(declared.open_name, value) for declared, value in typed_values(model, cells) if declared.open_name]
        given = GivenIds()
        ids += [(name, each) for name in listed for each in listed[name]]
        for name, each in ids:
            if each is not None:
                given.setdefault((name, folded(each)), set()).add(each)
        return given

    def respelt(self, named: Ids) -> Iterator[str]:
        """The types of which a call spells an id otherwise than the host does."""
        for name, ids in named.items() if self else ():
            if any(each not in self.get((name, folded(each)), [each]) for each in ids):
                yield name
