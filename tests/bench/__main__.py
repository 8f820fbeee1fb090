"""Run benchmarks and print Markdown tables: python scripts/dev.py bench [NAME...]"""

import importlib
import sys
import tempfile
from pathlib import Path

NAMES = ("explicit", "repair", "scale", "importing", "flip")

with tempfile.TemporaryDirectory() as scratch:
    for name in sys.argv[1:] or NAMES:
        if name not in NAMES:
            sys.exit(f"choose from: {', '.join(NAMES)}")
        importlib.import_module(f"bench.{name}").run(Path(scratch))
