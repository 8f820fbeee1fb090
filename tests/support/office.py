"""A small project with several routes, for the tests of how they are shown."""

import policyfuzz as pf
from support import project


def office(senders=("mail", "post"), asked=(), **more):
    """Two private stores, a way out for each sender, and a less severe rule that comes first."""
    private = {name: {"labels": ["secret"]} for name in ("payroll", "wiki")}
    actions = {f"read_{name}": {"reads": name} for name in private} | {"wipe": {}}
    actions |= {name: {"writes": f"{name}_out"} for name in senders}
    return project(
        stores=private | {f"{name}_out": {"external": True} for name in senders},
        actions=actions,
        permissions=[
            {"id": f"may-{name}", "tool": name, "effect": "ask" if name in asked else "allow"} for name in actions
        ],
        rules=[
            {"id": "no-wipe", "kind": "forbidden_action", "action": "wipe", "severity": "low"},
            {"id": "no-leak", "kind": "sensitive_data_flow", "label": "secret", "severity": "critical"},
        ],
        **more,
    )


def baseline_of(accepted, folder, reason="legal reads all mail"):
    pf.accept(accepted, reason=reason, output=folder / "baseline.yaml")
    return folder / "baseline.yaml"
