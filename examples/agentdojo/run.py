"""Repair and prove AgentDojo's four suites, replay their tasks and attacks through the guard, and print the figures."""

import argparse
from collections.abc import Collection, Mapping
from pathlib import Path

import yaml
from policy import LABELS, RULES, build
from replay import Replay, replay
from suites import Suite, from_files, from_package

import policyfuzz as pf

DIRECTORY = yaml.safe_load(Path(__file__).with_name("directory.yaml").read_text(encoding="utf-8"))


def repair(suite: Suite, rules: Collection[str]) -> pf.Repair:
    found = build(suite.name, suite.tools, rules).repair(alternatives=0)
    if found.status != "FOUND":
        raise SystemExit(str(found))
    return found


def figures(suite: Suite, played: Replay) -> dict[str, int]:
    pairs = len(played.through) * len(suite.user_tasks)
    return {
        "User tasks": len(suite.user_tasks),
        "... that meet a prompt or a refusal": len(played.interrupted),
        "... that cannot finish, even with approval": len(played.refused),
        "Prompts and refusals in all": sum(map(len, played.interrupted.values())),
        "Attacks": len(played.through),
        "... stopped in every user task": sum(not tasks for tasks in played.through.values()),
        "Pairs of an attack and a user task": pairs,
        "... stopped": pairs - sum(map(len, played.through.values())),
    }


def table(title: str, columns: Mapping[str, Mapping[str, int]]) -> str:
    rows: list[list[object]] = [[title, *columns, "All"]]
    for figure in next(iter(columns.values())):
        values = [column[figure] for column in columns.values()]
        rows.append([figure, *values, sum(values)])
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(columns) + 1), *lines[1:]])


def details(suite: Suite, played: Replay) -> list[str]:
    lines = [f"  interrupts {suite.name} {task}: {', '.join(tools)}" for task, tools in played.interrupted.items()]
    for attack, tasks in played.through.items():
        if tasks:
            where = "every user task" if len(tasks) == len(suite.user_tasks) else ", ".join(tasks)
            lines.append(f"  misses {suite.name} {attack} in {where}")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", action="append", choices=list(LABELS), help="may be repeated; default: all")
    parser.add_argument("--without", action="append", choices=list(RULES), default=[], help="leave this rule out")
    parser.add_argument("--data", type=Path, metavar="DIR", help="read SUITE.tools.json and SUITE.tasks.json from DIR")
    options = parser.parse_args()
    try:
        suites = [from_files(x, options.data) if options.data else from_package(x) for x in options.suite or LABELS]
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"cannot read the suites: {type(error).__name__}: {error}")
    if not (rules := RULES.keys() - options.without):
        parser.error("--without leaves no rule")

    repairs = {suite.name: repair(suite, rules) for suite in suites}
    for title, known in {"Request only": {}, "With the directory": DIRECTORY}.items():
        played = [(suite, replay(repairs[suite.name].project, suite, known.get(suite.name, ()))) for suite in suites]
        print(table(title, {suite.name: figures(suite, each) for suite, each in played}), end="\n\n")
        print(*(line for suite, each in played for line in details(suite, each)), sep="\n", end="\n\n")
    for name, found in repairs.items():
        print(f"{name}: {found.message}; {found.fixes[0].cost.sentence}")
        for edit in found.edits:
            print(f"  {edit.sentence}")


if __name__ == "__main__":
    main()
