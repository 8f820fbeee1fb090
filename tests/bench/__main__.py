"""Run benchmarks and print Markdown tables: python scripts/dev.py bench [NAME...]"""

import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

NAMES = ("loading", "explicit", "repair", "scale", "importing", "flip", "outside", "refusals", "slips")

names = sys.argv[1:] or NAMES
if not set(names) <= set(NAMES):
    sys.exit(f"choose from: {', '.join(NAMES)}")
if len(names) > 1:  # each in a new process, since a child's peak memory starts at its parent's size
    sys.exit(max(subprocess.run([sys.executable, "-m", "bench", name]).returncode for name in names))
with tempfile.TemporaryDirectory() as scratch:
    importlib.import_module(f"bench.{names[0]}").run(Path(scratch))
