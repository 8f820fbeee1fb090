"""Write the model's calls as a provider's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.formats.tools.amounts import steps_of
from policyfuzz.formats.tools.calls import RecordedCall, write_call
from policyfuzz.formats.tools.placeholders import with_placeholders
from policyfuzz.formats.tools.providers import format_of, wire_name
from policyfuzz.runtime.translating import Tools, require_tools
from policyfuzz.simulator.session import CallLike, as_call
from policyfuzz.simulator.steps import Call

if TYPE_CHECKING:
    from policyfuzz.checking.witness import Witness


def export_calls(
    witness_or_calls: Witness | Iterable[CallLike], provider: str, *, tools: Tools | None = None
) -> list[dict[str, Any]]:
    """The provider's tool calls for a witness, a finding, a trace or a list of calls.

    `tools` maps the project's tool names to their definitions. With it, arguments that only the model has are left
    out, and required ones that the model lacks get placeholders.
    """
    format = format_of(provider)
    require_tools(tools)
    source = getattr(witness_or_calls, "witness", witness_or_calls)
    calls = getattr(source, "steps", source)
    if isinstance(calls, str | Mapping) or not isinstance(calls, Iterable):
        raise UsageError("expected a witness or a list of calls")
    return [write_call(_real(as_call(call), format, tools), format, number) for number, call in enumerate(calls, 1)]


def _real(call: Call, format: str, tools: Tools | None) -> RecordedCall:
    name = call.tool or call.action
    if tools is None:
        return RecordedCall(name, call.args)
    if name not in tools:
        raise UsageError(f"`tools` has no definition of {name!r}. {suggest(name, tools)}".strip())
    tool = tools[name]
    arguments = {each.name: call.args[each.name] for each in tool.parameters if each.name in call.args}
    declared = {each.name for each in tool.parameters}
    arguments |= {path: value for path, value in call.args.items() if steps_of(path)[0] in declared}  # nested amounts
    return RecordedCall(wire_name(tool, format), with_placeholders(tool.input_schema or {}, arguments), tool.namespace)
