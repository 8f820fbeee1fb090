"""Find and read the files of a project."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.examples import SANDBOX
from policyfuzz.base.files import PathLike, real_path
from policyfuzz.base.journal import require_whole
from policyfuzz.base.suggestions import closest, suggest
from policyfuzz.formats.permissions import recognised
from policyfuzz.language.baseline import Baseline, read_baseline
from policyfuzz.language.building import ENFORCEMENT, MODEL, POLICY, SECTIONS, build_documents
from policyfuzz.language.reading import Document, from_python, parse_text, read_file, read_text
from policyfuzz.language.spec import Spec

NOT_READ = "a folder's project is its project.*, or else its model.*, permissions.* and policy.*"
RECORD = "imported-tools.json"  # a draft keeps this beside its project
_SUFFIXES = (".yaml", ".yml", ".json")
_PARTS = ("model", "permissions", "policy")
_SECTION_KEY = re.compile("|".join((*MODEL, *ENFORCEMENT, *POLICY)))


def has_project_name(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and path.stem.lower() in ("project", *_PARTS)


def require_whole_around(file: Path) -> None:
    """Refuse a file of a half-written folder, also when it is named by itself or through a link."""
    require_whole(file.parent)
    require_whole(real_path(file).parent)


def project_files(folder: Path) -> tuple[list[Path], list[Diagnostic]]:
    """The files of a folder that are read, and a warning for each project file that is not."""
    require_whole(folder)
    try:
        files = sorted(path for path in folder.iterdir() if not path.name.startswith(".") and not path.is_dir())
    except OSError as error:
        raise ProjectError(Diagnostic(f"cannot read the folder: {error.strerror}", Location(str(folder)))) from None
    data_files = [path for path in files if path.suffix.lower() in _SUFFIXES]
    whole = [path for path in data_files if path.stem.lower() == "project"]
    if len(whole) > 1:
        names = " and ".join(path.name for path in whole)
        raise ProjectError(Diagnostic(f"the folder holds both {names}", Location(str(folder)), "keep one of them"))
    chosen = whole or [path for part in _PARTS for path in data_files if path.stem.lower() == part]
    if not chosen:
        hint = "name the files project.yaml, or model.yaml, permissions.yaml and policy.yaml; or run 'policyfuzz init'"
        raise ProjectError(Diagnostic("the folder holds no project", Location(str(folder)), hint))
    warnings = [
        Diagnostic(f"{path.name} was not read", Location(str(path)), NOT_READ, "warning")
        for path in files
        if path not in chosen and _looks_like_a_project_file(path)
    ]
    return chosen, warnings


def _looks_like_a_project_file(path: Path) -> bool:
    name = path.name.lower()
    if re.fullmatch(rf"(project|{'|'.join(_PARTS)})(\.(ya?ml|json)(\.txt)?)", name):
        return True
    if path.suffix.lower() not in _SUFFIXES or not path.is_file() or name == RECORD:
        return False
    try:
        data = read_file(path).data if _SECTION_KEY.search(read_text(path)) else None
    except ProjectError:
        return False
    if not isinstance(data, dict) or "verdict" in data or "status" in data:  # our own reports are not projects
        return False
    has_version = str(data.get("version", data.get("schema_version"))) == "1"
    return (has_version or data.keys() <= set(SECTIONS)) and any(_SECTION_KEY.fullmatch(key) for key in data)


def _sandbox() -> Document:
    # Not named by its path, so that reports are the same wherever the package is installed.
    return parse_text(read_text(SANDBOX), "<sandbox>")


def uses_sandbox(project: Mapping[str, Any]) -> bool:
    """Whether the model in a project's data is the sandbox."""
    model = _sandbox().data
    return all(project.get(name) == model.get(name) for name in MODEL)


def read_project_file(path: Path) -> Document:
    require_whole_around(path)
    return recognised(read_file(path))


def with_baseline(spec: Spec, baseline: PathLike | Baseline | None) -> Spec:
    if not isinstance(baseline, str | os.PathLike | Baseline | None):
        raise UsageError(f"baseline is the path of a file that 'accept' wrote, not a {type(baseline).__name__}")
    if baseline is None:
        return spec
    return replace(
        spec, baseline=baseline if isinstance(baseline, Baseline) else read_baseline(read_file(Path(baseline)))
    )


def spec_from_texts(texts: Mapping[str, str]) -> Spec:
    """`texts` maps each file's name to its text."""
    return build_documents([recognised(parse_text(text, name)) for name, text in texts.items()])


def spec_from_data(data: Mapping[str, Any]) -> Spec:
    return build_documents([recognised(from_python(data))])


def load_spec(paths: Sequence[PathLike], permissions: PathLike | None = None, sandbox: bool = False) -> Spec:
    files: list[Path] = []
    notices: list[Diagnostic] = []
    for path in map(Path, paths or ["."]):
        if os.path.isdir(path):
            found, unread = project_files(path)
            files += found
            notices += unread
        elif os.path.exists(path):
            files.append(path)
        else:
            raise ProjectError(_missing(path))
    replacement = None if permissions is None else Path(permissions)
    unique = {path.resolve(): path for path in files}
    read = unique.keys() | ({replacement.resolve()} if replacement else set())
    notices = [each for each in notices if each.where and Path(each.where.file).resolve() not in read]
    documents = []
    failures: list[Diagnostic] = []
    for path in [*unique.values(), *filter(None, [replacement])]:
        require_whole_around(path)
        try:
            documents.append(recognised(read_file(path)))
        except ProjectError as error:
            failures += error.diagnostics
    if failures:
        raise ProjectError(*failures, *notices)
    model = _sandbox() if sandbox else None
    if replacement:
        return build_documents(documents[:-1], documents[-1], notices, model)
    return build_documents(documents, None, notices, model)


def _missing(path: Path) -> Diagnostic:
    try:
        neighbours = os.listdir(path.parent)
    except (OSError, ValueError):
        neighbours = []
    hint = suggest(path.name, neighbours) if closest(path.name, neighbours) else ""
    return Diagnostic("no such file or folder", Location(str(path)), hint)
