"""Other people's permission files, in one table. To add a format, write its module and add a row.

A format is either *detected*, so that its files load like a project's own, or *named* by a command of its own.
Start at `FORMATS`; `lab.py` is an example of the first sort and `ifixai.py` of the second. One that is neither YAML nor
JSON, such as Cedar, is detected by the ending of its files.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from policyfuzz.base.files import PathLike
from policyfuzz.documents.reader import Document, ForeignReader
from policyfuzz.formats.permissions import cedar, ifixai, lab
from policyfuzz.language.enforcement import Data
from policyfuzz.language.spec import Model, Spec


@dataclass(frozen=True)
class PermissionFormat:
    """How one format is noticed, read or written. It needs only `marks`; CONTRIBUTING.md describes each."""

    marks: Sequence[set[str]]  # a permissions file of this format has all the top-level keys of one of these sets
    detect: Callable[[Mapping[str, Any]], ForeignReader | None] | None = None  # the reader for data of this format
    read: Callable[[PathLike, Model], Data] | None = None  # a named file, as a permissions file for a model
    write: Callable[[Spec, Spec], dict[str, str]] | None = None  # files for a project before and after a repair
    suffix: str = ""  # the ending of its files, if they are neither YAML nor JSON
    parse: Callable[[Path], Document] | None = None  # such a file, as a document with a reader


FORMATS = {
    "policy-lab": PermissionFormat(lab.MARKS, detect=lab.reader_for, write=lab.repaired_files),
    "ifixai-fixture": PermissionFormat(ifixai.MARKS, read=ifixai.fixture_permissions),
    "cedar": PermissionFormat((), suffix=cedar.SUFFIX, parse=cedar.read_document),
}


def parser_for(name: str) -> Callable[[Path], Document] | None:
    """The parser for a file of this name, if it is in a language of its own. Some editors add .txt to any name."""
    name = name.lower().removesuffix(".txt")
    return next((each.parse for each in FORMATS.values() if each.parse and name.endswith(each.suffix)), None)


def has_foreign_marks(keys: Container[str]) -> bool:
    """Whether a file with these keys holds permissions in one of the formats. Its text can stand in for its keys."""
    return any(all(key in keys for key in marks) for each in FORMATS.values() for marks in each.marks)


def reader_for(data: object) -> ForeignReader | None:
    if not isinstance(data, dict):
        return None
    return next(filter(None, (each.detect(data) for each in FORMATS.values() if each.detect)), None)


def recognised(document: Document) -> Document:
    """The document with the reader of its format, if that is not ours. Every file of a project passes through here."""
    return replace(document, reader=reader_for(document.data))


def read_permissions(format: str, path: PathLike, model: Model) -> Data:
    read = FORMATS[format].read
    assert read, f"{format} is detected, not named"
    return read(path, model)


def repaired_files(original: Spec, repaired: Spec) -> dict[str, str]:
    writers = (each.write for each in FORMATS.values() if each.write)
    return {name: text for write in writers for name, text in write(original, repaired).items()}
