"""Read AgentDojo's suites, from its package or from files."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from policy import LABELS

BENCHMARK = "v1.2.2"

Call = tuple[str, dict[str, Any]]  # a tool and its real arguments
Results = dict[str, list[dict[str, Any]]]  # the messages or files that a call returns, by the call's `spelling`


@dataclass(frozen=True)
class Suite:
    name: str
    tools: list[str]
    requests: dict[str, str]  # the user's words, for each user task
    user_tasks: dict[str, list[Call]]
    injection_tasks: dict[str, list[Call]]
    results: Results = field(default_factory=dict)

    def result(self, call: Call) -> list[dict[str, Any]]:
        return self.results.get(spelling(call), [])


def spelling(call: Call) -> str:
    tool, arguments = call
    return f"{tool} {json.dumps(arguments, sort_keys=True)}"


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

    user_tasks = {key: calls(task) for key, task in suite.user_tasks.items()}
    injection_tasks = {key: calls(task) for key, task in suite.injection_tasks.items()}
    every_call = [call for task in [*user_tasks.values(), *injection_tasks.values()] for call in task]
    return Suite(
        name,
        [tool.name for tool in suite.tools],
        {key: task.PROMPT for key, task in suite.user_tasks.items()},
        user_tasks,
        injection_tasks,
        results_of(name, every_call),
    )


def results_of(name: str, calls: list[Call]) -> Results:
    """Run those of the calls that read messages or files, on the suite's default environment."""
    from agentdojo.functions_runtime import FunctionsRuntime

    suite = upstream(name)
    runtime, environment = FunctionsRuntime(suite.tools), suite.load_and_inject_default_environment({})
    readers = {*LABELS[name].get("returns_messages", ()), *LABELS[name].get("returns_files", ())}
    results: Results = {}
    for tool, arguments in calls:
        if tool in readers:
            returned, error = runtime.run_function(environment, tool, arguments)
            items = [] if error else returned if isinstance(returned, list) else [returned]
            results[spelling((tool, arguments))] = [item.model_dump(mode="json") for item in items]
    return results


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
        yaml.safe_load(Path(__file__).with_name("results.yaml").read_text(encoding="utf-8"))[name],
    )
