"""Keep text from being read as a command by the CI system that collects it.

CI runners scan a job's output for commands, which can forge annotations, hide lines or set variables. Names and
descriptions come from other people's files, so each kind of output has one character of every such marker escaped, in
its own notation. An invisible separator would not do: the runners of GitHub and Azure are written in .NET and compare
strings by culture, which skips invisible characters.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)

# What a comparison by culture may skip: controls, marks, format characters and two letters that only stretch a word.
_SKIPPED = r"[^\w\t-\r -~]|[\u0640\u07fa]"
_GAP = rf"(?:{_SKIPPED})*+"

# In each pattern, the group is the character to escape.
_ANYWHERE = (
    # GitHub's older ##[name], Azure's ##vso[...], TeamCity's ##teamcity[...], and others that copy them.
    re.compile(rf"#{_GAP}#(?:[A-Za-z]|{_SKIPPED})*+(\[)"),
    re.compile(r"section_(?:start|end)(:)(?=\d)"),  # GitLab
    re.compile(r"travis_(?:fold|time)(:)"),
)
_WORKFLOW_COMMAND = re.compile(rf"^(?:[^\S\n]|{_SKIPPED})*+(:)(?={_GAP}:)", re.MULTILINE)  # GitHub's ::name::
_BUILDKITE_HEADER = re.compile(r"^(?=(?:---|\+\+\+|~~~|\^\^\^)[^\S\n])([-+~^])", re.MULTILINE)
# A carriage return starts a new line for a runner, and an escape sequence is a command for Jenkins and Buildkite.
_CONTROL = re.compile(r"([\x00-\x08\x0b-\x1f\x7f-\x9f])")


def inert_text(text: str) -> str:
    """Whole lines of plain text. The escape is spelt like those of `printable`, as in `##\\x5berror]`."""
    text = _escaped(text, "\\x{:02x}".format, _CONTROL, *_ANYWHERE, _WORKFLOW_COMMAND)
    # Buildkite looks only at the first column, so a space is enough, and the heading of a diff stays readable.
    return _BUILDKITE_HEADER.sub(r" \1", text)


def inert_json(document: str) -> str:
    """The same data. A marker can only be inside a string, and no line starts inside one."""
    return _escaped(document, "\\u{:04x}".format, *_ANYWHERE)


def inert_markup(document: str) -> str:
    """The same XML or HTML, provided that no marker is in a comment, a script or a style sheet."""
    return _escaped(document, "&#{};".format, *_ANYWHERE, _WORKFLOW_COMMAND, _BUILDKITE_HEADER)


def inert_repr(cls: _Class) -> _Class:
    """For a class whose `repr` shows names, since a failing test prints it. This goes above `@dataclass`."""
    plain: Callable[[object], str] = vars(cls)["__repr__"]
    type.__setattr__(cls, "__repr__", lambda self: inert_text(plain(self)))
    return cls


def _escaped(text: str, spell: Callable[[int], str], *patterns: re.Pattern[str]) -> str:
    for pattern in patterns:
        text = pattern.sub(lambda found: found[0][:-1] + spell(ord(found[1])), text)
    return text
