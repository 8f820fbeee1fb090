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


def cedar_rows(scratch):
    """A permit and a forbid for each tool."""
    for count in (100, 1000):
        actions = {f"pay_{i}": {"args": {"amount": "1..5000", "mode": ["slow", "fast"]}} for i in range(count // 2)}
        rule = {"id": "r", "kind": "forbidden_action", "action": "pay_0"}
        model, path = pf.Project.from_dict({"version": 1, "actions": actions, "rules": [rule]}), scratch / "p.cedar"
        tests = {"permit": "context.input.amount <= 60", "forbid": 'context.input.mode == "fast"'}
        scopes = [f'(principal, action == Action::"{name}", resource)' for name in actions]
        path.write_text("".join(f"{word} {scope} when {{ {tests[word]} }};\n" for scope in scopes for word in tests))
        yield count, best_of(3, partial(model.with_permissions, path))[0]


def run(scratch):
    def row(tools, form, write):
        path = scratch / f"loading-{tools}.{form.lower()}"
        path.write_text(write(project(tools)), encoding="utf-8")
        return tools, form, path.stat().st_size // 1000, best_of(3, partial(pf.load, path))[0]

    forms = {"YAML": to_yaml, "JSON": json.dumps}
    rows = (row(tools, form, write) for form, write in forms.items() for tools in (300, 3000))
    table(["Tools", "Format", "kB", "Seconds to load"], rows)
    table(["Cedar policies", "Seconds to load"], cedar_rows(scratch))
