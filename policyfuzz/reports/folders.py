"""Evidence folders: a bundle, and the same as a page and as Markdown."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from policyfuzz.base.codes import STOPPED
from policyfuzz.base.files import write_new_folder
from policyfuzz.evidence.bundle import Bundle, make_bundle
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.repair.outcome import Repair
from policyfuzz.reports import html, markdown, wording


def _files(bundle: Bundle, **extra: Any) -> dict[str, str]:
    provenance = wording.provenance(bundle)
    return {
        "bundle.json": bundle.to_json(),
        "report.html": html.document(bundle.result, provenance=provenance, **extra),
        "report.md": markdown.document(bundle.result, provenance=provenance, **extra),
    }


def save_bundle(bundle: Bundle, folder: Path) -> None:
    write_new_folder(folder, _files(bundle))


def save_comparison(comparison: Comparison, folder: Path, notes: tuple[str, ...] = ()) -> None:
    files = _files(make_bundle(comparison.after, notes), comparison=comparison)
    write_new_folder(folder, files | {"comparison.json": comparison.to_json()})


def save_repair(repair: Repair, folder: Path) -> None:
    """The bundle is that of the repaired project, so there is none without one."""
    if repair.result is not None and not STOPPED & set(repair.result.reasons):
        files = _files(make_bundle(repair.result), repair=repair)
    else:
        result = repair.before if repair.result is None else repair.result
        files = {
            "report.html": html.document(result, repair=repair),
            "report.md": markdown.document(result, repair=repair),
        }
    write_new_folder(folder, repair.files() | files)
