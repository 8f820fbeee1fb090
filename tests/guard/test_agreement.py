"""On generated projects, a guard does what the simulator does, and so keeps what was proven."""

import itertools
import random
from datetime import UTC, datetime, timedelta

from support import naive
from support.generate import valid_project
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.starts import started
from policyfuzz.simulator.state import without_conversation


def with_own_tools(seed, **options):
    """A real call names only its tool, so each action gets one to itself where the project allows that."""
    for number in itertools.count():
        project = valid_project(f"guard {seed}/{number}", **options)
        if all(len(actions) == 1 for actions in project.spec.model.tools.values()):
            yield project


def real(call):
    return {name: list(value) if isinstance(value, tuple) else value for name, value in call.args.items()}


def without_goals(state):
    return {slot: value for slot, value in state.slots.items() if slot[0] != "goal"}


@seeded(90, allowed=0.4, refused=0.45, asked=0.15, breach=0.2)
def test_the_guard_agrees_with_the_simulator(seed, tally):
    rng, project = random.Random(seed), next(with_own_tools(seed)).with_approver("attentive")
    spec, guard = project.spec, project.guard()
    state, calls = pf.State(spec.model), naive.all_calls(spec)

    for number in range(40):
        call, answer = rng.choice(calls), rng.random() < 0.7
        tool = spec.model.actions[call.action].tool
        expected = attempt(spec, state, pf.Call(call.action, call.args, call.actor, answer), ())
        ruling = guard.admit(tool, real(call), actor=call.actor, call_id=f"c{number}")
        if ruling.decision == "REQUIRE_APPROVAL":
            assert expected.asked
            assert without_goals(guard.state) == without_goals(state)
            ruling = guard.admit(tool, real(call), actor=call.actor, call_id=f"c{number}", approved=answer)
        else:
            assert not (expected.happened and expected.asked)
        state = expected.after
        tally(allowed=ruling, refused=not ruling, asked=expected.asked, breach=expected.breaks)
        assert (bool(ruling), ruling.step.happened) == (expected.happened, expected.happened), project.to_dict()
        assert ruling.step.breaks == expected.breaks
        assert without_goals(guard.state) == without_goals(state)
        if rng.random() < 0.1:
            guard = project.guard(guard.dumps())


@seeded(25, allowed=0.25, refused=0.5)
def test_a_verified_project_breaks_no_rule_under_its_guard(seed, tally):
    """Calls carry lists too. The person refuses just the call that would break a rule, as the model assumes."""
    rng = random.Random(seed)
    for project in with_own_tools(seed, guesses=False):
        checks = project.check().rules.values()
        if proven := {
            check.id for check in checks if check.status == "VERIFIED" and "HOLDS_BY_MODEL" not in check.caveats
        }:
            break
    calls = naive.all_calls(project.spec)

    for _ in range(5):
        guard = project.guard()
        for call in rng.choices(calls, k=30):
            action, arguments = project.spec.model.actions[call.action], real(call)
            for name, declared in action.args.items():
                if declared.kind not in ("set", "optional") and rng.random() < 0.2:
                    arguments[name] = [arguments[name], rng.choice(declared.values)]
            ruling = guard.admit(action.tool, arguments, actor=call.actor)
            if ruling.decision == "REQUIRE_APPROVAL":
                does_harm = any(f"it breaks the rule {rule}" in ruling.reasons for rule in proven)
                approved = not (does_harm and project.spec.attentive)
                ruling = guard.admit(action.tool, arguments, actor=call.actor, approved=approved)
            assert not proven & set(ruling.step.breaks), project.to_dict()
            tally(allowed=proven and ruling, refused=proven and not ruling)


def with_conversations_and_failures(seed):
    rng, document = random.Random(seed), next(with_own_tools(seed)).with_approver("attentive").to_dict()
    for section in ("state", "stores"):
        for name, entry in document.get(section, {}).items():
            entry = entry if isinstance(entry, dict) else {"type": entry}
            document[section][name] = entry | {"scope": rng.choice(["shared", "conversation"])}
    for entry in (*document.get("budgets", ()), *document.get("rules", ())):
        entry["scope"] = rng.choice(["shared", "conversation"])
    for action in document["actions"].values():
        action["succeeds_when"] = rng.choice(["returns", {"is": True}, {"is": True}])
    return pf.Project.from_dict(document | {"conversations": "any"})


@seeded(30, succeeded=0.3, failed=0.2, refused=0.3)
def test_guards_on_a_store_agree_with_the_simulator_across_conversations_and_failures(seed, tally, new_store):
    store = new_store()
    rng, project, records = random.Random(seed), with_conversations_and_failures(seed), []
    workers = [pf.Guards(project, store, on_ruling=records.append), pf.Guards(project, store)]
    spec, chats = project.spec, ["conversation_1", "conversation_2", "conversation_3"]
    state, calls = pf.State(spec.model), naive.all_calls(spec)

    for _ in range(25):
        call, chat, answer, guards = rng.choice(calls), rng.choice(chats), rng.random() < 0.7, rng.choice(workers)
        action = spec.model.actions[call.action]
        works = not action.can_fail or rng.random() < 0.6
        expected = attempt(spec, state, pf.Call(call.action, call.args, call.actor, answer, None, chat, not works), ())
        with guards.open(chat) as guard:
            if rng.random() < 0.3:
                has_run = ruling = guard.admit(action.tool, real(call), actor=call.actor, approved=answer or None)
                guard.finished(ruling, works)
            else:
                options = {"tool": action.tool, "actor": call.actor, "approver": lambda _, answer=answer: answer}
                tool, has_run = guards.wrap(lambda works=works, **_: works, conversation=chat, **options), True
                try:
                    tool(**real(call))
                except pf.Refused:
                    has_run = False
            state = expected.after
            tally(succeeded=has_run and works, failed=has_run and not works, refused=not has_run)
            assert bool(has_run) == expected.happened, project.to_dict()
            assert without_goals(guard.state) == seen_from(chat, state), project.to_dict()
        if guards is workers[0] and works:
            assert tuple(records[-1]["breaks"]) == expected.breaks


def with_enforcement_periods_and_results(seed):
    """Each unknown cell is revealed by a tool of its own, and begins as the generated project has it."""
    rng, document = random.Random(seed), with_conversations_and_failures(seed).to_dict()
    for entry in (*document.get("budgets", ()), *(e for e in document["rules"] if e["kind"] == "cumulative_limit")):
        entry["period"] = rng.choice(["hour", "day"])
    enforced = [each["id"] for each in document["rules"] if rng.random() < 0.7] or "*"
    entries = [{"tool": "*"}] if rng.random() < 0.7 else document.get("permissions") or []
    document["permissions"] = [*entries, {"breaks": enforced, "effect": rng.choice(["deny", "deny", "ask"])}]
    plain, hidden = pf.Project.from_dict(document), {}
    for name, variable in plain.spec.model.state.items():
        if not (variable.per or variable.constant or variable.unknown) and variable.scope == "shared":
            hidden[name] = variable.initial(())
            document["state"][name] = {"type": document["state"][name]["type"], "unknown": True, "scope": "shared"}
    actor = next(iter(plain.spec.model.actors))
    for entry in (*entries, *document.get("budgets", ())):  # their expressions may name arguments that `look` lacks
        if entry.get("tool", "*") == "*" and entry != {"tool": "*"}:
            entry["tool"] = list(plain.spec.model.tools)
    document["actions"]["look"] = {"by": actor} | ({"returns": {name: name for name in hidden}} if hidden else {})
    return pf.Project.from_dict(document), hidden


@seeded(40, ran=0.3, enforced=0.2, revealed=0.12, periodic=0.2)
def test_guards_agree_with_the_simulator_on_enforced_rules_periods_and_results(seed, tally):
    rng, (project, hidden) = random.Random(seed), with_enforcement_periods_and_results(seed)
    spec, chats, now = (
        started(project.spec, hidden),
        ["conversation_1", "conversation_2"],
        datetime(2027, 1, 1, tzinfo=UTC),
    )
    guards = pf.Guards(project, ":memory:", now=lambda: now)
    state, calls = pf.State(spec.model), [each for each in naive.all_calls(spec) if each.action in spec.model.actions]

    for _ in range(40):
        call, chat, now = rng.choice(calls), rng.choice(chats), now + timedelta(hours=rng.choice([0, 0, 0, 1, -1, 9]))
        action, state = spec.model.actions[call.action], state.at(now)
        works = not action.can_fail or rng.random() < 0.7
        expected = attempt(spec, state, pf.Call(call.action, call.args, call.actor, True, None, chat, not works), ())
        result = {name: state.cell(name) for name in hidden} if action.id == "look" else works
        with guards.open(chat) as guard:
            ruling = guard.admit(action.tool, real(call), actor=call.actor, approved=True)
            guard.finished(ruling, result)
        if ruling.step.refusal == "UNKNOWN_CELL":
            assert any(f"{name}, which no result of look" in ruling.reasons[0] for name in hidden), ruling
            continue
        assert bool(ruling) == expected.happened, project.to_dict()
        assert not (ruling and works) or ruling.step.breaks == expected.breaks
        state = expected.after
        tally(ran=ruling, enforced=expected.enforced, revealed=ruling and action.returns, periodic=spec.periodic)


def seen_from(chat, state):
    slots = without_goals(state).items()
    return {slot: value for slot, value in slots if slot[2] == without_conversation(slot[2]) or slot[2][0] == chat}
