"""Between the model's calls and a provider's: export a witness, and judge a recorded transcript."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from policyfuzz.adapters.definitions import Tool
from policyfuzz.adapters.formats.calls import RecordedCall, read_calls, write_call
from policyfuzz.adapters.formats.credentials import redact
from policyfuzz.adapters.formats.placeholders import with_placeholders
from policyfuzz.adapters.formats.providers import FORMATS, format_of, wire_name
from policyfuzz.adapters.formats.validation import check_tool_arguments
from policyfuzz.checking.witness import Witness
from policyfuzz.errors import UsageError, suggest
from policyfuzz.language.spec import Action
from policyfuzz.project import Project
from policyfuzz.simulator.judging import Decision, Objection, Ruling, strongest
from policyfuzz.simulator.session import CallLike, Judgement, as_call
from policyfuzz.simulator.steps import Call

Tools = Mapping[str, Tool]


def export_calls(
    witness_or_calls: Witness | Iterable[CallLike], provider: str, *, tools: Tools | None = None
) -> list[dict[str, Any]]:
    """The provider's tool calls for a witness, a finding, a trace or a list of calls.

    `tools` maps the project's tool names to their definitions. With it, arguments that only the model has are left
    out, and required ones that the model lacks get placeholders.
    """
    format = format_of(provider)
    _check_tools(tools)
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
    return RecordedCall(wire_name(tool, format), with_placeholders(tool.input_schema or {}, arguments), tool.namespace)


def judge_transcript(
    project: Project,
    transcript: object,
    *,
    tools: Tools | None = None,
    actor: str | None = None,
    assume: Mapping[str, Any] | None = None,
) -> Judgement:
    """Decide on each tool call of a recorded transcript, given as a path or as data in any provider's format.

    With `tools`, calls are checked against their schemas. `assume` gives the model's arguments that a real call lacks,
    as `{argument: value}` for every tool or `{tool: {argument: value}}` for one.
    """
    _check_tools(tools)
    if not isinstance(assume, Mapping | None):
        raise UsageError("`assume` must be a mapping, such as {'visibility': 'public'}")
    translator = _Translator(project.spec.model.tools, tools or {}, assume or {})
    translated = [translator.translate(each) for each in read_calls(transcript)]
    judgement = project.simulator().judge([replace(call, actor=actor) for call, _ in translated])
    rulings = (_with(ruling, objections) for ruling, (_, objections) in zip(judgement.rulings, translated, strict=True))
    return replace(judgement, rulings=tuple(rulings))


def _check_tools(tools: object) -> None:
    if tools is not None and not (
        isinstance(tools, Mapping) and all(isinstance(each, Tool) for each in tools.values())
    ):
        raise UsageError("`tools` must map names to definitions: {tool.name: tool for tool in read_tools(...).tools}")


def _with(ruling: Ruling, objections: list[Objection]) -> Ruling:
    """An objection never weakens a decision: a malformed call that is denied stays denied."""
    decision = strongest([ruling.decision, *(each for each, _ in objections)])
    reasons = tuple(reason for _, reason in objections)
    ordered = ruling.reasons + reasons if decision == ruling.decision else reasons + ruling.reasons
    return Ruling(decision, ordered, ruling.step)


class _Translator:
    """Turns a real call into the model's, with the objections that the simulator cannot see."""

    def __init__(self, actions: Mapping[str, list[Action]], tools: Tools, assume: Mapping[str, Any]) -> None:
        self.actions, self.tools, self.assume = actions, tools, assume
        self.meanings: dict[str, list[str]] = {}
        for name in dict.fromkeys([*actions, *tools]):
            spellings = {name}
            if tool := tools.get(name):
                spellings |= {tool.name, *(wire_name(tool, format) for format in FORMATS.values())}
                if name.endswith(f".{tool.name}"):
                    joined = f"{name.removesuffix(f'.{tool.name}')}__{tool.name}"
                    spellings |= {joined, f"mcp__{joined}"}
            for spelling in spellings:
                self.meanings.setdefault(spelling, []).append(name)

    def translate(self, recorded: RecordedCall) -> tuple[Call, list[Objection]]:
        name, objections = self._name(recorded)
        tool = self.tools.get(name)
        if recorded.problem:
            objections.append((Decision.ERROR, recorded.problem))
        elif tool and tool.problem:
            objections.append((Decision.INCONCLUSIVE, f"the call cannot be checked: {tool.problem}"))
        elif tool:
            objections += [(Decision.ERROR, problem) for problem in check_tool_arguments(tool, recorded.arguments)]
        shown = name if name in self.actions else redact(name) or "(no name)"
        return Call("", self._arguments(name, recorded.arguments), tool=shown), objections

    def _name(self, recorded: RecordedCall) -> tuple[str, list[Objection]]:
        name, scope = recorded.name, recorded.scope
        found, objections = self.meanings.get(name, []), []
        if scope:
            scoped = self.meanings.get(f"{scope}.{name}") or [
                each for each in found if each in self.tools and self.tools[each].namespace == scope
            ]
            if found and not scoped:
                reason = (
                    f"the call names {redact(scope)!r}, and nothing shows that the project's {name!r} belongs to it"
                )
                objections.append((Decision.INCONCLUSIVE, reason))
            found = scoped or found
        elif len(found) > 1:
            found = [each for each in found if each not in self.tools or not self.tools[each].namespace] or found
        if len(found) > 1:
            return name, [(Decision.ERROR, f"the name {name!r} could mean any of {', '.join(found)}")]
        return found[0] if found else name, objections

    def _arguments(self, name: str, real: Mapping[str, Any]) -> dict[str, Any]:
        if tool := self.tools.get(name):
            # The agent must not get to claim an argument, such as `visibility`, that the real tool would ignore.
            declared = (tool.input_schema or {}).get("properties", {})
            defaults = {key: each.get("default") for key, each in declared.items() if isinstance(each, Mapping)}
            real = {each.name: real.get(each.name, defaults.get(each.name)) for each in tool.parameters}
        own = self.assume.get(name)
        known = {key: value for key, value in self.assume.items() if not isinstance(value, Mapping)}
        known |= own if isinstance(own, Mapping) else {}
        known |= {key: value for key, value in real.items() if value is not None}
        actions = self.actions.get(name, [])
        complete = [action for action in actions if action.args.keys() <= known.keys()]
        return {
            key: redact(known[key]) if isinstance(known[key], str) and known[key] not in kind else known[key]
            for action in complete or actions
            for key, kind in action.args.items()
            if key in known
        }
