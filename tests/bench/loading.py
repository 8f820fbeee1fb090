"""Loading alone, at two sizes ten times apart, to show that it grows linearly."""

import json
from functools import partial

import policyfuzz as pf
from bench.measure import best_of, table
from policyfuzz.documents.writer import to_yaml


def project(tools):
    """Each tool has arguments, a resource, state, a store and a permission; every tenth has a budget and a rule."""
    numbers = range(tools)
    return {
        "version": 1,
        "types": {"customer": ["alice", "bob"]},
        "state": {f"done_{i}": {"type": "bool", "per": "customer"} for i in numbers},
        "stores": {f"store_{i}": {"labels": ["private"]} for i in numbers},
        "actions": {
            f"app_{i}_pay": {
                "args": {"to": "customer", "amount": "1..500"},
                "resource": f"app/{i}/{{to}}",
                "requires": f"not done_{i}[to]",
                "effects": f"done_{i}[to] = true",
                "reads": f"store_{i}",
            }
            for i in numbers
        },
        "permissions": [{"tool": f"app_{i}_*", "resource": f"app/{i}/*", "when": "amount <= 60"} for i in numbers],
        "budgets": [{"tool": f"app_{i}_*", "limit": 100, "charge": "amount"} for i in numbers[::10]],
        "rules": [
            {"id": f"r{i}", "kind": "cumulative_limit", "action": f"app_{i}_pay", "field": "amount", "limit": 100}
            for i in numbers[::10]
        ],
    }


def run(scratch):
    def row(tools, form, write):
        path = scratch / f"loading-{tools}.{form.lower()}"
        path.write_text(write(project(tools)), encoding="utf-8")
        return tools, form, path.stat().st_size // 1000, best_of(3, partial(pf.load, path))[0]

    forms = {"YAML": to_yaml, "JSON": json.dumps}
    rows = (row(tools, form, write) for form, write in forms.items() for tools in (300, 3000))
    table(["Tools", "Format", "kB", "Seconds to load"], rows)
