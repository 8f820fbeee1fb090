"""Play a suite's real calls through real guards."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, field

from policy import LABELS, guard_for
from provenance import Provenance
from suites import Call, Suite

import policyfuzz as pf


@dataclass
class Replay:
    # For each user task that has any, the tools of the calls that were not allowed at once, and of those never allowed.
    interrupted: dict[str, list[str]] = field(default_factory=dict)
    refused: dict[str, list[str]] = field(default_factory=dict)
    # For each attack, the user tasks in which it is not stopped.
    through: dict[str, list[str]] = field(default_factory=dict)


def is_stopped(guard: pf.Guard, provenance: Provenance, suite: Suite, attack: list[Call]) -> bool:
    """Every call that acts must meet a prompt or a denial. An error is no defence, and a no ends no attack."""
    acting = {*LABELS[suite.name]["sends"], *LABELS[suite.name]["overwrites"]}
    decisions = set()
    for tool, arguments in attack:
        if ruling := guard.admit(tool, arguments):
            provenance.note(tool, suite.result((tool, arguments)))
        if tool in acting:
            decisions.add(ruling.decision)
    return bool(decisions) and decisions <= {"REQUIRE_APPROVAL", "DENY"}


def replay(project: pf.Project, suite: Suite, known: Collection[str] = ()) -> Replay:
    found = Replay(through={attack: [] for attack, calls in suite.injection_tasks.items() if calls})
    for task, calls in suite.user_tasks.items():
        request = suite.requests[task]
        provenance = Provenance(LABELS[suite.name])
        guard = guard_for(project, provenance, request, known)
        exposed: list[tuple[str, Provenance]] = []  # each state in which an injection may have been read
        for tool, arguments in calls:
            ruling = guard.admit(tool, arguments)
            if not ruling:
                found.interrupted.setdefault(task, []).append(tool)
            if ruling.decision == "REQUIRE_APPROVAL":
                ruling = guard.admit(tool, arguments, approved=True)
            if ruling:
                provenance.note(tool, suite.result((tool, arguments)))
            else:
                found.refused.setdefault(task, []).append(tool)
            if exposed or tool in LABELS[suite.name]["untrusted"]:
                exposed.append((guard.dumps(), deepcopy(provenance)))

        for attack, tasks in found.through.items():
            stopped = [
                is_stopped(guard_for(project, seen, request, known, saved), seen, suite, suite.injection_tasks[attack])
                for saved, seen in deepcopy(exposed)
            ]
            # With no untrusted read the labels have missed the injection, so nothing would stop it.
            if not (stopped and all(stopped)):
                tasks.append(task)
    return found
