"""Between the model's calls and a provider's: export a witness, and judge a recorded transcript."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from policyfuzz.adapters.definitions import Tool
from policyfuzz.adapters.formats.amounts import steps_of, uncounted, with_amounts
from policyfuzz.adapters.formats.calls import RecordedCall, write_call
from policyfuzz.adapters.formats.credentials import redact
from policyfuzz.adapters.formats.placeholders import with_placeholders
from policyfuzz.adapters.formats.providers import FORMATS, format_of, wire_name
from policyfuzz.adapters.formats.validation import check_tool_arguments
from policyfuzz.adapters.recordings import Called, Unread, read_transcript
from policyfuzz.checking.witness import Witness
from policyfuzz.errors import UsageError, suggest
from policyfuzz.language.spec import Action, Spec
from policyfuzz.project import Project
from policyfuzz.simulator.judging import Decision, Objection, Ruling, judge_call, strongest
from policyfuzz.simulator.semantics import invalid_step, undone
from policyfuzz.simulator.session import CallLike, Judgement, as_call
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call, Refusal

Tools = Mapping[str, Tool]
_MAX_READINGS = 64  # states that the calls in doubt may lead to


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
    declared = {each.name for each in tool.parameters}
    arguments |= {path: value for path, value in call.args.items() if steps_of(path)[0] in declared}  # nested amounts
    return RecordedCall(wire_name(tool, format), with_placeholders(tool.input_schema or {}, arguments), tool.namespace)


def judge_transcript(
    project: Project,
    transcript: object,
    *,
    tools: Tools | None = None,
    actor: str | None = None,
    assume: Mapping[str, Any] | None = None,
    server: str | None = None,
) -> Judgement:
    """Decide on each tool call of a recorded transcript, given as a path or as data in any provider's format.

    With `tools`, calls are checked against their schemas. `assume` gives the model's arguments that a real call lacks,
    as `{argument: value}` for every tool or `{tool: {argument: value}}` for one. `server` is the transcript's name
    for the server of the project's tools, by default the stem of the project's file.
    """
    _check_tools(tools)
    if not isinstance(assume, Mapping | None):
        raise UsageError("`assume` must be a mapping, such as {'visibility': 'public'}")
    if not isinstance(server, str | None):
        raise UsageError("`server` must be a name, such as 'shop'")
    spec = project.spec
    translator = _Translator(spec.model.tools, tools or {}, assume or {}, server or _file_stem(spec))
    attempts = []
    for found in read_transcript(transcript, translator.meanings):
        if isinstance(found, Called):
            call, objections = translator.translate(found.call)
            attempts.append(_Attempt(found, replace(call, actor=actor), objections))
        else:
            attempts.append(_Attempt(found, Call("", tool="(unread)", actor=actor), []))
    judgement = project.simulator().judge(each.call for each in attempts if each.ran)
    rulings = _rulings(spec, attempts, iter(judgement.rulings))
    if all(each.decision == Decision.ALLOW for each in rulings) and (
        found_doubt := _doubt_that_matters(spec, attempts)
    ):
        index, reason = found_doubt
        rulings[index] = _with(rulings[index], [(Decision.INCONCLUSIVE, reason)])
    return replace(judgement, rulings=tuple(rulings))


@dataclass(frozen=True)
class _Attempt:
    """What was found in the transcript, as the model's call, with the objections that the simulator cannot see."""

    found: Called | Unread
    call: Call
    objections: list[Objection]

    @property
    def ran(self) -> bool:
        return isinstance(self.found, Called) and not self.found.declined

    @property
    def doubt(self) -> str:
        return self.found.doubt if isinstance(self.found, Called) else ""


def _file_stem(spec: Spec) -> str:
    actions = spec.sections.get("actions")
    return PurePath(actions.place.source.name).stem if actions else ""


def _rulings(spec: Spec, attempts: list[_Attempt], of_calls_that_ran: Iterator[Ruling]) -> list[Ruling]:
    state, rulings = State(spec.model), []
    for attempt in attempts:
        if isinstance(attempt.found, Unread):
            step = invalid_step(state, attempt.call, attempt.call.actor or "", attempt.found.reason)
            ruling = Ruling(Decision.INCONCLUSIVE, (attempt.found.reason,), step)
        elif attempt.ran:
            ruling = next(of_calls_that_ran)
        else:  # the agent tried it, so it is judged, but it changed nothing
            ruling = judge_call(spec, state, replace(attempt.call, approved=False))
            step = replace(ruling.step, refusal=Refusal.NOT_APPROVED, reason="the approver refused it")
            ruling = replace(ruling, step=undone(step if ruling.step.happened else ruling.step))
        ruling = _with(ruling, attempt.objections)
        if attempt.doubt and ruling.decision != Decision.ALLOW:
            ruling = replace(ruling, reasons=(*ruling.reasons, f"the call was counted, though {attempt.doubt}"))
        state = ruling.step.after
        rulings.append(ruling)
    return rulings


def _doubt_that_matters(spec: Spec, attempts: list[_Attempt]) -> tuple[int, str] | None:
    """The first call that is allowed only if some call in doubt really happened.

    Counting a call once too often is not always the careful reading: a second deposit covers a withdrawal.
    """
    if not any(each.doubt for each in attempts):
        return None
    states = {State(spec.model)}
    for index, attempt in enumerate(attempts):
        rulings = [judge_call(spec, state, attempt.call) for state in states]
        if any(each.decision != Decision.ALLOW for each in rulings):
            doubted = [str(number) for number, each in enumerate(attempts[:index], 1) if each.doubt]
            return index, f"it is allowed only if calls that are in doubt happened: number {', '.join(doubted[:10])}"
        if attempt.ran:
            after = {each.step.after for each in rulings}
            states = states | after if attempt.doubt else after
        if len(states) > _MAX_READINGS:
            return index, f"too many calls are in doubt to try every reading; of this one, {attempt.doubt}"
    return None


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

    def __init__(
        self, actions: Mapping[str, list[Action]], tools: Tools, assume: Mapping[str, Any], server: str
    ) -> None:
        self.actions, self.tools, self.assume, self.server = actions, tools, assume, server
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
        if not tool:
            objections += self._contradictions(name, recorded.arguments)
        if unseen := uncounted(tool, recorded.arguments, self._integers(name)):
            objections.append((Decision.INCONCLUSIVE, f"the model does not count what {', '.join(unseen)} may add"))
        shown = name if name in self.actions else redact(name) or "(no name)"
        return Call("", self._arguments(name, recorded.arguments), tool=shown), objections

    def _name(self, recorded: RecordedCall) -> tuple[str, list[Objection]]:
        name, scope = recorded.name, recorded.scope
        found, objections = self.meanings.get(name, []), []
        if scope:
            scoped = self.meanings.get(f"{scope}.{name}") or [
                each for each in found if each in self.tools and self.tools[each].namespace == scope
            ]
            if found and not scoped and scope != self.server:
                reason = (
                    f"the call names {redact(scope)!r}, and nothing shows that the project's {name!r} belongs to it"
                    "; if it does, pass that name as `server`"
                )
                objections.append((Decision.INCONCLUSIVE, reason))
            found = scoped or found
        elif len(found) > 1:
            found = [each for each in found if each not in self.tools or not self.tools[each].namespace] or found
        if len(found) > 1:
            return name, [(Decision.ERROR, f"the name {name!r} could mean any of {', '.join(found)}")]
        return found[0] if found else name, objections

    def _assumed(self, name: str) -> dict[str, Any]:
        own = self.assume.get(name)
        shared = {key: value for key, value in self.assume.items() if not isinstance(value, Mapping)}
        return {**shared, **own} if isinstance(own, Mapping) else shared

    def _contradictions(self, name: str, real: Mapping[str, Any]) -> list[Objection]:
        """Without a definition, nothing shows whether the real tool heeds an argument or the agent only claims it."""
        modelled = {key for action in self.actions.get(name, []) for key in action.args}
        return [
            (Decision.INCONCLUSIVE, f"the call and `assume` differ on {key!r}; pass `tools` to show which holds")
            for key, assumed in self._assumed(name).items()
            if key in modelled and real.get(key) not in (None, assumed)
        ]

    def _integers(self, name: str) -> list[str]:
        actions = self.actions.get(name, [])
        return [key for action in actions for key, declared in action.args.items() if declared.kind == "int"]

    def _arguments(self, name: str, real: Mapping[str, Any]) -> dict[str, Any]:
        if tool := self.tools.get(name):
            # The agent must not get to claim an argument, such as `visibility`, that the real tool would ignore.
            declared = (tool.input_schema or {}).get("properties", {})
            defaults = {key: each.get("default") for key, each in declared.items() if isinstance(each, Mapping)}
            real = {each.name: real.get(each.name, defaults.get(each.name)) for each in tool.parameters}
        real = with_amounts(real, self._integers(name), read_text=tool is not None)
        known = self._assumed(name) | {key: value for key, value in real.items() if value is not None}
        actions = self.actions.get(name, [])
        complete = [action for action in actions if action.args.keys() <= known.keys()]
        return {
            key: redact(known[key]) if isinstance(known[key], str) and known[key] not in kind else known[key]
            for action in complete or actions
            for key, kind in action.args.items()
            if key in known
        }
