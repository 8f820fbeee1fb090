"""The versions of a draft, and the three-way merge that joins two of them.

As in version control, each version knows its parents, and two versions are compared with their latest common ancestor,
the *merge base*. What only one side changed is taken, and what both changed differently is a conflict. The data is
merged key by key, not the text line by line, so confirming a tool in a notebook and correcting it in a text editor can
touch the same line and both stand.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from policyfuzz.base.errors import UsageError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.text import join_words
from policyfuzz.documents.patches import Patch
from policyfuzz.documents.reader import parse_text
from policyfuzz.documents.splices import fingerprint
from policyfuzz.documents.writer import inline
from policyfuzz.drafting.record import Origin
from policyfuzz.formats.project_files import require_loadable
from policyfuzz.language.schema import as_list

_numbers = itertools.count()
Side = Literal["ours", "theirs"]
_ABSENT = object()
_OF_EACH_FILE = ("version", "$schema")


@dataclass(frozen=True, eq=False, repr=False)
class Version:
    """The contents of a draft at one time, and the versions that it was made from."""

    files: Mapping[str, str]
    origins: Mapping[str, Origin]
    parents: tuple[Version, ...] = ()
    number: int = field(default_factory=lambda: next(_numbers))  # higher than that of any ancestor

    def history(self) -> set[Version]:
        """This one and all that it came from."""
        found, waiting = set(), [self]
        while waiting:
            if (version := waiting.pop()) not in found:
                found.add(version)
                waiting += version.parents
        return found


def merge_base(one: Version, other: Version) -> Version:
    """The latest version that both came from."""
    return max(one.history() & other.history(), key=lambda version: version.number)


@dataclass(frozen=True)
class Conflict:
    """Both sides changed one thing differently. The values are text for a person to read."""

    subject: str
    ours: str
    theirs: str


class ConflictError(UsageError):
    def __init__(self, conflicts: list[Conflict], elsewhere: str) -> None:
        told = (f"{each.subject} is {each.ours} here but {each.theirs} there" for each in conflicts)
        super().__init__(f"nothing was written, because {elsewhere} has changed the same thing: {join_words(told, 5)}")
        self.conflicts = conflicts


def merged(ours: Version, theirs: Version, elsewhere: str, choices: Mapping[Conflict, Side] | None = None) -> Version:
    """A version with the changes of both. `elsewhere` says where `theirs` is, for the error on a conflict."""
    base = merge_base(ours, theirs)
    if base is theirs:
        return ours
    if base is ours:
        require_loadable(theirs.files)  # it may be a file that someone is still writing
        return theirs
    return Version(*three_way_merge(base, ours, theirs, elsewhere, choices), (ours, theirs))


def three_way_merge(
    base: Version, ours: Version, theirs: Version, elsewhere: str, choices: Mapping[Conflict, Side] | None = None
) -> tuple[Mapping[str, str], Mapping[str, Origin]]:
    """The files and origins of `theirs`, with the change from `base` to `ours` made in them."""
    merge = _Merge(choices or {})
    origins = merge.origins(base.origins, ours.origins, theirs.origins)
    old, our, their = map(_sections, (base, ours, theirs))
    wanted = merge.value((), old, our, their)
    for name in merge.confirmed_unseen(origins, old, (ours, our), (theirs, their)):
        if name in wanted["actions"]:
            wanted["actions"] = wanted["actions"] | {name: (wanted["actions"][name] or {}) | {"reviewed": False}}
    if merge.conflicts:
        raise ConflictError(merge.conflicts, elsewhere)
    # Where only we changed a file, our text keeps our comments too.
    texts = {
        name: ours.files.get(name, text) if text == base.files.get(name) else text
        for name, text in theirs.files.items()
    }
    files = _with_sections(texts, wanted)
    require_loadable(files)  # changes that each load may not load together
    return files, origins


def _sections(version: Version) -> dict[str, Any]:
    documents = [parse_text(text, name).data for name, text in version.files.items()]
    if not all(isinstance(data, dict) for data in documents) or _has_duplicates(documents):
        require_loadable(version.files)  # it says what is wrong, and where
    return {key: value for data in documents for key, value in data.items() if key not in _OF_EACH_FILE}


def _has_duplicates(documents: list[dict[str, Any]]) -> bool:
    keys = [key for data in documents for key in data if key not in _OF_EACH_FILE]
    return len(keys) > len(set(keys))


def _with_sections(texts: Mapping[str, str], wanted: Mapping[str, Any]) -> Mapping[str, str]:
    patches = [Patch(name, text) for name, text in texts.items()]
    holding = {section: patch for patch in patches for section in patch.data}
    for section, data in wanted.items():
        holding.get(section, holding.get("actions", patches[0])).replace((section,), data)
    return FrozenMap({patch.name: patch.text for patch in patches})


def _same(one: Any, other: Any) -> bool:
    return one is other or (one is not _ABSENT and other is not _ABSENT and fingerprint(one) == fingerprint(other))


def _by_id(value: Any) -> dict[str, Any] | None:
    """A list of entries as a mapping, if each has an id of its own."""
    items = [] if value is _ABSENT else value
    if not isinstance(items, list) or not all(isinstance(each, dict) and "id" in each for each in items):
        return None
    keyed = {str(each["id"]): each for each in items}
    return keyed if len(keyed) == len(items) else None


def _guess(origin: Origin | None) -> str:
    return fingerprint(origin and [origin.fingerprint, origin.why, origin.drafted])


class _Merge:
    """One merge. It collects in `conflicts` those that the user's `choices` do not settle."""

    def __init__(self, choices: Mapping[Conflict, Side]) -> None:
        self.choices = choices
        self.conflicts: list[Conflict] = []

    def _choice(self, conflict: Conflict) -> Side:
        if conflict not in self.choices:
            self.conflicts.append(conflict)
        return self.choices.get(conflict, "theirs")

    def value(self, path: tuple[str, ...], base: Any, ours: Any, theirs: Any) -> Any:
        if _same(base, ours) or _same(ours, theirs):
            return theirs
        if _same(base, theirs):
            return ours
        if ours is not _ABSENT and theirs is not _ABSENT:
            if isinstance(ours, dict) and isinstance(theirs, dict):
                return self._mapping(path, base if isinstance(base, dict) else {}, ours, theirs)
            if path[0] == "rules" and path[2:] == ("action",):
                return self._members(*(as_list(None if each is _ABSENT else each) for each in (base, ours, theirs)))
            old, our, their = map(_by_id, (base, ours, theirs))
            if old is not None and our is not None and their is not None:
                return list(self._mapping(path, old, our, their).values())
        shown = ("deleted" if each is _ABSENT else inline(each)[:200] for each in (ours, theirs))
        subject = " of ".join(reversed(path[1:] or path))
        return ours if self._choice(Conflict(subject, *shown)) == "ours" else theirs

    def _mapping(self, path: tuple[str, ...], base: Any, ours: Any, theirs: Any) -> dict[str, Any]:
        keys = [*(key for key in ours if key not in theirs), *theirs]
        sides = (base, ours, theirs)
        values = {key: self.value((*path, key), *(side.get(key, _ABSENT) for side in sides)) for key in keys}
        return {key: value for key, value in values.items() if value is not _ABSENT}

    def _members(self, base: list[Any], ours: list[Any], theirs: list[Any]) -> list[Any]:
        """Merge the actions of a rule as a set. Each member is a fact about one tool, so two changes never conflict."""
        added = [name for name in ours if name not in base and name not in theirs]
        return added + [name for name in theirs if name in ours or name not in base]

    def origins(
        self, base: Mapping[str, Origin], ours: Mapping[str, Origin], theirs: Mapping[str, Origin]
    ) -> Mapping[str, Origin]:
        changed = {name: each for name, each in ours.items() if _guess(each) != _guess(base.get(name))}
        for name in list(changed):
            if _guess(theirs.get(name)) not in (_guess(base.get(name)), _guess(changed[name])):
                conflict = Conflict(f"the definition of {name}", "one import's", "another's")
                if self._choice(conflict) == "theirs":
                    del changed[name]
        return FrozenMap({**theirs, **changed}) if changed else theirs

    def confirmed_unseen(
        self, origins: Mapping[str, Origin], old: dict[str, Any], *sides: tuple[Version, dict[str, Any]]
    ) -> Iterator[str]:
        """The tools that one side confirmed while the other imported a new definition or guess for them.

        The user confirmed something other than what is now in the draft, so these end up unconfirmed whichever side is
        chosen.
        """
        for side, (version, sections) in enumerate(sides):
            for name, origin in version.origins.items():
                by_others = _is_confirmed(old, name) or _is_confirmed(sides[1 - side][1], name)
                if _is_confirmed(sections, name) and not by_others and _guess(origin) != _guess(origins.get(name)):
                    told = ["confirmed", "imported anew, so it has to be confirmed afresh"]
                    self._choice(Conflict(name, told[side], told[1 - side]))
                    yield name


def _is_confirmed(sections: dict[str, Any], name: str) -> bool:
    actions = sections.get("actions")
    if not isinstance(actions, dict) or name not in actions:
        return False
    return not isinstance(actions[name], dict) or actions[name].get("reviewed", True) is not False
