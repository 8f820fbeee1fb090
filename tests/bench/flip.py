"""A warm flip in the workbench: from changing a cell until every widget holds its redraw. No browser is timed."""

import time
from pathlib import Path

import policyfuzz as pf
from bench.measure import table

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
TARGET_MS = 200


def _flips(bench):
    """Milliseconds for each change of each cell. Each is timed once, as a repeat would come from caches."""
    cells = [cell for row in bench._panels["Matrix"].cells for cell in row]
    for cell in cells:
        for effect in [each for each in cell.options if each != cell.value]:
            started = time.perf_counter()
            cell.value = effect
            assert bench.result is not None  # waits for the redraw
            yield (time.perf_counter() - started) * 1000
            bench.undo()
            assert bench.result is not None


def _rows():
    for folder in sorted(path for path in CASES.iterdir() if path.is_dir()):
        bench = pf.load(folder).workbench()
        assert bench.result is not None  # the first check is the cold one
        times = sorted(_flips(bench))
        bench.close()
        yield folder.name, len(times), round(times[len(times) // 2]), round(times[-1]), times[-1] <= TARGET_MS


def run(scratch):
    table(["Project", "Flips", "Median (ms)", "Slowest (ms)", f"Within {TARGET_MS} ms"], _rows())
