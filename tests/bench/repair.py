"""Repairs of realistic projects; and repair by removals, beside a plain check and beside Policy Lab."""

import json
from pathlib import Path

from bench import peers
from bench.importing import LISTS, reviewed_draft
from bench.measure import command, table, write_family

FIXTURES = Path(__file__).parents[2] / "fixtures"


def _lab(folder):
    from ifixai import policy_lab as lab

    if not (folder / "policy.json").exists():
        return "cannot say it"
    try:
        bundle = lab.create_exploration_bundle(*peers.lab_inputs(folder))
        return lab.search_repairs(bundle, max_removals=2, max_candidates=256, transition_budget=2_000_000).status
    except ValueError:
        return "refuses it"


def _rows(scratch):
    for family, size, leaky in (("tickets", 6, True), ("tickets", 16, True), ("cover", 4, False)):
        folder = write_family(scratch, family, size, leaky)
        plain = min(command(folder, "test").cpu for _ in range(3))
        repair = command(folder, "repair", "--edits", "remove", "--output", "repaired").cpu
        found = json.loads((folder / "repaired/repair.json").read_text())
        name = f"{family} {size}{' `--leaky`' * leaky}"
        yield name, len(found["edits"]), found["minimal"], repair, plain, repair / plain, _lab(folder)


def _repaired(scratch, name, *arguments):
    output = scratch / "".join(filter(str.isalnum, name))
    ran = command(scratch, "repair", *arguments, "--output", output)
    found = json.loads((output / "repair.json").read_text())
    outcomes = [job["outcome"] for job in found["jobs"].values()]
    jobs = ", ".join(f"{outcomes.count(each)} {each}" for each in ("runs", "prompts", "refused")) if outcomes else "-"
    return name, found["status"], len(found["edits"]), found["cost"]["loses_work"], jobs, ran.cpu, ran.megabytes


def _realistic_rows(scratch):
    if LISTS.exists():
        servers = ("github", "filesystem", "slack", "fetch", "postgres")
        five = reviewed_draft(scratch / "five", [LISTS / f"{name}.json" for name in servers])
        yield _repaired(scratch, "five servers", five)
        yield _repaired(scratch, "five servers, `--jobs`", five, "--jobs", FIXTURES / "tools/everyday-jobs.yaml")
    for ranking in ("work", "edits"):
        yield _repaired(scratch, f"retail, `--keep {ranking}`", FIXTURES / "retail", "--keep", ranking)


def run(scratch):
    table(["Project", "Status", "Edits", "Loses work", "Jobs", "CPU (s)", "MB"], _realistic_rows(scratch))
    table(["Project", "Removals", "Minimal", "Repair (s)", "Check (s)", "Ratio", "Policy Lab"], _rows(scratch))
