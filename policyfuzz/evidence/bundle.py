"""A bundle: the inputs, limits and report of one check, sealed with a digest.

The inputs are stored as the texts of the project's files, which keeps their comments, their line numbers and the order
of their entries. `replay.py` reads a bundle back.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.metadata
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, Unpack

from pydantic import BaseModel, ConfigDict

from policyfuzz.base import canonical, display
from policyfuzz.base.codes import STOPPED
from policyfuzz.base.display import Displayed
from policyfuzz.base.errors import InternalError, ProjectError, UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.checking.check import check
from policyfuzz.checking.result import Result
from policyfuzz.checking.settings import CheckKeywords
from policyfuzz.documents.reader import Document, parse_text
from policyfuzz.documents.source import Source
from policyfuzz.documents.writer import to_yaml
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.formats.permissions import recognised
from policyfuzz.formats.project_files import not_read, read_project_file
from policyfuzz.language.baseline import read_baseline
from policyfuzz.language.resolve.project import ENFORCEMENT, build_documents, with_enforcement
from policyfuzz.language.spec import Ranking, Spec
from policyfuzz.version import __version__

if TYPE_CHECKING:
    from policyfuzz.project import Project
    from policyfuzz.repair.outcome import Repair


FORMAT = "policyfuzz-bundle"
SEALED = ("build", "inputs", "settings", "stopped", "notes")


class RepairKeywords(CheckKeywords, total=False):
    """The keywords of `Project.repair`, for editors and type checkers. A test keeps the two alike."""

    keep: Ranking | None
    jobs: object
    baseline: PathLike | None
    edits: str | Iterable[str] | None
    max_edits: int | None
    max_removals: int | None
    max_candidates: int | None
    transition_budget: int | None
    alternatives: int
    loopholes: bool


@functools.cache
def build_id() -> str:
    """Names the code that decides a search's statistics, which can differ between two installs of one version."""
    root, code = Path(__file__).parent.parent, hashlib.sha256()
    # Every module counts, so that no move or new package can leave a change to the search out of the id.
    for path in sorted(root.rglob("*.py")):
        code.update(path.read_bytes().replace(b"\r\n", b"\n"))
    code.update(" ".join(importlib.metadata.version(name) for name in ("oxidd", "z3-solver")).encode())
    return code.hexdigest()[:16]


def seal(data: dict[str, Any]) -> str:
    """Ties the report to what it is about, so that other inputs cannot be slipped under it."""
    return canonical.digest({key: data[key] for key in SEALED})


@dataclass(frozen=True, repr=False, eq=False)
class Bundle(Displayed):
    """The inputs, limits and report of one check, sealed with a digest. Get one from `Result.bundle` or `replay`.

    `result` was computed here, never just read from a file. `notes` give its origin and what was compared.
    """

    result: Result
    notes: tuple[str, ...]
    _text: str

    def __bool__(self) -> bool:
        """True only if its result is a pass. That a bundle replays says nothing about its verdict."""
        return bool(self.result)

    @property
    def project(self) -> Project:
        """The project that the bundle holds."""
        from policyfuzz.project import Project

        return Project(replace(self.result.spec, baseline=None))

    @property
    def digest(self) -> str:
        """The SHA-256 of the bundle's content. It is not a signature."""
        data = self.to_dict()
        return str(data.get("digest") or data["integrity_digest"])

    def to_json(self) -> str:
        """The text of bundle.json."""
        return self._text

    def to_dict(self) -> dict[str, Any]:
        """The data of bundle.json."""
        return dict(json.loads(self._text))

    def save(self, folder: PathLike) -> None:
        """Write bundle.json, report.html and report.md into a folder that does not exist yet."""
        display.save_folder("save_bundle", self, folder)

    def compare(self, permissions: PathLike) -> Comparison:
        """The same model, rules and limits under the permissions in this file."""
        spec = with_enforcement(self.result.spec, read_project_file(Path(permissions)))
        return Comparison(self.result, check(spec, self.result.settings))

    def repair(self, **options: Unpack[RepairKeywords]) -> Repair:
        """Repair the bundle's project, within the bundle's limits unless the keywords give others.

        The keywords are those of `Project.repair`: keep, jobs, baseline, edits, max_edits, max_removals,
        max_candidates, transition_budget, alternatives and loopholes; and those of `Project.check`: engine, reduce,
        max_depth, max_states, max_transitions, timeout, effort, seed, minimize, priority and fail_on_inconclusive.
        """
        keywords: dict[str, Any] = {**asdict(self.result.settings), "baseline": self.result.spec.baseline, **options}
        return self.project.repair(**keywords)


def make_bundle(result: Result, notes: Sequence[str] = ()) -> Bundle:
    if STOPPED & set(result.reasons) and result._stopped is None:
        raise UsageError("this run was stopped after reusing earlier work, so it cannot be replayed; check again")
    if result.settings.priority:
        raise UsageError("a bundle cannot hold a priority function; check without one")
    inputs, stored = inputs_of(result.spec)
    stored_result = replace(result, spec=stored)  # its warnings point into the stored files
    data: dict[str, Any] = {
        "format": FORMAT,
        "version": 1,
        "policyfuzz": __version__,
        "build": build_id(),
        "inputs": inputs.model_dump(exclude=None if inputs.baseline else {"baseline"}),
        "settings": {name: value for name, value in asdict(result.settings).items() if name != "priority"},
        "stopped": dict(zip(("reason", "checkpoint"), result._stopped, strict=True)) if result._stopped else None,
        "notes": list(notes),
    }
    data["report"] = stored_result.to_dict() | {"inputs_digest": seal(data)}
    return Bundle(stored_result, tuple(notes), canonical.to_json(data | {"digest": canonical.digest(data)}))


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class StoredFile(Strict):
    name: str
    text: str

    def document(self) -> Document:
        return recognised(parse_text(self.text, self.name))


class Inputs(Strict):
    """A project as the texts that a bundle keeps.

    `permissions` is a file that replaces what is enforced. `not_read` names project files that were passed over.
    """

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
    unread = [(PurePath(each.where.file).name, each == not_read(each.where.file)) for each in spec.unread if each.where]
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
