"""Run benchmarks and print Markdown tables: python scripts/dev.py bench [NAME...], or for some rows: shapes WORD..."""

import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

NAMES = (
    "loading",
    "explicit",
    "repair",
    "scale",
    "shapes",
    "importing",
    "guesses",
    "flip",
    "guard",
    "transcripts",
    "backtests",
    "audit",
    "outside",
    "refusals",
    "slips",
)

names, words = sys.argv[1:] or NAMES, []
if names[0] == "shapes" and not set(names) <= set(NAMES):
    names, words = names[:1], names[1:]
if not set(names) <= set(NAMES):
    sys.exit(f"choose from: {', '.join(NAMES)}")
if len(names) > 1:  # each in a new process, since a child's peak memory starts at its parent's size
    sys.exit(max(subprocess.run([sys.executable, "-m", "bench", name]).returncode for name in names))
with tempfile.TemporaryDirectory() as scratch:
    importlib.import_module(f"bench.{names[0]}").run(Path(scratch), *words)
