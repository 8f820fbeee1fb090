"""What a project's text alone proves, where it has open types, and what must still be searched."""

import pytest

import policyfuzz as pf

IDS = {f"id{n}": "item" for n in range(14)}  # too many for any abstraction
RULE = {"id": "small", "kind": "forbidden_action", "action": ["pay", "send"], "when": "amount > 5"}


def project(entry, rule=RULE, **more):
    action = {"args": {"amount": "0..9", "place": ["here", "there"]} | IDS, "resource": "{place}"}
    data = {
        "version": 1,
        "types": {"item": "any"},
        "actors": {"bot": {"roles": "clerk"}, "lead": {"roles": "manager"}},
        "actions": {"pay": action, "send": action},
        "permissions": [{"tool": "*"}, {"breaks": "*", "effect": "deny"} | entry],
        "rules": [rule],
    }
    return pf.Project.from_dict(data | more)


def test_a_rule_that_is_enforced_outright_is_verified_however_many_ids_a_call_involves():
    assert project({}).check().verdict == "VERIFIED"


@pytest.mark.parametrize(
    "entry", [{"tool": "pay"}, {"role": "clerk"}, {"resource": "here"}, {"when": "amount < 9"}, {"when": "false"}]
)
def test_an_entry_that_is_narrowed_leaves_a_witness_of_one_call(entry):
    witness = project(entry).check().witness("small")
    assert (len(witness.steps), witness.shortest) == (1, True)


@pytest.mark.parametrize(("when", "verdict"), [("amount > 5", "VERIFIED"), ("amount > 6", "COUNTEREXAMPLE")])
def test_an_entry_must_repeat_the_rules_condition_to_stand_for_it(when, verdict):
    assert project({}, permissions=[{"tool": "*"}, {"when": when, "effect": "deny"}]).check().verdict == verdict


def test_a_loops_filter_may_be_repeated_as_a_repair_writes_it():
    rule = RULE | {"when": "any(amount > 5 for i in item if i != id0)"}
    entry = {"when": "any((amount > 5 if i != id0 else false) for i in item)", "effect": "deny"}
    assert project({}, rule, permissions=[{"tool": "*"}, entry]).check().verdict == "VERIFIED"


def test_a_default_of_deny_refuses_nothing_that_an_entry_allows():
    rule = {"id": "small", "kind": "forbidden_action", "action": "pay"}
    assert project({}, rule, permissions=[{"tool": "*"}], default="deny").check().verdict == "COUNTEREXAMPLE"


def test_an_entry_that_only_asks_does_not_stop_a_careless_approver():
    assert project({"effect": "ask"}, approver="careless").check().verdict == "COUNTEREXAMPLE"


def test_enforcing_a_rule_about_states_does_not_cover_the_start():
    rule = {"id": "small", "kind": "forbidden_state", "when": "owed > 5"}
    assert not project({}, rule, state={"owed": {"type": "0..9", "unknown": True}}).check().witness("small").steps


def test_an_effect_that_can_leave_its_type_still_withholds_the_proof():
    actions = {"pay": {"args": {"amount": "0..9"} | IDS, "effects": "owed += amount"}}
    result = project({}, RULE | {"action": "pay"}, state={"owed": "0..9"}, actions=actions).check()
    assert "OUT_OF_RANGE" in result.reasons and result.rules["small"].status == "INCONCLUSIVE"
