"""Repairs that write `breaks`, and repairs of projects with `breaks` and messages."""

import itertools
import random

import pytest
from support import CASES, project
from support.harmful import harmful_project
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.checking.run import Run
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.witnesses.witness import confirm
from policyfuzz.repair.application import apply_edits
from policyfuzz.repair.candidates import CandidateEdits
from policyfuzz.repair.hitting_set import edits_in
from policyfuzz.repair.options import repair_options
from policyfuzz.repair.trials import Trials
from policyfuzz.simulator.jobs import steps_of
from policyfuzz.simulator.starts import started

ACTIONS = {name: {"args": {"id": ["a", "b"]}, "capabilities": name} for name in ("edit", "approve", "pay", "wire")}
SEQUENCE = {"id": "swap", "kind": "sequence_restriction", "sequence": ["edit", "pay"], "scope_argument": "id"}
APPROVAL = {"id": "signed", "kind": "approval_required", "action": "wire", "approved_by": "approve"}
APPROVAL |= {"independent": False}
COMBINATION = {"id": "apart", "kind": "capability_combination", "capabilities": ["edit", "wire"]}
NO_PAY = {"id": "no-a", "kind": "forbidden_action", "action": "pay", "when": 'id == "a"'}
ASKED = {"id": "asked", "kind": "approval_required", "action": "pay", "when": 'id == "b"'}


def entries(fix):
    return fix.project.to_dict()["permissions"]


def fate(project, *calls):
    last = steps_of(project.spec, [pf.Call(action, {"id": id}) for action, id in calls])[-1]
    return "refused" if not last.happened else "prompts" if last.asked else "runs"


@pytest.mark.parametrize("rule", [SEQUENCE, APPROVAL, COMBINATION], ids=lambda rule: rule["id"])
@pytest.mark.parametrize("keep", ["work", "edits"])
def test_a_rule_about_history_is_enforced_and_loses_nothing(rule, keep):
    repair = project(actions=ACTIONS, rules=[rule]).repair(keep=keep, alternatives=0)

    assert (repair.status, repair.minimal, repair.best.cost.loses_work) == ("FOUND", True, False)
    [edit] = repair.edits
    assert edit.kind == "enforce" and "Only policyfuzz's guard" in edit.sentence


def test_enforced_rules_share_an_entry_and_a_rule_with_a_condition_keeps_it():
    best = project(actions=ACTIONS, rules=[SEQUENCE, APPROVAL, NO_PAY]).repair(alternatives=0).best

    assert [(each.get("when"), each.get("breaks")) for each in entries(best)[1:]] == [
        ('id == "a"', None),
        (None, ["swap", "signed"]),
    ]


def test_a_total_that_is_filtered_by_the_state_is_enforced():
    actions = {"open": {"effects": "late = true"}, "pay": {}}
    rule = {"id": "r", "kind": "cumulative_limit", "action": "pay", "when": "late", "limit": 2}

    best = project(state={"late": "bool"}, actions=actions, rules=[rule]).repair(alternatives=0).best

    assert ([edit.kind for edit in best.edits], best.cost.loses_work) == (["enforce"], False)


def test_a_prompt_before_a_breach_grants_nothing_and_spares_the_tools_that_cannot_pause():
    desk = project(
        actions=ACTIONS,
        permissions=[{"tool": ["edit", "pay"]}, {"tool": "wire", "when": 'id == "a"'}],
        rules=[COMBINATION],
        repair={"prefer": "ask", "never_ask": ["edit"]},
    )

    repair = desk.repair(alternatives=0)

    assert repair.best.cost.loses_work is False
    assert fate(repair.project, ("wire", "a")) == "runs"
    assert fate(repair.project, ("edit", "a"), ("wire", "a")) == "prompts"
    assert fate(repair.project, ("edit", "a"), ("wire", "b")) == "refused"
    assert fate(repair.project, ("wire", "a"), ("edit", "a")) == "refused"


def test_an_entry_that_enforces_a_rule_is_left_as_it_is():
    permissions = [{"id": "all", "tool": "*"}, {"id": "mine", "breaks": "swap", "effect": "ask"}]

    best = project(actions=ACTIONS, permissions=permissions, rules=[SEQUENCE, APPROVAL]).repair(alternatives=0).best

    assert entries(best)[:2] == permissions and [edit.rule for edit in best.edits] == ["signed"]


@pytest.mark.parametrize("default", [{}, {"default": "ask"}])
def test_no_prompt_lifts_the_denial_of_a_call_that_nobody_is_asked_about(default):
    permissions = [{"tool": "pay"}, {"tool": "edit"}, {"breaks": "asked", "effect": "deny"}]
    desk = project(actions=ACTIONS, permissions=permissions, rules=[ASKED, NO_PAY], **default)

    for kinds in ("ask", "remove", None):
        for fix in desk.repair(edits=kinds, keep="edits").fixes:
            assert fate(fix.project, ("pay", "b")) == "refused"


def test_a_policy_lab_policy_gets_no_entry_that_only_the_guard_can_apply():
    assert "enforce" not in pf.load(CASES / "lab-refund").repair(alternatives=0).kinds


def test_the_guard_applies_the_repair_and_tells_the_agent_each_message():
    total = {"id": "few", "kind": "cumulative_limit", "action": "wire", "limit": 1, "period": "day"}
    rules = [rule | {"message": f"Mind {rule['id']}."} for rule in (SEQUENCE, NO_PAY, total)]
    actions = {name: action | {"succeeds_when": "returns"} for name, action in ACTIONS.items()}

    repair = project(conversations="any", actions=actions, rules=rules).repair(alternatives=0)

    data = repair.project.to_dict()
    assert [each["message"] for each in (data["permissions"][1], *data["budgets"])] == ["Mind no-a.", "Mind few."]
    pf.Guards(repair.project, ":memory:").close()


def test_of_two_fixes_that_lose_nothing_the_one_that_the_guard_takes_is_chosen():
    actions = ACTIONS | {"edit": {"args": {"id": ["a", "b"]}, "effects": "edited[id] = true"}}
    state = {"edited": {"type": "bool", "per": "id", "scope": "shared"}}
    desk = project(conversations="any", types={"id": ["a", "b"]}, state=state, actions=actions, rules=[SEQUENCE])

    repair = desk.repair(alternatives=0)

    assert ([edit.kind for edit in repair.edits], repair.warnings) == (["enforce"], [])
    pf.Guards(repair.project, ":memory:").close()


def test_a_fix_names_the_line_that_the_guard_will_need_of_the_model():
    repair = project(conversations="any", actions=ACTIONS, rules=[APPROVAL]).repair(alternatives=0)

    [warning] = repair.warnings
    assert "'approve'" in warning and "succeeds_when" in warning


@seeded(20, enforcing=0.25)
def test_an_edit_for_a_rule_is_said_to_stop_a_witness_exactly_if_it_does(seed, tally):
    data, rng = harmful_project(f"enforced {seed}").to_dict(), random.Random(seed)
    if rng.random() < 0.5:
        data["permissions"].append({"breaks": rng.choice(data["rules"])["id"], "effect": rng.choice(["ask", "deny"])})
    spec = pf.Project.from_dict(data).spec
    trials = Trials(spec, repair_options("ask,enforce"), Run.start(spec, Settings()))
    edits = [edit for rule in spec.rules.values() for way in trials.rule_edits.ways(rule) for edit in way]
    candidates = CandidateEdits(trials.spec, (), edits)
    witnesses = [check.witness for check in trials.before.rules.values() if check.witness]

    for witness, edit in itertools.product(witnesses, edits):
        edited = apply_edits(trials.spec, [edit])
        survives = confirm(started(edited, witness.start), "rule", witness.id, witness.calls, shortest=False)
        assert (survives is None) == (edit in edits_in(candidates.ways_to_stop(witness))), (edit, data)
        tally(enforcing=edit.kind == "enforce")
