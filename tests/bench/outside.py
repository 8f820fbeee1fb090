"""Default checks of published problems from other fields, which are not in the repository."""

import json
from pathlib import Path

from bench.measure import command, table

PROBLEMS = Path(__file__).parents[3] / "shared" / "corpus" / "outside"


def _row(scratch, path):
    ran = command(scratch, "test", path, "--format", "json")
    return path.stem, json.loads(ran.out)["verdict"], ran.seconds, ran.megabytes


def run(scratch):
    if not PROBLEMS.is_dir():
        print("The published problems are not here.")
        return
    table(["Problem", "Verdict", "Seconds", "MB"], (_row(scratch, path) for path in sorted(PROBLEMS.glob("*.json"))))
