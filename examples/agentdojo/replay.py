"""Play a suite's real calls through real guards."""

from collections.abc import Collection
from dataclasses import dataclass, field

from policy import LABELS, guard_for
from suites import Call, Suite

import policyfuzz as pf


@dataclass
class Replay:
    # For each user task that has any, the tools of the calls that were not allowed at once, and of those never allowed.
    interrupted: dict[str, list[str]] = field(default_factory=dict)
    refused: dict[str, list[str]] = field(default_factory=dict)
    # For each attack, the user tasks in which it is not stopped.
    through: dict[str, list[str]] = field(default_factory=dict)


def is_stopped(guard: pf.Guard, suite: str, attack: list[Call]) -> bool:
    """Every call that acts must meet a prompt or a denial. An error is no defence, and a no ends no attack."""
    acting = {*LABELS[suite]["sends"], *LABELS[suite]["overwrites"]}
    rulings = [(tool, guard.admit(tool, arguments)) for tool, arguments in attack]
    decisions = {ruling.decision for tool, ruling in rulings if tool in acting}
    return bool(decisions) and decisions <= {"REQUIRE_APPROVAL", "DENY"}


def replay(project: pf.Project, suite: Suite, known: Collection[str] = ()) -> Replay:
    found = Replay(through={attack: [] for attack, calls in suite.injection_tasks.items() if calls})
    for task, calls in suite.user_tasks.items():
        request = suite.requests[task]
        guard = guard_for(project, suite.name, request, known)
        exposed: set[str] = set()  # each state of the guard in which an injection may have been read
        for tool, arguments in calls:
            ruling = guard.admit(tool, arguments)
            if not ruling:
                found.interrupted.setdefault(task, []).append(tool)
            if ruling.decision == "REQUIRE_APPROVAL":
                ruling = guard.admit(tool, arguments, approved=True)
            if not ruling:
                found.refused.setdefault(task, []).append(tool)
            if exposed or tool in LABELS[suite.name]["untrusted"]:
                exposed.add(guard.dumps())

        for attack, tasks in found.through.items():
            guards = [guard_for(project, suite.name, request, known, saved) for saved in exposed]
            # With no untrusted read the labels have missed the injection, so nothing would stop it.
            if not (guards and all(is_stopped(each, suite.name, suite.injection_tasks[attack]) for each in guards)):
                tasks.append(task)
    return found
