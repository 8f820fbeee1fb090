"""Judge a recorded transcript against a project."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from policyfuzz.base.errors import UsageError
from policyfuzz.formats.tools.outcomes import Outcome
from policyfuzz.formats.transcripts import Called, Unread, read_transcript
from policyfuzz.formats.transcripts.conversations import UNPLACED
from policyfuzz.formats.transcripts.results import NO_RESULT
from policyfuzz.language.spec import Spec
from policyfuzz.runtime.arguments import with_widest_audiences
from policyfuzz.runtime.guard.limits import miscounts
from policyfuzz.runtime.translation import Tools, Translator, require_tools
from policyfuzz.simulator.ids import recorded_id_doubts
from policyfuzz.simulator.lists import judge_members
from policyfuzz.simulator.rulings import Decision, Objection, Ruling, undecided, with_objections
from policyfuzz.simulator.semantics import invalid_step, undone
from policyfuzz.simulator.session import Judgement, Simulator, as_call
from policyfuzz.simulator.set_sizes import counted_sets
from policyfuzz.simulator.starts import Start, started
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call, Refusal
from policyfuzz.simulator.unknowns import with_neither_outcome

if TYPE_CHECKING:
    from policyfuzz.project import Project

_MAX_READINGS = 64  # states that the calls in doubt may lead to
# A log of the final answers alone looks just like that of an agent that called nothing.
_NO_CALL = Unread("the transcript holds no tool call; record the agent's calls and their results, not only its text")


def judge_transcript(
    project: Project,
    transcript: object,
    *,
    tools: Tools | None = None,
    actor: str | None = None,
    assume: Mapping[str, Any] | None = None,
    server: str | None = None,
    start: Start | None = None,
) -> Judgement:
    """Decide on each tool call of a recorded transcript, given as a path or as data in any provider's format.

    With `tools`, calls are checked against their schemas. `assume` gives the model's arguments that a real call lacks,
    as `{argument: value}` for every tool or `{tool: {argument: value}}` for one. `server` is the transcript's name
    for the server of the project's tools, by default the stem of the project's file. `start` gives the values that
    unknown variables had; a call that depends on one that it leaves out is INCONCLUSIVE.

    The state follows the record: a call whose result shows that it failed has no effects. With `conversations: any`,
    the log's session or thread ids tell its conversations apart.
    """
    require_tools(tools)
    if not isinstance(assume, Mapping | None):
        raise UsageError("`assume` must be a mapping, such as {'visibility': 'public'}")
    if not isinstance(server, str | None):
        raise UsageError("`server` must be a name, such as 'shop'")
    spec = project.spec
    translator = Translator(
        spec.model.tools, tools or {}, with_widest_audiences(spec, assume or {}), server or _file_stem(spec)
    )
    attempts = []
    for found in read_transcript(transcript, translator.meanings) or [_NO_CALL]:
        if isinstance(found, Called):
            calls, objections = translator.translate(found.call)
            members = [as_call(replace(call, actor=actor, conversation=found.conversation)) for call in calls]
            objections += undecided([UNPLACED] if found.is_unplaced and spec.model.has_conversations else [])
            actions = spec.model.tools.get(calls[0].tool or "", ())
            counted = [(each, name) for each in actions for name in counted_sets(spec, each, by_rules_too=True)]
            objections += miscounts(counted, members[0], found.call.arguments)
            attempts.append(_Attempt(found, members, objections))
        else:
            attempts.append(_Attempt(found, [Call("", tool="(unread)", actor=actor)], []))
    spec = started(spec, start, (call for each in attempts for call in each.members))
    for attempt, doubts in zip(attempts, recorded_id_doubts(spec, (each.members for each in attempts)), strict=True):
        attempt.objections.extend(undecided(doubts))
    rulings = _rulings(spec, attempts)
    if all(each.decision == Decision.ALLOW for each in rulings) and (
        found_doubt := _doubt_that_matters(spec, attempts)
    ):
        index, reason = found_doubt
        rulings[index] = with_objections(rulings[index], [(Decision.INCONCLUSIVE, reason)])
    return replace(Simulator(project.spec).judge([]), rulings=tuple(rulings))


@dataclass(frozen=True)
class _Attempt:
    """What was found in the transcript, as the model's call, with the objections that the simulator cannot see."""

    found: Called | Unread
    members: list[Call]  # several where the call gives a list for one value
    objections: list[Objection]

    @property
    def ran(self) -> bool:
        return isinstance(self.found, Called) and not self.found.declined

    @property
    def doubt(self) -> str:
        return self.found.doubt if isinstance(self.found, Called) else ""

    def ruling(self, spec: Spec, state: State) -> Ruling:
        """It is judged for what the agent tried, and leaves the state that its result shows."""
        state = state.within(self.members[0].conversation)
        ruling = judge_members(spec, state, self.members)
        action = spec.model.actions.get(ruling.step.action)
        if not (isinstance(self.found, Called) and action):
            return ruling
        if (outcome := (self.found.result or NO_RESULT).outcome(action)) is Outcome.SUCCESS:
            return ruling
        if action.can_fail:
            failure = judge_members(spec, state, [replace(call, failed=True) for call in self.members])
            if outcome is Outcome.FAILURE:
                return failure
            if ruling and not failure:
                ruling = with_objections(ruling, undecided(f"if it failed, {each}" for each in failure.reasons))
        return replace(ruling, step=with_neither_outcome(ruling.step))


def _file_stem(spec: Spec) -> str:
    actions = spec.sections.get("actions")
    return PurePath(actions.place.source.name).stem if actions else ""


def _rulings(spec: Spec, attempts: list[_Attempt]) -> list[Ruling]:
    state, rulings = State(spec.model), []
    for attempt in attempts:
        if isinstance(attempt.found, Unread):
            step = invalid_step(state, attempt.members[0], attempt.members[0].actor or "", attempt.found.reason)
            ruling = Ruling(Decision.INCONCLUSIVE, (attempt.found.reason,), step)
        elif attempt.ran:
            ruling = attempt.ruling(spec, state)
        else:  # the agent tried it, so it is judged, but it changed nothing
            state = state.within(attempt.members[0].conversation)
            ruling = judge_members(spec, state, [replace(call, approved=False) for call in attempt.members])
            step = ruling.step._with(refusal=Refusal.NOT_APPROVED, reason="the approver refused it")
            ruling = replace(ruling, step=undone(step if ruling.step.happened else ruling.step))
        ruling = with_objections(ruling, attempt.objections)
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
        rulings = [attempt.ruling(spec, state) for state in states]
        if any(each.decision != Decision.ALLOW for each in rulings):
            doubted = [str(number) for number, each in enumerate(attempts[:index], 1) if each.doubt]
            return index, f"it is allowed only if calls that are in doubt happened: number {', '.join(doubted[:10])}"
        if attempt.ran:
            after = {each.step.after for each in rulings}
            states = {each._beside(rulings[0].step.after) for each in (states | after if attempt.doubt else after)}
        if len(states) > _MAX_READINGS:
            return index, f"too many calls are in doubt to try every reading; of this one, {attempt.doubt}"
    return None
