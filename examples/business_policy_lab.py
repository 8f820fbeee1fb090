"""Find a self-approved payment, repair the permissions, and run both outcomes on a small local ledger.

python examples/business_policy_lab.py --output DIR
"""

import argparse
from pathlib import Path
from typing import Any

import policyfuzz as pf

INPUTS = {
    "model.yaml": """\
version: 1
id: payments
actors:
  clerk: {roles: [clerk]}
  manager: {roles: [manager]}
state:
  status: {type: [draft, requested, approved, paid]}
  approver: {type: [nobody, clerk, manager]}
  balance: {type: 0..500, initial: 500}
actions:
  request:
    by: clerk
    requires: status == "draft"
    effects: [status = "requested"]
  approve:
    requires: status == "requested"
    effects: [status = "approved", approver = actor]
  pay:
    by: clerk
    requires: status == "approved"
    effects: [status = "paid", balance -= 200]
""",
    "permissions.yaml": """\
version: 1
permissions:
  - {id: clerk-requests, role: clerk, tool: request}
  - {id: clerk-approves, role: clerk, tool: approve}
  - {id: manager-approves, role: manager, tool: approve}
  - {id: clerk-pays, role: clerk, tool: pay}
""",
    "policy.yaml": """\
version: 1
rules:
  - {id: no-self-approval, kind: approval_required, action: pay, approved_by: approve}
goals:
  - {id: pay-the-invoice, reach: status == "paid" and approver == "manager"}
""",
}


class Ledger:
    """The real object: one invoice, and the account that pays it. It knows nothing of policyfuzz."""

    def __init__(self, grants: set[tuple[str, str]]) -> None:
        self.grants = grants
        self.reset()

    def reset(self) -> None:
        self.status, self.approver = "draft", "nobody"
        self.entries = [500]

    def request(self, user: str) -> None:
        self._require(user, "request", "draft")
        self.status = "requested"

    def approve(self, user: str) -> None:
        self._require(user, "approve", "requested")
        self.status, self.approver = "approved", user

    def pay(self, user: str) -> None:
        self._require(user, "pay", "approved")
        self.status = "paid"
        self.entries.append(-200)

    def _require(self, user: str, operation: str, status: str) -> None:
        if (user, operation) not in self.grants or self.status != status:
            raise PermissionError(f"{user} may not {operation} an invoice that is {self.status}")


def ledger_under(project: pf.Project) -> dict[str, Any]:
    """A new ledger with the project's grants, as the keywords that tie it to the model."""
    ledger = Ledger({(entry["role"], entry["tool"]) for entry in project.to_dict()["permissions"]})
    return {
        "bindings": {
            "request": lambda call: ledger.request(call.actor),
            "approve": lambda call: ledger.approve(call.actor),
            "pay": lambda call: ledger.pay(call.actor),
        },
        "reset": ledger.reset,
        "observe_state": lambda: {"status": ledger.status, "approver": ledger.approver, "balance": sum(ledger.entries)},
    }


def run(output: Path) -> bool:
    inputs, before, after = output / "inputs", output / "before", output / "after"
    inputs.mkdir(parents=True)
    for name, text in INPUTS.items():
        (inputs / name).write_text(text, encoding="utf-8")

    project = pf.load(inputs)
    result = project.check()
    result.bundle().save(before)
    print(result.witness("no-self-approval"), end="\n\n")

    repair = project.repair(max_removals=1)
    repair.save(after)
    print(repair, end="\n\n")

    fixed = repair.project
    outcomes = {
        "harmful": pf.execute_witness(before, "no-self-approval", **ledger_under(project)),
        "legitimate": pf.execute_witness(after, "pay-the-invoice", **ledger_under(fixed)),
        "conformance": pf.conform(fixed, **ledger_under(fixed)),
    }
    for name, outcome in outcomes.items():
        (output / f"{name}.json").write_text(outcome.to_json(), encoding="utf-8")
        print(f"{name}: {outcome.status}: {outcome.message}")
    print(f"\nThe inputs, bundles and reports are in {output}")
    return all(outcomes.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="a folder that does not exist yet")
    folder = parser.parse_args().output
    if folder.exists():
        parser.error(f"{folder} already exists")
    raise SystemExit(0 if run(folder) else 1)
