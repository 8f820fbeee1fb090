"""Import a live agent of any known framework, and test that it still fits its saved project."""

from __future__ import annotations

import importlib
import inspect
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from policyfuzz.base.errors import DriftError, UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.base.journal import recover
from policyfuzz.base.text import printable
from policyfuzz.drafting.agents.drafts import new_team_draft, updated_team_draft
from policyfuzz.drafting.agents.drift import drift
from policyfuzz.drafting.agents.sketch import AgentSketch, ToolSketch
from policyfuzz.drafting.agents.team import ONLY_ACTOR, Team
from policyfuzz.drafting.draft import Draft, open_draft, with_asked_prompt
from policyfuzz.formats.project_files import RECORD
from policyfuzz.formats.tools import read_tools
from policyfuzz.language.prompt_authors import Author
from policyfuzz.language.spec import Spec
from policyfuzz.project import Project, load

# From the package that an object's class comes from, to ours that reads it. Each has `reading.read(thing)`, which gives
# the sketches of the agents that an agent or a tool leads to. The first is of the thing itself.
_FRAMEWORKS = {
    "agents": "openai_agents",
    "langchain": "langchain",
    "langchain_core": "langchain",
    "langgraph": "langchain",
    "pydantic_ai": "pydantic_ai",
}
_EXPECTED = "give an agent of OpenAI Agents, LangChain or Pydantic AI, or a list of its tools or of typed functions"


def import_agent(
    agent_or_tools: object,
    *,
    servers: Mapping[str, Any] | None = None,
    output: PathLike | None = None,
    update: bool = False,
    prompt: Author | None = None,
    principal: str | None = None,
) -> Draft:
    """Draft a project from an agent, from its tool objects or from plain typed functions. None of them is run.

    Args:
        agent_or_tools: An agent of OpenAI Agents, LangChain or Pydantic AI, one tool, or a list of tools.
        servers: The tool list of each MCP server that the agent uses, by name, as `import_tools` takes them.
        output: A new folder to write, or with `update` an earlier draft whose edits are kept.
        update: Bring the draft in `output` up to date.
        prompt: Who writes the agent's prompt: "anyone", "customer" or "owner". A new draft assumes anyone, and an
            update keeps what the draft has.
        principal: For a customer, the argument that names them.
    """
    if update and output is None:
        raise UsageError("update needs the folder of the earlier draft as its output")
    if update and output is not None:
        recover(Path(output))
        earlier = open_draft(output)
        draft = updated_team_draft(earlier, _team(agent_or_tools, servers, earlier.spec))
    else:
        draft = new_team_draft(_team(agent_or_tools, servers, None))
    draft = with_asked_prompt(draft, prompt, principal, is_new=not update)
    if output is None:
        return draft
    draft.save(output)
    return replace(open_draft(output), warnings=draft.warnings, changes=draft.changes)


def assert_no_drift(
    agent_or_tools: object, project: PathLike | Draft | Project, *, servers: Mapping[str, Any] | None = None
) -> None:
    """Raise `DriftError` if the agent's tools, approvals or limits differ from those of its saved project.

    Give the folder that `import_agent` wrote. For any other project, only the tools, their arguments and the agent's
    approval flags can be compared. `servers` is as for `import_agent`.
    """
    __tracebackhide__ = True  # pytest then points at the user's line
    if isinstance(project, str | os.PathLike):
        project = open_draft(project) if Path(project, RECORD).is_file() else load(project)
    if not isinstance(project, Draft | Project):
        raise UsageError(f"the project is a folder, a Draft or a Project, not a {type(project).__name__}")
    origins = project.origins if isinstance(project, Draft) else {}
    if found := drift(_team(agent_or_tools, servers, project.spec), project.spec, origins):
        advice = "Run pf.import_agent(agent, output=FOLDER, update=True), review" if origins else "Correct"
        lines = ["The agent has drifted from its project:", *(f"  {printable(each)}" for each in found)]
        raise DriftError("\n".join([*lines, f"{advice} the project and check it again."]))


def _team(given: object, servers: Mapping[str, Any] | None, saved: Spec | None) -> Team:
    if not isinstance(servers, Mapping | None):
        raise UsageError("`servers` must map the name of each server to its tool list")
    listed = {name: read_tools(source, name) for name, source in (servers or {}).items()}
    if isinstance(given, list | tuple):
        parts = [_sketches(each) for each in given]
        own = AgentSketch(
            ONLY_ACTOR,
            tuple(tool for first, *_ in parts for tool in first.tools),
            tuple(server for first, *_ in parts for server in first.servers),
        )
        if any(first.name for first, *_ in parts):
            raise UsageError("a list holds tools, not agents; give the one agent at which a conversation starts")
        sketches = [own, *(other for _, *others in parts for other in others)]
    else:
        first, *others = _sketches(given)
        sketches = [replace(first, name=first.name or ONLY_ACTOR), *others]
    return Team(sketches, listed, is_named=saved is not None and len(saved.model.actors) > 1)


def _sketches(thing: object) -> list[AgentSketch]:
    """A lone tool is sketched as an agent without a name."""
    packages = [kind.__module__.partition(".")[0] for kind in type(thing).__mro__]
    packages += ["pydantic_ai"] * _takes_run_context(thing)
    if framework := next((_FRAMEWORKS[each] for each in packages if each in _FRAMEWORKS), None):
        sketches: list[AgentSketch] = importlib.import_module(f"{__package__}.{framework}.sketches").read(thing)
        return sketches
    if isinstance(thing, str | os.PathLike):
        raise UsageError("import_agent takes objects, not a path; for a file of tools use import_tools")
    if isinstance(thing, dict) and thing and all(map(callable, thing.values())):
        raise UsageError("give the functions as a list, such as list(tools.values()); each is known by its own name")
    if callable(thing) and getattr(thing, "__name__", "<lambda>") == "<lambda>":
        raise UsageError(
            f"a {'lambda' if inspect.isfunction(thing) else type(thing).__name__} has no name for the agent to call; "
            "wrap it in a function with the tool's name and just the arguments that the agent gives"
        )
    if not (isinstance(thing, dict) or callable(thing)):
        raise UsageError(f"a {type(thing).__name__} cannot be imported; {_EXPECTED}")
    tools = read_tools([thing]).tools
    return [AgentSketch("", tuple(ToolSketch(each, unread=_signature(thing) * bool(each.problem)) for each in tools))]


def _signature(thing: Any) -> str:
    """Where no schema could be made of a function, this is what shows a change."""
    try:
        return f"it takes ({', '.join(inspect.signature(thing).parameters)})"
    except (TypeError, ValueError):
        return ""


def _takes_run_context(thing: object) -> bool:
    """Pydantic AI fills in that parameter of a plain function, so it is no argument of the tool."""
    if "pydantic_ai" not in sys.modules or not (inspect.isfunction(thing) or inspect.ismethod(thing)):
        return False
    first = [*inspect.signature(thing).parameters.values()][:1]
    return any(re.search(r"\bRunContext\b", str(each.annotation)) for each in first)
