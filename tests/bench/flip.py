"""A warm flip in the workbench: from changing a cell until every widget holds its redraw. No browser is timed."""

import time
from pathlib import Path
from statistics import median

from support.widgets import cells, named, settle, tab

import policyfuzz as pf
from bench.importing import LISTS, reviewed_draft
from bench.measure import table

CASES = Path(__file__).parents[2] / "fixtures" / "cases"


def _one_cell_of_each_page(bench):
    while True:
        yield cells(bench)[0]
        if (turn := named(tab(bench, "Matrix"), "Next")[0]).disabled:
            return
        turn.click()


def _flips(project, choose):
    """Elapsed and CPU milliseconds for each change of each cell. Each is timed once: a repeat would be cached."""
    bench = project.workbench()
    settle(bench)  # the first check is the cold one
    for cell in choose(bench):
        for effect in [each for each in cell.options if each != cell.value]:
            started, cpu = time.perf_counter(), time.process_time()
            cell.value = effect
            settle(bench)
            yield (time.perf_counter() - started) * 1000, (time.process_time() - cpu) * 1000
            assert bench._session.known.failure is None and bench.project.spec != project.spec
            bench.undo()
            settle(bench)
    bench.close()


def _row(name, flips):
    elapsed, cpu = zip(*flips, strict=True)
    return name, len(elapsed), *(round(summary(times)) for times in (elapsed, cpu) for summary in (median, max))


def _rows(scratch):
    cases = (pf.load(path) for path in sorted(CASES.iterdir()) if path.is_dir())
    yield _row("`fixtures/cases/`", (flip for project in cases for flip in _flips(project, cells)))
    if LISTS.exists():
        project = pf.load(reviewed_draft(scratch / "agent", sorted(LISTS.glob("*.json"))))
        yield _row(f"{len(project.spec.model.tools)} real tools", _flips(project, _one_cell_of_each_page))


def run(scratch):
    table(["Projects", "Flips", "Median (ms)", "Slowest (ms)", "Median CPU (ms)", "Most CPU (ms)"], _rows(scratch))
