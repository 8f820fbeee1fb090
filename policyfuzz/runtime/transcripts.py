"""Judge a recorded transcript against a project."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from policyfuzz.formats.transcripts import Called, Unread, read_transcript
from policyfuzz.language.spec import Spec
from policyfuzz.runtime.attempts import AttemptReader, Now
from policyfuzz.runtime.translation import Tools
from policyfuzz.simulator.player import Attempt, Player, play_all, started_for
from policyfuzz.simulator.rulings import Decision, Ruling, with_objections
from policyfuzz.simulator.semantics import invalid_step
from policyfuzz.simulator.session import Judgement, Simulator
from policyfuzz.simulator.starts import Start
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call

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
    now: Now = None,
) -> Judgement:
    """Decide on each tool call of a recorded transcript, given as a path or as data in any provider's format.

    With `tools`, calls are checked against their schemas. `assume` gives the model's arguments that a real call lacks,
    as `{argument: value}` for every tool or `{tool: {argument: value}}` for one. `server` is the transcript's name
    for the server of the project's tools, by default the stem of the project's file. `start` gives the values that
    unknown variables had; a call that depends on one that neither it nor a result gives is INCONCLUSIVE. `now`, a
    datetime or a function that gives one, is the time of each call that has none recorded.

    The state follows the results: a call that failed has no effects. A call that the project refuses has none either.
    With `conversations: any`, the log's session or thread ids tell its conversations apart.
    """
    spec = project.spec
    reader = AttemptReader(spec, tools=tools, actor=actor, assume=assume, server=server, now=now)
    found = read_transcript(transcript, reader.meanings) or [_NO_CALL]
    attempts = [reader.attempt(each) for each in found if isinstance(each, Called)]
    played, rulings = play_all(spec, attempts, start, refusals_hold=True), list[Ruling]()
    for each in found:
        if isinstance(each, Called):
            rulings.append(next(played))
        else:
            state = rulings[-1].step.after if rulings else State(started_for(spec, attempts, start).model)
            step = invalid_step(state, Call("", tool="(unread)", actor=actor), actor or "", each.reason)
            rulings.append(Ruling(Decision.INCONCLUSIVE, (each.reason,), step))
    if all(rulings) and (doubt := _doubt_that_matters(spec, attempts, start)):
        index, reason = doubt
        rulings[index] = with_objections(rulings[index], [(Decision.INCONCLUSIVE, reason)])
    return replace(Simulator(spec).judge([]), rulings=tuple(rulings))


def _doubt_that_matters(spec: Spec, attempts: Sequence[Attempt], start: Start | None) -> tuple[int, str] | None:
    """The first call that is allowed only if some call in doubt really happened.

    Counting a call once too often is not always the careful reading: a second deposit covers a withdrawal.
    """
    if not any(each.doubt for each in attempts):
        return None
    player = Player(started_for(spec, attempts, start), refusals_hold=True)
    states = {State(player.spec.model)}
    for index, attempt in enumerate(attempts):
        rulings = [player.play(state, attempt) for state in states]
        if not all(rulings):
            doubted = [str(number) for number, each in enumerate(attempts[:index], 1) if each.doubt]
            return index, f"it is allowed only if calls that are in doubt happened: number {', '.join(doubted[:10])}"
        after = {each.step.after for each in rulings} | {each.step.before for each in rulings if attempt.doubt}
        states = {each._beside(rulings[0].step.after) for each in after}
        if len(states) > _MAX_READINGS:
            return index, f"too many calls are in doubt to try every reading; of this one, {attempt.doubt}"
    return None
