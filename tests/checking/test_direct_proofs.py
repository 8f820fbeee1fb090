"""What a project's text alone proves, where it has open types, and what must still be searched."""

import contextlib
import itertools
import random
from dataclasses import replace

import pytest
from support import naive
from support.generate import BusinessGenerator, Generator, with_time_and_breaks
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.checking.queries import OutOfRange, RuleBroken
from policyfuzz.system.parametric.scenario import Scenario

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


def with_denials(document, rng):
    """Entries that enforce a rule or repeat its condition, some of them too narrow to stand for it."""
    entries = document.setdefault("permissions", [{"tool": "*"}])
    for rule in document["rules"]:
        entry = {"breaks": rule["id"]}
        if rule["kind"] == "forbidden_action" and rng.random() < 0.6:
            actions = [rule["action"]] if isinstance(rule["action"], str) else rule["action"]
            tools = [document["actions"][name].get("tool", name) for name in actions]
            entry = {"tool": tools, "when": rule.get("when", "true")}
        narrower = [{"effect": "ask"}, {"when": 'actor != "ann"'}, {"tool": rng.choice(sorted(document["actions"]))}]
        entries.append(entry | {"effect": "deny"} | rng.choice([{}] * 4 + narrower))
    return document


@seeded(60, rule=0.2, in_range=0.3, rule_left=0.1, overflows=0.01)
def test_what_the_text_alone_proves_holds_in_the_simulator(seed, tally):
    for number in itertools.count():
        rng = random.Random(f"direct {seed}/{number}")
        document = with_time_and_breaks(rng.choice([Generator, BusinessGenerator])(rng).document(), rng)
        with contextlib.suppress(pf.ProjectError, naive.TooLargeError):
            spec = pf.Project.from_dict(with_denials(document, rng)).spec
            overflows = naive.overflows(spec, 400)
            approvers = (spec, replace(spec, attentive=False))
            broken = {key for key in spec.rules for each in approvers if naive.rule_length(each, key, 400) is not None}
            break

    proven = {key for key in spec.rules if RuleBroken(key).is_ruled_out(Scenario(spec))}
    in_range = OutOfRange().is_ruled_out(Scenario(spec))

    assert proven.isdisjoint(broken) and not (in_range and overflows), document
    assert not any(RuleBroken(key).is_ruled_out(Scenario(spec, enforced=False)) for key in spec.rules)
    tally(rule=proven, in_range=in_range, rule_left=broken, overflows=overflows)
