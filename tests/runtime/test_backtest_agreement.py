"""On generated projects, a backtest does what the simulator and the guard do."""

import itertools
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from support import naive
from support.generate import valid_project, with_conversations, with_time_and_breaks
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.simulator import unknowns
from policyfuzz.simulator.semantics import as_failed, would_do
from policyfuzz.simulator.starts import start_data, started
from policyfuzz.simulator.state import indexes


def timed_project(seed):
    """A real call names only its tool, so each action has one to itself."""
    for number in itertools.count():
        rng = random.Random(f"{seed}/{number}")
        document = valid_project(f"backtest {seed}/{number}", guesses=False).with_approver("attentive").to_dict()
        for section in ("state", "stores"):
            entries = document.get(section, {})
            document[section] = {
                name: each if isinstance(each, dict) else {"type": each} for name, each in entries.items()
            }
        document = with_time_and_breaks(with_conversations(document, rng), rng)
        for action in document["actions"].values():
            action.setdefault("fails_when", {"matches": "Error*"})
        try:
            project = pf.Project.from_dict(document)
        except pf.ProjectError:
            continue
        model = project.spec.model
        if not model.open_types and all(len(actions) == 1 for actions in model.tools.values()):
            return project


def any_start(model, rng):
    cells = [(name, index) for name in model.unknowns for index in indexes(model, model.state[name])]
    return start_data({(name, index): rng.choice(model.state[name].type.values) for name, index in cells})


def without_time(spec):
    """Its calls have no facts, and none is a wait."""
    state = {name: replace(each, volatile=False) for name, each in spec.model.state.items()}
    return replace(spec, model=replace(spec.model, state=state), budgets=(), rules={}, permissions=None)


def traffic(spec, rng, count):
    """Calls of one actor, each with its time, its conversation and whether it fails."""
    calls, moment = naive.all_calls(without_time(spec)), datetime(2027, 1, 30, tzinfo=UTC)
    actor = rng.choice(calls).actor
    for call in rng.choices([each for each in calls if each.actor == actor], k=count):
        moment += timedelta(minutes=rng.choice([1, 1, 40, 900]))
        yield (
            moment,
            pf.Call(call.action, call.args, actor, conversation=rng.choice("abcde"), failed=rng.random() < 0.2),
        )


def real(call):
    return {name: list(value) if isinstance(value, tuple) else value for name, value in call.args.items()}


def backtest(project, recorded, **options):
    chats = {}
    for number, (moment, call) in enumerate(recorded):
        made = {"type": "tool_use", "id": f"toolu_{number}", "name": project.spec.model.actions[call.action].tool}
        result = {"type": "tool_result", "tool_use_id": made["id"], "content": "Error" if call.failed else "done"}
        chats.setdefault(call.conversation, []).extend(
            [
                {"role": "assistant", "content": [made | {"input": real(call)}], "timestamp": moment.isoformat()},
                {"role": "user", "content": [result]},
            ]
        )
    traces = [{"thread_id": name, "messages": messages} for name, messages in chats.items()]
    return project.backtest(traces, actor=recorded[0][1].actor, **options)


@seeded(80, runs=0.3, refused=0.3, breach=0.2)
def test_a_backtest_agrees_with_a_simulator_in_which_every_call_has_its_consequences(seed, tally, monkeypatch):
    monkeypatch.setattr(unknowns, "FEW_CONVERSATIONS", seed % 2 * 16)
    rng, project = random.Random(seed), timed_project(seed)
    start, recorded = any_start(project.spec.model, rng), list(traffic(project.spec, rng, 30))
    spec = started(project.spec, start)
    state = pf.State(spec.model)

    result = backtest(project, recorded, start=start)

    for (moment, call), found in zip(recorded, result.calls, strict=True):
        action = spec.model.actions[call.action]
        step = would_do(spec, state.within(call.conversation).at(moment), action, {**call.args, "actor": call.actor})
        ended = as_failed(spec, step) if call.failed else step
        is_clean = step.happened and not step.breaks and not ended.breaks
        if (found.fate == "UNDECIDED" and not is_clean) or "which cannot be told" in found.reason:
            break  # an effect has left its type, so the simulator has nothing more to say
        fate = "PROMPTS" if step.happened and step.asked else "RUNS" if is_clean else "REFUSED"
        assert found.fate == fate, (call, found, project.to_dict())
        assert step.refusal == "OUT_OF_RANGE" or set(found.rules) >= set(step.breaks)
        tally(runs=found, refused=not step.happened, breach=found.rules)
        state = ended.after


@seeded(60, decided=0.1, undecided=0.1)
def test_what_is_decided_without_a_start_is_so_with_any(seed, tally):
    rng, project = random.Random(seed), timed_project(seed)
    recorded = list(traffic(project.spec, rng, 20))

    blind = backtest(project, recorded)
    seeing = backtest(project, recorded, start=any_start(project.spec.model, rng))

    for unsure, sure in zip(blind.calls, seeing.calls, strict=True):
        assert unsure.fate in (sure.fate, "UNDECIDED"), (unsure, sure, project.to_dict())
        tally(decided=project.spec.model.unknowns and unsure, undecided=unsure.fate != sure.fate)


@seeded(40, let_through=0.5)
def test_a_backtest_stops_nothing_that_the_guards_let_through(seed, tally):
    rng, project, clock = random.Random(seed), timed_project(seed), [datetime(2027, 1, 1, tzinfo=UTC)]
    start, recorded = any_start(project.spec.model, rng), []
    guards = pf.Guards(project, ":memory:", now=lambda: clock[-1], start=start)
    for number, (moment, call) in enumerate(traffic(project.spec, rng, 25)):
        clock.append(moment)
        tool = project.spec.model.actions[call.action].tool
        with guards.open(call.conversation) as guard:
            if ruling := guard.admit(tool, real(call), actor=call.actor, call_id=str(number), approved=True):
                guard.finished(ruling, "Error" if call.failed else "done")
                recorded.append((moment, call))

    for found in backtest(project, recorded, start=start).calls if recorded else ():
        assert found.fate in ("RUNS", "PROMPTS") or found.rules, (found, project.to_dict())
        assert not set(found.entries) & {each.id for each in project.spec.entries if each.effect == "deny"}
        tally(let_through=True)
