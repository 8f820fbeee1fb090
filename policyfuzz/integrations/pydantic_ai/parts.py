"""Take an agent apart, without running any of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, get_args, get_origin

from pydantic_ai import NativeOutput, PromptedOutput, TextOutput, Tool, ToolOutput
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, CombinedCapability, WrapperCapability
from pydantic_ai.native_tools import AbstractNativeTool
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, PrefixedToolset, RenamedToolset

from policyfuzz.integrations.hidden_agents import agents_in

TOOL_SEARCH = "tool_search"  # a native tool of every agent, which only finds its other tools
Wrappers = tuple[AbstractToolset[Any], ...]  # those around a toolset, the nearest first


def is_built_in(thing: object) -> bool:
    """A subclass of one of the framework's classes is not, since it may do anything."""
    return type(thing).__module__.partition(".")[0] == "pydantic_ai"


def is_a(kind: type, name: str) -> bool:
    """For a class of the framework's that is private, or whose module needs another package."""
    return any(each.__name__ == name for each in kind.__mro__)


def name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def exposed_name(name: str, wrappers: Wrappers) -> str:
    """The name by which the model, and so the project, knows a tool."""
    for wrapper in wrappers:
        if isinstance(wrapper, PrefixedToolset):
            name = f"{wrapper.prefix}_{name}"
        elif isinstance(wrapper, RenamedToolset):
            name = {old: new for new, old in wrapper.name_map.items()}.get(name) or name
    return name


def rewrites_calls(toolset: AbstractToolset[Any]) -> bool:
    """Whether the user's own code stands between a toolset and its tools."""
    if isinstance(toolset, FunctionToolset):
        return type(toolset).call_tool is not FunctionToolset.call_tool
    return getattr(toolset, "process_tool_call", None) is not None  # of an MCP server


def capabilities_in(capability: AbstractCapability[Any] | None) -> Iterator[AbstractCapability[Any]]:
    """At any depth, less the framework's own containers, which only pass each hook on."""
    if capability is None:
        return
    if isinstance(capability, CombinedCapability):
        inner = list(capability.capabilities)
    else:
        inner = [capability.wrapped] if isinstance(capability, WrapperCapability) else []
    if not (isinstance(capability, CombinedCapability | WrapperCapability) and is_built_in(capability)):
        yield capability
    for each in inner:
        yield from capabilities_in(each)


def has_hook(capability: AbstractCapability[Any], hook: str) -> bool:
    return getattr(type(capability), hook) is not getattr(AbstractCapability, hook)


def native_names(tools: Iterable[object]) -> list[str]:
    """A function among them gives its tool only in a run."""
    names = (each.unique_id if isinstance(each, AbstractNativeTool) else name_of(each) for each in tools)
    return [name for name in names if name != TOOL_SEARCH]


def outputs_in(output_type: object) -> Iterator[object]:
    """The types and functions that a run may end with."""
    inner: Iterable[object]
    if isinstance(output_type, Sequence) and not isinstance(output_type, str):
        inner = output_type
    elif isinstance(output_type, NativeOutput | PromptedOutput):
        inner = [output_type.outputs]
    elif isinstance(output_type, ToolOutput):
        inner = [output_type.output]
    elif isinstance(output_type, TextOutput):
        inner = [output_type.output_function]
    elif name_of(get_origin(output_type)) in ("Union", "UnionType"):
        inner = get_args(output_type)
    else:
        yield output_type
        return
    for each in inner:
        yield from outputs_in(each)


def output_functions(output_type: object) -> list[object]:
    """Those that the model can set off by ending the run. A set of `Choices` with callable values counts as one."""
    return [
        each
        for each in outputs_in(output_type)
        if (is_a(each, "_ChoicesActions") if isinstance(each, type) else callable(each) and not _is_type_form(each))
    ]


def _is_type_form(output: object) -> bool:
    return get_origin(output) is not None or type(output).__module__ in ("typing", "typing_extensions")


def agents_called_by(function: object, given: Iterable[object] = ()) -> list[Any]:
    """The class `Agent` is among them if the function may build one."""
    return agents_in(function.function if isinstance(function, Tool) else function, AbstractAgent, given)
