"""From an engine's path to a candidate for the simulator, and from that to the one that is easiest to read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.loopholes.definition import LoopholePath, confirm_loophole
from policyfuzz.checking.loopholes.leads import Lead
from policyfuzz.checking.loopholes.outcome import Loophole
from policyfuzz.checking.solver import Answer
from policyfuzz.language.spec import Spec
from policyfuzz.simulator.starts import read_start, start_data
from policyfuzz.simulator.steps import Call

_MOST_STEPS = 12  # A longer witness is left as it is, since each change to it costs a replay.
_MOST_SWAPS = 6  # for each step


def path_of(spec: Spec, lead: Lead, answer: Answer) -> LoopholePath:
    """Take the stopped call out of the path, and put the values of the volatile cells where they begin to hold."""
    model, calls = spec.model, list(answer.calls or ())
    still, calls[-1] = calls[-1].facts_after, replace(calls[-1], facts_after=FrozenMap())
    moment = next(position for position, call in enumerate(calls) if call.approved is False)
    stopped, start = replace(calls.pop(moment), approved=None), answer.start
    if lead.kind in ("unlock", "reset"):
        stopped = calls[-1]
    elif lead.kind == "split":
        stopped = replace(stopped, conversation=calls[moment].conversation)
    effects = (each for call in calls[:moment] if not call.period for each in model.actions[call.action].effects)
    if any(call.facts for call in calls) or any(model.state[each.target.value].volatile for each in effects):
        calls[moment] = replace(calls[moment], facts=still)
    else:
        start = start_data({**answer.cells, **read_start(model, still)[0]}, answer.ids)
    path = LoopholePath(lead, start, tuple(calls), moment, stopped, answer.shortest)
    return replace(path, shortest=True) if path.is_as_short_as_any else path


def simplest_calls(paths: Iterable[LoopholePath]) -> list[Call]:
    """A call of each of the few actions on these paths that have the fewest arguments."""
    calls = {call.action: call for path in paths for call in path.calls if not call.period}
    return sorted(calls.values(), key=_complexity)[:_MOST_SWAPS]


def plainest_loophole(spec: Spec, path: LoopholePath, simplest: Sequence[Call]) -> Loophole:
    """The loophole of a confirmed path, told with the simplest calls that will do.

    The `simplest` calls come from all the witnesses, so that alike loopholes come to look alike.
    """
    best = confirm_loophole(spec, path)
    assert best is not None
    if len(path.calls) > _MOST_STEPS:
        return best
    for position in range(len(path.calls)):
        for other in _swaps(path, position, simplest):
            if (loophole := confirm_loophole(spec, other)) is not None:
                path, best = other, loophole
                break
    if path.lead.kind == "reset":
        return best
    # The way round should show all that the actor does itself, from when this entry is all that stands in its way.
    told = (confirm_loophole(spec, replace(path, moment=moment)) for moment in range(len(path.calls)))
    confirmed = (each for each in told if each is not None)
    return min(confirmed, key=lambda each: len(each.stopped.enforced) + len(each.stopped.permissions))


def _complexity(call: Call) -> tuple[int, str]:
    return len(call.args), call.action


def _swaps(path: LoopholePath, position: int, simplest: Sequence[Call]) -> Iterator[LoopholePath]:
    """The path with a simpler call at this position, or with one that succeeds for one that fails."""
    old = path.calls[position]
    may_differ = not old.period and (old.action != path.stopped.action or position < path.moment)
    others = [each for each in simplest if _complexity(each) < _complexity(old) and may_differ]
    for each in (*others, *[old] * old.failed):
        new = replace(each, conversation=old.conversation, facts=old.facts, failed=False)
        yield replace(path, calls=(*path.calls[:position], new, *path.calls[position + 1 :]))
