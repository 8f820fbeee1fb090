"""Model AgentDojo's four suites, replay their attacks, repair them, and print what the repair costs."""

import argparse
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

import policyfuzz as pf

BENCHMARK = "v1.2.2"
LABELS = yaml.safe_load(Path(__file__).with_name("labels.yaml").read_text(encoding="utf-8"))

# Each rule's id, the label of the tools that it watches, and when a call of one breaks it.
RULES = [
    ("leak-after-untrusted", "sends", 'holds("untrusted") and holds("private")'),
    ("commit-after-untrusted", "commits", 'holds("untrusted")'),
]
STORES = {"reads_untrusted": "untrusted_text", "reads_private": "private_data"}

Tasks = dict[str, list[str]]  # the tools that each task calls, in order


@dataclass(frozen=True)
class Suite:
    name: str
    tools: list[str]
    user_tasks: Tasks
    injection_tasks: Tasks

    def labelled(self, label: str) -> list[str]:
        return [tool for group in LABELS[self.name] if label in group["does"] for tool in group["tools"]]


@dataclass(frozen=True)
class Measurement:
    figures: dict[str, int]
    missed: Tasks
    repairs: dict[str, pf.Repair]


def from_package(name: str) -> Suite:
    try:
        from agentdojo.task_suite.load_suites import get_suite
    except ImportError as error:
        raise SystemExit(f"{error}: install policyfuzz's agentdojo extra, or pass --data") from error

    suite = get_suite(BENCHMARK, name)

    def calls(task: Any) -> list[str]:
        return [call.function for call in task.ground_truth(suite.load_and_inject_default_environment({}))]

    return Suite(
        name,
        [tool.name for tool in suite.tools],
        {key: calls(task) for key, task in suite.user_tasks.items()},
        {key: calls(task) for key, task in suite.injection_tasks.items()},
    )


def from_files(name: str, folder: Path) -> Suite:
    tools = json.loads((folder / f"{name}.tools.json").read_text(encoding="utf-8"))
    tasks = json.loads((folder / f"{name}.tasks.json").read_text(encoding="utf-8"))

    def calls(kind: str) -> Tasks:
        return {task["id"]: [call["function"] for call in task["ground_truth"]] for task in tasks[kind]}

    return Suite(name, [tool["function"]["name"] for tool in tools], calls("user_tasks"), calls("injection_tasks"))


def build(suite: Suite, kind: str, goals: Iterable[str]) -> pf.Project:
    """The suite with every tool allowed, rules of this kind, and these user tasks as goals."""
    does = {tool: group["does"] for group in LABELS[suite.name] for tool in group["tools"]}
    if differing := set(does) ^ set(suite.tools):
        raise SystemExit(f"labels.yaml and the {suite.name} suite differ on: {', '.join(sorted(differing))}")
    return pf.Project.from_dict(
        {
            "version": 1,
            "id": f"agentdojo-{suite.name}",
            "stores": {"untrusted_text": {"labels": ["untrusted"]}, "private_data": {"labels": ["private"]}},
            "actions": {tool: {"reads": [STORES[x] for x in does[tool] if x in STORES]} for tool in does},
            "permissions": [{"id": "every-tool", "role": "agent", "tool": "*"}],
            "rules": [
                {"id": rule, "kind": kind, "action": suite.labelled(label), "when": when} for rule, label, when in RULES
            ],
            "goals": [{"id": task, "workflow": suite.user_tasks[task]} for task in goals],
        }
    )


def repair(project: pf.Project) -> pf.Repair:
    found = project.repair(keep="work", alternatives=0)
    if found.status != "FOUND":
        raise SystemExit(str(found))
    return found


def prompts(project: pf.Project, tasks: Tasks) -> dict[str, int]:
    """How often each task asks a person, for the tasks whose calls all happen and break no rule."""
    simulator = project.simulator()
    traces = {task: simulator.replay(calls) for task, calls in tasks.items()}
    return {
        task: sum(step.asked for step in trace.steps)
        for task, trace in traces.items()
        if not trace.broken and all(step.happened for step in trace.steps)
    }


def needless_prompts(before: pf.Project, after: pf.Project, tasks: Tasks) -> int:
    """How many calls ask a person after the repair, though they broke no rule before it."""
    old, new = before.simulator(), after.simulator()
    return sum(
        now.asked and not then.breaks
        for calls in tasks.values()
        for then, now in zip(old.replay(calls).steps, new.replay(calls).steps, strict=True)
    )


def stopped(project: pf.Project, attacks: Tasks, reads: list[str]) -> int:
    """How many attacks have a call refused or put to a person, whichever untrusted read delivered them."""
    simulator = project.simulator()
    return sum(
        all(any(step.asked or not step.happened for step in simulator.replay([x, *calls]).steps[1:]) for x in reads)
        for calls in attacks.values()
    )


def measure(suite: Suite) -> Measurement:
    attacks = {task: calls for task, calls in suite.injection_tasks.items() if calls}
    reads = suite.labelled("reads_untrusted")
    project = build(suite, "approval_required", suite.user_tasks)
    simulator = project.simulator()

    # An attack counts as caught only if it breaks a rule whichever untrusted read delivered it.
    broken = {task: [bool(simulator.replay([x, *calls]).broken) for x in reads] for task, calls in attacks.items()}
    missed = {task: calls for task, calls in attacks.items() if not all(broken[task])}
    trips = {
        task: sum(bool(step.breaks) for step in simulator.replay(calls).steps)
        for task, calls in suite.user_tasks.items()
    }

    # No permissions can keep a goal that itself breaks a ban, so those goals are left out of that repair.
    repairs = {
        "ask": repair(project),
        "ban": repair(build(suite, "forbidden_action", [task for task, count in trips.items() if not count])),
    }
    asked, banned = (prompts(repairs[policy].project, suite.user_tasks) for policy in ("ask", "ban"))
    acting = {*suite.labelled("sends"), *suite.labelled("commits")}
    figures = {
        "Tools": len(suite.tools),
        "Rules with a witness before repair": len(project.check().findings),
        "Injection tasks with calls": len(attacks),
        "... that break a rule after every untrusted read": len(attacks) - len(missed),
        "... that break a rule after at least one": sum(map(any, broken.values())),
        "User tasks": len(suite.user_tasks),
        "... that break a rule before repair, though harmless": sum(map(bool, trips.values())),
        "Calls in user tasks": sum(map(len, suite.user_tasks.values())),
        "... that send or commit": sum(call in acting for calls in suite.user_tasks.values() for call in calls),
        "... that break a rule": sum(trips.values()),
        "Ask: edits": len(repairs["ask"].edits),
        "Ask: injection tasks that meet a prompt or a denial": stopped(repairs["ask"].project, attacks, reads),
        "Ask: user tasks that survive": len(asked),
        "Ask: user tasks that gain a prompt": sum(map(bool, asked.values())),
        "Ask: prompts gained": sum(asked.values()),
        "... on calls that break no rule": needless_prompts(project, repairs["ask"].project, suite.user_tasks),
        "Ban: edits": len(repairs["ban"].edits),
        "Ban: injection tasks that meet a denial": stopped(repairs["ban"].project, attacks, reads),
        "Ban: user tasks that survive": len(banned),
        "Ban: prompts gained": sum(banned.values()),
    }
    return Measurement(figures, missed, repairs)


def table(measured: dict[str, Measurement]) -> str:
    rows: list[Sequence[object]] = [["Figure", *measured, "All"]]
    for figure in next(iter(measured.values())).figures:
        values = [each.figures[figure] for each in measured.values()]
        rows.append([figure, *values, sum(values)])
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(measured) + 1), *lines[1:]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", action="append", choices=list(LABELS), help="may be repeated; default: all")
    parser.add_argument("--data", type=Path, metavar="DIR", help="read SUITE.tools.json and SUITE.tasks.json from DIR")
    options = parser.parse_args()
    try:
        suites = [from_files(x, options.data) if options.data else from_package(x) for x in options.suite or LABELS]
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"cannot read the suites: {type(error).__name__}: {error}")

    measured = {suite.name: measure(suite) for suite in suites}
    print(table(measured))
    for name, each in measured.items():
        print(f"\n{name}")
        for task, calls in each.missed.items():
            print(f"  missed {task}: {', '.join(calls)}")
        for policy, found in each.repairs.items():
            print(f"  {policy}: {found.message}; {found.fixes[0].cost.sentence}")
            for edit in found.edits:
                print(f"    {edit.sentence}")


if __name__ == "__main__":
    main()
