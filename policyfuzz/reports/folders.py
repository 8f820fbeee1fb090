"""Folders of evidence: a bundle that can be replayed, with its report as a page and as Markdown."""

from __future__ import annotations

from pathlib import Path

from policyfuzz.base.codes import STOPPED
from policyfuzz.base.files import write_new_folder
from policyfuzz.evidence.bundle import Bundle, make_bundle
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.repair.outcome import Repair
from policyfuzz.reports import formats, wording


def _files(subject: object, bundle: Bundle | None) -> dict[str, str]:
    provenance = [] if bundle is None else wording.provenance(bundle)
    return ({} if bundle is None else {"bundle.json": bundle.to_json()}) | {
        "report.html": formats.render(subject, "html", provenance=provenance),
        "report.md": formats.render(subject, "markdown", provenance=provenance),
    }


def save_bundle(bundle: Bundle, folder: Path) -> None:
    write_new_folder(folder, _files(bundle.result, bundle))


def save_comparison(comparison: Comparison, folder: Path, notes: tuple[str, ...] = ()) -> None:
    files = _files(comparison, make_bundle(comparison.after, notes))
    write_new_folder(folder, files | {"comparison.json": comparison.to_json()})


def save_repair(repair: Repair, folder: Path) -> None:
    """The bundle is that of the repaired project, so there is none unless its check ran to the end."""
    result = repair.result
    bundle = make_bundle(result) if result is not None and STOPPED.isdisjoint(result.reasons) else None
    write_new_folder(folder, repair.files() | _files(repair, bundle))
