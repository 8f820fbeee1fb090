"""Repair by removals, beside a plain check of the same project and beside Policy Lab."""

import json

from bench import peers
from bench.measure import command, table, write_family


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
        plain = min(command(folder, "test").seconds for _ in range(3))
        repair = command(folder, "repair", "--edits", "remove", "--output", "repaired").seconds
        found = json.loads((folder / "repaired/repair.json").read_text())
        name = f"{family} {size}{' `--leaky`' * leaky}"
        yield name, len(found["edits"]), found["minimal"], repair, plain, repair / plain, _lab(folder)


def run(scratch):
    table(["Project", "Removals", "Minimal", "Repair (s)", "Check (s)", "Ratio", "Policy Lab"], _rows(scratch))
