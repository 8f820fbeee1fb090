"""Find and read the files of a project."""

from __future__ import annotations

import difflib
import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from policyfuzz.base.codes import Code
from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.examples import SANDBOX
from policyfuzz.base.files import PathLike, real_path
from policyfuzz.base.journal import require_whole
from policyfuzz.base.suggestions import closest, suggest
from policyfuzz.documents.reader import Document, ForeignReader, from_python, parse_text, read_file, read_text
from policyfuzz.documents.source import Problems, Section
from policyfuzz.formats.permissions import has_foreign_marks, parser_for, read_permissions, reader_for, recognised
from policyfuzz.language.baseline import Baseline, read_baseline
from policyfuzz.language.enforcement import enforce
from policyfuzz.language.resolve.project import (
    CONVERSATIONS,
    ENFORCEMENT,
    MODEL,
    POLICY,
    SECTIONS,
    build_documents,
    sections_of,
    with_enforcement,
)
from policyfuzz.language.schema import RULE_SHAPES
from policyfuzz.language.spec import Spec

NOT_READ = (
    "a folder's project is its project.*, or else its model.*, permissions.* and policy.*; "
    "merge this file into those, move it away, or name the files that you mean"
)
_NAME_IT = "give it with --permissions, or write 'permissions: {}' in the project; join several such files into one"
RECORD = "imported-tools.json"  # a draft keeps this beside its project
_SUFFIXES = (".yaml", ".yml", ".json")
_PARTS = ("model", "permissions", "policy")
_SECTION_KEY = re.compile("|".join((CONVERSATIONS, *MODEL, *ENFORCEMENT, *POLICY)))
_RULE_KIND = re.compile(rf"""kind["']?\s*[:=]\s*["']?({"|".join(RULE_SHAPES)})""")
_VERSION = re.compile(r"""version["']?\s*:\s*["']?1(?![\d.])""")
_KEY = re.compile(r"""\b(\w+)["']?\s*:""")
_MISTYPED_ENDING = re.compile(r"y[aml]{2,4}|jso?n[c5]?|josn")
# A finding, a bundle or a baseline, or a JSON report. These can be too large to parse.
_OWN_OUTPUT = re.compile(r"""^(?:format: |  "format": ")policyfuzz-|^  "verdict": """, re.MULTILINE)


def has_project_name(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and path.stem.lower() in ("project", *_PARTS)


def is_project_data(data: object) -> bool:
    """Whether a file's data is that of a project file in our own format."""
    return (
        isinstance(data, dict) and str(data.get("version")) == "1" and data.keys() <= {*SECTIONS, "version", "$schema"}
    )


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
    return chosen, [not_read(str(path)) for path in files if path not in chosen and _looks_like_a_project_file(path)]


def not_read(file: str) -> Diagnostic:
    name = PurePath(file).name
    hint = _NAME_IT.format(name) if parser_for(name) else NOT_READ
    return Diagnostic(f"{name} was not read", Location(file), hint, "warning", Code.NOT_READ)


def _looks_like_a_project_file(path: Path) -> bool:
    """By its name if that is one of ours, and otherwise by what it holds."""
    if parser_for(path.name):
        return True
    stem, _, ending = path.name.lower().removesuffix(".txt").rpartition(".")
    stem, ending = (stem, ending) if stem else (ending, "")
    is_data = f".{ending}" in _SUFFIXES
    if is_data and stem in ("project", *_PARTS):
        return True
    is_near = bool(difflib.get_close_matches(stem, ("project", *_PARTS, *POLICY, "budgets"), cutoff=0.8))
    may_be_data = is_data or _MISTYPED_ENDING.fullmatch(ending) if ending else is_near
    if not may_be_data or not path.is_file() or path.name == RECORD:
        return False
    text = ""
    try:
        text = read_text(path)
        is_worth_parsing = is_near or _SECTION_KEY.search(text) or _RULE_KIND.search(text) or has_foreign_marks(text)
        if _OWN_OUTPUT.search(text) or not is_worth_parsing:
            return False
        data = parse_text(text, path.name).data
    except ProjectError:
        has_marks = _RULE_KIND.search(text) or (_VERSION.search(text) and _SECTION_KEY.search(text))
        return bool(has_marks or has_foreign_marks(_KEY.findall(text)) or (is_near and is_data))
    if isinstance(data, dict) and has_foreign_marks(data):
        return True
    if isinstance(data, dict) and not data.keys().isdisjoint({"verdict", "status", "integrity_digest"}):
        # A report, or a bundle of Policy Lab. A report maps its rules by id, so a list of them is somebody's policy.
        return isinstance(data.get("rules"), list) and bool(_RULE_KIND.search(text))
    if not isinstance(data, dict):
        return bool(_RULE_KIND.search(text))
    if _is_only_enforcement(data) and data.keys() >= {"permissions", "budgets", "approver"} and not is_near:
        return False  # a saved repair or edit, which is complete and is there to be given to --permissions
    has_version = str(data.get("version", data.get("schema_version"))) == "1"
    if any(_SECTION_KEY.fullmatch(key) for key in data):
        return bool(has_version or reader_for(data) or data.keys() <= {*SECTIONS, "$schema"} or _RULE_KIND.search(text))
    has_rules = bool(_RULE_KIND.search(text))  # perhaps under a mistyped key
    return (is_near and (has_version or has_rules)) or (has_version and has_rules)


def _is_about_other_enforcement(notice: Diagnostic, named: Path) -> bool:
    """Whether it warns of an unread file with only enforcement, which no longer counts once another is named."""
    if notice.reason != Code.NOT_READ or notice.where is None:
        return False
    if parser_for(notice.where.file):  # two Cedar files may well be deployed together
        return not parser_for(named.name) or Path(notice.where.file).resolve() == named.resolve()
    try:
        data = read_file(Path(notice.where.file)).data
    except ProjectError:
        return False
    is_foreign = isinstance(data, dict) and has_foreign_marks(data) and data.keys().isdisjoint({*MODEL, *POLICY})
    return is_foreign or _is_only_enforcement(data)


def _is_only_enforcement(data: object) -> bool:
    if not isinstance(data, dict) or (CONVERSATIONS in data and data.keys().isdisjoint(ENFORCEMENT)):
        return False
    return data.keys() <= {*SECTIONS, "version", "$schema"} - {*MODEL, *POLICY}


@functools.cache
def _sandbox() -> Document:
    # Not named by its path, so that reports are the same wherever the package is installed.
    return parse_text(read_text(SANDBOX), "<sandbox>")


def uses_sandbox(project: Mapping[str, Any]) -> bool:
    """Whether the model in a project's data is the sandbox."""
    return all(_with_stable_keys(project.get(name)) == _with_stable_keys(_sandbox().data[name]) for name in MODEL)


def _with_stable_keys(section: object) -> object:
    """Stored findings and bundles may hold the sandbox as it was before it had scopes and outcome tests."""
    if not isinstance(section, dict):
        return section
    entries = {name: each if isinstance(each, dict) else {"type": each} for name, each in section.items()}
    return {
        name: {key: value for key, value in entry.items() if key not in ("scope", "succeeds_when")}
        for name, entry in entries.items()
    }


def read_project_file(path: Path) -> Document:
    require_whole_around(path)
    parse = parser_for(path.name)
    return parse(path) if parse else _with_linked_permissions(recognised(read_file(path)), path.parent)


def linked_permissions(data: object) -> str | None:
    """The path in `permissions: policy.cedar`, if a file's data has that."""
    path = data.get("permissions") if isinstance(data, dict) else None
    return path if isinstance(path, str) and parser_for(path) else None


def _with_linked_permissions(document: Document, folder: Path) -> Document:
    """Only the user's own files pass through here, so that no finding or bundle can have another file read."""
    if document.reader or not (link := linked_permissions(document.data)):
        return document

    def sections(_: Document, others: Mapping[str, Section], problems: Problems) -> dict[str, Section]:
        own, path = sections_of(document, others, problems), folder / link
        if not os.path.isfile(path):
            problems.error(
                own["permissions"].place, f"there is no file {path}", "the path starts from this file's folder"
            )
            return own | {"permissions": replace(own["permissions"], data=[])}
        if "default" in (known := {**others, **own}):
            problems.error(
                known["default"].place, f"{path.name} decides every call, so there is no 'default'", key=True
            )
        linked = sections_of(read_project_file(path), known, problems)
        if "budgets" in linked and "budgets" in own and isinstance(own["budgets"].data or [], list):
            linked["budgets"] = replace(own["budgets"], data=[*(own["budgets"].data or []), *linked["budgets"].data])
            return own | linked
        return own | linked | ({"budgets": own["budgets"]} if "budgets" in own else {})

    return replace(document, reader=ForeignReader(sections, needs_model=True))


def still_unread(notices: Iterable[Diagnostic], spec: Spec) -> tuple[Diagnostic, ...]:
    """Without the warning about a file that the project's `permissions` turned out to name."""
    if "permissions" not in spec.sections or not parser_for(read := spec.sections["permissions"].place.source.name):
        return tuple(notices)
    unread = not_read(read).message
    return tuple(
        each
        for each in notices
        if not (each.message == unread and each.where and Path(each.where.file).resolve() == Path(read).resolve())
    )


def with_permissions_file(spec: Spec, path: Path) -> Spec:
    """The project under the permissions, budgets and approver of this file."""
    changed = with_enforcement(spec, read_project_file(path))
    warnings = (each for each in changed.other_warnings if not _is_about_other_enforcement(each, path))
    return replace(changed, other_warnings=tuple(warnings))


def with_baseline(spec: Spec, baseline: PathLike | Baseline | None) -> Spec:
    if not isinstance(baseline, str | os.PathLike | Baseline | None):
        raise UsageError(f"baseline is the path of a file that 'accept' wrote, not a {type(baseline).__name__}")
    if baseline is None:
        return spec
    return replace(
        spec, baseline=baseline if isinstance(baseline, Baseline) else read_baseline(read_file(Path(baseline)))
    )


def with_named_permissions(spec: Spec, format: str, path: PathLike) -> tuple[Spec, str]:
    """The project under a permissions file of a format that is not detected, and a note on where they came from."""
    permissions = read_permissions(format, path, spec.model)
    warnings = tuple(each for each in spec.other_warnings if not _is_about_other_enforcement(each, Path(path)))
    return enforce(replace(spec, other_warnings=warnings), permissions), permissions["description"]


def spec_from_texts(texts: Mapping[str, str], folder: Path | None = None) -> Spec:
    """`texts` maps each file's name to its text. A path under `permissions` starts from `folder`."""
    documents = (recognised(parse_text(text, name)) for name, text in texts.items())
    return build_documents([_with_linked_permissions(each, folder or Path()) for each in documents])


def require_loadable(texts: Mapping[str, str]) -> None:
    """Raise what is wrong with these texts themselves. A file that they name is not read."""
    documents = [recognised(parse_text(text, name)) for name, text in texts.items()]
    build_documents(
        [
            replace(each, data=each.data | {"permissions": []}) if linked_permissions(each.data) else each
            for each in documents
        ]
    )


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
    if replacement:
        notices = [each for each in notices if not _is_about_other_enforcement(each, replacement)]
    documents = []
    failures: list[Diagnostic] = []
    for path in [*unique.values(), *filter(None, [replacement])]:
        require_whole_around(path)
        try:
            documents.append(read_project_file(path))
        except ProjectError as error:
            failures += error.diagnostics
    if failures:
        raise ProjectError(*failures, *notices)
    model = _sandbox() if sandbox else None
    if replacement:
        spec = build_documents(documents[:-1], documents[-1], notices, model)
    else:
        spec = build_documents(documents, None, notices, model)
    return replace(spec, other_warnings=still_unread(spec.other_warnings, spec))


def _missing(path: Path) -> Diagnostic:
    try:
        neighbours = os.listdir(path.parent)
    except (OSError, ValueError):
        neighbours = []
    hint = suggest(path.name, neighbours) if closest(path.name, neighbours) else ""
    return Diagnostic("no such file or folder", Location(str(path)), hint)
