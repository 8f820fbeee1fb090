"""Store one file of each kind that users keep, as this version writes it, under fixtures/released/VERSION."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import policyfuzz as pf

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"


def store_evidence(folder: Path) -> None:
    case = FIXTURES / "cases" / "public-issue-leak"
    with TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        for command, flag in (("check", "--output"), ("test", "--findings")):  # each exits 1, for the leak
            subprocess.run([sys.executable, "-m", "policyfuzz", command, case, flag, out], check=False)
        for name in ("bundle.json", "PF-000001.json"):
            shutil.copy(out / name, folder)


def store_a_draft_in_use(folder: Path) -> None:
    """A reviewed draft, its baseline, and its guard after an outsider's ticket was read."""
    draft = pf.import_tools(FIXTURES / "tools" / "desk.json").review("desk")
    draft.save(folder / "draft")
    pf.accept(draft.project, reason="Known and watched.", output=folder / "baseline.yaml")
    guard = draft.project.guard(assume={"visibility": "public"})
    guard.admit("read_ticket", {}, call_id="first")
    (folder / "guard.txt").write_text(guard.dumps(), encoding="utf-8")


if __name__ == "__main__":
    release = FIXTURES / "released" / pf.__version__
    release.mkdir()  # fails if it is there: what a release stored is never rewritten
    store_evidence(release)
    store_a_draft_in_use(release)
