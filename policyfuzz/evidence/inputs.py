"""A project as the texts that a bundle keeps. Text keeps the comments, the lines and the order of the entries."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

from pydantic import BaseModel, ConfigDict

from policyfuzz.base.errors import InternalError, ProjectError
from policyfuzz.documents.reader import Document, parse_text
from policyfuzz.documents.source import Source
from policyfuzz.documents.writer import to_yaml
from policyfuzz.formats.permissions import recognised
from policyfuzz.formats.project_files import NOT_READ, not_read
from policyfuzz.language.baseline import read_baseline
from policyfuzz.language.resolve.project import ENFORCEMENT, build_documents
from policyfuzz.language.spec import Spec


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class StoredFile(Strict):
    name: str
    text: str

    def document(self) -> Document:
        return recognised(parse_text(self.text, self.name))


class Inputs(Strict):
    """`permissions` is a file that replaces what is enforced. `not_read` names project files that were passed over."""

    files: list[StoredFile]
    permissions: StoredFile | None
    not_read: list[str]
    baseline: StoredFile | None = None

    def load(self) -> Spec:
        replacement = self.permissions.document() if self.permissions else None
        notices = map(not_read, self.not_read)
        spec = build_documents([file.document() for file in self.files], replacement, notices)
        return replace(spec, baseline=read_baseline(self.baseline.document())) if self.baseline else spec


def inputs_of(spec: Spec) -> tuple[Inputs, Spec]:
    """The inputs closest to what the user wrote that load to this very project, and that project as loaded."""
    unread = [(PurePath(each.where.file).name, each.hint == NOT_READ) for each in spec.unread if each.where]
    # A file with a dropped section shows that again when it is loaded. If it is not stored, its name stands in.
    namings = dict.fromkeys([tuple(name for name, is_whole in unread if is_whole), tuple(dict(unread))])
    accepted = spec.baseline.source if spec.baseline else None
    baseline = StoredFile(name=PurePath(accepted.name).name, text=accepted.text) if accepted else None
    wanted = json.dumps(spec.to_dict())
    for (files, permissions), names in ((way, names) for way in _ways_to_store(spec) for names in namings):
        inputs = Inputs(files=files, permissions=permissions, not_read=list(names), baseline=baseline)
        with contextlib.suppress(ProjectError):
            if json.dumps((loaded := inputs.load()).to_dict()) == wanted and bool(loaded.unread) == bool(unread):
                return inputs, loaded
    raise InternalError("the project does not load back from its own text")


def _ways_to_store(spec: Spec) -> Iterator[tuple[list[StoredFile], StoredFile | None]]:
    def file(source: Source) -> StoredFile:
        return StoredFile(name=PurePath(source.name).name, text=source.text)

    data = spec.to_dict()
    sources = list(dict.fromkeys(section.place.source for section in spec.sections.values()))
    yield [file(source) for source in sources], None
    for enforcing in {spec.sections[name].place.source: None for name in ENFORCEMENT if name in spec.sections}:
        edited = StoredFile(
            name="permissions.yaml", text=to_yaml({k: data[k] for k in ("version", *ENFORCEMENT) if k in data})
        )
        yield (
            [file(source) for source in sources if source is not enforcing],
            file(enforcing) if enforcing.text else edited,
        )
    yield [StoredFile(name="project.yaml", text=to_yaml(data))], None
