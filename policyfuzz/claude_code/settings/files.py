"""One file of a setup, and what was found wrong in it. No credential or private value leaves here."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NoReturn

from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError
from policyfuzz.claude_code.settings.paths import Folders
from policyfuzz.claude_code.settings.privacy import PRIVATE, PrivacyMask, without_quotations
from policyfuzz.documents.reader import Document, parse_text
from policyfuzz.documents.source import KeyPath
from policyfuzz.formats.tools.client_configurations import without_half_characters

SettingsScope = Literal["managed", "local", "project", "user"]
MAX_BYTES = 1 << 20
_LONGEST_SHOWN, _END_SHOWN = 100, 30
_IGNORED = "Claude Code may then ignore the whole file, with its deny rules"
_WORD = re.compile(r'"(?:[^"\\]|\\.)*+"|(NaN|Infinity)')  # Python's JSON has these two, and JavaScript's has not
_KINDS: dict[type, str] = {dict: "an object", list: "a list", bool: "true or false", str: "text"}


@dataclass(frozen=True)
class Line:
    """A place in a settings file: the `file`, the `line` counted from 1, and its `text` as it may be shared.

    That has no credential, and `[private]` in place of the arguments in a file that is not committed.
    """

    file: str
    line: int
    text: str
    _path: Path = field(compare=False, repr=False)
    _withheld: str = field(default="", compare=False, repr=False)  # the private value that `text` leaves out

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def to_dict(self) -> dict[str, Any]:
        """The file, the line and the text, as JSON data."""
        return {"file": self.file, "line": self.line, "text": self.text}


@dataclass(frozen=True)
class Remark:
    line: Line
    message: str
    hint: str = ""
    is_doubt: bool = False
    is_for_tidiness: bool = False  # the settings do what was meant, so not even a strict audit fails on it

    @property
    def diagnostic(self) -> Diagnostic:
        return Diagnostic(self.message, Location(self.line.file, self.line.line, 1), self.hint, "warning")


@dataclass(eq=False)
class SettingsFile:
    """One file of a setup, with the position of each value.

    `name` is what reports call it. `mask` and `remarks` are shared by all the files of a setup.
    """

    path: Path
    name: str
    scope: SettingsScope
    text: str
    mask: PrivacyMask
    remarks: list[Remark]
    _texts: dict[KeyPath, list[tuple[str, Line]]] = field(default_factory=dict, init=False, repr=False)

    @property
    def is_private(self) -> bool:
        """Whether it is of a kind that is not committed, so that no report may quote it."""
        return self.scope != "project"

    @cached_property
    def _document(self) -> Document:
        try:
            document = parse_text(without_half_characters(self.text), self.name, MAX_BYTES)
        except ProjectError as error:
            first = error.diagnostics[0]
            where = first.where and replace(first.where, source_line="")
            texts = (first.message, first.hint.removesuffix(", or use a .yaml file"))
            message, hint = (self.mask(without_quotations(each) if self.is_private else each) for each in texts)
            raise ProjectError(Diagnostic(message, where, hint)) from None
        if self.name.endswith(".json") and (word := next((w for w in _WORD.finditer(self.text) if w[1]), None)):
            where = Location(self.name, self.text.count("\n", 0, word.start()) + 1, 1)
            raise ProjectError(Diagnostic(f"not valid JSON: {word[1]} is no number", where, _IGNORED))
        if not isinstance(document.data, dict | None):
            raise ProjectError(Diagnostic("this must be one object, in { }", Location(self.name, 1, 1)))
        self.mask.note(document.data, is_private=self.is_private)
        return document

    def parse(self) -> None:
        """Read it now, so that the mask knows its text before any line is shown."""
        _ = self._document

    @property
    def data(self) -> dict[str, Any]:
        return self._document.data or {}

    def check_encoding(self) -> None:
        """Claude Code reads UTF-8. The release that was observed also reads what Windows PowerShell saves."""
        with self.path.open("rb") as file:
            encoding = json.detect_encoding(start := file.read(4))
        if encoding == "utf-8":
            return
        hint = "save it as UTF-8 with no byte-order mark"
        if encoding != "utf-8-sig" and not (encoding == "utf-16" and start.startswith(codecs.BOM_UTF16_LE)):
            message = f"the file is in a form of {encoding[:6].upper()} that Claude Code ignores, with its deny rules"
            raise ProjectError(Diagnostic(message, Location(self.name, 1, 1), hint))
        message = "the file starts with a byte-order mark, for which some releases of Claude Code ignore all of it"
        self.warn(Line(self.name, 1, "the byte-order mark", self.path), message, hint, is_doubt=True)

    def anchor(self, folders: Folders) -> str:
        """The folder that a path in this file starts from: `/x` in a rule, or `x` in the sandbox's lists."""
        return folders.absolute("~/.claude") if self.scope == "user" else folders.root

    def get(self, kind: type, *path: str | int) -> Any:
        """The value there, or None. One of another kind is an error."""
        value: Any = self.data
        for depth, step in enumerate(path, 1):
            value = value[step] if isinstance(step, int) else value.get(step)
            wanted = kind if depth == len(path) else list if isinstance(path[depth], int) else dict
            if value is None:
                return None
            if not isinstance(value, wanted):
                self.refuse(path[:depth], f"{_dotted(path[:depth])} must be {_KINDS[wanted]}")
        return value

    def texts(self, *path: str | int) -> Iterator[tuple[str, Line]]:
        """Each member of a list of texts."""
        if path not in self._texts:
            members = [self.get(str, *path, index) for index in range(len(self.get(list, *path) or ()))]
            found = ((index, text) for index, text in enumerate(members) if text is not None)
            self._texts[path] = [(text, self.line((*path, index), text)) for index, text in found]
        return iter(self._texts[path])

    def line(self, path: KeyPath, text: str = "", *, name: str = "") -> Line:
        """The place of the value at `path`, to show in a report.

        Without a `text`, it shows the key. `name` picks a part of the value.
        """
        where = self._document.source.locate(path, key=not name, name=name)
        shown, withheld = self._outline(path, text) if self.is_private else (text or _dotted(path), "")
        shown = self.mask(re.sub(r"\s+", " ", shown))
        if len(shown) > _LONGEST_SHOWN:  # long commands often differ only at their ends
            shown = f"{shown[: _LONGEST_SHOWN - _END_SHOWN - 3]}...{shown[-_END_SHOWN:]}"
        return Line(self.name, where.line or 1, shown, self.path, withheld)

    def _outline(self, path: KeyPath, text: str) -> tuple[str, str]:
        """What a line of a private file shows, and what it withholds. `text` quotes or describes the value."""
        value: Any = self.data
        for step in path:
            value = (
                value[int(step)] if isinstance(value, list) else value.get(step) if isinstance(value, dict) else None
            )
        if text and isinstance(value, str) and text in value:
            shown = self.mask.outline(text)
            return shown, "" if shown == text.strip() else text
        # A command may be given as a list of arguments alone, so a launcher's line always withholds something.
        written = value if isinstance(value, str) else PRIVATE if path[-1:] == ("command",) else ""
        return text or _dotted(path), "" if written in text else written

    def warn(self, line: Line, message: str, hint: str = "", *, is_doubt: bool = False) -> None:
        self.remarks.append(Remark(line, self.mask(message), self.mask(hint), is_doubt))

    def refuse(self, path: KeyPath, message: str) -> NoReturn:
        raise ProjectError(Diagnostic(self.mask(message), Location(self.name, self.line(path).line, 1), _IGNORED))


def _dotted(path: KeyPath) -> str:
    return ".".join(step for step in path if isinstance(step, str))
