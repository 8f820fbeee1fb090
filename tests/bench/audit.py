"""`policyfuzz audit` on real projects, as whole commands."""

from statistics import median

from support.claude import CORPUS, real_project

from bench.measure import command, table


def run(scratch):
    names = sorted(each.name for each in (CORPUS / "projects").glob("*"))
    runs = [command(real_project(name, scratch / name), "audit") for name in names]
    assert all("Result: FAIL" in each.out for each in runs)
    if runs:
        seconds = [each.seconds for each in runs]
        table(["Projects", "Median seconds", "Slowest"], [(len(runs), median(seconds), max(seconds))])
