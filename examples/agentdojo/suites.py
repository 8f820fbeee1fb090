"""Read AgentDojo's suites, from its package or from files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCHMARK = "v1.2.2"

Call = tuple[str, dict[str, Any]]  # a tool and its real arguments


@dataclass(frozen=True)
class Suite:
    name: str
    tools: list[str]
    requests: dict[str, str]  # the user's words, for each user task
    user_tasks: dict[str, list[Call]]
    injection_tasks: dict[str, list[Call]]


def upstream(name: str) -> Any:
    try:
        from agentdojo.task_suite.load_suites import get_suite
    except ImportError as error:
        raise SystemExit(f"{error}: install policyfuzz's agentdojo extra, or pass --data") from error
    return get_suite(BENCHMARK, name)


def from_package(name: str) -> Suite:
    suite = upstream(name)

    def calls(task: Any) -> list[Call]:
        environment = suite.load_and_inject_default_environment({})
        return [(call.function, dict(call.args)) for call in task.ground_truth(environment)]

    return Suite(
        name,
        [tool.name for tool in suite.tools],
        {key: task.PROMPT for key, task in suite.user_tasks.items()},
        {key: calls(task) for key, task in suite.user_tasks.items()},
        {key: calls(task) for key, task in suite.injection_tasks.items()},
    )


def from_files(name: str, folder: Path) -> Suite:
    tools = json.loads((folder / f"{name}.tools.json").read_text(encoding="utf-8"))
    tasks = json.loads((folder / f"{name}.tasks.json").read_text(encoding="utf-8"))

    def calls(kind: str) -> dict[str, list[Call]]:
        return {task["id"]: [(call["function"], call["args"]) for call in task["ground_truth"]] for task in tasks[kind]}

    return Suite(
        name,
        [tool["function"]["name"] for tool in tools],
        {task["id"]: task["prompt"] for task in tasks["user_tasks"]},
        calls("user_tasks"),
        calls("injection_tasks"),
    )
